// Why the loss is NaN, and which layers do not learn.

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "viz/record/labels.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

using analysis::Finding;

// A value on the way from the operands of the failing op to the loss.
struct Stop {
  const char* role;
  Item item;
  std::optional<Number> element;
  std::optional<record::Statistics> statistics;
};

std::vector<Stop> StopsOf(const Finding& finding, const analysis::Run& run) {
  if (!finding.failure || !finding.index) return {};
  const record::Problem& failure = *finding.failure;
  std::vector<Stop> stops;
  for (const record::Problem::Operand& operand : failure.operands) {
    stops.push_back({"Operand", Item::Value(operand.value), operand.element, operand.statistics});
  }
  if (failure.value != kNone) {
    stops.push_back(
        {failure.op == kNone ? "Input" : "Result", Item::Value(failure.value), failure.element, failure.statistics});
  }
  const auto samples = run.SamplesAt(failure.step);
  const bool sampled = samples && samples->step == failure.step && samples->program == failure.program;
  for (const int value : failure.path) {
    if (value == failure.value) continue;
    stops.push_back({value == finding.index->graph().loss ? "Loss" : "Spoils", Item::Value(value)});
    if (!sampled) continue;
    const auto sample = std::ranges::lower_bound(samples->samples, value, {}, &record::Sample::value);
    if (sample != samples->samples.end() && sample->value == value) stops.back().statistics = sample->statistics;
  }
  std::erase_if(stops, [](const Stop& stop) { return !stop.item; });
  return stops;
}

std::string Summary(const record::Statistics& statistics) {
  const std::string nans = statistics.nans > 0 ? FormatCount(statistics.nans) + " NaN" : "";
  const std::string infinities = statistics.infinities > 0 ? FormatCount(statistics.infinities) + " Inf" : "";
  if (!statistics.is_finite()) return absl::StrCat(nans, nans.empty() || infinities.empty() ? "" : ", ", infinities);
  if (statistics.min == statistics.max) return record::FormatNumber(statistics.min);
  return absl::StrCat(record::FormatNumber(statistics.min), " … ", record::FormatNumber(statistics.max));
}

class Problems : public BasePanel {
 public:
  explicit Problems(const Context& context);

  void Update() override;
  void Draw() override;
  Badge badge() const override { return badge_; }
  std::string TextToCopy() const override;

 private:
  const Finding* chosen() const { return row_ < findings_->size() ? &(*findings_)[row_] : nullptr; }
  void Choose(int row);
  void Next(int direction);
  std::string ReplayCommand() const;
  void DrawList();
  void DrawStory(const Finding& finding);
  void DrawStops(const Finding& finding, const std::vector<Stop>& stops);

  const std::vector<Finding> none_;
  const std::vector<Finding>* findings_ = &none_;
  Badge badge_;
  int row_ = 0;
  // The list changes with the run, so the chosen one is known by name.
  std::string path_;
  Finding::Kind kind_ = Finding::Kind::kFailure;
  SourceView source_;
  Cached<std::vector<Stop>> stops_;
};

Problems::Problems(const Context& context) : BasePanel(PanelId::kProblems, context) {
  for (const int direction : {1, -1}) {
    commands_.Add({.id = direction > 0 ? "problems.next" : "problems.previous",
                   .title = direction > 0 ? "Next problem" : "Previous problem",
                   .panel = id(),
                   .keys = {direction > 0 ? ImGuiKey_N : ImGuiMod_Shift | ImGuiKey_N},
                   .enabled = [this] { return state_.has_program(); },
                   .run = [this, direction] { Next(direction); }});
  }
  commands_.Add({.id = "problems.copy_replay",
                 .title = "Copy the command that replays the failure",
                 .panel = id(),
                 .keys = {ImGuiKey_R},
                 .needs_focus = true,
                 .enabled = [this] { return state_.has_program() && !ReplayCommand().empty(); },
                 .run = [this] { state_.Copy(ReplayCommand()); }});
}

void Problems::Update() {
  findings_ = &results_->findings();
  badge_ = {.count = static_cast<int>(findings_->size()),
            .is_failure = !std::ranges::all_of(*findings_, &Finding::is_warning)};
  const auto is_chosen = [&](const Finding& finding) { return finding.kind == kind_ && finding.path == path_; };
  if (chosen() != nullptr && is_chosen(*chosen())) return;
  const auto found = std::ranges::find_if(*findings_, is_chosen);
  row_ = found == findings_->end() ? 0 : found - findings_->begin();
}

void Problems::Choose(int row) {
  const Finding& finding = (*findings_)[row];
  row_ = row;
  path_ = finding.path;
  kind_ = finding.kind;
  if (finding.index && finding.item) state_.Select(*finding.index, finding.item);
  // So that the other panels show the numbers that went wrong.
  if (!finding.is_warning() && finding.step != state_.step()) state_.SetCursor(finding.step);
}

void Problems::Next(int direction) {
  Update();
  state_.Show(id(), /*focus=*/false);
  const int count = findings_->size();
  if (count == 0) return;
  const Finding& finding = *chosen();
  const bool visited = finding.index && finding.item ? finding.index->path(finding.item) == state_.place().path
                                                     : finding.kind == kind_ && finding.path == path_;
  Choose(visited ? (row_ + direction + count) % count : row_);
}

std::string Problems::ReplayCommand() const {
  if (chosen() == nullptr || !chosen()->failure || chosen()->failure->failure_file.empty()) return "";
  const std::string file =
      record::Printable((std::filesystem::path(state_.run().info().directory) / chosen()->failure->failure_file)
                            .lexically_normal()
                            .string());
  // The name comes from a record, and is meant for a shell.
  const bool is_plain = std::ranges::all_of(file, [](unsigned char c) {
    return std::isalnum(c) || std::string_view("/._-").find(c) != std::string_view::npos;
  });
  return absl::StrCat("nnc-view replay ",
                      is_plain ? file : absl::StrCat("'", absl::StrReplaceAll(file, {{"'", "'\\''"}}), "'"));
}

std::string Problems::TextToCopy() const {
  const Finding* finding = chosen();
  if (finding == nullptr) return "";
  return absl::StrCat(finding->source, finding->source.empty() ? "" : ": ", "step ", finding->step, ": ",
                      finding->title, "\n", finding->detail, "\n", ReplayCommand());
}

void Problems::Draw() {
  if (findings_->empty()) {
    if (!state_.run().has_steps()) {
      return EmptyState(Icon::kCheck, "No step has run",
                        "Attach to a training run, or open its recording or a failure file.");
    }
    return EmptyState(Icon::kCheck, absl::StrCat("No problems up to step ", FormatCount(state_.step())),
                      "If the loss turns NaN, the op that began it shows here, as do layers that stop learning. "
                      "Press 8 to see how each layer is doing.");
  }
  const float width = ImGui::GetContentRegionAvail().x;
  if (findings_->size() > 1) {
    {
      const Region region("list", {std::clamp(width * 0.22f, 160.0f, 400.0f), 0});
      DrawList();
    }
    ImGui::SameLine(0, 2 * kGrid);
  }
  const Region region("finding");
  const Finding& finding = *chosen();
  const std::vector<Stop>& stops = stops_.Get({state_.version(), row_}, [&] { return StopsOf(finding, state_.run()); });
  if (stops.empty()) return DrawStory(finding);
  Split({0.48f, 0.45f}, [&] { DrawStory(finding); }, [&] { DrawStops(finding, stops); });
}

void Problems::DrawList() {
  const TableEvent event =
      Table("findings", {{"Problem"}}, {.rows = static_cast<int>(findings_->size()), .selected = row_, .header = false},
            [&](int row) {
              const Finding& finding = (*findings_)[row];
              NextCell();
              ShowIcon(finding.is_warning() ? Icon::kWarning : Icon::kFailure,
                       ColorOf(finding.is_warning() ? Tone::kWarning : Tone::kFailure));
              ImGui::SameLine();
              Text(finding.title, {.keep_end = finding.is_warning()});
            });
  if (const Finding* hovered = event.hovered < 0 ? nullptr : &(*findings_)[event.hovered]; hovered && hovered->index) {
    state_.Hover(Translate(*hovered->index, hovered->item, state_.index()));
  }
  if (event.chosen >= 0) Choose(event.chosen);
}

void Problems::DrawStory(const Finding& finding) {
  const Color color = ColorOf(finding.is_warning() ? Tone::kWarning : Tone::kFailure);
  const std::string step = absl::StrCat(finding.is_warning() ? "since step " : "step ", FormatCount(finding.step));
  const float room = ImGui::GetContentRegionAvail().x - TextWidth(step) - kLineHeight - 2 * kGrid;
  ShowIcon(finding.is_warning() ? Icon::kWarning : Icon::kFailure, color);
  ImGui::SameLine();
  if (Link(finding.title, {.font = Font::kStrong, .color = color},
           std::clamp(TextWidth(finding.title, {.font = Font::kStrong}), 1.0f, std::max(room, 1.0f)))) {
    Choose(row_);
  }
  NoteAtRight(step);
  Paragraph(finding.detail);

  if (const int op = finding.index && finding.item ? finding.index->OpOf(finding.item) : kNone; op != kNone) {
    source_.Draw(state_, *finding.index, op, ImGui::GetWindowHeight() > 280 ? 3 : 1);
  }
  if (finding.is_warning() && Link("See it in Learning")) {
    Choose(row_);
    state_.Show(PanelId::kLearning);
  }
  if (const std::string command = ReplayCommand(); !command.empty()) {
    commands_.Button("problems.copy_replay", "", {.icon = Icon::kCopy});
    ImGui::SameLine();
    Text("nnc-view replay", {.font = Font::kSmallMono});
    ImGui::SameLine(0, TextWidth(" ", {.font = Font::kSmallMono}));
    Text(command.substr(command.find(' ', command.find(' ') + 1) + 1), {.font = Font::kSmallMono, .keep_end = true});
  }
}

void Problems::DrawStops(const Finding& finding, const std::vector<Stop>& stops) {
  const Index& index = *finding.index;
  const Theme& theme = CurrentTheme();
  const Item selected = Translate(state_.index(), state_.selection(), index);
  const auto found = std::ranges::find(stops, Item::Value(selected ? index.ValueOf(selected) : kNone), &Stop::item);
  const std::string element = absl::StrCat("At ", ToString(finding.failure->index));
  const float width = ImGui::GetContentRegionAvail().x;
  const bool has_element = width > 520;
  const bool reaches_loss = std::ranges::count(finding.failure->path, index.graph().loss) > 0;
  const bool wide = width > 800;
  std::vector<Column> columns = {{"Role", 60}, {reaches_loss ? "Path to the loss" : "What it spoils"}};
  if (has_element) columns.push_back({element, 96, true, "The first bad element, and those that it was computed from"});
  columns.push_back({has_element ? "All elements" : "Elements", 152, true});
  if (wide) columns.push_back({"Source"});
  const TableEvent event = Table(
      "stops", columns,
      {.rows = static_cast<int>(stops.size()),
       .selected = found == stops.end() ? -1 : static_cast<int>(found - stops.begin())},
      [&](int row) {
        const Stop& stop = stops[row];
        Cell(stop.role, Secondary());
        Cell(TitleOf(index, stop.item), PathStyle());
        const std::string summary = stop.statistics ? Summary(*stop.statistics) : "";
        const TextStyle summary_style = {.color = stop.statistics && !stop.statistics->is_finite() ? theme.failure : 0};
        if (has_element && stop.element) {
          Cell(FormatNumber(stop.element->AsDouble()),
               {.color = std::isfinite(stop.element->AsDouble()) ? 0 : theme.failure});
          Tooltip(FormatExact(*stop.element));
        } else if (has_element) {
          Cell("");
        }
        const bool shows_one = !has_element && stop.element;
        Cell(shows_one ? absl::StrCat(FormatNumber(stop.element->AsDouble()), " at ", ToString(finding.failure->index))
                       : summary,
             summary_style);
        const int op = index.OpOf(stop.item);
        if (wide) Cell(op == kNone ? "" : index.SourceLine(op), {.color = theme.secondary, .keep_end = true});
      });
  Obey(event, index, [&](int row) { return stops[row].item; });
}

}  // namespace

std::unique_ptr<Panel> MakeProblems(const Context& context) { return std::make_unique<Problems>(context); }

}  // namespace nnc::viewer::panels
