// What the passes make of typical graphs. That they change no result is tested on random graphs.

#include "nnc/compiler/compiler.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/compiler/cost.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/ops.h"

namespace nnc::compiler {
namespace {

using runtime::Plan;
using Fate = runtime::Receipt::Fate;
using Tensors = std::vector<Tensor>;

Plan PlanOf(const std::vector<Dims>& shapes, const std::function<Tensors(const Tensors&)>& function,
            std::string_view last_pass = "schedule") {
  GraphBuilder builder;
  Tensors inputs;
  for (const Dims& shape : shapes) inputs.push_back(builder.Input("input", shape).RequireGrad());
  const StaticGraph graph = builder.Finish(function(inputs));
  return CompileGraph(graph.graph(), BackendOf(Device::Cpu()), {.threads = 2}, last_pass);
}

int64_t CountOf(const Plan& plan, kernel::Op op) {
  int64_t count = 0;
  for (const runtime::Step& step : plan.steps) {
    const auto* kernel = std::get_if<kernel::Kernel>(&step.work);
    if (kernel != nullptr) count += std::ranges::count(kernel->code, op, &kernel::Instruction::op);
  }
  return count;
}

// The loads and stores of arrays with at least this many elements.
int64_t PassesOver(const Plan& plan, int64_t elements) {
  int64_t passes = 0;
  for (const runtime::Step& step : plan.steps) {
    if (PointCount(std::get<kernel::Kernel>(step.work)) < elements / 4) continue;  // It only glances at them.
    passes +=
        std::ranges::count_if(BuffersOf(step), [&](int b) { return ElementCount(plan.buffers[b].shape) >= elements; });
  }
  return passes;
}

bool HasReceipt(const Plan& plan, std::string_view op, std::string_view pass, Fate fate) {
  return std::ranges::any_of(plan.receipts, [&](const runtime::Receipt& receipt) {
    return plan.origins[receipt.node].op == op && receipt.pass == pass && receipt.fate == fate;
  });
}

TEST(Simplify, DropsDeadCodeAndCommonSubexpressions) {
  const Plan plan = PlanOf(
      {{64, 64}},
      [](const Tensors& x) -> Tensors {
        Sin(x[0]);
        return {Matmul(x[0], x[0]) + Matmul(x[0], x[0])};
      },
      "simplify");
  EXPECT_EQ(std::ranges::count(plan.steps, 1, [](const runtime::Step& step) { return step.work.index(); }), 1);
  EXPECT_TRUE(HasReceipt(plan, "sin", "simplify", Fate::kDead));
  EXPECT_TRUE(HasReceipt(plan, "matmul", "simplify", Fate::kSameAs));
}

TEST(Simplify, KeepsRandomDrawsApart) {
  const Plan plan = PlanOf({}, [](const Tensors&) -> Tensors { return {Rand({100}) - Rand({100})}; });
  EXPECT_EQ(CountOf(plan, kernel::Op::kRandom), 2);
}

TEST(Simplify, FoldsConstantsAcrossOps) {
  const Plan plan =
      PlanOf({{999}}, [](const Tensors& x) -> Tensors { return {x[0] * Exp(Zeros({999})) + Log(Full({}, 2))}; });
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(CountOf(plan, kernel::Op::kExp) + CountOf(plan, kernel::Op::kLog) + CountOf(plan, kernel::Op::kMul), 0);
}

TEST(Layout, MovesAConvolutionsOperandsToChannelsLastOnce) {
  const Plan plan = PlanOf({{2, 8, 9, 9}, {8, 8, 3, 3}}, [](const Tensors& x) -> Tensors {
    const Tensor y = functional::Conv2d(Relu(functional::Conv2d(x[0], x[1])), x[1]);
    return {Sum(Grad(y, x[1]))};
  });
  EXPECT_TRUE(HasReceipt(plan, "conv2d", "layout", Fate::kRelaidOut));
  const auto is_transposing = [](const runtime::Step& step) {
    const auto* kernel = std::get_if<kernel::Kernel>(&step.work);
    return kernel != nullptr && kernel->code.size() == 2 && kernel->code[0].op == kernel::Op::kLoad;
  };
  EXPECT_EQ(std::ranges::count_if(plan.steps, is_transposing), 2) << ToString(plan);
}

TEST(Layout, TransposesAroundFlattenInKernelsOfTheirOwn) {
  const Plan plan = PlanOf({{16, 14, 14, 64}, {16, 3136}}, [](const Tensors& in) -> Tensors {
    const Tensor y = functional::MaxPool2d(Relu(in[0].Permute({0, 3, 1, 2})), 2).Flatten(1);
    const NoGrad no_grad;
    return {y, Grad(y, in[0], in[1])};
  });
  int transposes = 0;
  for (const runtime::Step& step : plan.steps) {
    const auto& kernel = std::get<kernel::Kernel>(step.work);
    if (std::ranges::none_of(kernel.code, [&](const auto& code) { return IsTransposed(kernel, code); })) continue;
    EXPECT_EQ(kernel.code.size(), 2) << ToString(plan);
    ++transposes;
  }
  EXPECT_EQ(transposes, 2) << ToString(plan);
}

TEST(Fusion, MakesOneKernelOfAFormulaAndItsGradient) {
  const Plan plan = PlanOf({{300, 700}, {700}, {300, 700}}, [](const Tensors& in) -> Tensors {
    const Tensor x = in[0] + in[1];
    const Tensor y = 0.5 * x * (1 + Tanh(0.79788 * (x + 0.044715 * x * x * x)));
    return {y, Grad(y, in[0], in[2])};
  });
  EXPECT_EQ(plan.steps.size(), 1) << ToString(plan);
  EXPECT_EQ(CountOf(plan, kernel::Op::kTanh), 1);
  EXPECT_EQ(PassesOver(plan, 300 * 700), 4);
}

TEST(Fusion, MakesOneKernelOfASpelledOutSoftmax) {
  const Plan plan = PlanOf({{512, 300}}, [](const Tensors& x) -> Tensors {
    const Tensor e = Exp(x[0] - Amax(x[0], 1, {.keepdim = true}));
    return {e / Sum(e, 1, {.keepdim = true})};
  });
  EXPECT_EQ(plan.steps.size(), 1) << ToString(plan);
  EXPECT_EQ(PassesOver(plan, 512 * 300), 2);
}

TEST(Fusion, JoinsSoftmaxAndItsLoss) {
  const Plan plan =
      PlanOf({{512, 300}, {512, 300}}, [](const Tensors& x) -> Tensors { return {Sum(LogSoftmax(x[0]) * x[1], 1)}; });
  EXPECT_EQ(plan.steps.size(), 1) << ToString(plan);
}

TEST(Fusion, StoresNothingBetweenNormActivationAndPool) {
  const Plan plan = PlanOf({{32, 28, 28, 32}, {32, 14, 14, 32}}, [](const Tensors& in) -> Tensors {
    const Tensor x = in[0].Permute({0, 3, 1, 2});
    const Tensor y = functional::MaxPool2d(Relu(functional::BatchNorm(x, {}, {}, {}, {}, {.training = true})), 2);
    const NoGrad no_grad;
    return {y.Permute({0, 2, 3, 1}), Grad(y, in[0], in[1].Permute({0, 3, 1, 2}))};
  });
  // Statistics, forward, sums of gradients, backward and its result.
  EXPECT_EQ(PassesOver(plan, 32 * 28 * 28 * 32), 5) << ToString(plan);
}

TEST(Fusion, UpdatesStateInPlaceInOneKernel) {
  const Plan plan = PlanOf(
      {{50000}, {50000}, {50000}},
      [](const Tensors& x) -> Tensors {
        const NoGrad no_grad;
        x[1].CopyFrom(0.9 * x[1] + x[2]);
        x[0] -= 0.1 * x[1];
        return {};
      },
      "");
  EXPECT_EQ(plan.steps.size(), 1) << ToString(plan);
  EXPECT_EQ(plan.arena_bytes, 0);
}

TEST(Memory, AChainNeedsOnlyTwoBuffers) {
  const Plan plan = PlanOf(
      {{8, 64}, {64, 64}},
      [](const Tensors& x) -> Tensors {
        Tensor y = x[0];
        for (int layer = 0; layer < 50; ++layer) y = Tanh(Matmul(y, x[1]));
        return {y};
      },
      "");
  EXPECT_LE(plan.arena_bytes, 2 * 8 * 64 * sizeof(float));
}

}  // namespace
}  // namespace nnc::compiler
