// Views that write through, and follow their variable.

#include <span>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/ops.h"
#include "tests/behaviours/variables.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/dot/dot.h"

namespace nnc::test {
namespace {

using Views = EveryMode;
NNC_IN_EVERY_MODE(Views);

std::span<float> MemoryOf(const Tensor& tensor) { return {tensor.mutable_data(), static_cast<size_t>(tensor.count())}; }

TEST_P(Views, D06_FollowRebinding) {
  const Tensor base = Unbound({2});
  const Tensor second = base.Narrow(0, 1, 1);
  const Tensor first = base.Narrow(0, 0, 1);
  auto read = Step([&] { return Cat({second, first}); });

  const Tensor memory = Zeros({2});
  base.Rebind(MemoryOf(memory));
  memory.CopyFrom(FromValues({10, 11}));
  EXPECT_TRUE(Exactly(read(), {11, 10}));
  EXPECT_EQ(second.data(), memory.data() + 1);
  EXPECT_EQ(first.data(), memory.data());

  const Tensor other = FromValues({20, 21});
  base.Rebind(MemoryOf(other));
  EXPECT_TRUE(Exactly(read(), {21, 20}));
  EXPECT_EQ(second.data(), other.data() + 1);
  EXPECT_EQ(first.data(), other.data());
}

TEST_P(Views, D07_OfViewsComposeOffsets) {
  const Tensor base = Unbound({2, 3});
  const Tensor u = base.Narrow(0, 1, 1);
  const Tensor v = u[0].Narrow(0, 1, 2);
  EXPECT_EQ(u.shape(), (Dims{1, 3}));
  auto read = Step([&] { return Cat({u[0], v}); });
  for (const double start : {10.0, 20.0}) {
    const Tensor memory = Arange(start, start + 6);
    base.Rebind(MemoryOf(memory));
    EXPECT_TRUE(Exactly(read(), {start + 3, start + 4, start + 5, start + 4, start + 5}));
  }
}

TEST_P(Views, D09_WritesThroughViews) {
  const Tensor x = FromValues({0.472, 0, 0, 0}, {1, 4});
  const std::vector weights = {Variable({0.234}), Variable({0.374, 0.886}), Variable({0.484, 0.912, 0.235})};
  const std::vector biases = {Variable({0.1}), Variable({0.2}), Variable({0.3})};
  const Tensor gradients = Run([&] {
    for (int k = 1; k <= 3; ++k) {
      x.Narrow(1, k, 1).CopyFrom(functional::Linear(x.Narrow(1, 0, k), weights[k - 1].Unsqueeze(0), biases[k - 1]));
    }
    return Cat({Grad(x, weights[0]), Grad(x, weights[0], FromValues({0, 0, 0, 1}, {1, 4}))});
  });
  EXPECT_TRUE(Near(x, {0.472, 0.210448, 0.562985, 0.852678}));
  EXPECT_TRUE(Near(gradients, {1.418931, 0.528739}));
  EXPECT_THAT(ToDot(x), IsDigraphWith({"(linear|matmul)", "write"}));
}

// x·log(x) + x·c, with x·c written to one view of y and read through another.
void CheckWriteThenRead(const Mode& mode, bool writes_the_base) {
  const LiveCounts baseline = TapeCounts();
  Tensor x = Variable({19});
  Tensor c = Variable({1.2});
  Tensor y = Zeros({1});
  Tensor written = writes_the_base ? y : y.View({1});
  Tensor read = y.View({1});
  Tensor f;
  Tensor g;
  InMode(mode, [&] {
    f = x * Log(x);
    written.CopyFrom(x * c);
    f += read;
    AddGrad(f, x, g);
  })();
  EXPECT_TRUE(Near(f, {78.74434}));
  EXPECT_TRUE(Near(g, {5.144439}));
  EXPECT_GT(TapeCounts().operations, baseline.operations);
  Drop(written, read, f, x, c, y, g);
  EXPECT_EQ(TapeCounts(), baseline);
}

TEST_P(Views, D30_SeeLaterWritesToTheirBase) { CheckWriteThenRead(GetParam(), /*writes_the_base=*/true); }

TEST_P(Views, D31_WritesReachSiblings) { CheckWriteThenRead(GetParam(), /*writes_the_base=*/false); }

void CheckAssembly(const Mode& mode, bool drops_views_first) {
  const LiveCounts baseline = TapeCounts();
  Tensor z = Full({1}, 2).RequireGrad();
  Tensor x = Full({1}, 10).RequireGrad();
  Tensor y = Zeros({2});
  Tensor first = y.Narrow(0, 0, 1);
  Tensor second = y.Narrow(0, 1, 1);
  Tensor f;
  Tensor dz;
  Tensor dx;
  InMode(mode, [&] {
    first.CopyFrom(10 * z);
    second.CopyFrom(2 * z);
    if (drops_views_first) Drop(first, second);
    f = x * y;
    AddGrad(f, z, dz);
    AddGrad(f, x, dx);
  })();
  EXPECT_TRUE(Near(f, {200, 40}));
  EXPECT_TRUE(Near(dz, {120}));
  EXPECT_TRUE(Near(dx, {24}));
  Drop(z, first, second, x, y, f, dz, dx);
  EXPECT_EQ(TapeCounts(), baseline);
}

TEST_P(Views, D32_AssembleATensorFromParts) { CheckAssembly(GetParam(), /*drops_views_first=*/false); }

TEST_P(Views, D33_AWriteOutlivesItsView) { CheckAssembly(GetParam(), /*drops_views_first=*/true); }

TEST_P(Views, D34_OutliveTheirBase) {
  const LiveCounts baseline = TapeCounts();
  Tensor y = Variable({2, 4});
  Tensor x = Variable({10});
  Tensor v = y.View({2, 1});
  Tensor f = Run([&] { return x * v; });
  Drop(x, y);
  Tensor g = Run([&] { return Grad(f, v); });
  EXPECT_TRUE(Agree(f, FromValues({20, 40}, {2, 1})));
  EXPECT_TRUE(Agree(g, FromValues({10, 10}, {2, 1})));
  Drop(v, f, g);
  EXPECT_EQ(TapeCounts(), baseline);
}

}  // namespace
}  // namespace nnc::test
