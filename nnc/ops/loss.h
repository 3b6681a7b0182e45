// Losses.
//
//   Tensor loss = CrossEntropy(logits, labels, {.label_smoothing = 0.1});

#ifndef NNC_OPS_LOSS_H_
#define NNC_OPS_LOSS_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"

namespace nnc {

enum class LossReduction : uint8_t { kMean, kSum, kNone };

struct CrossEntropyOptions {
  LossReduction reduction = LossReduction::kMean;
  // Samples with this label have no loss and no gradient, and do not count in the mean.
  int64_t ignore_index = -100;
  double label_smoothing = 0;
};

// `logits` is [N, C, ...] or [C]. `target` holds integer labels, without the class axis, or probabilities of the same
// shape. A label outside [0, C) is an error.
Tensor CrossEntropy(const Operand& logits, const Operand& target, const CrossEntropyOptions& options = {});

struct NllLossOptions {
  LossReduction reduction = LossReduction::kMean;
  int64_t ignore_index = -100;
};

// As CrossEntropy with labels, from the logarithms of probabilities.
Tensor NllLoss(const Operand& log_probabilities, const Operand& labels, const NllLossOptions& options = {});

struct MseLossOptions {
  LossReduction reduction = LossReduction::kMean;
};

// The squared difference. One shape must broadcast to the other, so [N, 1] against [N] is an error.
Tensor MseLoss(const Operand& prediction, const Operand& target, MseLossOptions options = {});

struct BinaryCrossEntropyOptions {
  LossReduction reduction = LossReduction::kMean;
};

// For probabilities and targets of one shape. Each logarithm is at least -100, and a probability outside [0, 1] gives
// NaN.
Tensor BinaryCrossEntropy(const Operand& probabilities, const Operand& target, BinaryCrossEntropyOptions options = {});

struct BinaryCrossEntropyWithLogitsOptions {
  LossReduction reduction = LossReduction::kMean;
  // Weighs the positive examples of each class. It broadcasts to the target.
  Tensor pos_weight;
};

// The same for Sigmoid(logits), and exact for logits of any size.
Tensor BinaryCrossEntropyWithLogits(const Operand& logits, const Operand& target,
                                    const BinaryCrossEntropyWithLogitsOptions& options = {});

}  // namespace nnc

#endif  // NNC_OPS_LOSS_H_
