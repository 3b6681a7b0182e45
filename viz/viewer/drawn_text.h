// Reads the text back from a frame's triangles, by where each glyph lies in the font atlas. So it sees what the screen
// shows, whoever drew it: ImGui, ImPlot or a panel.

#ifndef VIZ_VIEWER_DRAWN_TEXT_H_
#define VIZ_VIEWER_DRAWN_TEXT_H_

#include <imgui.h>

#include <string>
#include <vector>

namespace nnc::viewer {

// Glyphs that follow each other on a line, in one font and colour.
struct DrawnText {
  ImVec2 center() const { return {(min.x + max.x) / 2, (min.y + max.y) / 2}; }

  std::string text;
  ImVec2 min;  // Of its ink.
  ImVec2 max;
  ImU32 color = 0;
};

// These read the frame that ImGui::Render finished last.

// All that is at least partly in sight, in the order of drawing.
std::vector<DrawnText> ReadDrawnText();

// A sentence for each text that is cut off, lies across other text, or is not in one of the viewer's fonts. Text may
// pass the edge of what scrolls that way, or of an area that MarkPannable names; and what is opaque may cover text.
std::vector<std::string> FindFlaws();

// At 150%, every other point lies between two pixels, where a line of text would blur. This moves each onto a pixel.
void SnapGlyphsToPixels();

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_DRAWN_TEXT_H_
