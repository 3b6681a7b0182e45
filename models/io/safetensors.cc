#include "models/io/safetensors.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/io/crc32c.h"
#include "models/io/safetensors_header.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/uninitialized.h"

namespace nnc {
namespace {

using io::Header;
using Entry = Header::Entry;

// A slice is still in cache when its checksum is taken.
constexpr int64_t kSliceBytes = 256 << 10;
// A thread takes this much at a time: whole huge pages, so that no two wait for one to be cleared.
constexpr int64_t kChunkBytes = 4 << 20;
// Bounds the host's memory for tensors that are on their way to a GPU.
constexpr int64_t kBatchBytes = 256 << 20;
constexpr int64_t kMaxReaders = 16;

// Reads entries on several threads, and sets their CRCs.
class DataReader {
 public:
  DataReader(const io::InputFile& file, int64_t data_offset) : file_(file), data_offset_(data_offset) {}

  int64_t pending_bytes() const { return pending_bytes_; }

  // The data is dropped if `to` is null.
  void Add(Entry& entry, std::byte* to) {
    for (int64_t done = 0; done < entry.bytes(); done += kChunkBytes) {
      chunks_.push_back({&entry, data_offset_ + entry.begin + done, std::min(kChunkBytes, entry.bytes() - done),
                         to == nullptr ? nullptr : to + done});
    }
    pending_bytes_ += entry.bytes();
  }

  void ReadPending() {
    std::ranges::sort(chunks_, {}, &Chunk::offset);
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      std::vector<std::byte> scratch;
      for (size_t i = next++; i < chunks_.size(); i = next++) Read(chunks_[i], scratch);
    };
    std::vector<std::future<void>> helpers;
    const int64_t readers = std::min({pending_bytes_ / kChunkBytes, int64_t{ThreadCount()}, kMaxReaders});
    while (std::ssize(helpers) + 1 < readers) helpers.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& helper : helpers) helper.get();
    for (const Chunk& chunk : std::exchange(chunks_, {})) {
      const absl::crc32c_t so_far{chunk.entry->crc};
      chunk.entry->crc = static_cast<uint32_t>(absl::ConcatCrc32c(so_far, chunk.crc, chunk.bytes));
    }
    pending_bytes_ = 0;
  }

 private:
  struct Chunk {
    Entry* entry;
    int64_t offset;
    int64_t bytes;
    std::byte* to;
    absl::crc32c_t crc{0};
  };

  void Read(Chunk& chunk, std::vector<std::byte>& scratch) const {
    if (chunk.to == nullptr) scratch.resize(kSliceBytes);
    for (int64_t done = 0; done < chunk.bytes; done += kSliceBytes) {
      const std::span slice(chunk.to == nullptr ? scratch.data() : chunk.to + done,
                            std::min(kSliceBytes, chunk.bytes - done));
      file_.ReadAt(chunk.offset + done, slice);
      chunk.crc = io::ExtendCrc(chunk.crc, slice);
    }
  }

  const io::InputFile& file_;
  int64_t data_offset_;
  std::vector<Chunk> chunks_;
  int64_t pending_bytes_ = 0;
};

// Host memory for an entry as the file has it.
Uninitialized RoomFor(const Entry& entry) {
  if (entry.type->widen != nullptr) return {Layout::Contiguous({entry.bytes()}), {kUInt8, Device::Cpu()}};
  return {Layout::Contiguous(entry.shape), {entry.type->dtype, Device::Cpu()}};
}

Tensor Decode(const Entry& entry, const Uninitialized& stored) {
  const io::StoredType& type = *entry.type;
  if (type.dtype == kBool && std::ranges::any_of(stored.bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
    Fail("a bool is neither 0 nor 1");
  }
  if (type.widen == nullptr) return stored.tensor;
  const Uninitialized wide(Layout::Contiguous(entry.shape), {type.dtype, Device::Cpu()});
  for (int64_t i = 0, count = wide.tensor.count(); i < count; ++i) {
    type.widen(&stored.bytes[i * type.size]).To(type.dtype).Store(&wide.bytes[i * SizeOf(type.dtype)]);
  }
  return wide.tensor;
}

// Returns the CRC.
uint32_t WriteData(io::AtomicFile& file, const Tensor& tensor) {
  const Tensor rows = tensor.Contiguous();
  const Tensor host = rows.device().is_host() ? rows : rows.To(Device::Cpu());
  std::span rest(static_cast<const std::byte*>(host.data<void>()), host.count() * SizeOf(host.dtype()));
  absl::crc32c_t crc{0};
  while (!rest.empty()) {
    const std::span slice = rest.first(std::min<size_t>(kSliceBytes, rest.size()));
    crc = io::ExtendCrc(crc, slice);
    file.Write(slice);
    rest = rest.subspan(slice.size());
  }
  return static_cast<uint32_t>(crc);
}

}  // namespace

void Save(const TensorMap& tensors, const std::string& path, const Metadata& metadata, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  Header header{.metadata = metadata};
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) Fail(absl::StrCat("save: ", name, " is an undefined tensor"));
    header.entries.push_back({name, &io::StoredType::Of(tensor.dtype()), tensor.shape()});
  }
  // Wider types first, so that every tensor is aligned for readers that map the file.
  std::vector<Entry*> ordered;
  for (Entry& entry : header.entries) ordered.push_back(&entry);
  std::ranges::stable_sort(ordered, std::greater(), [](const Entry* entry) { return entry->type->size; });
  for (int64_t end = 0; Entry* entry : ordered) entry->begin = std::exchange(end, end + entry->bytes());

  const std::string draft = header.Format();
  io::AtomicFile file(path);
  file.Write(std::as_bytes(std::span(draft)));
  for (Entry* entry : ordered) entry->crc = WriteData(file, tensors.at(entry->name));
  const std::string with_checksum = header.Format();
  file.Rewrite(0, std::as_bytes(std::span(with_checksum)));
  file.Commit();
}

TensorMap Load(const std::string& path, Device device, Location where) {
  return LoadWithMetadata(path, device, where).tensors;
}

TensorFile LoadWithMetadata(const std::string& path, Device device, Location where) {
  const CallSite site(where);
  const Initializing at_once;
  const io::InputFile file(path);
  Header header = Header::Read(file, path);
  DataReader reader(file, header.data_offset);
  TensorMap tensors;
  std::vector<std::pair<const Entry*, Uninitialized>> batch;
  for (Entry& next : header.entries) {
    reader.Add(next, batch.emplace_back(&next, RoomFor(next)).second.bytes.data());
    if (reader.pending_bytes() < kBatchBytes && &next != &header.entries.back()) continue;
    reader.ReadPending();
    for (const auto& [entry, stored] : std::exchange(batch, {})) {
      try {
        tensors[entry->name] = Decode(*entry, stored).To(device).SetName(entry->name);
      } catch (const Error& error) {
        io::FailInFile(path, absl::StrCat(Quoted(entry->name), ": ", error.cause()));
      }
    }
  }
  header.VerifyData(path);
  return {std::move(tensors), std::move(header.metadata)};
}

Metadata LoadMetadata(const std::string& path, Location where) {
  const CallSite site(where);
  return Header::Read(io::InputFile(path), path).metadata;
}

FileSummary InspectFile(const std::string& path, Location where) {
  const CallSite site(where);
  const io::InputFile file(path);
  Header header = Header::Read(file, path);
  FileSummary summary{.metadata = header.metadata, .has_checksum = header.data_checksum.has_value()};
  DataReader reader(file, header.data_offset);
  for (Entry& entry : header.entries) {
    summary.entries.push_back({entry.name, std::string(entry.type->name), entry.shape, entry.bytes()});
    if (summary.has_checksum) reader.Add(entry, nullptr);
  }
  reader.ReadPending();
  header.VerifyData(path);
  return summary;
}

}  // namespace nnc
