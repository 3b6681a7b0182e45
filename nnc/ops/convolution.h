// Convolution.
//
//   Tensor y = functional::Conv2d(images, weight, bias, {.stride = 2, .padding = 1});

#ifndef NNC_OPS_CONVOLUTION_H_
#define NNC_OPS_CONVOLUTION_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"
#include "nnc/ops/size_2d.h"

namespace nnc::functional {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
};

// x is [N, C, H, W] or [C, H, W], weight [O, C / groups, H, W], and bias [O] if there is one. The result lies in memory
// with its channels last, as do the gradients of x and weight; operands that lie so already are not copied.
Tensor Conv2d(const Operand& x, const Operand& weight, const Tensor& bias = {}, const Conv2dOptions& options = {});

}  // namespace nnc::functional

#endif  // NNC_OPS_CONVOLUTION_H_
