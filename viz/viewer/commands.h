// Everything that the user can do. The palette and the key help list these, and keys and buttons run them.
//
//   commands.Add({.id = "graph.fit", .title = "Fit the graph", .panel = PanelId::kGraph, .keys = {ImGuiKey_F},
//                 .run = [this] { Fit(); }});
//   commands.Button("graph.fit", "", {.icon = Icon::kFit});

#ifndef VIZ_VIEWER_COMMANDS_H_
#define VIZ_VIEWER_COMMANDS_H_

#include <imgui.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/viewer/panel.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {

struct Command {
  // Such as ImGuiKey_F or ImGuiMod_Alt | ImGuiKey_LeftArrow. Punctuation goes by the character that was typed, as
  // keyboards differ in where they have it: Key('?').
  struct Key {
    Key(ImGuiKeyChord chord) : chord(chord) {}
    Key(ImGuiKey key) : chord(key) {}
    explicit Key(char character) : character(character) {}

    friend bool operator==(const Key&, const Key&) = default;

    ImGuiKeyChord chord = 0;
    char character = 0;
  };

  std::string id;     // "graph.fit".
  std::string title;  // "Fit the graph". The palette puts the panel's name before it.
  // Running it from the palette also shows this panel.
  std::optional<PanelId> panel;
  std::vector<Key> keys;
  // Its keys work only while its panel has the focus (any panel, if it has none), and then win over other commands'.
  bool needs_focus = false;
  // While a key is held.
  bool repeats = false;
  std::function<bool()> enabled;  // Always, if empty.
  // Called between frames, so it draws nothing. An Error that it throws is shown to the user.
  std::function<void()> run;
};

// "Alt+←".
std::string ToString(const Command::Key& key);

class Commands {
 public:
  // Ids are unique, and so are keys: among the commands of one panel that need its focus, and among all the others.
  void Add(Command command);
  // A command for each choice, "TITLE CHOICE", with the id "ID.0" and so on. `first`'s keys go to the next choice.
  void AddChoice(const Command& first, const std::vector<std::string_view>& choices, int* chosen);

  const std::vector<Command>& all() const { return commands_; }
  const Command& Get(std::string_view id) const;
  bool IsEnabled(std::string_view id) const { return IsEnabled(Get(id)); }
  bool IsEnabled(const Command& command) const;
  // Runs it before the next frame, if it is enabled.
  void Post(std::string_view id);
  // A button that posts it, with its title and key as a tooltip.
  void Button(std::string_view id, std::string_view text, ButtonStyle style = {});

  // For the window.

  // Until there is a program, the commands of all panels are off.
  void set_has_program(bool has_program) { has_program_ = has_program; }
  // While the user types in a field, only keys with Ctrl count.
  void PostPressed(PanelId focus, bool typing);
  std::vector<std::string> TakePosted();
  bool has_posted() const { return !posted_.empty(); }

 private:
  const Command* CommandFor(const Command::Key& key, PanelId focus) const;

  std::vector<Command> commands_;
  std::vector<std::string> posted_;
  bool has_program_ = false;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_COMMANDS_H_
