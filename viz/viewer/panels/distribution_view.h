// The Inspector's summary of a value: its statistics, its histogram, and how its range moved over the steps.

#ifndef VIZ_VIEWER_PANELS_DISTRIBUTION_VIEW_H_
#define VIZ_VIEWER_PANELS_DISTRIBUTION_VIEW_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "viz/viewer/panels/base.h"

namespace nnc::viewer::panels {

class DistributionView {
 public:
  explicit DistributionView(State& state) : state_(state) {}

  void Draw(int value);

  bool logarithmic = false;  // The histogram's counts.

 private:
  struct Known {
    std::optional<analysis::SampleOfStep> latest;
    std::optional<analysis::SampleOfStep> histogram;
    // One number for each sampled step, or NaN if no element was finite.
    std::vector<double> steps;
    std::vector<double> lows;
    std::vector<double> highs;
    std::vector<double> means;
    std::vector<double> below;  // One deviation from the mean.
    std::vector<double> above;
    std::vector<double> steps_with_nan;
  };

  Known Collect(const std::string& path) const;
  void DrawLack(const Known& known);
  void DrawHistogram(const Known& known);
  void DrawHistory(const Known& known);

  State& state_;
  Cached<Known> known_;
};

}  // namespace nnc::viewer::panels

#endif  // VIZ_VIEWER_PANELS_DISTRIBUTION_VIEW_H_
