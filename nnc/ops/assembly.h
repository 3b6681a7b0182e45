// Making ranges, and joining, splitting and padding tensors.
//
//   std::vector<Tensor> qkv = Chunk(projected, 3, -1);
//   Tensor both = Cat({left, right}, 1);

#ifndef NNC_OPS_ASSEMBLY_H_
#define NNC_OPS_ASSEMBLY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc {

struct ArangeOptions {
  // By default i64 if all the arguments are integers, and otherwise f32.
  std::optional<DType> dtype;
  Device device = DefaultDevice();
};

// From `begin`, or 0, up to but without `end`.
Tensor Arange(Number end, ArangeOptions options = {}, Location where = Location::current());
Tensor Arange(Number begin, Number end, Number step = 1, ArangeOptions options = {},
              Location where = Location::current());

// Along an existing axis, and along a new one.
Tensor Cat(const std::vector<Tensor>& parts, int64_t axis = 0, Location where = Location::current());
Tensor Stack(const std::vector<Tensor>& parts, int64_t axis = 0, Location where = Location::current());

// These give views. The last may be smaller than the others, and Chunk may give fewer than `count`.
std::vector<Tensor> Split(const Operand& x, int64_t size, int64_t axis = 0);
std::vector<Tensor> SplitWithSizes(const Operand& x, const std::vector<int64_t>& sizes, int64_t axis = 0);
std::vector<Tensor> Chunk(const Operand& x, int64_t count, int64_t axis = 0);

// `padding` holds a pair (before, after) for the last axis, then one for the axis before it, and so on. Negative
// amounts crop.
Tensor Pad(const Operand& x, const std::vector<int64_t>& padding, Number value = 0);

}  // namespace nnc

#endif  // NNC_OPS_ASSEMBLY_H_
