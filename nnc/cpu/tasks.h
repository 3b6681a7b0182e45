// Turns the steps of a plan into tasks: calls that need only a run's addresses and a share of the work.

#ifndef NNC_CPU_TASKS_H_
#define NNC_CPU_TASKS_H_

#include <cstdint>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "nnc/core/host_pool.h"
#include "nnc/cpu/contraction/contraction.h"
#include "nnc/runtime/backend.h"

namespace nnc::cpu {

// What one thread keeps while it runs tasks.
struct alignas(kHostAlignment) Worker {
  int thread = 0;
  // The scratch of this thread, in bytes from the start of the workspace.
  int64_t scratch = 0;
  // Room for the addresses of any kernel's buffers.
  std::vector<void*> addresses;
  // In a tile loop, the memory that its next steps will touch.
  Prefetcher* upcoming = nullptr;
  kernel::Fault fault;
  const kernel::Kernel* failed_kernel = nullptr;
};

struct Task {
  enum class Threads : uint8_t {
    kOne,   // Too small to share.
    kTeam,  // Each worker runs its share.
    kOwn,   // Called once, outside any team.
  };

  absl::AnyInvocable<void(const runtime::Bindings&, Worker&, Share) const> run;
  Threads threads = Threads::kOne;
  int step = 0;
  bool checks_indices = false;
};

// The workspace holds the arena, then what a step's threads share, then each thread's scratch.
struct Program {
  // These pack constant weights into parts of the workspace that nothing else uses, before the other tasks.
  std::vector<Task> packing;
  std::vector<Task> tasks;
  std::vector<Worker> workers;
  int64_t workspace_bytes = 0;
};

// The program refers to the plan.
Program MakeProgram(const runtime::Plan& plan, const runtime::PlanOptions& options);

}  // namespace nnc::cpu

#endif  // NNC_CPU_TASKS_H_
