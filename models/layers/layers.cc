#include "models/layers/layers.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "models/layers/init.h"
#include "nnc/ops/activation.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/assembly.h"
#include "nnc/ops/convolution.h"
#include "nnc/ops/indexing.h"
#include "nnc/ops/matmul.h"
#include "nnc/ops/normalization.h"
#include "nnc/ops/random.h"

namespace nnc {
namespace {

template <typename Function>
Module BuiltIn(std::string kind, Function function) {
  return Module(internal::MakeBody(std::move(function))).OfKind(std::move(kind));
}

void RequirePositive(std::string_view what, int64_t value) {
  if (value < 1) Fail(absl::StrCat(what, " must be positive, not ", value));
}

// Inputs are checked before any parameter is made, so that a call that fails does not fix their sizes.
void RequireInput(bool fits, const Tensor& x, std::string_view layer, std::string_view form) {
  if (fits && IsFloat(x.dtype())) return;
  const std::string path = ScopePath(CurrentProvenance().scope);
  Fail(absl::StrCat(layer, path.empty() ? "" : " " + path, ": expected floats ", form, ", not ",
                    ToString(x.dtype(), x.shape())));
}

void KeepZeros(const Tensor& /*tensor*/) {}
void FillOnes(const Tensor& tensor) { init::Constant(tensor, 1); }

// The parameters of a product or a convolution.
struct Projection {
  void ListMembers(Members& members) {
    members.Add("weight", weight);
    if (has_bias) members.Add("bias", bias);
  }

  // PyTorch's default: both are uniform within 1 / sqrt(fan_in).
  void Prepare(const Dims& shape, int64_t outputs, const Tensor& x) {
    const auto initialize = [&](const Tensor& tensor) {
      const int64_t fan_in = ElementCount(shape) / outputs;
      const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(fan_in);
      init::Uniform(tensor, -bound, bound);
    };
    weight.Prepare(shape, x, initialize);
    if (has_bias) bias.Prepare({outputs}, x, initialize);
  }

  bool has_bias;
  Parameter weight;
  Parameter bias;
};

struct LinearLayer : Projection {
  Tensor operator()(const Tensor& x) {
    RequireInput(x.rank() >= 1, x, "linear", "[..., features]");
    if (transposed) {
      Prepare({x.size(-1), outputs}, outputs, x);
      return functional::Linear(x, weight.Transpose(), bias);
    }
    Prepare({outputs, x.size(-1)}, outputs, x);
    return functional::Linear(x, weight, bias);
  }

  int64_t outputs;
  bool transposed;
};

struct Conv2dLayer : Projection {
  Tensor operator()(const Tensor& x) {
    RequireInput(x.rank() == 3 || x.rank() == 4, x, "conv2d", "[N, C, H, W] or [C, H, W]");
    RequireInput(x.size(-3) % options.groups == 0, x, "conv2d", "whose channels the groups share equally");
    Prepare({channels, x.size(-3) / options.groups, kernel.height, kernel.width}, channels, x);
    return functional::Conv2d(x, weight, bias, options);
  }

  int64_t channels;
  Size2d kernel;
  functional::Conv2dOptions options;
};

struct EmbeddingLayer {
  NNC_MEMBERS(weight)

  Tensor operator()(const Tensor& indices) const { return functional::Embedding(indices, weight); }

  Parameter weight;
};

struct BatchNormLayer {
  void ListMembers(Members& members) {
    if (options.affine) members.AddEach("weight, bias", weight, bias);
    if (options.track_running_stats) {
      members.AddEach("running_mean, running_var, num_batches_tracked", mean, variance, batches);
    }
  }

  Tensor operator()(const Tensor& x) {
    RequireInput(for_images ? x.rank() == 4 : x.rank() == 2 || x.rank() == 3, x, "batch_norm",
                 for_images ? "[N, C, H, W]" : "[N, C] or [N, C, L]");
    const Dims channels = {x.size(1)};
    if (options.affine) {
      weight.Prepare(channels, x, FillOnes);
      bias.Prepare(channels, x, KeepZeros);
    }
    if (options.track_running_stats) {
      mean.Prepare(channels, x, KeepZeros);
      variance.Prepare(channels, x, FillOnes);
      batches.Prepare({}, x, KeepZeros);
    }
    const bool training = IsTraining() || !options.track_running_stats;
    Tensor y = functional::BatchNorm(x, mean, variance, weight, bias, {training, options.momentum, options.eps});
    if (training && options.track_running_stats) batches += 1;
    return y;
  }

  BatchNormOptions options;
  bool for_images;
  Parameter weight;
  Parameter bias;
  Buffer mean;
  Buffer variance;
  Buffer batches = Buffer({.dtype = kInt64});
};

struct LayerNormLayer {
  void ListMembers(Members& members) {
    if (options.affine) members.Add("weight", weight);
    if (options.affine && options.bias) members.Add("bias", bias);
  }

  Tensor operator()(const Tensor& x) {
    RequireInput(options.axes >= 1 && options.axes <= x.rank(), x, "layer_norm",
                 "with the one or more axes to normalise over");
    const Dims shape(std::span(x.shape()).last(options.axes));
    if (options.affine) weight.Prepare(shape, x, FillOnes);
    if (options.affine && options.bias) bias.Prepare(shape, x, KeepZeros);
    return functional::LayerNorm(x, shape, weight, bias, {options.eps});
  }

  LayerNormOptions options;
  Parameter weight;
  Parameter bias;
};

}  // namespace

Module Linear(int64_t outputs, LinearOptions options, Location where) {
  const CallSite site(where);
  RequirePositive("linear: the number of outputs", outputs);
  return BuiltIn("linear", LinearLayer{{.has_bias = options.bias}, outputs, options.transposed});
}

Module Conv2d(int64_t channels, Size2d kernel, const Conv2dOptions& options, Location where) {
  const CallSite site(where);
  RequirePositive("conv2d: the number of channels", channels);
  RequirePositive("conv2d: the kernel's size", std::min(kernel.height, kernel.width));
  RequirePositive("conv2d: the number of groups", options.groups);
  if (channels % options.groups != 0) {
    Fail(absl::StrCat("conv2d: ", options.groups, " groups cannot share ", channels, " channels equally"));
  }
  return BuiltIn("conv2d",
                 Conv2dLayer{{.has_bias = options.bias, .weight = Parameter({.format = MemoryFormat::kChannelsLast})},
                             channels,
                             kernel,
                             {options.stride, options.padding, options.dilation, options.groups}});
}

Module Embedding(int64_t count, int64_t width, TensorOptions options, Location where) {
  const CallSite site(where);
  const Initializing initializing;
  return BuiltIn("embedding", EmbeddingLayer{Randn({count, width}, options)});
}

Module BatchNorm1d(const BatchNormOptions& options) { return BuiltIn("batch_norm1d", BatchNormLayer{options, false}); }
Module BatchNorm2d(const BatchNormOptions& options) { return BuiltIn("batch_norm2d", BatchNormLayer{options, true}); }
Module LayerNorm(const LayerNormOptions& options) { return BuiltIn("layer_norm", LayerNormLayer{options}); }

Module Dropout(double p, Location where) {
  const CallSite site(where);
  if (!(p >= 0 && p <= 1)) Fail(absl::StrCat("dropout: the probability must be from 0 to 1, not ", p));
  return BuiltIn("dropout", [p](const Tensor& x) { return functional::Dropout(x, {p, IsTraining()}); });
}

Module Softmax(int64_t axis) {
  return BuiltIn("softmax", [axis](const Tensor& x) { return Softmax(x, axis); });
}

Module MaxPool2d(Size2d window, const functional::MaxPool2dOptions& options) {
  return BuiltIn("max_pool2d", [=](const Tensor& x) { return functional::MaxPool2d(x, window, options); });
}

Module AvgPool2d(Size2d window, const functional::AvgPool2dOptions& options) {
  return BuiltIn("avg_pool2d", [=](const Tensor& x) { return functional::AvgPool2d(x, window, options); });
}

Module AdaptiveAvgPool2d(Size2d size) {
  return BuiltIn("adaptive_avg_pool2d", [size](const Tensor& x) { return functional::AdaptiveAvgPool2d(x, size); });
}

Module Identity() { return Module().OfKind("identity"); }

Module Flatten(int64_t first, int64_t last) {
  return BuiltIn("flatten", [=](const Tensor& x) { return x.Flatten(first, last); });
}

Module Reshape(const Dims& shape) {
  return BuiltIn("reshape", [shape](const Tensor& x) { return x.Reshape(shape); });
}

Module Permute(const Dims& axes) {
  return BuiltIn("permute", [axes](const Tensor& x) { return x.Permute(axes); });
}

Module Concat(int64_t axis) {
  return BuiltIn("concat", [axis](const std::vector<Tensor>& parts) { return Cat(parts, axis); });
}

Module CrossEntropyLoss(const CrossEntropyOptions& options) {
  return BuiltIn("cross_entropy", [options](const Tensor& logits, const Tensor& target) {
    return CrossEntropy(logits, target, options);
  });
}

Module MseLoss(MseLossOptions options) {
  return BuiltIn("mse_loss", [options](const Tensor& prediction, const Tensor& target) {
    return MseLoss(prediction, target, options);
  });
}

}  // namespace nnc
