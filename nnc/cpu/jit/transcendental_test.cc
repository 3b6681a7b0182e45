#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/cpu/jit/jit.h"
#include "nnc/kernel/scalar_math.h"

namespace nnc::cpu {
namespace {

using kernel::kNone;
using kernel::Op;
using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

// Runs a kernel of `width` elements along the arguments.
Floats Apply(Op op, Floats a, Floats b, int64_t width) {
  const kernel::IndexMap map{0, {1}};
  const kernel::Kernel kernel{{{width}},
                              {{.op = Op::kLoad, .buffer = 0, .map = map},
                               {.op = Op::kLoad, .buffer = 1, .map = map},
                               {.op = op, .args = {0, op == Op::kPow ? 1 : kNone, kNone}},
                               {.op = Op::kStore, .args = {2, kNone, kNone}, .buffer = 0, .map = map}}};
  const CompiledKernel compiled = CompileKernels(std::array{&kernel}, {})[0];
  for (size_t at = 0; at < a.size(); at += width) {
    kernel::Fault fault;
    compiled.Run(std::array<void*, 2>{&a[at], &b[at]}.data(), 0, compiled.tasks(), &fault);
  }
  return a;
}

// Infinite for a wrong NaN, infinity or sign.
double UlpsOff(float got, double want) {
  const auto rounded = static_cast<float>(want);
  if (std::isnan(want) || std::isnan(got)) return std::isnan(want) && std::isnan(got) ? 0 : HUGE_VAL;
  if (std::signbit(got) != std::signbit(want) || (want == 0 && got != 0)) return HUGE_VAL;
  if (std::isinf(rounded)) return got == rounded ? 0 : HUGE_VAL;
  return std::abs(got - want) / std::ldexp(1.0, std::ilogb(std::max(std::abs(rounded), Limits::min())) - 23);
}

void ExpectWithin(double ulps, Op op, const Floats& a, const Floats& b) {
  SCOPED_TRACE(Name(op));
  const Floats got = Apply(op, a, b, std::ssize(a));
  double worst = 0;
  size_t worst_at = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double off = UlpsOff(got[i], kernel::Compute(op, kFloat64, {a[i], b[i]}).AsDouble());
    if (off > worst) std::tie(worst, worst_at) = std::pair(off, i);
  }
  EXPECT_LE(worst, ulps) << "at " << a[worst_at] << ", " << b[worst_at] << " it gives " << got[worst_at];
  const auto same_bits = [](float x, float y) {
    return std::bit_cast<uint32_t>(x) == std::bit_cast<uint32_t>(y) || (std::isnan(x) && std::isnan(y));
  };
  EXPECT_TRUE(std::ranges::equal(got, Apply(op, a, b, 1), same_bits));
}

Floats SpecialValues() {
  Floats values = {0, 0.5, 1, 2, 3, 0.92, 4, 10, 20, 87.33654, 88.72283, 103.97208, 0x1p23, 0x1p24, 0x1p50, 0x1p76,
                   0x1p102, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN(),
                   // Very close to multiples of pi / 2.
                   std::numbers::pi_v<float>, 0x1.f9cbe2p7, 0x1.47d0fep34, 0x1.f37c8ap95, 0x1.f37c8ap96};
  for (const float value : Floats(values)) {
    values.insert(values.end(), {std::nextafter(value, 0.0F), std::nextafter(value, Limits::infinity())});
  }
  for (const float value : Floats(values)) values.push_back(-value);
  return values;
}

TEST(Transcendental, IsAccurateOverAllFloats) {
  Floats x = SpecialValues();
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 4099)
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (int i = -100000; i < 100000; ++i) x.push_back(static_cast<float>(i) / 23456);
  for (const Op op : {Op::kSin, Op::kCos}) ExpectWithin(1, op, x, x);
  for (const Op op : {Op::kExp, Op::kExpm1, Op::kLog, Op::kLog1p, Op::kErf}) ExpectWithin(2, op, x, x);
  ExpectWithin(3, Op::kTanh, x, x);
}

TEST(Transcendental, PowIsAccurateAndKnowsItsSpecialCases) {
  Floats bases;
  Floats exponents;
  for (const float base : SpecialValues()) {
    for (const float exponent : SpecialValues()) {
      bases.push_back(base);
      exponents.push_back(exponent);
    }
  }
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int i = 0; i < 300000; ++i) {
    const float base = i % 2 == 0 ? std::bit_cast<float>(static_cast<uint32_t>(random())) : 2 * uniform(random);
    // The results cover the whole range.
    const float exponent = 155 * uniform(random) / std::log2(std::abs(base));
    bases.push_back(base);
    exponents.push_back(base < 0 ? std::round(exponent) : exponent);
  }
  ExpectWithin(1, Op::kPow, bases, exponents);
}

}  // namespace
}  // namespace nnc::cpu
