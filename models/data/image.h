// PNG and JPEG images.
//
//   Tensor photo = nnc::ReadImage("cat.jpg");  // u8[3, height, width]
//
// The contents, not the name, tell the format. An image comes upright, as its EXIF orientation says, with 8 bits a
// channel; palettes and CMYK become RGB, and what is transparent lies on white. Colour profiles are ignored. A file
// that is cut off, damaged or past the limits below is an Error that names it; the limits are checked before
// allocating.

#ifndef MODELS_DATA_IMAGE_H_
#define MODELS_DATA_IMAGE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nnc/dynamic/tensor.h"

namespace nnc {

inline constexpr int64_t kMaxImageFileBytes = int64_t{1} << 30;
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 27;
inline constexpr int64_t kMaxImageSide = 65'535;

struct ImageOptions {
  int channels = 0;  // 1 or 3. By default 1 for a grey file, and otherwise 3.
  // If positive, a JPEG may come 2, 4 or 8 times smaller, which is faster, while each side keeps this many pixels.
  int64_t min_side = 0;
};

// u8[channels, height, width] on the CPU, with the channels innermost in memory.
Tensor ReadImage(const std::string& path, const ImageOptions& options = {}, Location where = Location::current());
// Likewise from a file's bytes. `name` stands for it in errors.
Tensor DecodeImage(std::span<const std::byte> file, std::string_view name, const ImageOptions& options = {},
                   Location where = Location::current());

// The shape that ReadImage would give, without decoding the pixels.
Dims ReadImageShape(const std::string& path, Location where = Location::current());

// A colour's grey, by ITU-R BT.601.
constexpr uint8_t Luma(int red, int green, int blue) {
  return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

// Whether a file that starts with these bytes is a PNG or a JPEG.
bool IsImage(std::span<const std::byte> start);

}  // namespace nnc

#endif  // MODELS_DATA_IMAGE_H_
