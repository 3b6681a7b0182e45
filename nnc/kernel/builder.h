// Appends instructions to a kernel, folding constants and reusing equal instructions on the way. No rewrite changes a
// result, so a value that is computed in two kernels is the same in both.

#ifndef NNC_KERNEL_BUILDER_H_
#define NNC_KERNEL_BUILDER_H_

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::kernel {

class Builder {
 public:
  explicit Builder(std::vector<Axis> axes) : kernel_{.axes = std::move(axes)} {}

  Id Add(Instruction instruction);

  // Adds an instruction of another kernel, whose earlier instructions have become `ids` here.
  Id Copy(Instruction instruction, const std::vector<Id>& ids);

  const Instruction& operator[](Id id) const { return kernel_.code[id]; }

  // Drops what feeds no store.
  Kernel Finish() &&;

 private:
  std::optional<Id> Fold(const Instruction& instruction);
  bool IsConstantEqualTo(Id id, double value) const;

  Kernel kernel_;
};

// The kernel without its stores to the chosen buffers, or what only they needed.
Kernel WithoutStores(Kernel kernel, const std::function<bool(int buffer)>& drops);

// Equal but for their origins.
bool SameCode(const Instruction& a, const Instruction& b);

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_BUILDER_H_
