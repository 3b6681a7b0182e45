#include <optional>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/ops/ops.h"
#include "nnc/runtime/plan.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

std::optional<Recompute> RecomputeIf(bool recomputes) {
  return recomputes ? std::optional<Recompute>(std::in_place) : std::nullopt;
}

using Recomputing = EveryMode;
NNC_IN_EVERY_MODE(Recomputing);

TEST_P(Recomputing, ChangesNoGradientOrSideEffect) {
  const auto run = [&](bool recomputes) {
    Seed(1);
    const Tensor x = Randn({5, 4}, {kFloat64}).RequireGrad();
    const Tensor w = Randn({4, 4}, {kFloat64}).RequireGrad();
    const Tensor calls = Zeros({});
    return Run([&] {
      Tensor h = x;
      for (int block = 0; block < 3; ++block) {
        const auto region = RecomputeIf(recomputes);
        const Tensor gate = Sigmoid(Matmul(h, w.Transpose()));
        gate[0].CopyFrom(gate[1] * gate[2]);
        h = functional::Dropout(Tanh(h * gate)) + h * Rand({4}, {kFloat64});
        calls += 1;
      }
      const Tensor first = Grad(Sum(h * h), x);
      const Tensor second = Grad(Sum(first * first), w);
      // Backward must still see the weight as it was.
      {
        const NoGrad no_grad;
        w.Fill(7);
      }
      Sum(Sin(h)).Backward();
      return std::vector{h, first, second, w.grad(), x.grad(), calls};
    });
  };
  const std::vector<Tensor> want = run(false);
  const std::vector<Tensor> got = run(true);
  for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Agree(got[i], want[i], 1e-12)) << i;
}

TEST(Recompute, FreesWhatAGradientWouldKeep) {
  for (const bool recomputes : {false, true}) {
    const Tensor x = FromValues({0, 1}).RequireGrad();
    bool is_freed = false;
    Tensor y;
    {
      const auto region = RecomputeIf(recomputes);
      const Tensor inner = Exp(x);
      inner.OnRelease([&] { is_freed = true; });
      y = Square(inner);
    }
    EXPECT_EQ(is_freed, recomputes);
    y.Backward();
    EXPECT_TRUE(Near(x.grad(), {2, 14.778112}));
  }
}

TEST(Recompute, KeepsWhatItReadOfBorrowedMemory) {
  std::vector<float> memory = {3};
  const Tensor w = FromValues({1}).RequireGrad();
  Tensor y;
  {
    const Recompute region;
    y = Square(Borrow(memory, {1}) + w);
  }
  memory[0] = 100;
  y.Backward();
  EXPECT_TRUE(Near(w.grad(), {8}));
}

TEST(Recompute, ShrinksTheArenaOfACompiledStep) {
  const auto arena_bytes = [](bool recomputes) {
    const Tensor up = Randn({32, 256}).RequireGrad();
    const Tensor down = Randn({256, 32}).RequireGrad();
    auto step = Compile([&](Tensor h) {
      for (int block = 0; block < 8; ++block) {
        const auto region = RecomputeIf(recomputes);
        h = h + Matmul(Gelu(Matmul(h, up)), down);
      }
      Sum(h).Backward();
    });
    step(Randn({2048, 32}));
    return step.plan().arena_bytes;
  };
  EXPECT_LT(2 * arena_bytes(true), arena_bytes(false));
}

}  // namespace
}  // namespace nnc::test
