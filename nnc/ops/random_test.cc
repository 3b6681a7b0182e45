#include "nnc/ops/random.h"

#include <algorithm>
#include <thread>

#include "gmock/gmock.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

// With this many draws, kNoise is over four standard deviations of a share, or of a mean of standard normals.
constexpr int64_t kDraws = 20000;
constexpr double kNoise = 0.03;

class Random : public EveryMode {
 protected:
  Random() { Seed(1); }
};
NNC_IN_EVERY_MODE(Random);

Tensor Share(const Tensor& condition) { return Mean(condition.To(kFloat32)); }
Tensor Shares(const Tensor& indices, int64_t classes) { return Mean(OneHot(indices, classes).To(kFloat32), 0); }

TEST_P(Random, UniformStaysBelowItsEnd) {
  for (const DType dtype : {kBFloat16, kFloat32, kFloat64}) {
    const Tensor x = Run([&] { return FillUniform(Zeros({kDraws}, {dtype}), 2, 3); });
    EXPECT_TRUE(All((x >= 2) * (x < 3)).Item<bool>());
    EXPECT_TRUE(Near(Share(x < 2.25), {0.25}, kNoise / 2));
  }
}

TEST_P(Random, NormalHasItsMomentsAndTails) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor x = (Run([&] { return FillNormal(Zeros({kDraws}, {dtype}), 3, 2); }) - 3) / 2;
    EXPECT_TRUE(Near(Mean(x), {0}, kNoise));
    EXPECT_TRUE(Near(Std(x), {1}, kNoise));
    EXPECT_TRUE(Near(Share(x > 2), {0.02275}, 0.005));
  }
}

TEST_P(Random, IntegersCoverTheirRange) {
  EXPECT_TRUE(Near(Shares(Run([] { return RandInt(-1, 3, {kDraws}); }) + 1, 4), {0.25, 0.25, 0.25, 0.25}, kNoise / 2));
}

TEST_P(Random, DropoutKeepsTheMean) {
  const Tensor y = Run([] { return functional::Dropout(Ones({kDraws}), {.p = 0.2}); });
  EXPECT_TRUE(Near(Share(y == 0), {0.2}, kNoise / 2));
  EXPECT_TRUE(Near(Amax(y), {1.25}));
}

TEST_P(Random, RandPermShuffles) {
  std::vector<int64_t> order = Run([] { return RandPerm(50); }).ToVector<int64_t>();
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  EXPECT_EQ(order, Arange(50).ToVector<int64_t>());
}

TEST_P(Random, MultinomialFollowsItsWeights) {
  const Tensor weights = FromValues({0, 1, 3, 0, 6, 0});
  const Tensor with = Run([&] { return Multinomial(weights, kDraws, {.replacement = true}); });
  const Tensor without = Run([&] { return Multinomial(weights.Expand({kDraws / 4, 6}), 2); });
  for (const Tensor& draws : {with, without.Select(1, 0)}) {
    EXPECT_TRUE(Near(Shares(draws, 6), {0, 0.1, 0.3, 0, 0.6, 0}, kNoise));
  }
  for (const Tensor& draws : {with, without.Flatten()}) EXPECT_TRUE(All(IndexSelect(weights, 0, draws)).Item<bool>());
  EXPECT_TRUE(All(without.Select(1, 0) != without.Select(1, 1)).Item<bool>());
}

TEST_P(Random, MultinomialRejectsBadWeights) {
  const auto error = [&](const Tensor& weights, int64_t count, bool replacement) {
    return ErrorOf([&] { Run([&] { return Multinomial(weights, count, {replacement}); }); });
  };
  for (const bool replacement : {false, true}) {
    for (const double bad : {-1.0, kNan, kInf})
      EXPECT_THAT(error(FromValues({1, bad}), 1, replacement), ::testing::HasSubstr("multinomial"));
    EXPECT_THAT(error(Zeros({2}), 1, replacement), ::testing::HasSubstr("multinomial"));
  }
  EXPECT_THAT(error(FromValues({1, 0}), 2, false), ::testing::HasSubstr("multinomial"));
}

TEST_P(Random, DrawsEqualTheEagerReferences) {
  Generator reference(1);
  auto step = Step([] {
    const Tensor first = Rand({9});
    return first - Rand({9});
  });
  for (int run = 0; run < 3; ++run) {
    const Tensor got = step();
    const Tensor first = Rand({9}, {.device = Device::Reference()}, reference);
    EXPECT_TRUE(Agree(got, first - Rand({9}, first.options(), reference), 0));
  }
}

TEST_P(Random, InitialisersDrawFromAStreamOfTheirOwn) {
  const auto initialize = [] {
    const Initializing initializing;
    return Rand({4});
  };
  const Tensor usual = Rand({4});
  const Tensor initial = initialize();
  EXPECT_FALSE(Agree(initial, usual));
  const auto [again_initial, again_usual] = Run([&] {
    Seed(1);
    return std::pair{initialize(), Rand({4})};
  });
  EXPECT_TRUE(Agree(again_initial, initial, 0));
  EXPECT_TRUE(Agree(again_usual, usual, 0));
}

TEST_P(Random, ASavedStateRepeatsTheDraws) {
  auto step = Step([] { return Randn({4}); });
  step();
  const Tensor saved = DefaultGenerator().state().Clone();
  const Tensor second = step();
  Seed(99);
  DefaultGenerator().state().CopyFrom(saved);
  EXPECT_TRUE(Agree(step(), second, 0));
}

TEST_P(Random, EachThreadStartsFromTheDefaultSeed) {
  Generator fresh;
  Tensor drawn;
  std::thread([&, options = TensorOptions()] { drawn = Rand({4}, options); }).join();
  EXPECT_TRUE(Agree(drawn, Rand({4}, {}, fresh), 0));
}

}  // namespace
}  // namespace nnc::test
