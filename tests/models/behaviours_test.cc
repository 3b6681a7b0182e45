// Models inside eager code, and the pitfalls of training them.

#include <filesystem>

#include "gmock/gmock.h"
#include "nnc/nnc.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Exactly;
using test::Near;
using testing::HasSubstr;

Module Dense(double weight) {
  const Module dense = Linear(1, {.bias = false});
  dense.SetTensor("weight", FromValues({weight}, {1, 1}));
  return dense;
}

class Behaviours : public test::EveryMode {
 protected:
  static void ExpectLayer(const std::function<Module()>& make, const std::vector<double>& inputs, double output,
                          double gradient) {
    std::vector<Tensor> x;
    x.reserve(inputs.size());
    for (const double input : inputs) x.push_back(FromValues({input}).RequireGrad());
    const auto [y, dx] = Run([&] {
      const Module layer = make();
      layer.Eval();
      const Tensor result = layer.Call(x).front();
      Sgd optimizer(layer, {.lr = 0.01, .weight_decay = 0.01});
      const Tensor result_gradient = Grad(result, x[0]);
      optimizer.Minimize(result);
      return std::pair(result, result_gradient);
    });
    EXPECT_TRUE(Near(y, {output}));
    EXPECT_TRUE(Near(dx, {gradient}));
    EXPECT_TRUE(Exactly(x[0], {inputs[0]}));
  }

  static void ExpectRegression(int passes_per_update, double want) {
    const Module dense = Linear(1);
    dense.LoadState({{"weight", FromValues({0.5}, {1, 1})}, {"bias", FromValues({0})}});
    Sgd optimizer(dense, {.lr = 0.01, .weight_decay = 0.01});
    auto step = Step([&](const Tensor& x, bool update) {
      optimizer.Backward(MseLoss(dense(Log(x)), 5));
      if (update) optimizer.Step();
    });
    LiveCounts early;
    for (int i = 0; i < 100; ++i) {
      step(Full(i % 2 == 0 ? Dims{1} : Dims{2, 1}, 10.0).RequireGrad(), (i + 1) % passes_per_update == 0);
      if (i == 3) early = TapeCounts();
    }
    EXPECT_EQ(TapeCounts(), early);
    dense.Eval();
    EXPECT_TRUE(Near(dense(Log(Full({1}, 10.0).RequireGrad())), {want}, 1e-4 / 5));
    EXPECT_TRUE(Near(Zeros({1}).CopyFrom(dense(Log(Full({1}, 10.0)))), {want}, 1e-4 / 5));
  }

  static void ExpectJointTraining(const Module& model, bool through_view) {
    const Tensor a = FromValues({0.2485}).RequireGrad();
    const Tensor w = model.Parameters().front();
    Sgd optimizer(model, {.lr = 1e-3, .grad_scale = 0.001});
    optimizer.AddGroup({a});
    const LiveCounts baseline = TapeCounts();
    auto pass = Step([&](int i) {
      const Tensor x = i * a;
      optimizer.Backward(Square(model(through_view ? x.View({1}) : x) + i));
    });
    for (int i = 0; i < 1000; ++i) {
      pass(i);
      if (i % 5 != 4) continue;
      ASSERT_EQ(TapeCounts().operations, baseline.operations);
      optimizer.SetLrFactor(i < 200 ? 1 : 0.1);
      optimizer.Step();
      if (i == 4) {
        EXPECT_TRUE(Near(Cat({a, w[0]}), {0.248466, 0.499983}, 2e-6));
      }
    }
    EXPECT_TRUE(Near(Cat({a, w[0]}), {-0.96259, 1.03886}, 1e-3 / 1.04));
    EXPECT_TRUE(Near(model(5 * a), {-5}, 1e-2 / 5));
  }

  static Module Tied(double weight) {
    const Module first = Dense(weight);
    const Module second = Linear(1, {.bias = false});
    second.SetTensor("weight", first.weight());
    return Sequential(first, second);
  }

  static void ExpectTiedStep(const Module& model) {
    ASSERT_EQ(model.Parameters().size(), 1);
    Sgd optimizer(model, {.lr = 0.1});
    const Tensor x = FromValues({2}).To(model.Parameters().front().device());
    const auto [gradient, norm] = Run([&] {
      optimizer.Backward(model(x));
      std::pair result(model.tensor("1.weight").grad(), GradNorm(optimizer.parameters()));
      optimizer.Step();
      return result;
    });
    EXPECT_TRUE(Near(gradient, {12}));
    EXPECT_TRUE(Near(norm, {12}));
    EXPECT_TRUE(Near(model.tensor("0.weight"), {1.8}));
    EXPECT_TRUE(model.tensor("1.weight").SharesVariableWith(model.tensor("0.weight")));
  }
};
NNC_IN_EVERY_MODE(Behaviours);

TEST_P(Behaviours, D17_TrainsWhileTheInputShapeChanges) { ExpectRegression(1, 4.99603); }

TEST_P(Behaviours, D18_ProductLayer) {
  ExpectLayer([] { return [](const Tensor& a, const Tensor& b) { return a * b; }; }, {1.23, 2}, 2.46, 2);
}
TEST_P(Behaviours, D19_QuotientLayer) {
  ExpectLayer([] { return [](const Tensor& a, const Tensor& b) { return a / b; }; }, {1.23, 2}, 0.615, 0.5);
}
TEST_P(Behaviours, D20_ReciprocalLayer) {
  ExpectLayer([] { return Reciprocal; }, {1.23}, 0.813008, -0.660982);
}
TEST_P(Behaviours, D21_LogLayer) {
  ExpectLayer([] { return Log; }, {1.23}, 0.207014, 0.813008);
}
TEST_P(Behaviours, D22_PowerLayer) {
  ExpectLayer([] { return [](const Tensor& a) { return Pow(a, 3); }; }, {2}, 8, 12);
}
TEST_P(Behaviours, D23_SinLayer) {
  ExpectLayer([] { return Sin; }, {0.5}, 0.479426, 0.877583);
}
TEST_P(Behaviours, D24_CosLayer) {
  ExpectLayer([] { return Cos; }, {0.5}, 0.877583, -0.479426);
}

TEST_P(Behaviours, D25_GradientsAddUpAcrossShapes) { ExpectRegression(2, 4.99802); }
TEST_P(Behaviours, D26_FreeVariableTrainsWithAModel) { ExpectJointTraining(Dense(0.5), false); }
TEST_P(Behaviours, D27_ViewsAtBothEndsOfAModel) { ExpectJointTraining(Sequential(Dense(0.5), Reshape({1})), true); }

TEST_P(Behaviours, D28_ReshapeCopiesWhatIsNotContiguous) {
  const Module model = Sequential(Reshape({4, 3, 2}), Permute({2, 0, 1}), Reshape({8, 3}));
  const Tensor y = Run([&] { return model(Arange(24.0).View({4, 3, 2})); });
  EXPECT_EQ(y.shape(), (Dims{8, 3}));
  EXPECT_TRUE(Exactly(y, {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23}));
}

TEST_P(Behaviours, F26_TiedWeightIsSteppedOnce) {
  ExpectTiedStep(Tied(3));
  const Module shared = Dense(3);
  ExpectTiedStep(Sequential(shared, shared));
}

TEST_P(Behaviours, F27_TiesSurviveSavingCloningAndMoving) {
  const Module original = Tied(3);
  const std::string path = testing::TempDir() + "/tied.safetensors";
  Save(original.State(), path);
  const Module loaded = Tied(0);
  loaded.LoadState(Load(path));
  ExpectTiedStep(loaded);
  ExpectTiedStep(original.Clone());
  EXPECT_TRUE(Exactly(original.tensor("0.weight"), {3}));
  original.To(device() == Device::Cpu() ? Device::Reference() : Device::Cpu());
  ExpectTiedStep(original);

  const Tensor five = FromValues({5}, {1, 1});
  Save({{"0.weight", five}, {"1.weight", five + 1}}, path);
  EXPECT_THAT(ErrorOf([&] { loaded.LoadState(Load(path)); }), HasSubstr("0.weight and 1.weight are tied"));
  EXPECT_TRUE(Near(loaded.tensor("0.weight"), {1.8}));
  loaded.LoadState({{"0.weight", five}, {"1.weight", five}});
  loaded.LoadState({{"1.weight", five}});
  EXPECT_TRUE(Exactly(loaded.tensor("0.weight"), {5}));
}

TEST_P(Behaviours, F30_LearningRateIsNotFrozen) {
  const Tensor w = FromValues({1}).RequireGrad();
  Sgd optimizer({w});
  auto step = Compile([&] { optimizer.Minimize(Sum(w)); });
  for (const double lr : {0.5, 0.25, 0.125}) {
    optimizer.options().lr = lr;
    step();
    EXPECT_TRUE(Exactly(w, {lr}));
  }
  EXPECT_EQ(step.compilations(), 1);
}

TEST_P(Behaviours, F30_StepCountIsNotFrozen) {
  const Tensor w = FromValues({1}).RequireGrad();
  Adam optimizer({w}, {.lr = 0.1});
  auto step = Compile([&] { optimizer.Minimize(Sum(w)); });
  for (const double want : {0.9, 0.8, 0.7}) {
    step();
    EXPECT_TRUE(Near(w, {want}));
  }
  EXPECT_EQ(step.compilations(), 1);
}

TEST_P(Behaviours, F34_CutOffFileLeavesTheModelAlone) {
  const Module model = Dense(3);
  const std::string path = testing::TempDir() + "/cut.safetensors";
  Save(Dense(7).State(), path);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THAT(ErrorOf([&] { model.LoadState(Load(path)); }), HasSubstr("cut.safetensors: the file is cut off"));
  EXPECT_TRUE(Exactly(model.weight(), {3}));
}

}  // namespace
}  // namespace nnc
