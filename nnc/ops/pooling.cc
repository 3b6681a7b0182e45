#include "nnc/ops/pooling.h"

#include <algorithm>
#include <limits>

#include "nnc/ops/assembly.h"
#include "nnc/ops/definition.h"
#include "nnc/ops/reduction.h"
#include "nnc/ops/window.h"

namespace nnc {
namespace {

using internal::Reject;
using internal::Slide;
using internal::Tap;
using internal::Window;

// Every op here has the same attributes: a Slide for each axis, and two flags.
constexpr std::string_view kAttributeNames =
    "input_h output_h window_h stride_h padding_h input_w output_w window_w stride_w padding_w channels_last "
    "count_include_pad";
constexpr int kChannelsLast = 10;
constexpr int kCountIncludePad = 11;

Window WindowOf(const Attributes& a) {
  return {Slide{a[0], a[1], a[2], a[3], a[4]}, Slide{a[5], a[6], a[7], a[8], a[9]}};
}

// Operand 0 gives the batch and the channels.
template <int64_t Slide::* kSize>
Layout ImageLayout(const Inference& inference) {
  const Window window = WindowOf(inference.attributes());
  const Dims& x = inference.operand(0).shape();
  const Dims shape = {x[0], x[1], window[0].*kSize, window[1].*kSize};
  return inference.attributes()[kChannelsLast] != 0 ? Layout::ChannelsLast(shape) : Layout::Contiguous(shape);
}

template <int64_t Slide::* kSize>
void InferImage(Inference& inference) {
  internal::RequireFloat(inference.operand(0));
  inference.AddResult(inference.operand(0).dtype, ImageLayout<kSize>(inference));
}

// A place in the window as one number, in row-major order.
Expr Place(const Window& window, const Expr& row, const Expr& column) {
  return Cast(row * window[1].size + column, kInt32);
}
Expr Place(const Window& window, const Tap& tap) { return Place(window, tap.index(0), tap.index(1)); }

// Where each window starts along one axis of the input.
Expr Starts(const Window& window, int i) {
  const Dims strides = {i == 0 ? window[0].stride : 0, i == 1 ? window[1].stride : 0};
  return Offsets({{window[0].output, window[1].output}, strides, -window[i].padding});
}

void InferMaxPool(Inference& inference) {
  const DType dtype = inference.operand(0).dtype;
  if (dtype == kBool) Fail("not defined for bools");
  const Window window = WindowOf(inference.attributes());
  const Layout layout = ImageLayout<&Slide::output>(inference);
  inference.AddResult(dtype, layout);
  inference.AddResult(window[0].size * window[1].size <= 256 ? kUInt8 : kInt32, layout);
}

void LowerMaxPool(Lowering& l) {
  const Window window = WindowOf(l.attributes());
  const Array x = l.InputArray(0);
  const Expr lowest =
      x.dtype == kUInt8 ? 0 : command::Cast(-std::numeric_limits<double>::infinity(), ComputeType(x.dtype));
  const auto value_at = [&](const Tap& tap) { return Where(tap.inside(), tap.Load(x), lowest); };
  const std::vector<Tap> taps = Tap::Of(window);

  Expr best = value_at(taps[0]);
  if (!taps[0].is_unrolled()) {
    const Expr maximum = internal::ReduceTaps(l, Reduction::kMax, best);
    const Expr wins = taps[0].inside() & ((best == maximum) | IsNan(best));
    l.SetResult(0, maximum);
    l.SetResult(1, internal::ReduceTaps(l, Reduction::kMin,
                                        Where(wins, Place(window, taps[0]), std::numeric_limits<int32_t>::max())));
    return;
  }
  const auto first_inside = [&](int i) { return window[i].padding > 0 ? Max(-Starts(window, i), 0) : 0; };
  Expr place = Place(window, first_inside(0), first_inside(1));
  for (const Tap& tap : std::span(taps).subspan(1)) {
    const Expr value = value_at(tap);
    const Expr wins = (value > best) | IsNan(value);
    best = Where(wins, value, best);
    place = Where(wins, Place(window, tap), place);
  }
  l.SetResult(0, best);
  l.SetResult(1, place);
}

void SendToPlaces(GradientContext& g, const Tensor& places);

// Its second result is the place of each maximum in its window.
constexpr OpDef kMaxPool = {
    .name = "max_pool2d",
    .infer = InferMaxPool,
    .lower = LowerMaxPool,
    .gradient = [](GradientContext& g) { SendToPlaces(g, g.result(1)); },
    .saves = SavesResults(1),
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kMaxPool);

// (x, places): what max_pool2d would give if it chose these places.
constexpr OpDef kMaxPoolSelect = {
    .name = "max_pool2d_select",
    .infer = InferImage<&Slide::output>,
    .lower =
        [](Lowering& l) {
          const Window window = WindowOf(l.attributes());
          l.SetResult(0, SumOverTaps(l, window, [&](const Tap& tap) {
                        return Where(l.Input(1) == Place(window, tap), tap.Load(l.InputArray(0)), 0);
                      }));
        },
    .gradient = [](GradientContext& g) { SendToPlaces(g, g.input(1)); },
    .saves = SavesInputs(1),
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kMaxPoolSelect);

// (upstream, places)
constexpr OpDef kMaxPoolBackward = {
    .name = "max_pool2d_backward",
    .infer = InferImage<&Slide::input>,
    .lower =
        [](Lowering& l) {
          const Window window = WindowOf(l.attributes());
          SumOverCoveringWindows(l, window, [&](const Tap& source, const Expr& row, const Expr& column) {
            return Where(source.Load(l.InputArray(1)) == Place(window, row, column), source.Load(l.InputArray(0)), 0);
          });
        },
    .gradient = [](GradientContext& g) { g.Set(0, Apply(kMaxPoolSelect, {g.upstream(), g.input(1)}, g.attributes)); },
    .saves = SavesInputs(1),
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kMaxPoolBackward);

void SendToPlaces(GradientContext& g, const Tensor& places) {
  g.Set(0, Apply(kMaxPoolBackward, {g.upstream(), places}, g.attributes));
}

// How many elements each window averages.
Expr Divisor(const Attributes& attributes) {
  const Window window = WindowOf(attributes);
  const auto count = [&](int i) {
    const Slide& slide = window[i];
    const int64_t margin = attributes[kCountIncludePad] != 0 ? slide.padding : 0;
    if (slide.padding <= margin && slide.overhang() <= margin) return Size(slide.size);
    const Expr start = Starts(window, i);
    return Min(start + slide.size, Size(slide.input + margin)) - Max(start, -margin);
  };
  return count(0) * count(1);
}

void AvgPoolGradient(GradientContext& g);

constexpr OpDef kAvgPool = {
    .name = "avg_pool2d",
    .infer = InferImage<&Slide::output>,
    .lower =
        [](Lowering& l) {
          const Expr sum =
              SumOverTaps(l, WindowOf(l.attributes()), [&](const Tap& tap) { return tap.Load(l.InputArray(0)); });
          l.SetResult(0, sum / Divisor(l.attributes()));
        },
    .gradient = AvgPoolGradient,
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kAvgPool);

constexpr OpDef kAvgPoolBackward = {
    .name = "avg_pool2d_backward",
    .infer = InferImage<&Slide::input>,
    .lower =
        [](Lowering& l) {
          const Window window = WindowOf(l.attributes());
          const Expr divisor = Divisor(l.attributes());
          const bool is_uniform = divisor.shape().empty();
          const Array shares = l.Store(is_uniform ? l.Input(0) : l.Input(0) / divisor);
          SumOverCoveringWindows(l, window, [&](const Tap& source, const Expr&, const Expr&) {
            return is_uniform ? source.Load(shares) / divisor : source.Load(shares);
          });
        },
    .gradient = [](GradientContext& g) { g.Set(0, Apply(kAvgPool, {g.upstream()}, g.attributes)); },
    .attribute_names = kAttributeNames,
};
NNC_REGISTER_OP(kAvgPoolBackward);

void AvgPoolGradient(GradientContext& g) { g.Set(0, Apply(kAvgPoolBackward, {g.upstream()}, g.attributes)); }

void RequireImages(std::string_view op, const Tensor& x) {
  if ((x.rank() != 3 && x.rank() != 4) || x.size(-2) == 0 || x.size(-1) == 0) {
    Reject(op, "expected images [N, C, H, W] or [C, H, W] with a height and a width, not ", ToString(x.shape()));
  }
}

// Sets slide.output.
Slide Checked(std::string_view op, Slide slide, bool ceil_mode) {
  constexpr int64_t kMaxSize = 46340;  // The places in a window fit an i32.
  if (slide.size < 1 || slide.size > kMaxSize)
    Reject(op, "the window must be from 1 to ", kMaxSize, ", not ", slide.size);
  if (slide.stride < 1) Reject(op, "the stride must be positive, not ", slide.stride);
  if (slide.padding < 0 || slide.padding > slide.size / 2) {
    Reject(op, "the padding must be from 0 to half the window of ", slide.size, ", not ", slide.padding);
  }
  const int64_t padded = slide.input + (2 * slide.padding);
  slide.stride = std::min(slide.stride, padded + slide.size);  // Longer strides all give one window.
  const int64_t room = padded - slide.size + (ceil_mode ? slide.stride - 1 : 0);
  if (room < 0) Reject(op, "the window of ", slide.size, " exceeds the padded input's ", padded);
  slide.output = (room / slide.stride) + 1;
  // A window may not start beyond the input.
  if ((slide.output - 1) * slide.stride >= slide.input + slide.padding) --slide.output;
  return slide;
}

Tensor Pool(const OpDef& op, const Operand& x, Size2d window, const functional::AvgPool2dOptions& options) {
  const CallSite site(x.where());
  RequireImages(op.name, x);
  if (x.rank() == 3) return Pool(op, x.Unsqueeze(0), window, options).Squeeze(0);
  const Size2d stride = options.stride.value_or(window);
  const Slide h =
      Checked(op.name, {x.shape()[2], 0, window.height, stride.height, options.padding.height}, options.ceil_mode);
  const Slide w =
      Checked(op.name, {x.shape()[3], 0, window.width, stride.width, options.padding.width}, options.ceil_mode);
  return ApplyAll(op, {x},
                  {h.input, h.output, h.size, h.stride, h.padding, w.input, w.output, w.size, w.stride, w.padding,
                   static_cast<int64_t>(internal::HasChannelsLast(x.layout())),
                   static_cast<int64_t>(options.count_include_pad)})[0];
}

// Output i averages the inputs that the interval [i, i + 1) / count of the axis touches.
Tensor AverageIntervals(const Tensor& x, int64_t axis, int64_t count) {
  const int64_t size = x.size(axis);
  std::vector<Tensor> means;
  means.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    means.push_back(
        Mean(x.Slice(axis, i * size / count, (((i + 1) * size) + count - 1) / count), axis, {.keepdim = true}));
  }
  return Cat(means, axis);
}

}  // namespace

Tensor functional::MaxPool2d(const Operand& x, Size2d window, const MaxPool2dOptions& options) {
  return Pool(kMaxPool, x, window, {options.stride, options.padding, options.ceil_mode});
}

Tensor functional::AvgPool2d(const Operand& x, Size2d window, const AvgPool2dOptions& options) {
  return Pool(kAvgPool, x, window, options);
}

Tensor functional::AdaptiveAvgPool2d(const Operand& x, Size2d size) {
  constexpr std::string_view kName = "adaptive_avg_pool2d";
  const CallSite site(x.where());
  RequireImages(kName, x);
  if (size.height < 1 || size.width < 1)
    Reject(kName, "the size must be positive, not ", size.height, " by ", size.width);
  if (size == Size2d(1)) return Mean(x, {-2, -1}, {.keepdim = true});
  if (x.size(-2) % size.height == 0 && x.size(-1) % size.width == 0) {
    return AvgPool2d(x, {x.size(-2) / size.height, x.size(-1) / size.width});
  }
  return AverageIntervals(AverageIntervals(x, -2, size.height), -1, size.width);
}

}  // namespace nnc
