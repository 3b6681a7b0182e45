#include "nnc/cuda/planning/descriptors.h"

#include <numeric>

#include "nnc/cuda/codegen/schedule.h"

namespace nnc::cuda {
namespace {

using command::Array;
using command::LibraryCall;

// The operand whose op() is the transpose of the array's matrices. The stride of an axis of size 1 means nothing.
MatrixDescriptor DescribeTranspose(const Array& array) {
  const Layout& layout = array.layout;
  const int row = layout.rank() - 2;
  const int column = row + 1;
  const bool is_row_major = (layout.shape[column] == 1 || layout.strides[column] == 1) &&
                            (layout.shape[row] == 1 || layout.strides[row] >= layout.shape[column]);
  const int along = is_row_major ? column : row;
  const int across = is_row_major ? row : column;
  MatrixDescriptor matrix{.rows = layout.shape[along],
                          .columns = layout.shape[across],
                          .leading = layout.shape[across] == 1 ? layout.shape[along] : layout.strides[across],
                          .batch_stride = BatchStride(layout).value(),
                          .transposed = !is_row_major};
  const int64_t common = std::gcd(layout.offset, std::gcd(matrix.leading, matrix.batch_stride));
  matrix.alignment = static_cast<int>(std::gcd(common * SizeOf(array.dtype), int64_t{kVectorBytes}));
  return matrix;
}

}  // namespace

std::optional<int64_t> BatchStride(const Layout& matrices) {
  int64_t stride = 0;
  int64_t count = 1;
  for (int axis = matrices.rank() - 3; axis >= 0; --axis) {
    if (matrices.shape[axis] == 1) continue;
    if (count == 1) stride = matrices.strides[axis];
    if (matrices.strides[axis] != stride * count) return std::nullopt;
    count *= matrices.shape[axis];
  }
  return stride;
}

MatmulDescriptor DescribeMatmul(const LibraryCall& call) {
  const MatrixDescriptor d = DescribeTranspose(call.out);
  NNC_CHECK(!d.transposed);
  return {.dtype = call.out.dtype,
          .batch = call.out.layout.count() / (d.rows * d.columns),
          .a = DescribeTranspose(call.b),
          .b = DescribeTranspose(call.a),
          .d = d,
          .has_bias = call.bias.has_value()};
}

std::array<const Array*, 3> ConvOperands(const LibraryCall& call) {
  if (call.kind == LibraryCall::Kind::kConvInputGradient) return {&call.out, &call.b, &call.a};
  if (call.kind == LibraryCall::Kind::kConvWeightGradient) return {&call.b, &call.out, &call.a};
  return {&call.a, &call.b, &call.out};
}

ConvDescriptor DescribeConv(const LibraryCall& call) {
  const command::ConvGeometry& geometry = call.geometry;
  ConvDescriptor descriptor{call.kind, call.out.dtype, {}, geometry.stride, geometry.padding, geometry.dilation};
  for (int i = 0; const Array* array : ConvOperands(call)) {
    const Dims& s = array->shape();
    descriptor.tensors[i++] = {{s[0], s[1], s[2], s[3]}, {s[2] * s[3] * s[1], 1, s[3] * s[1], s[1]}};
  }
  return descriptor;
}

}  // namespace nnc::cuda
