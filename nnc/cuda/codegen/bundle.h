// Several independent kernels as one launch, each on blocks of its own. A step has hundreds of tiny ones, mostly the
// optimiser's, and each costs a graph more than its work does.

#ifndef NNC_CUDA_CODEGEN_BUNDLE_H_
#define NNC_CUDA_CODEGEN_BUNDLE_H_

#include <span>

#include "nnc/cuda/codegen/printer.h"

namespace nnc::cuda {

// Whether they all have a body, and together stay within what one launch may have.
bool CanBundle(std::span<const Source* const> members);

// Members with the same body share their code.
Source Bundle(std::span<const Source* const> members);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CODEGEN_BUNDLE_H_
