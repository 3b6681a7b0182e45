// A plan as the launches that a GPU makes: printed kernels, and library calls with the copies that their operands need.

#ifndef NNC_CUDA_PLANNING_TASKS_H_
#define NNC_CUDA_PLANNING_TASKS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "nnc/cuda/codegen/prelude.h"
#include "nnc/cuda/codegen/printer.h"
#include "nnc/runtime/backend.h"

namespace nnc::cuda {

// A GPU has no tile loops, so this place serves for what a back end adds to a plan's memory.
inline constexpr runtime::Buffer::Place kScratch = runtime::Buffer::Place::kTile;

struct Task {
  // A kernel's kFaultSite parameters hold graph nodes here.
  std::variant<Source, command::LibraryCall> work;
  // The plan's step that it is all or part of.
  int step = 0;
  // The buffer that a library may use during the call.
  int workspace = -1;
  std::vector<int> reads;
  std::vector<int> writes;
  bool checks = false;
  bool commits = false;
};

struct TaskList {
  // The plan's, and then those in the scratch.
  std::vector<runtime::Buffer> buffers;
  std::vector<Task> tasks;
  int64_t scratch_bytes = 0;
  // An eager op that checks indices waits for the verdict, because nothing would stop later ops from using its result.
  bool waits = false;
};

// A plan may need its tasks in several forms.
enum class Variant : uint8_t {
  kStepByStep,
  kUnaligned,  // Likewise, for arguments at any address.
  kGraph,      // Trades memory and the order of steps for few launches with few dependencies. No tap can follow it.
};
inline constexpr int kVariantCount = 3;

Variant VariantFor(const runtime::Plan& plan, const Target& target, const runtime::Bindings& bindings,
                   const runtime::Tap* tap);

struct TaskOptions {
  Target target;
  Variant variant = Variant::kStepByStep;
  // The arguments that library calls must reach through copies, because their addresses keep changing.
  std::set<int64_t> moving_arguments;
  // The bytes of workspace that the library needs for a call, or nothing if it cannot do it.
  std::function<std::optional<int64_t>(const command::LibraryCall&)> workspace_for;
};

TaskList MakeTasks(const runtime::Plan& plan, const TaskOptions& options);

// Of its kernels, in order.
std::vector<std::string_view> TextsOf(const TaskList& list);

// For Backend::GeneratedSource: the CUDA C of one step's kernels, without the prelude.
std::string SourceOfStep(const runtime::Plan& plan, int step, const Target& target);

// All that one run of a task list works on.
struct RunState {
  void* AddressOf(int buffer) const;
  void* AddressOf(const command::Array& array) const;
  // The struct that a kernel takes.
  void FillParameters(const Source& source, std::vector<int64_t>& words) const;

  const runtime::Plan& plan;
  const TaskList& list;
  const runtime::Bindings& bindings;
  void* scratch = nullptr;
  FaultFlag* fault_flag = nullptr;
};

// Launches the tasks in order. With a tap, it waits before and after each of the plan's steps.
void RunSteps(const RunState& state, runtime::Tap* tap, absl::FunctionRef<void(int)> launch,
              absl::FunctionRef<void()> wait);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_TASKS_H_
