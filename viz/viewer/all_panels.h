// The viewer's nine panels, as a PanelMaker.

#ifndef VIZ_VIEWER_ALL_PANELS_H_
#define VIZ_VIEWER_ALL_PANELS_H_

#include <memory>
#include <utility>
#include <vector>

#include "viz/viewer/graph/graph.h"
#include "viz/viewer/panels/panels.h"

namespace nnc::viewer {

inline std::vector<std::unique_ptr<Panel>> MakeAllPanels(State& state, Commands& commands) {
  std::vector<std::unique_ptr<Panel>> panels = MakeGraphPanels(state, commands);
  for (std::unique_ptr<Panel>& panel : MakePanels(state, commands)) panels.push_back(std::move(panel));
  return panels;
}

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_ALL_PANELS_H_
