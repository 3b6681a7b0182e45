// What the picker can list.

#ifndef VIZ_VIEWER_PICKER_SOURCES_H_
#define VIZ_VIEWER_PICKER_SOURCES_H_

#include <filesystem>
#include <functional>
#include <vector>

#include "viz/viewer/commands.h"
#include "viz/viewer/picker.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

using CommandRunner = std::function<void(const std::string& id)>;
using PathOpener = std::function<void(const std::filesystem::path&)>;

PickerSource CommandSource(const Commands& commands, const CommandRunner& run);
PickerSource SearchSource(State& state);
PickerSource StepSource(State& state);
// Live runs and recent files, and then the folder that is being typed.
PickerSource PathSource(State& state, const char* hint, const PathOpener& open);

// These two are also the start screen's.
std::vector<Choice> LiveRunChoices(State& state, const PathOpener& open);
std::vector<Choice> RecentFileChoices(const State& state, const PathOpener& open);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_PICKER_SOURCES_H_
