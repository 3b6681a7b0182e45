#include "nnc/cpu/jit/schedule.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/cpu/jit/access.h"

namespace nnc::cpu::jit {
namespace {

using kernel::Id;
using kernel::Instruction;
using kernel::Kernel;
using kernel::Op;

// Unrolling stops at about this many instructions, which take a few milliseconds to compile.
constexpr int64_t kCodeBudget = 200;
// Windows and the like, whose loops would cost more than their bodies.
constexpr int64_t kTinyExtent = 4;
// In instructions for each vector of a block.
constexpr int kTransposedLoadCost = 6;
// A row of so many vectors can stay in registers.
constexpr int64_t kShortRow = 8;
// Only a kernel this large is worth code of its own for the sake of its extents.
constexpr int64_t kLargeKernel = int64_t{1} << 15;
// There is no use in more tasks than this, or in tasks of fewer points.
constexpr int64_t kEnoughTasks = 128;
constexpr int64_t kSmallTask = 1024;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t Turns(const Kernel& kernel, const Schedule& schedule, int axis) {
  return DivideUp(kernel.axes[axis].extent, schedule.Step(axis));
}

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const kernel::Signature& signature, VectorUnit unit)
      : kernel_(kernel), signature_(signature), unit_(unit), rank_(static_cast<int>(kernel.axes.size())) {
    for (const Instruction& code : kernel.code) {
      std::vector<bool> varies(rank_);
      for (int axis = 0; axis < rank_; ++axis) {
        const auto arg_varies = [&](Id arg) { return arg != kernel::kNone && varies_[arg][axis]; };
        varies[axis] = (HasMap(code.op) && code.map.strides[axis] != 0) || std::ranges::any_of(code.args, arg_varies);
        if (IsReduction(code.op) && IsInner(axis)) varies[axis] = false;
      }
      varies_.push_back(std::move(varies));
      // A scatter-add has its accumulators in memory, but wants the same loops.
      if (IsReduction(code.op) || code.op == Op::kStoreAdd) accumulator_registers_ += SizeOf(code.dtype) == 8 ? 2 : 1;
    }
  }

  Schedule Choose() && {
    schedule_.unroll.assign(rank_, 1);
    schedule_.vector_axis = VectorAxis();
    if (schedule_.vector_axis >= 0) UnrollVectorAxis(schedule_.vector_axis);
    UnrollTinyAxes();
    OrderLoops();
    ChooseTasks();
    return std::move(schedule_);
  }

 private:
  bool IsLarge() const { return PointCount(kernel_) >= kLargeKernel; }
  bool IsSpecialized() const { return signature_.arguments().empty(); }
  bool IsFixed(int axis) const { return signature_.Extent(axis).is_constant(); }
  bool IsInner(int axis) const { return kernel_.axes[axis].inner; }
  int64_t Extent(int axis) const { return kernel_.axes[axis].extent; }

  // Whether the instruction runs again for each point of the axis.
  bool Repeats(Id id, int axis) const {
    const Op op = kernel_.code[id].op;
    return varies_[id][axis] || IsStore(op) || (IsReduction(op) && IsInner(axis));
  }

  bool SuitsBlocks(int axis) const { return accumulator_registers_ == 0 && IsLarge() && Extent(axis) > kTinyExtent; }

  // In instructions for a vector along the axis.
  int AccessCost(const Instruction& access, int axis) const {
    if (axis < 0) return 1;
    const Id offset = access.op == Op::kLoad ? access.args[0] : access.args[1];
    const int64_t stride = access.map.strides[axis];
    const int scattered = unit_.lanes * (IsStore(access.op) ? 4 : 3);
    if (offset != kernel::kNone && varies_[offset][axis]) return scattered;
    if (stride == 0 || stride == 1) return 1;
    if (IsShortStride(stride)) return 2 * static_cast<int>(stride);
    for (int other = 0; other < rank_; ++other) {
      if (SuitsBlocks(other) && ReadsAcross(access, axis, other)) return kTransposedLoadCost;
    }
    return scattered;
  }

  // In instructions for the whole kernel. An axis of -1 means scalar code.
  double CostOfVectorising(int axis) const {
    double cost = 0;
    for (Id id = 0; id < std::ssize(kernel_.code); ++id) {
      const Instruction& code = kernel_.code[id];
      double runs = 1;
      for (int other = 0; other < rank_; ++other) {
        if (!Repeats(id, other)) continue;
        runs *= static_cast<double>(other == axis ? DivideUp(Extent(axis), unit_.lanes) : Extent(other));
      }
      cost += runs * (Cost(code) + (IsAccess(code.op) ? AccessCost(code, axis) : 0));
      if (IsReduction(code.op) && axis >= 0 && IsInner(axis)) cost += 12.0 * static_cast<double>(OuterCount(kernel_));
    }
    return cost;
  }

  // The last, unless another is clearly better, as when the last is tiny.
  int VectorAxis() const {
    const bool is_sequential = Contains(kernel_, Op::kStoreAdd);
    const bool may_compare = IsSpecialized() || IsLarge();
    int best = -1;
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      if ((is_sequential && IsInner(axis)) || (IsFixed(axis) && Extent(axis) == 1)) continue;
      if (best < 0 || (may_compare && CostOfVectorising(axis) < 0.6 * CostOfVectorising(best))) best = axis;
    }
    // Where the natural axis must run in order, plain scalar code may beat vectors across another.
    const bool is_scalar = is_sequential && may_compare && best >= 0 && CostOfVectorising(-1) < CostOfVectorising(best);
    return is_scalar ? -1 : best;
  }

  // Unrolls if the code stays within the budget.
  bool TryUnroll(int axis, int64_t copies, int64_t budget = kCodeBudget) {
    const int before = std::exchange(schedule_.unroll[axis], static_cast<int>(copies));
    int64_t size = 0;
    for (Id id = 0; id < std::ssize(kernel_.code); ++id) {
      const Instruction& code = kernel_.code[id];
      // These are slow, but short.
      int64_t instructions = code.op == Op::kDiv || code.op == Op::kSqrt || IsAccess(code.op) ? 1 : Cost(code);
      for (int other = 0; other < rank_; ++other) instructions *= Repeats(id, other) ? schedule_.unroll[other] : 1;
      size += instructions;
    }
    if (size > budget) schedule_.unroll[axis] = before;
    return size <= budget;
  }

  bool TryBlocks() {
    for (int axis = 0; axis < rank_; ++axis) {
      const auto reads_across = [&](const Instruction& code) { return ReadsAcross(code, schedule_.vector_axis, axis); };
      if (!SuitsBlocks(axis) || std::ranges::none_of(kernel_.code, reads_across)) continue;
      for (int64_t columns = schedule_.lanes; columns >= kTinyExtent; columns /= 2) {
        if (!TryUnroll(axis, IsFixed(axis) ? std::min(columns, Extent(axis)) : columns, kCodeBudget / 2)) continue;
        schedule_.block_axis = axis;
        return true;
      }
    }
    return false;
  }

  // A polynomial is one long chain, and the machine's queues are too short to overlap enough turns of it. Vectors of
  // twice its width become two chains, interleaved.
  bool GainsFromWideVectors(int axis) const {
    const bool is_long = IsFixed(axis) && IsLarge() && Extent(axis) >= kShortRow * unit_.lanes;
    for (Id id = 0; is_long && unit_.registers >= 32 && id < std::ssize(kernel_.code); ++id) {
      const Instruction& code = kernel_.code[id];
      if (code.op >= Op::kExp && code.op <= Op::kErf && code.dtype == kFloat32 && varies_[id][axis]) return true;
    }
    return false;
  }

  void UnrollVectorAxis(int axis) {
    const int64_t useful_lanes = IsFixed(axis) ? std::clamp<int64_t>(Extent(axis), 4, unit_.lanes) : unit_.lanes;
    schedule_.lanes = static_cast<int>(std::bit_ceil<uint64_t>(useful_lanes));
    if (TryBlocks()) return;
    if (GainsFromWideVectors(axis) && (accumulator_registers_ == 0 || IsInner(axis))) {
      schedule_.lanes *= 2;
      return;
    }
    const int64_t vectors = DivideUp(Extent(axis), schedule_.lanes);
    const bool is_short = IsFixed(axis) && vectors <= kShortRow;
    if (accumulator_registers_ == 0) {
      // The machine overlaps the turns of a loop by itself. The gain is in what can be hoisted from an enclosing one.
      if (is_short && rank_ > 1) TryUnroll(axis, vectors);
    } else if (IsInner(axis)) {
      if (is_short && TryUnroll(axis, vectors)) return;
      TryUnroll(axis, std::max(1, kChains / accumulator_registers_), kCodeBudget / 4);
    } else {
      // The more columns side by side, the fewer passes over the rows.
      int64_t copies =
          std::min<int64_t>(IsFixed(axis) ? vectors : kChains, unit_.registers / 2 / accumulator_registers_);
      while (copies > 1 && !TryUnroll(axis, copies)) copies = DivideUp(copies, 2);
      // Their long bodies keep few loads in flight: from main memory, prefetching doubles their speed. If there are
      // more columns to come, it fetches the next ones.
      const bool is_small = IsSpecialized() && PointCount(kernel_) <= 4 * kSmallTask;
      if (!is_small) schedule_.prefetch_bytes = NeedsLoop(axis) ? 512 : 2048;
    }
  }

  void UnrollTinyAxes() {
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      const bool needs_registers = accumulator_registers_ > 0 && !IsInner(axis);
      const bool is_tiny = IsFixed(axis) && Extent(axis) <= kTinyExtent;
      if (is_tiny && axis != schedule_.vector_axis && !needs_registers) TryUnroll(axis, Extent(axis));
    }
  }

  bool NeedsLoop(int axis) const { return !IsFixed(axis) || Turns(kernel_, schedule_, axis) > 1; }

  // Of the outer axes that need a loop, the block axis and the vector axis are the last.
  void OrderLoops() {
    for (int axis = 0; axis < rank_; ++axis) (IsInner(axis) ? schedule_.inner : schedule_.outer).push_back(axis);
    std::ranges::stable_sort(schedule_.outer, {}, [&](int axis) {
      return std::tuple(!NeedsLoop(axis), axis == schedule_.vector_axis, axis == schedule_.block_axis);
    });
  }

  // Loops inside a task are the cheaper kind, so tasks take as few as they can.
  void ChooseTasks() {
    for (const int axis : schedule_.outer) {
      const int64_t tasks = TaskCount(kernel_, schedule_);
      const bool is_enough = IsSpecialized() ? tasks >= kEnoughTasks || PointCount(kernel_) / tasks <= kSmallTask
                                             : schedule_.task_loops > 0 && (tasks >= kEnoughTasks || !IsLarge());
      if (is_enough || !NeedsLoop(axis)) return;
      ++schedule_.task_loops;
      // Only the last task loop can have a shorter last turn.
      if (schedule_.Step(axis) > 1) return;
    }
  }

  const Kernel& kernel_;
  const kernel::Signature& signature_;
  VectorUnit unit_;
  int rank_;
  std::vector<std::vector<bool>> varies_;  // By instruction and axis.
  int accumulator_registers_ = 0;
  Schedule schedule_;
};

}  // namespace

bool ReadsAcross(const Instruction& code, int vector_axis, int block_axis) {
  if (code.op != Op::kLoad || !IsPlainAccess(code)) return false;
  const int64_t lane_stride = code.map.strides[vector_axis];
  return code.map.strides[block_axis] == 1 && lane_stride != 0 && lane_stride != 1;
}

Source Arrange(const Kernel& kernel, bool specialize, VectorUnit unit) {
  Source source{kernel, kernel::Signature(kernel, specialize, PointCount(kernel) >= kLargeKernel ? kTinyExtent : 0)};
  source.schedule = Scheduler(kernel, source.signature, unit).Choose();
  return source;
}

int64_t TaskCount(const Kernel& kernel, const Schedule& schedule) {
  int64_t tasks = 1;
  for (int loop = 0; loop < schedule.task_loops; ++loop) tasks *= Turns(kernel, schedule, schedule.outer[loop]);
  return tasks;
}

std::string ToString(const Schedule& schedule) {
  return absl::StrCat("axis ", schedule.vector_axis, " by ", schedule.lanes, ", blocks along ", schedule.block_axis,
                      ", unroll ", absl::StrJoin(schedule.unroll, " "), ", order ", absl::StrJoin(schedule.outer, " "),
                      ", ", schedule.task_loops, " in tasks, prefetch ", schedule.prefetch_bytes, ";");
}

}  // namespace nnc::cpu::jit
