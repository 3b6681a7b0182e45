// Element-wise comparisons, which give bools, and choices between elements.
//
//   Tensor leaky = Where(x > 0, x, 0.01 * x);
//   Tensor accuracy = Mean((ArgMax(logits, 1) == labels).To(kFloat32));

#ifndef NNC_OPS_COMPARISON_H_
#define NNC_OPS_COMPARISON_H_

#include <cstdint>
#include <optional>

#include "nnc/dynamic/tensor.h"

namespace nnc {

Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor IsNan(const Operand& x);
Tensor IsFinite(const Operand& x);

// `condition` and `mask` are bools. The mask broadcasts to `x`, whose dtype the result has.
Tensor Where(const Operand& condition, const Operand& a, const Operand& b);
Tensor MaskedFill(const Operand& x, const Operand& mask, const Operand& value);

// All of these keep NaN. Two tensors that tie share the gradient; at a bound that is a number, Clamp has none.
Tensor Minimum(const Operand& a, const Operand& b);
Tensor Maximum(const Operand& a, const Operand& b);
Tensor Clamp(const Operand& x, const Operand& low, const Operand& high);
Tensor ClampMin(const Operand& x, const Operand& low);
Tensor ClampMax(const Operand& x, const Operand& high);

struct NanToNumOptions {
  double nan = 0;
  // By default, the dtype's largest and lowest finite values.
  std::optional<double> posinf;
  std::optional<double> neginf;
};
Tensor NanToNum(const Operand& x, const NanToNumOptions& options = {});

// Zero what lies above, or below, a diagonal of the last two axes. Positive diagonals are above the main one.
Tensor Tril(const Operand& x, int64_t diagonal = 0);
Tensor Triu(const Operand& x, int64_t diagonal = 0);

}  // namespace nnc

#endif  // NNC_OPS_COMPARISON_H_
