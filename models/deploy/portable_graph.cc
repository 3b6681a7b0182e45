#include "models/deploy/portable_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "models/deploy/exportable_ops.h"
#include "nnc/core/spelling.h"

namespace nnc::deploy {
namespace {

using Source = Argument::Source;

constexpr int64_t kMaxNodes = 50'000;
// For a batch of two.
constexpr int64_t kMaxValueElements = int64_t{1} << 32;
constexpr std::array<const char*, 3> kSourceNames = {"input", "tensor", "result"};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename Items, typename Write>
Json WriteEach(const Items& items, Write write) {
  Json::Array list;
  for (const auto& item : items) list.push_back(write(item));
  return list;
}

Json WriteAffine(const Affine& x) { return x.per_batch == 0 ? Json(x.fixed) : Json(Json::Array{x.per_batch, x.fixed}); }

Json::Object WriteType(const ValueType& type) {
  Json::Object object = {{"dtype", std::string(Name(type.dtype))}, {"shape", WriteEach(type.shape, WriteAffine)}};
  if (!std::ranges::is_sorted(type.order)) object.emplace_back("order", Json::ArrayOf(type.order));
  return object;
}

Json WriteNumber(const Argument& argument) {
  const Number number = argument.number;
  if (number.dtype() == kBool) return Json::Object{{"bool", number.AsInt() != 0}};
  if (IsInteger(number.dtype())) {
    return Json::Object{{"int", WriteAffine({argument.number_per_batch.AsInt(), number.AsInt()})}};
  }
  const double value = number.AsDouble();
  if (!std::isfinite(value)) return Json::Object{{"float", std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf")}};
  const double slope = argument.number_per_batch.AsDouble();
  return Json::Object{{"float", slope == 0 ? Json(value) : Json(Json::Array{slope, value})}};
}

Json WriteArgument(const Argument& argument) {
  if (argument.source == Source::kNumber) return WriteNumber(argument);
  Json::Object object = {{kSourceNames[static_cast<int>(argument.source)], argument.index},
                         {"shape", WriteEach(argument.shape, WriteAffine)},
                         {"strides", WriteEach(argument.strides, WriteAffine)}};
  if (argument.offset != Affine()) object.emplace_back("offset", WriteAffine(argument.offset));
  return object;
}

Json WriteNode(const Node& node) {
  return Json::Object{{"op", std::string(node.op->name)},
                      {"attributes", WriteEach(node.attributes, WriteAffine)},
                      {"operands", WriteEach(node.arguments, WriteArgument)},
                      {"results", WriteEach(node.results, WriteType)}};
}

template <typename Read>
auto ReadEach(const Json& list, int64_t limit, Read read) {
  if (std::ssize(list.items()) > limit) list.Fail(absl::StrCat("has more than ", limit, " items"));
  std::vector<decltype(read(list))> items;
  for (const Json& item : list.items()) items.push_back(read(item));
  return items;
}

const Json::Array& Pair(const Json& json) {
  if (json.items().size() != 2) json.Fail("expected [a, b], for a * batch + b");
  return json.items();
}

Affine ReadAffine(const Json& json) {
  return json.is_array() ? Affine{Pair(json)[0].AsInt(), Pair(json)[1].AsInt()} : Affine{0, json.AsInt()};
}

Affines ReadShape(const Json& json) {
  Affines shape = ReadEach(json, kMaxRank, ReadAffine);
  try {
    CheckShape(At(shape, 2));
    if (ElementCount(At(shape, 2)) > kMaxValueElements) Fail("has more than 2^32 elements for a batch of two");
  } catch (const Error& error) {
    json.Fail(error.cause());
  }
  return shape;
}

ValueType ReadType(const Json& json) {
  json.AllowOnly({"name", "dtype", "shape", "order"});
  std::vector<std::string_view> dtypes;
  for (const DType dtype : kAllDTypes) dtypes.push_back(Name(dtype));
  ValueType type = {kAllDTypes[json["dtype"].AsChoice(dtypes)], ReadShape(json["shape"])};
  for (size_t axis = 0; axis < type.shape.size(); ++axis) type.order.push_back(static_cast<int64_t>(axis));
  if (const Json* given = json.Find("order")) {
    const Dims order(ReadEach(*given, kMaxRank, [](const Json& axis) { return axis.AsInt(); }));
    if (!std::ranges::is_permutation(order, type.order)) given->Fail("must name each axis once");
    type.order = order;
  }
  return type;
}

Argument ReadNumber(const Json& json) {
  if (const Json* flag = json.Find("bool")) return {.number = flag->AsBool()};
  if (const Json* whole = json.Find("int")) {
    return {.number = ReadAffine(*whole).fixed, .number_per_batch = ReadAffine(*whole).per_batch};
  }
  const Json& real = json["float"];
  if (real.is_array()) return {.number = Pair(real)[1].AsDouble(), .number_per_batch = Pair(real)[0].AsDouble()};
  constexpr std::array kSpecial = {std::numeric_limits<double>::quiet_NaN(), kInfinity, -kInfinity};
  return {.number = real.is_string() ? kSpecial[real.AsChoice({"nan", "inf", "-inf"})] : real.AsDouble()};
}

int ReadIndex(const Json& json, size_t count) { return static_cast<int>(json.AsInt(0, static_cast<int>(count) - 1)); }

// `graph` has the nodes before this one.
Argument ReadArgument(const Json& json, const PortableGraph& graph) {
  const std::array<size_t, 3> counts = {graph.inputs.size(), graph.tensors.size(),
                                        static_cast<size_t>(graph.result_count)};
  for (size_t source = 0; source < counts.size(); ++source) {
    const Json* index = json.Find(kSourceNames[source]);
    if (index == nullptr) continue;
    json.AllowOnly({kSourceNames[source], "shape", "strides", "offset"});
    const Json* offset = json.Find("offset");
    return {static_cast<Source>(source), ReadIndex(*index, counts[source]), ReadShape(json["shape"]),
            ReadEach(json["strides"], kMaxRank, ReadAffine), offset == nullptr ? Affine() : ReadAffine(*offset)};
  }
  return ReadNumber(json);
}

Node ReadNode(const Json& json, PortableGraph& graph) {
  const command::OpDef* op = FindExportableOp(json["op"].AsString());
  if (op == nullptr) {
    json.Fail(absl::StrCat("this program has no op ", Quoted(json["op"].AsString()), "; see RegisterExportableOp"));
  }
  Node node = {
      op, ReadEach(json["attributes"], kMaxAttributes, ReadAffine),
      ReadEach(json["operands"], command::kMaxOperands, [&](const Json& item) { return ReadArgument(item, graph); }),
      ReadEach(json["results"], command::kMaxResults, ReadType), graph.result_count};
  graph.result_count += static_cast<int>(node.results.size());
  return node;
}

}  // namespace

int64_t Affine::At(int64_t batch) const {
  int64_t value = 0;
  if (__builtin_mul_overflow(per_batch, batch, &value) || __builtin_add_overflow(value, fixed, &value)) {
    Fail(absl::StrCat(per_batch, " * batch + ", fixed, " is too large for a batch of ", batch));
  }
  return value;
}

ValueType ValueType::Batched(DType dtype, const Dims& shape) {
  Dims sizes = shape;
  sizes.insert(0, 1);
  ValueType type = Of(dtype, Layout::Contiguous(sizes));
  type.shape[0] = kBatch;
  return type;
}

std::string ValueType::ToString() const {
  const auto append = [](std::string* text, const Affine& size) {
    if (size.per_batch == 0) return absl::StrAppend(text, size.fixed);
    if (size.per_batch != 1) absl::StrAppend(text, size.per_batch, " * ");
    absl::StrAppend(text, "batch", size.fixed == 0 ? "" : absl::StrCat(" + ", size.fixed));
  };
  return absl::StrCat(Name(dtype), "[", absl::StrJoin(shape, ", ", append), "]");
}

Number Argument::NumberAt(int64_t batch) const {
  if (number_per_batch.AsDouble() == 0) return number;
  if (IsFloat(number.dtype())) return number_per_batch.AsDouble() * static_cast<double>(batch) + number.AsDouble();
  return Affine{number_per_batch.AsInt(), number.AsInt()}.At(batch);
}

bool Argument::depends_on_batch() const { return ViewAt(2) != ViewAt(3) || number_per_batch.AsDouble() != 0; }

PortableGraph PortableGraph::FromJson(const Json& json) {
  PortableGraph graph;
  graph.inputs = ReadEach(json["inputs"], kMaxNodes, ReadType);
  graph.tensors = ReadEach(json["tensors"], kMaxNodes,
                           [](const Json& item) { return Stored{item["name"].AsString(), ReadType(item)}; });
  graph.nodes = ReadEach(json["nodes"], kMaxNodes, [&](const Json& item) { return ReadNode(item, graph); });
  graph.outputs =
      ReadEach(json["outputs"], kMaxNodes, [&](const Json& item) { return ReadIndex(item, graph.result_count); });
  if (graph.outputs.empty()) json.Fail("has no output");
  return graph;
}

Json PortableGraph::ToJson() const {
  const auto write_tensor = [](const Stored& tensor) {
    Json::Object object = WriteType(tensor.type);
    object.emplace(object.begin(), "name", tensor.name);
    return object;
  };
  return Json::Object{{"inputs", WriteEach(inputs, WriteType)},
                      {"tensors", WriteEach(tensors, write_tensor)},
                      {"nodes", WriteEach(nodes, WriteNode)},
                      {"outputs", Json::ArrayOf(outputs)}};
}

std::vector<ValueType> PortableGraph::OutputTypes() const {
  std::vector<ValueType> results(result_count);
  for (const Node& node : nodes) std::ranges::copy(node.results, results.begin() + node.first_result);
  std::vector<ValueType> types;
  for (const int output : outputs) types.push_back(results[output]);
  return types;
}

Graphs Graphs::FromJson(const Json& json) {
  json.AllowOnly({"any", "0", "1"});
  Graphs graphs = {PortableGraph::FromJson(json["any"])};
  if (std::ranges::none_of(graphs.general.inputs, &ValueType::is_batched))
    json.Fail("no input starts with the batch axis");
  for (const int batch : {0, 1}) {
    const Json* special = json.Find(absl::StrCat(batch));
    if (special == nullptr) continue;
    graphs.special[batch] = special->is_string() ? Special(special->AsString()) : PortableGraph::FromJson(*special);
  }
  return graphs;
}

Json Graphs::ToJson() const {
  Json::Object object = {{"any", general.ToJson()}};
  for (const auto& [batch, choice] : special) {
    const auto* graph = std::get_if<PortableGraph>(&choice);
    object.emplace_back(absl::StrCat(batch), graph != nullptr ? graph->ToJson() : Json(get<std::string>(choice)));
  }
  return object;
}

std::vector<std::pair<int64_t, const PortableGraph*>> Graphs::All() const {
  std::vector<std::pair<int64_t, const PortableGraph*>> all = {{2, &general}};
  for (const auto& [batch, choice] : special) {
    if (const auto* graph = std::get_if<PortableGraph>(&choice)) all.emplace_back(batch, graph);
  }
  return all;
}

}  // namespace nnc::deploy
