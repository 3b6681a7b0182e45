// Selectors, the tools that take them, and summaries.

#include "gmock/gmock.h"
#include "models/layers/containers.h"
#include "models/layers/init.h"
#include "models/layers/layers.h"
#include "models/layers/parameter_tools.h"
#include "models/layers/summary.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;

Module Net() { return Sequential(Sequential(Linear(2), BatchNorm1d()).Named("body"), Relu, Linear(1).Named("head")); }

Module MadeNet() {
  const Module model = Net();
  DryRun(model, {{4, 2}});
  return model;
}

// The decoder is the encoder's transpose.
Module Autoencoder() {
  const Module model = Sequential(Linear(2, {.bias = false}), Linear(3, {.bias = false, .transposed = true}));
  Tie(model, "1.weight", model, "0.weight");
  return model;
}

bool IsTied(const Module& model) { return model.tensor("0.weight").SharesVariableWith(model.tensor("1.weight")); }

TEST(Selector, PicksByNameKindIndexOrPredicate) {
  const Module model = MadeNet();
  const auto pick = [&](const Selector& selector) { return SelectParameters(model, selector); };
  EXPECT_EQ(pick({}).size(), 6);
  EXPECT_THAT(pick("head"), ElementsAre(Key("head.weight"), Key("head.bias")));
  EXPECT_THAT(pick("body.*.bias"), ElementsAre(Key("body.0.bias"), Key("body.1.bias")));
  EXPECT_THAT(pick(Selector::Biases() && !Selector("body")), ElementsAre(Key("head.bias")));
  EXPECT_THAT(pick(Selector::Index(2) || "head.w*"), ElementsAre(Key("body.1.weight"), Key("head.weight")));
  EXPECT_THAT(pick(Selector::Weights() && [](std::string_view, const Tensor& p) { return p.rank() == 1; }),
              ElementsAre(Key("body.1.weight")));
  EXPECT_TRUE(pick(Selector::Index(5))[0].second.SharesVariableWith(model.Parameters()[5]));
  EXPECT_THAT(ErrorOf([&] { pick("hea"); }), HasSubstr(R"(did you mean "head"?)"));
  EXPECT_THAT(ErrorOf([&] { pick(!Selector("*.bais")); }), HasSubstr(R"(did you mean "*.bias"?)"));
  EXPECT_THAT(ErrorOf([&] { pick("body.1.running_mean"); }), HasSubstr("names no parameter"));
  EXPECT_THAT(ErrorOf([&] { pick(Selector::Index(6)); }), HasSubstr("has 6 parameters"));
  EXPECT_THAT(ErrorOf([] { SetParameters(Net(), 0); }), HasSubstr("body.0.weight does not exist"));
}

TEST(ParameterTools, SetMapAndZipMap) {
  const Module a = MadeNet();
  const Module b = MadeNet();
  SetParameters(a, 2);
  SetParameters(b, 10);
  SetParameters(b, FromValues({1, 2}), "head.weight");
  EXPECT_THAT(ErrorOf([&] { SetParameters(a, FromValues({7, 7})); }), HasSubstr("does not broadcast"));
  MapParameters(a, [](const Tensor& p) { return p * p; }, Selector::Weights());
  ZipMapParameters(a, b, [](const Tensor& own, const Tensor& other) { return own - other; }, "head");
  EXPECT_TRUE(Exactly(a.tensor("head.weight"), {3, 2}));
  EXPECT_TRUE(Exactly(a.tensor("head.bias"), {-8}));
  EXPECT_TRUE(Exactly(a.tensor("body.0.weight"), {4, 4, 4, 4}));
  EXPECT_TRUE(Exactly(a.tensor("body.1.running_var"), {1, 1}));
  EXPECT_TRUE(Exactly(b.tensor("head.weight"), {1, 2}));

  Sum(a.child("head")(FromValues({1, 2}))).Backward();
  MapGradients(a, [](const Tensor& gradient) { return gradient *= 3; });
  EXPECT_TRUE(Exactly(a.tensor("head.weight").grad(), {3, 6}));
  EXPECT_THAT(ErrorOf([&] { ZipMapParameters(a, b.child("head"), Maximum); }), HasSubstr("only one of the two"));
}

TEST(ParameterTools, CopyAndShareBeforeOrAfterTheFirstCall) {
  for (const auto make : {Net, MadeNet}) {
    const Module source = MadeNet();
    const Module model = make();
    Freeze(source, "body.0.bias");
    CopyParameters(model, source, "head");
    ShareParameters(model, source, "body.0");
    EXPECT_TRUE(Agree(model.tensor("head.weight"), source.tensor("head.weight"), 0));
    SetParameters(source, 5);
    model(Ones({4, 2}));
    EXPECT_TRUE(Exactly(model.tensor("body.0.bias"), {5, 5}));
    EXPECT_FALSE(source.tensor("body.0.bias").requires_grad());
    EXPECT_LT(model.tensor("head.bias").Item(), 1);
  }
  const Module wider = Net();
  DryRun(wider, {{4, 3}});
  EXPECT_THAT(ErrorOf([&] { ShareParameters(wider, MadeNet()); }), HasSubstr("body.0.weight is [2, 3] in one model"));
}

TEST(ParameterTools, TiesHoldBeforeAnythingIsMade) {
  const Module model = Autoencoder();
  const Module clone = model.Clone();
  Initialize(model, [](const Tensor& p) { init::Constant(p, 2); }, "1");
  EXPECT_TRUE(Exactly(model(Ones({3})), {24, 24, 24}));
  EXPECT_THAT(model.State(), ElementsAre(Key("0.weight")));
  EXPECT_THAT(SelectParameters(model, !Selector("1")), IsEmpty());
  EXPECT_THAT(clone.Parameters(), IsEmpty());
  clone(Ones({3}));
  EXPECT_TRUE(IsTied(clone));
  EXPECT_LT(Amax(clone.tensor("1.weight")).Item(), 1);

  for (const char* name : {"0.weight", "1.weight"}) {
    const Module loaded = Autoencoder();
    loaded.LoadState({{name, Ones({2, 3})}});
    loaded.To(Device::Reference());
    EXPECT_TRUE(IsTied(loaded));
    EXPECT_TRUE(Exactly(loaded(Ones({3}, {.device = Device::Reference()})), {6, 6, 6}));
  }
  EXPECT_THAT(ErrorOf([] { Autoencoder().LoadState({{"0.weight", Ones({2, 3})}, {"1.weight", Zeros({2, 3})}}); }),
              HasSubstr("are tied"));
  EXPECT_THAT(ErrorOf([] { Autoencoder()(Ones({4})); }), HasSubstr("1.weight is f32[2, 4]"));
  const Module net = MadeNet();
  EXPECT_THAT(ErrorOf([&] { Tie(net, "head.bias", net, "body.0.bias"); }), HasSubstr("which is [2]"));
  EXPECT_THAT(ErrorOf([&] { Tie(net, "body.0.bias", net, "body.1.running_var"); }), HasSubstr("a buffer"));
}

TEST(ParameterTools, FreezingReachesWhatIsNotMadeYet) {
  const Module model = Net();
  Freeze(model, "body");
  EXPECT_THAT(ErrorOf([&] { Freeze(model, [](std::string_view, const Tensor&) { return true; }); }),
              HasSubstr("does not exist"));
  EXPECT_EQ(Summarize(model, {{4, 2}}).trainable, 3);
  Freeze(model, Selector::Biases(), false);
  EXPECT_EQ(Summarize(model, {{4, 2}}).trainable, 7);

  for (const char* layer : {"0", "1"}) {
    const Module tied = Autoencoder();
    tied.child(layer).Freeze();
    EXPECT_FALSE(tied(Ones({3})).requires_grad());
  }
}

TEST(ParameterTools, TranslateRenamesAndConverts) {
  const TensorMap foreign = {{"fc/kernel", FromValues({1, 2}, {2, 1})}, {"fc/bias", Ones({1})}, {"epoch", Ones({})}};
  const std::map<std::string, std::string> names = {{"fc/kernel", "weight"}, {"fc/bias", "bias"}, {"epoch", ""}};
  const Module layer = Linear(1);
  layer.LoadState(Translate(
      foreign, {.rename = [&](const std::string& name) { return names.at(name); },
                .convert = [](const std::string& name, Tensor t) { return name == "weight" ? t.Transpose() : t; }}));
  EXPECT_TRUE(Exactly(layer(FromValues({10, 100})), {211}));
  EXPECT_THAT(ErrorOf([&] { Translate(foreign, {.rename = [](const std::string&) { return "x"; }}); }),
              HasSubstr("both renamed to x"));
}

TEST(DryRun, MakesParametersAndChangesNothingElse) {
  const Module model = Sequential(Embedding(5, 4), BatchNorm1d(), Dropout(), Flatten(), Linear(2));
  const Tensor draws = DefaultGenerator().state().Clone();
  EXPECT_THAT(DryRun(model, {TensorSpec({1 << 30, 3}, kInt64)}), ElementsAre(TensorSpec({1 << 30, 2})));
  EXPECT_EQ(model.tensor("4.weight").shape(), (Dims{2, 12}));
  EXPECT_TRUE(Exactly(model.tensor("1.num_batches_tracked"), {0}));
  EXPECT_TRUE(Agree(DefaultGenerator().state(), draws, 0));
  EXPECT_THAT(ErrorOf([&] { DryRun(model, {TensorSpec({2, 4}, kInt64)}); }), HasSubstr("needs it to be [4]"));
}

struct Gate {
  Tensor operator()(const Tensor& x) const { return gain * inner(x); }

  Module inner = [](const Tensor& x) { return -x; };
  Parameter gain = Ones({});
  NNC_MEMBERS(inner, gain)
};

TEST(Summary, ListsEachCallAndCountsSharedParametersOnce) {
  const Module shared = Linear(512);
  const Module model = Sequential(Flatten(), shared, Tanh, shared, BatchNorm1d(), Module(Gate()).Named("gate"));
  Freeze(model, "gate");
  EXPECT_EQ(ToString(Summarize(model, {{256, 2, 256}})),
            "Layer       Kind          Output         Parameters\n"
            "0           flatten       f32[256, 512]           0\n"
            "1           linear        f32[256, 512]     262,656\n"
            "2           tanh          f32[256, 512]           0\n"
            "1           linear        f32[256, 512]           0\n"
            "4           batch_norm1d  f32[256, 512]       1,024\n"
            "gate.inner  function      f32[256, 512]           0\n"
            "gate        Gate          f32[256, 512]           1\n"
            "Parameters: 263,681, of which 263,680 are trained\n"
            "Memory: parameters 1.01 MiB, gradients 1.01 MiB, buffers 0.00 MiB, layers' outputs 3.00 MiB\n");
}

TEST(InferenceMode, GivesEachModuleItsOwnModeBack) {
  const Module model = Net();
  model.child("body.1").Eval();
  {
    const InferenceMode inference(model);
    EXPECT_FALSE(model.child("head").training());
  }
  EXPECT_TRUE(model.child("head").training());
  EXPECT_FALSE(model.child("body.1").training());
}

TEST(Init, OrthogonalEyeAndLeCun) {
  for (const Dims& shape : {Dims{1, 1}, Dims{7, 7}, Dims{5, 2, 3, 3}, Dims{9, 4}}) {
    const Tensor weight = Zeros(shape).RequireGrad();
    init::Orthogonal(weight, 2);
    const Tensor matrix = weight.Flatten(1);
    const Tensor wide = matrix.size(0) <= matrix.size(1) ? matrix : matrix.Transpose();
    const Tensor eye = Zeros({wide.size(0), wide.size(0)});
    init::Eye(eye);
    EXPECT_TRUE(Agree(Matmul(wide, wide.Transpose()), 4 * eye));
  }
  const Tensor eye = Ones({2, 3});
  init::Eye(eye);
  EXPECT_TRUE(Exactly(eye, {1, 0, 0, 0, 1, 0}));
  for (const auto initialize : {init::LeCunUniform, init::LeCunNormal}) {
    const Tensor weight = Zeros({300, 25, 4});
    initialize(weight);
    EXPECT_NEAR(Std(weight).Item(), 0.1, 0.002);
    EXPECT_EQ(Amax(weight).Item() < 0.18, initialize == init::LeCunUniform);
  }
}

}  // namespace
}  // namespace nnc
