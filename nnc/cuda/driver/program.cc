#include "nnc/cuda/driver/program.h"

#include <algorithm>
#include <utility>

#include "nnc/cuda/planning/dependencies.h"

namespace nnc::cuda {
namespace {

using command::LibraryCall;

// The driver has two structs for a launch, with the same names for its sizes.
template <typename Launch>
Launch Sized(const Source& source) {
  return {.gridDimX = static_cast<unsigned>(source.blocks),
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(source.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(source.shared_bytes)};
}

bool IsKernel(CUgraphNode node) {
  CUgraphNodeType type{};
  NNC_CUDA(cuGraphNodeGetType, node, &type);
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

}  // namespace

Program::Program(Gpu& gpu, Routines& routines, const runtime::Plan& plan, TaskOptions options)
    : gpu_(gpu), plan_(plan) {
  options.workspace_for = [&](const LibraryCall& call) {
    const Routine* routine = routines.Find(call);
    return routine == nullptr ? std::nullopt : std::optional(routine->workspace_bytes());
  };
  list_ = MakeTasks(plan, options);
  const std::vector<CUfunction> functions = gpu.Load(TextsOf(list_));
  for (auto function = functions.begin(); const Task& task : list_.tasks) {
    const auto* call = std::get_if<LibraryCall>(&task.work);
    code_.push_back(call == nullptr ? Code{.function = *function++} : Code{.routine = routines.Find(*call)});
  }
}

// With `overlaps`, a kernel's launch overlaps the end of the kernels before it, which it then awaits itself.
void Program::LaunchTask(int task, const RunState& state, CUstream stream, bool overlaps) {
  const Task& work = list_.tasks[task];
  if (const auto* call = std::get_if<LibraryCall>(&work.work)) {
    const auto address_of = [&](const command::Array& array) { return state.AddressOf(array); };
    return code_[task].routine->Launch(*call, address_of, state.AddressOf(work.workspace), stream);
  }
  const auto& source = std::get<Source>(work.work);
  state.FillParameters(source, words_);
  void* parameters = words_.data();
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  auto config = Sized<CUlaunchConfig>(source);
  config.hStream = stream;
  config.attrs = &overlap;
  config.numAttrs = overlaps ? 1 : 0;
  NNC_CUDA(cuLaunchKernelEx, &config, code_[task].function, &parameters, nullptr);
}

void Program::Launch(const runtime::Bindings& bindings, runtime::Tap* tap) {
  const Gpu::Block scratch = gpu_.Borrow(list_.scratch_bytes);
  const RunState state{plan_, list_, bindings, scratch.get(), gpu_.fault_flag()};
  RunSteps(state, tap, [&](int task) { LaunchTask(task, state, gpu_.stream(), false); }, [&] { gpu_.Wait(); });
}

void Program::CaptureGraph(const RunState& state) {
  graph_ = {};
  library_arguments_.clear();
  const std::vector<std::vector<int>> dependencies = Dependencies(list_);
  Capture capture;
  std::vector<Nodes> ends;
  for (int task = 0; task < task_count(); ++task) {
    Nodes after;
    for (const int earlier : dependencies[task]) after.insert(after.end(), ends[earlier].begin(), ends[earlier].end());
    const bool overlaps = gpu_.architecture() >= 90 && !after.empty() && std::ranges::all_of(after, IsKernel);
    ends.push_back(capture.Add(std::move(after), [&](CUstream stream) { LaunchTask(task, state, stream, overlaps); }));
    if (code_[task].function != nullptr) {
      code_[task].node = ends.back().at(0);
      code_[task].captured_words = words_;
      continue;
    }
    for (const std::vector<int>* buffers : {&list_.tasks[task].reads, &list_.tasks[task].writes}) {
      for (const int buffer : *buffers) {
        if (list_.buffers[buffer].place != runtime::Buffer::Place::kArgument) continue;
        library_arguments_.emplace_back(list_.buffers[buffer].position, state.AddressOf(buffer));
      }
    }
  }
  graph_ = capture.Finish();
  graph_workspace_ = state.bindings.workspace;
}

void Program::PatchGraph(const RunState& state) {
  for (int task = 0; task < task_count(); ++task) {
    const auto* source = std::get_if<Source>(&list_.tasks[task].work);
    if (source == nullptr) continue;
    Code& code = code_[task];
    state.FillParameters(*source, words_);
    if (words_ == code.captured_words) continue;
    void* parameters = words_.data();
    auto node = Sized<CUDA_KERNEL_NODE_PARAMS>(*source);
    node.func = code.function;
    node.kernelParams = &parameters;
    NNC_CUDA(cuGraphExecKernelNodeSetParams, graph_.executable.get(), code.node, &node);
    code.captured_words = words_;
  }
}

void Program::Replay(const runtime::Bindings& bindings) {
  if (graph_scratch_ == nullptr) graph_scratch_ = gpu_.Borrow(list_.scratch_bytes);
  const RunState state{plan_, list_, bindings, graph_scratch_.get(), gpu_.fault_flag()};
  if (graph_.executable == nullptr || bindings.workspace != graph_workspace_) {
    CaptureGraph(state);
  } else {
    PatchGraph(state);
  }
  NNC_CUDA(cuGraphLaunch, graph_.executable.get(), gpu_.stream());
}

bool Program::NoteMovedArguments(const runtime::Bindings& bindings, std::set<int64_t>& moving) const {
  const size_t known = moving.size();
  for (const auto& [position, address] : library_arguments_) {
    if (bindings.arguments[position] != address) moving.insert(position);
  }
  return moving.size() > known;
}

}  // namespace nnc::cuda
