// Rewrites of a kernel's iteration space that leave its results as they are.

#ifndef NNC_KERNEL_AXES_H_
#define NNC_KERNEL_AXES_H_

#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::kernel {

// Splits an axis in two. The second, at `axis` + 1, has the extent `minor`, which must divide the old one.
void SplitAxis(Kernel& kernel, int axis, int64_t minor);

// Axis i becomes the old axis order[i]. An entry of -1 makes a new axis of extent 1.
void ReorderAxes(Kernel& kernel, const std::vector<int>& order);

// Drops axes of extent 1, orders the others as they lie in memory and joins those that every map steps through evenly.
void SimplifyAxes(Kernel& kernel);

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_AXES_H_
