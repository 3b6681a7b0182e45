// What cuBLASLt and cuDNN compute from their descriptors, by their documentation, as plain loops.

#ifndef NNC_CUDA_EMULATOR_LIBRARIES_H_
#define NNC_CUDA_EMULATOR_LIBRARIES_H_

#include "nnc/cuda/planning/tasks.h"

namespace nnc::cuda {

// Aborts where a library would refuse: on a short leading dimension, or an operand that is less aligned than declared.
void EmulateCall(const command::LibraryCall& call, const RunState& state);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_EMULATOR_LIBRARIES_H_
