#include "viz/record/program.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace nnc::record {
namespace {

// Hands out "relu", then "relu#2". Users' own names may look like either, so what it makes counts as taken too.
class Namer {
 public:
  explicit Namer(size_t count) { uses_.reserve(count); }

  std::string Take(const std::string& stem) {
    const auto [first, is_new] = uses_.try_emplace(stem, 1);
    if (is_new) return stem;
    int uses = first->second;
    std::string name;
    do {
      name = absl::StrCat(stem, "#", ++uses);
    } while (!uses_.try_emplace(name, 1).second);
    uses_[stem] = uses;
    return name;
  }

 private:
  absl::flat_hash_map<std::string, int> uses_;
};

}  // namespace

Paths::Paths(const Graph& graph) : values(graph.values.size()) {
  std::vector<std::string> prefixes;
  prefixes.reserve(graph.scopes.size());
  for (const Scope& scope : graph.scopes) {
    prefixes.push_back(absl::StrCat(scope.parent == kNone ? "" : prefixes[scope.parent], scope.name, "/"));
  }

  // One namer for both lists, so that an op and a value share a path only if the one makes the other. The user's own
  // names go first.
  Namer namer(graph.values.size());
  for (size_t id = 0; id < values.size(); ++id) {
    const Value& value = graph.values[id];
    if (value.kind != Value::Kind::kResult && !value.name.empty()) values[id] = namer.Take(value.name);
  }
  ops.reserve(graph.ops.size());
  for (const Op& op : graph.ops) {
    const std::string_view prefix = op.scope == kNone ? std::string_view() : prefixes[op.scope];
    const std::string& path =
        ops.emplace_back(namer.Take(absl::StrCat(prefix, graph.NameOf(op), op.backward ? ".grad" : "")));
    for (int i = 0; i < op.result_count; ++i) {
      values[op.first_result + i] = i == 0 ? path : namer.Take(absl::StrCat(path, ":", i));
    }
  }
  for (size_t id = 0; id < values.size(); ++id) {
    if (values[id].empty()) values[id] = namer.Take(graph.values[id].is_number() ? "number" : "input");
  }
}

std::string ScopePath(const Graph& graph, int scope) {
  if (scope == kNone) return "";
  const auto& [parent, name] = graph.scopes[scope];
  return parent == kNone ? name : absl::StrCat(ScopePath(graph, parent), "/", name);
}

}  // namespace nnc::record
