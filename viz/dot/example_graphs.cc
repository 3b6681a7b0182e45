#include "viz/dot/example_graphs.h"

#include <memory>
#include <vector>

namespace nnc::dot {
namespace {

using kernel::Op;
using runtime::Buffer;
using Kind = symbolic::Value::Kind;

enum Values { kX, kWeight, kHalf, kProduct, kScaled, kY, kGradient, kNewWeight };
enum Nodes { kMatmulNode, kMulNode, kReluNode, kGradientNode, kSgdNode };
enum Buffers { kXBuffer, kWeightBuffer, kTileBuffer, kYBuffer, kNewWeightBuffer };

constexpr command::OpDef Named(std::string_view name, std::string_view attribute_names = "") {
  const auto infer = [](command::Inference& types) { types.AddResult(kFloat32, types.operand(0).layout); };
  return {.name = name, .infer = infer, .attribute_names = attribute_names};
}

constexpr command::OpDef kMatmul = Named("matmul", "transpose_a transpose_b");
constexpr command::OpDef kMul = Named("mul");
constexpr command::OpDef kRelu = Named("relu");
constexpr command::OpDef kReluBackward = Named("relu_backward");
constexpr command::OpDef kSgd = Named("sgd");

Layout Square() { return Layout::Contiguous({8, 8}); }

kernel::Instruction Access(Op op, int buffer, int origin, kernel::Id value = kernel::kNone) {
  return {.op = op, .args = {value, kernel::kNone, kernel::kNone}, .buffer = buffer, .map = {0, {1}}, .origin = origin};
}

kernel::Instruction Binary(Op op, kernel::Id a, kernel::Id b, int origin) {
  return {.op = op, .args = {a, b, kernel::kNone}, .origin = origin};
}

}  // namespace

symbolic::Graph ExampleGraph() {
  symbolic::Graph graph;
  graph.AddValue({.kind = Kind::kInput, .layout = Square(), .name = std::make_shared<std::string>("x")});
  graph.AddValue({.kind = Kind::kParameter, .layout = Square(), .name = std::make_shared<std::string>("layer.weight")});
  graph.AddValue({.kind = Kind::kConstant, .dtype = kFloat64, .number = 0.5});
  const auto add = [&](const command::OpDef& op, int a, int b, const command::Attributes& attributes = {}) {
    std::vector<symbolic::Operand> operands = {{a, {.layout = Square()}}};
    if (b >= 0) operands.push_back({b, {.layout = Square()}});
    graph.AddNode(op, operands, attributes);
  };
  {
    const Scope scope("layer");
#line 7 "example.cc"
    const CallSite site(Location::current());
    add(kMatmul, kX, kWeight, {0, 1});
    add(kMul, kProduct, kHalf);
    add(kRelu, kScaled, -1);
    const ProvenanceGuard backward({CurrentProvenance().where, CurrentProvenance().scope, true});
    add(kReluBackward, kY, kX);
  }
  add(kSgd, kGradient, kWeight);
  graph.outputs = {kY};
  graph.updates = {{kWeight, kNewWeight}};
  return graph;
}

runtime::Plan ExamplePlan(const symbolic::Graph& graph) {
  runtime::Plan plan;
  for (const symbolic::Node& node : graph.nodes) plan.origins.push_back({node.op->name, node.provenance});
  plan.buffers = {
      {.shape = {8, 8}, .place = Buffer::Place::kArgument, .position = 0, .value = kX},
      {.shape = {8, 8}, .place = Buffer::Place::kArgument, .position = 1, .value = kWeight},
      {.shape = {2, 8}, .place = Buffer::Place::kTile, .value = kProduct},
      {.shape = {8, 8}, .place = Buffer::Place::kArgument, .position = 2, .value = kY},
      {.shape = {8, 8},
       .place = Buffer::Place::kArgument,
       .position = 1,
       .replaces = kWeightBuffer,
       .value = kNewWeight},
  };
  const kernel::Instruction constant = {.op = Op::kConstant, .origin = kMulNode};
  const command::LibraryCall product = {.a = {kXBuffer}, .b = {kWeightBuffer}, .out = {kTileBuffer}};
  const kernel::Kernel epilogue = {
      {{16}},
      {Access(Op::kLoad, kTileBuffer, kMulNode), constant, Binary(Op::kMul, 0, 1, kMulNode),
       Binary(Op::kMax, 2, 1, kReluNode), Access(Op::kStore, kYBuffer, kReluNode, 3)}};
  const kernel::Kernel update = {
      {{64}},
      {Access(Op::kLoad, kYBuffer, kGradientNode), constant, Binary(Op::kMul, 0, 1, kMulNode),
       Binary(Op::kMul, 2, 0, kGradientNode), Access(Op::kLoad, kWeightBuffer, kSgdNode),
       Binary(Op::kSub, 4, 3, kSgdNode), Access(Op::kStore, kNewWeightBuffer, kSgdNode, 5)}};
  plan.steps = {
      {runtime::TileLoop{4, {{product, {kMatmulNode}}, {epilogue, {kMulNode, kReluNode}}}, 256},
       {kMatmulNode, kMulNode, kReluNode}},
      {update, {kMulNode, kGradientNode, kSgdNode}, true},
  };
  return plan;
}

}  // namespace nnc::dot
