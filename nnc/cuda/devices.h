// NVIDIA GPUs. Tensors get there by their device, and no model needs to change:
//
//   nnc::OnDevice on_gpu(nnc::cuda::DeviceCount() > 0 ? nnc::Device::Cuda() : nnc::Device::Cpu());
//
// A GPU runs behind the host, and reading a tensor waits for it. An index that is out of range in a compiled function
// is reported by the next wait. Until then, that thread's compiled functions change no variable.

#ifndef NNC_CUDA_DEVICES_H_
#define NNC_CUDA_DEVICES_H_

#include "nnc/core/device.h"
#include "nnc/core/error.h"

namespace nnc::cuda {

// 0 if there is no GPU, no driver or no back end. Using Device::Cuda() then says which.
int DeviceCount();

// Returns once the device has done all that was asked of it. Call it before other CUDA code uses Tensor::data().
void Wait(Device device = DefaultDevice(), Location where = Location::current());

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DEVICES_H_
