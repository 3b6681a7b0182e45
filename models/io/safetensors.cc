#include "models/io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "models/io/file.h"
#include "nlohmann/json.hpp"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/autograd.h"

namespace nnc {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int kMaxHeaderDepth = 3;
constexpr const char* kMetadataKey = "__metadata__";
// In the order of DType.
constexpr std::array<std::string_view, kAllDTypes.size()> kTypeNames = {"BOOL", "U8",   "I32", "I64",
                                                                        "F16",  "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  DType dtype = kFloat32;
  Dims shape;
  int64_t begin = 0;
  int64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;  // In the order of their data.
  Metadata metadata;
};

int64_t ParseSize(const Json& size) {
  if (!size.is_number_unsigned() || size.get<int64_t>() < 0) Fail(size.dump() + " is not a size");
  return size.get<int64_t>();
}

Entry ParseEntry(const std::string& name, const Json& fields) {
  const auto type_name = fields.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(kTypeNames, type_name);
  if (type == kTypeNames.end()) Fail(absl::StrCat(name, " has the dtype ", type_name, ", which nnc lacks"));
  const auto& offsets = fields.at("data_offsets").get_ref<const Json::array_t&>();
  if (offsets.size() != 2) Fail(name + " needs two data offsets");

  Entry entry = {name, kAllDTypes[type - kTypeNames.begin()], {}, ParseSize(offsets[0]), ParseSize(offsets[1])};
  for (const Json& size : fields.at("shape").get_ref<const Json::array_t&>()) entry.shape.push_back(ParseSize(size));
  CheckShape(entry.shape);
  if (entry.end - entry.begin != ElementCount(entry.shape) * SizeOf(entry.dtype)) {
    Fail(
        absl::StrCat(name, " is ", ToString(entry.dtype, entry.shape), " but has ", entry.end - entry.begin, " bytes"));
  }
  return entry;
}

Header ParseHeader(const std::string& text, int64_t data_bytes) {
  std::array<std::set<std::string>, kMaxHeaderDepth + 1> keys;
  const Json root = Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& item) {
    if (depth > kMaxHeaderDepth) Fail("the header is nested too deeply");
    if (event == Json::parse_event_t::object_start && depth < kMaxHeaderDepth) keys[depth + 1].clear();
    if (event == Json::parse_event_t::key && !keys[depth].insert(item.get<std::string>()).second) {
      Fail(absl::StrCat("the header has the key ", item.dump(), " twice"));
    }
    return true;
  });

  Header header;
  for (const auto& [name, fields] : root.get_ref<const Json::object_t&>()) {
    if (name != kMetadataKey) {
      header.entries.push_back(ParseEntry(name, fields));
    } else if (!fields.is_null()) {
      header.metadata = fields.get<Metadata>();
    }
  }
  std::ranges::sort(header.entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t end = 0;
  for (const Entry& entry : header.entries) {
    if (entry.begin != end) Fail(absl::StrCat("the data of ", entry.name, " leaves a gap or overlaps another's"));
    end = entry.end;
  }
  if (end != data_bytes) {
    Fail(absl::StrCat(end > data_bytes ? "the file is cut off" : "the file is too long", ": its header describes ", end,
                      " bytes of data, and ", data_bytes, " follow"));
  }
  return header;
}

Header ReadHeader(io::InputFile& file, const std::string& path) {
  uint64_t size = 0;
  file.Read(std::as_writable_bytes(std::span(&size, 1)));
  if (size > kMaxHeaderBytes) io::FailInFile(path, "not a safetensors file, or its header is over 100 MB");
  const int64_t data_bytes = file.size() - static_cast<int64_t>(sizeof(size) + size);
  if (data_bytes < 0) io::FailInFile(path, "the file is cut off in its header");
  std::string text(size, '\0');
  file.Read(std::as_writable_bytes(std::span(text)));
  try {
    return ParseHeader(text, data_bytes);
  } catch (const Json::exception& error) {
    io::FailInFile(path, absl::StrCat("not a safetensors header: ", error.what()));
  } catch (const Error& error) {
    io::FailInFile(path, error.cause());
  }
}

size_t BytesOf(const Tensor& tensor) { return tensor.count() * SizeOf(tensor.dtype()); }

using NamedTensor = const TensorMap::value_type*;

std::string FormatHeader(const std::vector<NamedTensor>& tensors, const Metadata& metadata) {
  Json root = Json::object();
  if (!metadata.empty()) root[kMetadataKey] = metadata;
  size_t end = 0;
  for (NamedTensor named : tensors) {
    const auto& [name, tensor] = *named;
    const size_t begin = std::exchange(end, end + BytesOf(tensor));
    root[name] = {{"dtype", kTypeNames[static_cast<int>(tensor.dtype())]},
                  {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                  {"data_offsets", {begin, end}}};
  }
  try {
    std::string text = root.dump();
    text.append(-text.size() % sizeof(uint64_t), ' ');
    return text;
  } catch (const Json::exception& error) {
    Fail(absl::StrCat("save: names and metadata must be UTF-8: ", error.what()));
  }
}

}  // namespace

void Save(const TensorMap& tensors, const std::string& path, const Metadata& metadata, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  std::vector<NamedTensor> ordered;
  for (const auto& named : tensors) {
    if (named.first == kMetadataKey) Fail(absl::StrCat("save: the name ", kMetadataKey, " is reserved"));
    if (!named.second.defined()) Fail(absl::StrCat("save: ", named.first, " is an undefined tensor"));
    ordered.push_back(&named);
  }
  // Wider types first, so that every tensor is aligned for readers that map the file.
  std::ranges::stable_sort(ordered, std::greater(), [](NamedTensor named) { return SizeOf(named->second.dtype()); });
  const std::string header = FormatHeader(ordered, metadata);
  const uint64_t header_size = header.size();
  if (header_size > kMaxHeaderBytes) Fail("save: names and metadata take more than 100 MB");

  io::AtomicFile file(path);
  file.Write(std::as_bytes(std::span(&header_size, 1)));
  file.Write(std::as_bytes(std::span(header)));
  for (NamedTensor named : ordered) {
    const Tensor rows = named->second.Contiguous();
    const Tensor host = rows.device().is_host() ? rows : rows.To(Device::Cpu());
    file.Write({static_cast<const std::byte*>(host.data<void>()), BytesOf(host)});
  }
  file.Commit();
}

TensorMap Load(const std::string& path, Device device, Location where) {
  const CallSite site(where);
  io::InputFile file(path);
  TensorMap tensors;
  std::vector<std::byte> bytes;
  for (const Entry& entry : ReadHeader(file, path).entries) {
    bytes.resize(entry.end - entry.begin);
    file.Read(bytes);
    if (entry.dtype == kBool && std::ranges::any_of(bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
      io::FailInFile(path, entry.name + " has a bool that is neither 0 nor 1");
    }
    tensors[entry.name] = FromBytes(bytes, entry.shape, {entry.dtype, device}).SetName(entry.name);
  }
  return tensors;
}

Metadata LoadMetadata(const std::string& path, Location where) {
  const CallSite site(where);
  io::InputFile file(path);
  return ReadHeader(file, path).metadata;
}

}  // namespace nnc
