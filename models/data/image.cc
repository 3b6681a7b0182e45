#include "models/data/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"

namespace nnc {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";
constexpr std::string_view kCutOff = "the file is cut off";

// Pixels row by row, as the file has them.
struct Bitmap {
  void SetSize(int64_t rows, int64_t columns) {
    if (rows < 1 || columns < 1) Fail("it holds no pixels");
    if (std::max(rows, columns) > kMaxImageSide || rows * columns > kMaxImagePixels) {
      Fail(absl::StrCat("it is ", columns, " pixels wide and ", rows, " high, and the limits are ", kMaxImageSide,
                        " a side and ", kMaxImagePixels, " in all"));
    }
    height = rows;
    width = columns;
  }

  // `convert` reads a pixel's channels and writes the new ones, which are no more and may lie in the same place.
  template <typename Convert>
  void Narrow(int fewer, Convert convert) {
    for (int64_t i = 0; i < height * width; ++i) convert(&pixels[i * channels], &pixels[i * fewer]);
    channels = fewer;
    pixels.resize(height * width * channels);
  }

  bool is_transposed() const { return orientation >= 5; }

  int64_t height = 0;
  int64_t width = 0;
  int channels = 0;
  int orientation = 1;  // EXIF's, from 1 to 8.
  std::vector<uint8_t> pixels;
};

// 0 past the end.
uint32_t NumberAt(std::string_view bytes, size_t offset, int size, bool big_endian = true) {
  uint32_t number = 0;
  for (int i = 0; i < size && offset + size <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

// EXIF data is a TIFF file. Like viewers, this takes a damaged one for upright.
int OrientationIn(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  const auto at = [&](size_t offset, int size) { return NumberAt(tiff, offset, size, tiff.starts_with("MM")); };
  const size_t directory = at(4, 4);
  for (size_t i = 0; i < at(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint32_t value = at(entry + 8, 2);
    if (at(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

void TurnUpright(Bitmap& bitmap) {
  if (bitmap.orientation == 1) return;
  const int code = bitmap.orientation;
  const bool mirrors_x = code == 2 || code == 3 || code == 7 || code == 8;
  const bool mirrors_y = code == 3 || code == 4 || code == 6 || code == 7;
  std::vector<uint8_t> turned(bitmap.pixels.size());
  const uint8_t* pixel = bitmap.pixels.data();
  for (int64_t row = 0; row < bitmap.height; ++row) {
    for (int64_t column = 0; column < bitmap.width; ++column, pixel += bitmap.channels) {
      const int64_t y = mirrors_y ? bitmap.height - 1 - row : row;
      const int64_t x = mirrors_x ? bitmap.width - 1 - column : column;
      const int64_t place = bitmap.is_transposed() ? x * bitmap.height + y : y * bitmap.width + x;
      std::copy_n(pixel, bitmap.channels, &turned[place * bitmap.channels]);
    }
  }
  if (bitmap.is_transposed()) std::swap(bitmap.height, bitmap.width);
  bitmap.pixels = std::move(turned);
}

// libpng's simplified interface would take 16-bit files for linear light, and brighten them.
class PngReader {
 public:
  explicit PngReader(std::string_view file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Bitmap Read(bool wants_pixels) {
    if (info_ == nullptr) Fail("out of memory");
    Bitmap bitmap;
    Guarded([&] {
      png_set_read_fn(png_, this, OnRead);
      // Only the chunks that make the picture are read, so that compressed text and profiles cost nothing.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_read_info(png_, info_);
    });
    bitmap.SetSize(png_get_image_height(png_, info_), png_get_image_width(png_, info_));
    bitmap.channels = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1;
    if (wants_pixels) ReadPixels(bitmap);
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0) {
      bitmap.orientation = OrientationIn({reinterpret_cast<const char*>(exif), size});
    }
    return bitmap;
  }

 private:
  void ReadPixels(Bitmap& bitmap) {
    constexpr int64_t kBestDeflateRatio = 1032;
    const int64_t packed = bitmap.height * static_cast<int64_t>(png_get_rowbytes(png_, info_));
    if (packed > std::ssize(rest_) * kBestDeflateRatio) Fail(kCutOff);
    int passes = 0;
    Guarded([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int colours = std::exchange(bitmap.channels, png_get_channels(png_, info_));
    const int64_t row_bytes = bitmap.width * bitmap.channels;
    bitmap.pixels.resize(bitmap.height * row_bytes);
    Guarded([&] {
      for (int64_t row = 0; row < passes * bitmap.height; ++row) {
        png_read_row(png_, &bitmap.pixels[row % bitmap.height * row_bytes], nullptr);
      }
      png_read_end(png_, info_);
    });
    if (bitmap.channels == colours) return;
    bitmap.Narrow(colours, [colours](const uint8_t* from, uint8_t* to) {
      const int alpha = from[colours];
      for (int c = 0; c < colours; ++c) to[c] = 255 - ((255 - from[c]) * alpha + 127) / 255;
    });
  }

  // libpng leaves `calls` by longjmp, so nothing in there may need a destructor.
  template <typename Calls>
  void Guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) Fail(is_cut_off_ ? kCutOff : absl::StrCat("damaged PNG: ", message_.data()));
    calls();
  }

  static void OnError(png_structp png, png_const_charp message) {
    auto& text = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(text.data(), text.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void OnRead(png_structp png, png_bytep bytes, size_t count) {
    auto& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    self.is_cut_off_ = count > self.rest_.size();
    if (self.is_cut_off_) png_error(png, "");
    std::ranges::copy(self.rest_.substr(0, count), bytes);
    self.rest_.remove_prefix(count);
  }

  std::string_view rest_;
  bool is_cut_off_ = false;
  std::array<char, 200> message_ = {};
  png_structp png_;
  png_infop info_;
};

// Walks the segments before the pixels for the orientation, and checks that the image has an end.
int InspectJpeg(std::string_view file) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  constexpr uint32_t kExifMarker = 0xe1;
  constexpr uint32_t kScanMarker = 0xda;
  int orientation = 1;
  for (size_t at = file.find('\xff', 2); at != std::string_view::npos && at + 4 <= file.size();) {
    const uint32_t marker = NumberAt(file, at + 1, 1);
    if (marker == kScanMarker) {
      const size_t end = file.rfind("\xff\xd9");
      if (end != std::string_view::npos && end > at) return orientation;
      break;
    }
    const size_t size = marker == 0xff || marker == 0 ? 1 : 2 + NumberAt(file, at + 2, 2);
    const std::string_view segment = file.substr(at + 4, std::max<size_t>(size, 4) - 4);
    if (marker == kExifMarker && segment.starts_with(kExif)) orientation = OrientationIn(segment.substr(kExif.size()));
    at = file.find('\xff', at + size);
  }
  Fail(kCutOff);
}

Bitmap ReadJpeg(std::string_view file, int64_t min_side, bool wants_pixels) {
  constexpr int kMostScans = 500;  // Each scan of a progressive file is a pass over the whole image.
  Bitmap bitmap = {.orientation = InspectJpeg(file)};
  const std::unique_ptr<void, decltype(&tj3Destroy)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  void* const jpeg = owner.get();
  if (jpeg == nullptr) Fail("out of memory");
  const auto check = [jpeg](int status) {
    if (status == 0) return;
    const std::string_view message = tj3GetErrorStr(jpeg);
    // Cameras and editors write such files, and all their pixels are there.
    for (const char* harmless : {"extraneous bytes", "Invalid SOS parameters", "JFIF revision", "bad ICC marker"}) {
      if (tj3GetErrorCode(jpeg) == TJERR_WARNING && absl::StrContains(message, harmless)) return;
    }
    Fail(absl::StrCat("damaged JPEG: ", message));
  };
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  check(tj3Set(jpeg, TJPARAM_SCANLIMIT, kMostScans));
  check(tj3DecompressHeader(jpeg, bytes, file.size()));
  bitmap.SetSize(tj3Get(jpeg, TJPARAM_JPEGHEIGHT), tj3Get(jpeg, TJPARAM_JPEGWIDTH));
  if (const int bits = tj3Get(jpeg, TJPARAM_PRECISION); bits != 8) {
    Fail(absl::StrCat("it has ", bits, " bits a channel, and a JPEG must have 8"));
  }
  const int space = tj3Get(jpeg, TJPARAM_COLORSPACE);
  const TJPF format = space == TJCS_GRAY ? TJPF_GRAY : space == TJCS_CMYK || space == TJCS_YCCK ? TJPF_CMYK : TJPF_RGB;
  bitmap.channels = format == TJPF_GRAY ? 1 : 3;
  // A Huffman code takes at least a bit for each block of 8x8 pixels.
  const bool is_too_short = bitmap.height * bitmap.width / 64 > 8 * std::ssize(file);
  if (is_too_short && tj3Get(jpeg, TJPARAM_ARITHMETIC) == 0) Fail(kCutOff);
  if (!wants_pixels) return bitmap;

  tjscalingfactor factor = {1, 1};
  const bool may_shrink = min_side > 0 && tj3Get(jpeg, TJPARAM_LOSSLESS) == 0;
  while (may_shrink && factor.denom < 8 && std::min(bitmap.height, bitmap.width) / (2 * factor.denom) >= min_side) {
    factor.denom *= 2;
  }
  check(tj3SetScalingFactor(jpeg, factor));
  bitmap.SetSize(TJSCALED(bitmap.height, factor), TJSCALED(bitmap.width, factor));
  bitmap.channels = tjPixelSize[format];
  bitmap.pixels.resize(bitmap.height * bitmap.width * bitmap.channels);
  check(tj3Decompress8(jpeg, bytes, file.size(), bitmap.pixels.data(), 0, format));
  if (format != TJPF_CMYK) return bitmap;
  bitmap.Narrow(3, [](const uint8_t* inks, uint8_t* to) {  // Inverted, as Adobe's programs store them.
    const int black = inks[3];
    for (int c = 0; c < 3; ++c) to[c] = (inks[c] * black + 127) / 255;
  });
  return bitmap;
}

Bitmap Decode(std::string_view file, std::string_view name, int64_t min_side, bool wants_pixels) {
  return data::InFile(name, [&] {
    if (file.starts_with(kPngMagic)) return PngReader(file).Read(wants_pixels);
    if (file.starts_with(kJpegMagic)) return ReadJpeg(file, min_side, wants_pixels);
    Fail(file.empty() ? "the file is empty" : "not a PNG or JPEG image");
  });
}

}  // namespace

bool IsImage(std::span<const std::byte> start) {
  return data::AsText(start).starts_with(kPngMagic) || data::AsText(start).starts_with(kJpegMagic);
}

Tensor DecodeImage(std::span<const std::byte> file, std::string_view name, const ImageOptions& options,
                   Location where) {
  const CallSite site(where);
  if (options.channels != 0 && options.channels != 1 && options.channels != 3) {
    io::FailInFile(name, absl::StrCat("an image can be read with 1 or 3 channels, not ", options.channels));
  }
  Bitmap bitmap = Decode(data::AsText(file), name, options.min_side, /*wants_pixels=*/true);
  if (options.channels == 1 && bitmap.channels == 3) {
    bitmap.Narrow(1, [](const uint8_t* rgb, uint8_t* to) { *to = Luma(rgb[0], rgb[1], rgb[2]); });
  }
  TurnUpright(bitmap);
  const Tensor image =
      data::Adopt(std::move(bitmap.pixels), {bitmap.height, bitmap.width, bitmap.channels}, kUInt8).Permute({2, 0, 1});
  return options.channels == 3 ? image.Expand({3, bitmap.height, bitmap.width}) : image;
}

Tensor ReadImage(const std::string& path, const ImageOptions& options, Location where) {
  const CallSite site(where);
  const std::string file = data::ReadWhole(path, kMaxImageFileBytes);
  return DecodeImage(std::as_bytes(std::span(file)), path, options);
}

Dims ReadImageShape(const std::string& path, Location where) {
  const CallSite site(where);
  const Bitmap bitmap = Decode(data::ReadWhole(path, kMaxImageFileBytes), path, 0, /*wants_pixels=*/false);
  if (bitmap.is_transposed()) return {bitmap.channels, bitmap.width, bitmap.height};
  return {bitmap.channels, bitmap.height, bitmap.width};
}

}  // namespace nnc
