// Picking elements by index. Indices are i32 or i64. One that is negative or too large is an error, and gradients add
// up over repeated ones.
//
//   Tensor vectors = functional::Embedding(tokens, table);
//   Tensor chosen = Gather(q_values, 1, actions);

#ifndef NNC_OPS_INDEXING_H_
#define NNC_OPS_INDEXING_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// `indices` has at most one axis.
Tensor IndexSelect(const Operand& x, int64_t axis, const Operand& indices);

// For axis 1, result[i][j][k] = x[i][indices[i][j][k]][k].
Tensor Gather(const Operand& x, int64_t axis, const Operand& indices);

// Appends an axis of size `classes`. The result is i64.
Tensor OneHot(const Operand& indices, int64_t classes);

namespace functional {

// The rows of `weight` [count, width], for indices of any shape.
Tensor Embedding(const Operand& indices, const Operand& weight);

}  // namespace functional
}  // namespace nnc

#endif  // NNC_OPS_INDEXING_H_
