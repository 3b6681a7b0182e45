// One collective among processes, as messages. MPI's own collectives would not fix the order of a sum, know no 16-bit
// floats, and do not notice ranks that disagree.
//
// Each rank owns a slice of the bucket: it gathers the terms, sums them, and shares the result. Where one round of
// messages is quicker than two, each rank owns the whole. MPI only ever sees this object's memory, because a message
// cannot be taken back when its rank fails.

#ifndef NNC_DISTRIBUTED_INTERNAL_EXCHANGE_H_
#define NNC_DISTRIBUTED_INTERNAL_EXCHANGE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nnc/distributed/internal/bucket.h"
#include "nnc/distributed/mpi/plugin.h"

namespace nnc::distributed {

// No exchange uses it.
inline constexpr int kFreeTag = 0;

class Exchange {
 public:
  // So many can be under way at once, with tags of their own.
  static constexpr int kMaxAtOnce = 10000;

  Exchange(mpi::Plugin& mpi, int rank, int size) : mpi_(mpi), rank_(rank), size_(size), calls_(size) {}

  // `number` counts a rank's collectives. Once one is done, the object can serve for another.
  void Start(int64_t number, const CollectiveCall& call, std::span<const Segment> bucket);
  // Does what it can without waiting, and says whether it is done.
  bool Advance();
  // The ranks that it is waiting for.
  std::vector<int> Awaited() const;

 private:
  enum class Stage : uint8_t { kAgreeing, kGathering, kSharing, kDone };

  struct Message {
    mpi::Plugin::Request request;
    int rank;
    // The one that cannot end without it.
    Stage stage;
  };

  const CollectiveCall& call() const { return calls_[rank_]; }
  Range SliceOf(int rank) const;
  std::span<std::byte> Packed(Range range) { return std::span(packed_).subspan(range.begin, range.size()); }
  std::span<std::byte> TermOf(int rank);

  enum class Way : uint8_t { kTo, kFrom };
  void Post(Stage stage, Way way, int rank, std::span<std::byte> bytes);
  bool HasEnded(Stage stage);
  void Pack(Range range);
  void Unpack(Range range);
  void Gather();
  void SumAndShare();
  void Finish();

  mpi::Plugin& mpi_;
  int rank_;
  int size_;

  int first_tag_ = 0;
  Stage stage_ = Stage::kDone;
  std::vector<CollectiveCall> calls_;  // By rank.
  std::vector<Segment> bucket_;
  Range whole_;
  bool has_one_round_ = false;
  std::vector<Message> messages_;
  // This rank's terms for the others' slices, and later the sums.
  PooledVector<std::byte> packed_;
  // The others' terms for this rank's slice.
  PooledVector<std::byte> gathered_;
  std::vector<const std::byte*> terms_;
};

}  // namespace nnc::distributed

#endif  // NNC_DISTRIBUTED_INTERNAL_EXCHANGE_H_
