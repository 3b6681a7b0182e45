#include "nnc/distributed/group.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/cuda/devices.h"
#include "nnc/dynamic/basic_ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Exactly;
using ::testing::HasSubstr;

// Three replicas on the CPU, or one on each GPU.
class GroupTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const Device first = ParseDevice(GetParam());
    if (const auto reason = test::WhyUnavailable(first)) GTEST_SKIP() << *reason;
    for (int i = 0; i < (first.is_host() ? 3 : cuda::DeviceCount()); ++i) {
      devices_.push_back(first.is_host() ? first : Device::Cuda(i));
    }
  }

  // Rank r has (r + 1) * [[1, 3], [2, 4]], as a transposed view.
  std::vector<Tensor> Replicas(DType dtype = kFloat32) const {
    std::vector<Tensor> tensors;
    for (int n = 1; const Device device : devices_) {
      tensors.push_back(FromValues({n, 2 * n, 3 * n, 4 * n}, {2, 2}, {dtype, device}).Transpose());
      ++n;
    }
    return tensors;
  }

  static std::vector<double> Times(double n) { return {n, 3 * n, 2 * n, 4 * n}; }
  int last() const { return static_cast<int>(devices_.size()) - 1; }
  int total() const { return (last() + 1) * (last() + 2) / 2; }

  std::vector<Device> devices_;
};
INSTANTIATE_TEST_SUITE_P(, GroupTest, testing::Values("cpu", "cuda"), [](const auto& info) { return info.param; });

TEST_P(GroupTest, SumsAndCopies) {
  Group group(devices_);
  for (const DType dtype : {kFloat32, kBFloat16, kInt64}) {
    const std::vector<Tensor> summed = Replicas(dtype);
    const std::vector<Tensor> reduced = Replicas(dtype);
    const std::vector<Tensor> copied = Replicas(dtype);
    group.AllReduce(summed);
    group.Reduce(reduced, last());
    group.Broadcast(copied, last());
    for (int rank = 0; rank <= last(); ++rank) {
      EXPECT_TRUE(Exactly(summed[rank], Times(total())));
      EXPECT_TRUE(Exactly(reduced[rank], Times(rank == last() ? total() : rank + 1)));
      EXPECT_TRUE(Exactly(copied[rank], Times(last() + 1)));
    }
  }
}

TEST(GroupErrors, NameTheirCause) {
  const auto connect = [](const std::vector<Device>& devices) { return ErrorOf([&] { const Group group(devices); }); };
  EXPECT_THAT(connect({}), HasSubstr("at least one"));
  EXPECT_THAT(connect({Device::Cuda(), Device::Cuda()}), HasSubstr("two ranks cannot share cuda:0"));
  EXPECT_THAT(connect({Device::Cuda(), Device::Cpu()}), HasSubstr("cannot mix cpu"));

  Group group({Device::Cpu(), Device::Cpu()});
  const Tensor x = Ones({2});
  EXPECT_THAT(ErrorOf([&] { group.AllReduce({x}); }), HasSubstr("each of 2 ranks, not 1"));
  EXPECT_THAT(ErrorOf([&] { group.AllReduce({x, Ones({3})}); }), HasSubstr("rank 1 has f32[3]"));
  EXPECT_THAT(ErrorOf([&] { group.Reduce({x, x}, 2); }), HasSubstr("the root 2"));
  EXPECT_THAT(ErrorOf([&] { group.Broadcast({x, x.To(Device::Reference())}, 0); }), HasSubstr("is on reference"));
  EXPECT_THAT(ErrorOf([&] { Compile([&] { group.AllReduce({x, x}); })(); }), HasSubstr("compiled function"));
  EXPECT_TRUE(Exactly(x, {1, 1}));
}

}  // namespace
}  // namespace nnc
