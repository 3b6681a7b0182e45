// The fixture of the pitfall tests: faults that gave users of other frameworks a wrong result or a crash.

#ifndef TESTS_PITFALLS_PITFALL_H_
#define TESTS_PITFALLS_PITFALL_H_

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::test {

class Pitfall : public EveryMode {
 protected:
  using Function = std::function<Tensor()>;

  static Tensor Variable(std::initializer_list<Number> values) { return FromValues(values).RequireGrad(); }
  static Tensor Variable(std::initializer_list<Number> values, const Dims& shape) {
    return FromValues(values, shape).RequireGrad();
  }
  static Tensor Labels(std::initializer_list<Number> values) {
    return FromValues(values, {std::ssize(values)}, {kInt64});
  }

  static Tensor Value(const Function& function) { return Run(function); }

  // The function's value. Its backward pass runs in the same step, and replaces the gradients of `variables`.
  static Tensor Differentiate(const std::vector<Tensor>& variables, const Function& function) {
    for (const Tensor& variable : variables) variable.ClearGrad();
    return Value([&] {
      Tensor value = function();
      value.Backward();
      return value;
    });
  }

  static std::string ErrorFrom(const Function& function) {
    return ErrorOf([&] { Value(function); });
  }
};

// Matches a message that holds all of these.
template <typename... Words>
auto Mentions(const Words&... words) {
  return ::testing::AllOf(::testing::HasSubstr(words)...);
}

}  // namespace nnc::test

#endif  // TESTS_PITFALLS_PITFALL_H_
