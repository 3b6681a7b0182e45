#include "models/optim/adam.h"

#include "models/optim/update_rule.h"

namespace nnc {
namespace {

using command::Expr;
using internal::Factor;
using internal::FlushSubnormal;
using internal::RequireDecayRate;
using internal::RequireNonNegative;

// The last only with amsgrad.
enum Operands : uint8_t {
  kGradient,
  kLr,
  kBeta1,
  kBeta2,
  kEps,
  kWeightDecay,
  kScale,
  kParameter,
  kSteps,
  kMean,
  kSquare,
  kMaxSquare,
};

Expr Correction(const command::Lowering& l, int beta) {
  return 1 - Pow(l.Input(beta), Cast(l.Input(kSteps) + 1, kFloat64));
}

// Counts the step and updates the moments. Returns Adam's direction, still to be divided by Correction(kBeta1).
Expr UpdateMoments(command::Lowering& l, const Expr& gradient) {
  const Expr root_correction = Factor(l, 1 / Sqrt(Correction(l, kBeta2)), l.Input(kParameter));
  l.SetResult(kSteps - kParameter, l.Input(kSteps) + 1);
  const Expr mean = Fma(1 - l.Input(kBeta1), gradient - l.Input(kMean), l.Input(kMean));
  Expr square = Fma((1 - l.Input(kBeta2)) * gradient, gradient, l.Input(kBeta2) * l.Input(kSquare));
  l.SetResult(kMean - kParameter, FlushSubnormal(mean));
  l.SetResult(kSquare - kParameter, FlushSubnormal(square));
  if (l.input_count() > kMaxSquare) {
    square = Max(square, l.Input(kMaxSquare));
    l.SetResult(kMaxSquare - kParameter, FlushSubnormal(square));
  }
  return mean / Fma(Sqrt(square), root_correction, l.Input(kEps));
}

template <WeightDecay kDecay>
void LowerAdam(command::Lowering& l) {
  Expr parameter = l.Input(kParameter);
  const Expr step_size = Factor(l, -l.Input(kLr) / Correction(l, kBeta1), parameter);
  Expr gradient = l.Input(kGradient) * l.Input(kScale);
  if constexpr (kDecay == WeightDecay::kDecoupled) {
    parameter = parameter * (1 - l.Input(kLr) * l.Input(kWeightDecay));
  } else {
    gradient = Fma(l.Input(kWeightDecay), parameter, gradient);
  }
  l.SetResult(0, Fma(step_size, UpdateMoments(l, gradient), parameter));
}

// In f64, where no square of an f32 overflows or vanishes.
Expr SquaredNorm(command::Lowering& l, const Expr& x) {
  Dims axes;
  for (int axis = 0; axis < x.shape().size(); ++axis) axes.push_back(axis);
  const Expr wide = Cast(x, kFloat64);
  return l.Reduce(command::Reduction::kSum, wide * wide, axes);
}

void LowerLamb(command::Lowering& l) {
  const Expr& parameter = l.Input(kParameter);
  const Expr correction = Factor(l, 1 / Correction(l, kBeta1), parameter);
  const Expr adam = UpdateMoments(l, l.Input(kGradient) * l.Input(kScale));
  const Expr direction = l.Store(Fma(correction, adam, l.Input(kWeightDecay) * parameter));
  const Expr size = SquaredNorm(l, parameter);
  const Expr length = SquaredNorm(l, direction);
  const Expr trust = Where((size == 0) | (length == 0), 1, Sqrt(size / length));
  l.SetResult(0, Fma(Factor(l, -l.Input(kLr) * trust, parameter), direction, parameter));
}

constexpr command::OpDef kLamb = {.name = "lamb", .infer = internal::InferUpdate, .lower = LowerLamb};

template <WeightDecay kDecay>
constexpr command::OpDef kAdam = {.name = kDecay == WeightDecay::kDecoupled ? "adamw" : "adam",
                                  .infer = internal::InferUpdate,
                                  .lower = LowerAdam<kDecay>};

}  // namespace

template <WeightDecay kDecay>
void BasicAdamOptions<kDecay>::Check() const {
  RequireNonNegative("adam: lr", lr);
  RequireNonNegative("adam: eps", eps);
  RequireNonNegative("adam: weight_decay", weight_decay);
  RequireNonNegative("adam: grad_scale", grad_scale);
  RequireDecayRate("adam: beta1", beta1);
  RequireDecayRate("adam: beta2", beta2);
}

template <WeightDecay kDecay>
BasicAdam<kDecay>::BasicAdam(ParameterSet parameters, const BasicAdamOptions<kDecay>& options, Location where)
    : OptimizerWith<BasicAdamOptions<kDecay>>(&kMoments, std::move(parameters), options, where) {}

template <WeightDecay kDecay>
void BasicAdam<kDecay>::Update(int group, const Optimizer::Slots& slots) {
  const BasicAdamOptions<kDecay>& o = this->CheckedOptions(group);
  this->ApplyRule({.op = &kAdam<kDecay>,
                   .hyperparameters = {o.lr * this->lr_factor(), o.beta1, o.beta2, o.eps, o.weight_decay},
                   .grad_scale = o.grad_scale,
                   .moments = o.amsgrad ? 0b111U : 0b011U},
                  group, slots);
}

template struct BasicAdamOptions<WeightDecay::kAdded>;
template struct BasicAdamOptions<WeightDecay::kDecoupled>;
template class BasicAdam<WeightDecay::kAdded>;
template class BasicAdam<WeightDecay::kDecoupled>;

void LambOptions::Check() const {
  RequireNonNegative("lamb: lr", lr);
  RequireNonNegative("lamb: eps", eps);
  RequireNonNegative("lamb: weight_decay", weight_decay);
  RequireNonNegative("lamb: grad_scale", grad_scale);
  RequireDecayRate("lamb: beta1", beta1);
  RequireDecayRate("lamb: beta2", beta2);
}

Lamb::Lamb(ParameterSet parameters, const LambOptions& options, Location where)
    : OptimizerWith(&kMoments, std::move(parameters), options, where) {}

void Lamb::Update(int group, const Slots& slots) {
  const LambOptions& o = CheckedOptions(group);
  ApplyRule({.op = &kLamb,
             .hyperparameters = {o.lr * lr_factor(), o.beta1, o.beta2, o.eps, o.weight_decay},
             .grad_scale = o.grad_scale,
             .moments = 0b11U},
            group, slots);
}

}  // namespace nnc
