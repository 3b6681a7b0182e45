// Element-wise arithmetic. Operands broadcast and promote as in PyTorch, and any of them may be a C++ number.
//
//   Tensor y = 2 * Exp(-x) + Pow(x, 3);
//   y[0] += 1;  // Writes through the view.

#ifndef NNC_OPS_ARITHMETIC_H_
#define NNC_OPS_ARITHMETIC_H_

#include <vector>

#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

// a + b is in basic_ops.h.
Tensor operator-(const Operand& x);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);  // Integers give f32.

// These write the elements of `target`, whose shape and kind of dtype the result must have. They may read what they
// overwrite: a += a.Transpose() gives a + a.Transpose().
const Tensor& operator+=(const Tensor& target, const Operand& x);
const Tensor& operator-=(const Tensor& target, const Operand& x);
const Tensor& operator*=(const Tensor& target, const Operand& x);
const Tensor& operator/=(const Tensor& target, const Operand& x);

// a + alpha * b, and a - alpha * b.
Tensor Add(const Operand& a, const Operand& b, Number alpha = 1);
Tensor Sub(const Operand& a, const Operand& b, Number alpha = 1);
// p * a + q * b.
Tensor WeightedSum(Number p, const Operand& a, Number q, const Operand& b);
// The sum and the product of one or more tensors.
Tensor AddN(const std::vector<Tensor>& terms, Location where = Location::current());
Tensor MulN(const std::vector<Tensor>& factors, Location where = Location::current());

Tensor Abs(const Operand& x);
Tensor Square(const Operand& x);
// An integer to a negative integer power is truncated: 0, unless the base is 1 or -1.
Tensor Pow(const Operand& base, const Operand& exponent);

// These turn integers into f32.
Tensor Reciprocal(const Operand& x);
Tensor Sqrt(const Operand& x);
Tensor Rsqrt(const Operand& x);
Tensor Exp(const Operand& x);
Tensor Expm1(const Operand& x);
Tensor Log(const Operand& x);
Tensor Log1p(const Operand& x);
Tensor Sin(const Operand& x);
Tensor Cos(const Operand& x);

}  // namespace nnc

#endif  // NNC_OPS_ARITHMETIC_H_
