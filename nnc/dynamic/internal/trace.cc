#include "nnc/dynamic/internal/trace.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"

namespace nnc::internal {

using Kind = symbolic::Value::Kind;

void Trace::Begin() {
  NNC_CHECK(current_trace == nullptr && !is_open_);
  graph_.Clear();
  graph_.device = Device::Cpu();
  is_open_ = true;
  current_trace = this;
}

int Trace::AddValue(symbolic::Value value) {
  placeholders_.push_back(nullptr);
  return graph_.AddValue(std::move(value));
}

Trace::Input& Trace::AddInput(const Variable& variable) {
  const Ref<Value>& value = variable.cell->value;
  const auto [entry, is_new] = input_of_.try_emplace(value.get(), inputs_.size());
  if (is_new) {
    const Kind kind = variable.leaf() != nullptr ? Kind::kParameter : Kind::kInput;
    inputs_.push_back({value, variable.cell, AddValue({.kind = kind, .dtype = value->dtype, .layout = value->layout})});
  }
  return inputs_[entry->second];
}

const Trace::Input* Trace::InputAt(int symbol) const {
  const auto found = std::ranges::lower_bound(inputs_, symbol, {}, &Input::symbol);
  return found != inputs_.end() && found->symbol == symbol ? &*found : nullptr;
}

int Trace::Find(const Value& value) const {
  if (value.state == Value::State::kTraced && value.trace == this) return value.symbol;
  const auto found = input_of_.find(&value);
  return found == input_of_.end() ? -1 : inputs_[found->second].symbol;
}

int Trace::SymbolOf(const Variable& variable) {
  const Value& value = *variable.cell->value;
  const bool is_ours = value.state == Value::State::kTraced && value.trace == this;
  if (!is_ours && value.state != Value::State::kReady && !input_of_.contains(&value)) value.CheckReady();
  const int symbol = is_ours ? value.symbol : AddInput(variable).symbol;
  if (variable.name && !graph_.values[symbol].name) graph_.values[symbol].name = variable.name;
  return symbol;
}

Values Trace::Record(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device) {
  if (graph_.nodes.empty()) graph_.device = device;
  if (device != graph_.device) {
    Fail(absl::StrCat(op.name, ": a compiled function or graph runs on one device, but this one uses ",
                      ToString(graph_.device), " and ", ToString(device)));
  }
  PooledVector<symbolic::Operand> symbols;
  symbols.reserve(operands.size());
  for (const View* view : operands) {
    const Kind number_kind = view->number_varies ? Kind::kVaryingNumber : Kind::kConstant;
    symbols.emplace_back(view->variable
                             ? SymbolOf(*view->variable)
                             : AddValue({.kind = number_kind, .dtype = view->type.dtype, .number = view->number}),
                         view->type);
  }
  const symbolic::Node& node = graph_.AddNode(op, symbols, attributes);
  placeholders_.resize(graph_.values.size());
  Values results;
  for (int symbol = node.first_result; symbol < node.first_result + node.result_count; ++symbol) {
    Ref<Value> value = UnboundValue(graph_.values[symbol].dtype, device, graph_.values[symbol].layout);
    value->state = Value::State::kTraced;
    value->trace = this;
    value->symbol = symbol;
    placeholders_[symbol] = value.get();
    results.push_back(std::move(value));
  }
  return results;
}

void Trace::Write(const Variable& variable, Ref<Value> value) {
  Cell& cell = *variable.cell;
  SymbolOf(variable);
  const Bytes& bytes = cell.value->bytes;
  if (runs_once_ && bytes.is_exposed() && std::ranges::count(borrowed_inside_, bytes.data()) > 0) {
    Fail(
        "a compiled function writes after it has returned, when this memory may be gone; Borrow it outside the "
        "function");
  }
  if (cell.value->state != Value::State::kTraced && cell.keeps_address) {
    Input& input = AddInput(variable);
    input.cell = variable.cell;
    input.is_written = cell.has_pending_write = true;
  }
  cell.keeps_address = true;
  cell.Advance(std::move(value));
}

void Trace::KeepGradient(Variable& variable) {
  const Cell& cell = *View::VariableOf(variable.grad).cell;
  if (cell.has_pending_write || cell.value->state == Value::State::kReady) {
    if (!runs_once_) Fail("every run of this graph would use a gradient from before it was built; clear that first");
    cleared_gradients_.emplace_back(Ref(&variable), variable.grad);
  }
}

void Trace::KeepHistory(Variable& variable) {
  const auto is_its = [&](const auto& kept) { return kept.first.get() == &variable; };
  if (!variable.cell->has_pending_write || std::ranges::any_of(replaced_histories_, is_its)) return;
  replaced_histories_.emplace_back(Ref(&variable), Ref<Variable>::Make()).second->SetSlot(Ref(variable.slot()));
}

void Trace::Seal() {
  current_trace = nullptr;
  for (const Input& input : inputs_) {
    if (input.is_written) graph_.updates.push_back({input.symbol, input.cell->value->symbol});
  }
}

void Trace::FindOutputs() {
  for (const symbolic::Update& update : graph_.updates) placeholders_[update.value] = nullptr;
  for (const Value* placeholder : placeholders_) {
    if (placeholder != nullptr) graph_.outputs.push_back(placeholder->symbol);
  }
  for (const Input& input : inputs_) {
    if (input.is_written) placeholders_[input.cell->value->symbol] = input.cell->value.get();
  }
}

void Trace::TrimInputs() {
  struct Stretch {
    int64_t begin = kMaxElements;
    int64_t end = 0;
    const Layout* widest = nullptr;
  };
  PooledVector<Stretch> read(graph_.values.size());
  for (const symbolic::Node& node : graph_.nodes) {
    for (const symbolic::Operand& operand : graph_.OperandsOf(node)) {
      const symbolic::Value& value = graph_.values[operand.value];
      if (!value.is_input()) continue;
      const bool is_updated = node.op->updates_first_operand && &operand == graph_.OperandsOf(node).data();
      const Layout& view = is_updated ? value.layout : operand.type.layout;
      Stretch& stretch = read[operand.value];
      if (stretch.widest == nullptr || view.count() > stretch.widest->count()) stretch.widest = &view;
      stretch.begin = std::min(stretch.begin, view.offset);
      stretch.end = std::max(stretch.end, view.offset + view.span());
    }
  }
  for (Input& input : inputs_) {
    Stretch& stretch = read[input.symbol];
    Layout& layout = graph_.values[input.symbol].layout;
    const int64_t length = stretch.end - stretch.begin;
    if (input.is_written || length <= 0 || length >= layout.count()) {
      stretch.begin = 0;
      continue;
    }
    const bool keeps_shape = stretch.widest->count() == length && stretch.widest->is_dense();
    layout = keeps_shape ? Layout{stretch.widest->shape, stretch.widest->strides} : Layout::Contiguous({length});
    input.offset = stretch.begin;
  }
  for (symbolic::Operand& operand : graph_.operands) {
    if (graph_.values[operand.value].is_input()) operand.type.layout.offset -= read[operand.value].begin;
  }
}

void Trace::MakeReady(Value& placeholder) {
  Forget(placeholder.symbol);
  placeholder.state = Value::State::kReady;
}

void Trace::Run(Runner& runner, std::span<const int64_t> numbers, runtime::Tap* tap) {
  PooledVector<void*> arguments;
  PooledVector<Extent> extents;
  arguments.reserve(inputs_.size() + graph_.outputs.size());
  extents.reserve(inputs_.size());
  for (const Input& input : inputs_) {
    const Bytes& bytes = input.value->bytes;
    arguments.push_back(bytes.data() + input.offset * SizeOf(input.value->dtype));
    extents.push_back({bytes.data(), bytes.size(), input.is_written, bytes.is_exposed()});
    // The written cell's new value takes over the memory. If the tape still needs the old contents, it gets a copy.
    if (input.is_written && input.value->is_shared()) input.cell->value->bytes = bytes.Duplicate(input.value->device);
  }
  CheckApart(extents);
  for (const int symbol : graph_.outputs) {
    Value& output = *placeholders_[symbol];
    output.bytes = Bytes(BackendOf(output.device), output.byte_count());
    arguments.push_back(output.bytes.data());
  }

  runner.Run(arguments, numbers, tap);

  for (const int symbol : graph_.outputs) {
    if (placeholders_[symbol] != nullptr) MakeReady(*placeholders_[symbol]);
  }
  for (Input& input : inputs_) {
    if (!std::exchange(input.is_written, false)) continue;
    std::swap(input.cell->value->bytes, input.value->bytes);
    input.cell->has_pending_write = false;
    MakeReady(*input.cell->value);
    // What the tape saved of the new value must not lie where the user can change it.
    if (input.cell->value->bytes.is_exposed()) input.cell->PrepareToWrite();
  }
  cleared_gradients_.clear();
  replaced_histories_.clear();
}

void Trace::End() {
  if (current_trace == this) current_trace = nullptr;
  for (Input& input : inputs_) {
    if (!input.is_written) continue;
    input.cell->value = input.value;
    input.cell->has_pending_write = false;
  }
  for (Value* placeholder : placeholders_) {
    if (placeholder != nullptr) placeholder->state = Value::State::kLost;
  }
  for (auto& [variable, gradient] : std::views::reverse(cleared_gradients_)) variable->grad = std::move(gradient);
  cleared_gradients_.clear();
  for (const auto& [variable, stand_in] : replaced_histories_) variable->SetSlot(Ref(stand_in->slot()));
  replaced_histories_.clear();
  borrowed_inside_.clear();
  placeholders_.clear();
  input_of_.erase(input_of_.begin(), input_of_.end());  // Unlike clear, keeps the table.
  is_open_ = false;
  inputs_.clear();
}

}  // namespace nnc::internal
