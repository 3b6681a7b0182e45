// What a Tensor points to:
//
//   View -> Variable -> Cell -> Value      the elements
//                   \-> Slot -> TapeNode   their history

#ifndef NNC_DYNAMIC_INTERNAL_VARIABLE_H_
#define NNC_DYNAMIC_INTERNAL_VARIABLE_H_

#include <memory>
#include <span>
#include <string>

#include "nnc/command/op_def.h"
#include "nnc/dynamic/internal/tape.h"
#include "nnc/dynamic/internal/value.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::internal {

struct Variable : Counted<Variable> {
  ~Variable();

  // The present value's place on the tape, or null for a constant.
  Slot* slot();
  void SetSlot(Ref<Slot> slot);
  // A parameter's place before any write that was recorded, or null for other variables.
  Slot* leaf() const { return leaf_.get(); }
  void SetIsParameter(bool is_parameter);

  Ref<Cell> cell;
  Tensor grad;  // Lies in memory like the leaf.
  std::shared_ptr<const std::string> name;

 private:
  Ref<Slot> slot_;
  Ref<Slot> leaf_;
};

struct View : Counted<View> {
  // Fails if the tensor is undefined.
  static View& Of(const Tensor& tensor) {
    if (tensor.view_ == nullptr) FailUndefined();
    return *tensor.view_;
  }
  // Also fails for a number.
  static Variable& VariableOf(const Tensor& tensor);
  static Tensor Wrap(Ref<Variable> variable, DType dtype, const Layout& layout);
  static Tensor Wrap(Number number, bool varies);

  Value& value() const { return *variable->cell->value; }
  Slot* slot() const { return variable ? variable->slot() : nullptr; }
  // Whether nothing else can see these elements.
  bool is_only_handle() const {
    return !is_shared() && !variable->is_shared() && !variable->cell->is_shared() && !value().is_shared();
  }
  // The first element of a ready value.
  std::byte* address() const { return value().bytes.data() + type.layout.offset * SizeOf(type.dtype); }

  Ref<Variable> variable;  // Null for a number.
  Number number;
  bool number_varies = false;
  command::TensorType type;

 private:
  [[noreturn]] static void FailUndefined();
};

using Views = std::span<const View* const>;

Ref<Variable> NewVariable(Ref<Value> value);
// A new variable, seen whole.
Tensor NewTensor(Ref<Value> value);

// Another view of the same variable, unchecked.
inline Tensor WithLayout(const Tensor& tensor, const Layout& layout) {
  return View::Wrap(Ref(&View::VariableOf(tensor)), tensor.dtype(), layout);
}

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_VARIABLE_H_
