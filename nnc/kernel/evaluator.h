// Runs a kernel one scalar at a time: the oracle for every back end.

#ifndef NNC_KERNEL_EVALUATOR_H_
#define NNC_KERNEL_EVALUATOR_H_

#include <optional>
#include <span>

#include "nnc/kernel/kernel.h"

namespace nnc::kernel {

// `buffers` is indexed by Instruction::buffer. Returns the first failed index check, if any.
std::optional<Fault> Evaluate(const Kernel& kernel, std::span<void* const> buffers);

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_EVALUATOR_H_
