#include "models/data/idx.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "absl/strings/str_cat.h"
#include "models/io/file.h"
#include "nnc/core/provenance.h"

namespace nnc {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are swapped from big-endian");

// Leaves room for the header and for gzip's framing, and still fits zlib's 32-bit counts.
constexpr int64_t kMaxFileBytes = kMaxIdxBytes + kMaxIdxBytes / 64;

bool IsGzip(std::span<const std::byte> bytes) {
  return bytes.size() >= 2 && bytes[0] == std::byte{0x1f} && bytes[1] == std::byte{0x8b};
}

// A file's contents, inflated if it is gzipped. zlib's own gzread takes no memory, and ignores trailing bytes.
class Contents {
 public:
  explicit Contents(std::span<const std::byte> file) : rest_(file), gzipped_(IsGzip(file)) {
    constexpr int kGzipOnly = 16;
    if (gzipped_ && inflateInit2(&stream_, MAX_WBITS + kGzipOnly) != Z_OK) Fail("out of memory");
  }
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() { inflateEnd(&stream_); }

  // No more than this many bytes are left.
  int64_t bound() const {
    constexpr int64_t kBestDeflateRatio = 1032;
    constexpr int64_t kBufferedInput = 16;
    return gzipped_ ? (std::ssize(rest_) + kBufferedInput) * kBestDeflateRatio : std::ssize(rest_);
  }

  // Returns whether there were enough bytes.
  bool Read(std::span<std::byte> bytes) {
    if (gzipped_) return Inflate(bytes);
    if (bytes.size() > rest_.size()) return false;
    std::ranges::copy(rest_.first(bytes.size()), bytes.begin());
    rest_ = rest_.subspan(bytes.size());
    return true;
  }

 private:
  bool Inflate(std::span<std::byte> bytes) {
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out > 0) {
      if (status_ == Z_STREAM_END) {  // A gzip file may have several members.
        if (rest_.empty()) return false;
        if (!IsGzip(rest_)) Fail("other bytes follow the gzip data");
        inflateReset(&stream_);
      }
      stream_.next_in = reinterpret_cast<const Bytef*>(rest_.data());
      stream_.avail_in = rest_.size();
      status_ = inflate(&stream_, Z_NO_FLUSH);
      rest_ = rest_.last(stream_.avail_in);
      if (status_ == Z_BUF_ERROR) Fail("the file is cut off: its gzip data has no end");
      if (status_ != Z_OK && status_ != Z_STREAM_END) {
        Fail(absl::StrCat("the gzip data is corrupt: ", stream_.msg != nullptr ? stream_.msg : zError(status_)));
      }
    }
    return true;
  }

  std::span<const std::byte> rest_;
  bool gzipped_;
  z_stream stream_ = {};
  int status_ = Z_OK;
};

template <typename Narrow>
std::vector<std::byte> WidenToInt32(const std::vector<std::byte>& bytes) {
  std::vector<std::byte> wide(bytes.size() / sizeof(Narrow) * sizeof(int32_t));
  std::copy_n(reinterpret_cast<const Narrow*>(bytes.data()), bytes.size() / sizeof(Narrow),
              reinterpret_cast<int32_t*>(wide.data()));
  return wide;
}

struct ElementType {
  std::byte code;
  int size;
  DType dtype;
  std::vector<std::byte> (*widen)(const std::vector<std::byte>&) = nullptr;
};
constexpr std::array<ElementType, 6> kElementTypes = {{
    {std::byte{0x08}, 1, kUInt8},
    {std::byte{0x09}, 1, kInt32, WidenToInt32<int8_t>},
    {std::byte{0x0b}, 2, kInt32, WidenToInt32<int16_t>},
    {std::byte{0x0c}, 4, kInt32},
    {std::byte{0x0d}, 4, kFloat32},
    {std::byte{0x0e}, 8, kFloat64},
}};

std::array<std::byte, 4> ReadHeaderWord(Contents& contents) {
  std::array<std::byte, 4> word = {};
  if (!contents.Read(word)) Fail("the file is cut off in its header");
  return word;
}

Dims ReadShape(Contents& contents, int rank) {
  if (rank > kMaxRank) Fail(absl::StrCat("it has ", rank, " axes, and the limit is ", kMaxRank));
  Dims shape;
  for (int axis = 0; axis < rank; ++axis) {
    auto size = ReadHeaderWord(contents);
    std::ranges::reverse(size);
    shape.push_back(std::bit_cast<uint32_t>(size));
  }
  CheckShape(shape);
  return shape;
}

Tensor Parse(std::span<const std::byte> file) {
  if (file.empty()) Fail("the file is empty");
  Contents contents(file);
  const auto magic = ReadHeaderWord(contents);
  const auto* type = std::ranges::find(kElementTypes, magic[2], &ElementType::code);
  if (magic[0] != std::byte{0} || magic[1] != std::byte{0} || type == kElementTypes.end()) {
    Fail(IsGzip(magic) ? "not an IDX file: it is gzipped twice" : "not an IDX file, gzipped or plain");
  }
  const Dims shape = ReadShape(contents, std::to_integer<int>(magic[3]));
  const int64_t size = ElementCount(shape) * type->size;
  const std::string promise = absl::StrCat("the shape ", ToString(shape), " in its header takes ", size, " bytes");
  if (size > kMaxIdxBytes) Fail(absl::StrCat(promise, ", and the limit is ", kMaxIdxBytes));
  if (size > contents.bound()) Fail("the file is cut off: " + promise);

  std::vector<std::byte> data(size);
  if (!contents.Read(data)) Fail("the file is cut off: " + promise);
  if (std::array<std::byte, 1> spare = {}; contents.Read(spare)) Fail("the file is too long: " + promise);
  for (auto element = data.begin(); type->size > 1 && element != data.end(); element += type->size) {
    std::reverse(element, element + type->size);
  }
  if (type->widen != nullptr) data = type->widen(data);
  return FromBytes(data, shape, {type->dtype, Device::Cpu()});
}

void CheckFileSize(int64_t size, std::string_view name) {
  if (size > kMaxFileBytes) io::FailInFile(name, absl::StrCat("too large: the limit is ", kMaxIdxBytes, " bytes"));
}

}  // namespace

Tensor ReadIdx(const std::string& path, Location where) {
  const CallSite site(where);
  io::InputFile file(path);
  CheckFileSize(file.size(), path);
  std::vector<std::byte> bytes(file.size());
  file.Read(bytes);
  return ParseIdx(bytes, path);
}

Tensor ParseIdx(std::span<const std::byte> file, std::string_view name, Location where) {
  const CallSite site(where);
  CheckFileSize(std::ssize(file), name);
  try {
    return Parse(file);
  } catch (const Error& error) {
    io::FailInFile(name, error.cause());
  }
}

}  // namespace nnc
