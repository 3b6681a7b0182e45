#include "nnc/ops/normalization.h"

#include <algorithm>

#include "nnc/dynamic/autograd.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/definition.h"
#include "nnc/ops/reduction.h"

// Both norms take (x, weight, bias, eps) and give (output, mean, inverse_std), with the reduced axes as attributes. A
// missing weight or bias is the number 1 or 0.

namespace nnc {
namespace {

using internal::ListOf;
using internal::NumberTensor;
using internal::ReducedCount;
using internal::Reject;

enum NormOperand : uint8_t { kX, kWeight, kBias, kEps, kMomentum, kRunningMean, kRunningVar };
enum NormResult : uint8_t { kOutput, kMean, kInverseStd, kNewMean, kNewVar };

void InferNorm(Inference& inference, const Dims& statistics_shape) {
  internal::RequireFloat(inference.operand(kX));
  internal::LikeFirstOperand(inference);
  for (int i = kMean; i <= kInverseStd; ++i) {
    inference.AddResult(ComputeType(inference.operand(kX).dtype), Layout::Contiguous(statistics_shape));
  }
}

struct Statistics {
  internal::Moments moments;
  Expr mean;
  Expr inverse_std;
};

// The layout of the statistics: contiguous, with the reduced axes kept.
Layout KeptLayout(const Lowering& l) {
  return Layout::Contiguous(internal::KeptShape(l.Input(kX).shape(), ListOf(l.attributes())));
}

Expr ReducedSize(const Lowering& l) {
  return Size(std::max<int64_t>(ReducedCount(l.Input(kX).shape(), ListOf(l.attributes())), 1));
}

Statistics SetStatistics(Lowering& l, bool is_shifted = true) {
  const internal::Moments moments = internal::MomentsOf(l, l.InputArray(kX), ListOf(l.attributes()), is_shifted);
  const auto set = [&](NormResult i, const Expr& value) {
    const Array array = l.Store(value, l.result_type(i).dtype, KeptLayout(l));
    l.SetResult(i, array, array.layout);
    return array;
  };
  return {moments, set(kMean, moments.mean),
          set(kInverseStd, 1 / Sqrt(moments.squared_deviations / ReducedSize(l) + l.Input(kEps)))};
}

// For gradients of gradients: in ordinary ops, with the statistics recomputed so that they depend on x. `weight`
// broadcasts with x. Returns the terms of the weight's gradient.
Tensor SetComposedInputGradient(GradientContext& g, const Tensor& weight) {
  const Axes axes = ListOf(g.attributes);
  const auto mean = [&](const Tensor& x) { return Mean(x, axes, {.keepdim = true}); };
  const Tensor x = g.input(kX).To(ComputeType(g.input(kX).dtype()));
  const Tensor inverse_std = Rsqrt(Var(x, axes, {.correction = 0, .keepdim = true}) + g.input(kEps));
  const Tensor normalized = (x - mean(x)) * inverse_std;
  const Tensor scaled = g.upstream() * weight;
  if (g.needs(kX)) g.Set(kX, (scaled - mean(scaled) - normalized * mean(scaled * normalized)) * inverse_std);
  return normalized * g.upstream();
}

// Backward ops take (x, weight, upstream, mean, inverse_std).
enum BackwardOperand : uint8_t { kUpstream = 2, kSavedMean, kSavedInverseStd };
constexpr uint32_t kNormSaves = SavesInputs(kX, kWeight) | SavesResults(kMean, kInverseStd);

Results ApplyBackward(const OpDef& op, const GradientContext& g) {
  return ApplyAll(op, {g.input(kX), g.input(kWeight), g.upstream(), g.result(kMean), g.result(kInverseStd)},
                  g.attributes);
}

// A number, or a tensor [C] seen as [C, 1, ...], to broadcast with x.
Expr PerChannel(Lowering& l, int i) {
  if (l.Input(i).shape().empty()) return l.Input(i);
  Array array = l.InputArray(i);
  while (array.layout.rank() < l.Input(kX).shape().size() - 1) array.layout = array.layout.Unsqueeze(1);
  return array;
}

Tensor PerChannel(const Tensor& values, const Tensor& x) {
  if (values.is_number()) return values;
  Dims shape = Dims::Filled(x.rank() - 1, 1);
  shape[0] = x.shape()[1];
  return values.View(shape);
}

// Gives the gradients of x, the weight and the bias, from one pass of two sums and one map.
constexpr OpDef kBatchNormBackward = {
    .name = "batch_norm_backward",
    .infer = [](Inference& inference) { InferNorm(inference, inference.operand(kSavedMean).shape()); },
    .lower =
        [](Lowering& l) {
          const Dims axes = ListOf(l.attributes());
          const Expr& upstream = l.Input(kUpstream);
          const Expr centered = l.Input(kX) - PerChannel(l, kSavedMean);
          const Expr inverse_std = PerChannel(l, kSavedInverseStd);
          const Expr bias_gradient = l.Reduce(Reduction::kSum, upstream, axes);
          const Expr weight_gradient = l.Reduce(Reduction::kSum, upstream * centered, axes) * inverse_std;
          const Expr scale = inverse_std * Cast(PerChannel(l, kWeight), inverse_std.dtype());
          const Expr share = -scale / ReducedSize(l);
          const Expr correction =
              Fma(centered, l.Store(weight_gradient * inverse_std * share), l.Store(bias_gradient * share));
          l.SetResult(kX, Fma(upstream, l.Store(scale), correction));
          l.SetResult(kWeight, weight_gradient, KeptLayout(l));
          l.SetResult(kBias, bias_gradient, KeptLayout(l));
        },
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kBatchNormBackward);

void LowerBatchNorm(Lowering& l) {
  // Rounding the mean to f32 loses more than a shift would save, and without one each image is summed as it is made.
  const auto [moments, mean, inverse_std] = SetStatistics(l, /*is_shifted=*/l.Input(kX).dtype() == kFloat64);
  const auto parameter = [&](int i) { return Cast(PerChannel(l, i), ComputeType(l.result_type(kOutput).dtype)); };
  l.SetResult(kOutput, Fma(l.Input(kX) - mean, l.Store(inverse_std * parameter(kWeight)), parameter(kBias)));
  if (l.result_count() <= kNewMean) return;
  const auto blend = [&](int running, const Expr& batch) {
    return (1 - l.Input(kMomentum)) * Cast(PerChannel(l, running), kFloat64) + l.Input(kMomentum) * batch;
  };
  l.SetResult(kNewMean, blend(kRunningMean, moments.mean), KeptLayout(l));
  l.SetResult(kNewVar, blend(kRunningVar, moments.squared_deviations / (ReducedSize(l) - 1)), KeptLayout(l));
}

void BatchNormGradient(GradientContext& g) {
  if (GradEnabled()) {
    const Tensor weight_terms = SetComposedInputGradient(g, PerChannel(g.input(kWeight), g.input(kX)));
    if (g.needs(kWeight)) g.Set(kWeight, Sum(weight_terms, ListOf(g.attributes)));
    if (g.needs(kBias)) g.Set(kBias, Sum(g.upstream(), ListOf(g.attributes)));
    return;
  }
  const Results gradients = ApplyBackward(kBatchNormBackward, g);
  for (const int i : {kX, kWeight, kBias}) g.Set(i, gradients[i]);
}

// Given the momentum and the running statistics too, it also gives their new values.
constexpr OpDef kBatchNorm = {
    .name = "batch_norm",
    .infer =
        [](Inference& inference) {
          const Dims channels = {inference.operand(kX).shape()[1]};
          InferNorm(inference, channels);
          for (int i = kRunningMean; i < inference.operand_count(); ++i) {
            inference.AddResult(inference.operand(i).dtype, Layout::Contiguous(channels));
          }
        },
    .lower = LowerBatchNorm,
    .gradient = BatchNormGradient,
    .saves = kNormSaves,
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kBatchNorm);

// (x, mean, scale, bias) to (x - mean) * scale + bias.
constexpr OpDef kBatchNormInference = {
    .name = "batch_norm_inference",
    .infer =
        [](Inference& inference) {
          internal::RequireFloat(inference.operand(0));
          internal::LikeFirstOperand(inference);
        },
    .lower =
        [](Lowering& l) {
          const auto operand = [&](int i) { return internal::Promoted(l, i); };
          l.SetResult(0, Fma(operand(0) - operand(1), operand(2), operand(3)));
        },
    .gradient =
        [](GradientContext& g) {
          if (g.needs(0)) g.Set(0, g.upstream() * g.input(2));
          if (g.needs(1)) g.Set(1, g.upstream() * -g.input(2));
          if (g.needs(2)) g.Set(2, (g.input(0) - g.input(1)) * g.upstream());
          g.Set(3, g.upstream());
        },
    .saves = SavesInputs(0, 1, 2),
};
NNC_REGISTER_OP(kBatchNormInference);

// Gives the gradient of x and, if there is a weight, its gradient.
constexpr OpDef kLayerNormBackward = {
    .name = "layer_norm_backward",
    .infer =
        [](Inference& inference) {
          internal::LikeFirstOperand(inference);
          const TensorType& weight = inference.operand(kWeight);
          if (!weight.is_number) inference.AddResult(weight.dtype, Layout::Contiguous(weight.shape()));
        },
    .lower =
        [](Lowering& l) {
          const Dims axes = ListOf(l.attributes());
          const auto mean = [&](const Expr& x) { return l.Store(l.Reduce(Reduction::kSum, x, axes) / ReducedSize(l)); };
          const Expr normalized = (l.Input(kX) - l.Input(kSavedMean)) * l.Input(kSavedInverseStd);
          const Expr scaled = l.Input(kUpstream) * internal::Promoted(l, kWeight);
          l.SetResult(kX,
                      Fma(-normalized, mean(scaled * normalized), scaled - mean(scaled)) * l.Input(kSavedInverseStd));
          if (l.result_count() <= kWeight) return;
          Dims rows;
          for (int axis = 0; axis < axes[0]; ++axis) rows.push_back(axis);
          const Array sum = l.Reduce(Reduction::kSum, l.Input(kUpstream) * normalized, rows);
          l.SetResult(kWeight, sum, Layout::Contiguous(sum.shape()));
        },
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kLayerNormBackward);

void LayerNormGradient(GradientContext& g) {
  g.Set(kBias, g.upstream());
  if (GradEnabled()) {
    g.Set(kWeight, SetComposedInputGradient(g, g.input(kWeight)));
    return;
  }
  const Results gradients = ApplyBackward(kLayerNormBackward, g);
  for (int i = 0; i < gradients.size(); ++i) g.Set(i, gradients[i]);
}

constexpr OpDef kLayerNorm = {
    .name = "layer_norm",
    .infer =
        [](Inference& inference) {
          InferNorm(inference, internal::KeptShape(inference.operand(kX).shape(), ListOf(inference.attributes())));
        },
    .lower =
        [](Lowering& l) {
          const Statistics statistics = SetStatistics(l);
          const Expr normalized = (l.Input(kX) - statistics.mean) * statistics.inverse_std;
          l.SetResult(kOutput, Fma(normalized, internal::Promoted(l, kWeight), internal::Promoted(l, kBias)));
        },
    .gradient = LayerNormGradient,
    .saves = kNormSaves,
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kLayerNorm);

void CheckParameter(std::string_view op, std::string_view what, const Tensor& tensor, const Dims& shape) {
  if (tensor.defined() && (tensor.shape() != shape || !IsFloat(tensor.dtype()))) {
    Reject(op, what, " must be floats of shape ", ToString(shape), ", not ", internal::Describe(tensor));
  }
}

// The operands that both norms start with.
OperandList NormOperands(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Dims& shape, double eps) {
  CheckParameter(op, "the weight", weight, shape);
  CheckParameter(op, "the bias", bias, shape);
  if (!(eps >= 0)) Reject(op, "eps must not be negative, but is ", eps);
  const auto or_number = [](const Tensor& tensor, int number) {
    return tensor.defined() ? tensor : NumberTensor(number);
  };
  return {x, or_number(weight, 1), or_number(bias, 0), NumberTensor(eps)};
}

functional::BatchNormResult Infer(const OperandList& operands, const Tensor& mean, const Tensor& var) {
  const Tensor& x = operands[kX];
  const Tensor inverse_std = Rsqrt(var.To(ComputeType(x.dtype())) + operands[kEps]);
  const Tensor scale = operands[kWeight].is_number() ? inverse_std : inverse_std * operands[kWeight];
  return {Apply(kBatchNormInference, {x, PerChannel(mean, x), PerChannel(scale, x), PerChannel(operands[kBias], x)}),
          mean, inverse_std};
}

functional::BatchNormResult Train(OperandList operands, const Tensor& running_mean, const Tensor& running_var,
                                  double momentum) {
  const Dims shape = operands[kX].shape();
  Dims axes = {0};
  for (int axis = 2; axis < shape.size(); ++axis) axes.push_back(axis);
  const int64_t count = ReducedCount(shape, axes);
  if (count == 1)
    Reject(kBatchNorm.name, "training needs more than one value per channel, but the input is ", ToString(shape));
  const bool updates = running_mean.defined() && count > 0;
  if (updates) {
    for (const Tensor& operand : {NumberTensor(momentum), running_mean, running_var}) operands.push_back(operand);
  }
  const Results results = ApplyAll(kBatchNorm, operands, internal::WithList({}, axes));
  if (updates) {
    const NoGrad no_grad;
    running_mean.CopyFrom(results[kNewMean]);
    running_var.CopyFrom(results[kNewVar]);
  }
  return {results[kOutput], results[kMean], results[kInverseStd]};
}

functional::BatchNormResult Normalize(const Operand& x, const Tensor& running_mean, const Tensor& running_var,
                                      const Tensor& weight, const Tensor& bias,
                                      const functional::BatchNormOptions& options) {
  const std::string_view op = kBatchNorm.name;
  if (x.rank() < 2) Reject(op, "expected an input [N, C, ...], not ", ToString(x.shape()));
  const Dims channels = {x.shape()[1]};
  CheckParameter(op, "the running mean", running_mean, channels);
  CheckParameter(op, "the running variance", running_var, channels);
  if (running_mean.defined() != running_var.defined() || (!options.training && !running_mean.defined())) {
    Reject(op, "needs both running statistics, or in training neither");
  }
  const OperandList operands = NormOperands(op, x, weight, bias, channels, options.eps);
  return options.training ? Train(operands, running_mean, running_var, options.momentum)
                          : Infer(operands, running_mean, running_var);
}

}  // namespace

Tensor functional::BatchNorm(const Operand& x, const Tensor& running_mean, const Tensor& running_var,
                             const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  const CallSite site(x.where());
  return Normalize(x, running_mean, running_var, weight, bias, options).output;
}

functional::BatchNormResult functional::BatchNormWithStatistics(const Operand& x, const Tensor& running_mean,
                                                                const Tensor& running_var, const Tensor& weight,
                                                                const Tensor& bias, const BatchNormOptions& options) {
  const CallSite site(x.where());
  const BatchNormResult result = Normalize(x, running_mean, running_var, weight, bias, options);
  const NoGrad no_grad;
  return {result.output, result.mean.Clone(), result.inverse_std.Clone()};
}

Tensor functional::LayerNorm(const Operand& x, const Dims& normalized_shape, const Tensor& weight, const Tensor& bias,
                             LayerNormOptions options) {
  const CallSite site(x.where());
  const int first = x.rank() - normalized_shape.size();
  if (first < 0 || first == x.rank() || !std::ranges::equal(std::span(x.shape()).subspan(first), normalized_shape)) {
    Reject(kLayerNorm.name, "the input ", ToString(x.shape()), " does not end with the axes ",
           ToString(normalized_shape));
  }
  Attributes axes;
  for (int axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return ApplyAll(kLayerNorm, NormOperands(kLayerNorm.name, x, weight, bias, normalized_shape, options.eps),
                  axes)[kOutput];
}

}  // namespace nnc
