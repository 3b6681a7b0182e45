#include "nnc/kernel/scalar_math.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "nnc/core/error.h"

namespace nnc::kernel {
namespace {

// f32 goes through f64 and is rounded afterwards, which is exact for + - * / and sqrt.
Number ComputeFloat(Op op, double a, double b, double c) {
  switch (op) {
    case Op::kNeg:
      return -a;
    case Op::kAbs:
      return std::fabs(a);
    case Op::kSqrt:
      return std::sqrt(a);
    case Op::kFloor:
      return std::floor(a);
    case Op::kExp:
      return std::exp(a);
    case Op::kExpm1:
      return std::expm1(a);
    case Op::kLog:
      return std::log(a);
    case Op::kLog1p:
      return std::log1p(a);
    case Op::kSin:
      return std::sin(a);
    case Op::kCos:
      return std::cos(a);
    case Op::kTanh:
      return std::tanh(a);
    case Op::kErf:
      return std::erf(a);
    case Op::kPow:
      return std::pow(a, b);
    case Op::kFma:
      return std::fma(a, b, c);
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    case Op::kMin:
      return a < b || std::isnan(a) ? a : b;
    case Op::kMax:
      return a > b || std::isnan(a) ? a : b;
    case Op::kEqual:
      return a == b;
    case Op::kNotEqual:
      return a != b;
    case Op::kLess:
      return a < b;
    case Op::kLessEqual:
      return a <= b;
    default:
      CheckFailed("an op on floats");
  }
}

Number ComputeInteger(Op op, int64_t a, int64_t b, int64_t c) {
  const auto wrapping_a = static_cast<uint64_t>(a);
  const auto wrapping_b = static_cast<uint64_t>(b);
  switch (op) {
    case Op::kNeg:
      return -wrapping_a;
    case Op::kAbs:
      return a < 0 ? -wrapping_a : wrapping_a;
    case Op::kAdd:
      return wrapping_a + wrapping_b;
    case Op::kSub:
      return wrapping_a - wrapping_b;
    case Op::kMul:
      return wrapping_a * wrapping_b;
    case Op::kDiv:
      return b > 0 ? a / b : 0;
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kShiftRight:
      return wrapping_a >> (wrapping_b % 64);
    case Op::kEqual:
      return a == b;
    case Op::kNotEqual:
      return a != b;
    case Op::kLess:
      return a < b;
    case Op::kLessEqual:
      return a <= b;
    case Op::kRandom:
      return Philox(a, b, c);
    default:
      CheckFailed("an op on integers");
  }
}

Number Highest(DType dtype) {
  if (dtype == kUInt8) return std::numeric_limits<uint8_t>::max();
  return std::numeric_limits<double>::infinity();  // Saturates for the other integers.
}

}  // namespace

Number Compute(Op op, DType dtype, const std::array<Number, 3>& args) {
  const auto& [a, b, c] = args;
  if (op == Op::kCast) return a.To(dtype);
  if (op == Op::kSelect) return a.bits() != 0 ? b : c;
  if (op == Op::kFma && dtype == kFloat32) {
    const auto narrow = [](Number x) { return static_cast<float>(x.AsDouble()); };
    return Number(std::fma(narrow(a), narrow(b), narrow(c))).To(dtype);
  }
  if (IsFloat(a.dtype())) return ComputeFloat(op, a.AsDouble(), b.AsDouble(), c.AsDouble()).To(dtype);
  return ComputeInteger(op, a.bits(), b.bits(), c.bits()).To(dtype);
}

Op CombinerOf(Op reduction) {
  constexpr std::array kCombiners = {Op::kAdd, Op::kMul, Op::kMin, Op::kMax};
  return kCombiners.at(static_cast<int>(reduction) - static_cast<int>(Op::kReduceSum));
}

Number IdentityOf(Op reduction, DType dtype) {
  if (reduction == Op::kReduceMin) return Highest(dtype).To(dtype);
  if (reduction == Op::kReduceMax && dtype != kUInt8) return Number(-Highest(dtype).AsDouble()).To(dtype);
  return Number(reduction == Op::kReduceProduct ? 1 : 0).To(dtype);
}

uint64_t Philox(uint64_t seed, uint64_t draw, uint64_t element) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array counter = {low(element), high(element), low(draw), high(draw)};
  std::array key = {low(seed), high(seed)};
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxMultipliers[0]} * counter[0];
    const uint64_t second = uint64_t{kPhiloxMultipliers[1]} * counter[2];
    counter = {high(second) ^ counter[1] ^ key[0], low(second), high(first) ^ counter[3] ^ key[1], low(first)};
    key = {key[0] + kPhiloxKeySteps[0], key[1] + kPhiloxKeySteps[1]};
  }
  return uint64_t{counter[1]} << 32 | counter[0];
}

}  // namespace nnc::kernel
