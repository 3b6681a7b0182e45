// Whether each layer is learning.
//
//   for (const Layer& layer : AssessLearning(run).layers) {
//     for (const Flag& flag : layer.flags) std::cout << layer.path << ": " << flag.reason;
//   }

#ifndef VIZ_ANALYSIS_LEARNING_H_
#define VIZ_ANALYSIS_LEARNING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/run.h"

namespace nnc::analysis {

struct Flag {
  enum class Kind : uint8_t { kDetached, kFrozen, kDead, kVanishing, kExploding };

  Kind kind = Kind::kDetached;
  int64_t since = 0;   // The first of the sampled steps in a row at which it held.
  std::string reason;  // With the numbers.
};

// "detached".
std::string_view Name(Flag::Kind kind);
// When it is raised, with the thresholds.
std::string Rule(Flag::Kind kind);

// The parameters that stand directly in one scope, or one activation, or both if that is all that the scope has.
struct Layer {
  std::string path;
  Item item;  // In Learning::index.
  int64_t parameters = 0;
  int64_t units = 0;
  // One number for each of Learning::steps, which is NaN where there is none. The first three are empty without
  // parameters, and the last without an activation.
  std::vector<double> weight_rms;
  std::vector<double> gradient_rms;
  std::vector<double> update_ratio;  // The update's RMS over the weights'.
  std::vector<double> dead_share;
  std::vector<Flag> flags;  // As of the last of the steps.
};

struct Learning {
  std::shared_ptr<const Index> index;  // Null if there are no steps.
  std::vector<double> steps;
  std::vector<Layer> layers;  // In the order in which they run.
};

// From the sampled steps up to `step`: the latest few, and others evenly spread, at most `max_points` in all.
Learning AssessLearning(const Run& run, int64_t step = kLatest, int max_points = 128);

// To colour a graph by. NaN where it is not known.
struct GradientSizes {
  int64_t step = 0;
  std::vector<double> ops;     // The RMS of its result's gradient, or else the largest of its parameters'.
  std::vector<double> groups;  // The largest inside.
};
// For run.IndexAt(step).
std::optional<GradientSizes> GradientSizesAt(const Run& run, int64_t step = kLatest);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_LEARNING_H_
