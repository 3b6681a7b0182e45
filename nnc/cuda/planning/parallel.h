// Runs slow, independent jobs, such as compilations, on the calling thread's share of the cores.

#ifndef NNC_CUDA_PLANNING_PARALLEL_H_
#define NNC_CUDA_PLANNING_PARALLEL_H_

#include <cstddef>
#include <functional>

namespace nnc::cuda {

// Throws what a job threw, once all have ended.
void InParallel(size_t count, const std::function<void(size_t)>& job);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_PARALLEL_H_
