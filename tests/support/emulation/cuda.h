// As much of CUDA as the generated source uses. It includes no header, so it compiles quickly.

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct Triple { unsigned x, y, z; };
extern __thread Triple threadIdx, blockIdx, blockDim, gridDim;
extern long device_mark;

// An address has its GPU's mark in its top bits, so neither the host nor another GPU can use it.
inline void* __cvta_global_to_generic(long long address) {
    if (address >> 52 != device_mark) __builtin_trap();
    return (void*)(address & ((1LL << 52) - 1));
}

template <class T> inline T __ldg(const T* cell) { return *cell; }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

template <class T> inline bool swapped(T* cell, T* expected, T next) {
    return __atomic_compare_exchange(cell, expected, &next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}
template <class T> inline T atomicCAS(T* cell, T expected, T next) {
    swapped(cell, &expected, next);
    return expected;
}
template <class T> inline void atomicAdd(T* cell, T term) {
    for (T old = 0; !swapped(cell, &old, (T)(old + term));) {}
}
template <class T> inline void atomicMax(T* cell, T other) {
    for (T old = 0; !swapped(cell, &old, old > other ? old : other);) {}
}

#define ONE(name) extern "C" double name(double); extern "C" float name##f(float);
#define TWO(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
ONE(sqrt) ONE(cbrt) ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2) ONE(log10) ONE(log1p)
ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh)
ONE(asinh) ONE(acosh) ONE(atanh) ONE(erf) ONE(erfc) ONE(tgamma) ONE(lgamma) ONE(floor) ONE(ceil) ONE(trunc) ONE(rint)
ONE(fabs) TWO(atan2) TWO(hypot) TWO(copysign) TWO(fmod) TWO(pow)
