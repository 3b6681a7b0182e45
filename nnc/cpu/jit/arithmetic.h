// The arithmetic of the kernel IR on scalars and vectors: the twin of kernel::Compute.

#ifndef NNC_CPU_JIT_ARITHMETIC_H_
#define NNC_CPU_JIT_ARITHMETIC_H_

#include <array>

#include "nnc/cpu/jit/ir.h"
#include "nnc/kernel/kernel.h"

namespace nnc::cpu::jit {

// For a minimum or a maximum, the second argument has the shorter latency.
Value Compute(kernel::Op op, DType dtype, const std::array<Value, 3>& args);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_ARITHMETIC_H_
