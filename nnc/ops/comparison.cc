#include "nnc/ops/comparison.h"

#include <limits>

#include "nnc/ops/arithmetic.h"
#include "nnc/ops/definition.h"

namespace nnc {
namespace {

using internal::Promoted;

// Operand i of two, rounded as the other one is if that decides the dtype, so that an f32 0.1 equals an f64 0.1 of
// rank 0.
Expr Comparable(const Lowering& l, int i) {
  const auto priority = [](const Expr& x) { return x.node()->weak ? 0 : 1 + static_cast<int>(!x.shape().empty()); };
  const Expr& x = l.Input(i);
  const Expr& other = l.Input(1 - i);
  return IsFloat(other.dtype()) && priority(other) > priority(x) ? Cast(x, other.dtype()) : x;
}

template <Expr (*kCompare)(const Expr&, const Expr&)>
constexpr OpDef Comparison(std::string_view name) {
  return {.name = name, .infer = command::BoolElementwise, .lower = [](Lowering& l) {
            l.SetResult(0, kCompare(Comparable(l, 0), Comparable(l, 1)));
          }};
}

constexpr OpDef kEqual = Comparison<command::operator== >("eq");
NNC_REGISTER_OP(kEqual);
constexpr OpDef kNotEqual = Comparison<command::operator!= >("ne");
NNC_REGISTER_OP(kNotEqual);
constexpr OpDef kLess = Comparison<(command::operator<)>("lt");
NNC_REGISTER_OP(kLess);
constexpr OpDef kLessEqual = Comparison<(command::operator<=)>("le");
NNC_REGISTER_OP(kLessEqual);
constexpr OpDef kGreater = Comparison<(command::operator>)>("gt");
NNC_REGISTER_OP(kGreater);
constexpr OpDef kGreaterEqual = Comparison<(command::operator>=)>("ge");
NNC_REGISTER_OP(kGreaterEqual);

constexpr OpDef kIsFinite = {
    .name = "isfinite",
    .infer = command::BoolElementwise,
    .lower = [](Lowering& l) { l.SetResult(0, internal::IsFinite(l.Input(0))); },
};
NNC_REGISTER_OP(kIsFinite);

constexpr OpDef kWhere = {
    .name = "where",
    .infer =
        [](Inference& inference) {
          const DType condition = inference.operand(0).dtype;
          if (condition != kBool) Fail(absl::StrCat("the condition must be bools, not ", Name(condition)));
          inference.AddResult(PromotedType(inference, 1), BroadcastLayout(inference));
        },
    .lower = [](Lowering& l) { l.SetResult(0, Where(l.Input(0), Promoted(l, 1), Promoted(l, 2))); },
    .gradient =
        [](GradientContext& g) {
          if (g.needs(1)) g.Set(1, Where(g.input(0), g.upstream(), 0));
          if (g.needs(2)) g.Set(2, Where(g.input(0), 0, g.upstream()));
        },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kWhere);

// Integers are ordered as i64, so that a bound outside a narrow dtype does not wrap into it.
Expr Ordered(const Lowering& l, int i) {
  return IsInteger(l.result_type(0).dtype) ? Cast(l.Input(i), kInt64) : Promoted(l, i);
}

void LowerMinimum(Lowering& l) { l.SetResult(0, Min(Ordered(l, 0), Ordered(l, 1))); }
void LowerMaximum(Lowering& l) { l.SetResult(0, Max(Ordered(l, 0), Ordered(l, 1))); }

using Relation = Tensor (*)(const Operand&, const Operand&);

template <Relation kLoses>
void ShareTies(GradientContext& g) {
  const Tensor share = Where(g.input(0) == g.input(1), g.upstream() * 0.5, g.upstream());
  for (const int i : {0, 1}) {
    if (g.needs(i)) g.Set(i, Where(kLoses(g.input(i), g.input(1 - i)), 0, share));
  }
}

// Bounds are numbers here.
template <Relation kIsWithin>
void OneBoundGradient(GradientContext& g) {
  g.Set(0, Where(kIsWithin(g.input(0), g.input(1)), g.upstream(), 0));
}

constexpr OpDef kMinimum = {"minimum", Elementwise, LowerMinimum, ShareTies<(operator>)>, SavesInputs(0, 1)};
NNC_REGISTER_OP(kMinimum);
constexpr OpDef kMaximum = {"maximum", Elementwise, LowerMaximum, ShareTies<(operator<)>, SavesInputs(0, 1)};
NNC_REGISTER_OP(kMaximum);
constexpr OpDef kClampMin = {"clamp_min", Elementwise, LowerMaximum, OneBoundGradient<(operator>)>, SavesInputs(0)};
NNC_REGISTER_OP(kClampMin);
constexpr OpDef kClampMax = {"clamp_max", Elementwise, LowerMinimum, OneBoundGradient<(operator<)>, SavesInputs(0)};
NNC_REGISTER_OP(kClampMax);

constexpr OpDef kClamp = {
    .name = "clamp",
    .infer = Elementwise,
    .lower = [](Lowering& l) { l.SetResult(0, Min(Max(Ordered(l, 0), Ordered(l, 1)), Ordered(l, 2))); },
    .gradient =
        [](GradientContext& g) {
          g.Set(0, Where((g.input(0) > g.input(1)) * (g.input(0) < g.input(2)), g.upstream(), 0));
        },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kClamp);

// (x, nan, posinf, neginf)
constexpr OpDef kNanToNum = {
    .name = "nan_to_num",
    .infer = internal::LikeFirstOperand,
    .lower =
        [](Lowering& l) {
          const Expr& x = l.Input(0);
          l.SetResult(0, Where(internal::IsFinite(x), x,
                               Where(IsNan(x), l.Input(1), Where(x > 0, Promoted(l, 2), Promoted(l, 3)))));
        },
    .gradient = [](GradientContext& g) { g.Set(0, Where(IsFinite(g.input(0)), g.upstream(), 0)); },
    .saves = SavesInputs(0),
};
NNC_REGISTER_OP(kNanToNum);

double LargestFinite(DType dtype) {
  if (dtype == kFloat16) return 0x1.ffcp15;
  if (dtype == kBFloat16) return 0x1.fep127;
  return dtype == kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

// (x, diagonal)
constexpr OpDef kTriangle = {
    .name = "triangle",
    .infer =
        [](Inference& inference) {
          if (inference.operand(0).rank() < 2) Fail("expected at least two axes");
          internal::LikeFirstOperand(inference);
        },
    .lower =
        [](Lowering& l) {
          const Dims& shape = l.Input(0).shape();
          const Expr diagonal = Iota(shape, shape.size() - 1) - Iota(shape, shape.size() - 2);
          l.SetResult(
              0, Where(l.attributes()[0] != 0 ? diagonal >= l.Input(1) : diagonal <= l.Input(1), l.Input(0), false));
        },
    .gradient = [](GradientContext& g) { g.Set(0, Apply(kTriangle, {g.upstream(), g.input(1)}, g.attributes)); },
    .attribute_names = "upper",
};
NNC_REGISTER_OP(kTriangle);

}  // namespace

Tensor operator==(const Operand& a, const Operand& b) { return Apply(kEqual, {a, b}); }
Tensor operator!=(const Operand& a, const Operand& b) { return Apply(kNotEqual, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return Apply(kLess, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return Apply(kLessEqual, {a, b}); }
Tensor operator>(const Operand& a, const Operand& b) { return Apply(kGreater, {a, b}); }
Tensor operator>=(const Operand& a, const Operand& b) { return Apply(kGreaterEqual, {a, b}); }
Tensor IsNan(const Operand& x) { return Apply(kNotEqual, {x, x}); }
Tensor IsFinite(const Operand& x) { return Apply(kIsFinite, {x}); }

Tensor Where(const Operand& condition, const Operand& a, const Operand& b) { return Apply(kWhere, {condition, a, b}); }

Tensor MaskedFill(const Operand& x, const Operand& mask, const Operand& value) {
  const CallSite site(x.where());
  const bool is_weak = value.is_number() && IsFloat(x.dtype());
  const Tensor result = is_weak
                            ? Where(mask, value, x)
                            : Where(mask, value.is_number() ? Full({}, value, x.options()) : value.To(x.dtype()), x);
  if (result.shape() != x.shape()) {
    internal::Reject("masked_fill", "the mask ", ToString(mask.shape()), " and the value ", ToString(value.shape()),
                     " must broadcast to ", ToString(x.shape()));
  }
  return result;
}

Tensor Minimum(const Operand& a, const Operand& b) { return Apply(kMinimum, {a, b}); }
Tensor Maximum(const Operand& a, const Operand& b) { return Apply(kMaximum, {a, b}); }

Tensor Clamp(const Operand& x, const Operand& low, const Operand& high) {
  const CallSite site(x.where());
  return low.is_number() && high.is_number() ? Apply(kClamp, {x, low, high}) : ClampMax(ClampMin(x, low), high);
}

Tensor ClampMin(const Operand& x, const Operand& low) {
  return Apply(low.is_number() ? kClampMin : kMaximum, {x, low});
}
Tensor ClampMax(const Operand& x, const Operand& high) {
  return Apply(high.is_number() ? kClampMax : kMinimum, {x, high});
}

Tensor NanToNum(const Operand& x, const NanToNumOptions& options) {
  const CallSite site(x.where());
  if (!IsFloat(x.dtype())) return x.Clone();
  const double largest = LargestFinite(x.dtype());
  return Apply(kNanToNum, {x, options.nan, options.posinf.value_or(largest), options.neginf.value_or(-largest)});
}

Tensor Tril(const Operand& x, int64_t diagonal) { return Apply(kTriangle, {x, diagonal}, {0}); }
Tensor Triu(const Operand& x, int64_t diagonal) { return Apply(kTriangle, {x, diagonal}, {1}); }

}  // namespace nnc
