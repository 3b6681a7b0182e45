// A run, live or recorded: all that is known of it, by step.
//
//   const std::unique_ptr<Run> run = Run::Open(path);
//   run->Poll();  // Once a frame.
//   if (const auto found = run->SampleAt("block3/relu", cursor)) Show(found->sample.statistics, found->step);
//
// Each `...At(step)` gives the latest at or before that step, which says what step it is from, or null if there is
// none. A recording is read as it is needed, and recent answers are kept, so a panel may ask in every frame. A live
// run's older records are thinned out to bound its memory. If a run's step numbers go back, the steps that it then
// repeats replace the earlier ones. One thread at a time may use a Run.

#ifndef VIZ_ANALYSIS_RUN_H_
#define VIZ_ANALYSIS_RUN_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/record/records.h"

namespace nnc::analysis {

// A step cursor that follows the run.
inline constexpr int64_t kLatest = std::numeric_limits<int64_t>::max();

struct SampleOfStep {
  int64_t step = 0;
  record::Sample sample;
};

// Points for a plot. A NaN among the values is a gap, or a step whose value was not finite.
struct Series {
  std::vector<double> steps;
  std::vector<double> values;
};

class Run {
 public:
  enum class Kind : uint8_t { kLive, kRecording, kModel };
  // The records that come now and then.
  enum class Track : uint8_t { kTimeline, kSamples, kHealth, kElements };

  // A socket, a recording or a failure file; open.h also takes merged models. Throws Error. `on_news` is called on
  // another thread when Poll has something to take in.
  static std::unique_ptr<Run> Open(const std::filesystem::path& path, std::function<void()> on_news = nullptr);
  // Records that are at hand, in a stream's order.
  static std::unique_ptr<Run> Of(std::vector<record::Record> records, Kind kind = Kind::kRecording,
                                 std::filesystem::path path = {});
  ~Run();

  // Takes in what has arrived, without waiting. Returns whether there was anything.
  bool Poll();
  // Likewise, but waits for something, for at most this long.
  bool Wait(double seconds);
  // Changes whenever what is known does: a key for whatever is computed from it. The second counts one track alone.
  int64_t revision() const;
  int64_t revision(Track track) const;

  Kind kind() const;
  const std::filesystem::path& path() const;
  // A live run whose trainer is still there.
  bool connected() const;
  // For the user: why a live run broke off, or that a file is cut short or damaged. Usually empty.
  const std::string& warning() const;
  // A record was corrupt. In a large file that shows only once it has been needed.
  bool damaged() const;
  const record::RunInfo& info() const;
  const record::Status& status() const;
  // Does nothing unless connected, and never waits.
  void Send(record::Request request);

  // The steps that anything is known of. Both are 0 until has_steps().
  bool has_steps() const;
  int64_t first_step() const;
  int64_t last_step() const;
  // The steps that have such a record, ascending.
  std::vector<int64_t> StepsOf(Track track) const;
  // The nearest step before or after this one that has a record of any track, for scrubbing.
  std::optional<int64_t> SampledBefore(int64_t step) const;
  std::optional<int64_t> SampledAfter(int64_t step) const;

  // Null if that program has not arrived, or is long gone.
  std::shared_ptr<const Index> IndexOf(int program) const;
  // The program that ran at that step, or the first if none had run yet. Null only if there is no program.
  std::shared_ptr<const Index> IndexAt(int64_t step = kLatest) const;
  // The program that most of the last thousand steps ran: not that of an epoch's short last batch.
  std::shared_ptr<const Index> MainIndex() const;
  std::shared_ptr<const record::Explanation> ExplanationOf(int program) const;
  // Null until a WantSource has been answered.
  std::shared_ptr<const record::GeneratedSource> SourceOf(int program, int kernel) const;

  std::optional<record::Progress> ProgressAt(int64_t step = kLatest) const;
  std::optional<record::Progress> ProgressAfter(int64_t step) const;
  std::optional<record::Progress> FirstNotFiniteLoss() const;
  // With at most about this many points, which keep each stretch's lowest and highest value. Of a recording with more
  // than 131,072 steps, these three see that many, evenly spread.
  Series Loss(int max_points = 2000, int64_t first = 0, int64_t last = kLatest) const;
  Series StepSeconds(int max_points = 2000, int64_t first = 0, int64_t last = kLatest) const;

  std::shared_ptr<const record::Timeline> TimelineAt(int64_t step = kLatest) const;
  std::shared_ptr<const record::Health> HealthAt(int64_t step = kLatest) const;
  // All of one step's in one record, in ascending order of value.
  std::shared_ptr<const record::Samples> SamplesAt(int64_t step = kLatest) const;

  // These find a value by its path, in whichever program ran. They look back through a few hundred records at most.
  std::optional<SampleOfStep> SampleAt(std::string_view path, int64_t step = kLatest) const;
  std::optional<SampleOfStep> HistogramAt(std::string_view path, int64_t step = kLatest) const;
  // With a window, only one with the same axes that starts at the same element.
  std::shared_ptr<const record::Elements> ElementsAt(std::string_view path, int64_t step = kLatest,
                                                     const record::Window* window = nullptr) const;
  // The latest `count` up to that step, ascending.
  std::vector<SampleOfStep> History(std::string_view path, int64_t step = kLatest, int count = 64) const;

  // What the NaN guard found, in order. problems.h has these and more.
  const std::vector<record::Problem>& failures() const;

 private:
  class Impl;
  explicit Run(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_RUN_H_
