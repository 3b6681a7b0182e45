#include "models/layers/layers.h"

#include <cmath>
#include <thread>

#include "gmock/gmock.h"
#include "models/layers/containers.h"
#include "models/layers/init.h"
#include "nnc/ops/ops.h"
#include "nnc/symbolic/graph.h"
#include "tests/support/compare.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> Names(const Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : module.NamedParameters()) {
    EXPECT_EQ(parameter.name(), name);
    names.push_back(name + ToString(parameter.shape()));
  }
  return names;
}

std::string ThisLine(Location where = Location::current()) { return ToString(where) + ":"; }

struct Block {
  Tensor operator()(Tensor x) {
    for (const Module& layer : layers) x = layer(x);
    gain.Prepare({x.size(-1)}, x, [](const Tensor& tensor) { init::Constant(tensor, 2); });
    if (IsTraining()) calls += 1;
    return head(x * gain + offset);
  }

  Module head = Linear(1, {.bias = false});
  std::vector<Module> layers = {Linear(3), Tanh};
  Parameter gain;
  Parameter offset = Zeros({});
  Buffer calls = Zeros({});
  NNC_MEMBERS(head, layers, gain, offset, calls)
};

TEST(Module, InfersSizesAndNamesParametersAsPyTorchDoes) {
  const Module model = Sequential(Conv2d(4, {3, 1}), Relu, Flatten(), Module(Block()).Named("block"));
  EXPECT_THAT(Names(model), ElementsAre("block.offset[]"));
  EXPECT_EQ(model(Ones({2, 3, 4, 5})).shape(), (Dims{2, 1}));
  EXPECT_THAT(Names(model),
              ElementsAre("0.weight[4, 3, 3, 1]", "0.bias[4]", "block.gain[3]", "block.offset[]",
                          "block.head.weight[1, 3]", "block.layers.0.weight[3, 40]", "block.layers.0.bias[3]"));
  EXPECT_TRUE(SameElements(model.tensor("0.weight").layout(), Layout::ChannelsLast({4, 3, 3, 1})));
  EXPECT_TRUE(Exactly(model.child("block").tensor("gain"), {2, 2, 2}));
  EXPECT_TRUE(model.child("block.layers.0").bias().SharesVariableWith(model.State().at("block.layers.0.bias")));
  model.Eval();
  model(Ones({7, 3, 4, 5}));
  EXPECT_TRUE(Exactly(model.tensor("block.calls"), {1}));
}

TEST(Module, ParametersFollowTheFirstInputsDeviceAndPrecision) {
  const Module layer = Linear(2);
  Compile(layer)(Ones({3}, {kFloat64, Device::Reference()}));
  EXPECT_EQ(layer.weight().device(), Device::Reference());
  EXPECT_EQ(layer.bias().dtype(), kFloat64);
}

TEST(Module, OpsLieInTheScopesOfTheirModules) {
  auto compiled = Compile(Sequential(Relu, Block()));
  compiled(Ones({2}));
  std::vector<std::string> scopes;
  for (const symbolic::Node& node : compiled.graph().nodes) scopes.push_back(ScopePath(node.provenance.scope));
  EXPECT_THAT(scopes, testing::IsSupersetOf({"", "1", "1/layers.0", "1/head"}));
}

TEST(Module, ErrorsPointAtTheUsersLine) {
  const Module model = Sequential(Identity(), Sequential(Linear(2), MaxPool2d(2)));
  EXPECT_THAT(ErrorOf([&] { model(Ones({}).To(kInt32)); }), HasSubstr(ThisLine() + " linear 1/0: expected floats"));
  EXPECT_THAT(ErrorOf([&] { model(Ones({3})); }), HasSubstr(ThisLine() + " max_pool2d"));
  EXPECT_THAT(ErrorOf([&] { model(Ones({4})); }), HasSubstr(ThisLine() + " 1.0.weight is f32[2, 3], but"));
  EXPECT_THAT(ErrorOf([&] { model(Ones({3}), Ones({3})); }), HasSubstr(ThisLine() + " 1/0: a module that takes 1"));
  EXPECT_THAT(ErrorOf([&] { Sequential(Matmul)(Ones({3}), Ones({4})); }), HasSubstr(ThisLine() + " matmul"));
  EXPECT_THAT(ErrorOf([&] { Linear(0); }), HasSubstr(ThisLine() + " linear"));
  const auto [own, line] = std::pair([](const Tensor& x) { return x.View({5}); }, ThisLine());
  EXPECT_THAT(ErrorOf([&] { Sequential(own)(Ones({3})); }), HasSubstr(line));
}

TEST(Module, RefusesParametersThatNoOptimiserWouldFind) {
  const Module hidden = Linear(2);
  const Module model = [hidden](const Tensor& x) { return hidden(x); };
  EXPECT_THAT(ErrorOf([&] { model(Ones({3})); }), HasSubstr("NNC_MEMBERS"));
  hidden.Freeze();
  EXPECT_FALSE(model(Ones({3})).requires_grad());
  EXPECT_THAT(ErrorOf([] { Block()(Ones({3})); }), HasSubstr("no module lists this parameter"));
  const auto scale = [gain = Parameter(Ones({}))](const Tensor& x) { return gain * x; };
  EXPECT_THAT(ErrorOf([&] { return Sequential(scale); }), HasSubstr("a Parameter that it does not list"));

  const Module layer = Linear(2);
  const Module tied = Sequential(layer, [layer](const Tensor& x) { return Matmul(x, layer.weight()); });
  EXPECT_EQ(tied(Ones({3})).shape(), Dims{3});
  EXPECT_THAT(ErrorOf([&] { tied.Clone()(Ones({3})); }), HasSubstr("NNC_MEMBERS"));
}

TEST(Module, AnUnlistedLayerWithoutStateFollowsItsCallersMode) {
  for (const Module& layer : {Dropout(1), Sequential(Relu, Sequential(Dropout(1)))}) {
    const Module model = [layer](const Tensor& x) { return layer(x); };
    EXPECT_TRUE(Exactly(model(Ones({2})), {0, 0}));
    model.Eval();
    EXPECT_TRUE(Exactly(model(Ones({2})), {1, 1}));
  }
}

TEST(Module, AListedLayerKeepsItsModeInsideAnUnlistedOne) {
  const Module dropout = Dropout(1);
  const Module model = Sequential(dropout, [dropout](const Tensor& x) { return Sequential(dropout)(x + 1); });
  model.Eval();
  dropout.Train();
  EXPECT_TRUE(Exactly(model(Ones({2})), {0, 0}));
}

TEST(Module, RefusesClashingNamesAndParametersThatAreViewsOfOneVariable) {
  EXPECT_THAT(ErrorOf([] { Sequential(Linear(1).Named("a"), Linear(1).Named("a")); }), HasSubstr("named a"));
  const Module layer = Linear(2);
  const Tensor both = Ones({3, 2});
  layer.SetTensor("weight", both.Narrow(0, 0, 2));
  layer.SetTensor("bias", both[2]);
  EXPECT_THAT(ErrorOf([&] { layer.Parameters(); }), HasSubstr("different views of one variable"));
}

TEST(Module, LoadsStateBeforeOrAfterItsFirstCall) {
  const auto make = [] { return Sequential(Conv2d(2, 2), BatchNorm2d()); };
  const Tensor x = Randn({2, 3, 4, 4});
  const Module source = make();
  const Module used = make();
  source(x);
  used(x * 2);
  TensorMap state = source.State();
  state["0.weight"] = state["0.weight"].Contiguous();
  source.Eval();
  for (const Module& model : {make(), used}) {
    model.LoadState(state);
    model.Eval();
    EXPECT_TRUE(Agree(model(x), source(x), 0));
    EXPECT_TRUE(SameElements(model.tensor("0.weight").layout(), source.tensor("0.weight").layout()));
    EXPECT_FALSE(model.tensor("0.bias").SharesVariableWith(source.tensor("0.bias")));
    EXPECT_TRUE(model.tensor("0.bias").requires_grad());
  }
}

TEST(Module, AStateThatDoesNotFitChangesNothing) {
  const Module layer = Linear(1);
  EXPECT_THAT(ErrorOf([&] { layer.State(); }), HasSubstr("until its first call"));
  EXPECT_THAT(ErrorOf([&] { layer.weight(); }), HasSubstr("until the module's first call"));
  layer.LoadState({{"weight", Ones({1, 2}, {kBFloat16})}, {"bias", Ones({1})}});
  const auto error = [&](const TensorMap& state) { return ErrorOf([&] { layer.LoadState(state); }); };
  const Tensor weight = Zeros({1, 2});
  EXPECT_THAT(error({{"weight", weight}}), HasSubstr("no tensor named bias"));
  EXPECT_THAT(error({{"weight", weight}, {"bias", Ones({})}}), HasSubstr("bias is f32[1], but was given f32[]"));
  EXPECT_THAT(error({{"weight", weight}, {"bias", Ones({1}, {kInt64})}}), HasSubstr("holds floats"));
  EXPECT_THAT(error({{"weight", weight}, {"bias", Ones({1})}, {"gain", weight}}), HasSubstr("named gain"));
  EXPECT_TRUE(Exactly(layer.weight(), {1, 1}));
  layer.LoadState({{"weight", weight}, {"gain", weight}}, {.strict = false});
  EXPECT_TRUE(Exactly(layer(Ones({2})), {1}));

  const Module wider = Linear(5);
  wider.LoadState(layer.State());
  EXPECT_THAT(ErrorOf([&] { wider(Ones({2})); }), HasSubstr("needs it to be [5, 2]"));
}

TEST(Module, ACloneHasItsOwnParametersAndModes) {
  const Module model = Sequential(Block(), Dropout(0.5));
  model.Eval();
  const Tensor y = model(Ones({2}));
  model.child("0.head").Freeze();
  const Module clone = model.Clone();
  for (const Tensor& parameter : model.Parameters()) init::Constant(parameter, 0);
  model.Train();
  EXPECT_TRUE(Agree(clone(Ones({2})), y, 0));
  EXPECT_FALSE(clone.tensor("0.head.weight").requires_grad());
  EXPECT_TRUE(clone.tensor("0.gain").requires_grad());
}

TEST(Module, ThreadsShareOneForInference) {
  const Module model = Sequential(Block(), BatchNorm1d(), Dropout(0.5));
  model.Eval();
  const Tensor x = Randn({4, 2});
  const Tensor want = model(x).Detach();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const NoGrad no_grad;
      for (int i = 0; i < 100; ++i) EXPECT_TRUE(Agree(model(x), want, 0));
    });
  }
}

TEST(FunctionalModel, HasSeveralInputsAndOutputsAndSharesLayers) {
  const Symbol left = Input();
  const Symbol right = Input();
  const Module tower = Linear(2, {.bias = false}).Named("tower");
  int runs = 0;
  const Module halves = [&](const Tensor& x) {
    ++runs;
    return Chunk(x, 2);
  };
  const Symbol a = tower(left);
  const Symbol parts = halves(a);
  const Module model =
      FunctionalModel({left, right}, {MseLoss()(a, tower(right)), Concat(0)(parts[1], Connect(Relu, {parts[0]}))});
  tower.SetTensor("weight", FromValues({-1, 2}, {2, 1}));

  const TensorList outputs = model.Call({FromValues({3}), FromValues({1})});
  EXPECT_TRUE(Exactly(outputs[0], {10}));
  EXPECT_TRUE(Exactly(outputs[1], {6, 0}));
  EXPECT_EQ(runs, 1);
  EXPECT_THAT(Names(model), ElementsAre("tower.weight[2, 1]"));
  EXPECT_TRUE(Exactly(Grad(outputs[0], tower.weight()), {-4, 8}));

  EXPECT_THAT(ErrorOf([&] { model(Ones({1})); }), HasSubstr("has 2 inputs, but was given 1"));
  EXPECT_THAT(ErrorOf([&] { model(Ones({1}), Ones({1})); }), HasSubstr("use Call"));
  EXPECT_THAT(ErrorOf([&] { FunctionalModel({right}, {a}); }), HasSubstr("not among its inputs"));
  EXPECT_THAT(ErrorOf([&] { FunctionalModel({left, left}, {a}); }), HasSubstr("its own call of Input"));
  EXPECT_THAT(ErrorOf([&] { FunctionalModel({left}, {parts})(Ones({1})); }), HasSubstr("symbol[i]"));
  EXPECT_THAT(ErrorOf([&] { FunctionalModel({left}, {parts[2]})(Ones({1})); }), HasSubstr("none is number 2"));
}

TEST(Layers, LossesTakeAPredictionAndATarget) {
  const Module loss = CrossEntropyLoss({.reduction = LossReduction::kSum});
  EXPECT_TRUE(test::Near(loss(Zeros({2, 3}), Zeros({2}, {kInt64})), {2 * std::log(3)}));
}

// Of 30,000 draws or more, so the margins are several standard errors.
void ExpectDrawn(const Tensor& tensor, double std, bool uniform) {
  EXPECT_NEAR(Mean(tensor).Item() / std, 0, 0.03);
  EXPECT_NEAR(Std(tensor).Item() / std, 1, 0.02);
  const double largest = Amax(Abs(tensor)).Item() / std;
  EXPECT_TRUE(uniform ? largest > 1.73 && largest < 1.7321 : largest > 3) << largest;
}

TEST(Init, HasPyTorchsDistributions) {
  const Tensor weight = Zeros({100, 50, 3, 2}).RequireGrad();  // The fans are 300 in and 600 out.
  init::XavierUniform(weight, 2);
  ExpectDrawn(weight, 2 * std::sqrt(2.0 / 900), true);
  init::XavierNormal(weight);
  ExpectDrawn(weight, std::sqrt(2.0 / 900), false);
  init::KaimingUniform(weight, {.negative_slope = 2});
  ExpectDrawn(weight, std::sqrt(2.0 / 5 / 300), true);
  init::KaimingNormal(weight, {.fan = init::Fan::kOut});
  ExpectDrawn(weight, std::sqrt(2.0 / 600), false);
  EXPECT_THAT(ErrorOf([] { init::XavierNormal(Zeros({3})); }), HasSubstr("not [3]"));
}

TEST(Init, LayersStartAsPyTorchsDo) {
  const Module linear = Linear(30000);
  linear(Ones({4}));
  ExpectDrawn(linear.weight(), std::sqrt(1.0 / 3 / 4), true);
  ExpectDrawn(linear.bias(), std::sqrt(1.0 / 3 / 4), true);
  const Module convolution = Conv2d(100, 5, {.groups = 2});
  convolution(Ones({24, 5, 5}));
  ExpectDrawn(convolution.weight(), std::sqrt(1.0 / 3 / 300), true);
  ExpectDrawn(Embedding(300, 100).weight(), 1, false);
  for (const Module& norm : {BatchNorm1d(), LayerNorm()}) {
    norm(Ones({2, 2}));
    EXPECT_TRUE(Exactly(Cat({norm.weight(), norm.bias()}), {1, 1, 0, 0}));
  }
}

}  // namespace
}  // namespace nnc
