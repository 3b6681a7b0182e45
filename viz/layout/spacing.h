// Where along its row each vertex stands, and each segment ends. The longest path becomes one straight line, and the
// rest gathers around it.

#ifndef VIZ_LAYOUT_SPACING_H_
#define VIZ_LAYOUT_SPACING_H_

#include <vector>

#include "viz/layout/layers.h"

namespace nnc::layout {

struct Spacing {
  struct Ends {
    float upper = 0;
    float lower = 0;
  };

  std::vector<float> centers;  // By vertex.
  std::vector<Ends> ends;      // By segment.
};

Spacing Space(const Sketch& sketch, const Layers& layers, const Order& order);

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_SPACING_H_
