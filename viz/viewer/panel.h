// One of the window's panels. It is made once, with the State that it shows and the Commands to which it adds its own,
// and outlives any run: it drops what it has cached when the State's versions change.

#ifndef VIZ_VIEWER_PANEL_H_
#define VIZ_VIEWER_PANEL_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace nnc::viewer {

// From kProblems on they are the tabs at the bottom.
enum class PanelId : uint8_t { kOutline, kGraph, kInspector, kProblems, kPasses, kTime, kMemory, kLearning, kDiff };

inline constexpr auto kPanelNames = std::to_array<std::string_view>(
    {"Outline", "Graph", "Inspector", "Problems", "Passes", "Time", "Memory", "Learning", "Diff"});

inline std::string_view NameOf(PanelId panel) { return kPanelNames[static_cast<int>(panel)]; }

class Panel {
 public:
  // Beside its name, such as the number of problems.
  struct Badge {
    int count = 0;
    bool is_failure = false;  // Otherwise a warning.
  };

  explicit Panel(PanelId id) : id_(id) {}
  Panel(const Panel&) = delete;
  Panel& operator=(const Panel&) = delete;
  virtual ~Panel() = default;

  PanelId id() const { return id_; }

  // All of these are called only while the State has a program.

  // Once a frame, before any panel is drawn, whether or not this one is in sight.
  virtual void Update() {}
  // Fills the current ImGui child window, which scrolls. The window draws the panel's name, but for the Graph's. The
  // Graph and the Outline have no padding, and the others kGrid. An Error that it throws is shown in its place.
  virtual void Draw() = 0;
  // Work on another thread, or a transition, will change the picture. The window keeps drawing and a screenshot waits.
  virtual bool is_busy() const { return false; }
  virtual Badge badge() const { return {}; }
  // What Ctrl+C copies while it has the focus. If empty, the selection's path.
  virtual std::string TextToCopy() const { return {}; }

 private:
  PanelId id_;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_PANEL_H_
