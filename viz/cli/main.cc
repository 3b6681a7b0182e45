// The nnc-view program, and its benchmark.

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "tools/cli/printing.h"
#include "viz/bench/parts.h"
#include "viz/cli/commands.h"
#include "viz/cli/report.h"

namespace nnc::cli {
namespace {

void AddBenchCommand(CLI::App& app) {
  struct Flags {
    std::vector<std::string> parts;
    bool quick = false;
    bool json = false;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand("bench", "Measure the viewer and the probe against their targets");
  command.add_option("PART", flags->parts, "By default, all")->check(CLI::IsMember(bench::ViewerParts()));
  command.add_flag("--quick", flags->quick, "Only check, at small sizes, that the benchmark works");
  command.add_flag("--json", flags->json, "Print a line of JSON for each target");
  command.callback([flags] {
    bool missed = false;
    bench::MeasureViewer(flags->parts, flags->quick, [&](const bench::Target& target) {
      const Report report = ReportOnTarget(target, flags->quick);
      std::cout << (flags->json ? Escaped(report.json.Dump()) + "\n" : report.text) << std::flush;
      missed |= report.found;
    });
    ExitIfFound(missed);
  });
}

void AddCommands(CLI::App& app) {
  app.description("Shows a training run, live or recorded. Without a command, it opens the window.");
  AddWindowCommands(app);
  AddHeadlessCommands(app);
  AddBenchCommand(app);
}

}  // namespace
}  // namespace nnc::cli

// 1 is for a problem or a difference that was found, and for nothing else.
int main(int argc, char** argv) {
  return nnc::cli::RunProgram("nnc-view", nnc::cli::AddCommands, argc, argv, /*failure_code=*/2);
}
