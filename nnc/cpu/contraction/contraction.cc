#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

using command::LibraryCall;

std::vector<int64_t> Multiples(int64_t count, int64_t step) {
  std::vector<int64_t> multiples(count);
  for (int64_t i = 0; i < count; ++i) multiples[i] = i * step;
  return multiples;
}

void MultiplyPaced(const Microkernels& micro, const Operands& operands, Product product) {
  if (operands.upcoming == nullptr) return micro.multiply(product);
  const int64_t slice = micro.block_rows * (product.columns >= micro.block_columns ? 1 : 3);
  for (int64_t left = product.rows; left > 0; left -= product.rows) {
    product.rows = left < 2 * slice ? left : slice;
    operands.Pace(product.rows * product.columns * product.terms);
    micro.multiply(product);
    product.a_rows += product.rows;
    product.out_rows += product.rows;
  }
}

int64_t MultiplyAdds(const LibraryCall& call) {
  // Saturates, since it only decides what is worth threads or a method.
  const auto product = [](int64_t a, int64_t b) { return a > kMaxElements / b ? kMaxElements : a * b; };
  if (call.kind == LibraryCall::Kind::kMatmul) return product(call.out.layout.count(), call.a.shape().back());
  const ConvArrays conv(call);
  return product(conv.output.layout.count(), conv.weight.layout.count() / conv.weight.shape()[0]);
}

LibraryCall FoldBatches(LibraryCall matmul) {
  for (int axis = matmul.out.layout.rank() - 3; axis >= 0; --axis) {
    const int rows = matmul.out.layout.rank() - 2;
    const auto continues_rows = [&](const Layout& layout) {
      return layout.strides[axis] == layout.shape[rows] * layout.strides[rows] &&
             layout.strides[rows] >= layout.shape.back() && layout.strides.back() == 1;
    };
    const int64_t size = matmul.out.shape()[axis];
    if (size == 1 ||
        (matmul.b.layout.strides[axis] == 0 && continues_rows(matmul.a.layout) && continues_rows(matmul.out.layout))) {
      matmul.a.layout.shape[rows] *= size;
      matmul.out.layout.shape[rows] *= size;
      for (command::Array* array : {&matmul.a, &matmul.b, &matmul.out}) array->layout = array->layout.Select(axis, 0);
    }
  }
  return matmul;
}

int64_t BatchOffset(const Layout& matrices, int64_t matrix) {
  int64_t offset = 0;
  for (int axis = matrices.rank() - 3; axis >= 0; --axis) {
    offset += matrix % matrices.shape[axis] * matrices.strides[axis];
    matrix /= matrices.shape[axis];
  }
  return offset;
}

int64_t BatchCount(const Layout& matrices) {
  return matrices.count() / (matrices.shape[matrices.rank() - 2] * matrices.shape.back());
}

ConvArrays::ConvArrays(const LibraryCall& call) : input(call.a), weight(call.b), output(call.out) {
  if (call.kind == LibraryCall::Kind::kConv) return;
  output = call.a;
  input = call.kind == LibraryCall::Kind::kConvInputGradient ? call.out : call.b;
  if (call.kind == LibraryCall::Kind::kConvWeightGradient) weight = call.out;
}

}  // namespace nnc::cpu
