// What only the CUDA back end does: its schedules, its own convolutions, its graphs and its late errors.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/cuda/plugin.h"
#include "nnc/nnc.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Tensors = std::vector<Tensor>;

// The same on every device.
Tensor Noise(const Dims& shape, DType dtype = kFloat32) {
  const Initializing now;
  std::mt19937 random(ElementCount(shape));
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = std::ldexp(random(), -31) - 1;
  return FromData(values, shape).To(dtype);
}

Tensor Indices(int64_t count, int64_t limit) {
  const Initializing now;
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i * i % limit;
  return FromData(values, {count});
}

// The result, and its gradients for an uneven upstream.
Tensors WithGradients(const Tensors& inputs, const std::function<Tensor()>& function) {
  for (const Tensor& input : inputs) input.RequireGrad();
  const Tensor result = function();
  const Tensor upstream = Noise(result.shape(), result.dtype());
  const NoGrad no_grad;
  Tensors results = Grad({result}, inputs, {upstream});
  results.push_back(result.Detach());
  return results;
}

class Gpu : public EveryMode {
 protected:
  // A first call goes launch by launch, a second captures a graph, and a third replays it.
  static void ExpectAsOnCpu(const std::function<Tensors()>& function, double tolerance = kTolerance) {
    const Tensors want = [&] {
      const OnDevice cpu(Device::Cpu());
      return function();
    }();
    auto step = Step(function);
    for (int call = 0; call < (compiled() && !IsEmulated() ? 3 : 1); ++call) {
      const Tensors got = step();
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(Agree(got[i], want[i], tolerance)) << "call " << call << ", result " << i;
      }
    }
  }

  static bool IsEmulated() { return std::getenv("NNC_CUDA_BACKEND") != nullptr; }
};
INSTANTIATE_TEST_SUITE_P(, Gpu, ::testing::Values(Mode{Device::Cuda()}, Mode{Device::Cuda(), /*compiled=*/true}),
                         ::testing::PrintToStringParamName());

TEST_P(Gpu, ReducesRowsAndColumnsOfEverySize) {
  for (const Dims& shape : {Dims{3, 5}, {70, 24}, {9, 1000}, {2, 40000}, {4100, 16}, {333, 131}}) {
    for (const DType dtype : {kFloat32, kBFloat16}) {
      SCOPED_TRACE(ToString(dtype, shape));
      ExpectAsOnCpu(
          [&] {
            const Tensor x = Noise(shape, dtype);
            return Tensors{Softmax(x, 1), Var(x, 0), Sum(x), ArgMax(x, 0), Amin(x.Slice(1, 1, shape[1]), 1)};
          },
          dtype == kFloat32 ? kTolerance : 0x1p-7);
    }
  }
}

TEST_P(Gpu, NormalizesAndPoolsImages) {
  ExpectAsOnCpu([] {
    const Tensor x = Noise({8, 16, 18, 18});
    const Tensor scale = Noise({16});
    return WithGradients({x, scale}, [&] {
      const Tensor y =
          functional::BatchNorm(x.Contiguous(MemoryFormat::kChannelsLast), {}, {}, scale, {}, {.training = true});
      return functional::MaxPool2d(y, 3, {.stride = 2, .padding = 1});
    });
  });
}

TEST_P(Gpu, AddsCollidingRowsInOrder) {
  const auto gradient = [] {
    const Tensor table = Noise({50, 70});
    return WithGradients({table}, [&] { return functional::Embedding(Indices(700, 50), table); });
  };
  ExpectAsOnCpu(gradient, /*tolerance=*/0);
}

TEST_P(Gpu, MultipliesViewsAndBatches) {
  for (const DType dtype : {kFloat32, kFloat64, kBFloat16, kFloat16}) {
    SCOPED_TRACE(Name(dtype));
    ExpectAsOnCpu(
        [&] {
          const Tensor x = Noise({2, 96, 2, 64}, dtype) / 8;
          const Tensor w = Noise({131, 70}, dtype);
          const Tensor heads = x.Permute({0, 2, 1, 3});
          return Tensors{Matmul(heads, heads.Transpose()),
                         functional::Linear(x, w.Narrow(1, 3, 64), w.Flatten().Narrow(0, 1, 131)),
                         functional::Linear(x, Noise({128, 64}, dtype), Noise({128}, dtype))};
        },
        dtype == kFloat64 ? 1e-12 : (dtype == kFloat32 ? kTolerance : 0x1p-6));
  }
}

TEST_P(Gpu, Convolves) {
  struct Case {
    Dims input;
    Dims weight;
    functional::Conv2dOptions options;
  };
  for (const auto& [input, weight, options] : {
           Case{{4, 16, 8, 8}, {16, 16, 3, 3}, {.padding = 1}},
           {{2, 1, 14, 14}, {8, 1, 3, 3}, {.padding = 1}},
           {{3, 3, 10, 12}, {12, 3, 5, 5}, {}},
           {{2, 8, 16, 16}, {24, 8, 3, 3}, {.stride = 2, .padding = 1}},
           {{2, 8, 8, 8}, {16, 8, 1, 1}, {.stride = 2}},
           {{1, 4, 9, 12}, {4, 4, 2, 3}, {.stride = {3, 1}, .padding = {2, 3}, .dilation = {1, 2}}},
           {{1, 40, 2, 80}, {8, 40, 1, 3}, {.padding = {0, 1}}},
           {{2, 6, 7, 13}, {6, 3, 3, 2}, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}},
       }) {
    SCOPED_TRACE(ToString(input) + " by " + ToString(weight));
    ExpectAsOnCpu([&] {
      const Tensor x = Noise(input);
      const Tensor w = Noise(weight);
      const Tensor bias = Noise({weight[0]});
      return WithGradients({x, w, bias}, [&] { return functional::Conv2d(x, w, bias, options) / 8; });
    });
  }
}

// Large enough for the library, whose nodes in a graph cannot be patched.
TEST_P(Gpu, FollowsChangingAddressesAndNumbers) {
  const Tensor w = Noise({256, 256}) / 16;
  const auto function = [&](const Tensor& x, double scale) {
    const Tensor y = Matmul(x, w.To(x.device()));
    const Tensor factor = Varying(scale);
    return Tensors{y, Sum(y * factor, 0), Sum(y + factor, 1), Matmul(Tanh(y) * factor, y.Transpose())};
  };
  auto step = Step([&](const Tensor& x, double scale) { return function(x, scale); });
  Tensors kept;
  for (int call = 0; call < 6; ++call) {
    const Tensor x = kept.emplace_back(Noise({64, 256}) / (call + 4));
    // A plan with a larger arena moves the thread's workspace.
    if (call == 4) Compile([] { return Sum(Matmul(Noise({600, 8}), Noise({8, 600}))); })();
    const Tensors got = step(x, 1.0 / (call + 1));
    const Tensors want = function(x.To(Device::Cpu()), 1.0 / (call + 1));
    for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(Agree(got[i], want[i])) << "call " << call << ", result " << i;
    kept.insert(kept.end(), got.begin(), got.end());
  }
}

TEST_P(Gpu, TakesBorrowedMemoryAtAnyAddress) {
  const Tensor memory = Noise({128 * 256 + 1}) / 8;
  const Tensor x = BorrowBytes(std::as_writable_bytes(std::span(memory.mutable_data() + 1, 128 * 256)), {128, 256}, {});
  const auto function = [](const Tensor& x) { return Matmul(x, (x * 2).Transpose()); };
  EXPECT_TRUE(Agree(Step(function)(x), function(memory.To(Device::Cpu()).Narrow(0, 1, 128 * 256).View({128, 256}))));
}

TEST_P(Gpu, ReportsABadIndexByTheNextWaitAndCommitsNothing) {
  const Tensor table = FromValues({1, 2, 3});
  const Tensor total = Zeros({2});
  const int line = __LINE__ + 1;
  auto step = Step([&](const Tensor& indices) { total.CopyFrom(total + IndexSelect(table, 0, indices) / Sum(table)); });
  const Tensor good = FromValues({2, 2}, {2}, {kInt64});
  const Tensor bad = FromValues({0, 3}, {2}, {kInt64});
  for (int call = 0; call < 3; ++call) step(good);
  const auto go_wrong = [&] {
    step(bad);
    step(good);
    // Another thread is neither held back nor told.
    std::thread([] {
      const Tensor own = Zeros({}, {.device = Device::Cuda()});
      Compile([&] { own.Fill(4); })();
      EXPECT_EQ(own.Item(), 4);
    }).join();
    cuda::Wait();
  };
  EXPECT_THAT(ErrorOf(go_wrong),
              AllOf(HasSubstr("cuda_test.cc:" + std::to_string(line)), HasSubstr("index 3 is out of range [0, 3)")));
  EXPECT_TRUE(Exactly(total, {1.5, 1.5}));
  step(good);
  EXPECT_TRUE(Exactly(total, {2, 2}));
}

TEST_P(Gpu, ReportsTheBadIndexOfAThreadThatHasEnded) {
  if (IsEmulated()) GTEST_SKIP() << "the emulator's faults end with their thread";
  if (!compiled()) GTEST_SKIP() << "an eager op reports it at once";
  const Tensor table = Ones({3});
  const Tensor bad = FromValues({7}, {1}, {kInt64});
  std::thread([&] { Run([&] { return IndexSelect(table, 0, bad); }); }).join();
  EXPECT_THAT(ErrorOf([] { cuda::Wait(); }), HasSubstr("index 7"));
}

TEST_P(Gpu, NamesTheCauseOfAnError) {
  EXPECT_THAT(ErrorOf([] { Zeros({}, {.device = Device::Cuda(255)}); }), HasSubstr("there is no device cuda:255"));
  const Tensor on_cpu = Ones({2}, {.device = Device::Cpu()});
  EXPECT_THAT(ErrorOf([&] { Run([&] { return Ones({2}) + on_cpu; }); }), AllOf(HasSubstr("cpu"), HasSubstr("cuda:0")));
  EXPECT_THAT(ErrorOf([] { Run([] { return Zeros({int64_t{1} << 44}); }); }), HasSubstr("out of memory"));
  EXPECT_TRUE(Exactly(Ones({1}), {1}));
}

TEST_P(Gpu, TheEmulatorTriesAgainAfterAFailedCompile) {
  if (!IsEmulated() || !compiled()) GTEST_SKIP() << "it needs the emulator, and a kernel that no other test has";
  const Tensor x = Zeros({37});
  auto step = Step([&] { return Sum(Cos(Sin(x))); });
  const char* const compiler = std::getenv("CXX");
  const std::string before = compiler == nullptr ? "g++" : compiler;
  setenv("CXX", "false", 1);
  for (int call = 0; call < 2; ++call) EXPECT_THAT(ErrorOf([&] { step(); }), HasSubstr("compiler refuses"));
  setenv("CXX", before.c_str(), 1);
  EXPECT_TRUE(Near(step(), {37}));
}

TEST_P(Gpu, UploadsWhileEarlierStepsRun) {
  std::vector<int32_t> values(IsEmulated() ? 100 : 2'500'000);
  auto sum = Step([](const Tensor& x) { return Sum(x); });
  Tensors sums;
  for (int batch = 0; batch < 16; ++batch) {
    std::ranges::fill(values, batch);
    sums.push_back(sum(FromData(values, {std::ssize(values)})));
  }
  for (int batch = 0; batch < 16; ++batch) EXPECT_EQ(sums[batch].Item<int64_t>(), batch * std::ssize(values));
}

std::vector<double> Losses(const Mode& mode, Module model, const Dims& input, int steps) {
  AdamW optimizer(model, {.lr = 1e-4});
  auto step = InMode(mode, [&](const Tensor& x, const Tensor& y) {
    Tensor loss = CrossEntropy(model(x), y);
    optimizer.Minimize(loss);
    return loss;
  });
  std::vector<double> losses(steps);
  for (double& loss : losses) loss = step(Noise(input), Indices(input[0], 10)).Item();
  return losses;
}

std::vector<double> Losses(const Mode& mode, std::string_view model, const Dims& input, int steps) {
  const OnDevice on_device(mode.device);
  Seed(1);
  return Losses(mode, zoo::Make(model), input, steps);
}

TEST_P(Gpu, CopiesFromAndToPinnedMemory) {
  constexpr int64_t kCount = (1 << 20) + 3;  // More than one of the uploader's lanes holds.
  const cuda::PinnedMemory memory(kCount * sizeof(float));
  const Tensor host = BorrowBytes(memory.bytes(), {kCount}, {kFloat32, Device::Cpu()});
  const Tensor want = Arange(kCount, {.dtype = kFloat32, .device = Device::Cpu()});
  host.CopyFrom(want);
  const Tensor uploaded = host.To(device());
  host.Fill(0);
  EXPECT_TRUE(Agree(uploaded.To(Device::Cpu()), want, 0));
  host.CopyFrom(uploaded);
  EXPECT_TRUE(Agree(host, want, 0));
  EXPECT_TRUE(cuda::PinnedMemory(0).bytes().empty());
  EXPECT_THAT(ErrorOf([] { cuda::PinnedMemory(1, Device::Cpu()); }), HasSubstr("needs a GPU, not cpu"));
}

// A Communicator of one rank does nothing, so this is what tries NCCL on a machine with one GPU.
TEST_P(Gpu, LinksOneRank) {
  using Kind = runtime::CollectiveCall::Kind;
  const auto comes_true = [](const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!condition()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
  };
  Tensors tensors;
  std::vector<runtime::Segment> bucket;
  for (const DType dtype : std::span(kAllDTypes).subspan(1)) {
    const Tensor& tensor = tensors.emplace_back(FromValues({1, 2, 3}, {3}, {dtype}));
    bucket.push_back({static_cast<std::byte*>(tensor.mutable_data<void>()), dtype, tensor.count()});
  }
  cuda::Plugin& plugin = cuda::LoadPlugin();
  const std::unique_ptr<cuda::Link> link = plugin.Connect(device().index, plugin.NewLinkId(), 0, 1);
  for (const Kind kind : {Kind::kAllReduce, Kind::kReduce, Kind::kBroadcast}) {
    ASSERT_TRUE(comes_true([&] { return link->IsReady(); }));
    link->Launch({.kind = kind}, bucket);
  }
  ASSERT_TRUE(comes_true([&] { return link->IsReady() && link->IsDone(); }));
  for (const Tensor& tensor : tensors) EXPECT_TRUE(Exactly(tensor, {1, 2, 3}));
}

TEST_P(Gpu, TrainsAsTheCpuDoesAndRepeatsBitForBit) {
  const Dims input = IsEmulated() ? Dims{4, 1, 8, 8} : Dims{32, 1, 28, 28};
  const std::vector<double> got = Losses(GetParam(), "cnn", input, 5);
  EXPECT_TRUE(Near(got, Losses({Device::Cpu(), /*compiled=*/true}, "cnn", input, 5), 1e-3));
  EXPECT_LT(got.back(), got.front());
  std::vector<std::vector<double>> again(IsEmulated() ? 1 : 4);
  std::vector<std::jthread> threads;
  threads.reserve(again.size());
  for (auto& losses : again) threads.emplace_back([&, mode = GetParam()] { losses = Losses(mode, "cnn", input, 5); });
  threads.clear();
  EXPECT_THAT(again, ::testing::Each(got));
}

// At their real sizes, which the emulator only compiles.
TEST_P(Gpu, RunsTheStepsOfTheZoo) {
  if (!compiled()) GTEST_SKIP() << "eager kernels are those of the op table";
  for (const zoo::Entry& entry : zoo::Entries()) {
    SCOPED_TRACE(entry.name);
    const Dims input = {64, 3, 32, 32};
    const std::vector<double> got = Losses(GetParam(), entry.name, input, 3);
    if (!IsEmulated()) {
      EXPECT_TRUE(Near(got, Losses({Device::Cpu(), /*compiled=*/true}, entry.name, input, 3), 2e-3));
    }
  }
}

TEST(Devices, AreNamed) {
  for (const Device device : {Device::Cpu(), Device::Reference(), Device::Cuda(), Device::Cuda(255)}) {
    EXPECT_EQ(ParseDevice(ToString(device)), device);
  }
  EXPECT_EQ(ParseDevice("cuda"), Device::Cuda(0));
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:256", "cuda:0 "}) {
    EXPECT_THAT(ErrorOf([&] { ParseDevice(name); }), HasSubstr("there is no device"));
  }
}

TEST(Devices, NeverFallBackToTheCpu) {
  if (cuda::DeviceCount() > 0) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT(ErrorOf([] { Ones({2}).To(Device::Cuda()); }),
              AllOf(HasSubstr("cuda_test.cc"), ::testing::ContainsRegex("no NVIDIA driver|no GPU|CUDA toolkit")));
}

}  // namespace
}  // namespace nnc::test
