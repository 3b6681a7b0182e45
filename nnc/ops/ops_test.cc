// What the op table cannot show: errors, layouts, whole families of sizes, and an op of the user's own.

#include "nnc/ops/ops.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "gmock/gmock.h"
#include "nnc/command/lowering.h"
#include "nnc/command/shape_rules.h"
#include "nnc/dynamic/apply.h"
#include "nnc/symbolic/graph.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class Ops : public ::testing::Test {
  OnDevice on_device_{Device::Reference()};
};

// The error must name the line of the call, however many ops deep it arose.
void ExpectError(const std::function<void()>& call, const std::string& cause, Location where) {
  const std::string message = ErrorOf(call);
  EXPECT_THAT(message, StartsWith(nnc::ToString(where) + ": "));
  EXPECT_THAT(message, HasSubstr(cause));
}

#define EXPECT_ERROR(call, cause) ExpectError([&] { call; }, cause, Location::current())

TEST_F(Ops, RejectBadElementwiseOperands) {
  const Tensor x = Ones({2, 3});
  const Tensor whole = Ones({3}, {kInt64});
  EXPECT_ERROR(x * Ones({4}), "mul: shapes [2, 3] and [4] do not broadcast");
  EXPECT_ERROR(-(x > 0), "neg: not defined for bools");
  EXPECT_ERROR(x[0] += x, "+=: the result is f32[2, 3], which cannot be written to f32[3]");
  EXPECT_ERROR(whole /= 2, "/=: the result is f32[3], which cannot be written to i64[3]");
  EXPECT_ERROR(Where(x, x, 0), "where: the condition must be bools, not f32");
  EXPECT_ERROR(MaskedFill(whole, x > 0, 0), "masked_fill: the mask [2, 3]");
  EXPECT_ERROR(MaskedFill(whole.To(kUInt8), whole > 0, 300), "300 does not fit in u8");
  EXPECT_ERROR(Tril(whole), "expected at least two axes");
  EXPECT_ERROR(AddN({}), "add_n: needs at least one tensor");
  EXPECT_ERROR(Relu(Tensor()), "undefined");
  EXPECT_ERROR(Sum(Tensor()), "undefined");
}

TEST_F(Ops, RejectBadAxesAndSizes) {
  const Tensor x = Ones({2, 3});
  const Tensor index = Zeros({3}, {kInt64});
  EXPECT_ERROR(Softmax(x, 2), "softmax: axis 2 is out of range for rank 2");
  EXPECT_ERROR(Sum(x, {1, -1}), "sum: the axes [1, -1] name one twice");
  EXPECT_ERROR(Mean(index), "mean: expected floats, not i64");
  EXPECT_ERROR(ArgMax(Ones({2, 0}), 1), "argmax: cannot choose");
  EXPECT_ERROR(TopK(x, 4), "topk: k must be from 0 to 3, not 4");
  EXPECT_ERROR(Gather(x, 0, index), "gather: the indices must have rank 2");
  EXPECT_ERROR(Gather(x, 1, index.View({3, 1})), "larger than the source");
  EXPECT_ERROR(IndexSelect(x, 0, x[0]), "index_select: indices must be i32 or i64");
  EXPECT_ERROR(IndexSelect(Ones({0, 2}), 0, index), "an axis of size 0");
  EXPECT_ERROR(OneHot(index, 0), "one_hot: the number of classes");
  EXPECT_ERROR(Cat({x, x.Transpose()}), "cat: shapes [2, 3] and [3, 2]");
  EXPECT_ERROR(Stack({x, x[0]}), "stack: shapes differ, [2, 3] vs [3]");
  EXPECT_ERROR(Split(x, 0), "split: the size must be positive");
  EXPECT_ERROR(SplitWithSizes(x, {1, 2}), "split: the sizes [1, 2]");
  EXPECT_ERROR(Chunk(x, 0), "chunk: the count must be positive");
  EXPECT_ERROR(Pad(x, {1}), "pad: [1] is not a pair");
  EXPECT_ERROR(Pad(x, {-2, -2}), "pad: (-2, -2) crops more");
  EXPECT_ERROR(Arange(0, 5, 0), "arange: cannot go from 0 to 5");
  EXPECT_ERROR(Arange(5, 0), "arange: cannot go from 5 to 0");
}

TEST_F(Ops, RejectBadLayerOperands) {
  using namespace functional;  // NOLINT(google-build-using-namespace)
  const Tensor x = Ones({2, 3});
  const Tensor image = Ones({1, 3, 2, 2});
  const Tensor label = Zeros({2}, {kInt64});
  EXPECT_ERROR(Matmul(x, x), "matmul: inner dimensions differ, 3 vs 2");
  EXPECT_ERROR(Matmul(x, x[0].To(kFloat64)), "dtypes differ, f32 vs f64");
  EXPECT_ERROR(Matmul(image, Ones({2, 2, 2})), "matmul: the batch axes");
  EXPECT_ERROR(Linear(x, x.Transpose()), "linear: expected an input");
  EXPECT_ERROR(Linear(x, x, x[0]), "the bias must have shape [2]");
  EXPECT_ERROR(Conv2d(image, Ones({4, 2, 1, 1})), "the input has 3 channels");
  EXPECT_ERROR(MaxPool2d(x, 2), "max_pool2d: expected images");
  EXPECT_ERROR(AvgPool2d(image, 2, {.padding = 2}), "the padding must be");
  EXPECT_ERROR(BatchNorm(x, {}, {}), "needs both running statistics");
  EXPECT_ERROR(BatchNorm(x, x[0], x), "the running variance must be");
  EXPECT_ERROR(LayerNorm(x, {2}), "layer_norm: the input [2, 3] does not end");
  EXPECT_ERROR(CrossEntropy(x, label[0]), "expected labels of shape [2]");
  EXPECT_ERROR(CrossEntropy(x, Ones({2})), "labels must be integers");
  EXPECT_ERROR(MseLoss(Ones({3, 1}), x[0]), "mse_loss: shapes [3, 1] and [3]");
  EXPECT_ERROR(Dropout(x, {.p = 1.5}), "dropout: p must be from 0 to 1");
  EXPECT_ERROR(Rand({2}, {kInt64}), "uniform: makes floats, not i64");
  EXPECT_ERROR(RandInt(0, 300, {2}, {kUInt8}), "cannot draw u8 from [0, 300)");
  EXPECT_ERROR(Multinomial(x, 4), "cannot draw 4 of 3 classes");
}

// A gradient that does not lie like its tensor shows as a copy.
int64_t CopiesForGradients(const std::vector<Tensor>& inputs, const std::function<Tensor()>& function) {
  auto step = Compile([&] {
    const Tensor y = function();
    const NoGrad no_grad;
    return Grad({y}, inputs, {y});
  });
  step();
  return std::ranges::count(step.graph().nodes, "copy", [](const symbolic::Node& node) { return node.op->name; });
}

TEST_F(Ops, KeepChannelsLastThroughANetwork) {
  const Tensor x = Randn({2, 3, 8, 8}).Contiguous(MemoryFormat::kChannelsLast).RequireGrad();
  const Tensor weight = Randn({4, 3, 3, 3}).Contiguous(MemoryFormat::kChannelsLast).RequireGrad();
  const auto network = [&] {
    const Tensor convolved = functional::Conv2d(x, weight, {}, {.padding = 1});
    const Tensor normalized = functional::BatchNorm(convolved, {}, {}, {}, {}, {.training = true});
    return functional::AvgPool2d(functional::Dropout(functional::MaxPool2d(Relu(normalized), 2)), 2);
  };
  EXPECT_EQ(network().layout(), Layout::ChannelsLast({2, 4, 2, 2}));
  // Only the generator's state is copied.
  EXPECT_EQ(CopiesForGradients({x, weight}, network), 1);
}

TEST_F(Ops, GiveAMatrixAGradientThatLiesLikeIt) {
  for (const Dims& order : {Dims{0, 1}, Dims{1, 0}}) {
    const Tensor a = CopyAs(Ones({3, 3}), kFloat32, order).RequireGrad();
    const Tensor b = CopyAs(Ones({3, 3}), kFloat32, order).RequireGrad();
    EXPECT_EQ(CopiesForGradients({a, b}, [&] { return Matmul(a, b); }), 0);
    EXPECT_EQ(CopiesForGradients({a, b}, [&] { return Matmul(a.Transpose(), b.Transpose()); }), 0);
    EXPECT_EQ(CopiesForGradients({a, b}, [&] { return functional::Linear(a, b); }), 0);
  }
}

TEST_F(Ops, GiveResultsOfTheirOwn) {
  const Tensor x = Ones({1, 1, 1});
  for (const Tensor& y :
       {Sum(x, 0), Mean(x, 0), AddN({x}), Cat({x}), Pad(x, {}), Pow(x, 1), functional::MaxPool2d(x, 1)}) {
    EXPECT_FALSE(y.SharesVariableWith(x));
  }
}

TEST_F(Ops, ClampIntegersToBoundsOutsideTheirDType) {
  EXPECT_TRUE(Exactly(Clamp(FromValues({0, 100, 255}, {3}, {kUInt8}), -1, 300), {0, 100, 255}));
}

TEST_F(Ops, ArangeCountsLargeIntegersExactly) {
  constexpr int64_t kStep = int64_t{1} << 60;
  EXPECT_THAT(Arange(0, (2 * kStep) + 1, kStep).ToVector<int64_t>(), ::testing::ElementsAre(0, kStep, 2 * kStep));
}

TEST_F(Ops, BatchNormReportsItsStatistics) {
  const auto result = functional::BatchNormWithStatistics(FromValues({1, kInf, 5, 2}, {2, 2}), {}, {}, {}, {},
                                                          {.training = true, .eps = 0});
  EXPECT_TRUE(Near(result.output, {-1, kNan, 1, kNan}));
  EXPECT_TRUE(Near(result.mean, {3, kInf}));
  EXPECT_TRUE(Near(result.inverse_std, {0.5, kNan}));
}

TEST_F(Ops, TopKEqualsAStableSortForEverySize) {
  for (const int64_t size : {1, 2, 7, 9, 15, 16, 17, 31, 32, 33, 50, 70}) {
    const Tensor x = RandInt(0, 6, {size});
    const std::vector<int64_t> keys = x.ToVector<int64_t>();
    std::vector<double> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](double i) { return keys[static_cast<size_t>(i)]; });
    for (int64_t k = 0; k <= size; k += 1 + (k / 3)) {
      EXPECT_TRUE(Exactly(TopK(x, k).indices, {order.begin(), order.begin() + k})) << k << " of " << size;
    }
  }
}

// Against slices of the input, for values and gradients.
void ExpectPoolsAlongWidth(int64_t width, int64_t size, int64_t stride, int64_t padding, bool ceil_mode) {
  SCOPED_TRACE(ToString(Dims{width, size, stride, padding, static_cast<int64_t>(ceil_mode)}));
  const Tensor x = Randn({1, 1, width}).RequireGrad();
  const Tensor maxima = functional::MaxPool2d(x, {1, size}, {{{1, stride}}, {0, padding}, ceil_mode});
  const Tensor means = functional::AvgPool2d(x, {1, size}, {{{1, stride}}, {0, padding}, ceil_mode, false});
  std::vector<Tensor> window_maxima;
  std::vector<Tensor> window_means;
  for (int64_t start = -padding; start < width && start + size < width + padding + (ceil_mode ? stride : 1);
       start += stride) {
    const Tensor window = x.Slice(2, std::max<int64_t>(start, 0), start + size);
    window_maxima.push_back(Amax(window, 2));
    window_means.push_back(Mean(window, 2));
  }
  for (const auto& [got, want] :
       {std::pair(maxima, Stack(window_maxima, 2)), std::pair(means, Stack(window_means, 2))}) {
    ASSERT_TRUE(Agree(got, want));
    const Tensor upstream = Randn(got.shape());
    EXPECT_TRUE(Agree(Grad(got, x, upstream), Grad(want, x, upstream)));
  }
}

TEST_F(Ops, PoolsHandleEveryGeometry) {
  for (const int64_t size : {1, 2, 3, 4, 17}) {
    for (const int64_t stride : {1, 2, 3, 5}) {
      for (const int64_t padding : {int64_t{0}, size / 2}) {
        for (int64_t width = size; width < size + 4; ++width) {
          for (const bool ceil_mode : {false, true}) ExpectPoolsAlongWidth(width, size, stride, padding, ceil_mode);
        }
      }
    }
  }
}

// The example of docs/operations.md.
constexpr command::OpDef kSilu = {
    .name = "silu",
    .infer = command::FloatElementwise,
    .lower = [](command::Lowering& l) { l.SetResult(0, l.Input(0) / (1 + Exp(-l.Input(0)))); },
    .gradient =
        [](GradientContext& g) {
          const Tensor gate = Sigmoid(g.input(0));
          g.Set(0, g.upstream() * gate * (1 + g.input(0) * (1 - gate)));
        },
    .saves = command::SavesInputs(0),
};

Tensor Silu(const Operand& x) { return Apply(kSilu, {x}); }

using AnyMode = EveryMode;
NNC_IN_EVERY_MODE(AnyMode);

TEST_P(AnyMode, AUserDefinesAnOp) {
  const Tensor x = FromValues({-1, 0, 2}).RequireGrad();
  EXPECT_TRUE(Near(Run([&] { return Silu(x); }), {-0.268941, 0, 1.761594}));
  EXPECT_TRUE(Near(Run([&] { return Grad(Silu(x), x); }), {0.072329, 0.5, 1.090784}));
  EXPECT_TRUE(Near(Run([&] { return Grad(Grad(Silu(x), x), x); }), {0.302366, 0.5, 0.050062}));
}

TEST_P(AnyMode, CompoundAssignmentsWriteWholeVariables) {
  const Tensor w = FromValues({1, 1, 1, 1}, {2, 2}).RequireGrad();
  const Tensor x = FromValues({1, 2, 3, 4}, {2, 2});
  const Tensor row = FromValues({10, 20});
  const Tensor product = w * x;
  const float* address = x.data();
  Run([&] {
    x.Transpose() += row;
    x -= x[0];
    x *= 3;
    x /= row.To(kFloat64);
  });
  EXPECT_TRUE(Near(x, {0, 0, 3.6, 1.8}));
  EXPECT_EQ(x.data(), address);
  EXPECT_TRUE(Near(Grad(product, w), {1, 2, 3, 4}));
}

TEST_P(AnyMode, TopKRanksNanAboveInfinity) {
  const Tensor x = FromValues({kInf, kNan, -kInf, kInf, kNan, 0, 0, -kInf, 1}, {9}, {kBFloat16});
  EXPECT_TRUE(Exactly(Run([&] { return TopK(x, 5).indices; }), {1, 4, 0, 3, 8}));
  EXPECT_TRUE(Exactly(Run([&] { return TopK(x, 9).indices; }), {1, 4, 0, 3, 8, 5, 6, 2, 7}));
  EXPECT_TRUE(Exactly(Run([&] { return TopK(x, 8, {.largest = false}).indices; }), {2, 7, 5, 6, 8, 0, 3, 1}));
  EXPECT_TRUE(Exactly(Run([&] { return TopK(x, 9, {.largest = false}).indices; }), {2, 7, 5, 6, 8, 0, 3, 1, 4}));
}

TEST_P(AnyMode, OptionsMayChangeBetweenCalls) {
  const Tensor x = FromValues({0.5, 2, 3, 1}, {2, 2}).RequireGrad();
  const Tensor labels = FromValues({1, 0}, {2}, {kInt64});
  const auto gradient = [&](double t) {
    const Tensor powers = Pow(Clamp(x, 0, 4 * t), 4 * t) + functional::LayerNorm(x, {2}, {}, {}, {.eps = t});
    const Tensor loss = CrossEntropy(powers, labels, {.label_smoothing = t}) + Var(x, {}, {.correction = t});
    const NoGrad no_grad;
    return Grad(loss, x);
  };
  auto step = Step(gradient);
  for (const double t : {0.3, 0.4, 0.5, 0.6}) EXPECT_TRUE(Agree(step(t), gradient(t))) << t;
}

}  // namespace
}  // namespace nnc::test
