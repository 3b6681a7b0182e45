// Sums over the segments of a bucket, which the host's transports share.

#ifndef NNC_DISTRIBUTED_INTERNAL_BUCKET_H_
#define NNC_DISTRIBUTED_INTERNAL_BUCKET_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "nnc/core/host_pool.h"
#include "nnc/runtime/channel.h"

namespace nnc::distributed {

using runtime::CollectiveCall;
using runtime::Segment;

// Whether the rank's elements go into the result, and whether it gets the result.
inline bool Gives(const CollectiveCall& call, int rank) {
  return call.kind != CollectiveCall::Kind::kBroadcast || rank == call.root;
}
inline bool Takes(const CollectiveCall& call, int rank) {
  return call.kind == CollectiveCall::Kind::kAllReduce ||
         (rank == call.root) == (call.kind == CollectiveCall::Kind::kReduce);
}

// Bytes of a bucket, counted as if its segments stood in a row and each began a cache line. So a cut between two lines
// splits no element.
struct Range {
  static int64_t WholeLines(int64_t bytes) { return (bytes + kHostAlignment - 1) / kHostAlignment * kHostAlignment; }

  static Range Of(std::span<const Segment> bucket) {
    Range all;
    for (const Segment& segment : bucket) all.end += WholeLines(segment.bytes());
    return all;
  }

  int64_t size() const { return end - begin; }

  Range Part(int64_t index, int64_t parts) const {
    const int64_t step = WholeLines((size() + parts - 1) / parts);
    return {std::min(begin + index * step, end), std::min(begin + (index + 1) * step, end)};
  }

  int64_t begin = 0;
  int64_t end = 0;
};

// What a range has of one segment.
struct Piece {
  int segment;
  int64_t offset;    // In the segment.
  int64_t position;  // In the bucket.
  int64_t bytes;
};

template <typename Visit>
void ForEachPiece(std::span<const Segment> bucket, Range range, Visit visit) {
  int64_t start = 0;
  for (int i = 0; i < std::ssize(bucket) && start < range.end; ++i) {
    const int64_t begin = std::max(start, range.begin);
    const int64_t end = std::min(start + bucket[i].bytes(), range.end);
    if (begin < end) visit(Piece{i, begin - start, begin, end - begin});
    start += Range::WholeLines(bucket[i].bytes());
  }
}

// Adds the terms from first to last, and writes the sum to every target, which may be a term too. 16-bit floats add up
// in f32, and integers wrap. One term is copied bit for bit.
void Sum(DType dtype, int64_t bytes, std::span<const std::byte* const> terms, std::span<std::byte* const> targets);

}  // namespace nnc::distributed

#endif  // NNC_DISTRIBUTED_INTERNAL_BUCKET_H_
