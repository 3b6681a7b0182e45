// How well a classifier does.
//
//   float top5 = nnc::Accuracy(model(x), labels, 5).Item();

#ifndef MODELS_OPTIM_METRICS_H_
#define MODELS_OPTIM_METRICS_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// For scores [..., classes] and integer labels [...], bools: whether each label is among the `k` best scores. Ties go
// to the first class, as in ArgMax. A row with NaN is wrong, and a label that is out of range is an error.
Tensor InTopK(const Operand& scores, const Tensor& labels, int64_t k = 1);

// The share of them that are, as f32 of rank 0.
Tensor Accuracy(const Operand& scores, const Tensor& labels, int64_t k = 1);

}  // namespace nnc

#endif  // MODELS_OPTIM_METRICS_H_
