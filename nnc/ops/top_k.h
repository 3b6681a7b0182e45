// The largest or smallest elements along an axis.
//
//   auto [scores, classes] = TopK(logits, 5);

#ifndef NNC_OPS_TOP_K_H_
#define NNC_OPS_TOP_K_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"
#include "nnc/ops/reduction.h"

namespace nnc {

struct TopKOptions {
  int64_t axis = -1;
  bool largest = true;
};

// Best first, and equal elements in their own order. NaN counts as the largest.
ValuesAndIndices TopK(const Operand& x, int64_t k, TopKOptions options = {});

}  // namespace nnc

#endif  // NNC_OPS_TOP_K_H_
