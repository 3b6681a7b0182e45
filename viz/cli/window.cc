// The commands of nnc-view that need a display.

#include <iostream>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "nnc/core/error.h"
#include "nnc/core/spelling.h"
#include "viz/cli/commands.h"
#include "viz/viewer/viewer.h"

namespace nnc::cli {
namespace {

void AddViewOptions(CLI::App& command, viewer::ViewOptions& options) {
  command.add_option("RUN", options.run, kRunHelp);
  command.add_option("--other", options.other, "A run for the Diff panel to compare it with");
  command.add_option("--panel", options.panel, "Show this panel: problems, passes, time, memory, learning or diff");
  command.add_option("--select", options.select, "Select the op, value or scope that has this path");
  command.add_option("--theme", options.theme, "dark or light");
  const auto set_size = [&options](const std::string& size) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(size, absl::MaxSplits('x', 1));
    if (!absl::SimpleAtoi(sides.first, &options.width) || !absl::SimpleAtoi(sides.second, &options.height)) {
      Fail("--size: expected WIDTHxHEIGHT, such as 1600x1000, not " + Quoted(size));
    }
  };
  command.add_option_function<std::string>("--size", set_size, "WIDTHxHEIGHT, before scaling");
  command.add_option("--scale", options.scale, "Pixels to a point, from 0.5 to 4");
  command.add_option("--source-root", options.source_root, "Read source files only under this folder")
      ->default_str(".");
}

}  // namespace

void AddWindowCommands(CLI::App& app) {
  struct Flags {
    viewer::ViewOptions view;
    std::string output;
    bool check = false;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& screenshot = *app.add_subcommand("screenshot", "Save a picture of the window as a PNG file");
  AddViewOptions(screenshot, flags->view);
  screenshot.add_option("-o,--output", flags->output, "The file to write")->required();
  screenshot.add_flag("--check", flags->check, "List any text that is clipped or overlaps, and then exit with 1");
  screenshot.callback([flags] {
    const std::vector<std::string> flaws = viewer::SaveScreenshot(flags->view, flags->output);
    if (!flags->check) return;
    for (const std::string& flaw : flaws) std::cout << flaw << '\n';
    ExitIfFound(!flaws.empty());
  });

  AddViewOptions(app, flags->view);
  app.callback([&app, flags] {
    if (app.get_subcommands().empty()) viewer::RunWindow(flags->view);
  });
}

}  // namespace nnc::cli
