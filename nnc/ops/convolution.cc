#include "nnc/ops/convolution.h"

#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/definition.h"

// A convolution and its two gradients are the three derivatives of one trilinear form, so the gradients of each are the
// other two.

namespace nnc {
namespace {

using command::ConvGeometry;
using Kind = command::LibraryCall::Kind;

constexpr int kGeometryAttributes = 7;
// Keeps the arithmetic on positions from overflowing.
constexpr int64_t kMaxStep = int64_t{1} << 30;

ConvGeometry GeometryOf(const Attributes& a) { return {{a[0], a[1]}, {a[2], a[3]}, {a[4], a[5]}, a[6]}; }

void RequireAtLeast(std::string_view what, int64_t value, int64_t least) {
  if (value < least || value > kMaxStep) Fail(absl::StrCat(what, " must be from ", least, " to 2^30, not ", value));
}

int64_t OutputSize(int64_t input, int64_t kernel, const ConvGeometry& geometry, int axis) {
  RequireAtLeast("the kernel's size", kernel, 1);
  RequireAtLeast("stride", geometry.stride[axis], 1);
  RequireAtLeast("padding", geometry.padding[axis], 0);
  RequireAtLeast("dilation", geometry.dilation[axis], 1);
  const int64_t reach = ((kernel - 1) * geometry.dilation[axis]) + 1;
  const int64_t padded = input + (2 * geometry.padding[axis]);
  if (reach > padded) {
    Fail(absl::StrCat("the kernel's ", axis == 0 ? "height" : "width", " of ", reach, " exceeds the padded input's ",
                      padded));
  }
  return ((padded - reach) / geometry.stride[axis]) + 1;
}

void InferConv(Inference& inference) {
  internal::RequireFloat(inference.operand(0));
  internal::RequireOneDType(inference);
  const Dims& x = inference.operand(0).shape();
  const Dims& weight = inference.operand(1).shape();
  if (x.size() != 4 || weight.size() != 4) Fail("expected an input [N, C, H, W] and a weight [O, C / groups, H, W]");
  const ConvGeometry geometry = GeometryOf(inference.attributes());
  RequireAtLeast("groups", geometry.groups, 1);
  if (x[1] % geometry.groups != 0 || weight[0] % geometry.groups != 0) {
    Fail(absl::StrCat(x[1], " input and ", weight[0], " output channels do not both divide into ", geometry.groups,
                      " groups"));
  }
  if (x[1] / geometry.groups != weight[1]) {
    Fail(absl::StrCat("the input has ", x[1], " channels, but the weight expects ", weight[1] * geometry.groups));
  }
  if (inference.operand_count() == 3 && inference.operand(2).shape() != Dims{weight[0]}) {
    Fail(absl::StrCat("the bias must have shape [", weight[0], "]"));
  }
  const Dims shape = {x[0], weight[0], OutputSize(x[2], weight[2], geometry, 0),
                      OutputSize(x[3], weight[3], geometry, 1)};
  inference.AddResult(inference.operand(0).dtype, Layout::ChannelsLast(shape));
}

// A gradient's shape follows the geometry among the attributes.
void InferGradient(Inference& inference) {
  inference.AddResult(inference.operand(0).dtype,
                      Layout::ChannelsLast(internal::ListOf(inference.attributes(), kGeometryAttributes)));
}

template <Kind kKind>
void Lower(Lowering& l) {
  command::LibraryCall call{.kind = kKind,
                            .a = l.InputArray(0),
                            .b = l.InputArray(1),
                            .out = {-1, l.result_type(0).dtype, l.result_type(0).layout},
                            .geometry = GeometryOf(l.attributes())};
  if (l.input_count() == 3) call.bias = l.InputArray(2);
  l.SetResult(0, l.Contract(call));
}

void ConvGradient(GradientContext& g);
void InputGradientGradient(GradientContext& g);
void WeightGradientGradient(GradientContext& g);

constexpr std::string_view kAttributeNames = "stride_h stride_w padding_h padding_w dilation_h dilation_w groups shape";

// (x, weight, bias?)
constexpr OpDef kConv = {"conv2d", InferConv, Lower<Kind::kConv>, ConvGradient, SavesInputs(0, 1), kAttributeNames};
NNC_REGISTER_OP(kConv);
// (upstream, weight)
constexpr OpDef kInputGradient = {"conv2d_input_gradient", InferGradient,     Lower<Kind::kConvInputGradient>,
                                  InputGradientGradient,   SavesInputs(0, 1), kAttributeNames};
NNC_REGISTER_OP(kInputGradient);
// (upstream, x)
constexpr OpDef kWeightGradient = {"conv2d_weight_gradient", InferGradient,     Lower<Kind::kConvWeightGradient>,
                                   WeightGradientGradient,   SavesInputs(0, 1), kAttributeNames};
NNC_REGISTER_OP(kWeightGradient);

// Gives operand i the gradient op(a, b), if it needs one.
void SetGradient(GradientContext& g, int i, const OpDef& op, const Tensor& a, const Tensor& b) {
  if (!g.needs(i)) return;
  const Attributes geometry(std::span<const int64_t>(g.attributes.data(), kGeometryAttributes));
  g.Set(i, Apply(op, {a, b}, &op == &kConv ? geometry : internal::WithList(geometry, g.input_type(i).shape())));
}

void ConvGradient(GradientContext& g) {
  SetGradient(g, 0, kInputGradient, g.upstream(), g.input(1));
  SetGradient(g, 1, kWeightGradient, g.upstream(), g.input(0));
  if (g.needs(2)) g.Set(2, SumTo(g.upstream(), {g.input_type(2).shape()[0], 1, 1}).View(g.input_type(2).shape()));
}

void InputGradientGradient(GradientContext& g) {
  SetGradient(g, 0, kConv, g.upstream(), g.input(1));
  SetGradient(g, 1, kWeightGradient, g.input(0), g.upstream());
}

void WeightGradientGradient(GradientContext& g) {
  SetGradient(g, 0, kConv, g.input(1), g.upstream());
  SetGradient(g, 1, kInputGradient, g.input(0), g.upstream());
}

}  // namespace

Tensor functional::Conv2d(const Operand& x, const Operand& weight, const Tensor& bias, const Conv2dOptions& options) {
  const CallSite site(x.where());
  if (x.rank() == 3) return Conv2d(x.Unsqueeze(0), weight, bias, options).Squeeze(0);
  const Attributes geometry = {options.stride.height, options.stride.width,    options.padding.height,
                               options.padding.width, options.dilation.height, options.dilation.width,
                               options.groups};
  return bias.defined() ? Apply(kConv, {x, weight, bias}, geometry) : Apply(kConv, {x, weight}, geometry);
}

}  // namespace nnc
