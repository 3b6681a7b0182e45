#include "nnc/cuda/emulator/libraries.h"

#include <array>
#include <bit>
#include <vector>

#include "nnc/cuda/planning/descriptors.h"

namespace nnc::cuda {
namespace {

using command::LibraryCall;

class Elements {
 public:
  Elements(const command::Array& array, const RunState& state, int alignment)
      : dtype_(array.dtype), first_(static_cast<std::byte*>(state.AddressOf(array))) {
    NNC_CHECK(std::bit_cast<uintptr_t>(first_) % alignment == 0);
  }

  double operator[](int64_t i) const { return Number::Load(dtype_, first_ + i * SizeOf(dtype_)).AsDouble(); }
  void Set(int64_t i, double value) const { Number(value).To(dtype_).Store(first_ + i * SizeOf(dtype_)); }

 private:
  DType dtype_;
  std::byte* first_;
};

// Of an element of op(matrix).
int64_t Position(const MatrixDescriptor& matrix, int64_t batch, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  NNC_CHECK(row < matrix.rows && column < matrix.columns && matrix.rows <= matrix.leading);
  return batch * matrix.batch_stride + column * matrix.leading + row;
}

void EmulateMatmul(const LibraryCall& call, const RunState& state) {
  const MatmulDescriptor matmul = DescribeMatmul(call);
  const Elements a(call.b, state, matmul.a.alignment);
  const Elements b(call.a, state, matmul.b.alignment);
  const Elements d(call.out, state, matmul.d.alignment);
  const int64_t depth = matmul.a.transposed ? matmul.a.rows : matmul.a.columns;
  for (int64_t batch = 0; batch < matmul.batch; ++batch) {
    for (int64_t i = 0; i < matmul.d.rows * matmul.d.columns; ++i) {
      const auto [column, row] = std::div(i, matmul.d.rows);
      double sum = matmul.has_bias ? Elements(*call.bias, state, kVectorBytes)[row] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += a[Position(matmul.a, batch, row, k)] * b[Position(matmul.b, batch, k, column)];
      }
      d.Set(Position(matmul.d, batch, row, column), sum);
    }
  }
}

using Index = std::array<int64_t, 4>;

int64_t Count(const TensorDescriptor& tensor) { return tensor.sizes[0] * tensor.strides[0]; }

int64_t Position(const TensorDescriptor& tensor, const Index& index) {
  int64_t position = 0;
  for (int axis = 0; axis < 4; ++axis) position += index[axis] * tensor.strides[axis];
  return position;
}

// Each of the three convolutions adds the product of two of x, w and y to the third.
void EmulateConv(const LibraryCall& call, const RunState& state) {
  const ConvDescriptor conv = DescribeConv(call);
  const auto& [x, w, y] = conv.tensors;
  const int result = conv.kind == LibraryCall::Kind::kConv ? 2 : conv.kind == LibraryCall::Kind::kConvWeightGradient;
  std::vector<Elements> operands;
  for (const command::Array* array : ConvOperands(call)) operands.emplace_back(*array, state, kVectorBytes);
  std::vector<double> sums(Count(conv.tensors[result]));
  const int64_t outputs_per_group = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
  for (int64_t at_y = 0; at_y < Count(y); ++at_y) {
    Index out;
    for (int axis = 0; axis < 4; ++axis) out[axis] = at_y / y.strides[axis] % y.sizes[axis];
    for (int64_t tap = 0; tap < w.strides[0]; ++tap) {
      const Index weight = {out[1], tap % w.sizes[1], tap / w.strides[2], tap / w.strides[3] % w.sizes[3]};
      Index in = {out[0], out[1] / outputs_per_group * w.sizes[1] + weight[1]};
      for (const int i : {0, 1})
        in[2 + i] = out[2 + i] * conv.stride[i] + weight[2 + i] * conv.dilation[i] - conv.padding[i];
      if (in[2] < 0 || in[2] >= x.sizes[2] || in[3] < 0 || in[3] >= x.sizes[3]) continue;
      const std::array at = {Position(x, in), Position(w, weight), at_y};
      sums[at[result]] +=
          operands[(result + 1) % 3][at[(result + 1) % 3]] * operands[(result + 2) % 3][at[(result + 2) % 3]];
    }
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) operands[result].Set(i, sums[i]);
}

}  // namespace

void EmulateCall(const LibraryCall& call, const RunState& state) {
  return call.kind == LibraryCall::Kind::kMatmul ? EmulateMatmul(call, state) : EmulateConv(call, state);
}

}  // namespace nnc::cuda
