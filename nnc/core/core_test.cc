#include <sys/sysinfo.h>

#include <cmath>
#include <limits>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/core/host_pool.h"
#include "nnc/core/layout.h"
#include "nnc/core/number.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

// Every element's place, in row-major order.
std::vector<int64_t> Places(const Layout& layout) {
  if (layout.rank() == 0) return {layout.offset};
  std::vector<int64_t> places;
  for (int64_t i = 0; i < layout.shape[0]; ++i) {
    for (const int64_t place : Places(layout.Select(0, i))) places.push_back(place);
  }
  return places;
}

TEST(Layout, AgreesWithItsElementsPlaces) {
  std::mt19937 random(1);
  const auto pick = [&](std::vector<int64_t> items) { return items[random() % items.size()]; };
  int views = 0;
  for (int round = 0; round < 3000; ++round) {
    Layout layout{.offset = 5};
    for (int64_t rank = pick({0, 1, 2, 3, 4}); rank > 0; --rank) {
      layout.shape.push_back(pick({1, 2, 3, 4, 6}));
      layout.strides.push_back(pick({0, 1, 2, 3, 4, 6, 12, 24}));
    }
    const std::vector<int64_t> places = Places(layout);
    const std::set<int64_t> distinct(places.begin(), places.end());
    ASSERT_EQ(layout.span(), *distinct.rbegin() - layout.offset + 1);
    ASSERT_TRUE(layout.may_overlap() || distinct.size() == places.size());
    ASSERT_EQ(layout.is_dense(), distinct.size() == places.size() && layout.span() == layout.count());

    Dims target;
    int64_t rest = layout.count();
    for (const int64_t size : {pick({1, 2, 3}), pick({1, 2, 4, 6})}) {
      if (rest % size != 0) continue;
      target.push_back(size);
      rest /= size;
    }
    target.push_back(rest);
    // The only strides that could work are the steps that the places really take.
    Layout expected = Layout::Contiguous(target);
    expected.offset = layout.offset;
    for (int axis = 0; axis < target.size(); ++axis) {
      if (target[axis] > 1) expected.strides[axis] = places[expected.strides[axis]] - places[0];
    }
    const std::optional<Layout> view = layout.Reshape(target);
    ASSERT_EQ(view.has_value(), Places(expected) == places) << ToString(layout.shape) << ToString(layout.strides);
    ASSERT_TRUE(!view || Places(*view) == places);
    views += view ? 1 : 0;
  }
  EXPECT_GT(views, 1000);
}

TEST(Layout, RefusesShapesThatCannotExist) {
  EXPECT_THROW(Layout::Contiguous({int64_t{1} << 32, int64_t{1} << 32}), Error);
  EXPECT_THROW(Layout::Contiguous({0, int64_t{1} << 62, 4}), Error);
  EXPECT_THROW(Dims({1, 1, 1, 1, 1, 1, 1, 1, 1}), Error);
  EXPECT_THROW(BroadcastShapes({2, 3}, {2}), Error);
  EXPECT_EQ(BroadcastShapes({0, 1}, {4, 1, 3}), (Dims{4, 0, 3}));
}

TEST(Number, RoundsSaturatesAndWraps) {
  EXPECT_EQ(Number(257).To(kBFloat16).AsDouble(), 256);
  EXPECT_EQ(Number(259).To(kBFloat16).AsDouble(), 260);
  EXPECT_EQ(Number(65520).To(kFloat16).AsDouble(), std::numeric_limits<double>::infinity());
  EXPECT_TRUE(std::isnan(Number(NAN).To(kBFloat16).AsDouble()));
  EXPECT_EQ(Number(-2.9).To(kInt32).bits(), -2);
  EXPECT_EQ(Number(1e30).To(kInt64).bits(), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(Number(NAN).To(kInt32).bits(), 0);
  EXPECT_EQ(Number(-1).To(kUInt8).bits(), 255);
  EXPECT_EQ(Number(NAN).To(kBool), Number(true));
}

TEST(Provenance, ScopesNestAndTheOutermostCallSiteWins) {
  const Scope outer("model");
  const ScopeName* block = nullptr;
  {
    const Scope inner("block");
    block = CurrentProvenance().scope;
    const Location first = Location::current();
    const CallSite user(first);
    const CallSite library(Location::current());
    EXPECT_EQ(CurrentProvenance().where.line(), first.line());
  }
  EXPECT_EQ(ScopePath(block), "model/block");
  EXPECT_EQ(CurrentProvenance().where.line(), 0);
  std::jthread([&] {
    const Scope model("model");
    const Scope inner("block");
    EXPECT_EQ(CurrentProvenance().scope, block);
  });
}

// The system would grant both. Neither is written to, so they take no memory.
TEST(HostPool, RefusesBlocksThatFitTheMachineOnlyOneAtATime) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer writes an eighth of each block's size";
#endif
  struct sysinfo machine = {};
  ASSERT_EQ(sysinfo(&machine), 0);
  const size_t bytes = (machine.totalram + machine.totalswap) * machine.mem_unit / 10 * 6;
  const auto allocate = [&] {
    return std::shared_ptr<void>(AllocateHost(bytes), [&](void* block) { FreeHost(block, bytes); });
  };
  EXPECT_THROW(std::pair(allocate(), allocate()), Error);
}

TEST(HostPool, GivesAlignedBlocksThatHoldWhatWasAskedFor) {
  std::vector<std::span<char>> blocks;
  for (size_t bytes = 0; bytes < 5000000; bytes += 1 + bytes / 5) {
    FreeHost(AllocateHost(bytes), bytes);
    blocks.emplace_back(static_cast<char*>(AllocateHost(bytes)), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(blocks.back().data()) % kHostAlignment, 0);
    std::ranges::fill(blocks.back(), static_cast<char>(bytes));
  }
  std::jthread([&] {
    for (const std::span<char> block : blocks) {
      EXPECT_EQ(std::ranges::count(block, static_cast<char>(block.size())), block.size());
      FreeHost(block.data(), block.size());
    }
  });
}

TEST(Spelling, SuggestsTheNearestWord) {
  EXPECT_EQ(Suggestion("Linaer", {"relu", "linear", "layer_norm"}), R"(; did you mean "linear"?)");
  EXPECT_EQ(Suggestion("xyzu", {"tanh", "relu"}), R"(; the choices are "tanh", "relu"; did you mean "relu"?)");
}

TEST(Spelling, QuotesStayOnOneShortLine) {
  EXPECT_EQ(Quoted("größe\n\x1b"), R"("größe\n\x1b")");
  EXPECT_EQ(Quoted(std::string(79, 'a') + "ö and more"), '"' + std::string(79, 'a') + "...\"");
}

}  // namespace
}  // namespace nnc
