#include "viz/viewer/workspace.h"

#include <imgui_internal.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "viz/viewer/sheets.h"

namespace nnc::viewer {
namespace {

// Here an ImVec4 is a box: left, top, right, bottom.

constexpr float kTitleHeight = 32;
constexpr int kMinSide = 160;
constexpr int kMinTabsHeight = 96;
constexpr int kFirstTab = static_cast<int>(PanelId::kProblems);
constexpr int kPanelCount = kPanelNames.size();
constexpr int kPageRows = 8;

bool IsTab(PanelId id) { return id >= PanelId::kProblems; }

int Within(float length, float least, float most) { return std::max(least, std::min(length, most)); }

void BeginBox(const char* id, const ImVec4& box, float padding = 0, ImGuiWindowFlags flags = 0) {
  ImGui::SetCursorScreenPos({box.x, box.y});
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {padding, padding});
  ImGui::BeginChild(id, {std::max(box.z - box.x, 4.0f), std::max(box.w - box.y, 4.0f)},
                    ImGuiChildFlags_AlwaysUseWindowPadding, flags);
  ImGui::PopStyleVar();
}

// A line that sets `*length` to its distance from `origin` when dragged, and to 0 on a double click. It is a window
// of its own in order to lie over the panels.
void Splitter(const char* id, const ImVec4& line, float origin, int direction, int* length) {
  const bool is_upright = line.x == line.z;
  const ImVec2 reach = is_upright ? ImVec2(3, 0) : ImVec2(0, 3);
  BeginBox(id, {line.x - reach.x / 3, line.y - reach.y, line.z + reach.x + is_upright, line.w + reach.y});
  ImGui::InvisibleButton("grip", ImGui::GetWindowSize());
  if (ImGui::IsItemHovered() || ImGui::IsItemActive()) {
    ImGui::SetMouseCursor(is_upright ? ImGuiMouseCursor_ResizeEW : ImGuiMouseCursor_ResizeNS);
    ImGui::GetWindowDrawList()->AddRectFilled({line.x, line.y}, {line.z + 2 * is_upright, line.w + 2 * !is_upright},
                                              CurrentTheme().accent);
  }
  if (ImGui::IsItemActive() && ImGui::IsMouseDragging(ImGuiMouseButton_Left, 1)) {
    *length = std::max(1.0f, direction * (ImGui::GetMousePos()[is_upright ? 0 : 1] - origin));
  }
  if (ImGui::IsItemHovered() && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left)) *length = 0;
  ImGui::EndChild();
}

void DrawTitle(std::string_view title, const ImVec4& box, bool has_focus) {
  DrawText(ImGui::GetWindowDrawList(), {box.x + 1.5f * kGrid, box.y + kGrid}, title,
           {.font = Font::kStrong, .color = has_focus ? 0 : CurrentTheme().secondary}, box.z - box.x - 2 * kGrid);
}

}  // namespace

Workspace::Workspace(State& state, Commands& commands, Preferences& preferences)
    : state_(state), commands_(commands), preferences_(preferences) {
  AddPanelCommands();
  AddRowCommands();
}

void Workspace::Add(std::unique_ptr<Panel> panel) {
  Slot& place = slot(panel->id());
  place.panel = std::move(panel);
}

bool Workspace::is_busy() const {
  return state_.has_program() &&
         std::ranges::any_of(slots_, [](const Slot& slot) { return slot.panel && slot.panel->is_busy(); });
}

void Workspace::AddPanelCommands() {
  const auto add = [&](std::string id, std::string title, std::vector<Command::Key> keys, std::function<void()> run) {
    commands_.Add({.id = "panel." + std::move(id),
                   .title = std::move(title),
                   .keys = std::move(keys),
                   .enabled = [this] { return state_.has_program(); },
                   .run = std::move(run)});
  };
  for (int i = 0; i < kPanelCount; ++i) {
    add(absl::AsciiStrToLower(kPanelNames[i]), absl::StrCat("Show ", kPanelNames[i]), {ImGuiKey_1 + i},
        [this, i] { state_.Show(static_cast<PanelId>(i)); });
  }
  add("next", "Focus the next panel", {ImGuiKey_Tab}, [this] { MoveFocus(1); });
  add("previous", "Focus the previous panel", {ImGuiMod_Shift | ImGuiKey_Tab}, [this] { MoveFocus(-1); });
  add("tabs", "Open or close the bottom tabs", {ImGuiMod_Ctrl | ImGuiKey_J}, [this] { ToggleTabs(); });
  add("maximize", "Maximise or restore the panel", {ImGuiKey_Z}, [this] { is_maximized_ = !is_maximized_; });
  for (const int sign : {1, -1}) {
    add(sign > 0 ? "grow" : "shrink", sign > 0 ? "Make the panel larger" : "Make the panel smaller",
        {ImGuiMod_Ctrl | (sign > 0 ? ImGuiKey_UpArrow : ImGuiKey_DownArrow)}, [this, sign] {
          const PanelId focus = state_.focus();
          // The Graph grows at the cost of all the others.
          const int by = 4 * kGrid * (focus == PanelId::kGraph ? -sign : sign);
          const bool all = focus == PanelId::kGraph;
          if (all || focus == PanelId::kOutline) preferences_.outline_width = outline_width_ + by;
          if (all || focus == PanelId::kInspector) preferences_.inspector_width = inspector_width_ + by;
          if (all || IsTab(focus)) preferences_.tabs_height = tabs_height_ + by;
        });
  }
  add("reset", "Reset the layout", {}, [this] {
    preferences_.outline_width = preferences_.inspector_width = preferences_.tabs_height = 0;
    is_maximized_ = false;
    if (preferences_.tabs_open) ToggleTabs();
  });
}

void Workspace::AddRowCommands() {
  const auto add = [&](const char* id, const char* title, Command::Key key, std::function<void(RowKeys&)> set) {
    const bool pages = key == ImGuiKey_PageUp || key == ImGuiKey_PageDown;
    commands_.Add({.id = absl::StrCat("rows.", id),
                   .title = title,
                   .keys = {key},
                   .needs_focus = true,
                   .repeats = pages || key == ImGuiKey_UpArrow || key == ImGuiKey_DownArrow,
                   .enabled = [this, pages] { return pages || focused_keys().heard; },
                   .run = [this, set = std::move(set)] { set(focused_keys()); }});
  };
  const auto page = [this](int pages) {
    return [this, pages](RowKeys& keys) {
      // The Inspector is longer than any list in it.
      keys.heard&& state_.focus() != PanelId::kInspector ? keys.move = pages* kPageRows : scroll_ = pages;
    };
  };
  add("previous", "Choose the previous row", ImGuiKey_UpArrow, [](RowKeys& keys) { keys.move = -1; });
  add("next", "Choose the next row", ImGuiKey_DownArrow, [](RowKeys& keys) { keys.move = 1; });
  add("page_up", "Go up a page", ImGuiKey_PageUp, page(-1));
  add("page_down", "Go down a page", ImGuiKey_PageDown, page(1));
  add("open", "Open the row", ImGuiKey_Enter, [](RowKeys& keys) { keys.open = true; });
  add("sort", "Sort by the next column", ImGuiKey_S, [](RowKeys& keys) { keys.sort = 1; });
  add("reverse", "Reverse the order", ImGuiMod_Shift | ImGuiKey_S, [](RowKeys& keys) { keys.sort = -1; });
  add("other", "Go to the panel's next list", ImGuiMod_Ctrl | ImGuiKey_Tab, [](RowKeys& keys) { keys.pass_on = true; });
}

void Workspace::MoveFocus(int direction) {
  std::vector<PanelId> order = {PanelId::kOutline, PanelId::kGraph, PanelId::kInspector};
  if (preferences_.tabs_open) order.push_back(preferences_.tab);
  const int count = order.size();
  state_.Show(order[(std::ranges::find(order, state_.focus()) - order.begin() + direction + count) % count]);
}

void Workspace::ToggleTabs() {
  if (!preferences_.tabs_open) return state_.Show(preferences_.tab);
  preferences_.tabs_open = false;
  is_maximized_ = false;
  if (IsTab(state_.focus())) state_.Show(PanelId::kGraph);
}

void Workspace::UpdatePanels() {
  for (Slot& slot : slots_) {
    slot.update_error.clear();
    try {
      if (slot.panel) slot.panel->Update();
      if (slot.panel) slot.badge = slot.panel->badge();
    } catch (const Error& error) {
      slot.update_error = error.cause();
    }
  }
}

void Workspace::DrawPanel(PanelId id, const ImVec4& box) {
  Slot& shown = slot(id);
  shown.area = box;
  const bool is_graph = id == PanelId::kGraph;
  if (is_graph) ImGui::GetWindowDrawList()->AddRectFilled({box.x, box.y}, {box.z, box.w}, CurrentTheme().canvas);
  BeginBox(std::string(NameOf(id)).c_str(), box, is_graph || id == PanelId::kOutline ? 0 : kGrid,
           is_graph ? ImGuiWindowFlags_NoScrollbar | ImGuiWindowFlags_NoScrollWithMouse : 0);
  if (state_.focus() == id && scroll_ != 0) {
    ImGui::SetScrollY(ImGui::GetScrollY() + scroll_ * 0.8f * ImGui::GetWindowHeight());
  }
  if (state_.focus() != id && ImGui::IsWindowHovered(ImGuiHoveredFlags_ChildWindows) && ImGui::IsMouseClicked(0)) {
    state_.Show(id);
  }
  std::string failure = shown.update_error;
  ImGuiErrorRecoveryState stacks;
  ImGui::ErrorRecoveryStoreState(&stacks);
  shown.keys.heard = false;
  SendRowKeys(&shown.keys);
  try {
    if (shown.panel && failure.empty()) shown.panel->Draw();
  } catch (const Error& error) {
    ImGui::ErrorRecoveryTryToRecoverState(&stacks);
    failure = error.cause();
  }
  SendRowKeys(nullptr);
  if (!failure.empty()) {
    Banner(failure, Tone::kFailure);
    errors_.push_back(absl::StrCat(NameOf(id), ": ", failure));
  }
  const bool heard = shown.keys.heard;
  shown.keys = {.listener = heard ? shown.keys.listener : 0, .heard = heard};
  ImGui::EndChild();
}

void Workspace::DrawTitled(PanelId id, const ImVec4& box) {
  if (state_.focus() == id) focus_line_ = box;
  if (id == PanelId::kGraph) return DrawPanel(id, box);
  DrawTitle(NameOf(id), box, state_.focus() == id);
  ImGui::SetCursorScreenPos({box.x, box.y});
  if (ImGui::InvisibleButton(std::string(NameOf(id)).c_str(), {box.z - box.x, kTitleHeight})) state_.Show(id);
  hairlines_.emplace_back(box.x, box.y + kTitleHeight - 1, box.z, box.y + kTitleHeight - 1);
  DrawPanel(id, {box.x, box.y + kTitleHeight, box.z, box.w});
}

void Workspace::DrawLeftColumn(const ImVec4& box) {
  if (state_.watches().empty()) return DrawTitled(PanelId::kOutline, box);
  const float wanted = kTitleHeight + state_.watches().size() * kWatchHeight;
  const ImVec4 watches = {box.x, box.w - std::floor(std::min(wanted, (box.w - box.y) * 0.45f)), box.z, box.w};
  DrawTitled(PanelId::kOutline, {box.x, box.y, box.z, watches.y});
  hairlines_.emplace_back(box.x, watches.y, box.z, watches.y);
  DrawTitle("Watches", watches, false);
  BeginBox("watches", {box.x, watches.y + kTitleHeight, box.z, box.w});
  DrawWatches(state_);
  ImGui::EndChild();
}

void Workspace::DrawTab(PanelId id) {
  const Theme& theme = CurrentTheme();
  const Panel::Badge badge = slot(id).badge;
  const std::string count = FormatCount(badge.count);
  const Tone tone = badge.is_failure ? Tone::kFailure : Tone::kWarning;
  const float name_width = TextWidth(NameOf(id), {.font = Font::kStrong});
  const float width = name_width + 3 * kGrid + (badge.count > 0 ? ChipWidth(count, tone) + 6 : 0);
  const ImVec2 at = ImGui::GetCursorScreenPos();
  const bool is_open = preferences_.tabs_open && preferences_.tab == id;
  if (ImGui::InvisibleButton(std::string(NameOf(id)).c_str(), {width, kTitleHeight}))
    is_open ? ToggleTabs() : state_.Show(id);
  Tooltip(absl::StrCat(is_open ? "Close " : "Show ", NameOf(id)),
          is_open ? "Ctrl+J" : absl::StrCat(static_cast<int>(id) + 1));
  ImDrawList* list = ImGui::GetWindowDrawList();
  DrawText(list, {at.x + 1.5f * kGrid, at.y + kGrid}, NameOf(id),
           {.font = Font::kStrong, .color = is_open || ImGui::IsItemHovered() ? theme.text : theme.secondary});
  if (is_open) {
    list->AddRectFilled({at.x + kGrid, at.y + kTitleHeight - 3}, {at.x + width - kGrid, at.y + kTitleHeight - 1},
                        state_.focus() == id ? theme.accent : theme.edge);
  }
  if (badge.count > 0) {
    ImGui::SetCursorScreenPos({at.x + 1.5f * kGrid + name_width + 6, at.y + kGrid});
    Chip(count, tone);
  }
  ImGui::SetCursorScreenPos({at.x + width, at.y});
}

// At the right of the tabs: the selection's path, and the buttons that go back and forth.
void Workspace::DrawHistory() {
  const ImVec2 at = ImGui::GetCursorScreenPos();
  const float buttons = at.x + ImGui::GetContentRegionAvail().x - 4 * kRowHeight - 2 * kGrid;
  if (buttons < at.x) return ImGui::Dummy({0, 0});
  if (state_.place().kind != Item::Kind::kNothing && buttons - at.x > 10 * kGrid) {
    ImGui::SetCursorScreenPos({at.x + kGrid, at.y + kGrid});
    Text(state_.selection() ? state_.place().path : state_.place().path + " is not in this step's graph",
         {.font = Font::kSmall,
          .color = state_.selection() ? CurrentTheme().secondary : CurrentTheme().warning,
          .align = TextStyle::Align::kRight,
          .keep_end = true},
         buttons - at.x - 2 * kGrid);
  }
  ImGui::SetCursorScreenPos({buttons, at.y + kGrid / 2});
  commands_.Button("selection.back", "", {.icon = Icon::kLeft, .flat = true});
  ImGui::SameLine(0, 0);
  commands_.Button("selection.forward", "", {.icon = Icon::kRight, .flat = true});
  ImGui::SameLine();
  if (Button("", {.icon = Icon::kFit, .on = is_maximized_, .flat = true})) {
    is_maximized_ = !is_maximized_;
    state_.Show(preferences_.tab);
  }
  Tooltip(is_maximized_ ? "Restore the panel" : "Maximise the panel", "Z");
  ImGui::SameLine(0, 0);
  commands_.Button("panel.tabs", "", {.icon = preferences_.tabs_open ? Icon::kDown : Icon::kUp, .flat = true});
}

void Workspace::DrawTabs(const ImVec4& box) {
  const bool is_open = preferences_.tabs_open;
  const PanelId tab = preferences_.tab;
  BeginBox("tabs", {box.x, box.y, box.z, box.y + kTitleHeight}, 0,
           ImGuiWindowFlags_NoScrollbar | ImGuiWindowFlags_NoScrollWithMouse);
  for (int i = kFirstTab; i < kPanelCount; ++i) DrawTab(static_cast<PanelId>(i));
  DrawHistory();
  ImGui::EndChild();
  if (!is_open) return;
  hairlines_.emplace_back(box.x, box.y + kTitleHeight - 1, box.z, box.y + kTitleHeight - 1);
  DrawPanel(tab, {box.x, box.y + kTitleHeight, box.z, box.w});
}

// The tabs start closed, which leaves the Graph over half of a window of 1280 × 720.
void Workspace::DrawSideBySide(const ImVec4& box) {
  const auto chosen = [](int preferred, float usual) { return preferred != 0 ? preferred : usual; };
  const float width = box.z;
  const float height = box.w - box.y;
  outline_width_ =
      Within(chosen(preferences_.outline_width, std::min(width * 0.1875f, 280.0f)), kMinSide, width * 0.35f);
  inspector_width_ = Within(chosen(preferences_.inspector_width, std::clamp(width * 0.235f, 280.0f, 440.0f)),
                            kMinSide + 64, width - outline_width_ - 2 * kMinSide);
  tabs_height_ = Within(chosen(preferences_.tabs_height, height * 0.38f), kMinTabsHeight, height - kMinSide);
  const float left = outline_width_;
  const float right = width - inspector_width_;
  const bool tabs_open = preferences_.tabs_open;
  const float bottom = box.w - kTitleHeight - (tabs_open ? tabs_height_ : 0);

  DrawLeftColumn({0, box.y, left, bottom});
  DrawTitled(PanelId::kGraph, {left, box.y, right, bottom});
  DrawTitled(PanelId::kInspector, {right, box.y, width, box.w});
  DrawTabs({0, bottom, right, box.w});
  hairlines_.insert(hairlines_.end(),
                    {{left, box.y, left, bottom}, {right, box.y, right, box.w}, {0, bottom, right, bottom}});
  Splitter("left splitter", {left, box.y, left, bottom}, 0, 1, &preferences_.outline_width);
  Splitter("right splitter", {right, box.y, right, box.w}, width, -1, &preferences_.inspector_width);
  if (tabs_open) Splitter("splitter", {0, bottom, right, bottom}, box.w - kTitleHeight, -1, &preferences_.tabs_height);
}

void Workspace::DrawWithoutProgram(const ImVec4& box, const std::function<void(RowKeys&)>& draw_start_screen) {
  ImGui::GetWindowDrawList()->AddRectFilled({box.x, box.y}, {box.z, box.w}, CurrentTheme().canvas);
  BeginBox("no program", box);
  start_keys_.heard = false;
  if (!state_.has_run()) {
    draw_start_screen(start_keys_);
  } else if (state_.run().connected()) {
    EmptyState(Icon::kClock, "Waiting for the run's next step", "Its graph appears as soon as a step has run.");
  } else {
    EmptyState(Icon::kGraph, "This run has no graph", "It ended before a step was seen. Ctrl+O opens another.");
  }
  start_keys_ = {.heard = start_keys_.heard};
  ImGui::EndChild();
}

void Workspace::Draw(float top, const std::function<void(RowKeys&)>& draw_start_screen) {
  if (const std::optional<PanelId> shown = state_.TakeShown()) {
    is_maximized_ &= *shown == state_.focus();
    if (IsTab(*shown)) {
      preferences_.tab = *shown;
      preferences_.tabs_open = true;
      if (IsTab(state_.focus()) && state_.focus() != *shown) state_.Show(*shown);
    }
  }
  for (Slot& slot : slots_) slot.area = {};
  errors_.clear();
  const ImVec4 box = {0, top, ImGui::GetWindowWidth(), ImGui::GetWindowHeight()};
  hairlines_ = {{0, top - 1, box.z, top - 1}};
  focus_line_ = {};
  if (!state_.has_program()) {
    DrawWithoutProgram(box, draw_start_screen);
  } else {
    UpdatePanels();
    if (!is_maximized_) {
      DrawSideBySide(box);
    } else if (IsTab(state_.focus())) {
      DrawTabs(box);
    } else {
      DrawTitled(state_.focus(), box);
    }
  }
  scroll_ = 0;

  BeginBox("lines", {0, 0, box.z, box.w}, 0, ImGuiWindowFlags_NoInputs);
  ImDrawList* list = ImGui::GetWindowDrawList();
  for (const ImVec4& line : hairlines_) DrawHairline(list, {line.x, line.y}, {line.z, line.w});
  DrawHairline(list, {focus_line_.x, top - 1}, {focus_line_.z, top - 1}, CurrentTheme().accent);
  ImGui::EndChild();
}

}  // namespace nnc::viewer
