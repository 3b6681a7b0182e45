// The panels that stand beside and below the graph: Inspector, Problems, Passes, Time, Memory, Learning and Diff. They
// draw what viz/analysis computes.

#ifndef VIZ_VIEWER_PANELS_PANELS_H_
#define VIZ_VIEWER_PANELS_PANELS_H_

#include <memory>
#include <vector>

#include "viz/viewer/panel.h"

namespace nnc::viewer {

class Commands;
class State;

std::vector<std::unique_ptr<Panel>> MakePanels(State& state, Commands& commands);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_PANELS_PANELS_H_
