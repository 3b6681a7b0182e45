// The targets for opening and searching, without a window.

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "viz/analysis/learning.h"
#include "viz/analysis/memory.h"
#include "viz/analysis/problems.h"
#include "viz/analysis/search.h"
#include "viz/analysis/timing.h"
#include "viz/bench/bench.h"
#include "viz/bench/large_program.h"
#include "viz/record/labels.h"
#include "viz/record/recording.h"

namespace nnc::bench {
namespace {

using analysis::Run;

template <typename Work>
double Milliseconds(Work work) {
  const Clock::time_point start = Clock::now();
  work();
  return 1000 * SecondsSince(start);
}

double ResidentMegabytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE) / 1e6;
}

// Each step has its loss, and every eighth its times, its health and the statistics of every value.
int64_t WriteLongRun(const std::filesystem::path& file, int64_t bytes) {
  const record::Program program = LargeProgram(1000, /*nested=*/true);
  record::Timeline timeline;
  record::Samples samples;
  record::Health health;
  for (int op = 0; op < std::ssize(program.graph.ops); ++op) {
    timeline.spans.push_back({.first_op = op, .op_count = 1, .start = op * 1e-5, .seconds = 9e-6});
  }
  for (int id = 0; id < std::ssize(program.graph.values); ++id) {
    const record::Value& value = program.graph.values[id];
    samples.samples.push_back({.value = id, .statistics = {value.layout.count(), 0, 0, 0, -3.1, 2.9, 0.01, 0.99}});
    if (value.kind == record::Value::Kind::kParameter) health.parameters.push_back({id, 0.02, 1e-3, 1e-5});
  }
  record::RecordingWriter writer(file, {.max_bytes = record::kNoSizeLimit});
  writer.Append(record::RunInfo{.name = "long"});
  writer.Append(program);
  int64_t step = 0;
  for (; writer.bytes() < bytes; ++step) {
    writer.Append(record::Progress{step, 0, step * 0.01, 0.01, 1.0 / (step + 1)});
    if (step % 8 != 0) continue;
    timeline.step = samples.step = health.step = step;
    writer.Append(timeline);
    writer.Append(record::Encode(samples));
    writer.Append(health);
  }
  writer.Close();
  return step;
}

void MeasureLongRun(const ViewerBench& bench, std::vector<Target>& targets) {
  const std::filesystem::path file = bench.folder / "long.nncr";
  const int64_t steps = WriteLongRun(file, bench.quick ? 1 << 20 : 1 << 30);
  std::unique_ptr<Run> run;
  const double time = Milliseconds([&] {
    run = Run::Open(file);
    NNC_CHECK(!run->Loss().steps.empty() && analysis::ProfileTime(*run) && analysis::FindProblems(*run).empty());
    NNC_CHECK(!run->History(run->IndexAt()->path(analysis::Item::Value(1))).empty());
  });
  targets.push_back({"open a 1 GB recording", "ms", 2000, time,
                     absl::StrCat(record::FormatBytes(file_size(file)), " of ", steps,
                                  " steps, from the page cache, to the numbers of every panel")});
  constexpr int kScrubs = 2000;
  for (int i = 0; i < kScrubs; ++i) NNC_CHECK(run->SamplesAt(steps * i / kScrubs) != nullptr);
  targets.push_back({"open a 1 GB recording: resident", "MB", 500, ResidentMegabytes(),
                     "after scrubbing through it, without a window"});
  remove(file);
}

std::unique_ptr<Run> MeasureOpening(const ViewerBench& bench, int ops, Target target, std::vector<Target>& targets) {
  std::unique_ptr<Run> run;
  for (const bool nested : {false, true}) {
    const std::filesystem::path file = bench.folder / absl::StrCat(ops, nested ? "-nested" : "-flat", ".nncr");
    record::RecordingWriter writer(file);
    writer.Append(record::RunInfo{.name = "large"});
    writer.Append(record::Encode(LargeProgram(bench.quick ? ops / 100 : ops, nested)));
    writer.Close();
    run.reset();
    const double time = Milliseconds([&] {
      run = Run::Open(file);
      NNC_CHECK(analysis::MapMemory(*run->IndexAt()).lower_bound > 0);
    });
    target.measured = std::max(target.measured.value_or(0), time);
  }
  target.note = "read, indexed and mapped; the slower of flat and nested";
  targets.push_back(target);
  return run;
}

}  // namespace

std::vector<Target> MeasureAnalysis(const ViewerBench& bench) {
  std::vector<Target> targets;
  MeasureLongRun(bench, targets);
  MeasureOpening(bench, 10'000, {"open 10,000 ops", "ms", 1000}, targets);
  const std::unique_ptr<Run> run = MeasureOpening(bench, 100'000, {"open 100,000 ops", "ms", 3000}, targets);

  Target search = {"search 100,000 ops", "ms", 50, 0};
  for (const char* query : {"e", "matmul", "stage0 blk7 mlp", "sbam", "op:matmul file:stack.cc", "-is:nan in:mlp"}) {
    const double time = Milliseconds([&] { NNC_CHECK(analysis::Search(*run, analysis::kLatest, query).total > 0); });
    if (time < *search.measured) continue;
    search.measured = time;
    search.note = absl::StrCat("the slowest of six queries: ", query);
  }
  targets.push_back(search);
  return targets;
}

}  // namespace nnc::bench
