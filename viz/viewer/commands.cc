#include "viz/viewer/commands.h"

#include <imgui_internal.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc::viewer {
namespace {

std::string_view NameOf(ImGuiKey key) {
  switch (key) {
    case ImGuiKey_LeftArrow:
      return "←";
    case ImGuiKey_RightArrow:
      return "→";
    case ImGuiKey_UpArrow:
      return "↑";
    case ImGuiKey_DownArrow:
      return "↓";
    case ImGuiKey_Escape:
      return "Esc";
    case ImGuiKey_PageUp:
      return "PgUp";
    case ImGuiKey_PageDown:
      return "PgDn";
    default:
      return ImGui::GetKeyName(key);
  }
}

ImGuiKey KeyOf(ImGuiKeyChord chord) { return static_cast<ImGuiKey>(chord & ~ImGuiMod_Mask_); }

// In a slow frame a key may go down and Ctrl come up again, and ImGui then reports the key without it.
ImGuiKeyChord ModifiersAtLastPress() {
  ImGuiKeyChord modifiers = ImGui::GetIO().KeyMods;
  for (const ImGuiInputEvent& event : std::views::reverse(GImGui->InputEventsTrail)) {
    if (event.Type != ImGuiInputEventType_Key) continue;
    if ((event.Key.Key & ImGuiMod_Mask_) != 0) {
      modifiers = event.Key.Down ? modifiers & ~event.Key.Key : modifiers | event.Key.Key;
    } else if (event.Key.Down) {
      return modifiers;
    }
  }
  return ImGui::GetIO().KeyMods;
}

}  // namespace

std::string ToString(const Command::Key& key) {
  if (key.character != 0) return {key.character};
  return absl::StrCat(key.chord & ImGuiMod_Ctrl ? "Ctrl+" : "", key.chord & ImGuiMod_Alt ? "Alt+" : "",
                      key.chord & ImGuiMod_Shift ? "Shift+" : "", NameOf(KeyOf(key.chord)));
}

void Commands::Add(Command command) {
  NNC_CHECK(std::ranges::find(commands_, command.id, &Command::id) == commands_.end());
  commands_.push_back(std::move(command));
}

void Commands::AddChoice(const Command& first, const std::vector<std::string_view>& choices, int* chosen) {
  const auto add = [&](Command command, std::function<int()> choose) {
    command.run = [chosen, choose = std::move(choose), then = first.run] {
      *chosen = choose();
      if (then) then();
    };
    Add(std::move(command));
  };
  const int count = choices.size();
  for (int i = 0; i < count; ++i) {
    add({.id = absl::StrCat(first.id, ".", i),
         .title = absl::StrCat(first.title, " ", choices[i]),
         .panel = first.panel,
         .enabled = first.enabled},
        [i] { return i; });
  }
  if (first.keys.empty()) return;
  Command next = first;
  next.title += " … (next)";
  add(std::move(next), [chosen, count] { return (*chosen + 1) % count; });
}

const Command& Commands::Get(std::string_view id) const {
  const auto command = std::ranges::find(commands_, id, &Command::id);
  if (command == commands_.end()) Fail(absl::StrCat("there is no command ", id));
  return *command;
}

bool Commands::IsEnabled(const Command& command) const {
  return (has_program_ || !command.panel) && (!command.enabled || command.enabled());
}

void Commands::Post(std::string_view id) {
  if (IsEnabled(id)) posted_.emplace_back(id);
}

void Commands::Button(std::string_view id, std::string_view text, ButtonStyle style) {
  const Command& command = Get(id);
  style.enabled = style.enabled && IsEnabled(command);
  ImGui::PushID(command.id.c_str());
  if (viewer::Button(text, style)) Post(id);
  ImGui::PopID();
  Tooltip(command.title, command.keys.empty() ? "" : ToString(command.keys.front()));
}

// Of the commands that have the key and are enabled, the most particular.
const Command* Commands::CommandFor(const Command::Key& key, PanelId focus) const {
  const auto rank = [](const Command& command) { return command.needs_focus ? 1 + command.panel.has_value() : 0; };
  const Command* best = nullptr;
  for (const Command& command : commands_) {
    if (command.needs_focus && command.panel.value_or(focus) != focus) continue;
    if (std::ranges::find(command.keys, key) == command.keys.end() || !IsEnabled(command)) continue;
    if (best == nullptr || rank(command) > rank(*best)) best = &command;
  }
  return best;
}

void Commands::PostPressed(PanelId focus, bool typing) {
  ImGuiIO& io = ImGui::GetIO();
  for (int i = 0; i < io.InputQueueCharacters.Size && !typing; ++i) {
    const ImWchar typed = io.InputQueueCharacters[i];
    const Command* command = typed > '~' ? nullptr : CommandFor(Command::Key(static_cast<char>(typed)), focus);
    if (command == nullptr) continue;
    // What was typed after it may be for a field that it opens.
    io.InputQueueCharacters.erase(io.InputQueueCharacters.begin(), io.InputQueueCharacters.begin() + i + 1);
    posted_.push_back(command->id);
    return;
  }
  const ImGuiKeyChord modifiers = ModifiersAtLastPress();
  for (const Command& command : commands_) {
    for (const Command::Key& key : command.keys) {
      if (key.character != 0 || modifiers != (key.chord & ImGuiMod_Mask_)) continue;
      // A field has its own use for Ctrl+C and for Ctrl with an arrow.
      const bool is_letter = KeyOf(key.chord) >= ImGuiKey_A && KeyOf(key.chord) <= ImGuiKey_Z;
      if (typing && !((modifiers & ImGuiMod_Ctrl) != 0 && is_letter && KeyOf(key.chord) != ImGuiKey_C)) continue;
      if (ImGui::IsKeyPressed(KeyOf(key.chord), command.repeats) && CommandFor(key, focus) == &command) {
        posted_.push_back(command.id);
      }
    }
  }
}

std::vector<std::string> Commands::TakePosted() { return std::exchange(posted_, {}); }

}  // namespace nnc::viewer
