// What the optimisers' update ops share. Such an op takes the gradient, its hyperparameters, the gradient's scale, and
// then the tensors that it updates: the parameter, the count of steps and the moments. It has a result for each of
// those.

#ifndef MODELS_OPTIM_UPDATE_RULE_H_
#define MODELS_OPTIM_UPDATE_RULE_H_

#include <bitset>
#include <string_view>

#include "nnc/command/lowering.h"
#include "nnc/dynamic/apply.h"

namespace nnc::internal {

struct UpdateRule {
  const command::OpDef* op;
  InlineVector<double, 6> hyperparameters;
  double grad_scale;
  // Which of its optimiser's it keeps. With none, it does not count steps either.
  std::bitset<3> moments;
  command::Attributes attributes;
};

// These fail for NaN and infinity too.
void RequireNonNegative(std::string_view what, double value);
// From 0 up to but without 1.
void RequireDecayRate(std::string_view what, double value);

// The shape rule: a result like each operand after the hyperparameters.
void InferUpdate(command::Inference& inference);

// A factor that is the same for every element of `parameter`, computed once and in f64.
command::Expr Factor(command::Lowering& l, const command::Expr& value, const command::Expr& parameter);

// What to keep of a moment. Once gradients stop, as for a dead ReLU, it would decay into the subnormal range and stay
// there, where a CPU takes many times longer over each operation.
command::Expr FlushSubnormal(const command::Expr& moment);

}  // namespace nnc::internal

#endif  // MODELS_OPTIM_UPDATE_RULE_H_
