#include "viz/guard/guard.h"

#include <sys/stat.h>

#include <cmath>
#include <filesystem>
#include <optional>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "models/optim/sgd.h"
#include "models/train/learner.h"
#include "nnc/command/lowering.h"
#include "nnc/command/shape_rules.h"
#include "nnc/cuda/devices.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/observer.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/guard/failure.h"
#include "viz/record/recording.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;
using test::Agree;
using test::kInf;
using test::kNan;
using ::testing::HasSubstr;

fs::path NewFolder() {
  static int count = 0;
  return fs::path(::testing::TempDir()) / ("guard" + std::to_string(++count));
}

NotFinite Caught(const std::function<void()>& body) {
  try {
    body();
    cuda::Wait();
  } catch (const NotFinite& error) {
    return error;
  }
  throw std::logic_error("the guard did not stop it");
}

std::string OpOf(const guard::Failure& failure) {
  const record::Graph& graph = failure.program.graph;
  return failure.problem.op == record::kNone ? "none" : graph.NameOf(graph.ops[failure.problem.op]);
}

void ExpectItReplays(const guard::Failure& failure) {
  const record::Problem found = guard::Replay(failure.problem.failure_file).found.problem;
  EXPECT_EQ(found.op, failure.problem.op);
  EXPECT_EQ(found.index, failure.problem.index);
  EXPECT_EQ(found.path, failure.problem.path);
  EXPECT_EQ(found.message, failure.problem.message);
}

class Guarded : public test::EveryMode {
 protected:
  fs::path folder_ = NewFolder();
  NanGuard guard_{{.folder = folder_}};
  NumberSteps numbered_{0};
};
NNC_IN_EVERY_MODE(Guarded);

TEST_P(Guarded, V03NamesALogOfZeroInAFusedChainAndChangesNothing) {
  const Tensor w = Ones({3}).RequireGrad();
  AdamW optimizer({w});
  int line = 0;
  auto step = Step([&](const Tensor& x) {
    const Tensor h = Abs(w * x) * 2;
    line = __LINE__ + 1;
    const Tensor logs = Log(h);
    optimizer.Minimize(Sum(Square(logs + 1)));
  });
  for (int i = 0; i < 5; ++i) step(Ones({2, 3}));
  const Tensor weights = w.Clone();
  const Tensor moment = optimizer.State().at("0.exp_avg").Clone();

  const NotFinite error = Caught([&] {
    step(FromValues({1, 2, 3, 4, 0, 6}, {2, 3}));
    // A GPU's host has gone on by the time that it hears of it.
    step(Ones({2, 3}));
  });
  const record::Problem& problem = error.failure().problem;
  EXPECT_EQ(OpOf(error.failure()), "log");
  EXPECT_EQ(error.where().line(), line);
  EXPECT_EQ(problem.step, 5);
  EXPECT_EQ(problem.index, (Dims{1, 1}));
  EXPECT_EQ(problem.path.back(), error.failure().program.graph.loss);
  EXPECT_THAT(error.what(), HasSubstr("step 5: log gave -inf at [1, 1] from 0; it spoiled the loss"));
  EXPECT_TRUE(Agree(w, weights, 0));
  EXPECT_TRUE(Agree(optimizer.State().at("0.exp_avg"), moment, 0));
  EXPECT_FALSE(w.grad().defined() && compiled() == false);
  ExpectItReplays(error.failure());

  step(Ones({2, 3}));
  EXPECT_FALSE(Agree(w, weights, 0));
  EXPECT_TRUE(All(IsFinite(w)).Item<bool>());
}

TEST_P(Guarded, V03PointsABackwardOnlyNanAtItsForwardLine) {
  const Tensor w = FromValues({1, 2, 3}).RequireGrad().SetName("w");
  Sgd optimizer({w}, {.lr = 0.1});
  const int line = __LINE__ + 2;
  auto step = Step([&](const Tensor& x) {
    const Tensor distance = Sqrt(Square(w - x));
    optimizer.Minimize(Sum(distance));
  });
  const NotFinite error = Caught([&] { step(FromValues({0, 0, 3})); });
  const record::Graph& graph = error.failure().program.graph;
  const record::Op& op = graph.ops.at(error.failure().problem.op);
  EXPECT_TRUE(op.backward);
  EXPECT_EQ(graph.NameOf(graph.ops.at(op.forward)), "sqrt");
  EXPECT_EQ(op.line, line);
  EXPECT_EQ(error.failure().problem.index, Dims{2});
  EXPECT_THAT(error.what(), HasSubstr("it spoiled the gradient of w"));
  EXPECT_TRUE(test::Exactly(w, {1, 2, 3}));
  ExpectItReplays(error.failure());
}

TEST_P(Guarded, V03ACausalMaskTripsNothingAndHidesNothing) {
  const NanGuard strict({.folder = folder_, .every_op = true});
  const Tensor w = Randn({4, 4}).RequireGrad();
  const Tensor given_mask = Log(Tril(Ones({4, 4})));
  Sgd optimizer({w}, {.lr = 0.1});
  auto step = Step([&](const Tensor& x) {
    const Tensor scores = w / x;
    const Tensor filled = MaskedFill(scores, Tril(Ones({4, 4})) == 0, -kInf);
    const Tensor odds =
        Softmax(filled, 1) + Softmax(scores + given_mask, 1) + Softmax(scores + Log(Tril(Ones({4, 4}))), 1);
    optimizer.Minimize(Sum(Square(odds)));
  });
  for (int i = 0; i < 3; ++i) step(Ones({4, 4}));
  cuda::Wait();
  EXPECT_FALSE(fs::exists(folder_));

  const Tensor x = Ones({4, 4});
  x[2][1].Fill(0);
  const NotFinite error = Caught([&] { step(x); });
  EXPECT_EQ(OpOf(error.failure()), "div");
  EXPECT_EQ(error.failure().problem.index, (Dims{2, 1}));
}

TEST_P(Guarded, BlamesDataThatCameInBad) {
  const Module model = Linear(2);
  Sgd optimizer(model, {.lr = 0.1});
  auto step = Step([&](const Tensor& x) { optimizer.Minimize(Sum(model(x))); });
  for (const double bad : {kNan, kInf}) {
    const NotFinite error = Caught([&] { step(FromValues({1, 2, bad, 4}, {2, 2}).SetName("x")); });
    EXPECT_EQ(OpOf(error.failure()), "none");
    EXPECT_THAT(error.what(), HasSubstr("x came into the step with"));
    EXPECT_EQ(error.failure().problem.index, (Dims{1, 0}));
    ExpectItReplays(error.failure());
  }
}

TEST_P(Guarded, FindsAGradientThatOverflowsInAProductOfFiniteFactors) {
  const Tensor w = Zeros({300, 200}).RequireGrad();
  Sgd optimizer({w}, {.lr = 0});
  auto step = Step([&](double scale) {
    const Tensor x = Ones({8, 300});
    x[0][7].Fill(1e20);
    const Tensor upstream = Ones({8, 200}) * Varying(scale);
    // The large factors are in different rows, unless all of `upstream` is large.
    upstream[1].Fill(1e20);
    optimizer.Minimize(Sum(Matmul(x, w) * upstream));
  });
  step(1.0);
  cuda::Wait();
  const NotFinite error = Caught([&] { step(1e20); });
  EXPECT_EQ(OpOf(error.failure()), "matmul");
  EXPECT_EQ(error.failure().problem.index, (Dims{7, 0}));
}

TEST_P(Guarded, FindsANanInTheFirstOfTwoBackwardPasses) {
  const Tensor w = Ones({2}).RequireGrad();
  Sgd optimizer({w}, {.lr = 0.1});
  auto step = Step([&](const Tensor& a, const Tensor& b) {
    for (const Tensor& x : {a, b}) optimizer.Backward(Sum(Log(w * x)));
    optimizer.Step();
  });
  const NotFinite error = Caught([&] { step(FromValues({1, 0}), Ones({2})); });
  EXPECT_EQ(OpOf(error.failure()), "log");
  EXPECT_TRUE(test::Exactly(w, {1, 1}));
}

TEST_P(Guarded, FindsGradientsThatOverflowOnlyInTheirSum) {
  const Tensor w = Zeros({2}).RequireGrad();
  Sgd optimizer({w}, {.lr = 0.1});
  auto step = Step([&] {
    for (int i = 0; i < 2; ++i) optimizer.Backward(Sum(w * 3e38));
    optimizer.Step();
  });
  EXPECT_EQ(OpOf(Caught(step).failure()), "add");
  EXPECT_TRUE(test::Exactly(w, {0, 0}));
}

TEST_P(Guarded, LeavesNoNanInRunningStatistics) {
  const Module model = Sequential(Linear(3), BatchNorm1d());
  Sgd optimizer(model, {.lr = 0.1});
  auto step = Step([&](const Tensor& x) { optimizer.Minimize(Sum(Square(model(x)))); });
  step(Randn({4, 2}));
  const Tensor mean = model.tensor("1.running_mean").Clone();
  const Tensor bad = Full({4, 2}, kNan);
  Caught([&] { step(bad); });
  EXPECT_TRUE(Agree(model.tensor("1.running_mean"), mean, 0));
  EXPECT_TRUE(All(IsFinite(model.tensor("1.running_var"))).Item<bool>());
}

TEST_P(Guarded, LetsLossScalingOverflow) {
  const Tensor w = Ones({2}).RequireGrad();
  auto scaled = Step([&] {
    const AllowNotFinite allow;
    (Sum(w * 1e30) * 1e30).Backward();
  });
  scaled();
  EXPECT_TRUE(test::Exactly(w.grad(), {kInf, kInf}));
  Caught([&] { Sum(w).Backward(); });
}

TEST(Guard, SaysSoIfAnUpdateByHandHasHappened) {
  const NanGuard guard({.folder = {}, .every_op = true});
  const Tensor w = Ones({2}).RequireGrad();
  Sum(w * 0).Backward();
  {
    const NoGrad no_grad;
    w.CopyFrom(w - w.grad() / Abs(w.grad()));
  }
  EXPECT_THAT(Caught([&] { Sum(w); }).what(), HasSubstr("had already updated its weights"));
}

TEST(Guard, CheckingEveryOpReadsNoFreedMemoryAndBearsALostInput) {
  const NanGuard guard({.folder = {}, .every_op = true});
  const Tensor w = Ones({2}).RequireGrad();
  Sgd optimizer({w}, {.lr = 1});
  std::vector<float> image = {1, 2};
  Sum(Log(Borrow(image, {2}).RequireGrad())).Backward();
  image = {-1, -1};
  optimizer.Minimize(Sum(w));

  const Tensor replay_buffer = Ones({1 << 19});
  const Tensor loss = Sum(w * replay_buffer.Narrow(0, 0, 2));
  replay_buffer[9].Fill(2);
  optimizer.Minimize(loss);
  EXPECT_TRUE(test::Exactly(w, {-1, -1}));
}

TEST(Guard, KeepsNoBatchOfAnEvaluation) {
  const NanGuard guard({.folder = {}});
  const Tensor w = Ones({2}).RequireGrad();
  Sum(w * 2);
  const NoGrad no_grad;
  bool is_released = false;
  {
    const Tensor batch = Ones({2});
    batch.OnRelease([&] { is_released = true; });
    Sum(w * batch);
  }
  EXPECT_TRUE(is_released);
}

TEST(Guard, KeepsFewBatchesOfAnEvaluationAfterAnUpdateByHand) {
  const NanGuard guard({.folder = {}});
  const Tensor w = Ones({}).RequireGrad();
  (w * 2).Backward();
  const NoGrad no_grad;
  w.CopyFrom(w - w.grad());
  int released = 0;
  for (int i = 0; i < 20; ++i) {
    const std::vector<float> pixels(1 << 20);
    const Tensor batch = FromData(pixels, {1 << 20});
    batch.OnRelease([&] { ++released; });
    Sum(w * batch);
  }
  EXPECT_EQ(released, 20);
}

TEST_P(Guarded, OnlyTheSlowerModeSeesTheOptimiser) {
  const Tensor w = Ones({2}).RequireGrad().SetName("w");
  Adam optimizer({w});
  auto step = Step([&] { optimizer.Minimize(Sum(w * FromValues({1, 1e30}))); });
  {
    const NanGuard strict({.folder = folder_, .every_op = true});
    const NotFinite error = Caught(step);
    EXPECT_THAT(error.what(), HasSubstr("optimizer/"));
    EXPECT_THAT(error.what(), HasSubstr("it would have spoiled 0.exp_avg_sq"));
    EXPECT_TRUE(test::Exactly(w, {1, 1}));
    ExpectItReplays(error.failure());
  }
  step();
  EXPECT_LT(w[0].Item(), 1);
}

constexpr command::OpDef kOwnOp = {
    .name = "own",
    .infer = command::FloatElementwise,
    .lower = [](command::Lowering& l) { l.SetResult(0, l.Input(0) * 2); },
    .gradient = [](GradientContext& g) { g.Set(0, g.upstream() * 2); },
};

// It has each kind of state and of gradient op. The NaN is in the first layer's gradient, so that all of them run.
guard::Failure FailureOfANetwork(const test::Mode& mode) {
  const Tensor offset = Ones({}).RequireGrad();
  const Module model = Sequential(Conv2d(4, 3), BatchNorm2d(), Relu, MaxPool2d(2), Conv2d(4, 1), AvgPool2d(2),
                                  Flatten(), Dropout(0.25), LayerNorm(), Linear(3), Tanh);
  AdamW optimizer(model);
  optimizer.AddGroup({offset});
  const Tensor y = RandInt(0, 3, {4});
  auto step = test::InMode(mode, [&](const Tensor& x) {
    const Tensor logits = model(Apply(kOwnOp, {Sqrt(Square(x * offset))}) + Randn({10}));
    optimizer.Minimize(CrossEntropy(Cat({logits.Narrow(1, 0, 1), Softmax(logits, 1).Narrow(1, 1, 2)}, 1), y));
  });
  const Tensor x = Rand({4, 1, 10, 10}) + 1;
  step(x);
  x[2][0][3][4].Fill(0);
  return Caught([&] { step(x); }).failure();
}

TEST_P(Guarded, V04TheFileReplaysWithItsStateItsRandomDrawsAndOpsOfTheUsersOwn) {
  const guard::Failure failure = FailureOfANetwork(GetParam());
  EXPECT_EQ(failure.problem.index, (Dims{2, 0, 3, 4}));
  EXPECT_EQ(fs::status(failure.problem.failure_file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  ExpectItReplays(failure);

  const guard::Replayed replayed = guard::Replay(failure.problem.failure_file);
  EXPECT_EQ(replayed.found.samples.samples.size(), failure.samples.samples.size());
  const record::Graph& graph = failure.program.graph;
  const auto loss = [&](const guard::Failure& of) {
    return std::ranges::find(of.samples.samples, graph.loss, &record::Sample::value)->statistics.mean;
  };
  EXPECT_NEAR(loss(replayed.found), loss(failure), 1e-6);

  const record::Recording file(failure.problem.failure_file);
  for (const record::Entry& entry : file.entries<record::InputBytes>()) {
    const int producer = graph.values[entry.key].producer;
    if (producer < 0) continue;
    EXPECT_THAT(graph.NameOf(graph.ops[producer]), ::testing::AnyOf("own", "randint"));
  }
}

TEST(Guard, ReplaysOrRefusesAFileWhoseGraphWasChanged) {
  const fs::path folder = NewFolder();
  const NanGuard guard({.folder = folder});
  const guard::Failure failure = FailureOfANetwork({.compiled = true});
  std::vector<record::Record> records;
  record::Recording(failure.problem.failure_file).ForEach([&](record::Record r) { records.push_back(std::move(r)); });

  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 150; ++trial) {
    record::Program program = failure.program;
    record::Op& op = program.graph.ops[random() % program.graph.ops.size()];
    if (trial % 3 == 0) {
      op.type = static_cast<int>(random() % program.graph.types.size());
    } else if (trial % 3 == 1 && !op.attributes.empty()) {
      op.attributes[random() % op.attributes.size()] += static_cast<int>(random() % 9) - 4;
    } else if (!op.operands.empty()) {
      op.operands[random() % op.operands.size()] = op.operands[random() % op.operands.size()];
      if (trial % 2 == 0) op.operands.pop_back();
    }
    const fs::path path = folder / "changed.nncr";
    {
      record::RecordingWriter writer(path, {.overwrite = true});
      for (const record::Record& r : records) writer.Append(std::holds_alternative<record::Program>(r) ? program : r);
    }
    try {
      guard::Replay(path);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("changed.nncr"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 30);
}

TEST(Guard, WritesThreeFilesAtMostAndSaysIfItCanWriteNone) {
  const fs::path folder = NewFolder();
  const Tensor w = Zeros({1}).RequireGrad();
  const auto fail = [&] { return Caught([&] { Sum(Log(w)).Backward(); }); };
  const NanGuard guard({.folder = folder});
  for (int i = 0; i < 5; ++i) EXPECT_EQ(OpOf(fail().failure()), "log");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 3);

  const NanGuard blocked({.folder = fs::directory_iterator(folder)->path() / "below-a-file"});
  EXPECT_THAT(fail().what(), HasSubstr("No failure file could be written"));
}

TEST_P(Guarded, NamesTheOpOnWhicheverReplicaAndLetsAnIdleOneBe) {
  if (!device().is_host() && cuda::DeviceCount() < 2) GTEST_SKIP() << "it needs two GPUs";
  const Module model = Sequential(Linear(2, {.bias = false}), [](const Tensor& x) { return Log(Abs(x)); });
  Learner learner(model, {{{2, 2}}},
                  {.loss = [](const Tensor& out, const Tensor& y) { return CrossEntropy(out, y); },
                   .device = device(),
                   .replicas = 2,
                   .compile = compiled()});
  const Tensor labels = FromValues({0, 1}, {2}, {kInt64});
  learner.Fit(learner.Split({{Ones({1, 2})}, labels.Narrow(0, 0, 1)}));
  learner.Fit(learner.Split({{Ones({2, 2})}, FromValues({0, -100}, {2}, {kInt64})}));
  const Tensor weights = model.Parameters()[0].Clone();

  const NotFinite error = Caught([&] { learner.Fit(learner.Split({{FromValues({1, 1, 0, 0}, {2, 2})}, labels})); });
  EXPECT_EQ(OpOf(error.failure()), "log");
  EXPECT_EQ(error.failure().problem.step, 2);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(Agree(learner.model(i).Parameters()[0].To(device()), weights, 0));
  ExpectItReplays(error.failure());
}

TEST_P(Guarded, AStoppedStepLeavesEveryReplicaItsEarlierGradients) {
  if (!device().is_host() && cuda::DeviceCount() < 2) GTEST_SKIP() << "it needs two GPUs";
  Learner learner(Linear(1, {.bias = false}), {{{2, 2}}},
                  {.loss = MseLoss(), .device = device(), .replicas = 2, .compile = compiled()});
  const auto batch = [&](double last) { return learner.Split({{FromValues({1, 2, 3, last}, {2, 2})}, Ones({2, 1})}); };
  const auto gradient = [&](int replica) { return learner.model(replica).Parameters()[0].grad(); };
  Caught([&] { learner.Fit(batch(kNan)); });
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(gradient(i).defined());

  learner.Evaluate(batch(4));
  learner.Backward();
  const Tensor earlier = gradient(0).Clone();
  learner.Evaluate(batch(kNan));
  Caught([&] { learner.Backward(); });
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(Agree(gradient(i).To(device()), earlier, 0));
}

}  // namespace
}  // namespace nnc
