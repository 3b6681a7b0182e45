#include "viz/viewer/sheets.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"

namespace nnc::viewer {
namespace {

constexpr float kStartWidth = 560;

// Returns the one that was clicked, or -1.
int DrawChoiceList(const char* title, const std::vector<Choice>& choices, int selected, std::string_view if_none) {
  ImGui::Dummy({0, 1.5f * kGrid});
  Heading(title);
  const ImVec2 at = ImGui::GetCursorScreenPos();
  DrawHairline(ImGui::GetWindowDrawList(), at, {at.x + ImGui::GetContentRegionAvail().x, at.y});
  ImGui::Dummy({0, 2});
  if (choices.empty()) {
    Paragraph(if_none, Secondary());
    return -1;
  }
  const TableOptions options = {
      .rows = static_cast<int>(choices.size()), .selected = selected, .height = -1, .header = false, .keyboard = false};
  return Table(title, {{}, {}}, options,
               [&](int row) {
                 NextCell();
                 ShowIcon(choices[row].icon, choices[row].icon == Icon::kPlay ? CurrentTheme().accent : 0);
                 ImGui::SameLine();
                 Text(choices[row].text);
                 Cell(choices[row].detail, {.font = Font::kSmall,
                                            .color = CurrentTheme().secondary,
                                            .align = TextStyle::Align::kRight,
                                            .keep_end = true});
               })
      .chosen;
}

struct HelpLine {
  std::string title;
  std::string keys;  // None for a heading.
};

// The window's own commands go by the first word of their id.
std::string SectionOf(const Command& command) {
  if (command.panel) return absl::StrCat(NameOf(*command.panel), command.needs_focus ? ", with the focus" : "");
  const std::string word = command.id.substr(0, command.id.find('.'));
  if (word == "run" || word == "cursor") return "Run and steps";
  if (word == "selection" || word == "watch") return "Selection";
  if (word == "rows") return "Lists, with the focus";
  return word == "panel" ? "Panels" : "Anywhere";
}

std::vector<HelpLine> HelpLines(const Commands& commands) {
  std::vector<std::string> sections;
  for (const Command& command : commands.all()) {
    if (!command.keys.empty() && std::ranges::count(sections, SectionOf(command)) == 0) {
      sections.push_back(SectionOf(command));
    }
  }
  std::vector<HelpLine> lines;
  for (const std::string& section : sections) {
    lines.push_back({section});
    for (const Command& command : commands.all()) {
      if (command.keys.empty() || SectionOf(command) != section) continue;
      lines.push_back({command.title, ToString(command.keys.front())});
    }
  }
  return lines;
}

// Returns whether the user removed it.
bool DrawWatch(State& state, const std::string& path) {
  const Theme& theme = CurrentTheme();
  const ImVec2 at = ImGui::GetCursorScreenPos();
  const float width = ImGui::GetContentRegionAvail().x;
  ImGui::SetNextItemAllowOverlap();
  if (ImGui::InvisibleButton("watch", {width, kWatchHeight})) SelectWatch(state, path);
  if (!ImGui::IsItemVisible()) return false;
  Tooltip(path);
  const bool is_hovered = ImGui::IsItemHovered(ImGuiHoveredFlags_AllowWhenOverlappedByItem |
                                               ImGuiHoveredFlags_AllowWhenBlockedByActiveItem);
  const Item value = state.index().Find(Item::Kind::kValue, path);
  if (is_hovered) state.Hover(value);
  const bool is_selected = value && state.selection() && state.index().ValueOf(state.selection()) == value.id;
  ImDrawList* list = ImGui::GetWindowDrawList();
  if (is_selected || is_hovered) {
    list->AddRectFilled(at, {at.x + width, at.y + kWatchHeight}, is_selected ? theme.selected : theme.hovered);
  }

  const float left = at.x + 1.5f * kGrid;
  const float room = width - 2.5f * kGrid;
  DrawText(list, {left, at.y + 4}, path, {.keep_end = true}, room - (is_hovered ? kRowHeight : 0));
  const std::vector<analysis::SampleOfStep> history = state.run().History(path, state.cursor(), 48);
  std::string note = !value                    ? "not in this step's graph"
                     : state.run().connected() ? "waiting for a sample"
                                               : "not recorded";
  if (!history.empty()) {
    const record::Sample& latest = history.back().sample;
    const record::Statistics& statistics = latest.statistics;
    note = ProvenanceText(history.back().step, latest.origin == record::Origin::kRecomputed);
    const std::string reading = statistics.nans > 0         ? FormatCount(statistics.nans) + " NaN"
                                : statistics.infinities > 0 ? FormatCount(statistics.infinities) + " Inf"
                                                            : "mean " + FormatNumber(statistics.mean);
    const float reading_width = std::min(room, 108.0f);
    DrawText(list, {left, at.y + 22}, reading,
             {.font = Font::kSmallMono, .color = statistics.nans > 0 ? theme.failure : 0}, reading_width);
    std::vector<double> steps;
    std::vector<double> means;
    for (const auto& [step, sample] : history) {
      steps.push_back(step);
      means.push_back(sample.statistics.nans > 0 ? std::numeric_limits<double>::quiet_NaN() : sample.statistics.mean);
    }
    ImGui::SetCursorScreenPos({left + reading_width, at.y + 21});
    if (room - reading_width >= 3 * kGrid) Sparkline(steps, means, {room - reading_width, kLineHeight});
  }
  DrawText(list, {left, at.y + (history.empty() ? 22 : 38)}, note, Secondary(Font::kSmall), room);
  ImGui::SetCursorScreenPos({at.x + width - kRowHeight - 2, at.y});
  const bool is_removed = is_hovered && Button("", {.icon = Icon::kClose, .flat = true});
  if (is_hovered) Tooltip("Stop watching");
  ImGui::SetCursorScreenPos(at);
  ImGui::Dummy({width, kWatchHeight});
  return is_removed;
}

}  // namespace

void DrawStartScreen(State& state, Commands& commands, const PathOpener& open, RowKeys& keys, int& row) {
  const std::vector<Choice> live = LiveRunChoices(state, open);
  const std::vector<Choice> recent = RecentFileChoices(state, open);
  const int live_count = live.size();
  const int count = live_count + recent.size();
  keys.heard = count > 0;
  row = std::max(0, std::min(row + keys.move, count - 1));

  const ImVec2 room = ImGui::GetContentRegionAvail();
  const float width = std::min(kStartWidth, room.x - 4 * kGrid);
  ImGui::SetCursorPos(
      {std::floor((room.x - width) / 2), std::floor(std::max(2 * kGrid, (room.y - 320 - count * kRowHeight) * 0.4f))});
  ImGui::BeginChild("start", {width, 0}, ImGuiChildFlags_AutoResizeY);
  Text("nnc-view", {.font = Font::kTitle});
  Text("Attach to a training run and see any value in it.", Secondary());
  int chosen = DrawChoiceList("Live runs", live, row < live_count ? row : -1,
                              "None yet. Start nnc train, or a program that has an nnc::Probe, and it appears here.");
  const int file = DrawChoiceList("Recent files", recent, std::max(row - live_count, -1),
                                  "None yet. nnc train --record FILE writes a recording.");
  ImGui::Dummy({0, 2 * kGrid});
  commands.Button("run.open", "Open a file…", {.icon = Icon::kFolder});
  ImGui::SameLine();
  Text("or drop one on this window", Secondary());
  SameLineAtRight(KeyCapWidth("Ctrl+K") + kGrid + TextWidth("All commands"));
  Text("All commands", Secondary());
  ImGui::SameLine();
  KeyCap("Ctrl+K");
  ImGui::EndChild();

  if (file >= 0) chosen = live_count + file;
  if (keys.open && count > 0) chosen = row;
  if (chosen >= 0) (chosen < live_count ? live[chosen] : recent[chosen - live_count]).run();
}

bool DrawKeyHelp(const Commands& commands) {
  constexpr float kColumnWidth = 304;
  constexpr float kPitch = 22;
  constexpr float kMargin = 3 * kGrid;
  const std::vector<HelpLine> lines = HelpLines(commands);
  const int columns = std::clamp<int>((ImGui::GetIO().DisplaySize.x - 8 * kGrid) / kColumnWidth, 1, 4);
  // A heading takes a line and a half, and never ends a column.
  std::vector<ImVec2> places;
  ImVec2 next;
  float height = 0;
  float total = 0;
  for (const HelpLine& line : lines) total += line.keys.empty() ? 1.5f * kPitch : kPitch;
  for (const HelpLine& line : lines) {
    const bool is_heading = line.keys.empty();
    const bool is_last_column = next.x >= (columns - 1) * kColumnWidth;
    if (!is_last_column && next.y + (is_heading ? 2.5f * kPitch : 0) > total / columns)
      next = {next.x + kColumnWidth, 0};
    if (is_heading && next.y > 0) next.y += kPitch / 2;
    places.push_back(next);
    next.y += kPitch;
    height = std::max(height, next.y);
  }

  const bool stays = BeginOverlay("keys", {columns * kColumnWidth + kMargin, height + 64 + 2 * kGrid});
  ImGui::SetScrollY(ImGui::GetScrollY() +
                    3 * kPitch * (ImGui::IsKeyPressed(ImGuiKey_DownArrow) - ImGui::IsKeyPressed(ImGuiKey_UpArrow)));
  ImGui::SetCursorPos({kMargin, 2.5f * kGrid});
  Text("Keys", {.font = Font::kTitle});
  ImGui::SetCursorPos({kMargin + 72, 26});
  Text("Ctrl+K lists every command, also those without a key. Esc closes this.", Secondary());
  for (size_t i = 0; i < lines.size(); ++i) {
    const ImVec2 at = {kMargin + places[i].x, 64 + places[i].y};
    const float room = kColumnWidth - kMargin;
    ImGui::SetCursorPos(at);
    if (lines[i].keys.empty()) {
      Text(lines[i].title, {.font = Font::kStrong, .color = CurrentTheme().accent}, room);
      continue;
    }
    Text(lines[i].title, {}, room - KeyCapWidth(lines[i].keys) - kGrid / 2);
    ImGui::SameLine(0, kGrid / 2);
    KeyCap(lines[i].keys);
  }
  EndOverlay();
  return stays;
}

void DrawWatches(State& state) {
  ImGui::PushStyleVar(ImGuiStyleVar_ItemSpacing, {0, 0});
  std::optional<std::string> removed;
  for (int i = 0; i < state.watches().size(); ++i) {
    ImGui::PushID(i);
    if (DrawWatch(state, state.watches()[i])) removed = state.watches()[i];
    ImGui::PopID();
  }
  ImGui::PopStyleVar();
  if (removed) state.ToggleWatch(*removed);
}

void SelectWatch(State& state, const std::string& path) {
  const bool is_an_ops = static_cast<bool>(state.index().Find(Item::Kind::kOp, path));
  state.Select(State::Place{is_an_ops ? Item::Kind::kOp : Item::Kind::kValue, path});
}

}  // namespace nnc::viewer
