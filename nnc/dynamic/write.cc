// Writes into a variable. One that covers it makes a new value outright; any other makes a new version of the old one.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/command/lowering.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/internal/dispatch.h"
#include "nnc/dynamic/internal/observation.h"
#include "nnc/dynamic/internal/trace.h"
#include "nnc/dynamic/internal/view_gradient.h"
#include "nnc/dynamic/observer.h"

namespace nnc {
namespace internal {
namespace {

using command::Lowering;
using command::OpDef;

// The rules of the two ops below take and give gradients of the whole variable, not of the region.
constexpr OpDef kWrite = {
    .name = "write",
    .infer = [](command::Inference& /*in*/) {},
    .lower = [](Lowering& l) { l.Overwrite(l.InputArray(0), l.Input(1)); },
    .gradient =
        [](GradientContext& g) {
          Tensor gradient = Exclusive(std::move(g.upstreams[0]), *g.result_layouts[0]);
          const Tensor region = WithLayout(gradient, g.input_type(0).layout);
          if (g.needs(1)) g.Set(1, g.needs(0) ? region.Clone() : region);
          if (g.needs(0)) region.Fill(0);
          g.Set(0, std::move(gradient));
        },
    .updates_first_operand = true,
};
NNC_REGISTER_OP(kWrite);

void LowerAddInto(Lowering& l) {
  const command::Array target = l.InputArray(0);
  if (!target.layout.may_overlap()) {
    l.Overwrite(target, target + l.Input(1));
    return;
  }
  Dims axes;
  for (int axis = 0; axis < target.layout.rank(); ++axis) axes.push_back(axis);
  l.ScatterAdd(target, 0, l.Input(1), axes);
}

constexpr OpDef kAddInto = {
    .name = "add_into",
    .infer = [](command::Inference& /*in*/) {},
    .lower = LowerAddInto,
    .gradient =
        [](GradientContext& g) {
          if (g.needs(1)) g.Set(1, ViewOfGradient(g.upstream(), *g.result_layouts[0], g.input_type(0).layout));
          g.Set(0, g.upstream());
        },
    .updates_first_operand = true,
};
NNC_REGISTER_OP(kAddInto);

bool SharesMemory(const View& a, const View& b) {
  const auto bytes = [](const View& view) { return view.type.layout.span() * SizeOf(view.type.dtype); };
  a.value().CheckReady();
  b.value().CheckReady();
  return &a.value() == &b.value() ? Overlap(a.address(), bytes(a), b.address(), bytes(b))
                                  : Overlap(a.value().bytes.data(), a.value().bytes.size(), b.address(), bytes(b));
}

// Applies an op whose result is the target variable's next value, which lies like `result`.
void ApplyInto(const Tensor& target, const OpDef& op, Views operands, const command::Attributes& attributes,
               const Layout& result) {
  Variable& variable = View::VariableOf(target);
  const bool is_taped = NeedsTape(operands);
  ObservedOp observed(op, operands, attributes, target.device(), is_taped, &variable);
  if (current_trace != nullptr) {
    current_trace->Write(variable, std::move(current_trace->Record(op, operands, attributes, target.device())[0]));
  } else {
    variable.cell->PrepareToWrite();
    RunEagerlyInto(op, operands, attributes, target.device(), variable.cell->value->bytes.data());
  }
  const Ref<TapeNode> node = is_taped ? NewTapeNode(op, operands, attributes) : Ref<TapeNode>();
  observed.Finish({&variable.cell->value, 1}, node.get());
  if (!GradEnabled()) return;
  Ref<Slot> slot = node ? node->AddResult(target.dtype(), result, nullptr) : Ref<Slot>();
  if (current_trace != nullptr && slot.get() != variable.slot()) current_trace->KeepHistory(variable);
  variable.SetSlot(std::move(slot));
}

void Update(const OpDef& op, const Tensor& target, const Tensor& source) {
  const View& view = View::Of(target);
  const std::array<const View*, 2> operands = {&view, &View::Of(source)};
  // A trace holds its inputs itself, so there only a placeholder tells whether the tape does.
  if (view.value().is_shared() && (current_trace == nullptr || view.value().state == Value::State::kTraced)) {
    view.variable->cell->saves_parts = true;
  }
  ApplyInto(target, op, operands, {}, Layout(view.slot() != nullptr ? view.slot()->layout : view.value().layout));
}

void Replace(const Tensor& target, const Tensor& source) {
  const std::array<const View*, 1> operands = {&View::Of(source)};
  const Dims dims = source.is_number() ? target.shape() : target.layout().order();
  ApplyInto(target, source.is_number() ? kFull : kCopy, operands, DTypeAnd(target.dtype(), dims), target.layout());
}

// Inside a trace, a temporary that lies like the target can simply become its value, with no copy to record and fuse.
bool TryAdopt(const Tensor& target, const Operand& source) {
  if (current_trace == nullptr || !source.is_temporary() || source.is_number()) return false;
  const View& view = View::Of(source);
  Value& value = view.value();
  const std::array<const View*, 2> operands = {&View::Of(target), &view};
  if (value.state != Value::State::kTraced || value.trace != current_trace || !view.is_only_handle() ||
      value.release_hooks || NeedsTape(operands) || value.dtype != target.dtype() || value.device != target.device() ||
      value.layout.count() != target.count() || !SameElements(view.type.layout, target.layout())) {
    return false;
  }
  current_trace->Write(View::VariableOf(target), view.variable->cell->value);
  view.variable->cell->keeps_address = false;
  return true;
}

// The source with the target's shape and device, where the write cannot change it.
Tensor Prepare(const Tensor& target, Tensor source) {
  if (source.is_number()) {
    CheckFits(source.number(), target.dtype());
    return source;
  }
  while (source.rank() > target.rank() && source.shape()[0] == 1) source = source.Select(0, 0);
  source = source.To(target.device());
  if (MayChangeBeforeTraceRuns(source) ||
      (current_trace == nullptr && SharesMemory(View::Of(target), View::Of(source)))) {
    source = Snapshot(source);
  }
  if (source.shape() == target.shape()) return source;
  try {
    return source.Expand(target.shape());
  } catch (const Error&) {
    Fail(absl::StrCat("write: cannot copy ", ToString(source.dtype(), source.shape()), " into ",
                      ToString(target.dtype(), target.shape())));
  }
}

}  // namespace

void AddInto(const Tensor& target, const Tensor& source) {
  const Tensor term = Prepare(target, source);
  if (target.count() > 0) Update(kAddInto, target, term);
}

}  // namespace internal

void ApplyInPlace(const command::OpDef& op, const Tensor& target, const Tensor& source) {
  internal::Update(op, target, source);
}

bool TryApplyInPlace(const command::OpDef& op, const Tensor& target, const Tensor& x) {
  using internal::View;
  const std::array<const View*, 2> operands = {&View::Of(target), &View::Of(x)};
  if (internal::current_trace != nullptr || internal::NeedsTape(operands) || !IsFloat(target.dtype())) return false;
  const Layout& layout = target.layout();
  if (layout.count() == 0 || layout.count() != View::VariableOf(target).cell->value->layout.count() ||
      !layout.is_dense())
    return false;
  if (!x.is_number()) {
    const auto fits = [](int64_t size, int64_t whole) { return size == 1 || size == whole; };
    if (x.dtype() != target.dtype() || x.device() != target.device() || x.rank() > layout.rank() ||
        !std::equal(x.shape().begin(), x.shape().end(), layout.shape.end() - x.rank(), fits) ||
        internal::SharesMemory(*operands[0], *operands[1])) {
      return false;
    }
  }
  internal::ApplyInto(target, op, operands, {}, layout);
  return true;
}

const Tensor& Tensor::CopyFrom(const Operand& source) const {
  const CallSite site(source.where());
  const internal::Value& value = *internal::View::VariableOf(*this).cell->value;
  if (layout().may_overlap()) {
    Fail(absl::StrCat("write: elements of the target overlap in memory (shape ", ToString(shape()), ", strides ",
                      ToString(layout().strides), "); Clone it first"));
  }
  const bool covers = count() == value.layout.count();
  if (covers && internal::TryAdopt(*this, source)) return *this;
  const Tensor prepared = internal::Prepare(*this, source);
  if (count() == 0) return *this;
  if (covers) {
    internal::Replace(*this, prepared);
  } else {
    internal::Update(internal::kWrite, *this, prepared);
  }
  return *this;
}

const Tensor& Tensor::Fill(Number value, Location where) const { return CopyFrom({value, where}); }

}  // namespace nnc
