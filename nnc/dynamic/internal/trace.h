// Records a thread's operations into a graph, and afterwards gives the tensors that are still alive their values.
// Reusing one for the same operations allocates nothing.

#ifndef NNC_DYNAMIC_INTERNAL_TRACE_H_
#define NNC_DYNAMIC_INTERNAL_TRACE_H_

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "nnc/dynamic/internal/eager.h"
#include "nnc/dynamic/internal/runner.h"
#include "nnc/dynamic/internal/variable.h"
#include "nnc/symbolic/graph.h"

namespace nnc::internal {

inline constinit thread_local Trace* current_trace = nullptr;

// Operations run at once while it lives.
class SuspendTrace {
 public:
  SuspendTrace() : outer_(std::exchange(current_trace, nullptr)) {}
  ~SuspendTrace() { current_trace = outer_; }
  SuspendTrace(const SuspendTrace&) = delete;
  SuspendTrace& operator=(const SuspendTrace&) = delete;

 private:
  Trace* outer_;
};

class Trace {
 public:
  // A value from outside, in the order of the graph's inputs.
  struct Input {
    Ref<Value> value;
    Ref<Cell> cell;
    int symbol = -1;
    bool is_written = false;
    // Where the graph's input starts in the value, in elements.
    int64_t offset = 0;
  };

  // A trace that does not `run_once` makes a graph for later, which reads its inputs whenever it runs.
  explicit Trace(bool runs_once) : runs_once_(runs_once) {}
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  bool runs_once() const { return runs_once_; }
  bool is_open() const { return is_open_; }
  symbolic::Graph& graph() { return graph_; }
  const symbolic::Graph& graph() const { return graph_; }
  std::span<const Input> inputs() const { return inputs_; }
  // Null if that value of the graph is no input.
  const Input* InputAt(int symbol) const;
  Value* placeholder(int symbol) const { return placeholders_[symbol]; }
  // The graph's value for `value`, or -1 if it has none yet.
  int Find(const Value& value) const;

  // Becomes the thread's trace. End must follow.
  void Begin();

  // The graph's value for a variable, which becomes an input if it is from outside. Only Declare accepts an unbound
  // one.
  int SymbolOf(const Variable& variable);
  void Declare(const Variable& variable) { AddInput(variable); }
  Values Record(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device);
  // Gives the variable a value that Record made.
  void Write(const Variable& variable, Ref<Value> value);
  // Lets a failure bring back a gradient from before the trace.
  void KeepGradient(Variable& variable);
  // Likewise for the history that a write is about to replace.
  void KeepHistory(Variable& variable);
  // Memory that is borrowed while recording may be gone when the trace runs, so Write refuses it.
  void NoteBorrowed(const Value& value) { borrowed_inside_.push_back(value.bytes.data()); }
  void Forget(int symbol) { placeholders_[symbol] = nullptr; }

  // Stops recording, and lists the writes as the graph's updates.
  void Seal();
  // Every other placeholder that is still alive becomes an output.
  void FindOutputs();
  // Shrinks each input that is only read to the stretch that is read, so that another slice of a data set, which
  // differs in its offset alone, gives the same graph.
  void TrimInputs();
  void Run(Runner& runner, std::span<const int64_t> numbers, runtime::Tap* tap);

  // Undoes whatever Run has not made real.
  void End();

 private:
  Input& AddInput(const Variable& variable);
  int AddValue(symbolic::Value value);
  void MakeReady(Value& placeholder);

  bool runs_once_;
  bool is_open_ = false;
  symbolic::Graph graph_;
  std::vector<Value*> placeholders_;  // By symbol; null for other values, and once dead or ready.
  std::vector<Input> inputs_;
  absl::flat_hash_map<const Value*, int> input_of_;
  std::vector<const std::byte*> borrowed_inside_;
  std::vector<std::pair<Ref<Variable>, Tensor>> cleared_gradients_;
  // Each variable, and a stand-in that holds its old place on the tape.
  std::vector<std::pair<Ref<Variable>, Ref<Variable>>> replaced_histories_;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_TRACE_H_
