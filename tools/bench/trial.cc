#include "tools/bench/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "models/io/json.h"

namespace nnc::bench {
namespace {

constexpr size_t kMinSamples = 3;

struct Side {
  std::string name;
  std::function<TrialTime()> run;
  std::vector<TrialTime> rounds;
  bool has_failed = false;
};

// As timing.trial does.
TrialTime Time(const Job& job, double seconds) {
  using Clock = std::chrono::steady_clock;
  job.run();
  std::vector<double> times;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  while (times.size() < kMinSamples || Clock::now() < end) {
    if (job.reset) job.reset();
    const Clock::time_point start = Clock::now();
    job.run();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return {"", Median(times), times[times.size() * 999 / 1000], std::ssize(times), job.digest()};
}

TrialTime ParseTime(std::string_view output) {
  const std::string_view from_line = output.substr(std::min(output.rfind("{\"median_us\""), output.size()));
  const Json line = Json::Parse(from_line.substr(0, from_line.find('\n')), "the peer's output");
  return {"", line["median_us"].AsDouble(), line["p999_us"].AsDouble(), line["samples"].AsInt(),
          line["digest"].AsDouble()};
}

TrialTime OverRounds(const Side& side) {
  TrialTime total = {.name = side.name, .digest = side.rounds.back().digest};
  std::vector<double> medians;
  std::vector<double> tails;
  for (const TrialTime& round : side.rounds) {
    medians.push_back(round.median_us);
    tails.push_back(round.p999_us);
    total.samples += round.samples;
  }
  total.median_us = Median(medians);
  total.p999_us = Median(tails);
  return total;
}

std::string Duration(double us) {
  return us < 1e4 ? absl::StrFormat("%.2f us", us) : absl::StrFormat("%.1f ms", us / 1e3);
}

Json JsonOf(const TrialTime& time) {
  return Json::Object{{"name", time.name},
                      {"median_us", time.median_us},
                      {"p999_us", time.p999_us},
                      {"samples", time.samples},
                      {"digest", time.digest}};
}

}  // namespace

TrialResult RunTrial(const Trial& trial, const Settings& settings, int rounds, bool with_peers) {
  const TemporaryFolder folder;
  if (trial.prepare) trial.prepare(folder.path());
  std::vector<Side> sides;
  const auto add_own = [&](const std::string& name, const Trial::MakeJob& make) {
    sides.push_back({name, [&] { return Time(make(folder.path(), settings), settings.seconds); }});
  };
  add_own("nnc", trial.make);
  if (trial.baseline) add_own(trial.baseline_name, trial.baseline);
  for (Peer peer : with_peers ? trial.peers : std::vector<Peer>()) {
    peer.flags.push_back("--folder=" + folder.path());
    sides.push_back({peer.name, [&, peer] { return ParseTime(RunPeer(peer, trial.name, settings, folder)); }});
  }

  TrialResult result{.trial = trial.name};
  for (int round = 0; round < rounds; ++round) {
    for (Side& side : sides) {
      try {
        if (!side.has_failed) side.rounds.push_back(side.run());
      } catch (const std::exception& error) {
        if (&side == sides.data()) throw;
        result.problems.push_back(absl::StrCat(side.name, ": ", error.what()));
        side.has_failed = true;
      }
    }
  }

  result.ours = OverRounds(sides[0]);
  for (const Side& side : sides) {
    if (&side == sides.data() || side.has_failed) continue;
    const double digest = result.rivals.emplace_back(OverRounds(side)).digest;
    if (!(std::abs(digest - result.ours.digest) <= trial.tolerance * std::abs(result.ours.digest))) {
      result.problems.push_back(
          absl::StrCat(side.name, ": its digest is ", digest, ", and nnc's ", result.ours.digest));
    }
  }
  std::ranges::sort(result.rivals, {}, &TrialTime::median_us);
  return result;
}

std::string TrialTableHeader() {
  return absl::StrFormat("%-18s %-24s %12s %12s %9s %8s", "trial", "run", "median", "p99.9", "samples", "speedup");
}

std::string TrialTableRows(const TrialResult& result) {
  const auto row = [&](const TrialTime& time) {
    return absl::StrFormat("%-18s %-24s %12s %12s %9d", result.trial, time.name, Duration(time.median_us),
                           Duration(time.p999_us), time.samples);
  };
  std::string rows = row(result.ours) + '\n';
  for (const TrialTime& rival : result.rivals) {
    absl::StrAppendFormat(&rows, "%s %7.2fx\n", row(rival), rival.median_us / result.ours.median_us);
  }
  return rows;
}

std::string ToJson(const TrialResult& result) {
  Json::Array rivals;
  for (const TrialTime& rival : result.rivals) rivals.push_back(JsonOf(rival));
  const Json speedup = rivals.empty() ? Json() : Json(result.rivals[0].median_us / result.ours.median_us);
  return Json(Json::Object{{"trial", result.trial},
                           {"speedup", speedup},
                           {"nnc", JsonOf(result.ours)},
                           {"peers", rivals},
                           {"problems", result.problems.size()}})
      .Dump();
}

}  // namespace nnc::bench
