// What the printer needs to know about each instruction of a kernel.

#ifndef NNC_CUDA_CODEGEN_ANALYSIS_H_
#define NNC_CUDA_CODEGEN_ANALYSIS_H_

#include <cstdint>
#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::cuda {

// Bit i stands for axis i.
using AxisSet = uint64_t;

AxisSet InnerAxes(const kernel::Kernel& kernel);

// For each instruction, the axes along which it varies.
std::vector<AxisSet> VaryingAxes(const kernel::Kernel& kernel);

// For each instruction, whether it is an i64 that certainly fits in 32 bits, as do its arguments. A GPU emulates 64-bit
// arithmetic, and most of it only computes positions in windows.
std::vector<bool> NarrowIntegers(const kernel::Kernel& kernel);

// Whether some count of points or some map's value does not fit in 32 bits, with room for a block beyond the end.
bool NeedsWideIndices(const kernel::Kernel& kernel);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CODEGEN_ANALYSIS_H_
