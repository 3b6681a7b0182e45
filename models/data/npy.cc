#include "models/data/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::vector<std::byte>;

template <typename From, typename To>
void Widen(Bytes& bytes) {
  Bytes wide(bytes.size() / sizeof(From) * sizeof(To));
  const std::span from(reinterpret_cast<const From*>(bytes.data()), bytes.size() / sizeof(From));
  std::ranges::transform(from, reinterpret_cast<To*>(wide.data()), [](From value) {
    if (!std::in_range<To>(value)) Fail(absl::StrCat("the element ", value, " is too large for i64"));
    return static_cast<To>(value);
  });
  bytes = std::move(wide);
}

void MakeBools(Bytes& bytes) {
  for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
}

struct ElementType {
  int size() const { return code[1] - '0'; }

  std::string_view code;
  DType dtype;
  void (*convert)(Bytes&) = nullptr;
};
// The first of each dtype is the one that is written.
constexpr std::array<ElementType, 12> kElementTypes = {{
    {"b1", kBool, MakeBools},
    {"u1", kUInt8},
    {"i4", kInt32},
    {"i8", kInt64},
    {"f2", kFloat16},
    {"f4", kFloat32},
    {"f8", kFloat64},
    {"i1", kInt32, Widen<int8_t, int32_t>},
    {"i2", kInt32, Widen<int16_t, int32_t>},
    {"u2", kInt32, Widen<uint16_t, int32_t>},
    {"u4", kInt64, Widen<uint32_t, int64_t>},
    {"u8", kInt64, Widen<uint64_t, int64_t>},
}};

// The Python literal that describes the array.
class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = String();
      Expect(":");
      if (key == "descr" && type == nullptr) {
        ReadType();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = Accept("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape" && !shape) {
        ReadShape();
      } else {
        Fail(absl::StrCat("its header has an unknown or repeated key, ", Quoted(key)));
      }
      if (!Accept(",") && !rest_.starts_with('}')) Expect("}");
    }
    if (!absl::StripAsciiWhitespace(rest_).empty()) Fail("its header goes on after its end");
    if (type == nullptr || !fortran_order || !shape) Fail("its header lacks descr, fortran_order or shape");
  }

  const ElementType* type = nullptr;
  bool big_endian = false;
  std::optional<bool> fortran_order;
  std::optional<Dims> shape;

 private:
  bool Accept(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  [[noreturn]] void FailExpecting(std::string_view what) const {
    Fail(absl::StrCat("its header is damaged: expected ", what, " at ", Quoted(rest_.substr(0, 20))));
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) FailExpecting(token);
  }

  std::string_view String() {
    const size_t end = Accept("'") ? rest_.find('\'') : Accept("\"") ? rest_.find('"') : std::string_view::npos;
    if (end == std::string_view::npos) FailExpecting("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  void ReadType() {
    if (Accept("[")) Fail("it holds records with named fields; save a plain array of numbers");
    const std::string_view descr = String();
    big_endian = descr.starts_with('>');
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O'))
      Fail("it holds pickled Python objects, which are never loaded; save an array of numbers");
    type = std::ranges::find(kElementTypes, code, &ElementType::code);
    if (type == kElementTypes.end()) {
      Fail(
          absl::StrCat("its elements are ", Quoted(descr), ", but must be bools, integers or floats of up to 64 bits"));
    }
  }

  void ReadShape() {
    shape.emplace();
    Expect("(");
    while (!Accept(")")) {
      if (shape->size() == kMaxRank) Fail(absl::StrCat("it has too many axes: the limit is ", kMaxRank));
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) FailExpecting("a size");
      rest_.remove_prefix(end - rest_.data());
      shape->push_back(size);
      Accept("L");  // As Python 2 wrote it.
      if (!Accept(",") && !rest_.starts_with(')')) Expect(")");
    }
    CheckShape(*shape);
  }

  std::string_view rest_;
};

// `read` gives the file's `left` bytes in turn.
Tensor Parse(int64_t left, const std::function<void(std::span<std::byte>)>& read) {
  const auto take = [&](int64_t count) {
    if (count > left) Fail("the file is cut off in its header");
    left -= count;
    Bytes bytes = data::LargeVector<std::byte>(count);
    read(bytes);
    return bytes;
  };
  const Bytes start = take(kNpyMagic.size() + 2);
  if (data::AsText(start).starts_with("PK")) Fail("it is a zip archive, such as an npz file; unzip it first");
  if (!data::AsText(start).starts_with(kNpyMagic)) Fail("not an npy file");
  const int version = std::to_integer<int>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) Fail(absl::StrCat("it has version ", version, " of the format, not 1, 2 or 3"));
  const Bytes length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxNpyHeaderBytes) Fail(absl::StrCat("its header is too long: the limit is ", kMaxNpyHeaderBytes));
  const Bytes text = take(length);
  const Header header(data::AsText(text));

  const int width = header.type->size();
  Dims shape = *header.shape;
  const int64_t size = ElementCount(shape) * width;
  if (size != left || size > kMaxNpyBytes) {
    const std::string promise = absl::StrCat("the shape ", ToString(shape), " in its header takes ", size, " bytes");
    if (size > kMaxNpyBytes) Fail(absl::StrCat(promise, ", and the limit is ", kMaxNpyBytes));
    Fail((size > left ? "the file is cut off: " : "the file is too long: ") + promise);
  }
  Bytes bytes = take(size);
  for (auto element = bytes.begin(); header.big_endian && element != bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
  if (header.type->convert != nullptr) header.type->convert(bytes);
  if (!*header.fortran_order) return data::Adopt(std::move(bytes), shape, header.type->dtype);
  Dims axes;
  for (int axis = shape.size() - 1; axis >= 0; --axis) axes.push_back(axis);
  std::ranges::reverse(shape);
  return data::Adopt(std::move(bytes), shape, header.type->dtype).Permute(axes).Contiguous();
}

Tensor Writable(const Tensor& tensor) {
  return data::OnHost(tensor.dtype() == kBFloat16 ? tensor.To(kFloat32) : tensor);
}

std::string HeaderOf(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefixBytes = kNpyMagic.size() + 4;
  const ElementType& type = *std::ranges::find(kElementTypes, tensor.dtype(), &ElementType::dtype);
  std::string text =
      absl::StrCat("{'descr': '", type.size() == 1 ? "|" : "<", type.code, "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "", "), }");
  text.append(kAlignment - 1 - (kPrefixBytes + text.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kNpyMagic, version_and_length, text);
}

}  // namespace

Tensor ReadNpy(const std::string& path, Location where) {
  const CallSite site(where);
  io::InputFile file(path);
  return data::InFile(path, [&] { return Parse(file.size(), [&](std::span<std::byte> bytes) { file.Read(bytes); }); });
}

Tensor ParseNpy(std::span<const std::byte> file, std::string_view name, Location where) {
  const CallSite site(where);
  const auto read = [&](std::span<std::byte> bytes) {
    std::ranges::copy(file.first(bytes.size()), bytes.begin());
    file = file.subspan(bytes.size());
  };
  return data::InFile(name, [&] { return Parse(std::ssize(file), read); });
}

void WriteNpy(const Tensor& tensor, const std::string& path, Location where) {
  const CallSite site(where);
  const Tensor host = Writable(tensor);
  const std::string header = HeaderOf(host);
  io::AtomicFile file(path);
  file.Write(std::as_bytes(std::span(header)));
  file.Write(data::BytesOf(host));
  file.Commit();
}

std::string ToNpy(const Tensor& tensor, Location where) {
  const CallSite site(where);
  const Tensor host = Writable(tensor);
  return HeaderOf(host).append(data::AsText(data::BytesOf(host)));
}

}  // namespace nnc
