#include "viz/guard/guard.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/host_pool.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/observer.h"
#include "viz/guard/check.h"
#include "viz/guard/failure_file.h"
#include "viz/guard/statistics.h"
#include "viz/record/describe.h"

namespace nnc {
namespace guard {
namespace {

// A program that catches the error and goes on must not fill the disk.
constexpr int kMaxFiles = 3;

// What it takes to diagnose a step.
struct Evidence {
  const symbolic::Graph& graph;
  const StepNotes* notes;
  const runtime::Plan* plan;
  int64_t step;
  KnownValues known;
  bool has_updated = false;
};

Evidence EvidenceOf(const ObservedStep& step) {
  // Without a plan a step also has some results, but a replay would not.
  const auto known = [&step](int value) { return step.graph->values[value].is_input() ? step.Peek(value) : Tensor(); };
  return {*step.graph, step.notes, step.plan.get(), step.number, known, step.has_updated};
}

// Eager writes have already happened. A running mean that stayed NaN would spoil all later inference, and no check
// would see it.
void RestoreSpoiledState(const ObservedStep& step) {
  if (step.plan != nullptr) return;
  for (const symbolic::Update& update : step.graph->updates) {
    const Tensor now = step.Follow(update.input);
    const Tensor before = step.Peek(update.input);
    if (!now.defined() || !before.defined()) continue;
    if (!StatisticsOf(now).is_finite() && StatisticsOf(before).is_finite()) now.CopyFrom(before);
  }
}

// A GPU runs behind the host, and reports a failed check at a later wait. Nothing commits in between, so the state is
// still as the failed step found it, and only its batch and its numbers need keeping.
class StepsInFlight {
 public:
  // Before the step runs.
  void Add(const ObservedStep& step, int64_t first_serial, int64_t last_serial) {
    if (size_ == kMaxSteps || bytes_ > kMaxBytes) {
      BackendOf(step.graph->device).Wait();
      Clear();
    }
    const auto same_plan = std::ranges::find_if(
        steps_, [&](const Step& other) { return other.program != nullptr && other.program->plan == step.plan; });
    Step& kept = steps_[size_++];
    kept.program =
        same_plan != steps_.end() ? same_plan->program : std::make_shared<Program>(*step.graph, *step.notes, step.plan);
    kept.serials = {first_serial, last_serial};
    kept.number = step.number;
    kept.operands.assign(step.graph->values.size(), {});
    for (const symbolic::Update& update : step.graph->updates)
      kept.operands[update.input].tensor = step.Follow(update.input);
    for (int id = 0; id < std::ssize(kept.operands); ++id) {
      const symbolic::Value& value = step.graph->values[id];
      Step::Operand& operand = kept.operands[id];
      operand.number = value.number;
      if (!value.is_input() || operand.tensor.defined()) continue;
      const bool is_parameter = value.kind == symbolic::Value::Kind::kParameter;
      operand.tensor = is_parameter ? step.Follow(id) : step.Peek(id);
      bytes_ += is_parameter ? 0 : value.layout.count() * SizeOf(value.dtype);
    }
  }

  bool Visit(int64_t serial, const std::function<void(const Evidence&)>& visit) {
    for (const Step& step : std::span(steps_).first(size_)) {
      if (serial < step.serials.first || serial > step.serials.second) continue;
      symbolic::Graph graph = step.program->graph;
      for (size_t id = 0; id < graph.values.size(); ++id) graph.values[id].number = step.operands[id].number;
      visit({graph, &step.program->notes, step.program->plan.get(), step.number,
             [&](int value) { return BeforeOpenCall(step.operands[value].tensor); }});
      return true;
    }
    return false;
  }

  void Clear() {
    for (Step& step : steps_) step.operands.clear();
    size_ = 0;
    bytes_ = 0;
  }

 private:
  static constexpr size_t kMaxSteps = 32;
  static constexpr int64_t kMaxBytes = int64_t{256} << 20;

  struct Program {
    symbolic::Graph graph;
    StepNotes notes;
    std::shared_ptr<const runtime::Plan> plan;
  };
  struct Step {
    struct Operand {
      Tensor tensor;
      Number number;
    };

    std::shared_ptr<const Program> program;
    std::pair<int64_t, int64_t> serials;
    int64_t number = 0;
    std::vector<Operand> operands;  // By value.
  };

  std::array<Step, kMaxSteps> steps_;
  size_t size_ = 0;
  int64_t bytes_ = 0;
};

StepsInFlight& OwnStepsInFlight() {
  thread_local StepsInFlight steps;
  return steps;
}

// This thread's checks are numbered from 1. Those after `shown_serial` belong to the step that is open.
constinit thread_local int64_t last_serial = 0;
constinit thread_local int64_t shown_serial = 0;
constinit thread_local int allowances = 0;

// The one observer that stands for all guards.
class Guards final : public Observer {
 public:
  static Guards& Get() {
    static absl::NoDestructor<Guards> guards;
    return *guards;
  }

  void Add(const GuardOptions& options) {
    const std::scoped_lock changing(changing_);
    {
      const std::scoped_lock lock(mutex_);
      options_.push_back(&options);
      every_op_ = options.every_op;
      files_ = 0;
    }
    if (options_.size() > 1) return;
    runtime::SetFaultExplainer(Explain);
    AddObserver(*this);
  }

  void Remove(const GuardOptions& options) {
    const std::scoped_lock changing(changing_);
    if (options_.size() == 1) RemoveObserver(*this);
    const std::scoped_lock lock(mutex_);
    std::erase(options_, &options);
    every_op_ = !options_.empty() && options_.back()->every_op;
  }

  void SetListener(std::function<void(const Failure&)> listener) {
    const std::scoped_lock lock(mutex_);
    listener_ = std::move(listener);
  }

  Tensor OnGradients(const Tensor& output, std::span<const Tensor> gradients) override {
    if (allowances > 0) return {};
    const Scope scope("guard");
    PooledVector<Tensor> checked;
    checked.reserve(gradients.size() + 1);
    if (output.count() == 1) checked.push_back(output);
    checked.insert(checked.end(), gradients.begin(), gradients.end());
    // Eager code may spread its parameters over devices.
    Tensor result;
    for (auto begin = checked.begin(); begin != checked.end();) {
      const Device device = begin->device();
      const auto end = std::find_if(begin, checked.end(), [&](const Tensor& t) { return t.device() != device; });
      result = CheckFinite({begin, end}, ++last_serial);
      if (!IsTracing()) BackendOf(device).Wait();
      begin = end;
    }
    return result;
  }

  void OnStep(const ObservedStep& step, const RunStep& run) override {
    const absl::Cleanup close = [] { shown_serial = last_serial; };
    if (!step.trains || allowances > 0) return run(nullptr);
    const Device device = step.graph->device;
    const bool runs_behind = !device.is_host() && step.plan != nullptr && !every_op_;
    if (runs_behind) {
      OwnStepsInFlight().Add(step, shown_serial + 1, last_serial);
      return run(nullptr);
    }
    BackendOf(device).Wait();
    if (every_op_) CheckEveryOp(step);
    run(nullptr);
  }

 private:
  void CheckEveryOp(const ObservedStep& step) {
    const Evidence evidence = EvidenceOf(step);
    std::optional<Finding> finding;
    try {
      finding = Diagnose(evidence.graph, evidence.known);
    } catch (const Error& error) {
      if (has_warned_.exchange(true)) return;
      std::fprintf(stderr, "nnc: the guard checks only the loss and the gradients of some steps: %s\n", error.what());
    }
    if (!finding) return;
    RestoreSpoiledState(step);
    Throw(evidence, std::move(finding));
  }

  static void Explain(const runtime::Origin& origin, const kernel::Fault& fault) {
    if (origin.op != kCheckName) return;
    const auto diagnose = [](const Evidence& evidence) { Get().DiagnoseAndThrow(evidence); };
    {
      const absl::Cleanup forget = [] { OwnStepsInFlight().Clear(); };
      OwnStepsInFlight().Visit(fault.index, diagnose);
    }
    if (fault.index > shown_serial) {
      VisitOpenStep([&](const ObservedStep& step) {
        RestoreSpoiledState(step);
        diagnose(EvidenceOf(step));
      });
    }
    ThrowUnlocated("the step is no longer at hand", origin.provenance.where);
  }

  [[noreturn]] static void ThrowUnlocated(std::string_view reason, Location where) {
    Failure failure;
    failure.problem.message =
        absl::StrCat("the loss or a gradient is not finite; where that began is unknown: ", reason);
    const std::string message = failure.problem.message;
    throw NotFinite(message, where, std::make_shared<Failure>(std::move(failure)));
  }

  [[noreturn]] void DiagnoseAndThrow(const Evidence& evidence) {
    std::optional<Finding> finding;
    try {
      finding = Diagnose(evidence.graph, evidence.known);
    } catch (const Error& error) {
      ThrowUnlocated(error.cause(), CurrentProvenance().where);
    }
    Throw(evidence, std::move(finding));
  }

  [[noreturn]] void Throw(const Evidence& evidence, std::optional<Finding> finding) {
    const auto failure = std::make_shared<Failure>(
        FailureOf(record::Describe(evidence.graph, evidence.notes, evidence.plan), evidence.step, std::move(finding)));
    const record::Problem& problem = failure->problem;
    std::string message = absl::StrCat(
        "step ", problem.step, ": ", problem.message,
        evidence.has_updated ? ". The program had already updated its weights." : ". The step changed no weight.");

    const std::scoped_lock lock(mutex_);
    if (!options_.empty() && !options_.back()->folder.empty() && files_++ < kMaxFiles) {
      try {
        SaveFailure(options_.back()->folder, evidence.graph, evidence.known, *failure);
        absl::StrAppend(&message, " `nnc-view` opens it, and `nnc-view replay` repeats it: ", problem.failure_file);
      } catch (const std::exception& error) {
        absl::StrAppend(&message, " No failure file could be written: ", error.what());
      }
    }
    if (listener_) listener_(*failure);
    const bool has_op = problem.op != record::kNone;
    throw NotFinite(message, has_op ? evidence.graph.nodes[problem.op].provenance.where : Location(), failure);
  }

  // Removing the observer waits for threads that may need `mutex_`.
  std::mutex changing_;
  std::mutex mutex_;
  std::vector<const GuardOptions*> options_;
  std::function<void(const Failure&)> listener_;
  std::atomic<bool> every_op_ = false;
  std::atomic<bool> has_warned_ = false;
  int files_ = 0;
};

}  // namespace

void SetFailureListener(std::function<void(const Failure&)> listener) {
  Guards::Get().SetListener(std::move(listener));
}

}  // namespace guard

NanGuard::NanGuard(GuardOptions options) : options_(std::move(options)) { guard::Guards::Get().Add(options_); }
NanGuard::~NanGuard() { guard::Guards::Get().Remove(options_); }

AllowNotFinite::AllowNotFinite() { ++guard::allowances; }
AllowNotFinite::~AllowNotFinite() { --guard::allowances; }

}  // namespace nnc
