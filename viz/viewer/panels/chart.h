// A plot with units on its axes, which dragging pans, the wheel zooms and a double click fits.
//
//   steps_.SetExtent(0, last_step, 4);
//   if (Chart chart("loss", {}, {.range = &steps_, .unit = Unit::kCount}, {.low = 0, .high = 3}); chart) {
//     chart.Line(series.steps, series.values, theme.accent);
//   }

#ifndef VIZ_VIEWER_PANELS_CHART_H_
#define VIZ_VIEWER_PANELS_CHART_H_

#include <imgui.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "viz/viewer/theme.h"

namespace nnc::viewer::panels {

// The part of an axis that is in sight.
class Range {
 public:
  // Of all that there is to see. While all of it is in sight, it stays so. `least` limits the zoom.
  void SetExtent(double low, double high, double least);
  void Fit();
  void Zoom(double factor);
  // By a quarter of what is in sight.
  void Pan(int direction);
  // Pans to a stretch, unless some of it is in sight.
  void Reveal(double from, double to);

  double low() const { return low_; }
  double high() const { return high_; }

 private:
  friend class Chart;

  void Show(double center, double span);

  double low_ = 0;
  double high_ = 1;
  double lowest_ = 0;
  double highest_ = 1;
  double least_ = 1;
};

enum class Unit : uint8_t { kNumber, kPowerOfTen, kCount, kSeconds, kBytes };

class Chart {
 public:
  struct Axis {
    Range* range = nullptr;
    // Without a range, it stays between these.
    double low = 0;
    double high = 1;
    Unit unit = Unit::kNumber;
    // What the numbers of the x axis count. It stands before them.
    std::string_view title;
    // In place of numbers, at 0.5, 1.5 and so on.
    std::vector<const char*> names;
  };

  // A size of 0 is all that is left. Nothing may be drawn unless the chart is true.
  Chart(const char* id, ImVec2 size, const Axis& x, const Axis& y);
  Chart(const Chart&) = delete;
  Chart& operator=(const Chart&) = delete;
  ~Chart();

  explicit operator bool() const { return list_ != nullptr; }
  ImDrawList* list() const { return list_; }
  ImVec2 min() const { return min_; }
  ImVec2 max() const { return max_; }
  // On the screen, and at most a little outside the plot.
  float X(double x) const;
  float Y(double y) const;

  bool hovered() const { return hovered_; }
  // Pressed and released without dragging.
  bool clicked() const;
  // Of the pointer.
  double pointer_x() const;

  // These break at gaps among the `xs`, which ascend, and at NaN.
  void Line(std::span<const double> xs, std::span<const double> ys, Color color) const;
  void Band(std::span<const double> xs, std::span<const double> lows, std::span<const double> highs, Color color) const;
  // Dashed lines across the plot, with a label if there is one.
  void MarkX(double x, Color color, std::string_view label = {}) const;
  void MarkY(double y, Color color, std::string_view label = {}) const;

 private:
  static void Setup(int id, const Axis& axis, float length);
  void Tag(ImVec2 corner, std::string_view label, Color color) const;

  Range* ranges_[2];
  ImDrawList* list_ = nullptr;
  ImVec2 min_;
  ImVec2 max_;
  double left_ = 0;
  double bottom_ = 0;
  double x_scale_ = 1;
  double y_scale_ = 1;
  bool hovered_ = false;
};

// A rectangle in a chart, with its label if that has room.
void DrawBlock(const Chart& chart, ImVec2 min, ImVec2 max, Theme::Family colors, std::string_view label);
// An axis with a little room around the finite numbers in these lists.
Chart::Axis AxisAround(std::span<const double> lows, std::span<const double> highs);
// The position of the number that is nearest, in a list that ascends and is not empty.
int Nearest(std::span<const double> xs, double x);

}  // namespace nnc::viewer::panels

#endif  // VIZ_VIEWER_PANELS_CHART_H_
