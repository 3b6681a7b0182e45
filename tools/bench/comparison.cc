#include "tools/bench/comparison.h"

#include <algorithm>
#include <cmath>
#include <exception>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

namespace nnc::bench {
namespace {

using Json = nlohmann::ordered_json;

// One round may be unlucky, and dropping the best peer would flatter nnc.
constexpr double kBehindAfterOneRound = 1.7;
constexpr double kBehindAfterSeveral = 1.2;
// Each side draws its own weights and data, so losses agree only roughly.
constexpr double kFirstLossFactor = 1.2;
constexpr double kLossDropFactor = 2;

struct Entrant {
  const Contender* contender;
  Standing standing;
  bool running = true;
};

bool WithinFactor(double a, double b, double factor) { return a <= b * factor && b <= a * factor; }

void CheckLosses(Comparison& comparison) {
  const auto check = [&](const Standing& standing) {
    const Measurement& run = standing.result;
    const Measurement& ours = comparison.ours ? comparison.ours->result : run;
    const auto course = [](const Measurement& m) {
      return absl::StrFormat("%.4g, %.4g, %.4g", m.first_loss, m.warm_loss, m.last_loss);
    };
    if (!(run.warm_loss < run.first_loss && run.last_loss < run.first_loss)) {
      comparison.problems.push_back(absl::StrCat(standing.name, ": the loss does not fall: ", course(run)));
    } else if (!WithinFactor(run.first_loss, ours.first_loss, kFirstLossFactor) ||
               !WithinFactor(run.first_loss - run.warm_loss, ours.first_loss - ours.warm_loss, kLossDropFactor)) {
      comparison.problems.push_back(
          absl::StrCat(standing.name, ": the loss goes ", course(run), ", but nnc's goes ", course(ours)));
    }
  };
  if (comparison.ours) check(*comparison.ours);
  std::ranges::for_each(comparison.peers, check);
}

Json ToJson(const Standing& standing) {
  Json json = Json::parse(ToJson(standing.result));
  json["configuration"] = standing.name;
  json["rounds_ms"] = standing.rounds_ms;
  return json;
}

}  // namespace

std::optional<double> Comparison::speedup() const {
  if (!ours || peers.empty()) return std::nullopt;
  return peers.front().result.step_ms / ours->result.step_ms;
}

Comparison Compare(const std::string& workload, const Contender& ours, std::span<const Contender> peers, int rounds,
                   const std::function<void(const std::string&, const Measurement&)>& on_run) {
  Comparison comparison{.workload = workload};
  std::vector<Entrant> entrants = {{&ours, {ours.name}}};
  for (const Contender& peer : peers) entrants.push_back({&peer, {peer.name}});
  const std::span rivals = std::span(entrants).subspan(1);

  for (int round = 0; round < rounds; ++round) {
    for (auto& [contender, standing, running] : entrants) {
      if (!running) continue;
      try {
        const Measurement run = contender->run(workload);
        on_run(standing.name, run);
        if (round == 0) standing.result = run;
        standing.rounds_ms.push_back(run.step_ms);
        standing.result.step_ms = Median(standing.rounds_ms);
      } catch (const std::exception& error) {
        comparison.problems.push_back(absl::StrCat(standing.name, ": ", error.what()));
        running = false;
      }
    }
    double best_ms = INFINITY;
    for (const Entrant& rival : rivals) {
      if (rival.running) best_ms = std::min(best_ms, rival.standing.result.step_ms);
    }
    const double limit_ms = best_ms * (round == 0 ? kBehindAfterOneRound : kBehindAfterSeveral);
    for (Entrant& rival : rivals) {
      rival.running = rival.running && std::ranges::min(rival.standing.rounds_ms) <= limit_ms;
    }
  }

  if (!entrants[0].standing.rounds_ms.empty()) comparison.ours = entrants[0].standing;
  for (const Entrant& rival : rivals) {
    if (!rival.standing.rounds_ms.empty()) comparison.peers.push_back(rival.standing);
  }
  std::ranges::stable_sort(comparison.peers, {}, [](const Standing& peer) { return peer.result.step_ms; });
  CheckLosses(comparison);
  return comparison;
}

std::optional<double> GeometricMean(std::span<const Comparison> comparisons) {
  double log_sum = 0;
  for (const Comparison& comparison : comparisons) {
    if (!comparison.speedup()) return std::nullopt;
    log_sum += std::log(*comparison.speedup());
  }
  return std::exp(log_sum / comparisons.size());
}

std::string SummaryTable(std::span<const Comparison> comparisons) {
  std::string table = absl::StrFormat("%-35s %19s %8s %15s %13s\n", "", "step ms", "", "first step s", "peak MiB");
  absl::StrAppendFormat(&table, "%-10s %-24s %9s %9s %8s %7s %7s %6s %6s\n", "workload", "best peer", "nnc", "peer",
                        "speedup", "nnc", "peer", "nnc", "peer");
  for (const Comparison& comparison : comparisons) {
    if (!comparison.speedup()) {
      absl::StrAppendFormat(&table, "%-10s %s failed\n", comparison.workload, comparison.ours ? "every peer" : "nnc");
      continue;
    }
    const Measurement& ours = comparison.ours->result;
    const Measurement& best = comparison.peers.front().result;
    absl::StrAppendFormat(&table, "%-10s %-24s %9.3f %9.3f %7.2fx %7.2f %7.2f %6d %6d%s\n", comparison.workload,
                          comparison.peers.front().name, ours.step_ms, best.step_ms, *comparison.speedup(),
                          ours.first_step_s, best.first_step_s, ours.peak_rss_mib, best.peak_rss_mib,
                          comparison.problems.empty() ? "" : "  (with problems)");
  }
  if (const auto mean = GeometricMean(comparisons)) {
    absl::StrAppendFormat(&table, "%-55s %7.2fx\n", "geometric mean", *mean);
  }
  return table;
}

std::string SummaryJson(std::span<const Comparison> comparisons) {
  std::string lines;
  const auto print = [&](const Json& json) {
    // A problem may quote any bytes that a peer printed.
    absl::StrAppend(&lines, json.dump(-1, ' ', false, Json::error_handler_t::replace), "\n");
  };
  for (const Comparison& comparison : comparisons) {
    Json peers = Json::array();
    for (const Standing& peer : comparison.peers) peers.push_back(ToJson(peer));
    print({{"workload", comparison.workload},
           {"speedup", comparison.speedup()},
           {"nnc", comparison.ours ? ToJson(*comparison.ours) : Json()},
           {"peers", peers},
           {"problems", comparison.problems}});
  }
  print({{"geometric_mean", GeometricMean(comparisons)}});
  return lines;
}

}  // namespace nnc::bench
