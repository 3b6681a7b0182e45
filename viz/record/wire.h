// The bytes of the format: the preamble, frames, and the numbers and text inside them.

#ifndef VIZ_RECORD_WIRE_H_
#define VIZ_RECORD_WIRE_H_

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "viz/record/encoding.h"

namespace nnc::record::wire {

inline constexpr std::string_view kMark = "\x89nncrun\n";
inline constexpr int kPreambleBytes = 12;
inline constexpr int kHeaderBytes = 12;

// A record's kind is its position in Record, and a request's is this much more than its position in Request.
inline constexpr int kFirstRequestKind = 64;
// Only in files.
inline constexpr int kIndexKind = 128;
inline constexpr int kEndKind = 129;

inline constexpr int kRecordKinds = std::variant_size_v<Record>;

[[noreturn]] void FailCorrupt(std::string_view cause);

// Fails unless `bytes` start a preamble of our version, as far as they go.
void CheckPreamble(std::string_view bytes);

// These two take at least a header. The size includes the header, whose checksum must be right.
bool HasValidHeader(std::string_view frame);
int64_t FrameBytes(std::string_view frame, int64_t max_payload_bytes);

void CheckPayload(std::string_view frame);
inline int KindOfFrame(std::string_view frame) { return static_cast<uint8_t>(frame[4]); }

// Lowest byte first.
void AppendFixed(std::string& bytes, uint64_t number, int size);
uint64_t LoadFixed(std::string_view bytes);

// Makes one frame.
class Writer {
 public:
  Writer() : bytes_(kHeaderBytes, '\0') {}

  void Byte(uint8_t byte) { bytes_.push_back(static_cast<char>(byte)); }
  void Bytes(std::string_view bytes) { bytes_.append(bytes); }
  // Seven bits a byte, with the sign in the lowest bit, so that kNone is as short as 0.
  void Integer(int64_t integer) {
    uint64_t bits = static_cast<uint64_t>(integer) << 1 ^ static_cast<uint64_t>(integer >> 63);
    for (; bits >= 0x80; bits >>= 7) Byte(bits | 0x80);
    Byte(bits);
  }
  // Without its low bytes that are 0, as three are in a double that was a float.
  void Double(double number) {
    const auto bits = std::bit_cast<uint64_t>(number);
    const int zeros = std::countr_zero(bits) / 8;
    Byte(8 - zeros);
    if (zeros < 8) AppendFixed(bytes_, bits >> 8 * zeros, 8 - zeros);
  }

  int64_t size() const { return std::ssize(bytes_); }
  Frame Finish(int kind, int64_t max_payload_bytes) &&;

 private:
  std::string bytes_;
};

// Reads one frame's payload, and never past it.
class Reader {
 public:
  explicit Reader(std::string_view frame) : rest_(frame.substr(kHeaderBytes)) {}

  uint8_t Byte() { return Bytes(1)[0]; }
  std::string_view Bytes(uint64_t size) {
    if (size > rest_.size()) FailCorrupt("a record ends too soon");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  int64_t Integer() {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Byte();
      bits |= (byte & 0x7F) << shift;
      if (byte < 0x80) return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
    }
    FailCorrupt("an integer is too long");
  }
  double Double() {
    const int size = Byte();
    if (size > 8) FailCorrupt("a number is too long");
    return size == 0 ? 0 : std::bit_cast<double>(LoadFixed(Bytes(size)) << 8 * (8 - size));
  }

  int64_t remaining() const { return std::ssize(rest_); }

 private:
  std::string_view rest_;
};

// Entry::key. Every record but a RunInfo starts with it, and those of a step go on with their program.
inline int64_t KeyOfFrame(std::string_view frame) {
  return KindOfFrame(frame) == KindOf<RunInfo>() ? 0 : Reader(frame).Integer();
}

// Of a frame whose checksums are right. The result has yet to be validated.
Record DecodeRecord(std::string_view frame);

}  // namespace nnc::record::wire

#endif  // VIZ_RECORD_WIRE_H_
