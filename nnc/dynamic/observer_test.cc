#include "nnc/dynamic/observer.h"

#include <algorithm>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"

namespace nnc {
namespace {

using test::Near;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

struct Seen {
  int Named(std::string_view name) const {
    const auto found = std::ranges::find_if(graph.values, [&](const auto& v) { return v.name && *v.name == name; });
    return found == graph.values.end() ? -1 : static_cast<int>(found - graph.values.begin());
  }
  int GradientOf(int value) const {
    const auto found = std::ranges::find(notes.gradients, value, &StepNotes::Gradient::value);
    return found == notes.gradients.end() ? -1 : found->gradient;
  }
  std::vector<std::string> Ops() const {
    std::vector<std::string> names;
    for (const symbolic::Node& node : graph.nodes) names.emplace_back(node.op->name);
    return names;
  }

  symbolic::Graph graph;
  StepNotes notes;
  bool has_plan;
  bool trains;
  int64_t number;
  std::vector<Tensor> before;
  std::vector<Tensor> after;
};

class Watcher final : public Observer {
 public:
  Watcher() { AddObserver(*this); }
  ~Watcher() { RemoveObserver(*this); }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  void OnStep(const ObservedStep& step, const RunStep& run) override {
    const auto peek_all = [&] {
      std::vector<Tensor> values;
      for (int id = 0; id < std::ssize(step.graph->values); ++id) values.push_back(step.Peek(id));
      return values;
    };
    Seen seen{*step.graph, *step.notes, step.plan != nullptr, step.trains, step.number, peek_all()};
    run(nullptr);
    seen.after = peek_all();
    steps.push_back(std::move(seen));
  }

  std::vector<Seen> steps;

 private:
  NumberSteps numbered_{0};
};

// The loss is the sum of (w * x)^2.
class Observed : public ::testing::Test {
 protected:
  Tensor Loss(const Tensor& x) const { return Sum(Square(w_ * x)); }
  void Update() const {
    const NoGrad no_grad;
    w_.CopyFrom(w_ - 0.125 * w_.grad());
    w_.ClearGrad();
  }

  Tensor w_ = FromValues({1, 2}).RequireGrad().SetName("w");
  Tensor x_ = FromValues({1, 1}).SetName("x");
};

enum class Style : uint8_t { kOneCall, kCompiledUpdate, kThreeCalls, kCompiledBackward };
class ObservedIn : public Observed, public ::testing::WithParamInterface<Style> {};

TEST_P(ObservedIn, AStepIsOneGraphHoweverItRuns) {
  auto compiled = Compile([](const std::function<void()>& body) { body(); });
  const auto run = [&](bool compiles, const std::function<void()>& body) { compiles ? compiled(body) : body(); };
  const Style style = GetParam();
  Watcher watcher;
  for (int step = 0; step < 2; ++step) {
    run(style == Style::kOneCall, [&] {
      Tensor loss;
      run(style == Style::kThreeCalls, [&] { loss = Loss(x_); });
      run(style == Style::kCompiledBackward, [&] {
        run(style == Style::kThreeCalls, [&] { loss.Backward(); });
        run(true, [&] { Update(); });
      });
    });
  }

  std::erase_if(watcher.steps, [](const Seen& seen) { return !seen.trains; });
  ASSERT_EQ(watcher.steps.size(), 2);
  const Seen& seen = watcher.steps[1];
  EXPECT_EQ(seen.number, 1);
  EXPECT_EQ(seen.has_plan, style == Style::kOneCall);
  EXPECT_EQ(seen.Ops(), watcher.steps[0].Ops());
  EXPECT_THAT(std::span(seen.graph.nodes).first(3),
              ElementsAre(::testing::Field(&symbolic::Node::first_result, 2), ::testing::_,
                          ::testing::Field(&symbolic::Node::first_result, seen.notes.loss)));

  const int w = seen.Named("w");
  ASSERT_EQ(seen.graph.updates.size(), 1);
  EXPECT_EQ(seen.graph.updates[0].input, w);
  EXPECT_TRUE(Near(seen.before[w], {0.75, 1.5}));
  EXPECT_TRUE(Near(seen.after[seen.graph.updates[0].value], {0.5625, 1.125}));
  EXPECT_TRUE(Near(w_, {0.5625, 1.125}));

  for (const int value : {w, seen.graph.nodes[0].first_result}) {
    ASSERT_GE(seen.GradientOf(value), 0);
    EXPECT_TRUE(seen.graph.nodes[seen.graph.values[seen.GradientOf(value)].producer].provenance.backward);
  }
  const int last = seen.graph.values[seen.GradientOf(w)].producer;
  const StepNotes::Rule& rule = seen.notes.rules.back();
  EXPECT_TRUE(rule.forward == 0 && rule.begin <= last && last < rule.end);
}
INSTANTIATE_TEST_SUITE_P(, ObservedIn,
                         ::testing::Values(Style::kOneCall, Style::kCompiledUpdate, Style::kThreeCalls,
                                           Style::kCompiledBackward));

TEST_F(Observed, AnUpdateByHandEndsItsStepWhenTheNextBegins) {
  Watcher watcher;
  for (int step = 0; step < 3; ++step) {
    Loss(x_).Backward();
    Update();
  }
  ASSERT_EQ(watcher.steps.size(), 2);
  const Seen& seen = watcher.steps[1];
  EXPECT_TRUE(Near(seen.before[seen.Named("w")], {0.75, 1.5}));
  EXPECT_TRUE(Near(seen.before[seen.notes.loss], {2.8125}));
  EXPECT_EQ(seen.graph.updates.size(), 1);
}

TEST_F(Observed, EvaluationsAreNoPartOfAStep) {
  auto update = Compile([&] { Update(); });
  auto evaluate = Compile([&] { return Exp(w_); });
  Watcher watcher;
  evaluate();
  Tanh(w_);
  {
    const NoGrad no_grad;
    Sin(w_);
  }
  Loss(x_).Backward();
  update();
  ASSERT_EQ(watcher.steps.size(), 2);
  EXPECT_TRUE(!watcher.steps[0].trains && watcher.steps[0].has_plan);
  EXPECT_EQ(watcher.steps[1].number, 0);
  for (const char* op : {"exp", "tanh", "sin"}) EXPECT_THAT(watcher.steps[1].Ops(), Not(Contains(op)));
}

TEST_F(Observed, AnInputIsOnlyTheBatchAndOutlastsBorrowedMemory) {
  auto update = Compile([&] { Update(); });
  std::vector<float> data = {1, 2, 3, 4, 5, 6};
  Watcher watcher;
  for (const Tensor& set : {FromValues({1, 2, 3, 4, 5, 6}), Borrow(data, {6})}) {
    set.SetName("x");
    Sum(w_ + set.Narrow(0, 2, 2)).Backward();
    if (!watcher.steps.empty()) data.assign(6, 0);
    update();
    const Seen& seen = watcher.steps.back();
    EXPECT_TRUE(Near(seen.before[seen.Named("x")], {3, 4}));
  }
}

TEST_F(Observed, WatchingCopiesNoParameterAndNoLargeBuffer) {
  auto update = Compile([&] { Update(); });
  const Tensor buffer = Zeros({1 << 19}).SetName("buffer");
  struct Counter final : Observer {
    void OnStep(const ObservedStep& step, const RunStep& run) override {
      run(nullptr);
      for (int id = 0; id < std::ssize(step.graph->values); ++id) {
        const auto& name = step.graph->values[id].name;
        if (name && step.graph->values[id].is_input() && step.Peek(id).defined()) kept.push_back(*name);
      }
    }
    std::vector<std::string> kept;
  } counter;
  AddObserver(counter);
  const Tensor loss = Loss(x_);
  buffer[7].Fill(1);
  loss.Backward();
  update();
  RemoveObserver(counter);
  EXPECT_THAT(counter.kept, ElementsAre("x"));
}

TEST_F(Observed, AFailedOpForgetsItsStepAndOtherThreadsKeepTheirOwn) {
  auto update = Compile([&] { Update(); });
  Watcher watcher;
  const Tensor kept = Tanh(w_);
  EXPECT_THROW(IndexSelect(w_, 0, FromValues({5}, {1}, {kInt64})), Error);
  const Tensor loss = Loss(x_);
  std::jthread([] { Cos(Ones({2}).RequireGrad()); }).join();
  loss.Backward();
  update();
  ASSERT_EQ(watcher.steps.size(), 1);
  for (const char* op : {"tanh", "cos"}) EXPECT_THAT(watcher.steps[0].Ops(), Not(Contains(op)));
}

}  // namespace
}  // namespace nnc
