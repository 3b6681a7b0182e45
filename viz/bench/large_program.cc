#include "viz/bench/large_program.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace nnc::bench {

record::Program LargeProgram(int ops, bool nested) {
  using record::kNone;
  using Kind = record::Value::Kind;
  enum Type : uint8_t { kNorm, kMatmul, kGelu, kAdd };
  record::Graph graph = {.files = {"models/stack.cc"}, .types = {{"layer_norm"}, {"matmul"}, {"gelu"}, {"add"}}};
  const Layout square = Layout::Contiguous({64, 64});

  const auto add_scope = [&](int parent, const std::string& name) {
    if (!nested) return kNone;
    graph.scopes.push_back({parent, name});
    return static_cast<int>(graph.scopes.size()) - 1;
  };
  const auto add_value = [&](Kind kind, int producer, const std::string& name) {
    graph.values.push_back({.kind = kind, .layout = square, .producer = producer, .name = name});
    return static_cast<int>(graph.values.size()) - 1;
  };
  const auto add_op = [&](Type type, int scope, const std::vector<int>& operands) {
    const int result = add_value(Kind::kResult, static_cast<int>(graph.ops.size()), "");
    graph.ops.push_back(
        {.type = type, .first_result = result, .result_count = 1, .scope = scope, .file = 0, .line = 10 + type});
    for (const int value : operands) graph.ops.back().operands.push_back({value, square});
    return result;
  };

  int x = add_value(Kind::kInput, kNone, "x");
  int stage = kNone;
  for (int block = 0; block < std::max(ops / 10, 1); ++block) {
    if (block % 100 == 0) stage = add_scope(kNone, absl::StrCat("stage", block / 100));
    const int outer = add_scope(stage, absl::StrCat("block", block % 100));
    for (const char* name : {"attention", "mlp"}) {
      const int scope = add_scope(outer, name);
      const std::string prefix = absl::StrCat("stage", block / 100, ".block", block % 100, ".", name);
      const int up = add_value(Kind::kParameter, kNone, prefix + ".up");
      const int down = add_value(Kind::kParameter, kNone, prefix + ".down");
      const int hidden = add_op(kGelu, scope, {add_op(kMatmul, scope, {add_op(kNorm, scope, {x}), up})});
      x = add_op(kAdd, outer, {x, add_op(kMatmul, scope, {hidden, down})});
    }
  }
  graph.outputs = {x};
  return {.graph = std::move(graph)};
}

}  // namespace nnc::bench
