// What differs between two models or runs.
//
//   for (const Change& change : Compare(*before, *after).changes) std::cout << change.path << ' ' << change.detail;
//
// Scopes are matched by path where their structure agrees, and then by structure, so a block that is inserted into a
// Sequential is one change although it renumbers the rest.

#ifndef VIZ_ANALYSIS_DIFF_H_
#define VIZ_ANALYSIS_DIFF_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/run.h"
#include "viz/record/records.h"

namespace nnc::analysis {

// A scope, a forward op or a parameter. Gradients and updates follow from those, and are listed only if they alone
// differ.
struct Change {
  enum class Kind : uint8_t {
    kAdded,
    kRemoved,
    kChanged,   // A parameter's shape, an attribute, a constant, or what an op reads.
    kReshaped,  // Only the shape or dtype of what flows through an op.
  };

  Kind kind = Kind::kAdded;
  Item before;  // In Diff::before. Nothing if it was added.
  Item after;
  std::string path;    // As it is after, unless it was removed.
  std::string detail;  // "f32[64, 32] → f32[96, 32]", "5 ops, 4,160 parameters".
};

// "added".
std::string_view Name(Change::Kind kind);

// Of the ops directly in a scope. One side is 0 if the scope is only on the other.
struct ScopeDelta {
  Item before;
  Item after;
  std::string path;
  double seconds_before = 0;
  double seconds_after = 0;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
};

// The first step, and in it the first value, that both runs recorded with different numbers.
struct Divergence {
  int64_t step = 0;
  Item before;  // In each run's IndexAt(step).
  Item after;
  std::string path;
  std::string detail;  // "mean 0.5123 → 0.5127".
};

struct Diff {
  // Time never repeats exactly, so it does not count.
  bool empty() const { return changes.empty() && !divergence; }

  std::shared_ptr<const Index> before;
  std::shared_ptr<const Index> after;
  std::vector<Change> changes;  // In the order in which they run.

  // Of the kernels or ops of a step, if both runs were timed.
  std::optional<double> seconds_before;
  std::optional<double> seconds_after;
  int64_t arena_before = 0;  // For a step without a plan, the estimated peak.
  int64_t arena_after = 0;
  std::vector<ScopeDelta> deltas;  // Those that are not 0, the largest first.

  int64_t steps_compared = 0;  // That both runs recorded, up to the divergence.
  std::optional<Divergence> divergence;
};

// Compares the runs' main programs. Throws Error if a run has none.
Diff Compare(const Run& before, const Run& after);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_DIFF_H_
