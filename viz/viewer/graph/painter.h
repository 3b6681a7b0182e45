// Draws a picture, its minimap, its legend and the preview of what the pointer is over.

#ifndef VIZ_VIEWER_GRAPH_PAINTER_H_
#define VIZ_VIEWER_GRAPH_PAINTER_H_

#include <imgui.h>

#include <vector>

#include "viz/viewer/graph/marks.h"
#include "viz/viewer/graph/picture.h"
#include "viz/viewer/theme.h"

namespace nnc::viewer {

inline ImVec2 ToImGui(Point point) { return {point.x, point.y}; }
inline Point FromImGui(ImVec2 point) { return {point.x, point.y}; }

// Where each card comes from while the layout changes.
struct Transition {
  struct Start {
    Box box;
    bool is_new = false;
  };

  std::vector<Start> starts;
  float progress = 1;
};

struct Sight {
  const Picture& picture;
  const Marks& marks;
  const Transition& transition;
  Camera camera;
  Box viewport;
  std::vector<int> hovered_cards;  // Ascending.
  int hovered_value = kNone;
};

// Returns how many cards are in the viewport.
int Paint(ImDrawList* list, const Sight& sight);
// `map` puts the whole scene in the minimap.
void PaintMinimap(ImDrawList* list, const Sight& sight, const Camera& map);

// These two are in legend.cc. One row of items, as many as fit.
void ShowLegend(const Picture& picture, const Marks& marks);
// A tooltip.
void ShowPreview(GraphModel& model, Spot spot);

// For a legend.
Color GradientColor();
void PaintOutlet(ImDrawList* list, ImVec2 center, float radius, Color color, bool fused_away);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_PAINTER_H_
