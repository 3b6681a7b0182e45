#include "viz/viewer/panels/distribution_view.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "viz/viewer/panels/chart.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

constexpr float kPlotHeight = 64;
// The histogram's axis covers this many samples, so that it is the bars that move.
constexpr int kSteadySamples = 16;

std::string ProvenanceOf(const analysis::SampleOfStep& found) {
  return ProvenanceText(found.step, found.sample.origin == record::Origin::kRecomputed);
}

void DrawStatistics(const record::Statistics& statistics) {
  const Theme& theme = CurrentTheme();
  const float half = std::floor(ImGui::GetContentRegionAvail().x / 2) - kGrid;
  bool at_left = true;
  const auto show = [&](std::string_view name, const std::string& number, Color color = 0) {
    if (!at_left) ImGui::SameLine(0, 2 * kGrid);
    at_left = !at_left;
    Text(name, Secondary());
    ImGui::SameLine(0, 0);
    Text(number, Numeric(color), std::max(half - TextWidth(name), kGrid));
  };
  const bool any_finite = statistics.count > statistics.nans + statistics.infinities;
  const auto finite = [&](double number) { return any_finite ? FormatNumber(number) : "–"; };
  show("min", finite(statistics.min));
  show("max", finite(statistics.max));
  show("mean", finite(statistics.mean));
  show("std", finite(statistics.deviation));
  show("count", FormatCount(statistics.count));
  show("zeros", FormatCount(statistics.zeros));
  if (statistics.count > 0) Tooltip(FormatShare(static_cast<double>(statistics.zeros) / statistics.count));
  show("NaN", FormatCount(statistics.nans), statistics.nans > 0 ? theme.failure : 0);
  show("Inf", FormatCount(statistics.infinities), statistics.infinities > 0 ? theme.warning : 0);
}

}  // namespace

DistributionView::Known DistributionView::Collect(const std::string& path) const {
  const analysis::Run& run = state_.run();
  Known known = {.latest = run.SampleAt(path, state_.cursor()), .histogram = run.HistogramAt(path, state_.cursor())};
  // The steps after the cursor stay in the plot while they can, so that a click can go forward again.
  std::vector<analysis::SampleOfStep> history = run.History(path);
  if (known.latest && (history.empty() || history[0].step > known.latest->step)) {
    history = run.History(path, state_.cursor());
  }
  for (const auto& [step, sample] : history) {
    const record::Statistics& statistics = sample.statistics;
    const double lack = statistics.count > statistics.nans + statistics.infinities ? 0 : std::nan("");
    known.steps.push_back(step);
    known.lows.push_back(statistics.min + lack);
    known.highs.push_back(statistics.max + lack);
    known.means.push_back(statistics.mean + lack);
    known.below.push_back(std::max(statistics.mean - statistics.deviation, statistics.min) + lack);
    known.above.push_back(std::min(statistics.mean + statistics.deviation, statistics.max) + lack);
    if (statistics.nans > 0) known.steps_with_nan.push_back(step);
  }
  return known;
}

void DistributionView::Draw(int value) {
  const Known& known = known_.Get(
      {state_.index_version(), value, state_.cursor(), state_.run().revision(analysis::Run::Track::kSamples)},
      [&] { return Collect(state_.index().path(Item::Value(value))); });
  const bool is_model = state_.run().kind() == analysis::Run::Kind::kModel;
  Heading("Statistics", !known.latest ? "" : is_model ? "from the file" : ProvenanceOf(*known.latest));
  if (!known.latest) return DrawLack(known);
  DrawStatistics(known.latest->sample.statistics);
  if (known.histogram && known.histogram->sample.statistics.count > 1) DrawHistogram(known);
  if (known.steps.size() > 1) DrawHistory(known);
}

void DistributionView::DrawLack(const Known& known) {
  const analysis::Run& run = state_.run();
  if (!known.steps.empty()) {
    Paragraph("This value was sampled only at later steps.", Secondary());
    const auto first = static_cast<int64_t>(known.steps[0]);
    if (Button(absl::StrCat("Go to step ", FormatCount(first)))) state_.SetCursor(first);
  } else if (run.connected()) {
    Paragraph(state_.following() ? "Waiting for the next step." : "Not sampled yet. Press End to follow the run.",
              Secondary());
  } else if (run.kind() == analysis::Run::Kind::kModel) {
    Paragraph("A model file has only its weights. Attach to a live run to see the numbers in any value.", Secondary());
  } else {
    Paragraph(
        "This recording has no numbers for this value. Attach to a live run and select it there, or record it with "
        "nnc-view record --watch PATH.",
        Secondary());
  }
}

void DistributionView::DrawHistogram(const Known& known) {
  const auto& [step, sample] = *known.histogram;
  const std::vector<int64_t>& bins = sample.histogram;
  const double bin_width = (sample.statistics.max - sample.statistics.min) / bins.size();
  const int64_t most = bins.empty() ? 0 : std::ranges::max(bins);
  if (most == 0 || !(bin_width > 0) || !std::isfinite(bin_width)) return;
  if (step != known.latest->step) Heading("Histogram", ProvenanceOf(*known.histogram));

  double low = sample.statistics.min;
  double high = sample.statistics.max;
  const double reach = high - low;
  const int end = std::ranges::upper_bound(known.steps, step) - known.steps.begin();
  for (int i = std::max(end - kSteadySamples, 0); i < end; ++i) {
    low = std::fmin(low, std::fmax(known.lows[i], sample.statistics.min - reach / 2));
    high = std::fmax(high, std::fmin(known.highs[i], sample.statistics.max + reach / 2));
  }
  if (!std::isfinite(high - low)) return;

  const Theme& theme = CurrentTheme();
  ImDrawList* list = ImGui::GetWindowDrawList();
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const float width = std::max(ImGui::GetContentRegionAvail().x, kGrid);
  const float bottom = corner.y + kPlotHeight;
  if (ImGui::InvisibleButton("histogram", {width, kPlotHeight + kLineHeight})) logarithmic = !logarithmic;
  const auto x_of = [&](double number) -> float { return corner.x + 2 + (number - low) / (high - low) * (width - 4); };
  list->AddRectFilled(corner, {corner.x + width, bottom}, theme.canvas, kCorner);
  for (size_t bin = 0; bin < bins.size(); ++bin) {
    const double from = sample.statistics.min + bin * bin_width;
    const float left = x_of(from);
    const float right = x_of(from + bin_width);
    const bool hovered = ImGui::IsItemHovered() && left <= ImGui::GetMousePos().x && ImGui::GetMousePos().x < right;
    const double share = logarithmic ? std::log1p(bins[bin]) / std::log1p(most) : static_cast<double>(bins[bin]) / most;
    const float height = bins[bin] == 0 ? 0 : std::max<float>(share * (kPlotHeight - kGrid), 1);
    list->AddRectFilled({left, bottom - height}, {right - (right - left > 3 ? 1 : 0), bottom},
                        hovered ? theme.text : theme.accent);
    if (!hovered) continue;
    Preview(Counted(bins[bin], "element"), {absl::StrCat(FormatNumber(from), " to ", FormatNumber(from + bin_width)),
                                            logarithmic ? "Click for linear counts" : "Click for logarithmic counts"});
  }

  TextStyle style = Secondary(Font::kSmallMono);
  const std::string low_text = FormatNumber(low);
  const std::string high_text = FormatNumber(high);
  DrawText(list, {corner.x, bottom + 2}, low_text, style, width / 2);
  style.align = TextStyle::Align::kRight;
  DrawText(list, {corner.x + width / 2, bottom + 2}, high_text, style, width / 2);
  if (logarithmic) DrawText(list, {corner.x + width - kGrid / 2, corner.y + 2}, "log", style);
  style.align = TextStyle::Align::kCenter;
  if (const float zero = x_of(0);
      zero > corner.x + TextWidth(low_text, style) + 12 && zero < corner.x + width - TextWidth(high_text, style) - 12) {
    DrawText(list, {zero, bottom + 2}, "0", style);
  }
}

void DistributionView::DrawHistory(const Known& known) {
  const Theme& theme = CurrentTheme();
  const std::vector<double>& steps = known.steps;
  Heading("Range by step", "min to max, mean ± std");
  const double room = std::max((steps.back() - steps[0]) * 0.02, steps.back() * 1e-9);
  const Chart chart("range", {0, kPlotHeight + kRowHeight},
                    {.low = steps[0] - room, .high = steps.back() + room, .unit = Unit::kCount},
                    AxisAround(known.lows, known.highs));
  if (!chart) return;
  // Nothing is known between two samples, so only those that nearly touch are joined.
  for (size_t first = 0, end = 1; first < steps.size(); first = end++) {
    while (end < steps.size() &&
           (steps[end] - steps[end - 1] <= 1 || chart.X(steps[end]) - chart.X(steps[end - 1]) <= 2 * kGrid))
      ++end;
    const auto part = [&](std::span<const double> all) { return all.subspan(first, end - first); };
    const auto band = [&](std::span<const double> lows, std::span<const double> highs, float alpha) {
      chart.Band(part(steps), part(lows), part(highs), WithAlpha(theme.accent, alpha));
    };
    band(known.lows, known.highs, 0.18f);
    band(known.below, known.above, 0.3f);
    chart.Line(part(steps), part(known.means), theme.accent);
  }
  for (const double step : known.steps_with_nan) chart.MarkX(step, theme.failure);
  if (!state_.following()) chart.MarkX(known.latest->step, theme.text);
  if (!chart.hovered()) return;
  const int nearest = Nearest(steps, chart.pointer_x());
  const auto step = static_cast<int64_t>(steps[nearest]);
  chart.MarkX(step, theme.secondary);
  Preview(absl::StrCat("Step ", FormatCount(step)),
          {absl::StrCat(FormatNumber(known.lows[nearest]), " to ", FormatNumber(known.highs[nearest])),
           absl::StrCat("mean ", FormatNumber(known.means[nearest]))});
  if (chart.clicked()) state_.SetCursor(step);
}

}  // namespace nnc::viewer::panels
