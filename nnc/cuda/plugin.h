// What the CUDA back end's shared object offers to the rest of nnc. Both sides come from one build.

#ifndef NNC_CUDA_PLUGIN_H_
#define NNC_CUDA_PLUGIN_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>

#include "nnc/runtime/backend.h"

namespace nnc::cuda {

// Collectives among some of this process's GPUs. Each sums or copies in place, in one buffer on each GPU, after the
// work that is queued there, and returns when it is done. After a failure or a missed deadline all later calls fail.
class Communicator {
 public:
  struct Buffers {
    std::span<void* const> addresses;
    int64_t count = 0;
    DType dtype = kFloat32;
  };

  virtual ~Communicator() = default;
  virtual void AllReduce(const Buffers& buffers) = 0;
  virtual void Reduce(const Buffers& buffers, int root) = 0;
  virtual void Broadcast(const Buffers& buffers, int root) = 0;
};

class Plugin {
 public:
  // At least 1. Fails with the cause if there is no driver or no GPU.
  virtual int DeviceCount() = 0;
  virtual runtime::Backend& BackendFor(int index) = 0;
  virtual std::unique_ptr<Communicator> Connect(std::span<const Device> devices, std::chrono::milliseconds timeout) = 0;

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
