#include "models/config/config.h"

#include <cmath>
#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "models/config/layer_registry.h"
#include "models/layers/manual_layer.h"
#include "models/layers/parameter_tools.h"
#include "models/optim/adam.h"
#include "models/optim/sgd.h"
#include "models/zoo/zoo.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "tests/support/fuzz.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using test::Near;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

constexpr const char* kP01 = "tests/deploy/p01.json";

// The tests write ' for ".
std::string Text(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return text;
}
Config Parse(const std::string& text, const Config::Args& args = {}) {
  return Config::Parse(Text(text), "n.json", args);
}
Module Layer(const std::string& text) { return MakeLayer(Json::Parse(Text(text), "n.json")); }

// A dense layer from a description, for examples of shape [2].
class ConfiguredLayer : public test::EveryMode {
 protected:
  static ManualLayer Make() { return {Layer("{'type': 'linear', 'outputs': 3}"), {2}}; }

  static ManualLayer MakeAndSet() {
    ManualLayer dense = Make();
    const TensorOptions host = {.device = Device::Cpu()};
    SetParameters(dense.module(), FromValues({1, 1, 1, 2, 0, 1}, {2, 3}, host).Transpose(), "weight");
    SetParameters(dense.module(), FromValues({1, 1, 1}, {3}, host), "bias");
    return dense;
  }

  static void ExpectForward() {
    ManualLayer dense = MakeAndSet();
    const Tensor x = FromValues({1, 2, 3, 4, 5, 6}, {3, 2});
    const Tensor y = Run([&] { return dense.Forward(x); });
    EXPECT_TRUE(dense.module().training());
    EXPECT_EQ(y.device(), device());
    EXPECT_TRUE(Exactly(y.To(Device::Cpu()), {6, 2, 4, 12, 4, 8, 18, 6, 12}));
  }

  static void ExpectBackward() {
    ManualLayer dense = MakeAndSet();
    EXPECT_THAT(ErrorOf([&] { dense.Backward(Ones({3, 3})); }), HasSubstr("only after Forward"));
    dense.Forward(FromValues({1, 2, 3, 4, 5, 6}, {3, 2}));
    const auto expect = [&](const Tensor& dy, const std::vector<std::vector<double>>& want) {
      const ManualLayer::Gradients got = Run([&] { return dense.Backward(dy); });
      ASSERT_EQ(got.parameters.size(), 2);
      EXPECT_TRUE(Exactly(got.input, want[0]));
      EXPECT_TRUE(Exactly(got.parameters[0].Transpose(), want[1]));
      EXPECT_TRUE(Exactly(got.parameters[1], want[2]));
    };
    expect(FromValues({1, 1, 1, 2, 2, 2, 3, 3, 3}, {3, 3}), {{3, 3, 6, 6, 9, 9}, {22, 22, 22, 28, 28, 28}, {6, 6, 6}});
    expect(FromValues({1, 2, 3, 4, 5, 6, 7, 8, 9}, {3, 3}),
           {{6, 5, 15, 14, 24, 23}, {48, 57, 66, 60, 72, 84}, {12, 15, 18}});
  }
};

auto ModesOn(Device device) { return testing::Values(test::Mode{device, false}, test::Mode{device, true}); }
using CpuLayer = ConfiguredLayer;
using CudaLayer = ConfiguredLayer;
INSTANTIATE_TEST_SUITE_P(, CpuLayer, ModesOn(Device::Cpu()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CudaLayer, ModesOn(Device::Cuda()), testing::PrintToStringParamName());

TEST_P(CpuLayer, L01_SizesComeFromTheDescriptionAndTheExample) {
  ManualLayer dense = Make();
  EXPECT_EQ(dense.input_shape(), Dims{2});
  EXPECT_EQ(dense.output_shape(), Dims{3});
  EXPECT_EQ(dense.module().weight().shape(), (Dims{3, 2}));
  EXPECT_THAT(ErrorOf([&] { dense.Forward(Ones({2, 3})); }), HasSubstr("a batch of [2]"));
}
TEST_P(CpuLayer, L02_Forward) { ExpectForward(); }
TEST_P(CpuLayer, L03_ExplicitBackward) { ExpectBackward(); }
TEST_P(CudaLayer, L04_Forward) { ExpectForward(); }
TEST_P(CudaLayer, L05_ExplicitBackward) { ExpectBackward(); }

TEST(LayerTable, EachLayerIsItsOp) {
  const Tensor x = Rand({2, 2, 4, 4}) + 0.5;
  const Tensor y = Randn({2, 2, 4, 4});
  const Tensor labels = RandInt(0, 2, {2, 4, 4});
  const Tensor picks = FromValues({3, 0}, {2}, {kInt64});
  namespace fn = functional;
  struct Case {
    std::string type;
    std::string options;
    std::vector<Tensor> inputs;
    Tensor want;
  };
  const std::string ones = "'init': {'weight': 1}, ";
  const Tensor flat = y.Flatten(2);
  const std::vector<Case> cases = {
      {"identity", "", {y}, y},
      {"linear", ones + "'outputs': 1, 'bias': false", {y}, Sum(y, -1, {true})},
      {"conv2d",
       ones + "'channels': 2, 'kernel': [3, 1], 'stride': [1, 2], 'padding': 'same', 'dilation': 2, 'groups': 2, " +
           "'bias': false",
       {y},
       fn::Conv2d(y, Ones({2, 1, 3, 1}), {}, {{1, 2}, {2, 0}, 2, 2})},
      {"embedding", "'init': {'weight': 'eye'}, 'count': 4, 'width': 2", {picks}, FromValues({0, 0, 1, 0}, {2, 2})},
      {"parameter", ones + "'shape': [2, 3]", {y}, Ones({2, 3})},
      {"batch_norm1d", "'eps': 1", {flat}, fn::BatchNorm(flat, {}, {}, {}, {}, {.training = true, .eps = 1})},
      {"batch_norm2d", "'affine': false", {y}, fn::BatchNorm(y, {}, {}, {}, {}, {.training = true})},
      {"layer_norm", "'axes': 2", {y}, fn::LayerNorm(y, {4, 4})},
      {"relu", "", {y}, Relu(y)},
      {"sigmoid", "", {y}, Sigmoid(y)},
      {"tanh", "", {y}, Tanh(y)},
      {"softplus", "", {y}, Softplus(y)},
      {"gelu", "", {y}, Gelu(y)},
      {"gelu", "'approximate': 'tanh'", {y}, GeluTanh(y)},
      {"silu", "", {y}, y / (1 + Exp(-y))},
      {"leaky_relu", "'negative_slope': 0.5", {y}, Maximum(y, y / 2)},
      {"softmax", "'axis': 1", {y}, Softmax(y, 1)},
      {"log_softmax", "", {y}, LogSoftmax(y)},
      {"dropout", "'p': 1", {y}, ZerosLike(y)},
      {"max_pool2d", "'kernel': 3, 'stride': 2, 'ceil_mode': true", {y}, fn::MaxPool2d(y, 3, {2, 0, true})},
      {"avg_pool2d",
       "'kernel': 2, 'padding': 1, 'count_include_pad': false",
       {y},
       fn::AvgPool2d(y, 2, {2, 1, false, false})},
      {"adaptive_avg_pool2d", "", {y}, Mean(y, {2, 3}, {true})},
      {"pad", "'padding': [1, 0], 'value': 7", {y}, Pad(y, {1, 0}, 7)},
      {"flatten", "", {y}, y.View({2, 32})},
      {"reshape", "'shape': [-1, 8]", {y}, y.View({8, 8})},
      {"permute", "'axes': [0, 2, 3, 1]", {y}, y.Permute({0, 2, 3, 1})},
      {"transpose", "'first': 1", {y}, y.Transpose(1, 3)},
      {"squeeze", "'axis': 1", {y.Unsqueeze(1)}, y},
      {"unsqueeze", "'axis': -1", {y}, y.Unsqueeze(4)},
      {"contiguous", "'format': 'channels_last'", {y}, y},
      {"concat", "'axis': 1", {x, y}, Cat({x, y}, 1)},
      {"chunk", "'count': 2, 'axis': 2", {y}, y.Narrow(2, 2, 2)},
      {"slice", "'axis': -1, 'begin': 1, 'step': 2", {y}, y.Slice(3, 1, 4, 2)},
      {"select", "'axis': 1, 'index': -1", {y}, y.Select(1, 1)},
      {"cast", "'dtype': 'f64'", {y}, y.To(kFloat64)},
      {"add", "", {x, y, x}, x + y + x},
      {"mul", "", {x, y}, x * y},
      {"sub", "", {x, y}, x - y},
      {"div", "", {y, x}, y / x},
      {"minimum", "", {x, y}, Minimum(x, y)},
      {"maximum", "", {x, y}, Maximum(x, y)},
      {"matmul", "", {x, y}, Matmul(x, y)},
      {"reciprocal", "", {x}, 1 / x},
      {"abs", "", {y}, Abs(y)},
      {"exp", "", {y}, Exp(y)},
      {"log", "", {x}, Log(x)},
      {"square", "", {y}, y * y},
      {"sqrt", "", {x}, Sqrt(x)},
      {"sin", "", {y}, Sin(y)},
      {"cos", "", {y}, Cos(y)},
      {"scale", "'factor': -2", {y}, y * -2},
      {"pow", "'exponent': 3", {y}, y * y * y},
      {"constant", "'value': 3, 'dtype': 'i64'", {y}, Full({}, 3, {kInt64})},
      {"clamp", "'min': 0", {y}, Relu(y)},
      {"clamp", "'max': 0", {y}, -Relu(-y)},
      {"clamp", "'min': 0, 'max': 1", {y}, Clamp(y, 0, 1)},
      {"masked_fill", "'value': 0", {y, y < 0}, Relu(y)},
      {"index_select", "'axis': 2", {y, picks}, IndexSelect(y, 2, picks)},
      {"sum", "", {y}, Sum(y)},
      {"mean", "'axes': [2, 3], 'keepdim': true", {y}, Mean(y, {2, 3}, {true})},
      {"max", "'axes': -1", {y}, Amax(y, -1)},
      {"min", "'axes': -1", {y}, Amin(y, -1)},
      {"norm", "'axes': -1", {y}, VectorNorm(y, -1)},
      {"argmax", "", {y}, ArgMax(y, -1)},
      {"argmin", "'axis': 1", {y}, ArgMin(y, 1)},
      {"cross_entropy", "'label_smoothing': 0.1", {y, labels}, CrossEntropy(y, labels, {.label_smoothing = 0.1})},
      {"nll_loss", "'reduction': 'sum', 'ignore_index': 0", {y, labels}, -Sum(y.Select(1, 1) * labels)},
      {"mse_loss", "'reduction': 'none'", {x, y}, Square(x - y)},
      {"binary_cross_entropy", "", {Sigmoid(x), Sigmoid(y)}, BinaryCrossEntropyWithLogits(x, Sigmoid(y))},
      {"binary_cross_entropy_with_logits", "", {x, Sigmoid(y)}, BinaryCrossEntropy(Sigmoid(x), Sigmoid(y))},
  };
  std::set<std::string> tested = {"swish"};
  for (const auto& [type, options, inputs, want] : cases) {
    const Module layer = Layer(absl::StrCat("{'type': '", type, options.empty() ? "'" : "', ", options, "}"));
    EXPECT_TRUE(Agree(layer.Call(inputs).back(), want)) << type;
    tested.insert(type);
  }
  EXPECT_THAT(LayerTypes(), testing::IsSubsetOf(tested));
}

TEST(LayerTable, TakesLayersOfYourOwn) {
  static const bool registered = [] {
    RegisterLayer("swish", {"beta"}, [](const Json& options) -> Module {
      const double beta = options.Get("beta", 1.0);
      if (beta < 0) Fail("beta is negative");
      return [beta](const Tensor& x) { return x * Sigmoid(beta * x); };
    });
    return true;
  }();
  ASSERT_TRUE(registered);
  const std::string text = "{'args': {'b': 1}, 'model': [{'type': 'swish', 'beta': '$b'}]}";
  EXPECT_TRUE(Exactly(Parse(text, {{"b", "0"}}).MakeModel()(FromValues({6})), {3}));
  EXPECT_THAT(ErrorOf([&] { Parse(text, {{"b", "-1"}}).MakeModel(); }),
              HasSubstr("n.json: model[0]: beta is negative"));
  EXPECT_THAT(ErrorOf([] { Layer("{'type': 'swish', 'bta': 1}"); }), HasSubstr(R"(did you mean "beta"?)"));
  const auto identity = [](const Json&) { return Module(); };
  EXPECT_THAT(ErrorOf([&] { RegisterLayer("relu", {}, identity); }), HasSubstr("already"));
  EXPECT_THAT(ErrorOf([&] { RegisterLayer("other", {"from"}, identity); }), HasSubstr("cannot be an option"));
}

TEST(Network, IsAnyGraph) {
  const Module model = Layer(R"({'inputs': ['left', 'right'], 'outputs': ['difference', 'swapped', 'right'], 'layers': [
      {'name': 'tower', 'from': 'left', 'layers': [{'type': 'linear', 'outputs': 2, 'init': {'*': 1}}, 'square']},
      {'name': 'twin', 'from': 'right', 'reuse': 'tower'},
      {'name': 'difference', 'from': ['tower', 'twin'], 'type': 'sub'},
      {'name': 'halves', 'from': 'left', 'type': 'chunk', 'count': 2, 'axis': 0},
      {'name': 'swapped', 'from': ['halves.1', 'halves.0'], 'type': 'concat', 'axis': 0}]})");
  const TensorList outputs = model.Call({FromValues({1, 3}), FromValues({0, 1})});
  EXPECT_TRUE(Exactly(Cat({outputs.begin(), outputs.end()}), {21, 21, 3, 1, 0, 1}));
  EXPECT_THAT(model.State(), ElementsAre(Key("tower.0.bias"), Key("tower.0.weight")));
  EXPECT_TRUE(Exactly(Grad(outputs[0], model.tensor("twin.0.bias")), {6, 6}));
}

TEST(Network, RepeatsAndConditionsKeepNamesSteady) {
  const std::string text = R"({'args': {'n': 2, 'norm': false},
    'blocks': {'dense': {'args': {'width': '$n'}, 'layers': [{'type': 'linear', 'outputs': '$width', 'bias': false}]}},
    'model': [{'type': 'dense', 'repeat': 2}, {'type': 'layer_norm', 'bias': false, 'if': '$norm'},
              {'type': 'dense', 'width': 3}, {'name': 'run', 'repeat': '$n', 'type': 'dense', 'width': 3},
              {'reuse': 'run', 'repeat': 2}]})";
  const auto state = [&](const Config::Args& args) {
    const Module model = Parse(text, args).MakeModel();
    DryRun(model, {{1, 5}});
    return model.State();
  };
  EXPECT_THAT(state({}), ElementsAre(Key("0.0.weight"), Key("1.0.weight"), Key("3.0.weight"), Key("run.0.0.weight"),
                                     Key("run.1.0.weight")));
  EXPECT_THAT(state({{"n", "1"}, {"norm", "true"}}), ElementsAre(Key("0.0.weight"), Key("1.0.weight"), Key("2.weight"),
                                                                 Key("3.0.weight"), Key("run.0.0.weight")));
  EXPECT_TRUE(
      Exactly(Layer("[{'type': 'exp', 'repeat': 0}, {'type': 'exp', 'name': 'e', 'repeat': 0}]")(Ones({})), {1}));
}

TEST(Network, EachCopyOfANamedRepeatReusesTheSameLayer) {
  const Module model = Layer(R"([{'type': 'scale', 'factor': 2},
      {'name': 'run', 'repeat': 3, 'layers': [{'reuse': '0'}, {'type': 'scale', 'factor': 5}]}])");
  EXPECT_TRUE(Exactly(model(Ones({})), {2000}));
}

TEST(Network, AnInnerInitialiserWinsAndALayerCanBeFrozen) {
  const Module model = Layer(R"({'init': {'*': 1, '*.bias': 2}, 'layers': [
      {'type': 'linear', 'outputs': 1, 'frozen': true}, {'type': 'linear', 'outputs': 1, 'init': {'weight': 10}}]})");
  EXPECT_TRUE(Exactly(model(Ones({1})), {32}));
  EXPECT_EQ(Summarize(model, {{1}}).trainable, 2);
}

TEST(Network, ALayerOfAFrozenListCanBeTrained) {
  const Module model = Layer(R"({'frozen': true, 'layers': [
      {'type': 'linear', 'outputs': 4}, {'type': 'linear', 'outputs': 1, 'frozen': false}]})");
  EXPECT_EQ(Summarize(model, {{1}}).trainable, 5);
}

TEST(Network, TheEightBranchesOfP01Have16TensorsAnd230Values) {
  const Config config = Config::Read(kP01, {{"with_cost", "false"}});
  EXPECT_EQ(config.data().Dump(), R"({"kind": "simple", "features": 3})");
  ASSERT_EQ(config.Inputs().size(), 1);
  EXPECT_EQ(config.Inputs()[0].shape, Dims{3});
  const Module model = config.MakeModel();
  EXPECT_EQ(Summarize(model, {{2, 3}}).parameters, 230);
  EXPECT_EQ(model.Parameters().size(), 16);

  const Tensor x = Rand({2, 3});
  const auto dense = [&](const Tensor& h, const std::string& path) {
    return functional::Linear(h, model.tensor(path));
  };
  const auto in = [&](int i) { return dense(x, "b" + std::to_string(i) + ".dense.weight"); };
  const auto out = [&](int i, const Tensor& h) { return dense(h, "b" + std::to_string(i) + ".projection.weight"); };
  const Tensor logits = out(1, Sigmoid(in(1))) + out(2, in(2)) + out(3, Tanh(in(3))) +
                        Matmul(in(4), model.tensor("b4.dense.weight")) + out(5, Clamp(in(5), 0, 24)) +
                        out(6, Softplus(in(6))) + out(7, Square(in(7))) +
                        out(8, Square(in(8) + model.tensor("b8.dense.bias")));
  EXPECT_TRUE(Agree(model(x), Softmax(logits)));

  const Module with_cost = Config::Read(kP01).MakeModel();
  with_cost.LoadState(model.State());
  const Tensor labels = FromValues({2, 0}, {2}, {kInt64});
  EXPECT_TRUE(Agree(with_cost.Call({x, labels}).at(1), CrossEntropy(logits, labels)));
  EXPECT_EQ(with_cost.Parameters().size(), 16);
}

TEST(Arguments, AreReadAsTheKindOfTheirDefault) {
  const std::string text = R"({'args': {'n': 1, 'x': 0.5, 'on': false, 'text': '', 'list': [], 'outputs': null},
      'data': {'all': ['$n', '$x', '$on', '$text', '$list', '$$n', 'a$n']}, 'train': {'epochs': '$n'},
      'model': [{'type': 'linear', 'outputs': '$outputs'}]})";
  const Config config = Parse(text, Config::ParseArgs({"n=010", "x=.25", "on=True", "text=$007=", "list=[1, 2]"}));
  EXPECT_EQ(config.data()["all"].Dump(), Text("[10, 0.25, true, '$007=', [1, 2], '$n', 'a$n']"));
  EXPECT_EQ(Parse("{'args': {'t': '$$US'}, 'data': {'t': '$t'}, 'model': []}").data()["t"].AsString(), "$US");
  EXPECT_EQ(config.train().epochs, 10);
  EXPECT_EQ(config.train().batch_size, std::nullopt);
  EXPECT_THAT(ErrorOf([&] { config.MakeModel(); }), HasSubstr(R"(the argument "outputs" has no default)"));

  const Config supplied = config.Supply({{"outputs", "7"}, {"n", "3"}, {"other", "1"}});
  const Config again = Config::Parse(supplied.text(), supplied.source(), supplied.args());
  EXPECT_EQ(again.MakeModel()(Ones({1})).shape(), Dims{7});
  EXPECT_EQ(again.train().epochs, 10);

  const auto error = [&](const std::string& pair) { return ErrorOf([&] { Parse(text, Config::ParseArgs({pair})); }); };
  EXPECT_THAT(error("lst=[]"), HasSubstr(R"(n.json: there is no argument "lst"; did you mean "list"?)"));
  EXPECT_THAT(error("x=0,5"), HasSubstr(R"(n.json: args.x: expected a number, but was given "0,5")"));
  EXPECT_THAT(error("x=nan"), HasSubstr("expected a number"));
  EXPECT_THAT(error("on=maybe"), HasSubstr("expected true or false"));
  EXPECT_THAT(error("list=1,2"), HasSubstr(R"(the JSON given for "list")"));
  EXPECT_THAT(error("n"), HasSubstr("NAME=VALUE"));
  EXPECT_THAT(ErrorOf([] { Config::ParseArgs({"n=1", "n=2"}); }), HasSubstr("twice"));
}

TEST(Training, OptimizersHaveGroups) {
  const Config config = Parse(R"({'model': [{'type': 'linear', 'outputs': 1, 'init': {'*': 1}}, 'layer_norm'],
      'optimizer': {'type': 'sgd', 'lr': 0.5, 'l2': 1, 'groups': [
          {'select': {'rank': 1, 'not': '1'}, 'lr': 2}, {'select': '*', 'lr': 100, 'if': false},
          {'select': ['1.bias', {'index': 2, 'kind': 'weight'}], 'l2': 0, 'max_norm': 0.25}]}})");
  const Module model = config.MakeModel();
  const std::unique_ptr<Optimizer> optimizer = config.MakeOptimizer(model);
  DryRun(model, {{1, 1}});
  optimizer->Minimize(AddN({model.tensor("0.weight"), model.tensor("0.bias"), model.tensor("1.bias")}));
  EXPECT_TRUE(
      Exactly(Cat({model.tensor("0.weight")[0], model.tensor("0.bias"), model.tensor("1.bias")}), {0, -3, -0.25}));

  const std::unique_ptr<Optimizer> usual = Parse("{'model': []}").MakeOptimizer(model);
  EXPECT_EQ(dynamic_cast<AdamW&>(*usual).options().lr, 1e-3);
  for (const auto& [type, key] : std::map<std::string, std::string>{
           {"adam", "exp_avg"}, {"lamb", "exp_avg"}, {"rmsprop", "square_avg"}, {"adagrad", "sum"}}) {
    const auto other = Parse("{'model': [], 'optimizer': '" + type + "'}").MakeOptimizer(model);
    other->Minimize(model.tensor("0.bias") * 2);
    EXPECT_THAT(other->State(), testing::Contains(Key("0.bias." + key)));
  }
}

TEST(Training, SchedulesSpanTheRun) {
  const auto factors = [](const std::string& schedule) {
    const Schedule made = Parse("{'model': [], 'schedule': " + schedule + "}").MakeSchedule(10);
    return std::vector{made(0), made(1), made(2), made(6), made(10)};
  };
  EXPECT_TRUE(Near(factors("{}"), {1, 1, 1, 1, 1}));
  EXPECT_TRUE(Near(factors("{'type': 'cosine', 'warm_up': '20%', 'last': 0.5}"), {0, 0.5, 1, 0.75, 0.5}));
  EXPECT_TRUE(Near(factors("{'type': 'step', 'period': '50%'}"), {1, 1, 1, 0.1, 0.01}));
  EXPECT_TRUE(Near(factors("{'type': 'exponential', 'gamma': 4, 'period': 2}"), {1, 2, 4, 64, 1024}));
  EXPECT_TRUE(
      Near(factors("{'type': 'exponential', 'gamma': 4, 'period': 2, 'staircase': true}"), {1, 1, 4, 64, 1024}));
  EXPECT_TRUE(Near(factors("{'factor': 2, 'warm_up': 2, 'warm_up_from': 0.5}"), {1, 1.5, 2, 2, 2}));
}

// Reads it, and runs it on a batch of [3].
std::string Complaint(const std::string& text) {
  return ErrorOf([&] {
    const Config config = Parse(text);
    const Module model = config.MakeModel();
    config.MakeOptimizer(model);
    DryRun(model, {{2, 3}});
  });
}

TEST(Errors, ATypoNamesTheFileTheKeyAndTheNearestWord) {
  const std::string dense = "{'type': 'linear', 'name': 'dense', 'outputs': 3}";
  const std::vector<std::array<std::string, 3>> cases = {
      {"{'modle': []}", "unknown key", "model"},
      {"{'model': {'layer': []}}", "model", "layers"},
      {"{'model': ['rleu']}", "model[0]", "relu"},
      {"{'model': [{'outputs': 3, 'tpye': 'linear'}]}", "model[0]", "type"},
      {"{'model': [['relu', {'type': 'linear', 'output': 3}]]}", "model[0][1]", "outputs"},
      {"{'model': [{'type': 'lineer', 'if': false}]}", "model[0].type", "linear"},
      {"{'model': [{'if': false, 'layers': [['rleu']]}]}", "model[0].layers[0][0]", "relu"},
      {"{'model': [{'type': 'gelu', 'approximate': 'tan'}]}", "model[0].approximate", "tanh"},
      {"{'model': [{'type': 'cast', 'dtype': 'f33'}]}", "model[0].dtype", "f32"},
      {"{'args': {'width': 1}, 'model': [{'type': 'linear', 'outputs': '$wdth'}]}", "model[0].outputs", "width"},
      {"{'blocks': {'unit': ['relu']}, 'model': ['units']}", "model[0]", "unit"},
      {"{'blocks': {'unit': ['tan']}, 'model': ['unit']}", "blocks.unit[0]", "tanh"},
      {"{'blocks': {'u': {'args': {'size': 1}, 'layers': []}}, 'model': [{'type': 'u', 'siz': 2}]}", "model[0]",
       "size"},
      {"{'model': [" + dense + ", {'type': 'relu', 'from': 'dens'}]}", "model[1].from", "dense"},
      {"{'model': [" + dense + ", {'reuse': 'dens'}]}", "model[1].reuse", "dense"},
      {"{'model': {'layers': [" + dense + "], 'outputs': ['dens']}}", "model.outputs[0]", "dense"},
      {"{'model': [" + dense + ", {'type': 'layer_norm', 'tie': {'bias': 'dense.bas'}}]}", "model[1].tie.bias", "bias"},
      {"{'model': [{'type': 'layer_norm', 'init': {'wieght': 1}}]}", "model[0].init.wieght", "weight"},
      {"{'model': [{'type': 'layer_norm', 'init': {'bias': 'norml'}}]}", "model[0].init.bias", "normal"},
      {"{'model': [], 'optimizer': 'adamv'}", "optimizer", "adam"},
      {"{'model': [], 'optimizer': {'type': 'sgd', 'momentun': 1}}", "optimizer", "momentum"},
      {"{'model': [" + dense + "], 'optimizer': {'groups': [{'select': 'dens'}]}}", "optimizer.groups[0].select",
       "dense"},
      {"{'model': [], 'optimizer': {'groups': [{'selct': '*'}]}}", "optimizer.groups[0]", "select"},
      {"{'model': [], 'schedule': {'type': 'cosine', 'warmup': 1}}", "schedule", "warm_up"},
      {"{'model': [], 'train': {'epoch': 1}}", "train", "epochs"},
  };
  for (const auto& [text, key, nearest] : cases) {
    EXPECT_THAT(Complaint(text), AllOf(HasSubstr("n.json: " + key), HasSubstr("did you mean \"" + nearest + "\"?")));
  }
}

TEST(Errors, OthersLeadToTheirPlace) {
  const std::vector<std::array<std::string, 2>> cases = {
      {"{}", R"(the key "model" is missing)"},
      {"{'model': 'relu'}", "model: expected a list"},
      {"{'model': [{'type': 'linear', 'units': 1}]}", R"(model[0]: unknown key "units" (linear takes outputs, bias)"},
      {"{'model': [], 'optimizer': {'momentum': 1}}", R"(optimizer: unknown key "momentum" (adamw takes lr,)"},
      {R"({'model': [{'type': 'relu', 'name': 'a\u0000'}]})", R"(model[0].name: "a\x00" cannot be a name)"},
      {"{'model': ['linear']}", R"(model[0]: the key "outputs" is missing)"},
      {"{'model': [{'type': 'linear', 'outputs': 0}]}", "model[0].outputs: must be at least 1"},
      {"{'model': [{'type': 'dropout', 'p': 50}]}", "model[0].p: must be at most 1"},
      {"{'model': [{'type': 'conv2d', 'channels': 3, 'kernel': 1, 'groups': 2}]}", "model[0]: conv2d: 2 groups"},
      {"{'model': [{'type': 'relu', 'name': 'a'}, {'type': 'relu', 'name': 'a'}]}",
       R"(model[1]: the name "a" is taken)"},
      {"{'model': [{'type': 'relu', 'name': 'a.b'}]}", R"(model[0].name: "a.b" cannot be a name)"},
      {"{'model': ['relu', {'type': 'tanh', 'from': 'input'}]}", "model[0]: nothing uses this layer"},
      {"{'model': ['relu', {'type': 'exp', 'from': 'input', 'if': false}, 'tanh']}",
       R"(model[2]: this needs a "from")"},
      {"{'model': ['relu', 'add']}", "model[1]: in layer 1: expected two inputs"},
      {"{'model': ['relu', {'type': 'tanh', 'from': '0.1'}]}", "model[1]: in layer 1: there is no output number 1"},
      {"{'blocks': {'b': ['relu', 'batch_norm2d']}, 'model': ['tanh', {'name': 'x', 'layers': ['b']}]}",
       "blocks.b[1]: in layer x.0.1: batch_norm"},
      {"{'model': {'inputs': ['a', 'b'], 'layers': ['add']}}", R"(model: takes "a", "b", but was given 1 input)"},
      {"{'model': {'inputs': [{'name': 'a', 'shape': [4]}], 'layers': []}}",
       R"(model: the input "a" is a batch of [4])"},
      {"{'model': [], 'optimizer': {'lr': -1}}", "optimizer: adam: lr"},
      {"{'model': [], 'schedule': {'warm_up': 0.1}}", "schedule.warm_up: expected a whole number"},
      {"{'args': {'a': 1, 'b': ['$a']}, 'model': []}", "args.b[0]: one default cannot name another"},
      {"{'args': {'w': 1}, 'blocks': {'b': {'args': {'w': 2, 'h': '$w'}, 'layers': []}}, 'model': []}",
       "blocks.b.args.h: one default cannot name another"},
      {"{'model': [], 'data': 'x.csv'}", "data: expected an object"},
  };
  for (const auto& [text, want] : cases) EXPECT_THAT(Complaint(text), HasSubstr("n.json: " + want));
}

TEST(Errors, LimitsStopWhatWouldExplode) {
  EXPECT_THAT(Complaint("{'model': [{'repeat': 9999, 'layers': [{'repeat': 9999, 'layers': [{'type': 'relu', "
                        "'repeat': 99}]}]}]}"),
              HasSubstr("more than 10000 layers"));
  EXPECT_THAT(Complaint("{'blocks': {'b': ['b']}, 'model': ['b']}"), HasSubstr("does a block use itself?"));
  EXPECT_THAT(Complaint("{'blocks': {'b': {'args': {'x': 0}, 'layers': [{'type': 'b', 'x': ['$x', '$x']}]}}, "
                        "'model': [{'type': 'b', 'x': '" +
                        std::string(100'000, 'x') + "'}]}"),
              HasSubstr("more than 64 MiB"));
  std::string reuses = "'relu'";
  std::string doubles = "'identity'";
  for (int i = 0; i < 60; ++i) {
    const std::string last = "'" + std::to_string(i) + "'";
    absl::StrAppend(&reuses, ", [{'name': 'a', 'reuse': ", last, "}, {'reuse': 'a'}]");
    absl::StrAppend(&doubles, ", {'type': 'identity', 'from': [", last, ", ", last, "]}");
  }
  EXPECT_THAT(Complaint("{'model': [" + reuses + "]}"), HasSubstr("more than 10000 layers"));
  EXPECT_THAT(Complaint("{'model': [" + doubles + "]}"), HasSubstr("more than 10000 tensors"));
  EXPECT_THAT(Complaint(std::string(100, '[')), HasSubstr("nested more than 64"));
  EXPECT_THAT(Complaint(std::string(Config::kMaxBytes + 1, ' ')), HasSubstr("at most 1048576 bytes"));
}

TEST(Errors, AreAllThatMutantsCause) {
  const auto read = [](const std::string& text) {
    const Config config = Config::Parse(text, "fuzz");
    config.Inputs();
    config.MakeOptimizer(config.MakeModel());
    config.MakeSchedule(100)(50);
  };
  const std::string everything = Text(R"({'args': {'n': 2, 'on': true},
    'blocks': {'b': {'args': {'w': '$n'}, 'layers': [{'type': 'conv2d', 'channels': '$w', 'kernel': [3, 1]}]}},
    'model': {'inputs': [{'name': 'x', 'shape': [1, 5, 5]}], 'outputs': ['c.0'], 'layers': [
      {'type': 'b', 'repeat': 2, 'init': {'*': {'type': 'normal', 'std': 1}}}, {'reuse': '1.0', 'if': '$on'},
      {'type': 'b', 'tie': {'0.bias': '0.0.bias'}}, {'name': 'c', 'type': 'chunk', 'count': 2, 'axis': 1}]},
    'optimizer': {'type': 'lamb', 'groups': [{'select': ['0', {'index': 1}], 'lr': 1}]},
    'schedule': {'type': 'step', 'period': '10%', 'warm_up': 3}, 'train': {'epochs': 2}})");
  for (const std::string& valid : {everything, Config::Read(kP01).text()}) {
    const test::FuzzCounts counts = test::Fuzz(valid, read, 1000);
    EXPECT_GT(counts.read, 0);
    EXPECT_GT(counts.refused, 0);
  }
}

TEST(Files, MayHaveABomAndWindowsLineEnds) {
  const std::string path = testing::TempDir() + "/net.json";
  std::ofstream(path) << "\xEF\xBB\xBF// A comment.\r\n{\"model\":\r\n[\"square\"]}\r\n";
  EXPECT_TRUE(Exactly(zoo::Make(path)(FromValues({3})), {9}));
  EXPECT_THAT(ErrorOf([] { zoo::Find("absent.json"); }), HasSubstr("absent.json: "));
  EXPECT_THAT(ErrorOf([] { zoo::Find("resnet"); }), HasSubstr(R"(mlp, cnn, resnet20; did you mean "resnet20"?)"));
}

TEST(Zoo, ConfigurationsAreTheModelsOfTheBenchmark) {
  const Tensor x = Randn({2, 1, 4, 4});
  for (const auto& [name, written] : {std::pair("cnn", zoo::Cnn()), std::pair("resnet20", zoo::ResNet20())}) {
    const Tensor want = written(x);
    const Module configured = zoo::Make(name);
    configured.LoadState(written.State());
    EXPECT_TRUE(Agree(configured(x), want, 0)) << name;
  }
  for (const zoo::Entry& entry : zoo::Entries()) {
    EXPECT_EQ(DryRun(zoo::Find(entry.name).Supply({{"outputs", "3"}}).MakeModel(), {x})[0].shape, (Dims{2, 3}));
  }
}

// Two rings, and a product of columns: neither is linear.
TEST(Zoo, MlpLearnsATable) {
  Seed(1);
  const Tensor x = Randn({512, 4});
  const Tensor rings = (Sum(Square(x.Narrow(1, 0, 2)), 1) > 1.4).To(kInt64);
  const Tensor product = x.Narrow(1, 0, 1) * x.Narrow(1, 1, 1);
  for (const bool classes : {true, false}) {
    constexpr int kSteps = 300;
    const Config config = zoo::Find("mlp", {{"outputs", classes ? "2" : "1"}});
    const Module model = config.MakeModel();
    const auto loss = [&](int64_t begin) {
      const Tensor y = model(x.Narrow(0, begin, 128));
      return classes ? CrossEntropy(y, rings.Narrow(0, begin, 128)) : MseLoss(y, product.Narrow(0, begin, 128));
    };
    const auto optimizer = config.MakeOptimizer(model);
    const Schedule schedule = config.MakeSchedule(kSteps);
    auto step = Compile([&](int64_t begin) { optimizer->Minimize(loss(begin)); });
    for (int i = 0; i < kSteps; ++i) {
      optimizer->SetLrFactor(schedule(i));
      step(i % 3 * 128);
    }
    EXPECT_LT(loss(384).Item(), 0.15);  // On rows that it has not seen. A linear model has 0.69 and 1.
  }
}

}  // namespace
}  // namespace nnc
