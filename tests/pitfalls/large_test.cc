#include "tests/pitfalls/pitfall.h"

namespace nnc::test {
namespace {

using Large = Pitfall;
NNC_IN_EVERY_MODE(Large);

TEST_P(Large, F21_CountsBeyond32Bits) {
  if (device() == Device::Reference()) GTEST_SKIP() << "the scalar evaluator is too slow for 2 GiB";
  const Tensor bytes = Zeros({(int64_t{1} << 31) + 8}, {kUInt8});
  bytes[-1].Fill(9);
  EXPECT_EQ(bytes.count(), 2147483656);
  EXPECT_TRUE(Exactly(Value([&] { return ArgMax(bytes); }), {2147483655}));
  EXPECT_TRUE(Exactly(Value([&] { return bytes.View({2, 1073741828})[1][-1].Clone(); }), {9}));
  EXPECT_TRUE(Exactly(Value([&] { return Amax(bytes.View({2, 1073741828}), 1); }), {0, 9}));
  const Tensor last = Labels({2147483655});
  EXPECT_TRUE(Exactly(Value([&] { return Gather(bytes, 0, last); }), {9}));
}

}  // namespace
}  // namespace nnc::test
