// Matrix products. Operands have one dtype, and transposed ones are not copied.
//
//   Tensor scores = Matmul(q, k.Transpose());
//   Tensor y = functional::Linear(x, weight, bias);

#ifndef NNC_OPS_MATMUL_H_
#define NNC_OPS_MATMUL_H_

#include "nnc/dynamic/tensor.h"

namespace nnc {

// As in PyTorch: leading axes broadcast, and a vector counts as one row on the left or one column on the right.
Tensor Matmul(const Operand& a, const Operand& b);

// [B, M, K] by [B, K, N], without broadcasting.
Tensor Bmm(const Operand& a, const Operand& b);

struct AddmmOptions {
  Number beta = 1;  // At 0 the addend is ignored, NaN and all.
  Number alpha = 1;
};

// beta * addend + alpha * Matmul(a, b), for matrices.
Tensor Addmm(const Operand& addend, const Operand& a, const Operand& b, AddmmOptions options = {});

namespace functional {

// x [..., in] by the transpose of weight [out, in], plus bias [out] if there is one.
Tensor Linear(const Operand& x, const Operand& weight, const Tensor& bias = {});

}  // namespace functional
}  // namespace nnc

#endif  // NNC_OPS_MATMUL_H_
