#include "tests/pitfalls/pitfall.h"

namespace nnc::test {
namespace {

using functional::BatchNorm;
using functional::Conv2d;

using Shapes = Pitfall;
NNC_IN_EVERY_MODE(Shapes);

TEST_P(Shapes, F15_BroadcastGradients) {
  const Tensor a = Variable({1, 2}, {2, 1});
  const Tensor b = Variable({10, 20, 30});
  Differentiate({a, b}, [&] { return a * b; });
  EXPECT_TRUE(Agree(a.grad(), FromValues({60, 60}, {2, 1})));
  EXPECT_TRUE(Agree(b.grad(), FromValues({3, 3, 3})));

  const Tensor scalar = Variable({2}, {});
  const Tensor matrix = FromValues({1, 2, 3, 4}, {2, 2});
  Differentiate({scalar}, [&] { return scalar * matrix; });
  EXPECT_TRUE(Agree(scalar.grad(), Full({}, 10)));

  const Tensor w = Variable({1, 1}, {2, 1});
  Differentiate({w}, [&] { return Matmul(matrix.View({2, 1, 2}), w); });
  EXPECT_TRUE(Agree(w.grad(), FromValues({4, 6}, {2, 1})));
}

TEST_P(Shapes, F16_StridesAndOffsets) {
  const Tensor a = FromValues({0, 1, 2, 3, 4, 5}, {2, 3});
  const Tensor s = a.Narrow(1, 1, 2);
  EXPECT_TRUE(Near(Value([&] { return a.Transpose().Reshape({6}); }), {0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(ErrorFrom([&] { return a.Transpose().View({6}); }), Mentions("[6]"));
  EXPECT_TRUE(Near(Value([&] { return Sum(s, 0); }), {5, 7}));
  EXPECT_TRUE(Near(Value([&] { return Matmul(s, Ones({2, 1})); }), {3, 9}));
  const Tensor addend = FromValues({10, 20, 30, 40, 50, 60}, {3, 2});
  Run([&] { a.Transpose() += addend; });
  EXPECT_TRUE(Near(a, {10, 31, 52, 23, 44, 65}));
}

TEST_P(Shapes, F17_WritesThatOverlapTheirSource) {
  const Tensor a = FromValues({1, 2, 3, 4}, {2, 2});
  Run([&] { a += a.Transpose(); });
  EXPECT_TRUE(Near(a, {2, 5, 5, 8}));

  const Tensor b = FromValues({1, 2, 3, 4});
  Run([&] { b.Narrow(0, 1, 3).CopyFrom(b.Narrow(0, 0, 3)); });
  EXPECT_TRUE(Near(b, {1, 1, 2, 3}));

  const Tensor one = Ones({1});
  EXPECT_THAT(ErrorFrom([&] { return one.Expand({3}) += b.Narrow(0, 1, 3); }), Mentions("[3]"));
  EXPECT_TRUE(Near(one, {1}));

  const Tensor c = FromValues({1, 2});
  Run([&] { c += c; });
  EXPECT_TRUE(Near(c, {2, 4}));
}

TEST_P(Shapes, F18_OverwrittenOperand) {
  const Tensor w = Variable({3});
  const Tensor x = FromValues({2});
  Differentiate({w}, [&] {
    Tensor loss = w * x;
    x += 1;
    return loss;
  });
  EXPECT_TRUE(Near(w.grad(), {2}));
  EXPECT_TRUE(Near(x, {3}));
}

TEST_P(Shapes, F18_OverwrittenResult) {
  const Tensor x = Variable({0, 1});
  Differentiate({x}, [&] {
    Tensor y = Exp(x);
    y[0] *= 2;
    return y;
  });
  EXPECT_TRUE(Near(x.grad(), {2, 2.718282}));
}

TEST_P(Shapes, F18_UpdatedParameter) {
  const Tensor w = Variable({3});
  Differentiate({w}, [&] {
    Tensor loss = w * w;
    const NoGrad no_grad;
    w -= 1;
    return loss;
  });
  EXPECT_TRUE(Near(w.grad(), {6}));
  EXPECT_TRUE(Near(w, {2}));
}

TEST_P(Shapes, F19_EmptyTensors) {
  const Tensor empty = Zeros({0});
  EXPECT_TRUE(Near(Value([&] { return Sum(empty); }), {0}));
  EXPECT_TRUE(Near(Value([&] { return Prod(empty); }), {1}));
  EXPECT_TRUE(Near(Value([&] { return Mean(empty); }), {kNan}));
  EXPECT_THAT(ErrorFrom([&] { return Amax(empty); }), Mentions("amax", "[0]"));

  const Tensor a = Zeros({2, 0}).RequireGrad();
  const Tensor b = Zeros({0, 3}).RequireGrad();
  EXPECT_TRUE(Agree(Differentiate({a, b}, [&] { return Matmul(a, b); }), Zeros({2, 3})));
  EXPECT_TRUE(Agree(a.grad(), Zeros({2, 0})));
  EXPECT_TRUE(Agree(b.grad(), Zeros({0, 3})));
  EXPECT_THAT(ErrorFrom([&] { return Matmul(a, Zeros({1, 3})); }), Mentions("matmul", "[2, 0]", "[1, 3]"));

  const Tensor weight = Ones({2, 3}).RequireGrad();
  const Tensor bias = Ones({2}).RequireGrad();
  EXPECT_TRUE(Agree(Differentiate({}, [&] { return functional::Linear(b.Detach(), weight, bias); }), Zeros({0, 2})));
  EXPECT_TRUE(Agree(weight.grad(), Zeros({2, 3})));
  EXPECT_TRUE(Agree(bias.grad(), Zeros({2})));
}

TEST_P(Shapes, F20_RankZero) {
  const Tensor s = Full({}, 5);
  EXPECT_EQ(s.count(), 1);
  EXPECT_TRUE(Agree(Value([&] { return Sum(s, 0); }), s));
  EXPECT_TRUE(Agree(Value([&] { return Sum(s, -1); }), s));
  EXPECT_THAT(ErrorFrom([&] { return Sum(s, 1); }), Mentions("sum", "axis 1"));
  EXPECT_TRUE(Agree(Value([&] { return Softmax(s); }), Ones({})));
  EXPECT_TRUE(Agree(Value([&] { return Sum(Ones({2, 3})); }), Full({}, 6)));
}

TEST_P(Shapes, F21_ShapeTooLarge) {
  EXPECT_THAT(ErrorFrom([] { return Zeros({int64_t{1} << 32, int64_t{1} << 32}, {kUInt8}); }),
              Mentions("[4294967296, 4294967296]"));
}

TEST_P(Shapes, F22_GroupsStrideAndDilation) {
  const Tensor x = Variable({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, {1, 2, 1, 6});
  const Tensor w = Variable({1, 2, 3, 4}, {2, 1, 1, 2});
  const functional::Conv2dOptions options = {.stride = {1, 2}, .padding = {0, 1}, .dilation = {1, 2}, .groups = 2};
  EXPECT_TRUE(Near(Differentiate({x, w}, [&] { return Conv2d(x, w, {}, options); }), {4, 10, 16, 32, 64, 78}));
  EXPECT_TRUE(Near(x.grad(), {0, 3, 0, 3, 0, 2, 0, 7, 0, 7, 0, 4}));
  EXPECT_TRUE(Near(w.grad(), {6, 12, 18, 30}));
}

TEST_P(Shapes, F23_StrideOrPaddingBeyondTheKernel) {
  const Tensor x = Variable({1, 2, 3, 4, 5, 6, 7}, {1, 1, 1, 7});
  const Tensor w = Variable({1, 10}, {1, 1, 1, 2});
  EXPECT_TRUE(Near(Differentiate({x, w}, [&] { return Conv2d(x, w, {}, {.stride = {1, 3}}); }), {21, 54}));
  EXPECT_TRUE(Near(x.grad(), {1, 10, 0, 1, 10, 0, 0}));
  EXPECT_TRUE(Near(w.grad(), {5, 7}));

  const Tensor pixel = Variable({2}, {1, 1, 1, 1});
  const Tensor tap = Variable({3}, {1, 1, 1, 1});
  EXPECT_TRUE(Near(Differentiate({}, [&] { return Conv2d(pixel, tap, Ones({1}), {.padding = 1}); }),
                   {1, 1, 1, 1, 7, 1, 1, 1, 1}));
  EXPECT_TRUE(Near(pixel.grad(), {3}));
  EXPECT_TRUE(Near(tap.grad(), {2}));
}

TEST_P(Shapes, F24_ImpossibleGeometry) {
  const Tensor x = Ones({1, 1, 2, 2});
  const Tensor w = Ones({1, 1, 1, 1});
  EXPECT_THAT(ErrorFrom([&] { return Conv2d(x, Ones({1, 1, 3, 3}), {}, {.stride = 2}); }),
              Mentions("conv2d", "of 3 exceeds"));
  EXPECT_THAT(ErrorFrom([&] { return Conv2d(x, w, {}, {.stride = 0}); }), Mentions("conv2d", "stride", "not 0"));
  EXPECT_THAT(ErrorFrom([&] { return Conv2d(x, w, {}, {.groups = 0}); }), Mentions("conv2d", "groups", "not 0"));
  EXPECT_THAT(ErrorFrom([&] { return Conv2d(Ones({1, 3, 2, 2}), Ones({2, 1, 1, 1}), {}, {.groups = 2}); }),
              Mentions("conv2d", "3 input", "2 groups"));
  EXPECT_THAT(ErrorFrom([&] { return functional::MaxPool2d(x, 3, {.stride = 2}); }),
              Mentions("max_pool2d", "of 3 exceeds"));
  EXPECT_THAT(ErrorFrom([&] { return functional::AvgPool2d(x, 1, {.stride = 0}); }),
              Mentions("avg_pool2d", "stride", "not 0"));
}

TEST_P(Shapes, F25_BatchNormOfFewValues) {
  const Tensor mean = Zeros({1});
  const Tensor var = Ones({1});
  const Tensor single = Ones({1, 1, 1, 1});
  EXPECT_THAT(ErrorFrom([&] { return BatchNorm(single, mean, var, {}, {}, {.training = true}); }),
              Mentions("batch_norm", "[1, 1, 1, 1]"));
  EXPECT_TRUE(Exactly(mean, {0}));
  EXPECT_TRUE(Exactly(var, {1}));
  EXPECT_TRUE(Near(Value([&] { return BatchNorm(single, mean, var); }), {0.999995}, 1e-6));

  const Tensor pair = FromValues({2, 6}, {1, 1, 1, 2});
  EXPECT_TRUE(
      Near(Value([&] { return BatchNorm(pair, mean, var, {}, {}, {.training = true}); }), {-0.999999, 0.999999}));
  EXPECT_TRUE(Near(mean, {0.4}));
  EXPECT_TRUE(Near(var, {1.7}));
}

TEST_P(Shapes, F28_DropoutDrawsAfresh) {
  const Tensor x = Ones({1000}).RequireGrad();
  auto step = Step([&] {
    const Tensor y = functional::Dropout(x);
    return std::pair(y, Grad(y, x));
  });
  const auto three_masks = [&](uint64_t seed) {
    Seed(seed);
    std::vector<std::vector<double>> masks;
    for (int run = 0; run < 3; ++run) {
      const auto [y, gradient] = step();
      masks.push_back(y.ToVector<double>());
      EXPECT_THAT(masks.back(), ::testing::Each(::testing::AnyOf(0, 2)));
      EXPECT_NEAR(Mean(y).Item(), 1, 0.15);
      EXPECT_TRUE(Exactly(gradient, masks.back()));
    }
    return masks;
  };
  const std::vector<std::vector<double>> masks = three_masks(5);
  EXPECT_TRUE(masks[0] != masks[1] && masks[1] != masks[2] && masks[0] != masks[2]);
  EXPECT_TRUE(three_masks(5) == masks);
  EXPECT_TRUE(three_masks(6)[0] != masks[0]);
}

TEST_P(Shapes, F29_RecomputingDrawsNoNewMask) {
  const Tensor x = Ones({1000}).RequireGrad();
  const auto run = [&](bool recomputes) {
    Seed(5);
    const Tensor y = Differentiate({x}, [&] {
      std::optional<Recompute> region;
      if (recomputes) region.emplace();
      return functional::Dropout(x);
    });
    EXPECT_TRUE(Exactly(x.grad(), y.ToVector<double>()));
    EXPECT_NEAR(Mean(y).Item(), 1, 0.15);
    return std::pair(y.ToVector(), Rand({}).Item());
  };
  EXPECT_EQ(run(true), run(false));
}

}  // namespace
}  // namespace nnc::test
