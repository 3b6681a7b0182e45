#include "nnc/dynamic/internal/step_log.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace nnc::internal {
namespace {

using Kind = symbolic::Value::Kind;

constexpr size_t kMaxNodes = size_t{1} << 18;
constexpr size_t kMaxHeldBytes = size_t{1} << 30;
constexpr size_t kMaxHoardedBytes = size_t{32} << 20;
// A write to a larger input, such as a replay buffer, loses it to the log rather than copy it in every step.
constexpr size_t kMaxCopiedBytes = size_t{1} << 20;

Ref<Value> CopyOfStretch(const Value& value, int64_t offset, int64_t length) {
  Ref<Value> copy = AllocateValue(value.dtype, value.device, Layout::Contiguous({length}));
  BackendOf(value.device)
      .Copy(copy->bytes.data(), value.bytes.data() + offset * SizeOf(value.dtype), copy->byte_count());
  return copy;
}

template <typename Map>
void Empty(Map& map) {
  map.erase(map.begin(), map.end());  // Unlike clear, keeps the table.
}

}  // namespace

Tensor ShowAs(Ref<Value> value, int64_t offset, const symbolic::Value& type) {
  Ref<Variable> variable = NewVariable(std::move(value));
  variable->cell->keeps_address = false;
  return View::Wrap(std::move(variable), type.dtype, {type.layout.shape, type.layout.strides, offset});
}

Tensor FollowAs(Ref<Cell> cell, int64_t offset, const symbolic::Value& type) {
  Tensor follower = ShowAs(cell->value, offset, type);
  View::Of(follower).variable->cell = std::move(cell);
  return follower;
}

void StepLog::Clear() {
  static constinit std::atomic<uint64_t> last_id = 0;
  id_ = last_id.fetch_add(1, std::memory_order_relaxed) + 1;
  graph_.Clear();
  places_.clear();
  borrowed_.clear();
  Empty(inputs_);
  Empty(update_of_);
  held_bytes_ = held_bytes_when_counted_ = 0;
  updates_parameter_ = false;
}

bool StepLog::is_full() const { return graph_.nodes.size() >= kMaxNodes || held_bytes_ >= kMaxHeldBytes; }

bool StepLog::Hoards() {
  if (held_bytes_ < held_bytes_when_counted_ + kMaxHoardedBytes) return false;
  held_bytes_when_counted_ = held_bytes_;
  size_t bytes = 0;
  for (size_t symbol = 0; symbol < places_.size(); ++symbol) {
    const Ref<Value>& held = places_[symbol].held;
    const bool is_batch = graph_.values[symbol].kind == Kind::kInput && !places_[symbol].written;
    if (is_batch && held && !held->is_shared()) bytes += held->byte_count();
  }
  return bytes >= kMaxHoardedBytes;
}

int StepLog::Find(const Value& value) const {
  if (value.stamp.step == id_) return value.stamp.index;
  const auto found = inputs_.find({&value, 0, value.layout.count()});
  return found == inputs_.end() ? -1 : found->second;
}

bool StepLog::Feeds(const Trace& call) const {
  return std::ranges::any_of(call.inputs(), [&](const Trace::Input& input) { return input.value->stamp.step == id_; });
}

int StepLog::AddValue(symbolic::Value value) {
  places_.emplace_back();
  return graph_.AddValue(std::move(value));
}

symbolic::Operand StepLog::Read(Value& value, command::TensorType view, bool is_parameter, bool whole) {
  if (value.stamp.step == id_) return {value.stamp.index, view};
  const int64_t count = value.layout.count();
  const int64_t length = whole || is_parameter ? count : view.layout.span();
  const int64_t offset = length == count ? 0 : std::exchange(view.layout.offset, 0);
  if (const auto found = inputs_.find({&value, offset, length}); found != inputs_.end()) {
    return {found->second, view};
  }

  const bool keeps_shape = view.layout.count() == length && view.layout.is_dense();
  const int symbol = AddValue({.kind = is_parameter ? Kind::kParameter : Kind::kInput,
                               .dtype = value.dtype,
                               .layout = length == count ? value.layout
                                         : keeps_shape   ? view.layout
                                                         : Layout::Contiguous({length})});
  if (!is_parameter) held_bytes_ += length * SizeOf(value.dtype);
  // The user may change or free exposed bytes at any time, so each use is an input of its own.
  if (value.bytes.is_exposed() && !is_parameter) {
    if (!whole || value.byte_count() <= kMaxCopiedBytes) Keep(symbol, CopyOfStretch(value, offset, length));
  } else if (value.bytes.is_borrowed()) {
    // A parameter stays one input, known by its address, although its bytes may be freed before the step ends.
    Keep(symbol, CopyOfStretch(value, offset, length));
    held_bytes_ += value.byte_count();
    borrowed_.emplace_back(&value);
    inputs_.try_emplace({&value, offset, length}, symbol);
  } else {
    places_[symbol] = {&value, Ref(&value), offset};
    inputs_.try_emplace({&value, offset, length}, symbol);
  }
  return {symbol, view};
}

void StepLog::Release(const Value& value) {
  absl::erase_if(inputs_, [&](const auto& entry) {
    if (std::get<const Value*>(entry.first) != &value) return false;
    places_[entry.second] = {};
    return true;
  });
}

void StepLog::NoteWrite(const Value& old, int next, const Ref<Cell>& cell) {
  const int previous = Find(old);
  if (previous < 0) return;
  const symbolic::Value& type = graph_.values[previous];
  updates_parameter_ |= type.kind == Kind::kParameter;
  if (type.is_input()) {
    update_of_[next] = static_cast<int>(graph_.updates.size());
    graph_.updates.push_back({previous, next});
    if (type.kind != Kind::kParameter && old.byte_count() <= kMaxCopiedBytes) places_[previous].written = cell;
  } else if (const auto earlier = update_of_.extract(previous)) {
    graph_.updates[update_of_[next] = earlier.mapped()].value = next;
  }
}

void StepLog::AddOp(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
                    const Variable* target) {
  graph_.device = device;
  PooledVector<symbolic::Operand> symbols;
  symbols.reserve(operands.size());
  for (const View* view : operands) {
    if (!view->variable) {
      const Kind kind = view->number_varies ? Kind::kVaryingNumber : Kind::kConstant;
      symbols.emplace_back(AddValue({.kind = kind, .dtype = view->type.dtype, .number = view->number}), view->type);
      continue;
    }
    const Variable& variable = *view->variable;
    view->value().CheckReady();
    symbols.push_back(Read(view->value(), view->type, variable.leaf() != nullptr, /*whole=*/&variable == target));
    std::shared_ptr<const std::string>& name = graph_.values[symbols.back().value].name;
    if (variable.name && !name) name = variable.name;
  }
  const int result = graph_.AddNode(op, symbols, attributes).first_result;
  places_.resize(graph_.values.size());
  if (target == nullptr) return;
  const Value& old = *target->cell->value;
  NoteWrite(old, result, target->cell);
  if (target->leaf() == nullptr && old.stamp.step != id_ && old.byte_count() > kMaxCopiedBytes) Release(old);
}

void StepLog::NameResults(std::span<const Ref<Value>> results) {
  int symbol = graph_.nodes.back().first_result;
  for (const Ref<Value>& result : results) {
    if (!result->bytes.is_exposed()) result->stamp = {id_, symbol};
    ++symbol;
  }
}

std::span<const int> StepLog::AddCall(const Trace& call) {
  const symbolic::Graph& theirs = call.graph();
  graph_.device = theirs.device;
  from_call_.assign(theirs.values.size(), -1);
  PooledVector<int64_t> offsets(theirs.values.size());
  for (const Trace::Input& input : call.inputs()) {
    const symbolic::Value& type = theirs.values[input.symbol];
    const command::TensorType view{.dtype = type.dtype,
                                   .layout = {type.layout.shape, type.layout.strides, input.offset}};
    const symbolic::Operand read = Read(*input.value, view, type.kind == Kind::kParameter, input.is_written);
    from_call_[input.symbol] = read.value;
    offsets[input.symbol] = read.type.layout.offset;
    if (!graph_.values[read.value].name) graph_.values[read.value].name = type.name;
    if (input.value->stamp.step == id_ && !places_[read.value].held) places_[read.value].value = input.value.get();
  }
  for (symbolic::Node node : theirs.nodes) {
    const auto operands = theirs.OperandsOf(node);
    node.first_operand = static_cast<int>(graph_.operands.size());
    for (symbolic::Operand operand : operands) {
      int& symbol = from_call_[operand.value];
      if (symbol < 0) symbol = AddValue(theirs.values[operand.value]);
      operand.type.layout.offset += offsets[operand.value];
      operand.value = symbol;
      graph_.operands.push_back(operand);
    }
    const int first = std::exchange(node.first_result, static_cast<int>(graph_.values.size()));
    for (int result = first; result < first + node.result_count; ++result) {
      from_call_[result] = AddValue(theirs.values[result]);
      graph_.values.back().producer = static_cast<int>(graph_.nodes.size());
    }
    graph_.nodes.push_back(node);
  }
  for (const Trace::Input& input : call.inputs()) {
    if (input.is_written) NoteWrite(*input.value, from_call_[input.cell->value->symbol], input.cell);
  }
  return from_call_;
}

void StepLog::ReleaseWritten(const Trace& call) {
  for (const Trace::Input& input : call.inputs()) {
    Place& place = places_[from_call_[input.symbol]];
    // Small ones are needed again if more of the step follows.
    const bool is_worth_a_copy = !updates_parameter_ && input.value->byte_count() <= kMaxCopiedBytes;
    if (input.is_written && !is_worth_a_copy && place.value == input.value.get()) place.held = {};
  }
}

void StepLog::NameResults(const Trace& call, std::span<const Ref<Value>> outputs) {
  const symbolic::Graph& theirs = call.graph();
  for (const Trace::Input& input : call.inputs()) {
    Place& place = places_[from_call_[input.symbol]];
    if (place.held) continue;
    place = {};
    inputs_.erase({input.value.get(), 0, input.value->layout.count()});
  }
  const auto name = [&](const Ref<Value>& value, int their_symbol) {
    if (!value->bytes.is_exposed()) value->stamp = {id_, from_call_[their_symbol]};
    if (updates_parameter_) Keep(from_call_[their_symbol], value);
  };
  for (size_t i = 0; i < outputs.size(); ++i) name(outputs[i], theirs.outputs[i]);
  for (const symbolic::Update& update : theirs.updates) name(call.InputAt(update.input)->cell->value, update.value);
}

Tensor StepLog::Follow(int symbol) const {
  const Place& place = places_.at(symbol);
  const bool is_ready = place.written && place.written->value->state == Value::State::kReady;
  return is_ready ? FollowAs(place.written, place.offset, graph_.values[symbol]) : Tensor();
}

Tensor StepLog::Peek(int symbol) const {
  const Place& place = places_.at(symbol);
  return place.value == nullptr ? Tensor() : ShowAs(Ref(place.value), place.offset, graph_.values[symbol]);
}

}  // namespace nnc::internal
