// A strided view of one of a plan's buffers.

#ifndef NNC_COMMAND_ARRAY_H_
#define NNC_COMMAND_ARRAY_H_

#include "nnc/core/dtype.h"
#include "nnc/core/layout.h"

namespace nnc::command {

struct Array {
  const Dims& shape() const { return layout.shape; }
  // The same buffer, seen another way.
  Array View(const Layout& other) const { return {buffer, dtype, other}; }

  friend bool operator==(const Array&, const Array&) = default;

  int buffer = -1;
  DType dtype = kFloat32;
  Layout layout;
};

}  // namespace nnc::command

#endif  // NNC_COMMAND_ARRAY_H_
