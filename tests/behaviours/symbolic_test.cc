// Graphs built by hand.

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/ops.h"
#include "tests/behaviours/variables.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/dot/dot.h"

namespace nnc::test {
namespace {

using Symbolic = EveryMode;
NNC_IN_EVERY_MODE(Symbolic);

Tensor SpelledOutGelu(const Operand& x) {
  const Tensor inner = 0.7978845608 * (x + 0.044715 * (x * x * x));
  return 0.5 * x * (Full(x.shape(), 1) + Tanh(inner));
}

StaticGraph WithGradient(Tensor (*function)(const Operand&)) {
  GraphBuilder builder;
  const Tensor x = builder.Input("x", {10}).RequireGrad();
  const Tensor upstream = builder.Input("dy", {10});
  const Tensor y = function(x);
  return builder.Finish({y, Grad(y, x, upstream)});
}

TEST_P(Symbolic, S01_AFusedOpEqualsItsDecomposition) {
  StaticGraph spelled_out = WithGradient(SpelledOutGelu);
  StaticGraph fused = WithGradient(GeluTanh);

  const std::vector inputs = {1 - Rand({10}), 1 - 2 * Rand({10})};
  const Tensor inputs_before = Stack(inputs);
  const std::vector<Tensor> got = spelled_out.Run(inputs);
  const std::vector<Tensor> want = fused.Run(inputs);
  EXPECT_TRUE(Agree(Stack(got), Stack(want), 1e-6));
  EXPECT_TRUE(Agree(Stack(inputs), inputs_before, 0));

  const std::vector points = {FromValues({-3, -1, 0, 0.5, 2, 0, 0, 0, 0, 0}), Ones({10})};
  for (StaticGraph* graph : {&spelled_out, &fused}) {
    const std::vector outputs = {Zeros({10}), Zeros({10})};
    graph->Run(points, outputs);
    EXPECT_TRUE(Near(outputs[0].Narrow(0, 0, 5), {-0.003637, -0.158808, 0, 0.345714, 1.954598}));
    EXPECT_TRUE(Near(outputs[1].Narrow(0, 0, 5), {-0.011584, -0.082964, 0.5, 0.867370, 1.086099}));
  }

  EXPECT_THAT(ToDot(spelled_out), IsDigraphWith({"full", "mul", "add", "tanh"}));
  EXPECT_THAT(ToDot(spelled_out, {.stage = "compiled"}), IsDigraphWith({"mul", "tanh"}));
}

}  // namespace
}  // namespace nnc::test
