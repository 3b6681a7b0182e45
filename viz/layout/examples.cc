#include "viz/layout/examples.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <random>
#include <utility>
#include <vector>

namespace nnc::layout {
namespace {

using record::kNone;
using Kind = record::Value::Kind;

class Builder {
 public:
  int Source(Kind kind, std::string name) {
    graph_.values.push_back({.kind = kind, .layout = Layout::Contiguous({8, 16}), .name = std::move(name)});
    return static_cast<int>(graph_.values.size()) - 1;
  }

  int Op(const std::string& type, const std::string& scope, const std::vector<int>& operands) {
    return Add({.type = TypeOf(type), .scope = ScopeOf(scope)}, operands);
  }

  // An op with a parameter that is named after its scope.
  int Layer(const std::string& type, const std::string& scope, int x) {
    std::string name = scope + ".weight";
    std::ranges::replace(name, '/', '.');
    return Op(type, scope, {x, Source(Kind::kParameter, name)});
  }

  record::Program Minimize(int loss) {
    graph_.outputs = {graph_.loss = loss};
    const int seed = graph_.values[loss].gradient = Source(Kind::kConstant, "");
    graph_.values[seed].layout = {};
    for (int id = static_cast<int>(graph_.ops.size()) - 1; id >= 0; --id) {
      const record::Op op = graph_.ops[id];
      const int incoming = graph_.values[op.first_result].gradient;
      for (const record::Operand& operand : op.operands) {
        if (incoming == kNone || graph_.values[operand.value].kind == Kind::kInput) continue;
        const auto backward = [&](const std::string& type, const std::vector<int>& operands) {
          return Add({.type = TypeOf(type), .scope = op.scope, .backward = true, .forward = id}, operands);
        };
        const std::string type = graph_.NameOf(op);
        int gradient = type == "add" ? incoming : backward(type + "_backward", {incoming, op.operands[0].value});
        if (const int earlier = graph_.values[operand.value].gradient; earlier != kNone) {
          gradient = backward("add", {earlier, gradient});
        }
        graph_.values[operand.value].gradient = gradient;
      }
    }
    for (int id = 0; id <= loss; ++id) {
      if (graph_.values[id].kind != Kind::kParameter || graph_.values[id].gradient == kNone) continue;
      graph_.updates.push_back({id, Op("sgd", "optimizer", {id, graph_.values[id].gradient})});
    }
    return {.graph = std::move(graph_)};
  }

 private:
  int Add(record::Op op, const std::vector<int>& operands) {
    for (const int value : operands) op.operands.push_back({value, graph_.values[value].layout});
    op.first_result = Source(Kind::kResult, "");
    op.result_count = 1;
    graph_.values.back().producer = graph_.ops.size();
    return graph_.ops.emplace_back(std::move(op)).first_result;
  }

  int TypeOf(const std::string& name) {
    const auto [found, is_new] = types_.try_emplace(name, types_.size());
    if (is_new) graph_.types.push_back({name});
    return found->second;
  }

  int ScopeOf(const std::string& path) {
    if (path.empty()) return kNone;
    if (scopes_.contains(path)) return scopes_[path];
    const size_t slash = path.rfind('/');
    const int parent = slash == std::string::npos ? kNone : ScopeOf(path.substr(0, slash));
    graph_.scopes.push_back({parent, path.substr(slash + 1)});
    return scopes_[path] = static_cast<int>(graph_.scopes.size()) - 1;
  }

  record::Graph graph_;
  std::map<std::string, int> types_;
  std::map<std::string, int> scopes_;
};

}  // namespace

record::Program Transformer(int blocks) {
  Builder b;
  int x = b.Layer("embedding", "embed", b.Source(Kind::kInput, "tokens"));
  for (int i = 0; i < blocks; ++i) {
    const std::string block = "block" + std::to_string(i);
    const int normal = b.Layer("layer_norm", block + "/norm", x);
    std::vector<int> heads;
    for (const char* name : {"q", "k", "v"}) heads.push_back(b.Layer("matmul", block + "/attention/" + name, normal));
    x = b.Op("add", block, {x, b.Op("attention", block + "/attention", heads)});
    const int hidden = b.Op("gelu", block + "/mlp", {b.Layer("matmul", block + "/mlp/up", x)});
    x = b.Op("add", block, {x, b.Layer("matmul", block + "/mlp/down", hidden)});
  }
  return b.Minimize(b.Op("cross_entropy", "", {b.Layer("matmul", "head", x), b.Source(Kind::kInput, "labels")}));
}

record::Program RandomProgram(int ops, unsigned seed) {
  std::mt19937 random(seed);
  Builder b;
  std::vector<int> values = {b.Source(Kind::kInput, "x")};
  std::string scope;
  for (int i = 0; i < ops; ++i) {
    if (random() % 4 == 0) scope.resize(scope.find('/') == std::string::npos ? 0 : scope.rfind('/'));
    if (random() % 4 == 0 && scope.size() < 6) scope += (scope.empty() ? "" : "/") + std::string(1, 'a' + random() % 4);
    const auto earlier = [&](size_t reach) {
      return values[values.size() - 1 - random() % std::min(reach, values.size())];
    };
    switch (random() % 8) {
      case 0:
        values.push_back(b.Op("mul", scope, {earlier(2), earlier(values.size())}));
        break;
      case 1:
        values.push_back(b.Op("add", scope, {earlier(1), earlier(6)}));
        break;
      case 2:
        values.push_back(b.Op("mul", scope, {earlier(1), b.Source(Kind::kInput, "")}));
        break;
      case 3:
        values.push_back(b.Op("matmul", scope, {earlier(3), b.Source(Kind::kParameter, "")}));
        break;
      default:
        values.push_back(b.Op("relu", scope, {earlier(1 + i % 2)}));
    }
  }
  return b.Minimize(values.back());
}

std::filesystem::path Script(const std::string& name, const std::string& body) {
  const char* folder = std::getenv("TEST_TMPDIR");
  const std::filesystem::path path = (folder == nullptr ? std::filesystem::temp_directory_path() : folder) / name;
  std::ofstream(path) << "#!/bin/sh\n" << body << '\n';
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  return path;
}

}  // namespace nnc::layout
