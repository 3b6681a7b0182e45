#ifdef __x86_64__

// Everything that vector_code.h includes comes first, so that no shared inline function gets the wider instructions.
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "nnc/cpu/micro/microkernels.h"

#ifndef __clang__
// Strength reduction would give each row a counter of its own, and spill them.
#pragma GCC optimize("no-ivopts")
#pragma GCC target("avx512f,fma")
#endif

#include "nnc/cpu/micro/vector_code.h"

namespace nnc::cpu {
namespace {

struct Avx512 {
  using Vector [[gnu::vector_size(64)]] = float;
  using Mask = __mmask16;
  // Of 32 registers, for blocks that are 1 to 4 vectors wide. Each row also takes a general register.
  static constexpr std::array kBlockRows = {9, 9, 8, 6};

  static Mask First(int64_t lanes) { return static_cast<Mask>((1U << lanes) - 1); }
  static Vector Load(const float* from, Mask mask) { return _mm512_maskz_loadu_ps(mask, from); }
  static void Store(float* to, Vector value, Mask mask) { _mm512_mask_storeu_ps(to, mask, value); }
};

}  // namespace

constinit const Microkernels kAvx512Microkernels = VectorCode<Avx512>::Table();

}  // namespace nnc::cpu

#endif
