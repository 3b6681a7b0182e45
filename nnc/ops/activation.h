// Activations. Those with one argument serve as layers as they are.
//
//   Tensor probabilities = Softmax(Matmul(Relu(x), w), -1);

#ifndef NNC_OPS_ACTIVATION_H_
#define NNC_OPS_ACTIVATION_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"

namespace nnc {

Tensor Relu(const Operand& x);  // Keeps NaN.
Tensor Sigmoid(const Operand& x);
Tensor Tanh(const Operand& x);
Tensor Gelu(const Operand& x);      // The exact form, with erf.
Tensor GeluTanh(const Operand& x);  // PyTorch's approximate="tanh".
Tensor Softplus(const Operand& x);  // log(1 + exp(x)), without overflow.

// A row that is all -inf gives NaN.
Tensor Softmax(const Operand& x, int64_t axis = -1);
Tensor LogSoftmax(const Operand& x, int64_t axis = -1);

}  // namespace nnc

#endif  // NNC_OPS_ACTIVATION_H_
