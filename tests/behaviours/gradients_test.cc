// Operations and their gradients on the eager graph.

#include <algorithm>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/ops.h"
#include "tests/behaviours/variables.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/dot/dot.h"

namespace nnc::test {
namespace {

using Gradients = EveryMode;
NNC_IN_EVERY_MODE(Gradients);

// x·log(x) + x·y, in four steps that overwrite f.
void H(const Tensor& x, const Tensor& y, const Tensor& f, const Tensor& z) {
  f.CopyFrom(Log(x));
  f.CopyFrom(x * f);
  z.CopyFrom(x * y);
  f.CopyFrom(f + z);
}

TEST_P(Gradients, D01_LogInfersItsShape) {
  const Tensor y = Run([] { return Log(FromValues({19})); });
  EXPECT_EQ(y.shape(), Dims{1});
  EXPECT_TRUE(Near(y, {2.944439}));
}

TEST_P(Gradients, D02_Reciprocal) {
  EXPECT_TRUE(Near(Run([] { return Reciprocal(FromValues({19})); }), {0.0526316}));
}

// The function's value and gradient at a point.
Tensor WithGradient(Tensor (*function)(const Operand&), double point) {
  const Tensor a = Variable({point});
  const Tensor y = function(a);
  return Cat({y, Grad(y, a)});
}

TEST_P(Gradients, D03_PowerWithANumber) {
  EXPECT_TRUE(Near(Run([] { return WithGradient([](const Operand& a) { return Pow(a, 3); }, 2); }), {8, 12}));
}

TEST_P(Gradients, D04_Sin) {
  EXPECT_TRUE(Near(Run([] { return WithGradient(Sin, 0.5); }), {0.479426, 0.877583}));
}

TEST_P(Gradients, D05_Cos) {
  EXPECT_TRUE(Near(Run([] { return WithGradient(Cos, 0.5); }), {0.877583, -0.479426}));
}

TEST_P(Gradients, D08_RepeatedAndSelectiveBackward) {
  const Tensor x = Variable({19});
  const Tensor y = Variable({1.2});
  const Tensor f = Zeros({1});
  const Tensor z = Zeros({1});
  Tensor dx;
  Tensor dy;
  Tensor dz;
  Run([&] {
    H(x, y, f, z);
    AddGrad(f, x, dx);
    AddGrad(f, y, dy);
    AddGrad(f, z, dz);
  });
  EXPECT_TRUE(Near(Cat({f, dx, dy, dz}), {78.74434, 5.144439, 19, 1}));

  // The history outlives the call that recorded it.
  dx.Fill(0);
  Run([&] {
    const std::vector<Tensor> both = Grad({f}, {x, y});
    dx += both[0];
    dy = both[1];
  });
  EXPECT_TRUE(Near(Cat({dx, dy}), {5.144439, 19}));
  EXPECT_THAT(ToDot(f), IsDigraphWith({"log", "mul", "add"}));
}

TEST_P(Gradients, D10_BatchNormUpdatesItsStatisticsInPlace) {
  std::vector<float> elements;
  for (int k = 0; k < 80; ++k) elements.push_back(static_cast<float>(37 * k % 80 + 1) / 80);
  const Tensor x = FromData(elements, {2, 2, 2, 10});
  const auto normalize = [](const Tensor& input, const Tensor& mean, const Tensor& variance) {
    const auto [output, saved_mean, inverse_std] = functional::BatchNormWithStatistics(
        input.Permute({0, 3, 1, 2}), mean, variance, Ones({10}), Zeros({10}), {.training = true});
    return std::vector{output.Permute({0, 2, 3, 1}), saved_mean, inverse_std};
  };

  const Tensor mean = Zeros({10});
  const Tensor variance = Zeros({10});
  const std::vector addresses = {mean.data(), variance.data()};
  const Tensor variable = x.Clone().RequireGrad();
  const std::vector<Tensor> taped = Run([&] { return normalize(variable, mean, variance); });
  EXPECT_EQ((std::vector{mean.data(), variance.data()}), addresses);

  // The direct route: the kernels of a plan, on plain tensors, with no tape and no tracing.
  GraphBuilder builder;
  const std::vector inputs = {builder.Input("x", x.shape()), builder.Input("mean", {10}), builder.Input("var", {10})};
  StaticGraph kernels = builder.Finish(normalize(inputs[0], inputs[1], inputs[2]));
  const std::vector plain = {x, Zeros({10}), Zeros({10})};
  const std::vector<Tensor> direct = kernels.Run(plain);
  for (size_t i = 0; i < taped.size(); ++i) EXPECT_TRUE(Agree(taped[i], direct[i]));
  EXPECT_TRUE(Agree(mean, plain[1]));
  EXPECT_TRUE(Agree(variance, plain[2]));

  const auto first_two = [](const Tensor& tensor) { return tensor.Flatten().Narrow(0, 0, 2); };
  EXPECT_TRUE(Near(first_two(taped[0]), {-1.527432, -0.218205}));
  EXPECT_TRUE(Near(first_two(taped[1]), {0.45, 0.5375}));
  EXPECT_TRUE(Near(first_two(taped[2]), {3.491273, 3.491273}));
  EXPECT_TRUE(Near(first_two(mean), {0.045, 0.05375}));
  EXPECT_TRUE(Near(first_two(variance), {0.009375, 0.009375}));
}

TEST_P(Gradients, D11_BackwardStepWithAbsentInputsAndOutputs) {
  const auto ops = command::RegisteredOps();
  const auto div = std::ranges::find(ops, "div", &command::OpDef::name);
  ASSERT_NE(div, ops.end());
  GradientContext context;
  context.upstreams = {Ones({1})};
  context.inputs = {Tensor(), FromValues({10})};
  context.results = {Tensor()};
  context.gradients = {Tensor(), Tensor()};
  context.needed = 0b01;
  Run([&] { (*div)->gradient(context); });
  EXPECT_TRUE(Near(context.gradients[0], {0.1}));
  EXPECT_FALSE(context.gradients[1].defined());
}

TEST_P(Gradients, D15_AccumulatesIntoItsOwnInput) {
  Tensor x = Variable({10});
  const Tensor f = Run([&] {
    const Tensor y = Log(x);
    y.CopyFrom(x * y);
    Tensor sum = y + x;
    AddGrad(sum, x, x, FromValues({1}));
    return sum;
  });
  EXPECT_TRUE(Near(f, {33.02585}));
  EXPECT_TRUE(Near(x, {14.302585}));
}

TEST_P(Gradients, D16_BorrowedStorageOutlivesTheGraph) {
  const Tensor owner = FromValues({10});
  Tensor y;
  {
    std::span memory(owner.mutable_data(), 1);
    const Tensor x = Borrow(memory, {1}, device()).RequireGrad();
    y = Run([&] { return Log(x); });
  }
  EXPECT_EQ(TapeCounts().operations, 0);
  EXPECT_TRUE(Near(y, {2.302585}));
  EXPECT_TRUE(Exactly(owner, {10}));
}

TEST_P(Gradients, D29_AccumulatesAcrossPasses) {
  Tensor x = Variable({19});
  const Tensor y = Variable({1.2});
  const Tensor f = Zeros({1});
  const Tensor z = Zeros({1});
  Tensor g;
  auto pass = Step([&] {
    H(x, y, f, z);
    AddGrad(f, x, g);
  });
  pass();
  EXPECT_TRUE(Near(Cat({f, g}), {78.74434, 5.144439}));
  x = Variable({10});
  pass();
  EXPECT_TRUE(Near(Cat({f, g}), {35.02585, 9.647024}));
}

}  // namespace
}  // namespace nnc::test
