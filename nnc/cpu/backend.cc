#include "nnc/cpu/backend.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/cpu/contraction/methods.h"
#include "nnc/cpu/contraction/onednn.h"
#include "nnc/cpu/executor.h"
#include "nnc/cpu/jit/jit.h"

namespace nnc::cpu {
namespace {

// A chunk this size stays in the second-level cache beside what it was computed from.
constexpr int64_t kChunkPoints = 16384;
// Keeps the partial results small beside what they sum.
constexpr int64_t kMinChunkTerms = 64;
constexpr int64_t kMaxChunks = 1024;
// A few such slices, and a contraction's scratch, fit the second-level cache.
constexpr int64_t kTileBytes = 64 << 10;

void AppendSource(const runtime::Plan& plan, const runtime::Step& step, const JitOptions& options, std::string& text) {
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", "; ", Describe(plan, step), ", on the buffers b",
                    absl::StrJoin(BuffersOf(*kernel), " b"), "\n", PrintIr(*kernel, options));
  } else if (const auto* loop = std::get_if<runtime::TileLoop>(&step.work)) {
    for (const runtime::Step& inner : loop->body) AppendSource(plan, inner, options, text);
  }
}

class CpuBackend final : public runtime::HostBackend {
 public:
  Device device() const override { return Device::Cpu(); }

  bool Supports(const command::LibraryCall& call) const override {
    return SuitsMicrokernels(call) || OneDnnSupports(call);
  }

  // Where the outermost axis is reduced, threads could only share the work by columns, and each would pull in all the
  // memory. Chunks let them read what they wrote, and let the reduction join a tile loop.
  int64_t ReductionChunks(const kernel::Kernel& kernel, const runtime::PlanOptions& options) const override {
    if (kernel.axes.empty() || (!kernel.axes[0].inner && kernel.axes[0].extent >= options.threads)) return 1;
    const int64_t chunks =
        std::min({PointCount(kernel) / kChunkPoints, InnerCount(kernel) / kMinChunkTerms, kMaxChunks});
    return chunks >= 4 ? chunks : 1;
  }

  int64_t TileBytes() const override { return kTileBytes; }
  int64_t MinTileSize(const command::LibraryCall& call) const override { return cpu::MinTileSize(call); }

  std::unique_ptr<runtime::Executable> Prepare(std::shared_ptr<const runtime::Plan> plan,
                                               const runtime::PlanOptions& options) override {
    return MakeExecutor(std::move(plan), options);
  }

  std::string GeneratedSource(const runtime::Plan& plan, int step, const runtime::PlanOptions& options) const override {
    std::string text;
    AppendSource(plan, plan.steps.at(step), {.specialize = options.specialize}, text);
    return text;
  }
};

}  // namespace

runtime::Backend& GetBackend() {
  // Never destroyed, so that tensors in static objects can still be freed.
  static auto* const backend = new CpuBackend();
  return *backend;
}

}  // namespace nnc::cpu
