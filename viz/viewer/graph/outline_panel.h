// The Outline panel: the Graph's tree as rows, each with its parameters and its time.

#ifndef VIZ_VIEWER_GRAPH_OUTLINE_PANEL_H_
#define VIZ_VIEWER_GRAPH_OUTLINE_PANEL_H_

#include <memory>

#include "viz/viewer/commands.h"
#include "viz/viewer/graph/model.h"
#include "viz/viewer/panel.h"

namespace nnc::viewer {

std::unique_ptr<Panel> MakeOutlinePanel(std::shared_ptr<GraphModel> model, Commands& commands);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_OUTLINE_PANEL_H_
