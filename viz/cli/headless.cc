// The commands of nnc-view that need no display.

#include <iostream>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "tools/cli/printing.h"
#include "viz/analysis/timing.h"
#include "viz/cli/capture.h"
#include "viz/cli/commands.h"
#include "viz/cli/report.h"
#include "viz/dot/program_dot.h"
#include "viz/guard/failure.h"
#include "viz/record/labels.h"
#include "viz/record/recording.h"

namespace nnc::cli {
namespace {

using analysis::Run;

constexpr int kLargest = 1 << 29;

struct Flags {
  analysis::SourceRoot sources() const {
    return analysis::SourceRoot(source_root.empty() ? analysis::SourceRoot::Default()
                                                    : std::filesystem::path(source_root));
  }

  std::string run;
  std::string other;
  std::string source_root;
  std::optional<double> wait;
  int top = 10;
  bool json = false;
  DotOptions dot;
  Capture capture;
};

void AddSeconds(CLI::App& command, const std::string& flag, std::optional<double>& seconds, const std::string& help) {
  command.add_option_function<int>(
             flag, [&seconds](int given) { seconds = given; }, help)
      ->transform(WholeNumber(1, kLargest));
}

void AddWait(CLI::App& command, Flags& flags) {
  AddSeconds(command, "--wait", flags.wait, "Follow a live run for this many seconds, or to its end");
}

void AddTop(CLI::App& command, Flags& flags) {
  command.add_option("--top", flags.top, "The rows of each ranking")
      ->transform(WholeNumber(1, kLargest))
      ->capture_default_str();
}

void AddJson(CLI::App& command, Flags& flags) { command.add_flag("--json", flags.json, "Print a line of JSON"); }

void AddSourceRoot(CLI::App& command, Flags& flags) {
  command.add_option("--source-root", flags.source_root, "Read source files only under this folder")->default_str(".");
}

void Print(const Report& report, const Flags& flags) {
  std::cout << (flags.json ? Escaped(report.json.Dump()) + "\n" : report.text);
  ExitIfFound(report.found);
}

void PrintReport(const Flags& flags) {
  const analysis::SourceRoot sources = flags.sources();
  const std::unique_ptr<Run> run = Gather(ChooseRun(flags.run), flags.wait, HasAllForReport);
  const Report report = ReportOnRun(*run, sources, flags.top);
  CheckIntact(*run);
  Print(report, flags);
}

void PrintDiff(const Flags& flags) {
  const std::unique_ptr<Run> before = Gather(flags.run, flags.wait, HasAllForReport);
  const std::unique_ptr<Run> after = Gather(ChooseRun(flags.other), flags.wait, HasAllForReport);
  const Report report = ReportOnDiff(analysis::Compare(*before, *after), flags.top);
  CheckIntact(*before);
  CheckIntact(*after);
  Print(report, flags);
}

void AddMeasurements(const Run& run, const analysis::Index& index, DotOptions& options) {
  if (options.color_by == DotOptions::ColorBy::kTime) {
    if (options.stage != "compiled" || index.plan() == nullptr)
      Fail("--color-by time needs a plan, and --stage compiled");
    const std::optional<analysis::TimeProfile> time = analysis::ProfileProgram(run, index.program().id);
    if (!time) Fail("--color-by time: no step has been timed");
    options.step_seconds.resize(index.plan()->kernels.size());
    for (const analysis::TimeTotal& total : time->by_kernel) {
      if (total.item.kind == analysis::Item::Kind::kKernel) options.step_seconds[total.item.id] = total.seconds;
    }
  } else if (options.color_by == DotOptions::ColorBy::kGradient) {
    const std::shared_ptr<const record::Health> health = run.HealthAt();
    const std::shared_ptr<const analysis::Index> sampled = health == nullptr ? nullptr : run.IndexOf(health->program);
    if (sampled == nullptr) Fail("--color-by gradient: no training step has been sampled");
    for (const record::Health::Parameter& parameter : health->parameters) {
      if (parameter.gradient_rms)
        options.gradient_sizes[sampled->graph().values[parameter.value].name] = *parameter.gradient_rms;
    }
  }
}

void PrintDot(const Flags& flags) {
  DotOptions options = flags.dot;
  const bool needs_more = (options.stage != "written" && options.stage != "compiled") ||
                          options.color_by == DotOptions::ColorBy::kTime ||
                          options.color_by == DotOptions::ColorBy::kGradient;
  const std::unique_ptr<Run> run = Gather(ChooseRun(flags.run), flags.wait, [&](const Run& live) {
    const bool has_graph =
        live.IndexAt() != nullptr && (live.has_steps() || live.status().state != record::Status::State::kRunning);
    return needs_more ? HasAllForReport(live) : has_graph;
  });
  const std::shared_ptr<const analysis::Index> index = run->MainIndex();
  const std::shared_ptr<const record::Explanation> explanation =
      index ? run->ExplanationOf(index->program().id) : nullptr;
  CheckIntact(*run);
  if (index == nullptr)
    Fail(absl::StrCat(run->path().string(), ": has no graph: no step has run, or none fitted its size limit"));
  AddMeasurements(*run, *index, options);
  std::cout << ToDot(index->program(), options, explanation.get());
  FinishOutput();
}

void PrintReplay(const Flags& flags) {
  const analysis::SourceRoot sources = flags.sources();
  const auto [recorded, found] = guard::Replay(flags.run);
  const int64_t started = record::Recording(flags.run, /*checked_bytes=*/0).info().started;
  const auto report_on = [&](const guard::Failure& failure) {
    record::Problem problem = failure.problem;
    problem.failure_file.clear();
    return ReportOnFinding(analysis::FindingOf(problem, std::make_shared<analysis::Index>(failure.program)), sources,
                           started);
  };
  const Report then = report_on(recorded);
  const Report now = report_on(found);
  const bool fails = found.problem.value != record::kNone;
  const bool is_same =
      fails && found.problem.value == recorded.problem.value && found.problem.index == recorded.problem.index;
  const std::string text =
      is_same ? "The step fails again, at the same op and element:\n" + now.text
      : fails ? absl::StrCat("The step fails again, but elsewhere:\n", now.text, "It was recorded as:\n", then.text)
              : "The step does not fail here. It was recorded as:\n" + then.text;
  Print({text, Json::Object{{"same", is_same}, {"found", fails ? now.json : Json()}, {"recorded", then.json}}, fails},
        flags);
}

void AddRecordCommand(CLI::App& app, const std::shared_ptr<Flags>& flags) {
  Capture& capture = flags->capture;
  CLI::App& command = *app.add_subcommand("record", "Record a live run, until it ends or Ctrl-C");
  command.add_option("RUN", flags->run, "A socket; by default, the only live run");
  command.add_option("-o,--output", flags->other, "The file to write")->required();
  const auto set_size = [&capture](const std::string& size) { capture.options.max_bytes = ParseSize(size); };
  command.add_option_function<std::string>("--max-size", set_size, "Near this size, ever fewer steps are kept")
      ->default_str("1G");
  command.add_option("--watch", capture.watch.paths, "Also keep the histograms of this value")
      ->type_name("PATH")
      ->allow_extra_args(false);
  command.add_flag("--every-step", capture.watch.every_step,
                   "Sample every stored value at every step, whatever it costs");
  AddSeconds(command, "--seconds", capture.seconds, "Stop after this long");
  command.add_flag("--force", capture.options.overwrite, "Replace the file if it exists");
  command.callback([flags] {
    flags->capture.run = ChooseRun(flags->run);
    flags->capture.file = flags->other;
    std::cout << record::Printable(RecordRun(flags->capture)) << '\n';
    FinishOutput();
  });
}

}  // namespace

void ExitIfFound(bool found) {
  FinishOutput();
  if (found) throw CLI::RuntimeError(1);
}

void AddHeadlessCommands(CLI::App& app) {
  // Only one command runs.
  const auto flags = std::make_shared<Flags>();
  AddRecordCommand(app, flags);

  CLI::App& dot = *app.add_subcommand("dot", "Print a run's graph for Graphviz");
  dot.add_option("RUN", flags->run, kRunHelp);
  AddDotOptions(dot, flags->dot);
  AddWait(dot, *flags);
  dot.callback([flags] { PrintDot(*flags); });

  CLI::App& report =
      *app.add_subcommand("report", "Print problems, fusions, top kernels, peak memory and layer health");
  report.add_option("RUN", flags->run, kRunHelp);
  for (const auto add : {AddJson, AddTop, AddWait, AddSourceRoot}) add(report, *flags);
  report.callback([flags] { PrintReport(*flags); });

  CLI::App& diff = *app.add_subcommand("diff", "Print what differs between two models or runs");
  diff.add_option("A", flags->run, "A socket, a recording, a failure file or a merged model")->required();
  diff.add_option("B", flags->other, "Another; by default, the only live run");
  for (const auto add : {AddJson, AddTop, AddWait}) add(diff, *flags);
  diff.callback([flags] { PrintDiff(*flags); });

  CLI::App& replay = *app.add_subcommand("replay", "Run a failed step again, op by op");
  replay.add_option("FAILURE", flags->run, "The file that the NaN guard wrote")->required();
  for (const auto add : {AddJson, AddSourceRoot}) add(replay, *flags);
  replay.callback([flags] { PrintReplay(*flags); });
}

}  // namespace nnc::cli
