// Which contractions go to NVIDIA's libraries. The others become generated kernels, on the GPU all the same.

#ifndef NNC_CUDA_PLANNING_POLICY_H_
#define NNC_CUDA_PLANNING_POLICY_H_

#include "nnc/command/library_call.h"

namespace nnc::cuda {

bool SuitsLibrary(const command::LibraryCall& call, int architecture);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_POLICY_H_
