"""The C definitions that generated code may call. A kernel gets only those that it names."""

from __future__ import annotations

from vyre.devices.clike.helpers import needed_by

TYPES = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;
#define INLINE static __device__ __forceinline__
struct Fault { u32 site, tag; u64 index; i64 length; };
#ifdef __CUDA_ARCH__
#define PEEK(T, cell) (*(volatile T *)(cell))
#endif
"""

# Each may call those above it.
_FUNCTIONS = {
    "fail": """
INLINE void fail(u64 record, u32 tag, u32 site, u64 index, i32 length) {
  Fault *fault = (Fault *)record;
  if (atomicCAS(&fault->site, 0u, site) != 0) return;
  fault->tag = tag;
  fault->index = index;
  fault->length = length;
}""",
    "Wide": """
template <class T, int N> struct alignas(sizeof(T) * N) Wide { T at[N]; };""",
    "load_run": """
template <class W, class T> INLINE W load_run(const T *first) {
  if ((u64)first % sizeof(W) == 0) return *(const W *)first;
  W run;
  _Pragma("unroll") for (u32 k = 0; k < sizeof(W) / sizeof(T); k++) run.at[k] = __ldg(first + k);
  return run;
}""",
    # ir/tensor_cores.py has the layout. The simulator has its own model of the instruction.
    "mma_tf32": """
INLINE Wide<f32, 4> mma_tf32(
    f32 a0, f32 a1, f32 a2, f32 a3, f32 b0, f32 b1, f32 c0, f32 c1, f32 c2, f32 c3) {
#ifdef __CUDA_ARCH__
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
      : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)),
        "r"(__float_as_uint(a3)), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
#else
  sim::mma_m16n8k8_tf32({a0, a1, a2, a3}, {b0, b1}, {&c0, &c1, &c2, &c3});
#endif
  return {{c0, c1, c2, c3}};
}""",
    # A GPU traps on a misaligned load. An aligned word that holds a wanted byte is always mapped.
    "unpack": """
template <class T> INLINE T unpack(const u8 *first) {
  const u32 skip = (u32)(u64)first % sizeof(T);
  const T *word = (const T *)(first - skip);
  const T low = __ldg(word), high = __ldg(word + (skip != 0));
  return (T)(low >> 8 * skip | (T)(high << 1) << (8 * (sizeof(T) - skip) - 1));
}""",
    "as_bits": """
template <class T> INLINE T as_bits(T a) { return a; }
INLINE u32 as_bits(f32 a) { return __float_as_uint(a); }
INLINE u64 as_bits(f64 a) { return (u64)__double_as_longlong(a); }""",
    "as_float": """
INLINE f32 as_float(u32 a) { return __uint_as_float(a); }
INLINE f64 as_float(u64 a) { return __longlong_as_double((i64)a); }""",
    "float_min": """
template <class T> INLINE T float_min(T a, T b) {
  return a == b ? as_float(as_bits(a) | as_bits(b)) : (a < b) | (a != a) ? a : b;
}""",
    "float_max": """
template <class T> INLINE T float_max(T a, T b) {
  return a == b ? as_float(as_bits(a) & as_bits(b)) : (a > b) | (a != a) ? a : b;
}""",
    "floor_div": """
template <class T> INLINE T floor_div(T a, T b) {
  if (b == 0) return 0;
  if (b == -1) return (T)(0 - (u64)a);
  return (T)(a / b - (a % b != 0 && (a ^ b) < 0));
}""",
    "floor_mod": """
template <class T> INLINE T floor_mod(T a, T b) {
  if (b == 0 || b == -1) return 0;
  const T rest = (T)(a % b);
  return rest != 0 && (rest ^ b) < 0 ? (T)(rest + b) : rest;
}""",
    # An element of 8 or 16 bits is swapped as part of its word, whose other bytes do not change.
    "swap_if": """
template <class T> INLINE T swap_if(T *cell, T expected, T wanted) {
  if constexpr (sizeof(T) == 8) return (T)atomicCAS((u64 *)cell, (u64)expected, (u64)wanted);
  else if constexpr (sizeof(T) == 4) return (T)atomicCAS((u32 *)cell, (u32)expected, (u32)wanted);
  else {
    const u32 skip = (u32)(u64)cell & 3, mask = ((1u << 8 * sizeof(T)) - 1) << 8 * skip;
    u32 *word = (u32 *)((char *)cell - skip);
    for (u32 seen = *(volatile u32 *)word;;) {
      const u32 rest = seen & ~mask, before = rest | ((u32)expected << 8 * skip & mask);
      seen = atomicCAS(word, before, rest | ((u32)wanted << 8 * skip & mask));
      const T old = (T)(seen >> 8 * skip);
      if (seen == before || old != expected) return old;
    }
  }
}
INLINE f32 swap_if(f32 *cell, f32 expected, f32 wanted) {
  return as_float(swap_if((u32 *)cell, as_bits(expected), as_bits(wanted)));
}
INLINE f64 swap_if(f64 *cell, f64 expected, f64 wanted) {
  return as_float(swap_if((u64 *)cell, as_bits(expected), as_bits(wanted)));
}""",
    "update": """
template <class T, class F> INLINE T update(T *cell, F next) {
  for (T old = *(volatile T *)cell;;) {
    const T wanted = next(old);
    if (as_bits(wanted) == as_bits(old)) return old;
    const T seen = swap_if(cell, old, wanted);
    if (as_bits(seen) == as_bits(old)) return old;
    old = seen;
  }
}""",
    # The hardware's sum flushes subnormal operands and results to zero. From 2**-100 up, an addend
    # absorbs any subnormal and cannot cancel to one, so only smaller ones need the slow way.
    "add_f32": """
INLINE f32 add_f32(f32 *cell, f32 a) {
  if (fabsf(a) >= 0x1p-100f) return atomicAdd(cell, a);
  return update(cell, [=](f32 old) { return old + a; });
}""",
}


def functions_for(code: str) -> list[str]:
    """The definitions that `code` needs, in an order that compiles."""
    return needed_by(code, _FUNCTIONS)
