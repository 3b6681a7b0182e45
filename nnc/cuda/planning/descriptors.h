// Library calls in the terms of cuBLASLt and cuDNN, as plain data that needs neither.

#ifndef NNC_CUDA_PLANNING_DESCRIPTORS_H_
#define NNC_CUDA_PLANNING_DESCRIPTORS_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "nnc/command/library_call.h"

namespace nnc::cuda {

// Column-major, as it is stored.
struct MatrixDescriptor {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t leading = 1;
  int64_t batch_stride = 0;
  bool transposed = false;
  // In bytes, of every line, given a buffer that starts at a multiple of kVectorBytes.
  int alignment = 1;

  auto operator<=>(const MatrixDescriptor&) const = default;
};

// d = op(a) op(b) + bias, with the bias along d's rows. A row-major matrix is its own column-major transpose, so this
// is the call's product transposed: `a` is the call's b, and `b` its a.
struct MatmulDescriptor {
  DType dtype = kFloat32;
  int64_t batch = 1;
  MatrixDescriptor a;
  MatrixDescriptor b;
  MatrixDescriptor d;
  bool has_bias = false;

  auto operator<=>(const MatmulDescriptor&) const = default;
};

// The one stride that steps through all batch axes, if there is one. cuBLASLt has no other kind of batch.
std::optional<int64_t> BatchStride(const Layout& matrices);

// Every matrix must have a BatchStride.
MatmulDescriptor DescribeMatmul(const command::LibraryCall& call);

struct TensorDescriptor {
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;

  auto operator<=>(const TensorDescriptor&) const = default;
};

// cuDNN names a convolution's tensors by their part in the forward pass, and infers the groups from their sizes.
struct ConvDescriptor {
  command::LibraryCall::Kind kind = command::LibraryCall::Kind::kConv;
  DType dtype = kFloat32;
  std::array<TensorDescriptor, 3> tensors;  // x, w and y.
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> dilation;

  auto operator<=>(const ConvDescriptor&) const = default;
};

// Which of the call's arrays are x, w and y.
std::array<const command::Array*, 3> ConvOperands(const command::LibraryCall& call);

// From the shapes alone, since the arrays are dense and channels-last.
ConvDescriptor DescribeConv(const command::LibraryCall& call);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_DESCRIPTORS_H_
