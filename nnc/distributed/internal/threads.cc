// Collectives among threads. Starting one only publishes a rank's addresses. Once all ranks have, those that are
// waiting take slices of the bucket, and sum each straight from and into all ranks' tensors. So the ranks that are
// ahead do the work while the others still compute, and nothing is copied.

#include <atomic>
#include <mutex>
#include <utility>

#include "nnc/distributed/internal/bucket.h"
#include "nnc/distributed/internal/transport.h"
#include "nnc/distributed/internal/waiting.h"

namespace nnc::distributed {
namespace {

// A rank with this many buckets under way finishes the oldest before it starts another.
constexpr int kSlots = 32;
// A smaller slice is summed in less time than another core takes to join in. A larger one holds up the others.
constexpr int64_t kMinSliceBytes = 4 << 10;
constexpr int64_t kMaxSliceBytes = 128 << 10;

// One rank's part of a collective.
struct alignas(kHostAlignment) Offer {
  std::span<const Segment> bucket() const { return std::span(segments).first(count); }

  CollectiveCall call;
  size_t count = 0;
  std::array<Segment, runtime::kMaxSegments> segments;
};

// Collective number n has slot n % kSlots. The last rank to arrive opens it; by then all have finished with the one
// that had the slot before.
struct alignas(kHostAlignment) Slot {
  std::atomic<int> arrived = 0;
  std::atomic<int64_t> open_for = -1;
  Range range;
  int64_t slices = 0;
  std::atomic<int64_t> taken = 0;
  std::atomic<int64_t> summed = 0;
};

struct Member {
  std::array<Offer, kSlots> offers;
  alignas(kHostAlignment) std::atomic<int64_t> started = 0;
  // It may be touching other ranks' memory.
  std::atomic<bool> is_summing = false;
};

struct Hub {
  explicit Hub(int size) : members(size) {}

  std::vector<Member> members;
  std::array<Slot, kSlots> slots;
  Doorbell doorbell;
  std::atomic<bool> has_ended = false;
  std::once_flag first_end;
  std::exception_ptr cause;
  bool is_departure = false;
};

class alignas(kHostAlignment) ThreadTransport final : public Transport {
 public:
  ThreadTransport(std::shared_ptr<Hub> hub, int rank, std::chrono::milliseconds timeout)
      : hub_(std::move(hub)), own_(hub_->members[rank]), rank_(rank), timeout_(timeout) {
    terms_.reserve(size());
    targets_.reserve(size());
  }

  void Start(const CollectiveCall& call, std::span<const Segment> bucket) override {
    ThrowIfEnded();
    const int64_t number = own_.started;
    if (number - finished_ == kSlots) FinishOldest();
    Offer& offer = own_.offers[number % kSlots];
    offer.call = call;
    offer.count = bucket.size();
    std::ranges::copy(bucket, offer.segments.begin());
    own_.started.store(number + 1, std::memory_order_relaxed);
    if (++hub_->slots[number % kSlots].arrived == size()) Open(number);
  }

  void Wait() override {
    while (finished_ < own_.started) FinishOldest();
  }

  void Abort(std::exception_ptr cause) noexcept override { End(std::move(cause), /*is_departure=*/false); }
  void Close() noexcept override { End(Departure(rank_), /*is_departure=*/true); }

  void Check() override {
    if (hub_->has_ended && !hub_->is_departure) ThrowIfEnded();
  }

 private:
  int size() const { return static_cast<int>(hub_->members.size()); }
  const Offer& OfferOf(int rank, int64_t number) const { return hub_->members[rank].offers[number % kSlots]; }

  void End(std::exception_ptr cause, bool is_departure) {
    std::call_once(hub_->first_end, [&] {
      hub_->cause = std::move(cause);
      hub_->is_departure = is_departure;
    });
    hub_->has_ended = true;
    hub_->doorbell.Ring();
    for (const Member& member : hub_->members) {
      while (member.is_summing) std::this_thread::yield();
    }
  }

  void ThrowIfEnded() const {
    if (hub_->has_ended) std::rethrow_exception(hub_->cause);
  }

  void Open(int64_t number) {
    const Offer& first = OfferOf(0, number);
    for (int rank = 1; rank < size(); ++rank) {
      const CollectiveCall& call = OfferOf(rank, number).call;
      if (call != first.call) std::rethrow_exception(Disagreement(0, first.call, rank, call));
    }
    Slot& slot = hub_->slots[number % kSlots];
    slot.range = Range::Of(first.bucket());
    const int64_t slice_bytes = std::clamp(slot.range.size() / size(), kMinSliceBytes, kMaxSliceBytes);
    slot.slices = (slot.range.size() + slice_bytes - 1) / slice_bytes;
    slot.arrived.store(0, std::memory_order_relaxed);
    slot.taken.store(0, std::memory_order_relaxed);
    slot.summed.store(0, std::memory_order_relaxed);
    slot.open_for = number;
    hub_->doorbell.Ring();
  }

  void FinishOldest() {
    Slot& slot = hub_->slots[finished_ % kSlots];
    Await([&] { return slot.open_for == finished_; });
    // End sets its flag and then reads this one, so either it waits for us or we see it.
    own_.is_summing = true;
    for (int64_t slice = 0; !hub_->has_ended && (slice = slot.taken++) < slot.slices;) {
      SumSlice(slot.range.Part(slice, slot.slices));
      if (++slot.summed == slot.slices) hub_->doorbell.Ring();
    }
    own_.is_summing.store(false, std::memory_order_release);
    Await([&] { return slot.summed == slot.slices; });
    ++finished_;
  }

  void SumSlice(Range slice) {
    const Offer& own = OfferOf(rank_, finished_);
    ForEachPiece(own.bucket(), slice, [&](const Piece& piece) {
      terms_.clear();
      targets_.clear();
      for (int rank = 0; rank < size(); ++rank) {
        std::byte* data = OfferOf(rank, finished_).segments[piece.segment].data + piece.offset;
        if (Gives(own.call, rank)) terms_.push_back(data);
        if (Takes(own.call, rank)) targets_.push_back(data);
      }
      Sum(own.segments[piece.segment].dtype, piece.bytes, terms_, targets_);
    });
  }

  // What was complete before a failure still counts, since a rank may leave as soon as it has its result.
  template <typename Condition>
  void Await(const Condition& holds) {
    if (holds()) return;
    hub_->doorbell.Await([&] { return holds() || hub_->has_ended; }, Clock::now() + timeout_);
    if (holds()) return;
    ThrowIfEnded();
    std::vector<int> absent;
    for (int rank = 0; rank < size(); ++rank) {
      if (hub_->members[rank].started <= finished_) absent.push_back(rank);
    }
    std::rethrow_exception(MissedDeadline(absent, timeout_));
  }

  std::shared_ptr<Hub> hub_;
  Member& own_;
  int rank_;
  std::chrono::milliseconds timeout_;
  int64_t finished_ = 0;
  // Pooled blocks have cache lines of their own.
  PooledVector<const std::byte*> terms_;
  PooledVector<std::byte*> targets_;
};

}  // namespace

std::vector<std::shared_ptr<Transport>> JoinThreads(int size, std::chrono::milliseconds timeout) {
  const auto hub = std::make_shared<Hub>(size);
  std::vector<std::shared_ptr<Transport>> transports;
  for (int rank = 0; rank < size; ++rank) transports.push_back(std::make_shared<ThreadTransport>(hub, rank, timeout));
  return transports;
}

}  // namespace nnc::distributed
