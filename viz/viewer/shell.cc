#include "viz/viewer/shell.h"

#include <imgui_internal.h>
#include <implot.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "nnc/core/error.h"
#include "viz/viewer/picker.h"
#include "viz/viewer/picker_sources.h"
#include "viz/viewer/run_bar.h"
#include "viz/viewer/sheets.h"
#include "viz/viewer/workspace.h"

namespace nnc::viewer {
namespace {

using analysis::kNone;
using Key = Command::Key;

constexpr double kNoticeSeconds = 3;
constexpr double kFailureNoticeSeconds = 10;
// After the pointer stops, a tooltip may still be due for this long.
constexpr double kTooltipSeconds = 0.6;
// ImGui lays some things out from what it measured in the frame before.
constexpr int kFramesToSettle = 2;

class Contexts {
 public:
  Contexts() {
    ImGui::CreateContext();
    ImPlot::CreateContext();
    ImGuiIO& io = ImGui::GetIO();
    io.IniFilename = io.LogFilename = nullptr;
    io.ConfigInputTextCursorBlink = false;
    io.ConfigDragClickToInputText = true;
    io.ConfigDebugHighlightIdConflicts = false;
    io.ConfigErrorRecoveryEnableAssert = io.ConfigErrorRecoveryEnableTooltip = false;
    GImGui->ConfigNavWindowingKeyNext = GImGui->ConfigNavWindowingKeyPrev = 0;
    LoadFonts();
  }
  Contexts(const Contexts&) = delete;
  Contexts& operator=(const Contexts&) = delete;
  ~Contexts() {
    ImPlot::DestroyContext();
    ImGui::DestroyContext();
  }
};

size_t HashOfPicture() {
  size_t hash = 0;
  const auto add = [&](const void* bytes, size_t count) {
    hash = hash * 31 + std::hash<std::string_view>()({static_cast<const char*>(bytes), count});
  };
  for (const ImDrawList* list : ImGui::GetDrawData()->CmdLists) {
    add(list->VtxBuffer.Data, list->VtxBuffer.size_in_bytes());
    for (const ImDrawCmd& command : list->CmdBuffer) add(&command.ClipRect, sizeof(command.ClipRect));
  }
  return hash;
}

}  // namespace

class Shell::Impl {
 public:
  Impl(const PanelMaker& make_panels, Preferences initial, Surroundings surroundings)
      : preferences(std::move(initial)), state(std::move(surroundings)) {
    state.recent_files = preferences.recent_files;
    UseTheme(preferences.dark ? DarkTheme() : LightTheme());
    AddWindowCommands();
    AddSelectionCommands();
    run_bar_.emplace(state, commands);
    workspace.emplace(state, commands, preferences);
    for (std::unique_ptr<Panel>& panel : make_panels(state, commands)) workspace->Add(std::move(panel));
  }

  bool Frame(bool take_news);
  bool is_restless() const;
  double seconds_to_sleep() const;
  void Run(const std::string& id);
  void Attempt(const std::function<void()>& action);

  // The panels, which are in the workspace, go first and the contexts last.
  Contexts contexts;
  Preferences preferences;
  State state;
  Commands commands;
  std::optional<Workspace> workspace;
  bool wants_to_quit = false;

 private:
  void AddWindowCommands();
  void AddSelectionCommands();
  void OpenPicker(PickerSource source);
  int SelectedValue() const { return state.selection() ? state.index().ValueOf(state.selection()) : kNone; }
  void RunCommands();
  void ShowNewFailure();
  void DrawMainWindow();
  void DrawNotice();

  std::optional<RunBar> run_bar_;
  Picker picker_;
  bool shows_help_ = false;
  int start_row_ = 0;
  std::optional<State::Notice> notice_;
  double notice_end_ = 0;
  // The run's version, and how many of its failures have been shown.
  std::pair<int, size_t> shown_failures_;
  size_t picture_ = 0;
  int still_frames_ = 0;
  double last_move_ = -kTooltipSeconds;
};

void Shell::Impl::Attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    state.Notify(std::string(error.cause()), true);
  }
}

void Shell::Impl::Run(const std::string& id) {
  const Command& command = commands.Get(id);
  if (command.panel && commands.IsEnabled(command)) state.Show(*command.panel);
  commands.Post(id);
}

void Shell::Impl::OpenPicker(PickerSource source) {
  shows_help_ = false;
  picker_.Open(std::move(source));
}

void Shell::Impl::AddWindowCommands() {
  const auto has_program = [this] { return state.has_program(); };
  commands.Add({.id = "palette", .title = "List all commands", .keys = {ImGuiMod_Ctrl | ImGuiKey_K}, .run = [this] {
                  OpenPicker(CommandSource(commands, [this](const std::string& id) { Run(id); }));
                }});
  commands.Add(
      {.id = "help", .title = "List the keys", .keys = {Key('?'), ImGuiKey_F1}, .run = [this] { shows_help_ = true; }});
  commands.Add({.id = "search",
                .title = "Search the graph",
                .keys = {Key('/'), ImGuiMod_Ctrl | ImGuiKey_F},
                .enabled = has_program,
                .run = [this] { OpenPicker(SearchSource(state)); }});
  commands.Add({.id = "theme", .title = "Switch between dark and light", .run = [this] {
                  preferences.dark = !preferences.dark;
                  UseTheme(preferences.dark ? DarkTheme() : LightTheme());
                }});
  commands.Add(
      {.id = "quit", .title = "Quit", .keys = {ImGuiMod_Ctrl | ImGuiKey_Q}, .run = [this] { wants_to_quit = true; }});
  commands.Add(
      {.id = "run.open", .title = "Open a run or a file…", .keys = {ImGuiMod_Ctrl | ImGuiKey_O}, .run = [this] {
         OpenPicker(PathSource(state, "Type a path to open", [this](const auto& path) { state.Open(path); }));
       }});
  commands.Add({.id = "run.compare",
                .title = "Compare with another run…",
                .keys = {ImGuiMod_Ctrl | ImGuiKey_D},
                .enabled = has_program,
                .run = [this] {
                  OpenPicker(PathSource(state, "Type a path to compare with", [this](const auto& path) {
                    state.OpenOther(path);
                    state.Show(PanelId::kDiff);
                  }));
                }});
  commands.Add({.id = "run.close",
                .title = "Close the run",
                .keys = {ImGuiMod_Ctrl | ImGuiKey_W},
                .enabled = [this] { return state.has_run(); },
                .run = [this] { state.SetRun(nullptr); }});
  commands.Add({.id = "cursor.go",
                .title = "Go to a step…",
                .keys = {ImGuiMod_Ctrl | ImGuiKey_G},
                .enabled = [this] { return state.has_run() && state.run().has_steps(); },
                .run = [this] { OpenPicker(StepSource(state)); }});
}

void Shell::Impl::AddSelectionCommands() {
  const auto has_selection = [this] { return static_cast<bool>(state.selection()); };
  const auto has_watches = [this] { return state.has_program() && !state.watches().empty(); };
  commands.Add({.id = "selection.back",
                .title = "Go back",
                .keys = {ImGuiMod_Alt | ImGuiKey_LeftArrow},
                .enabled = [this] { return state.CanGo(-1); },
                .run = [this] { state.Go(-1); }});
  commands.Add({.id = "selection.forward",
                .title = "Go forward",
                .keys = {ImGuiMod_Alt | ImGuiKey_RightArrow},
                .enabled = [this] { return state.CanGo(1); },
                .run = [this] { state.Go(1); }});
  commands.Add({.id = "selection.gradient",
                .title = "Jump between value and gradient",
                .keys = {ImGuiKey_G},
                .enabled = has_selection,
                .run = [this] {
                  const Item other = state.index().Counterpart(state.selection());
                  other ? state.Select(other) : state.Notify(state.place().path + " has no gradient in this step.");
                }});
  commands.Add({.id = "selection.edit",
                .title = "Open the line in the editor",
                .keys = {ImGuiKey_O},
                .enabled = has_selection,
                .run = [this] { state.Edit(state.index().OpOf(state.selection())); }});
  commands.Add({.id = "selection.copy",
                .title = "Copy",
                .keys = {ImGuiMod_Ctrl | ImGuiKey_C},
                .enabled = [this] { return state.has_program(); },
                .run =
                    [this] {
                      const Panel* panel = workspace->panel(state.focus());
                      std::string text = panel == nullptr ? "" : panel->TextToCopy();
                      if (text.empty()) text = state.place().path;
                      text.empty() ? state.Notify("Select something to copy.") : state.Copy(text);
                    }});
  commands.Add({.id = "selection.clear", .title = "Select nothing", .enabled = has_selection, .run = [this] {
                  state.Select(Item());
                }});
  commands.Add(
      {.id = "watch.toggle",
       .title = "Watch the value, or stop",
       .keys = {ImGuiKey_W},
       .enabled =
           [this] { return SelectedValue() != kNone || std::ranges::count(state.watches(), state.place().path) > 0; },
       .run =
           [this] {
             const int value = SelectedValue();
             state.ToggleWatch(value == kNone ? state.place().path : state.index().path(Item::Value(value)));
           }});
  commands.Add({.id = "watch.next",
                .title = "Select the next watch",
                .keys = {ImGuiMod_Shift | ImGuiKey_W},
                .enabled = has_watches,
                .run = [this] {
                  const std::vector<std::string>& watches = state.watches();
                  const size_t next = std::ranges::find(watches, state.place().path) - watches.begin() + 1;
                  SelectWatch(state, watches[next < watches.size() ? next : 0]);
                }});
  commands.Add({.id = "watch.clear", .title = "Remove all watches", .enabled = has_watches, .run = [this] {
                  while (!state.watches().empty()) state.ToggleWatch(state.watches().back());
                }});
}

void Shell::Impl::RunCommands() {
  picker_.RunChosen();
  const bool is_editing = GImGui->ActiveId != 0 && GImGui->ActiveId == GImGui->InputTextState.ID;
  const bool has_popup = ImGui::IsPopupOpen("", ImGuiPopupFlags_AnyPopup);
  commands.PostPressed(state.focus(), is_editing || has_popup || picker_.is_open() || shows_help_);
  for (const std::string& id : commands.TakePosted()) {
    still_frames_ = 0;
    // The one before it may have changed that.
    if (commands.IsEnabled(id)) Attempt(commands.Get(id).run);
  }
}

void Shell::Impl::ShowNewFailure() {
  if (!state.has_program() || state.run().failures().empty()) return;
  const std::pair now(state.run_version(), state.run().failures().size());
  if (std::exchange(shown_failures_, now) == now) return;
  const record::Problem& failure = state.run().failures().back();
  state.Show(PanelId::kProblems, false);
  const auto index = state.run().IndexOf(failure.program);
  const Item culprit = failure.op != kNone ? Item::Op(failure.op) : Item::Value(failure.value);
  if (index && culprit) state.Select(*index, culprit);
}

void Shell::Impl::DrawMainWindow() {
  const ImVec2 size = ImGui::GetIO().DisplaySize;
  ImGui::SetNextWindowPos({0, 0});
  ImGui::SetNextWindowSize(size);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowRounding, 0);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowBorderSize, 0);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {0, 0});
  ImGui::Begin("main", nullptr,
               ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_NoScrollWithMouse |
                   ImGuiWindowFlags_NoBringToFrontOnFocus);
  ImGui::PopStyleVar(3);
  // Tab moves among the panels.
  ImGui::PushItemFlag(ImGuiItemFlags_NoTabStop, true);
  run_bar_->Draw();
  float top = RunBar::kHeight;
  if (state.has_run() && !state.run().warning().empty()) {
    const Theme& theme = CurrentTheme();
    ImGui::GetWindowDrawList()->AddRectFilled({0, top}, {size.x, top + kRowHeight},
                                              Mix(theme.panel, theme.warning, 0.12f));
    ImGui::SetCursorPos({1.5f * kGrid, top + kGrid / 2});
    ShowIcon(Icon::kWarning, theme.warning);
    ImGui::SameLine();
    Text(state.run().warning(), {.keep_end = true});
    top += kRowHeight;
  }
  workspace->Draw(top, [this](RowKeys& keys) {
    const auto open = [this](const std::filesystem::path& path) { Attempt([&] { state.Open(path); }); };
    DrawStartScreen(state, commands, open, keys, start_row_);
  });
  ImGui::PopItemFlag();
  ImGui::End();
}

void Shell::Impl::DrawNotice() {
  if (std::optional<State::Notice> notice = state.TakeNotice()) {
    notice_ = std::move(notice);
    notice_end_ = ImGui::GetTime() + (notice_->is_failure ? kFailureNoticeSeconds : kNoticeSeconds);
  }
  if (ImGui::GetTime() >= notice_end_) notice_.reset();
  if (!notice_) return;
  const Theme& theme = CurrentTheme();
  const ImVec2 size = ImGui::GetIO().DisplaySize;
  ImGui::SetNextWindowPos({size.x / 2, size.y - 6 * kGrid}, ImGuiCond_Always, {0.5f, 1});
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {1.5f * kGrid, kGrid});
  ImGui::PushStyleColor(ImGuiCol_Border, notice_->is_failure ? theme.failure : theme.edge);
  ImGui::Begin("notice", nullptr,
               ImGuiWindowFlags_Tooltip | ImGuiWindowFlags_NoInputs | ImGuiWindowFlags_NoDecoration |
                   ImGuiWindowFlags_AlwaysAutoResize | ImGuiWindowFlags_NoFocusOnAppearing);
  if (notice_->is_failure) {
    ShowIcon(Icon::kFailure, theme.failure);
    ImGui::SameLine();
  }
  Paragraph(std::string_view(notice_->text).substr(0, 1024));
  ImGui::End();
  ImGui::PopStyleColor();
  ImGui::PopStyleVar();
}

bool Shell::Impl::Frame(bool take_news) {
  if (!GImGui->InputEventsQueue.empty()) still_frames_ = 0;
  ImGui::NewFrame();
  const ImGuiIO& io = ImGui::GetIO();
  if (io.MouseDelta.x != 0 || io.MouseDelta.y != 0 || io.MouseWheel != 0) last_move_ = ImGui::GetTime();
  // Before the news, so that commands act on what the user saw.
  RunCommands();
  Attempt([&] { state.Refresh(take_news); });
  commands.set_has_program(state.has_program());
  ShowNewFailure();

  DrawMainWindow();
  picker_.Draw();
  if (shows_help_) shows_help_ = DrawKeyHelp(commands);
  DrawNotice();
  ImGui::Render();

  const size_t picture = HashOfPicture();
  const bool has_changed = std::exchange(picture_, picture) != picture;
  const bool change_waits = state.FinishFrame();
  still_frames_ = has_changed || change_waits ? 0 : std::min(still_frames_ + 1, kFramesToSettle);
  return has_changed;
}

bool Shell::Impl::is_restless() const {
  return still_frames_ < kFramesToSettle || commands.has_posted() || picker_.is_restless() || workspace->is_busy() ||
         !GImGui->InputEventsQueue.empty() || std::ranges::any_of(ImGui::GetIO().KeysData, &ImGuiKeyData::Down);
}

double Shell::Impl::seconds_to_sleep() const {
  if (ImGui::GetTime() < last_move_ + kTooltipSeconds) return 0.1;
  // The start screen looks for live runs.
  const double seconds = state.has_run() ? std::numeric_limits<double>::infinity() : 1;
  return notice_ ? std::clamp(notice_end_ - ImGui::GetTime(), 0.0, seconds) : seconds;
}

Shell::Shell(const PanelMaker& make_panels, Preferences preferences, Surroundings surroundings)
    : impl_(std::make_unique<Impl>(make_panels, std::move(preferences), std::move(surroundings))) {}
Shell::~Shell() = default;

State& Shell::state() { return impl_->state; }
Commands& Shell::commands() { return impl_->commands; }
Panel* Shell::panel(PanelId id) { return impl_->workspace->panel(id); }
bool Shell::Frame(bool take_news) { return impl_->Frame(take_news); }
bool Shell::is_restless() const { return impl_->is_restless(); }
double Shell::seconds_to_sleep() const { return impl_->seconds_to_sleep(); }
bool Shell::wants_to_quit() const { return impl_->wants_to_quit; }
void Shell::Run(std::string_view command_id) { impl_->Run(std::string(command_id)); }
ImVec4 Shell::AreaOf(PanelId panel) const { return impl_->workspace->AreaOf(panel); }
const std::vector<std::string>& Shell::errors() const { return impl_->workspace->errors(); }

Preferences Shell::preferences() const {
  Preferences preferences = impl_->preferences;
  preferences.recent_files = impl_->state.recent_files;
  return preferences;
}

void Shell::Open(const std::filesystem::path& path) {
  impl_->Attempt([&] { impl_->state.Open(path); });
}

}  // namespace nnc::viewer
