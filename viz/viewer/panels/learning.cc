// Whether each layer is learning: the loss, and for each layer how its gradients, updates and dead units move.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/chart.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

using analysis::Layer;

enum LayerColumn : uint8_t { kName, kGradient, kUpdate, kDead, kFlags };

const std::vector<double>& SeriesIn(const Layer& layer, int column) {
  return column == kGradient ? layer.gradient_rms : column == kUpdate ? layer.update_ratio : layer.dead_share;
}

// The sparkline, and its last number.
void TrendCell(std::span<const double> steps, const std::vector<double>& series, bool is_share) {
  NextCell();
  // Here NaN means that there was no number, which is no failure.
  std::vector<double> xs;
  std::vector<double> ys;
  for (size_t i = 0; i < series.size(); ++i) {
    if (std::isnan(series[i])) continue;
    xs.push_back(steps[i]);
    ys.push_back(series[i]);
  }
  if (xs.empty()) return Text("–", Numeric(CurrentTheme().secondary));
  const float room = ImGui::GetContentRegionAvail().x - TextWidth(is_share ? " 100%" : " 1.0e-00", Numeric());
  if (room > 2 * kGrid) {
    Sparkline(xs, ys, {room, 0}, {.logarithmic = !is_share, .first = steps.front(), .last = steps.back()});
    const auto [low, high] = std::ranges::minmax(ys);
    Tooltip(absl::StrCat(FormatNumber(low), " to ", FormatNumber(high), " in steps ", FormatCount(xs.front()), " to ",
                         FormatCount(xs.back())));
    ImGui::SameLine(0, 0);
  }
  const double last = series.back();
  Text(std::isnan(last) ? "–"
       : is_share       ? absl::StrFormat("%.0f%%", 100 * last)
       : last == 0      ? "0"
                        : absl::StrFormat("%.1e", last),
       Numeric());
}

class Learning : public BasePanel {
 public:
  explicit Learning(const Context& context);

  void Draw() override;

 private:
  void DrawLoss();
  void PreviewLoss(const Chart& chart);
  void DrawLayers();

  bool logarithmic_ = false;
  Range steps_;
  TableOptions::Sort sort_ = {.column = kName, .descending = false};
  Highlight selection_;
  Cached<analysis::Series> loss_;
  Cached<std::vector<int>> order_;
  Cached<int> selected_row_;
};

Learning::Learning(const Context& context) : BasePanel(PanelId::kLearning, context) {
  AddCommand("log", "Switch the loss between a linear and a logarithmic scale", {ImGuiKey_L},
             [this] { logarithmic_ = !logarithmic_; });
  AddViewCommands({.zoom = [this](double factor) { steps_.Zoom(factor); },
                   .pan = [this](int right, int) { steps_.Pan(right); },
                   .fit = [this] { steps_.Fit(); }},
                  /*two_dimensional=*/false);
}

void Learning::Draw() {
  if (!state_.run().has_steps()) return ShowNoSamples(state_, Icon::kChart, "sampled", analysis::Run::Track::kHealth);
  Split({0.3f, 0.38f}, [&] { DrawLoss(); }, [&] { DrawLayers(); });
}

void Learning::DrawLoss() {
  const analysis::Run& run = state_.run();
  const Theme& theme = CurrentTheme();
  const std::optional<record::Progress> now = run.ProgressAt(state_.cursor());
  Figure("Loss", now && now->loss ? FormatNumber(*now->loss) : "–", "Click the curve to go to a step");
  SameLineIfFits(48);
  Toggle("log", &logarithmic_);
  if (now) NoteAtRight(absl::StrCat("step ", FormatCount(now->step)));

  const double margin = (run.last_step() - run.first_step()) * 0.01;
  steps_.SetExtent(run.first_step(), run.last_step() + margin, 4);
  const auto first = static_cast<int64_t>(std::max(steps_.low() - 1, 0.0));
  const auto last = static_cast<int64_t>(std::min(steps_.high() + 2, 9e18));
  const int points = std::max(2 * ImGui::GetContentRegionAvail().x, 16.0f);
  const analysis::Series& loss = loss_.Get(
      {state_.run_version(), run.last_step(), now && now->step == run.last_step(), first, last, points, logarithmic_},
      [&] {
        analysis::Series series = run.Loss(points, first, last);
        for (double& value : series.values) value = logarithmic_ ? std::log10(value) : value;
        return series;
      });
  if (loss.steps.empty() && first <= run.first_step() && last >= run.last_step()) {
    return EmptyState(Icon::kChart, "No loss is known", "It shows once a step calls Backward or Minimize on one.");
  }
  Chart::Axis height = AxisAround(loss.values, {});
  height.unit = logarithmic_ ? Unit::kPowerOfTen : Unit::kNumber;
  const Chart chart("loss", {}, {.range = &steps_, .unit = Unit::kCount, .title = "step"}, height);
  if (!chart) return;
  chart.Line(loss.steps, loss.values, theme.accent);
  const std::vector<analysis::Finding>& findings = results_->findings();
  if (!findings.empty() && !findings[0].is_warning()) chart.MarkX(findings[0].step, theme.failure, "not finite");
  if (!state_.following()) chart.MarkX(state_.step(), theme.text);
  if (chart.hovered()) PreviewLoss(chart);
}

void Learning::PreviewLoss(const Chart& chart) {
  const auto progress = state_.run().ProgressAt(std::llround(std::clamp(chart.pointer_x(), 0.0, 9e18)));
  if (!progress) return;
  chart.MarkX(progress->step, CurrentTheme().secondary);
  Preview(absl::StrCat("Step ", FormatCount(progress->step)),
          {progress->loss ? absl::StrCat("loss ", FormatNumber(*progress->loss)) : ""});
  if (chart.clicked())
    state_.SetCursor(progress->step == state_.run().last_step() ? analysis::kLatest : progress->step);
}

void Learning::DrawLayers() {
  const analysis::Learning& learning = results_->learning();
  const std::vector<Layer>& layers = learning.layers;
  if (learning.steps.empty()) return ShowNoSamples(state_, Icon::kChart, "sampled", analysis::Run::Track::kHealth);
  if (layers.empty()) {
    return EmptyState(Icon::kChart, "This step has no parameters", "Open a run that trains a model to see its layers.");
  }
  selection_.Update(state_, state_.selection(), learning.index);
  const std::vector<int>& order = order_.Get({results_->learning_version(), sort_.column, sort_.descending}, [&] {
    return OrderBy(layers.size(), sort_, [&](int row) -> double {
      if (sort_.column == kName) return row;
      if (sort_.column == kFlags) return layers[row].flags.empty();
      const std::vector<double>& series = SeriesIn(layers[row], sort_.column);
      return series.empty() ? std::nan("") : series.back();
    });
  });
  const auto item_in = [&](int row) { return layers[order[row]].item; };
  const int selected = selected_row_.Get({order_.version(), selection_.version()},
                                         [&] { return selection_.RowAmong(order.size(), item_in); });

  const float width = ImGui::GetContentRegionAvail().x;
  const float trend = std::floor(std::max(width * 0.19f, 64.0f));
  const std::string title = absl::StrCat("Layer, at ", ProvenanceText(learning.steps.back()));
  const TableEvent event =
      Table("layers",
            {{title},
             {"Gradient RMS", trend, true,
              "The root mean square of its parameters' gradients. The line's scale is logarithmic."},
             {"Update / weight", trend, true,
              "The RMS of one step's update over that of the weights. About 1e-3 is healthy."},
             {"Dead units", trend - 32, true, "Channels or features that are 0 for the whole batch"},
             {"Flags", width > 900 ? 184.0f : 88}},
            {.rows = static_cast<int>(order.size()), .selected = selected, .sort = &sort_}, [&](int row) {
              const Layer& layer = layers[order[row]];
              Cell(layer.path, PathStyle(selection_.Has(layer.item)));
              for (const int column : {kGradient, kUpdate, kDead})
                TrendCell(learning.steps, SeriesIn(layer, column), column == kDead);
              NextCell();
              for (const analysis::Flag& flag : layer.flags) {
                if (&flag != layer.flags.data()) {
                  ImGui::SameLine();
                  if (ImGui::GetContentRegionAvail().x < ChipWidth(Name(flag.kind), Tone::kWarning)) break;
                }
                Chip(Name(flag.kind), Tone::kWarning);
                Tooltip(absl::StrCat(flag.reason, "\nSince step ", FormatCount(flag.since), ". ", Rule(flag.kind)));
              }
            });
  Obey(event, *learning.index, item_in);
}

}  // namespace

std::unique_ptr<Panel> MakeLearning(const Context& context) { return std::make_unique<Learning>(context); }

}  // namespace nnc::viewer::panels
