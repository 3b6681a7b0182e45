// Compares every method with the definition of its call, run on the scalar evaluator.

#include "nnc/command/contraction.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "nnc/cpu/contraction/direct_conv.h"
#include "nnc/cpu/contraction/matmul.h"
#include "nnc/cpu/contraction/methods.h"
#include "nnc/cpu/contraction/onednn.h"
#include "nnc/cpu/contraction/winograd_conv.h"
#include "nnc/cpu/micro/microkernels.h"
#include "nnc/kernel/evaluator.h"

namespace nnc::cpu {
namespace {

using command::Array;
using command::ConvGeometry;
using command::LibraryCall;
using Kind = LibraryCall::Kind;
using Bytes = std::vector<std::byte>;
using Method = std::function<std::unique_ptr<Contraction>(const LibraryCall&, const Setting&)>;

constexpr std::array kConvKinds = {Kind::kConv, Kind::kConvInputGradient, Kind::kConvWeightGradient};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// All ones: a NaN in every dtype, so reading what nobody wrote shows.
Bytes Poison(int64_t bytes) { return Bytes(bytes, std::byte{0xFF}); }

std::unique_ptr<Contraction> OneDnn(const LibraryCall& call, const Setting& setting) {
  return MakeOneDnnContraction(call, setting);
}

// A call with random operands. It runs the kernels of the call's expansion as they are added.
class Problem : command::StepSink {
 public:
  explicit Problem(const LibraryCall& call) : call_(call) {
    const int64_t terms = MultiplyAdds(call) / call.out.layout.count();
    ForEachInput(call_, [&](Array& input) {
      input.buffer = NewBuffer(input.dtype, {input.layout.span()});
      std::normal_distribution<double> normal(0, &input == &call_.b ? 1 / std::sqrt(terms + 1) : 1);
      for (int64_t i = 0; i < input.layout.span(); ++i) Set(input, i, normal(random_));
    });
  }

  const LibraryCall& call() const { return call_; }

  void Set(const Array& array, int64_t i, double value) {
    Number(value).To(array.dtype).Store(buffers_[array.buffer].data() + i * SizeOf(array.dtype));
    want_ = -1;
  }

  void Check(const Method& method, int threads, bool keeps_b = false) {
    if (want_ < 0) {
      const command::Attributes none;
      command::Lowering lowering(*this, {}, none, {});
      want_ = ExpandContraction(lowering, call_).buffer;
    }
    const Bytes got = Run(*method(call_, {.threads = threads, .keeps_b = keeps_b}), threads);
    const DType dtype = call_.out.dtype;
    const double tolerance = dtype == kFloat32 ? 1e-5 : 1e-2;
    for (int64_t i = 0; i < call_.out.layout.count(); ++i) {
      const double actual = Number::Load(dtype, &got[i * SizeOf(dtype)]).AsDouble();
      const double want = Number::Load(dtype, &buffers_[want_][i * SizeOf(dtype)]).AsDouble();
      const bool agrees = std::isfinite(want) ? std::abs(actual - want) <= tolerance * std::max(1.0, std::abs(want))
                                              : actual == want || (std::isnan(want) && std::isnan(actual));
      ASSERT_TRUE(agrees) << Name(call_.kind) << " of " << ToString(call_.a.shape()) << " and "
                          << ToString(call_.b.shape()) << " on " << threads << " threads: element " << i << " is "
                          << actual << ", not " << want;
    }
  }

 private:
  // Aligned memory with a guard after it.
  struct Block {
    explicit Block(int64_t bytes) : size(bytes), memory(Poison(bytes + 256)) {}
    std::byte* data() { return memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) % 64; }
    bool is_intact() { return Bytes(data() + size, data() + size + 128) == Poison(128); }

    int64_t size;
    Bytes memory;
  };

  Bytes Run(const Contraction& contraction, int threads) {
    const Contraction::Needs needs = contraction.needs();
    Block out(call_.out.layout.count() * SizeOf(call_.out.dtype));
    Block shared(needs.shared_bytes);
    const int shares = needs.starts_threads ? 1 : threads;
    const auto run = [&](auto phase) {
      for (int thread = shares - 1; thread >= 0; --thread) {
        Block scratch(needs.scratch_bytes);
        (contraction.*phase)({buffers_[0].data(), buffers_[1].data(), call_.bias ? buffers_[2].data() : nullptr,
                              out.data(), shared.data(), scratch.data(), thread},
                             {thread, shares});
        EXPECT_TRUE(scratch.is_intact() && shared.is_intact() && out.is_intact());
      }
    };
    if (needs.begins) run(&Contraction::Begin);
    run(&Contraction::Multiply);
    if (needs.ends) run(&Contraction::End);
    return {out.data(), out.data() + out.size};
  }

  int NewBuffer(DType dtype, const Dims& shape) override {
    buffers_.push_back(Poison(ElementCount(shape) * SizeOf(dtype)));
    return static_cast<int>(buffers_.size()) - 1;
  }
  int NewVersion(int buffer) override { return buffer; }
  void Add(kernel::Kernel kernel) override {
    std::vector<void*> addresses;
    addresses.reserve(buffers_.size());
    for (Bytes& buffer : buffers_) addresses.push_back(buffer.data());
    Evaluate(kernel, addresses);
  }
  bool Supports(const LibraryCall& /*call*/) const override { return false; }
  void Add(const LibraryCall& /*call*/) override { FAIL(); }

  LibraryCall call_;
  std::mt19937 random_;
  std::vector<Bytes> buffers_;
  int want_ = -1;
};

Array Floats(const Layout& layout, DType dtype = kFloat32) { return {.dtype = dtype, .layout = layout}; }

Layout Matrix(int64_t rows, int64_t columns, bool is_column_major = false, int64_t gap = 0) {
  return {{rows, columns}, is_column_major ? Dims{1, rows + gap} : Dims{columns + gap, 1}};
}

LibraryCall Matmul(const Layout& a, const Layout& b, bool has_bias = false, DType dtype = kFloat32) {
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  LibraryCall call{.a = Floats(a, dtype), .b = Floats(b, dtype), .out = Floats(Layout::Contiguous(shape), dtype)};
  if (has_bias) call.bias = Floats(Layout::Contiguous({shape.back()}), dtype);
  return call;
}

LibraryCall Conv(Kind kind, const Dims& input, const Dims& weight, const ConvGeometry& g, DType dtype = kFloat32) {
  Dims output = {input[0], weight[0]};
  for (const int i : {0, 1}) {
    output.push_back((input[2 + i] + 2 * g.padding[i] - g.dilation[i] * (weight[2 + i] - 1) - 1) / g.stride[i] + 1);
  }
  const Array x = Floats(Layout::ChannelsLast(input), dtype);
  const Array w = Floats(Layout::ChannelsLast(weight), dtype);
  const Array y = Floats(Layout::ChannelsLast(output), dtype);
  if (kind == Kind::kConv) return {kind, x, w, Floats(Layout::Contiguous({weight[0]}), dtype), y, g};
  return kind == Kind::kConvInputGradient ? LibraryCall{kind, y, w, {}, x, g} : LibraryCall{kind, y, x, {}, w, g};
}

void CheckEveryMethod(Problem& problem) {
  const LibraryCall& call = problem.call();
  for (const int threads : {1, 3, 4}) {
    if (OneDnnSupports(call)) problem.Check(OneDnn, threads);
    if (SuitsMicrokernels(call)) problem.Check(MakeContraction, threads);
    if (HostMicrokernels() == nullptr || call.a.dtype != kFloat32 || call.geometry.groups > 1) continue;
    if (call.kind != Kind::kMatmul) problem.Check(MakeDirectConv, threads);
    if (call.kind != Kind::kMatmul || call.a.layout.rank() > 2) continue;
    for (const auto make : {MakeMatmul, MakeBlockedMatmul, MakeSkinnyMatmul}) problem.Check(make, threads);
    for (const auto make : {MakeMatmul, MakeBlockedMatmul}) problem.Check(make, threads, /*keeps_b=*/true);
  }
}

void CheckEveryMethod(const LibraryCall& call) {
  Problem problem(call);
  CheckEveryMethod(problem);
}

TEST(Contraction, MatmulsOfEveryOrientation) {
  const std::vector<Dims> sizes = {{1, 1, 1},     {1, 37, 1},   {1, 300, 19},  {21, 300, 1},  {7, 1, 5},
                                   {64, 9, 10},   {10, 7, 200}, {199, 5, 83},  {17, 530, 20}, {256, 3, 33},
                                   {33, 3, 256},  {5, 4, 48},   {400, 258, 3}, {2, 273, 135}, {3, 4200, 5},
                                   {2, 18, 1100}, {1100, 18, 2}};
  for (const Dims& size : sizes) {
    for (int variant = 0; variant < 4; ++variant) {
      const int64_t gap = size[1] % 2 * 3;
      const LibraryCall call =
          Matmul(Matrix(size[0], size[1], variant / 2 == 1, size[0] == 256 ? 0 : gap),
                 Matrix(size[1], size[2], variant % 2 == 1, size[2] == 256 ? 0 : gap), variant != 2);
      ASSERT_TRUE(OneDnnSupports(call));
      CheckEveryMethod(call);
    }
  }
}

TEST(Contraction, BatchedMatmulsWithAnyBatchStrides) {
  std::mt19937 random;
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  const auto batch = [&](int64_t rows, int64_t columns) {
    Dims order = pick(2) == 0 ? Dims{2, 3} : Dims{3, 2};
    for (const int axis : {0, 1}) order.insert(static_cast<int>(pick(order.size())), axis);
    Layout layout = Layout::Dense({2, 3, rows, columns}, order);
    for (const int axis : {0, 1}) layout.strides[axis] *= std::min<int64_t>(pick(3), 1);
    return layout;
  };
  for (int i = 0; i < 60; ++i) {
    const int64_t terms = 1 + pick(9);
    const Layout a = batch(1 + pick(6), terms);
    CheckEveryMethod(Matmul(a, batch(terms, 1 + pick(20)), i % 2 == 0));
  }
  CheckEveryMethod(Matmul(Layout::Contiguous({2, 3, 5, 7}), Matrix(7, 18, true).Expand({2, 3, 7, 18}), true));
}

TEST(Contraction, F22_F23_ConvolutionsOfRandomGeometry) {
  std::mt19937 random;
  const auto pick = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  for (int i = 0; i < 40; ++i) {
    ConvGeometry g{{pick(1, 4), pick(1, 3)}, {pick(0, 4), pick(0, 4)}, {pick(1, 2), pick(1, 3)}, i % 4 == 0 ? 3 : 1};
    if (i % 5 == 0) g.padding = {0, 0};
    const Dims weight = {g.groups * pick(1, i % 3 == 1 ? 20 : 3), pick(1, i % 3 == 2 ? 20 : 3), pick(1, 3), pick(1, 3)};
    Dims input = {pick(1, 2), g.groups * weight[1]};
    for (const int axis : {0, 1}) {
      input.push_back(std::max<int64_t>(1, g.dilation[axis] * (weight[2 + axis] - 1) + 1 - 2 * g.padding[axis]) +
                      pick(0, 5));
    }
    for (const Kind kind : kConvKinds) CheckEveryMethod(Conv(kind, input, weight, g));
  }
}

TEST(Contraction, ConvolutionsOfSeveralBands) {
  for (const Kind kind : kConvKinds) {
    CheckEveryMethod(Conv(kind, {2, 1, 41, 29}, {2, 1, 3, 3}, {.padding = {1, 1}}));
    CheckEveryMethod(Conv(kind, {1, 2, 61, 45}, {3, 2, 3, 2}, {.stride = {2, 2}, .padding = {1, 0}}));
    CheckEveryMethod(Conv(kind, {1, 70, 3, 2}, {67, 70, 1, 1}, {}));
  }
}

TEST(Contraction, Winograd) {
  if (HostMicrokernels() == nullptr) GTEST_SKIP() << "this machine has no microkernels";
  for (const Kind kind : kConvKinds) {
    for (const auto& call : {Conv(kind, {1, 16, 7, 9}, {32, 16, 3, 3}, {.padding = {1, 1}}),
                             Conv(kind, {1, 32, 6, 2}, {16, 32, 3, 3}, {.padding = {0, 3}}),
                             Conv(kind, {75, 16, 1, 1}, {16, 16, 3, 3}, {.padding = {1, 1}})}) {
      Problem problem(call);
      for (const int threads : {1, 3}) problem.Check(MakeWinogradConv, threads);
    }
  }
}

TEST(Contraction, F14_NanAndInfinityReachExactlyTheirResults) {
  std::vector<LibraryCall> calls = {Matmul(Matrix(5, 7), Matrix(7, 33), true),
                                    Matmul(Matrix(17, 7), Matrix(7, 90, true))};
  for (const Kind kind : kConvKinds) calls.push_back(Conv(kind, {2, 16, 7, 6}, {16, 16, 3, 3}, {}));
  for (const LibraryCall& call : calls) {
    Problem problem(call);
    const Array& a = problem.call().a;
    problem.Set(a, 3, kInfinity);
    problem.Set(a, a.layout.count() / 2 + 1, -kInfinity);
    problem.Set(a, a.layout.count() - 1, std::nan(""));
    CheckEveryMethod(problem);
    if (call.kind != Kind::kMatmul && HostMicrokernels() != nullptr) problem.Check(MakeWinogradConv, 3);
  }
}

TEST(Contraction, SixteenBitFloats) {
  if (!OneDnnSupports(Matmul(Matrix(8, 8), Matrix(8, 8), false, kBFloat16))) GTEST_SKIP() << "this machine has no bf16";
  for (const DType dtype : {kBFloat16, kFloat16}) {
    CheckEveryMethod(Matmul(Matrix(3, 4100), Matrix(4100, 5, true), true, dtype));
    for (const Kind kind : kConvKinds)
      CheckEveryMethod(Conv(kind, {3, 5, 6, 7}, {4, 5, 3, 3}, {.padding = {1, 1}}, dtype));
  }
}

TEST(Contraction, OtherDTypesAreDeclined) {
  for (const DType dtype : {kInt32, kInt64, kFloat64}) {
    const LibraryCall call = Matmul(Matrix(8, 8), Matrix(8, 8), false, dtype);
    EXPECT_FALSE(OneDnnSupports(call) || SuitsMicrokernels(call));
  }
}

}  // namespace
}  // namespace nnc::cpu
