#include "nnc/kernel/kernel.h"

#include <array>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/kernel/axes.h"
#include "nnc/kernel/builder.h"
#include "nnc/kernel/evaluator.h"
#include "nnc/kernel/scalar_math.h"
#include "nnc/kernel/stages.h"

namespace nnc::kernel {
namespace {

using ::testing::ElementsAre;

Id Constant(Builder& builder, double value) { return builder.Add({.value = Number(value).To(kFloat32)}); }

Id Apply(Builder& builder, Op op, Id a, Id b = kNone) { return builder.Add({op, kFloat32, {a, b, kNone}}); }

// Subtracts each row's maximum from a 2x3 matrix.
Kernel RowKernel() {
  Builder builder({{2}, {3, /*inner=*/true}});
  const Id x = builder.Add({.op = Op::kLoad, .buffer = 0, .map = {0, {3, 1}}});
  const Id y = Apply(builder, Op::kSub, x, Apply(builder, Op::kReduceMax, x));
  builder.Add({Op::kStore, kFloat32, {y, kNone, kNone}, 1, {0, {3, 1}}});
  return std::move(builder).Finish();
}

TEST(Stages, RecomputeWhatALaterLoopNeeds) {
  const std::vector<Stage> stages = Stages(RowKernel());
  ASSERT_EQ(stages.size(), 3);
  EXPECT_THAT(stages[0].loop, ElementsAre(0, 1));
  EXPECT_THAT(stages[1].loop, ElementsAre(0, 2, 3));
}

TEST(Evaluator, RunsInPlace) {
  std::array<float, 6> elements = {1, 5, 2, -7, -8, -9};
  const std::array<void*, 2> buffers = {elements.data(), elements.data()};
  EXPECT_FALSE(Evaluate(RowKernel(), buffers));
  EXPECT_THAT(elements, ElementsAre(-4, 0, -3, 0, -1, -2));
}

TEST(Builder, FoldsOnlyWhatChangesNoResult) {
  Builder builder({});
  const Id x = builder.Add({.op = Op::kLoad, .buffer = 0});
  EXPECT_EQ(Apply(builder, Op::kMul, Constant(builder, 2), Constant(builder, 3)), Constant(builder, 6));
  EXPECT_EQ(Apply(builder, Op::kMul, x, Constant(builder, 1)), x);
  EXPECT_EQ(Apply(builder, Op::kExp, x), Apply(builder, Op::kExp, x));
  EXPECT_EQ(builder[Apply(builder, Op::kAdd, x, Constant(builder, 0))].op, Op::kAdd);  // -0 + 0 is 0.
  EXPECT_EQ(builder[Apply(builder, Op::kMul, x, Constant(builder, 0))].op, Op::kMul);  // NaN * 0 is NaN.
}

TEST(Axes, AreOrderedAsInMemoryAndJoined) {
  Kernel kernel{{{4}, {1}, {2}, {3}}, {{.op = Op::kLoad, .buffer = 0, .map = {0, {1, 9, 100, 4}}}}};
  SimplifyAxes(kernel);
  EXPECT_THAT(kernel.axes, ElementsAre(Axis{2}, Axis{12}));
  EXPECT_THAT(kernel.code[0].map.strides, ElementsAre(100, 1));
}

// The known answers that Philox's authors publish with Random123.
TEST(Philox, GivesTheKnownAnswers) {
  EXPECT_EQ(Philox(0, 0, 0), 0xe169c58d'6627e8d5);
  EXPECT_EQ(Philox(~0ULL, ~0ULL, ~0ULL), 0x41c83b0e'408f276d);
  EXPECT_EQ(Philox(0x299f31d0'a4093822, 0x03707344'13198a2e, 0x85a308d3'243f6a88), 0x94fdcceb'd16cfe09);
}

}  // namespace
}  // namespace nnc::kernel
