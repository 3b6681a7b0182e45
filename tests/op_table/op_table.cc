// The table. After changing it, run make_goldens.py.

#include <array>
#include <limits>

#include "nnc/ops/ops.h"
#include "tests/op_table/op_case.h"

// The function of a case: one or more outputs, computed from the inputs a, b, c, d and e.
#define OUTPUTS(...)                                             \
  [](const Tensors& inputs) -> Tensors {                         \
    [[maybe_unused]] const auto [a, b, c, d, e] = Named(inputs); \
    return {__VA_ARGS__};                                        \
  }

namespace nnc::test {
namespace {

using enum Behaviour;
using functional::AdaptiveAvgPool2d;
using functional::AvgPool2d;
using functional::BatchNorm;
using functional::Conv2d;
using functional::Dropout;
using functional::Embedding;
using functional::LayerNorm;
using functional::Linear;
using functional::MaxPool2d;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr ReduceOptions kKeep = {.keepdim = true};
constexpr LossReduction kNone = LossReduction::kNone;
constexpr LossReduction kSum = LossReduction::kSum;

std::array<Tensor, 5> Named(const Tensors& inputs) {
  std::array<Tensor, 5> named;
  std::ranges::copy(inputs, named.begin());
  return named;
}

Input Floats(const Dims& shape, double low = -2, double high = 2) { return {shape, kFloat32, low, high}; }
Input Positive(const Dims& shape) { return Floats(shape, 0.25, 3); }
Input Ints(const Dims& shape, double low, double high) { return {shape, kInt64, low, high}; }
Input Bools(const Dims& shape) { return {shape, kBool, 0, 2}; }
Input Values(const std::vector<double>& values) { return {.shape = {std::ssize(values)}, .values = values}; }
Input Specials() { return Values({0, 1, -1, 0.5, kInf, -kInf, kNan, 1e30, -1e30}).Constant(); }

Tensors Both(const ValuesAndIndices& result) { return {result.values, result.indices}; }

// The output and the updated running statistics.
Tensors TrainBatchNorm(const Tensors& x) {
  return {BatchNorm(x[0], x[1], x[2], x[3], x[4], {.training = true, .momentum = 0.2, .eps = 1e-3}), x[1], x[2]};
}

std::vector<Input> BatchNormInputs(const Input& x) {
  const Dims channels = {x.shape[1]};
  return {x, Floats(channels).Constant(), Positive(channels).Constant(), Floats(channels), Floats(channels)};
}

constexpr std::string_view kTorchBatchNorm = "F.batch_norm(a, b, c, d, e, True, 0.2, 1e-3), b, c";

Tensors WriteThroughViews(const Tensors& x) {
  const Tensor y = x[0].Clone();
  y[1] += x[1];
  y.Narrow(1, 2, 3) *= 2;
  y[2] /= x[1];
  y -= x[1];
  y[0].CopyFrom(y[1]);
  y.Select(1, 0).Fill(7);
  return {y};
}

std::vector<OpCase> BasicCases() {
  return {
      {"full",
       {},
       OUTPUTS(Full({2, 3}, 1.5), Zeros({}), Ones({5}, {kInt32})),
       "torch.full((2, 3), 1.5), torch.zeros(()), torch.ones(5).int()"},
      {"clone", {Floats({3, 19}).Sliced()}, OUTPUTS(a.Clone()), "a.clone()"},
      {"contiguous",
       {Floats({2, 3, 4, 5})},
       OUTPUTS(a.Contiguous(MemoryFormat::kChannelsLast)),
       "a.contiguous(memory_format=torch.channels_last)"},
      {"cast",
       {Floats({37}, 0, 9)},
       OUTPUTS(a.To(kFloat64), a.To(kBFloat16), a.To(kFloat16), a.To(kUInt8), a.To(kBool)),
       "a.double(), a.bfloat16(), a.half(), a.byte(), a.bool()",
       kRough},
      {"views",
       {Floats({3, 4, 5})},
       OUTPUTS(a.Permute({2, 0, 1}).Reshape({5, 12}), a.Slice(2, 1, 5, 2)[1]),
       "a.permute(2, 0, 1).reshape(5, 12), a[1, :, 1:5:2]"},
      {"expand", {Floats({3, 1})}, OUTPUTS(a.Expand({2, 3, 5}) * 2), "a.expand(2, 3, 5) * 2"},
      {"as_strided",
       {Floats({12})},
       OUTPUTS(a.AsStrided({{4, 3}, {2, 1}, 1}) * 2),
       "a.as_strided((4, 3), (2, 1), 1) * 2"},
      {"writes",
       {Floats({3, 7}), Positive({7})},
       WriteThroughViews,
       "(y := a.clone(), y[1].add_(b), y[:, 2:5].mul_(2), y[2].div_(b), y.sub_(b), y[0].copy_(y[1]), y[:, "
       "0].fill_(7))[0]"},
      {"arange",
       {},
       OUTPUTS(Arange(19), Arange(7, -5, -3), Arange(0.5, 2, 0.1), Arange(0)),
       "torch.arange(19), torch.arange(7, -5, -3), torch.arange(0.5, 2, 0.1), torch.arange(0)"},
      {"cat",
       {Floats({3, 2}), Floats({3, 19}).Transposed(), Floats({3, 0})},
       OUTPUTS(Cat({a, b, c, a}, -1)),
       "torch.cat([a, b, c, a], -1)"},
      {"cat_promotes", {Ints({2, 3}, 0, 9), Floats({1, 3})}, OUTPUTS(Cat({a, b})), "torch.cat([a, b])"},
      {"cat_images",
       {Floats({2, 3, 2, 2}).ChannelsLast(), Floats({2, 5, 2, 2}).ChannelsLast()},
       OUTPUTS(Cat({a, b}, 1)),
       "torch.cat([a, b], 1)"},
      {"cat_many", {Floats({19, 2})}, OUTPUTS(Cat(Split(a, 1), 1)), "torch.cat(a.split(1), 1)"},
      {"stack",
       {Floats({2, 3}), Floats({2, 3}).Sliced()},
       OUTPUTS(Stack({a, b}, -1), Stack({a[0][0], b[1][1]})),
       "torch.stack([a, b], -1), torch.stack([a[0, 0], b[1, 1]])"},
      {"split", {Floats({2, 7})}, OUTPUTS(Split(a, 3, 1)), "a.split(3, 1)"},
      {"split_with_sizes", {Floats({5, 2})}, OUTPUTS(SplitWithSizes(a, {1, 0, 4})), "a.split([1, 0, 4])"},
      {"chunk", {Floats({2, 6})}, OUTPUTS(Chunk(a, 4, -1)), "a.chunk(4, -1)"},
      {"pad", {Floats({2, 3, 17})}, OUTPUTS(Pad(a, {1, 2, 0, 1}, 0.5)), "F.pad(a, (1, 2, 0, 1), value=0.5)"},
      {"pad_crops", {Floats({4, 5}).Transposed()}, OUTPUTS(Pad(a, {-1, 2, 1, -2})), "F.pad(a, (-1, 2, 1, -2))"},
      {"pad_empty", {Ints({2, 0}, 0, 1)}, OUTPUTS(Pad(a, {1, 1}, 3)), "F.pad(a, (1, 1), value=3)"},
  };
}

std::vector<OpCase> ArithmeticCases() {
  return {
      {"add", {Floats({3, 1, 19}), Floats({2, 1})}, OUTPUTS(a + b), "a + b"},
      {"add_large",
       {Floats({67, 521}), Floats({521, 67}).Transposed().Constant()},
       OUTPUTS(a + b.Transpose()),
       "a + b.T"},
      {"add_alpha",
       {Floats({19}), Floats({2, 19})},
       OUTPUTS(Add(a, b, 0.3), Sub(a, b, 2)),
       "a.add(b, alpha=0.3), a.sub(b, alpha=2)"},
      {"weighted_sum", {Floats({19}), Floats({})}, OUTPUTS(WeightedSum(0.6, a, 0.4, b)), "0.6 * a + 0.4 * b"},
      {"add_n_mul_n",
       {Floats({5}), Floats({5}), Floats({2, 1})},
       OUTPUTS(AddN({a, b, c}), MulN({a, b, c})),
       "a + b + c, a * b * c"},
      {"sub_neg", {Floats({5, 7}).Transposed(), Floats({7}).Sliced()}, OUTPUTS(a - b, 1 - a, -b), "a - b, 1 - a, -b"},
      {"mul", {Floats({5, 7}).Sliced(), Floats({5, 1})}, OUTPUTS(a * b, a * 0.1), "a * b, a * 0.1"},
      {"mul_bf16", {Floats({3, 19}).As(kBFloat16), Floats({19}).As(kBFloat16)}, OUTPUTS(a * b), "a * b"},
      {"mul_promotes",
       {Floats({5}).As(kFloat16), Floats({}).As(kFloat64), Ints({5}, 0, 9)},
       OUTPUTS(a * b, a * c, c * 0.5, b * c),
       "a * b, a * c, c * 0.5, b * c"},
      {"mul_empty", {Floats({0, 3}), Floats({3})}, OUTPUTS(a * b), "a * b"},
      {"div", {Floats({3, 19}), Positive({19})}, OUTPUTS(a / b, Reciprocal(b)), "a / b, b.reciprocal()"},
      {"integers",
       {Ints({19}, -99, 99).As(kInt32), Ints({19}, 1, 255).As(kUInt8)},
       OUTPUTS(a * b - 3, b + b, a / b, Abs(a), Square(b)),
       "a * b - 3, b + b, a / b, a.abs(), b.square()"},
      {"bools", {Bools({19}), Bools({19})}, OUTPUTS(a + b, a * b, a * 3), "a + b, a * b, a * 3"},
      {"abs_square", {Floats({37})}, OUTPUTS(Abs(a), Square(a)), "a.abs(), a.square()"},
      {"pow", {Positive({3, 7}), Floats({7})}, OUTPUTS(Pow(a, b)), "a ** b"},
      {"pow_numbers", {Positive({19}).As(kFloat64)}, OUTPUTS(Pow(a, 2.3), Pow(1.7, a)), "a ** 2.3, 1.7 ** a"},
      {"pow_shortcuts",
       {Positive({19})},
       OUTPUTS(Pow(a, 2), Pow(a, 3.0), Pow(a, 0.5), Pow(a, -0.5)),
       "a ** 2, a ** 3.0, a ** 0.5, a ** -0.5"},
      {"pow_negative_base", {Floats({19}, -2, -0.5)}, OUTPUTS(Pow(a, 5), Pow(a, -2)), "a ** 5, a ** -2"},
      {"pow_integers", {Ints({19}, -3, 4), Ints({19}, -2, 20)}, OUTPUTS(Pow(a, b)), "a ** b"},
      {"roots", {Positive({37})}, OUTPUTS(Sqrt(a), Rsqrt(a)), "a.sqrt(), a.rsqrt()"},
      {"exp", {Floats({37}, -9, 9)}, OUTPUTS(Exp(a)), "a.exp()"},
      {"expm1_log1p",
       {Floats({37}, -1e-4, 1e-4)},
       OUTPUTS(Expm1(a) * 1e4, Log1p(a) * 1e4),
       "a.expm1() * 1e4, a.log1p() * 1e4"},
      {"log", {Floats({37}, 0.01, 100)}, OUTPUTS(Log(a)), "a.log()"},
      {"sin_cos", {Floats({37}, -20, 20)}, OUTPUTS(Sin(a), Cos(a)), "a.sin(), a.cos()"},
      {"functions_f64",
       {Positive({11}).As(kFloat64)},
       OUTPUTS(Exp(a), Log(a), Sin(a), Tanh(a), Gelu(a)),
       "a.exp(), a.log(), a.sin(), a.tanh(), F.gelu(a)"},
      {"functions_of_integers", {Ints({11}, 1, 9)}, OUTPUTS(Sqrt(a), Sigmoid(a)), "a.sqrt(), a.sigmoid()"},
      {"functions_of_specials",
       {Specials()},
       OUTPUTS(Exp(a), Log(a), Sqrt(a), Sigmoid(a), Tanh(a), Softplus(a), Relu(a)),
       "a.exp(), a.log(), a.sqrt(), a.sigmoid(), a.tanh(), F.softplus(a), a.relu()",
       kRough},
  };
}

std::vector<OpCase> ComparisonCases() {
  return {
      {"compare",
       {Ints({3, 19}, 0, 3), Ints({19}, 0, 3).As(kInt32)},
       OUTPUTS(a == b, a != b, a<b, a <= b, a> b, a >= b),
       "a == b, a != b, a < b, a <= b, a > b, a >= b"},
      {"compare_specials",
       {Specials()},
       OUTPUTS(a < 1, a >= 0.5, a == kInf, IsNan(a), IsFinite(a)),
       "a < 1, a >= 0.5, a == torch.inf, a.isnan(), a.isfinite()",
       kRough},
      {"compare_rounds_numbers",
       {Values({0.1, 0.2}).As(kFloat16), Values({0.1, 0.2}), Values({0.1}).As(kFloat64)},
       OUTPUTS(a == 0.1, b == c[0]),
       "a == 0.1, b == c[0]",
       kRough},
      {"where",
       {Bools({3, 19}), Floats({19}), Floats({3, 1})},
       OUTPUTS(Where(a, b, c), Where(a, 1, 0.5)),
       "torch.where(a, b, c), torch.where(a, 1, 0.5)"},
      {"masked_fill",
       {Floats({3, 7}), Bools({7}), Ints({7}, 0, 9)},
       OUTPUTS(MaskedFill(a, b, -3), MaskedFill(c, b, 2.5)),
       "a.masked_fill(b, -3), c.masked_fill(b, 2.5)"},
      {"minimum_maximum",
       {Floats({3, 19}), Floats({19})},
       OUTPUTS(Minimum(a, b), Maximum(a, b)),
       "a.minimum(b), a.maximum(b)"},
      {"maximum_ties", {Values({1, 2, 3}), Values({3, 2, 1})}, OUTPUTS(Maximum(a, b)), "a.maximum(b)", kRough},
      {"clamp",
       {Floats({37})},
       OUTPUTS(Clamp(a, -1, 0.5), ClampMin(a, 0.2), ClampMax(a, 1)),
       "a.clamp(-1, 0.5), a.clamp(min=0.2), a.clamp(max=1)"},
      {"clamp_at_bounds",
       {Values({-1, 0, 1, 2, 3})},
       OUTPUTS(Clamp(a, 0, 2), ClampMin(a, 1), ClampMax(a, 1)),
       "a.clamp(0, 2), a.clamp(min=1), a.clamp(max=1)",
       kRough},
      {"clamp_at_tensor_bounds",
       {Values({0, 1, 2}), Values({0, 0, 0}), Values({2, 2, 2})},
       OUTPUTS(Clamp(a, b, c)),
       "a.clamp(b, c)",
       kRough},
      {"clamp_tensors",
       {Floats({37}), Floats({37}), Floats({37})},
       OUTPUTS(Clamp(a, b, c), ClampMin(a, b), ClampMax(a, c)),
       "a.clamp(b, c), a.clamp(min=b), a.clamp(max=c)"},
      {"clamp_integers",
       {Ints({19}, 0, 256).As(kUInt8)},
       OUTPUTS(Clamp(a, 50, 200), Clamp(a, 0.5, 99.5)),
       "a.clamp(50, 200), a.clamp(0.5, 99.5)"},
      {"nan_to_num",
       {Values({1, kNan, kInf, -kInf})},
       OUTPUTS(NanToNum(a), NanToNum(a, {.nan = 2, .posinf = 3, .neginf = 4})),
       "a.nan_to_num(), a.nan_to_num(2, 3, 4)",
       kRough},
      {"triangles",
       {Floats({2, 3, 5}), Bools({4, 4})},
       OUTPUTS(Tril(a), Triu(a, 1), Tril(b, -1)),
       "a.tril(), a.triu(1), b.tril(-1)"},
  };
}

std::vector<OpCase> ActivationCases() {
  return {
      {"relu", {Floats({3, 37}).Transposed()}, OUTPUTS(Relu(a)), "a.relu()"},
      {"sigmoid", {Floats({37}, -20, 20)}, OUTPUTS(Sigmoid(a)), "a.sigmoid()"},
      {"tanh", {Floats({37}, -5, 5)}, OUTPUTS(Tanh(a)), "a.tanh()"},
      {"gelu", {Floats({67}, -6, 6)}, OUTPUTS(Gelu(a)), "F.gelu(a)"},
      {"gelu_tanh", {Floats({67}, -6, 6)}, OUTPUTS(GeluTanh(a)), "F.gelu(a, approximate='tanh')"},
      {"gelu_f16", {Floats({37}).As(kFloat16)}, OUTPUTS(Gelu(a)), "F.gelu(a)"},
      {"softplus", {Floats({67}, -90, 90)}, OUTPUTS(Softplus(a)), "F.softplus(a)"},
      {"softmax", {Floats({3, 37}, -5, 5)}, OUTPUTS(Softmax(a)), "a.softmax(-1)"},
      {"softmax_middle", {Floats({2, 5, 19}).Sliced()}, OUTPUTS(Softmax(a, 1)), "a.softmax(1)"},
      {"softmax_bf16", {Floats({3, 19}).As(kBFloat16)}, OUTPUTS(Softmax(a)), "a.softmax(-1)"},
      {"softmax_degenerate",
       {Floats({}), Floats({2, 0})},
       OUTPUTS(Softmax(a), LogSoftmax(b)),
       "a.softmax(-1), b.log_softmax(-1)"},
      {"log_softmax", {Floats({3, 37}, -5, 5)}, OUTPUTS(LogSoftmax(a)), "a.log_softmax(-1)"},
      {"log_softmax_columns", {Floats({7, 19})}, OUTPUTS(LogSoftmax(a, 0)), "a.log_softmax(0)"},
  };
}

std::vector<OpCase> ReductionCases() {
  return {
      {"sum",
       {Floats({3, 5, 19})},
       OUTPUTS(Sum(a), Sum(a, {0, -1}), Sum(a, 1, kKeep)),
       "a.sum(), a.sum((0, -1)), a.sum(1, True)"},
      {"sum_large", {Floats({131, 257}, 0, 1)}, OUTPUTS(Sum(a), Sum(a, 0), Sum(a, 1)), "a.sum(), a.sum(0), a.sum(1)"},
      {"sum_integers",
       {Ints({3, 19}, 0, 256).As(kUInt8), Bools({37})},
       OUTPUTS(Sum(a, 1), Sum(b), Prod(a.Narrow(1, 0, 4), 1)),
       "a.sum(1), b.sum(), a[:, :4].prod(1)"},
      {"mean", {Floats({2, 5, 3, 3}).ChannelsLast()}, OUTPUTS(Mean(a), Mean(a, {2, 3})), "a.mean(), a.mean((2, 3))"},
      {"mean_f16", {Floats({3, 37}).As(kFloat16)}, OUTPUTS(Mean(a, 1)), "a.mean(1)"},
      {"prod", {Floats({3, 7})}, OUTPUTS(Prod(a, 1), Prod(a)), "a.prod(1), a.prod()"},
      {"prod_zeros", {Values({2, 0, 3, 0, 5, 0})}, OUTPUTS(Prod(a.View({2, 3}), 1)), "a.view(2, 3).prod(1)"},
      {"var",
       {Floats({5, 19}).Sliced()},
       OUTPUTS(Var(a), Var(a, 0, {.correction = 0, .keepdim = true})),
       "a.var(), a.var(0, correction=0, keepdim=True)"},
      {"std", {Floats({3, 2, 19})}, OUTPUTS(Std(a, {0, 2})), "a.std((0, 2))"},
      {"var_degenerate",
       {Floats({1}).Constant(), Floats({0}).Constant(), Values({kInf, 1}).Constant()},
       OUTPUTS(Var(a), Var(b), Var(c)),
       "a.var(), b.var(), c.var()",
       kRough},
      {"vector_norm",
       {Floats({3, 37})},
       OUTPUTS(VectorNorm(a), VectorNorm(a, 1)),
       "torch.linalg.vector_norm(a), torch.linalg.vector_norm(a, dim=1)"},
      {"logsumexp", {Floats({3, 2, 19}, -9, 9)}, OUTPUTS(LogSumExp(a, {0, 2})), "a.logsumexp((0, 2))"},
      {"reduce_rank_0",
       {Floats({})},
       OUTPUTS(Mean(a), Prod(a, 0), Amax(a, -1), LogSumExp(a), ArgMin(a), Max(a, 0).values),
       "a.mean(), a.prod(0), a.amax(-1), a.logsumexp(0), a.argmin(), a.max(0).values"},
      {"reduce_empty",
       {Floats({3, 0})},
       OUTPUTS(Sum(a, 1), Prod(a, 1), VectorNorm(a, 1), LogSumExp(a, 1), Any(a), All(a), Amax(a, 0)),
       "a.sum(1), a.prod(1), a.norm(dim=1), a.logsumexp(1), a.any(), a.all(), a.amax(0)",
       kRough},
      {"any_all",
       {Bools({19, 2}), Specials()},
       OUTPUTS(Any(a, 1), All(a, 1), All(b.Narrow(0, 1, 8))),
       "a.any(1), a.all(1), b[1:].all()",
       kRough},
      {"amax_amin",
       {Floats({3, 5, 19})},
       OUTPUTS(Amax(a, {0, 2}), Amin(a, 1, kKeep)),
       "a.amax((0, 2)), a.amin(1, True)"},
      {"amax_integers",
       {Ints({3, 19}, -99, -1).As(kInt32), Bools({5, 2})},
       OUTPUTS(Amax(a, 1), Amin(b, 1)),
       "a.amax(1), b.amin(1)"},
      {"argmax_argmin",
       {Floats({5, 37}).Transposed().Constant()},
       OUTPUTS(ArgMax(a), ArgMax(a, 1), ArgMin(a, 0, kKeep)),
       "a.argmax(), a.argmax(1), a.argmin(0, True)"},
      {"argmax_ties",
       {Ints({3, 37}, 0, 3).As(kUInt8), Specials()},
       OUTPUTS(ArgMax(a, 1), ArgMin(a, 1), ArgMin(b)),
       "a.argmax(1), a.argmin(1), b.argmin()",
       kRough},
      {"max", {Floats({3, 19, 2})}, OUTPUTS(Both(Max(a, 1))), "a.max(1)"},
      {"min", {Floats({3, 19})}, OUTPUTS(Both(Min(a, -1, kKeep))), "a.min(-1, True)"},
      {"topk", {Floats({3, 37})}, OUTPUTS(Both(TopK(a, 3))), "a.topk(3)"},
      {"topk_smallest",
       {Floats({9, 3}).Sliced()},
       OUTPUTS(Both(TopK(a, 9, {.axis = 0, .largest = false}))),
       "a.topk(9, 0, False)"},
      {"topk_many", {Floats({2, 37})}, OUTPUTS(Both(TopK(a, 11))), "a.topk(11)"},
      {"topk_specials", {Specials()}, OUTPUTS(Both(TopK(a, 2))), "a.topk(2)", kRough},
      {"gather", {Floats({3, 7, 4}).Transposed(), Ints({2, 19, 3}, 0, 7)}, OUTPUTS(Gather(a, 1, b)), "a.gather(1, b)"},
      {"index_select",
       {Floats({3, 5}), Ints({19}, 0, 3).Sliced()},
       OUTPUTS(IndexSelect(a, -1, b), IndexSelect(a, 0, b[0])),
       "a.index_select(-1, b), a.index_select(0, b[0])"},
      {"embedding", {Ints({2, 4}, 0, 5).As(kInt32), Floats({5, 19})}, OUTPUTS(Embedding(a, b)), "F.embedding(a, b)"},
      {"embedding_bf16",
       {Ints({9}, 0, 3), Floats({4, 5}).As(kBFloat16)},
       OUTPUTS(Embedding(a, b)),
       "F.embedding(a, b)"},
      {"embedding_empty", {Ints({0}, 0, 3), Floats({3, 2})}, OUTPUTS(Embedding(a, b)), "F.embedding(a, b)"},
      {"one_hot", {Ints({2, 3}, 0, 5)}, OUTPUTS(OneHot(a, 5)), "F.one_hot(a, 5)"},
  };
}

std::vector<OpCase> ContractionCases() {
  return {
      {"matmul", {Floats({5, 7}), Floats({7, 19})}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_transposed", {Floats({5, 7}).Transposed(), Floats({7, 3}).Transposed()}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_sliced", {Floats({5, 1}).Sliced(), Floats({1, 7}).Sliced()}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_large", {Floats({33, 70}, -0.5, 0.5), Floats({70, 49}, -0.5, 0.5)}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_vectors",
       {Floats({5}), Floats({5, 3}), Floats({2, 5, 5})},
       OUTPUTS(Matmul(a, a), Matmul(a, b), Matmul(c, a), Matmul(a, c)),
       "a @ a, a @ b, c @ a, a @ c"},
      {"matmul_folds_batch", {Floats({2, 3, 5}).Transposed(), Floats({5, 4})}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_broadcasts",
       {Floats({2, 1, 3, 5}), Floats({3, 5, 2}).Transposed(), Floats({4, 5})},
       OUTPUTS(Matmul(a, b), Matmul(c, b)),
       "a @ b, c @ b"},
      {"matmul_f64", {Floats({3, 7}).As(kFloat64), Floats({7, 5}).As(kFloat64)}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_bf16", {Floats({3, 7}).As(kBFloat16), Floats({7, 5}).As(kBFloat16)}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"matmul_integers", {Ints({3, 7}, -9, 9), Ints({7, 5}, -9, 9)}, OUTPUTS(Matmul(a, b)), "a @ b"},
      {"bmm", {Floats({3, 2, 5}), Floats({3, 5, 7})}, OUTPUTS(Bmm(a, b)), "a.bmm(b)"},
      {"addmm",
       {Floats({3, 1}), Floats({3, 5}), Floats({5, 7})},
       OUTPUTS(Addmm(a, b, c, {.beta = 0.5, .alpha = 2})),
       "a.addmm(b, c, beta=0.5, alpha=2)"},
      {"linear", {Floats({2, 3, 7}), Floats({19, 7}), Floats({19})}, OUTPUTS(Linear(a, b, c)), "F.linear(a, b, c)"},
      {"linear_strided",
       {Floats({7}), Floats({5, 7}).Transposed(), Floats({5}).Sliced()},
       OUTPUTS(Linear(a, b, c), Linear(a, b)),
       "F.linear(a, b, c), F.linear(a, b)"},
      {"linear_no_features",
       {Floats({2, 0}), Floats({3, 0}), Floats({3})},
       OUTPUTS(Linear(a, b, c)),
       "F.linear(a, b, c)"},
      {"conv2d",
       {Floats({2, 3, 5, 6}), Floats({4, 3, 3, 3}, -0.5, 0.5), Floats({4})},
       OUTPUTS(Conv2d(a, b, c, {.padding = 1})),
       "F.conv2d(a, b, c, padding=1)"},
      {"conv2d_channels_last",
       {Floats({2, 17, 4, 4}).ChannelsLast(), Floats({16, 17, 3, 3}, -0.2, 0.2).ChannelsLast()},
       OUTPUTS(Conv2d(a, b, {}, {.stride = 2, .padding = 1})),
       "F.conv2d(a, b, None, 2, 1)"},
      {"conv2d_everything",
       {Floats({2, 4, 7, 8}).Sliced(), Floats({6, 2, 2, 3}), Floats({6})},
       OUTPUTS(Conv2d(a, b, c, {{2, 3}, {1, 2}, {3, 2}, 2})),
       "F.conv2d(a, b, c, (2, 3), (1, 2), (3, 2), 2)"},
      {"conv2d_depthwise",
       {Floats({5, 4, 4}), Floats({5, 1, 3, 3})},
       OUTPUTS(Conv2d(a, b, {}, {.groups = 5})),
       "F.conv2d(a, b, groups=5)"},
      {"conv2d_pointwise",
       {Floats({2, 3, 5, 5}), Floats({2, 3, 1, 1})},
       OUTPUTS(Conv2d(a, b, {}, {.stride = 2})),
       "F.conv2d(a, b, stride=2)"},
      {"conv2d_f64",
       {Floats({1, 2, 4, 3}).As(kFloat64), Floats({3, 2, 2, 2}).As(kFloat64)},
       OUTPUTS(Conv2d(a, b, {}, {.padding = 1})),
       "F.conv2d(a, b, padding=1)"},
      {"conv2d_bf16",
       {Floats({1, 2, 4, 3}).As(kBFloat16), Floats({3, 2, 2, 2}).As(kBFloat16)},
       OUTPUTS(Conv2d(a, b)),
       "F.conv2d(a, b)"},
      {"conv2d_empty",
       {Floats({0, 2, 3, 3}), Floats({3, 2, 2, 2}), Floats({3})},
       OUTPUTS(Conv2d(a, b, c)),
       "F.conv2d(a, b, c)"},
  };
}

std::vector<OpCase> PoolingCases() {
  return {
      {"max_pool2d", {Floats({2, 19, 4, 6}).ChannelsLast()}, OUTPUTS(MaxPool2d(a, 2)), "F.max_pool2d(a, 2)"},
      {"max_pool2d_remainder", {Floats({2, 5, 7})}, OUTPUTS(MaxPool2d(a, {2, 3})), "F.max_pool2d(a, (2, 3))"},
      {"max_pool2d_overlaps",
       {Floats({1, 3, 6, 7}).ChannelsLast()},
       OUTPUTS(MaxPool2d(a, 3, {.stride = 2, .padding = 1})),
       "F.max_pool2d(a, 3, 2, 1)"},
      {"max_pool2d_ceil",
       {Floats({1, 2, 5, 6}).Sliced()},
       OUTPUTS(MaxPool2d(a, 2, {.stride = {{2, 3}}, .padding = 1, .ceil_mode = true})),
       "F.max_pool2d(a, 2, (2, 3), 1, ceil_mode=True)"},
      {"max_pool2d_wide",
       {Floats({1, 2, 7, 6})},
       OUTPUTS(MaxPool2d(a, 5, {.stride = 1, .padding = 2})),
       "F.max_pool2d(a, 5, 1, 2)"},
      {"max_pool2d_huge", {Floats({1, 1, 17, 35})}, OUTPUTS(MaxPool2d(a, 17)), "F.max_pool2d(a, 17)"},
      {"max_pool2d_of_infinities",
       {Values({-kInf, -kInf, -kInf, -kInf})},
       OUTPUTS(MaxPool2d(a.View({1, 2, 2}), 3, {.stride = 1, .padding = 1})),
       "F.max_pool2d(a.view(1, 2, 2), 3, 1, 1)",
       kRough},
      {"max_pool2d_integers",
       {Ints({1, 3, 3}, -9, 0).As(kInt32), Ints({1, 3, 3}, 0, 9).As(kUInt8)},
       OUTPUTS(MaxPool2d(a, 2, {.padding = 1}), MaxPool2d(b, 2, {.padding = 1})),
       "F.max_pool2d(a, 2, padding=1), F.max_pool2d(b, 2, padding=1)"},
      {"avg_pool2d", {Floats({2, 3, 4, 6})}, OUTPUTS(AvgPool2d(a, 2)), "F.avg_pool2d(a, 2)"},
      {"avg_pool2d_ceil",
       {Floats({1, 3, 6, 7}).ChannelsLast()},
       OUTPUTS(AvgPool2d(a, 3, {.stride = 2, .padding = 1, .ceil_mode = true})),
       "F.avg_pool2d(a, 3, 2, 1, True)"},
      {"avg_pool2d_without_padding",
       {Floats({2, 5, 5})},
       OUTPUTS(AvgPool2d(a, {3, 2}, {.stride = {{1, 3}}, .padding = 1, .count_include_pad = false})),
       "F.avg_pool2d(a, (3, 2), (1, 3), 1, False, False)"},
      {"avg_pool2d_wide",
       {Floats({1, 2, 11, 12})},
       OUTPUTS(AvgPool2d(a, 9, {.stride = 2, .padding = 2})),
       "F.avg_pool2d(a, 9, 2, 2)"},
      {"pools_empty",
       {Floats({0, 2, 5, 5})},
       OUTPUTS(MaxPool2d(a, 2), AvgPool2d(a, 5)),
       "F.max_pool2d(a, 2), F.avg_pool2d(a, 5)"},
      {"adaptive_avg_pool2d",
       {Floats({2, 3, 4, 6}).ChannelsLast()},
       OUTPUTS(AdaptiveAvgPool2d(a, 1), AdaptiveAvgPool2d(a, 2)),
       "F.adaptive_avg_pool2d(a, 1), F.adaptive_avg_pool2d(a, 2)"},
      {"adaptive_avg_pool2d_uneven",
       {Floats({2, 5, 2})},
       OUTPUTS(AdaptiveAvgPool2d(a, 3)),
       "F.adaptive_avg_pool2d(a, 3)"},
  };
}

std::vector<OpCase> NormAndLossCases() {
  const Input ignoring = Values({2, -100, 0, 6, 1}).As(kInt64);
  return {
      {"batch_norm", BatchNormInputs(Floats({2, 19, 3, 3}).ChannelsLast()), TrainBatchNorm, kTorchBatchNorm},
      {"batch_norm_planes", BatchNormInputs(Floats({2, 3, 5, 7}, 3, 5)), TrainBatchNorm, kTorchBatchNorm},
      {"batch_norm_rows", BatchNormInputs(Floats({7, 5}).Sliced()), TrainBatchNorm, kTorchBatchNorm},
      {"batch_norm_large", BatchNormInputs(Floats({8, 16, 16, 17}).ChannelsLast()), TrainBatchNorm, kTorchBatchNorm},
      {"batch_norm_bf16", BatchNormInputs(Floats({4, 3, 5}).As(kBFloat16)), TrainBatchNorm, kTorchBatchNorm},
      {"batch_norm_empty", BatchNormInputs(Floats({0, 3, 2})), TrainBatchNorm, kTorchBatchNorm},
      {"batch_norm_bare",
       {Floats({5, 3, 2})},
       OUTPUTS(BatchNorm(a, {}, {}, {}, {}, {.training = true})),
       "F.batch_norm(a, None, None, training=True)"},
      {"batch_norm_inference", BatchNormInputs(Floats({2, 5, 3, 3})),
       OUTPUTS(BatchNorm(a, b, c, d, e), BatchNorm(a, b, c)), "F.batch_norm(a, b, c, d, e), F.batch_norm(a, b, c)"},
      {"layer_norm",
       {Floats({2, 3, 37}), Floats({37}), Floats({37})},
       OUTPUTS(LayerNorm(a, {37}, b, c)),
       "F.layer_norm(a, (37,), b, c)"},
      {"layer_norm_two_axes",
       {Floats({3, 4, 5}).Transposed(), Floats({4, 5}).Sliced()},
       OUTPUTS(LayerNorm(a, {4, 5}, b, {}, {.eps = 0.1})),
       "F.layer_norm(a, (4, 5), b, None, 0.1)"},
      {"layer_norm_bare", {Floats({19})}, OUTPUTS(LayerNorm(a, {19})), "F.layer_norm(a, (19,))"},
      {"layer_norm_f16",
       {Floats({3, 19}).As(kFloat16), Floats({19}).As(kFloat16)},
       OUTPUTS(LayerNorm(a, {19}, b)),
       "F.layer_norm(a, (19,), b)"},
      {"layer_norm_empty",
       {Floats({0, 3}), Floats({3}), Floats({3})},
       OUTPUTS(LayerNorm(a, {3}, b, c)),
       "F.layer_norm(a, (3,), b, c)"},
      {"cross_entropy",
       {Floats({19, 10}, -5, 5), Ints({19}, 0, 10)},
       OUTPUTS(CrossEntropy(a, b)),
       "F.cross_entropy(a, b)"},
      {"cross_entropy_smoothed",
       {Floats({5, 37}).Transposed(), ignoring},
       OUTPUTS(CrossEntropy(a, b, {.label_smoothing = 0.1})),
       "F.cross_entropy(a, b, label_smoothing=0.1)"},
      {"cross_entropy_images",
       {Floats({2, 3, 2, 5}), Ints({2, 2, 5}, 0, 3).Sliced()},
       OUTPUTS(CrossEntropy(a, b, {kNone, 1})),
       "F.cross_entropy(a, b, reduction='none', ignore_index=1)"},
      {"cross_entropy_one_sample",
       {Floats({5}), Ints({}, 0, 5).As(kInt32)},
       OUTPUTS(CrossEntropy(a, b, {kSum})),
       "F.cross_entropy(a, b.long(), reduction='sum')"},
      {"cross_entropy_bf16",
       {Floats({5, 7}).As(kBFloat16), ignoring},
       OUTPUTS(CrossEntropy(a, b)),
       "F.cross_entropy(a, b)"},
      {"cross_entropy_empty",
       {Floats({0, 3}), Ints({0}, 0, 3)},
       OUTPUTS(CrossEntropy(a, b)),
       "F.cross_entropy(a, b)",
       kRough},
      {"cross_entropy_probabilities",
       {Floats({3, 5, 2}), Floats({3, 5, 2}, 0, 0.4)},
       OUTPUTS(CrossEntropy(a, b, {.label_smoothing = 0.2})),
       "F.cross_entropy(a, b, label_smoothing=0.2)"},
      {"nll_loss",
       {Floats({5, 7}), ignoring},
       OUTPUTS(NllLoss(a, b), NllLoss(a, b, {kNone})),
       "F.nll_loss(a, b), F.nll_loss(a, b, reduction='none')"},
      {"binary_cross_entropy",
       {Floats({3, 19}, 0.05, 0.95), Floats({3, 19}, 0, 1)},
       OUTPUTS(BinaryCrossEntropy(a, b), BinaryCrossEntropy(a, b, {kNone})),
       "F.binary_cross_entropy(a, b), F.binary_cross_entropy(a, b, reduction='none')"},
      {"binary_cross_entropy_with_logits",
       {Floats({3, 19}, -9, 9), Floats({3, 19}, 0, 1), Floats({19}, 1, 3).Constant()},
       OUTPUTS(BinaryCrossEntropyWithLogits(a, b), BinaryCrossEntropyWithLogits(a, b, {kNone, c})),
       "F.binary_cross_entropy_with_logits(a, b), F.binary_cross_entropy_with_logits(a, b, reduction='none', "
       "pos_weight=c)"},
      {"mse_loss",
       {Floats({3, 19}), Floats({3, 19})},
       OUTPUTS(MseLoss(a, b), MseLoss(a, b, {kSum}), MseLoss(a, b, {kNone})),
       "F.mse_loss(a, b), F.mse_loss(a, b, reduction='sum'), F.mse_loss(a, b, reduction='none')"},
  };
}

std::vector<OpCase> RandomCases() {
  return {
      {"rand",
       {},
       OUTPUTS(Rand({3, 19}), Rand({5}, {kFloat64}), Rand({19}, {kBFloat16})),
       "torch.rand(3, 19), torch.rand(5).double(), torch.rand(19).bfloat16()",
       kRandom},
      {"randn",
       {},
       OUTPUTS(Randn({3, 19}), Randn({5}, {kFloat64})),
       "torch.randn(3, 19), torch.randn(5).double()",
       kRandom},
      {"fill_random",
       {Floats({5, 7}).Transposed().Constant()},
       OUTPUTS(FillUniform(a[0], -3, 3), FillNormal(a.Narrow(0, 1, 4), 1, 2)),
       "a[0].uniform_(-3, 3), a[1:].normal_(1, 2)",
       kRandom},
      {"randint", {}, OUTPUTS(RandInt(-5, 1000, {37})), "torch.randint(-5, 1000, (37,))", kRandom},
      {"randperm", {}, OUTPUTS(RandPerm(13)), "torch.randperm(13)", kRandom},
      {"multinomial",
       {Positive({3, 7}).Constant()},
       OUTPUTS(Multinomial(a, 2), Multinomial(a, 19, {.replacement = true})),
       "a.multinomial(2), a.multinomial(19, True)",
       kRandom},
      {"dropout",
       {Floats({2, 19, 2, 3}).ChannelsLast()},
       OUTPUTS(Dropout(a, {.p = 0.3})),
       "F.dropout(a, 0.3)",
       kRandom},
      {"dropout_extremes",
       {Floats({19})},
       OUTPUTS(Dropout(a, {.p = 1}), Dropout(a, {.training = false})),
       "F.dropout(a, 1.0), F.dropout(a, training=False)"},
  };
}

}  // namespace

std::span<const OpCase> OpCases() {
  static const std::vector<OpCase> kCases = [] {
    std::vector<OpCase> cases;
    for (const auto family : {BasicCases, ArithmeticCases, ComparisonCases, ActivationCases, ReductionCases,
                              ContractionCases, PoolingCases, NormAndLossCases, RandomCases}) {
      for (const OpCase& op_case : family()) cases.push_back(op_case);
    }
    return cases;
  }();
  return kCases;
}

}  // namespace nnc::test
