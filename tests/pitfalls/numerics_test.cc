#include <array>

#include "tests/pitfalls/pitfall.h"

namespace nnc::test {
namespace {

using Numerics = Pitfall;
NNC_IN_EVERY_MODE(Numerics);

using Producer = Tensor (*)(const Tensor&);

// Each gives its operand's elements back exactly, NaN included, so that what follows may become its epilogue.
constexpr std::array<Producer, 3> kProducers = {
    [](const Tensor& x) { return x; },
    [](const Tensor& x) { return functional::Linear(x.View({-1, 1}), Ones({1, 1}), Zeros({1})).View(x.shape()); },
    [](const Tensor& x) {
      return functional::Conv2d(x.View({1, 1, 1, -1}), Ones({1, 1, 1, 1}), Zeros({1})).View(x.shape());
    },
};

TEST_P(Numerics, F01_InfiniteMaximum) {
  const Tensor pairs = FromValues({-kInf, -kInf, 0, -kInf, kInf, 1, 1000, 1000}, {4, 2});
  EXPECT_TRUE(Near(Value([&] { return LogSumExp(pairs, 1); }), {-kInf, 0, kInf, 1000.6932}));
  const Tensor rows = FromValues({0, -kInf, 0, 1000, 1000, -1000, -kInf, -kInf, -kInf}, {3, 3});
  EXPECT_TRUE(Near(Value([&] { return Softmax(rows); }), {0.5, 0, 0.5, 0.5, 0.5, 0, kNan, kNan, kNan}));
  EXPECT_TRUE(Near(Value([&] { return LogSoftmax(rows)[0]; }), {-0.693147, -kInf, -0.693147}));
}

TEST_P(Numerics, F01_LogSumExpGradientOfLargeValues) {
  const Tensor x = Variable({3e8, 3e8, -kInf});
  Differentiate({x}, [&] { return LogSumExp(x); });
  EXPECT_TRUE(Near(x.grad(), {0.5, 0.5, 0}));
}

TEST_P(Numerics, F03_CrossEntropyLargeLogits) {
  const auto expect = [&](const Tensor& logits, const Tensor& target, double loss,
                          const std::vector<double>& gradient) {
    const auto function = [&] { return CrossEntropy(logits, target); };
    EXPECT_TRUE(Near(Differentiate({logits}, function), {loss}));
    EXPECT_TRUE(Near(logits.grad(), gradient));
    EXPECT_TRUE(Near(Value([&] { return Grad(function(), logits); }), gradient));
  };
  expect(Variable({3e8, 3e8, 3e8}, {1, 3}), Labels({0}), 1.098612, {-2.0 / 3, 1.0 / 3, 1.0 / 3});
  expect(Variable({500, -500}, {1, 2}), Labels({1}), 1000, {1, -1});
  expect(Variable({0, -kInf, 0}, {1, 3}), Labels({0}), 0.693147, {-0.5, 0, 0.5});
  expect(Variable({0, -kInf, 0}, {1, 3}), FromValues({1, 0, 0}, {1, 3}), 0.693147, {-0.5, 0, 0.5});
}

TEST_P(Numerics, F04_IgnoredLabels) {
  const Tensor logits = Variable({1, 2, 3, 9, 9, 9, 0, 0, 0}, {3, 3});
  const Tensor labels = Labels({2, -100, 0});
  const Tensor ignored = Labels({-100, -100, -100});
  using Loss = Tensor (*)(const Tensor&, const Tensor&, LossReduction);
  const std::array<Loss, 2> losses = {
      [](const Tensor& x, const Tensor& y, LossReduction reduction) { return CrossEntropy(x, y, {reduction}); },
      [](const Tensor& x, const Tensor& y, LossReduction reduction) { return NllLoss(LogSoftmax(x), y, {reduction}); }};
  for (const Loss loss : losses) {
    EXPECT_TRUE(Near(Differentiate({logits}, [&] { return loss(logits, labels, LossReduction::kMean); }), {0.753109}));
    EXPECT_TRUE(Near(logits.grad(), {0.045015, 0.122364, -0.167380, 0, 0, 0, -1.0 / 3, 1.0 / 6, 1.0 / 6}));
    EXPECT_TRUE(Near(Differentiate({logits}, [&] { return loss(logits, ignored, LossReduction::kMean); }), {kNan}));
    EXPECT_TRUE(Exactly(logits.grad(), std::vector<double>(9, 0)));
    EXPECT_TRUE(Exactly(Value([&] { return loss(logits, ignored, LossReduction::kSum); }), {0}));
  }
}

TEST_P(Numerics, F05_IndexOutOfRange) {
  const Tensor table = Zeros({3, 3}).RequireGrad();
  for (const int index : {3, -1}) {
    const Tensor indices = Labels({0, index, 1});
    const std::string value = "index " + std::to_string(index);
    for (const LossReduction reduction : {LossReduction::kMean, LossReduction::kSum, LossReduction::kNone}) {
      EXPECT_THAT(ErrorFrom([&] { return CrossEntropy(table, indices, {reduction}); }),
                  Mentions("cross_entropy", value));
      EXPECT_THAT(ErrorFrom([&] { return NllLoss(table, indices, {reduction}); }), Mentions("nll_loss", value));
    }
    EXPECT_THAT(ErrorFrom([&] { return functional::Embedding(indices, table); }), Mentions("embedding", value));
    EXPECT_THAT(ErrorFrom([&] { return IndexSelect(table, 1, indices); }), Mentions("index_select", value));
    EXPECT_THAT(ErrorFrom([&] { return Gather(table[0], 0, indices); }), Mentions("gather", value));
    EXPECT_THAT(ErrorFrom([&] { return OneHot(indices, 3); }), Mentions("one_hot", value));
    // Also where only the gradient leaves the step.
    EXPECT_THAT(ErrorFrom([&] { return Grad(CrossEntropy(table, indices), table); }), Mentions(value));
    EXPECT_THAT(ErrorFrom([&] { return Grad(NllLoss(table, indices), table); }), Mentions(value));
    EXPECT_THAT(ErrorFrom([&] { return Grad(functional::Embedding(indices, table), table); }), Mentions(value));
  }
}

TEST_P(Numerics, F06_BinaryCrossEntropyOfCertainties) {
  const Tensor logits = Variable({200, -200, 200, -200, 0});
  const Tensor targets = FromValues({0, 1, 1, 0, 1});
  EXPECT_TRUE(Near(
      Differentiate({logits}, [&] { return BinaryCrossEntropyWithLogits(logits, targets, {LossReduction::kNone}); }),
      {200, 200, 0, 0, 0.693147}));
  EXPECT_TRUE(Near(logits.grad(), {1, -1, 0, 0, -0.5}));
  const Tensor p = Variable({0, 1, 1});
  const Tensor labels = Labels({1, 0, 1});
  EXPECT_TRUE(
      Near(Differentiate({p}, [&] { return BinaryCrossEntropy(p, labels, {LossReduction::kNone}); }), {100, 100, 0}));
  EXPECT_TRUE(Near(p.grad(), {-1e12, 1e12, 0}));
  EXPECT_THAT(ErrorFrom([&] { return BinaryCrossEntropy(p.View({3, 1}), labels); }), Mentions("f32[3, 1]", "i64[3]"));
}

TEST_P(Numerics, F07_GeluOverflow) {
  const Tensor x = Variable({1, 12, -12, 1e4, 1e20, -1e20});
  const Tensor large = FromValues({100, -100});
  for (const Producer produce : kProducers) {
    EXPECT_TRUE(Near(Differentiate({x}, [&] { return GeluTanh(produce(x)); }), {0.841192, 12, 0, 1e4, 1e20, 0}));
    EXPECT_TRUE(Near(x.grad(), {1.082964, 1, 0, 1, 1, 0}));
    EXPECT_TRUE(Near(Differentiate({x}, [&] { return Gelu(produce(x)); }), {0.841345, 12, 0, 1e4, 1e20, 0}));
    EXPECT_TRUE(Near(x.grad(), {1.083315, 1, 0, 1, 1, 0}));
    EXPECT_TRUE(Exactly(Value([&] { return Tanh(produce(large)); }), {1, -1}));
  }
}

TEST_P(Numerics, F08_PowGradient) {
  const Tensor x = Variable({0, 2});
  EXPECT_TRUE(Near(Differentiate({x}, [&] { return Pow(x, 0); }), {1, 1}));
  EXPECT_TRUE(Near(x.grad(), {0, 0}));
  const Tensor y = Variable({-3, 0});
  const Tensor b = Variable({2, 2});
  for (const Function& square : {Function([&] { return Pow(y, 2); }), Function([&] { return Pow(y, b.Detach()); })}) {
    EXPECT_TRUE(Near(Differentiate({y}, square), {9, 0}));
    EXPECT_TRUE(Near(y.grad(), {-6, 0}));
  }
  const Tensor a = Variable({0, 3});
  EXPECT_TRUE(Near(Differentiate({a, b}, [&] { return Pow(a, b); }), {0, 9}));
  EXPECT_TRUE(Near(a.grad(), {0, 6}));
  EXPECT_TRUE(Near(b.grad(), {0, 9.887510}));
}

TEST_P(Numerics, F09_SubgradientAtZero) {
  const auto gradient = [&](const Tensor& x, Producer function) {
    Differentiate({x}, [&] { return function(x); });
    return x.grad();
  };
  EXPECT_TRUE(Near(gradient(Variable({0}), [](const Tensor& x) { return Abs(x); }), {0}));
  EXPECT_TRUE(Near(gradient(Variable({0}), [](const Tensor& x) { return Relu(x); }), {0}));
  EXPECT_TRUE(Near(gradient(Variable({0, 4}), [](const Tensor& x) { return Sqrt(x); }), {kInf, 0.25}));
  EXPECT_TRUE(Near(gradient(Variable({0, 0}), [](const Tensor& x) { return VectorNorm(x); }), {0, 0}));
  EXPECT_TRUE(Near(gradient(Variable({5, 5, 5}), [](const Tensor& x) { return Std(x); }), {0, 0, 0}));
}

TEST_P(Numerics, F10_TiedMaxima) {
  const Tensor x = Variable({7, 1, 7});
  Differentiate({x}, [&] { return Amax(x); });
  EXPECT_TRUE(Near(x.grad(), {0.5, 0, 0.5}));
  Differentiate({x}, [&] { return Amax(x.View({1, 3}), 1); });
  EXPECT_TRUE(Near(x.grad(), {0.5, 0, 0.5}));
  Differentiate({x}, [&] { return Max(x, 0).values; });
  EXPECT_TRUE(Near(x.grad(), {1, 0, 0}));
  const Tensor twos = Variable({2, 2});
  Differentiate({twos}, [&] { return Maximum(twos[0], twos[1]); });
  EXPECT_TRUE(Near(twos.grad(), {0.5, 0.5}));
  const Tensor image = Variable({1, 7, 7, 7}, {1, 1, 2, 2});
  Differentiate({image}, [&] { return functional::MaxPool2d(image, 2); });
  EXPECT_TRUE(Near(image.grad(), {0, 1, 0, 0}));
}

TEST_P(Numerics, F11_VarianceCancels) {
  const Tensor x = FromValues({30000, 30001, 30002, 30003});
  const std::vector<double> normalized = {-1.341635, -0.447212, 0.447212, 1.341635};
  EXPECT_TRUE(Near(Value([&] { return Var(x); }), {1.666667}));
  EXPECT_TRUE(Near(Value([&] { return Var(x, 0, {.correction = 0}); }), {1.25}));
  EXPECT_TRUE(Near(Value([&] { return Var(x.To(kFloat64) + 1e12); }), {1.666667}));
  EXPECT_TRUE(Near(Value([&] { return functional::LayerNorm(x, {4}); }), normalized));
  EXPECT_TRUE(Near(Value([&] { return functional::BatchNorm(x.View({4, 1}), {}, {}, {}, {}, {.training = true}); }),
                   normalized));
  const Tensor equal = Full({64}, 777);
  EXPECT_TRUE(Exactly(Value([&] { return functional::LayerNorm(equal, {64}); }), std::vector<double>(64, 0)));
}

TEST_P(Numerics, F12_LongSums) {
  const Tensor ones = Ones({1}).Expand({20000000});
  EXPECT_TRUE(Near(Value([&] { return Sum(ones); }), {2e7}));
  if (device() == Device::Reference()) GTEST_SKIP() << "the scalar evaluator is too slow for the rest";
  const Tensor columns = Ones({20000000, 2});
  EXPECT_TRUE(Near(Value([&] { return Sum(columns, 0); }), {2e7, 2e7}));
  const Tensor tenths = Full({10000000}, 0.1);
  EXPECT_TRUE(Near(Value([&] { return Sum(tenths); }), {1e6}));
}

TEST_P(Numerics, F13_SixteenBitReductions) {
  const Tensor ones = Ones({4096}, {kBFloat16});
  EXPECT_TRUE(Exactly(Value([&] { return Sum(ones); }), {4096}));
  EXPECT_TRUE(Exactly(Value([&] { return Mean(ones); }), {1}));
  EXPECT_TRUE(Exactly(Value([&] { return Matmul(ones, ones); }), {4096}));
  EXPECT_TRUE(Exactly(Value([&] { return Softmax(ones); }), std::vector<double>(4096, 0x1p-12)));
  const Tensor halves = Ones({70000}, {kFloat16});
  EXPECT_TRUE(Exactly(Value([&] { return Mean(halves); }), {1}));
}

TEST_P(Numerics, F14_MaxAndMinKeepNan) {
  const std::array<Producer, 7> keepers = {
      [](const Tensor& x) { return Relu(x); },        [](const Tensor& x) { return Clamp(x, 0, 2); },
      [](const Tensor& x) { return ClampMin(x, 0); }, [](const Tensor& x) { return ClampMax(x, 2); },
      [](const Tensor& x) { return Maximum(x, 0); },  [](const Tensor& x) { return Maximum(0, x); },
      [](const Tensor& x) { return Minimum(2, x); }};
  auto step = Step([](Producer produce, Producer function, const Tensor& x) { return function(produce(x)); });
  const Producer largest = [](const Tensor& x) { return Amax(x); };
  const Producer smallest = [](const Tensor& x) { return Amin(x); };
  for (const Producer produce : kProducers) {
    for (const int index : {0, 17, 32}) {
      std::vector<double> values(33, 1);
      values[index] = kNan;
      const Tensor x = FromData(values, {33}).To(kFloat32);
      EXPECT_TRUE(Near(step(produce, largest, x), {kNan}));
      EXPECT_TRUE(Near(step(produce, smallest, x), {kNan}));
      for (const Producer keep : keepers) EXPECT_TRUE(Near(step(produce, keep, x), values));
    }
  }
}

TEST_P(Numerics, F14_MaxPoolKeepsNan) {
  const Tensor windows = FromValues({kNan, 1, 1, 1, 1, kNan, 1, 1, 1, 1, kNan, 1, 1, 1, 1, kNan}, {4, 1, 2, 2});
  for (const Producer produce : kProducers) {
    EXPECT_TRUE(Near(Value([&] { return functional::MaxPool2d(produce(windows), 2); }), {kNan, kNan, kNan, kNan}));
  }
}

// Wide enough for the back ends' own kernels and their epilogues.
TEST_P(Numerics, F07_F14_AfterWideContractions) {
  constexpr int64_t kWidth = 32;
  const Tensor x = FromValues({1, 1e20, -1e20, kNan}, {4, 1}).Expand({4, kWidth}).Clone();
  const Tensor weight = Full({kWidth, kWidth}, 1.0 / kWidth);
  const Tensor bias = Zeros({kWidth});
  const Function product = [&] { return functional::Linear(x, weight, bias); };
  const Function convolution = [&] {
    return functional::Conv2d(x.View({4, kWidth, 1, 1}), weight.View({kWidth, kWidth, 1, 1}), bias);
  };
  for (const Function& contract : {product, convolution}) {
    EXPECT_TRUE(Near(Value([&] { return Relu(contract()); }).Select(1, 17), {1, 1e20, 0, kNan}));
    EXPECT_TRUE(Near(Value([&] { return GeluTanh(contract()); }).Select(1, 17), {0.841192, 1e20, 0, kNan}));
  }
}

}  // namespace
}  // namespace nnc::test
