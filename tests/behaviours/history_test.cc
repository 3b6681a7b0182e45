// History lives only between live tensors.

#include <array>
#include <cmath>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/ops.h"
#include "tests/behaviours/variables.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using History = EveryMode;
NNC_IN_EVERY_MODE(History);

TEST_P(History, D12_GoesWithItsLastVariable) {
  std::vector<LiveCounts> counts;
  for (const int multiplications : {7, 70}) {
    Tensor x = Variable({32});
    Tensor y = Variable({0.5});
    Tensor last_input;
    Run([&] {
      for (int i = 0; i < multiplications; ++i) x = x * y;
      Drop(y);
      for (int i = 0; i < 3; ++i) {
        last_input = x;
        x = x * x;
      }
    });
    EXPECT_TRUE(Exactly(x, {multiplications == 7 ? std::ldexp(1, -16) : 0}));
    counts.push_back(TapeCounts());
  }
  EXPECT_EQ(counts[0], counts[1]);
}

TEST_P(History, D13_IsNotKeptAliveByConstants) {
  Tensor x = Variable({32});
  const Tensor y = FromValues({0.5});
  auto halve = Step([&] { x = x * y; });
  for (int i = 0; i < 10; ++i) halve();
  EXPECT_TRUE(Exactly(x, {0.03125}));
  const LiveCounts after_ten = TapeCounts();
  for (int i = 10; i < 100; ++i) halve();
  EXPECT_EQ(TapeCounts(), after_ten);
}

TEST_P(History, D14_DestructorHooks) {
  std::array<int, 7> runs = {};  // x0 to x4, y and g.
  const auto hook = [&](const Tensor& tensor, int i) { tensor.OnRelease([&runs, i] { ++runs[i]; }); };
  std::array<Tensor, 5> x = {Variable({32})};
  Tensor y = FromValues({0.9});
  Tensor g = Zeros({1});
  hook(x[0], 0);
  hook(y, 5);
  hook(g, 6);
  Run([&] {
    for (int k = 1; k <= 4; ++k) {
      x[k] = x[k - 1] * y;
      hook(x[k], k);
      EXPECT_EQ(runs[k - 1], 0);
      if (k > 1) Drop(x[k - 1]);
    }
    AddGrad(x[4], x[0], g);
  });
  EXPECT_TRUE(Near(x[4], {20.9952}));
  EXPECT_TRUE(Near(g, {0.6561}));
  EXPECT_EQ(runs[0], 0);
  Drop(x[0]);
  EXPECT_THAT(runs, ElementsAre(1, 1, 1, 1, 0, 0, 0));
  Drop(x[4], y, g);
  EXPECT_THAT(runs, Each(1));
}

TEST_P(History, D35_SurvivesLateDrops) {
  const LiveCounts baseline = TapeCounts();
  Tensor y = Variable({1.3});
  std::vector<Tensor> x(10);
  std::vector<Tensor> f(10);
  std::vector<Tensor> g(3);
  auto step = Step([&](int i) {
    f[i] = x[i] * y;
    if (i >= 5) AddGrad(f[i], y, g[std::min(i - 5, 2)]);
  });
  for (int i = 0; i < 10; ++i) {
    x[i] = Variable({i + 1});
    step(i);
    if (i == 7) Drop(f[0], f[1], f[2], f[3], f[4]);
  }
  EXPECT_TRUE(Near(f[9], {13}));
  EXPECT_TRUE(Near(Cat(g), {6, 7, 27}));
  x.clear();
  f.clear();
  g.clear();
  Drop(y);
  EXPECT_EQ(TapeCounts(), baseline);
}

TEST_P(History, F32_DeepChainsDoNotOverflowTheStack) {
  const LiveCounts baseline = TapeCounts();
  Tensor x = Variable({1});
  const auto chain = [&] {
    Tensor y = x;
    for (int i = 0; i < 200000; ++i) y = y + 1;
    return y;
  };
  {
    const Tensor y = Run([&] {
      Tensor end = chain();
      end.Backward();
      return end;
    });
    EXPECT_TRUE(Exactly(y, {200001}));
    EXPECT_TRUE(Exactly(x.grad(), {1}));
  }
  // Without a backward pass: from the result's end, and from the variable's.
  Tensor y = chain();
  Drop(y);
  EXPECT_EQ(TapeCounts().operations, baseline.operations);
  y = chain();
  Drop(x);
  EXPECT_EQ(TapeCounts().operations, baseline.operations);
  EXPECT_TRUE(Exactly(y, {200001}));
}

}  // namespace
}  // namespace nnc::test
