#include "nnc/dynamic/autograd.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/internal/backward_pass.h"
#include "nnc/dynamic/internal/dispatch.h"
#include "nnc/dynamic/internal/observation.h"
#include "nnc/dynamic/internal/trace.h"
#include "nnc/dynamic/internal/view_gradient.h"

namespace nnc {
namespace {

using internal::BackwardPass;
using internal::Ref;
using internal::Slot;
using internal::Variable;

// A gradient from a compiled call that failed never arrived.
bool HasGradient(const Variable& variable) {
  return variable.grad.defined() && internal::View::Of(variable.grad).value().state != internal::Value::State::kLost;
}

// Runs the pass, and adds to each parameter's gradient once, however often it is listed.
void Accumulate(const Tensor& output, BackwardPass& pass, const PooledVector<Ref<Variable>>& parameters) {
  const NoGrad no_grad;
  PooledVector<Variable*> targets;
  PooledVector<Slot*> slots;
  targets.reserve(parameters.size());
  slots.reserve(parameters.size());
  for (const Ref<Variable>& parameter : parameters) {
    Slot* slot = pass.IsRequested(*parameter) ? nullptr : pass.Request(*parameter);
    if (slot == nullptr) continue;
    targets.push_back(parameter.get());
    slots.push_back(slot);
  }
  pass.Run(/*release=*/true);

  const Provenance outer = CurrentProvenance();
  const ProvenanceGuard backward({outer.where, outer.scope, /*backward=*/true});
  PooledVector<Tensor> gradients;
  gradients.reserve(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    const Tensor total = pass.Take(slots[i], targets[i]->cell->value->device);
    gradients.push_back(internal::ViewOfGradient(total, slots[i]->layout, targets[i]->leaf()->layout));
    // Observers must see the sum, which may overflow.
    if (HasGradient(*targets[i])) gradients.back() = targets[i]->grad + gradients.back();
    // Writes to the parameter that were recorded have served their turn too, or they would pile up step after step.
    if (const Ref<internal::TapeNode> write = slots[i]->producer) write->ReleaseHistory(outer.where);
  }
  if (internal::IsObserved()) internal::ShowGradients(output, targets, gradients);

  for (size_t i = 0; i < targets.size(); ++i) {
    Variable* parameter = targets[i];
    Tensor gradient = std::move(gradients[i]);
    if (HasGradient(*parameter)) {
      parameter->grad.CopyFrom(gradient);
    } else {
      parameter->grad = internal::Exclusive(std::move(gradient), parameter->leaf()->layout);
    }
  }
}

}  // namespace

std::vector<Tensor> Grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& upstreams, Location where) {
  const CallSite site(where);
  BackwardPass pass(outputs, upstreams);
  PooledVector<Slot*> slots;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) {
      Fail(absl::StrCat("grad: input ", slots.size(), " (", ToString(input.dtype(), input.shape()),
                        ") is a constant; call RequireGrad on it before using it"));
    }
    slots.push_back(pass.Request(internal::View::VariableOf(input)));
  }
  pass.Run(/*release=*/false);

  const ProvenanceGuard backward({CurrentProvenance().where, CurrentProvenance().scope, /*backward=*/true});
  std::vector<Tensor> gradients;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Layout& view = inputs[i].layout();
    if (slots[i] == nullptr) {
      gradients.push_back(ZerosLike(inputs[i]));
      continue;
    }
    Tensor gradient = internal::ViewOfGradient(pass.Take(slots[i], inputs[i].device()), slots[i]->layout, view);
    gradients.push_back(internal::Exclusive(std::move(gradient), Layout::Dense(view.shape, view.order())));
  }
  return gradients;
}

Tensor Grad(const Tensor& output, const Tensor& input, const Tensor& upstream, Location where) {
  return std::move(Grad(std::vector{output}, std::vector{input}, std::vector{upstream}, where)[0]);
}

void AddGrad(const Tensor& output, const Tensor& input, Tensor& destination, const Tensor& upstream, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  if (destination.defined() && destination.shape() != input.shape()) {
    Fail(absl::StrCat("grad: the destination has shape ", ToString(destination.shape()), ", but the input has ",
                      ToString(input.shape())));
  }
  Tensor gradient = Grad(output, input, upstream);
  if (destination.defined()) {
    destination.CopyFrom(destination + gradient);
  } else {
    destination = std::move(gradient);
  }
}

void Backward(const Tensor& output, std::span<const Tensor> parameters, Location where) {
  const CallSite site(where);
  BackwardPass pass({&output, 1}, {});
  PooledVector<Ref<Variable>> variables;
  variables.reserve(parameters.size());
  for (const Tensor& parameter : parameters) {
    if (Variable& variable = internal::View::VariableOf(parameter); variable.leaf() != nullptr)
      variables.emplace_back(&variable);
  }
  Accumulate(output, pass, variables);
}

void Tensor::Backward(Location where) const { Backward(Tensor(), where); }

void Tensor::Backward(const Tensor& upstream, Location where) const {
  const CallSite site(where);
  BackwardPass pass({this, 1}, {&upstream, 1});
  Accumulate(*this, pass, pass.Parameters());
}

Tensor Tensor::RequireGrad(bool required, Location where) const {
  const CallSite site(where);
  Variable& variable = internal::View::VariableOf(*this);
  if (required && !IsFloat(dtype())) Fail(absl::StrCat("only floats can require a gradient, not ", Name(dtype())));
  if (required && variable.leaf() == nullptr && variable.slot() != nullptr && variable.slot()->producer) {
    Fail("this tensor was computed from others that require a gradient; use Grad for its gradient, or Detach it first");
  }
  variable.SetIsParameter(required);
  return *this;
}

bool Tensor::requires_grad() const { return internal::View::Of(*this).slot() != nullptr; }

Tensor Tensor::grad() const {
  const Variable& variable = internal::View::VariableOf(*this);
  if (!HasGradient(variable)) return {};
  return variable.grad.layout() == layout() ? variable.grad : internal::WithLayout(variable.grad, layout());
}

void Tensor::ClearGrad() const {
  Variable& variable = internal::View::VariableOf(*this);
  if (internal::current_trace != nullptr && variable.grad.defined()) internal::current_trace->KeepGradient(variable);
  variable.grad = Tensor();
}

}  // namespace nnc
