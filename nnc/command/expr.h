// The language in which ops are lowered: element-wise formulas over arrays, with NumPy's broadcasting. A formula
// computes nothing; Lowering turns it into a kernel.
//
// Operands are promoted to one dtype, and 16-bit floats to f32. Numbers are weak: they take on the dtype of the other
// operand, and arithmetic between numbers stays in f64 or i64. Nothing is contracted; write Fma where you want one.

#ifndef NNC_COMMAND_EXPR_H_
#define NNC_COMMAND_EXPR_H_

#include <array>
#include <concepts>
#include <memory>
#include <type_traits>

#include "nnc/command/array.h"
#include "nnc/core/number.h"
#include "nnc/kernel/kernel.h"

namespace nnc::command {

class Expr {
 public:
  struct Node {
    kernel::Op op = kernel::Op::kConstant;
    DType dtype = kFloat32;
    bool weak = false;
    Dims shape;
    std::array<std::shared_ptr<const Node>, 3> args;
    Array array;   // For loads and indices.
    Number value;  // For constants.
  };

  template <typename T>
    requires std::is_arithmetic_v<T>
  Expr(T value) : Expr(Number(value)) {}
  Expr(Number value);
  Expr(const Array& array);
  explicit Expr(Node node);

  DType dtype() const { return node_->dtype; }
  const Dims& shape() const { return node_->shape; }
  const std::shared_ptr<const Node>& node() const { return node_; }

 private:
  std::shared_ptr<const Node> node_;
};

// A number that comes from a shape. Use it, not a literal, so that one eager kernel serves every shape.
Expr Size(Number value);
// Each element's offset under `layout`, as i64. Strides may be negative here.
Expr Offsets(const Layout& layout);
// Each element's index along one axis, as i64.
Expr Iota(const Dims& shape, int axis);

// The elements of `array` where `mask` holds, and 0 elsewhere. There the layout may point outside the buffer.
Expr LoadIf(const Array& array, const Expr& mask);
// The elements that lie `offset` elements beyond those of `array`, which usually has stride 0 along the gathered axis.
Expr LoadAt(const Array& array, const Expr& offset, const Expr& mask = true);
// `index` as i64. A value outside [0, limit) fails the step with an Error. `limit` must be positive.
Expr CheckIndex(const Expr& index, int64_t limit);
// 64 random bits, as i64: a pure function of its arguments.
Expr RandomBits(const Expr& seed, const Expr& draw, const Expr& element);

Expr Cast(const Expr& x, DType dtype);
Expr Expand(const Expr& x, const Dims& shape);

Expr operator-(const Expr& x);
Expr operator+(const Expr& a, const Expr& b);  // On bools, + is "or" and * is "and".
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);  // Integers truncate; their divisor must be positive.
Expr operator%(const Expr& a, const Expr& b);  // Integers only.
Expr Abs(const Expr& x);
Expr Min(const Expr& a, const Expr& b);  // NaN if either is.
Expr Max(const Expr& a, const Expr& b);

// These turn integers into f32.
Expr Fma(const Expr& a, const Expr& b, const Expr& c);
Expr Sqrt(const Expr& x);
Expr Floor(const Expr& x);
Expr Exp(const Expr& x);
Expr Expm1(const Expr& x);
Expr Log(const Expr& x);
Expr Log1p(const Expr& x);
Expr Sin(const Expr& x);
Expr Cos(const Expr& x);
Expr Tanh(const Expr& x);
Expr Erf(const Expr& x);
Expr Pow(const Expr& base, const Expr& exponent);

Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr IsNan(const Expr& x);
Expr Where(const Expr& condition, const Expr& a, const Expr& b);

Expr operator!(const Expr& x);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr ShiftRight(const Expr& x, int bits);  // i64, filling with zeros.

}  // namespace nnc::command

#endif  // NNC_COMMAND_EXPR_H_
