#include "nnc/dynamic/backends.h"

#include "absl/base/no_destructor.h"
#include "nnc/cpu/backend.h"
#include "nnc/cuda/plugin.h"
#include "nnc/runtime/reference_backend.h"

namespace nnc {

runtime::Backend& BackendOf(Device device) {
  if (device.kind == Device::Kind::kCpu) return cpu::GetBackend();
  if (device.kind == Device::Kind::kCuda) return cuda::LoadPlugin().BackendFor(device.index);
  static absl::NoDestructor<runtime::ReferenceBackend> reference;
  return *reference;
}

}  // namespace nnc
