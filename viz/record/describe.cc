#include "viz/record/describe.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "nnc/compiler/compiler.h"
#include "nnc/dynamic/observer.h"
#include "viz/record/describe_step.h"

namespace nnc::record {
namespace {

// The enums of records are those of the compiler, copied so that a reader needs none of its headers.
template <auto kOurs, auto kTheirs>
constexpr decltype(kOurs) Alike(decltype(kTheirs) theirs) {
  static_assert(static_cast<int>(kOurs) == static_cast<int>(kTheirs));
  return static_cast<decltype(kOurs)>(theirs);
}

class GraphDescriber {
 public:
  Graph Run(const symbolic::Graph& graph) && {
    graph_.values.reserve(graph.values.size());
    for (const symbolic::Value& value : graph.values) {
      graph_.values.push_back({.kind = Alike<Value::Kind::kResult, symbolic::Value::Kind::kResult>(value.kind),
                               .dtype = value.dtype,
                               .layout = value.layout,
                               .producer = value.producer,
                               .number = value.number,
                               .name = value.name ? *value.name : ""});
    }
    graph_.ops.reserve(graph.nodes.size());
    for (const symbolic::Node& node : graph.nodes) {
      Op op = {.type = TypeOf(node.op),
               .attributes = {node.attributes.begin(), node.attributes.end()},
               .first_result = node.first_result,
               .result_count = node.result_count,
               .scope = ScopeOf(node.provenance.scope),
               .file = FileOf(node.provenance.where),
               .line = static_cast<int>(node.provenance.where.line()),
               .backward = node.provenance.backward};
      op.operands.reserve(node.operand_count);
      for (const auto& [value, type] : graph.OperandsOf(node)) op.operands.push_back({value, type.layout});
      graph_.ops.push_back(std::move(op));
    }
    graph_.outputs = graph.outputs;
    for (const auto& [input, value] : graph.updates) graph_.updates.push_back({input, value});
    return std::move(graph_);
  }

 private:
  int TypeOf(const command::OpDef* op) {
    const auto [entry, is_new] = types_.try_emplace(op, graph_.types.size());
    if (is_new) {
      graph_.types.push_back({std::string(op->name), std::string(op->attribute_names), op->updates_first_operand});
    }
    return entry->second;
  }

  int ScopeOf(const ScopeName* scope) {
    if (scope == nullptr) return kNone;
    if (const auto known = scopes_.find(scope); known != scopes_.end()) return known->second;
    const int parent = ScopeOf(scope->parent);
    graph_.scopes.push_back({parent, scope->name});
    return scopes_[scope] = static_cast<int>(graph_.scopes.size()) - 1;
  }

  int FileOf(Location where) {
    if (where.line() == 0) return kNone;
    const auto [entry, is_new] = files_.try_emplace(where.file_name(), graph_.files.size());
    if (is_new) graph_.files.emplace_back(where.file_name());
    return entry->second;
  }

  Graph graph_;
  absl::flat_hash_map<const command::OpDef*, int> types_;
  absl::flat_hash_map<const ScopeName*, int> scopes_;
  absl::flat_hash_map<std::string_view, int> files_;
};

void AddNotes(const StepNotes& notes, Graph& graph) {
  graph.loss = notes.loss;
  for (const auto& [value, gradient] : notes.gradients) graph.values.at(value).gradient = gradient;
  for (const auto& [forward, begin, end] : notes.rules) {
    for (int op = begin; op < end; ++op) graph.ops.at(op).forward = forward;
  }
}

std::vector<Buffer> BuffersOf(const runtime::Plan& plan) {
  std::vector<Buffer> buffers;
  buffers.reserve(plan.buffers.size());
  for (const runtime::Buffer& buffer : plan.buffers) {
    buffers.push_back({.dtype = buffer.dtype,
                       .shape = buffer.shape,
                       .place = Alike<Buffer::Place::kTile, runtime::Buffer::Place::kTile>(buffer.place),
                       .position = buffer.position,
                       .replaces = buffer.replaces,
                       .value = buffer.value,
                       .first_kernel = buffer.first_step,
                       .last_kernel = buffer.last_step});
  }
  return buffers;
}

std::vector<Kernel> KernelsOf(const runtime::Plan& plan) {
  std::vector<Kernel> kernels;
  kernels.reserve(plan.steps.size());
  for (const runtime::Step& step : plan.steps) kernels.push_back(DescribeStep(plan, step));
  return kernels;
}

std::vector<Receipt> ReceiptsOf(const std::vector<runtime::Receipt>& originals) {
  std::vector<Receipt> receipts;
  receipts.reserve(originals.size());
  for (const auto& [pass, fate, node, other, reason] : originals) {
    receipts.push_back({std::string(pass), Alike<Receipt::Fate::kApart, runtime::Receipt::Fate::kApart>(fate), node,
                        other, std::string(reason)});
  }
  return receipts;
}

}  // namespace

Program Describe(const symbolic::Graph& graph, const StepNotes* notes, const runtime::Plan* plan) {
  Program program = {.graph = GraphDescriber().Run(graph)};
  if (notes != nullptr) AddNotes(*notes, program.graph);
  if (plan != nullptr)
    program.plan = {BuffersOf(*plan), KernelsOf(*plan), ReceiptsOf(plan->receipts), plan->arena_bytes};
  return program;
}

Explanation Explain(const symbolic::Graph& graph, const runtime::Plan& plan, const runtime::Backend& backend,
                    const runtime::PlanOptions& options) {
  Explanation explanation;
  const auto add_stage = [&](std::string_view pass, const runtime::Plan& stage) {
    explanation.stages.push_back({std::string(pass), KernelsOf(stage), BuffersOf(stage)});
  };
  for (auto& [producer, reader, reason] : compiler::Explain(graph, backend, options, add_stage)) {
    explanation.refusals.push_back({"fuse", Receipt::Fate::kApart, producer, reader, std::move(reason)});
  }
  for (const runtime::Step& step : plan.steps) explanation.listings.push_back(Listing(plan, step));
  return explanation;
}

}  // namespace nnc::record
