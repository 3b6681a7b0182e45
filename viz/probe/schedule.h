// Chooses what to sample in each step, so that sampling stays within its share of the time and of a recording.
//
// Each sort of sample has a stride, a power of two that grows from 1 to what its cost calls for. So runs that were
// watched from their start share steps 0, 1, 2, 4, 8 and so on, and then the multiples of the longer of their strides.

#ifndef VIZ_PROBE_SCHEDULE_H_
#define VIZ_PROBE_SCHEDULE_H_

#include <array>
#include <cstdint>
#include <vector>

#include "viz/probe/orders.h"

namespace nnc::probe {

struct Choice {
  int turn = 0;  // Below Schedule::kMaxTurns.
  bool progress = false;
  bool graph = false;  // Whether an eager step's is worth keeping, even if nothing is sampled.
  bool timeline = false;
  bool health = false;  // With the stored values, if anyone watches.
  bool all_values = false;
  bool watches = false;
};

// Times are in seconds since the probe began.
class Schedule {
 public:
  static constexpr int kMaxTurns = 8;

  // See ProbeOptions::sample_every.
  explicit Schedule(int64_t sample_every) : sample_every_(sample_every) {}

  // Steps that take turns, like those of a GAN's two networks, have different keys. Each turn gets its own samples.
  Choice Choose(int64_t step, uint64_t key, double now, const Orders& orders);
  // After each step, with the time that the probe took of it and the bytes that it made.
  void Account(const Choice& choice, double now, double spent, int64_t bytes);
  // Time that was no step's, such as a pause.
  void Skip(double seconds) { window_start_ += seconds; }

 private:
  // The median of the last three, since a sample that compiles its kernels is far dearer than the next.
  class Cost {
   public:
    explicit Cost(double presumed) : last_{presumed, presumed, presumed} {}
    void Add(double cost) { last_ = {last_[1], last_[2], cost}; }
    double get() const;

   private:
    std::array<double, 3> last_;
  };

  struct Sort {
    double share;             // Of the time.
    double bytes_for_a_step;  // On average.
    Cost steps;
    int64_t bytes = 0;
  };

  struct Turn {
    uint64_t key = 0;
    int64_t last_step = 0;
    int64_t steps = 0;
    int64_t watched_steps = 0;
    int64_t steps_since_arrival = 0;
    int64_t arrivals = 0;
    int64_t watch_changes = 0;
    double next_watch = 0;
  };

  Turn& TurnOf(uint64_t key, int64_t step);
  int64_t StrideOf(const Sort& sort, double thrift = 1) const;

  int64_t sample_every_;
  std::vector<Turn> turns_;
  Sort timeline_{.share = 0.003, .bytes_for_a_step = 1000, .steps = Cost(0.05)};
  Sort health_{.share = 0.012, .bytes_for_a_step = 2000, .steps = Cost(0.5)};
  Sort all_values_{.share = 0.008, .bytes_for_a_step = 2000, .steps = Cost(2)};
  Cost watch_seconds_{0};

  // A step's usual length, from one end to the next. A GPU runs behind the host, so only a mean over many tells it.
  double step_seconds_ = 1;
  int64_t steps_ = 0;
  int64_t window_steps_ = 0;
  double window_start_ = 0;
  bool has_whole_window_ = false;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_SCHEDULE_H_
