// NVIDIA GPUs. Tensors get there by their device, and no model needs to change:
//
//   nnc::OnDevice on_gpu(nnc::cuda::DeviceCount() > 0 ? nnc::Device::Cuda() : nnc::Device::Cpu());
//
// A GPU runs behind the host, and reading a tensor waits for it. An index that is out of range in a compiled function
// is reported by the next wait. Until then, that thread's compiled functions change no variable.

#ifndef NNC_CUDA_DEVICES_H_
#define NNC_CUDA_DEVICES_H_

#include <cstddef>
#include <memory>
#include <span>

#include "nnc/core/device.h"
#include "nnc/core/error.h"

namespace nnc::cuda {

// 0 if there is no GPU, no driver or no back end. Using Device::Cuda() then says which.
int DeviceCount();

// Returns once the device has done all that was asked of it. Call it before other CUDA code uses Tensor::data().
void Wait(Device device = DefaultDevice(), Location where = Location::current());

// Uninitialised host memory that every GPU can copy from and to directly, with no staging. It is slow to make and to
// free, and cannot be swapped out, so keep a few such buffers and reuse them.
//
//   nnc::cuda::PinnedMemory memory(64 * 784 * sizeof(float));
//   Tensor batch = nnc::BorrowBytes(memory.bytes(), {64, 784}, {nnc::kFloat32, nnc::Device::Cpu()});
class PinnedMemory {
 public:
  // Fails if there is no such GPU, or too little memory.
  explicit PinnedMemory(size_t bytes, Device gpu = Device::Cuda(), Location where = Location::current());

  // Copies of this object share them.
  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(block_.get()), block_ ? size_ : 0}; }

 private:
  std::shared_ptr<void> block_;
  size_t size_;
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DEVICES_H_
