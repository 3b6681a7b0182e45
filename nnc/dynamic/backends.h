// The back end of each device.

#ifndef NNC_DYNAMIC_BACKENDS_H_
#define NNC_DYNAMIC_BACKENDS_H_

#include "nnc/core/device.h"
#include "nnc/runtime/backend.h"

namespace nnc {

// Lives as long as the process. Fails if the device cannot be used.
runtime::Backend& BackendOf(Device device);

}  // namespace nnc

#endif  // NNC_DYNAMIC_BACKENDS_H_
