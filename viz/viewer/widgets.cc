// The controls and labels of widgets.h. Its charts and tables have files of their own.

#include "viz/viewer/widgets.h"

#include <imgui_internal.h>
#include <imgui_stdlib.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace nnc::viewer {
namespace {

constexpr float kTextInset = (kRowHeight - kLineHeight) / 2;
constexpr float kChipPadding = 6;
constexpr float kChipIcon = 12;

struct Pressable {
  ImRect box;
  bool clicked = false;
  bool hovered = false;
  bool held = false;
};

Pressable AddPressable(ImGuiID id, float width, bool enabled = true) {
  const ImVec2 at = ImGui::GetCursorScreenPos();
  Pressable item = {.box = {at, {at.x + width, at.y + kRowHeight}}};
  ImGui::ItemSize(item.box.GetSize(), kTextInset);
  if (ImGui::ItemAdd(item.box, id) && enabled) {
    item.clicked = ImGui::ButtonBehavior(item.box, id, &item.hovered, &item.held);
  }
  return item;
}

ImGuiID IdOf(std::string_view text, int salt) { return ImHashData(text.data(), text.size(), ImGui::GetID(salt)); }

void DrawFrame(const ImRect& box, Color fill, Color border) {
  ImGui::GetWindowDrawList()->AddRectFilled(box.Min, box.Max, fill, kCorner);
  ImGui::GetWindowDrawList()->AddRect(box.Min, box.Max, border, kCorner);
}

Icon IconOf(Tone tone) {
  if (tone == Tone::kWarning) return Icon::kWarning;
  return tone == Tone::kFailure ? Icon::kFailure : Icon::kNone;
}

Color TintOf(Tone tone) { return Mix(CurrentTheme().panel, ColorOf(tone), 0.12f); }

std::vector<ImVec4> pannable_areas;
int pannable_frame = -1;

}  // namespace

void DrawHairline(ImDrawList* list, ImVec2 from, ImVec2 to, Color color) {
  const float scale = ImGui::GetIO().DisplayFramebufferScale.x;
  const float thickness = std::max(1.0f, std::floor(scale)) / scale;
  const auto snap = [&](float x) { return std::round(x * scale) / scale; };
  const ImVec2 min = {snap(from.x), snap(from.y)};
  const ImVec2 max = from.y == to.y ? ImVec2(to.x, min.y + thickness) : ImVec2(min.x + thickness, to.y);
  list->AddRectFilled(min, max, color == 0 ? CurrentTheme().border : color);
}

float ButtonWidth(std::string_view text, const ButtonStyle& style) {
  if (text.empty()) return kRowHeight;
  return TextWidth(text) + 2 * kGrid + (style.icon == Icon::kNone ? 0 : kLineHeight + 2);
}

bool Button(std::string_view text, const ButtonStyle& style) {
  const Theme& theme = CurrentTheme();
  const Pressable item =
      AddPressable(IdOf(text, static_cast<int>(style.icon)), ButtonWidth(text, style), style.enabled);
  Color ink = style.flat && !item.hovered ? theme.secondary : theme.text;
  if (style.on) {
    DrawFrame(item.box, theme.selected, item.hovered ? theme.accent : Mix(theme.selected, theme.accent, 0.4f));
    ink = theme.accent;
  } else if (item.hovered) {
    DrawFrame(item.box, item.held ? theme.selected : theme.hovered, style.flat ? 0 : theme.border);
  } else if (!style.flat) {
    DrawFrame(item.box, style.enabled ? theme.raised : 0, theme.border);
  }
  if (!style.enabled) ink = text.empty() ? Mix(theme.border, theme.edge, 0.5f) : theme.secondary;

  ImDrawList* list = ImGui::GetWindowDrawList();
  const float left = item.box.Min.x;
  DrawIcon(list, style.icon, {left + (text.empty() ? 12 : 14), item.box.GetCenter().y}, ink);
  DrawText(list, {left + kGrid + (style.icon == Icon::kNone ? 0 : kLineHeight + 2), item.box.Min.y + kTextInset}, text,
           {.color = ink});
  return item.clicked;
}

bool Toggle(std::string_view text, bool* on) {
  const Theme& theme = CurrentTheme();
  const Pressable item = AddPressable(IdOf(text, -1), TextWidth(text) + 20);
  const ImRect mark({item.box.Min.x, item.box.Min.y + 5}, {item.box.Min.x + 14, item.box.Max.y - 5});
  *on ^= item.clicked;
  DrawFrame(mark, *on ? theme.accent : theme.raised, *on || item.hovered ? theme.accent : theme.edge);
  ImDrawList* list = ImGui::GetWindowDrawList();
  if (*on) DrawIcon(list, Icon::kCheck, mark.GetCenter(), theme.on_accent, 12);
  DrawText(list, {mark.Max.x + 6, item.box.Min.y + kTextInset}, text);
  return item.clicked;
}

bool Segmented(const std::vector<std::string_view>& choices, int* chosen) {
  const Theme& theme = CurrentTheme();
  ImDrawList* list = ImGui::GetWindowDrawList();
  const int before = *chosen;
  const ImVec2 at = ImGui::GetCursorScreenPos();
  float width = 0;
  for (const std::string_view choice : choices) width += ButtonWidth(choice);
  DrawFrame({at, {at.x + width, at.y + kRowHeight}}, theme.raised, theme.border);
  ImGui::BeginGroup();
  for (int i = 0; i < choices.size(); ++i) {
    if (i > 0) ImGui::SameLine(0, 0);
    const Pressable item = AddPressable(IdOf(choices[i], -2 - i), ButtonWidth(choices[i]));
    if (item.clicked) *chosen = i;
    if (i == before) DrawFrame(item.box, theme.selected, Mix(theme.selected, theme.accent, 0.4f));
    const Color ink = i == before ? theme.accent : item.hovered ? theme.text : theme.secondary;
    DrawText(list, {item.box.Min.x + kGrid, item.box.Min.y + kTextInset}, choices[i], {.color = ink});
  }
  ImGui::EndGroup();
  return *chosen != before;
}

bool Dropdown(const char* id, const std::vector<std::string_view>& choices, int* chosen, float width) {
  const Theme& theme = CurrentTheme();
  float widest = 0;
  for (const std::string_view choice : choices) widest = std::max(widest, TextWidth(choice));
  widest = std::min(widest, 400.0f) + 2 * kGrid + kLineHeight;
  const Pressable item = AddPressable(ImGui::GetID(id), width > 0 ? width : widest);
  const ImGuiLastItemData button = GImGui->LastItemData;
  DrawFrame(item.box, item.hovered ? theme.hovered : theme.raised, theme.border);
  ImDrawList* list = ImGui::GetWindowDrawList();
  if (*chosen >= 0 && *chosen < choices.size()) {
    DrawText(list, {item.box.Min.x + kGrid, item.box.Min.y + kTextInset}, choices[*chosen], {},
             item.box.GetWidth() - kGrid - 20);
  }
  DrawIcon(list, Icon::kDown, {item.box.Max.x - 12, item.box.GetCenter().y}, theme.secondary, 12);

  const int before = *chosen;
  if (item.clicked) ImGui::OpenPopup(id);
  if (!ImGui::IsPopupOpen(id)) return false;
  const ImVec2 screen = ImGui::GetIO().DisplaySize;
  const ImVec2 size = {std::max(widest, item.box.GetWidth()) + 2 * kGrid,
                       std::min<float>(choices.size(), 10) * kRowHeight + kGrid};
  const bool fits_below = item.box.Max.y + 2 + size.y <= screen.y;
  ImGui::SetNextWindowPos(
      {std::min(item.box.Min.x, screen.x - size.x), fits_below ? item.box.Max.y + 2 : item.box.Min.y - 2 - size.y});
  ImGui::SetNextWindowSize(size);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {kGrid / 2, kGrid / 2});
  ImGui::PushStyleVar(ImGuiStyleVar_ItemSpacing, {0, 0});
  if (ImGui::BeginPopup(id, ImGuiWindowFlags_NoMove)) {
    list = ImGui::GetWindowDrawList();
    for (int i = 0; i < choices.size(); ++i) {
      const Pressable row = AddPressable(ImGui::GetID(i), ImGui::GetContentRegionAvail().x);
      if (row.hovered) DrawFrame(row.box, theme.hovered, 0);
      if (i == before) DrawIcon(list, Icon::kCheck, {row.box.Min.x + 11, row.box.GetCenter().y}, theme.accent, 12);
      DrawText(list, {row.box.Min.x + 22, row.box.Min.y + kTextInset}, choices[i], {}, row.box.GetWidth() - 24);
      if (row.clicked) *chosen = i;
      if (row.clicked || ImGui::IsKeyPressed(ImGuiKey_Escape)) ImGui::CloseCurrentPopup();
    }
    ImGui::EndPopup();
  }
  ImGui::PopStyleVar(2);
  GImGui->LastItemData = button;
  return *chosen != before;
}

bool Stepper(const char* id, int64_t* value, int64_t low, int64_t high) {
  const int64_t before = *value;
  ImGui::PushID(id);
  ImGui::BeginGroup();
  if (Button("", {.icon = Icon::kLeft, .flat = true, .enabled = *value > low})) --*value;
  ImGui::SameLine(0, 0);
  {
    const FontScope font(Font::kMono);
    ImGui::SetNextItemWidth(TextWidth(absl::StrCat(high), Numeric()) + 2 * kGrid + 2);
    ImGui::DragScalar("##number", ImGuiDataType_S64, value, 0.2f, &low, &high, nullptr, ImGuiSliderFlags_AlwaysClamp);
  }
  ImGui::SameLine(0, 0);
  if (Button("", {.icon = Icon::kRight, .flat = true, .enabled = *value < high})) ++*value;
  ImGui::EndGroup();
  ImGui::PopID();
  return *value != before;
}

bool TextField(const char* id, std::string* text, const char* hint, float width) {
  ImGui::PushID(id);
  ImGui::SetNextItemWidth(width > 0 ? width : -FLT_MIN);
  const bool entered = ImGui::InputTextWithHint("##field", hint, text, ImGuiInputTextFlags_EnterReturnsTrue);
  if (ImGui::IsItemActive()) DrawFrame({ImGui::GetItemRectMin(), ImGui::GetItemRectMax()}, 0, CurrentTheme().accent);
  ImGui::PopID();
  return entered;
}

void SameLineIfFits(float width) {
  const float right = ImGui::GetCursorScreenPos().x + ImGui::GetContentRegionAvail().x;
  if (ImGui::GetCurrentWindow()->DC.CursorPosPrevLine.x + ImGui::GetStyle().ItemSpacing.x + width <= right) {
    ImGui::SameLine();
  }
}

void SameLineAtRight(float width) {
  SameLineIfFits(width);
  ImGui::GetCurrentWindow()->DC.CursorPos.x += std::max(0.0f, ImGui::GetContentRegionAvail().x - width);
}

Color ColorOf(Tone tone) {
  const Theme& theme = CurrentTheme();
  return std::array{theme.secondary, theme.accent, theme.warning, theme.failure}[static_cast<int>(tone)];
}

float ChipWidth(std::string_view text, Tone tone) {
  return TextWidth(text, {.font = Font::kSmall}) + 2 * kChipPadding + (IconOf(tone) == Icon::kNone ? 0 : kChipIcon + 2);
}

void Chip(std::string_view text, Tone tone) {
  const bool in_tooltip = ImGui::GetCurrentWindow()->Flags & ImGuiWindowFlags_Tooltip;
  const float width = std::min(ChipWidth(text, tone), in_tooltip ? FLT_MAX : ImGui::GetContentRegionAvail().x);
  const ImVec2 at = AddLineItem(std::max(width, 1.0f));
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled({at.x, at.y - 1}, {at.x + width, at.y + kLineHeight + 1}, TintOf(tone), kCorner);
  DrawIcon(list, IconOf(tone), {at.x + kChipPadding + 4, at.y + kLineHeight / 2}, ColorOf(tone), kChipIcon);
  const float inset = ChipWidth("", tone) - kChipPadding;
  if (!DrawText(list, {at.x + inset, at.y + 1}, text, {.font = Font::kSmall, .color = ColorOf(tone)},
                width - inset - kChipPadding)) {
    Tooltip(text);
  }
}

void Swatch(Color color, std::string_view meaning) {
  const TextStyle style = Secondary(Font::kSmall);
  const ImVec2 at = AddLineItem(14 + TextWidth(meaning, style));
  ImGui::GetWindowDrawList()->AddRectFilled({at.x, at.y + 3}, {at.x + 10, at.y + 13}, color, 2);
  DrawText(ImGui::GetWindowDrawList(), {at.x + 14, at.y + 1}, meaning, style);
}

float KeyCapWidth(std::string_view keys) { return std::max(TextWidth(keys, {.font = Font::kSmall}) + 10, 18.0f); }

void KeyCap(std::string_view keys) {
  const float width = KeyCapWidth(keys);
  const ImVec2 at = AddLineItem(width);
  DrawFrame({{at.x, at.y - 1}, {at.x + width, at.y + kLineHeight + 1}}, CurrentTheme().raised, CurrentTheme().border);
  DrawText(ImGui::GetWindowDrawList(), {at.x, at.y + 1}, keys,
           {.font = Font::kSmall, .color = CurrentTheme().secondary, .align = TextStyle::Align::kCenter}, width);
}

void Heading(std::string_view title, std::string_view note) {
  const ImGuiWindow* window = ImGui::GetCurrentWindow();
  if (window->DC.CursorPos.y > window->DC.CursorStartPos.y) ImGui::Dummy({0, kGrid / 2});
  Text(title, {.font = Font::kStrong});
  if (note.empty()) return;
  SameLineIfFits(TextWidth(note, Secondary(Font::kSmall)));
  Text(note, {.font = Font::kSmall, .color = CurrentTheme().secondary, .align = TextStyle::Align::kRight});
}

void Property(std::string_view name, std::string_view value, const TextStyle& style) {
  const bool in_tooltip = ImGui::GetCurrentWindow()->Flags & ImGuiWindowFlags_Tooltip;
  const float name_width = TextWidth(name);
  const float value_width = TextWidth(value, style);
  const float room =
      in_tooltip ? std::clamp(name_width + value_width + kGrid, 200.0f, 440.0f) : ImGui::GetContentRegionAvail().x;
  // When both do not fit, the name gives way first, down to a third.
  const float left = std::max(1.0f, std::min(name_width, std::max(room - kGrid - value_width, room / 3)));
  ImGui::BeginGroup();
  Text(name, Secondary(), left);
  ImGui::SameLine(0, kGrid);
  TextStyle right = style;
  right.align = TextStyle::Align::kRight;
  Text(value, right, std::max(1.0f, room - left - kGrid));
  ImGui::EndGroup();
}

void Banner(std::string_view text, Tone tone) {
  ImGuiWindow* window = ImGui::GetCurrentWindow();
  const ImVec2 at = ImGui::GetCursorScreenPos();
  const float right = at.x + ImGui::GetContentRegionAvail().x;
  // The box goes under the text, but takes its height from it.
  ImDrawListSplitter layers;
  layers.Split(window->DrawList, 2);
  layers.SetCurrentChannel(window->DrawList, 1);
  ImGui::BeginGroup();
  DrawIcon(window->DrawList, IconOf(tone), {at.x + 2 * kGrid, at.y + 2 * kGrid}, ColorOf(tone));
  ImGui::SetCursorScreenPos({at.x + (IconOf(tone) == Icon::kNone ? kGrid : 30), at.y + kGrid});
  const ImRect work = window->WorkRect;
  const ImRect content = window->ContentRegionRect;
  window->WorkRect.Max.x = window->ContentRegionRect.Max.x = right - kGrid;
  Paragraph(text);
  window->WorkRect = work;
  window->ContentRegionRect = content;
  const float bottom = ImGui::GetItemRectMax().y + kGrid;
  ImGui::SetCursorScreenPos(at);
  ImGui::Dummy({right - at.x, bottom - at.y});
  ImGui::EndGroup();
  layers.SetCurrentChannel(window->DrawList, 0);
  DrawFrame({at, {right, bottom}}, TintOf(tone), Mix(CurrentTheme().panel, ColorOf(tone), 0.35f));
  layers.Merge(window->DrawList);
}

void EmptyState(Icon icon, std::string_view what, std::string_view what_next) {
  const ImVec2 at = ImGui::GetCursorScreenPos();
  const ImVec2 room = ImGui::GetContentRegionAvail();
  const float width = std::clamp(room.x - 2 * kGrid, 1.0f, 440.0f);
  const float text_height = 20 + 18 * std::ceil(1.1f * TextWidth(what_next) / width);
  const float icon_height = room.y >= text_height + 64 ? 44 : 0;
  const float top = at.y + std::floor(std::max(0.0f, room.y - text_height - icon_height) * 0.45f);
  if (icon_height > 0) {
    DrawIcon(ImGui::GetWindowDrawList(), icon, {at.x + room.x / 2, top + 16}, CurrentTheme().edge, 32);
  }
  ImGui::SetCursorScreenPos({std::floor(at.x + (room.x - width) / 2), top + icon_height});
  ImGui::BeginChild("empty state", {width, 0}, ImGuiChildFlags_AutoResizeY, ImGuiWindowFlags_NoScrollWithMouse);
  Paragraph(what, {.font = Font::kStrong, .align = TextStyle::Align::kCenter});
  Paragraph(what_next, {.color = CurrentTheme().secondary, .align = TextStyle::Align::kCenter});
  ImGui::EndChild();
}

std::string ProvenanceText(int64_t step, bool recomputed) {
  return absl::StrCat("step ", FormatCount(step), recomputed ? " · recomputed" : " · sampled");
}

void Provenance(int64_t step, bool recomputed) {
  Text(ProvenanceText(step, recomputed), Secondary(Font::kSmall));
  Tooltip(recomputed ? "The step keeps this value nowhere, so it was computed aside from copies of its inputs."
                     : "Read from the step's own memory.");
}

std::string FormatCount(int64_t count) {
  std::string text = absl::StrCat(count);
  for (int position = static_cast<int>(text.size()) - 3; position > (count < 0); position -= 3) {
    text.insert(position, 1, ',');
  }
  return text;
}

std::string FormatNumber(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Inf" : "Inf";
  return absl::StrFormat("%.4g", number);
}

void MarkPannable(ImVec2 min, ImVec2 max) {
  if (std::exchange(pannable_frame, ImGui::GetFrameCount()) != ImGui::GetFrameCount()) pannable_areas.clear();
  pannable_areas.emplace_back(min.x, min.y, max.x, max.y);
}

std::span<const ImVec4> PannableAreas() {
  if (pannable_frame != ImGui::GetFrameCount()) pannable_areas.clear();
  return pannable_areas;
}

}  // namespace nnc::viewer
