#include "models/optim/sgd.h"

#include "models/optim/update_rule.h"

namespace nnc {
namespace {

using command::Expr;
using internal::Factor;
using internal::FlushSubnormal;
using internal::RequireNonNegative;

// The last two only with momentum.
enum Operands : uint8_t { kGradient, kLr, kMomentum, kDampening, kDecay, kScale, kParameter, kSteps, kBuffer };

void LowerSgd(command::Lowering& l) {
  const Expr& parameter = l.Input(kParameter);
  Expr direction = Fma(l.Input(kDecay), parameter, l.Input(kGradient) * l.Input(kScale));
  if (l.input_count() > kBuffer) {
    // The first step is not dampened.
    const Expr share = Factor(l, 1 - l.Input(kDampening) * Cast(l.Input(kSteps) > 0, kFloat64), parameter);
    const Expr buffer = Fma(l.Input(kMomentum), l.Input(kBuffer), share * direction);
    l.SetResult(kSteps - kParameter, l.Input(kSteps) + 1);
    l.SetResult(kBuffer - kParameter, FlushSubnormal(buffer));
    const bool nesterov = l.attributes()[0] != 0;
    direction = nesterov ? Fma(l.Input(kMomentum), buffer, direction) : buffer;
  }
  l.SetResult(0, Fma(-l.Input(kLr), direction, parameter));
}

constexpr command::OpDef kSgd = {
    .name = "sgd", .infer = internal::InferUpdate, .lower = LowerSgd, .attribute_names = "nesterov"};

}  // namespace

void SgdOptions::Check() const {
  RequireNonNegative("sgd: lr", lr);
  RequireNonNegative("sgd: momentum", momentum);
  RequireNonNegative("sgd: dampening", dampening);
  RequireNonNegative("sgd: weight_decay", weight_decay);
  RequireNonNegative("sgd: grad_scale", grad_scale);
  if (nesterov && (momentum == 0 || dampening != 0)) Fail("sgd: nesterov needs momentum, and no dampening");
}

Sgd::Sgd(ParameterSet parameters, const SgdOptions& options, Location where)
    : OptimizerWith(&kMoments, std::move(parameters), options, where) {}

void Sgd::Update(int group, const Slots& slots) {
  const SgdOptions& o = CheckedOptions(group);
  ApplyRule({.op = &kSgd,
             .hyperparameters = {o.lr * lr_factor(), o.momentum, o.dampening, o.weight_decay},
             .grad_scale = o.grad_scale,
             .moments = o.momentum != 0 ? 0b1U : 0U,
             .attributes = {o.nesterov ? 1 : 0}},
            group, slots);
}

}  // namespace nnc
