// The meters, sparklines, legends and plots of widgets.h.

#include <implot.h>
#include <implot_internal.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

// A distance between two points that is this many times the one before it, and the one after it, is a gap. Measured
// against its neighbours, because old samples are thinned out.
constexpr double kGapFactor = 8;

float OrRestOfRow(float width) { return width > 0 ? width : std::max(ImGui::GetContentRegionAvail().x, 1.0f); }

bool IsGapBefore(std::span<const double> xs, size_t i) {
  double usual = 0;
  for (size_t j = std::max<size_t>(i, 3) - 2; j < std::min(xs.size(), i + 3); ++j) {
    if (j != i) usual = std::max(usual, xs[j] - xs[j - 1]);
  }
  return usual > 0 && xs[i] - xs[i - 1] > kGapFactor * usual;
}

}  // namespace

void Meter(double share, Color color, float width) {
  width = OrRestOfRow(width);
  const ImVec2 at = AddLineItem(width);
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled({at.x, at.y + 5}, {at.x + width, at.y + 11}, WithAlpha(CurrentTheme().edge, 0.2f), 2);
  if (!(share > 0)) return;
  list->AddRectFilled({at.x, at.y + 5}, {at.x + std::clamp<float>(share * width, 1, std::max(width, 1.0f)), at.y + 11},
                      color, 2);
}

void Sparkline(std::span<const double> xs, std::span<const double> ys, ImVec2 size, const SparklineStyle& style) {
  size = {OrRestOfRow(size.x), size.y > 0 ? size.y : kLineHeight};
  const ImVec2 at = AddLineItem(size.x, size.y);
  xs = xs.first(std::min(xs.size(), ys.size()));
  if (xs.empty() || !ImGui::IsItemVisible()) return;

  // Halved, so that the difference of two doubles is one too.
  const auto level = [&](size_t i) { return (style.logarithmic ? std::log(ys[i]) : ys[i]) / 2; };
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!std::isfinite(level(i))) continue;
    low = std::min(low, level(i));
    high = std::max(high, level(i));
  }
  const bool has_range = style.last >= style.first;
  const double first = has_range ? style.first : xs.front();
  const double last = has_range ? style.last : xs.back();
  const auto x_of = [&](double x) -> float {
    return at.x + 1 + (size.x - 2) * (last > first ? (x - first) / (last - first) : 1);
  };

  const Theme& theme = CurrentTheme();
  const Color color = style.color == 0 ? theme.accent : style.color;
  ImDrawList* list = ImGui::GetWindowDrawList();
  if (style.cursor >= first && style.cursor <= last) {
    DrawHairline(list, {x_of(style.cursor), at.y}, {x_of(style.cursor), at.y + size.y}, theme.edge);
  }
  std::vector<ImVec2> stretch;
  const auto finish_stretch = [&] {
    if (stretch.size() == 1) list->AddCircleFilled(stretch[0], 1.5f, color);
    // In pieces, as ImGui's joints grow spikes where a noisy line turns back.
    for (size_t i = 1; i < stretch.size(); ++i) list->AddPolyline(&stretch[i - 1], 2, color, 0, 1);
    stretch.clear();
  };
  for (size_t i = 0; i < xs.size(); ++i) {
    if (xs[i] < first || xs[i] > last) continue;
    const float x = x_of(xs[i]);
    if (i > 0 && IsGapBefore(xs, i)) finish_stretch();
    if (!std::isfinite(ys[i])) {
      finish_stretch();
      list->AddRectFilled({x - 1, at.y + 1}, {x + 1, at.y + size.y - 1}, theme.failure);
      continue;
    }
    // On a logarithmic scale, 0 lies on the floor.
    const double share = !std::isfinite(level(i)) ? 0 : high > low ? (level(i) - low) / (high - low) : 0.5;
    stretch.emplace_back(x, at.y + size.y - 1.5f - (size.y - 3) * share);
  }
  finish_stretch();
}

void ColorLegend(ColorMap map, std::string_view low, std::string_view high, float width) {
  width = OrRestOfRow(width);
  const ImVec2 at = AddLineItem(width);
  const TextStyle style = Secondary(Font::kSmallMono);
  const float most = std::max(0.0f, width / 2 - 2 * kGrid);
  const float low_width = std::min(TextWidth(low, style), most);
  const float high_width = std::min(TextWidth(high, style), most);
  ImDrawList* list = ImGui::GetWindowDrawList();
  DrawText(list, {at.x, at.y + 1}, low, style, low_width);
  DrawText(list, {at.x + width - high_width, at.y + 1}, high, style, high_width);
  constexpr int kPieces = 8;
  const float left = at.x + low_width + 6;
  const float piece = (width - low_width - high_width - 12) / kPieces;
  for (int i = 0; i < kPieces; ++i) {
    const Color from = MapColor(map, static_cast<double>(i) / kPieces);
    const Color to = MapColor(map, (i + 1.0) / kPieces);
    list->AddRectFilledMultiColor({left + i * piece, at.y + 4}, {left + (i + 1) * piece, at.y + 12}, from, to, to,
                                  from);
  }
}

bool BeginPlot(const char* id, ImVec2 size, int more_flags) {
  // An Error left the last one open.
  if (ImPlot::GetCurrentPlot() != nullptr) ImPlot::ResetCtxForNextPlot(ImPlot::GetCurrentContext());
  ImGui::PushFont(FaceOf(Font::kSmallMono), SizeOf(Font::kSmallMono));
  if (ImPlot::BeginPlot(id, size, ImPlotFlags_CanvasOnly | ImPlotFlags_NoFrame | more_flags)) return true;
  ImGui::PopFont();
  return false;
}

void EndPlot() {
  ImPlot::EndPlot();
  ImGui::PopFont();
}

}  // namespace nnc::viewer
