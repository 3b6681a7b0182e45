// The Graph and the Outline: two views of one tree, which open, close and select together.

#ifndef VIZ_VIEWER_GRAPH_GRAPH_H_
#define VIZ_VIEWER_GRAPH_GRAPH_H_

#include <memory>
#include <vector>

#include "viz/viewer/commands.h"
#include "viz/viewer/panel.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

std::vector<std::unique_ptr<Panel>> MakeGraphPanels(State& state, Commands& commands);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_GRAPH_H_
