// What the tests of the eager graph share.

#ifndef TESTS_BEHAVIOURS_VARIABLES_H_
#define TESTS_BEHAVIOURS_VARIABLES_H_

#include <initializer_list>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::test {

inline Tensor Variable(std::initializer_list<Number> values) { return FromValues(values).RequireGrad(); }

// Destroys the handles, in order.
template <typename... Tensors>
void Drop(Tensors&... tensors) {
  ((tensors = Tensor()), ...);
}

// That Graphviz accepts such text is tested in viz/dot.
inline ::testing::Matcher<std::string> IsDigraphWith(const std::vector<std::string>& ops) {
  std::vector<::testing::Matcher<std::string>> parts = {::testing::StartsWith("digraph"), ::testing::EndsWith("}\n")};
  for (const std::string& op : ops) parts.emplace_back(::testing::ContainsRegex("label=\"[^\"]*" + op));
  return ::testing::AllOfArray(parts);
}

}  // namespace nnc::test

#endif  // TESTS_BEHAVIOURS_VARIABLES_H_
