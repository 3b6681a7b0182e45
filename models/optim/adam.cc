#include "models/optim/adam.h"

#include "absl/strings/str_cat.h"
#include "models/optim/update_rule.h"

namespace nnc {
namespace {

using command::Expr;
using internal::Factor;
using internal::FlushSubnormal;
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

template <WeightDecay kDecay>
void LowerAdam(command::Lowering& l) {
  const Expr steps = l.Input(kSteps) + 1;
  const auto correction = [&](int beta) { return 1 - Pow(l.Input(beta), Cast(steps, kFloat64)); };
  Expr parameter = l.Input(kParameter);
  const Expr step_size = Factor(l, -l.Input(kLr) / correction(kBeta1), parameter);
  const Expr root_correction = Factor(l, 1 / Sqrt(correction(kBeta2)), parameter);
  l.SetResult(kSteps - kParameter, steps);

  Expr gradient = l.Input(kGradient) * l.Input(kScale);
  if constexpr (kDecay == WeightDecay::kDecoupled) {
    parameter = parameter * (1 - l.Input(kLr) * l.Input(kWeightDecay));
  } else {
    gradient = Fma(l.Input(kWeightDecay), parameter, gradient);
  }
  const Expr mean = Fma(1 - l.Input(kBeta1), gradient - l.Input(kMean), l.Input(kMean));
  Expr square = Fma((1 - l.Input(kBeta2)) * gradient, gradient, l.Input(kBeta2) * l.Input(kSquare));
  l.SetResult(kMean - kParameter, FlushSubnormal(mean));
  l.SetResult(kSquare - kParameter, FlushSubnormal(square));
  if (l.input_count() > kMaxSquare) {
    square = Max(square, l.Input(kMaxSquare));
    l.SetResult(kMaxSquare - kParameter, FlushSubnormal(square));
  }
  l.SetResult(0, Fma(step_size, mean / Fma(Sqrt(square), root_correction, l.Input(kEps)), parameter));
}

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
  for (const double beta : {beta1, beta2}) {
    if (!(beta >= 0 && beta < 1)) Fail(absl::StrCat("adam: each beta must be at least 0 and below 1, not ", beta));
  }
}

template <WeightDecay kDecay>
BasicAdam<kDecay>::BasicAdam(ParameterSet parameters, const BasicAdamOptions<kDecay>& options, Location where)
    : OptimizerWith<BasicAdamOptions<kDecay>>(&kMoments) {
  this->AddGroup(std::move(parameters), options, where);
}

template <WeightDecay kDecay>
void BasicAdam<kDecay>::Update(int group, const Optimizer::Slots& slots) {
  const BasicAdamOptions<kDecay>& o = this->options(group);
  o.Check();
  const OperandList hyperparameters = {
      Tensor(),       Varying(o.lr * this->lr_factor()), Varying(o.beta1),     Varying(o.beta2),
      Varying(o.eps), Varying(o.weight_decay),           Varying(o.grad_scale)};
  for (Optimizer::Slot& slot : slots) {
    OperandList operands = hyperparameters;
    operands[kGradient] = slot.parameter.grad();
    operands.push_back(slot.parameter);
    operands.push_back(slot.Steps());
    for (int i = 0; i < (o.amsgrad ? 3 : 2); ++i) operands.push_back(slot.Moment(i));
    internal::ApplyUpdate(kAdam<kDecay>, operands, {});
  }
}

template struct BasicAdamOptions<WeightDecay::kAdded>;
template struct BasicAdamOptions<WeightDecay::kDecoupled>;
template class BasicAdam<WeightDecay::kAdded>;
template class BasicAdam<WeightDecay::kDecoupled>;

}  // namespace nnc
