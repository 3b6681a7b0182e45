#include "nnc/cpu/jit/transcendental.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace nnc::cpu::jit {
namespace {

using Real = long double;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int32_t kSignBit = std::numeric_limits<int32_t>::min();
// In two parts, so that a multiple of it can be taken off without cancellation.
constexpr double kLn2High = std::numbers::ln2_v<float>;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
// Adding one of these rounds a small number to an integer, which then stands in the low bits of the sum.
constexpr double kFloatRounder = 0x1.8p23;
constexpr double kDoubleRounder = 0x1.8p52;

// Agrees with a function at the Chebyshev nodes of an interval, which is close to the best that a polynomial can do.
class Polynomial {
 public:
  Polynomial(int terms, Real low, Real high, Real (*function)(Real)) : coefficients_(terms) {
    std::vector<Real> nodes(terms);
    for (int i = 0; i < terms; ++i) {
      nodes[i] = std::lerp(low, high, (1 + std::cos(std::numbers::pi_v<Real> * (i + 0.5L) / terms)) / 2);
      coefficients_[i] = function(nodes[i]);
    }
    // Newton's divided differences, and then his form multiplied out.
    for (int k = 1; k < terms; ++k) {
      for (int i = terms - 1; i >= k; --i) {
        coefficients_[i] = (coefficients_[i] - coefficients_[i - 1]) / (nodes[i] - nodes[i - k]);
      }
    }
    for (int k = terms - 2; k >= 0; --k) {
      for (int i = k; i + 1 < terms; ++i) coefficients_[i] -= nodes[k] * coefficients_[i + 1];
    }
  }

  Value operator()(Value x) const {
    Value sum = coefficients_.back();
    for (size_t i = coefficients_.size() - 1; i-- > 0;) sum = Fma(sum, x, coefficients_[i]);
    return sum;
  }

 private:
  std::vector<Real> coefficients_;
};

Value BitsOf(Value x) { return Bitcast(x, x.dtype == kFloat32 ? kInt32 : kInt64); }

// Negates `x` where the top bit of `bits` is set.
Value FlipSign(Value x, Value bits) { return Bitcast(BitsOf(x) ^ (bits & kSignBit), kFloat32); }

// The power of two whose exponent field stands in the low bits.
Value PowerOfTwo(Value field) {
  return field.dtype == kInt32 ? Bitcast(field << 23, kFloat32) : Bitcast(field << 52, kFloat64);
}

// e^x = 2^n e^r, with |r| at most about ln(2) / 2.
struct ExpParts {
  ExpParts(Value x, int bias) {
    static const Polynomial kTail(5, -0.347, 0.35, [](Real r) { return (std::expm1(r) - r) / (r * r); });
    const Value rounded = Fma(x, std::numbers::log2e, kFloatRounder + bias);
    const Value n = rounded - (kFloatRounder + bias);
    biased_n = BitsOf(rounded);
    r = Fma(n, -kLn2Low, Fma(n, -kLn2High, x));
    tail = kTail(r);
  }

  Value ExpOfR() const { return Fma(Fma(tail, r, 1), r, 1); }
  Value Expm1OfR() const { return Fma(tail, r * r, r); }

  Value biased_n;  // In the low bits.
  Value r;
  Value tail;
};

// x = 2^exponent * mantissa, with the mantissa between the square roots of 1/2 and 2. For positive, normal x.
struct LogParts {
  explicit LogParts(Value x) {
    const bool is_float = x.dtype == kFloat32;
    const int shift = is_float ? 23 : 52;
    const int64_t bias = is_float ? 127 : 1023;
    const int64_t lowest = is_float ? std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)
                                    : std::bit_cast<int64_t>(std::numbers::sqrt2 / 2);
    const Value carried = BitsOf(x) + ((bias << shift) - lowest);
    exponent = Convert(Convert(carried >> shift, kInt32) - bias, x.dtype);
    mantissa = Bitcast((carried & ((int64_t{1} << shift) - 1)) + lowest, x.dtype);
  }

  Value exponent;
  Value mantissa;
};

// log(parts) + small.
Value LogPlus(const LogParts& parts, Value small) {
  static const Polynomial kTail(9, -0.293, 0.415, [](Real f) { return (std::log1p(f) - f) / (f * f); });
  const Value f = parts.mantissa - 1;
  return Fma(parts.exponent, kLn2High, f + Fma(kTail(f), f * f, Fma(parts.exponent, kLn2Low, small)));
}

// `log` if x is positive and finite, and otherwise the logarithm of x in any base.
Value WithLogLimits(Value x, Value log) {
  return Select(x < 0, kNan, Select(Equal(x, 0), -kInfinity, Select(x < kInfinity, log, x)));
}

// sin(x + phase * pi), in f64. A float of at least 2^k is a multiple of 2^(k - 23), so the bits of 1 / pi from
// 2^(24 - k) up only add whole turns. Without them, x / pi is small enough to split exactly however large x is.
Value Sine(Value x, double phase) {
  struct Reciprocal {
    double from;
    double high;
    double low;
  };
  constexpr std::array<Reciprocal, 3> kOfLargeNumbers = {{{0x1p50, 0x1.b9391054a7f0ap-27, -0x1.505c1596447e5p-82},
                                                          {0x1p76, 0x1.529fc2757d1f5p-53, 0x1.a6ee06db14acdp-108},
                                                          {0x1p102, 0x1.d5f47d4d37703p-79, 0x1.b6295993c4390p-133}}};
  static const Polynomial kSineOverR(6, 0, 0.33, [](Real square) {
    return std::sin(std::numbers::pi_v<Real> * std::sqrt(square)) / std::sqrt(square);
  });

  Value high = x.function->Constant(std::numbers::inv_pi);
  Value low = x.function->Constant(-0x1.6b01ec5417056p-56);
  for (const Reciprocal& reciprocal : kOfLargeNumbers) {
    high = Select(Abs(x) < reciprocal.from, high, reciprocal.high);
    low = Select(Abs(x) < reciprocal.from, low, reciprocal.low);
  }
  const Value wide = Convert(x, kFloat64);
  const Value half_turns = Fma(wide, high, phase) + kDoubleRounder;
  const Value r = Fma(wide, low, Fma(wide, high, phase - (half_turns - kDoubleRounder)));
  return FlipSign(Convert(r * kSineOverR(r * r), kFloat32), Convert(BitsOf(half_turns), kInt32) << 31);
}

// For a base that is not negative. It works in f64, because the exponent magnifies any error in the logarithm.
Value PowOfMagnitude(Value base, Value exponent) {
  static const Polynomial kLog2OverS(5, 0, 0.0295, [](Real square) {
    return 2 * std::numbers::log2e_v<Real> * std::atanh(std::sqrt(square)) / std::sqrt(square);
  });
  static const Polynomial kExp2(8, -0.5, 0.5, [](Real r) { return std::exp2(r); });
  const Value x = Convert(base, kFloat64);
  const LogParts parts(x);
  const Value s = (parts.mantissa - 1) / (parts.mantissa + 1);
  const Value log2 = WithLogLimits(x, Fma(kLog2OverS(s * s), s, parts.exponent));
  const Value power = AtMost(AtLeast(Convert(exponent, kFloat64) * log2, -200), 200);
  const Value rounded = power + (kDoubleRounder + 1023);
  const Value r = power - (rounded - (kDoubleRounder + 1023));
  return Convert(kExp2(r) * PowerOfTwo(BitsOf(rounded)), kFloat32);
}

}  // namespace

Value Exp(Value x) {
  // 2^n comes as two factors, so that the result can overflow or be denormal.
  const ExpParts parts(AtMost(AtLeast(x, -104), 89), 2 * 127);
  const Value half = parts.biased_n >> 1;
  return parts.ExpOfR() * PowerOfTwo(half) * PowerOfTwo(parts.biased_n - half);
}

Value Expm1(Value x) {
  // 2^n itself may overflow when the result does not.
  const ExpParts parts(AtMost(AtLeast(x, -20), 89), 126);
  const Value half_scale = PowerOfTwo(parts.biased_n);
  return Select(Abs(x) < 0x1p-25, x, 2 * Fma(half_scale, parts.Expm1OfR(), half_scale - 0.5));
}

Value Log(Value x) {
  const Value is_denormal = x < std::numeric_limits<float>::min();
  LogParts parts(Select(is_denormal, x * 0x1p23, x));
  parts.exponent = Select(is_denormal, parts.exponent - 23, parts.exponent);
  return WithLogLimits(x, LogPlus(parts, 0));
}

Value Log1p(Value x) {
  const Value sum = x + 1;
  const Value rounded_off = x - (sum - 1);
  return Select(Equal(sum, 1), x, WithLogLimits(sum, LogPlus(LogParts(sum), rounded_off / sum)));
}

Value Sin(Value x) { return Select(Equal(x, 0), x, Sine(x, 0)); }
Value Cos(Value x) { return Sine(x, 0.5); }

Value Tanh(Value x) {
  const ExpParts parts(2 * AtMost(Abs(x), 10), 127);
  const Value scale = PowerOfTwo(parts.biased_n);
  const Value expm1 = Fma(scale, parts.Expm1OfR(), scale - 1);
  return FlipSign(expm1 / (expm1 + 2), BitsOf(x));
}

Value Erf(Value x) {
  constexpr double kSmall = 0.92;
  static const Polynomial kNearZero(6, 0, kSmall * kSmall,
                                    [](Real square) { return std::erf(std::sqrt(square)) / std::sqrt(square) - 1; });
  // Further out erfc is so small that a rough value will do.
  static const Polynomial kLogErfc(8, kSmall, 3.2, [](Real a) { return std::log(std::erfc(a)); });
  const ExpParts erfc(kLogErfc(AtMost(Abs(x), 4)), 127);
  const Value far = FlipSign(Fma(-PowerOfTwo(erfc.biased_n), erfc.ExpOfR(), 1), BitsOf(x));
  return Select(Abs(x) < kSmall, Fma(kNearZero(x * x), x, x), far);
}

Value Pow(Value base, Value exponent) {
  const Value is_whole = Equal(Floor(exponent), exponent);
  const Value is_odd = is_whole & NotEqual(Floor(exponent * 0.5) * 2, exponent);
  const Value is_one = Equal(exponent, 0) | Equal(base, 1) | (Equal(base, -1) & is_whole);
  const Value is_complex = (base < 0) & (-kInfinity < base) & (is_whole ^ true);
  const Value magnitude = Select(is_one, 1, PowOfMagnitude(Abs(base), exponent));
  return Select(is_complex, kNan, FlipSign(magnitude, Select(is_odd, BitsOf(base), 0)));
}

}  // namespace nnc::cpu::jit
