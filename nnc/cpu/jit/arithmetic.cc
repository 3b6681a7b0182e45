#include "nnc/cpu/jit/arithmetic.h"

#include <cmath>
#include <limits>
#include <utility>

#include "nnc/core/error.h"
#include "nnc/cpu/jit/transcendental.h"
#include "nnc/kernel/scalar_math.h"

namespace nnc::cpu::jit {
namespace {

using kernel::Op;

Value ToBFloat16(Value x) {
  const Value bits = Bitcast(x, kInt32);
  const Value rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return Convert(Select(IsNan(x), 0x7FC0, rounded), kBFloat16);
}

template <typename Integer>
Value Saturate(Value x) {
  using Limits = std::numeric_limits<Integer>;
  const auto lowest = static_cast<double>(Limits::min());
  const Value truncated = Convert(AtLeast(x, lowest), DTypeOf<Integer>());
  return Select(x < -lowest, truncated,
                Select(IsNan(x), x.function->Constant(Number().To(truncated.dtype)), Limits::max()));
}

Value Cast(Value x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (x.dtype == kFloat16) return Cast(HalfToFloat(x), dtype);
  if (x.dtype == kBFloat16) return Cast(Bitcast(Convert(x, kInt32) << 16, kFloat32), dtype);
  if (dtype == kFloat16) return FloatToHalf(Convert(x, kFloat32));
  if (dtype == kBFloat16) return ToBFloat16(Convert(x, kFloat32));
  if (dtype == kBool) return NotEqual(x, 0);
  if (!IsFloat(x.dtype) || IsFloat(dtype)) return Convert(x, dtype);
  return dtype == kInt64 ? Saturate<int64_t>(x) : Convert(Saturate<int32_t>(x), dtype);
}

bool CannotBeNan(Value x) {
  const std::optional<Number> constant = x.AsConstant();
  return !IsFloat(x.dtype) || (constant && !std::isnan(constant->AsDouble()));
}

Value Extreme(Value (*bound)(Value, Value), Value a, Value b) {
  if (CannotBeNan(b)) std::swap(a, b);
  return CannotBeNan(a) ? bound(b, a) : Select(IsNan(a), a, bound(b, a));
}

Value Divide(Value a, Value b) {
  if (IsFloat(a.dtype)) return a / b;
  return Select(0 < b, a / AtLeast(b, 1), 0);
}

// Each word has an i64 lane of its own, as the machine's widening multiplication wants. The upper halves hold rubbish.
Value Philox(Value seed, Value draw, Value element) {
  const auto low = [](Value word) { return word & 0xFFFFFFFF; };
  std::array counter = {element, element >> 32, draw, draw >> 32};
  std::array key = {seed, seed >> 32};
  for (int round = 0; round < kernel::kPhiloxRounds; ++round) {
    const Value first = low(counter[0]) * kernel::kPhiloxMultipliers[0];
    const Value second = low(counter[2]) * kernel::kPhiloxMultipliers[1];
    counter = {(second >> 32) ^ counter[1] ^ key[0], second, (first >> 32) ^ counter[3] ^ key[1], first};
    key = {key[0] + kernel::kPhiloxKeySteps[0], key[1] + kernel::kPhiloxKeySteps[1]};
  }
  return (counter[1] << 32) | low(counter[0]);
}

template <Op kOp>
double ComputeDouble(double a, double b) noexcept {
  return kernel::Compute(kOp, kFloat64, {a, b}).AsDouble();
}

// f64 is for checking gradients more than for speed, so it goes to libm.
template <Op kOp>
Value Transcendental(Value (*on_floats)(Value), Value x) {
  return x.dtype == kFloat32 ? on_floats(x) : CallPerLane(ComputeDouble<kOp>, x, x);
}

}  // namespace

Value Compute(Op op, DType dtype, const std::array<Value, 3>& args) {
  const auto& [a, b, c] = args;
  switch (op) {
    case Op::kCast:
      return Cast(a, dtype);
    case Op::kNeg:
      return -a;
    case Op::kAbs:
      return IsFloat(dtype) ? Abs(a) : Select(a < 0, -a, a);
    case Op::kSqrt:
      return Sqrt(a);
    case Op::kFloor:
      return Floor(a);
    case Op::kExp:
      return Transcendental<Op::kExp>(Exp, a);
    case Op::kExpm1:
      return Transcendental<Op::kExpm1>(Expm1, a);
    case Op::kLog:
      return Transcendental<Op::kLog>(Log, a);
    case Op::kLog1p:
      return Transcendental<Op::kLog1p>(Log1p, a);
    case Op::kSin:
      return Transcendental<Op::kSin>(Sin, a);
    case Op::kCos:
      return Transcendental<Op::kCos>(Cos, a);
    case Op::kTanh:
      return Transcendental<Op::kTanh>(Tanh, a);
    case Op::kErf:
      return Transcendental<Op::kErf>(Erf, a);
    case Op::kPow:
      return dtype == kFloat32 ? Pow(a, b) : CallPerLane(ComputeDouble<Op::kPow>, a, b);
    case Op::kFma:
      return Fma(a, b, c);
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return Divide(a, b);
    case Op::kMin:
      return Extreme(AtMost, a, b);
    case Op::kMax:
      return Extreme(AtLeast, a, b);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kShiftRight:
      return a >> (b & 63);
    case Op::kEqual:
      return Equal(a, b);
    case Op::kNotEqual:
      return NotEqual(a, b);
    case Op::kLess:
      return a < b;
    case Op::kLessEqual:
      return a <= b;
    case Op::kSelect:
      return Select(a, b, c);
    case Op::kRandom:
      return Philox(a, b, c);
    default:
      CheckFailed("an arithmetic op");
  }
}

}  // namespace nnc::cpu::jit
