#include "nnc/ops/reduction.h"

#include <algorithm>
#include <limits>

#include "nnc/ops/arithmetic.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/definition.h"
#include "nnc/ops/indexing.h"

// Each op here keeps its axes, which are its attributes. The public functions then drop them with a view.

namespace nnc {
namespace {

using internal::KeptShape;
using internal::ListOf;
using internal::Promoted;
using internal::ReducedCount;

constexpr ReduceOptions kKeep = {.keepdim = true};

void AddReduced(Inference& inference, DType dtype) {
  const TensorType& x = inference.operand(0);
  inference.AddResult(dtype, internal::LayoutLike(x, KeptShape(x.shape(), ListOf(inference.attributes()))));
}

void InferFloat(Inference& inference) {
  internal::RequireFloat(inference.operand(0));
  AddReduced(inference, inference.operand(0).dtype);
}

// For ops that choose one of the elements.
void AddChosen(Inference& inference, DType dtype) {
  if (ReducedCount(inference.operand(0).shape(), ListOf(inference.attributes())) == 0) {
    Fail("cannot choose from an axis of size 0");
  }
  AddReduced(inference, dtype);
}

Expr Reduce(Lowering& l, Reduction reduction, const Expr& x) { return l.Reduce(reduction, x, ListOf(l.attributes())); }
Tensor KeptSum(const GradientContext& g, const Tensor& x) { return Sum(x, ListOf(g.attributes), kKeep); }

constexpr OpDef kMean = {
    .name = "mean",
    .infer = InferFloat,
    .lower =
        [](Lowering& l) {
          const int64_t count = ReducedCount(l.Input(0).shape(), ListOf(l.attributes()));
          l.SetResult(0, Reduce(l, Reduction::kSum, l.Input(0)) / Size(count));
        },
    .gradient =
        [](GradientContext& g) {
          g.Set(0, g.upstream() / ReducedCount(g.input_type(0).shape(), ListOf(g.attributes)));
        },
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kMean);

// The product of the other elements, without dividing by 0. A lone zero among them stays a factor, for the sake of the
// second derivative.
void ProdGradient(GradientContext& g) {
  const Tensor& x = g.input(0);
  const Tensor is_zero = x == 0;
  const Tensor nonzeros = Where(is_zero, 1, x);
  const Tensor zeros = Where(is_zero, x, 0);
  const Tensor other_zeros = KeptSum(g, is_zero) - is_zero;
  const Tensor zero_factor = Where(other_zeros == 1, KeptSum(g, zeros) - zeros, other_zeros == 0);
  g.Set(0, g.upstream() * Prod(nonzeros, ListOf(g.attributes), kKeep) / nonzeros * zero_factor);
}

constexpr OpDef kProd = {
    .name = "prod",
    .infer =
        [](Inference& inference) {
          const DType dtype = inference.operand(0).dtype;
          AddReduced(inference, IsFloat(dtype) ? dtype : kInt64);
        },
    .lower = [](Lowering& l) { l.SetResult(0, Reduce(l, Reduction::kProduct, l.Input(0))); },
    .gradient = ProdGradient,
    .saves = SavesInputs(0),
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kProd);

// At the kink of a norm, 0 is the subgradient to take.
Tensor UpstreamOverResult(const GradientContext& g) {
  const Tensor is_zero = g.result() == 0;
  return Where(is_zero, 0, g.upstream()) / Where(is_zero, 1, g.result());
}

constexpr OpDef kVectorNorm = {
    .name = "vector_norm",
    .infer = InferFloat,
    .lower =
        [](Lowering& l) {
          const Expr x = Cast(l.Input(0), kFloat64);
          l.SetResult(0, Sqrt(Reduce(l, Reduction::kSum, x * x)));
        },
    .gradient = [](GradientContext& g) { g.Set(0, g.input(0) * UpstreamOverResult(g)); },
    .saves = SavesInputs(0) | SavesResults(0),
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kVectorNorm);

// (x, divisor)
Expr Variance(Lowering& l) {
  return internal::MomentsOf(l, l.InputArray(0), ListOf(l.attributes())).squared_deviations / l.Input(1);
}

Tensor Deviations(const GradientContext& g) { return g.input(0) - Mean(g.input(0), ListOf(g.attributes), kKeep); }

constexpr OpDef kVar = {
    .name = "var",
    .infer = InferFloat,
    .lower = [](Lowering& l) { l.SetResult(0, Variance(l)); },
    .gradient = [](GradientContext& g) { g.Set(0, Deviations(g) * (2 * g.upstream() / g.input(1))); },
    .saves = SavesInputs(0),
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kVar);

constexpr OpDef kStd = {
    .name = "std",
    .infer = InferFloat,
    .lower = [](Lowering& l) { l.SetResult(0, Sqrt(Variance(l))); },
    .gradient = [](GradientContext& g) { g.Set(0, Deviations(g) * (UpstreamOverResult(g) / g.input(1))); },
    .saves = SavesInputs(0) | SavesResults(0),
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kStd);

constexpr OpDef kLogSumExp = {
    .name = "logsumexp",
    .infer = [](Inference& inference) { AddReduced(inference, command::FloatType(inference.operand(0).dtype)); },
    .lower =
        [](Lowering& l) {
          const Expr x = Promoted(l, 0);
          const Expr maximum = Reduce(l, Reduction::kMax, x);
          const Expr shift = l.Store(Where(internal::IsFinite(maximum), maximum, 0));
          l.SetResult(0, Log(Reduce(l, Reduction::kSum, Exp(x - shift))) + shift);
        },
    .gradient =
        [](GradientContext& g) {
          // The shares would sum to 1 but for the rounding of a large result.
          const Tensor shares = Exp(g.input(0) - g.result());
          g.Set(0, shares * (g.upstream() / KeptSum(g, shares)));
        },
    .saves = SavesInputs(0) | SavesResults(0),
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kLogSumExp);

template <Reduction kReduction>
constexpr OpDef Quantifier(std::string_view name) {
  return {.name = name,
          .infer = [](Inference& inference) { AddReduced(inference, kBool); },
          .lower = [](Lowering& l) { l.SetResult(0, Reduce(l, kReduction, Cast(l.Input(0), kBool))); },
          .attribute_names = "axes"};
}

constexpr OpDef kAny = Quantifier<Reduction::kMax>("any");
NNC_REGISTER_OP(kAny);
constexpr OpDef kAll = Quantifier<Reduction::kMin>("all");
NNC_REGISTER_OP(kAll);

template <Reduction kReduction>
constexpr OpDef Extreme(std::string_view name) {
  return {.name = name,
          .infer = [](Inference& inference) { AddChosen(inference, inference.operand(0).dtype); },
          .lower = [](Lowering& l) { l.SetResult(0, Reduce(l, kReduction, l.Input(0))); },
          .gradient =
              [](GradientContext& g) {
                const Tensor chosen = g.input(0) == g.result();
                g.Set(0, chosen * (g.upstream() / KeptSum(g, chosen)));
              },
          .saves = SavesInputs(0) | SavesResults(0),
          .attribute_names = "axes"};
}

constexpr OpDef kAmax = Extreme<Reduction::kMax>("amax");
NNC_REGISTER_OP(kAmax);
constexpr OpDef kAmin = Extreme<Reduction::kMin>("amin");
NNC_REGISTER_OP(kAmin);

template <Reduction kReduction>
constexpr OpDef PositionOfExtreme(std::string_view name) {
  return {.name = name,
          .infer = [](Inference& inference) { AddChosen(inference, kInt64); },
          .lower =
              [](Lowering& l) {
                const Expr& x = l.Input(0);
                const Expr chosen = (x == Reduce(l, kReduction, x)) | IsNan(x);
                const Expr position = internal::PositionAlong(x.shape(), ListOf(l.attributes()));
                l.SetResult(0,
                            Reduce(l, Reduction::kMin, Where(chosen, position, std::numeric_limits<int64_t>::max())));
              },
          .attribute_names = "axes"};
}

constexpr OpDef kArgMax = PositionOfExtreme<Reduction::kMax>("argmax");
NNC_REGISTER_OP(kArgMax);
constexpr OpDef kArgMin = PositionOfExtreme<Reduction::kMin>("argmin");
NNC_REGISTER_OP(kArgMin);

// In rising order, and none for rank 0.
Dims CheckedAxes(std::string_view op, const Axes& axes, int rank) {
  uint32_t chosen = 0;
  for (const int64_t axis : axes.list) {
    const uint32_t bit = 1U << internal::CheckedAxis(op, axis, rank);
    if ((chosen & bit) != 0) internal::Reject(op, "the axes ", ToString(axes.list), " name one twice");
    chosen |= bit;
  }
  Dims result;
  for (int axis = 0; axis < rank; ++axis) {
    if (chosen == 0 || (chosen & (1U << axis)) != 0) result.push_back(axis);
  }
  return result;
}

Tensor Finish(const Tensor& kept, const Dims& axes, bool keepdim) {
  if (keepdim || axes.empty()) return kept;
  Dims shape = kept.shape();
  for (int i = axes.size() - 1; i >= 0; --i) shape.erase(static_cast<int>(axes[i]));
  return kept.View(shape);
}

Tensor ApplyOver(const OpDef& op, const Operand& x, const Axes& axes, ReduceOptions options) {
  const CallSite site(x.where());
  const Dims list = CheckedAxes(op.name, axes, x.rank());
  return Finish(Apply(op, {x}, internal::WithList({}, list)), list, options.keepdim);
}

Tensor Spread(const OpDef& op, const Operand& x, const Axes& axes, VarianceOptions options) {
  const CallSite site(x.where());
  const Dims list = CheckedAxes(op.name, axes, x.rank());
  const double divisor = std::max(static_cast<double>(ReducedCount(x.shape(), list)) - options.correction, 0.0);
  return Finish(Apply(op, {x, divisor}, internal::WithList({}, list)), list, options.keepdim);
}

ValuesAndIndices Choose(const OpDef& position, const Operand& x, int64_t axis, ReduceOptions options) {
  const CallSite site(x.where());
  const Tensor indices = ApplyOver(position, x, axis, kKeep);
  const Dims list = CheckedAxes(position.name, axis, x.rank());
  return {Finish(Gather(x, axis, indices), list, options.keepdim), Finish(indices, list, options.keepdim)};
}

Axes OneOrAll(std::optional<int64_t> axis) { return axis ? Axes(*axis) : Axes(); }

}  // namespace

Tensor Sum(const Operand& x, const Axes& axes, ReduceOptions options) {
  const CallSite site(x.where());
  const Dims list = CheckedAxes("sum", axes, x.rank());
  return Finish(SumTo(x, KeptShape(x.shape(), list)), list, options.keepdim);
}

Tensor Prod(const Operand& x, const Axes& axes, ReduceOptions options) { return ApplyOver(kProd, x, axes, options); }
Tensor Mean(const Operand& x, const Axes& axes, ReduceOptions options) { return ApplyOver(kMean, x, axes, options); }
Tensor VectorNorm(const Operand& x, const Axes& axes, ReduceOptions options) {
  return ApplyOver(kVectorNorm, x, axes, options);
}
Tensor Var(const Operand& x, const Axes& axes, VarianceOptions options) { return Spread(kVar, x, axes, options); }
Tensor Std(const Operand& x, const Axes& axes, VarianceOptions options) { return Spread(kStd, x, axes, options); }
Tensor LogSumExp(const Operand& x, const Axes& axes, ReduceOptions options) {
  return ApplyOver(kLogSumExp, x, axes, options);
}
Tensor Any(const Operand& x, const Axes& axes, ReduceOptions options) { return ApplyOver(kAny, x, axes, options); }
Tensor All(const Operand& x, const Axes& axes, ReduceOptions options) { return ApplyOver(kAll, x, axes, options); }
Tensor Amax(const Operand& x, const Axes& axes, ReduceOptions options) { return ApplyOver(kAmax, x, axes, options); }
Tensor Amin(const Operand& x, const Axes& axes, ReduceOptions options) { return ApplyOver(kAmin, x, axes, options); }

Tensor ArgMax(const Operand& x, std::optional<int64_t> axis, ReduceOptions options) {
  return ApplyOver(kArgMax, x, OneOrAll(axis), options);
}

Tensor ArgMin(const Operand& x, std::optional<int64_t> axis, ReduceOptions options) {
  return ApplyOver(kArgMin, x, OneOrAll(axis), options);
}

ValuesAndIndices Max(const Operand& x, int64_t axis, ReduceOptions options) {
  return Choose(kArgMax, x, axis, options);
}
ValuesAndIndices Min(const Operand& x, int64_t axis, ReduceOptions options) {
  return Choose(kArgMin, x, axis, options);
}

}  // namespace nnc
