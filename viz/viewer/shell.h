// All that is inside the window: the bars, the panels between their splitters, and what opens over them. It knows no
// display, so the window and the tests' harness drive it alike, through ImGuiIO.

#ifndef VIZ_VIEWER_SHELL_H_
#define VIZ_VIEWER_SHELL_H_

#include <imgui.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "viz/viewer/commands.h"
#include "viz/viewer/panel.h"
#include "viz/viewer/preferences.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

using PanelMaker = std::function<std::vector<std::unique_ptr<Panel>>(State&, Commands&)>;

class Shell {
 public:
  // Makes the ImGui and ImPlot contexts, so there is one Shell at a time.
  Shell(const PanelMaker& make_panels, Preferences preferences, Surroundings surroundings);
  ~Shell();

  State& state();
  Commands& commands();
  // Null if there is none.
  Panel* panel(PanelId id);
  // As they are now.
  Preferences preferences() const;

  // From ImGui::NewFrame to ImGui::Render. Returns whether the picture differs from the last. Unless it
  // takes the news, it shows a live run as it was.
  bool Frame(bool take_news);
  // Whether the next frame may differ although no input and no record arrives.
  bool is_restless() const;
  // Otherwise, how long it is until something changes by itself; infinite if nothing will.
  double seconds_to_sleep() const;
  bool wants_to_quit() const;

  // As the palette does: it also shows the command's panel.
  void Run(std::string_view command_id);
  // As the user does: a failure becomes a notice.
  void Open(const std::filesystem::path& path);

  // Its left, top, right and bottom in the last frame, without its name. Empty if it was out of sight.
  ImVec4 AreaOf(PanelId panel) const;
  // The Errors that panels threw in the last frame.
  const std::vector<std::string>& errors() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_SHELL_H_
