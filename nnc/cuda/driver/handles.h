// Owners of the driver's objects.

#ifndef NNC_CUDA_DRIVER_HANDLES_H_
#define NNC_CUDA_DRIVER_HANDLES_H_

#include <cuda.h>

#include <bit>
#include <memory>
#include <type_traits>

#include "nnc/cuda/driver/libraries.h"

namespace nnc::cuda {

// Ignores failures: at exit the driver may have gone first.
struct Destroy {
  void operator()(CUstream stream) const { NNC_CUDA_FUNCTION(cuStreamDestroy)(stream); }
  void operator()(CUevent event) const { NNC_CUDA_FUNCTION(cuEventDestroy)(event); }
  void operator()(CUgraph graph) const { NNC_CUDA_FUNCTION(cuGraphDestroy)(graph); }
  void operator()(CUgraphExec graph) const { NNC_CUDA_FUNCTION(cuGraphExecDestroy)(graph); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

inline Owned<CUstream> NewStream() {
  CUstream stream = nullptr;
  NNC_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return Owned<CUstream>(stream);
}

inline Owned<CUevent> NewEvent(CUevent_flags flags = CU_EVENT_DISABLE_TIMING) {
  CUevent event = nullptr;
  NNC_CUDA(cuEventCreate, &event, flags);
  return Owned<CUevent>(event);
}

inline CUdeviceptr OnGpu(const void* address) { return std::bit_cast<CUdeviceptr>(address); }

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_HANDLES_H_
