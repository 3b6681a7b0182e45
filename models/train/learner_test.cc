#include "models/train/learner.h"

#include <future>
#include <ostream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/layers/parameter_tools.h"
#include "models/optim/adam.h"
#include "models/optim/gradients.h"
#include "models/optim/rmsprop.h"
#include "models/optim/sgd.h"
#include "nnc/cuda/devices.h"
#include "nnc/distributed/stream.h"
#include "nnc/dynamic/observer.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/dot/dot.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Near;
using testing::HasSubstr;

constexpr double kEndWeight = 4.938271;
constexpr double kEndLoss = 0.0152416;

struct Placement {
  friend std::ostream& operator<<(std::ostream& stream, const Placement& p) {
    return stream << (p.device.is_host() ? "cpu_" + std::to_string(p.replicas) : "cuda") << (p.compile ? "" : "_eager");
  }

  Device device;
  int replicas = 0;  // On GPUs, one for each.
  bool compile = true;
};

auto MakeSgd(SgdOptions options) {
  return [options](const Module& model) { return std::make_unique<Sgd>(model, options); };
}

class OnReplicas : public testing::TestWithParam<Placement> {
 protected:
  void SetUp() override {
    if (const auto why = test::WhyUnavailable(GetParam().device)) GTEST_SKIP() << *why;
  }

  static int replicas() { return GetParam().device.is_host() ? GetParam().replicas : cuda::DeviceCount(); }

  static LearnerOptions Placed(LearnerOptions options) {
    options.device = GetParam().device;
    options.replicas = replicas();
    options.compile = GetParam().compile;
    return options;
  }

  // (w * a - t)^2, with w = 1.
  static Learner Squared(std::optional<int> count = {}) {
    const Symbol a = Input();
    const Symbol t = Input();
    const Symbol miss =
        Connect([](const Tensor& x, const Tensor& y) { return x - y; }, {Linear(1, {.bias = false})(a), t});
    const Symbol square = Connect([](const Tensor& x, const Tensor& y) { return x * y; }, {miss, miss});
    LearnerOptions options = Placed({.optimizer = MakeSgd({.lr = 0.1, .weight_decay = 0.1})});
    options.replicas = count.value_or(options.replicas);
    Learner learner(FunctionalModel({a, t}, {square}), {{1}, {1}}, options);
    Fill(learner, 1);
    return learner;
  }

  static void Fill(Learner& learner, double value) {
    learner.Edit(
        [&](const Module& model) { MapParameters(model, [&](const Tensor& p) { return ZerosLike(p) + value; }); });
  }
  static void Give(Learner& learner, const Learner& source) {
    learner.Edit([&](const Module& model) { CopyParameters(model, source.model()); });
  }
  static void Blend(Learner& learner, const Learner& source) {
    const auto blend = [](const Tensor& own, const Tensor& other) { return 0.6 * own + 0.4 * other; };
    learner.Edit([&](const Module& model) { ZipMapParameters(model, source.model(), blend); });
  }

  static Shares Everywhere() { return Shares(replicas(), {{FromValues({2}), FromValues({10})}}); }

  static void ExpectOutputs(const std::vector<TensorList>& outputs, double want) {
    ASSERT_EQ(outputs.size(), replicas());
    for (const TensorList& output : outputs) EXPECT_TRUE(Near(output.at(0), {want}));
  }
  static void ExpectGives(Learner& learner, double want) { ExpectOutputs(learner.Evaluate(Everywhere()), want); }
  static void ExpectWeight(const Learner& learner, double want) {
    for (int i = 0; i < std::ssize(learner.devices()); ++i)
      EXPECT_TRUE(Near(learner.model(i).Parameters().at(0), {want}));
  }

  static Learner TrainedA() {
    Learner a = Squared();
    EXPECT_EQ(a.outputs().at(0).shape, Dims{1});
    const std::vector<double> first_losses = {64, 2.6244, 0.166301};
    for (size_t round = 0; round < 10; ++round) {
      const std::vector<TensorList> outputs = a.Evaluate(Everywhere());
      if (round < first_losses.size()) ExpectOutputs(outputs, first_losses[round]);
      a.Backward();
      a.ApplyGradients();
    }
    ExpectWeight(a, kEndWeight);
    ExpectGives(a, kEndLoss);
    return a;
  }

  static Learner BFrom(const Learner& a) {
    Learner b = Squared();
    Give(b, a);
    ExpectGives(b, kEndLoss);
    return b;
  }

  static void ExpectCopyWorks(const Learner& a) {
    Learner copy = a.Clone();
    Fill(copy, 0);
    ExpectWeight(a, kEndWeight);
    Give(copy, a);
    ExpectGives(copy, kEndLoss);
  }

  static Module SmallNetwork() {
    Seed(3);
    return Sequential(Linear(9), Tanh, LayerNorm(), Linear(4));
  }
};

INSTANTIATE_TEST_SUITE_P(, OnReplicas,
                         testing::Values(Placement{Device::Cpu(), 1}, Placement{Device::Cpu(), 2},
                                         Placement{Device::Cpu(), 4}, Placement{Device::Cpu(), 2, false},
                                         Placement{Device::Cuda()}),
                         testing::PrintToStringParamName());

TEST_P(OnReplicas, M01_TrainsMapsAndCopies) {
  Learner a = TrainedA();
  Learner b = BFrom(a);
  Fill(b, 0);
  ExpectGives(b, 100);
  ExpectGives(a, kEndLoss);
  ExpectCopyWorks(a);
  const Tensor one = Ones({1}, {.device = GetParam().device});
  EXPECT_THAT(ToDot(a.model(), {one, one}),
              testing::AllOf(HasSubstr("digraph"), HasSubstr("matmul"), HasSubstr("sub"), HasSubstr("mul")));

  if (!GetParam().device.is_host() && replicas() < 2) GTEST_SKIP() << "the round with unequal data needs two GPUs";
  Learner pair = Squared(2);
  pair.Evaluate({Share{{FromValues({2}), FromValues({10})}}, Share{{FromValues({1}), FromValues({10})}}});
  pair.Backward();
  for (const int i : {0, 1}) EXPECT_TRUE(Near(pair.model(i).Parameters()[0].grad(), {-25}));
  pair.ApplyGradients();
  ExpectWeight(pair, 3.49);
  EXPECT_FALSE(pair.model(0).Parameters()[0].SharesVariableWith(pair.model(1).Parameters()[0]));
}

TEST_P(OnReplicas, M02_MapFollowsTheStream) {
  Learner a = TrainedA();
  Learner b = BFrom(a);
  Stream stream({.device = GetParam().device});
  // Neither call can have run before both are queued.
  std::promise<void> queued;
  stream.Post([&] { queued.get_future().wait(); });
  stream.Post([&] { Fill(b, 0); });
  auto outputs = stream.Enqueue([&] { return b.Evaluate(Everywhere()); });
  ExpectWeight(b, kEndWeight);
  queued.set_value();
  stream.Wait();
  ExpectOutputs(outputs.get(), 100);
  ExpectGives(a, kEndLoss);
  ExpectCopyWorks(a);
}

TEST_P(OnReplicas, M03_ZipMaps) {
  const Learner a = TrainedA();
  Learner b = BFrom(a);
  Fill(b, 1);
  ExpectGives(b, 64);
  Blend(b, a);
  ExpectWeight(b, 2.575309);
  ExpectGives(b, 23.51651);
  ExpectWeight(a, kEndWeight);
}

TEST_P(OnReplicas, M04_ZipMapFollowsTheStream) {
  const Learner a = TrainedA();
  Learner b = BFrom(a);
  Fill(b, 1);
  ExpectGives(b, 64);
  Stream stream({.device = GetParam().device});
  stream.Post([&] { Blend(b, a); });
  auto outputs = stream.Enqueue([&] { return b.Evaluate(Everywhere()); });
  stream.Wait();
  ExpectOutputs(outputs.get(), 23.51651);
  ExpectWeight(b, 2.575309);
  ExpectWeight(a, kEndWeight);
}

TEST_P(OnReplicas, F26_ATiedWeightIsReducedAndSteppedOnce) {
  const Module model = Sequential(Linear(1, {.bias = false}), Linear(1, {.bias = false}));
  Tie(model, "1.weight", model, "0.weight");
  Learner learner(model, {{1, 1}}, Placed({.optimizer = MakeSgd({.lr = 0.1})}));
  Fill(learner, 3);
  // Their mean is 2: for two replicas, 1 and 3.
  Shares shares;
  for (int i = 0; i < replicas(); ++i) shares.push_back({{FromValues({2 * i + 3 - replicas()}, {1, 1})}});
  learner.Evaluate(shares);
  learner.Backward();
  for (int i = 0; i < replicas(); ++i) {
    const TensorList parameters = learner.model(i).Parameters();
    ASSERT_EQ(parameters.size(), 1);
    EXPECT_TRUE(Near(parameters[0].grad(), {12}));
    EXPECT_TRUE(Near(GradNorm(parameters), {12}));
  }
  learner.ApplyGradients();
  ExpectWeight(learner, 1.8);
  for (int i = 0; i < replicas(); ++i) {
    EXPECT_TRUE(learner.model(i).tensor("0.weight").SharesVariableWith(learner.model(i).tensor("1.weight")));
  }
}

TEST_P(OnReplicas, F31_UnevenAndEmptySharesGiveOneDevicesMean) {
  const Module model = Sequential(Linear(1, {.bias = false}), [](const Tensor& y) { return Mean(y); });
  for (const auto& [x, want] : {std::pair(FromValues({1, 2, 3, 4, 10}, {5, 1}), 4), {FromValues({10}, {1, 1}), 10}}) {
    Learner learner(model.Clone(), {x}, Placed({.optimizer = MakeSgd({.lr = 1})}));
    Fill(learner, 1);
    const Shares shares = learner.Split({{x}});
    if (replicas() == 2) {
      EXPECT_EQ(shares[1].inputs[0].size(0), x.size(0) == 5 ? 2 : 0);
    }
    learner.Evaluate(shares);
    EXPECT_TRUE(Near(learner.Backward(), {1.0 * want}));
    for (int i = 0; i < replicas(); ++i) EXPECT_TRUE(Near(learner.model(i).Parameters()[0].grad(), {1.0 * want}));
    learner.Edit([](const Module& own) { own.Parameters()[0].ClearGrad(); });
    EXPECT_TRUE(Near(learner.Fit(shares), {1.0 * want}));
    ExpectWeight(learner, 1 - want);
  }
}

TEST_P(OnReplicas, AReplicaWithoutRowsAddsNoNan) {
  const Module model = Sequential(Log, Linear(1, {.bias = false}), [](const Tensor& y) { return Mean(y); });
  Learner learner(model, {{1, 1}}, Placed({.optimizer = MakeSgd({.lr = 1})}));
  Fill(learner, 1);
  EXPECT_TRUE(Near(learner.Fit(FromValues({19}, {1, 1}), {}), {2.944439}));
  ExpectWeight(learner, -1.944439);
}

TEST_P(OnReplicas, TrainAsOneDeviceDoesAndStayEqual) {
  const LearnerOptions options = {.loss = CrossEntropyLoss(),
                                  .optimizer = MakeSgd({.lr = 0.3, .momentum = 0.9, .weight_decay = 0.01}),
                                  .clip_grad_norm = 0.5};
  Learner one(SmallNetwork(), {{2, 5}}, options);
  Learner many(one.model().Clone(), {{2, 5}}, Placed(options));
  for (const int64_t rows : {16, 13, 3, 16, 1, 9, 2}) {
    const Tensor x = Randn({rows, 5});
    const Tensor y = RandInt(0, 4, {rows});
    if (rows > 10) y.Narrow(0, 1, 8).Fill(-100);  // Ignored: all the labels of some replicas, and some of others'.
    if (rows % 2 == 0) {
      EXPECT_TRUE(Agree(many.Fit(x, y).To(Device::Cpu()), one.Fit(x, y)));
      continue;
    }
    // These add to the gradients of the next Fit.
    for (Learner* learner : {&one, &many}) {
      learner->Evaluate(learner->Split({{x}, y}));
      learner->Backward();
    }
  }
  for (const auto& [name, want] : one.model().State()) {
    const Tensor first = many.model().tensor(name).To(Device::Cpu());
    EXPECT_TRUE(Agree(first, want)) << name;
    for (int i = 1; i < replicas(); ++i) EXPECT_TRUE(Agree(many.model(i).tensor(name).To(Device::Cpu()), first, 0));
  }
}

TEST_P(OnReplicas, ABadLabelOnOneReplicaChangesNoneAndTrainingGoesOn) {
  Learner learner(SmallNetwork(), {{2, 5}}, Placed({.loss = CrossEntropyLoss()}));
  Learner untroubled = learner.Clone();
  const Tensor x = Randn({8, 5});
  const OnDevice waits_for(GetParam().device);
  EXPECT_THAT(ErrorOf([&] { learner.Fit(x, FromValues({0, 1, 2, 3, 0, 1, 2, 77}, {8}, {kInt64})); }), HasSubstr("77"));
  const Tensor y = FromValues({0, 1, 2, 3, 0, 1, 2, 3}, {8}, {kInt64});
  learner.Fit(x, y);
  untroubled.Fit(x, y);
  for (int i = 0; i < replicas(); ++i) {
    for (const auto& [name, want] : untroubled.model(i).State())
      EXPECT_TRUE(Agree(learner.model(i).tensor(name), want, 0));
  }
}

// It notes an entry of its table for each id, which the loss does not depend on.
struct Noting {
  Tensor operator()(const Tensor& ids) const {
    noted += Sum(IndexSelect(weight.Detach(), 0, ids));
    return Sum(weight);
  }
  Parameter weight = Ones({3});
  Buffer noted = Zeros({});
  NNC_MEMBERS(weight, noted)
};

TEST_P(OnReplicas, ABadIndexBesideTheLossChangesNone) {
  if (!GetParam().compile) GTEST_SKIP() << "eager code changes buffers as it goes";
  Learner learner(Noting{}, {{{1}, kInt64}}, Placed({}));
  Shares shares(replicas(), {{FromValues({0}, {1}, {kInt64})}});
  shares.back().inputs[0] = FromValues({77}, {1}, {kInt64});
  const OnDevice waits_for(GetParam().device);
  EXPECT_THAT(ErrorOf([&] { learner.Fit(shares); }), HasSubstr("77"));
  EXPECT_THAT(ErrorOf([&] { learner.Evaluate(shares); }), HasSubstr("77"));
  for (int i = 0; i < replicas(); ++i) {
    EXPECT_TRUE(Near(learner.model(i).tensor("weight"), {1, 1, 1}));
    EXPECT_TRUE(Near(learner.model(i).tensor("noted"), {0}));
  }
}

TEST(Learner, ReplicasDrawTheirOwnMasksAndInferWithTheFirstOnesStatistics) {
  Learner learner(Sequential(BatchNorm1d(), Dropout()), {{2, 64}}, {.replicas = 2});
  const Tensor x = Randn({4, 64});
  const NoGrad no_grad;
  const std::vector<TensorList> dropped = learner.Evaluate({Share{{x}}, Share{{x + 5}}});
  EXPECT_NE((dropped[0][0] == 0).ToVector<uint8_t>(), (dropped[1][0] == 0).ToVector<uint8_t>());
  learner.model().Eval();
  const std::vector<TensorList> inferred = learner.Evaluate({Share{{x}}, Share{{x}}});
  EXPECT_TRUE(Agree(inferred[1][0], inferred[0][0], 0));
}

// Two layers of one shape, of which a batch uses one, and a third that none does.
struct Experts {
  Tensor operator()(const Tensor& x) const { return Mean(x * (takes_first(x) ? first : second)); }
  std::function<bool(const Tensor&)> takes_first;
  Parameter first = Ones({1});
  Parameter second = Ones({1});
  Parameter unused = Ones({1});
  NNC_MEMBERS(first, second, unused)
};

TEST(Learner, ReplicasThatUseOtherParametersDoNotMixUpTheirGradients) {
  const Shares shares = {Share{{FromValues({2, 2, 2}, {3, 1})}}, Share{{FromValues({-8}, {1, 1})}}};
  LearnerOptions options = {.optimizer = MakeSgd({.lr = 1, .weight_decay = 0.5}), .replicas = 2};
  Learner compiled(Experts{[](const Tensor& x) { return x.size(0) > 1; }}, {{2, 1}}, options);
  EXPECT_THAT(ErrorOf([&] { compiled.Fit(shares); }), HasSubstr("the ranks disagree"));

  options.compile = false;
  Learner eager(Experts{[](const Tensor& x) { return IsTracing() || Sum(x).Item() > 0; }}, {{2, 1}}, options);
  eager.Fit(shares);
  for (const int i : {0, 1}) {
    EXPECT_TRUE(Near(eager.model(i).tensor("first"), {1 - 0.5 - 1.5}));
    EXPECT_TRUE(Near(eager.model(i).tensor("second"), {1 - 0.5 + 2}));
    EXPECT_TRUE(Near(eager.model(i).tensor("unused"), {1}));
  }
}

TEST(Learner, NoticesAWriteThatReachedOneReplica) {
  const Tensor x = Ones({4, 3});
  const Module model = Linear(3, {.bias = false});
  Learner learner(model, {x}, {.loss = MseLoss(), .replicas = 2});
  model.LoadState({{"weight", Ones({3, 3})}});
  EXPECT_THAT(ErrorOf([&] { learner.Fit(x, x); }), HasSubstr("replica 1 has another weight than the first"));
  learner.Edit([](const Module&) {});
  EXPECT_TRUE(Near(learner.Fit(x, x), {4}));

  model.LoadState({{"weight", Zeros({3, 3})}});
  EXPECT_THAT(ErrorOf([&] { learner.State(); }), HasSubstr("through Edit"));
  const auto go_on = [&] {
    for (int step = 0; step < 256; ++step) learner.Fit(x, x);
  };
  EXPECT_THAT(ErrorOf(go_on), HasSubstr("through Edit"));
}

// Its weight is large enough to be divided, has rows that do not share out evenly, and is channels-last.
Module Wide() {
  Seed(5);
  return Sequential(Conv2d(131, 2), [](const Tensor& y) { return y.Flatten(1); });
}
const Dims kWideBatch = {7, 512, 2, 2};

void ExpectSameState(Learner& got, Learner& want, bool exactly) {
  const TensorMap state = got.State();
  for (const auto& [name, tensor] : want.State()) {
    if (name.starts_with("replica")) continue;
    EXPECT_TRUE(exactly ? Agree(state.at(name), tensor, 0) : Agree(state.at(name), tensor)) << name;
  }
  for (int i = 1; i < std::ssize(got.devices()); ++i) {
    EXPECT_TRUE(Agree(got.model(i).tensor("0.weight"), got.model().tensor("0.weight"), 0));
  }
}

TEST(DividedUpdate, EachOptimizerGivesOneReplicasState) {
  using Made = std::unique_ptr<Optimizer>;
  const auto regularized = [](const Module& model, const Regularization& regularization) {
    Made optimizer = MakeSgd({.lr = 0.1, .momentum = 0.9})(model);
    optimizer->regularization() = regularization;
    return optimizer;
  };
  // With a large eps, the rounding of a tiny gradient is not blown up.
  const std::vector<std::pair<std::function<Made(const Module&)>, size_t>> cases = {
      {[](const Module& m) { return std::make_unique<AdamW>(m, AdamWOptions{.eps = 1e-3, .amsgrad = true}); }, 1},
      {[](const Module& m) { return std::make_unique<RmsProp>(m, RmsPropOptions{.eps = 1e-2, .centered = true}); }, 1},
      {[](const Module& m) { return std::make_unique<Adagrad>(m, AdagradOptions{.eps = 1e-2}); }, 1},
      {[](const Module& m) { return std::make_unique<Lamb>(m, LambOptions{.eps = 1e-3}); }, 0},
      {[&](const Module& m) { return regularized(m, {.l2 = 0.1, .max_grad_norm = 0.3}); }, 1},
      {[&](const Module& m) { return regularized(m, {.max_norm = 2}); }, 0},
  };
  for (const auto& [make, divided] : cases) {
    Optimizer* last = nullptr;
    LearnerOptions options = {.loss = MseLoss(), .clip_grad_norm = 0.5};
    options.optimizer = [&](const Module& model) {
      Made made = make(model);
      last = made.get();
      return made;
    };
    Learner one(Wide(), {kWideBatch}, options);
    options.replicas = 3;
    Learner many(one.model().Clone(), {kWideBatch}, options);
    EXPECT_EQ(last->divided().size(), divided);
    for (int step = 0; step < 2; ++step) {
      const Tensor x = Randn(kWideBatch);
      const Tensor y = Randn({7, 131});
      for (Learner* learner : {&one, &many}) learner->Fit(x, y);
    }
    ExpectSameState(many, one, /*exactly=*/false);
  }
}

TEST(DividedUpdate, ResumesOnAnyNumberOfReplicasAndSurvivesABadLabel) {
  const auto make = [](int replicas) {
    return Learner(Wide(), {kWideBatch}, {.loss = CrossEntropyLoss(), .replicas = replicas});
  };
  Learner unbroken = make(2);
  const Tensor x = Randn(kWideBatch);
  const Tensor y = RandInt(0, 131, {7});
  unbroken.Fit(x, y);
  Learner three = make(3);
  three.LoadState(unbroken.State());
  ExpectSameState(three, unbroken, /*exactly=*/true);

  Learner resumed = make(2);
  resumed.LoadState(three.State());
  const Tensor bad = y.Clone();
  bad[6].Fill(777);
  EXPECT_THAT(ErrorOf([&] { resumed.Fit(x, bad); }), HasSubstr("777"));
  for (Learner* learner : {&unbroken, &resumed}) {
    learner->Evaluate(learner->Split({{x}, y}));
    learner->Backward();
    learner->ApplyGradients();
  }
  ExpectSameState(resumed, unbroken, /*exactly=*/true);
}

TEST(DividedUpdate, IsWholeEvenIfAnObserverThrowsAfterIt) {
  struct Stopper final : Observer {
    void OnStep(const ObservedStep& step, const RunStep& run) override {
      run(nullptr);
      if (step.trains && step.replica == 0) Fail("stopped");
    }
  } stopper;
  Learner stopped(Wide(), {kWideBatch}, {.loss = MseLoss(), .replicas = 2});
  Learner unstopped = stopped.Clone();
  unstopped.Fit(Ones(kWideBatch), Ones({7, 131}));
  AddObserver(stopper);
  EXPECT_THAT(ErrorOf([&] { stopped.Fit(Ones(kWideBatch), Ones({7, 131})); }), HasSubstr("stopped"));
  RemoveObserver(stopper);
  ExpectSameState(stopped, unstopped, /*exactly=*/true);
}

TEST(DividedUpdate, DoesNotHideAWriteThatReachedOneReplica) {
  Learner learner(Wide(), {kWideBatch}, {.loss = MseLoss(), .replicas = 2});
  const auto fit = [&] { learner.Fit(Ones(kWideBatch), Ones({7, 131})); };
  fit();
  learner.model().tensor("0.weight").Detach()[130].Fill(1);
  EXPECT_THAT(ErrorOf(fit), HasSubstr("through Edit"));
  EXPECT_THAT(ErrorOf(fit), HasSubstr("through Edit"));
  learner.Edit([](const Module&) {});
  fit();
}

TEST(Learner, AFirstReplicaWithoutRowsKeepsItsStatistics) {
  Learner learner(BatchNorm1d(), {{2, 1}}, {.loss = MseLoss(), .replicas = 2});
  learner.Fit({Share{{Ones({0, 1})}, Ones({0, 1})}, Share{{Randn({4, 1})}, Ones({4, 1})}});
  EXPECT_TRUE(Near(learner.model().tensor("running_var"), {1}));
}

TEST(Learner, AnEditCanSetOneLayersMode) {
  Learner learner(Sequential(BatchNorm1d(), Linear(1)), {{2, 1}}, {.replicas = 2});
  learner.model().Eval();
  learner.Evaluate(learner.Split({{Ones({4, 1})}}));
  learner.model().Train();
  learner.Edit([](const Module& model) { model.child("0").Eval(); });
  EXPECT_TRUE(learner.model(1).training());
  EXPECT_FALSE(learner.model(1).child("0").training());
}

TEST(Learner, NamesWhatIsWrong) {
  const Tensor x = Ones({4, 3});
  EXPECT_THAT(ErrorOf([&] { Learner(Linear(1), {x}, {.replicas = 0}); }), HasSubstr("1 to 256 replicas, not 0"));
  Learner learner(Linear(2), {x}, {.loss = MseLoss(), .replicas = 2});
  EXPECT_THAT(ErrorOf([&] { learner.Backward(); }), HasSubstr("needs an Evaluate"));
  EXPECT_THAT(ErrorOf([&] { learner.Fit(x, {}); }), HasSubstr("needs a target"));
  EXPECT_THAT(ErrorOf([&] { learner.Fit(x, Ones({3, 2})); }), HasSubstr("cannot share out [3, 2] in a batch of 4"));
  EXPECT_THAT(ErrorOf([&] { learner.Fit({Share{{x}, x}}); }), HasSubstr("2 replicas, but 1 shares"));
  EXPECT_THAT(ErrorOf([&] { learner.Fit(Ones({0, 3}), Ones({0, 2})); }), HasSubstr("no rows"));

  learner.Fit(x, Ones({4, 2}));
  TensorMap state = learner.State();
  const std::vector<float> weight = learner.model().weight().ToVector();
  state["model.weight"] = Zeros({2, 3});
  state.erase("optimizer.bias.step");
  EXPECT_THAT(ErrorOf([&] { learner.LoadState(state); }), HasSubstr("bias.step"));
  EXPECT_EQ(learner.model().weight().ToVector(), weight);
}

}  // namespace
}  // namespace nnc
