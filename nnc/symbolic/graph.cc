#include "nnc/symbolic/graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace nnc::symbolic {
namespace {

bool SameProvenance(const Provenance& a, const Provenance& b) {
  return a.where.line() == b.where.line() && a.where.file_name() == b.where.file_name() && a.scope == b.scope &&
         a.backward == b.backward;
}

// A result's type follows from its node, so only the other values need comparing.
bool SameType(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return a.dtype == b.dtype;
  return a.kind == b.kind && (a.kind == Value::Kind::kResult || (a.dtype == b.dtype && a.layout == b.layout));
}

std::string Describe(const Graph& graph, const Operand& operand) {
  const Value& value = graph.values[operand.value];
  if (value.is_number()) return ToString(value.number);
  std::string text = ToString(operand.type.dtype, operand.type.shape());
  if (value.name) return absl::StrCat(text, "  ", *value.name);
  if (value.kind != Value::Kind::kResult) return text;
  const Node& producer = graph.nodes[value.producer];
  const ScopeName* scope = producer.provenance.scope;
  return absl::StrCat(text, "  ", ScopePath(scope), scope == nullptr ? "" : "/", producer.op->name);
}

}  // namespace

int Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

const Node& Graph::AddNode(const command::OpDef& op, std::span<const Operand> node_operands,
                           const command::Attributes& attributes) {
  InlineVector<const command::TensorType*, command::kMaxOperands> types;
  thread_local std::array<command::TensorType, command::kMaxResults> results;
  for (const Operand& operand : node_operands) types.push_back(&operand.type);
  command::Inference inference(types, attributes, results);
  try {
    op.infer(inference);
  } catch (const Error& error) {
    FailInOp(*this, op, node_operands, CurrentProvenance().where, error);
  }
  if (op.updates_first_operand) {
    const Value& whole = values[node_operands[0].value];
    inference.AddResult(whole.dtype, whole.layout);
  }

  const int id = static_cast<int>(nodes.size());
  nodes.push_back({.op = &op,
                   .attributes = attributes,
                   .first_operand = static_cast<int>(operands.size()),
                   .operand_count = types.size(),
                   .first_result = static_cast<int>(values.size()),
                   .result_count = inference.result_count(),
                   .provenance = CurrentProvenance()});
  operands.insert(operands.end(), node_operands.begin(), node_operands.end());
  for (int i = 0; i < inference.result_count(); ++i) {
    values.emplace_back(Value::Kind::kResult, results[i].dtype, id, results[i].layout);
  }
  return nodes.back();
}

void Graph::Clear() {
  values.clear();
  nodes.clear();
  operands.clear();
  outputs.clear();
  updates.clear();
}

std::optional<int> FirstDifferentNode(const Graph& a, const Graph& b) {
  for (int id = 0; id < std::ssize(a.nodes); ++id) {
    if (id == std::ssize(b.nodes)) return id;
    const Node& ours = a.nodes[id];
    const Node& theirs = b.nodes[id];
    if (ours.op != theirs.op || ours.attributes != theirs.attributes ||
        !SameProvenance(ours.provenance, theirs.provenance) ||
        !std::ranges::equal(a.OperandsOf(ours), b.OperandsOf(theirs))) {
      return id;
    }
  }
  return std::nullopt;
}

bool SameStructure(const Graph& a, const Graph& b) {
  return a.device == b.device && a.nodes.size() == b.nodes.size() && a.outputs == b.outputs && a.updates == b.updates &&
         std::ranges::equal(a.values, b.values, SameType) && !FirstDifferentNode(a, b);
}

void FailInOp(const Graph& graph, const command::OpDef& op, std::span<const Operand> operands, Location where,
              const Error& error) {
  std::string message = absl::StrCat(op.name, ": ", error.cause());
  for (size_t i = 0; i < operands.size(); ++i) {
    absl::StrAppend(&message, "\n  operand ", i, "  ", Describe(graph, operands[i]));
  }
  throw Error(message, where);
}

std::string DescribeAttributes(const Node& node) {
  const std::vector<std::string_view> names = absl::StrSplit(node.op->attribute_names, ' ', absl::SkipEmpty());
  std::vector<std::string> parts;
  for (int i = 0; i < node.attributes.size(); ++i) {
    if (i < std::ssize(names)) {
      const bool is_dtype = names[i] == "dtype";
      parts.push_back(is_dtype ? absl::StrCat("dtype=", Name(static_cast<DType>(node.attributes[i])))
                               : absl::StrCat(names[i], "=", node.attributes[i]));
    } else if (!parts.empty()) {
      absl::StrAppend(&parts.back(), ",", node.attributes[i]);
    }
  }
  return absl::StrJoin(parts, " ");
}

}  // namespace nnc::symbolic
