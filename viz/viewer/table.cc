// The table of widgets.h.

#include <imgui_internal.h>

#include <algorithm>
#include <utility>

#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

RowKeys* row_keys = nullptr;
// Of the table whose rows are being drawn.
const std::vector<Column>* current_columns = nullptr;

// Returns whether the order has changed.
bool DrawHeader(const std::vector<Column>& columns, TableOptions::Sort* sort) {
  const Theme& theme = CurrentTheme();
  bool sorted = false;
  ImGui::TableNextRow(0, kRowHeight);
  for (int i = 0; i < columns.size(); ++i) {
    const Column& column = columns[i];
    ImGui::TableNextColumn();
    const ImVec2 at = ImGui::GetCursorScreenPos();
    const float width = std::max(ImGui::GetContentRegionAvail().x, 1.0f);
    ImGui::PushID(i);
    const bool clicked = ImGui::InvisibleButton("title", {width, kRowHeight});
    ImGui::PopID();
    const bool sortable = sort != nullptr && !column.title.empty();
    if (clicked && sortable) {
      *sort = {.column = i, .descending = sort->column == i ? !sort->descending : column.numeric};
      sorted = true;
    }
    const bool is_key = sortable && sort->column == i;
    const TextStyle style = {.font = Font::kSmall,
                             .color = is_key || (sortable && ImGui::IsItemHovered()) ? theme.text : theme.secondary,
                             .align = column.numeric ? TextStyle::Align::kRight : TextStyle::Align::kLeft};
    const float arrow = is_key ? 12 : 0;
    const float text_width = std::min(TextWidth(column.title, style), width - arrow);
    const float left = column.numeric ? at.x + width - text_width : at.x;
    ImDrawList* list = ImGui::GetWindowDrawList();
    const bool is_whole = DrawText(list, {left, at.y + 5}, column.title, style, text_width);
    if (is_key) {
      DrawIcon(list, sort->descending ? Icon::kDown : Icon::kUp,
               {column.numeric ? left - 7 : left + text_width + 7, at.y + kRowHeight / 2}, theme.text, 10);
    }
    Tooltip(column.help.empty() && !is_whole ? column.title : column.help);
  }
  return sorted;
}

// Whether the keys are for this table.
bool Listens(ImGuiID id) {
  if (row_keys == nullptr || (row_keys->listener != id && row_keys->listener != 0)) return false;
  row_keys->listener = std::exchange(row_keys->pass_on, false) ? 0 : id;
  row_keys->heard |= row_keys->listener == id;
  return row_keys->listener == id;
}

void SortByKey(const std::vector<Column>& columns, int key, TableOptions::Sort& sort) {
  if (key < 0) {
    sort.descending = !sort.descending;
    return;
  }
  for (int tries = 0; tries < columns.size(); ++tries) {
    sort.column = (sort.column + 1) % static_cast<int>(columns.size());
    if (!columns[sort.column].title.empty()) break;
  }
  sort.descending = columns[sort.column].numeric;
}

}  // namespace

void SendRowKeys(RowKeys* keys) { row_keys = keys; }

TableEvent Table(const char* id, const std::vector<Column>& columns, const TableOptions& options,
                 const std::function<void(int row)>& draw_row) {
  const Theme& theme = CurrentTheme();
  const ImGuiID table_id = ImGui::GetID(id);
  ImGuiStorage& storage = *ImGui::GetStateStorage();
  const ImGuiID selected_key = ImHashStr("selected", 0, table_id);
  const ImGuiID cursor_key = ImHashStr("cursor", 0, table_id);
  const ImGuiID chose_key = ImHashStr("chose", 0, table_id);

  // The keys move a cursor of their own, as a row may select nothing, or the same as another.
  int cursor = std::min(storage.GetInt(cursor_key, -1), options.rows - 1);
  bool scrolls = false;
  if (options.selected != storage.GetInt(selected_key, -1) && !storage.GetBool(chose_key)) {
    cursor = std::min(options.selected, options.rows - 1);
    scrolls = true;
  }
  TableEvent event;
  if (options.keyboard && options.rows > 0 && Listens(table_id)) {
    if (row_keys->move != 0) {
      event.chosen = cursor = cursor < 0 ? 0 : std::clamp(cursor + row_keys->move, 0, options.rows - 1);
      scrolls = true;
    }
    if (row_keys->open) event.opened = cursor;
    event.sorted = row_keys->sort != 0 && options.sort != nullptr;
    if (event.sorted) SortByKey(columns, row_keys->sort, *options.sort);
  }

  const bool has_own_scroll = options.height >= 0;
  const ImGuiTableFlags flags = ImGuiTableFlags_PadOuterX | ImGuiTableFlags_NoSavedSettings |
                                (has_own_scroll ? ImGuiTableFlags_ScrollY : ImGuiTableFlags_None);
  const float height =
      options.height == 0 ? std::max(ImGui::GetContentRegionAvail().y, 2 * kRowHeight) : std::max(options.height, 0.0f);
  const ImVec2 top_left = ImGui::GetCursorScreenPos();
  if (!ImGui::BeginTable(id, columns.size(), flags, {0, height})) return event;
  ImGuiWindow* window = ImGui::GetCurrentWindow();
  const ImGuiTable* table = ImGui::GetCurrentTable();
  for (const Column& column : columns) {
    ImGui::TableSetupColumn(nullptr,
                            column.width > 0 ? ImGuiTableColumnFlags_WidthFixed : ImGuiTableColumnFlags_WidthStretch,
                            column.width > 0 ? column.width : 1);
  }
  if (options.header) {
    if (has_own_scroll) ImGui::TableSetupScrollFreeze(0, 1);
    event.sorted |= DrawHeader(columns, options.sort);
  }

  const std::vector<Column>* outer_columns = std::exchange(current_columns, &columns);
  const ImVec2 mouse = ImGui::GetMousePos();
  const float rows_top = top_left.y + (options.header ? kRowHeight : 0);
  const bool is_over_rows = ImGui::IsWindowHovered() && table->InnerClipRect.Contains(mouse) && mouse.y >= rows_top;
  ImGuiListClipper clipper;
  clipper.Begin(options.rows, kRowHeight);
  if (scrolls && cursor >= 0) clipper.IncludeItemByIndex(cursor);
  for (const int scroll_to = scrolls ? cursor : -1; clipper.Step();) {
    for (int row = clipper.DisplayStart; row < clipper.DisplayEnd; ++row) {
      ImGui::TableNextRow(0, kRowHeight);
      const ImRect box(table->WorkRect.Min.x, table->RowPosY1, table->WorkRect.Max.x, table->RowPosY1 + kRowHeight);
      ImGui::PushID(row);
      draw_row(row);
      ImGui::PopID();
      if (row == scroll_to) ImGui::ScrollToRect(window, box, ImGuiScrollFlags_KeepVisibleEdgeY);
      if (is_over_rows && box.Contains(mouse)) {
        event.hovered = row;
        // Unless a link or a button in the row has taken the click.
        if (ImGui::IsMouseClicked(ImGuiMouseButton_Left) && ImGui::GetActiveID() == 0) {
          event.chosen = cursor = row;
          if (ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left)) event.opened = row;
          if (options.keyboard && row_keys != nullptr) row_keys->listener = table_id;
        }
      }
      if (row == options.selected || row == event.hovered || row == cursor) {
        ImGui::TableSetBgColor(ImGuiTableBgTarget_RowBg0, row == options.selected ? theme.selected : theme.hovered);
      }
    }
  }
  current_columns = outer_columns;
  const float right = table->WorkRect.Max.x;
  ImGui::EndTable();
  if (options.header) DrawHairline(ImGui::GetWindowDrawList(), {top_left.x, rows_top - 1}, {right, rows_top - 1});

  storage.SetInt(selected_key, options.selected);
  storage.SetInt(cursor_key, cursor);
  storage.SetBool(chose_key, event.chosen >= 0);
  return event;
}

void NextCell() {
  ImGui::TableNextColumn();
  ImGui::AlignTextToFramePadding();
}

void Cell(std::string_view text, TextStyle style) {
  NextCell();
  if ((*current_columns)[ImGui::TableGetColumnIndex()].numeric) {
    if (style.font == Font::kSans) style.font = Font::kMono;
    style.align = TextStyle::Align::kRight;
  }
  Text(text, style);
}

}  // namespace nnc::viewer
