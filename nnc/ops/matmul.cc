#include "nnc/ops/matmul.h"

#include <utility>

#include "nnc/ops/arithmetic.h"
#include "nnc/ops/definition.h"

namespace nnc {
namespace {

using internal::Reject;

Layout Oriented(Layout layout, int64_t transposed) {
  if (transposed != 0) {
    const int last = layout.rank() - 1;
    std::swap(layout.shape[last - 1], layout.shape[last]);
    std::swap(layout.strides[last - 1], layout.strides[last]);
  }
  return layout;
}

void InferMatmul(Inference& inference) {
  internal::RequireOneDType(inference);
  if (inference.operand(0).dtype == kBool) Fail("not defined for bools");
  Dims shape = Oriented(inference.operand(0).layout, inference.attributes()[0]).shape;
  const Dims b = Oriented(inference.operand(1).layout, inference.attributes()[1]).shape;
  const int64_t inner = b[b.size() - 2];
  if (shape.back() != inner) Fail(absl::StrCat("inner dimensions differ, ", shape.back(), " vs ", inner));
  if (inference.operand_count() == 3 && inference.operand(2).shape() != Dims{b.back()}) {
    Fail(absl::StrCat("the bias must have shape [", b.back(), "]"));
  }
  shape.back() = b.back();
  inference.AddResult(inference.operand(0).dtype, Layout::Contiguous(shape));
}

void LowerMatmul(Lowering& l) {
  const auto factor = [&](int i) {
    const Array array = l.InputArray(i);
    return array.View(Oriented(array.layout, l.attributes()[i]));
  };
  command::LibraryCall call{
      .a = factor(0), .b = factor(1), .out = {-1, l.result_type(0).dtype, l.result_type(0).layout}};
  if (l.input_count() == 3) call.bias = l.InputArray(2);
  l.SetResult(0, l.Contract(call));
}

void MatmulGradient(GradientContext& g);

// (a, b, bias?), with equal batch axes.
constexpr OpDef kMatmul = {
    .name = "matmul",
    .infer = InferMatmul,
    .lower = LowerMatmul,
    .gradient = MatmulGradient,
    .saves = SavesInputs(0, 1),
    .attribute_names = "transpose_a transpose_b",
};
NNC_REGISTER_OP(kMatmul);

struct Factor {
  Factor Transposed() const { return {matrix, !transposed}; }

  const Tensor& matrix;
  bool transposed = false;
};

Tensor Product(Factor a, Factor b) {
  return Apply(kMatmul, {a.matrix, b.matrix}, {static_cast<int64_t>(a.transposed), static_cast<int64_t>(b.transposed)});
}

// The gradient of `factor` is the product of a and b. It is made to lie in memory as the factor does.
Tensor GradientFor(Factor factor, Factor a, Factor b) {
  const Layout& layout = factor.matrix.layout();
  const int last = layout.rank() - 1;
  const bool column_major = layout.strides[last - 1] == 1 && layout.strides[last] > 1;
  const Tensor product = factor.transposed == column_major ? Product(a, b) : Product(b.Transposed(), a.Transposed());
  return column_major ? product.Transpose() : product;
}

void MatmulGradient(GradientContext& g) {
  const Factor a = {g.input(0), g.attributes[0] != 0};
  const Factor b = {g.input(1), g.attributes[1] != 0};
  if (g.needs(0)) g.Set(0, GradientFor(a, {g.upstream()}, b.Transposed()));
  if (g.needs(1)) g.Set(1, GradientFor(b, a.Transposed(), {g.upstream()}));
  g.Set(2, g.upstream());
}

Dims WithoutLast(Dims shape, int count) {
  for (int i = 0; i < count; ++i) shape.erase(shape.size() - 1);
  return shape;
}

// x [..., K] by a matrix, as one product over all the rows of x.
Tensor RowsByMatrix(const Tensor& x, Factor b, const Tensor& bias = {}) {
  const auto multiply = [&](const Tensor& rows) {
    return bias.defined() ? Apply(kMatmul, {rows, b.matrix, bias}, {0, static_cast<int64_t>(b.transposed)})
                          : Product({rows}, b);
  };
  if (x.rank() == 2) return multiply(x);
  Dims shape = WithoutLast(x.shape(), 1);
  const Tensor product = multiply(x.Reshape({ElementCount(shape), x.shape().back()}));
  shape.push_back(product.shape()[1]);
  return product.View(shape);
}

Tensor WithBatch(const Tensor& x, Dims batch) {
  batch.push_back(x.size(-2));
  batch.push_back(x.size(-1));
  return batch == x.shape() ? x : x.Expand(batch);
}

Dims CommonBatch(const Tensor& a, const Tensor& b) {
  try {
    return BroadcastShapes(WithoutLast(a.shape(), 2), WithoutLast(b.shape(), 2));
  } catch (const Error&) {
    Reject(kMatmul.name, "the batch axes of ", ToString(a.shape()), " and ", ToString(b.shape()), " do not broadcast");
  }
}

[[noreturn]] void RejectShapes(std::string_view op, std::string_view expected, const Tensor& a, const Tensor& b) {
  Reject(op, "expected ", expected, ", not ", ToString(a.shape()), " and ", ToString(b.shape()));
}

}  // namespace

Tensor Matmul(const Operand& a, const Operand& b) {
  const CallSite site(a.where());
  if (a.rank() == 0 || b.rank() == 0) RejectShapes(kMatmul.name, "operands with axes", a, b);
  if (b.rank() == 1) return Matmul(a, b.Unsqueeze(1)).Squeeze(-1);
  if (b.rank() == 2) return RowsByMatrix(a, {b});
  if (a.rank() == 1) return Matmul(a.Unsqueeze(0), b).Squeeze(-2);
  const Dims batch = CommonBatch(a, b);
  return Product({WithBatch(a, batch)}, {WithBatch(b, batch)});
}

Tensor Bmm(const Operand& a, const Operand& b) {
  const CallSite site(a.where());
  if (a.rank() != 3 || b.rank() != 3 || a.size(0) != b.size(0)) RejectShapes("bmm", "[B, M, K] and [B, K, N]", a, b);
  return Product({a}, {b});
}

Tensor Addmm(const Operand& addend, const Operand& a, const Operand& b, AddmmOptions options) {
  const CallSite site(addend.where());
  if (a.rank() != 2 || b.rank() != 2) RejectShapes("addmm", "two matrices", a, b);
  const Tensor product = Product({a}, {b});
  const Tensor expanded = addend.Expand(product.shape());
  return options.beta.AsDouble() == 0 ? product * options.alpha
                                      : WeightedSum(options.alpha, product, options.beta, expanded);
}

Tensor functional::Linear(const Operand& x, const Operand& weight, const Tensor& bias) {
  const CallSite site(x.where());
  if (x.rank() == 0 || weight.rank() != 2 || x.shape().back() != weight.shape()[1]) {
    RejectShapes("linear", "an input [..., in] and a weight [out, in]", x, weight);
  }
  return RowsByMatrix(x, {.matrix = weight, .transposed = true}, bias);
}

}  // namespace nnc
