#include "nnc/ops/activation.h"

#include <numbers>

#include "nnc/ops/arithmetic.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/definition.h"
#include "nnc/ops/reduction.h"

namespace nnc {
namespace {

using internal::Promoted;

// The backward op of an activation: (saved, upstream) to upstream * kSlope(saved), in one kernel. kCurvature is the
// derivative of kSlope, for gradients of gradients.
template <Expr (*kSlope)(const Expr&), Tensor (*kCurvature)(const Tensor&), const OpDef& kSelf>
constexpr OpDef SlopeOp(std::string_view name) {
  return {.name = name,
          .infer = FloatElementwise,
          .lower = [](Lowering& l) { l.SetResult(0, Promoted(l, 1) * kSlope(Promoted(l, 0))); },
          .gradient =
              [](GradientContext& g) {
                if (g.needs(0)) g.Set(0, kCurvature(g.input(0)) * g.input(1) * g.upstream());
                if (g.needs(1)) g.Set(1, Apply(kSelf, {g.input(0), g.upstream()}));
              },
          .saves = SavesInputs(0, 1)};
}

enum class Saved : uint8_t { kOperand, kResult };

template <Expr (*kFormula)(const Expr&), const OpDef& kBackward, Saved kSaved>
constexpr OpDef Activation(std::string_view name, void (*infer)(Inference&) = FloatElementwise) {
  return {.name = name,
          .infer = infer,
          .lower = [](Lowering& l) { l.SetResult(0, kFormula(Promoted(l, 0))); },
          .gradient =
              [](GradientContext& g) {
                g.Set(0, Apply(kBackward, {kSaved == Saved::kResult ? g.result() : g.input(0), g.upstream()}));
              },
          .saves = kSaved == Saved::kResult ? SavesResults(0) : SavesInputs(0)};
}

// A choice and not a product, so that an infinite upstream gradient stops at a closed unit.
constexpr OpDef kReluBackward = {
    .name = "relu_backward",
    .infer = FloatElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Where(l.Input(0) <= 0, 0, l.Input(1))); },
    .gradient =
        [](GradientContext& g) {
          if (g.needs(1)) g.Set(1, Apply(kReluBackward, {g.input(0), g.upstream()}));
        },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kReluBackward);

Expr Rectified(const Expr& x) { return Max(x, 0); }
constexpr OpDef kRelu = Activation<Rectified, kReluBackward, Saved::kResult>("relu", internal::NumericElementwise);
NNC_REGISTER_OP(kRelu);

Expr Logistic(const Expr& x) { return 1 / (1 + Exp(-x)); }
Expr SigmoidSlope(const Expr& y) { return y * (1 - y); }
Tensor SigmoidCurvature(const Tensor& y) { return 1 - 2 * y; }
constexpr OpDef kSigmoidBackward = SlopeOp<SigmoidSlope, SigmoidCurvature, kSigmoidBackward>("sigmoid_backward");
NNC_REGISTER_OP(kSigmoidBackward);
constexpr OpDef kSigmoid = Activation<Logistic, kSigmoidBackward, Saved::kResult>("sigmoid");
NNC_REGISTER_OP(kSigmoid);

Expr TanhSlope(const Expr& y) { return Fma(-y, y, 1); }
Tensor TanhCurvature(const Tensor& y) { return -2 * y; }
constexpr OpDef kTanhBackward = SlopeOp<TanhSlope, TanhCurvature, kTanhBackward>("tanh_backward");
NNC_REGISTER_OP(kTanhBackward);
constexpr OpDef kTanh = Activation<command::Tanh, kTanhBackward, Saved::kResult>("tanh");
NNC_REGISTER_OP(kTanh);

Expr SoftplusFormula(const Expr& x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }
Tensor SoftplusCurvature(const Tensor& x) { return Sigmoid(x) * Sigmoid(-x); }
constexpr OpDef kSoftplusBackward = SlopeOp<Logistic, SoftplusCurvature, kSoftplusBackward>("softplus_backward");
NNC_REGISTER_OP(kSoftplusBackward);
constexpr OpDef kSoftplus = Activation<SoftplusFormula, kSoftplusBackward, Saved::kOperand>("softplus");
NNC_REGISTER_OP(kSoftplus);

constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
// Beyond this both forms of GELU are straight even in f64, and a derivative would multiply infinity by 0.
constexpr double kGeluReach = 40;

Expr NormalCdf(const Expr& x) { return Fma(Erf(x * (1 / std::numbers::sqrt2)), 0.5, 0.5); }
Expr GeluFormula(const Expr& x) { return x * NormalCdf(x); }
Expr GeluSlope(const Expr& x) { return Fma(x * kNormalPeak, Exp(-0.5 * x * x), NormalCdf(x)); }
Tensor GeluCurvature(const Tensor& x) {
  const Tensor square = Square(Clamp(x, -kGeluReach, kGeluReach));
  return kNormalPeak * Exp(-0.5 * square) * (2 - square);
}
constexpr OpDef kGeluBackward = SlopeOp<GeluSlope, GeluCurvature, kGeluBackward>("gelu_backward");
NNC_REGISTER_OP(kGeluBackward);
constexpr OpDef kGelu = Activation<GeluFormula, kGeluBackward, Saved::kOperand>("gelu");
NNC_REGISTER_OP(kGelu);

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel. 2u = kLinear * x + kCubic * x^3.
constexpr double kLinear = 4 * kNormalPeak;
constexpr double kCubic = 0.044715 * kLinear;

Expr GateOdds(const Expr& x) { return Exp(x * Fma(x * x, -kCubic, -kLinear)); }
Expr GeluTanhFormula(const Expr& x) { return x / (1 + GateOdds(x)); }
Expr GeluTanhSlope(const Expr& unbounded) {
  const Expr x = Min(Max(unbounded, -kGeluReach), kGeluReach);
  const Expr gate = 1 / (1 + GateOdds(x));
  return Fma(x * SigmoidSlope(gate), Fma(x * x, 3 * kCubic, kLinear), gate);
}
Tensor GeluTanhCurvature(const Tensor& unbounded) {
  const Tensor x = Clamp(unbounded, -kGeluReach, kGeluReach);
  const Tensor square = Square(x);
  const Tensor gate = Sigmoid(x * (kLinear + kCubic * square));
  const Tensor rate = kLinear + 3 * kCubic * square;
  return gate * (1 - gate) * (2 * rate + x * (1 - 2 * gate) * Square(rate) + 6 * kCubic * square);
}
constexpr OpDef kGeluTanhBackward = SlopeOp<GeluTanhSlope, GeluTanhCurvature, kGeluTanhBackward>("gelu_tanh_backward");
NNC_REGISTER_OP(kGeluTanhBackward);
constexpr OpDef kGeluTanh = Activation<GeluTanhFormula, kGeluTanhBackward, Saved::kOperand>("gelu_tanh");
NNC_REGISTER_OP(kGeluTanh);

Expr RowSum(Lowering& l, const Expr& x) { return l.Reduce(Reduction::kSum, x, {l.attributes()[0]}); }
Tensor RowSum(const GradientContext& g, const Tensor& x) { return Sum(x, g.attributes[0], {.keepdim = true}); }

Expr BelowRowMaximum(Lowering& l) {
  const Expr x = Promoted(l, 0);
  return x - l.Reduce(Reduction::kMax, x, {l.attributes()[0]});
}

// (result, upstream)
constexpr OpDef kSoftmaxBackward = {
    .name = "softmax_backward",
    .infer = FloatElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(0) * (l.Input(1) - RowSum(l, l.Input(0) * l.Input(1)))); },
    .gradient =
        [](GradientContext& g) {
          const Tensor& y = g.input(0);
          const Tensor& dy = g.input(1);
          if (g.needs(0)) g.Set(0, g.upstream() * (dy - RowSum(g, y * dy)) - dy * RowSum(g, y * g.upstream()));
          if (g.needs(1)) g.Set(1, Apply(kSoftmaxBackward, {y, g.upstream()}, g.attributes));
        },
    .saves = SavesInputs(0, 1),
    .attribute_names = "axis",
};
NNC_REGISTER_OP(kSoftmaxBackward);

constexpr OpDef kSoftmax = {
    .name = "softmax",
    .infer = FloatElementwise,
    .lower =
        [](Lowering& l) {
          const Expr odds = Exp(BelowRowMaximum(l));
          l.SetResult(0, odds * l.Store(1 / RowSum(l, odds)));
        },
    .gradient = [](GradientContext& g) { g.Set(0, Apply(kSoftmaxBackward, {g.result(), g.upstream()}, g.attributes)); },
    .saves = SavesResults(0),
    .attribute_names = "axis",
};
NNC_REGISTER_OP(kSoftmax);

// (result, upstream)
constexpr OpDef kLogSoftmaxBackward = {
    .name = "log_softmax_backward",
    .infer = FloatElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(1) - Exp(l.Input(0)) * RowSum(l, l.Input(1))); },
    .gradient =
        [](GradientContext& g) {
          const Tensor weighted = Exp(g.input(0)) * g.upstream();
          if (g.needs(0)) g.Set(0, weighted * -RowSum(g, g.input(1)));
          if (g.needs(1)) g.Set(1, g.upstream() - RowSum(g, weighted));
        },
    .saves = SavesInputs(0, 1),
    .attribute_names = "axis",
};
NNC_REGISTER_OP(kLogSoftmaxBackward);

constexpr OpDef kLogSoftmax = {
    .name = "log_softmax",
    .infer = FloatElementwise,
    .lower =
        [](Lowering& l) {
          const Expr shifted = BelowRowMaximum(l);
          l.SetResult(0, shifted - l.Store(Log(RowSum(l, Exp(shifted)))));
        },
    .gradient =
        [](GradientContext& g) { g.Set(0, Apply(kLogSoftmaxBackward, {g.result(), g.upstream()}, g.attributes)); },
    .saves = SavesResults(0),
    .attribute_names = "axis",
};
NNC_REGISTER_OP(kLogSoftmax);

Tensor AlongAxis(const OpDef& op, const Operand& x, int64_t axis) {
  const CallSite site(x.where());
  return Apply(op, {x}, {internal::CheckedAxis(op.name, axis, x.rank())});
}

}  // namespace

Tensor Relu(const Operand& x) { return Apply(kRelu, {x}); }
Tensor Sigmoid(const Operand& x) { return Apply(kSigmoid, {x}); }
Tensor Tanh(const Operand& x) { return Apply(kTanh, {x}); }
Tensor Gelu(const Operand& x) { return Apply(kGelu, {x}); }
Tensor GeluTanh(const Operand& x) { return Apply(kGeluTanh, {x}); }
Tensor Softplus(const Operand& x) { return Apply(kSoftplus, {x}); }
Tensor Softmax(const Operand& x, int64_t axis) { return AlongAxis(kSoftmax, x, axis); }
Tensor LogSoftmax(const Operand& x, int64_t axis) { return AlongAxis(kLogSoftmax, x, axis); }

}  // namespace nnc
