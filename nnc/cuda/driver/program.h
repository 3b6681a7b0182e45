// A task list with its code loaded. It runs launch by launch, or as one CUDA graph.

#ifndef NNC_CUDA_DRIVER_PROGRAM_H_
#define NNC_CUDA_DRIVER_PROGRAM_H_

#include <cstdint>
#include <set>
#include <vector>

#include "nnc/cuda/driver/capture.h"
#include "nnc/cuda/driver/gpu.h"
#include "nnc/cuda/driver/routine.h"
#include "nnc/cuda/planning/tasks.h"

namespace nnc::cuda {

// The GPU must be current.
class Program {
 public:
  Program(Gpu& gpu, Routines& routines, const runtime::Plan& plan, TaskOptions options);

  int task_count() const { return static_cast<int>(list_.tasks.size()); }

  void Launch(const runtime::Bindings& bindings, runtime::Tap* tap);

  // Captures the graph on first use, and again if the workspace has moved. Changed addresses and numbers are patched
  // into the kernels that take them. NoteMovedArguments must have found none.
  void Replay(const runtime::Bindings& bindings);
  // Whether the graph's library calls, whose nodes cannot be patched, have arguments at other addresses. Adds those.
  bool NoteMovedArguments(const runtime::Bindings& bindings, std::set<int64_t>& moving) const;

 private:
  // Beside each task.
  struct Code {
    CUfunction function = nullptr;
    const Routine* routine = nullptr;
    CUgraphNode node = nullptr;
    std::vector<int64_t> captured_words;
  };

  void LaunchTask(int task, const RunState& state, CUstream stream, bool overlaps);
  void CaptureGraph(const RunState& state);
  void PatchGraph(const RunState& state);

  Gpu& gpu_;
  const runtime::Plan& plan_;
  TaskList list_;
  std::vector<Code> code_;
  std::vector<int64_t> words_;

  Graph graph_;
  Gpu::Block graph_scratch_;
  void* graph_workspace_ = nullptr;
  // Positions and addresses.
  std::vector<std::pair<int64_t, void*>> library_arguments_;
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_PROGRAM_H_
