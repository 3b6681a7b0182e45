#include "models/optim/rmsprop.h"

#include "models/optim/update_rule.h"

namespace nnc {
namespace {

using command::Expr;
using internal::Factor;
using internal::FlushSubnormal;
using internal::RequireNonNegative;

void LowerRmsProp(command::Lowering& l) {
  // The mean follows if it is centered, and then the buffer if there is momentum.
  enum Operands : uint8_t { kGradient, kLr, kAlpha, kEps, kDecay, kMomentum, kScale, kParameter, kSteps, kSquare };
  const Expr& parameter = l.Input(kParameter);
  const Expr& alpha = l.Input(kAlpha);
  const Expr gradient = Fma(l.Input(kDecay), parameter, l.Input(kGradient) * l.Input(kScale));
  l.SetResult(kSteps - kParameter, l.Input(kSteps) + 1);
  Expr variance = Fma((1 - alpha) * gradient, gradient, alpha * l.Input(kSquare));
  l.SetResult(kSquare - kParameter, FlushSubnormal(variance));

  int next = kSquare + 1;
  if (const bool centered = l.attributes()[0] != 0; centered) {
    const Expr mean = Fma(1 - alpha, gradient - l.Input(next), l.Input(next));
    l.SetResult(next++ - kParameter, FlushSubnormal(mean));
    // A steady gradient leaves only rounding here, which may be negative.
    variance = Max(Fma(-mean, mean, variance), 0);
  }
  Expr direction = gradient / (Sqrt(variance) + l.Input(kEps));
  if (next < l.input_count()) {
    direction = Fma(l.Input(kMomentum), l.Input(next), direction);
    l.SetResult(next - kParameter, FlushSubnormal(direction));
  }
  l.SetResult(0, Fma(-l.Input(kLr), direction, parameter));
}

void LowerAdagrad(command::Lowering& l) {
  enum Operands : uint8_t { kGradient, kLr, kLrDecay, kDecay, kInitial, kEps, kScale, kParameter, kSteps, kSum };
  const Expr& parameter = l.Input(kParameter);
  const Expr earlier_steps = Cast(l.Input(kSteps), kFloat64);
  const Expr step_size = Factor(l, -l.Input(kLr) / (1 + earlier_steps * l.Input(kLrDecay)), parameter);
  const Expr initial = Factor(l, l.Input(kInitial) * Cast(l.Input(kSteps) == 0, kFloat64), parameter);
  l.SetResult(kSteps - kParameter, l.Input(kSteps) + 1);

  const Expr gradient = Fma(l.Input(kDecay), parameter, l.Input(kGradient) * l.Input(kScale));
  const Expr sum = Fma(gradient, gradient, l.Input(kSum) + initial);
  l.SetResult(kSum - kParameter, sum);
  l.SetResult(0, Fma(step_size, gradient / (Sqrt(sum) + l.Input(kEps)), parameter));
}

constexpr command::OpDef kRmsProp = {
    .name = "rmsprop", .infer = internal::InferUpdate, .lower = LowerRmsProp, .attribute_names = "centered"};
constexpr command::OpDef kAdagrad = {.name = "adagrad", .infer = internal::InferUpdate, .lower = LowerAdagrad};

}  // namespace

void RmsPropOptions::Check() const {
  RequireNonNegative("rmsprop: lr", lr);
  internal::RequireDecayRate("rmsprop: alpha", alpha);
  RequireNonNegative("rmsprop: eps", eps);
  RequireNonNegative("rmsprop: weight_decay", weight_decay);
  RequireNonNegative("rmsprop: momentum", momentum);
  RequireNonNegative("rmsprop: grad_scale", grad_scale);
}

RmsProp::RmsProp(ParameterSet parameters, const RmsPropOptions& options, Location where)
    : OptimizerWith(&kMoments, std::move(parameters), options, where) {}

void RmsProp::Update(int group, const Slots& slots) {
  const RmsPropOptions& o = CheckedOptions(group);
  ApplyRule({.op = &kRmsProp,
             .hyperparameters = {o.lr * lr_factor(), o.alpha, o.eps, o.weight_decay, o.momentum},
             .grad_scale = o.grad_scale,
             .moments = 0b001U | (o.centered ? 0b010U : 0U) | (o.momentum != 0 ? 0b100U : 0U),
             .attributes = {o.centered ? 1 : 0}},
            group, slots);
}

void AdagradOptions::Check() const {
  RequireNonNegative("adagrad: lr", lr);
  RequireNonNegative("adagrad: lr_decay", lr_decay);
  RequireNonNegative("adagrad: weight_decay", weight_decay);
  RequireNonNegative("adagrad: initial_accumulator_value", initial_accumulator_value);
  RequireNonNegative("adagrad: eps", eps);
  RequireNonNegative("adagrad: grad_scale", grad_scale);
}

Adagrad::Adagrad(ParameterSet parameters, const AdagradOptions& options, Location where)
    : OptimizerWith(&kMoments, std::move(parameters), options, where) {}

void Adagrad::Update(int group, const Slots& slots) {
  const AdagradOptions& o = CheckedOptions(group);
  ApplyRule({.op = &kAdagrad,
             .hyperparameters = {o.lr * lr_factor(), o.lr_decay, o.weight_decay, o.initial_accumulator_value, o.eps},
             .grad_scale = o.grad_scale,
             .moments = 0b1U},
            group, slots);
}

}  // namespace nnc
