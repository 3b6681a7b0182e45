#include "viz/viewer/viewer.h"

#include <png.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <iterator>
#include <limits>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "models/io/file.h"
#include "nnc/core/error.h"
#include "nnc/core/spelling.h"
#include "viz/analysis/open.h"
#include "viz/analysis/search.h"
#include "viz/viewer/all_panels.h"
#include "viz/viewer/drawn_text.h"
#include "viz/viewer/editor.h"
#include "viz/viewer/window.h"

namespace nnc::viewer {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxPixels = 8192;  // Each way.
constexpr auto kWaitForProgram = std::chrono::seconds(60);
constexpr auto kWaitForNumbers = std::chrono::seconds(10);
constexpr auto kWaitForLayout = std::chrono::seconds(30);

std::optional<PanelId> PanelNamed(const std::string& name) {
  if (name.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const std::string_view panel : kPanelNames) names.push_back(absl::AsciiStrToLower(panel));
  const auto found = std::ranges::find(names, absl::AsciiStrToLower(name));
  if (found == names.end()) Fail("there is no panel " + Quoted(name) + Suggestion(name, {names.begin(), names.end()}));
  return static_cast<PanelId>(found - names.begin());
}

void Check(const ViewOptions& options) {
  PanelNamed(options.panel);
  if (!options.theme.empty() && options.theme != "dark" && options.theme != "light") {
    Fail("there is no theme " + Quoted(options.theme) + Suggestion(options.theme, {"dark", "light"}));
  }
  if (options.scale != 0 && !(options.scale >= 0.5 && options.scale <= 4)) Fail("the scale must be from 0.5 to 4");
  if (options.width == 0 && options.height == 0) return;
  if (options.width < kMinWindowWidth || options.height < kMinWindowHeight) {
    Fail(absl::StrCat("the size must be at least ", kMinWindowWidth, "x", kMinWindowHeight));
  }
  if (std::max(options.width, options.height) * std::max(options.scale, 1.0) > kMaxPixels) {
    Fail(absl::StrCat("the size times the scale must be at most ", kMaxPixels, " pixels each way"));
  }
}

Surroundings RealSurroundings(const ViewOptions& options) {
  return {.source_root = options.source_root.empty() ? analysis::SourceRoot::Default() : options.source_root,
          .open = [](const std::filesystem::path& path) { return analysis::OpenRun(path, WakeWindow); },
          .list_live_runs = [] { return record::LiveRuns(); },
          .edit = OpenInEditor};
}

void OpenRuns(const ViewOptions& options, Shell& shell) {
  State& state = shell.state();
  if (!options.run.empty()) {
    state.Open(options.run);
  } else if (state.live_runs().size() == 1) {
    shell.Open(state.live_runs().front().socket);
  }
  if (!options.other.empty()) state.OpenOther(options.other);
}

// Once there is a program.
void ShowWhatWasAskedFor(const ViewOptions& options, State& state) {
  if (const std::optional<PanelId> panel = PanelNamed(options.panel)) {
    state.Show(*panel);
  } else if (!options.other.empty()) {
    state.Show(PanelId::kDiff);
  }
  if (options.select.empty()) return;
  if (const Item item = state.index().Find(options.select)) return state.Select(item);
  const analysis::Found near = analysis::Search(state.run(), state.cursor(), options.select, 1);
  Fail(absl::StrCat(
      "the graph has no ", Quoted(options.select),
      near.matches.empty() ? "" : "; did you mean " + Quoted(state.index().path(near.matches[0].item)) + "?"));
}

// Whether a live run has yet to send something that the picture would show.
bool AwaitsNumbers(State& state) {
  if (state.other() != nullptr && state.other()->connected() && !state.other()->IndexAt()) return true;
  if (!state.has_program() || !state.run().connected()) return false;
  const analysis::Run& run = state.run();
  const record::Watch& watch = state.sent_watch();
  return std::ranges::any_of(watch.paths, [&](const std::string& path) { return !run.SampleAt(path); }) ||
         (!watch.paths.empty() &&
          std::ranges::none_of(watch.paths,
                               [&](const std::string& path) { return run.HistogramAt(path).has_value(); })) ||
         std::ranges::any_of(watch.views, [&](const auto& view) { return !run.ElementsAt(view.path); }) ||
         (state.focus() == PanelId::kTime && !run.TimelineAt()) ||
         (state.focus() == PanelId::kLearning && !run.HealthAt()) ||
         (state.focus() == PanelId::kPasses && state.index().plan() && !run.ExplanationOf(state.index().program().id));
}

void WritePng(const Window::Pixels& pixels, io::AtomicFile& file) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(pixels.width),
                     .height = static_cast<png_uint_32>(pixels.height),
                     .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<std::byte> bytes(size);
  NNC_CHECK(png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.bytes.data(), -3 * pixels.width, nullptr));
  file.Write(std::span(bytes).first(size));
  file.Commit();
}

}  // namespace

void RunWindow(const ViewOptions& options) {
  Check(options);
  std::filesystem::path path = PreferencesPath();
  Preferences remembered;
  try {
    if (!path.empty()) remembered = LoadPreferences(path);
  } catch (const Error& error) {
    std::cerr << "nnc-view: " << error.cause() << "; until that is mended or removed, nothing is remembered\n";
    path.clear();
  }
  Preferences initial = remembered;
  if (!options.theme.empty()) initial.dark = options.theme == "dark";
  Shell shell(MakeAllPanels, initial, RealSurroundings(options));
  OpenRuns(options, shell);

  Window window(shell,
                {.width = options.width != 0 ? options.width : std::max(initial.window_width, kMinWindowWidth),
                 .height = options.height != 0 ? options.height : std::max(initial.window_height, kMinWindowHeight),
                 .scale = options.scale});
  // As soon as they change, since many end the viewer with Ctrl+C in its terminal.
  const auto remember = [&] {
    Preferences now = shell.preferences();
    if (options.width == 0) now.window_width = window.size().x, now.window_height = window.size().y;
    if (!options.theme.empty() && now.dark == initial.dark) now.dark = remembered.dark;
    if (!path.empty() && std::exchange(remembered, now) != now) SavePreferences(now, path);
  };
  bool has_shown = false;
  for (bool is_open = true; is_open;) {
    is_open = window.Turn(std::numeric_limits<double>::infinity());
    try {
      if (shell.state().has_program() && !std::exchange(has_shown, true)) ShowWhatWasAskedFor(options, shell.state());
      if (!is_open || !shell.is_restless()) remember();
    } catch (const Error& error) {
      shell.state().Notify(std::string(error.cause()), true);
      WakeWindow();
    }
  }
}

std::vector<std::string> SaveScreenshot(const ViewOptions& options, const std::filesystem::path& file) {
  Check(options);
  for (const std::filesystem::path& input : {options.run, options.other}) {
    if (std::error_code none; std::filesystem::equivalent(input, file, none)) {
      io::FailInFile(file.string(), "the picture would replace the run that it shows");
    }
  }
  Shell shell(MakeAllPanels, {.dark = options.theme != "light"}, RealSurroundings(options));
  OpenRuns(options, shell);
  Window window(shell, {.width = options.width != 0 ? options.width : 1600,
                        .height = options.height != 0 ? options.height : 1000,
                        .scale = options.scale != 0 ? options.scale : 1,
                        .off_screen = true});
  io::AtomicFile output(file);
  State& state = shell.state();
  const auto draw_while = [&](Clock::duration patience, const std::function<bool()>& holds) {
    const Clock::time_point deadline = Clock::now() + patience;
    do {
      window.Turn(0.02);
    } while (holds() && Clock::now() < deadline);
  };
  draw_while(kWaitForProgram, [&] { return state.has_run() && state.run().connected() && !state.has_program(); });
  if (state.has_run() && !state.has_program())
    io::FailInFile(state.run().path().string(), "no graph has come from this run");
  if (state.has_program()) ShowWhatWasAskedFor(options, state);
  draw_while(kWaitForNumbers, [&] { return AwaitsNumbers(state); });
  draw_while(kWaitForLayout, [&] { return shell.is_restless(); });
  std::vector<std::string> flaws = FindFlaws();
  WritePng(window.ReadPixels(), output);
  return flaws;
}

}  // namespace nnc::viewer
