// A tensor's handle, its memory, and copies to and from the host.

#include "nnc/dynamic/tensor.h"

#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/internal/dispatch.h"
#include "nnc/dynamic/internal/trace.h"

namespace nnc {
namespace {

using internal::Ref;
using internal::Value;

// Never lowered: it stands on the tape for a copy between devices.
constexpr command::OpDef kTransfer = {
    .name = "transfer",
    .gradient =
        [](GradientContext& g) {
          g.Set(0, g.upstream().To(
                       Device{static_cast<Device::Kind>(g.attributes[0]), static_cast<uint8_t>(g.attributes[1])}));
        },
    .attribute_names = "from_kind from_index",
};

void CheckByteCount(size_t bytes, const Layout& layout, DType dtype) {
  if (bytes != layout.count() * SizeOf(dtype)) {
    Fail(absl::StrCat(ToString(dtype, layout.shape), " has ", layout.count(), " elements, but the data has ",
                      static_cast<double>(bytes) / SizeOf(dtype)));
  }
}

void Lend(Value& value, void* memory, size_t bytes) {
  CheckByteCount(bytes, value.layout, value.dtype);
  if (reinterpret_cast<uintptr_t>(memory) % SizeOf(value.dtype) != 0) {
    Fail(absl::StrCat("borrowed memory must be aligned for ", Name(value.dtype)));
  }
  value.bytes = internal::Bytes::Borrowed(memory, bytes);
  value.state = Value::State::kReady;
  if (internal::current_trace != nullptr) internal::current_trace->NoteBorrowed(value);
}

}  // namespace

Tensor::Tensor(const Tensor& other) : view_(other.view_) {
  if (view_ != nullptr) view_->Retain();
}

void Tensor::Release() { view_->Release(); }

Operand::Operand(Number number, Location where) : Operand(internal::View::Wrap(number, /*varies=*/false), where) {}

Tensor Varying(Number number) { return internal::View::Wrap(number, /*varies=*/true); }

DType Tensor::dtype() const { return internal::View::Of(*this).type.dtype; }
Device Tensor::device() const { return internal::View::VariableOf(*this).cell->value->device; }
const Layout& Tensor::layout() const { return internal::View::Of(*this).type.layout; }
bool Tensor::is_number() const { return internal::View::Of(*this).type.is_number; }

Number Tensor::number() const {
  if (!is_number()) Fail(absl::StrCat("expected a number, not a tensor (", ToString(dtype(), shape()), ")"));
  return view_->number;
}

int64_t Tensor::size(int64_t axis, Location where) const {
  const CallSite site(where);
  if (rank() == 0) Fail("size: a tensor of rank 0 has no axes");
  return shape()[NormalizeAxis(axis, rank())];
}

bool Tensor::SharesVariableWith(const Tensor& other) const {
  return &internal::View::VariableOf(*this) == &internal::View::VariableOf(other);
}

std::string_view Tensor::name() const {
  const auto& name = internal::View::VariableOf(*this).name;
  return name ? std::string_view(*name) : std::string_view();
}

Tensor Tensor::SetName(std::string name) const {
  internal::Variable& variable = internal::View::VariableOf(*this);
  variable.name = std::make_shared<const std::string>(std::move(name));
  if (variable.slot() != nullptr) variable.slot()->name = variable.name;
  const Value& value = *variable.cell->value;
  if (value.state == Value::State::kTraced) value.trace->graph().values[value.symbol].name = variable.name;
  return *this;
}

void Tensor::Read(DType dtype, void* to, int64_t count, Location where) const {
  const CallSite site(where);
  internal::View::VariableOf(*this).cell->value->CheckReady();
  if (count != this->count()) Fail(absl::StrCat("item: expected one element, not ", ToString(this->dtype(), shape())));
  runtime::Backend& backend = BackendOf(device());
  if (count == 1) {
    std::array<std::byte, sizeof(double)> element{};
    backend.Copy(element.data(), view_->address(), SizeOf(this->dtype()));
    return Number::Load(this->dtype(), element.data()).To(dtype).Store(to);
  }
  const internal::SuspendTrace suspend;
  const NoGrad no_grad;
  const Tensor packed = Contiguous().To(dtype);
  backend.Copy(to, packed.view_->address(), count * SizeOf(dtype));
}

void* Tensor::Address(DType dtype, bool writable, Location where) const {
  const CallSite site(where);
  internal::Cell& cell = *internal::View::VariableOf(*this).cell;
  cell.value->CheckReady();
  if (dtype != this->dtype()) Fail(absl::StrCat("data: the elements are ", Name(this->dtype()), ", not ", Name(dtype)));
  if (writable) {
    cell.PrepareToWrite();
    cell.value->bytes.Expose();
  }
  return view_->address();
}

void Tensor::RebindBytes(void* memory, DType dtype, int64_t count, Location where) const {
  const CallSite site(where);
  internal::Variable& variable = internal::View::VariableOf(*this);
  const Value& old = *variable.cell->value;
  if (old.state == Value::State::kTraced) old.CheckReady();
  if (dtype != old.dtype) Fail(absl::StrCat("rebind: the elements are ", Name(old.dtype), ", not ", Name(dtype)));
  Ref<Value> value = internal::UnboundValue(dtype, old.device, old.layout);
  Lend(*value, memory, count * SizeOf(dtype));
  variable.cell->Advance(std::move(value));
  variable.SetSlot({});
}

void Tensor::OnRelease(std::function<void()> hook) const {
  std::shared_ptr<void>& hooks = internal::View::VariableOf(*this).cell->value->release_hooks;
  hooks = std::shared_ptr<void>(nullptr, [hook = std::move(hook), earlier = hooks](void* /*nothing*/) { hook(); });
}

Tensor Tensor::Clone(Location where) const { return CopyAs({*this, where}, dtype(), layout().order()); }

Tensor Tensor::Contiguous(MemoryFormat format, Location where) const {
  const CallSite site(where);
  Layout wanted = format == MemoryFormat::kContiguous ? Layout::Contiguous(shape()) : Layout::ChannelsLast(shape());
  wanted.offset = layout().offset;
  return SameElements(layout(), wanted) ? *this : CopyAs(*this, dtype(), wanted.order());
}

Tensor Tensor::To(DType dtype, Location where) const {
  return dtype == this->dtype() ? *this : CopyAs({*this, where}, dtype, layout().order());
}

Tensor Tensor::To(Device device, Location where) const {
  const CallSite site(where);
  const Device from = this->device();
  if (device == from) return *this;
  if (view_->value().state == Value::State::kTraced ||
      (internal::current_trace != nullptr && !internal::current_trace->runs_once())) {
    Fail(absl::StrCat("to: a compiled function or graph runs on one device; move the tensor from ", ToString(from),
                      " to ", ToString(device), " outside it"));
  }
  view_->value().CheckReady();
  const Tensor source = layout().is_dense() ? *this : internal::Snapshot(*this);
  Ref<Value> value = internal::AllocateValue(dtype(), device, Layout::Dense(shape(), source.layout().order()));
  BackendOf(device.is_host() ? from : device).Copy(value->bytes.data(), source.view_->address(), value->byte_count());

  Tensor result = internal::NewTensor(std::move(value));
  const std::array<const internal::View*, 1> operands = {source.view_};
  if (internal::NeedsTape(operands)) {
    const auto node = internal::NewTapeNode(kTransfer, operands, {static_cast<int64_t>(from.kind), from.index});
    result.view_->variable->SetSlot(node->AddResult(dtype(), result.layout(), nullptr));
  }
  return result;
}

Tensor FromBytes(std::span<const std::byte> bytes, const Dims& shape, TensorOptions options, Location where) {
  const CallSite site(where);
  const Layout layout = Layout::Contiguous(shape);
  CheckByteCount(bytes.size(), layout, options.dtype);
  if (options.dtype == kBool && std::ranges::any_of(bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
    Fail("a bool must be stored as 0 or 1");
  }
  Ref<Value> value = internal::AllocateValue(options.dtype, options.device, layout);
  BackendOf(options.device).Copy(value->bytes.data(), bytes.data(), bytes.size());
  return internal::NewTensor(std::move(value));
}

Tensor FromValues(std::initializer_list<Number> values) { return FromValues(values, {std::ssize(values)}); }

Tensor FromValues(std::initializer_list<Number> values, const Dims& shape, TensorOptions options, Location where) {
  const CallSite site(where);
  PooledVector<std::byte> bytes(values.size() * SizeOf(options.dtype));
  std::byte* next = bytes.data();
  for (const Number value : values) {
    internal::CheckFits(value, options.dtype);
    value.To(options.dtype).Store(next);
    next += SizeOf(options.dtype);
  }
  return FromBytes(bytes, shape, options);
}

Tensor Unbound(const Dims& shape, TensorOptions options, Location where) {
  const CallSite site(where);
  return internal::NewTensor(internal::UnboundValue(options.dtype, options.device, Layout::Contiguous(shape)));
}

Tensor BorrowBytes(std::span<std::byte> bytes, const Dims& shape, TensorOptions options, Location where) {
  const CallSite site(where);
  Tensor tensor = Unbound(shape, options);
  Lend(internal::View::Of(tensor).value(), bytes.data(), bytes.size());
  return tensor;
}

}  // namespace nnc
