#include "nnc/cpu/backend.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <omp.h>

#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "nnc/command/lowering.h"
#include "nnc/core/host_pool.h"

namespace nnc::cpu {
namespace {

using command::Array;
using command::Expr;
using command::LibraryCall;
using runtime::Buffer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// A plan written by hand, whose buffers are all vectors of the test's.
class Fixture : command::StepSink {
 public:
  Fixture() { plan_->origins.push_back({"gather"}); }

  command::Lowering& lowering() { return lowering_; }
  runtime::Plan& plan() { return *plan_; }
  std::vector<float>& data(const Array& array) { return data_[array.buffer]; }

  Array Input(const Layout& layout) {
    const Array array{NewBuffer(kFloat32, layout.shape), kFloat32, layout};
    for (int64_t i = 0; i < layout.count(); ++i) data(array)[i] = static_cast<float>(i * 37 % 101) / 101;
    return array;
  }

  void Run(int threads, runtime::Tap* tap = nullptr) {
    if (executable_ == nullptr) {
      executable_ = GetBackend().Prepare(plan_, {.threads = threads});
      workspace_.reset(
          std::aligned_alloc(kHostAlignment, (executable_->workspace_bytes() / kHostAlignment + 1) * kHostAlignment));
      for (std::vector<float>& buffer : data_) arguments_.push_back(buffer.data());
    }
    executable_->Run({.arguments = arguments_, .workspace = workspace_.get()}, tap);
  }

 private:
  int NewBuffer(DType dtype, const Dims& shape) override {
    plan_->buffers.push_back({dtype, shape, Buffer::Place::kArgument, std::ssize(data_)});
    data_.emplace_back(ElementCount(shape), -1);
    return static_cast<int>(data_.size()) - 1;
  }
  int NewVersion(int buffer) override { return buffer; }
  void Add(kernel::Kernel kernel) override {
    for (kernel::Instruction& code : kernel.code) code.origin = 0;
    plan_->steps.push_back({std::move(kernel)});
  }
  bool Supports(const LibraryCall& call) const override { return GetBackend().Supports(call); }
  void Add(const LibraryCall& call) override { plan_->steps.push_back({call}); }

  std::shared_ptr<runtime::Plan> plan_ = std::make_shared<runtime::Plan>();
  std::vector<std::vector<float>> data_;
  command::Attributes attributes_;
  command::Lowering lowering_{*this, {}, attributes_, {}};
  std::unique_ptr<runtime::Executable> executable_;
  std::unique_ptr<void, decltype(&std::free)> workspace_{nullptr, std::free};
  std::vector<void*> arguments_;
};

// Small and large kernels around a weight gradient, on oneDNN if it has groups.
Array AddWeightGradient(Fixture& f, int64_t groups) {
  command::Lowering& l = f.lowering();
  const Layout images = Layout::ChannelsLast({7, 32, 12, 12});
  const Array scale = l.Store(f.Input(Layout::Contiguous({1})) + 2);
  const Array dy = l.Store(Expr(scale), kFloat32, images);
  const Array x = l.Store(Tanh(f.Input(images)), kFloat32, images);
  return l.Store(-l.Contract({.kind = LibraryCall::Kind::kConvWeightGradient,
                              .a = dy,
                              .b = x,
                              .out = {.layout = Layout::ChannelsLast({32, 32 / groups, 3, 3})},
                              .geometry = {.padding = {1, 1}, .groups = groups}}));
}

std::vector<float> WeightGradient(int64_t groups, int threads) {
  Fixture f;
  const Array result = AddWeightGradient(f, groups);
  f.Run(threads);
  return f.data(result);
}

int64_t LiveThreads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

TEST(CpuBackend, UsesExactlyTheThreadsAskedFor) {
  std::thread([] {
    const int64_t before = LiveThreads();
    for (const int groups : {1, 2}) WeightGradient(groups, 1);
    EXPECT_EQ(LiveThreads(), before);
    WeightGradient(1, 3);
    EXPECT_EQ(LiveThreads(), before + 2);
  }).join();
}

TEST(CpuBackend, ThreadCountsAgree) {
  for (const int groups : {1, 2}) {
    EXPECT_THAT(WeightGradient(groups, 3), testing::Pointwise(testing::FloatNear(1e-2), WeightGradient(groups, 1)));
  }
}

TEST(CpuBackend, ConcurrentPlansMatchSerialOnesBitForBit) {
  const std::array want = {WeightGradient(1, 2), WeightGradient(2, 2)};
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) threads.emplace_back([&, i] { EXPECT_EQ(WeightGradient(1 + i % 2, 2), want[i % 2]); });
}

TEST(CpuBackend, RunsInsideTheCallersParallelRegion) {
  for (const int groups : {1, 2}) {
    const std::vector<float> want = WeightGradient(groups, 2);
    Fixture f;
    const Array result = AddWeightGradient(f, groups);
    f.Run(2);
    std::ranges::fill(f.data(result), 0);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) f.Run(2);
    EXPECT_THAT(f.data(result), testing::Pointwise(testing::FloatNear(groups == 1 ? 0 : 1e-2), want));
  }
}

TEST(CpuBackend, LeavesTheCallersOpenMpSettingsAlone) {
  omp_set_num_threads(5);
  WeightGradient(2, 2);
  EXPECT_EQ(omp_get_max_threads(), 5);
}

TEST(CpuBackend, F05_AFaultStopsTheRunBeforeItCommits) {
  for (const int64_t count : {3, 100000}) {
    Fixture f;
    const Array table = f.Input(Layout::Contiguous({4}));
    const Array indices = f.Input(Layout::Contiguous({count}));
    const Array rows = f.lowering().Store(LoadAt(table.View({{count}, {0}}), CheckIndex(Cast(indices, kInt64), 4)));
    const Array state = f.lowering().Store(Exp(rows));
    f.plan().steps.back().commits = true;

    f.data(indices).back() = 9;
    EXPECT_THAT([&] { f.Run(2); }, ThrowsMessage<Error>(HasSubstr("gather: index 9 is out of range [0, 4)")));
    EXPECT_EQ(std::ranges::count(f.data(state), -1), count);
    f.data(indices).back() = 0;
    f.Run(2);
    EXPECT_EQ(std::ranges::count(f.data(state), 1), count);
  }
}

TEST(CpuBackend, ATapSeesEachStepOnce) {
  struct Recorder : runtime::Tap {
    void BeforeStep(const runtime::Plan& /*plan*/, int step, const runtime::Bindings& /*bindings*/) override {
      events.push_back(step);
    }
    void AfterStep(const runtime::Plan& /*plan*/, int step, const runtime::Bindings& /*bindings*/) override {
      events.push_back(step);
    }
    std::vector<int> events;
  } tap;
  Fixture f;
  const Array result = AddWeightGradient(f, 1);
  f.Run(2, &tap);
  EXPECT_THAT(tap.events, ElementsAre(0, 0, 1, 1, 2, 2, 3, 3, 4, 4));
  EXPECT_EQ(f.data(result), WeightGradient(1, 2));
}

}  // namespace
}  // namespace nnc::cpu
