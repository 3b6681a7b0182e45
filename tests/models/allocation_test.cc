// A steady training step, with its loader, asks the system for no memory.

#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>

#include "gtest/gtest.h"
#include "nnc/nnc.h"

namespace {

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define NNC_COUNTS_ALLOCATIONS 1
#endif

std::atomic<int64_t> allocations = 0;

}  // namespace

#ifdef NNC_COUNTS_ALLOCATIONS
// These replace glibc's for the whole process, libraries and their threads included.
// NOLINTBEGIN
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* block, size_t size) noexcept { return ++allocations, __libc_realloc(block, size); }
void* memalign(size_t alignment, size_t size) noexcept { return ++allocations, __libc_memalign(alignment, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND
#endif

namespace nnc {
namespace {

int64_t PageFaults() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

struct Growth {
  int64_t allocations = 0;
  int64_t heap_bytes = 0;
};

int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.arena + heap.hblkhd);
}

// Over seven epochs, after three. Each has two whole batches and a smaller one.
Growth SteadyGrowth(const Module& model, int64_t batch, int replicas = 1) {
  const LearnerOptions options = {.loss = CrossEntropyLoss(),
                                  .prepare = [](const Tensor& x) { return x / 255; },
                                  .clip_grad_norm = 1,
                                  .replicas = replicas};
  Learner learner(Sequential(model, Dropout(0.1)), {{2, 1, 28, 28}}, options);
  const Schedule schedule = CosineSchedule(100);
  const int64_t rows = 2 * batch + 8;
  Loader loader({RandInt(0, 256, {rows, 1, 28, 28}).To(kUInt8), RandInt(0, 10, {rows})}, {.batch_size = batch});
  int64_t steps = 0;
  const auto train = [&](int epochs) {
    for (int epoch = 0; epoch < epochs; ++epoch) {
      for (const auto [x, y] : loader) {
        learner.SetLrFactor(schedule(steps++));
        learner.Fit(x, y).Item();
      }
    }
  };

  train(3);
  EXPECT_GT(allocations, 0);
  const int64_t faults = PageFaults();
  const Growth before = {allocations, HeapBytes()};
  train(7);
  const Growth after = {allocations, HeapBytes()};
  // The kernel may fault a page by itself, when it moves or merges one. A step that touched new memory would each time.
  EXPECT_LT(PageFaults() - faults, 7 * loader.size());
  return {after.allocations - before.allocations, after.heap_bytes - before.heap_bytes};
}

class SteadyStep : public testing::Test {
 protected:
  void SetUp() override {
#ifndef NNC_COUNTS_ALLOCATIONS
    GTEST_SKIP() << "allocations are counted through glibc, which a sanitizer replaces";
#endif
  }
};

TEST_F(SteadyStep, OfTheZooNeverCallsMalloc) {
  for (const char* name : {"mlp", "cnn", "resnet20"})
    EXPECT_EQ(SteadyGrowth(zoo::Make(name), 16).allocations, 0) << name;
}

TEST_F(SteadyStep, WithLargeProductsNeverCallsMalloc) {
  EXPECT_EQ(SteadyGrowth(Sequential(Flatten(), zoo::Mlp({1024, 1024, 10})), 256).allocations, 0);
}

TEST_F(SteadyStep, UnderTheNanGuardNeverCallsMalloc) {
  const NanGuard guard({.folder = {}});
  EXPECT_EQ(SteadyGrowth(zoo::Make("cnn"), 16).allocations, 0);
}

TEST_F(SteadyStep, OfReplicasNeverCallsMalloc) { EXPECT_EQ(SteadyGrowth(zoo::Make("cnn"), 16, 2).allocations, 0); }

// oneDNN, which takes grouped convolutions, builds a map of its arguments in each call. malloc has those blocks at
// hand.
TEST_F(SteadyStep, ThroughOneDnnGrowsNoHeap) {
  const Module model = Sequential(Conv2d(16, 3), Conv2d(16, 3, {.groups = 4}), Flatten(), Linear(10));
  EXPECT_EQ(SteadyGrowth(model, 16).heap_bytes, 0);
}

using SteadyCollectives = SteadyStep;

TEST_F(SteadyCollectives, AllocateNothingOnTwoStreams) {
  std::vector<Communicator> ranks = ConnectThreads({Device::Cpu(), Device::Cpu()});
  std::array<Stream, 2> streams = {Stream({.threads = 1}), Stream({.threads = 1})};
  const auto replica = [&](Communicator& world) {
    const Module model = Sequential(Linear(16), Relu, Linear(4));
    return Compile([&world, model, optimizer = AdamW(model), x = Ones({8, 8}), sums = std::vector<Tensor>()]() mutable {
      optimizer.Backward(Sum(model(x)));
      for (const Tensor& parameter : optimizer.parameters()) sums.push_back(parameter.grad());
      world.AllReduce(sums);
      sums.clear();
      optimizer.Step();
    });
  };
  std::array steps = {replica(ranks[0]), replica(ranks[1])};
  const auto train = [&](int count) {
    for (int i = 0; i < count; ++i) {
      for (int rank = 0; rank < 2; ++rank) {
        streams[rank].Post(std::ref(steps[rank]));
        streams[rank].Post([&world = ranks[rank]] { world.AllReduce(Ones({3})); });
      }
      for (Stream& stream : streams) stream.Wait();
    }
  };

  train(3);
  const int64_t before = allocations;
  train(50);
  EXPECT_EQ(allocations - before, 0);
}

TEST_F(SteadyStep, PredictsWithoutAllocating) {
  const Schema schema({.kind = Schema::Kind::kImages, .shape = {1, 28, 28}, .dtype = kUInt8, .scales = {{70, 90}}});
  for (const char* name : {"mlp", "cnn", "resnet20"}) {
    const Predictor predictor(ExportedModel(zoo::Make(name), schema));
    const Tensor x = Zeros({1, 1, 28, 28}, {kUInt8});
    for (int call = 0; call < 3; ++call) predictor(x);
    const int64_t allocations_before = allocations;
    for (int call = 0; call < 10; ++call) predictor(x);
    EXPECT_EQ(allocations - allocations_before, 0) << name;
  }
}

}  // namespace
}  // namespace nnc
