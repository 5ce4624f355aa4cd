// The part of CUDA C++ that generated kernels use, on top of runtime.cpp.
#pragma once

extern "C" {
enum Exchange { FROM_LANE, FROM_BELOW, FROM_PARTNER, VOTES };
int emulator_lane() __attribute__((const));
int emulator_task() __attribute__((const));
void emulator_barrier(int line);
unsigned long long emulator_exchange(Exchange how, unsigned long long bits, int which, int line);
void* emulator_scratch(void* identity, long n, long element_bytes);
void emulator_require_global(void* address, int line);
void emulator_atomic(void* address, long bytes);
}

struct Index { int x; };
#define threadIdx (Index{emulator_lane()})
#define blockIdx (Index{emulator_task()})
#define __device__
#define __global__
#define __forceinline__ static
#define __launch_bounds__(lanes)
#define __builtin_assume(fact) fact
#define __isGlobal(array) emulator_require_global(array, __LINE__)
#define __syncthreads() emulator_barrier(__LINE__)
#define SCRATCH(T, name, n) \
  static char name##_identity; \
  T* name = (T*)emulator_scratch(&name##_identity, n, sizeof(T))
#define UNWATCHED __attribute__((no_sanitize("thread"))) static inline

#ifdef N_BRANCHES
bool covered[N_BRANCHES + 1];
UNWATCHED void cover(int branch) { covered[branch] = true; }
#endif

template <class To, class From> UNWATCHED To same_bits(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}
template <class T> static inline T exchange(Exchange how, T value, int which, int line) {
  return same_bits<T>(emulator_exchange(how, same_bits<unsigned long long>(value), which, line));
}
#define __shfl_sync(mask, value, lane) exchange(FROM_LANE, value, lane, __LINE__)
#define __shfl_up_sync(mask, value, by) exchange(FROM_BELOW, value, by, __LINE__)
#define __shfl_xor_sync(mask, value, by) exchange(FROM_PARTNER, value, by, __LINE__)
#define __ballot_sync(mask, flag) exchange(VOTES, (unsigned)(bool)(flag), 0, __LINE__)

template <class T> UNWATCHED T atomicAdd(T* address, T value) {
  emulator_atomic(address, sizeof(T));
  T before = *address;
  *address = before + value;
  return before;
}
UNWATCHED void atomicMax(long long* address, long long value) {
  emulator_atomic(address, sizeof value);
  if (value > *address) *address = value;
}
UNWATCHED int atomicOr(int* address, int bits) {
  emulator_atomic(address, sizeof(int));
  int before = *address;
  *address = before | bits;
  return before;
}

template <class T> static inline T min(T a, T b) { return b < a ? b : a; }
template <class T> static inline T max(T a, T b) { return b > a ? b : a; }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static inline int __popcll(long long x) { return __builtin_popcountll(x); }
static inline double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }
static inline double __dsqrt_rn(double x) { return __builtin_sqrt(x); }
static inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
static inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
