// The panels between their splitters: the Outline left, the Graph in the centre, the Inspector right, and the others
// as tabs below. It has the commands that move among them.

#ifndef VIZ_VIEWER_WORKSPACE_H_
#define VIZ_VIEWER_WORKSPACE_H_

#include <imgui.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "viz/viewer/commands.h"
#include "viz/viewer/panel.h"
#include "viz/viewer/preferences.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

class Workspace {
 public:
  Workspace(State& state, Commands& commands, Preferences& preferences);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  void Add(std::unique_ptr<Panel> panel);
  Panel* panel(PanelId id) const { return slots_[static_cast<int>(id)].panel.get(); }
  ImVec4 AreaOf(PanelId id) const { return slots_[static_cast<int>(id)].area; }
  const std::vector<std::string>& errors() const { return errors_; }
  bool is_busy() const;

  // Fills the current window from `top` down. With no program, it shows the start screen or says what is missing.
  void Draw(float top, const std::function<void(RowKeys&)>& draw_start_screen);

 private:
  struct Slot {
    std::unique_ptr<Panel> panel;
    ImVec4 area;
    RowKeys keys;
    std::string update_error;
    Panel::Badge badge;
  };

  void AddPanelCommands();
  void AddRowCommands();
  Slot& slot(PanelId id) { return slots_[static_cast<int>(id)]; }
  RowKeys& focused_keys() { return state_.has_program() ? slot(state_.focus()).keys : start_keys_; }
  void MoveFocus(int direction);
  void ToggleTabs();

  void UpdatePanels();
  void DrawWithoutProgram(const ImVec4& box, const std::function<void(RowKeys&)>& draw_start_screen);
  void DrawSideBySide(const ImVec4& box);
  void DrawLeftColumn(const ImVec4& box);
  void DrawTitled(PanelId id, const ImVec4& box);
  void DrawTabs(const ImVec4& box);
  void DrawTab(PanelId id);
  void DrawHistory();
  void DrawPanel(PanelId id, const ImVec4& box);

  State& state_;
  Commands& commands_;
  Preferences& preferences_;
  std::array<Slot, kPanelNames.size()> slots_;
  RowKeys start_keys_;
  bool is_maximized_ = false;
  // Pages that the keys ask the focused panel to scroll.
  int scroll_ = 0;
  // As last laid out, for the keys that move the splitters.
  int outline_width_ = 0;
  int inspector_width_ = 0;
  int tabs_height_ = 0;
  // Drawn last, over the panels' edges.
  std::vector<ImVec4> hairlines_;
  ImVec4 focus_line_;
  std::vector<std::string> errors_;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_WORKSPACE_H_
