// Collectives among one process's GPUs, by NCCL.

#ifndef NNC_CUDA_DRIVER_NCCL_H_
#define NNC_CUDA_DRIVER_NCCL_H_

#include <chrono>
#include <memory>
#include <span>

#include "nnc/cuda/plugin.h"

namespace nnc::cuda {

// The devices must differ. The timeout applies to connecting and to each collective.
std::unique_ptr<Communicator> ConnectNccl(std::span<const Device> devices, std::chrono::milliseconds timeout);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_NCCL_H_
