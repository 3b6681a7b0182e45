// The parts of the window that are neither panels nor bars.

#ifndef VIZ_VIEWER_SHEETS_H_
#define VIZ_VIEWER_SHEETS_H_

#include "viz/viewer/commands.h"
#include "viz/viewer/picker_sources.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

// Fills the current window while no run is open. `row` is the choice that the keys are on.
void DrawStartScreen(State& state, Commands& commands, const PathOpener& open, RowKeys& keys, int& row);

// Over the window. Returns whether it stays open.
bool DrawKeyHelp(const Commands& commands);

inline constexpr float kWatchHeight = 56;
// Fills the current window with each watch's latest mean.
void DrawWatches(State& state);
// The op that makes the value if there is one, as that is what the graph has a card for.
void SelectWatch(State& state, const std::string& path);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_SHEETS_H_
