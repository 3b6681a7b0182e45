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

PinnedMemory::PinnedMemory(size_t bytes, Device gpu, Location where) : size_(bytes) {
  const CallSite site(where);
  if (gpu.is_host()) Fail("pinned memory needs a GPU, not " + ToString(gpu));
  if (bytes > 0) block_ = LoadPlugin().AllocatePinned(gpu.index, bytes);
}

}  // namespace nnc::cuda
