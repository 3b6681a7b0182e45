#include "models/optim/gradients.h"

#include "absl/strings/str_cat.h"
#include "models/layers/module.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/reduction.h"

namespace nnc {
namespace {

TensorList GradientsOf(std::span<const Tensor> parameters) {
  TensorList gradients;
  for (const Tensor& parameter : Distinct(parameters)) {
    if (Tensor gradient = parameter.grad(); gradient.defined()) gradients.push_back(std::move(gradient));
  }
  return gradients;
}

Device DeviceOf(std::span<const Tensor> parameters) {
  return parameters.empty() ? DefaultDevice() : parameters.front().device();
}

}  // namespace

Tensor GradNorm(std::span<const Tensor> parameters, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  // In f64, where the square of an exploding f32 gradient does not overflow.
  Tensor squares = Zeros({}, {kFloat64, DeviceOf(parameters)});
  DType dtype = kFloat32;
  for (const Tensor& gradient : GradientsOf(parameters)) {
    squares = squares + Square(VectorNorm(gradient).To(kFloat64));
    dtype = Promote(dtype, gradient.dtype());
  }
  return Sqrt(squares).To(dtype);
}

Tensor ClipGradNorm(std::span<const Tensor> parameters, double max_norm, Location where) {
  const CallSite site(where);
  if (!(max_norm >= 0)) Fail(absl::StrCat("clip_grad_norm: the largest norm cannot be ", max_norm));
  const NoGrad no_grad;
  constexpr double kEps = 1e-6;  // PyTorch's.
  Tensor norm = GradNorm(parameters);
  const Tensor factor = ClampMax(Varying(max_norm) / (norm + kEps), 1);
  for (const Tensor& gradient : GradientsOf(parameters)) gradient *= factor;
  return norm;
}

Tensor GradsAreFinite(std::span<const Tensor> parameters, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  Tensor finite = Ones({}, {kBool, DeviceOf(parameters)});
  for (const Tensor& gradient : GradientsOf(parameters)) finite = finite * All(IsFinite(gradient));
  return finite;
}

}  // namespace nnc
