// Every case of the op table: the reference against PyTorch and against finite differences, and every other device and
// mode against the reference.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <set>
#include <sstream>
#include <tuple>

#include "absl/strings/str_split.h"
#include "nnc/ops/ops.h"
#include "nnc/symbolic/graph.h"
#include "tests/op_table/op_case.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {

void PrintTo(const OpCase& op_case, std::ostream* stream) { *stream << op_case.name; }

namespace {

constexpr Mode kOracle = {Device::Reference()};

// That of the coarsest float among the tensors: a few roundings, for 16 bits.
double ToleranceFor(const Tensors& tensors) {
  double tolerance = 1e-12;
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() == kFloat32) tolerance = std::max(tolerance, kTolerance);
    if (tensor.dtype() == kFloat16) tolerance = std::max(tolerance, 0x1p-8);
    if (tensor.dtype() == kBFloat16) tolerance = std::max(tolerance, 0x1p-5);
  }
  return tolerance;
}

Tensors Evaluate(const OpCase& op_case, const Mode& mode, const Tensors& inputs) {
  const OnDevice on_device(mode.device);
  Seed(3);
  return InMode(mode, [&] { return OutputsAndGradients(op_case, inputs); })();
}

std::vector<std::string> GoldenFields(std::string_view name) {
  std::ifstream file("tests/op_table/goldens.txt");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(std::string(name) + '\t')) return absl::StrSplit(line, '\t');
  }
  return {};
}

std::vector<double> ParseValues(const std::string& field) {
  std::vector<double> values;
  std::istringstream stream(field);
  for (std::string word; stream >> word;) values.push_back(std::strtod(word.c_str(), nullptr));
  return values;
}

// The elements that make_goldens.py keeps.
std::vector<double> Samples(const Tensor& result) {
  constexpr int64_t kMaxSamples = 128;
  constexpr int64_t kSampleStep = 7919;
  std::vector<double> values = result.ToVector<double>();
  if (result.count() <= kMaxSamples) return values;
  std::vector<double> samples(kMaxSamples);
  for (int64_t i = 0; i < kMaxSamples; ++i) samples[i] = values[i * kSampleStep % result.count()];
  return samples;
}

class Oracle : public ::testing::TestWithParam<OpCase> {
  OnDevice on_device_{kOracle.device};
};
INSTANTIATE_TEST_SUITE_P(, Oracle, ::testing::ValuesIn(OpCases().begin(), OpCases().end()),
                         ::testing::PrintToStringParamName());

TEST_P(Oracle, AgreesWithPyTorch) {
  const OpCase& op_case = GetParam();
  const Tensors inputs = MakeInputs(op_case, kOracle.device);
  const Tensors results = Evaluate(op_case, kOracle, inputs);
  const std::vector<std::string> golden = GoldenFields(op_case.name);
  ASSERT_TRUE(golden.size() > 1 && golden[1] == op_case.torch) << "no golden: run make_goldens.py";
  ASSERT_EQ(golden.size(), 2 + (2 * results.size()));
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE("result " + std::to_string(i));
    EXPECT_EQ(ToString(results[i].dtype(), results[i].shape()), golden[2 + (2 * i)]);
    if (op_case.behaviour == Behaviour::kRandom) continue;
    const double tolerance = IsFloat(results[i].dtype()) ? std::max(ToleranceFor(inputs), ToleranceFor(results)) : 0;
    EXPECT_TRUE(Near(Samples(results[i]), ParseValues(golden[3 + (2 * i)]), tolerance));
  }
}

// A scalar that is not linear in the outputs, so that second derivatives pass through the upstream gradient too.
Tensor Objective(const OpCase& op_case, const Tensors& inputs) {
  Seed(3);
  Tensor sum = Zeros({}, {kFloat64});
  for (const Tensor& output : Differentiable(op_case.function(inputs)))
    sum = sum + Sum(Upstream(output) * output * (1 + output / 4));
  return sum;
}

Tensor Direction(const Tensor& input, size_t seed) {
  std::mt19937 random(seed);
  std::vector<double> values(input.count());
  for (double& value : values) value = std::ldexp(random(), -31) - 1;
  const Initializing initializing;
  return FromData(values, input.shape());
}

// The objective's derivative in a fixed direction, by the route that can be differentiated again.
Tensor Slope(const OpCase& op_case, const Tensors& inputs) {
  const Tensors gradients = Grad({Objective(op_case, inputs)}, Differentiable(inputs));
  Tensor sum = Zeros({}, {kFloat64});
  for (size_t i = 0; i < gradients.size(); ++i) sum = sum + Sum(gradients[i] * Direction(gradients[i], 100 + i));
  return sum;
}

bool IsSmall(const OpCase& op_case) {
  return std::ranges::all_of(op_case.inputs, [](const Input& input) { return ElementCount(input.shape) < 1000; });
}

// Large cases are there for the back ends' threads and blocks; small ones cover the same formulas.
std::vector<OpCase> SmoothCases() {
  std::vector<OpCase> cases;
  for (const OpCase& op_case : OpCases()) {
    const bool has_gradient =
        std::ranges::any_of(op_case.inputs, [](const Input& x) { return IsFloat(x.dtype) && !x.constant; });
    if (has_gradient && op_case.behaviour != Behaviour::kRough && IsSmall(op_case)) cases.push_back(op_case);
  }
  return cases;
}

class FiniteDifferences : public Oracle {
 protected:
  using Scalar = Tensor (*)(const OpCase&, const Tensors&);

  static Tensors Inputs() { return MakeInputs(GetParam(), kOracle.device, kFloat64); }

  static double Moved(Scalar function, size_t i, double distance) {
    const Tensors inputs = Inputs();
    {
      const NoGrad no_grad;
      Differentiable(inputs)[i] += distance * Direction(Differentiable(inputs)[i], i);
    }
    return function(GetParam(), inputs).Item<double>();
  }

  // Along a random direction for each input.
  static void ExpectGradients(Scalar function, bool recorded) {
    constexpr double kStep = 1e-6;
    const Tensors inputs = Inputs();
    const Tensors sources = Differentiable(inputs);
    const Tensor value = function(GetParam(), inputs);
    std::optional<NoGrad> no_grad;
    if (!recorded) no_grad.emplace();
    const Tensors gradients = Grad({value}, sources);
    no_grad.reset();
    for (size_t i = 0; i < gradients.size(); ++i) {
      const double want = (Moved(function, i, kStep) - Moved(function, i, -kStep)) / (2 * kStep);
      ASSERT_TRUE(std::isfinite(want));
      EXPECT_TRUE(Near(Sum(gradients[i] * Direction(gradients[i], i)), {want}, 1e-6)) << "input " << i;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, FiniteDifferences, ::testing::ValuesIn(SmoothCases()), ::testing::PrintToStringParamName());

TEST_P(FiniteDifferences, FirstOrder) {
  ExpectGradients(Objective, /*recorded=*/false);
  ExpectGradients(Objective, /*recorded=*/true);
}

TEST_P(FiniteDifferences, SecondOrder) { ExpectGradients(Slope, /*recorded=*/false); }

using Parity = ::testing::TestWithParam<std::tuple<Mode, OpCase>>;

std::vector<Mode> ModesUnderTest() {
  std::vector<Mode> modes = AllModes();
  std::erase_if(modes, [](const Mode& mode) { return mode.device == kOracle.device && !mode.compiled; });
  return modes;
}

INSTANTIATE_TEST_SUITE_P(, Parity,
                         ::testing::Combine(::testing::ValuesIn(ModesUnderTest()),
                                            ::testing::ValuesIn(OpCases().begin(), OpCases().end())),
                         [](const auto& info) {
                           return ToString(std::get<0>(info.param)) + "_" + std::string(std::get<1>(info.param).name);
                         });

TEST_P(Parity, AgreesWithTheReference) {
  const auto& [mode, op_case] = GetParam();
  if (const std::optional<std::string> reason = WhyUnavailable(mode.device)) GTEST_SKIP() << *reason;
  const Tensors inputs = MakeInputs(op_case, mode.device);
  const Tensors got = Evaluate(op_case, mode, inputs);
  const Tensors want = Evaluate(op_case, kOracle, MakeInputs(op_case, kOracle.device));
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    const double tolerance = std::max(ToleranceFor(inputs), ToleranceFor(want));
    EXPECT_EQ(got[i].device(), mode.device);
    EXPECT_TRUE(Agree(got[i], want[i], tolerance, op_case.behaviour == Behaviour::kRough)) << "result " << i;
  }
}

TEST(OpTable, ReachesEveryOp) {
  const OnDevice on_device(kOracle.device);
  std::set<const command::OpDef*> reached;
  const auto record = [&](const std::function<Tensors()>& function) {
    auto compiled = Compile(function);
    compiled();
    for (const symbolic::Node& node : compiled.graph().nodes) reached.insert(node.op);
  };
  for (const OpCase& op_case : OpCases()) {
    const Tensors inputs = MakeInputs(op_case, kOracle.device);
    if (IsSmall(op_case)) record([&] { return OutputsAndGradients(op_case, inputs); });
  }
  for (const OpCase& op_case : SmoothCases()) {
    const Tensors inputs = MakeInputs(op_case, kOracle.device, kFloat64);
    record([&] { return Grad({Slope(op_case, inputs)}, Differentiable(inputs)); });
  }
  for (const command::OpDef* op : command::RegisteredOps())
    EXPECT_TRUE(reached.contains(op)) << "no case reaches " << op->name;
}

}  // namespace
}  // namespace nnc::test
