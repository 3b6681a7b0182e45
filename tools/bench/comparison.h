// Times nnc beside its peers. Runs alternate, so that a slow spell of the machine hits all sides alike.

#ifndef TOOLS_BENCH_COMPARISON_H_
#define TOOLS_BENCH_COMPARISON_H_

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/bench/contenders.h"
#include "tools/bench/measurement.h"

namespace nnc::bench {

// A contender's rounds on one workload.
struct Standing {
  std::string name;
  // Those of the first round, which compiles from a cold cache, with the median of all rounds as step_ms.
  Measurement result;
  std::vector<double> rounds_ms;
};

struct Comparison {
  // The best peer's time over nnc's. Nothing if nnc or every peer has failed.
  std::optional<double> speedup() const;

  std::string workload;
  std::optional<Standing> ours;
  std::vector<Standing> peers;  // Fastest first.
  // Runs that failed, and losses that do not fall alike. With any, the comparison cannot be trusted.
  std::vector<std::string> problems;
};

// A peer leaves once even its best round is clearly behind another's median. `on_run` sees each measurement.
Comparison Compare(const std::string& workload, const Contender& ours, std::span<const Contender> peers, int rounds,
                   const std::function<void(const std::string& name, const Measurement&)>& on_run);

// Nothing unless every workload has a speedup.
std::optional<double> GeometricMean(std::span<const Comparison> comparisons);

// A row for each workload with nnc beside the best peer, then the geometric mean.
std::string SummaryTable(std::span<const Comparison> comparisons);
// A line for each workload with every standing, then one with the geometric mean.
std::string SummaryJson(std::span<const Comparison> comparisons);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_COMPARISON_H_
