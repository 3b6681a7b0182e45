// What a run tells its viewers, and what they may ask of it. A socket and a recording carry the same records.
//
// A stream starts with a RunInfo. A Program comes before the first record that names it. Any other record may be
// missing.

#ifndef VIZ_RECORD_RECORDS_H_
#define VIZ_RECORD_RECORDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "viz/record/program.h"

namespace nnc::record {

struct RunInfo {
  std::string name;
  std::string device;
  int64_t process = 0;
  int64_t started = 0;  // Seconds since 1970.
  int threads = 1;
  std::string directory;  // Where the program ran, for paths that are relative.
};

struct Status {
  enum class State : uint8_t { kRunning, kPaused, kFinished, kFailed, kStopped };

  bool is_final() const { return state != State::kRunning && state != State::kPaused; }

  State state = State::kRunning;
  int64_t step = 0;     // The next to run.
  int64_t dropped = 0;  // Records, since the run began, for any viewer.
  int64_t thinned = 0;  // Records that this recording has left out, to stay within its size.
};

// One for each step, or about one a millisecond if steps are faster, and one for the last.
struct Progress {
  int64_t step = 0;
  int program = 0;
  double start = 0;  // Seconds since the probe began.
  double seconds = 0;
  std::optional<double> loss;
};

// How a program's plan came about. It takes another compilation, so it follows its program later.
struct Explanation {
  struct Stage {
    std::string pass;
    // As that pass leaves them.
    std::vector<Kernel> kernels;
    std::vector<Buffer> buffers;
  };

  int program = 0;
  std::vector<Stage> stages;
  std::vector<Receipt> refusals;      // Those of Fate::kApart.
  std::vector<std::string> listings;  // The IR of each of the plan's kernels.
};

struct GeneratedSource {
  int program = 0;
  int kernel = 0;
  std::string text;
};

// Of one sampled step.
struct Timeline {
  struct Span {
    enum class Lane : uint8_t { kHost, kStream };

    Lane lane = Lane::kStream;
    // What ran: a kernel of the plan; without a plan, a range of ops; or else what `label` says, such as "record".
    int kernel = kNone;
    int first_op = 0;
    int op_count = 0;
    std::string label;
    double start = 0;  // Seconds since the step began.
    double seconds = 0;
  };

  int64_t step = 0;
  int program = 0;
  std::vector<Span> spans;
};

struct Statistics {
  bool is_finite() const { return nans == 0 && infinities == 0; }

  int64_t count = 0;
  int64_t zeros = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  // Of the finite elements; 0 if there are none.
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;
};

enum class Origin : uint8_t {
  kStored,      // Read from the step's own memory.
  kRecomputed,  // Computed aside, because the step kept it nowhere.
};

struct Sample {
  int value = kNone;
  Origin origin = Origin::kStored;
  Statistics statistics;
  // Even bins from min to max. Only for watched values.
  std::vector<int64_t> histogram;
};

// A step may have several of these.
struct Samples {
  int64_t step = 0;
  int program = 0;
  std::vector<Sample> samples;
};

struct Health {
  struct Parameter {
    int value = kNone;
    double weight_rms = 0;
    std::optional<double> gradient_rms;  // None if it got no gradient.
    double update_rms = 0;
  };
  // An activation, such as a ReLU. A unit is a channel or a feature, and is dead if it is 0 for the whole batch.
  struct Activation {
    int value = kNone;
    int64_t units = 0;
    int64_t dead = 0;
  };

  int64_t step = 0;
  int program = 0;
  std::vector<Parameter> parameters;
  std::vector<Activation> activations;
};

// A rectangle of a value's elements.
struct Window {
  static constexpr int64_t kMaxElements = int64_t{1} << 20;

  friend bool operator==(const Window&, const Window&) = default;

  // kNone for a single row, column or plane. Three planes make a colour image.
  int row_axis = kNone;
  int column_axis = kNone;
  int plane_axis = kNone;
  Dims first;  // The index of its first element.
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t planes = 1;
};

struct Elements {
  int64_t step = 0;
  int program = 0;
  int value = kNone;
  Origin origin = Origin::kStored;
  Window window;  // What was asked for, cut to fit the value.
  // Planes of rows, in the value's dtype.
  std::string bytes;
};

// Where a NaN or an infinity began.
struct Problem {
  struct Operand {
    int value = kNone;
    Statistics statistics;
    std::optional<Number> element;  // That the bad element was computed from, if there is just one.
  };

  int64_t step = 0;
  int program = 0;
  // The first op with healthy operands and a bad result, or kNone if `value` was bad before the step began.
  int op = kNone;
  // kNone too if the failure did not repeat.
  int value = kNone;
  Dims index;  // Of its first bad element.
  Number element;
  Statistics statistics;
  std::vector<Operand> operands;
  // The bad values from `value` to the loss, or to the gradient or state that it spoiled.
  std::vector<int> path;
  std::string message;
  std::string failure_file;  // Empty if none was written.
};

// One of a failed step's inputs as it was before the step, or part of one. Only failure files have these.
struct InputBytes {
  int value = kNone;
  int64_t offset = 0;
  std::string bytes;
};

using Record = std::variant<RunInfo, Status, Program, Progress, Explanation, GeneratedSource, Timeline, Samples, Health,
                            Elements, Problem, InputBytes>;

// All that a viewer wants to see, in place of what it wanted before. It is sampled in the next step, or at once while
// the run is paused, and from then on as often as the probe's share of the time allows.
struct Watch {
  struct View {
    std::string path;
    Window window;
  };

  std::vector<std::string> paths;  // Values, for their statistics and histograms.
  std::vector<View> views;         // For their elements.
  // Statistics of every stored value, and of `paths`, at every step, whatever it costs.
  bool every_step = false;
};

enum class Control : uint8_t { kPause, kResume, kRunOneStep };

struct WantSource {
  int program = 0;
  int kernel = 0;
};

using Request = std::variant<Watch, Control, WantSource>;

}  // namespace nnc::record

#endif  // VIZ_RECORD_RECORDS_H_
