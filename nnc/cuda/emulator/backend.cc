// A stand-in for the CUDA back end that needs no GPU: name its shared object in NNC_CUDA_BACKEND. It makes the same
// tasks, runs the generated source on the host, and reports a bad index as late as a GPU does. Settings:
//
//   NNC_EMULATOR_MULTIPROCESSORS=N  The GPU's size. By default 1, for which small tests get the code of large ones.
//   NNC_EMULATOR_GPUS=N             How many there are. By default 1.
//   NNC_EMULATOR_NVRTC=1            Also compiles each kernel for sm_80 and sm_90.
//   NNC_EMULATOR_DRY=1              Runs nothing.

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/host_pool.h"
#include "nnc/cuda/emulator/libraries.h"
#include "nnc/cuda/emulator/link.h"
#include "nnc/cuda/emulator/player.h"
#include "nnc/cuda/planning/dependencies.h"
#include "nnc/cuda/planning/faults.h"
#include "nnc/cuda/planning/parallel.h"
#include "nnc/cuda/planning/policy.h"
#include "nnc/cuda/plugin.h"
#ifdef NNC_HAS_CUDA_TOOLKIT
#include "nnc/cuda/driver/nvrtc.h"
#endif

namespace nnc::cuda {
namespace {

using command::LibraryCall;

int Setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : static_cast<int>(std::strtol(value, nullptr, 10));
}

Target TargetFor(const runtime::PlanOptions& options) {
  return {.multiprocessors = Setting("NNC_EMULATOR_MULTIPROCESSORS", 1), .specialize = options.specialize};
}

bool IsDry() { return Setting("NNC_EMULATOR_DRY", 0) != 0; }

std::mutex player_mutex;
thread_local FaultReport fault_report;
thread_local FaultFlag fault_flag{.report = &fault_report};

void ThrowAnyFault() {
  if (std::exchange(fault_flag.raised, 0) != 0) FailWith(fault_report);
}

void CompileForGpus([[maybe_unused]] const std::vector<std::string_view>& texts) {
#ifdef NNC_HAS_CUDA_TOOLKIT
  static auto& seen = *new std::set<std::string>;
  std::set<std::string> unseen(texts.begin(), texts.end());
  std::erase_if(unseen, [](const std::string& text) { return seen.contains(text); });
  const std::vector<std::string_view> fresh(unseen.begin(), unseen.end());
  InParallel(2 * fresh.size(), [&](size_t i) { NNC_CHECK(!CompileCubin(fresh[i / 2], i % 2 == 0 ? 80 : 90).empty()); });
  seen.merge(unseen);
#else
  Fail("the emulator was built without a CUDA toolkit");
#endif
}

// Always the last task that is ready, which is as far from the plan's order as the dependencies allow.
std::vector<int> ContraryOrder(const TaskList& list) {
  const std::vector<std::vector<int>> dependencies = Dependencies(list);
  std::vector<bool> done(dependencies.size());
  std::vector<int> order;
  while (order.size() < done.size()) {
    int task = static_cast<int>(done.size()) - 1;
    while (done[task] || !std::ranges::all_of(dependencies[task], [&](int earlier) { return done[earlier]; })) --task;
    done[task] = true;
    order.push_back(task);
  }
  return order;
}

class EmulatedPlan : public runtime::Executable {
 public:
  EmulatedPlan(std::shared_ptr<const runtime::Plan> plan, const Target& target)
      : plan_(std::move(plan)), target_(target) {}

  size_t workspace_bytes() const override { return plan_->arena_bytes; }

  void Run(const runtime::Bindings& bindings, runtime::Tap* tap) override {
    const Variant variant = VariantFor(*plan_, target_, bindings, tap);
    const TaskList& list = Tasks(variant);
    if (IsDry()) return;
    std::vector<std::byte, PoolAllocator<std::byte>> scratch(list.scratch_bytes, std::byte{0xFF});
    const RunState state{*plan_, list, bindings, scratch.data(), &fault_flag};
    if (variant == Variant::kGraph) {
      for (const int task : ContraryOrder(list)) RunTask(list.tasks[task], state);
      return;
    }
    RunSteps(state, tap, [&](int task) { RunTask(list.tasks[task], state); }, ThrowAnyFault);
  }

 private:
  const TaskList& Tasks(Variant variant) {
    std::optional<TaskList>& list = lists_[static_cast<int>(variant)];
    if (list) return *list;
    const auto workspace_for = [](const LibraryCall& call) {
      return call.bias && call.kind != LibraryCall::Kind::kMatmul ? std::nullopt : std::optional(0);
    };
    TaskList made = MakeTasks(*plan_, {.target = target_, .variant = variant, .workspace_for = workspace_for});
    const std::scoped_lock lock(player_mutex);
    if (Setting("NNC_EMULATOR_NVRTC", 0) != 0) CompileForGpus(TextsOf(made));
    if (!IsDry()) CompileForHost(TextsOf(made));
    return list.emplace(std::move(made));
  }

  static void RunTask(const Task& task, const RunState& state) {
    if (const auto* call = std::get_if<LibraryCall>(&task.work)) return EmulateCall(*call, state);
    std::vector<int64_t> words;
    state.FillParameters(std::get<Source>(task.work), words);
    const std::scoped_lock lock(player_mutex);
    Play(std::get<Source>(task.work), words);
  }

  std::shared_ptr<const runtime::Plan> plan_;
  Target target_;
  std::array<std::optional<TaskList>, kVariantCount> lists_;
};

class EmulatedGpu final : public runtime::Backend {
 public:
  explicit EmulatedGpu(int index) : index_(index) {}

  Device device() const override { return Device::Cuda(index_); }

  void* Allocate(size_t bytes) override {
    void* block = AllocateHost(bytes);
    const std::scoped_lock lock(player_mutex);
    blocks_[static_cast<std::byte*>(block)] = bytes;
    return block;
  }
  void Free(void* block, size_t bytes) override {
    const std::scoped_lock lock(player_mutex);
    blocks_.erase(static_cast<std::byte*>(block));
    FreeHost(block, bytes);
  }
  void Copy(void* to, const void* from, size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
    if (bytes > 0 && !IsOnDevice(to)) Wait();
  }
  void Wait() override { ThrowAnyFault(); }

  bool Supports(const LibraryCall& call) const override { return SuitsLibrary(call, 90); }
  int64_t ReductionChunks(const kernel::Kernel& kernel, const runtime::PlanOptions& options) const override {
    return cuda::ReductionChunks(kernel, TargetFor(options));
  }
  std::unique_ptr<runtime::Executable> Prepare(std::shared_ptr<const runtime::Plan> plan,
                                               const runtime::PlanOptions& options) override {
    return std::make_unique<EmulatedPlan>(std::move(plan), TargetFor(options));
  }
  std::string GeneratedSource(const runtime::Plan& plan, int step, const runtime::PlanOptions& options) const override {
    return SourceOfStep(plan, step, TargetFor(options));
  }

 private:
  bool IsOnDevice(void* address) {
    const std::scoped_lock lock(player_mutex);
    const auto after = blocks_.upper_bound(static_cast<std::byte*>(address));
    return after != blocks_.begin() && address < std::prev(after)->first + std::prev(after)->second;
  }

  int index_;
  std::map<std::byte*, size_t> blocks_;
};

class Emulator final : public Plugin {
 public:
  Emulator() {
    for (int index = 0; index < Setting("NNC_EMULATOR_GPUS", 1); ++index) gpus_.emplace_back(index);
  }

  int DeviceCount() override { return static_cast<int>(gpus_.size()); }
  runtime::Backend& BackendFor(int index) override {
    if (index >= DeviceCount()) {
      Fail(absl::StrCat("there is no device cuda:", index, ": the last is cuda:", DeviceCount() - 1));
    }
    return gpus_[index];
  }
  std::shared_ptr<void> AllocatePinned(int index, size_t bytes) override {
    BackendFor(index);
    return {AllocateHost(bytes), [bytes](void* block) { FreeHost(block, bytes); }};
  }
  Link::Id NewLinkId() override { return NewEmulatedLinkId(); }
  std::unique_ptr<Link> Connect(int /*index*/, const Link::Id& id, int rank, int size) override {
    return ConnectEmulated(id, rank, size);
  }

 private:
  std::vector<EmulatedGpu> gpus_;
};

}  // namespace
}  // namespace nnc::cuda

nnc::cuda::Plugin* NncCudaPlugin() {
  static auto* const emulator = new nnc::cuda::Emulator;
  return emulator;
}
