// The viewer's targets, each beside its measurement: what `nnc-view bench` prints. Each part has a file of its own.

#ifndef VIZ_BENCH_BENCH_H_
#define VIZ_BENCH_BENCH_H_

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace nnc::bench {

using Clock = std::chrono::steady_clock;

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Target {
  bool met() const { return measured && *measured <= limit; }

  std::string name;  // "search 100,000 ops".
  std::string unit;  // "ms", "%", "MB".
  double limit = 0;
  std::optional<double> measured;  // Nothing if it cannot be measured here.
  std::string note;                // On what it was measured, or why not.
};

struct ViewerBench {
  std::filesystem::path folder;  // Empty at first, and removed afterwards.
  // Small sizes and few repeats: shows in seconds that the benchmark works, and measures nothing of use.
  bool quick = false;
};

std::vector<Target> MeasureAnalysis(const ViewerBench& bench);
std::vector<Target> MeasureGraph(const ViewerBench& bench);
std::vector<Target> MeasureOverhead(const ViewerBench& bench);
std::vector<Target> MeasureBounds(const ViewerBench& bench);
std::vector<Target> MeasureWindow(const ViewerBench& bench);

}  // namespace nnc::bench

#endif  // VIZ_BENCH_BENCH_H_
