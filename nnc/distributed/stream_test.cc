#include "nnc/distributed/stream.h"

#include <future>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/indexing.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Exactly;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Stream, RunsInOrderWhileTheCallerGoesOn) {
  Stream stream({.threads = 3});
  std::promise<void> go;
  std::vector<int> order;
  stream.Post([&] { go.get_future().wait(); });
  for (int i = 0; i < 1000; ++i) stream.Post([&order, i] { order.push_back(i); });
  std::future<int> result = stream.Enqueue([owned = std::make_unique<int>(4)] { return *owned + ThreadCount(); });
  const Event event = stream.Record();
  EXPECT_FALSE(event.IsReached());
  go.set_value();
  stream.Wait();
  EXPECT_TRUE(event.IsReached());
  EXPECT_EQ(result.get(), 7);
  std::vector<int> wanted(1000);
  std::iota(wanted.begin(), wanted.end(), 0);
  EXPECT_EQ(order, wanted);
}

TEST(Stream, WaitsForAnothersEvent) {
  Stream first;
  Stream second;
  std::promise<void> go;
  std::vector<int> order;
  first.Post([&] {
    go.get_future().wait();
    order.push_back(1);
  });
  second.WaitFor(first.Record());
  second.Post([&] { order.push_back(2); });
  go.set_value();
  second.Wait();
  EXPECT_THAT(order, ElementsAre(1, 2));
}

TEST(Stream, SkipsWorkUntilItsErrorIsReported) {
  Stream stream;
  Stream follower;
  int runs = 0;
  stream.Post([] { Fail("the first"); });
  std::future<int> skipped = stream.Enqueue([&] { return ++runs; });
  stream.Post([] { Fail("the second"); });
  follower.WaitFor(stream.Record());
  EXPECT_THAT(ErrorOf([&] { skipped.get(); }), HasSubstr("the first"));
  EXPECT_THAT(ErrorOf([&] { stream.Wait(); }), HasSubstr("the first"));
  EXPECT_THAT(ErrorOf([&] { follower.Wait(); }), HasSubstr("the first"));
  EXPECT_EQ(stream.Enqueue([&] { return ++runs; }).get(), 1);
  stream.Wait();
}

TEST(Stream, WakesFromSleepAndFinishesItsWorkWhenDestroyed) {
  int runs = 0;
  const auto slow = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    ++runs;
  };
  {
    Stream stream;
    slow();
    stream.Post(std::ref(slow));
    stream.Wait();
    stream.Post(std::ref(slow));
    stream.Post(std::ref(slow));
  }
  EXPECT_EQ(runs, 4);
}

TEST(Stream, TakesWorkFromManyThreads) {
  Stream stream;
  int runs = 0;
  const auto feed = [&] {
    for (int i = 0; i < 200; ++i) {
      stream.Post([&] { ++runs; });
      if (i % 50 == 49) stream.Wait();
    }
  };
  std::thread other(feed);
  feed();
  other.join();
  EXPECT_EQ(runs, 400);
}

TEST(Stream, RefusesMisuse) {
  Stream stream;
  stream.Post([&] { stream.Wait(); });
  EXPECT_THAT(ErrorOf([&] { stream.Wait(); }), HasSubstr("cannot wait for its own stream"));
  EXPECT_THAT(ErrorOf([] { const Stream bad({.threads = 0}); }), HasSubstr("thread count"));
}

using StreamOnDevice = test::EveryMode;
NNC_IN_EVERY_MODE(StreamOnDevice);

TEST_P(StreamOnDevice, WaitingCoversTheDevice) {
  Stream stream;
  const Tensor x = stream.Enqueue([] { return FromValues({1, 2}); }).get();
  EXPECT_EQ(x.device(), device());
  auto pick = Step([&](const Tensor& index) { x.CopyFrom(IndexSelect(x, 0, index)); });
  stream.Post([&] { pick(FromValues({1, 2}, {2}, {kInt64})); });
  EXPECT_THAT(ErrorOf([&] { stream.Wait(); }), HasSubstr("index 2 is out of range"));
  stream.Post([&] { pick(FromValues({1, 0}, {2}, {kInt64})); });
  stream.Wait();
  EXPECT_TRUE(Exactly(x, {2, 1}));
}

}  // namespace
}  // namespace nnc
