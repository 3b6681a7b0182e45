// Compiles each program with and without tile loops, and compares everything that the two plans write.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "nnc/compiler/compiler.h"
#include "nnc/cpu/backend.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"

namespace nnc::compiler {
namespace {

using functional::Conv2d;
using runtime::Plan;
using runtime::TileLoop;
using Place = runtime::Buffer::Place;

// The CPU with tiles so small that small programs get loops.
class TinyTiles : public runtime::HostBackend {
 public:
  explicit TinyTiles(int64_t bytes) : bytes_(bytes) {}

  Device device() const override { return Device::Cpu(); }
  bool Supports(const command::LibraryCall& call) const override { return cpu_.Supports(call); }
  int64_t ReductionChunks(const kernel::Kernel& kernel, const runtime::PlanOptions& /*options*/) const override {
    return !kernel.axes.empty() && kernel.axes[0].inner && InnerCount(kernel) > 64 ? 8 : 1;
  }
  int64_t TileBytes() const override { return bytes_; }
  int64_t MinTileSize(const command::LibraryCall& call) const override {
    return std::min<int64_t>(cpu_.MinTileSize(call), 1);
  }
  std::unique_ptr<runtime::Executable> Prepare(std::shared_ptr<const Plan> plan,
                                               const runtime::PlanOptions& options) override {
    return cpu_.Prepare(std::move(plan), options);
  }

 private:
  runtime::Backend& cpu_ = cpu::GetBackend();
  int64_t bytes_;
};

// Runs on floats that depend only on each argument's number, and on integers that are 0. Returns the floats.
std::vector<float> RunOnNoise(const Plan& plan, const runtime::PlanOptions& options) {
  std::vector<std::vector<float>> arguments;
  std::vector<bool> is_float;
  for (const runtime::Buffer& buffer : plan.buffers) {
    if (buffer.place != Place::kArgument) continue;
    arguments.resize(std::max<size_t>(arguments.size(), buffer.position + 1));
    is_float.resize(arguments.size());
    arguments[buffer.position].assign(buffer.bytes() / 4 + 1, 0);
    is_float[buffer.position] = buffer.dtype == kFloat32;
  }
  std::vector<void*> addresses;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::mt19937 random(i);
    if (is_float[i])
      std::ranges::generate(arguments[i], [&] { return std::uniform_real_distribution<float>(-0.4, 0.4)(random); });
    addresses.push_back(arguments[i].data());
  }
  runtime::Backend& cpu = cpu::GetBackend();
  const auto executable = cpu.Prepare(std::make_shared<Plan>(plan), options);
  void* workspace = cpu.Allocate(executable->workspace_bytes());
  std::fill_n(static_cast<std::byte*>(workspace), executable->workspace_bytes(), std::byte{0xFF});
  executable->Run({.arguments = addresses, .workspace = workspace}, nullptr);
  cpu.Free(workspace, executable->workspace_bytes());
  std::vector<float> values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_float[i]) values.insert(values.end(), arguments[i].begin(), arguments[i].end());
  }
  return values;
}

Plan TileAndCompare(const std::function<std::vector<Tensor>()>& program, int threads = 2, int64_t tile_bytes = 2048) {
  auto compiled = Compile(program);
  const std::vector<Tensor> results = compiled();
  const runtime::PlanOptions options{.threads = threads};
  Plan tiled = CompileGraph(compiled.graph(), TinyTiles(tile_bytes), options);
  const std::vector<float> got = RunOnNoise(tiled, options);
  const std::vector<float> want = RunOnNoise(CompileGraph(compiled.graph(), TinyTiles(0), options), options);
  // Weight gradients add their many terms in another order.
  const auto agree = [](float a, float b) { return std::abs(a - b) <= 1e-4 * std::max(1.0F, std::abs(b)); };
  EXPECT_TRUE(std::ranges::equal(got, want, agree)) << ToString(tiled);
  return tiled;
}

// The number of steps in each loop.
std::vector<size_t> LoopSizes(const Plan& plan) {
  std::vector<size_t> sizes;
  for (const runtime::Step& step : plan.steps) {
    if (const auto* loop = std::get_if<TileLoop>(&step.work)) sizes.push_back(loop->body.size());
  }
  return sizes;
}

Tensor Images(const Dims& shape) { return Randn({shape[0], shape[2], shape[3], shape[1]}).Permute({0, 3, 1, 2}); }
Tensor Weights(const Dims& shape) { return Images(shape).Clone().RequireGrad(); }

class TileLoops : public testing::Test {
 protected:
  void SetUp() override {
    const command::Array matrix{.layout = Layout::Contiguous({64, 64})};
    if (cpu::GetBackend().MinTileSize({.a = matrix, .b = matrix, .out = matrix}) == 0)
      GTEST_SKIP() << "this machine has no tiles";
  }
};

TEST_F(TileLoops, IntermediatesNeverReachTheArena) {
  const Tensor x = Images({8, 4, 10, 10});
  const Tensor w = Images({4, 4, 3, 3});
  const Plan plan = TileAndCompare([&] { return std::vector{Tanh(Conv2d(Relu(Conv2d(Tanh(x), w)), w))}; });
  EXPECT_THAT(LoopSizes(plan), testing::ElementsAre(5));
  EXPECT_EQ(plan.arena_bytes, 0);
  EXPECT_THAT(plan.receipts,
              testing::Contains(testing::Field(&runtime::Receipt::fate, runtime::Receipt::Fate::kTiled)));
}

TEST_F(TileLoops, AReaderOfOtherSlicesStaysOutside) {
  const Tensor x = Randn({64, 16});
  const Tensor w = Randn({16, 64});
  EXPECT_THAT(LoopSizes(TileAndCompare([&] {
                const Tensor y = Matmul(x, w);
                return std::vector{y + y.Transpose(), y.Slice(0, 1, 33) * y.Slice(0, 0, 32)};
              })),
              testing::IsEmpty());
}

TEST_F(TileLoops, AnUpdateJoinsItsGradientButNotAnIndexCheck) {
  const Tensor x = Randn({64, 16});
  const Tensor w = Randn({16, 64});
  const Tensor state = Randn({64, 64});
  const Tensor indices = RandInt(0, 64, {64, 16});
  const Plan plan = TileAndCompare([&] {
    state -= Matmul(Gather(x.Slice(1, 0, 1).Expand({64, 64}), 1, indices), w);
    return std::vector<Tensor>();
  });
  EXPECT_THAT(LoopSizes(plan), testing::ElementsAre(2));
  for (const runtime::Step& step : plan.steps) EXPECT_FALSE(step.commits && ChecksIndices(step));
}

TEST_F(TileLoops, AnUpdateWaitsForEveryReaderOfTheOldValue) {
  const Tensor x = Randn({64, 64});
  const Tensor w = Randn({64, 64});
  EXPECT_THAT(LoopSizes(TileAndCompare([&] {
                w -= Matmul(x, w);
                return std::vector<Tensor>();
              })),
              testing::IsEmpty());
}

TEST_F(TileLoops, RandomNetworksAndTheirGradients) {
  size_t loops = 0;
  for (int seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    const int64_t images = std::array{8, 6, 7, 12}[seed % 4];
    const int64_t channels = seed % 3 == 0 ? 16 : 5;
    const Tensor x = Images({images, channels, 8, 6});
    const std::vector<Tensor> weights = {Weights({channels, channels, 3, 3}), Weights({channels, channels, 1, 1})};
    const auto program = [&] {
      std::mt19937 random(seed);
      std::vector<Tensor> values = {Conv2d(Conv2d(x, weights[1]), weights[0], {}, {.padding = 1})};
      for (int i = 0; i < 7; ++i) {
        const Tensor a = values.back();
        const Tensor b = values[random() % values.size()];
        const std::vector<std::function<Tensor()>> choices = {
            [&] { return Conv2d(Tanh(a), weights[0], {}, {.padding = 1}) / 4; },
            [&] { return Conv2d(a, weights[1]) + b; },
            [&] { return Conv2d(b, weights[1]) * Sigmoid(a); },
            [&] { return functional::BatchNorm(a, {}, {}, {}, {}, {.training = true}); },
            [&] { return functional::AvgPool2d(a, 3, {.stride = 1, .padding = 1}); },
            [&] { return functional::Dropout(a); },
            [&] { return Softmax(a, 1) + b.Slice(0, 1, 2); },
            [&] { return a - Mean(b, {2, 3}, {.keepdim = true}); },
            [&] {
              const Tensor copy = a.Clone();
              copy.Slice(0, 0, 2) += b.Slice(0, 2, 4);
              return copy;
            },
        };
        values.push_back(choices[random() % choices.size()]());
      }
      std::vector<Tensor> results = Grad({Sum(Tanh(values.back())) / 16}, weights);
      results.push_back(values[random() % values.size()].Detach());
      return results;
    };
    loops += LoopSizes(TileAndCompare(program, images == 7 ? 1 : 2 + seed / 8)).size();
  }
  EXPECT_GT(loops, 24);
}

}  // namespace
}  // namespace nnc::compiler
