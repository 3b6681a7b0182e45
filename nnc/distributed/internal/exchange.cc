#include "nnc/distributed/internal/exchange.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "nnc/distributed/internal/transport.h"

namespace nnc::distributed {
namespace {

// Up to this much from all other ranks together, the time of a round is its latency.
constexpr int64_t kSmallOnOneMachine = 2 << 10;
constexpr int64_t kSmallOnANetwork = 32 << 10;

constexpr int kTagsEach = 3;
static_assert(kFreeTag + kTagsEach * Exchange::kMaxAtOnce <= mpi::kMaxTag);

void Reserve(PooledVector<std::byte>& memory, int64_t bytes) {
  if (std::ssize(memory) < bytes) memory = PooledVector<std::byte>(bytes);
}

}  // namespace

void Exchange::Start(int64_t number, const CollectiveCall& own_call, std::span<const Segment> bucket, Range part,
                     int64_t shared_offset) {
  first_tag_ = kFreeTag + 1 + static_cast<int>(number % kMaxAtOnce) * kTagsEach;
  stage_ = Stage::kAgreeing;
  headers_[rank_] = {own_call, shared_offset};
  bucket_.assign(bucket.begin(), bucket.end());
  part_ = part;
  route_ = ChooseRoute();
  const Range own = SliceOf(rank_);
  if (route_ != Route::kShared) {
    Reserve(copy_, part_.size());
    Reserve(gathered_, own.size() * (size_ - 1));
  }

  const bool gives = Gives(call(), rank_);
  if (gives && route_ == Route::kOneRound) {
    Pack(part_);
  } else if (gives) {
    Pack({part_.begin, own.begin});
    Pack({own.end, part_.end});
  }
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) continue;
    Post(Stage::kAgreeing, Way::kFrom, rank, std::as_writable_bytes(std::span(&headers_[rank], 1)));
    Post(Stage::kAgreeing, Way::kTo, rank, std::as_writable_bytes(std::span(&headers_[rank_], 1)));
    if (gives && route_ != Route::kShared && SliceOf(rank).size() > 0) {
      Post(Stage::kGathering, Way::kTo, rank, Copied(SliceOf(rank)));
    }
  }
}

bool Exchange::Advance() {
  if (HasEnded(Stage::kAgreeing)) Gather();
  if (HasEnded(Stage::kGathering)) {
    SumOwnSlice();
    Share();
  }
  if (HasEnded(Stage::kSharing)) Finish();
  return stage_ == Stage::kDone;
}

std::vector<int> Exchange::Awaited() const {
  std::vector<int> ranks;
  for (const Message& message : messages_) {
    if (message.stage == stage_) ranks.push_back(message.rank);
  }
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

Exchange::Route Exchange::ChooseRoute() const {
  const int64_t incoming = part_.size() * (size_ - 1);
  if (!shared_.empty()) return incoming <= kSmallOnOneMachine ? Route::kOneRound : Route::kShared;
  // Two ranks send as much in one round as in two.
  return size_ == 2 || incoming <= kSmallOnANetwork ? Route::kOneRound : Route::kTwoRounds;
}

Range Exchange::SliceOf(int rank) const {
  if (route_ == Route::kOneRound) return Takes(call(), rank) ? part_ : Range();
  return part_.Part(rank, size_);
}

std::byte* Exchange::InCopyOf(int rank, int64_t position) {
  std::byte* copy = route_ == Route::kShared ? shared_[rank] + headers_[rank].shared_offset : copy_.data();
  return copy + (position - part_.begin);
}

std::span<std::byte> Exchange::TermOf(int rank) {
  const Range own = SliceOf(rank_);
  if (route_ == Route::kShared) return std::span(InCopyOf(rank, own.begin), own.size());
  return std::span(gathered_).subspan((rank < rank_ ? rank : rank - 1) * own.size(), own.size());
}

// The fences here and below order the shared memory with the messages that speak of it.
void Exchange::Post(Stage stage, Way way, int rank, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  std::atomic_thread_fence(std::memory_order_release);
  const int tag = first_tag_ + static_cast<int>(stage);
  messages_.push_back({way == Way::kTo ? mpi_.Send(rank, tag, bytes) : mpi_.Receive(rank, tag, bytes), rank, stage});
}

bool Exchange::HasEnded(Stage stage) {
  if (stage != stage_) return false;
  std::erase_if(messages_,
                [&](const Message& message) { return message.stage == stage && mpi_.IsDone(message.request); });
  std::atomic_thread_fence(std::memory_order_acquire);
  return std::ranges::count(messages_, stage, &Message::stage) == 0;
}

void Exchange::Pack(Range range) {
  ForEachPiece(bucket_, range, [&](const Piece& piece) {
    std::memcpy(InCopyOf(rank_, piece.position), bucket_[piece.segment].data + piece.offset, piece.bytes);
  });
}

void Exchange::Unpack(Range range) {
  ForEachPiece(bucket_, range, [&](const Piece& piece) {
    std::memcpy(bucket_[piece.segment].data + piece.offset, InCopyOf(rank_, piece.position), piece.bytes);
  });
}

// Only now is it known that the others' terms have the size that this rank expects.
void Exchange::Gather() {
  const CollectiveCall& first = headers_[0].call;
  for (int rank = 1; rank < size_; ++rank) {
    if (headers_[rank].call != first) std::rethrow_exception(Disagreement(0, first, rank, headers_[rank].call));
  }
  stage_ = Stage::kGathering;
  for (int rank = 0; rank < size_ && route_ != Route::kShared; ++rank) {
    if (rank != rank_ && Gives(call(), rank)) Post(stage_, Way::kFrom, rank, TermOf(rank));
  }
}

void Exchange::SumOwnSlice() {
  const Range own = SliceOf(rank_);
  ForEachPiece(bucket_, own, [&](const Piece& piece) {
    const Segment& segment = bucket_[piece.segment];
    terms_.clear();
    targets_.clear();
    for (int rank = 0; rank < size_; ++rank) {
      std::byte* term = rank == rank_ ? segment.data + piece.offset : &TermOf(rank)[piece.position - own.begin];
      if (Gives(call(), rank)) terms_.push_back(term);
      if (Takes(call(), rank) && (rank == rank_ || route_ == Route::kShared)) targets_.push_back(term);
    }
    if (route_ == Route::kTwoRounds) targets_.push_back(InCopyOf(rank_, piece.position));
    Sum(segment.dtype, piece.bytes, terms_, targets_);
  });
}

void Exchange::Share() {
  stage_ = route_ == Route::kOneRound ? Stage::kDone : Stage::kSharing;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) continue;
    if (route_ == Route::kShared) {
      Post(stage_, Way::kFrom, rank, {&tokens_[rank], 1});
      Post(stage_, Way::kTo, rank, {&tokens_[rank_], 1});
    } else if (route_ == Route::kTwoRounds) {
      if (Takes(call(), rank_)) Post(stage_, Way::kFrom, rank, Copied(SliceOf(rank)));
      if (Takes(call(), rank)) Post(stage_, Way::kTo, rank, Copied(SliceOf(rank_)));
    }
  }
}

void Exchange::Finish() {
  stage_ = Stage::kDone;
  if (!Takes(call(), rank_)) return;
  Unpack({part_.begin, SliceOf(rank_).begin});
  Unpack({SliceOf(rank_).end, part_.end});
}

}  // namespace nnc::distributed
