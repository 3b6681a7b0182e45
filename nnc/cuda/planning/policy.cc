#include "nnc/cuda/planning/policy.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace nnc::cuda {

bool SuitsLibrary(const command::LibraryCall& call, int architecture) {
  const DType dtype = call.out.dtype;
  if (!IsFloat(dtype) || (dtype == kBFloat16 && architecture < 80)) return false;
  if (call.kind != command::LibraryCall::Kind::kMatmul) return true;
  // A library's kernel for a small product takes longer than a generated one, which also fuses with its neighbours.
  constexpr int64_t kMaxSmallProducts = 1 << 20;
  if (call.out.layout.count() <= kMaxSmallProducts / call.a.shape().back()) return false;
  // cuBLASLt counts rows, columns and batches in 32 bits.
  const auto fits = [](const command::Array& array) {
    const Dims& shape = array.shape();
    const int64_t rows = shape[shape.size() - 2];
    return std::max({rows, shape.back(), ElementCount(shape) / rows / shape.back()}) <=
           std::numeric_limits<int32_t>::max();
  };
  return fits(call.a) && fits(call.b);
}

}  // namespace nnc::cuda
