// The back end of Device::Cuda(), and the entry to the shared object.

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "nnc/cuda/conv/direct.h"
#include "nnc/cuda/driver/nccl.h"
#include "nnc/cuda/driver/program.h"
#include "nnc/cuda/planning/policy.h"
#include "nnc/cuda/plugin.h"

namespace nnc::cuda {
namespace {

class GpuPlan : public runtime::Executable {
 public:
  GpuPlan(Gpu& gpu, Routines& routines, std::shared_ptr<const runtime::Plan> plan, const Target& target)
      : gpu_(gpu), routines_(routines), plan_(std::move(plan)), target_(target) {}

  size_t workspace_bytes() const override { return plan_->arena_bytes; }

  void Run(const runtime::Bindings& bindings, runtime::Tap* tap) override {
    const Gpu::Current current(gpu_);
    const Variant variant = VariantFor(*plan_, target_, bindings, tap);
    std::unique_ptr<Program>& program = programs_[static_cast<int>(variant)];
    // A first run goes launch by launch: the libraries load their code then, and many plans never have a second.
    const bool replays = variant == Variant::kGraph && program != nullptr;
    if (program == nullptr || (replays && program->NoteMovedArguments(bindings, moving_arguments_))) {
      program = std::make_unique<Program>(gpu_, routines_, *plan_, TaskOptions{target_, variant, moving_arguments_});
    }
    return replays ? program->Replay(bindings) : program->Launch(bindings, tap);
  }

 private:
  Gpu& gpu_;
  Routines& routines_;
  std::shared_ptr<const runtime::Plan> plan_;
  Target target_;
  std::array<std::unique_ptr<Program>, kVariantCount> programs_;
  std::set<int64_t> moving_arguments_;
};

class GpuBackend : public runtime::Backend {
 public:
  explicit GpuBackend(Gpu& gpu) : gpu_(gpu), routines_(gpu) {}

  Device device() const override { return Device::Cuda(gpu_.index()); }

  void* Allocate(size_t bytes) override { return gpu_.Allocate(bytes); }
  void Free(void* block, size_t bytes) override { gpu_.Free(block, bytes); }
  void Copy(void* to, const void* from, size_t bytes) override { gpu_.Copy(to, from, bytes); }
  void Wait() override { gpu_.Wait(); }

  bool Supports(const command::LibraryCall& call) const override {
    if (!SuitsLibrary(call, gpu_.architecture())) return false;
    // A program that only has direct convolutions never loads cuDNN.
    if (call.kind == command::LibraryCall::Kind::kMatmul || ChooseDirectConv(call, TargetFor({}))) {
      return true;
    }
    command::LibraryCall without_bias = call;
    without_bias.bias.reset();
    return routines_.Find(without_bias) != nullptr;
  }

  int64_t ReductionChunks(const kernel::Kernel& kernel, const runtime::PlanOptions& options) const override {
    return cuda::ReductionChunks(kernel, TargetFor(options));
  }

  std::unique_ptr<runtime::Executable> Prepare(std::shared_ptr<const runtime::Plan> plan,
                                               const runtime::PlanOptions& options) override {
    return std::make_unique<GpuPlan>(gpu_, routines_, std::move(plan), TargetFor(options));
  }

  std::string GeneratedSource(const runtime::Plan& plan, int step, const runtime::PlanOptions& options) const override {
    return SourceOfStep(plan, step, TargetFor(options));
  }

 private:
  Target TargetFor(const runtime::PlanOptions& options) const {
    return {gpu_.architecture(), gpu_.multiprocessors(), options.specialize};
  }

  Gpu& gpu_;
  mutable Routines routines_;
};

class GpuPlugin final : public Plugin {
 public:
  int DeviceCount() override { return Gpu::Count(); }

  runtime::Backend& BackendFor(int index) override {
    Gpu& gpu = Gpu::Get(index);
    const std::scoped_lock lock(mutex_);
    return backends_.try_emplace(index, gpu).first->second;
  }

  std::shared_ptr<void> AllocatePinned(int index, size_t bytes) override {
    Gpu& gpu = Gpu::Get(index);
    const Gpu::Current current(gpu);
    void* block = nullptr;
    NNC_CUDA(cuMemHostAlloc, &block, bytes, CU_MEMHOSTALLOC_PORTABLE);
    // Every copy has finished with the host's side when it returns, so nothing can still be using the block.
    return {block, [&gpu](void* unused) {
              const Gpu::Current again(gpu);
              NNC_CUDA_FUNCTION(cuMemFreeHost)(unused);
            }};
  }

  Link::Id NewLinkId() override { return NewNcclId(); }

  std::unique_ptr<Link> Connect(int index, const Link::Id& id, int rank, int size) override {
    return ConnectNccl(Gpu::Get(index), id, rank, size);
  }

 private:
  std::mutex mutex_;
  std::map<int, GpuBackend> backends_;
};

}  // namespace
}  // namespace nnc::cuda

nnc::cuda::Plugin* NncCudaPlugin() {
  static auto* const plugin = new nnc::cuda::GpuPlugin;
  return plugin;
}
