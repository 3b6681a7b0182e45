// The last step in laying out one group: boxes for its children and curves for its links. A long group continues in
// further columns, like a newspaper's, so that a chain of layers fills a wide panel at a readable size.

#ifndef VIZ_LAYOUT_DRAWING_H_
#define VIZ_LAYOUT_DRAWING_H_

#include <vector>

#include "viz/layout/geometry.h"
#include "viz/layout/layers.h"

namespace nnc::layout {

// Under a labelled node, links run straight for this far.
inline constexpr float kLabelHeight = 20;

// From the group's top left corner.
struct Drawing {
  Point size;
  std::vector<Box> boxes;
  std::vector<std::vector<Point>> lines;  // Each link's, from tail to head. Both ends are vertical.
  std::vector<int> breaks;                // The last row of each column but the last.
};

Drawing Draw(const Sketch& sketch, const Layers& layers, const Order& order);

// Adds a point to a line, in place of the last if that lies on the vertical way to it.
void Extend(std::vector<Point>& line, Point point);

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_DRAWING_H_
