// Pooling of images [N, C, H, W] or [C, H, W]. Results lie in memory like their input.
//
//   Tensor halved = functional::MaxPool2d(images, 2);
//   Tensor features = functional::AdaptiveAvgPool2d(halved, 1).Flatten(1);

#ifndef NNC_OPS_POOLING_H_
#define NNC_OPS_POOLING_H_

#include <optional>

#include "nnc/dynamic/tensor.h"
#include "nnc/ops/size_2d.h"

namespace nnc::functional {

struct MaxPool2dOptions {
  std::optional<Size2d> stride;  // By default, the window's size.
  Size2d padding = 0;            // At most half the window.
  bool ceil_mode = false;        // Whether a last window may reach beyond the padding.
};

// NaN beats every number. The gradient goes to the first of a tie.
Tensor MaxPool2d(const Operand& x, Size2d window, const MaxPool2dOptions& options = {});

struct AvgPool2dOptions {
  std::optional<Size2d> stride;
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;  // Whether padding counts in the divisor.
};

Tensor AvgPool2d(const Operand& x, Size2d window, const AvgPool2dOptions& options = {});

// Averages over windows that are chosen to give a result of this size.
Tensor AdaptiveAvgPool2d(const Operand& x, Size2d size);

}  // namespace nnc::functional

#endif  // NNC_OPS_POOLING_H_
