// Which tasks must wait for which, so that all others may run at once.

#ifndef NNC_CUDA_PLANNING_DEPENDENCIES_H_
#define NNC_CUDA_PLANNING_DEPENDENCIES_H_

#include <vector>

#include "nnc/cuda/planning/tasks.h"

namespace nnc::cuda {

// For each task, the earlier ones that it must follow, without those that are implied. Two tasks are ordered if one
// writes memory that the other touches, whether as the same buffer or as another in its place, or if one checks indices
// and the other commits.
std::vector<std::vector<int>> Dependencies(const TaskList& list);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_DEPENDENCIES_H_
