// The kernels that move memory. Their words are places, two words each, and then numbers.

template <class T> INLINE void copy_cells(T* target, const T* source, i64 cells) {
    FOR_EACH(x, cells) target[x] = source ? source[x] : T();
}

// Target, source, whether to copy it and not zeros, bytes.
extern "C" __global__ void copy_bytes(const Words<6> words) {
    char* target = place<char>(words.at[0], words.at[1]);
    const char* source = words.at[4] ? place<char>(words.at[2], words.at[3]) : 0;
    const i64 nbytes = words.at[5], alignment = (u64)target | (u64)source | nbytes;
    if (alignment % 8 == 0) copy_cells((i64*)target, (const i64*)source, nbytes / 8);
    else if (alignment % 4 == 0) copy_cells((int*)target, (const int*)source, nbytes / 4);
    else copy_cells(target, source, nbytes);
}

// Target address, bytes, and then the bytes themselves. Unlike a copy, this never makes the host wait.
extern "C" __global__ void write_bytes(const Words<2 + CARRIED_WORDS> words) {
    FOR_EACH(x, words.at[1]) pointer<char>(words.at[0])[x] = words.at[2 + x / 8] >> 8 * (x % 8);
}

// Target, parts, cells in each, how many there are, and how many to leave. The last goes to the target.
template <class T, class Sum> INLINE void fold(const Words<7>& words) {
    T *target = place<T>(words.at[0], words.at[1]), *parts = place<T>(words.at[2], words.at[3]);
    const i64 cells = words.at[4], count = words.at[5], left = words.at[6];
    FOR_EACH(x, left * cells) {
        Sum sum = 0;
        for (i64 n = x; n < count * cells; n += left * cells) sum += parts[n];
        if (left > 1) parts[x] = sum;
        else if (sum != 0) target[x] += sum;
    }
}
#define FOLD(name, T, Sum) \
    extern "C" __global__ void fold_##name(const Words<7> words) { fold<T, Sum>(words); }
FOLD(f8, double, double)
FOLD(f4, float, float)
FOLD(i8, u64, u64)
FOLD(i4, unsigned, unsigned)
FOLD(i2, unsigned short, unsigned)
FOLD(i1, unsigned char, unsigned)
