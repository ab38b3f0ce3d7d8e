// Runs every thread of a grid. Neighbours go to different host threads, half of them in reverse.

#include <pthread.h>

struct Triple { unsigned x, y, z; };
__thread Triple threadIdx, blockIdx, blockDim, gridDim;

const int WORKERS = 3;
typedef void (*Kernel)(const void* words, long nbytes);
struct Share { Kernel kernel; Triple grid, block; const void* words; long nbytes, worker; };

static long volume(Triple size) { return (long)size.x * size.y * size.z; }
static Triple position(long n, Triple size) {
    return {unsigned(n % size.x), unsigned(n / size.x % size.y), unsigned(n / size.x / size.y)};
}

static void* run(void* given) {
    const Share& share = *(Share*)given;
    gridDim = share.grid, blockDim = share.block;
    const long block = volume(blockDim), threads = volume(gridDim) * block;
    const long count = (threads - share.worker + WORKERS - 1) / WORKERS;
    for (long k = 0; k < count; ++k) {
        const long n = share.worker + WORKERS * (share.worker % 2 ? k : count - 1 - k);
        blockIdx = position(n / block, gridDim), threadIdx = position(n % block, blockDim);
        share.kernel(share.words, share.nbytes);
    }
    return 0;
}

extern "C" void launch(Kernel kernel, const Triple* shape, const void* words, long nbytes,
                       bool is_new) {
    Share shares[WORKERS];
    pthread_t workers[WORKERS];
    for (int n = 0; n < WORKERS; ++n) shares[n] = {kernel, shape[0], shape[1], words, nbytes, n};
    // Starting a thread takes longer than a small grid does, so a time loop does so only at first.
    const bool is_shared = volume(shape[0]) * volume(shape[1]) >= (is_new ? 128 : 8192);
    for (int n = 1; n < WORKERS; ++n)
        if (is_shared) pthread_create(&workers[n], 0, run, &shares[n]);
        else run(&shares[n]);
    run(&shares[0]);
    for (int n = 1; n < WORKERS && is_shared; ++n) pthread_join(workers[n], 0);
}
