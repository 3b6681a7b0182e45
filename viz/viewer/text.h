// Text on the screen. All of it goes through here: it is never a format string or an ImGui label, so "%s" and "##" are
// shown as they are, and what does not fit ends in an ellipsis.

#ifndef VIZ_VIEWER_TEXT_H_
#define VIZ_VIEWER_TEXT_H_

#include <imgui.h>

#include <cfloat>
#include <string>
#include <string_view>

#include "viz/viewer/theme.h"

namespace nnc::viewer {

struct TextStyle {
  enum class Align : uint8_t { kLeft, kCenter, kRight };

  Font font = Font::kSans;
  Color color = 0;  // 0 is the theme's `text`.
  Align align = Align::kLeft;
  // Puts the ellipsis first, for paths, whose ends matter most.
  bool keep_end = false;
  // In place of the font's own, for text that zooms. It is rounded down to a whole number, as each size is rasterised.
  float size = 0;
};

TextStyle Secondary(Font font = Font::kSans);
// Monospace and aligned right.
TextStyle Numeric(Color color = 0);

// As it is shown: on one line, with "\xFF" for a control character or a stray byte, and "\u4E2D" for a character that
// the fonts lack.
std::string Printable(std::string_view text);

float TextWidth(std::string_view text, const TextStyle& style = {});

// One line, aligned within the `width` that starts at `top_left`; with no width, about that point. Returns whether all
// of it is shown.
bool DrawText(ImDrawList* list, ImVec2 top_left, std::string_view text, const TextStyle& style = {},
              float width = FLT_MAX);

// These are ImGui items.

// Adds an empty one that stands in a row as text does, and returns its top left corner.
ImVec2 AddLineItem(float width, float height = kLineHeight, ImGuiID id = 0);

// One line. Without a `width` it may take the rest of the row, and does unless it is aligned left. If it is cut, a
// tooltip has the whole. After a button on the same row, it lines up with the button's text.
void Text(std::string_view text, const TextStyle& style = {}, float width = 0);
// Wraps, and keeps its line feeds.
void Paragraph(std::string_view text, const TextStyle& style = {});
// In the accent colour. True when clicked.
bool Link(std::string_view text, TextStyle style = {}, float width = 0);

// For the last item, once the pointer rests on it. `keys` follow in the secondary colour.
void Tooltip(std::string_view text, std::string_view keys = {});

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_TEXT_H_
