#include "viz/probe/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace nnc::probe {
namespace {

// The shortest times between two records of a sort, which no eye could follow anyway.
constexpr double kProgressSeconds = 0.001;
constexpr double kWatchSeconds = 1.0 / 30;
constexpr double kSampleSeconds = 0.2;

constexpr double kWatchShare = 0.05;
constexpr double kWatchBytesPerSecond = 50e6;
// A tapped step starts a team of threads for each kernel, and the tap's reading leaves the caches cold.
constexpr double kTapCostInSteps = 0.05;

// For a viewer that comes late, an unwatched run keeps about so many losses, and a little health once it has run long
// enough to make up for compiling those kernels.
constexpr int64_t kUnwatchedLosses = 1024;
constexpr double kUnwatchedHealthAfterSeconds = 120;
constexpr double kUnwatchedThrift = 8;

constexpr double kWindowSeconds = 0.2;
constexpr int64_t kWindowSteps = 16;

int64_t PowerOfTwoFrom(double least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::ceil(std::clamp(least, 1.0, 1e12)))));
}

}  // namespace

double Schedule::Cost::get() const {
  return std::clamp(last_[0], std::min(last_[1], last_[2]), std::max(last_[1], last_[2]));
}

Schedule::Turn& Schedule::TurnOf(uint64_t key, int64_t step) {
  const auto found = std::ranges::find(turns_, key, &Turn::key);
  if (found != turns_.end()) return *found;
  if (turns_.size() < kMaxTurns) turns_.push_back({.key = key, .last_step = step - 1});
  return turns_.back();
}

int64_t Schedule::StrideOf(const Sort& sort, double thrift) const {
  const double steps = std::max(sort.steps.get() / sort.share, static_cast<double>(sort.bytes) / sort.bytes_for_a_step);
  return PowerOfTwoFrom(thrift * std::max(steps * static_cast<double>(turns_.size()), kSampleSeconds / step_seconds_));
}

Choice Schedule::Choose(int64_t step, uint64_t key, double now, const Orders& orders) {
  Turn& turn = TurnOf(key, step);
  const int64_t last_step = std::exchange(turn.last_step, step);
  // Whether this is the turn's first step at or after a multiple.
  const auto reaches = [&](int64_t stride, int64_t early = 0) {
    return last_step + early < 0 || (last_step + early) / stride != (step + early) / stride;
  };
  Choice choice{.turn = static_cast<int>(&turn - turns_.data()), .graph = turn.steps++ < 2};

  if (!orders.is_watched()) {
    turn.watched_steps = 0;
    choice.progress = reaches(PowerOfTwoFrom(static_cast<double>(steps_) / kUnwatchedLosses));
    choice.health = sample_every_ > 0
                        ? reaches(sample_every_)
                        : now > kUnwatchedHealthAfterSeconds && reaches(StrideOf(health_, kUnwatchedThrift));
    return choice;
  }

  if (std::exchange(turn.arrivals, orders.arrivals) != orders.arrivals) turn.steps_since_arrival = 0;
  const int64_t since_arrival = turn.steps_since_arrival++;
  const int64_t longest = PowerOfTwoFrom(static_cast<double>(turn.watched_steps++));
  if (sample_every_ > 0) {
    choice.all_values = reaches(sample_every_);
    choice.timeline = choice.all_values;
  } else {
    choice.all_values = turn.steps <= 2 || reaches(StrideOf(all_values_));
    choice.health = reaches(std::min(longest, StrideOf(health_)));
    // A step early, so that no other reading disturbs it.
    choice.timeline = reaches(std::min(longest, StrideOf(timeline_)), /*early=*/1);
  }
  choice.health |= choice.all_values || since_arrival == 0;
  // A first step is spent compiling.
  choice.timeline = (choice.timeline || since_arrival == 1) && turn.steps > 1;
  choice.watches = std::exchange(turn.watch_changes, orders.watch_changes) != orders.watch_changes ||
                   now >= turn.next_watch || choice.health;
  choice.progress = choice.health || reaches(std::min(longest, PowerOfTwoFrom(kProgressSeconds / step_seconds_)));
  return choice;
}

void Schedule::Account(const Choice& choice, double now, double spent, int64_t bytes) {
  window_start_ += spent;
  const bool is_first = steps_++ == 0;
  const double window = now - window_start_;
  const bool is_whole = ++window_steps_ >= kWindowSteps && window >= kWindowSeconds;
  if (!is_first && (is_whole || !has_whole_window_)) {
    step_seconds_ = std::max(1e-6, window / static_cast<double>(window_steps_));
  }
  if (is_first || is_whole) {
    has_whole_window_ = is_whole;
    window_start_ = now;
    window_steps_ = 0;
  }

  Sort* const sort = choice.all_values ? &all_values_
                     : choice.health   ? &health_
                     : choice.timeline ? &timeline_
                                       : nullptr;
  if (sort != nullptr && !is_first) {
    sort->steps.Add(spent / step_seconds_ + kTapCostInSteps);
    sort->bytes = bytes;
  }
  if (!choice.watches) return;
  if (sort == nullptr) watch_seconds_.Add(spent);
  turns_[choice.turn].next_watch = now + std::max({kWatchSeconds, watch_seconds_.get() / kWatchShare,
                                                   static_cast<double>(bytes) / kWatchBytesPerSecond});
}

}  // namespace nnc::probe
