// The macros and functions that generated kernels use. Both sides of a branch are always computed,
// so no operation may trap: integers wrap around, and integer division by zero gives zero.

#pragma nv_diag_suppress 177, 550  // unused variables

typedef long long i64;
typedef unsigned long long u64;
#define INLINE __device__ __forceinline__
#define NO_FAULT 0x7fffffffffffffffLL

// A kernel's only parameter. codegen/emit.py lists what the words hold.
template <int N> struct Words { i64 at[N]; };

// Marks an address as global memory. Otherwise each atomic would test for that at run time.
template <class T> INLINE T* pointer(i64 address) { return (T*)__cvta_global_to_generic(address); }
// Resolves a `Place`. A graph's parameters are fixed, so its kernels read their base addresses from
// a table. `entry` points into that table, or is 0 if `offset` is itself the address.
template <class T> INLINE T* place(i64 entry, i64 offset) {
    return pointer<T>((entry ? *pointer<const i64>(entry) : 0) + offset);
}

// `FOR_EACH` is a grid-stride loop, which works for a grid of any size. `AT_MOST_ONE` replaces it
// when the grid is known to cover the range. `ROW` and `THREAD` number the rows and threads.
#define POSITION(axis) ((i64)blockIdx.axis * blockDim.axis + threadIdx.axis)
#define THREADS(axis) ((i64)gridDim.axis * blockDim.axis)
#define AT_MOST_ONE(axis, size) if (const i64 axis = POSITION(axis); axis < size)
#define FOR_EACH(axis, size) \
    _Pragma("unroll 1") for (i64 axis = POSITION(axis); axis < size; axis += THREADS(axis))
#define ROW (POSITION(z) * THREADS(y) + POSITION(y))
#define THREAD (ROW * THREADS(x) + POSITION(x))

// Integer arithmetic goes through u64, because signed overflow is undefined in C++.
INLINE i64 add(i64 a, i64 b) { return (u64)a + (u64)b; }
INLINE i64 sub(i64 a, i64 b) { return (u64)a - (u64)b; }
INLINE i64 mul(i64 a, i64 b) { return (u64)a * (u64)b; }
INLINE i64 neg(i64 a) { return 0 - (u64)a; }
INLINE i64 magnitude(i64 a) { return a < 0 ? neg(a) : a; }
INLINE i64 floor_div(i64 a, i64 b) {
    if (b == 0 || b == -1) return mul(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
INLINE i64 floor_mod(i64 a, i64 b) { return b == 0 ? 0 : sub(a, mul(floor_div(a, b), b)); }
INLINE i64 power(i64 base, i64 exponent) {
    i64 result = 1;
    for (; exponent > 0; exponent >>= 1, base = mul(base, base))
        if (exponent & 1) result = mul(result, base);
    return result;
}
// The length of Python's `range(start, stop, step)`.
INLINE u64 trips(i64 start, i64 stop, i64 step) {
    if (step > 0) return start < stop ? ((u64)sub(stop, start) - 1) / step + 1 : 0;
    return start > stop ? ((u64)sub(start, stop) - 1) / (u64)neg(step) + 1 : 0;
}

// Python's `min` and `max`: the second operand wins only if it is strictly better.
template <class T> INLINE T pick_min(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T pick_max(T a, T b) { return b > a ? b : a; }
// Truncates a float. NaN, and any number that does not fit, gives 0.
template <class T> INLINE i64 to_integer(T x) {
    const T limit = 9223372036854775808.0f;
    return -limit <= x && x < limit ? (i64)x : 0;
}
// Python's `%` and `//` for floats.
#define FLOAT_DIVISION(T, f)                                                            \
    INLINE T floor_mod(T a, T b) {                                                      \
        const T rest = fmod##f(a, b);                                                   \
        return rest == 0 ? copysign##f(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest; \
    }                                                                                   \
    INLINE T floor_div(T a, T b) {                                                      \
        if (b == 0) return a / b;                                                       \
        const T rest = fmod##f(a, b);                                                   \
        const T ratio = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));          \
        return ratio == 0 ? copysign##f(ratio, a / b) : rint##f(ratio);                 \
    }
FLOAT_DIVISION(double, )
FLOAT_DIVISION(float, f)

template <class T> INLINE void atomic_add(T* cell, T term) { atomicAdd(cell, term); }
INLINE void atomic_add(i64* cell, i64 term) { atomicAdd((u64*)cell, (u64)term); }
// There is no atomic addition of one or two bytes, so this uses compare-and-swap on their word.
template <class T> INLINE void atomic_add_narrow(T* cell, T term) {
    unsigned* word = (unsigned*)((u64)cell & ~3ULL);
    const unsigned shift = 8 * ((u64)cell & 3), mask = ((1u << 8 * sizeof(T)) - 1) << shift;
    for (unsigned seen = 0, old = 1; seen != old;) {
        old = seen;
        seen = atomicCAS(word, old, (old & ~mask) | ((old + ((unsigned)term << shift)) & mask));
    }
}

// Reports a fault. The record holds the id of the first kernel to fail, and the complement of that
// kernel's least fault code, so that a record of zeros means no fault.
INLINE void report(i64 record, u64 kernel, i64 fault) {
    const u64 first = atomicCAS(pointer<u64>(record), 0ULL, kernel);
    if (first == 0 || first == kernel) atomicMax(pointer<u64>(record) + 1, ~(u64)fault);
}

// Returns whether a kernel with another id has reported a fault.
INLINE bool has_failed(i64 record, u64 other_than) {
    const u64 first = *pointer<const u64>(record);
    return first != 0 && first != other_than;
}

// Records that work item `item` loads (use 1), adds to (2) or stores to (3) a cell, and returns
// whether that is a race. The cell's mark is 0 if it is untouched, `4 * (item + 1) + use` if one
// item has touched it, and `-use` if several have.
INLINE bool collides(i64* cell, i64 item, i64 use) {
    for (i64 mark = 0;;) {
        const bool is_alone = mark == 0 || mark >> 2 == item + 1;
        const i64 earlier = mark == 0 ? use : mark > 0 ? mark & 3 : -mark;
        const i64 next = is_alone ? 4 * (item + 1) + (earlier == use ? use : 3) : -use;
        const i64 seen = atomicCAS((u64*)cell, (u64)mark, (u64)next);
        if (seen == mark) return !is_alone && (earlier != use || use == 3);
        mark = seen;
    }
}

// The stack on which an adjoint's thread saves the values of its loops. The stacks of all threads
// are interleaved, so that accesses coalesce. They follow one word in which a thread whose stack
// overflows reports the depth that it needed.
struct Stack {
    i64 *words, thread, threads, depth, top, deepest;

    template <class T> INLINE T* cell() { return (T*)(words + 1 + top * threads + thread); }
    template <class T> INLINE void push(T value) {
        if (top < depth) *cell<T>() = value;
        deepest = pick_max(deepest, ++top);
    }
    template <class T> INLINE T pop() { return (u64)--top < (u64)depth ? *cell<T>() : T(); }
    INLINE bool overflowed() { return deepest > depth; }
    INLINE void finish() {
        if (overflowed()) atomicMax((u64*)words, (u64)deepest);
    }
};
