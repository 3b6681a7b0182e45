#include "viz/viewer/panels/chart.h"

#include <implot.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "viz/viewer/text.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer::panels {
namespace {

// Keeps the length of any axis finite.
constexpr double kFarthest = 1e300;
constexpr float kDash = 4;

// The roundest distance between ticks that is at least `least`.
double TickDistance(double least, Unit unit) {
  if (unit == Unit::kBytes) return std::exp2(std::ceil(std::log2(std::max(least, 1.0))));
  if (unit == Unit::kCount) least = std::max(least, 1.0);
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double digit : {1, 2, 5}) {
    if (digit * power >= least) return digit * power;
  }
  return 10 * power;
}

// In the largest unit in which all ticks are whole numbers.
std::string TickLabel(double value, double distance, Unit unit) {
  const auto in_units = [&](double size, double ratio, const std::array<const char*, 4>& names) {
    int chosen = 0;
    for (; chosen < 3 && size * ratio <= distance * 1.001; ++chosen) size *= ratio;
    return value == 0 ? "0" : absl::StrFormat("%.9g %s", value / size, names[chosen]);
  };
  switch (unit) {
    case Unit::kPowerOfTen:
      return absl::StrFormat("%.3g", std::pow(10, value));
    case Unit::kCount:
      return FormatCount(std::llround(value));
    case Unit::kSeconds:
      return in_units(1e-9, 1000, {"ns", "µs", "ms", "s"});
    case Unit::kBytes:
      return in_units(1, 1024, {"B", "KiB", "MiB", "GiB"});
    default:
      return absl::StrFormat("%.6g", value);
  }
}

// Calls `draw` with the first position and the length of each stretch that has no NaN and no gap. A gap is a distance
// many times those around it: older records are thinned out, so no single distance is the usual one.
template <typename Draw>
void ForEachStretch(std::span<const double> xs, std::span<const double> ys, const Draw& draw) {
  const int count = xs.size();
  const auto follows_gap = [&](int point) {
    std::array<double, 9> around;
    int size = 0;
    for (int i = std::max(point - 4, 1); i <= std::min(point + 4, count - 1); ++i) around[size++] = xs[i] - xs[i - 1];
    const double distance = xs[point] - xs[point - 1];
    const auto is_far_less = [&](double other) { return other * 8 < distance; };
    return 4 * std::count_if(around.begin(), around.begin() + size, is_far_less) >= 3 * size;
  };
  for (int first = 0, end = 0; first < count; first = std::max(end, first + 1)) {
    for (end = first; end < count && std::isfinite(ys[end]) && (end == first || !follows_gap(end));) ++end;
    if (end > first) draw(first, end - first);
  }
}

}  // namespace

void Range::SetExtent(double low, double high, double least) {
  const bool all_in_sight = high_ - low_ >= (highest_ - lowest_) * 0.999;
  lowest_ = std::min(low, kFarthest / 2);
  least_ = std::max(least, std::abs(lowest_) * 1e-9);
  highest_ = std::clamp(high, lowest_ + least_, kFarthest);
  if (all_in_sight) return Fit();
  Show((low_ + high_) / 2, high_ - low_);
}

void Range::Fit() {
  low_ = lowest_;
  high_ = highest_;
}

void Range::Zoom(double factor) { Show((low_ + high_) / 2, (high_ - low_) / factor); }

void Range::Pan(int direction) { Show((low_ + high_) / 2 + direction * (high_ - low_) / 4, high_ - low_); }

void Range::Reveal(double from, double to) {
  if (to <= low_ || from >= high_) Show((from + to) / 2, high_ - low_);
}

void Range::Show(double center, double span) {
  span = std::min(std::max(span, least_), highest_ - lowest_);
  low_ = std::max(std::min(center - span / 2, highest_ - span), lowest_);
  high_ = low_ + span;
}

void Chart::Setup(int id, const Axis& axis, float length) {
  ImPlot::SetupAxis(id, nullptr, ImPlotAxisFlags_NoHighlight | (axis.names.empty() ? 0 : ImPlotAxisFlags_NoGridLines));
  Range* range = axis.range;
  if (range != nullptr) {
    ImPlot::SetupAxisLinks(id, &range->low_, &range->high_);
    ImPlot::SetupAxisLimitsConstraints(id, range->lowest_, range->highest_);
    ImPlot::SetupAxisZoomConstraints(id, range->least_, std::numeric_limits<double>::infinity());
  } else {
    ImPlot::SetupAxisLimits(id, axis.low, axis.high, ImPlotCond_Always);
  }

  std::vector<double> ticks;
  std::vector<std::string> labels;
  for (const char* name : axis.names) {
    ticks.push_back(ticks.size() + 0.5);
    labels.emplace_back(name);
  }
  const double low = range ? range->low_ : axis.low;
  const double high = range ? range->high_ : axis.high;
  const double per_point = (high - low) / std::max(length, 16.0f);
  const double distance = TickDistance(per_point * (id == ImAxis_X1 ? 72 : length < 100 ? 15 : 22), axis.unit);
  for (int i = 0; axis.names.empty() && i < 100; ++i) {
    const double value = (std::ceil(low / distance) + i) * distance + 0.0;  // Never -0.
    if (!(value <= high)) break;
    std::string label = TickLabel(value, distance, axis.unit);
    // A label may not reach past the end of its axis.
    const float reach = id == ImAxis_X1 ? TextWidth(label, {.font = Font::kSmallMono}) / 2 : kGrid;
    ticks.push_back(value);
    labels.push_back(value + reach * per_point <= high ? std::move(label) : "");
  }
  std::vector<const char*> pointers;
  for (const std::string& label : labels) pointers.push_back(label.c_str());
  ImPlot::SetupAxisTicks(id, ticks.data(), ticks.size(), pointers.data());
}

Chart::Chart(const char* id, ImVec2 size, const Axis& x, const Axis& y) : ranges_{x.range, y.range} {
  const ImVec2 room = ImGui::GetContentRegionAvail();
  size = {size.x > 0 ? size.x : room.x, size.y > 0 ? size.y : std::max(room.y, 48.0f)};
  // One that can neither pan nor zoom leaves the wheel to its panel.
  if (!BeginPlot(id, size, x.range || y.range ? ImPlotFlags_NoBoxSelect : ImPlotFlags_NoInputs)) return;
  Setup(ImAxis_X1, x, size.x - 64);
  Setup(ImAxis_Y1, y, size.y - 24);
  const ImPlotRect limits = ImPlot::GetPlotLimits();
  const ImVec2 inside = ImPlot::GetPlotSize();
  min_ = ImPlot::GetPlotPos();
  max_ = {min_.x + inside.x, min_.y + inside.y};
  left_ = limits.X.Min;
  bottom_ = limits.Y.Min;
  x_scale_ = std::max(inside.x, 1.0f) / limits.X.Size();
  y_scale_ = std::max(inside.y, 1.0f) / limits.Y.Size();
  hovered_ =
      ImGui::IsWindowHovered(ImGuiHoveredFlags_AllowWhenBlockedByActiveItem) && ImGui::IsMouseHoveringRect(min_, max_);
  list_ = ImPlot::GetPlotDrawList();
  const float left = ImGui::GetItemRectMin().x;
  if (const TextStyle style = Secondary(Font::kSmall); TextWidth(x.title, style) + 12 < min_.x - left) {
    DrawText(list_, {left, max_.y + ImPlot::GetStyle().LabelPadding.y}, x.title, style);
  }
  ImPlot::PushPlotClipRect();
}

Chart::~Chart() {
  if (list_ == nullptr) return;
  ImPlot::PopPlotClipRect();
  EndPlot();
  if (!hovered_ || !ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left)) return;
  for (Range* range : ranges_) {
    if (range != nullptr) range->Fit();
  }
}

float Chart::X(double x) const {
  return std::max<double>(std::min<double>(min_.x + (x - left_) * x_scale_, max_.x + kGrid), min_.x - kGrid);
}

float Chart::Y(double y) const {
  return std::max<double>(std::min<double>(max_.y - (y - bottom_) * y_scale_, max_.y + kGrid), min_.y - kGrid);
}

bool Chart::clicked() const {
  return hovered_ && ImGui::IsMouseReleased(ImGuiMouseButton_Left) &&
         ImGui::GetIO().MouseDragMaxDistanceSqr[ImGuiMouseButton_Left] < 16;
}

double Chart::pointer_x() const { return left_ + (ImGui::GetMousePos().x - min_.x) / x_scale_; }

void Chart::Line(std::span<const double> xs, std::span<const double> ys, Color color) const {
  ForEachStretch(xs, ys, [&](int first, int count) {
    if (count == 1) return list_->AddCircleFilled({X(xs[first]), Y(ys[first])}, 2, color);
    ImPlot::SetNextLineStyle(ImGui::ColorConvertU32ToFloat4(color), 1.25f);
    ImPlot::PlotLine("##line", &xs[first], &ys[first], count);
  });
}

void Chart::Band(std::span<const double> xs, std::span<const double> lows, std::span<const double> highs,
                 Color color) const {
  ForEachStretch(xs, lows, [&](int first, int count) {
    const float x = X(xs[first]);
    if (count == 1) return list_->AddRectFilled({x - 2, Y(highs[first])}, {x + 2, Y(lows[first])}, color);
    ImPlot::SetNextFillStyle(ImGui::ColorConvertU32ToFloat4(color), 1);
    ImPlot::PlotShaded("##band", &xs[first], &lows[first], &highs[first], count);
  });
}

void Chart::MarkX(double x, Color color, std::string_view label) const {
  float at = std::round(X(x));
  if (at < min_.x - 1 || at > max_.x + 1) return;
  at = std::min(at, max_.x - 1);
  for (int dash = 0; 2 * kDash * dash < max_.y - min_.y; ++dash) {
    const float y = min_.y + 2 * kDash * dash;
    list_->AddRectFilled({at, y}, {at + 1, y + kDash}, color);
  }
  const float width = TextWidth(label, {.font = Font::kSmall}) + kGrid;
  Tag({at + width + 2 < max_.x ? at + 2 : at - width - 1, min_.y + 1}, label, color);
}

void Chart::MarkY(double y, Color color, std::string_view label) const {
  const float at = std::round(Y(y));
  if (at < min_.y || at > max_.y) return;
  for (int dash = 0; 2 * kDash * dash < max_.x - min_.x; ++dash) {
    const float x = min_.x + 2 * kDash * dash;
    list_->AddRectFilled({x, at}, {x + kDash, at + 1}, color);
  }
  Tag({min_.x + 2, at + 2}, label, color);
}

void Chart::Tag(ImVec2 corner, std::string_view label, Color color) const {
  const TextStyle style = {.font = Font::kSmall, .color = color};
  const ImVec2 end = {corner.x + TextWidth(label, style) + kGrid, corner.y + kLineHeight};
  if (label.empty() || corner.x < min_.x || end.x > max_.x || end.y > max_.y) return;
  list_->AddRectFilled(corner, end, CurrentTheme().canvas);
  DrawText(list_, {corner.x + kGrid / 2, corner.y + 1}, label, style);
}

void DrawBlock(const Chart& chart, ImVec2 min, ImVec2 max, Theme::Family colors, std::string_view label) {
  ImDrawList* list = chart.list();
  if (max.x - min.x < 4 || max.y - min.y < 4) return list->AddRectFilled(min, max, Mix(colors.fill, colors.line, 0.7f));
  list->AddRectFilled(min, max, colors.line);
  list->AddRectFilled({min.x + 1, min.y + 1}, {max.x - 1, max.y - 1}, colors.fill);
  min = {std::max(min.x, chart.min().x) + 4, std::max(min.y, chart.min().y)};
  max = {std::min(max.x, chart.max().x) - 4, std::min(max.y, chart.max().y)};
  if (max.x - min.x < 32 || max.y - min.y < kLineHeight) return;
  const bool is_path = label.find('/') != label.npos;
  DrawText(list, {min.x, std::floor((min.y + max.y - SizeOf(Font::kSmall)) / 2)}, label,
           {.font = Font::kSmall, .keep_end = is_path}, max.x - min.x);
}

Chart::Axis AxisAround(std::span<const double> lows, std::span<const double> highs) {
  double low = kFarthest;
  double high = -kFarthest;
  for (const std::span<const double> numbers : {lows, highs}) {
    for (const double number : numbers) {
      if (!std::isfinite(number)) continue;
      low = std::min(low, std::max(number, -kFarthest));
      high = std::max(high, std::min(number, kFarthest));
    }
  }
  if (low > high) return {};
  const double room = low == 0 && high == 0 ? 1 : std::max({(high - low) * 0.08, std::abs(high) * 1e-4, 1e-15});
  return {.low = low - room, .high = high + room};
}

int Nearest(std::span<const double> xs, double x) {
  const int after = std::ranges::lower_bound(xs, x) - xs.begin();
  return after == xs.size() || (after > 0 && x - xs[after - 1] < xs[after] - x) ? after - 1 : after;
}

}  // namespace nnc::viewer::panels
