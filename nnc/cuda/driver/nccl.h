// Collectives among GPUs, by NCCL.

#ifndef NNC_CUDA_DRIVER_NCCL_H_
#define NNC_CUDA_DRIVER_NCCL_H_

#include <memory>

#include "nnc/cuda/driver/gpu.h"
#include "nnc/cuda/plugin.h"

namespace nnc::cuda {

Link::Id NewNcclId();
std::unique_ptr<Link> ConnectNccl(Gpu& gpu, const Link::Id& id, int rank, int size);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_NCCL_H_
