#include "nnc/cuda/devices.h"

#include "nnc/core/provenance.h"
#include "nnc/cuda/plugin.h"

namespace nnc::cuda {

int DeviceCount() {
  try {
    return LoadPlugin().DeviceCount();
  } catch (const Error&) {
    return 0;
  }
}

void Wait(Device device, Location where) {
  const CallSite site(where);
  if (!device.is_host()) LoadPlugin().BackendFor(device.index).Wait();
}

}  // namespace nnc::cuda
