// A kernel reports a failed index check long after its launch has returned, by a number that stands for the op and the
// line that it was launched for.

#ifndef NNC_CUDA_PLANNING_FAULTS_H_
#define NNC_CUDA_PLANNING_FAULTS_H_

#include <cstdint>

#include "nnc/cuda/codegen/prelude.h"
#include "nnc/runtime/plan.h"

namespace nnc::cuda {

// Never 0. An origin without a line takes the current CallSite's.
int64_t FaultSite(const runtime::Origin& origin);

[[noreturn]] void FailWith(const FaultReport& report);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_FAULTS_H_
