// What the optimisers' update ops share. Such an op takes the gradient, then its hyperparameters, then the tensors that
// it updates, and has a result for each of those.

#ifndef MODELS_OPTIM_UPDATE_RULE_H_
#define MODELS_OPTIM_UPDATE_RULE_H_

#include <string_view>

#include "nnc/command/lowering.h"
#include "nnc/dynamic/apply.h"

namespace nnc::internal {

// Fails for NaN and infinity too.
void RequireNonNegative(std::string_view what, double value);

// The shape rule: a result like each operand after the hyperparameters.
void InferUpdate(command::Inference& inference);

// A factor that is the same for every element of `parameter`, computed once and in f64.
command::Expr Factor(command::Lowering& l, const command::Expr& value, const command::Expr& parameter);

// What to keep of a moment. Once gradients stop, as for a dead ReLU, it would decay into the subnormal range and stay
// there, where a CPU takes many times longer over each operation.
command::Expr FlushSubnormal(const command::Expr& moment);

// Applies `op`, and writes its results back. The compiler makes that one kernel, in place.
void ApplyUpdate(const command::OpDef& op, const OperandList& operands, const command::Attributes& attributes);

}  // namespace nnc::internal

#endif  // MODELS_OPTIM_UPDATE_RULE_H_
