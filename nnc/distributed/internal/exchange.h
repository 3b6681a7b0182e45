// A collective among processes, on one part of a bucket. MPI's own collectives would not fix the order of a sum, know
// no 16-bit floats, and do not notice ranks that disagree.
//
// Each rank owns a slice: it gathers the terms, sums them, and shares the result. Other processes only ever see copies
// of the tensors, because a message cannot be taken back when its rank fails.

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

  Exchange(mpi::Plugin& mpi, const mpi::World& world)
      : mpi_(mpi), shared_(world.shared), rank_(world.rank), size_(world.size), headers_(size_), tokens_(size_) {}

  // `number` counts a rank's exchanges. If there is shared memory, this rank's is free from `shared_offset` on. Once
  // one exchange is done, the object can serve for another.
  void Start(int64_t number, const CollectiveCall& call, std::span<const Segment> bucket, Range part,
             int64_t shared_offset);
  // Does what it can without waiting, and says whether it is done.
  bool Advance();
  // The ranks that it is waiting for.
  std::vector<int> Awaited() const;

 private:
  enum class Route : uint8_t {
    kOneRound,   // Each rank's slice is the whole, so there is nothing to share.
    kTwoRounds,  // Terms and sums are messages.
    kShared,     // Owners work in the others' copies, and then say that they have finished.
  };
  enum class Stage : uint8_t { kAgreeing, kGathering, kSharing, kDone };
  enum class Way : uint8_t { kTo, kFrom };

  struct Header {
    CollectiveCall call;
    int64_t shared_offset = 0;
  };

  struct Message {
    mpi::Plugin::Request request;
    int rank;
    // The one that cannot end without it.
    Stage stage;
  };

  const CollectiveCall& call() const { return headers_[rank_].call; }
  Route ChooseRoute() const;
  Range SliceOf(int rank) const;
  // A place in a rank's copy, which holds its terms for the others' slices, and later their sums. Another rank's can be
  // reached on the shared route alone.
  std::byte* InCopyOf(int rank, int64_t position);
  std::span<std::byte> Copied(Range range) { return std::span(InCopyOf(rank_, range.begin), range.size()); }
  // Another rank's term for this one's slice.
  std::span<std::byte> TermOf(int rank);

  void Post(Stage stage, Way way, int rank, std::span<std::byte> bytes);
  bool HasEnded(Stage stage);
  void Pack(Range range);
  void Unpack(Range range);
  void Gather();
  void SumOwnSlice();
  void Share();
  void Finish();

  mpi::Plugin& mpi_;
  std::span<std::byte* const> shared_;
  int rank_;
  int size_;

  int first_tag_ = 0;
  Route route_ = Route::kOneRound;
  Stage stage_ = Stage::kDone;
  std::vector<Segment> bucket_;
  Range part_;
  std::vector<Message> messages_;
  // By rank.
  std::vector<Header> headers_;
  std::vector<std::byte> tokens_;
  // Unused on the shared route.
  PooledVector<std::byte> copy_;
  PooledVector<std::byte> gathered_;
  std::vector<const std::byte*> terms_;
  std::vector<std::byte*> targets_;
};

}  // namespace nnc::distributed

#endif  // NNC_DISTRIBUTED_INTERNAL_EXCHANGE_H_
