// The reader, the schedule and the backlog, each by itself.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "gmock/gmock.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/sgd.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/guard/evaluate.h"
#include "viz/probe/backlog.h"
#include "viz/probe/reader.h"
#include "viz/probe/schedule.h"

namespace nnc::probe {
namespace {

using ::testing::ElementsAre;

// Reads every `stride`th value of a step, and compares it with the same step run one op at a time.
class Comparer final : public Observer, runtime::Tap {
 public:
  explicit Comparer(int stride) : stride_(stride) { AddObserver(*this); }
  ~Comparer() override { RemoveObserver(*this); }

  void OnStep(const ObservedStep& step, const RunStep& run) override {
    const symbolic::Graph& graph = *step.graph;
    plan = step.plan;
    std::vector<int> all(graph.values.size());
    std::iota(all.begin(), all.end(), 0);
    std::map<int, Tensor> unfused;
    guard::Evaluate(
        graph, all, [&](int id) { return graph.values[id].is_input() ? step.Peek(id) : Tensor(); },
        [&](int id, const Tensor& tensor) { unfused[id] = tensor.To(Device::Cpu()).Clone(); });

    std::map<int, int> input_of;
    for (const symbolic::Update& update : graph.updates) input_of[update.value] = update.input;
    std::vector<Reader::Want> wants;
    for (int id = 0; id < std::ssize(all); id += stride_)
      wants.push_back({id, input_of.contains(id) ? input_of[id] : -1});
    reader_.emplace(step, step.plan != nullptr);
    size_t visits = 0;
    reader_->Ask(wants, [&](int id, const Tensor& tensor, record::Origin origin, const Tensor& before) {
      ++visits;
      ++origins[origin];
      EXPECT_TRUE(test::Agree(tensor.To(Device::Cpu()), unfused[id], 1e-4)) << "value " << id;
      if (input_of.contains(id)) {
        EXPECT_TRUE(test::Agree(before.To(Device::Cpu()), unfused[input_of[id]], 0)) << "before value " << id;
      }
    });
    if (step.plan == nullptr) reader_->ReadAt(0, nullptr);
    run(this);
    reader_.reset();
    EXPECT_EQ(visits, wants.size());
  }

  std::shared_ptr<const runtime::Plan> plan;
  std::map<record::Origin, int> origins;

 private:
  void BeforeStep(const runtime::Plan& /*plan*/, int kernel, const runtime::Bindings& bindings) override {
    if (kernel == 0) reader_->ReadAt(0, &bindings);
  }
  void AfterStep(const runtime::Plan& /*plan*/, int kernel, const runtime::Bindings& bindings) override {
    reader_->ReadAt(kernel + 1, &bindings);
  }

  int stride_;
  std::optional<Reader> reader_;
};

using Reading = test::EveryMode;
INSTANTIATE_TEST_SUITE_P(, Reading,
                         ::testing::Values(test::Mode{Device::Cpu(), true}, test::Mode{Device::Cpu(), false},
                                           test::Mode{Device::Cuda(), true}),
                         ::testing::PrintToStringParamName());

TEST_P(Reading, V01EveryValueMatchesAnUnfusedRun) {
  const auto patch = [](const Tensor& x) {
    Tensor y = Tanh(x);
    y.Narrow(1, 2, 3).CopyFrom(2 * x.Narrow(1, 0, 3));
    return Cat({y, x}, 1);
  };
  const Module model = Sequential(Conv2d(16, 3, {.padding = 1}), Tanh, AvgPool2d(2), BatchNorm2d(), Flatten(),
                                  Dropout(0.2), Linear(8), patch, Linear(4));
  Sgd optimizer(model, {.lr = 0.01, .momentum = 0.9});
  const Tensor seen = Zeros({4, 2});
  auto step = Step([&](const Tensor& x, const Tensor& y) {
    const Tensor loss = CrossEntropy(model(x), y);
    optimizer.Minimize(loss);
    const NoGrad no_grad;
    seen[1].CopyFrom(loss);
  });
  const int batch = device().is_host() ? 32 : 2;
  const int side = device().is_host() ? 16 : 4;
  const Tensor images = Randn({2 * batch, 3, side, side});
  const Tensor labels = RandInt(0, 4, {batch});
  for (const int stride : {1, 3, 7}) {
    Comparer comparer(stride);
    step(images.Narrow(0, stride % 2, batch), labels);
    EXPECT_GT(comparer.origins[record::Origin::kStored], 0);
    EXPECT_GT(comparer.origins[record::Origin::kRecomputed], 0);
    if (!compiled() || !device().is_host()) continue;
    using runtime::Buffer;
    const auto some = [&](auto holds) { return std::ranges::any_of(comparer.plan->buffers, holds); };
    EXPECT_TRUE(some([](const Buffer& b) { return b.value >= 0 && b.place == Buffer::Place::kTile; }));
    EXPECT_TRUE(some([](const Buffer& b) { return b.replaces >= 0 && b.place == Buffer::Place::kArena; }));
  }
}

struct Simulation {
  std::vector<int64_t> health;
  std::vector<int64_t> all_values;
  int64_t progress = 0;
  double overhead = 0;
};

// A watched run whose samples cost 0.3 steps, or 2 for all values, and at first a second more.
Simulation Simulate(double step_seconds, int64_t steps, int turns = 1, bool is_watched = true) {
  Schedule schedule(0);
  Orders orders{.arrivals = 1};
  if (is_watched) orders.watches[1];
  Simulation run;
  double now = 0;
  for (int64_t step = 0; step < steps; ++step) {
    const Choice choice = schedule.Choose(step, step % turns, now, orders);
    if (choice.health) run.health.push_back(step);
    if (choice.all_values) run.all_values.push_back(step);
    run.progress += choice.progress;
    const double spent = step_seconds * (choice.all_values ? 2 : choice.health ? 0.3 : choice.timeline ? 0.02 : 0);
    run.overhead += spent / (step_seconds * steps);
    now += step_seconds + spent + (step == 0);
    schedule.Account(choice, now, spent + (step == 0), 1000);
  }
  return run;
}

TEST(Schedule, StaysWithinItsShareOnStepsThatRunsHaveInCommon) {
  const Simulation slow = Simulate(1, 4000);
  const Simulation fast = Simulate(0.002, 4000);
  EXPECT_THAT(std::span(slow.health).first(7), ElementsAre(0, 1, 2, 4, 8, 16, 32));
  EXPECT_LT(slow.overhead, 0.025);
  EXPECT_LT(fast.overhead, 0.025);
  EXPECT_GT(fast.health.size(), 30);
  EXPECT_TRUE(std::ranges::includes(slow.health, fast.health));
  EXPECT_GT(slow.all_values.size(), 5);
  EXPECT_EQ(slow.progress, 4000);
  EXPECT_LT(Simulate(1e-4, 4000).progress, 400);
}

TEST(Schedule, SamplesEachOfTwoStepsThatTakeTurns) {
  const Simulation run = Simulate(0.1, 4000, /*turns=*/2);
  const auto odd = std::ranges::count_if(run.health, [](int64_t step) { return step % 2 == 1; });
  EXPECT_NEAR(odd, run.health.size() / 2.0, 2);
  EXPECT_LT(run.overhead, 0.025);
}

TEST(Schedule, KeepsLittleOfARunThatNobodyWatches) {
  EXPECT_TRUE(Simulate(0.01, 10'000, 1, /*is_watched=*/false).health.empty());
  const Simulation run = Simulate(0.01, 100'000, 1, /*is_watched=*/false);
  EXPECT_GT(run.health.size(), 100);
  EXPECT_LT(run.overhead, 0.002);
  EXPECT_LT(run.progress, 6000);
}

std::shared_ptr<const record::Frame> FrameOf(char mark, size_t bytes) {
  return std::make_shared<const record::Frame>(std::string(bytes, mark));
}

std::shared_ptr<Program> ProgramOf(char mark, size_t bytes) {
  auto program = std::make_shared<Program>(record::Program());
  program->frame = FrameOf(mark, bytes);
  return program;
}

std::string MarksOf(Outbox& outbox) {
  std::string marks;
  while (!outbox.empty()) marks += outbox.Pop()->bytes[0];
  return marks;
}

TEST(Outbox, V05DropsOldSamplesButNoProgramThatIsNeeded) {
  using Rank = Outbox::Rank;
  const auto a = ProgramOf('A', 10'000);
  const auto b = ProgramOf('B', 10'000);
  const auto c = ProgramOf('C', 10'000);
  Outbox outbox;
  outbox.Push(FrameOf('p', 10), Rank::kProgress, a);
  outbox.Push(FrameOf('a', 10'000), Rank::kSample, a);
  outbox.Push(FrameOf('b', 10'000), Rank::kSample, b);
  outbox.Push(FrameOf('s', 10), Rank::kState, nullptr);
  outbox.Push(FrameOf('c', 10'000), Rank::kSample, c);
  EXPECT_EQ(outbox.Trim(70'000), 0);
  EXPECT_EQ(outbox.Trim(50'000), 3);
  outbox.Push(FrameOf('b', 10), Rank::kSample, b);
  outbox.Push(FrameOf('c', 10), Rank::kSample, c);
  EXPECT_EQ(MarksOf(outbox), "ApsCcBbc");
  EXPECT_EQ(outbox.bytes(), 0);
}

TEST(History, CoversALongRunInBoundedMemory) {
  History history;
  auto program = ProgramOf('A', 1);
  history.Add(program);
  for (int64_t step = 0; step < 50'000; ++step) {
    history.Add(record::Progress{step, program->id()}, program);
    history.Add(record::Health{step, program->id()}, program);
  }
  std::map<size_t, std::vector<int64_t>> steps;
  for (const History::Item& item : history.Items()) {
    const auto* progress = std::get_if<record::Progress>(&item.record);
    steps[item.record.index()].push_back(progress ? progress->step : std::get<record::Health>(item.record).step);
  }
  ASSERT_EQ(steps.size(), 2);
  for (const auto& [sort, kept] : steps) {
    EXPECT_LE(kept.size(), 8192);
    EXPECT_EQ(kept.front(), 0);
    EXPECT_EQ(kept.back(), 49'999);
    EXPECT_EQ(std::ranges::adjacent_find(kept, [](int64_t a, int64_t b) { return b - a > 1024; }), kept.end());
  }
}

}  // namespace
}  // namespace nnc::probe
