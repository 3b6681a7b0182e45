// The symbolic graph: values that never change, and nodes that apply an op to views of them. A value's or a node's id
// is its position, and nodes stand in an order in which they can run.
//
// Views are not nodes. A value is a flat, dense array, and each operand carries the strides through which it reads one.

#ifndef NNC_SYMBOLIC_GRAPH_H_
#define NNC_SYMBOLIC_GRAPH_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nnc/command/op_def.h"
#include "nnc/core/device.h"
#include "nnc/core/number.h"
#include "nnc/core/provenance.h"

namespace nnc::symbolic {

struct Value {
  enum class Kind : uint8_t {
    kInput,          // A tensor that the caller provides.
    kParameter,      // Likewise, and one that collects gradients.
    kConstant,       // A C++ number that is compiled in.
    kVaryingNumber,  // A C++ number that the caller provides.
    kResult,         // Of node `producer`.
  };

  bool is_input() const { return kind == Kind::kInput || kind == Kind::kParameter; }
  bool is_number() const { return kind == Kind::kConstant || kind == Kind::kVaryingNumber; }

  Kind kind = Kind::kInput;
  DType dtype = kFloat32;
  int producer = -1;
  Layout layout;
  Number number;
  std::shared_ptr<const std::string> name;  // May be null.
};

struct Operand {
  int value = -1;
  command::TensorType type;

  friend bool operator==(const Operand&, const Operand&) = default;
};

struct Node {
  const command::OpDef* op = nullptr;
  command::Attributes attributes;
  int first_operand = 0;  // In Graph::operands.
  int operand_count = 0;
  int first_result = 0;  // In Graph::values.
  int result_count = 0;
  Provenance provenance;
};

// A side effect: after the run, the memory of `input` holds `value`.
struct Update {
  int input = -1;
  int value = -1;

  friend bool operator==(const Update&, const Update&) = default;
};

struct Graph {
  // Returns the value's id.
  int AddValue(Value value);
  // Infers the results and adds them as values. On bad operands it throws, and adds nothing.
  const Node& AddNode(const command::OpDef& op, std::span<const Operand> node_operands,
                      const command::Attributes& attributes);

  std::span<const Operand> OperandsOf(const Node& node) const {
    return std::span(operands).subspan(node.first_operand, node.operand_count);
  }

  // Keeps the vectors' memory, so that recording the same graph again allocates nothing.
  void Clear();

  Device device;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Operand> operands;
  // Results, each at most once, that the caller wants in memory of their own.
  std::vector<int> outputs;
  std::vector<Update> updates;
};

// Whether one plan can run both: they may differ in names and in their numbers' values, and in nothing else.
bool SameStructure(const Graph& a, const Graph& b);

// The first node of `a` that `b` does not have in the same place.
std::optional<int> FirstDifferentNode(const Graph& a, const Graph& b);

// Rethrows an error of the op's shape rule or lowering with the op's name in front and its operands below.
[[noreturn]] void FailInOp(const Graph& graph, const command::OpDef& op, std::span<const Operand> operands,
                           Location where, const Error& error);

// "axis=1 keepdim=0".
std::string DescribeAttributes(const Node& node);

}  // namespace nnc::symbolic

#endif  // NNC_SYMBOLIC_GRAPH_H_
