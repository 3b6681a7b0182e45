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
#pragma GCC target("avx2,fma")
#endif

#include "nnc/cpu/micro/vector_code.h"

namespace nnc::cpu {
namespace {

struct Avx2 {
  using Vector [[gnu::vector_size(32)]] = float;
  using Mask [[gnu::vector_size(32)]] = int32_t;
  // Of 16 registers, for blocks that are 1 or 2 vectors wide.
  static constexpr std::array kBlockRows = {9, 6};

  static Mask First(int64_t lanes) { return Mask{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(lanes); }
  static Vector Load(const float* from, Mask mask) { return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(mask)); }
  static void Store(float* to, Vector value, Mask mask) {
    _mm256_maskstore_ps(to, reinterpret_cast<__m256i>(mask), value);
  }
};

}  // namespace

constinit const Microkernels kAvx2Microkernels = VectorCode<Avx2>::Table();

}  // namespace nnc::cpu

#endif
