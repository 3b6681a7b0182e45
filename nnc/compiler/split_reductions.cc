#include <algorithm>
#include <optional>
#include <utility>

#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"
#include "nnc/kernel/axes.h"
#include "nnc/kernel/builder.h"
#include "nnc/kernel/scalar_math.h"

namespace nnc::compiler {
namespace {

using kernel::Id;
using kernel::IndexMap;
using kernel::Instruction;
using kernel::Kernel;
using kernel::kNone;
using kernel::Op;

// The divisor of `extent` that is nearest to `wanted`, within a factor of two.
std::optional<int64_t> NearbyDivisor(int64_t extent, int64_t wanted) {
  for (int64_t distance = 0; distance <= wanted; ++distance) {
    for (const int64_t divisor : {wanted - distance, wanted + distance}) {
      if (divisor > 1 && 2 * divisor >= wanted && extent % divisor == 0) return divisor;
    }
  }
  return std::nullopt;
}

// A count near `wanted` whose chunks are whole samples or even parts of one, so that they can join a tile loop.
int64_t AlignedToSamples(const runtime::Plan& plan, const Kernel& kernel, int64_t wanted) {
  const auto bytes = [&](int buffer) { return plan.buffers[buffer].bytes(); };
  const Dims& shape = plan.buffers[std::ranges::max(BuffersOf(kernel), {}, bytes)].shape;
  if (shape.empty() || !kernel.axes[0].inner || kernel.axes[0].extent % shape[0] != 0) return wanted;
  const int64_t samples = shape[0];
  if (wanted < samples) return NearbyDivisor(samples, wanted).value_or(wanted);
  const int64_t chunks = samples * NearbyDivisor(kernel.axes[0].extent / samples, wanted / samples).value_or(1);
  return 4 * chunks >= wanted ? chunks : wanted;
}

// A reduction whose inner axes up to `last_chunk_axis` number the chunks.
struct Cut {
  Kernel chunks;
  int last_chunk_axis = -1;
  // What is left over when no nearby count divides the axis.
  std::optional<Kernel> remainder;
};

Kernel CutOffRemainder(Kernel& kernel, int axis, int64_t kept) {
  Kernel remainder = kernel;
  remainder.axes[axis].extent -= kept;
  for (Instruction& code : remainder.code) {
    if (HasMap(code.op)) code.map.offset += kept * code.map.strides[axis];
  }
  kernel.axes[axis].extent = kept;
  return remainder;
}

Cut CutIntoChunks(Kernel kernel, int64_t wanted) {
  Cut cut;
  for (int axis = 0; axis < std::ssize(kernel.axes) && wanted > 1; ++axis) {
    if (!kernel.axes[axis].inner) continue;
    const int64_t extent = kernel.axes[axis].extent;
    std::optional<int64_t> count = extent <= wanted ? extent : NearbyDivisor(extent, wanted);
    if (!count && cut.last_chunk_axis >= 0) break;
    if (!count) {
      count = wanted;
      cut.remainder = CutOffRemainder(kernel, axis, extent - extent % wanted);
    }
    if (*count < kernel.axes[axis].extent) SplitAxis(kernel, axis, kernel.axes[axis].extent / *count);
    cut.last_chunk_axis = axis;
    wanted = *count < extent ? 1 : wanted / *count;
  }
  cut.chunks = std::move(kernel);
  return cut;
}

class Splitter {
 public:
  Splitter(runtime::Plan& plan, const runtime::Step& step) : plan_(plan), step_(step) {}

  void Run(const Cut& cut) {
    const std::vector<Instruction> chunks = AddPartial(cut.chunks, cut.last_chunk_axis);
    std::vector<Instruction> remainder;
    if (cut.remainder) {
      // It lacks the axis that the chunks were split off, if there is one.
      Kernel aligned = *cut.remainder;
      if (aligned.axes.size() < cut.chunks.axes.size()) {
        SplitAxis(aligned, cut.last_chunk_axis, aligned.axes[cut.last_chunk_axis].extent);
      }
      remainder = AddPartial(aligned, -1);
    }

    std::vector<kernel::Axis> axes = cut.chunks.axes;
    for (size_t axis = cut.last_chunk_axis + 1; axis < axes.size(); ++axis) {
      if (axes[axis].inner) axes[axis].extent = 1;
    }
    kernel::Builder builder(axes);
    std::vector<Id> ids;
    size_t reductions = 0;
    for (Instruction code : cut.chunks.code) {
      if (!IsReduction(code.op)) {
        ids.push_back(builder.Copy(std::move(code), ids));
        continue;
      }
      code.args = {builder.Add(chunks[reductions]), kNone, kNone};
      ids.push_back(builder.Add(code));
      if (cut.remainder) {
        code.args = {ids.back(), builder.Add(remainder[reductions]), kNone};
        code.op = CombinerOf(code.op);
        ids.back() = builder.Add(code);
      }
      ++reductions;
    }
    AddStep(std::move(builder), /*is_main=*/false);
  }

 private:
  // Adds a kernel that stores each reduction's result for each chunk. Returns the loads that read those back.
  std::vector<Instruction> AddPartial(const Kernel& kernel, int last_chunk_axis) {
    std::vector<kernel::Axis> axes = kernel.axes;
    for (int axis = 0; axis <= last_chunk_axis; ++axis) axes[axis].inner = false;
    IndexMap map{0, std::vector<int64_t>(axes.size())};
    int64_t count = 1;
    for (size_t axis = axes.size(); axis-- > 0;) {
      if (!axes[axis].inner) map.strides[axis] = std::exchange(count, count * axes[axis].extent);
    }

    kernel::Builder builder(axes);
    std::vector<Id> ids;
    std::vector<Instruction> loads;
    for (const Instruction& code : kernel.code) {
      ids.push_back(IsStore(code.op) ? kNone : builder.Copy(code, ids));
      if (!IsReduction(code.op)) continue;
      const int buffer = AddBuffer(plan_, code.dtype, {count});
      builder.Add({Op::kStore, code.dtype, {ids.back(), kNone, kNone}, buffer, map, {}, code.origin});
      loads.push_back({.op = Op::kLoad, .dtype = code.dtype, .buffer = buffer, .map = map, .origin = code.origin});
    }
    AddStep(std::move(builder), /*is_main=*/true);
    return loads;
  }

  void AddStep(kernel::Builder builder, bool is_main) {
    Kernel kernel = std::move(builder).Finish();
    SimplifyAxes(kernel);
    plan_.steps.push_back(PartOf(step_, std::move(kernel), is_main));
  }

  runtime::Plan& plan_;
  const runtime::Step& step_;
};

}  // namespace

// Before MergeKernels, a reduction has one stage and stores only its results.
void SplitReductions(runtime::Plan& plan, const runtime::Backend& backend, const runtime::PlanOptions& options) {
  for (runtime::Step& step : std::exchange(plan.steps, {})) {
    const Kernel* kernel = KernelOf(step);
    const bool reduces = kernel != nullptr && InnerCount(*kernel) > 1 && !Contains(*kernel, Op::kStoreAdd);
    const int64_t chunks = reduces ? std::min(backend.ReductionChunks(*kernel, options), InnerCount(*kernel) / 2) : 1;
    if (chunks <= 1) {
      plan.steps.push_back(std::move(step));
      continue;
    }
    Splitter(plan, step)
        .Run(CutIntoChunks(*kernel, backend.TileBytes() > 0 ? AlignedToSamples(plan, *kernel, chunks) : chunks));
    for (const int node : step.origins) {
      const auto is_its_reduction = [&](const Instruction& code) {
        return code.origin == node && IsReduction(code.op);
      };
      if (std::ranges::any_of(kernel->code, is_its_reduction)) {
        plan.receipts.push_back({.fate = runtime::Receipt::Fate::kSplit, .node = node});
      }
    }
  }
}

}  // namespace nnc::compiler
