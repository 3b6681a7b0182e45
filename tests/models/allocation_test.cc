// A steady training step, with its loader, asks the system for no memory. The one exception is inside oneDNN, which
// builds a map of its arguments in each call that the CPU back end hands to it.

#include <dlfcn.h>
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
// These replace glibc's and oneDNN's for the whole process, libraries and their threads included.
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

int dnnl_primitive_execute(const void* primitive, void* stream, int count, const void* arguments) {
  static const auto execute = reinterpret_cast<decltype(&dnnl_primitive_execute)>(dlsym(RTLD_NEXT, __func__));
  const int64_t before = allocations;
  const int status = execute(primitive, stream, count, arguments);
  allocations = before;
  return status;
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

class SteadyStep : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
#ifndef NNC_COUNTS_ALLOCATIONS
    GTEST_SKIP() << "allocations are counted through glibc, which a sanitizer replaces";
#endif
  }
};
INSTANTIATE_TEST_SUITE_P(, SteadyStep, testing::Values("mlp", "cnn", "resnet20"), [](auto info) { return info.param; });

TEST_P(SteadyStep, AllocatesNothing) {
  const Module model = Sequential(zoo::Make(GetParam()), Dropout(0.1));
  AdamW optimizer(model);
  const Schedule schedule = CosineSchedule(100);
  // Two whole batches and a smaller one.
  Loader loader({RandInt(0, 256, {40, 1, 28, 28}).To(kUInt8), RandInt(0, 10, {40})}, {.batch_size = 16});
  auto step = Compile([&](const Tensor& x, const Tensor& y) {
    Tensor loss = CrossEntropy(model(x / 255), y);
    optimizer.Backward(loss);
    ClipGradNorm(optimizer.parameters(), 1);
    optimizer.Step();
    return loss;
  });
  int64_t steps = 0;
  const auto train = [&](int epochs) {
    for (int epoch = 0; epoch < epochs; ++epoch) {
      for (const auto [x, y] : loader) {
        optimizer.SetLrFactor(schedule(steps++));
        step(x, y).Item();
      }
    }
  };

  train(3);
  ASSERT_GT(allocations, 0);
  const int64_t faults_before = PageFaults();
  const int64_t allocations_before = allocations;
  train(7);
  EXPECT_EQ(allocations - allocations_before, 0);
  // The kernel may fault a page by itself, when it moves or merges one. A step that touched new memory would each time.
  EXPECT_LT(PageFaults() - faults_before, 7 * loader.size());
  EXPECT_EQ(step.compilations(), 2);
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

TEST_P(SteadyStep, PredictsWithoutAllocating) {
  const Schema schema({.kind = Schema::Kind::kImages, .shape = {1, 28, 28}, .dtype = kUInt8, .scales = {{70, 90}}});
  const Predictor predictor(ExportedModel(zoo::Make(GetParam()), schema));
  const Tensor x = Zeros({1, 1, 28, 28}, {kUInt8});
  for (int call = 0; call < 3; ++call) predictor(x);
  const int64_t allocations_before = allocations;
  for (int call = 0; call < 10; ++call) predictor(x);
  EXPECT_EQ(allocations - allocations_before, 0);
}

}  // namespace
}  // namespace nnc
