// f32 convolutions with few channels, as kernels of our own. Without TF32, cuDNN turns these into matrix products whose
// tiles are mostly empty. Here a block keeps its patch of the image in shared memory, and a thread slides along a row.

#ifndef NNC_CUDA_CONV_DIRECT_H_
#define NNC_CUDA_CONV_DIRECT_H_

#include <optional>

#include "nnc/command/library_call.h"
#include "nnc/cuda/codegen/printer.h"
#include "nnc/cuda/conv/tiling.h"

namespace nnc::cuda {

// Nothing if the call is better left to cuDNN.
std::optional<Tiling> ChooseDirectConv(const command::LibraryCall& call, const Target& target);

// All arrays but the bias start at multiples of kVectorBytes. It writes Footprint::parts arrays like `call.out`, one
// after another, whose sum is the result.
Source PrintDirectConv(const command::LibraryCall& call, const Tiling& tiling);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CONV_DIRECT_H_
