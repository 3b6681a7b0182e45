#include "nnc/ops/loss.h"

#include <limits>

#include "nnc/dynamic/autograd.h"
#include "nnc/ops/activation.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/assembly.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/definition.h"
#include "nnc/ops/indexing.h"
#include "nnc/ops/reduction.h"

namespace nnc {
namespace {

using internal::Reject;

// The ops on labels take these, as far as they need them.
enum LossOperand : uint8_t { kScores, kLabels, kIgnoreIndex, kSmoothing, kUpstream, kSavedMaximum, kSavedTotal };
// A sample's largest logit, and its sum of exp(logit - maximum).
enum LossResult : uint8_t { kLoss, kMaximum, kTotal };
constexpr std::string_view kAttributeNames = "reduction smooths";

LossReduction ReductionOf(const Attributes& attributes) { return static_cast<LossReduction>(attributes[0]); }
bool Smooths(const Attributes& attributes) { return attributes.size() > 1 && attributes[1] != 0; }
int ClassAxis(const Dims& scores) { return scores.size() == 1 ? 0 : 1; }

void InferLabelLoss(Inference& inference) {
  const TensorType& scores = inference.operand(kScores);
  const TensorType& labels = inference.operand(kLabels);
  internal::RequireFloat(scores);
  if (!IsInteger(labels.dtype)) Fail(absl::StrCat("labels must be integers, not ", Name(labels.dtype)));
  const int axis = ClassAxis(scores.shape());
  if (scores.rank() == 0 || scores.shape()[axis] == 0)
    Fail("expected scores [N, C, ...] or [C], with at least one class");
  Dims samples = scores.shape();
  samples.erase(axis);
  if (labels.shape() != samples) Fail(absl::StrCat("expected labels of shape ", ToString(samples)));
  const bool reduces = ReductionOf(inference.attributes()) != LossReduction::kNone;
  inference.AddResult(scores.dtype, Layout::Contiguous(reduces ? Dims() : samples));
}

// The samples of a batch, as formulas that broadcast with the scores.
class Samples {
 public:
  explicit Samples(Lowering& l)
      : l_(l),
        scores_(l.InputArray(kScores)),
        axis_(ClassAxis(scores_.shape())),
        counts_(Aligned(kLabels) != l.Input(kIgnoreIndex)) {}

  Expr classes() const { return Size(scores_.shape()[axis_]); }
  // Whether it is not ignored.
  const Expr& counts() const { return counts_; }
  // Checked, and 0 if ignored.
  Expr label() const { return CheckIndex(Where(counts_, Aligned(kLabels), 0), scores_.shape()[axis_]); }
  Expr class_index() const { return Iota(scores_.shape(), axis_); }
  Layout layout() const { return Layout::Contiguous(internal::KeptShape(scores_.shape(), {axis_})); }

  // An operand that has the labels' shape.
  Expr Aligned(int i) const {
    const Array array = l_.InputArray(i);
    return array.View(array.layout.Unsqueeze(axis_));
  }

  Expr LabelledScore() const {
    const Layout first_class = {layout().shape, scores_.layout.strides, scores_.layout.offset};
    return LoadAt(scores_.View(first_class), label() * Size(scores_.layout.strides[axis_]));
  }

  Array OverClasses(Reduction reduction, const Expr& value) const { return l_.Reduce(reduction, value, {axis_}); }

  // Of rank 0.
  Expr Total(const Expr& value) const {
    Dims axes;
    for (int axis = 0; axis < value.shape().size(); ++axis) axes.push_back(axis);
    return l_.Reduce(Reduction::kSum, value, axes).View({});
  }

  void SetLoss(const Expr& losses) const {
    const Expr counted = Where(counts_, losses, 0);
    const LossReduction reduction = ReductionOf(l_.attributes());
    if (reduction == LossReduction::kNone) {
      l_.SetResult(kLoss, counted, layout());
    } else {
      l_.SetResult(kLoss, reduction == LossReduction::kMean ? Total(counted) / Total(counts_) : Total(counted));
    }
  }

 private:
  Lowering& l_;
  Array scores_;
  int axis_;
  Expr counts_;
};

// In ordinary ops: turns the derivative of each sample's loss into the gradient of the scores.
void SetScoreGradient(GradientContext& g, Tensor (*derivative)(const GradientContext&, const Tensor& is_label)) {
  const Dims& shape = g.input_type(kScores).shape();
  const int axis = ClassAxis(shape);
  const Tensor labels = g.input(kLabels).Unsqueeze(axis);
  const Tensor counts = labels != g.input(kIgnoreIndex);
  Dims class_shape = Dims::Filled(shape.size(), 1);
  class_shape[axis] = shape[axis];
  const Tensor classes = Arange(shape[axis], {.device = labels.device()});
  // Looking the labels up checks them, in case a compiled step drops the loss itself.
  const Tensor checked = IndexSelect(classes, 0, Where(counts, labels.To(kInt64), 0).Flatten()).View(labels.shape());
  const Tensor is_label = checked == classes.View(class_shape);
  Tensor weight = g.upstream().To(ComputeType(g.upstream().dtype()));
  if (ReductionOf(g.attributes) == LossReduction::kNone) weight = weight.Unsqueeze(axis);
  if (ReductionOf(g.attributes) == LossReduction::kMean) weight = weight / ClampMin(Sum(counts), 1);
  g.Set(kScores, Where(counts, derivative(g, is_label) * weight, 0));
}

constexpr OpDef kNllLoss = {
    .name = "nll_loss",
    .infer = InferLabelLoss,
    .lower =
        [](Lowering& l) {
          const Samples samples(l);
          samples.SetLoss(-samples.LabelledScore());
        },
    .gradient =
        [](GradientContext& g) {
          SetScoreGradient(g, [](const GradientContext&, const Tensor& is_label) { return Where(is_label, -1, 0); });
        },
    .saves = SavesInputs(kLabels),
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kNllLoss);

void LowerCrossEntropyBackward(Lowering& l) {
  const Samples samples(l);
  const LossReduction reduction = ReductionOf(l.attributes());
  Expr weight = reduction == LossReduction::kNone ? samples.Aligned(kUpstream) : l.Input(kUpstream);
  if (reduction == LossReduction::kMean) weight = l.Store(weight / samples.Total(samples.counts()));
  const Expr probability = Exp(l.Input(kScores) - l.Input(kSavedMaximum)) * l.Store(1 / l.Input(kSavedTotal));
  const Expr is_label = samples.class_index() == l.Store(samples.label());
  Expr target = is_label;
  if (Smooths(l.attributes())) {
    const Expr floor = l.Input(kSmoothing) / samples.classes();
    target = Where(is_label, Cast(1 - l.Input(kSmoothing) + floor, probability.dtype()), floor);
  }
  l.SetResult(0, Where(samples.counts(), (probability - target) * weight, 0));
}

constexpr OpDef kCrossEntropyBackward = {
    .name = "cross_entropy_backward",
    .infer = internal::LikeFirstOperand,
    .lower = LowerCrossEntropyBackward,
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kCrossEntropyBackward);

void InferCrossEntropy(Inference& inference) {
  InferLabelLoss(inference);
  const TensorType& scores = inference.operand(kScores);
  const Layout samples = Layout::Contiguous(internal::KeptShape(scores.shape(), {ClassAxis(scores.shape())}));
  for (int i = kMaximum; i <= kTotal; ++i) inference.AddResult(ComputeType(scores.dtype), samples);
}

void LowerCrossEntropy(Lowering& l) {
  const Samples samples(l);
  const Array maximum = samples.OverClasses(Reduction::kMax, l.Input(kScores));
  const Expr shifted = l.Input(kScores) - maximum;
  const Array total = samples.OverClasses(Reduction::kSum, Exp(shifted));
  Expr expected = samples.LabelledScore() - maximum;
  if (Smooths(l.attributes())) {
    const Expr& smoothing = l.Input(kSmoothing);
    expected =
        (1 - smoothing) * expected + smoothing / samples.classes() * samples.OverClasses(Reduction::kSum, shifted);
  }
  samples.SetLoss(Log(total) - expected);
  l.SetResult(kMaximum, maximum);
  l.SetResult(kTotal, total);
}

Tensor CrossEntropyDerivative(const GradientContext& g, const Tensor& is_label) {
  const Dims& shape = g.input(kScores).shape();
  const DType dtype = ComputeType(g.input(kScores).dtype());
  Tensor target = is_label.To(dtype);
  if (Smooths(g.attributes))
    target = target + g.input(kSmoothing) * (1.0 / static_cast<double>(shape[ClassAxis(shape)]) - target);
  return Softmax(g.input(kScores).To(dtype), ClassAxis(shape)) - target;
}

void CrossEntropyGradient(GradientContext& g) {
  if (GradEnabled()) {
    SetScoreGradient(g, CrossEntropyDerivative);
    return;
  }
  g.Set(kScores, Apply(kCrossEntropyBackward,
                       {g.input(kScores), g.input(kLabels), g.input(kIgnoreIndex), g.input(kSmoothing), g.upstream(),
                        g.result(kMaximum), g.result(kTotal)},
                       g.attributes));
}

constexpr OpDef kCrossEntropy = {
    .name = "cross_entropy",
    .infer = InferCrossEntropy,
    .lower = LowerCrossEntropy,
    .gradient = CrossEntropyGradient,
    .saves = SavesInputs(kScores, kLabels) | SavesResults(kMaximum, kTotal),
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kCrossEntropy);

Tensor Reduced(const Tensor& losses, LossReduction reduction) {
  if (reduction == LossReduction::kNone) return losses;
  return reduction == LossReduction::kMean ? Mean(losses) : Sum(losses);
}

Tensor CrossEntropyWithProbabilities(const Tensor& logits, Tensor target, const CrossEntropyOptions& options) {
  if (target.shape() != logits.shape() || logits.rank() == 0) {
    Reject(kCrossEntropy.name, "a float target holds probabilities and must be shaped like the logits ",
           ToString(logits.shape()), ", not ", ToString(target.shape()), "; labels must be integers");
  }
  const int axis = ClassAxis(logits.shape());
  const double smoothing = options.label_smoothing;
  if (smoothing > 0) target = (1 - smoothing) * target + smoothing / static_cast<double>(logits.size(axis));
  const Tensor logarithms = LogSoftmax(logits, axis);
  // An impossible class that is not wanted either costs nothing.
  const Tensor is_moot = (target == 0) * (logarithms == -std::numeric_limits<double>::infinity());
  return Reduced(-Sum(Where(is_moot, 0, logarithms) * target, axis), options.reduction);
}

constexpr double kLeastLogarithm = -100;

constexpr OpDef kBinaryCrossEntropy = {
    .name = "binary_cross_entropy",
    .infer = FloatElementwise,
    .lower =
        [](Lowering& l) {
          const Expr p = internal::Promoted(l, 0);
          const Expr y = internal::Promoted(l, 1);
          l.SetResult(0, (y - 1) * Max(Log1p(-p), kLeastLogarithm) - y * Max(Log(p), kLeastLogarithm));
        },
    .gradient =
        [](GradientContext& g) {
          const Tensor p = g.input(0).To(ComputeType(g.upstream().dtype()));
          g.Set(0, g.upstream() * (p - g.input(1)) / ClampMin(p * (1 - p), 1e-12));
          if (!g.needs(1)) return;
          g.Set(1, g.upstream() * (ClampMin(Log1p(-p), kLeastLogarithm) - ClampMin(Log(p), kLeastLogarithm)));
        },
    .saves = SavesInputs(0, 1),
};
NNC_REGISTER_OP(kBinaryCrossEntropy);

void CheckBinary(std::string_view op, const Tensor& scores, const Tensor& target) {
  if (!IsFloat(scores.dtype()) || scores.shape() != target.shape()) {
    Reject(op, "expected floats and a target of their shape, not ", internal::Describe(scores), " and ",
           internal::Describe(target));
  }
}

}  // namespace

Tensor CrossEntropy(const Operand& logits, const Operand& target, const CrossEntropyOptions& options) {
  const CallSite site(logits.where());
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1))
    Reject(kCrossEntropy.name, "label_smoothing must be from 0 to 1, not ", smoothing);
  if (IsFloat(target.dtype())) return CrossEntropyWithProbabilities(logits, target, options);
  return ApplyAll(kCrossEntropy, {logits, target, options.ignore_index, smoothing},
                  {static_cast<int64_t>(options.reduction), static_cast<int64_t>(smoothing > 0)})[kLoss];
}

Tensor NllLoss(const Operand& log_probabilities, const Operand& labels, const NllLossOptions& options) {
  return Apply(kNllLoss, {log_probabilities, labels, options.ignore_index}, {static_cast<int64_t>(options.reduction)});
}

Tensor MseLoss(const Operand& prediction, const Operand& target, MseLossOptions options) {
  const CallSite site(prediction.where());
  const Tensor difference = prediction - target;
  if (difference.count() != prediction.count() && difference.count() != target.count()) {
    Reject("mse_loss", "shapes ", ToString(prediction.shape()), " and ", ToString(target.shape()),
           " would compare each prediction with many targets");
  }
  return Reduced(Square(difference), options.reduction);
}

Tensor BinaryCrossEntropy(const Operand& probabilities, const Operand& target, BinaryCrossEntropyOptions options) {
  const CallSite site(probabilities.where());
  CheckBinary(kBinaryCrossEntropy.name, probabilities, target);
  return Reduced(Apply(kBinaryCrossEntropy, {probabilities, target}), options.reduction);
}

Tensor BinaryCrossEntropyWithLogits(const Operand& logits, const Operand& target,
                                    const BinaryCrossEntropyWithLogitsOptions& options) {
  constexpr std::string_view kName = "binary_cross_entropy_with_logits";
  const CallSite site(logits.where());
  CheckBinary(kName, logits, target);
  const Tensor y = target.To(IsFloat(target.dtype()) ? target.dtype() : logits.dtype());
  const Tensor positive = options.pos_weight.defined() ? y * options.pos_weight : y;
  if (positive.shape() != y.shape()) Reject(kName, "pos_weight must broadcast to ", ToString(y.shape()));
  return Reduced(positive * Softplus(-logits) + (1 - y) * Softplus(logits), options.reduction);
}

}  // namespace nnc
