#include "nnc/dynamic/observer.h"

#include <algorithm>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/internal/observation.h"
#include "nnc/dynamic/internal/step_log.h"

namespace nnc {
namespace internal {
namespace {

using Clock = ObservedStep::Clock;

struct Registry {
  static Registry& Get() {
    static absl::NoDestructor<Registry> registry;
    return *registry;
  }

  std::shared_mutex mutex;
  std::vector<Observer*> observers;
};

constinit thread_local int64_t next_number = 0;
constinit thread_local int current_replica = 0;
constinit thread_local int numbering_depth = 0;

// What observers compute must not join the user's region, tape or step.
class Aside {
 public:
  Aside() : region_(std::exchange(current_region, nullptr)) {}
  ~Aside() { current_region = region_; }
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;

 private:
  Region* region_;
  Unobserved unobserved_;
  NoGrad no_grad_;
  SuspendTrace no_trace_;
};

class BothTaps final : public runtime::Tap {
 public:
  BothTaps(Tap* outer, Tap* inner) : outer_(outer), inner_(inner) {}

  Tap* get() { return outer_ == nullptr ? inner_ : inner_ == nullptr ? outer_ : this; }
  void BeforeStep(const runtime::Plan& plan, int step, const runtime::Bindings& bindings) override {
    for (Tap* tap : {outer_, inner_}) tap->BeforeStep(plan, step, bindings);
  }
  void AfterStep(const runtime::Plan& plan, int step, const runtime::Bindings& bindings) override {
    for (Tap* tap : {inner_, outer_}) tap->AfterStep(plan, step, bindings);
  }

 private:
  Tap* outer_;
  Tap* inner_;
};

class ThreadStep;
// Null until the thread needs one, and again once it has ended.
constinit thread_local ThreadStep* thread_step = nullptr;

// A thread's step. Node numbers count through the log and on into the call that is being recorded.
class ThreadStep final : public ObservedStep {
 public:
  static ThreadStep& Get() {
    thread_local ThreadStep step;
    return step;
  }
  ~ThreadStep() { thread_step = nullptr; }
  ThreadStep(const ThreadStep&) = delete;
  ThreadStep& operator=(const ThreadStep&) = delete;

  Tensor Peek(int value) const override {
    if (plan == nullptr) return log_.Peek(value);
    const symbolic::Graph& written = call_->graph();
    const auto show = [&](const Ref<Value>& held, int64_t offset) {
      return ShowAs(held, offset, written.values[value]);
    };
    if (!has_run_) {
      const Trace::Input* input = call_->InputAt(value);
      return input == nullptr ? Tensor() : show(input->value, input->offset);
    }
    const auto output = std::ranges::find(written.outputs, value);
    if (output != written.outputs.end()) return show(outputs_[output - written.outputs.begin()], 0);
    const auto update = std::ranges::find(written.updates, value, &symbolic::Update::value);
    return update == written.updates.end() ? Tensor() : show(call_->InputAt(update->input)->cell->value, 0);
  }

  Tensor Follow(int value) const override {
    if (plan == nullptr) return log_.Follow(value);
    const Trace::Input* input = call_->InputAt(value);
    return input == nullptr ? Tensor() : FollowAs(input->cell, input->offset, call_->graph().values[value]);
  }

  Tensor BeforeCall(const Tensor& follower) const {
    if (call_ == nullptr || has_run_ || !follower.defined()) return follower;
    const Cell* cell = View::Of(follower).variable->cell.get();
    for (const Trace::Input& input : call_->inputs()) {
      if (input.cell.get() != cell) continue;
      return ShowAs(input.value, follower.layout().offset, {.dtype = follower.dtype(), .layout = follower.layout()});
    }
    return follower;
  }

  void Abandon() {
    log_.Clear();
    notes_.loss = -1;
    notes_.gradients.clear();
    notes_.rules.clear();
    result_gradients_.clear();
    pieces_.clear();
    graph = nullptr;
    plan = nullptr;
    trains = has_updated = false;
  }

  void AbandonUnlessInCall() {
    if (call_ == nullptr) Abandon();
  }

  bool BeginCall(Trace& trace) {
    if (call_ != nullptr) return false;
    CloseEarlierStep();
    call_ = &trace;
    call_loss_ = -1;
    call_is_taped_ = call_has_backward_ = has_run_ = false;
    call_start_ = Clock::now();
    before_call_ = {notes_.gradients.size(), result_gradients_.size(), notes_.rules.size()};
    return true;
  }

  void RunCall(const Runner& runner, runtime::Tap* own_tap, absl::FunctionRef<void(runtime::Tap*)> run) {
    const symbolic::Graph& written = call_->graph();
    for (const int output : written.outputs) outputs_.emplace_back(call_->placeholder(output));
    const bool ends_step = HasGradients() && std::ranges::any_of(written.updates, [&](const symbolic::Update& update) {
                             return written.values[update.input].kind == symbolic::Value::Kind::kParameter;
                           });
    if (written.nodes.empty()) return run(own_tap);
    if (!log_.empty() && written.device != log_.graph().device) {
      Abandon();
      return run(own_tap);
    }
    trains |= ends_step;
    const auto run_alone = [&](runtime::Tap* tap) {
      run(BothTaps(tap, own_tap).get());
      has_run_ = true;
    };
    if (ends_step ? call_has_backward_ && !log_.Feeds(*call_) : log_.empty() && !trains && !call_is_taped_) {
      StandAlone(runner);
      return Finish(run_alone);
    }

    const bool may_be_inference = log_.empty() && !trains;
    JoinLog();
    const auto run_in_log = [&](runtime::Tap* /*tap*/) {
      log_.ReleaseWritten(*call_);
      run(own_tap);
      log_.NameResults(*call_, outputs_);
    };
    if (ends_step) return Finish(run_in_log);
    if (may_be_inference) {
      DeliverAlone(runner, run_alone);
      log_.NameResults(*call_, outputs_);
    } else {
      run_in_log(nullptr);
    }
    if (call_has_backward_) KeepLoss();
    pieces_.back().end = Clock::now();
  }

  void EndCall(bool succeeded) {
    call_ = nullptr;
    outputs_.clear();
    unused_.clear();
    if (!succeeded) Abandon();
  }

  // Returns the node's stamp, and whether it is an eager op in the log.
  std::pair<Stamp, bool> BeginOp(const command::OpDef& op, Views operands, const command::Attributes& attributes,
                                 Device device, bool is_taped, const Variable* target) {
    if (current_trace != nullptr || call_ != nullptr) {
      if (current_trace != call_) return {};
      call_is_taped_ |= is_taped;
      return {{log_.id(), NodeCount()}, false};
    }
    // Nothing marks the end of an update by hand, and an evaluation that follows must not pile up in its step.
    const bool may_be_over = HasGradients() ? log_.updates_parameter() && log_.Hoards() : !CurrentProvenance().backward;
    if (is_taped || may_be_over) CloseEarlierStep();
    const bool is_elsewhere = !log_.empty() && device != log_.graph().device;
    if (log_.is_full() || (is_taped && is_elsewhere)) Abandon();
    if (log_.empty() ? !is_taped && !CurrentProvenance().backward : is_elsewhere) return {};
    const Stamp stamp = {log_.id(), NodeCount()};
    log_.AddOp(op, operands, attributes, device, target);
    AddPiece(stamp.index, Clock::now());
    return {stamp, true};
  }

  void EndOp(std::span<const Ref<Value>> results) {
    pieces_.back().end = Clock::now();
    log_.NameResults(results);
  }

  void BeginRule(const TapeNode& node, std::span<const Tensor> upstreams) {
    if (!IsFollowed() || node.stamp.step != log_.id()) return;
    call_has_backward_ = call_ != nullptr;
    notes_.rules.push_back({node.stamp.index, NodeCount(), NodeCount()});
    for (int result = 0; result < std::ssize(upstreams); ++result) {
      if (!upstreams[result].defined()) continue;
      const Value& gradient = View::Of(upstreams[result]).value();
      // One that is broadcast has fewer elements than the result, and would mislead.
      if (gradient.layout.count() != upstreams[result].count()) continue;
      if (const int symbol = Find(gradient); symbol >= 0)
        result_gradients_.push_back({node.stamp.index, result, symbol});
    }
  }

  void EndRule(const TapeNode& node) {
    if (IsFollowed() && node.stamp.step == log_.id()) notes_.rules.back().end = NodeCount();
  }

  void ShowGradients(const Tensor& output, std::span<Variable* const> parameters, std::span<const Tensor> gradients) {
    if (!IsFollowed()) return;
    trains = true;
    call_has_backward_ = call_ != nullptr;
    NoteLoss(View::Of(output).value());
    for (size_t i = 0; i < parameters.size(); ++i) {
      const StepNotes::Gradient link = {FindParameter(*parameters[i]), Find(View::Of(gradients[i]).value())};
      if (link.value >= 0 && link.gradient >= 0) notes_.gradients.push_back(link);
    }

    const std::shared_lock lock(Registry::Get().mutex);
    try {
      for (Observer* observer : Registry::Get().observers) {
        Tensor unused = observer->OnGradients(output, gradients);
        if (call_ != nullptr) unused_.push_back(std::move(unused));
      }
    } catch (...) {
      AbandonUnlessInCall();
      throw;
    }
  }

  bool Visit(const std::function<void(const ObservedStep&)>& visit) {
    // Notes that a call is still adding to are not yet in the graph's terms.
    if (graph == nullptr || (call_ != nullptr && current_trace == call_)) return false;
    const Aside aside;
    Describe();
    visit(*this);
    return true;
  }

 private:
  struct ResultGradient {
    int node;
    int result;
    int gradient;
  };
  struct Counts {
    size_t gradients;
    size_t result_gradients;
    size_t rules;
  };

  ThreadStep() {
    notes = &notes_;
    thread_step = this;
  }

  // Whether the ops that are made now belong to the step.
  bool IsFollowed() const { return current_trace == call_; }
  bool HasGradients() const { return trains || !notes_.rules.empty(); }

  void CloseEarlierStep() {
    if (log_.empty()) return;
    if (HasGradients() && log_.updates_parameter()) {
      // The program has updated its parameters by hand.
      trains = has_updated = true;
      Finish([](runtime::Tap* /*tap*/) {});
    } else if (log_.is_full() || (!trains && TapeCounts().operations <= 0)) {
      // No gradient will come of it: it was an evaluation without NoGrad, say.
      Abandon();
    }
  }

  int NodeCount() const {
    return static_cast<int>(log_.graph().nodes.size() + (call_ != nullptr ? call_->graph().nodes.size() : 0));
  }
  int Find(const Value& value) const { return call_ != nullptr ? call_->Find(value) : log_.Find(value); }

  // A backward pass need not read a bias. An input that nothing reads costs a call nothing.
  int FindParameter(const Variable& parameter) {
    const Value& value = *parameter.cell->value;
    return call_ != nullptr && log_.Find(value) >= 0 ? call_->SymbolOf(parameter) : Find(value);
  }

  void NoteLoss(Value& loss) {
    if (loss.layout.count() != 1) return;
    const int symbol = call_ != nullptr && loss.state == Value::State::kTraced ? -1 : log_.Find(loss);
    if (symbol >= 0) {
      notes_.loss = symbol;
      log_.Keep(symbol, Ref(&loss));
    }
    call_loss_ = symbol < 0 && call_ != nullptr ? call_->Find(loss) : -1;
  }

  void KeepLoss() {
    const std::vector<int>& outputs = call_->graph().outputs;
    const auto output = std::ranges::find(outputs, call_loss_);
    if (output != outputs.end()) log_.Keep(notes_.loss, outputs_[output - outputs.begin()]);
  }

  void AddResultGradients() {
    for (const auto& [node, result, gradient] : result_gradients_) {
      notes_.gradients.push_back({graph->nodes[node].first_result + result, gradient});
    }
    result_gradients_.clear();
  }

  void AddPiece(int first_node, Clock::time_point now) {
    if (pieces_.empty()) start = now;
    pieces_.push_back({first_node, static_cast<int>(log_.graph().nodes.size()) - first_node, now, now});
    graph = &log_.graph();
  }

  // Makes the call the whole step, and forgets whatever came before it.
  void StandAlone(const Runner& runner) {
    const int earlier = static_cast<int>(log_.graph().nodes.size());
    const auto drop = [](auto& list, size_t count) { list.erase(list.begin(), list.begin() + count); };
    drop(notes_.gradients, before_call_.gradients);
    drop(result_gradients_, before_call_.result_gradients);
    drop(notes_.rules, before_call_.rules);
    std::erase_if(result_gradients_, [&](ResultGradient& link) { return (link.node -= earlier) < 0; });
    std::erase_if(notes_.rules, [&](StepNotes::Rule& rule) {
      rule = {rule.forward - earlier, rule.begin - earlier, rule.end - earlier};
      return rule.forward < 0;
    });
    notes_.loss = call_has_backward_ ? call_loss_ : -1;
    log_.Clear();
    pieces_.clear();
    graph = &call_->graph();
    plan = runner.shared_plan();
    start = call_start_;
  }

  void JoinLog() {
    const int first_node = static_cast<int>(log_.graph().nodes.size());
    const std::span<const int> in_log = log_.AddCall(*call_);
    AddPiece(first_node, call_start_);
    for (StepNotes::Gradient& link : std::span(notes_.gradients).subspan(before_call_.gradients)) {
      link = {in_log[link.value], in_log[link.gradient]};
    }
    for (ResultGradient& link : std::span(result_gradients_).subspan(before_call_.result_gradients)) {
      link.gradient = in_log[link.gradient];
    }
    if (call_has_backward_ && call_loss_ >= 0) notes_.loss = in_log[call_loss_];
  }

  void Describe() {
    if (notes == &notes_) AddResultGradients();
    const bool has_open_piece = plan == nullptr && call_ != nullptr && !pieces_.empty();
    pieces = plan != nullptr ? std::span<const Piece>() : std::span(pieces_).first(pieces_.size() - has_open_piece);
    number = next_number;
    replica = current_replica;
  }

  void Deliver(absl::FunctionRef<void(runtime::Tap*)> run) {
    const Aside aside;
    const std::shared_lock lock(Registry::Get().mutex);
    Describe();
    DeliverTo(Registry::Get().observers, nullptr, run);
  }

  // Shows the call by itself, and leaves the log open.
  void DeliverAlone(const Runner& runner, absl::FunctionRef<void(runtime::Tap*)> run) {
    const StepNotes none;
    const absl::Cleanup restore = [&] {
      graph = &log_.graph();
      notes = &notes_;
      plan = nullptr;
    };
    graph = &call_->graph();
    notes = &none;
    plan = runner.shared_plan();
    Deliver(run);
  }

  void DeliverTo(std::span<Observer* const> observers, runtime::Tap* tap, absl::FunctionRef<void(runtime::Tap*)> run) {
    if (observers.empty()) return run(tap);
    const auto go_on = [&](runtime::Tap* own) {
      BothTaps both(tap, own);
      DeliverTo(observers.first(observers.size() - 1), both.get(), run);
    };
    observers.back()->OnStep(*this, std::cref(go_on));
  }

  void Finish(absl::FunctionRef<void(runtime::Tap*)> run) {
    const absl::Cleanup end = [&] { Abandon(); };
    Deliver(run);
    next_number += trains ? 1 : 0;
  }

  StepLog log_;
  StepNotes notes_;
  std::vector<ResultGradient> result_gradients_;
  std::vector<Piece> pieces_;

  Trace* call_ = nullptr;
  Clock::time_point call_start_;
  Counts before_call_ = {};
  int call_loss_ = -1;
  bool call_is_taped_ = false;
  bool call_has_backward_ = false;
  bool has_run_ = false;
  std::vector<Ref<Value>> outputs_;
  std::vector<Tensor> unused_;
};

}  // namespace

bool BeginCall(Trace& trace) { return ThreadStep::Get().BeginCall(trace); }
void RunCall(const Runner& runner, runtime::Tap* own_tap, absl::FunctionRef<void(runtime::Tap*)> run) {
  ThreadStep::Get().RunCall(runner, own_tap, run);
}
void EndCall(bool succeeded) { ThreadStep::Get().EndCall(succeeded); }

void ObservedOp::Begin(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
                       bool is_taped, const Variable* target) {
  std::tie(stamp_, is_pending_) = ThreadStep::Get().BeginOp(op, operands, attributes, device, is_taped, target);
}

void ObservedOp::End(std::span<const Ref<Value>> results) {
  is_pending_ = false;
  ThreadStep::Get().EndOp(results);
}

void ObservedOp::Abandon() { ThreadStep::Get().Abandon(); }

void BeginRule(const TapeNode& node, std::span<const Tensor> upstreams) {
  ThreadStep::Get().BeginRule(node, upstreams);
}
void EndRule(const TapeNode& node) { ThreadStep::Get().EndRule(node); }

void ShowGradients(const Tensor& output, std::span<Variable* const> parameters, std::span<const Tensor> gradients) {
  ThreadStep::Get().ShowGradients(output, parameters, gradients);
}

}  // namespace internal

void AddObserver(Observer& observer) {
  internal::Registry& registry = internal::Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  if (registry.observers.empty() && internal::numbering_depth == 0) internal::next_number = 0;
  registry.observers.push_back(&observer);
  ++internal::observer_count;
}

void RemoveObserver(Observer& observer) {
  internal::Registry& registry = internal::Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  internal::observer_count -= static_cast<int>(std::erase(registry.observers, &observer));
  if (registry.observers.empty() && internal::thread_step != nullptr) internal::thread_step->AbandonUnlessInCall();
}

bool VisitOpenStep(const std::function<void(const ObservedStep&)>& visit) {
  return internal::thread_step != nullptr && internal::thread_step->Visit(visit);
}

Tensor BeforeOpenCall(const Tensor& follower) {
  return internal::thread_step != nullptr ? internal::thread_step->BeforeCall(follower) : follower;
}

NumberSteps::NumberSteps(int64_t first, int replica)
    : outer_next_(std::exchange(internal::next_number, first)),
      outer_replica_(std::exchange(internal::current_replica, replica)) {
  ++internal::numbering_depth;
}

NumberSteps::~NumberSteps() {
  --internal::numbering_depth;
  internal::next_number = outer_next_;
  internal::current_replica = outer_replica_;
}

int64_t NumberSteps::next() { return internal::next_number; }

Unobserved::Unobserved() { ++internal::unobserved_depth; }
Unobserved::~Unobserved() { --internal::unobserved_depth; }

}  // namespace nnc
