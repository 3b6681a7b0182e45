// A rough model of a kernel's running time, for choosing between two ways to compute the same.

#ifndef NNC_COMPILER_COST_H_
#define NNC_COMPILER_COST_H_

#include "nnc/kernel/kernel.h"

namespace nnc::compiler {

// In arithmetic instructions on one element.
double EstimateCost(const kernel::Kernel& kernel);

// Whether the access is contiguous along some axis of the kernel, but not along the one that is vectorised.
bool IsTransposed(const kernel::Kernel& kernel, const kernel::Instruction& access);

// Whether the kernel is small and plain enough for a back end to transpose whole blocks of its loads in registers.
bool CanTransposeInBlocks(const kernel::Kernel& kernel);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_COST_H_
