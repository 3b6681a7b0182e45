#include "nnc/cuda/codegen/schedule.h"

#include <algorithm>
#include <bit>

#include "nnc/cuda/codegen/analysis.h"

namespace nnc::cuda {
namespace {

using kernel::Instruction;
using kernel::Kernel;
using kernel::Op;

constexpr int kBlockThreads = 128;
constexpr int kMaxBlockThreads = 1024;
// A block's partial results pass through shared memory, at up to 8 bytes each.
constexpr int kMaxPartials = 4096;

// The least power of two that is at least `value`, within the limits.
int PowerOfTwo(int64_t value, int low, int high) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, low, high))));
}

// With about this many threads, the GPU hides the latency of memory.
int64_t BusyThreads(const Target& target) { return int64_t{target.multiprocessors} * 512; }

// As wide as makes the narrowest contiguous access 16 bytes, while that leaves enough threads.
int ChooseVector(const Kernel& kernel, const Target& target) {
  if (kernel.axes.empty() || !target.aligned || Contains(kernel, Op::kStoreAdd)) return 1;
  int vector = 1;
  for (const Instruction& code : kernel.code) {
    if (!IsAccess(code.op) || code.map.strides.back() != 1) continue;
    vector = std::max(vector, kVectorBytes / (SizeOf(code.dtype) == 1 ? 4 : SizeOf(code.dtype)));
  }
  const auto fits = [&] {
    return kernel.axes.back().extent % vector == 0 && PointCount(kernel) / vector >= BusyThreads(target) / 4;
  };
  while (vector > 1 && !fits()) vector = target.specialize ? vector / 2 : 1;
  return vector;
}

Schedule ScatterSchedule(const Kernel& kernel, const Target& target) {
  const int64_t outer = OuterCount(kernel);
  const Instruction& store = *std::ranges::find(kernel.code, Op::kStoreAdd, &Instruction::op);
  const bool shares_targets =
      store.args[1] != kernel::kNone && (VaryingAxes(kernel)[store.args[1]] & ~InnerAxes(kernel)) == 0;
  const bool does_nothing_else = std::ranges::all_of(kernel.code, [&](const Instruction& code) {
    return &code == &store || !(IsStore(code.op) || IsReduction(code.op));
  });
  if (!shares_targets || !does_nothing_else || InnerCount(kernel) < kWarpSize) {
    return {.teams = kBlockThreads, .blocks = DivideUp(outer, kBlockThreads)};
  }
  const int64_t warps = DivideUp(outer, kWarpSize);
  const int64_t wanted = std::min(InnerCount(kernel) / 8, BusyThreads(target) / kWarpSize / warps);
  const int owners = target.specialize ? PowerOfTwo(wanted, 1, 256) : 64;
  return {.kind = Schedule::Kind::kOwners,
          .team = owners,
          .teams = kBlockThreads,
          .blocks = DivideUp(warps * owners * kWarpSize, kBlockThreads)};
}

Schedule RowSchedule(const Kernel& kernel, const Target& target, int vector) {
  const int64_t outer = OuterCount(kernel);
  const int64_t inner = InnerCount(kernel) / vector;
  // Up to four loads a thread stay in registers; eight neighbours make a load worth its while.
  const int64_t wanted = std::max({DivideUp(inner, 4), int64_t{8}, BusyThreads(target) / outer});
  int team = PowerOfTwo(std::min(wanted, inner), 1, kMaxBlockThreads);
  if (!target.specialize) team = inner <= 4 ? 1 : (team <= 4 * kWarpSize ? kWarpSize : 512);
  const int teams = std::max(1, kBlockThreads / team);
  return {.vector = vector, .team = team, .teams = teams, .blocks = DivideUp(outer, teams)};
}

Schedule ColumnSchedule(const Kernel& kernel, const Target& target, int vector) {
  const int64_t outer = OuterCount(kernel) / vector;
  const int64_t inner = InnerCount(kernel);
  const int64_t wanted = std::min(DivideUp(inner, 2), BusyThreads(target) / outer);
  if (wanted < 4 || inner <= 16) {
    return {.vector = vector, .teams = kBlockThreads, .blocks = DivideUp(outer, kBlockThreads)};
  }
  int teams = 16;
  int team = 32;
  if (target.specialize) {
    // Narrower blocks are more numerous, down to one 32-byte sector of each line.
    teams = PowerOfTwo(kernel.axes.back().extent / vector, 1, kWarpSize);
    while (teams * vector > 8 && teams > 2 && outer / teams < target.multiprocessors) teams /= 2;
    team = PowerOfTwo(wanted, DivideUp(kWarpSize, teams), std::min(kMaxBlockThreads, kMaxPartials / vector) / teams);
  }
  return {Schedule::Kind::kColumns, vector, team, teams, DivideUp(outer, teams)};
}

}  // namespace

Schedule ChooseSchedule(const Kernel& kernel, const Target& target) {
  if (Contains(kernel, Op::kStoreAdd)) return ScatterSchedule(kernel, target);
  const int vector = ChooseVector(kernel, target);
  const bool last_is_inner = !kernel.axes.empty() && kernel.axes.back().inner;
  return last_is_inner ? RowSchedule(kernel, target, vector) : ColumnSchedule(kernel, target, vector);
}

int64_t ReductionChunks(const Kernel& kernel, const Target& target) {
  // A second kernel takes about as long as a block needs for this many points.
  constexpr int64_t kPointsWorthALaunch = 8192;
  constexpr int64_t kPointsPerBlock = 4096;
  const int64_t blocks = ChooseSchedule(kernel, target).blocks;
  if (blocks >= target.multiprocessors || PointCount(kernel) / blocks <= kPointsWorthALaunch) return 1;
  const int64_t wanted_blocks = std::min<int64_t>(PointCount(kernel) / kPointsPerBlock, 4 * target.multiprocessors);
  const int64_t blocks_per_chunk = kernel.axes.back().inner ? blocks : DivideUp(OuterCount(kernel), 128);
  return std::clamp<int64_t>(wanted_blocks / blocks_per_chunk, 1, std::max<int64_t>(1, InnerCount(kernel) / 16));
}

}  // namespace nnc::cuda
