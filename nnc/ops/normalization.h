// Batch and layer normalisation. `weight` and `bias` may each be undefined.
//
//   Tensor y = functional::BatchNorm(x, running_mean, running_var, weight, bias, {.training = true});
//   Tensor z = functional::LayerNorm(y, {768}, weight, bias);

#ifndef NNC_OPS_NORMALIZATION_H_
#define NNC_OPS_NORMALIZATION_H_

#include "nnc/dynamic/tensor.h"

namespace nnc::functional {

struct BatchNormOptions {
  // In training the batch's own statistics apply, and the running ones, which may then be undefined, are updated in
  // place: new = (1 - momentum) * old + momentum * batch, with the unbiased variance.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

// x is [N, C, ...] and all other tensors are [C].
Tensor BatchNorm(const Operand& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                 const Tensor& bias = {}, const BatchNormOptions& options = {});

struct BatchNormResult {
  Tensor output;
  // The statistics that applied, as constants of shape [C].
  Tensor mean;
  Tensor inverse_std;
};
BatchNormResult BatchNormWithStatistics(const Operand& x, const Tensor& running_mean, const Tensor& running_var,
                                        const Tensor& weight = {}, const Tensor& bias = {},
                                        const BatchNormOptions& options = {});

struct LayerNormOptions {
  double eps = 1e-5;
};

// Over the last axes of x, which like weight and bias have the shape `normalized_shape`.
Tensor LayerNorm(const Operand& x, const Dims& normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                 LayerNormOptions options = {});

}  // namespace nnc::functional

#endif  // NNC_OPS_NORMALIZATION_H_
