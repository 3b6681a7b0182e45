#include "viz/viewer/picker.h"

#include <imgui_internal.h>
#include <imgui_stdlib.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "nnc/core/error.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

constexpr float kWidth = 680;
constexpr float kFieldHeight = 44;
constexpr float kNoteHeight = 32;
constexpr int kRowsInSight = 14;

int PutCaretAtEnd(ImGuiInputTextCallbackData* field) {
  field->CursorPos = field->SelectionStart = field->SelectionEnd = field->BufTextLen;
  return 0;
}

}  // namespace

bool BeginOverlay(const char* id, ImVec2 size) {
  const Theme& theme = CurrentTheme();
  const ImVec2 screen = ImGui::GetIO().DisplaySize;
  size = {std::min(size.x, screen.x - 4 * kGrid), std::min(size.y, screen.y - 4 * kGrid)};
  const ImVec2 at = {std::floor((screen.x - size.x) / 2), std::floor(std::min(72.0f, (screen.y - size.y) / 2))};
  ImGui::SetNextWindowPos({0, 0});
  ImGui::SetNextWindowSize(screen);
  ImGui::Begin(id, nullptr, ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_NoBackground);
  ImGui::PushItemFlag(ImGuiItemFlags_NoTabStop, true);
  const bool is_dismissed = !ImGui::IsWindowAppearing() && (ImGui::IsKeyPressed(ImGuiKey_Escape) ||
                                                            (ImGui::IsWindowHovered() && ImGui::IsMouseClicked(0)));
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->PushClipRectFullScreen();
  list->AddRectFilled({0, 0}, screen, WithAlpha(DarkTheme().on_accent, theme.is_dark ? 0.55f : 0.25f));
  const ImVec2 end = {at.x + size.x, at.y + size.y};
  for (const float spread : {2.0f, 5.0f, 9.0f, 14.0f}) {
    list->AddRectFilled({at.x - spread, at.y - spread + 4}, {end.x + spread, end.y + spread + 4},
                        IM_COL32(0, 0, 0, theme.is_dark ? 20 : 7), kCorner + spread);
  }
  list->AddRectFilled(at, end, theme.panel, kCorner);
  list->AddRect(at, end, Mix(theme.border, theme.edge, 0.3f), kCorner);
  list->PopClipRect();
  ImGui::SetCursorScreenPos(at);
  ImGui::BeginChild("box", size, ImGuiChildFlags_AlwaysUseWindowPadding);
  return !is_dismissed;
}

void EndOverlay() {
  ImGui::EndChild();
  ImGui::PopItemFlag();
  ImGui::End();
}

void Picker::Open(PickerSource source) {
  source_ = std::move(source);
  is_open_ = true;
  SetQuery("");
}

void Picker::Close() {
  if (std::exchange(is_open_, false)) ImGui::ClearActiveID();
}

void Picker::SetQuery(std::string query) {
  query_ = std::move(query);
  listing_ = source_.list(query_);
  row_ = 0;
  ++field_;
  field_was_active_ = false;
}

void Picker::Choose(int row, bool only_complete) {
  if (row < 0 || row >= listing_.choices.size() || !listing_.choices[row].enabled) return;
  const Choice& choice = listing_.choices[row];
  if (choice.run && !only_complete) {
    chosen_ = choice.run;
  } else if (!choice.completion.empty()) {
    SetQuery(choice.completion);
  }
}

void Picker::RunChosen() {
  if (!chosen_) return;
  Close();
  try {
    std::exchange(chosen_, nullptr)();
  } catch (const Error& error) {
    is_open_ = true;
    listing_.note = error.cause();
    listing_.is_failure = true;
  }
}

void Picker::DrawField() {
  ImGuiIO& io = ImGui::GetIO();
  const std::string before = query_;
  // The field takes a frame or two to get the keyboard, and a quick typist does not wait.
  if (!field_was_active_) {
    char bytes[5];
    for (const ImWchar typed : io.InputQueueCharacters) {
      if (typed >= ' ' && !io.KeyCtrl) query_.append(bytes, ImTextCharToUtf8(bytes, typed));
    }
    io.InputQueueCharacters.resize(0);
  }
  ImGui::SetCursorPos({14, 14});
  ShowIcon(source_.icon);
  ImGui::SetCursorPos({32, 10});
  ImGui::PushID(field_);
  ImGui::PushStyleColor(ImGuiCol_FrameBg, 0u);
  ImGui::PushStyleVar(ImGuiStyleVar_FrameBorderSize, 0);
  if (!field_was_active_ && !ImGui::IsAnyMouseDown()) ImGui::SetKeyboardFocusHere();
  ImGui::SetNextItemWidth(-FLT_MIN);
  ImGui::InputTextWithHint("##query", source_.hint, &query_,
                           field_was_active_ ? ImGuiInputTextFlags_None : ImGuiInputTextFlags_CallbackAlways,
                           field_was_active_ ? nullptr : PutCaretAtEnd);
  field_was_active_ = ImGui::IsItemActive();
  ImGui::PopStyleVar();
  ImGui::PopStyleColor();
  ImGui::PopID();
  if (query_ == before) return;
  listing_ = source_.list(query_);
  row_ = 0;
}

void Picker::DrawChoices() {
  const int rows = listing_.choices.size();
  if (rows == 0) return;
  const int move = ImGui::IsKeyPressed(ImGuiKey_DownArrow) - ImGui::IsKeyPressed(ImGuiKey_UpArrow);
  const int pages = ImGui::IsKeyPressed(ImGuiKey_PageDown) - ImGui::IsKeyPressed(ImGuiKey_PageUp);
  row_ = std::clamp((row_ + move + rows) % rows + pages * kRowsInSight, 0, rows - 1);

  float detail_width = 1;
  for (const Choice& choice : listing_.choices) {
    detail_width = std::max(detail_width, choice.keys.empty() ? TextWidth(choice.detail, Secondary(Font::kSmall))
                                                              : KeyCapWidth(choice.keys));
  }
  ImGui::SetCursorPos({kGrid, kFieldHeight + kGrid / 2});
  const TableEvent event = Table(
      "choices", {{}, {.width = std::min(detail_width, ImGui::GetWindowWidth() * 0.45f)}},
      {.rows = rows,
       .selected = row_,
       .height = std::min(rows, kRowsInSight) * kRowHeight,
       .header = false,
       .keyboard = false},
      [&](int row) {
        const Choice& choice = listing_.choices[row];
        NextCell();
        ShowIcon(choice.icon);
        ImGui::SameLine(0, 10);
        Text(choice.text, {.color = choice.enabled ? 0 : CurrentTheme().secondary, .keep_end = true});
        NextCell();
        if (choice.keys.empty()) {
          Text(choice.detail, {.font = Font::kSmall,
                               .color = CurrentTheme().secondary,
                               .align = TextStyle::Align::kRight,
                               .keep_end = true});
        } else {
          ImGui::SetCursorPosX(ImGui::GetCursorPosX() + ImGui::GetContentRegionAvail().x - KeyCapWidth(choice.keys));
          KeyCap(choice.keys);
        }
      });
  if (event.chosen >= 0) Choose(row_ = event.chosen, false);
}

void Picker::Draw() {
  if (!is_open_) return;
  const int rows = std::min<int>(listing_.choices.size(), kRowsInSight);
  const float list_height = rows == 0 ? 0 : rows * kRowHeight + kGrid;
  const TextStyle note_style = {.font = Font::kSmall,
                                .color = listing_.is_failure ? CurrentTheme().failure : CurrentTheme().secondary};
  const float note_lines = std::clamp(std::ceil(TextWidth(listing_.note, note_style) / (kWidth - 96)), 1.0f, 5.0f);
  const bool stays = BeginOverlay("picker", {kWidth, kFieldHeight + list_height + kNoteHeight + 16 * (note_lines - 1)});
  const ImVec2 at = ImGui::GetWindowPos();
  for (const float y : {kFieldHeight, kFieldHeight + list_height}) {
    DrawHairline(ImGui::GetWindowDrawList(), {at.x + 1, at.y + y}, {at.x + ImGui::GetWindowWidth() - 1, at.y + y});
  }
  ImGui::SetCursorPos({14, kFieldHeight + list_height + 9});
  Paragraph(listing_.note, note_style);
  DrawChoices();
  // Last, so that this frame shows the list for which the box was sized.
  DrawField();
  EndOverlay();
  if (ImGui::IsKeyPressed(ImGuiKey_Enter, false) || ImGui::IsKeyPressed(ImGuiKey_KeypadEnter, false)) {
    Choose(row_, false);
  }
  if (ImGui::IsKeyPressed(ImGuiKey_Tab, false)) Choose(row_, true);
  if (!stays) Close();
}

}  // namespace nnc::viewer
