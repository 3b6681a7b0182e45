// What the CUDA back end's shared object offers to the rest of nnc. Both sides come from one build.

#ifndef NNC_CUDA_PLUGIN_H_
#define NNC_CUDA_PLUGIN_H_

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "nnc/runtime/backend.h"
#include "nnc/runtime/channel.h"

namespace nnc::cuda {

// One rank's end of NCCL. No method waits for another rank, so that every wait is the caller's and has a deadline.
class Link {
 public:
  // The same on all ranks that belong together.
  using Id = std::array<std::byte, 128>;

  // Aborts what is under way. The GPU's later work comes after that.
  virtual ~Link() = default;

  // Whether it has finished connecting, and queueing the last bucket. The other methods need that.
  virtual bool IsReady() = 0;
  // In place, after the work that the GPU has been given so far and beside what it is given next.
  virtual void Launch(const runtime::CollectiveCall& call, std::span<const runtime::Segment> bucket) = 0;
  // Whether all that was launched has ended.
  virtual bool IsDone() = 0;
};

class Plugin {
 public:
  // At least 1. Fails with the cause if there is no driver or no GPU.
  virtual int DeviceCount() = 0;
  virtual runtime::Backend& BackendFor(int index) = 0;
  // Page-locked for all GPUs, through the context of this one.
  virtual std::shared_ptr<void> AllocatePinned(int index, size_t bytes) = 0;
  virtual Link::Id NewLinkId() = 0;
  // Each rank calls it on a thread of its own, for a GPU of its own.
  virtual std::unique_ptr<Link> Connect(int index, const Link::Id& id, int rank, int size) = 0;

 protected:
  ~Plugin() = default;
};

// Loads the shared object on first use: $NNC_CUDA_BACKEND, or libnnc_cuda.so from beside the program. Fails with the
// cause if that cannot be done.
Plugin& LoadPlugin();

}  // namespace nnc::cuda

// The shared object's one symbol.
extern "C" nnc::cuda::Plugin* NncCudaPlugin();

#endif  // NNC_CUDA_PLUGIN_H_
