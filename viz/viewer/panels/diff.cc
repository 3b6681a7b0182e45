// What changed from another run to this one.

#include "viz/analysis/diff.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "viz/record/labels.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

using analysis::Change;
using analysis::ScopeDelta;
using Format = std::string (*)(double);

// Live runs change all the time, and a comparison reads both from their start.
constexpr double kSecondsBetweenComparisons = 2;

enum DeltaColumn : uint8_t { kScope, kTime, kMemory };

std::string NameOf(const analysis::Run& run) {
  const bool by_file = run.kind() != analysis::Run::Kind::kLive && !run.path().empty();
  return by_file ? run.path().filename().string() : run.info().name;
}

std::string Signed(double difference, Format format) {
  return difference == 0 ? "–" : absl::StrCat(difference > 0 ? "+" : "-", format(std::abs(difference)));
}

std::string FromTo(double before, double after, Format format) {
  if (before == after) return format(after);
  const std::string share = before > 0 ? absl::StrCat(" (", Signed(after / before - 1, FormatShare), ")") : "";
  return absl::StrCat(format(before), " → ", format(after), share);
}

class Diff : public BasePanel {
 public:
  explicit Diff(const Context& context);

  void Draw() override;

 private:
  const analysis::Diff& Compared();
  void DrawChooser();
  void DrawToolbar(const analysis::Diff& diff);
  void DrawChanges(const analysis::Diff& diff);
  void DrawDivergence(const analysis::Diff& diff);
  void DrawDeltas(const analysis::Diff& diff);
  void SelectDivergence();

  Cached<analysis::Diff> diff_;
  double compared_at_ = 0;
  int64_t news_ = 0;
  TableOptions::Sort sort_ = {.column = kTime};
  Highlight selection_;
  Cached<std::vector<int>> order_;
  Cached<int> selected_change_;
  Cached<int> selected_delta_;
};

Diff::Diff(const Context& context) : BasePanel(PanelId::kDiff, context) {
  const auto comparing = [this] { return state_.has_program() && state_.other() != nullptr; };
  commands_.Add({.id = "diff.divergence",
                 .title = "Go to the first value that differs",
                 .panel = id(),
                 .keys = {ImGuiKey_D},
                 .needs_focus = true,
                 .enabled = comparing,
                 .run = [this] { SelectDivergence(); }});
  commands_.Add({.id = "diff.stop",
                 .title = "Stop comparing",
                 .panel = id(),
                 .keys = {ImGuiKey_X},
                 .needs_focus = true,
                 .enabled = comparing,
                 .run = [this] { state_.SetOther(nullptr); }});
}

const analysis::Diff& Diff::Compared() {
  const analysis::Run& other = *state_.other();
  if (!(state_.run().connected() || other.connected()) ||
      ImGui::GetTime() - compared_at_ >= kSecondsBetweenComparisons) {
    news_ = state_.run().revision() + state_.other_version();
  }
  return diff_.Get({state_.run_version(), reinterpret_cast<intptr_t>(&other), news_}, [&] {
    compared_at_ = ImGui::GetTime();
    return analysis::Compare(other, state_.run());
  });
}

void Diff::SelectDivergence() {
  const std::optional<analysis::Divergence>& divergence = Compared().divergence;
  if (!divergence) return state_.Notify("No recorded value differs.");
  state_.SetCursor(divergence->step);
  if (divergence->after) state_.Select(*state_.run().IndexAt(divergence->step), divergence->after);
}

void Diff::Draw() {
  if (state_.other() == nullptr) return DrawChooser();
  if (state_.other()->IndexAt() == nullptr) {
    commands_.Button("run.compare", "Choose another…");
    return EmptyState(
        Icon::kDiff, absl::StrCat(NameOf(*state_.other()), " has no graph"),
        state_.other()->connected() ? "It comes with the run's next step." : "Choose a run that has made a step.");
  }
  const analysis::Diff& diff = Compared();
  selection_.Update(state_, state_.selection(), diff.after);
  DrawToolbar(diff);
  Split(
      {0.58f, 0.5f}, [&] { DrawChanges(diff); },
      [&] {
        DrawDivergence(diff);
        DrawDeltas(diff);
      });
}

void Diff::DrawChooser() {
  struct Candidate {
    std::string name;
    std::filesystem::path path;
    std::string note;
  };
  std::vector<Candidate> candidates;
  for (const Surroundings::LiveRun& live : state_.live_runs()) {
    candidates.push_back({live.name, live.socket, absl::StrCat("live, process ", live.process)});
  }
  for (const std::filesystem::path file : state_.recent_files) {
    candidates.push_back({file.filename(), file, file.parent_path()});
  }
  std::error_code ignored;
  const std::filesystem::path own = std::filesystem::absolute(state_.run().path(), ignored).lexically_normal();
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.path == own; });

  commands_.Button("run.compare", "Choose a run to compare with…", {.icon = Icon::kFolder});
  if (candidates.empty()) {
    return EmptyState(Icon::kDiff, "Nothing to compare with yet",
                      "Choose a recording, a merged model or a live run to see what was added, removed and changed "
                      "since, and the first value that differs.");
  }
  const TableEvent event = Table(
      "candidates", {{"Or one of these"}}, {.rows = static_cast<int>(candidates.size())},
      [&](int row) { CellWithNote(candidates[row].name, {.color = CurrentTheme().accent}, candidates[row].note); });
  try {
    if (const int row = FollowedRow(event); row >= 0) state_.OpenOther(candidates[row].path);
  } catch (const Error& error) {
    state_.Notify(std::string(error.cause()), /*is_failure=*/true);
  }
}

void Diff::DrawToolbar(const analysis::Diff& diff) {
  const std::string names = absl::StrCat(NameOf(*state_.other()), " → ", NameOf(state_.run()));
  const TextStyle style = {.font = Font::kStrong};
  commands_.Button("run.compare", "", {.icon = Icon::kFolder});
  ImGui::SameLine(0, kGrid / 2);
  commands_.Button("diff.stop", "", {.icon = Icon::kClose});
  ImGui::SameLine();
  Text(names, style, std::min(TextWidth(names, style) + kGrid, ImGui::GetContentRegionAvail().x / 3));
  if (diff.seconds_before && diff.seconds_after) {
    Figure("Time", FromTo(*diff.seconds_before, *diff.seconds_after, record::FormatSeconds),
           "Of a step's kernels or ops: the median of each run's last samples");
  }
  Figure("Memory", FromTo(diff.arena_before, diff.arena_after, record::FormatBytes),
         "The arena, or an eager step's peak");
}

void Diff::DrawChanges(const analysis::Diff& diff) {
  const std::vector<Change>& changes = diff.changes;
  if (changes.empty())
    return EmptyState(Icon::kCheck, "The graphs are the same",
                      "No scope, op or parameter was added, removed or changed.");
  const auto item_in = [&](int row) { return changes[row].after; };
  const int selected = selected_change_.Get({diff_.version(), selection_.version()},
                                            [&] { return selection_.RowAmong(changes.size(), item_in); });
  const std::string title = Counted(changes.size(), "change");
  const TableEvent event = Table(
      "changes", {{title, 88}, {"Path"}, {"Detail"}}, {.rows = static_cast<int>(changes.size()), .selected = selected},
      [&](int row) {
        const Change& change = changes[row];
        const Color color = change.kind == Change::Kind::kReshaped ? CurrentTheme().secondary : CurrentTheme().text;
        NextCell();
        ShowIcon(std::array{Icon::kPlus, Icon::kMinus, Icon::kDiff, Icon::kDot}[static_cast<int>(change.kind)], color);
        ImGui::SameLine(0, kGrid / 2);
        Text(Name(change.kind), {.color = color});
        Cell(change.path, PathStyle(selection_.Has(change.after)));
        Cell(change.detail, Secondary());
      });
  Obey(event, *diff.after, item_in);
}

void Diff::DrawDivergence(const analysis::Diff& diff) {
  if (!diff.divergence) {
    return Paragraph(diff.steps_compared == 0
                         ? "The runs recorded no step in common, so no numbers were compared."
                         : absl::StrCat("The numbers agree in the ", Counted(diff.steps_compared, "step"),
                                        " that both runs recorded."),
                     Secondary());
  }
  Text("First to differ", {.font = Font::kStrong});
  ImGui::SameLine();
  const std::string step = ProvenanceText(diff.divergence->step);
  const float room = std::max(ImGui::GetContentRegionAvail().x - TextWidth(step) - kGrid, kGrid);
  if (Link(diff.divergence->path, {.keep_end = true}, std::clamp(TextWidth(diff.divergence->path), 1.0f, room)))
    commands_.Post("diff.divergence");
  NoteAtRight(step);
  Text(diff.divergence->detail, Secondary());
}

void Diff::DrawDeltas(const analysis::Diff& diff) {
  const std::vector<ScopeDelta>& deltas = diff.deltas;
  if (deltas.empty()) return;
  const std::vector<int>& order = order_.Get({diff_.version(), sort_.column, sort_.descending}, [&] {
    if (sort_.column == kScope)
      return OrderBy(deltas.size(), sort_, [&](int row) { return std::string_view(deltas[row].path); });
    return OrderBy(deltas.size(), sort_, [&](int row) {
      const ScopeDelta& delta = deltas[row];
      return std::abs(sort_.column == kTime ? delta.seconds_after - delta.seconds_before
                                            : delta.bytes_after - delta.bytes_before);
    });
  });
  const auto item_in = [&](int row) { return deltas[order[row]].after; };
  const int selected = selected_delta_.Get({order_.version(), selection_.version()},
                                           [&] { return selection_.RowAmong(order.size(), item_in); });
  const TableEvent event =
      Table("deltas", {{"Scope, without those in it"}, {"Time", 80, true}, {"Memory", 80, true}},
            {.rows = static_cast<int>(order.size()), .selected = selected, .sort = &sort_}, [&](int row) {
              const ScopeDelta& delta = deltas[order[row]];
              Cell(delta.path.empty() ? "outside any scope" : delta.path, PathStyle(selection_.Has(delta.after)));
              Cell(Signed(delta.seconds_after - delta.seconds_before, record::FormatSeconds));
              Tooltip(FromTo(delta.seconds_before, delta.seconds_after, record::FormatSeconds));
              Cell(Signed(delta.bytes_after - delta.bytes_before, record::FormatBytes));
              Tooltip(FromTo(delta.bytes_before, delta.bytes_after, record::FormatBytes));
            });
  Obey(event, *diff.after, item_in);
}

}  // namespace

std::unique_ptr<Panel> MakeDiff(const Context& context) { return std::make_unique<Diff>(context); }

}  // namespace nnc::viewer::panels
