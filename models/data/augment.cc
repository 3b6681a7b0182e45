#include "models/data/augment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "models/data/image.h"
#include "nnc/core/host_pool.h"
#include "nnc/core/provenance.h"

namespace nnc {
namespace {

// An image in any layout.
struct Source {
  explicit Source(const Tensor& image) : tensor(image.device().is_host() ? image : image.To(Device::Cpu())) {
    if (image.dtype() != kUInt8 || image.rank() != 3 || image.count() == 0) {
      Fail("an image is u8[channels, height, width], not " + ToString(image.dtype(), image.shape()));
    }
    const Layout& layout = tensor.layout();
    data = tensor.data<uint8_t>();
    std::tie(channels, height, width) = std::tie(layout.shape[0], layout.shape[1], layout.shape[2]);
    std::tie(channel_step, row_step, pixel_step) = std::tie(layout.strides[0], layout.strides[1], layout.strides[2]);
  }

  Tensor tensor;
  const uint8_t* data;
  int64_t channels, height, width;
  int64_t channel_step, row_step, pixel_step;
};

// A contiguous image that starts black.
struct Canvas {
  Canvas(int64_t planes, int64_t rows, int64_t columns) : channels(planes), height(rows), width(columns) {
    if (std::min(height, width) < 1 || std::max(height, width) > kMaxImageSide || height * width > kMaxImagePixels) {
      Fail(absl::StrCat("an image cannot be made ", width, " pixels wide and ", height, " high"));
    }
    pixels.resize(channels * height * width);
  }

  uint8_t* row(int64_t channel, int64_t y) { return pixels.data() + (channel * height + y) * width; }
  Tensor ToTensor() const { return FromData(pixels, {channels, height, width}, Device::Cpu()); }

  int64_t channels, height, width;
  PooledVector<uint8_t> pixels;
};

// NOLINTNEXTLINE(bugprone-incorrect-roundings): what is negative becomes 0 anyway, and lround does not vectorise.
uint8_t ToPixel(float value) { return std::min(std::max(static_cast<int>(value + 0.5F), 0), 255); }

struct Box {
  double top, left, height, width;
};

// Copies the part of the image that starts at (top, left), which may lie outside it.
void Cut(const Source& image, int64_t top, int64_t left, Canvas& canvas) {
  const int64_t first = std::max<int64_t>(-left, 0);
  const int64_t count = std::min(canvas.width, image.width - left) - first;
  const int64_t end_row = std::min(canvas.height, image.height - top);
  const int64_t step = image.pixel_step;
  for (int64_t c = 0; c < canvas.channels && count > 0; ++c) {
    for (int64_t y = std::max<int64_t>(-top, 0); y < end_row; ++y) {
      const uint8_t* from = image.data + c * image.channel_step + (top + y) * image.row_step + (left + first) * step;
      uint8_t* to = canvas.row(c, y) + first;
      if (step == 1) {
        std::copy_n(from, count, to);
      } else {
        for (int64_t x = 0; x < count; ++x) to[x] = from[x * step];
      }
    }
  }
}

// For each new pixel along an axis, the weights of `taps` old ones in a row: a triangle, at least a new pixel wide.
struct Filter {
  Filter(int64_t size, double begin, double length, int64_t count) : firsts(count) {
    const double scale = length / static_cast<double>(count);
    const double reach = std::max(scale, 1.0);
    taps = std::min(static_cast<int64_t>(std::ceil(2 * reach)), size);
    weights.resize(count * taps);
    for (int64_t i = 0; i < count; ++i) {
      const double centre = begin + (static_cast<double>(i) + 0.5) * scale - 0.5;
      firsts[i] = std::clamp<int64_t>(std::floor(centre - reach) + 1, 0, size - taps);
      const auto own = std::span(weights).subspan(i * taps, taps);
      float total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        total += own[tap] = std::max(1 - std::abs(static_cast<double>(firsts[i] + tap) - centre) / reach, 0.0);
      }
      for (float& weight : own) weight /= total;
    }
  }

  int64_t taps;
  PooledVector<int64_t> firsts;
  PooledVector<float> weights;
};

// Makes each row of kChannels planes from `first_channel` on. Rows are blended first, since that runs along memory.
template <int kChannels>
void ResamplePlanes(const Source& image, int64_t first_channel, const Filter& down, const Filter& across,
                    Canvas& canvas) {
  constexpr int kLanes = kChannels == 1 ? 1 : 4;  // A pixel is one vector, whose spare lane is ignored.
  const int64_t left = across.firsts.front();
  const int64_t step = image.pixel_step;
  const int64_t length = (across.firsts.back() + across.taps - 1 - left) * step + kChannels;
  const int64_t taps = across.taps;
  PooledVector<float> blended(length + kLanes);
  float* const __restrict line = blended.data();
  for (int64_t y = 0; y < canvas.height; ++y) {
    std::fill_n(line, length, 0.0F);
    for (int64_t tap = 0; tap < down.taps; ++tap) {
      const float weight = down.weights[y * down.taps + tap];
      const uint8_t* from =
          image.data + first_channel * image.channel_step + (down.firsts[y] + tap) * image.row_step + left * step;
      for (int64_t i = 0; weight != 0 && i < length; ++i) line[i] += weight * static_cast<float>(from[i]);
    }
    std::array<uint8_t*, kChannels> to;
    for (int c = 0; c < kChannels; ++c) to[c] = canvas.row(first_channel + c, y);
    const float* weights = across.weights.data();
    for (int64_t x = 0; x < canvas.width; ++x, weights += taps) {
      const float* from = line + (across.firsts[x] - left) * step;
      std::array<float, kLanes> sums = {};
      for (int64_t tap = 0; tap < taps; ++tap, from += step) {
        for (int lane = 0; lane < kLanes; ++lane) sums[lane] += weights[tap] * from[lane];
      }
      for (int c = 0; c < kChannels; ++c) to[c][x] = ToPixel(sums[c]);
    }
  }
}

void Resample(const Source& image, const Box& box, Canvas& canvas) {
  if (box.height == static_cast<double>(canvas.height) && box.width == static_cast<double>(canvas.width)) {
    return Cut(image, static_cast<int64_t>(box.top), static_cast<int64_t>(box.left), canvas);
  }
  const Filter down(image.height, box.top, box.height, canvas.height);
  const Filter across(image.width, box.left, box.width, canvas.width);
  if (image.channels == 3 && image.channel_step == 1) return ResamplePlanes<3>(image, 0, down, across, canvas);
  for (int64_t c = 0; c < image.channels; ++c) ResamplePlanes<1>(image, c, down, across, canvas);
}

// The largest centred box that is `ratio` times as wide as it is high, times `share`.
Box CentredBox(const Source& image, double ratio, double share) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const double rows = std::clamp(std::round(share * std::min(height, width / ratio)), 1.0, height);
  const double columns = std::clamp(std::round(share * std::min(width, height * ratio)), 1.0, width);
  return {(height - rows) / 2, (width - columns) / 2, rows, columns};
}

double RatioOf(const Canvas& canvas) { return static_cast<double>(canvas.width) / static_cast<double>(canvas.height); }

Box RandomBox(const Source& image, double ratio, const AugmentOptions& options, KeyedRandom& random) {
  constexpr int kTries = 10;
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  for (int i = 0; i < kTries; ++i) {
    const double area = height * width * random.Uniform(options.min_area, 1);
    const double shape = ratio * std::pow(options.aspect, random.Uniform(-1, 1));
    const double rows = std::round(std::sqrt(area / shape));
    const double columns = std::round(std::sqrt(area * shape));
    if (std::min(rows, columns) < 1 || rows > height || columns > width) continue;
    const double top = std::floor(random.Uniform(0, height - rows + 1));
    return {top, std::floor(random.Uniform(0, width - columns + 1)), rows, columns};
  }
  Box box = CentredBox(image, ratio * std::pow(options.aspect, random.Uniform(-1, 1)), 1);
  box.top = std::floor(random.Uniform(0, height - box.height + 1));
  box.left = std::floor(random.Uniform(0, width - box.width + 1));
  return box;
}

// The usual eigenvalues and eigenvectors of the covariance of ImageNet's colours, which run from 0 to 1.
constexpr std::array<double, 3> kColourVariances = {0.2175, 0.0188, 0.0045};
constexpr std::array<std::array<double, 3>, 3> kColourAxes = {
    {{-0.5675, -0.5808, -0.5836}, {0.7192, -0.0045, -0.6948}, {0.4009, -0.8140, 0.4203}}};

// All four are linear, so they take one pass and round once.
void Jitter(const AugmentOptions& options, KeyedRandom& random, Canvas& canvas) {
  if (options.brightness == 0 && options.contrast == 0 && options.saturation == 0 && options.lighting == 0) return;
  const auto factor = [&](double amount) { return static_cast<float>(random.Uniform(1 - amount, 1 + amount)); };
  const float brightness = factor(options.brightness);
  const float contrast = factor(options.contrast);
  const float saturation = factor(options.saturation);
  const float gain = brightness * contrast;
  const bool is_rgb = canvas.channels == 3;
  const int64_t count = is_rgb ? canvas.height * canvas.width : std::ssize(canvas.pixels);
  uint8_t* const red = canvas.pixels.data();
  uint8_t* const green = red + (is_rgb ? count : 0);
  uint8_t* const blue = green + (is_rgb ? count : 0);
  const auto mean = [count](const uint8_t* plane) {
    return static_cast<float>(std::accumulate(plane, plane + count, int64_t{0})) / static_cast<float>(count);
  };
  const auto grey = [](float r, float g, float b) { return 0.299F * r + 0.587F * g + 0.114F * b; };
  std::array<float, 3> offsets;
  offsets.fill(contrast == 1 ? 0 : brightness * (1 - contrast) * grey(mean(red), mean(green), mean(blue)));
  if (!is_rgb) {
    for (int64_t i = 0; i < count; ++i) red[i] = ToPixel(gain * static_cast<float>(red[i]) + offsets[0]);
    return;
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double amount = 255 * options.lighting * random.Normal() * kColourVariances[axis];
    for (int c = 0; c < 3; ++c) offsets[c] += static_cast<float>(amount * kColourAxes[axis][c]);
  }
  const float own = gain * saturation;
  const float shared = gain - own;
  for (int64_t i = 0; i < count; ++i) {
    const std::array<float, 3> old = {static_cast<float>(red[i]), static_cast<float>(green[i]),
                                      static_cast<float>(blue[i])};
    const float base = shared * grey(old[0], old[1], old[2]);
    red[i] = ToPixel(own * old[0] + base + offsets[0]);
    green[i] = ToPixel(own * old[1] + base + offsets[1]);
    blue[i] = ToPixel(own * old[2] + base + offsets[2]);
  }
}

void Check(const AugmentOptions& options) {
  const auto require = [](std::string_view name, double value, double low, double high) {
    if (value >= low && value <= high) return;
    Fail(absl::StrCat("augment: ", name, " must be from ", low, " to ", high, ", not ", value));
  };
  require("min_area", options.min_area, 0.001, 1);
  require("aspect", options.aspect, 1, 10);
  require("shift", static_cast<double>(options.shift), 0, kMaxImageSide);
  require("brightness", options.brightness, 0, 1);
  require("contrast", options.contrast, 0, 1);
  require("saturation", options.saturation, 0, 1);
  require("lighting", options.lighting, 0, 1);
}

void RequireRoom(const Source& image, int64_t height, int64_t width) {
  if (height >= 1 && width >= 1 && height <= image.height && width <= image.width) return;
  Fail(absl::StrCat("cannot cut ", height, "x", width, " pixels from an image of ", image.height, "x", image.width));
}

}  // namespace

Tensor ResizeImage(const Tensor& image, int64_t height, int64_t width, Location where) {
  const CallSite site(where);
  const Source source(image);
  Canvas canvas(source.channels, height, width);
  Resample(source, {0, 0, static_cast<double>(source.height), static_cast<double>(source.width)}, canvas);
  return canvas.ToTensor();
}

Tensor FitImage(const Tensor& image, int64_t height, int64_t width, double share, Location where) {
  const CallSite site(where);
  if (!(share > 0 && share <= 1)) Fail(absl::StrCat("the share of an image to keep cannot be ", share));
  const Source source(image);
  Canvas canvas(source.channels, height, width);
  Resample(source, CentredBox(source, RatioOf(canvas), share), canvas);
  return canvas.ToTensor();
}

Tensor CenterCrop(const Tensor& image, int64_t height, int64_t width, Location where) {
  const CallSite site(where);
  const Source source(image);
  RequireRoom(source, height, width);
  return image.Narrow(1, (source.height - height) / 2, height).Narrow(2, (source.width - width) / 2, width);
}

Tensor Augment(const Tensor& image, const AugmentOptions& options, KeyedRandom random, Location where) {
  const CallSite site(where);
  Check(options);
  Source source(image);
  Canvas canvas(source.channels, options.height != 0 ? options.height : source.height,
                options.width != 0 ? options.width : source.width);
  if (options.resizes()) Resample(source, RandomBox(source, RatioOf(canvas), options, random), canvas);
  if (options.resizes() && options.shift > 0) {
    source = Source(canvas.ToTensor());
    std::ranges::fill(canvas.pixels, 0);
  }
  if (!options.resizes() || options.shift > 0) {
    RequireRoom(source, canvas.height, canvas.width);
    const auto offset = [&](int64_t room) { return random.Below(room + 2 * options.shift + 1) - options.shift; };
    const int64_t top = offset(source.height - canvas.height);
    Cut(source, top, offset(source.width - canvas.width), canvas);
  }
  if (options.flip && random.Below(2) == 1) {
    for (auto row = canvas.pixels.begin(); row != canvas.pixels.end(); row += canvas.width) {
      std::reverse(row, row + canvas.width);
    }
  }
  Jitter(options, random, canvas);
  return canvas.ToTensor();
}

Frame Augment(const Frame& frame, const std::string& column, const AugmentOptions& options, Location where) {
  const CallSite site(where);
  Check(options);
  frame.FindStored(column);  // So that a wrong name fails here.
  return frame.Derive(column, [=](Frame::Row& row) { return Augment(row[column], options, row.random(), where); });
}

}  // namespace nnc
