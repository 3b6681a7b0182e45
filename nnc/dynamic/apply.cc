#include "nnc/dynamic/apply.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/internal/dispatch.h"
#include "nnc/dynamic/internal/eager.h"
#include "nnc/dynamic/internal/observation.h"
#include "nnc/dynamic/internal/trace.h"

namespace nnc {
namespace internal {

bool MayChangeBeforeTraceRuns(const Tensor& tensor) {
  const View& view = View::Of(tensor);
  return current_trace != nullptr && current_trace->runs_once() && view.variable && view.value().bytes.is_exposed();
}

Tensor Snapshot(const Tensor& tensor) {
  // Known as an input, it is checked against the memory that the trace writes.
  if (current_trace != nullptr) current_trace->SymbolOf(View::VariableOf(tensor));
  const SuspendTrace suspend;
  return tensor.Clone();
}

namespace {

Device DeviceOf(const command::OpDef& op, Views operands, std::optional<Device> device) {
  for (const View* view : operands) {
    if (!view->variable) continue;
    if (device && *device != view->value().device) {
      Fail(absl::StrCat(op.name, ": the operands are on different devices, ", ToString(*device), " and ",
                        ToString(view->value().device)));
    }
    device = view->value().device;
  }
  return device.value_or(DefaultDevice());
}

bool IsWorthSavingApart(const View& view) {
  constexpr int64_t kSmallVariable = 1024;
  if (!view.variable->cell->saves_parts) return false;
  const int64_t whole = view.value().layout.count();
  return whole > kSmallVariable && view.type.layout.count() <= whole / 2;
}

bool JoinsRegion(const command::OpDef& op, Views operands) {
  // A collective has no lowering, and cannot be repeated by one rank.
  if (current_region == nullptr || current_region->trace != current_trace || op.lower == nullptr) return false;
  return !Initializing::active() && std::ranges::none_of(operands, [](const View* view) {
    return view->variable && (view->value().bytes.is_exposed() || IsWorthSavingApart(*view));
  });
}

template <typename Tensors>
Results Dispatch(const command::OpDef& op, const Tensors& tensors, const command::Attributes& attributes,
                 std::optional<Device> chosen_device) {
  InlineVector<const View*, command::kMaxOperands> operands;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) Fail(absl::StrCat(op.name, ": operand ", operands.size(), " is an undefined tensor"));
    operands.push_back(&View::Of(tensor));
  }
  const Device device = DeviceOf(op, operands, chosen_device);
  const bool is_taped = NeedsTape(operands);

  PooledVector<Tensor> snapshots;
  for (int i = 0; i < operands.size(); ++i) {
    if (!operands[i]->variable) continue;
    const Tensor& tensor = *(tensors.begin() + i);
    const bool is_saved = is_taped && (op.saves & command::SavesInputs(i)) != 0;
    // The user may change exposed bytes before a trace runs or a gradient reads them, so those get a copy.
    if (operands[i]->value().bytes.is_exposed() &&
        (current_trace == nullptr ? is_saved : MayChangeBeforeTraceRuns(tensor))) {
      operands[i] = &View::Of(snapshots.emplace_back(Snapshot(tensor)));
    } else if (is_saved && IsWorthSavingApart(*operands[i])) {
      operands[i] = &View::Of(snapshots.emplace_back(tensor.Clone()));
    }
  }

  ObservedOp observed(op, operands, attributes, device, is_taped);
  Values values = current_trace != nullptr ? current_trace->Record(op, operands, attributes, device)
                                           : RunEagerly(op, operands, attributes, device);
  const Ref<TapeNode> node = is_taped ? NewTapeNode(op, operands, attributes) : Ref<TapeNode>();
  observed.Finish(values, node.get());
  Results results;
  for (Ref<Value>& value : values) {
    Ref<Slot> slot = node ? node->AddResult(value->dtype, value->layout, value.get()) : Ref<Slot>();
    results.push_back(NewTensor(std::move(value)));
    if (slot) View::Of(results.back()).variable->SetSlot(std::move(slot));
  }
  if (JoinsRegion(op, operands)) current_region->Add(op, operands, attributes, results, node.get());
  return results;
}

Location WhereOf(std::initializer_list<Operand> operands) {
  return operands.size() == 0 ? Location() : operands.begin()->where();
}

}  // namespace
}  // namespace internal

Tensor Apply(const command::OpDef& op, std::initializer_list<Operand> operands, const command::Attributes& attributes,
             std::optional<Device> device) {
  const CallSite site(internal::WhereOf(operands));
  return std::move(internal::Dispatch(op, operands, attributes, device)[0]);
}

Results ApplyAll(const command::OpDef& op, std::initializer_list<Operand> operands,
                 const command::Attributes& attributes) {
  const CallSite site(internal::WhereOf(operands));
  return internal::Dispatch(op, operands, attributes, std::nullopt);
}

Results ApplyAll(const command::OpDef& op, const OperandList& operands, const command::Attributes& attributes) {
  return internal::Dispatch(op, operands, attributes, std::nullopt);
}

}  // namespace nnc
