// What a device must supply: memory, its library calls and a way to run a plan. Fusion, ordering and memory planning
// are the compiler's, and shared.

#ifndef NNC_RUNTIME_BACKEND_H_
#define NNC_RUNTIME_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nnc/core/device.h"
#include "nnc/runtime/plan.h"

namespace nnc::runtime {

// The memory for one run of a plan.
struct Bindings {
  std::span<void* const> arguments;
  // On the host, as Number::bits().
  std::span<const int64_t> numbers;
  // Executable::workspace_bytes(), aligned as Allocate does. It starts with the arena. Nothing in it need last
  // between runs.
  void* workspace = nullptr;
  // The constant buffers and the workspace are as this executable's last run left them, so what it packed still holds.
  bool constants_unchanged = false;
};

// Where a buffer other than a tile's starts.
void* AddressOf(const Buffer& buffer, const Bindings& bindings);

// Watches a run, step by step. A tapped run waits for each step, so a tap may time it or read its buffers.
class Tap {
 public:
  virtual ~Tap() = default;
  virtual void BeforeStep(const Plan& plan, int step, const Bindings& bindings) = 0;
  virtual void AfterStep(const Plan& plan, int step, const Bindings& bindings) = 0;
};

// A plan with its code generated and its library calls prepared. One thread uses it at a time.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual size_t workspace_bytes() const = 0;
  // Allocates nothing. A failed index check is thrown by FailWith, before any step has committed. A GPU runs
  // behind the host, so there the next Wait or Copy to the host throws it, and until then nothing commits.
  virtual void Run(const Bindings& bindings, Tap* tap) = 0;
};

struct PlanOptions {
  int threads = 1;
  // Whether sizes and strides become part of the code. An eager op's do not, so that a new shape compiles nothing.
  bool specialize = true;

  friend bool operator==(const PlanOptions&, const PlanOptions&) = default;
};

// Any number of threads may use one at once.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Device device() const = 0;

  // Cheap in a steady loop. Fails with an Error if memory has run out.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* block, size_t bytes) = 0;
  // Each side is on this device or on the host. Ordered with the calling thread's plans; when it returns, the host's
  // side is complete or free to change.
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
  // Returns once the calling thread's plans have finished.
  virtual void Wait() {}

  // False for the reference, which runs the kernels as they were lowered.
  virtual bool WantsFusion() const { return true; }
  // Judges by dtype, shapes and geometry: the layouts may still change.
  virtual bool Supports(const command::LibraryCall& call) const = 0;
  // Into about how many chunks to cut a reduction's inner axes, to be reduced in parallel. 1 leaves it whole.
  virtual int64_t ReductionChunks(const kernel::Kernel& kernel, const PlanOptions& options) const = 0;
  // The bytes that one buffer's part of a tile should stay within, or 0 for no tile loops.
  virtual int64_t TileBytes() const { return 0; }
  // The fewest images, or rows of a matrix, that are worth a tile of a TileLoop; 0 if the call must stay whole.
  virtual int64_t MinTileSize(const command::LibraryCall& /*call*/) const { return 0; }

  virtual std::unique_ptr<Executable> Prepare(std::shared_ptr<const Plan> plan, const PlanOptions& options) = 0;
  // For people: the code that Prepare generates for a step's kernels, or nothing if it generates none.
  virtual std::string GeneratedSource(const Plan& /*plan*/, int /*step*/, const PlanOptions& /*options*/) const {
    return {};
  }
};

// The memory of a back end that runs on the host.
class HostBackend : public Backend {
 public:
  void* Allocate(size_t bytes) final;
  void Free(void* block, size_t bytes) final;
  void Copy(void* to, const void* from, size_t bytes) final;
};

}  // namespace nnc::runtime

#endif  // NNC_RUNTIME_BACKEND_H_
