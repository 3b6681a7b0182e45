#include "tools/bench/measurement.h"

#include <pmmintrin.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ranges>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "nnc/core/error.h"

namespace nnc::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, peer, workload, dtype, device, step_ms, first_step_s, peak_rss_mib,
                                   first_loss, warm_loss, last_loss)

namespace {

constexpr int kWarmUpSteps = 3;
constexpr int kMinSamples = 5;

double Round(double value, int decimals) { return std::round(value * std::pow(10, decimals)) / std::pow(10, decimals); }

}  // namespace

Measurement Measure(const std::string& workload, const Settings& settings, const std::function<double(int)>& train) {
  const auto timed = [&](int steps, double& loss) {
    const auto start = std::chrono::steady_clock::now();
    loss = train(steps);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / steps;
  };
  const int burst = settings.device.is_host() ? 1 : 10;  // Lets a GPU queue steps between waits.

  Measurement result{"nnc " + settings.mode, workload, settings.dtype, ToString(settings.device)};
  result.first_step_s = Round(timed(1, result.first_loss), 3);
  timed(kWarmUpSteps, result.warm_loss);
  std::vector<double> times;
  double elapsed = 0;
  while (times.size() < kMinSamples || elapsed < settings.seconds) {
    elapsed += burst * times.emplace_back(timed(burst, result.last_loss));
  }
  result.step_ms = Round(Median(std::move(times)) * 1e3, 4);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  result.peak_rss_mib = usage.ru_maxrss / 1024;
  if (!std::isfinite(result.last_loss)) {
    throw std::runtime_error(
        absl::StrCat(workload, ": the loss went from ", result.first_loss, " to ", result.last_loss));
  }
  return result;
}

void FlushDenormals() { _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }

std::string ToJson(const Measurement& measurement) { return nlohmann::ordered_json(measurement).dump(); }

Measurement ParseMeasurement(std::string_view output) {
  const std::vector<std::string_view> lines = absl::StrSplit(output, '\n');
  for (const std::string_view line : lines | std::views::reverse) {
    if (!line.starts_with('{')) continue;
    try {
      return nlohmann::ordered_json::parse(line).get<Measurement>();
    } catch (const nlohmann::json::exception& error) {
      throw std::runtime_error(absl::StrCat("cannot read the measurement ", line, ": ", error.what()));
    }
  }
  throw std::runtime_error(absl::StrCat("no measurement in the output: ", output));
}

std::string TableHeader() {
  return absl::StrFormat("%-10s %-24s %9s %13s %9s %11s %10s", "workload", "run", "step ms", "first step s", "peak MiB",
                         "first loss", "last loss");
}

std::string TableRow(std::string_view name, const Measurement& run) {
  return absl::StrFormat("%-10s %-24s %9.3f %13.3f %9d %11.3f %10.3g", run.workload, name, run.step_ms,
                         run.first_step_s, run.peak_rss_mib, run.first_loss, run.last_loss);
}

double Median(std::vector<double> values) {
  NNC_CHECK(!values.empty());
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace nnc::bench
