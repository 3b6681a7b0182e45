// A recording's index. It comes in parts, so that a writer holds little of it. Each part lists the frames since the
// part before, and the last frame of the file says where the last part is.

#ifndef VIZ_RECORD_INDEX_H_
#define VIZ_RECORD_INDEX_H_

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "viz/record/recording.h"
#include "viz/record/wire.h"

namespace nnc::record::wire {

// A kind, a size and a key.
inline constexpr int kMaxIndexBytesPerFrame = 16;
inline constexpr int kEndBytes = kHeaderBytes + 8;

class IndexWriter {
 public:
  IndexWriter() { part_.Integer(0); }

  void Add(std::string_view frame);
  bool is_full() const { return part_.size() >= kPartBytes; }
  // Of TakePart and End together.
  int64_t bytes() const { return part_.size() + kEndBytes; }

  // The part must be written at `offset`.
  Frame TakePart(int64_t offset);
  Frame End() const;

 private:
  static constexpr int64_t kPartBytes = 64 << 10;

  Writer part_;
  int64_t last_key_ = 0;
  int64_t last_part_ = 0;
};

// By kind.
using Index = std::array<std::deque<Entry>, kRecordKinds>;

// Where the last part is, if these last kEndBytes of a file say so.
std::optional<int64_t> LastIndexPart(std::string_view end);

// Puts the entries of the part at `offset` in front of the others. Returns where the part before it is, or 0.
int64_t PrependIndexPart(std::string_view frame, int64_t offset, Index& index);

}  // namespace nnc::record::wire

#endif  // VIZ_RECORD_INDEX_H_
