// Makes the records of one sampled step.

#ifndef VIZ_PROBE_INSPECTION_H_
#define VIZ_PROBE_INSPECTION_H_

#include <chrono>
#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nnc/dynamic/observer.h"
#include "viz/probe/orders.h"
#include "viz/probe/program.h"
#include "viz/probe/reader.h"
#include "viz/record/records.h"

namespace nnc::probe {

struct Questions {
  enum class Survey : uint8_t { kNothing, kStoredValues, kAllValues };

  bool any() const { return timeline || health || survey != Survey::kNothing || watches != nullptr; }

  bool timeline = false;
  bool health = false;
  Survey survey = Survey::kNothing;
  const Watches* watches = nullptr;
};

struct Answer {
  record::Record record;
  int viewer = kEveryone;
};

// Make one, run the step with its tap, and take its answers. Nothing that goes wrong in it reaches the step.
class Inspection final : public runtime::Tap {
 public:
  using Clock = ObservedStep::Clock;

  // `recorded` is when the step was ready to run. If it `stands_still`, the answers are complete at once.
  Inspection(const ObservedStep& step, int64_t number, const Program& program, const Questions& questions,
             Clock::time_point recorded, bool stands_still);

  // Call it just before the step runs. Null if none is needed.
  runtime::Tap* tap();
  // Fails if any reading has failed.
  std::vector<Answer> TakeAnswers();
  // That it has added to the step while that ran.
  Clock::duration time_in_tap() const { return time_in_tap_; }

  void BeforeStep(const runtime::Plan& plan, int kernel, const runtime::Bindings& bindings) override;
  void AfterStep(const runtime::Plan& plan, int kernel, const runtime::Bindings& bindings) override;

 private:
  // What is to be found out about one value.
  struct Subject {
    bool is_sampled = false;
    bool is_watched = false;
    bool is_activation = false;
    int replaces_parameter = -1;
    std::vector<std::pair<int, record::Window>> windows;  // By viewer.

    std::optional<record::Statistics> statistics;
    std::optional<double> change_rms;
  };

  void AskForSurvey();
  void AskForHealth();
  void AskForWatches();
  void Read(int moment, const runtime::Bindings* bindings);
  void Look(int value, const Tensor& tensor, record::Origin origin, const Tensor& before);
  void AddParameters();
  void AddEagerSpans();
  record::Timeline::Span SpanOf(Clock::time_point start, Clock::time_point end) const;

  const ObservedStep& step_;
  const Program& program_;
  Questions questions_;
  bool follows_plan_;
  std::optional<Reader> reader_;
  std::map<int, Subject> subjects_;
  std::map<int, int> gradient_of_;
  std::exception_ptr error_;

  Clock::time_point recorded_;
  Clock::time_point launched_;
  Clock::time_point kernel_start_;
  Clock::duration time_in_tap_{};

  record::Timeline timeline_;
  record::Samples samples_;
  record::Health health_;
  std::vector<Answer> answers_;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_INSPECTION_H_
