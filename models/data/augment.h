// Resizing, cropping and random changes of images, u8[channels, height, width] on the CPU.
//
//   nnc::Frame varied = nnc::Augment(frame, "x", {.shift = 4, .flip = true});
//   Tensor square = nnc::FitImage(nnc::ReadImage("cat.jpg"), 224, 224);

#ifndef MODELS_DATA_AUGMENT_H_
#define MODELS_DATA_AUGMENT_H_

#include <cstdint>
#include <string>

#include "models/data/frame.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

// Bilinear, and averaging when it shrinks.
Tensor ResizeImage(const Tensor& image, int64_t height, int64_t width, Location where = Location::current());

// Takes the largest centred part of that aspect ratio, keeps `share` of each of its sides, and resizes it.
Tensor FitImage(const Tensor& image, int64_t height, int64_t width, double share = 1,
                Location where = Location::current());

// A view of the middle.
Tensor CenterCrop(const Tensor& image, int64_t height, int64_t width, Location where = Location::current());

// The changes happen in this order. The defaults change nothing.
struct AugmentOptions {
  // Of the result; by default, the image's own. Unless the image is resized, a part of this size is cut at random.
  int64_t height = 0;
  int64_t width = 0;
  // If either is not 1, a random part is resized to the result. It has from `min_area` to all of the image's area, and
  // is up to `aspect` times wider or taller in shape than the result.
  double min_area = 1;
  double aspect = 1;
  int64_t shift = 0;  // The image moves by up to this many pixels each way, and black fills the gap.
  bool flip = false;  // Left to right, half of the time.
  // Each is multiplied by a factor within this much of 1.
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  // The standard deviation of a shift along the principal components of the colours of natural images.
  double lighting = 0;

  bool resizes() const { return min_area != 1 || aspect != 1; }
  friend bool operator==(const AugmentOptions&, const AugmentOptions&) = default;
};

Tensor Augment(const Tensor& image, const AugmentOptions& options, KeyedRandom random,
               Location where = Location::current());

// Augments a column whenever it is read, with draws that depend on the loader's seed, the epoch and the row.
Frame Augment(const Frame& frame, const std::string& column, const AugmentOptions& options,
              Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_AUGMENT_H_
