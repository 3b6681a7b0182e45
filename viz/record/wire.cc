#include "viz/record/wire.h"

#include <nmmintrin.h>

#include <cstring>

#include "absl/strings/str_cat.h"

namespace nnc::record {
namespace wire {
namespace {

// A header is the payload's size (4 bytes), the kind (1), the payload's checksum (4) and its own (3). With a checksum
// of its own, a damaged size is not taken for a file that was cut off.
constexpr int kPayloadChecksumAt = 5;
constexpr int kHeaderChecksumAt = 9;

// CRC32C. Most frames have a few dozen bytes, for which io::ExtendCrc's three chains would only add time.
[[gnu::target("sse4.2")]] uint32_t Checksum(std::string_view bytes) {
  uint64_t sum = UINT32_MAX;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    sum = _mm_crc32_u64(sum, word);
  }
  for (const char byte : bytes) sum = _mm_crc32_u8(sum, byte);
  return ~static_cast<uint32_t>(sum);
}

}  // namespace

void FailCorrupt(std::string_view cause) { Fail(absl::StrCat("the records are corrupt: ", cause)); }

void AppendFixed(std::string& bytes, uint64_t number, int size) {
  for (int i = 0; i < size; ++i) bytes.push_back(static_cast<char>(number >> 8 * i));
}

uint64_t LoadFixed(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) number |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return number;
}

void CheckPreamble(std::string_view bytes) {
  if (!kMark.starts_with(bytes.substr(0, kMark.size()))) Fail("these are not the records of an nnc run");
  if (bytes.size() < kPreambleBytes) return;
  const uint64_t version = LoadFixed(bytes.substr(kMark.size(), kPreambleBytes - kMark.size()));
  if (version > kFormatVersion) {
    Fail(absl::StrCat("the records are of version ", version, ", from a newer nnc; this one reads version ",
                      kFormatVersion));
  }
  if (version != kFormatVersion) FailCorrupt(absl::StrCat("there is no version ", version));
}

bool HasValidHeader(std::string_view frame) {
  return (Checksum(frame.substr(0, kHeaderChecksumAt)) & 0xFFFFFF) == LoadFixed(frame.substr(kHeaderChecksumAt, 3));
}

int64_t FrameBytes(std::string_view frame, int64_t max_payload_bytes) {
  if (!HasValidHeader(frame)) FailCorrupt("a header does not match its checksum");
  const auto size = static_cast<int64_t>(LoadFixed(frame.substr(0, 4)));
  if (size > max_payload_bytes) {
    FailCorrupt(absl::StrCat("one has ", size, " bytes, and the limit is ", max_payload_bytes));
  }
  return kHeaderBytes + size;
}

void CheckPayload(std::string_view frame) {
  if (Checksum(frame.substr(kHeaderBytes)) != LoadFixed(frame.substr(kPayloadChecksumAt, 4))) {
    FailCorrupt("a record does not match its checksum");
  }
}

Frame Writer::Finish(int kind, int64_t max_payload_bytes) && {
  const std::string_view payload = std::string_view(bytes_).substr(kHeaderBytes);
  if (std::ssize(payload) > max_payload_bytes) {
    Fail(absl::StrCat("a record would have ", payload.size(), " bytes; the limit is ", max_payload_bytes));
  }
  std::string header;
  AppendFixed(header, payload.size(), 4);
  AppendFixed(header, kind, 1);
  AppendFixed(header, Checksum(payload), 4);
  AppendFixed(header, Checksum(header), 3);
  header.copy(bytes_.data(), kHeaderBytes);
  return {std::move(bytes_)};
}

}  // namespace wire

std::string Preamble() {
  std::string bytes(wire::kMark);
  wire::AppendFixed(bytes, kFormatVersion, wire::kPreambleBytes - wire::kMark.size());
  return bytes;
}

}  // namespace nnc::record
