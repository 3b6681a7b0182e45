#include "nnc/dynamic/autograd.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

using ::testing::HasSubstr;

using Autograd = EveryMode;
NNC_IN_EVERY_MODE(Autograd);

TEST_P(Autograd, GradientsCanBeDifferentiatedAgain) {
  const Tensor x = FromValues({2}).RequireGrad();
  const Tensor derivatives = Run([&] {
    std::vector<Tensor> orders = {x * x * x * x};
    for (int order = 0; order < 3; ++order) orders.push_back(Grad(orders.back(), x));
    return Cat(orders);
  });
  EXPECT_TRUE(Exactly(derivatives, {16, 32, 48, 48}));
}

TEST_P(Autograd, BackwardAddsUpAndGivesEachParameterItsOwnGradient) {
  const Tensor a = Ones({2}).RequireGrad();
  const Tensor b = Ones({2}).RequireGrad();
  auto pass = Step([&] { (a + b).Backward(); });
  pass();
  a.grad().Fill(10);
  pass();
  EXPECT_TRUE(Exactly(Cat({a.grad(), b.grad()}), {11, 11, 2, 2}));
}

TEST_P(Autograd, BackwardForSomeParametersLeavesTheOthers) {
  const std::vector parameters = {Ones({1}).RequireGrad(), Ones({1}).RequireGrad(), Ones({1}).RequireGrad()};
  const std::vector chosen = {parameters[0], parameters[0].View({}), parameters[2]};
  Run([&] { Backward(parameters[0] * 3 * parameters[1], chosen); });
  EXPECT_TRUE(Exactly(parameters[0].grad(), {3}));
  EXPECT_FALSE(parameters[1].grad().defined());
  EXPECT_FALSE(parameters[2].grad().defined());
}

TEST_P(Autograd, ASecondBackwardThroughReleasedHistoryIsAnError) {
  const Tensor w = Ones({1}).RequireGrad();
  Tensor trunk = Exp(w);
  const Tensor second = trunk * w;
  Run([&] { (trunk * 2).Backward(); });
  EXPECT_THAT(ErrorOf([&] { Run([&] { second.Backward(); }); }), HasSubstr("released by the backward pass at"));
  trunk = Tensor();
  EXPECT_THAT(ErrorOf([&] { Run([&] { second.Backward(); }); }), HasSubstr("released by the backward pass at"));
}

TEST_P(Autograd, SummingLossesKeepsNoHistory) {
  const Tensor w = Ones({1}).RequireGrad();
  Tensor total = Zeros({1});
  auto step = Step([&] {
    const Tensor loss = w * w;
    loss.Backward();
    total += loss;
  });
  for (int i = 0; i < 20; ++i) step();
  EXPECT_EQ(TapeCounts().operations, 0);
  EXPECT_TRUE(Exactly(total, {20}));
}

TEST_P(Autograd, AParameterWrittenOnTheTapeGetsTheGradientOfItsPresentValue) {
  const Tensor w = FromValues({8, 1}).RequireGrad();
  auto step = Step([&] {
    w[0] *= 0.5;
    Square(w).Backward();
  });
  for (const double gradient : {8, 4, 2}) {
    step();
    EXPECT_TRUE(Exactly(w.grad(), {gradient, 2}));
    w.ClearGrad();
  }
  EXPECT_EQ(TapeCounts().operations, 0);
}

TEST_P(Autograd, AParameterWrittenAfterEachUseGetsTheGradientOfTheValueUsed) {
  const Tensor w = FromValues({8}).RequireGrad();
  auto step = Step([&] {
    const Tensor loss = Square(w);
    w *= 0.5;
    loss.Backward();
  });
  for (const double gradient : {16, 8, 4, 2}) {
    step();
    EXPECT_TRUE(Exactly(w.grad(), {gradient}));
    w.ClearGrad();
  }
  EXPECT_EQ(TapeCounts().operations, 0);
}

TEST_P(Autograd, AResultWhoseHistoryIsReleasedGivesOnlyItsOwnGradient) {
  const Tensor w = Ones({1}).RequireGrad();
  const Tensor h = w * 2;
  h.Backward();
  EXPECT_TRUE(Exactly(Run([&] { return Grad(h * 3 + w, h); }), {3}));
  for (const Tensor& y : {h * 3, h * 3 + w}) {
    EXPECT_THAT(ErrorOf([&] { Run([&] { Grad(std::vector{y}, {h, w}); }); }), HasSubstr("released by the backward"));
  }
}

TEST_P(Autograd, BorrowedMemoryThatWasWrittenIsSavedAsItWas) {
  const Tensor x = FromValues({1});
  std::span memory(x.mutable_data(), 1);
  const Tensor w = Ones({1}).RequireGrad();
  const Tensor y = Run([&] { return w * (x += 1); });
  Borrow(memory, {1}, device()).Fill(100);
  EXPECT_TRUE(Exactly(Cat({x, Grad(y, w)}), {100, 2}));
}

TEST_P(Autograd, DetachSharesElementsButNoGradient) {
  const Tensor w = FromValues({3}).RequireGrad();
  const Tensor twin = w.Detach().RequireGrad();
  Run([&] { (w * w.Detach() + 5 * twin).Backward(); });
  EXPECT_TRUE(Exactly(Cat({w.grad(), twin.grad()}), {3, 5}));
  w.Detach().Fill(7);
  EXPECT_TRUE(Exactly(Cat({w, twin}), {7, 7}));
}

TEST_P(Autograd, BorrowedOperandsAreSavedAsTheyWere) {
  const Tensor x = FromValues({2});
  float* const elements = x.mutable_data();
  const Tensor w = Ones({1}).RequireGrad();
  const Tensor y = Run([&] { return w * x; });
  std::span memory(elements, 1);
  Borrow(memory, {1}, device()).Fill(100);
  EXPECT_TRUE(Exactly(Grad(y, w), {2}));
}

TEST_P(Autograd, CrossesDevices) {
  const Tensor w = FromValues({1, 2, 3, 4}, {2, 2}, {.device = Device::Reference()}).RequireGrad();
  const Tensor column = w.Select(1, 1).To(device());
  Run([&] { return Square(column); }).Backward();
  EXPECT_EQ(w.grad().device(), Device::Reference());
  EXPECT_TRUE(Exactly(w.grad(), {0, 4, 0, 8}));
}

TEST(AutogradErrors, NameTheCause) {
  const Tensor w = Ones({2}).RequireGrad();
  EXPECT_THAT(ErrorOf([] { Ones({2}).Backward(); }), HasSubstr("has no history"));
  EXPECT_THAT(ErrorOf([&] { Grad(w * 2, Ones({2})); }), HasSubstr("is a constant"));
  EXPECT_THAT(ErrorOf([&] { (w * 2).Backward(Ones({3})); }), HasSubstr("upstream gradient has shape [3]"));
  EXPECT_THAT(ErrorOf([&] { (w * 2).RequireGrad(); }), HasSubstr("Detach it first"));
  EXPECT_THAT(ErrorOf([] { Ones({2}, {kInt64}).RequireGrad(); }), HasSubstr("only floats"));
}

}  // namespace
}  // namespace nnc::test
