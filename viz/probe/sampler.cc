#include "viz/probe/sampler.h"

#include <algorithm>
#include <exception>

#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/uninitialized.h"
#include "viz/probe/warning.h"

namespace nnc::probe {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;
using State = record::Status::State;

constexpr const char* kSkipped = "the probe skipped a sample";
constexpr int64_t kMaxPendingLosses = 512;
// Another thread that trains takes over from one that has been idle for so long.
constexpr auto kIdleOwner = 10s;
constexpr auto kBetweenAsking = 20ms;

// Tells apart steps that train different parameters.
uint64_t TurnKey(const symbolic::Graph& graph) {
  uint64_t key = 0;
  for (const symbolic::Update& update : graph.updates) {
    const symbolic::Value& value = graph.values[update.input];
    if (value.kind == symbolic::Value::Kind::kParameter)
      key = absl::HashOf(key, value.name.get(), value.layout.count());
  }
  return key;
}

bool HasCollective(const symbolic::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const symbolic::Node& node) { return node.op->lower == nullptr; });
}

bool NamesValues(const Watches& watches) {
  return std::ranges::any_of(
      watches, [](const auto& entry) { return !entry.second.paths.empty() || !entry.second.views.empty(); });
}

// Whether `a` can stand for `b`.
bool IsSameStep(const record::Program& a, const record::Program& b) {
  const auto same_value = [](const record::Value& x, const record::Value& y) {
    return x.layout == y.layout && (x.kind != record::Value::Kind::kConstant || x.number == y.number);
  };
  const auto same_op = [](const record::Op& x, const record::Op& y) {
    return x.type == y.type && x.line == y.line && x.scope == y.scope && x.attributes == y.attributes;
  };
  return a.plan.has_value() == b.plan.has_value() && std::ranges::equal(a.graph.ops, b.graph.ops, same_op) &&
         std::ranges::equal(a.graph.values, b.graph.values, same_value);
}

}  // namespace

void Losses::Skip(record::Progress progress, const std::shared_ptr<Program>& program, const Tensor& loss) {
  const bool is_on_host = loss.defined() && loss.device().is_host();
  if (is_on_host) progress.loss = loss.Item<double>();
  skipped_ = {progress, program, is_on_host ? Tensor() : loss};
}

void Losses::Finish() {
  if (const Skipped last = std::exchange(skipped_, {}); last.program) Add(last.progress, last.program, last.loss);
  Flush();
}

void Losses::Add(record::Progress progress, const std::shared_ptr<Program>& program, const Tensor& loss) {
  skipped_ = {};
  if (loss.defined() && loss.device().is_host()) progress.loss = loss.Item<double>();
  const bool is_remote = loss.defined() && !progress.loss;
  if (!is_remote && pending_.empty()) return server_.Post(progress, program);
  if (pending_.size() >= kMaxPendingLosses) return;
  if (is_remote && pending_.empty() && (!slots_.defined() || slots_.device() != loss.device())) {
    slots_ = Uninitialized(Layout::Contiguous({kMaxPendingLosses}), {kInt64, loss.device()}).tensor;
  }
  std::optional<DType> dtype;
  if (is_remote && slots_.device() == loss.device()) {
    dtype = loss.dtype();
    BackendOf(loss.device()).Copy(slots_.mutable_data<int64_t>() + pending_.size(), loss.data<void>(), SizeOf(*dtype));
  }
  pending_.push_back({progress, program, dtype});
}

bool Losses::IsDue(double now, bool is_watched) const {
  if (pending_.size() < 2) return false;
  const double age = now - pending_.front().progress.start;
  return pending_.size() >= kMaxPendingLosses || age > (!is_watched ? 10 : pending_.size() < 8 ? 1 : 0.1);
}

void Losses::Wait() const {
  if (!pending_.empty()) BackendOf(slots_.device()).Wait();
}

void Losses::Flush() {
  std::vector<Pending> all = std::exchange(pending_, {});
  if (all.empty()) return;
  const std::vector<int64_t> slots = slots_.Narrow(0, 0, std::ssize(all)).ToVector<int64_t>();
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].dtype) all[i].progress.loss = Number::Load(*all[i].dtype, &slots[i]).AsDouble();
    server_.Post(all[i].progress, all[i].program);
  }
}

Sampler::Sampler(ProbeOptions options)
    : options_(std::move(options)),
      server_(std::make_unique<Server>(options_)),
      schedule_(options_.sample_every),
      losses_(*server_) {
  guard::SetFailureListener([this](const guard::Failure& failure) {
    OrWarn("the probe could not report a failure", [&] { Report(failure); });
  });
  AddObserver(*this);
}

Sampler::~Sampler() {
  is_closing_ = true;
  RemoveObserver(*this);
  OrWarn("the last steps had an error", [&] { losses_.Finish(); });
  guard::SetFailureListener(nullptr);
  for (const std::string& path : unseen_watches_) Warn("no step had this value to watch", path.c_str());
  if (is_stopped_) server_->SetState(State::kStopped);
  if (std::uncaught_exceptions() > exceptions_) server_->SetState(State::kFailed);
  // While the programs that it may have yet to explain are alive.
  server_.reset();
}

double Sampler::SecondsAt(Clock::time_point time) const { return std::max(0.0, Seconds(time - began_).count()); }

// A compiled step would otherwise keep its loss nowhere, unless it returned it.
Tensor Sampler::OnGradients(const Tensor& output, std::span<const Tensor> /*gradients*/) {
  return output.count() == 1 ? output.Detach() : Tensor();
}

bool Sampler::Claim(const ObservedStep& step, Clock::time_point now) {
  thread_local const std::shared_ptr<void> life = std::make_shared<char>();
  const std::scoped_lock lock(mutex_);
  if (is_in_step_ || (!step.trains && has_trained_)) return false;
  if (owner_ != std::this_thread::get_id() || owners_life_.expired()) {
    const bool outranks = step.trains && !has_trained_;
    if (!outranks && !owners_life_.expired() && now - last_seen_ < kIdleOwner) return false;
    owner_ = std::this_thread::get_id();
    owners_life_ = life;
  }
  last_seen_ = now;
  return is_in_step_ = true;
}

void Sampler::OnStep(const ObservedStep& step, const RunStep& run) {
  if (step.replica != 0 || (!step.trains && has_trained_)) return run(nullptr);
  const Clock::time_point recorded = Clock::now();
  if (!Claim(step, recorded)) return run(nullptr);
  const absl::Cleanup release = [&] {
    const std::scoped_lock lock(mutex_);
    is_in_step_ = false;
  };
  // What was shown of a program before it began to train was only its preparation.
  if (!has_begun_ || (step.trains && !has_trained_)) {
    has_begun_ = true;
    has_trained_ = step.trains;
    schedule_ = Schedule(options_.sample_every);
    programs_ = {};
    latest_ = {};
    losses_.Wait();
    OrWarn(kSkipped, [&] {
      losses_.Finish();
      server_->Begin(step.graph->device, ThreadCount());
    });
  }
  Follow(step, run, recorded);
}

void Sampler::Follow(const ObservedStep& step, const RunStep& run, Clock::time_point recorded) {
  const int64_t number = step.trains ? std::max<int64_t>(step.number, 0) : calls_++;
  const Device device = step.graph->device;
  server_->SetNextStep(number);
  server_->orders().Refresh(orders_);
  Clock::time_point resumed = recorded;
  const bool pauses = orders_.pause;
  if (pauses) {
    Pause(step, number);
    resumed = Clock::now();
    schedule_.Skip(Seconds(resumed - recorded).count());
  }

  Choice choice = schedule_.Choose(number, TurnKey(*step.graph), SecondsAt(resumed), orders_);
  choice.watches |= pauses;
  choice.progress |= pauses;
  const Questions questions = QuestionsFor(step, choice);
  const bool flushes = questions.any() || losses_.IsDue(SecondsAt(resumed), orders_.is_watched());
  // What a GPU has yet to report is the program's error, and must not be taken for the probe's.
  if (flushes) losses_.Wait();
  if (questions.any()) BackendOf(device).Wait();

  const Clock::time_point began = flushes ? Clock::now() : resumed;
  std::shared_ptr<Program>& program = latest_[choice.turn];
  std::unique_ptr<Inspection> inspection;
  OrWarn(kSkipped, [&] {
    if (server_->state() != State::kRunning) server_->SetState(State::kRunning);
    if (flushes) losses_.Flush();
    const bool needs_own = step.plan != nullptr || questions.any() || choice.graph || pauses;
    if (program == nullptr || needs_own) program = ProgramOf(step);
    if (questions.any()) {
      inspection = std::make_unique<Inspection>(step, number, *program, questions, recorded, /*stands_still=*/false);
    }
  });
  const Clock::time_point launched = inspection ? Clock::now() : began;
  run(inspection ? inspection->tap() : nullptr);
  const Clock::time_point ran = Clock::now();

  server_->SetNextStep(number + 1);
  const Clock::duration in_tap = inspection ? inspection->time_in_tap() : Clock::duration();
  int64_t bytes = 0;
  OrWarn(kSkipped, [&] {
    if (program != nullptr) {
      const double seconds = Seconds((recorded - step.start) + (ran - launched) - in_tap).count();
      const record::Progress progress = {number, program->id(), SecondsAt(step.start), std::max(0.0, seconds)};
      const Tensor loss = step.notes->loss >= 0 && step.trains ? step.Peek(step.notes->loss) : Tensor();
      choice.progress ? losses_.Add(progress, program, loss) : losses_.Skip(progress, program, loss);
    }
    if (inspection) bytes = PostAnswers(*inspection, program);
  });
  const Clock::time_point end = inspection ? Clock::now() : ran;
  // A GPU idles through much of a sampled step, so all of that counts.
  const Clock::duration spent =
      inspection && !device.is_host() ? end - began : (launched - began) + in_tap + (end - ran);
  schedule_.Account(choice, SecondsAt(end), Seconds(spent).count(), bytes);
}

std::shared_ptr<Program> Sampler::ProgramOf(const ObservedStep& step) {
  auto [program, is_new] = programs_.FindOrAdd(step);
  if (!is_new) return program;
  server_->Announce(program);
  std::erase_if(unseen_watches_, [&made = *program](const auto& path) { return made.ValueAt(path) != record::kNone; });
  return program;
}

Questions Sampler::QuestionsFor(const ObservedStep& step, Choice& choice) const {
  const bool every_step =
      std::ranges::any_of(orders_.watches, [](const auto& entry) { return entry.second.every_step; });
  choice.watches = (choice.watches || every_step) && NamesValues(orders_.watches);
  choice.progress |= choice.health || every_step;
  using Survey = Questions::Survey;
  const bool surveys = every_step || (choice.health && orders_.is_watched());
  return {.timeline = choice.timeline,
          .health = choice.health && step.trains,
          .survey = choice.all_values ? Survey::kAllValues
                    : surveys         ? Survey::kStoredValues
                                      : Survey::kNothing,
          .watches = choice.watches ? &orders_.watches : nullptr};
}

int64_t Sampler::PostAnswers(Inspection& inspection, const std::shared_ptr<Program>& program) {
  int64_t bytes = 0;
  for (Answer& answer : inspection.TakeAnswers()) {
    bytes += BytesOf(answer.record);
    server_->Post(std::move(answer.record), program, answer.viewer);
  }
  return bytes;
}

void Sampler::Pause(const ObservedStep& step, int64_t number) {
  OrderBook& book = server_->orders();
  const Clock::time_point start = Clock::now();
  const bool holds_up_ranks = HasCollective(*step.graph);
  const auto goes_on = [&] {
    return !orders_.pause || is_closing_ || book.TakeStep() || (options_.should_resume && options_.should_resume()) ||
           (holds_up_ranks && Clock::now() - start >= options_.longest_collective_pause);
  };
  if (goes_on()) return;
  losses_.Wait();
  BackendOf(step.graph->device).Wait();
  std::shared_ptr<Program> program;
  OrWarn(kSkipped, [&] {
    losses_.Finish();
    program = ProgramOf(step);
    server_->SetState(State::kPaused);
  });
  int64_t answered = -1;
  do {
    if (std::exchange(answered, orders_.watch_changes) != orders_.watch_changes && program != nullptr) {
      OrWarn(kSkipped, [&] {
        Inspection inspection(step, number, *program, {.watches = &orders_.watches}, start, /*stands_still=*/true);
        PostAnswers(inspection, program);
      });
    }
    book.Await(orders_, kBetweenAsking);
  } while (!goes_on());
}

void Sampler::Report(const guard::Failure& failure) {
  std::shared_ptr<Program> program;
  if (const std::scoped_lock lock(mutex_); owner_ == std::this_thread::get_id()) {
    losses_.Finish();
    // Viewers already have the times and the passes of that one.
    for (const std::shared_ptr<Program>& seen : latest_) {
      if (seen != nullptr && IsSameStep(seen->described(), failure.program)) program = seen;
    }
  }
  if (program == nullptr) server_->Announce(program = std::make_shared<Program>(failure.program));
  record::Samples samples = failure.samples;
  record::Problem problem = failure.problem;
  samples.program = problem.program = program->id();
  server_->Post(std::move(samples), program);
  server_->Post(std::move(problem), program);
  server_->SetState(State::kFailed);
  // An error that nothing catches runs no destructor.
  server_->Drain();
}

}  // namespace nnc::probe
