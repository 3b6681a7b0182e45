// A tensor that its maker fills, from a file or with a plan's result.

#ifndef NNC_DYNAMIC_UNINITIALIZED_H_
#define NNC_DYNAMIC_UNINITIALIZED_H_

#include <cstddef>
#include <span>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// Unlike mutable_data, it does not make nnc assume that the bytes may change later, so they must not once the tensor
// is in use.
struct Uninitialized {
  // The layout is dense.
  Uninitialized(const Layout& layout, TensorOptions options);

  Tensor tensor;
  std::span<std::byte> bytes;  // On the tensor's device.
};

}  // namespace nnc

#endif  // NNC_DYNAMIC_UNINITIALIZED_H_
