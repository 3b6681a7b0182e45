// Trials: what `nnc bench` times besides training steps, such as reading a file. To add some, write a function like
// DeploymentTrials, and list it in trials.h.
//
//   Trial{.name = "load-csv",
//         .prepare = [](const std::string& folder) { WriteTable(folder + "/table.csv"); },
//         .make = [](const std::string& folder, const Settings&) { return Job{.run = ..., .digest = ...}; },
//         .peers = {{"pandas", "readers", "reader_trials.py"}}}

#ifndef TOOLS_BENCH_TRIAL_H_
#define TOOLS_BENCH_TRIAL_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tools/bench/contenders.h"
#include "tools/bench/measurement.h"

namespace nnc::bench {

// Only `run` is timed, one call at a time, after one to warm up.
struct Job {
  std::function<void()> run;
  // A number that sums up the last run's result, such as the sum of what it read. All sides must agree on it.
  std::function<double()> digest;
  // Called before each run, if there is one.
  std::function<void()> reset;
};

struct Trial {
  using MakeJob = std::function<Job(const std::string& folder, const Settings&)>;

  std::string name;
  // Writes the files that all sides read into a temporary folder. Optional.
  std::function<void(const std::string& folder)> prepare;
  MakeJob make;
  // For --peers. Each is started as `SCRIPT FLAGS... NAME --folder=... --threads=... --seconds=...`, and calls
  // timing.trial.
  std::vector<Peer> peers;
  // Another way for nnc to do the same, such as on one replica. It runs without --peers too. Optional.
  std::string baseline_name;
  MakeJob baseline;
  // How far digests may differ, relative to their size.
  double tolerance = 1e-4;
};

struct TrialTime {
  std::string name;
  double median_us = 0;
  double p999_us = 0;  // The longest run, if there are under 1000.
  int64_t samples = 0;
  double digest = 0;
};

struct TrialResult {
  std::string trial;
  TrialTime ours;
  std::vector<TrialTime> rivals;  // Fastest first.
  // Peers that failed, and digests that differ.
  std::vector<std::string> problems;
};

// The sides take turns for so many rounds, and each time is the median of its rounds.
TrialResult RunTrial(const Trial& trial, const Settings& settings, int rounds, bool with_peers);

std::string TrialTableHeader();
// A row for each side.
std::string TrialTableRows(const TrialResult& result);
std::string ToJson(const TrialResult& result);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_TRIAL_H_
