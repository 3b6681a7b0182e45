// An inference graph for every batch size, as a model's file holds it. Private to this package.
//
// It has the shape of a symbolic::Graph: a value is a dense array, and each operand reads one through strides of its
// own. But each size, stride, offset, attribute and number is a * batch + b.

#ifndef MODELS_DEPLOY_PORTABLE_GRAPH_H_
#define MODELS_DEPLOY_PORTABLE_GRAPH_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "models/io/json.h"
#include "nnc/command/op_def.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::deploy {

struct Affine {
  // Fails if it overflows.
  int64_t At(int64_t batch) const;

  friend bool operator==(const Affine&, const Affine&) = default;

  int64_t per_batch = 0;
  int64_t fixed = 0;
};
using Affines = std::vector<Affine>;

inline constexpr Affine kBatch = {1, 0};

// For a list of dimensions or attributes.
template <typename List = Dims>
List At(const Affines& items, int64_t batch) {
  List list;
  for (const Affine& item : items) list.push_back(item.At(batch));
  return list;
}

template <typename List>
Affines Fixed(const List& list) {
  Affines items;
  for (const int64_t item : list) items.push_back({0, item});
  return items;
}

struct ValueType {
  static ValueType Of(DType dtype, const Layout& layout) { return {dtype, Fixed(layout.shape), layout.order()}; }
  // Row-major, with the batch axis in front of `shape`.
  static ValueType Batched(DType dtype, const Dims& shape);

  Layout At(int64_t batch) const { return Layout::Dense(deploy::At(shape, batch), order); }
  bool is_batched() const { return !shape.empty() && shape[0] == kBatch; }
  // "f32[batch, 10]".
  std::string ToString() const;

  DType dtype = kFloat32;
  Affines shape;
  Dims order;  // Of its axes in memory, outermost first.
};

struct Argument {
  enum class Source : uint8_t { kInput, kTensor, kResult, kNumber };

  static Argument Of(Source source, int index, const Layout& view) {
    return {source, index, Fixed(view.shape), Fixed(view.strides), {0, view.offset}};
  }

  Layout ViewAt(int64_t batch) const { return {At(shape, batch), At(strides, batch), offset.At(batch)}; }
  Number NumberAt(int64_t batch) const;
  bool depends_on_batch() const;

  Source source = Source::kNumber;
  int index = 0;  // Among the graph's inputs, tensors or results.
  Affines shape;
  Affines strides;
  Affine offset;
  Number number;
  Number number_per_batch;  // Of the same dtype, unless it is 0.
};

struct Node {
  const command::OpDef* op = nullptr;
  Affines attributes;
  std::vector<Argument> arguments;
  std::vector<ValueType> results;
  int first_result = 0;
};

struct PortableGraph {
  struct Stored {
    std::string name;  // In the file.
    ValueType type;
  };

  // Checks the syntax, the limits, and that each value is made before it is used. Replay checks the rest.
  static PortableGraph FromJson(const Json& json);
  Json ToJson() const;
  std::vector<ValueType> OutputTypes() const;

  std::vector<ValueType> inputs;
  std::vector<Stored> tensors;
  std::vector<Node> nodes;
  int result_count = 0;
  std::vector<int> outputs;  // Results.
};

// A model is often traced differently for one sample or none, as when it calls Squeeze.
struct Graphs {
  // A graph, or why the model refuses that size.
  using Special = std::variant<PortableGraph, std::string>;

  static Graphs FromJson(const Json& json);
  Json ToJson() const;
  // Each graph with a batch size that it serves, the general one first.
  std::vector<std::pair<int64_t, const PortableGraph*>> All() const;

  PortableGraph general;
  std::map<int64_t, Special> special;  // By batch size.
};

}  // namespace nnc::deploy

#endif  // MODELS_DEPLOY_PORTABLE_GRAPH_H_
