#include "nnc/dynamic/backends.h"

#include "absl/base/no_destructor.h"
#include "nnc/cpu/backend.h"
#include "nnc/runtime/reference_backend.h"

namespace nnc {

runtime::Backend& BackendOf(Device device) {
  if (device.kind == Device::Kind::kCpu) return cpu::GetBackend();
  if (device.kind != Device::Kind::kReference) Fail("there is no back end for " + ToString(device));
  static absl::NoDestructor<runtime::ReferenceBackend> reference;
  return *reference;
}

}  // namespace nnc
