#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/compiler/compiler.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"
#include "nnc/runtime/reference_backend.h"
#include "tests/random_graphs/random_program.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {
namespace {

using runtime::Buffer;
using runtime::Plan;

// Works the lifetimes out afresh from the steps. Two buffers may share memory only if one dies before the other is
// born, or in the very step that hands its memory on.
::testing::AssertionResult LiveBuffersAreApart(const Plan& plan) {
  struct Life {
    int buffer;
    int first;
    int last;
  };
  std::vector<Life> lives;
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const int buffer : BuffersOf(plan.steps[step])) {
      if (plan.buffers[buffer].place != Buffer::Place::kArena || plan.buffers[buffer].bytes() == 0) continue;
      const auto life = std::ranges::find(lives, buffer, &Life::buffer);
      (life == lives.end() ? lives.emplace_back(buffer, step, step) : *life).last = step;
    }
  }
  for (Life& life : lives) {
    for (const Life& next : lives) {
      if (plan.buffers[next.buffer].replaces == life.buffer) life.last = std::max(life.last, next.first);
    }
  }
  for (size_t i = 0; i < lives.size(); ++i) {
    const Buffer& old = plan.buffers[lives[i].buffer];
    if (old.position + old.bytes() > plan.arena_bytes) return ::testing::AssertionFailure() << "outside the arena";
    for (size_t j = i + 1; j < lives.size(); ++j) {
      const Buffer& young = plan.buffers[lives[j].buffer];
      const bool hands_on = young.replaces == lives[i].buffer && lives[i].last == lives[j].first;
      const bool overlap = old.position < young.position + young.bytes() && young.position < old.position + old.bytes();
      if (overlap && lives[i].last >= lives[j].first && !hands_on) {
        return ::testing::AssertionFailure() << "b" << lives[i].buffer << " overlaps b" << lives[j].buffer;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult EveryNodeHasAFate(const Plan& plan) {
  std::vector<bool> known(plan.origins.size());
  for (const runtime::Receipt& receipt : plan.receipts) known[receipt.node] = true;
  for (const runtime::Step& step : plan.steps) {
    for (const int node : step.origins) known[node] = true;
  }
  const auto lost = std::find(known.begin(), known.end(), false);
  return ::testing::AssertionResult(lost == known.end()) << "node " << lost - known.begin();
}

using RandomGraphs = EveryMode;
NNC_IN_EVERY_MODE(RandomGraphs);

TEST_P(RandomGraphs, EqualTheEvaluator) {
  for (uint32_t seed = 0; seed < SeedCount(device() == Device::Reference() || !compiled() ? 60 : 150); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    const DType dtype = seed % 4 == 0 ? kFloat64 : kFloat32;
    RandomProgram program(seed, dtype);
    auto step = Compile([&] { return program.Step(); });
    auto oracle = [&] {
      const OnDevice reference(Device::Reference());
      return RandomProgram(seed, dtype);
    }();

    for (int call = 0; call < 2; ++call) {
      const std::vector<Tensor> got = compiled() ? step() : program.Step();
      const OnDevice reference(Device::Reference());
      const std::vector<Tensor> want = oracle.Step();
      ASSERT_EQ(got.size(), want.size());
      for (size_t i = 0; i < got.size(); ++i) {
        ASSERT_TRUE(Agree(got[i], want[i], dtype == kFloat64 ? 1e-11 : kTolerance))
            << "call " << call << ", result " << i << "\n"
            << (compiled() ? ToString(step.plan()) : "");
      }
    }
    if (!compiled()) continue;
    ASSERT_EQ(step.compilations(), 1);
    ASSERT_TRUE(LiveBuffersAreApart(step.plan())) << ToString(step.plan());
    ASSERT_TRUE(EveryNodeHasAFate(step.plan()));
  }
}

// The evaluator shares the tape with every device, so the tape needs a judge of its own.
TEST(RandomGradients, EqualFiniteDifferences) {
  const OnDevice reference(Device::Reference());
  constexpr double kStep = 1e-5;
  for (uint32_t seed = 0; seed < SeedCount(150); ++seed) {
    // The loss, and its first two derivatives along one direction, at a distance along that direction.
    const auto along = [&](double distance, int orders) {
      RandomProgram program(seed, kFloat64, /*is_smooth=*/true);
      std::vector<Tensor> directions;
      for (const Tensor& parameter : program.parameters()) {
        const NoGrad no_grad;
        directions.push_back(Cos(parameter * 50));
        parameter += distance * directions.back();
      }
      Tensor value = program.Forward()[0];
      std::vector<double> derivatives = {value.Item<double>()};
      for (int order = 0; order < orders; ++order) {
        const std::vector<Tensor> gradients = Grad({value}, program.parameters());
        value = Sum(gradients[0] * directions[0]) + Sum(gradients[1] * directions[1]);
        derivatives.push_back(value.Item<double>());
      }
      return derivatives;
    };
    const std::vector<double> here = along(0, 2);
    const std::vector<double> ahead = along(kStep, 1);
    const std::vector<double> behind = along(-kStep, 1);
    ASSERT_TRUE(
        Near({here[1], here[2]}, {(ahead[0] - behind[0]) / (2 * kStep), (ahead[1] - behind[1]) / (2 * kStep)}, 1e-7))
        << "seed " << seed;
  }
}

// Fuses, and splits even the smallest reductions, but generates no code: so it is quick, and a failure is the
// compiler's.
class FusingEvaluator : public runtime::ReferenceBackend {
 public:
  explicit FusingEvaluator(int64_t chunks) : chunks_(chunks) {}

  bool WantsFusion() const override { return true; }
  int64_t ReductionChunks(const kernel::Kernel& /*kernel*/, const runtime::PlanOptions& /*options*/) const override {
    return chunks_;
  }

 private:
  int64_t chunks_;
};

// Runs an f64 graph on made-up inputs, with every index 0, and returns all its arguments afterwards.
std::vector<std::vector<double>> RunOn(runtime::Backend& backend, const symbolic::Graph& graph) {
  std::vector<std::vector<double>> arguments;
  for (const symbolic::Value& value : graph.values) {
    if (!value.is_input()) continue;
    std::vector<double>& elements = arguments.emplace_back(value.layout.count());
    for (size_t i = 0; i < elements.size() && IsFloat(value.dtype); ++i) {
      elements[i] = std::sin(static_cast<double>(i * i + 31 * arguments.size()));
    }
  }
  for (const int output : graph.outputs) arguments.emplace_back(graph.values[output].layout.count(), kNan);
  std::vector<void*> pointers;
  for (std::vector<double>& elements : arguments) pointers.push_back(elements.data());

  const auto plan = std::make_shared<const Plan>(compiler::CompileGraph(graph, backend, {}));
  EXPECT_TRUE(LiveBuffersAreApart(*plan)) << ToString(*plan);
  std::vector<double> arena(plan->arena_bytes / sizeof(double), kNan);
  backend.Prepare(plan, {})->Run({pointers, {}, arena.data()}, nullptr);
  return arguments;
}

TEST(RandomPlans, FusionChangesNoResult) {
  const OnDevice reference(Device::Reference());
  for (uint32_t seed = 0; seed < SeedCount(400); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    RandomProgram program(seed, kFloat64);
    auto step = Compile([&] { return program.Step(); });
    step();
    runtime::ReferenceBackend plain;
    FusingEvaluator fusing(seed % 2 == 0 ? 1 : 2 + seed % 11);
    const std::vector<std::vector<double>> want = RunOn(plain, step.graph());
    const std::vector<std::vector<double>> got = RunOn(fusing, step.graph());
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(std::ranges::none_of(want[i], [](double element) { return std::isnan(element); }));
      ASSERT_TRUE(Near(got[i], want[i], 1e-11)) << ToString(compiler::CompileGraph(step.graph(), fusing, {}));
    }
  }
}

}  // namespace
}  // namespace nnc::test
