// How a kernel's points are shared out among blocks and threads. A pure function of the kernel and the target, so that
// a sum is taken in the same order on every run.

#ifndef NNC_CUDA_CODEGEN_SCHEDULE_H_
#define NNC_CUDA_CODEGEN_SCHEDULE_H_

#include <cstdint>

#include "nnc/kernel/kernel.h"

namespace nnc::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kVectorBytes = 16;
// Every GPU from Ampere on has this much for a block.
inline constexpr int kMaxSharedBytes = 96 << 10;
inline constexpr int kMaxVector = kVectorBytes / 2;

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Target {
  int architecture = 90;  // For sm_90.
  int multiprocessors = 132;
  // As PlanOptions::specialize. Without it there are few schedules, so that a new shape seldom needs new code.
  bool specialize = true;
  // Whether every buffer starts at a multiple of kVectorBytes.
  bool aligned = true;
};

// A thread takes `vector` neighbouring points of the last axis at a time. A team of threads shares the inner points of
// one outer point, and a block holds `teams` teams.
struct Schedule {
  enum class Kind : uint8_t {
    kRows,     // A team's threads are neighbours. Also for teams of one.
    kColumns,  // Neighbours are in different teams, because the last axis is outer.
    // For a scatter-add whose targets depend on the inner point alone. A warp takes 32 outer points, and each of `team`
    // warps owns some of the targets, so colliding terms are still added in order, with no atomics.
    kOwners,
  };

  int threads() const { return kind == Kind::kOwners ? teams : teams * team; }

  Kind kind = Kind::kRows;
  int vector = 1;
  int team = 1;
  int teams = 1;
  int64_t blocks = 1;
};

Schedule ChooseSchedule(const kernel::Kernel& kernel, const Target& target);

// See runtime::Backend::ReductionChunks.
int64_t ReductionChunks(const kernel::Kernel& kernel, const Target& target);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CODEGEN_SCHEDULE_H_
