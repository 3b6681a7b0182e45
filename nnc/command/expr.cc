#include "nnc/command/expr.h"

#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/command/shape_rules.h"

namespace nnc::command {
namespace {

using kernel::Op;
using Operands = std::initializer_list<Expr>;

Expr Make(Op op, DType dtype, Operands args) {
  Expr::Node node{.op = op, .dtype = dtype, .weak = true};
  int count = 0;
  for (const Expr& arg : args) {
    node.weak &= arg.node()->weak;
    node.shape = BroadcastShapes(node.shape, arg.shape());
    node.args[count++] = arg.node();
  }
  return Expr(std::move(node));
}

// Unlike Cast, leaves a number weak.
Expr Convert(const Expr& x, DType dtype) { return x.dtype() == dtype ? x : Make(Op::kCast, dtype, {x}); }

bool AllWeak(Operands args) {
  return std::ranges::all_of(args, [](const Expr& arg) { return arg.node()->weak; });
}

DType CommonType(Operands args) {
  DType strong = kBool;
  DType weak = kBool;
  for (const Expr& arg : args) {
    DType& group = arg.node()->weak ? weak : strong;
    group = Promote(group, arg.dtype());
  }
  if (AllWeak(args)) return weak;
  if (Category(weak) > Category(strong)) return IsFloat(weak) ? kFloat32 : weak;
  return ComputeType(strong);
}

DType CommonFloatType(Operands args) { return AllWeak(args) ? kFloat64 : FloatType(CommonType(args)); }

Expr FloatUnary(Op op, const Expr& x) {
  const DType dtype = CommonFloatType({x});
  return Make(op, dtype, {Convert(x, dtype)});
}

Expr Binary(Op op, DType dtype, const Expr& a, const Expr& b) {
  return Make(op, dtype, {Convert(a, dtype), Convert(b, dtype)});
}

DType NumericType(Op op, Operands args) {
  const DType dtype = CommonType(args);
  if (dtype == kBool) Fail(absl::StrCat(Name(op), " is not defined for bools"));
  return dtype;
}

Expr Arithmetic(Op op, Op on_bools, const Expr& a, const Expr& b) {
  const DType dtype = CommonType({a, b});
  return Binary(dtype == kBool ? on_bools : op, dtype, a, b);
}

Expr Bitwise(Op op, const Expr& a, const Expr& b) {
  const DType dtype = CommonType({a, b});
  if (IsFloat(dtype)) Fail(absl::StrCat(Name(op), " is not defined for floats"));
  return Binary(op, dtype, a, b);
}

Expr Compare(Op op, const Expr& a, const Expr& b) {
  DType dtype = CommonType({a, b});
  // A number outside a narrow integer's range must not wrap into it.
  if (!IsFloat(dtype) && (a.node()->weak || b.node()->weak)) dtype = kInt64;
  if (dtype == kBool) dtype = kUInt8;
  return Make(op, kBool, {Convert(a, dtype), Convert(b, dtype)});
}

bool IsTrue(const Expr& mask) { return mask.node()->op == Op::kConstant && mask.node()->value.AsDouble() != 0; }

Expr Load(const Array& array, const Expr* offset, const Expr& mask) {
  Expr::Node node = *Expr(array).node();
  const auto attach = [&](int position, const Expr& arg) {
    node.args[position] = arg.node();
    node.shape = BroadcastShapes(node.shape, arg.shape());
  };
  if (offset != nullptr) attach(0, Convert(*offset, kInt64));
  if (!IsTrue(mask)) attach(1, Convert(mask, kBool));
  return Expr(std::move(node));
}

}  // namespace

Expr::Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}
Expr::Expr(Number value) : Expr(Node{.op = Op::kConstant, .dtype = value.dtype(), .weak = true, .value = value}) {}
Expr::Expr(const Array& array)
    : Expr(Node{.op = Op::kLoad, .dtype = array.dtype, .shape = array.shape(), .array = array}) {}

Expr Size(Number value) { return Expr({.op = Op::kSize, .dtype = value.dtype(), .weak = true, .value = value}); }

Expr Offsets(const Layout& layout) {
  return Expr({.op = Op::kIndex, .dtype = kInt64, .shape = layout.shape, .array = {.layout = layout}});
}

Expr Iota(const Dims& shape, int axis) {
  Layout layout{shape, Dims::Filled(shape.size(), 0)};
  if (!shape.empty()) layout.strides[axis] = 1;
  return Offsets(layout);
}

Expr LoadIf(const Array& array, const Expr& mask) { return Load(array, nullptr, mask); }
Expr LoadAt(const Array& array, const Expr& offset, const Expr& mask) { return Load(array, &offset, mask); }

Expr CheckIndex(const Expr& index, int64_t limit) {
  if (limit <= 0) Fail("cannot index an axis of size 0");
  return Binary(Op::kCheckIndex, kInt64, index, Size(limit));
}

Expr RandomBits(const Expr& seed, const Expr& draw, const Expr& element) {
  return Make(Op::kRandom, kInt64, {Convert(seed, kInt64), Convert(draw, kInt64), Convert(element, kInt64)});
}

Expr Cast(const Expr& x, DType dtype) {
  if (!x.node()->weak) return Convert(x, dtype);
  return Expr({.op = Op::kCast, .dtype = dtype, .shape = x.shape(), .args = {x.node()}});
}

Expr Expand(const Expr& x, const Dims& shape) {
  return Expr({.op = Op::kCast,
               .dtype = x.dtype(),
               .weak = x.node()->weak,
               .shape = BroadcastShapes(x.shape(), shape),
               .args = {x.node()}});
}

Expr operator-(const Expr& x) {
  const DType dtype = NumericType(Op::kNeg, {x});
  return Make(Op::kNeg, dtype, {Convert(x, dtype)});
}

Expr Abs(const Expr& x) {
  const DType dtype = NumericType(Op::kAbs, {x});
  return Make(Op::kAbs, dtype, {Convert(x, dtype)});
}

Expr operator+(const Expr& a, const Expr& b) { return Arithmetic(Op::kAdd, Op::kOr, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return Binary(Op::kSub, NumericType(Op::kSub, {a, b}), a, b); }
Expr operator*(const Expr& a, const Expr& b) { return Arithmetic(Op::kMul, Op::kAnd, a, b); }
Expr operator/(const Expr& a, const Expr& b) { return Binary(Op::kDiv, NumericType(Op::kDiv, {a, b}), a, b); }
Expr operator%(const Expr& a, const Expr& b) { return a - a / b * b; }
Expr Min(const Expr& a, const Expr& b) { return Arithmetic(Op::kMin, Op::kAnd, a, b); }
Expr Max(const Expr& a, const Expr& b) { return Arithmetic(Op::kMax, Op::kOr, a, b); }

Expr Fma(const Expr& a, const Expr& b, const Expr& c) {
  const DType dtype = CommonFloatType({a, b, c});
  return Make(Op::kFma, dtype, {Convert(a, dtype), Convert(b, dtype), Convert(c, dtype)});
}

Expr Sqrt(const Expr& x) { return FloatUnary(Op::kSqrt, x); }
Expr Floor(const Expr& x) { return FloatUnary(Op::kFloor, x); }
Expr Exp(const Expr& x) { return FloatUnary(Op::kExp, x); }
Expr Expm1(const Expr& x) { return FloatUnary(Op::kExpm1, x); }
Expr Log(const Expr& x) { return FloatUnary(Op::kLog, x); }
Expr Log1p(const Expr& x) { return FloatUnary(Op::kLog1p, x); }
Expr Sin(const Expr& x) { return FloatUnary(Op::kSin, x); }
Expr Cos(const Expr& x) { return FloatUnary(Op::kCos, x); }
Expr Tanh(const Expr& x) { return FloatUnary(Op::kTanh, x); }
Expr Erf(const Expr& x) { return FloatUnary(Op::kErf, x); }
Expr Pow(const Expr& base, const Expr& exponent) {
  return Binary(Op::kPow, CommonFloatType({base, exponent}), base, exponent);
}

Expr operator==(const Expr& a, const Expr& b) { return Compare(Op::kEqual, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return Compare(Op::kNotEqual, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return Compare(Op::kLess, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return Compare(Op::kLessEqual, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr IsNan(const Expr& x) { return Compare(Op::kNotEqual, x, x); }

Expr Where(const Expr& condition, const Expr& a, const Expr& b) {
  const DType dtype = CommonType({a, b});
  Expr::Node node = *Make(Op::kSelect, dtype, {Convert(condition, kBool), Convert(a, dtype), Convert(b, dtype)}).node();
  node.weak = AllWeak({a, b});  // A choice between two numbers is still a number.
  return Expr(std::move(node));
}

Expr operator!(const Expr& x) { return Convert(x, kBool) ^ true; }
Expr operator&(const Expr& a, const Expr& b) { return Bitwise(Op::kAnd, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return Bitwise(Op::kOr, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return Bitwise(Op::kXor, a, b); }
Expr ShiftRight(const Expr& x, int bits) { return Binary(Op::kShiftRight, kInt64, x, bits); }

}  // namespace nnc::command
