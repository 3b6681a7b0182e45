// Decides the loops of a kernel: which axis is vectorised, what is unrolled, and what makes a task.

#ifndef NNC_CPU_JIT_SCHEDULE_H_
#define NNC_CPU_JIT_SCHEDULE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "nnc/kernel/kernel.h"
#include "nnc/kernel/signature.h"

namespace nnc::cpu::jit {

// Enough accumulators to hide the latency of an addition.
inline constexpr int kChains = 4;

struct VectorUnit {
  int lanes = 0;  // Of f32.
  int registers = 0;
};

struct Schedule {
  // The points of an axis that one turn of its loop covers.
  int64_t Step(int axis) const { return int64_t{unroll[axis]} * (axis == vector_axis ? lanes : 1); }

  int vector_axis = -1;  // Or none.
  int lanes = 1;
  // If any, an axis that is unrolled so that the loads which are contiguous along it can transpose whole blocks.
  int block_axis = -1;
  // By axis, how many copies of the code a turn has. Along an outer axis they run side by side and share the inner
  // loops, and along an inner one they run in turn.
  std::vector<int> unroll;
  // The axes in the order of their loops. The outer loops enclose the inner ones.
  std::vector<int> outer;
  std::vector<int> inner;
  // A task is one turn of each of the first so many outer loops.
  int task_loops = 0;
  // How far ahead of the contiguous loads in inner loops to prefetch, or 0.
  int prefetch_bytes = 0;
};

// Whether the instruction is a plain load that is contiguous along `block_axis` and not along `vector_axis`.
bool ReadsAcross(const kernel::Instruction& code, int vector_axis, int block_axis);

// A kernel with all that has been decided about it. The schedule suits every kernel that has the signature's key.
struct Source {
  const kernel::Kernel& kernel;
  kernel::Signature signature;
  Schedule schedule;
};

Source Arrange(const kernel::Kernel& kernel, bool specialize, VectorUnit unit);

int64_t TaskCount(const kernel::Kernel& kernel, const Schedule& schedule);

// Differs for different schedules.
std::string ToString(const Schedule& schedule);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_SCHEDULE_H_
