#include "nnc/cuda/planning/tasks.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/command/lowering.h"
#include "nnc/cuda/conv/direct.h"
#include "nnc/cuda/planning/bundling.h"
#include "nnc/cuda/planning/descriptors.h"
#include "nnc/cuda/planning/faults.h"
#include "nnc/kernel/axes.h"
#include "nnc/runtime/channel.h"

namespace nnc::cuda {
namespace {

using command::Array;
using command::LibraryCall;
using kernel::kNone;
using kernel::Op;
using runtime::Buffer;

// The most that a graph takes beside the arena to give buffers places of their own.
constexpr int64_t kSpreadBytes = int64_t{32} << 20;
// Steps share scratch only beyond this much, so that they seldom wait for each other on its account.
constexpr int64_t kUnsharedScratchBytes = int64_t{128} << 20;
// With more readers, passing numbers through device memory is cheaper than changing each reader in a graph.
constexpr int kMaxDirectReadersOfNumbers = 2;
constexpr int kNumbersPerKernel = 128;
// Fewer are as quick one by one.
constexpr size_t kMinGraphSteps = 3;

// The same matrices in the same order in memory, with their batch axes dense.
Layout PackedMatrices(const Layout& layout) {
  const int rank = layout.rank();
  Dims order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  if (layout.strides[rank - 1] > layout.strides[rank - 2]) std::swap(order[rank - 1], order[rank - 2]);
  return Layout::Dense(layout.shape, order);
}

kernel::Kernel BiasKernel(const LibraryCall& call) {
  const Layout& layout = call.out.layout;
  const DType dtype = call.out.dtype;
  const kernel::IndexMap out{layout.offset, {layout.strides.begin(), layout.strides.end()}};
  kernel::IndexMap bias{call.bias->layout.offset, std::vector<int64_t>(layout.rank())};
  bias.strides[call.kind == LibraryCall::Kind::kMatmul ? layout.rank() - 1 : 1] = 1;
  kernel::Kernel kernel{.code = {
                            {.op = Op::kLoad, .dtype = dtype, .buffer = call.out.buffer, .map = out},
                            {.op = Op::kLoad, .dtype = dtype, .buffer = call.bias->buffer, .map = bias},
                            {Op::kCast, ComputeType(dtype), {0, kNone, kNone}},
                            {Op::kCast, ComputeType(dtype), {1, kNone, kNone}},
                            {Op::kAdd, ComputeType(dtype), {2, 3, kNone}},
                            {Op::kCast, dtype, {4, kNone, kNone}},
                            {Op::kStore, dtype, {5, kNone, kNone}, call.out.buffer, out},
                        }};
  for (const int64_t size : layout.shape) kernel.axes.push_back({size});
  kernel::SimplifyAxes(kernel);
  return kernel;
}

// `out` is dense, and `buffer` holds arrays like it.
kernel::Kernel SumOfParts(int buffer, int64_t parts, const Array& out) {
  const int64_t count = out.layout.count();
  return {.axes = {{parts, /*inner=*/true}, {count}},
          .code = {
              {.op = Op::kLoad, .buffer = buffer, .map = {0, {count, 1}}},
              {Op::kReduceSum, kFloat32, {0, kNone, kNone}},
              {Op::kStore, kFloat32, {1, kNone, kNone}, out.buffer, {out.layout.offset, {0, 1}}},
          }};
}

class TaskMaker {
 public:
  TaskMaker(const runtime::Plan& plan, const TaskOptions& options)
      : plan_(plan), options_(options), list_{.buffers = plan.buffers} {
    options_.target.aligned = options.variant != Variant::kUnaligned;
  }

  TaskList Make() && {
    if (options_.variant == Variant::kGraph) {
      UploadNumbers();
      SpreadArena();
    }
    const int64_t lasting_bytes = cursor_;
    const bool checks = std::ranges::any_of(plan_.steps, runtime::ChecksIndices);
    for (; step_ < std::ssize(plan_.steps); ++step_) {
      if (cursor_ - lasting_bytes > kUnsharedScratchBytes) cursor_ = lasting_bytes;
      const runtime::Step& step = plan_.steps[step_];
      // An earlier plan's fault holds back no eager op, which may be making state that outlasts the error.
      const bool commits = step.commits && (options_.target.specialize || checks);
      if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
        AddKernel(*kernel, commits);
      } else if (!Communicates(step)) {
        AddCall(std::get<LibraryCall>(step.work), commits);
      }
    }
    if (options_.variant == Variant::kGraph) BundleSmallKernels(list_, options_.target);
    list_.waits = checks && !options_.target.specialize;
    return std::move(list_);
  }

 private:
  bool IsNumber(int buffer) const { return list_.buffers[buffer].place == Buffer::Place::kNumber; }

  int NewScratch(DType dtype, int64_t count) {
    list_.buffers.push_back({.dtype = dtype, .shape = {count}, .place = kScratch, .position = cursor_});
    cursor_ += (count * SizeOf(dtype) + runtime::kBufferAlignment - 1) & -runtime::kBufferAlignment;
    list_.scratch_bytes = std::max(list_.scratch_bytes, cursor_);
    return static_cast<int>(list_.buffers.size()) - 1;
  }

  // Moves the numbers into the scratch, where kernels at the start of the run put them.
  void UploadNumbers() {
    std::set<int> numbers;
    int readers = 0;
    for (const runtime::Step& step : plan_.steps) {
      std::vector<int> reads = ReadsOf(step);
      std::erase_if(reads, [&](int buffer) { return !IsNumber(buffer); });
      numbers.insert(reads.begin(), reads.end());
      readers += reads.empty() ? 0 : 1;
    }
    if (readers <= kMaxDirectReadersOfNumbers) return;
    kernel::Kernel upload;
    for (const int number : numbers) {
      const DType dtype = list_.buffers[number].dtype;
      const int on_host = NewScratch(dtype, 1);
      std::swap(list_.buffers[number], list_.buffers[on_host]);
      const auto load = static_cast<kernel::Id>(upload.code.size());
      upload.code.push_back({.op = Op::kLoad, .dtype = dtype, .buffer = on_host});
      upload.code.push_back({Op::kStore, dtype, {load, kNone, kNone}, number});
      if (load == 2 * kNumbersPerKernel || number == *numbers.rbegin()) AddKernel(std::exchange(upload, {}), false);
    }
  }

  // Reusing the arena makes steps wait for others that they have nothing to do with. So the smallest buffers move to
  // places of their own.
  void SpreadArena() {
    std::vector<int> buffers;
    for (int buffer = 0; buffer < std::ssize(plan_.buffers); ++buffer) {
      if (plan_.buffers[buffer].first_step >= 0) buffers.push_back(buffer);
    }
    std::ranges::stable_sort(buffers, {}, [&](int buffer) {
      return std::pair(plan_.buffers[buffer].bytes(), plan_.buffers[buffer].first_step);
    });
    for (const int index : buffers) {
      const Buffer& buffer = plan_.buffers[index];
      if (buffer.replaces >= 0) {
        list_.buffers[index].place = list_.buffers[buffer.replaces].place;
        list_.buffers[index].position = list_.buffers[buffer.replaces].position;
      } else if (cursor_ + buffer.bytes() <= kSpreadBytes) {
        const int place = NewScratch(buffer.dtype, ElementCount(buffer.shape));
        list_.buffers[index] = list_.buffers[place];
      }
    }
  }

  Task& Add(const runtime::Step& step) {
    return list_.tasks.emplace_back(Task{.step = step_,
                                         .reads = ReadsOf(step),
                                         .writes = WritesOf(step),
                                         .checks = ChecksIndices(step),
                                         .commits = step.commits});
  }

  void AddKernel(const kernel::Kernel& kernel, bool commits) {
    Task& task = Add({.work = kernel, .commits = commits});
    PrintOptions options{.commits = commits};
    std::ranges::copy_if(task.reads, std::back_inserter(options.numbers), [&](int read) { return IsNumber(read); });
    Source source = Print(kernel, options_.target, options);
    for (Parameter& parameter : source.parameters) {
      if (parameter.kind == Parameter::Kind::kFaultSite) parameter.value = kernel.code[parameter.value].origin;
    }
    task.work = std::move(source);
  }

  // A place in the scratch for an array that the call cannot use where it is.
  std::optional<Array> StandIn(const Array& array, bool is_matrix, bool is_patchable, bool is_needed) {
    const Buffer& buffer = list_.buffers[array.buffer];
    Layout layout = array.layout;
    // Only a matrix may be out of line, and it stays so: the library's choice of code must not depend on a copy.
    const int64_t misalignment = layout.offset % (kVectorBytes / SizeOf(array.dtype));
    layout.offset = is_matrix ? misalignment : 0;
    if (is_matrix && !BatchStride(layout)) {
      layout = PackedMatrices(layout);
    } else {
      const bool moves = !is_patchable && options_.moving_arguments.contains(buffer.position);
      is_needed |= buffer.place == Buffer::Place::kArgument && (moves || !options_.target.aligned);
      if (!is_needed && layout.offset == misalignment) return std::nullopt;
    }
    return Array{NewScratch(array.dtype, layout.offset + layout.span()), array.dtype, layout};
  }

  void AddCall(LibraryCall call, bool commits) {
    const bool is_matmul = call.kind == LibraryCall::Kind::kMatmul;
    const std::optional<Tiling> tiling = ChooseDirectConv(call, options_.target);
    ForEachInput(call, [&](Array& input) {
      if (const auto copy = StandIn(input, is_matmul && input.layout.rank() > 1, tiling.has_value(), false)) {
        AddKernel(command::CopyKernel(input, *copy), false);
        input = *copy;
      }
    });
    // A library cannot look at the fault flag, so a copy does the committing.
    const Array out = call.out;
    call.out = StandIn(out, is_matmul, tiling.has_value(), commits).value_or(out);
    if (tiling) {
      AddDirectConv(call, *tiling);
    } else {
      AddLibraryCall(call);
    }
    if (call.out != out) AddKernel(command::CopyKernel(call.out, out), commits);
  }

  void AddDirectConv(LibraryCall call, const Tiling& tiling) {
    const Array out = call.out;
    const int64_t parts = Footprint(ConvProblem(call), tiling).parts;
    if (parts > 1) {
      call.out.buffer = NewScratch(kFloat32, parts * out.layout.count());
      call.out.layout.offset = 0;
    }
    Add({.work = call}).work = PrintDirectConv(call, tiling);
    if (parts > 1) AddKernel(SumOfParts(call.out.buffer, parts, out), false);
  }

  void AddLibraryCall(const LibraryCall& call) {
    LibraryCall given = call;
    std::optional<int64_t> workspace_bytes = options_.workspace_for(given);
    if (!workspace_bytes && call.bias) {
      given.bias.reset();
      workspace_bytes = options_.workspace_for(given);
    }
    if (!workspace_bytes) {
      Fail(absl::StrCat("the GPU's library cannot do a ", Name(call.kind), " of ",
                        ToString(call.a.dtype, call.a.shape()), " and ", ToString(call.b.dtype, call.b.shape())));
    }
    Task& task = Add({.work = given});
    task.workspace = NewScratch(kUInt8, *workspace_bytes);
    task.writes.push_back(task.workspace);
    task.work = given;
    if (call.bias != given.bias) AddKernel(BiasKernel(call), false);
  }

  const runtime::Plan& plan_;
  TaskOptions options_;
  TaskList list_;
  int step_ = 0;
  int64_t cursor_ = 0;
};

}  // namespace

TaskList MakeTasks(const runtime::Plan& plan, const TaskOptions& options) { return TaskMaker(plan, options).Make(); }

std::vector<std::string_view> TextsOf(const TaskList& list) {
  std::vector<std::string_view> texts;
  for (const Task& task : list.tasks) {
    if (const auto* source = std::get_if<Source>(&task.work)) texts.push_back(source->text);
  }
  return texts;
}

std::string SourceOfStep(const runtime::Plan& plan, int step, const Target& target) {
  const runtime::Plan alone = {.buffers = plan.buffers, .steps = {plan.steps.at(step)}};
  // As cuDNN does, it leaves a convolution's bias to a kernel.
  const auto workspace_for = [](const LibraryCall& call) {
    return call.bias && call.kind != LibraryCall::Kind::kMatmul ? std::nullopt : std::optional<int64_t>(0);
  };
  const TaskList list = MakeTasks(alone, {.target = target, .workspace_for = workspace_for});
  return absl::StrJoin(TextsOf(list), "\n");
}

void RunSteps(const RunState& state, runtime::Tap* tap, absl::FunctionRef<void(int)> launch,
              absl::FunctionRef<void()> wait) {
  const std::vector<Task>& tasks = state.list.tasks;
  if (tap != nullptr) wait();
  for (int step = 0, task = 0; step < std::ssize(state.plan.steps); ++step) {
    if (tap != nullptr) tap->BeforeStep(state.plan, step, state.bindings);
    if (const auto* collective = std::get_if<runtime::Collective>(&state.plan.steps[step].work)) {
      Communicate(state.plan, *collective, state.bindings);
    }
    // A graph's tasks are not in the order of their steps, but then there is neither a tap nor a collective.
    for (; task < std::ssize(tasks) && tasks[task].step <= step; ++task) launch(task);
    if (tap == nullptr) continue;
    wait();
    tap->AfterStep(state.plan, step, state.bindings);
  }
  if (state.list.waits) wait();
}

Variant VariantFor(const runtime::Plan& plan, const Target& target, const runtime::Bindings& bindings,
                   const runtime::Tap* tap) {
  for (void* argument : bindings.arguments) {
    if (std::bit_cast<uintptr_t>(argument) % kVectorBytes != 0) return Variant::kUnaligned;
  }
  // The host takes part in collectives: it compares the ranks' calls, and keeps the deadline.
  if (std::ranges::any_of(plan.steps, runtime::Communicates)) return Variant::kStepByStep;
  return tap == nullptr && target.specialize && plan.steps.size() >= kMinGraphSteps ? Variant::kGraph
                                                                                    : Variant::kStepByStep;
}

void* RunState::AddressOf(int buffer) const {
  const Buffer& place = list.buffers[buffer];
  return place.place == kScratch ? static_cast<std::byte*>(scratch) + place.position
                                 : runtime::AddressOf(place, bindings);
}

void* RunState::AddressOf(const Array& array) const {
  return static_cast<std::byte*>(AddressOf(array.buffer)) + array.layout.offset * SizeOf(array.dtype);
}

void RunState::FillParameters(const Source& source, std::vector<int64_t>& words) const {
  words.clear();
  for (const auto [kind, value] : source.parameters) {
    switch (kind) {
      case Parameter::Kind::kAddress:
        words.push_back(std::bit_cast<int64_t>(AddressOf(static_cast<int>(value))));
        break;
      case Parameter::Kind::kNumber:
        words.push_back(bindings.numbers[list.buffers[value].position]);
        break;
      case Parameter::Kind::kConstant:
        words.push_back(value);
        break;
      case Parameter::Kind::kFaultFlag:
        words.push_back(std::bit_cast<int64_t>(fault_flag));
        break;
      case Parameter::Kind::kFaultSite:
        words.push_back(FaultSite(plan.origins.at(value)));
        break;
    }
  }
}

}  // namespace nnc::cuda
