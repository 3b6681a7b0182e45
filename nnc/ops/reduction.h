// Reductions over any set of axes. Float sums accumulate in f64, whatever the dtype.
//
//   Tensor total = Sum(x);
//   Tensor rows = Mean(x, 1);
//   Tensor channels = Var(images, {0, 2, 3}, {.correction = 0, .keepdim = true});

#ifndef NNC_OPS_REDUCTION_H_
#define NNC_OPS_REDUCTION_H_

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// One axis or several, each at most once. None at all stands for every axis, as in PyTorch.
struct Axes {
  Axes() = default;
  Axes(int64_t axis) : list{axis} {}
  Axes(std::initializer_list<int64_t> axes) : list(axes) {}
  Axes(const Dims& axes) : list(axes) {}

  Dims list;
};

struct ReduceOptions {
  // Whether the reduced axes stay, with size 1.
  bool keepdim = false;
};

// Integers and bools give i64.
Tensor Sum(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor Prod(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

// These take floats. The mean of nothing is NaN.
Tensor Mean(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor VectorNorm(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});  // Of order 2.

struct VarianceOptions {
  // The divisor is the number of elements less this.
  double correction = 1;
  bool keepdim = false;
};
Tensor Var(const Operand& x, const Axes& axes = {}, VarianceOptions options = {});
Tensor Std(const Operand& x, const Axes& axes = {}, VarianceOptions options = {});

Tensor LogSumExp(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

// Bools: whether any, or every, element is not zero.
Tensor Any(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor All(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

// For all that follow, NaN beats every number, and reducing an axis of size 0 is an error.

// Ties share the gradient equally.
Tensor Amax(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor Amin(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

// The first of a tie, as i64. Without an axis, the position in row-major order.
Tensor ArgMax(const Operand& x, std::optional<int64_t> axis = {}, ReduceOptions options = {});
Tensor ArgMin(const Operand& x, std::optional<int64_t> axis = {}, ReduceOptions options = {});

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

// The gradient goes to the element that the index names.
ValuesAndIndices Max(const Operand& x, int64_t axis, ReduceOptions options = {});
ValuesAndIndices Min(const Operand& x, int64_t axis, ReduceOptions options = {});

}  // namespace nnc

#endif  // NNC_OPS_REDUCTION_H_
