// A stand-in for NCCL among the emulated GPUs of one process.

#ifndef NNC_CUDA_EMULATOR_LINK_H_
#define NNC_CUDA_EMULATOR_LINK_H_

#include <memory>

#include "nnc/cuda/plugin.h"

namespace nnc::cuda {

Link::Id NewEmulatedLinkId();
// Its collectives run as late as they may: when a rank asks whether they are done.
std::unique_ptr<Link> ConnectEmulated(const Link::Id& id, int rank, int size);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_EMULATOR_LINK_H_
