#include "nnc/dynamic/compile.h"

#include <stdexcept>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/ops.h"
#include "nnc/runtime/backend.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string LineFromHere(int lines, Location where = Location::current()) {
  return std::string(where.file_name()) + ":" + std::to_string(where.line() + lines);
}

TEST(Compile, FollowsACapturedNumberWithOneMoreCompilation) {
  double scale = 1;
  auto step = Compile([&](const Tensor& x) { return x * scale + 3; });
  for (int call = 0; call < 5; ++call, scale /= 2) {
    EXPECT_TRUE(Exactly(step(FromValues({8})), {8 * scale + 3}));
    EXPECT_EQ(step.compilations(), call == 0 ? 1 : 2);
  }
}

TEST(Compile, TakesAVaryingNumberAsAnInputFromTheStart) {
  auto step = Compile([](const Tensor& x, double scale) { return x * Varying(scale); });
  for (const double scale : {1.0, 0.0, -2.0}) EXPECT_TRUE(Exactly(step(FromValues({8}), scale), {8 * scale}));
  EXPECT_EQ(step.compilations(), 1);
}

TEST(Compile, TellsNumbersApartThatOnlyCompareEqual) {
  auto step = Compile([](double zero) { return 1 / Full({1}, zero); });
  EXPECT_TRUE(Exactly(step(0.0), {kInf}));
  EXPECT_TRUE(Exactly(step(-0.0), {-kInf}));
}

TEST(Compile, FollowsAFlagAndKeepsBothPlans) {
  bool negate = false;
  auto step = Compile([&](const Tensor& x) { return negate ? -x : Square(x); });
  for (int call = 0; call < 6; ++call, negate = !negate)
    EXPECT_TRUE(Exactly(step(FromValues({3})), {negate ? -3.0 : 9.0}));
  EXPECT_EQ(step.compilations(), 2);
}

TEST(Compile, FollowsTheGradientMode) {
  const Tensor w = FromValues({3}).RequireGrad();
  auto square = Compile([&] { return w * w; });
  {
    const NoGrad no_grad;
    EXPECT_FALSE(square().requires_grad());
  }
  square().Backward();
  EXPECT_TRUE(Exactly(w.grad(), {6}));
}

TEST(Compile, FollowsShapesStridesAndAliasing) {
  auto step = Compile([](const Tensor& a, const Tensor& b) {
    a += 1;
    return Sum(b, 0);
  });
  const auto matrix = [] { return FromValues({1, 2, 3, 4}, {2, 2}); };
  EXPECT_TRUE(Exactly(step(matrix(), matrix()), {4, 6}));
  EXPECT_TRUE(Exactly(step(matrix(), matrix().Transpose()), {3, 7}));
  EXPECT_TRUE(Exactly(step(matrix(), matrix()[1]), {7}));
  const Tensor both = matrix();
  EXPECT_TRUE(Exactly(step(both, both), {6, 8}));
}

TEST(Compile, RunsEverySliceOfADataSetOnOnePlan) {
  const Tensor data = Arange(12.0).View({6, 2});
  const Tensor sums = Zeros({2, 2});
  auto step = Compile([&](const Tensor& batch) { sums[1].CopyFrom(batch[0] + batch[1]); });
  for (int row = 0; row < 5; ++row) {
    step(data.Narrow(0, row, 2));
    EXPECT_TRUE(Exactly(sums, {0, 0, 4.0 * row + 2, 4.0 * row + 4}));
  }
  EXPECT_EQ(step.compilations(), 1);
}

TEST(Compile, GivesValuesToEveryTensorThatOutlivesTheCall) {
  Tensor h = FromValues({1});
  std::vector<Tensor> log;
  auto step = Compile([&] {
    h = h * 2;
    log.push_back(h + 1);
  });
  for (int call = 0; call < 3; ++call) step();
  EXPECT_TRUE(Exactly(h, {8}));
  EXPECT_TRUE(Exactly(Cat(log), {3, 5, 9}));
  EXPECT_EQ(step.compilations(), 1);
}

TEST(Compile, SwapsStateInPlace) {
  const Tensor a = FromValues({1, 2, 3, 4}, {2, 2});
  const Tensor b = FromValues({5, 6, 7, 8}, {2, 2});
  const float* address = a.data();
  Compile([&] {
    const Tensor old = a.Clone();
    a.CopyFrom(b.Transpose());
    b.CopyFrom(old);
  })();
  EXPECT_TRUE(Exactly(a, {5, 7, 6, 8}));
  EXPECT_TRUE(Exactly(b, {1, 2, 3, 4}));
  EXPECT_EQ(a.data(), address);
}

TEST(Compile, ATemporaryThatWasWrittenSomewhereStaysItsOwnTensor) {
  const Tensor a = Zeros({1});
  const Tensor b = Zeros({1});
  const Tensor kept = Compile([&] {
    const Operand temporary = Ones({1}) + 1;
    a.CopyFrom(temporary);
    b.CopyFrom(temporary);
    return Tensor(temporary);
  })();
  const float* address = a.data();
  kept += 10;
  a += 1;
  EXPECT_TRUE(Exactly(Cat({a, b, kept}), {3, 2, 12}));
  EXPECT_EQ(a.data(), address);
}

TEST(Compile, WritesPartOfLargeStateWithoutCopyingIt) {
  const Tensor cache = Zeros({1000, 64});
  auto step = Compile([&](const Tensor& row) { cache[7].CopyFrom(row * 2); });
  step(Ones({64}));
  EXPECT_TRUE(Exactly(Stack({Sum(cache), Sum(cache[7])}), {128, 128}));
  EXPECT_EQ(step.plan().arena_bytes, 0);
}

TEST(Compile, FillsABufferRowFromRowInLinearMemory) {
  constexpr int64_t kRows = 64;
  constexpr int64_t kWidth = 256;
  const Tensor w = Ones({}).RequireGrad();
  const auto gradient = [&] {
    const Tensor rows = Ones({kRows, kWidth});
    for (int row = 1; row < kRows; ++row) rows[row].CopyFrom(rows[row - 1] * w);
    const Tensor total = Sum(rows);
    const NoGrad no_grad;
    return Grad(total, w);
  };
  auto compiled = Compile(gradient);
  constexpr double kSumOfPowers = kWidth * (kRows * (kRows - 1.0) / 2);
  EXPECT_TRUE(Exactly(Stack({gradient(), compiled()}), {kSumOfPowers, kSumOfPowers}));
  EXPECT_LE(compiled.plan().arena_bytes, 6 * kRows * kWidth * sizeof(float));
}

TEST(Compile, AFailedStepLeavesHistoryAsItWas) {
  const Tensor w = Ones({2}).RequireGrad();
  const Tensor computed = w * 2;
  const Tensor constant = Zeros({2});
  auto step = Compile([&] {
    computed[0].Fill(0);
    computed[1].Fill(0);
    constant.CopyFrom(w);
    return IndexSelect(w, 0, FromValues({2}, {1}, {kInt64}));
  });
  EXPECT_THAT(ErrorOf([&] { step(); }), HasSubstr("out of range"));
  EXPECT_TRUE(Exactly(Grad(computed, w), {2, 2}));
  EXPECT_FALSE(constant.requires_grad());
}

TEST(Compile, AFailedStepChangesNothing) {
  const Tensor w = FromValues({1, 2, 3}).RequireGrad();
  const Tensor calls = Zeros({2});
  Sum(w).Backward();
  Tensor leaked;
  const std::string line = LineFromHere(3);
  auto step = Compile([&](int64_t index) {
    calls[0] += 1;
    leaked = IndexSelect(w, 0, FromValues({index}, {1}, {kInt64}));
    leaked.Backward();
    const NoGrad no_grad;
    w -= w.grad();
    w.ClearGrad();
  });
  EXPECT_THAT(ErrorOf([&] { step(3); }), AllOf(HasSubstr(line), HasSubstr("index 3 is out of range [0, 3)")));
  EXPECT_TRUE(Exactly(Cat({w, w.grad(), calls}), {1, 2, 3, 1, 1, 1, 0, 0}));
  EXPECT_THAT(ErrorOf([&] { leaked.Item(); }), HasSubstr("compiled call that failed"));
  step(1);
  EXPECT_TRUE(Exactly(Cat({w, calls}), {0, 0, 2, 1, 0}));
}

TEST(Compile, AThrowingFunctionChangesNothing) {
  const Tensor state = Ones({1});
  auto step = Compile([&] {
    state += 1;
    throw std::runtime_error("stop");
  });
  EXPECT_THROW(step(), std::runtime_error);
  EXPECT_FALSE(IsTracing());
  EXPECT_TRUE(Exactly(state + 0, {1}));
}

TEST(Compile, ReadingAComputedValueNamesTheLine) {
  const std::string line = LineFromHere(1);
  auto step = Compile([](const Tensor& x) { return Sum(x).Item(); });
  EXPECT_THAT(ErrorOf([&] { step(Ones({2})); }), AllOf(HasSubstr(line), HasSubstr("no value until")));
}

TEST(Compile, RunsInitializersEagerlyAndOnce) {
  Tensor total;
  auto step = Compile([&](const Tensor& x) {
    if (!total.defined()) {
      const Initializing initializing;
      total = FullLike(x, 100);
    }
    total += x;
  });
  for (int call = 0; call < 3; ++call) step(Ones({1}));
  EXPECT_TRUE(Exactly(total, {103}));
  EXPECT_EQ(step.compilations(), 1);
}

TEST(Compile, InsideAnotherBecomesPartOfIt) {
  auto inner = Compile([](const Tensor& x) { return x + 1; });
  auto outer = Compile([&](const Tensor& x) { return inner(inner(x)); });
  EXPECT_TRUE(Exactly(outer(Ones({1})), {3}));
  EXPECT_EQ(inner.compilations(), 0);
}

TEST(Compile, SeesBorrowedMemoryAsItWasAtEachUse) {
  std::vector<float> memory = {0};
  const Tensor x = Borrow(memory, {1});
  auto step = Compile([&] {
    Tensor sum = Zeros({1});
    for (const float element : {1.0F, 10.0F}) {
      memory[0] = element;
      std::vector<float> local = {100 * element};
      sum = sum + x + Borrow(local, {1});
    }
    return sum;
  });
  EXPECT_TRUE(Exactly(step(), {1111}));
}

TEST(Compile, WritesBorrowedMemoryUnlessItIsBorrowedTwice) {
  std::vector<float> memory = {1, 2};
  const Tensor a = Borrow(memory, {2});
  const Tensor b = Borrow(memory, {2});
  auto step = Compile([](const Tensor& written, const Tensor& read) {
    written[1] += 1;
    return read + 0;
  });
  EXPECT_TRUE(Exactly(step(a, a), {1, 3}));
  EXPECT_EQ(memory[1], 3);
  EXPECT_THAT(ErrorOf([&] { step(a, b); }), HasSubstr("another of its tensors"));
  EXPECT_EQ(memory[1], 3);
}

TEST(Compile, RefusesToWriteMemoryThatMayNotOutliveTheCall) {
  auto step = Compile([] {
    std::vector<float> local = {1};
    Borrow(local, {1}) += 1;
  });
  EXPECT_THAT(ErrorOf([&] { step(); }), HasSubstr("Borrow it outside"));
}

TEST(Compile, BoundsItsPlansAndReportsThrashing) {
  const std::string line = LineFromHere(1);
  auto step = Compile([](const Tensor& x) { return Sum(x); }, {.max_plans = 2});
  ::testing::internal::CaptureStderr();
  for (int call = 0; call < 6; ++call) EXPECT_TRUE(Exactly(step(Ones({2 + call % 3})), {2.0 + call % 3}));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr(line));
  EXPECT_EQ(step.compilations(), 6);
}

TEST(Compile, RefusesTwoDevices) {
  const Tensor other = Ones({1}, {.device = Device::Reference()});
  auto step = Compile([&](const Tensor& x) { return std::vector{x + 1, other + 1}; });
  EXPECT_THAT(ErrorOf([&] { step(Ones({1})); }), HasSubstr("runs on one device"));
}

TEST(Compile, ATapSeesEveryStepAndMayRunOpsOfItsOwn) {
  struct Counter : runtime::Tap {
    void BeforeStep(const runtime::Plan&, int, const runtime::Bindings&) override { ++steps; }
    void AfterStep(const runtime::Plan&, int, const runtime::Bindings&) override { Var(Ones({100000})); }
    size_t steps = 0;
  } counter;
  auto step = Compile([](const Tensor& x) { return Matmul(Matmul(x + 1, x), x); });
  step.SetTap(&counter);
  EXPECT_TRUE(Exactly(step(Ones({2, 2})), {8, 8, 8, 8}));
  EXPECT_EQ(counter.steps, step.plan().steps.size());
}

TEST(Compile, ThreadsMayShareWhatTheyOnlyRead) {
  const Tensor w = Full({64}, 2).RequireGrad();
  std::vector<Tensor> totals(4);
  {
    std::vector<std::jthread> threads;
    for (Tensor& total : totals) {
      threads.emplace_back([&] {
        SetThreadCount(1);
        auto step = Compile([&] { return Sum(Grad(w * w, w)); });
        total = Zeros({});
        for (int call = 0; call < 500; ++call) total = (total + step()).Detach();
      });
    }
  }
  EXPECT_TRUE(Exactly(Stack(totals), std::vector<double>(4, 500 * 256)));
}

TEST(StaticGraph, ReadsAndWritesWhatItCaptured) {
  const Tensor total = Zeros({2});
  const Tensor gain = Ones({});
  GraphBuilder builder;
  total += builder.Input("x", {2}) * gain;
  StaticGraph graph = builder.Finish({Sum(total)});
  EXPECT_TRUE(Exactly(total, {0, 0}));
  EXPECT_TRUE(Exactly(graph.Run({FromValues({1, 2})})[0], {3}));
  gain.Fill(10);
  EXPECT_TRUE(Exactly(graph.Run({FromValues({1, 0, 2, 0}, {2, 2}).Select(1, 0)})[0], {33}));
  EXPECT_TRUE(Exactly(total, {11, 22}));
}

TEST(StaticGraph, RefusesAGradientThatItWouldUseInEveryRun) {
  const Tensor w = Ones({1}).RequireGrad();
  (w * 2).Backward();
  const GraphBuilder builder;
  (w * 3).Backward();
  EXPECT_THAT(ErrorOf([&] { w.ClearGrad(); }), HasSubstr("clear that first"));
}

TEST(StaticGraph, ChecksItsArguments) {
  GraphBuilder builder;
  const Tensor y = builder.Input("x", {2, 2}).Transpose() + 1;
  StaticGraph graph = builder.Finish({y});
  const std::vector same = {Ones({2, 2})};
  EXPECT_THAT(ErrorOf([&] { graph.Run({}); }), HasSubstr("has 1 inputs"));
  EXPECT_THAT(ErrorOf([&] { graph.Run({Ones({4})}); }), HasSubstr("input 0 must be f32[2, 2]"));
  EXPECT_THAT(ErrorOf([&] { graph.Run(same, same); }), HasSubstr("keep them apart"));
  EXPECT_THAT(ErrorOf([&] { y.ToVector(); }), HasSubstr("while building a graph"));
  EXPECT_THAT(ErrorOf([&] { builder.Finish({}); }), HasSubstr("has finished"));
}

}  // namespace
}  // namespace nnc::test
