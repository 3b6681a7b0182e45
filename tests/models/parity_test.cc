// Optimisers, schedules, layers and the zoo against PyTorch. make_goldens.py does the same steps.

#include <cmath>

#include "nnc/nnc.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::Agree;
using test::Near;

constexpr const char* kGoldens = "tests/models/goldens.safetensors";
constexpr int kSteps = 8;

Tensor Pattern(int salt, const Dims& shape) {
  std::vector<float> values(ElementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto index = static_cast<double>(i);
    values[i] = static_cast<float>(std::sin(0.37 * index * index + salt));
  }
  return FromData(values, shape);
}

class Optimizers : public test::EveryMode {
 protected:
  // The parameters are made after the device is chosen, and afresh for each case.
  std::vector<Tensor> NewParameters() {
    first_ = Pattern(1, {3, 7}).RequireGrad();
    second_ = Pattern(2, {5}).RequireGrad();
    return {first_, second_};
  }

  void Expect(const std::string& name, Optimizer&& optimizer, double max_norm = 0) {
    const Tensor want = Load(kGoldens).at(name);
    auto train = Step([&](int step, const Tensor& first_pattern, const Tensor& second_pattern) {
      Tensor loss = Sum(first_ * first_ * first_pattern);
      if (step != 2) loss = loss + Sum(second_ * second_ * second_pattern);
      optimizer.Backward(loss / Varying(std::pow(1 + step, 2)));
      if (max_norm > 0) ClipGradNorm(optimizer.parameters(), max_norm);
      optimizer.Step();
    });
    for (int step = 0; step < kSteps; ++step) {
      train(step, Pattern(step, first_.shape()), Pattern(step, second_.shape()));
      EXPECT_TRUE(Agree(Cat({first_.Flatten(), second_}), want[step])) << name << ", step " << step;
    }
  }

 private:
  Tensor first_;
  Tensor second_;
};
NNC_IN_EVERY_MODE(Optimizers);

TEST_P(Optimizers, Sgd) {
  Expect("sgd", Sgd(NewParameters(), {.lr = 0.1, .weight_decay = 0.1}));
  Expect("sgd_momentum", Sgd(NewParameters(), {.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.01}));
  Expect("sgd_nesterov", Sgd(NewParameters(), {.lr = 0.1, .momentum = 0.8, .nesterov = true}));
  Expect("sgd_clipped", Sgd(NewParameters(), {.lr = 0.5}), 0.3);
}

TEST_P(Optimizers, Adam) {
  Expect("adam", Adam(NewParameters(), {.lr = 0.1}));
  Expect("adam_decay",
         Adam(NewParameters(),
              {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.5, .eps = 1e-3, .weight_decay = 0.1, .amsgrad = true}));
}

TEST_P(Optimizers, AdamW) {
  Expect("adamw", AdamW(NewParameters(), {.lr = 0.1}));
  Expect("adamw_amsgrad", AdamW(NewParameters(), {.lr = 0.1, .beta2 = 0.5, .weight_decay = 0.2, .amsgrad = true}));
  const std::vector<Tensor> parameters = NewParameters();
  AdamW grouped(parameters, {.lr = 0.1, .weight_decay = 0.3});
  grouped.AddGroup({parameters[1]}).lr = 0.02;
  Expect("adamw_groups", std::move(grouped));
}

TEST_P(Optimizers, RmsProp) {
  Expect("rmsprop", RmsProp(NewParameters()));
  Expect("rmsprop_momentum",
         RmsProp(NewParameters(), {.lr = 0.02, .alpha = 0.8, .eps = 1e-3, .weight_decay = 0.1, .momentum = 0.5}));
  Expect("rmsprop_centered", RmsProp(NewParameters(), {.lr = 0.02, .alpha = 0.9, .momentum = 0.7, .centered = true}));
}

TEST_P(Optimizers, Adagrad) {
  Expect("adagrad", Adagrad(NewParameters()));
  Expect("adagrad_decay",
         Adagrad(NewParameters(),
                 {.lr = 0.2, .lr_decay = 0.3, .weight_decay = 0.1, .initial_accumulator_value = 0.4, .eps = 0.01}));
}

TEST_P(Optimizers, Lamb) {
  Expect("lamb", Lamb(NewParameters(), {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.9, .weight_decay = 0.2}));
}

TEST_P(Optimizers, Regularized) {
  Adam adam(NewParameters(), {.lr = 0.1, .grad_scale = 0.5});
  adam.regularization() = {.l1 = 0.02,
                           .l2 = 0.06,
                           .penalty_gradient = [](const Tensor& p) { return 0.04 * p; },
                           .max_grad_norm = 0.5,
                           .max_norm = 2.5};
  Expect("regularized", std::move(adam));
}

TEST(Schedules, MatchPyTorch) {
  const TensorMap goldens = Load(kGoldens);
  const std::map<std::string, Schedule> schedules = {{"step", StepSchedule(3, 0.5)},
                                                     {"exponential", ExponentialSchedule(3, 0.5)},
                                                     {"cosine", CosineSchedule(11, 0.1)},
                                                     {"warm_up", WarmUpSchedule(4, CosineSchedule(8), 0.2)}};
  for (const auto& [name, schedule] : schedules) {
    std::vector<double> factors(goldens.at(name).count());
    for (int step = 0; step < std::ssize(factors); ++step) factors[step] = schedule(step);
    EXPECT_TRUE(Near(factors, goldens.at(name).ToVector<double>(), 1e-12)) << name;
  }
}

class Models : public test::EveryMode {
 protected:
  static void Expect(const std::string& name, const Module& model, const Tensor& x, double tolerance) {
    model.Eval();
    Run([&] { model(x); });
    std::string shapes;
    for (const auto& [key, tensor] : model.State()) shapes += key + " " + ToString(tensor.shape()) + "\n";
    EXPECT_EQ(shapes, LoadMetadata(kGoldens).at(name));

    for (int salt = 0; const Tensor& parameter : model.Parameters()) {
      const NoGrad no_grad;
      parameter.CopyFrom(Pattern(salt++, parameter.shape()) / std::sqrt(parameter[0].count()));
    }
    const Tensor want = Load(kGoldens).at(name);
    const Tensor labels = Arange(x.size(0));
    Sgd optimizer(model, {.lr = 0.01});
    auto step = Step([&] {
      Tensor logits = model(x);
      if (model.training()) optimizer.Minimize(CrossEntropy(logits, labels));
      return logits;
    });
    for (int i = 0; i < 3; ++i) {
      model.Train(i < 2);
      EXPECT_TRUE(Agree(step(), want[i], tolerance)) << "pass " << i;
    }
  }

  // Rounding grows on its way through many layers and their gradients.
  static constexpr double kDeepTolerance = 1e-4;
};
NNC_IN_EVERY_MODE(Models);

TEST_P(Models, Mlp) { Expect("mlp", zoo::Mlp({16, 16, 10}), Pattern(0, {4, 12}), test::kTolerance); }

TEST_P(Models, Assorted) {
  const Module model =
      Sequential(Embedding(9, 8), LayerNorm({.axes = 2}),
                 Conv2d(6, {3, 2}, {.stride = {1, 2}, .padding = 1, .dilation = {2, 1}, .groups = 2}), Gelu,
                 BatchNorm2d({.affine = false, .track_running_stats = false}), AvgPool2d(2, {.ceil_mode = true}),
                 Flatten(2), BatchNorm1d({.eps = 1e-3, .momentum = 0.3}), LayerNorm({.bias = false}), Softmax(1),
                 Flatten(), Linear(10, {.bias = false}));
  std::vector<int64_t> indices(96);
  for (int i = 0; i < 96; ++i) indices[i] = i * i / 7 % 9;
  Expect("assorted", model, FromData(indices, {4, 4, 6}), test::kTolerance);
}

// These would take the scalar evaluator minutes.
using DeepModels = Models;
INSTANTIATE_TEST_SUITE_P(, DeepModels,
                         testing::Values(test::Mode{Device::Cpu(), false}, test::Mode{Device::Cpu(), true}),
                         testing::PrintToStringParamName());

TEST_P(DeepModels, Cnn) { Expect("cnn", zoo::Cnn(), Pattern(0, {4, 1, 28, 28}), kDeepTolerance); }
TEST_P(DeepModels, ResNet20) { Expect("resnet20", zoo::ResNet20(), Pattern(0, {4, 3, 12, 12}), kDeepTolerance); }

}  // namespace
}  // namespace nnc
