// Records and requests as bytes. A socket and a recording hold the same stream: a preamble, then one frame a record.
// docs/formats.md describes it.
//
//   std::string bytes = Preamble() + Encode(RunInfo{.name = "mnist"}).bytes;
//   Decoder decoder;
//   decoder.Feed(bytes);
//   std::optional<Record> record = decoder.NextRecord();
//
// Bytes are untrusted. What is decoded is safe to use without checks: see validate.h.

#ifndef VIZ_RECORD_ENCODING_H_
#define VIZ_RECORD_ENCODING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "viz/record/records.h"
#include "viz/record/validate.h"

namespace nnc::record {

inline constexpr int kFormatVersion = 1;

inline constexpr int64_t kMaxRecordBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxRequestBytes = int64_t{1} << 20;
// Of the memory that one record may take once it is decoded.
inline constexpr int64_t kMaxDecodedBytes = int64_t{2} << 30;

// T's position in Record.
template <typename T, int kIndex = 0>
constexpr int KindOf() {
  if constexpr (std::is_same_v<T, std::variant_alternative_t<kIndex, Record>>) {
    return kIndex;
  } else {
    return KindOf<T, kIndex + 1>();
  }
}

// One encoded record or request. Encode it once, and give it to any number of connections and writers.
struct Frame {
  std::string bytes;
};

// These fail past the limits above. All but the first spare a copy of something large.
Frame Encode(const Record& record);
Frame Encode(const Program& program);
Frame Encode(const Explanation& explanation);
Frame Encode(const Samples& samples);
Frame EncodeRequest(const Request& request);

// What a stream starts with: a mark and the version.
std::string Preamble();

// Reads one stream, of records or of requests, from pieces of any size.
class Decoder {
 public:
  void Feed(std::string_view bytes);

  // Nothing until the whole of the next one has been fed. They throw an Error if the stream is corrupt, newer or none
  // of ours, and it is of no use after that.
  std::optional<Record> NextRecord();
  std::optional<Request> NextRequest();

  bool has_read_preamble() const { return has_read_preamble_; }

 private:
  std::optional<std::string_view> NextFrame(int64_t max_bytes);

  std::string bytes_;
  size_t position_ = 0;
  bool has_read_preamble_ = false;
  bool has_read_run_info_ = false;
  std::map<int, Bounds> programs_;
  int last_program_ = kNone;
};

}  // namespace nnc::record

#endif  // VIZ_RECORD_ENCODING_H_
