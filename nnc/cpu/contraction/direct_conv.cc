#include "nnc/cpu/contraction/direct_conv.h"

#include <algorithm>
#include <array>
#include <vector>

#include "nnc/cpu/micro/microkernels.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;
using Kind = LibraryCall::Kind;

constexpr int64_t kPixelsPerBand = 256;

struct Tap {
  int64_t index;  // In the weight.
  int64_t shift;  // In the source.
};

// Along one axis, positions that use the same taps. The i-th is `first + i * step`, and for each tap it reads the
// source at `i * source_step + shift`. A convolution has one phase, and its input's gradient one for each remainder of
// the stride.
struct Phase {
  int64_t first = 0;
  int64_t count = 0;
  std::vector<Tap> taps;
};

struct Axis {
  Axis(const LibraryCall& call, int axis) {
    const ConvArrays conv(call);
    const int64_t stride = call.geometry.stride[axis];
    const bool is_reversed = call.kind == Kind::kConvInputGradient;
    source_size = (is_reversed ? conv.output : conv.input).shape()[2 + axis];
    size = (is_reversed ? conv.input : conv.output).shape()[2 + axis];
    (is_reversed ? step : source_step) = stride;
    for (int64_t first = 0; first < std::min(step, size); ++first) {
      Phase& phase = phases.emplace_back(first, DivideUp(size - first, step));
      for (int64_t tap = 0; tap < conv.weight.shape()[2 + axis]; ++tap) {
        const int64_t shift = tap * call.geometry.dilation[axis] - call.geometry.padding[axis];
        if (is_reversed && (first - shift) % stride != 0) continue;
        phase.taps.push_back({tap, is_reversed ? (first - shift) / stride : shift});
        shifts = {std::min(shifts.begin, phase.taps.back().shift), std::max(shifts.end, phase.taps.back().shift + 1)};
      }
    }
  }

  int64_t count() const { return phases[0].count; }
  // The part of the source, padding included, that some positions of every phase read.
  Range Reach(Range positions) const {
    return {positions.begin * source_step + shifts.begin, (positions.end - 1) * source_step + shifts.end};
  }
  bool is_padded() const { return shifts.begin < 0 || Reach({0, count()}).end > source_size; }

  int64_t source_size = 0;
  int64_t source_step = 1;
  int64_t size = 0;
  int64_t step = 1;
  std::vector<Phase> phases;
  Range shifts = {0, 1};
};

// A phase of each axis, as the tables of a product over a band of rows.
struct Windows {
  const Phase* rows;
  int64_t width;
  std::vector<int64_t> corners;   // Of each position's window, in the band of the source.
  std::vector<int64_t> elements;  // Of a window, from its corner: by tap and then by channel.
  std::vector<int64_t> targets;   // Of each position, in the band of the other image.
  std::vector<int64_t> taps;      // In the weight.
};

class WindowedConv : public DirectConv {
 public:
  explicit WindowedConv(const LibraryCall& call)
      : is_reversed_(call.kind == Kind::kConvInputGradient),
        weight_shape_(ConvArrays(call).weight.shape()),
        source_channels_(weight_shape_[is_reversed_ ? 0 : 1]),
        channels_(weight_shape_[is_reversed_ ? 1 : 0]),
        taps_(weight_shape_[2] * weight_shape_[3]),
        y_(call, 0),
        x_(call, 1),
        images_(call.a.shape()[0]),
        band_rows_(DivideUp(y_.count(), DivideUp(y_.count() * x_.count(), kPixelsPerBand))),
        is_padded_(y_.is_padded() || x_.is_padded()),
        band_stride_((is_padded_ ? x_.Reach({0, x_.count()}).size() : x_.source_size) * source_channels_) {
    for (const Phase& rows : y_.phases) {
      for (const Phase& columns : x_.phases) windows_.push_back(WindowsOf(rows, columns));
    }
  }

  void Multiply(const Operands& operands, Share share) const final {
    ForEachBand(share.Of(images_ * y_.count()), y_.count(), y_.count(),
                [&](int64_t image, Range rows) { MultiplyRows(operands, image, rows); });
  }

  void MultiplyRows(const Operands& operands, int64_t image, Range rows) const final {
    for (int64_t row = rows.begin; row < rows.end; row += band_rows_) {
      MultiplyBand(operands, image, {row, std::min(row + band_rows_, rows.end)});
    }
  }

 protected:
  virtual void MultiplyBand(const Operands& operands, int64_t image, Range rows) const = 0;

  int64_t weight_count() const { return taps_ * source_channels_ * channels_; }
  int64_t band_bytes() const { return is_padded_ ? FloatBytes(y_.Reach({0, band_rows_}).size() * band_stride_) : 0; }
  int64_t TargetOffset(int64_t image, Range rows) const {
    return (image * y_.size + rows.begin * y_.step) * x_.size * channels_;
  }

  // The rows of the source that a band reads: where they lie, or in scratch with their padding.
  const float* SourceBand(const void* source, int64_t image, Range rows, std::byte* scratch) const {
    const int64_t stride = x_.source_size * source_channels_;
    const float* const pixels = Floats(source) + image * y_.source_size * stride;
    const Range reach = y_.Reach(rows);
    if (!is_padded_) return pixels + reach.begin * stride;
    const int64_t before = -x_.shifts.begin * source_channels_;
    const int64_t inside = std::min(stride, band_stride_ - before);
    float* to = Floats(scratch);
    float* filled = to;
    for (int64_t row = reach.begin; row < reach.end; ++row, to += band_stride_) {
      if (row < 0 || row >= y_.source_size) continue;
      std::fill(filled, to + before, 0.0F);
      filled = std::copy_n(pixels + row * stride, inside, to + before);
    }
    std::fill(filled, to, 0.0F);
    return Floats(scratch);
  }

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  const Microkernels& micro_ = *HostMicrokernels();
  bool is_reversed_;
  Dims weight_shape_;
  int64_t source_channels_;
  int64_t channels_;
  int64_t taps_;
  std::vector<Windows> windows_;
  // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  Windows WindowsOf(const Phase& rows, const Phase& columns) const {
    Windows windows{.rows = &rows, .width = columns.count};
    for (int64_t i = 0; i < band_rows_; ++i) {
      for (int64_t j = 0; j < columns.count; ++j) {
        windows.corners.push_back(i * y_.source_step * band_stride_ + j * x_.source_step * source_channels_);
        windows.targets.push_back(((rows.first + i * y_.step) * x_.size + columns.first + j * x_.step) * channels_);
      }
    }
    for (const Tap& row : rows.taps) {
      for (const Tap& column : columns.taps) {
        windows.taps.push_back(row.index * weight_shape_[3] + column.index);
        const int64_t first =
            (row.shift - y_.shifts.begin) * band_stride_ + (column.shift - x_.shifts.begin) * source_channels_;
        for (int64_t channel = 0; channel < source_channels_; ++channel) windows.elements.push_back(first + channel);
      }
    }
    return windows;
  }

  Axis y_;
  Axis x_;
  int64_t images_;
  int64_t band_rows_;
  bool is_padded_;
  int64_t band_stride_;
};

// kConv and kConvInputGradient: windows by weights.
class ImageConv final : public WindowedConv {
 public:
  using WindowedConv::WindowedConv;

  Needs needs() const override {
    return {.shared_bytes = FloatBytes(weight_count()), .scratch_bytes = band_bytes(), .begins = true};
  }

  void Begin(const Operands& operands, Share share) const override {
    const Range range = share.Of(source_channels_);
    const int64_t filter_size = taps_ * weight_shape_[1];
    float* to = Floats(operands.shared) + range.begin * channels_;
    for (const Windows& windows : windows_) {
      for (const int64_t tap : windows.taps) {
        const float* const from = Floats(operands.b) + tap * weight_shape_[1];
        if (is_reversed_) {
          micro_.copy({range.size(), channels_, from + range.begin * filter_size, filter_size, to, channels_});
        } else {
          micro_.transpose({channels_, range.size(), from + range.begin, filter_size, to, channels_});
        }
        to += source_channels_ * channels_;
      }
    }
  }

 private:
  void MultiplyBand(const Operands& operands, int64_t image, Range rows) const override {
    Product product{.columns = channels_,
                    .a = SourceBand(operands.a, image, rows, operands.scratch),
                    .b = Floats(operands.shared),
                    .b_stride = channels_,
                    .out = Floats(operands.out) + TargetOffset(image, rows),
                    .bias = Floats(operands.bias)};
    for (const Windows& windows : windows_) {
      product.rows = (std::min(rows.end, windows.rows->count) - rows.begin) * windows.width;
      product.terms = std::ssize(windows.elements);
      product.a_rows = windows.corners.data();
      product.a_terms = windows.elements.data();
      product.out_rows = windows.targets.data();
      MultiplyPaced(micro_, operands, product);
      product.b += product.terms * channels_;
    }
  }
};

// The same tables the other way round: the windows' transpose by the output's gradient.
class WeightGradient final : public WindowedConv {
 public:
  WeightGradient(const LibraryCall& call, int threads)
      : WindowedConv(call),
        threads_(threads),
        sums_stride_(RoundUp(weight_count(), kFloatsPerLine)),
        sum_rows_(Multiples(taps_ * source_channels_, channels_)) {}

  Needs needs() const override {
    return {.shared_bytes = FloatBytes(threads_ * sums_stride_),
            .scratch_bytes = band_bytes(),
            .begins = true,
            .ends = true};
  }

  void Begin(const Operands& operands, Share share) const override {
    std::fill_n(Sums(operands, share.index), weight_count(), 0.0F);
  }

  void End(const Operands& operands, Share share) const override {
    const Range range = share.Of(source_channels_);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t first = tap * source_channels_ + range.begin;
      float* const total = Sums(operands, share.index) + first * channels_;
      for (int thread = 0; thread < threads_; ++thread) {
        if (thread != share.index)
          micro_.add(Sums(operands, thread) + first * channels_, total, range.size() * channels_);
      }
      micro_.transpose(
          {range.size(), channels_, total, channels_, Floats(operands.out) + first, taps_ * source_channels_});
    }
  }

 private:
  float* Sums(const Operands& operands, int thread) const { return Floats(operands.shared) + thread * sums_stride_; }

  void MultiplyBand(const Operands& operands, int64_t image, Range rows) const override {
    const Windows& windows = windows_[0];
    MultiplyPaced(micro_, operands,
                  {.rows = taps_ * source_channels_,
                   .columns = channels_,
                   .terms = rows.size() * windows.width,
                   .a = SourceBand(operands.b, image, rows, operands.scratch),
                   .a_rows = windows.elements.data(),
                   .a_terms = windows.corners.data(),
                   .b = Floats(operands.a) + TargetOffset(image, rows),
                   .b_stride = channels_,
                   .out = Sums(operands, operands.thread),
                   .out_rows = sum_rows_.data(),
                   .accumulates = true});
  }

  int threads_;
  int64_t sums_stride_;
  std::vector<int64_t> sum_rows_;
};

}  // namespace

std::unique_ptr<DirectConv> MakeDirectConv(const LibraryCall& call, const Setting& setting) {
  if (call.kind == Kind::kConvWeightGradient) return std::make_unique<WeightGradient>(call, setting.threads);
  return std::make_unique<ImageConv>(call);
}

}  // namespace nnc::cpu
