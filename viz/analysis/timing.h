// Where a step's time goes.
//
//   if (const auto time = ProfileTime(run, cursor)) std::cout << time->by_kernel.front().label;
//
// Only whole kernels are timed. The ops in one share its time by an estimate of their work, and any total that has
// such a share in it says so.

#ifndef VIZ_ANALYSIS_TIMING_H_
#define VIZ_ANALYSIS_TIMING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/run.h"
#include "viz/record/records.h"

namespace nnc::analysis {

struct TimeTotal {
  // 0 if it is not known.
  double bytes_per_second() const { return seconds > 0 ? bytes / seconds : 0; }
  double flops_per_second() const { return seconds > 0 ? flops / seconds : 0; }

  Item item;  // A kernel, an eager op, a group, or a line's costliest op.
  std::string label;
  std::string where;  // The path of its costliest op; by scope, nothing.
  double seconds = 0;
  double share = 0;  // Of all the totals in its list.
  double flops = 0;
  double bytes = 0;
  int ops = 0;
  bool estimated = false;
};

struct TimeProfile {
  using Lane = record::Timeline::Span::Lane;

  struct Bar {
    Lane lane = Lane::kStream;
    Item item;  // Nothing for the host's own work.
    std::string label;
    double start = 0;
    double seconds = 0;
  };
  // A stretch in which no kernel or op ran.
  struct Gap {
    double start = 0;
    double seconds = 0;
  };

  std::shared_ptr<const Index> index;
  // The timeline of this one step.
  int64_t step = 0;
  std::vector<Bar> bars;
  std::vector<Gap> gaps;
  double seconds = 0;
  double idle_seconds = 0;

  // The totals are medians over this many sampled steps, from `first_step` to `step`. The slowest comes first.
  int steps = 0;
  int64_t first_step = 0;
  std::vector<TimeTotal> by_kernel;  // Without a plan, by op.
  std::vector<TimeTotal> by_scope;   // Each with the ops directly in it, so that they add up.
  std::vector<TimeTotal> by_line;
  std::vector<double> op_seconds;
  std::vector<double> group_seconds;  // With all that is inside.
};

// From the latest timeline at or before `step`, and those before it of the same program, up to `steps` in all.
std::optional<TimeProfile> ProfileTime(const Run& run, int64_t step = kLatest, int steps = 9);
// Likewise from the latest of one program.
std::optional<TimeProfile> ProfileProgram(const Run& run, int program, int steps = 9);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_TIMING_H_
