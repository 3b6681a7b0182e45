#include "tests/op_table/op_case.h"

#include <cmath>
#include <random>

#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/compile.h"

namespace nnc::test {
namespace {

std::vector<double> ValuesOf(const Input& input, std::mt19937& random) {
  if (!input.values.empty()) return input.values;
  std::vector<double> values(ElementCount(input.shape));
  for (double& value : values) {
    value = input.low + (std::ldexp(random(), -32) * (input.high - input.low));
    if (!IsFloat(input.dtype)) value = std::floor(value);
  }
  return values;
}

Layout LayoutOf(const Input& input) {
  Layout layout = Layout::Contiguous(input.shape);
  Dims order = layout.order();
  switch (input.placement) {
    case Input::Placement::kContiguous:
      break;
    case Input::Placement::kTransposed:
      std::swap(order[order.size() - 2], order.back());
      return Layout::Dense(input.shape, order);
    case Input::Placement::kChannelsLast:
      return Layout::ChannelsLast(input.shape);
    case Input::Placement::kSliced:
      for (int64_t& stride : layout.strides) stride *= 2;
      layout.offset = 3;
  }
  return layout;
}

// From bytes, so that no op under test has a hand in it. The gaps of a sliced input hold NaN, or 0 for integers.
Tensor Place(const std::vector<double>& values, const Layout& layout, TensorOptions options) {
  const int64_t count = layout.offset + layout.span();
  const int size = SizeOf(options.dtype);
  std::vector<std::byte> bytes(count * size);
  for (int64_t i = 0; i < count; ++i) Number(std::nan("")).To(options.dtype).Store(&bytes[i * size]);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    int64_t place = layout.offset;
    int64_t rest = i;
    for (int axis = layout.rank() - 1; axis >= 0; rest /= layout.shape[axis--]) {
      place += rest % layout.shape[axis] * layout.strides[axis];
    }
    Number(values[i]).To(options.dtype).Store(&bytes[place * size]);
  }
  if (layout == Layout::Contiguous(layout.shape)) return FromBytes(bytes, layout.shape, options);
  return FromBytes(bytes, {count}, options).AsStrided(layout);
}

}  // namespace

Input Input::As(DType other) const {
  Input input = *this;
  input.dtype = other;
  return input;
}

Input Input::Placed(Placement other) const {
  Input input = *this;
  input.placement = other;
  return input;
}

Input Input::Constant() const {
  Input input = *this;
  input.constant = true;
  return input;
}

Tensors MakeInputs(const OpCase& op_case, Device device, std::optional<DType> floats) {
  std::mt19937 random(1);
  Tensors inputs;
  for (const Input& input : op_case.inputs) {
    const DType dtype = IsFloat(input.dtype) ? floats.value_or(input.dtype) : input.dtype;
    inputs.push_back(Place(ValuesOf(input, random), LayoutOf(input), {dtype, device}));
    if (IsFloat(dtype) && !input.constant) inputs.back().RequireGrad();
  }
  return inputs;
}

Tensors Differentiable(const Tensors& tensors) {
  Tensors chosen = tensors;
  std::erase_if(chosen, [](const Tensor& tensor) { return !tensor.requires_grad(); });
  return chosen;
}

Tensor Upstream(const Tensor& output) {
  std::vector<double> values(output.count());
  for (int64_t i = 0; i < output.count(); ++i) values[i] = static_cast<double>((((7 * i) + 9) % 13) - 5) / 8;
  const Initializing initializing;
  return Place(values, Layout::Contiguous(output.shape()), output.options());
}

Tensors OutputsAndGradients(const OpCase& op_case, const Tensors& inputs) {
  const OnDevice on_device(inputs.empty() ? DefaultDevice() : inputs[0].device());
  Tensors results = op_case.function(inputs);
  const Tensors outputs = Differentiable(results);
  if (outputs.empty()) return results;
  Tensors upstreams;
  for (const Tensor& output : outputs) upstreams.push_back(Upstream(output));
  const Tensors sources = Differentiable(inputs);
  const NoGrad no_grad;
  for (const Tensor& gradient : Grad(outputs, sources, upstreams)) results.push_back(gradient);
  return results;
}

}  // namespace nnc::test
