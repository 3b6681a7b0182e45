// One timed run of a training step, by the same method and with the same JSON fields as the peers' timing.py.

#ifndef TOOLS_BENCH_MEASUREMENT_H_
#define TOOLS_BENCH_MEASUREMENT_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nnc/core/device.h"

namespace nnc::bench {

struct Settings {
  std::string mode = "compile";  // Or "eager".
  std::string dtype = "f32";
  Device device;
  int threads = 1;
  double seconds = 3;
};

struct Measurement {
  std::string peer;  // What ran, as in "torch 2.14.0 eager" or "nnc compile".
  std::string workload;
  std::string dtype;
  std::string device;
  double step_ms = 0;  // The median.
  double first_step_s = 0;
  int64_t peak_rss_mib = 0;
  double first_loss = 0;
  // At the end of the warm-up, so after as many steps on every side. The last loss depends on speed.
  double warm_loss = 0;
  double last_loss = 0;
};

// `train` runs so many steps, waits for them and returns the last loss. The time of the first step and the peak memory
// mean something only in a process that has done nothing else.
Measurement Measure(const std::string& workload, const Settings& settings, const std::function<double(int)>& train);

// Sets this thread, and those that it starts later, to treat denormal floats as zero.
void FlushDenormals();

std::string ToJson(const Measurement& measurement);
// Reads the last JSON line of a program's output, or throws a std::runtime_error.
Measurement ParseMeasurement(std::string_view output);

std::string TableHeader();
std::string TableRow(std::string_view name, const Measurement& run);

double Median(std::vector<double> values);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_MEASUREMENT_H_
