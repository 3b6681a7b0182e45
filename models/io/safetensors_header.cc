#include "models/io/safetensors_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "models/io/json.h"
#include "nnc/core/spelling.h"

namespace nnc::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr uint64_t kMaxHeaderBytes = 100'000'000;
// A parsed value takes far more memory than its text.
constexpr int64_t kMaxHeaderItems = 4'000'000;
constexpr const char* kMetadataKey = "__metadata__";
// Its value is the header's checksum, a space and the data's.
constexpr const char* kChecksumKey = "nnc.crc32c";

template <typename T>
Number WidenInteger(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof(value));
  if (!std::in_range<int64_t>(value)) Fail(absl::StrCat("the value ", value, " does not fit in i64"));
  return value;
}

Number WidenE5M2(const std::byte* address) {
  const std::array half = {std::byte{0}, *address};
  return Number::Load(kFloat16, half.data());
}

Number WidenE4M3(const std::byte* address) {
  const int bits = std::to_integer<int>(*address) & 0x7f;
  if (bits == 0x7f) return std::numeric_limits<double>::quiet_NaN();
  const double size = bits < 8 ? std::ldexp(bits, -9) : std::ldexp(8 + bits % 8, bits / 8 - 10);
  return *address < std::byte{0x80} ? size : -size;
}

// nnc's own come first, in the order of DType.
constexpr auto kTypes = std::to_array<StoredType>({
    {"BOOL", 1, kBool},
    {"U8", 1, kUInt8},
    {"I32", 4, kInt32},
    {"I64", 8, kInt64},
    {"F16", 2, kFloat16},
    {"BF16", 2, kBFloat16},
    {"F32", 4, kFloat32},
    {"F64", 8, kFloat64},
    {"I8", 1, kInt32, WidenInteger<int8_t>},
    {"I16", 2, kInt32, WidenInteger<int16_t>},
    {"U16", 2, kInt32, WidenInteger<uint16_t>},
    {"U32", 4, kInt64, WidenInteger<uint32_t>},
    {"U64", 8, kInt64, WidenInteger<uint64_t>},
    {"F8_E5M2", 1, kFloat16, WidenE5M2},
    {"F8_E4M3", 1, kFloat16, WidenE4M3},
});

// The checksums are of what the file means and not of how it is spelled, so another writer may reorder it.
class Checksum {
 public:
  void Add(int64_t number) { Extend({reinterpret_cast<const char*>(&number), sizeof(number)}); }
  void Add(std::string_view text) {
    Add(std::ssize(text));
    Extend(text);
  }
  std::string text() const { return absl::StrCat(absl::Hex(static_cast<uint32_t>(crc_), absl::kZeroPad8)); }

 private:
  void Extend(std::string_view bytes) { crc_ = absl::ExtendCrc32c(crc_, bytes); }

  absl::crc32c_t crc_{0};
};

std::string HeaderChecksum(const Header& header) {
  Checksum checksum;
  checksum.Add(std::ssize(header.entries));
  for (const Header::Entry& entry : header.entries) {
    checksum.Add(entry.name);
    checksum.Add(entry.type->name);
    checksum.Add(entry.shape.size());
    for (const int64_t size : entry.shape) checksum.Add(size);
  }
  for (const auto& [key, value] : header.metadata) {
    checksum.Add(key);
    checksum.Add(value);
  }
  return checksum.text();
}

std::string DataChecksum(const Header& header) {
  Checksum checksum;
  for (const Header::Entry& entry : header.entries) checksum.Add(entry.crc);
  return checksum.text();
}

[[noreturn]] void FailChecksum(const std::string& path, std::string_view part) {
  FailInFile(path, absl::StrCat("the file is damaged: its ", part, " does not match its checksum (a program that ",
                                "changes a file on purpose must drop ", kChecksumKey, " from the metadata)"));
}

bool HasTooManyItems(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return c == ',' || c == '[' || c == '{'; }) > kMaxHeaderItems;
}

Header::Entry ParseEntry(const std::string& name, const Json& fields) {
  const Json::Array& offsets = fields["data_offsets"].items();
  if (offsets.size() != 2) fields.Fail("needs two data offsets");
  const auto* type = std::ranges::find(kTypes, fields["dtype"].AsString(), &StoredType::name);
  if (type == kTypes.end()) fields.Fail(absl::StrCat("nnc lacks the dtype ", Quoted(fields["dtype"].AsString())));
  std::vector<int64_t> sizes;
  for (const Json& size : fields["shape"].items()) sizes.push_back(size.AsInt(0));

  Header::Entry entry = {name, type, {}, offsets[0].AsInt(0)};
  try {
    entry.shape = Dims(sizes);
    CheckShape(entry.shape);
  } catch (const Error& error) {
    fields.Fail(error.cause());
  }
  if (const int64_t bytes = offsets[1].AsInt(0) - entry.begin; bytes != entry.bytes()) {
    fields.Fail(absl::StrCat(type->name, ToString(entry.shape), " takes ", entry.bytes(), " bytes, not ", bytes));
  }
  return entry;
}

void CheckCoverage(std::vector<Header::Entry>& entries, int64_t data_bytes, const std::string& path) {
  std::ranges::sort(entries, {}, [](const Header::Entry& entry) { return std::pair(entry.begin, entry.bytes()); });
  int64_t end = 0;
  for (const Header::Entry& entry : entries) {
    if (entry.begin != end)
      FailInFile(path, "the data of " + Quoted(entry.name) + " leaves a gap or overlaps another's");
    end += entry.bytes();
  }
  if (end != data_bytes) {
    FailInFile(path, absl::StrCat(end > data_bytes ? "the file is cut off" : "the file is too long",
                                  ": its header describes ", end, " bytes of data, and ", data_bytes, " follow"));
  }
}

std::string ReadText(const InputFile& file, const std::string& path) {
  uint64_t size = 0;
  file.ReadAt(0, std::as_writable_bytes(std::span(&size, 1)));
  if (size > kMaxHeaderBytes) FailInFile(path, "not a safetensors file, or its header is over 100 MB");
  if (sizeof(size) + size > file.size()) FailInFile(path, "the file is cut off in its header");
  std::string text(size, '\0');
  file.ReadAt(sizeof(size), std::as_writable_bytes(std::span(text)));
  if (HasTooManyItems(text)) FailInFile(path, "the header has more than 4 million items");
  return text;
}

}  // namespace

const StoredType& StoredType::Of(DType dtype) { return kTypes[static_cast<int>(dtype)]; }

Header Header::Read(const InputFile& file, const std::string& path) {
  const std::string text = ReadText(file, path);
  const Json root = Json::Parse(text, path + ": bad safetensors header");
  Header header{.data_offset = static_cast<int64_t>(sizeof(uint64_t) + text.size())};
  for (const auto& [name, fields] : root.members()) {
    if (name != kMetadataKey) {
      header.entries.push_back(ParseEntry(name, fields));
    } else if (!fields.is_null()) {
      for (const auto& [key, value] : fields.members()) header.metadata.emplace(key, value.AsString());
    }
  }
  CheckCoverage(header.entries, file.size() - header.data_offset, path);
  std::ranges::sort(header.entries, {}, &Entry::name);

  if (const auto checksums = header.metadata.extract(kChecksumKey)) {
    const std::string first = HeaderChecksum(header) + " ";
    if (!checksums.mapped().starts_with(first)) FailChecksum(path, "header");
    header.data_checksum = checksums.mapped().substr(first.size());
  }
  return header;
}

std::string Header::Format() const {
  if (metadata.contains(kChecksumKey)) Fail(absl::StrCat("save: the metadata key ", kChecksumKey, " is reserved"));
  Json::Object notes(metadata.begin(), metadata.end());
  notes.emplace_back(kChecksumKey, absl::StrCat(HeaderChecksum(*this), " ", DataChecksum(*this)));
  Json::Object root;
  root.emplace_back(kMetadataKey, std::move(notes));
  for (const Entry& entry : entries) {
    if (entry.name == kMetadataKey) Fail(absl::StrCat("save: the name ", kMetadataKey, " is reserved"));
    root.emplace_back(entry.name,
                      Json::Object{{"dtype", std::string(entry.type->name)},
                                   {"shape", Json::ArrayOf(entry.shape)},
                                   {"data_offsets", Json::Array{entry.begin, entry.begin + entry.bytes()}}});
  }
  std::string text = Json(std::move(root)).Dump();
  text.append(-text.size() % sizeof(uint64_t), ' ');
  const uint64_t size = text.size();
  if (size > kMaxHeaderBytes || HasTooManyItems(text)) {
    Fail("save: names and metadata take more than 100 MB, or more than 4 million items");
  }
  return text.insert(0, reinterpret_cast<const char*>(&size), sizeof(size));
}

void Header::VerifyData(const std::string& path) const {
  if (data_checksum && *data_checksum != DataChecksum(*this)) FailChecksum(path, "data");
}

}  // namespace nnc::io
