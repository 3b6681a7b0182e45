// The few ops that views and the tape themselves need. All others are in nnc/ops.

#ifndef NNC_DYNAMIC_BASIC_OPS_H_
#define NNC_DYNAMIC_BASIC_OPS_H_

#include "nnc/dynamic/tensor.h"

namespace nnc {

// `value` is a number.
Tensor Full(const Dims& shape, const Operand& value, TensorOptions options = {});
Tensor Zeros(const Dims& shape, TensorOptions options = {}, Location where = Location::current());
Tensor Ones(const Dims& shape, TensorOptions options = {}, Location where = Location::current());
// With the shape, dtype, device and order in memory of `model`.
Tensor FullLike(const Operand& model, const Operand& value);
Tensor ZerosLike(const Operand& model);
Tensor OnesLike(const Operand& model);

// A copy of the given dtype, with its axes lying in memory in `order`, outermost first.
Tensor CopyAs(const Operand& x, DType dtype, const Dims& order);

Tensor operator+(const Operand& a, const Operand& b);

// Sums over the axes along which `shape` broadcasts to that of `x`. Integers and bools sum to i64. Every sum of a
// tensor is this op and a view.
Tensor SumTo(const Operand& x, const Dims& shape);

}  // namespace nnc

#endif  // NNC_DYNAMIC_BASIC_OPS_H_
