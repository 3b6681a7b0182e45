// Where a step's time goes: one step's timeline, and totals by kernel, scope or line.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "viz/record/labels.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/chart.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

using analysis::TimeProfile;
using analysis::TimeTotal;

enum Grouping : uint8_t { kByKernel, kByScope, kByLine };
const std::vector<std::string_view> kGroupings = {"Kernel", "Scope", "Line"};
enum TotalsColumn : uint8_t { kName, kSeconds, kShare, kBandwidth, kArithmetic };

// In billions a second.
std::string FormatRate(double rate) { return rate > 0 ? absl::StrFormat("%.1f", rate / 1e9) : "–"; }

void Hatch(ImDrawList* list, ImVec2 min, ImVec2 max, Color color) {
  constexpr float kPitch = 6;
  const float height = max.y - min.y;
  list->PushClipRect(min, max, /*intersect_with_current_clip_rect=*/true);
  for (int line = std::floor((min.x - height) / kPitch); line * kPitch < max.x; ++line) {
    const float x = line * kPitch;
    list->AddLine({x, max.y}, {x + height, min.y}, color);
  }
  list->PopClipRect();
}

class Time : public BasePanel {
 public:
  explicit Time(const Context& context);

  void Draw() override;

 private:
  void DrawTimeline(const TimeProfile& time);
  void DrawBars(const TimeProfile& time, const Chart& chart);
  void DrawTotals(const TimeProfile& time);

  int grouping_ = kByKernel;
  TableOptions::Sort sort_ = {.column = kSeconds};
  Range range_;
  Highlight selection_;
  Highlight hover_;
  int64_t revealed_ = 0;
  Palette palette_;
  Cached<std::vector<int>> order_;
  Cached<int> selected_row_;
};

Time::Time(const Context& context) : BasePanel(PanelId::kTime, context) {
  AddChoice("by", "Add up by", ImGuiKey_M, kGroupings, &grouping_);
  AddViewCommands({.zoom = [this](double factor) { range_.Zoom(factor); },
                   .pan = [this](int right, int) { range_.Pan(right); },
                   .fit = [this] { range_.Fit(); }},
                  /*two_dimensional=*/false);
}

void Time::Draw() {
  const std::optional<TimeProfile>& time = results_->time();
  if (!time) return ShowNoSamples(state_, Icon::kClock, "timed", analysis::Run::Track::kTimeline);
  selection_.Update(state_, state_.selection(), time->index);
  hover_.Update(state_, state_.hovered(), time->index);
  Split({0.42f, 0.3f}, [&] { DrawTimeline(*time); }, [&] { DrawTotals(*time); });
}

void Time::DrawTimeline(const TimeProfile& time) {
  Figure("Step", record::FormatSeconds(time.seconds), "From the start of this step to its end");
  Figure("Idle", record::FormatSeconds(time.idle_seconds), "The hatched stretches, in which no kernel or op ran");
  NoteAtRight(ProvenanceText(time.step));

  range_.SetExtent(0, time.seconds, 1e-7);
  if (std::exchange(revealed_, state_.selection_version()) != state_.selection_version()) {
    const auto lit = std::ranges::find_if(time.bars, [&](const auto& bar) { return selection_.Has(bar.item); });
    if (lit != time.bars.end()) range_.Reveal(lit->start, lit->start + lit->seconds);
  }
  const float height = ImGui::GetContentRegionAvail().y - FamilyLegendHeight();
  if (const Chart chart("timeline", {0, std::max(height, 72.0f)}, {.range = &range_, .unit = Unit::kSeconds},
                        {.low = 0, .high = 2, .names = {"stream", "host"}});
      chart) {
    DrawBars(time, chart);
  }
  FamilyLegend();
}

void Time::DrawBars(const TimeProfile& time, const Chart& chart) {
  const Theme& theme = CurrentTheme();
  ImDrawList* list = chart.list();
  const float half = std::min((chart.max().y - chart.min().y) / 4 - 3, 20.0f);
  const std::array<float, 2> middles = {std::round(chart.Y(1.5)), std::round(chart.Y(0.5))};
  const ImVec2 mouse = chart.hovered() ? ImGui::GetMousePos() : ImVec2(-1, -1);
  const auto in_sight = [&](const auto& span) {
    return span.start <= range_.high() && span.start + span.seconds >= range_.low();
  };

  const TimeProfile::Gap* gap_under_pointer = nullptr;
  for (const TimeProfile::Gap& gap : time.gaps) {
    const ImVec2 min = {chart.X(gap.start), middles[1] - half};
    const ImVec2 max = {chart.X(gap.start + gap.seconds), middles[1] + half};
    if (!in_sight(gap) || max.x - min.x < 2) continue;
    Hatch(list, min, max, WithAlpha(theme.edge, 0.6f));
    if (chart.hovered() && ImGui::IsMouseHoveringRect(min, max)) gap_under_pointer = &gap;
  }

  // Of the bars that share a column of the screen, only the first is drawn, and the first that is lit.
  std::array<std::array<float, 2>, 2> last_drawn = {};
  std::vector<std::pair<ImVec4, Color>> outlines;
  const TimeProfile::Bar* under_pointer = nullptr;
  for (const TimeProfile::Bar& bar : time.bars) {
    if (!in_sight(bar)) continue;
    const int lane = static_cast<int>(bar.lane);
    const bool lit = selection_.Has(bar.item);
    const bool hovered = hover_.Has(bar.item);
    const ImVec2 min = {std::floor(chart.X(bar.start)), middles[lane] - half};
    const ImVec2 max = {std::max(std::floor(chart.X(bar.start + bar.seconds)), min.x + 1), middles[lane] + half};
    if (std::exchange(last_drawn[lane][lit || hovered], max.x) == max.x && max.x - min.x <= 1) continue;
    if (min.x <= mouse.x && mouse.x < max.x && min.y <= mouse.y && mouse.y < max.y) under_pointer = &bar;
    DrawBlock(chart, min, max, palette_.Of(time.index, bar.item), bar.label);
    if (lit || hovered) outlines.emplace_back(ImVec4(min.x, min.y, max.x, max.y), lit ? theme.accent : theme.text);
  }
  for (const auto& [box, color] : outlines)
    list->AddRect({box.x - 1, box.y - 3}, {box.z + 1, box.w + 3}, color, 2, 0, 2);

  const auto stretch = [](const auto& span) {
    return absl::StrCat(record::FormatSeconds(span.seconds), ", from ", record::FormatSeconds(span.start));
  };
  if (under_pointer != nullptr) {
    const Item item = under_pointer->item;
    const int op = item ? time.index->OpOf(item) : kNone;
    Preview(under_pointer->label, {stretch(*under_pointer), op == kNone ? "" : time.index->path(Item::Op(op)),
                                   op == kNone ? "" : time.index->SourceLine(op)});
    state_.Hover(Translate(*time.index, item, state_.index()));
    if (chart.clicked() && item) state_.Select(*time.index, item);
  } else if (gap_under_pointer != nullptr) {
    Preview("Idle", {stretch(*gap_under_pointer)});
  }
}

void Time::DrawTotals(const TimeProfile& time) {
  const bool eager = time.index->plan() == nullptr;
  Segmented({eager ? "Op" : kGroupings[kByKernel], kGroupings[kByScope], kGroupings[kByLine]}, &grouping_);
  NoteAtRight(time.steps > 1 ? absl::StrCat("median of ", time.steps, " samples, steps ", FormatCount(time.first_step),
                                            " to ", FormatCount(time.step))
                             : ProvenanceText(time.step));

  const std::vector<TimeTotal>& totals = grouping_ == kByKernel  ? time.by_kernel
                                         : grouping_ == kByScope ? time.by_scope
                                                                 : time.by_line;
  const std::vector<int>& order =
      order_.Get({results_->time_version(), grouping_, sort_.column, sort_.descending}, [&] {
        if (sort_.column == kName)
          return OrderBy(totals.size(), sort_, [&](int row) { return std::string_view(totals[row].label); });
        return OrderBy(totals.size(), sort_, [&](int row) {
          if (sort_.column == kBandwidth) return totals[row].bytes_per_second();
          return sort_.column == kArithmetic ? totals[row].flops_per_second() : totals[row].seconds;
        });
      });
  const auto item_in = [&](int row) { return totals[order[row]].item; };
  const int selected = selected_row_.Get({order_.version(), selection_.version()},
                                         [&] { return selection_.RowAmong(order.size(), item_in); });

  const bool wide = ImGui::GetContentRegionAvail().x > 720;
  const TableEvent event = Table(
      "totals",
      {{eager && grouping_ == kByKernel ? "Op" : kGroupings[grouping_]},
       {"Time", 68, true, "In each step. With ~, it has an estimated share of a kernel that does other work too."},
       {"Share", wide ? 200.0f : 88, true},
       {"GB/s", 44, true, "Bytes read and written, each counted once"},
       {"GFLOP/s", 60, true}},
      {.rows = static_cast<int>(order.size()), .selected = selected, .sort = &sort_}, [&](int row) {
        const TimeTotal& total = totals[order[row]];
        TextStyle style = PathStyle(selection_.Has(total.item));
        style.keep_end = grouping_ != kByKernel;
        CellWithNote(total.label, style, total.where);
        Cell(absl::StrCat(total.estimated ? "~" : "", record::FormatSeconds(total.seconds)));
        NextCell();
        Meter(total.share / totals[0].share, palette_.Of(time.index, total.item).line,
              ImGui::GetContentRegionAvail().x - TextWidth("100.0%", Numeric()));
        ImGui::SameLine(0, 0);
        Text(FormatShare(total.share), Numeric());
        Cell(FormatRate(total.bytes_per_second()), Secondary());
        Cell(FormatRate(total.flops_per_second()), Secondary());
      });
  Obey(event, *time.index, item_in);
}

}  // namespace

std::unique_ptr<Panel> MakeTime(const Context& context) { return std::make_unique<Time>(context); }

}  // namespace nnc::viewer::panels
