#include "nnc/kernel/evaluator.h"

#include <cstddef>
#include <vector>

#include "nnc/kernel/scalar_math.h"
#include "nnc/kernel/stages.h"

namespace nnc::kernel {
namespace {

class Evaluator {
 public:
  Evaluator(const Kernel& kernel, std::span<void* const> buffers)
      : kernel_(kernel), buffers_(buffers), point_(kernel.axes.size()), values_(kernel.code.size()) {}

  std::optional<Fault> Run() {
    const std::vector<Stage> stages = Stages(kernel_);
    do {
      for (const Stage& stage : stages) RunStage(stage);
    } while (Advance(/*inner=*/false));
    return fault_;
  }

 private:
  void RunStage(const Stage& stage) {
    for (const Id id : stage.once) Execute(id);
    if (stage.loop.empty()) return;
    for (const Id id : stage.loop) {
      if (const Instruction& code = kernel_.code[id]; IsReduction(code.op))
        values_[id] = IdentityOf(code.op, code.dtype);
    }
    do {
      for (const Id id : stage.loop) Execute(id);
    } while (Advance(/*inner=*/true));
  }

  // Moves to the next point of the inner or the outer axes. False when it has wrapped round to the first.
  bool Advance(bool inner) {
    for (size_t axis = point_.size(); axis-- > 0;) {
      if (kernel_.axes[axis].inner != inner) continue;
      if (++point_[axis] < kernel_.axes[axis].extent) return true;
      point_[axis] = 0;
    }
    return false;
  }

  int64_t IndexOf(const IndexMap& map) const {
    int64_t index = map.offset;
    for (size_t axis = 0; axis < point_.size(); ++axis) index += map.strides[axis] * point_[axis];
    return index;
  }

  void* AddressOf(const Instruction& access, Number offset) const {
    return static_cast<std::byte*>(buffers_[access.buffer]) +
           (IndexOf(access.map) + offset.bits()) * SizeOf(access.dtype);
  }

  void Execute(Id id) {
    const Instruction& code = kernel_.code[id];
    std::array<Number, 3> args;
    for (size_t i = 0; i < args.size(); ++i) {
      if (code.args[i] != kNone) args[i] = values_[code.args[i]];
    }
    Number& result = values_[id];
    if (IsArithmetic(code.op)) {
      result = Compute(code.op, code.dtype, args);
    } else if (IsReduction(code.op)) {
      result = Compute(CombinerOf(code.op), code.dtype, {result, args[0]});
    } else if (IsConstant(code.op)) {
      result = code.value;
    } else if (code.op == Op::kIndex) {
      result = IndexOf(code.map);
    } else if (code.op == Op::kLoad) {
      const bool masked_off = code.args[1] != kNone && args[1].bits() == 0;
      result = masked_off ? Number().To(code.dtype) : Number::Load(code.dtype, AddressOf(code, args[0]));
    } else if (code.op == Op::kStore) {
      args[0].Store(AddressOf(code, 0));
    } else if (code.op == Op::kStoreAdd) {
      void* address = AddressOf(code, args[1]);
      Compute(Op::kAdd, code.dtype, {Number::Load(code.dtype, address), args[0]}).Store(address);
    } else {
      result = CheckIndex(id, args[0].bits(), args[1].bits());
    }
  }

  int64_t CheckIndex(Id id, int64_t index, int64_t limit) {
    if (index >= 0 && index < limit) return index;
    if (!fault_) fault_ = Fault{id, index, limit};
    return 0;
  }

  const Kernel& kernel_;
  std::span<void* const> buffers_;
  std::vector<int64_t> point_;
  std::vector<Number> values_;
  std::optional<Fault> fault_;
};

}  // namespace

std::optional<Fault> Evaluate(const Kernel& kernel, std::span<void* const> buffers) {
  return Evaluator(kernel, buffers).Run();
}

}  // namespace nnc::kernel
