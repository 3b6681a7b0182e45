// The whole viewer without a display, for tests: events go in through ImGuiIO, and what was drawn can be read back.
//
//   Harness ui(MakePanels);
//   ui.Open(analysis::Run::Of(records));
//   ui.Press(ImGuiKey_6);
//   ui.Click("Scope");
//   EXPECT_TRUE(ui.Shows("block3"));
//   EXPECT_THAT(ui.Flaws(), IsEmpty());

#ifndef VIZ_VIEWER_HARNESS_H_
#define VIZ_VIEWER_HARNESS_H_

#include <imgui.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/viewer/drawn_text.h"
#include "viz/viewer/shell.h"

namespace nnc::viewer {

class Harness {
 public:
  struct Options {
    ImVec2 size = {1280, 720};
    float scale = 1;
    Preferences preferences;
    Surroundings surroundings;
  };

  // Panels that `make_panels` leaves out stay blank. One Harness at a time.
  explicit Harness(const PanelMaker& make_panels);
  Harness(const PanelMaker& make_panels, Options options);
  ~Harness();

  Shell& shell() { return *shell_; }
  State& state() { return shell_->state(); }
  void Open(std::unique_ptr<analysis::Run> run);

  // A sixtieth of a second on the viewer's clock. ImGui's complaints, and a panel's Errors, fail the test.
  void Frame(bool take_news = true);
  // Frames until the viewer would sleep. All of the actions below end with this.
  void Settle();
  // Frames until it holds, for what a live run or a thread has to bring about. False after 20 s.
  bool Until(const std::function<bool()>& holds);

  // With the character that the key types, as a keyboard sends both.
  void Press(ImGuiKeyChord chord);
  void Type(std::string_view text);
  // Through the palette's own path, so it also shows the command's panel.
  void Run(std::string_view command_id);
  void MoveTo(ImVec2 point);
  void Click(ImVec2 point, int times = 1);
  // On the text that Find finds. The test fails if there is none.
  void Click(std::string_view text, std::optional<PanelId> panel = {}, int times = 1);
  void Drag(ImVec2 from, ImVec2 to);
  void Wheel(ImVec2 point, float notches);

  // What the last frame shows, read back from its glyphs.
  std::vector<DrawnText> Texts(std::optional<PanelId> panel = {});
  // The first that is `text`, or else the first that has it inside.
  std::optional<DrawnText> Find(std::string_view text, std::optional<PanelId> panel = {});
  bool Shows(std::string_view text, std::optional<PanelId> panel = {}) { return Find(text, panel).has_value(); }
  // All of Texts, a line each, for the message of a failure.
  std::string Dump(std::optional<PanelId> panel = {});
  // Text that is clipped, overlaps other text, or is in a font that is not ours.
  std::vector<std::string> Flaws() { return FindFlaws(); }
  std::string clipboard() const { return clipboard_; }

 private:
  std::unique_ptr<Shell> shell_;
  std::string clipboard_;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_HARNESS_H_
