#include "nnc/distributed/internal/exchange.h"

#include <algorithm>
#include <cstring>

#include "nnc/distributed/internal/transport.h"

namespace nnc::distributed {
namespace {

// Up to this much from all other ranks together, the time of a round is its latency.
constexpr int64_t kOneRoundBytes = 32 << 10;
constexpr int kTagsEach = 3;
static_assert(kFreeTag + kTagsEach * Exchange::kMaxAtOnce <= mpi::kMaxTag);

void Reserve(PooledVector<std::byte>& memory, int64_t bytes) {
  if (std::ssize(memory) < bytes) memory = PooledVector<std::byte>(bytes);
}

}  // namespace

void Exchange::Start(int64_t number, const CollectiveCall& own_call, std::span<const Segment> bucket) {
  first_tag_ = kFreeTag + 1 + static_cast<int>(number % kMaxAtOnce) * kTagsEach;
  stage_ = Stage::kAgreeing;
  calls_[rank_] = own_call;
  bucket_.assign(bucket.begin(), bucket.end());
  whole_ = Range::Of(bucket);
  // Two ranks send as much in one round as in two.
  has_one_round_ = size_ == 2 || whole_.size() * (size_ - 1) <= kOneRoundBytes;
  const Range own = SliceOf(rank_);
  Reserve(packed_, whole_.size());
  Reserve(gathered_, own.size() * (size_ - 1));

  const bool gives = Gives(call(), rank_);
  if (gives && has_one_round_) {
    Pack(whole_);
  } else if (gives) {
    Pack({0, own.begin});
    Pack({own.end, whole_.end});
  }
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) continue;
    Post(Stage::kAgreeing, Way::kFrom, rank, std::as_writable_bytes(std::span(&calls_[rank], 1)));
    Post(Stage::kAgreeing, Way::kTo, rank, std::as_writable_bytes(std::span(&calls_[rank_], 1)));
    if (gives) Post(Stage::kGathering, Way::kTo, rank, Packed(SliceOf(rank)));
  }
}

bool Exchange::Advance() {
  if (HasEnded(Stage::kAgreeing)) Gather();
  if (HasEnded(Stage::kGathering)) SumAndShare();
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

Range Exchange::SliceOf(int rank) const {
  if (has_one_round_) return Takes(call(), rank) ? whole_ : Range();
  return whole_.Part(rank, size_);
}

std::span<std::byte> Exchange::TermOf(int rank) {
  const int64_t bytes = SliceOf(rank_).size();
  return std::span(gathered_).subspan((rank < rank_ ? rank : rank - 1) * bytes, bytes);
}

void Exchange::Post(Stage stage, Way way, int rank, std::span<std::byte> bytes) {
  const int tag = first_tag_ + static_cast<int>(stage);
  while (!bytes.empty()) {
    const std::span<std::byte> part = bytes.first(std::min(bytes.size(), mpi::kMaxMessageBytes));
    messages_.push_back({way == Way::kTo ? mpi_.Send(rank, tag, part) : mpi_.Receive(rank, tag, part), rank, stage});
    bytes = bytes.subspan(part.size());
  }
}

bool Exchange::HasEnded(Stage stage) {
  if (stage != stage_) return false;
  std::erase_if(messages_,
                [&](const Message& message) { return message.stage == stage && mpi_.IsDone(message.request); });
  return std::ranges::count(messages_, stage, &Message::stage) == 0;
}

void Exchange::Pack(Range range) {
  ForEachPiece(bucket_, range, [&](const Piece& piece) {
    std::memcpy(&packed_[piece.position], bucket_[piece.segment].data + piece.offset, piece.bytes);
  });
}

void Exchange::Unpack(Range range) {
  ForEachPiece(bucket_, range, [&](const Piece& piece) {
    std::memcpy(bucket_[piece.segment].data + piece.offset, &packed_[piece.position], piece.bytes);
  });
}

// Only now is it known that the others' messages have the size that this rank expects.
void Exchange::Gather() {
  for (int rank = 1; rank < size_; ++rank) {
    if (calls_[rank] != calls_[0]) std::rethrow_exception(Disagreement(0, calls_[0], rank, calls_[rank]));
  }
  stage_ = Stage::kGathering;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_ && Gives(call(), rank)) Post(stage_, Way::kFrom, rank, TermOf(rank));
  }
}

void Exchange::SumAndShare() {
  const Range own = SliceOf(rank_);
  const bool takes = Takes(call(), rank_);
  ForEachPiece(bucket_, own, [&](const Piece& piece) {
    const Segment& segment = bucket_[piece.segment];
    terms_.clear();
    for (int rank = 0; rank < size_; ++rank) {
      if (!Gives(call(), rank)) continue;
      terms_.push_back(rank == rank_ ? segment.data + piece.offset : &TermOf(rank)[piece.position - own.begin]);
    }
    InlineVector<std::byte*, 2> targets;
    if (takes) targets.push_back(segment.data + piece.offset);
    if (!has_one_round_) targets.push_back(&packed_[piece.position]);
    Sum(segment.dtype, piece.bytes, terms_, targets);
  });
  stage_ = has_one_round_ ? Stage::kDone : Stage::kSharing;
  for (int rank = 0; rank < size_ && !has_one_round_; ++rank) {
    if (rank == rank_) continue;
    if (takes) Post(stage_, Way::kFrom, rank, Packed(SliceOf(rank)));
    if (Takes(call(), rank)) Post(stage_, Way::kTo, rank, Packed(own));
  }
}

void Exchange::Finish() {
  stage_ = Stage::kDone;
  if (!Takes(call(), rank_)) return;
  Unpack({0, SliceOf(rank_).begin});
  Unpack({SliceOf(rank_).end, whole_.end});
}

}  // namespace nnc::distributed
