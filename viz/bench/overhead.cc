// What the probe and the guard add to a step. Watched steps take turns with unobserved steps of the same model, so that
// the machine's drift falls on both alike.

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "models/optim/adam.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/observer.h"
#include "nnc/ops/loss.h"
#include "tools/bench/measurement.h"
#include "tools/bench/workloads.h"
#include "viz/bench/bench.h"
#include "viz/probe/probe.h"
#include "viz/record/socket.h"

namespace nnc::bench {
namespace {

// A sampled step is compared with the unsampled among this many on each side.
constexpr int kNeighbours = 2;

class Trainer {
 public:
  explicit Trainer(const Workload& workload) : batch_(workload.input, Device::Cpu()), model_(workload.make()) {}

  // These return its seconds.
  double Step() {
    const NumberSteps numbered(steps_++);
    return Time(watched_);
  }
  double UnobservedStep() {
    const Unobserved unobserved;
    return Time(unobserved_);
  }
  int64_t steps() const { return steps_; }

 private:
  using Function = Compiled<std::function<void()>>;

  static double Time(Function& step) {
    const Clock::time_point start = Clock::now();
    step();
    return SecondsSince(start);
  }
  void Train() { optimizer_.Minimize(CrossEntropy(model_(batch_.x), batch_.y)); }

  RandomBatch batch_;
  Module model_;
  AdamW optimizer_{model_, {.lr = 1e-5}};
  Function watched_{[this] { Train(); }, {}};
  Function unobserved_{[this] { Train(); }, {}};
  int64_t steps_ = 0;
};

// Decodes all that a run sends, on a thread of its own.
class Viewer {
 public:
  explicit Viewer(const Probe& probe)
      : connection_(probe.socket()), thread_([this](const std::stop_token& stop) { Read(stop); }) {
    NNC_CHECK(probe.WaitForViewer(std::chrono::minutes(1)));
  }

  void Send(const record::Watch& watch) {
    const std::scoped_lock lock(mutex_);
    histograms_.clear();
    connection_.Send(watch);
  }
  bool was_sampled(int64_t step) {
    const std::scoped_lock lock(mutex_);
    return sampled_.contains(step);
  }
  std::optional<record::Program> program() {
    const std::scoped_lock lock(mutex_);
    return program_;
  }
  // Of the first since the last Send.
  std::optional<Clock::time_point> ArrivalOfHistogram(int value) {
    const std::scoped_lock lock(mutex_);
    return histograms_.contains(value) ? std::optional(histograms_.at(value)) : std::nullopt;
  }

 private:
  void Read(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pollfd readable = {connection_.descriptor(), POLLIN};
      poll(&readable, 1, 100);
      const std::scoped_lock lock(mutex_);
      while (const std::optional<record::Record> record = connection_.ReceiveRecord()) Note(*record);
    }
  }

  void Note(const record::Record& record) {
    if (const auto* program = std::get_if<record::Program>(&record)) program_ = *program;
    if (const auto* timeline = std::get_if<record::Timeline>(&record)) sampled_.insert(timeline->step);
    const auto* samples = std::get_if<record::Samples>(&record);
    if (samples == nullptr) return;
    sampled_.insert(samples->step);
    for (const record::Sample& sample : samples->samples) {
      if (!sample.histogram.empty()) histograms_.try_emplace(sample.value, Clock::now());
    }
  }

  std::mutex mutex_;
  record::Connection connection_;
  std::optional<record::Program> program_;
  std::set<int64_t> sampled_;
  std::map<int, Clock::time_point> histograms_;
  std::jthread thread_;
};

// For a cost that every step has: the median over pairs of steps, in alternating order.
double SteadyOverhead(Trainer& trainer, double seconds) {
  for (int i = 0; i < 3; ++i) trainer.Step(), trainer.UnobservedStep();
  std::vector<double> ratios;
  const Clock::time_point start = Clock::now();
  do {
    const double before = ratios.size() % 2 == 0 ? trainer.UnobservedStep() : 0;
    const double watched = trainer.Step();
    ratios.push_back(watched / (before > 0 ? before : trainer.UnobservedStep()));
  } while (SecondsSince(start) < seconds);
  return Median(ratios) - 1;
}

// A median would hide the few steps that are sampled. This is the time that they take beyond their unsampled
// neighbours', as a share of the whole.
double SamplingOverhead(Trainer& trainer, Viewer& viewer, double seconds) {
  const int64_t first = trainer.steps();
  std::vector<double> times;
  for (const Clock::time_point start = Clock::now(); times.empty() || SecondsSince(start) < seconds;) {
    times.push_back(trainer.Step());
  }
  for (int i = 0; i < kNeighbours; ++i) trainer.Step();  // The last records arrive.
  double excess = 0;
  double usual = 0;
  for (int i = 0; i < std::ssize(times); ++i) {
    std::vector<double> near;
    for (int j = std::max(0, i - kNeighbours); j <= i + kNeighbours && j < std::ssize(times); ++j) {
      if (!viewer.was_sampled(first + j)) near.push_back(times[j]);
    }
    const double own = viewer.was_sampled(first + i) && !near.empty() ? Median(near) : times[i];
    excess += times[i] - own;
    usual += own;
  }
  return excess / usual;
}

// The longest wait for the histogram of a value, fused away or not, less two steps.
double SlowestClick(Trainer& trainer, Viewer& viewer, int clicks) {
  while (!viewer.program()) trainer.Step();
  const record::Graph graph = viewer.program()->graph;
  const record::Paths paths(graph);
  std::mt19937 random(1);
  double slowest = 0;
  while (clicks > 0) {
    const int value = graph.ops[random() % graph.ops.size()].first_result;
    if (graph.values[value].layout.count() == 0) continue;
    --clicks;
    const double step = Median({trainer.Step(), trainer.Step(), trainer.Step()});
    const Clock::time_point start = Clock::now();
    viewer.Send({.paths = {paths.values[value]}});
    while (!viewer.ArrivalOfHistogram(value)) {
      if (SecondsSince(start) > 60) Fail("no statistics came for " + paths.values[value]);
      trainer.Step();
    }
    slowest =
        std::max(slowest, std::chrono::duration<double>(*viewer.ArrivalOfHistogram(value) - start).count() - 2 * step);
    viewer.Send({});
  }
  return slowest;
}

}  // namespace

std::vector<Target> MeasureOverhead(const ViewerBench& bench) {
  Target attachable = {"overhead: attachable", "%", 0.5};
  Target guarded = {"overhead: NaN guard", "%", 2};
  Target attached = {"overhead: attached with defaults", "%", 3};
  Target every_step = {"overhead: every stored value at every step", "%", 15};
  Target click = {"click to statistics, beyond two steps", "ms", 100};
  const double seconds = bench.quick ? 0.01 : 12;
  for (const Workload& workload : Workloads()) {
    // The others' steps take under 10 ms.
    if (bench.quick ? workload.name != "mlp-small" : workload.name != "mlp-wide" && workload.name != "resnet20")
      continue;
    const auto add = [&](Target& target, double figure) {
      target.measured = std::max(target.measured.value_or(figure), figure);
      absl::StrAppendFormat(&target.note, "%s%s %.2f", target.note.empty() ? "" : ", ", workload.name, figure);
    };
    Trainer trainer(workload);
    {
      const NanGuard guard({.folder = {}});
      add(guarded, 100 * SteadyOverhead(trainer, seconds));
    }
    const Probe probe({.socket = bench.folder / "overhead.sock", .guard = std::nullopt});
    add(attachable, 100 * SteadyOverhead(trainer, seconds));
    Viewer viewer(probe);
    // The first seconds are sampled densely, so that a viewer soon has something to show.
    SamplingOverhead(trainer, viewer, seconds / 2);
    const double sampling = SamplingOverhead(trainer, viewer, 2 * seconds);
    add(attached, 100 * (sampling + SteadyOverhead(trainer, seconds)));
    add(click, 1000 * SlowestClick(trainer, viewer, bench.quick ? 2 : 20));
    viewer.Send({.every_step = true});
    add(every_step, 100 * SteadyOverhead(trainer, seconds / 2));
  }
  return {attachable, guarded, attached, every_step, click};
}

}  // namespace nnc::bench
