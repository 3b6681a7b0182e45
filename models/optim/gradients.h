// Looking at gradients between Backward and Step. Parameters that have none are passed over.
//
//   optimizer.Backward(loss);
//   Tensor norm = nnc::ClipGradNorm(optimizer.parameters(), 1.0);
//   optimizer.Step();
//
// The results are tensors of rank 0, so all of these work inside a compiled step.

#ifndef MODELS_OPTIM_GRADIENTS_H_
#define MODELS_OPTIM_GRADIENTS_H_

#include <span>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// The 2-norm of all the gradients together. A parameter that is listed twice counts once.
Tensor GradNorm(std::span<const Tensor> parameters, Location where = Location::current());

// Scales the gradients so that their norm is at most `max_norm`, and returns what it was before.
Tensor ClipGradNorm(std::span<const Tensor> parameters, double max_norm, Location where = Location::current());

// A bool: whether no gradient holds NaN or infinity.
Tensor GradsAreFinite(std::span<const Tensor> parameters, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_OPTIM_GRADIENTS_H_
