// The standard layers, with PyTorch's parameter names, shapes and initial values. They take no input size: parameters
// are made on first use, on the input's device.
//
//   auto model = nnc::Sequential(nnc::Conv2d(32, 3, {.padding = 1}), nnc::BatchNorm2d(), nnc::Relu, nnc::MaxPool2d(2),
//                                nnc::Flatten(), nnc::Dropout(0.1), nnc::Linear(10));
//
// What is not here needs no layer of its own: pass the op, such as nnc::Gelu, or a lambda.

#ifndef MODELS_LAYERS_LAYERS_H_
#define MODELS_LAYERS_LAYERS_H_

#include <cstdint>

#include "models/layers/module.h"
#include "nnc/ops/loss.h"
#include "nnc/ops/pooling.h"
#include "nnc/ops/size_2d.h"

namespace nnc {

struct LinearOptions {
  bool bias = true;
  bool transposed = false;  // Whether the weight is [inputs, outputs], to be tied to a layer that goes the other way.
};
// weight [outputs, inputs] and bias [outputs], over the last axis.
Module Linear(int64_t outputs, LinearOptions options = {}, Location where = Location::current());

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};
// weight [channels, input channels / groups, height, width], which lies channels-last in memory, and bias [channels].
Module Conv2d(int64_t channels, Size2d kernel, const Conv2dOptions& options = {}, Location where = Location::current());

// weight [count, width]. No size is left to infer, so it is made at once and can be tied to another layer's.
Module Embedding(int64_t count, int64_t width, TensorOptions options = {}, Location where = Location::current());

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;               // Whether it has a weight and a bias.
  bool track_running_stats = true;  // Otherwise inference uses the batch's statistics too.
};
// For [N, C] or [N, C, L], and for [N, C, H, W]. Buffers: running_mean, running_var and num_batches_tracked.
Module BatchNorm1d(const BatchNormOptions& options = {});
Module BatchNorm2d(const BatchNormOptions& options = {});

struct LayerNormOptions {
  int axes = 1;  // It normalises over this many last axes.
  double eps = 1e-5;
  bool affine = true;
  bool bias = true;
};
Module LayerNorm(const LayerNormOptions& options = {});

Module Dropout(double p = 0.5, Location where = Location::current());
Module Softmax(int64_t axis);

Module MaxPool2d(Size2d window, const functional::MaxPool2dOptions& options = {});
Module AvgPool2d(Size2d window, const functional::AvgPool2dOptions& options = {});
Module AdaptiveAvgPool2d(Size2d size);

Module Identity();
Module Flatten(int64_t first = 1, int64_t last = -1);
Module Reshape(const Dims& shape);
Module Permute(const Dims& axes);
Module Concat(int64_t axis);  // Of any number of inputs.

// These take a prediction and a target.
Module CrossEntropyLoss(const CrossEntropyOptions& options = {});
Module MseLoss(MseLossOptions options = {});

}  // namespace nnc

#endif  // MODELS_LAYERS_LAYERS_H_
