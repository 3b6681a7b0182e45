#include "nnc/ops/arithmetic.h"

#include "nnc/ops/comparison.h"
#include "nnc/ops/definition.h"

namespace nnc {
namespace {

using internal::NumericElementwise;
using internal::Promoted;
using internal::Reject;

constexpr OpDef kNeg = {
    .name = "neg",
    .infer = NumericElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, -l.Input(0)); },
    .gradient = [](GradientContext& g) { g.Set(0, -g.upstream()); },
};
NNC_REGISTER_OP(kNeg);

constexpr OpDef kSub = {
    .name = "sub",
    .infer = NumericElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Promoted(l, 0) - Promoted(l, 1)); },
    .gradient =
        [](GradientContext& g) {
          g.Set(0, g.upstream());
          if (g.needs(1)) g.Set(1, -g.upstream());
        },
};
NNC_REGISTER_OP(kSub);

constexpr OpDef kMul = {
    .name = "mul",
    .infer = Elementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Promoted(l, 0) * Promoted(l, 1)); },
    .gradient =
        [](GradientContext& g) {
          if (g.needs(0)) g.Set(0, g.upstream() * g.input(1));
          if (g.needs(1)) g.Set(1, g.upstream() * g.input(0));
        },
    .saves = SavesInputs(0, 1),
};
NNC_REGISTER_OP(kMul);

constexpr OpDef kDiv = {
    .name = "div",
    .infer = FloatElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Promoted(l, 0) / Promoted(l, 1)); },
    .gradient =
        [](GradientContext& g) {
          const Tensor quotient = g.upstream() / g.input(1);
          g.Set(0, quotient);
          if (g.needs(1)) g.Set(1, -(quotient * g.result()));
        },
    .saves = SavesInputs(1) | SavesResults(0),
};
NNC_REGISTER_OP(kDiv);

// (a, b, p, q)
constexpr OpDef kWeightedSum = {
    .name = "weighted_sum",
    .infer = NumericElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Promoted(l, 2) * Promoted(l, 0) + Promoted(l, 3) * Promoted(l, 1)); },
    .gradient =
        [](GradientContext& g) {
          for (const int i : {0, 1}) {
            if (g.needs(i)) g.Set(i, g.upstream() * g.input(2 + i));
          }
        },
};
NNC_REGISTER_OP(kWeightedSum);

// (x, upstream)
constexpr OpDef kAbsBackward = {
    .name = "abs_backward",
    .infer = FloatElementwise,
    .lower =
        [](Lowering& l) { l.SetResult(0, l.Input(1) * Where(l.Input(0) < 0, -1, Cast(l.Input(0) > 0, kFloat32))); },
    .gradient =
        [](GradientContext& g) {
          if (g.needs(1)) g.Set(1, Apply(kAbsBackward, {g.input(0), g.upstream()}));
        },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kAbsBackward);

constexpr OpDef kAbs = {
    .name = "abs",
    .infer = NumericElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Abs(l.Input(0))); },
    .gradient = [](GradientContext& g) { g.Set(0, Apply(kAbsBackward, {g.input(0), g.upstream()})); },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kAbs);

constexpr OpDef kSquare = {
    .name = "square",
    .infer = NumericElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(0) * l.Input(0)); },
    .gradient = [](GradientContext& g) { g.Set(0, g.input(0) * (2 * g.upstream())); },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kSquare);

// By squaring, so it is exact and wraps as a product does.
Expr IntegerPower(const Expr& base, const Expr& exponent) {
  Expr power = 1;
  Expr square = base;
  for (int bit = 0; bit < 63; ++bit) {
    power = Where((exponent & (int64_t{1} << bit)) != 0, power * square, power);
    square = square * square;
  }
  return Where((exponent < 0) & (Abs(base) != 1), 0, power);
}

void LowerPow(Lowering& l) {
  l.SetResult(0, IsFloat(l.result_type(0).dtype) ? Pow(Promoted(l, 0), Promoted(l, 1))
                                                 : IntegerPower(Cast(l.Input(0), kInt64), Cast(l.Input(1), kInt64)));
}

void PowGradient(GradientContext& g) {
  const TensorOptions options = {ComputeType(g.upstream().dtype()), g.upstream().device()};
  const auto widen = [&](const Tensor& x) { return x.is_number() ? Full({}, x, options) : x.To(options.dtype); };
  const Tensor base = widen(g.input(0));
  const Tensor exponent = widen(g.input(1));
  if (g.needs(0)) g.Set(0, g.upstream() * exponent * Pow(base, Where(exponent == 0, 0, exponent - 1)));
  if (g.needs(1)) g.Set(1, g.upstream() * g.result() * Log(Where((base == 0) * (exponent >= 0), 1, base)));
}

constexpr OpDef kPow = {
    .name = "pow",
    .infer = NumericElementwise,
    .lower = LowerPow,
    .gradient = PowGradient,
    .saves = SavesInputs(0, 1) | SavesResults(0),
};
NNC_REGISTER_OP(kPow);

// A function of one float, whose gradient reads either the operand or the result.
template <Expr (*kFormula)(const Expr&)>
constexpr OpDef FloatFunction(std::string_view name, uint32_t saves, void (*gradient)(GradientContext&)) {
  return {.name = name,
          .infer = FloatElementwise,
          .lower = [](Lowering& l) { l.SetResult(0, kFormula(Promoted(l, 0))); },
          .gradient = gradient,
          .saves = saves};
}

Expr InverseRoot(const Expr& x) { return 1 / Sqrt(x); }

constexpr OpDef kSqrt = FloatFunction<command::Sqrt>(
    "sqrt", SavesResults(0), [](GradientContext& g) { g.Set(0, g.upstream() / (2 * g.result())); });
NNC_REGISTER_OP(kSqrt);

constexpr OpDef kRsqrt = FloatFunction<InverseRoot>(
    "rsqrt", SavesResults(0), [](GradientContext& g) { g.Set(0, -0.5 * g.upstream() * Pow(g.result(), 3)); });
NNC_REGISTER_OP(kRsqrt);

constexpr OpDef kExp = FloatFunction<command::Exp>("exp", SavesResults(0),
                                                   [](GradientContext& g) { g.Set(0, g.result() * g.upstream()); });
NNC_REGISTER_OP(kExp);

constexpr OpDef kExpm1 = FloatFunction<command::Expm1>(
    "expm1", SavesInputs(0), [](GradientContext& g) { g.Set(0, Exp(g.input(0)) * g.upstream()); });
NNC_REGISTER_OP(kExpm1);

constexpr OpDef kLog =
    FloatFunction<command::Log>("log", SavesInputs(0), [](GradientContext& g) { g.Set(0, g.upstream() / g.input(0)); });
NNC_REGISTER_OP(kLog);

constexpr OpDef kLog1p = FloatFunction<command::Log1p>(
    "log1p", SavesInputs(0), [](GradientContext& g) { g.Set(0, g.upstream() / (g.input(0) + 1)); });
NNC_REGISTER_OP(kLog1p);

constexpr OpDef kSin = FloatFunction<command::Sin>(
    "sin", SavesInputs(0), [](GradientContext& g) { g.Set(0, Cos(g.input(0)) * g.upstream()); });
NNC_REGISTER_OP(kSin);

constexpr OpDef kCos = FloatFunction<command::Cos>(
    "cos", SavesInputs(0), [](GradientContext& g) { g.Set(0, -Sin(g.input(0)) * g.upstream()); });
NNC_REGISTER_OP(kCos);

const Tensor& Update(std::string_view op, const Tensor& target, const OpDef& combine, const Operand& x) {
  const CallSite site(x.where());
  if (TryApplyInPlace(combine, target, x)) return target;
  const Tensor result = Apply(combine, {target, x});
  if (result.shape() != target.shape() || Category(result.dtype()) > Category(target.dtype())) {
    Reject(op, "the result is ", internal::Describe(result), ", which cannot be written to ",
           internal::Describe(target));
  }
  return target.CopyFrom(result);
}

Tensor Fold(std::string_view op, const std::vector<Tensor>& operands, const OpDef& combine, Location where) {
  const CallSite site(where);
  if (operands.empty()) Reject(op, "needs at least one tensor");
  Tensor total = operands.size() == 1 ? operands[0].Clone() : operands[0];
  for (size_t i = 1; i < operands.size(); ++i) total = Apply(combine, {total, operands[i]});
  return total;
}

}  // namespace

Tensor operator-(const Operand& x) { return Apply(kNeg, {x}); }
Tensor operator-(const Operand& a, const Operand& b) { return Apply(kSub, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return Apply(kMul, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return Apply(kDiv, {a, b}); }

const Tensor& operator+=(const Tensor& target, const Operand& x) { return Update("+=", target, internal::kAdd, x); }
const Tensor& operator-=(const Tensor& target, const Operand& x) { return Update("-=", target, kSub, x); }
const Tensor& operator*=(const Tensor& target, const Operand& x) { return Update("*=", target, kMul, x); }
const Tensor& operator/=(const Tensor& target, const Operand& x) { return Update("/=", target, kDiv, x); }

Tensor Add(const Operand& a, const Operand& b, Number alpha) {
  return alpha == Number(1) ? a + b : WeightedSum(1, a, alpha, b);
}

Tensor Sub(const Operand& a, const Operand& b, Number alpha) {
  return Add(a, b, IsFloat(alpha.dtype()) ? Number(-alpha.AsDouble()) : Number(-static_cast<uint64_t>(alpha.AsInt())));
}

Tensor WeightedSum(Number p, const Operand& a, Number q, const Operand& b) { return Apply(kWeightedSum, {a, b, p, q}); }

Tensor AddN(const std::vector<Tensor>& terms, Location where) { return Fold("add_n", terms, internal::kAdd, where); }
Tensor MulN(const std::vector<Tensor>& factors, Location where) { return Fold("mul_n", factors, kMul, where); }

Tensor Abs(const Operand& x) { return Apply(kAbs, {x}); }
Tensor Square(const Operand& x) { return Apply(kSquare, {x}); }

Tensor Pow(const Operand& base, const Operand& exponent) {
  const CallSite site(base.where());
  if (exponent.is_number() && Category(base.dtype()) >= Category(exponent.dtype())) {
    const double power = exponent.number().AsDouble();
    if (power == 2) return Square(base);
    if (power == 3) return Square(base) * base;
    if (power == 0.5) return Sqrt(base);
    if (power == -0.5) return Rsqrt(base);
  }
  return Apply(kPow, {base, exponent});
}

Tensor Reciprocal(const Operand& x) { return Operand(1, x.where()) / x; }
Tensor Sqrt(const Operand& x) { return Apply(kSqrt, {x}); }
Tensor Rsqrt(const Operand& x) { return Apply(kRsqrt, {x}); }
Tensor Exp(const Operand& x) { return Apply(kExp, {x}); }
Tensor Expm1(const Operand& x) { return Apply(kExpm1, {x}); }
Tensor Log(const Operand& x) { return Apply(kLog, {x}); }
Tensor Log1p(const Operand& x) { return Apply(kLog1p, {x}); }
Tensor Sin(const Operand& x) { return Apply(kSin, {x}); }
Tensor Cos(const Operand& x) { return Apply(kCos, {x}); }

}  // namespace nnc
