#include "nnc/dynamic/internal/value.h"

#include <utility>

#include "nnc/dynamic/internal/trace.h"

namespace nnc::internal {

Value::~Value() {
  if (state == State::kTraced) trace->Forget(symbol);
}

void Value::FailNotReady() const {
  if (state == State::kTraced) {
    Fail(
        "this tensor has no value until the compiled function or graph that computes it has run; return it, and use it "
        "afterwards");
  }
  if (state == State::kUnbound) Fail("this tensor has no memory yet; Rebind it first");
  Fail("this tensor never got a value: it was made in a compiled call that failed, or while building a graph");
}

Ref<Value> UnboundValue(DType dtype, Device device, const Layout& layout) {
  auto value = Ref<Value>::Make();
  value->dtype = dtype;
  value->device = device;
  value->layout = layout;
  return value;
}

Ref<Value> AllocateValue(DType dtype, Device device, const Layout& layout) {
  Ref<Value> value = UnboundValue(dtype, device, layout);
  value->bytes = Bytes(BackendOf(device), value->byte_count());
  value->state = Value::State::kReady;
  return value;
}

void Cell::Advance(Ref<Value> next) {
  next->layout = value->layout;
  next->release_hooks = value->release_hooks;
  value = std::move(next);
}

void Cell::PrepareToWrite() {
  value->CheckReady();
  if (!value->is_shared()) {
    value->stamp = {};
    return;
  }
  Ref<Value> next = UnboundValue(value->dtype, value->device, value->layout);
  next->bytes = value->bytes.Duplicate(value->device);
  next->state = Value::State::kReady;
  if (keeps_address) std::swap(next->bytes, value->bytes);
  keeps_address = true;
  Advance(std::move(next));
}

}  // namespace nnc::internal
