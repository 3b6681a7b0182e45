// Joins small, independent kernels into one launch each.

#ifndef NNC_CUDA_PLANNING_BUNDLING_H_
#define NNC_CUDA_PLANNING_BUNDLING_H_

#include "nnc/cuda/planning/tasks.h"

namespace nnc::cuda {

// Reorders the tasks as their dependencies allow, so afterwards they no longer go step by step.
void BundleSmallKernels(TaskList& list, const Target& target);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_BUNDLING_H_
