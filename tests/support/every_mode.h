// Runs a test on every device, both eagerly and compiled.
//
//   using Activations = test::EveryMode;
//   NNC_IN_EVERY_MODE(Activations);
//
//   TEST_P(Activations, ReluStopsNegatives) {
//     const Tensor x = FromValues({-1, 2});  // On the test's device.
//     EXPECT_TRUE(Near(Run([&] { return Relu(x); }), {0, 2}));
//   }

#ifndef TESTS_SUPPORT_EVERY_MODE_H_
#define TESTS_SUPPORT_EVERY_MODE_H_

#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/core/device.h"
#include "nnc/dynamic/compile.h"

namespace nnc::test {

struct Mode {
  Device device;
  bool compiled = false;
};

// "cpu_compiled".
std::string ToString(const Mode& mode);
inline std::ostream& operator<<(std::ostream& stream, const Mode& mode) { return stream << ToString(mode); }

// Each device under test, eager and compiled.
std::vector<Mode> AllModes();

// Why this machine cannot use the device, if it cannot.
std::optional<std::string> WhyUnavailable(Device device);

// `function` as the mode runs it. Call the result again to reuse its plans.
template <typename Function>
auto InMode(const Mode& mode, Function function) {
  auto compiled = std::make_shared<Compiled<Function>>(function, CompileOptions());
  return [mode, function = std::move(function), compiled](auto&&... args) mutable {
    return mode.compiled ? (*compiled)(args...) : function(args...);
  };
}

// Makes the mode's device the default, and skips the test if there is no such device.
class EveryMode : public ::testing::TestWithParam<Mode> {
 protected:
  void SetUp() override;

  static Device device() { return GetParam().device; }
  static bool compiled() { return GetParam().compiled; }

  template <typename Function>
  static auto Step(Function function) {
    return InMode(GetParam(), std::move(function));
  }

  // Calls it once.
  template <typename Function>
  static auto Run(Function function) {
    return Step(std::move(function))();
  }

 private:
  OnDevice on_device_{device()};
};

}  // namespace nnc::test

#define NNC_IN_EVERY_MODE(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(::nnc::test::AllModes()), ::testing::PrintToStringParamName())

#endif  // TESTS_SUPPORT_EVERY_MODE_H_
