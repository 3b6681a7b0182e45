#include "models/optim/update_rule.h"

#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/optim/optimizer.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/reduction.h"

namespace nnc {
namespace internal {

void RequireNonNegative(std::string_view what, double value) {
  if (!std::isfinite(value) || value < 0) Fail(absl::StrCat(what, " must be finite and not negative, not ", value));
}

void RequireDecayRate(std::string_view what, double value) {
  if (!(value >= 0 && value < 1)) Fail(absl::StrCat(what, " must be at least 0 and below 1, not ", value));
}

void InferUpdate(command::Inference& inference) {
  for (int i = 1; i < inference.operand_count(); ++i) {
    const command::TensorType& type = inference.operand(i);
    if (type.is_number) continue;
    const bool reusable = type.layout.offset == 0 && type.layout.is_dense();
    inference.AddResult(type.dtype, reusable ? type.layout : Layout::Dense(type.shape(), type.layout.order()));
  }
}

command::Expr Factor(command::Lowering& l, const command::Expr& value, const command::Expr& parameter) {
  return l.Store(Cast(value, ComputeType(parameter.dtype())));
}

command::Expr FlushSubnormal(const command::Expr& moment) {
  const double least =
      moment.dtype() == kFloat64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return Where(Abs(moment) < least, 0, moment);
}

}  // namespace internal

namespace {

Tensor WithinNorm(const Tensor& x, double bound) { return x * ClampMax(Varying(bound) / VectorNorm(x), 1); }

bool ChangesGradients(const Regularization& r) {
  return r.l1 != 0 || r.l2 != 0 || r.penalty_gradient || r.max_grad_norm.has_value();
}

Tensor Regularized(Tensor gradient, const Tensor& parameter, const Regularization& r) {
  if (r.l1 != 0) {
    const Tensor sign = (parameter > 0).To(parameter.dtype()) - (parameter < 0).To(parameter.dtype());
    gradient = gradient + Varying(r.l1) * sign;
  }
  if (r.l2 != 0) gradient = gradient + Varying(r.l2) * parameter;
  if (r.penalty_gradient) gradient = gradient + r.penalty_gradient(parameter).Expand(parameter.shape());
  return r.max_grad_norm ? WithinNorm(gradient, *r.max_grad_norm) : gradient;
}

}  // namespace

void Regularization::Check() const {
  internal::RequireNonNegative("optimizer: l1", l1);
  internal::RequireNonNegative("optimizer: l2", l2);
  for (const auto& [name, bound] : {std::pair("max_grad_norm", max_grad_norm), std::pair("max_norm", max_norm)}) {
    if (bound && !(*bound > 0)) Fail(absl::StrCat("optimizer: ", name, " must be positive, not ", *bound));
  }
}

// The compiler makes one kernel of each parameter's update, in place.
void Optimizer::ApplyRule(const internal::UpdateRule& rule, int group, const Slots& slots) const {
  const Regularization& regularization = regularizations_[group];
  regularization.Check();
  const bool regularizes = ChangesGradients(regularization);
  OperandList numbers = {Tensor()};  // The gradient's place.
  for (const double value : rule.hyperparameters) numbers.push_back(Varying(value));
  numbers.push_back(Varying(regularizes ? 1.0 : rule.grad_scale));

  for (Slot& slot : slots) {
    OperandList operands = numbers;
    operands[0] = slot.parameter.grad();
    if (regularizes) operands[0] = Regularized(operands[0] * Varying(rule.grad_scale), slot.parameter, regularization);
    if (slot.part.count > 1) {
      if (regularization.max_norm) Fail("optimizer: with replicas, set max_norm when the optimiser is made");
      operands[0] = slot.part.Of(operands[0]);
    }
    operands.push_back(slot.part.Of(slot.parameter));
    if (rule.moments.any()) operands.push_back(slot.Steps());
    for (int i = 0; i < kMaxMoments; ++i) {
      if (rule.moments[i]) operands.push_back(slot.Moment(i));
    }
    Results results = ApplyAll(*rule.op, operands, rule.attributes);
    if (regularization.max_norm) results[0] = WithinNorm(results[0], *regularization.max_norm);
    for (int i = 0; i < results.size(); ++i) operands[numbers.size() + i].CopyFrom(std::move(results[i]));
  }
}

}  // namespace nnc
