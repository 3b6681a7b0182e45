#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/command/lowering.h"
#include "nnc/cuda/planning/block_cache.h"
#include "nnc/cuda/planning/dependencies.h"
#include "nnc/cuda/planning/descriptors.h"
#include "nnc/cuda/planning/disk_cache.h"
#include "nnc/cuda/planning/tasks.h"

namespace nnc::cuda {
namespace {

using command::Array;
using command::LibraryCall;
using runtime::Buffer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

Array Strided(const Dims& shape, const Dims& strides, int64_t offset = 0) {
  return {0, kFloat32, {shape, strides, offset}};
}
Array Dense(const Dims& shape, int buffer = 0) { return {buffer, kFloat32, Layout::Contiguous(shape)}; }
Array Image(const Dims& shape) { return {0, kFloat32, Layout::ChannelsLast(shape)}; }

TEST(DescribeMatmul, ComputesALinearLayerTransposed) {
  // Y[M, N] = X[M, K] W[N, K]^T, with M = 5, N = 8 and K = 12.
  const MatmulDescriptor got =
      DescribeMatmul({.a = Dense({5, 12}), .b = Strided({12, 8}, {1, 12}), .bias = Dense({8}), .out = Dense({5, 8})});
  EXPECT_EQ(got.a, (MatrixDescriptor{.rows = 12, .columns = 8, .leading = 12, .transposed = true, .alignment = 16}));
  EXPECT_EQ(got.b, (MatrixDescriptor{.rows = 12, .columns = 5, .leading = 12, .alignment = 16}));
  EXPECT_EQ(got.d, (MatrixDescriptor{.rows = 8, .columns = 5, .leading = 8, .alignment = 16}));
  EXPECT_EQ(got.batch, 1);
  EXPECT_TRUE(got.has_bias);
}

TEST(DescribeMatmul, TellsTheAlignmentOfViews) {
  const auto alignment = [](const Array& a) {
    return DescribeMatmul({.a = a, .b = Dense({2, 4, 4}), .out = Dense({2, 4, 4})}).b.alignment;
  };
  EXPECT_EQ(alignment(Strided({2, 4, 4}, {64, 8, 1}, 4)), 16);
  EXPECT_EQ(alignment(Strided({2, 4, 4}, {64, 8, 1}, 1)), 4);
  EXPECT_EQ(alignment(Strided({2, 4, 4}, {64, 6, 1})), 8);
  EXPECT_EQ(alignment(Strided({2, 4, 4}, {33, 8, 1})), 4);
}

TEST(DescribeMatmul, IgnoresTheStridesOfAxesOfSizeOne) {
  const MatmulDescriptor got =
      DescribeMatmul({.a = Strided({1, 4}, {0, 3}), .b = Strided({4, 1}, {1, 0}), .out = Strided({1, 1}, {0, 0})});
  EXPECT_EQ(got.b, (MatrixDescriptor{.rows = 1, .columns = 4, .leading = 3, .transposed = true, .alignment = 4}));
  EXPECT_EQ(got.a, (MatrixDescriptor{.rows = 1, .columns = 4, .leading = 1, .alignment = 4}));
  EXPECT_EQ(got.d.leading, 1);
}

TEST(BatchStride, ExistsOnlyForEvenSteps) {
  EXPECT_EQ(BatchStride(Layout::Contiguous({2, 1, 3, 4, 5})), 20);
  EXPECT_EQ(BatchStride({{2, 3, 4, 5}, {0, 0, 5, 1}}), 0);
  EXPECT_EQ(BatchStride({{2, 3, 4, 5}, {20, 0, 5, 1}}), std::nullopt);
  EXPECT_EQ(BatchStride(Layout::Contiguous({2, 4, 3, 5}).Permute({0, 2, 1, 3})), std::nullopt);
}

TEST(DescribeConv, NamesTensorsByTheForwardPass) {
  const Array x = Image({2, 6, 9, 7});
  const Array w = Image({4, 3, 3, 1});
  const Array y = Image({2, 4, 5, 7});
  const command::ConvGeometry geometry{.stride = {2, 1}, .padding = {1, 0}, .groups = 2};
  using enum LibraryCall::Kind;
  for (const LibraryCall& call : {LibraryCall{kConv, x, w, {}, y, geometry},
                                  {kConvInputGradient, y, w, {}, x, geometry},
                                  {kConvWeightGradient, y, x, {}, w, geometry}}) {
    const ConvDescriptor got = DescribeConv(call);
    EXPECT_THAT(got.tensors, ElementsAre(TensorDescriptor{{2, 6, 9, 7}, {378, 1, 42, 6}},
                                         TensorDescriptor{{4, 3, 3, 1}, {9, 1, 3, 3}},
                                         TensorDescriptor{{2, 4, 5, 7}, {140, 1, 28, 4}}));
    EXPECT_THAT(got.stride, ElementsAre(2, 1));
    EXPECT_THAT(got.padding, ElementsAre(1, 0));
  }
}

Buffer At(Buffer::Place place, int64_t position) { return {.shape = {64}, .place = place, .position = position}; }
Buffer InArena(int64_t position) { return At(Buffer::Place::kArena, position); }

TEST(Dependencies, FollowDataAndReusedMemory) {
  // Buffer 3 takes over the memory of buffer 0.
  const TaskList list{.buffers = {InArena(0), InArena(256), InArena(512), InArena(0), At(Buffer::Place::kArgument, 0)},
                      .tasks = {{.reads = {4}, .writes = {0}},
                                {.reads = {0}, .writes = {1}},
                                {.reads = {0, 4}, .writes = {2}},
                                {.writes = {3}},
                                {.reads = {1}, .writes = {4}}}};
  EXPECT_THAT(Dependencies(list), ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(0), UnorderedElementsAre(1, 2),
                                              UnorderedElementsAre(1, 2)));
}

TEST(Dependencies, PutCommitsAfterChecks) {
  const TaskList list{.tasks = {{.checks = true}, {.checks = true}, {}, {.commits = true}}};
  EXPECT_THAT(Dependencies(list), ElementsAre(IsEmpty(), IsEmpty(), IsEmpty(), UnorderedElementsAre(0, 1)));
}

TEST(Dependencies, HoldAcrossAnyDistance) {
  TaskList list{.buffers = {InArena(0)}, .tasks = std::vector<Task>(4200)};
  list.tasks[1].writes = list.tasks.back().reads = {0};
  const std::vector<std::vector<int>> dependencies = Dependencies(list);
  std::set<int> reached = {4199};
  for (int task = 4199; task > 0; --task) {
    if (reached.contains(task)) reached.insert(dependencies[task].begin(), dependencies[task].end());
  }
  EXPECT_TRUE(reached.contains(1));
}

class MakeTasksTest : public testing::Test {
 protected:
  const LibraryCall& CallOf(const TaskList& list, int task) { return std::get<LibraryCall>(list.tasks.at(task).work); }

  runtime::Plan plan_{
      .buffers = {At(Buffer::Place::kArgument, 0), At(Buffer::Place::kArgument, 1), At(Buffer::Place::kArgument, 2)},
      .steps = {{LibraryCall{.a = Dense({8, 8}, 0), .b = Dense({8, 8}, 1), .out = Dense({8, 8}, 2)}}}};
  TaskOptions options_{.workspace_for = [](const LibraryCall&) { return 100; }};
};

TEST_F(MakeTasksTest, CopiesOnlyTheArgumentsThatMove) {
  EXPECT_EQ(MakeTasks(plan_, options_).tasks.size(), 1);
  options_.moving_arguments = {0};
  const TaskList list = MakeTasks(plan_, options_);
  ASSERT_EQ(list.tasks.size(), 2);
  EXPECT_EQ(list.buffers[CallOf(list, 1).a.buffer].place, kScratch);
  EXPECT_EQ(CallOf(list, 1).b.buffer, 1);
  EXPECT_EQ(list.scratch_bytes, 512);
}

TEST_F(MakeTasksTest, CommitsALibrarysResultByACopy) {
  plan_.steps[0].commits = true;
  const TaskList list = MakeTasks(plan_, options_);
  ASSERT_EQ(list.tasks.size(), 2);
  EXPECT_EQ(list.buffers[CallOf(list, 0).out.buffer].place, kScratch);
  EXPECT_TRUE(list.tasks[1].commits);
  EXPECT_THAT(list.tasks[1].writes, ElementsAre(2));
}

TEST_F(MakeTasksTest, GivesTheSourceOfOneStep) {
  plan_.steps.push_back({command::CopyKernel(Dense({8, 8}, 2), Dense({8, 8}, 0))});
  EXPECT_THAT(SourceOfStep(plan_, 0, options_.target), IsEmpty());
  EXPECT_EQ(SourceOfStep(plan_, 1, options_.target), TextsOf(MakeTasks(plan_, options_)).at(0));
}

TEST_F(MakeTasksTest, FailsIfTheLibraryDeclines) {
  options_.workspace_for = [](const LibraryCall&) { return std::nullopt; };
  EXPECT_THAT([&] { MakeTasks(plan_, options_); }, testing::ThrowsMessage<Error>(HasSubstr("matmul of f32[8, 8]")));
}

TEST(RunSteps, LaunchesAGraphsTasksInTheirOwnOrder) {
  const runtime::Plan plan{.steps = std::vector<runtime::Step>(3)};
  const TaskList list{.tasks = {{.step = 1}, {.step = 0}, {.step = 2}, {.step = 1}}};
  std::vector<int> launched;
  RunSteps({plan, list, {}}, nullptr, [&](int task) { launched.push_back(task); }, [] {});
  EXPECT_THAT(launched, ElementsAre(0, 1, 2, 3));
}

TEST(Print, UsesWideIndicesOnlyWhereNeeded) {
  const auto text = [](int64_t count) {
    return Print(command::CopyKernel(Dense({count}, 0), Dense({count}, 1)), {}, {}).text;
  };
  EXPECT_THAT(text(1 << 30), testing::AllOf(HasSubstr("typedef i32 Index"), HasSubstr("LoadAligned<Vector<f32, 4>>")));
  EXPECT_THAT(text((int64_t{1} << 31) + 8), HasSubstr("typedef i64 Index"));
}

TEST(Print, SharesCodeAmongShapesUnlessSpecialized) {
  const auto text = [](int64_t count, bool specialize) {
    return Print(command::CopyKernel(Dense({count}, 0), Dense({count}, 1)), {.specialize = specialize}, {}).text;
  };
  EXPECT_EQ(text(100, false), text(777, false));
  EXPECT_NE(text(100, true), text(777, true));
}

TEST(BlockCache, ReusesBlocksAndGivesThemBackWhenMemoryRunsOut) {
  char memory = 0;
  bool is_taken = false;
  int requests = 0;
  BlockCache cache(
      [&](size_t /*bytes*/) {
        ++requests;
        return std::exchange(is_taken, true) ? nullptr : &memory;
      },
      [&](void* /*block*/) { is_taken = false; });
  cache.Free(cache.Allocate(1000), 1000);
  EXPECT_EQ(cache.Allocate(1001), &memory);
  EXPECT_EQ(requests, 1);
  EXPECT_EQ(cache.Allocate(1000), nullptr);
  cache.Free(&memory, 1001);
  EXPECT_EQ(cache.Allocate(1 << 20), &memory);
}

TEST(CachedOnDisk, MakesAValueOnceAndAgainIfItIsDamaged) {
  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / "disk_cache";
  std::filesystem::remove_all(folder);
  setenv("NNC_CACHE_DIR", folder.c_str(), 1);
  int made = 0;
  const auto make = [&] { return "value " + std::to_string(++made); };
  EXPECT_EQ(CachedOnDisk("key", make), "value 1");
  EXPECT_EQ(CachedOnDisk("key", make), "value 1");
  const std::filesystem::path entry = *std::filesystem::directory_iterator(folder / "cuda");
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 1);
  EXPECT_EQ(CachedOnDisk("key", make), "value 2");
  EXPECT_EQ(CachedOnDisk("other key", make), "value 3");

  setenv("NNC_CACHE_DIR", entry.c_str(), 1);  // Not a folder.
  EXPECT_EQ(CachedOnDisk("key", make), "value 4");
}

}  // namespace
}  // namespace nnc::cuda
