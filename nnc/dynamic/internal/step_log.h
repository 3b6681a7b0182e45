// A step that is not one compiled call, written down as one graph while it runs. It holds the step's inputs, from which
// all else can be computed again, and no results but the loss.

#ifndef NNC_DYNAMIC_INTERNAL_STEP_LOG_H_
#define NNC_DYNAMIC_INTERNAL_STEP_LOG_H_

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "nnc/dynamic/internal/trace.h"
#include "nnc/symbolic/graph.h"

namespace nnc::internal {

// A constant that shows `value` from `offset` on, as the graph's value `type` lies.
Tensor ShowAs(Ref<Value> value, int64_t offset, const symbolic::Value& type);
// Likewise for whatever value `cell` has.
Tensor FollowAs(Ref<Cell> cell, int64_t offset, const symbolic::Value& type);

class StepLog {
 public:
  StepLog() { Clear(); }

  // Starts a new step. It keeps its memory, so that logging the same again allocates nothing.
  void Clear();

  uint64_t id() const { return id_; }
  const symbolic::Graph& graph() const { return graph_; }
  bool empty() const { return graph_.nodes.empty(); }
  // A program that never finishes a step must not fill the memory.
  bool is_full() const;
  // Whether it alone keeps many batches alive. It looks only when it has grown by as much.
  bool Hoards();
  bool updates_parameter() const { return updates_parameter_; }

  // The graph's value for the whole of `value`, or -1.
  int Find(const Value& value) const;
  bool Feeds(const Trace& call) const;

  // Before an op runs, and after. If it writes a variable, `target` is that one's value.
  void AddOp(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
             const Variable* target);
  void NameResults(std::span<const Ref<Value>> results);

  // Before a sealed trace runs: appends its graph, and returns the value here for each value there.
  std::span<const int> AddCall(const Trace& call);
  // Lets go of the inputs that it is about to write, which would otherwise be copied.
  void ReleaseWritten(const Trace& call);
  void NameResults(const Trace& call, std::span<const Ref<Value>> outputs);

  // For Peek, until the step ends.
  void Keep(int symbol, Ref<Value> value) { places_[symbol] = {.value = value.get(), .held = std::move(value)}; }
  Tensor Peek(int symbol) const;
  // Undefined unless it is a small input that the step has written, and no parameter.
  Tensor Follow(int symbol) const;

 private:
  struct Place {
    Value* value = nullptr;
    Ref<Value> held;  // Null while a call holds `value` instead.
    int64_t offset = 0;
    Ref<Cell> written;
  };

  int AddValue(symbolic::Value value);
  // The operand through which a node reads `view` of `value`. Only the stretch that it reads becomes an input, unless
  // `whole`, so that another batch of the same data set gives the same graph.
  symbolic::Operand Read(Value& value, command::TensorType view, bool is_parameter, bool whole);
  void NoteWrite(const Value& old, int next, const Ref<Cell>& cell);
  void Release(const Value& value);

  uint64_t id_ = 0;
  symbolic::Graph graph_;
  std::vector<Place> places_;         // By value.
  std::vector<Ref<Value>> borrowed_;  // Keys of `inputs_` that no place holds.
  // By the value, and the offset and length of the stretch.
  absl::flat_hash_map<std::tuple<const Value*, int64_t, int64_t>, int> inputs_;
  // The entry of graph_.updates that ends in a value.
  absl::flat_hash_map<int, int> update_of_;
  std::vector<int> from_call_;
  size_t held_bytes_ = 0;
  size_t held_bytes_when_counted_ = 0;
  bool updates_parameter_ = false;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_STEP_LOG_H_
