#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/command/lowering.h"
#include "nnc/compiler/collective_ops.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"

namespace nnc::compiler {
namespace {

using command::Array;
using command::Expr;
using runtime::Buffer;
using runtime::Collective;
using symbolic::Value;

constexpr int kAfterAllNodes = std::numeric_limits<int>::max();

// Puts every index check before the point of no return, so that one rank's bad index keeps all from committing. A check
// that needs the last collective's result would take one more, which cannot be added here: the other ranks may run
// plans without that check.
void MoveChecksUp(runtime::Plan& plan) {
  const int no_return = PointOfNoReturn(plan);
  if (no_return < 0) return;
  const std::vector<std::vector<int>> before = Predecessors(plan, Dataflow(plan));
  std::vector<bool> is_late(before.size());
  std::vector<int> order;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const runtime::Step& step = plan.steps[index];
    is_late[index] = index == no_return || step.commits ||
                     std::ranges::any_of(before[index], [&](int earlier) { return is_late[earlier]; });
    if (is_late[index] && ChecksIndices(step)) {
      const runtime::Origin& origin = plan.origins[step.origins.front()];
      throw Error(absl::StrCat(origin.op,
                               ": its indices are checked after the step's last collective, so other ranks could not "
                               "hear of a bad one in time; end the step with Barrier()"),
                  origin.provenance.where);
    }
    order.push_back(index);
  }
  std::ranges::stable_partition(order, [&](int index) { return !is_late[index]; });
  ReorderSteps(plan, order);
}

class GraphLowering : public command::StepSink {
 public:
  GraphLowering(const symbolic::Graph& graph, const runtime::Backend& backend)
      : graph_(graph),
        backend_(backend),
        buffer_of_(graph.values.size(), -1),
        last_reader_(graph.values.size(), -1),
        is_kept_(graph.values.size()),
        is_in_flight_(graph.values.size()),
        final_value_(graph.values.size(), -1) {}

  runtime::Plan Run() && {
    FindUses();
    AddInputs();
    for (node_ = 0; node_ < std::ssize(graph_.nodes); ++node_) LowerNode(graph_.nodes[node_]);
    WaitForCollectives();
    for (const int value : graph_.outputs) MakeArgument(buffer_of_[value]);
    for (const symbolic::Update& update : graph_.updates) Commit(update);
    std::ranges::stable_partition(plan_.steps, [](const runtime::Step& step) { return !step.commits; });
    MoveChecksUp(plan_);
    return std::move(plan_);
  }

  int NewBuffer(DType dtype, const Dims& shape) override { return AddBuffer(plan_, dtype, shape); }

  int NewVersion(int buffer) override {
    Buffer version = plan_.buffers[buffer];
    version.replaces = buffer;
    version.value = -1;
    plan_.buffers.push_back(version);
    return last_version_ = static_cast<int>(plan_.buffers.size()) - 1;
  }

  void Add(kernel::Kernel kernel) override {
    bool commits = false;
    for (kernel::Instruction& instruction : kernel.code) {
      instruction.origin = node_;
      // Outputs become arguments only after all nodes, so this finds the versions of inputs.
      commits |= IsStore(instruction.op) && plan_.buffers[instruction.buffer].place == Buffer::Place::kArgument;
    }
    plan_.steps.push_back({.work = std::move(kernel), .origins = {node_}, .commits = commits});
  }

  bool Supports(const command::LibraryCall& call) const override { return backend_.Supports(call); }
  void Add(const command::LibraryCall& call) override { plan_.steps.push_back({.work = call, .origins = {node_}}); }

 private:
  void FindUses() {
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      plan_.origins.push_back({graph_.nodes[node].op->name, graph_.nodes[node].provenance});
      for (const symbolic::Operand& operand : graph_.OperandsOf(graph_.nodes[node])) last_reader_[operand.value] = node;
    }
    for (const int value : graph_.outputs) is_kept_[value] = true;
    for (const symbolic::Update& update : graph_.updates) {
      is_kept_[update.value] = true;
      final_value_[update.input] = update.value;
    }
  }

  void AddInputs() {
    int numbers = 0;
    for (int id = 0; id < std::ssize(graph_.values); ++id) {
      const Value& value = graph_.values[id];
      if (!value.is_input() && value.kind != Value::Kind::kVaryingNumber) continue;
      Buffer& buffer = Hold(id, NewBuffer(value.dtype, {}));
      buffer.place = value.is_input() ? Buffer::Place::kArgument : Buffer::Place::kNumber;
      buffer.position = value.is_input() ? arguments_++ : numbers++;
    }
  }

  Buffer& Hold(int value, int buffer) {
    buffer_of_[value] = buffer;
    plan_.buffers[buffer].value = value;
    plan_.buffers[buffer].shape = graph_.values[value].layout.shape;
    return plan_.buffers[buffer];
  }

  Array Flat(int buffer) const {
    const Buffer& whole = plan_.buffers[buffer];
    return {buffer, whole.dtype, Layout::Contiguous({ElementCount(whole.shape)})};
  }

  Expr InputFor(const symbolic::Operand& operand) const {
    const Value& value = graph_.values[operand.value];
    if (value.kind == Value::Kind::kConstant) return value.number;
    const Array array{buffer_of_[operand.value], operand.type.dtype, operand.type.layout};
    Expr::Node load = *Expr(array).node();
    load.weak = operand.type.is_number;
    return Expr(std::move(load));
  }

  // Whether the value's memory is free to change once this node has read it.
  bool DiesHere(int value) const { return last_reader_[value] == node_ && !is_kept_[value]; }

  // Whether a write through a view can go straight to the memory of the value that it changes.
  bool CanUpdateInPlace(const symbolic::Node& node) const {
    const auto operands = graph_.OperandsOf(node);
    const int target = operands[0].value;
    if (!DiesHere(target)) return false;
    if (std::ranges::count(operands, target, &symbolic::Operand::value) > 1) return false;
    // A change to an input is a commit, which waits for the end of the step, so nothing may need its result.
    return !graph_.values[target].is_input() ||
           (final_value_[target] == node.first_result && last_reader_[node.first_result] < 0);
  }

  // The buffer that the node may change.
  int UpdateTarget(const symbolic::Node& node) {
    const auto operands = graph_.OperandsOf(node);
    const int buffer = buffer_of_[operands[0].value];
    if (!CanUpdateInPlace(node)) {
      const int copy = NewBuffer(plan_.buffers[buffer].dtype, Dims(plan_.buffers[buffer].shape));
      if (plan_.buffers[copy].bytes() > 0) Add(CopyKernel(Flat(buffer), Flat(copy)));
      return copy;
    }
    if (graph_.values[operands[0].value].is_input()) {
      for (const symbolic::Operand& operand : operands) last_reader_[operand.value] = kAfterAllNodes;
    }
    return buffer;
  }

  // A collective works in its operand's own memory if it can, and otherwise in a copy.
  void AddToBucket(const symbolic::Node& node, const CollectiveNode& member) {
    const symbolic::Operand& operand = graph_.OperandsOf(node)[0];
    const Value& whole = graph_.values[operand.value];
    const Value& result = graph_.values[node.first_result];
    int buffer = buffer_of_[operand.value];
    const bool is_empty = result.layout.count() == 0;
    if (is_empty || whole.is_input() || !DiesHere(operand.value) || whole.layout.count() != result.layout.count() ||
        !SameElements(operand.type.layout, result.layout)) {
      const Array from{buffer, result.dtype, operand.type.layout};
      buffer = NewBuffer(result.dtype, result.layout.shape);
      if (!is_empty) Add(CopyKernel(from, {buffer, result.dtype, result.layout}));
    }
    buffer_of_[node.first_result] = is_empty ? buffer : NewVersion(buffer);
    bucket_.push_back(node_);
    if (member.closes_bucket) StartBucket(member);
  }

  void StartBucket(const CollectiveNode& last) {
    std::shared_ptr<runtime::Channel> channel = FindChannel(last.channel);
    if (channel != channel_) WaitForCollectives();
    channel_ = std::move(channel);
    Collective start{Collective::Phase::kStart, channel_, last.call};
    for (const int node : bucket_) {
      const int value = graph_.nodes[node].first_result;
      if (plan_.buffers[buffer_of_[value]].bytes() > 0) start.buffers.push_back(buffer_of_[value]);
      is_in_flight_[value] = true;
      in_flight_.push_back(node);
    }
    plan_.steps.push_back({.work = std::move(start), .origins = std::exchange(bucket_, {})});
  }

  void WaitForCollectives() {
    if (in_flight_.empty()) return;
    Collective wait{Collective::Phase::kWait, channel_};
    for (const int node : in_flight_) {
      const int value = graph_.nodes[node].first_result;
      const int buffer = buffer_of_[value];
      Hold(value, plan_.buffers[buffer].bytes() > 0 ? wait.buffers.emplace_back(NewVersion(buffer)) : buffer);
      is_in_flight_[value] = false;
    }
    plan_.steps.push_back({.work = std::move(wait), .origins = std::exchange(in_flight_, {})});
  }

  void LowerNode(const symbolic::Node& node) {
    const auto operands = graph_.OperandsOf(node);
    for (const symbolic::Operand& operand : operands) {
      if (is_in_flight_[operand.value]) WaitForCollectives();
    }
    if (const auto member = CollectiveNode::From(*node.op, node.attributes)) return AddToBucket(node, *member);

    std::vector<Expr> inputs;
    for (const symbolic::Operand& operand : operands) inputs.push_back(InputFor(operand));
    if (node.op->updates_first_operand) {
      last_version_ = UpdateTarget(node);
      inputs[0] = Array{last_version_, operands[0].type.dtype, operands[0].type.layout};
    }
    std::vector<command::TensorType> results;
    for (const Value& value : std::span(graph_.values).subspan(node.first_result, node.result_count)) {
      results.push_back({.dtype = value.dtype, .layout = value.layout});
    }

    command::Lowering lowering(*this, std::move(inputs), node.attributes, results);
    try {
      if (std::ranges::any_of(results, [](const auto& type) { return type.layout.count() > 0; })) {
        node.op->lower(lowering);
      }
      for (int i = 0; i < node.result_count; ++i) {
        const int buffer = node.op->updates_first_operand ? last_version_ : lowering.result_buffers()[i];
        if (buffer < 0 && results[i].layout.count() > 0) Fail("the op's lowering left a result unset");
        Hold(node.first_result + i, buffer >= 0 ? buffer : NewBuffer(results[i].dtype, {}));
      }
    } catch (const Error& error) {
      FailInOp(graph_, *node.op, operands, node.provenance.where, error);
    }
  }

  void MakeArgument(int buffer) {
    for (; buffer >= 0; buffer = plan_.buffers[buffer].replaces) {
      plan_.buffers[buffer].place = Buffer::Place::kArgument;
      plan_.buffers[buffer].position = arguments_;
    }
    ++arguments_;
  }

  // Copies the new value over the old one. Fusion joins the copy to the kernel that makes the value where it can.
  void Commit(const symbolic::Update& update) {
    const int from = buffer_of_[update.value];
    const bool is_in_place = plan_.buffers[from].place == Buffer::Place::kArgument &&
                             plan_.buffers[from].position == plan_.buffers[buffer_of_[update.input]].position;
    if (is_in_place || plan_.buffers[from].bytes() == 0) return;
    node_ = graph_.values[update.value].producer;
    const int to = NewVersion(buffer_of_[update.input]);
    plan_.buffers[to].value = update.value;
    Add(CopyKernel(Flat(from), Flat(to)));
  }

  const symbolic::Graph& graph_;
  const runtime::Backend& backend_;
  runtime::Plan plan_;
  int node_ = -1;
  int arguments_ = 0;
  int last_version_ = -1;
  // The nodes of collectives: those that have yet to start, and those that have started on `channel_`.
  std::vector<int> bucket_;
  std::vector<int> in_flight_;
  std::shared_ptr<runtime::Channel> channel_;
  // By value.
  std::vector<int> buffer_of_;
  std::vector<int> last_reader_;
  std::vector<bool> is_kept_;
  std::vector<bool> is_in_flight_;
  std::vector<int> final_value_;
};

}  // namespace

runtime::Plan Lower(const symbolic::Graph& graph, const runtime::Backend& backend) {
  return GraphLowering(graph, backend).Run();
}

}  // namespace nnc::compiler
