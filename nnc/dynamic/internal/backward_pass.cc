#include "nnc/dynamic/internal/backward_pass.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/internal/observation.h"
#include "nnc/dynamic/internal/view_gradient.h"

namespace nnc::internal {
namespace {

// A saved value as a tensor again, with its history if the gradient is itself being recorded.
Tensor Restore(const Ref<Value>& value, DType dtype, const Layout& layout, Ref<Slot> slot) {
  Ref<Variable> variable = NewVariable(value);
  variable->cell->keeps_address = false;
  if (slot) variable->SetSlot(std::move(slot));
  return View::Wrap(std::move(variable), dtype, layout);
}

void RestoreSaved(TapeNode& node, Recomputation& recomputation, GradientContext& context) {
  recomputation.Enter(node, context.upstreams);
  const uint32_t recomputed = node.region ? node.op->saves : 0;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Edge& edge = node.inputs[i];
    const Ref<Value> saved = (recomputed & command::SavesInputs(i)) != 0 ? recomputation.Input(node, i) : edge.saved;
    Tensor input;
    if (edge.type.is_number) input = View::Wrap(edge.number, edge.number_varies);
    if (saved) input = Restore(saved, edge.type.dtype, edge.type.layout, GradEnabled() ? edge.slot : Ref<Slot>());
    context.inputs.push_back(std::move(input));
    context.input_types.push_back(&edge.type);
    context.gradients.push_back({});
  }
  for (int i = 0; i < std::ssize(node.results); ++i) {
    const TapeResult& result = node.results[i];
    const Ref<Value> saved =
        (recomputed & command::SavesResults(i)) != 0 ? recomputation.Result(node, i) : result.saved;
    context.result_layouts.push_back(&result.layout);
    context.results.push_back(
        saved ? Restore(saved, result.dtype, result.layout, GradEnabled() ? node.ResultSlot(i) : Ref<Slot>())
              : Tensor());
  }
}

// Sums, expands and converts a rule's result to the operand's type.
Tensor Fit(Tensor gradient, DType dtype, const Dims& shape) {
  if (gradient.shape() != shape) {
    const Dims full = BroadcastShapes(gradient.shape(), shape);
    if (gradient.shape() != full) gradient = gradient.Expand(full);
    if (full != shape) gradient = SumTo(gradient, shape);
  }
  return gradient.dtype() == dtype ? gradient : gradient.To(dtype);
}

[[noreturn]] void FailReleased(Location where) {
  Fail(absl::StrCat("backward: part of this history was released by the backward pass at ", ToString(where),
                    "; Detach what is carried over from an earlier step, or use Grad, which keeps the history"));
}

}  // namespace

BackwardPass::BackwardPass(std::span<const Tensor> outputs, std::span<const Tensor> upstreams)
    : outputs_(outputs), upstreams_(upstreams) {
  if (!upstreams.empty() && upstreams.size() != outputs.size()) {
    Fail(absl::StrCat("backward: ", upstreams.size(), " upstream gradients for ", outputs.size(), " outputs"));
  }
  PooledVector<Slot*> roots;
  for (const Tensor& output : outputs) {
    roots.push_back(View::VariableOf(output).slot());
    if (roots.back() == nullptr) {
      Fail(
          absl::StrCat("backward: this ", ToString(output.dtype(), output.shape()),
                       " has no history: it depends on no tensor that requires a gradient, or was computed in NoGrad"));
    }
  }
  nodes_ = History(roots);
  states_.reserve(2 * nodes_.size() + roots.size());
  state_of_.reserve(states_.capacity());
  for (Slot* root : roots) Reach(root);
  for (const Ref<TapeNode>& node : nodes_) {
    for (const Edge& edge : node->inputs) {
      if (edge.slot) Reach(edge.slot.get());
    }
    const Slot* result = node->results[0].slot;
    if (result != nullptr && result->leaf) written_parameters_.push_back(result);
  }
}

BackwardPass::SlotState& BackwardPass::Reach(Slot* slot) {
  const auto [entry, is_new] = state_of_.try_emplace(slot, states_.size());
  return is_new ? states_.emplace_back(Ref(slot)) : states_[entry->second];
}

BackwardPass::SlotState* BackwardPass::StateOf(Variable& variable) {
  auto found = state_of_.find(variable.slot());
  if (found == state_of_.end()) {
    const auto latest = std::find_if(written_parameters_.rbegin(), written_parameters_.rend(),
                                     [&](const Slot* slot) { return slot->parameter() == &variable; });
    found = state_of_.find(latest != written_parameters_.rend() ? *latest : variable.leaf());
  }
  return found != state_of_.end() ? &states_[found->second] : nullptr;
}

Slot* BackwardPass::Request(Variable& variable) {
  ++requests_;
  SlotState* state = StateOf(variable);
  if (state == nullptr) return nullptr;
  ++state->requests;
  state->is_needed = true;
  return state->slot.get();
}

bool BackwardPass::IsRequested(Variable& variable) {
  const SlotState* state = StateOf(variable);
  return state != nullptr && state->requests > 0;
}

PooledVector<Ref<Variable>> BackwardPass::Parameters() const {
  PooledVector<Ref<Variable>> parameters;
  for (const SlotState& state : states_) {
    if (Variable* parameter = state.slot->parameter()) parameters.emplace_back(parameter);
  }
  return parameters;
}

// What a released stretch led to is no longer known, so meeting one anywhere could mean a wrong gradient for
// anything but its own result.
void BackwardPass::CheckHistoryIsWhole() const {
  for (const SlotState& state : states_) {
    const bool is_sole_request = state.requests > 0 && state.requests == requests_;
    if (state.slot->is_released() && !is_sole_request) FailReleased(state.slot->released_at);
  }
  for (const Ref<TapeNode>& node : nodes_) {
    if (node->lost_history_at.line() != 0) FailReleased(node->lost_history_at);
  }
}

uint32_t BackwardPass::NeededInputs(const TapeNode& node) {
  uint32_t needed = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i].slot && Reach(node.inputs[i].slot.get()).is_needed) needed |= 1U << i;
  }
  return needed;
}

void BackwardPass::Run(bool release) {
  CheckHistoryIsWhole();
  for (const Ref<TapeNode>& node : nodes_) {
    if (NeededInputs(*node) == 0) continue;
    for (const TapeResult& result : node->results) {
      if (result.slot != nullptr) Reach(result.slot).is_needed = true;
    }
  }

  const Location where = CurrentProvenance().where;
  const ProvenanceGuard backward({where, CurrentProvenance().scope, /*backward=*/true});
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& output = outputs_[i];
    const bool is_given = !upstreams_.empty() && upstreams_[i].defined();
    if (is_given && upstreams_[i].shape() != output.shape()) {
      Fail(absl::StrCat("backward: the upstream gradient has shape ", ToString(upstreams_[i].shape()),
                        ", but the output has ", ToString(output.shape())));
    }
    Slot* slot = View::Of(output).slot();
    AccumulateView(Reach(slot).gradient, slot->layout, output.layout(),
                   is_given ? upstreams_[i].To(output.dtype()) : OnesLike(output));
  }

  for (; !nodes_.empty(); nodes_.pop_back()) {
    TapeNode& node = *nodes_.back();
    const uint32_t needed = NeededInputs(node);
    if (needed == 0) continue;
    Differentiate(node, needed);
    if (release) node.ReleaseHistory(where);
  }
  recomputation_ = {};
}

void BackwardPass::Differentiate(TapeNode& node, uint32_t needed) {
  const ProvenanceGuard forward({node.provenance.where, node.provenance.scope, /*backward=*/true});
  GradientContext context;
  bool has_upstream = false;
  for (const TapeResult& result : node.results) {
    SlotState* state = result.slot != nullptr ? &Reach(result.slot) : nullptr;
    context.upstreams.push_back(state == nullptr      ? Tensor()
                                : state->requests > 0 ? state->gradient
                                                      : std::move(state->gradient));
    has_upstream |= context.upstreams.back().defined();
  }
  if (!has_upstream) return;
  if (node.op->gradient == nullptr) Fail(absl::StrCat(node.op->name, ": this op has no gradient"));
  context.attributes = node.attributes;
  context.needed = needed;
  if (IsObserved()) BeginRule(node, context.upstreams);
  RestoreSaved(node, recomputation_, context);
  node.op->gradient(context);
  context.upstreams = {};

  for (int i = 0; i < context.gradients.size(); ++i) {
    const Edge& edge = node.inputs[i];
    if (!context.gradients[i].defined()) continue;
    const Layout& view = i == 0 && node.op->updates_first_operand ? edge.slot->layout : edge.type.layout;
    Tensor gradient = Fit(std::move(context.gradients[i]), edge.type.dtype, view.shape);
    AccumulateView(Reach(edge.slot.get()).gradient, edge.slot->layout, view, std::move(gradient));
  }
  if (IsObserved()) EndRule(node);
}

Tensor BackwardPass::Take(Slot* slot, Device device) {
  SlotState& state = Reach(slot);
  if (!state.gradient.defined()) return Zeros(slot->layout.shape, {slot->dtype, device});
  return --state.requests > 0 ? state.gradient : std::move(state.gradient);
}

}  // namespace nnc::internal
