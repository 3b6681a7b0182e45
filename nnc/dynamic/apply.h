// Applying an op to tensors, and writing its gradient rule. This is all that defining an op needs beyond nnc/command.
//
//   Tensor Softplus(const Operand& x) { return Apply(kSoftplus, {x}); }
//
// Outside a compiled function the op runs at once; inside one it is recorded. Either way it goes on the tape if an
// operand requires a gradient.

#ifndef NNC_DYNAMIC_APPLY_H_
#define NNC_DYNAMIC_APPLY_H_

#include <initializer_list>
#include <optional>
#include <span>

#include "nnc/command/op_def.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

using Results = InlineVector<Tensor, command::kMaxResults>;
using OperandList = InlineVector<Tensor, command::kMaxOperands>;

// Errors point at the line that the first operand came from, unless a CallSite is open. `device` is for ops with no
// tensor among their operands, and defaults to DefaultDevice().
Tensor Apply(const command::OpDef& op, std::initializer_list<Operand> operands,
             const command::Attributes& attributes = {}, std::optional<Device> device = {});

// For an op with several results, or with operands that are only known at run time.
Results ApplyAll(const command::OpDef& op, std::initializer_list<Operand> operands,
                 const command::Attributes& attributes = {});
Results ApplyAll(const command::OpDef& op, const OperandList& operands, const command::Attributes& attributes = {});

// Writes op(target, x) over `target` in one pass, where that is simple: eagerly, off the tape, over a whole variable of
// floats that `x` neither overlaps nor widens. Otherwise does nothing and returns false. `op` is element-wise.
bool TryApplyInPlace(const command::OpDef& op, const Tensor& target, const Tensor& x);

namespace internal {
extern const command::OpDef kAdd;
}  // namespace internal

// What a gradient rule reads and writes. A rule is written in ordinary ops, so it is compiled, fused and differentiated
// like any other code.
class GradientContext {
 public:
  // The gradient of a result. With several results, it is undefined for those that nothing depended on.
  const Tensor& upstream(int i = 0) const { return upstreams[i]; }
  // These must be in OpDef::saves. Numbers are always kept.
  const Tensor& input(int i) const { return Saved(inputs[i]); }
  const Tensor& result(int i = 0) const { return Saved(results[i]); }
  const command::TensorType& input_type(int i) const { return *input_types[i]; }
  int input_count() const { return inputs.size(); }
  bool needs(int i) const { return (needed & (1U << i)) != 0; }

  // The gradient may have any float dtype, and any shape that the operand broadcasts with: it is summed, expanded and
  // converted to fit. One that is needed and never set is zero.
  void Set(int i, Tensor gradient) {
    if (needs(i)) gradients[i] = std::move(gradient);
  }

  command::Attributes attributes;
  Results upstreams;
  OperandList inputs;
  Results results;
  InlineVector<const command::TensorType*, command::kMaxOperands> input_types;
  InlineVector<const Layout*, command::kMaxResults> result_layouts;
  uint32_t needed = 0;  // A bit for each operand.
  OperandList gradients;

 private:
  static const Tensor& Saved(const Tensor& tensor) {
    if (!tensor.defined()) Fail("a gradient rule read a tensor that its op does not save");
    return tensor;
  }
};

}  // namespace nnc

#endif  // NNC_DYNAMIC_APPLY_H_
