#include "nnc/cuda/codegen/prelude.h"

#include "absl/strings/str_cat.h"
#include "nnc/kernel/scalar_math.h"

namespace nnc::cuda {
namespace {

constexpr char kTypes[] = R"cuda(
#define FUNCTION __device__ __forceinline__
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

typedef unsigned char u8;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
)cuda";

// All that needs PTX. Whoever compiles for the host supplies these instead.
constexpr char kInstructions[] = R"cuda(
#ifdef __CUDA_ARCH__
FUNCTION f32 HalfToFloat(unsigned short bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION unsigned short FloatToHalf(f32 x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

FUNCTION unsigned short FloatToBFloat(f32 x) {
  u32 bits = __float_as_uint(x);
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(bits) : "f"(x));
  return bits;
#else
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// From Hopper on, a kernel may be launched while those before it still run.
FUNCTION void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
)cuda";

constexpr char kArithmetic[] = R"cuda(
template <class T> FUNCTION T Widen(T x) { return x; }
FUNCTION f32 Widen(f16 x) { return HalfToFloat(x.bits); }
FUNCTION f32 Widen(bf16 x) { return __uint_as_float((u32)x.bits << 16); }

template <class T, class F> FUNCTION T Saturate(F x) {
  const T highest = (T)(~0ull >> (65 - 8 * sizeof(T)));
  return x != x ? 0 : x >= (F)highest ? highest : x <= -(F)highest - 1 ? -highest - 1 : (T)x;
}

template <class T> FUNCTION T Neg(T a) { return (T)(0 - (u64)a); }
template <class T> FUNCTION T Abs(T a) { return a < 0 ? Neg(a) : a; }
template <class T> FUNCTION T Add(T a, T b) { return (T)((u64)a + (u64)b); }
template <class T> FUNCTION T Sub(T a, T b) { return (T)((u64)a - (u64)b); }
template <class T> FUNCTION T Mul(T a, T b) { return (T)((u64)a * (u64)b); }
template <class T> FUNCTION T Div(T a, T b) { return b > 0 ? a / b : 0; }
template <class T> FUNCTION T Min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> FUNCTION T Max(T a, T b) { return a > b || a != a ? a : b; }

FUNCTION i64 Random(u64 seed, u64 draw, u64 element) {
  u32 a = element, b = element >> 32, c = draw, d = draw >> 32, low_key = seed, high_key = seed >> 32;
  EACH(round, kPhiloxRounds) {
    const u64 first = (u64)kPhiloxMultiplier0 * a, second = (u64)kPhiloxMultiplier1 * c;
    a = (u32)(second >> 32) ^ b ^ low_key, b = second, c = (u32)(first >> 32) ^ d ^ high_key, d = first;
    low_key += kPhiloxKeyStep0, high_key += kPhiloxKeyStep1;
  }
  return (u64)b << 32 | a;
}

struct FaultReport { i64 site, index, limit; };
struct FaultFlag { i32 raised; FaultReport* report; };

FUNCTION i64 CheckIndex(i64 index, i64 limit, bool active, FaultFlag* flag, i64 site) {
  if (index >= 0 && index < limit) return index;
  if (active && atomicExch(&flag->raised, 1) == 0) *flag->report = {site, index, limit};
  return 0;
}
)cuda";

constexpr char kMemory[] = R"cuda(
template <class T, int kCount> struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Vector {
  T items[kCount];
  FUNCTION T& operator[](int i) { return items[i]; }
  FUNCTION const T& operator[](int i) const { return items[i]; }
};

template <class V, class T> FUNCTION V LoadAligned(const T* address) { return *(const V*)address; }
template <class V, class T> FUNCTION void StoreAligned(T* address, const V& value) { *(V*)address = value; }
template <class V, class T> FUNCTION V LoadMaybeAligned(const T* address) {
  if ((u64)address % alignof(V) == 0) return LoadAligned<V>(address);
  V value;
  EACH(i, sizeof(V) / sizeof(T)) value[i] = address[i];
  return value;
}
)cuda";

constexpr char kTeamwork[] = R"cuda(
// Combines the values of the lanes that differ only in the bits from kLow up to, but without, kHigh.
template <int kLow, int kHigh, class T, class F> FUNCTION T Butterfly(T value, F combine) {
  _Pragma("unroll") for (int bit = kLow; bit < kHigh; bit *= 2) {
    value = combine(value, (T)__shfl_xor_sync(~0u, value, bit));
  }
  return value;
}

// Gives each thread the total of its team of neighbours.
template <int kTeam, class T, class F> FUNCTION void ReduceRow(T& value, u64* shared, F combine) {
  constexpr int kWarps = (kTeam + 31) / 32;
  value = Butterfly<1, (kTeam < 32 ? kTeam : 32)>(value, combine);
  if (kWarps == 1) return;
  T* totals = (T*)shared;
  const u32 warp = threadIdx.x / 32;
  if (threadIdx.x % 32 == 0) totals[warp] = value;
  __syncthreads();
  value = Butterfly<1, kWarps>(totals[warp / kWarps * kWarps + threadIdx.x % kWarps], combine);
  __syncthreads();
}

// Likewise for teams whose threads are kTeams apart. Each warp totals some elements of the vectors, which takes far
// fewer shuffles than if all warps reduced all.
template <int kTeams, int kThreads, int kCount, class T, class F>
FUNCTION void ReduceColumns(T* values, u64* shared, F combine) {
  T* totals = (T*)shared;
  T* partials = (T*)(shared + kTeams * 8);
  const u32 lane = threadIdx.x % 32;
  EACH(i, kCount) partials[i * kThreads + threadIdx.x] = values[i];
  __syncthreads();
  for (u32 i = threadIdx.x / 32; i < kCount; i += kThreads / 32) {
    T total = partials[i * kThreads + lane];
    EACH(warp, kThreads / 32 - 1) total = combine(total, partials[i * kThreads + (warp + 1) * 32 + lane]);
    total = Butterfly<kTeams, 32>(total, combine);
    if (lane < kTeams) totals[i * kTeams + lane] = total;
  }
  __syncthreads();
  EACH(i, kCount) values[i] = totals[i * kTeams + threadIdx.x % kTeams];
}

// Spreads multiples of a row's length evenly.
FUNCTION u32 OwnerOf(i64 target, u32 owners) { return (u32)((u64)target * 0x9E3779B97F4A7C15ull >> 48) * owners >> 16; }
)cuda";

}  // namespace

const std::string& Prelude() {
  using kernel::kPhiloxKeySteps;
  using kernel::kPhiloxMultipliers;
  static const std::string& text = *new std::string(absl::StrCat(
      kTypes, "constexpr u32 kPhiloxRounds = ", kernel::kPhiloxRounds, ", kPhiloxMultiplier0 = ", kPhiloxMultipliers[0],
      ", kPhiloxMultiplier1 = ", kPhiloxMultipliers[1], ", kPhiloxKeyStep0 = ", kPhiloxKeySteps[0],
      ", kPhiloxKeyStep1 = ", kPhiloxKeySteps[1], ";\n", kInstructions, kArithmetic, kMemory, kTeamwork));
  return text;
}

}  // namespace nnc::cuda
