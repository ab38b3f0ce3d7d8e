// Runs every thread of a grid, with the blocks, and the threads of each, in an order from a seed.

#include <pthread.h>
#include <stdlib.h>

struct Triple { unsigned x, y, z; };
__thread Triple threadIdx, blockIdx, blockDim, gridDim;
long device_mark;

const int WORKERS = 3;
typedef void (*Kernel)(const void* words, long* nbytes);
struct Share {
    Kernel kernel;
    Triple grid, block, *blocks, *threads;
    const void* words;
    long worker, workers;
};

static long volume(Triple size) { return (long)size.x * size.y * size.z; }

// Returns every position in a box, shuffled by Fisher and Yates's method.
static Triple* shuffled(Triple size, unsigned* seed) {
    Triple* order = (Triple*)calloc(volume(size), sizeof(Triple));
    long n = 0;
    for (unsigned z = 0; z < size.z; ++z)
        for (unsigned y = 0; y < size.y; ++y)
            for (unsigned x = 0; x < size.x; ++x, ++n) {
                const long other = rand_r(seed) % (n + 1);
                order[n] = order[other], order[other] = {x, y, z};
            }
    return order;
}

static void* run(void* given) {
    const Share& share = *(Share*)given;
    gridDim = share.grid, blockDim = share.block;
    const long block = volume(blockDim);
    for (long n = share.worker; n < volume(gridDim) * block; n += share.workers) {
        blockIdx = share.blocks[n / block], threadIdx = share.threads[(n + n / block) % block];
        share.kernel(share.words, 0);
    }
    return 0;
}

extern "C" void launch(Kernel kernel, const Triple* shape, const void* words, int mark,
                       unsigned seed, int is_new) {
    device_mark = mark;
    Triple *blocks = shuffled(shape[0], &seed), *threads = shuffled(shape[1], &seed);
    // Several host threads make races real. Starting one takes longer than a small grid does, so a
    // time loop does so only at first.
    const int count = volume(shape[0]) * volume(shape[1]) >= (is_new ? 128 : 8192) ? WORKERS : 1;
    Share shares[WORKERS];
    pthread_t workers[WORKERS];
    for (int n = 0; n < count; ++n)
        shares[n] = {kernel, shape[0], shape[1], blocks, threads, words, n, count};
    for (int n = 1; n < count; ++n) pthread_create(&workers[n], 0, run, &shares[n]);
    run(&shares[0]);
    for (int n = 1; n < count; ++n) pthread_join(workers[n], 0);
    free(blocks), free(threads);
}
