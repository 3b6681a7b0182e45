// nnc bench: times training steps and trials, alone or beside their peers.

#include <algorithm>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nnc/core/threads.h"
#include "tools/bench/comparison.h"
#include "tools/bench/trials.h"
#include "tools/bench/workloads.h"
#include "tools/cli/commands.h"

namespace nnc::cli {
namespace {

// A comparison runs many times, so each run is short.
constexpr double kSecondsBesidePeers = 1;
constexpr const char* kAllTrials = "trials";

struct BenchFlags {
  std::vector<std::string> workloads = bench::WorkloadNames();
  bench::Settings settings;
  int rounds = 4;
  bool peers = false;
  bool profile = false;
  bool plan = false;
  bool flush_denormals = false;
  bool json = false;
};

void PrintPlans(const BenchFlags& flags) {
  for (const std::string& name : flags.workloads) {
    if (flags.plan) std::cout << bench::ListPlan(name, flags.settings) << '\n';
    if (flags.profile)
      std::cout << bench::ProfileWorkload(name, flags.settings, flags.json) << (flags.json ? "" : "\n");
  }
}

void PrintTimes(const BenchFlags& flags) {
  if (!flags.json) std::cout << bench::TableHeader() << '\n';
  for (const std::string& name : flags.workloads) {
    // The first step and the peak memory need a process that has done nothing else.
    const bench::Measurement run = flags.workloads.size() == 1
                                       ? bench::MeasureWorkload(name, flags.settings)
                                       : bench::Nnc(flags.settings, flags.flush_denormals).run(name);
    std::cout << (flags.json ? ToJson(run) : TableRow(run.peer, run)) << '\n' << std::flush;
  }
}

void PrintComparison(const BenchFlags& flags) {
  const bench::Contender ours = bench::Nnc(flags.settings, /*flush_denormals=*/true);
  const std::vector<bench::Contender> peers = bench::Peers(flags.settings);
  std::cerr << "A peer's first use ever downloads it, and its first round compiles from an empty cache.\n\n"
            << bench::TableHeader() << '\n';
  std::vector<bench::Comparison> comparisons;
  std::string problems;
  for (const std::string& name : flags.workloads) {
    comparisons.push_back(Compare(name, ours, peers, flags.rounds, [](const std::string& who, const auto& run) {
      std::cerr << TableRow(who, run) << '\n';
    }));
    for (const std::string& problem : comparisons.back().problems)
      absl::StrAppend(&problems, "\n", name, ", ", problem);
  }
  if (flags.json) {
    std::cout << bench::SummaryJson(comparisons);
  } else {
    std::cout << '\n'
              << bench::SummaryTable(comparisons) << "\nMedians of " << flags.rounds << " interleaved rounds in "
              << flags.settings.dtype << " on " << flags.settings.threads
              << " threads. Both sides flush denormals, as JAX always does.\n";
  }
  if (!problems.empty()) throw std::runtime_error("the comparison is incomplete:" + problems);
}

// Takes the trials' names out of the workloads.
std::vector<bench::Trial> TakeTrials(std::vector<std::string>& names) {
  const bool takes_all = std::erase(names, kAllTrials) > 0;
  std::vector<bench::Trial> trials = bench::AllTrials();
  std::erase_if(trials, [&](const bench::Trial& trial) { return std::erase(names, trial.name) == 0 && !takes_all; });
  return trials;
}

void PrintTrials(const std::vector<bench::Trial>& trials, const BenchFlags& flags) {
  if (!flags.json) std::cout << bench::TrialTableHeader() << '\n';
  std::string problems;
  for (const bench::Trial& trial : trials) {
    const bench::TrialResult result = RunTrial(trial, flags.settings, flags.peers ? flags.rounds : 1, flags.peers);
    std::cout << (flags.json ? ToJson(result) + '\n' : TrialTableRows(result)) << std::flush;
    for (const std::string& problem : result.problems) absl::StrAppend(&problems, "\n", trial.name, ", ", problem);
  }
  if (!problems.empty()) throw std::runtime_error("the comparison is incomplete:" + problems);
}

}  // namespace

void AddBenchCommand(CLI::App& app) {
  CLI::App* command = app.add_subcommand("bench", "Time training, inference and loading, alone or beside peers");
  const auto flags = std::make_shared<BenchFlags>();
  bench::Settings& settings = flags->settings;
  std::vector<std::string> names = flags->workloads;
  for (const bench::Trial& trial : bench::AllTrials()) names.push_back(trial.name);
  names.emplace_back(kAllTrials);
  command->add_option("WORKLOAD", flags->workloads, "By default, all training steps")->check(CLI::IsMember(names));
  command->add_option("--mode", settings.mode, "How nnc runs the step")
      ->check(CLI::IsMember({"compile", "eager"}))
      ->capture_default_str();
  command->add_option("--dtype", settings.dtype, "The precision")->check(CLI::IsMember({"f32"}))->capture_default_str();
  AddDeviceOption(*command, settings.device);
  AddThreadsOption(*command);
  const CLI::Option* seconds =
      command->add_option("--seconds", settings.seconds, "How long to time each run; by default 3, or 1 with --peers");
  CLI::Option* peers = command->add_flag("--peers", flags->peers, "Compare with PyTorch and JAX at their best");
  command->add_option("--rounds", flags->rounds, "How often to alternate with the peers")
      ->transform(WholeNumber(1, 1000))
      ->capture_default_str()
      ->needs(peers);
  command->add_flag("--profile", flags->profile, "Time each step of the compiled plan")->excludes(peers);
  CLI::Option* plan = command->add_flag("--plan", flags->plan, "List the compiled plan with its code")->excludes(peers);
  command->add_flag("--flush-denormals", flags->flush_denormals, "Treat denormal floats as zero, as with --peers");
  command->add_flag("--json", flags->json, "Print JSON lines")->excludes(plan);

  command->callback([flags, seconds] {
    if (!(flags->settings.seconds >= 0 && flags->settings.seconds <= 3600)) Fail("--seconds must be from 0 to 3600");
    if (flags->peers && seconds->empty()) flags->settings.seconds = kSecondsBesidePeers;
    if (flags->flush_denormals) bench::FlushDenormals();
    flags->settings.threads = ThreadCount();
    if (const std::vector<bench::Trial> trials = TakeTrials(flags->workloads); !trials.empty()) {
      if (!flags->workloads.empty()) Fail("time training steps and trials in separate runs");
      if (flags->profile || flags->plan || flags->settings.mode != "compile") {
        Fail("--profile, --plan and --mode are for training steps");
      }
      PrintTrials(trials, *flags);
    } else if (flags->peers) {
      PrintComparison(*flags);
    } else if (flags->profile || flags->plan) {
      PrintPlans(*flags);
    } else {
      PrintTimes(*flags);
    }
  });
}

}  // namespace nnc::cli
