// The hand-written kernels that copy and sum memory, which utility_kernels.py launches. Their
// parameters are places, of two words each, followed by numbers.

template <class T> INLINE void copy_cells(T* target, const T* source, i64 cells) {
    FOR_EACH(x, cells) target[x] = source ? source[x] : T();
}

// Copies memory, or fills it with zeros.
// Parameters: the target's place, the source's place, whether there is a source, the byte count.
extern "C" __global__ void copy_bytes(const Words<6> words) {
    char* target = place<char>(words.at[0], words.at[1]);
    const char* source = words.at[4] ? place<char>(words.at[2], words.at[3]) : 0;
    const i64 nbytes = words.at[5], alignment = (u64)target | (u64)source | nbytes;
    if (alignment % 8 == 0) copy_cells((i64*)target, (const i64*)source, nbytes / 8);
    else if (alignment % 4 == 0) copy_cells((int*)target, (const int*)source, nbytes / 4);
    else copy_cells(target, source, nbytes);
}

// Writes bytes that arrive as parameters. Unlike an upload, this never makes the host wait.
// Parameters: the target's address, the byte count, the bytes.
extern "C" __global__ void write_bytes(const Words<2 + MAX_INLINE_WORDS> words) {
    FOR_EACH(x, words.at[1]) pointer<char>(words.at[0])[x] = words.at[2 + x / 8] >> 8 * (x % 8);
}

// One stage of a tree reduction, which sums `count` arrays into the first `remaining` of them. The
// last stage, with `remaining` equal to 1, adds its result to the target instead.
// Parameters: the target's place, the arrays' place, the cells in each, `count`, `remaining`.
template <class T, class Sum> INLINE void sum_arrays(const Words<7>& words) {
    T *target = place<T>(words.at[0], words.at[1]), *arrays = place<T>(words.at[2], words.at[3]);
    const i64 cells = words.at[4], count = words.at[5], remaining = words.at[6];
    FOR_EACH(x, remaining * cells) {
        Sum sum = 0;
        for (i64 n = x; n < count * cells; n += remaining * cells) sum += arrays[n];
        if (remaining > 1) arrays[x] = sum;
        else if (sum != 0) target[x] += sum;
    }
}
#define DEFINE_SUM(name, T, Sum) \
    extern "C" __global__ void sum_##name(const Words<7> words) { sum_arrays<T, Sum>(words); }
DEFINE_SUM(f8, double, double)
DEFINE_SUM(f4, float, float)
DEFINE_SUM(i8, u64, u64)
DEFINE_SUM(i4, unsigned, unsigned)
DEFINE_SUM(i2, unsigned short, unsigned)
DEFINE_SUM(i1, unsigned char, unsigned)
