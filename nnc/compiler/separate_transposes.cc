#include <utility>
#include <vector>

#include "nnc/compiler/cost.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"
#include "nnc/kernel/axes.h"

namespace nnc::compiler {
namespace {

using kernel::Instruction;
using kernel::Kernel;
using kernel::kNone;

// Below this, one more step costs as much as the gathers that it saves.
constexpr int64_t kFewestPoints = 4096;

// Points the load at a new buffer that lies in the order of the kernel's axes, and returns the kernel that fills it.
Kernel CopyInKernelOrder(runtime::Plan& plan, const std::vector<kernel::Axis>& axes, Instruction& load) {
  Kernel copy{.axes = std::vector<kernel::Axis>(axes.size()), .code = {load}};
  int64_t count = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (load.map.strides[axis] == 0) continue;
    copy.axes[axis].extent = axes[axis].extent;
    load.map.strides[axis] = std::exchange(count, count * axes[axis].extent);
  }
  load.map.offset = 0;
  load.buffer = AddBuffer(plan, load.dtype, {count});
  copy.code.push_back({kernel::Op::kStore, load.dtype, {0, kNone, kNone}, load.buffer, load.map, {}, load.origin});
  SimplifyAxes(copy);
  return copy;
}

}  // namespace

void SeparateTransposes(runtime::Plan& plan) {
  for (runtime::Step& step : std::exchange(plan.steps, {})) {
    Kernel* kernel = KernelOf(step);
    if (kernel != nullptr && PointCount(*kernel) >= kFewestPoints && !CanTransposeInBlocks(*kernel)) {
      for (Instruction& load : kernel->code) {
        if (load.op != kernel::Op::kLoad || !IsTransposed(*kernel, load)) continue;
        // Windows that overlap would make the copy larger than what it copies.
        if (Footprint(*kernel, load.map) > ElementCount(plan.buffers[load.buffer].shape)) continue;
        plan.steps.push_back({.work = CopyInKernelOrder(plan, kernel->axes, load), .origins = step.origins});
        Note(plan, step, runtime::Receipt::Fate::kRelaidOut);
      }
      SimplifyAxes(*kernel);
    }
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace nnc::compiler
