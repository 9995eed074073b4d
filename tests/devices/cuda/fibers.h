// Lets a host compiler build the generated CUDA C, unchanged, into a library that exports
//
//     extern "C" void vyre_sim_launch(const unsigned grid[3], const unsigned block[3], void **params)
//
// `params` is cuLaunchKernel's: params[0] points to the kernel's one structure, in which device
// addresses are host addresses. The call returns when the whole grid has run. Calls on one library
// must not overlap. vyre_sim_parameter_bytes() gives the size of the structure. The library
// is linked with scheduler.cpp.

#include "scheduler.h"

#define __device__
#define __global__ __attribute__((visibility("hidden")))
#define __forceinline__ inline
#define __noinline__
#define __cudart_builtin__
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("vyre_shared")))

struct Parameters;
extern "C" __global__ void vyre_kernel(const Parameters);

namespace sim {

// Templates are compiled at the end of the file, by when Parameters is defined.
template <class P> void call(void *parameters) { vyre_kernel(*(P *)parameters); }
template <class P> unsigned long size_of() { return sizeof(P); }
void call_kernel(void *parameters) { call<Parameters>(parameters); }

template <class To, class From> To bit_cast(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T> T shuffle(int line, T value, unsigned lane) {
  static_assert(sizeof(T) >= 4, "CUDA shuffles no narrower type");
  require(lane < WARP, "shuffle from outside the warp");
  require(wait(AT_WARP, line, bit_cast<Word>(value)).met == ~0u, "divergent shuffle");
  return bit_cast<T>(threads[current / WARP * WARP + lane].shown);
}

// PTX ISA, "Matrix Fragments for mma.m16n8k8", for .tf32 operands and .f32 accumulators. The lanes
// lay their fragments out as whole matrices, which are then multiplied. NVIDIA leaves the order and
// the rounding of the sum open. Here it is made in double precision, and then cut towards zero.
template <class T> __attribute__((no_sanitize("thread")))
void mma_m16n8k8_tf32(const T (&a)[4], const T (&b)[2], T *const (&c)[4]) {
  static struct { T a[16][8], b[8][8]; } turns[MAX_THREADS / WARP][2];
  static unsigned char calls[MAX_THREADS];
  const unsigned lane = current % WARP, group = lane >> 2, in_group = lane % 4;
  // A lane may start its next call before the others have finished this one.
  auto &whole = turns[current / WARP][calls[current]++ % 2];
  for (int i = 0; i < 4; i++) {
    require((bit_cast<unsigned>(a[i]) & 0x1fff) == 0, "an operand of mma is not TF32");
    whole.a[group + (i == 1 || i == 3 ? 8 : 0)][in_group + (i < 2 ? 0 : 4)] = a[i];
  }
  for (int i = 0; i < 2; i++) {
    require((bit_cast<unsigned>(b[i]) & 0x1fff) == 0, "an operand of mma is not TF32");
    whole.b[in_group + (i == 0 ? 0 : 4)][group] = b[i];
  }
  require(wait(AT_WARP, __LINE__).met == ~0u, "divergent mma");
  for (int i = 0; i < 4; i++) {
    const unsigned row = group + (i < 2 ? 0 : 8), column = in_group * 2 + (i & 1);
    double total = *c[i];
    for (int k = 0; k < 8; k++) total += (double)whole.a[row][k] * whole.b[k][column];
    *c[i] = (T)bit_cast<double>(total == total ? bit_cast<Word>(total) >> 29 << 29 : ~0ull);
  }
}

template <class T> T &aligned(T *cell) {
  require((Word)cell % sizeof(T) == 0, "misaligned access");
  return *cell;
}

// Other threads run before some atomics, so that retries happen and a waiting loop lets them on.
template <class T> T &contended(T *cell) {
  if (++atomics % 7 == 0) wait(READY);
  return aligned(cell);
}

template <class T> T replace(T &cell, T value) {
  T old = cell;
  cell = value;
  return old;
}

inline float flushed(float a) {
  return __builtin_fabsf(a) < 0x1p-126f ? __builtin_copysignf(0, a) : a;
}

}  // namespace sim

extern "C" unsigned long vyre_sim_parameter_bytes() { return sim::size_of<Parameters>(); }

#define PEEK(T, cell) sim::contended((T *)(cell))

// The generated code always names the whole warp, and counts with a true predicate.
#define __syncthreads() sim::barrier(__LINE__)
#define __syncthreads_count(one) ((int)sim::wait(sim::AT_BARRIER, __LINE__).met)
#define __ballot_sync(warp, vote) sim::ballot(__LINE__, vote)
#define __shfl_sync(warp, value, lane) sim::shuffle(__LINE__, value, lane)
#define __shfl_xor_sync(warp, value, bits) sim::shuffle(__LINE__, value, sim::current % 32 ^ (bits))

#define SIM_ATOMIC(name, next)                          \
  template <class T> static T name(T *address, T a) {   \
    T &cell = sim::contended(address);                  \
    return sim::replace<T>(cell, next);                 \
  }
SIM_ATOMIC(atomicAdd, cell + a)
SIM_ATOMIC(atomicMin, a < cell ? a : cell)
SIM_ATOMIC(atomicMax, a > cell ? a : cell)
SIM_ATOMIC(atomicAnd, cell & a)
SIM_ATOMIC(atomicOr, cell | a)
SIM_ATOMIC(atomicXor, cell ^ a)
SIM_ATOMIC(atomicExch, a)

// As on a GPU, this one flushes subnormal operands and results.
static inline float atomicAdd(float *address, float a) {
  float &cell = sim::contended(address);
  return sim::replace(cell, sim::flushed(sim::flushed(cell) + sim::flushed(a)));
}

template <class T> static T atomicCAS(T *address, T expected, T wanted) {
  T &cell = sim::contended(address);
  return sim::replace(cell, cell == expected ? wanted : cell);
}

template <class T> static T __ldg(const T *cell) { return sim::aligned(cell); }

#define __float_as_uint sim::bit_cast<unsigned, float>
#define __uint_as_float sim::bit_cast<float, unsigned>
#define __double_as_longlong sim::bit_cast<long long, double>
#define __longlong_as_double sim::bit_cast<double, long long>
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

static inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
static inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
static inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (sim::Word)a * b >> 32; }
static inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
static inline sim::Word __umul64hi(sim::Word a, sim::Word b) {
  return (unsigned __int128)a * b >> 64;
}

extern "C" {
float fabsf(float), sqrtf(float), floorf(float), ceilf(float), truncf(float), rintf(float);
double fabs(double), sqrt(double), floor(double), ceil(double), trunc(double), rint(double);
float fmaf(float, float, float);
double fma(double, double, double);
}
