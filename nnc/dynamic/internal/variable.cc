#include "nnc/dynamic/internal/variable.h"

#include <utility>

namespace nnc::internal {
namespace {

void Hold(Ref<Slot>& held, Ref<Slot> slot) {
  if (slot) ++slot->holders;
  std::swap(held, slot);
  if (slot && --slot->holders == 0) Trim(std::move(slot));
}

}  // namespace

Variable::~Variable() {
  if (slot_) SetIsParameter(false);
}

Slot* Variable::slot() {
  // Backward has used up the writes to this parameter, which starts afresh.
  if (leaf_ && slot_->is_released()) SetSlot(leaf_);
  return slot_.get();
}

void Variable::SetSlot(Ref<Slot> slot) {
  if (leaf_ && slot && slot.get() != leaf_.get()) slot->leaf = leaf_;
  Hold(slot_, slot ? std::move(slot) : leaf_);
}

void Variable::SetIsParameter(bool is_parameter) {
  if (leaf_ && is_parameter) return;
  if (leaf_) leaf_->leaf_of = nullptr;
  Hold(leaf_, is_parameter ? NewSlot(cell->value->dtype, cell->value->layout) : Ref<Slot>());
  if (leaf_) {
    leaf_->leaf_of = this;
    leaf_->name = name;
  }
  SetSlot(leaf_);
  grad = Tensor();
}

void View::FailUndefined() {
  Fail("this tensor is undefined: it was default-constructed or moved from, or is a missing gradient");
}

Variable& View::VariableOf(const Tensor& tensor) {
  const View& view = Of(tensor);
  if (!view.variable) Fail("expected a tensor, not the number " + ToString(view.number));
  return *view.variable;
}

Tensor View::Wrap(Ref<Variable> variable, DType dtype, const Layout& layout) {
  auto view = Ref<View>::Make();
  view->variable = std::move(variable);
  view->type.dtype = dtype;
  view->type.layout = layout;
  return Tensor(view.release());
}

Tensor View::Wrap(Number number, bool varies) {
  auto view = Ref<View>::Make();
  view->number = number;
  view->number_varies = varies;
  view->type.dtype = number.dtype();
  view->type.is_number = true;
  return Tensor(view.release());
}

Ref<Variable> NewVariable(Ref<Value> value) {
  auto variable = Ref<Variable>::Make();
  variable->cell = Ref<Cell>::Make();
  variable->cell->value = std::move(value);
  return variable;
}

Tensor NewTensor(Ref<Value> value) {
  const Value& whole = *value;
  return View::Wrap(NewVariable(std::move(value)), whole.dtype, whole.layout);
}

}  // namespace nnc::internal
