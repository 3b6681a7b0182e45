// The arithmetic of the rules and schedules is checked against PyTorch in tests/models.

#include "gmock/gmock.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "models/optim/gradients.h"
#include "models/optim/metrics.h"
#include "models/optim/rmsprop.h"
#include "models/optim/schedule.h"
#include "models/optim/sgd.h"
#include "nnc/ops/ops.h"
#include "nnc/runtime/plan.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Exactly;
using test::kInf;
using test::kNan;
using test::Near;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

using Optim = test::EveryMode;
NNC_IN_EVERY_MODE(Optim);

TEST_P(Optim, TouchesOnlyItsOwnParametersAndClearsTheirGradients) {
  const Tensor own = FromValues({2}).RequireGrad();
  const Tensor other = FromValues({3}).RequireGrad();
  const Tensor unused = FromValues({4}).RequireGrad();
  Sgd optimizer({own, own, unused}, {.lr = 1, .weight_decay = 0.5});
  Run([&] { optimizer.Minimize(own * other); });
  EXPECT_TRUE(Exactly(Cat({own, other, unused}), {-2, 3, 4}));
  EXPECT_FALSE(own.grad().defined());
  EXPECT_FALSE(other.grad().defined());
}

TEST_P(Optim, AccumulatesAndScalesGradients) {
  const Tensor w = FromValues({1}).RequireGrad();
  Adam optimizer({w}, {.lr = 0.1, .grad_scale = 0.25});
  auto pass = Step([&](const Tensor& x) { optimizer.Backward(w * x); });
  pass(FromValues({100}));
  optimizer.ClearGrad();
  pass(FromValues({3}));
  pass(FromValues({5}));
  Run([&] { optimizer.Step(); });
  EXPECT_TRUE(Near(optimizer.State().at("0.exp_avg"), {0.2}));
}

TEST_P(Optim, GroupsSelectParametersThatDoNotExistYet) {
  const Module model = Linear(1);
  Sgd optimizer(model, {.lr = 1, .momentum = 0.5});
  optimizer.AddGroup({model, [](std::string_view name, const Tensor&) { return name == "bias"; }}).lr = 10;
  optimizer.SetLrFactor(0.5);
  const Tensor before = Run([&] {
    const Tensor y = model(Ones({1}));
    Tensor values = Cat({model.weight()[0], model.bias()});
    optimizer.Minimize(y);
    return values;
  });
  EXPECT_TRUE(Near(before - Cat({model.weight()[0], model.bias()}), {0.5, 5}));
  EXPECT_THAT(optimizer.State(), ElementsAre(Key("group1.bias.momentum_buffer"), Key("group1.bias.step"),
                                             Key("weight.momentum_buffer"), Key("weight.step")));
}

TEST_P(Optim, StateFollowsAModelThatMoves) {
  const Module model = Linear(1, {.bias = false});
  model.SetTensor("weight", Zeros({1, 1}));
  Sgd optimizer(model, {.lr = 1, .momentum = 0.5});
  for (const Device place : {device(), Device::Reference(), Device::Cpu()}) {
    model.To(place);
    const Tensor x = Ones({1}, {.device = place});
    Run([&] { optimizer.Minimize(model(x)); });
  }
  EXPECT_TRUE(Exactly(model.weight(), {-1 - 1.5 - 1.75}));
}

TEST_P(Optim, ParametersThatAreUntiedGetStateOfTheirOwn) {
  const Module model = Sequential(Linear(2, {.bias = false}), Linear(2, {.bias = false}));
  const Tensor x = Ones({1, 2});
  model(x);
  model.SetTensor("1.weight", model.tensor("0.weight"));
  Adam optimizer(model, {});
  auto step = Step([&] { optimizer.Minimize(Sum(model(x))); });
  step();
  model.SetTensor("0.weight", model.tensor("0.weight").Detach().Clone());
  step();
  const TensorMap state = optimizer.State();
  EXPECT_TRUE(Exactly(Stack({state.at("0.weight.step"), state.at("1.weight.step")}), {2, 2}));
}

TEST_P(Optim, RefusesAStateThatDoesNotFit) {
  const Tensor w = FromValues({1, 2}).RequireGrad();
  Adam optimizer({w});
  Run([&] { optimizer.Minimize(Sum(w)); });
  const auto error_with = [&](const std::string& name, const Tensor& value) {
    TensorMap state = optimizer.State();
    state["0.step"] = Full({}, 7, {kInt64});
    state[name] = value;
    if (!value.defined()) state.erase(name);
    return ErrorOf([&] { optimizer.LoadState(state); });
  };
  EXPECT_THAT(error_with("0.exp_avg_sq", Ones({1})), HasSubstr("must be [2], not [1]"));
  EXPECT_THAT(error_with("0.exp_avg_sq", {}), HasSubstr("has no 0.exp_avg_sq"));
  EXPECT_THAT(error_with("0.step", {}), HasSubstr("has no 0.step"));
  EXPECT_THAT(error_with("1.step", Ones({})), HasSubstr("1.step is not the state"));
  EXPECT_TRUE(Exactly(optimizer.State().at("0.step"), {1}));
}

std::vector<std::unique_ptr<Optimizer>> EachOptimizer(const std::vector<Tensor>& parameters) {
  std::vector<std::unique_ptr<Optimizer>> all;
  all.push_back(std::make_unique<Sgd>(parameters, SgdOptions{.momentum = 0.9, .dampening = 0.5}));
  all.push_back(std::make_unique<Adam>(parameters, AdamOptions{.amsgrad = true}));
  all.push_back(std::make_unique<RmsProp>(parameters, RmsPropOptions{.momentum = 0.9, .centered = true}));
  all.push_back(std::make_unique<Adagrad>(parameters, AdagradOptions{.lr_decay = 1, .initial_accumulator_value = 1}));
  all.push_back(std::make_unique<Lamb>(parameters));
  return all;
}

TEST_P(Optim, EachResumesBitForBitFromItsState) {
  const Tensor w = Randn({5}).RequireGrad();
  const auto originals = EachOptimizer({w});
  const auto resumed = EachOptimizer({w});
  auto step = Step([&](Optimizer* optimizer) { optimizer->Minimize(Sum(w * w)); });
  for (size_t i = 0; i < originals.size(); ++i) {
    step(originals[i].get());
    resumed[i]->LoadState(originals[i]->State());
    const Tensor start = w.Detach().Clone();
    step(originals[i].get());
    const Tensor want = w.Detach().Clone();
    {
      const NoGrad no_grad;
      w.CopyFrom(start);
    }
    step(resumed[i].get());
    EXPECT_TRUE(test::Agree(w, want, 0)) << i;
  }
}

TEST_P(Optim, GradientsCanBeWrittenBetweenBackwardAndStep) {
  const Tensor a = Zeros({2}).RequireGrad();
  const Tensor b = Zeros({2}).RequireGrad();
  Sgd optimizer({a, b}, {.lr = 1});
  Run([&] { optimizer.Backward(Sum(a + b)); });  // The two have one gradient, which is broadcast.
  a.grad()[1].CopyFrom(5);
  Run([&] { optimizer.Step(); });
  EXPECT_TRUE(Exactly(Cat({a, b}), {-1, -5, -1, -1}));
}

TEST_P(Optim, ZeroNormsAndSteadyGradientsGiveNoNan) {
  const Tensor zero = Zeros({}).RequireGrad();
  const Tensor still = Ones({2}).RequireGrad();
  Lamb lamb({zero, still}, {.lr = 0.5, .weight_decay = 0});
  lamb.regularization().max_grad_norm = 1;
  Run([&] { lamb.Minimize(zero + Sum(still * 0)); });
  EXPECT_TRUE(Near(Cat({zero.Unsqueeze(0), still}), {-0.5, 1, 1}));

  const Tensor w = Zeros({64}).RequireGrad();
  const Tensor gradient = Rand({64});
  RmsProp centered({w}, {.alpha = 0.3, .centered = true});
  auto step = Step([&] { centered.Minimize(Sum(w * gradient)); });
  for (int i = 0; i < 30; ++i) step();
  EXPECT_TRUE(All(IsFinite(w)).Item<bool>());
}

TEST(Fusion, AnUpdateIsPartOfTheStepAndItsNumbersRecompileNothing) {
  const Tensor w = Randn({1000}).RequireGrad();
  const auto all = EachOptimizer({w});
  for (const auto& optimizer : all) {
    auto step = Compile([&] { optimizer->Minimize(Sum(w * w)); });
    for (int i = 1; i < 4; ++i) {
      optimizer->SetLrFactor(1.0 / i);
      optimizer->regularization().l1 = 0.1 * i;
      step();
    }
    EXPECT_EQ(step.compilations(), 1);
    // One for the scalars and one for the elements. LAMB must also wait for its norms.
    EXPECT_LE(step.plan().steps.size(), optimizer == all.back() ? 6 : 2);
  }
}

TEST(Groups, KeepTrackOfThousandsOfParameters) {
  constexpr int kCount = 10'000;
  std::vector<Module> layers(kCount);
  for (Module& layer : layers) layer = Linear(1);
  const Module model = Sequential(layers);
  Adam optimizer(model);
  optimizer.AddGroup({model, Selector::Biases()});
  EXPECT_THAT(ErrorOf([&] { optimizer.AddGroup({model, "*.bais"}); }), HasSubstr("did you mean"));
  TensorMap state;
  for (const Module::Slot& slot : model.Slots()) state[slot.path] = FromValues({1});
  model.LoadState(state);
  ASSERT_EQ(optimizer.parameters().size(), 2 * kCount);
  EXPECT_EQ(optimizer.parameters()[kCount].name(), "0.bias");
  EXPECT_EQ(model.Clone().State().size(), 2 * kCount);
}

TEST_P(Optim, MomentsNeverStaySubnormal) {
  const Tensor w = FromValues({1}).RequireGrad();
  Adam optimizer({w}, {.beta1 = 0.6, .beta2 = 0.6});
  auto step = Step([&](const Tensor& x) { optimizer.Minimize(w * x); });
  for (int i = 0; i < 250; ++i) step(FromValues({i == 0 ? 1 : 0}));
  EXPECT_TRUE(Exactly(optimizer.State().at("0.exp_avg"), {0}));
  EXPECT_TRUE(Exactly(optimizer.State().at("0.exp_avg_sq"), {0}));
}

TEST_P(Optim, ClipsAndChecksGradients) {
  const std::vector<Tensor> parameters = {Ones({1}).RequireGrad(), Ones({1}).RequireGrad(), Ones({1}).RequireGrad()};
  const auto clip = [&](double first, double second) {
    for (const Tensor& parameter : parameters) parameter.ClearGrad();
    return Run([&] {
      (parameters[0] * first + parameters[1] * second).Backward();
      const Tensor finite = GradsAreFinite(parameters).To(kFloat32);
      const Tensor norm = ClipGradNorm(parameters, 10);
      return Stack({finite, norm, parameters[0].grad()[0], parameters[1].grad()[0]});
    });
  };
  EXPECT_TRUE(Near(clip(3, 4), {1, 5, 3, 4}));
  EXPECT_TRUE(Near(clip(3e30, 4e30), {1, 5e30, 6, 8}));
  EXPECT_TRUE(Near(clip(3, kNan), {0, kNan, kNan, kNan}));
  EXPECT_TRUE(Near(clip(kInf, 4), {0, kInf, kNan, 0}));
}

TEST_P(Optim, TopKAccuracy) {
  const Tensor scores = FromValues({1, 3, 2, 5, 5, 0, 5, 5, 0, 9, kNan, 0}, {4, 3});
  const Tensor labels = FromValues({2, 0, 1, 0}, {4}, {kInt64});
  EXPECT_TRUE(Exactly(Run([&] { return InTopK(scores, labels); }), {0, 1, 0, 0}));
  EXPECT_TRUE(Exactly(Run([&] { return Accuracy(scores, labels, 2); }), {0.75}));
  EXPECT_THAT(ErrorOf([&] { Run([&] { return Accuracy(scores, labels + 1); }); }), HasSubstr("3"));
  EXPECT_THAT(ErrorOf([&] { Accuracy(scores, labels, 4); }), HasSubstr("k must be from 1 to 3"));
  EXPECT_THAT(ErrorOf([&] { Accuracy(scores, labels.Narrow(0, 0, 1)); }), HasSubstr("one label a row"));
}

TEST(Options, AreChecked) {
  const Tensor w = Ones({1}).RequireGrad();
  EXPECT_THAT(ErrorOf([&] { Sgd({w}, {.lr = -1}); }), HasSubstr("sgd: lr"));
  EXPECT_THAT(ErrorOf([&] { Sgd({w}, {.nesterov = true}); }), HasSubstr("needs momentum"));
  EXPECT_THAT(ErrorOf([&] { AdamW({w}, {.beta2 = 1}); }), HasSubstr("beta"));
  EXPECT_THAT(ErrorOf([&] { RmsProp({w}, {.alpha = 1}); }), HasSubstr("rmsprop: alpha"));
  EXPECT_THAT(ErrorOf([&] { Adagrad({w}, {.lr_decay = -1}); }), HasSubstr("adagrad: lr_decay"));
  EXPECT_THAT(ErrorOf([&] { Lamb({w}, {.beta1 = kNan}); }), HasSubstr("lamb: beta1"));
  EXPECT_THAT(ErrorOf([&] { Adam({Ones({1})}); }), HasSubstr("RequireGrad"));
  EXPECT_THAT(ErrorOf([&] { CosineSchedule(0); }), HasSubstr("at least 1"));
  Adam optimizer({w});
  EXPECT_THAT(ErrorOf([&] { optimizer.options(1); }), HasSubstr("no group 1"));
  EXPECT_THAT(ErrorOf([&] { optimizer.Minimize((w * 2).Detach()); }), HasSubstr("has no history"));
  optimizer.options().lr = kNan;
  EXPECT_THAT(ErrorOf([&] { optimizer.Minimize(w * 2); }), HasSubstr("adam: lr"));
  EXPECT_TRUE(Exactly(w, {1}));
}

TEST(Schedules, StayAtTheirLastValue) {
  EXPECT_EQ(CosineSchedule(10, 0.25)(15), 0.25);
  EXPECT_EQ(WarmUpSchedule(10)(15), 1);
  EXPECT_EQ(WarmUpSchedule(0, ConstantSchedule(0.5))(0), 0.5);
}

}  // namespace
}  // namespace nnc
