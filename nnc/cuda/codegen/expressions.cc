#include "nnc/cuda/codegen/expressions.h"

#include <cmath>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"

namespace nnc::cuda {
namespace {

using kernel::Op;

std::string Cast(DType to, DType from, std::string_view value) {
  const std::string wide = ComputeType(from) == from ? std::string(value) : absl::StrCat("Widen(", value, ")");
  if (to == kBool) return absl::StrCat(wide, " != 0");
  if (to == kFloat16) return absl::StrCat("f16{FloatToHalf((f32)", wide, ")}");
  if (to == kBFloat16) return absl::StrCat("bf16{FloatToBFloat((f32)", wide, ")}");
  if (IsFloat(from) && IsInteger(to)) {
    return absl::Substitute("($0)Saturate<$1>($2)", Name(to), to == kInt64 ? "i64" : "i32", wide);
  }
  return absl::StrCat("(", Name(to), ")", wide);
}

// With $0, $1 and $2 for the arguments. Empty if the op is a function of its own name.
std::string_view Pattern(Op op, bool on_floats) {
  switch (op) {
    case Op::kNeg:
      return on_floats ? "-$0" : "";
    case Op::kAdd:
      return on_floats ? "$0 + $1" : "";
    case Op::kSub:
      return on_floats ? "$0 - $1" : "";
    case Op::kMul:
      return on_floats ? "$0 * $1" : "";
    case Op::kDiv:
      return on_floats ? "$0 / $1" : "";
    case Op::kAnd:
      return "$0 & $1";
    case Op::kOr:
      return "$0 | $1";
    case Op::kXor:
      return "$0 ^ $1";
    case Op::kShiftRight:
      return "(u64)$0 >> ($1 & 63)";
    case Op::kEqual:
      return "$0 == $1";
    case Op::kNotEqual:
      return "$0 != $1";
    case Op::kLess:
      return "$0 < $1";
    case Op::kLessEqual:
      return "$0 <= $1";
    case Op::kSelect:
      return "$0 ? $1 : $2";
    case Op::kRandom:
      return "Random($0, $1, $2)";
    default:
      return "";
  }
}

// In CUDA's mathematical library, or else in the prelude.
std::string FunctionName(Op op, DType dtype) {
  std::string name(Name(op));
  if (IsFloat(dtype) && op <= Op::kFma) {
    return absl::StrCat(op == Op::kAbs ? "f" : "", name, dtype == kFloat32 ? "f" : "");
  }
  name[0] = absl::ascii_toupper(name[0]);
  return absl::StrCat(name, "<", Name(dtype), ">");
}

}  // namespace

std::string IntegerLiteral(int64_t value) {
  return value == INT64_MIN ? "(i64)0x8000000000000000" : absl::StrCat(value);
}

std::string FromBits(DType dtype, std::string_view bits) {
  return IsFloat(dtype) ? Cast(dtype, kFloat64, absl::StrCat("__longlong_as_double(", bits, ")"))
                        : Cast(dtype, kInt64, bits);
}

std::string Literal(Number value) {
  if (!IsFloat(value.dtype()) || !std::isfinite(value.AsDouble())) {
    return FromBits(value.dtype(), IntegerLiteral(value.bits()));
  }
  return Cast(value.dtype(), kFloat64, absl::StrFormat("%.16e", value.AsDouble()));
}

std::string Arithmetic(Op op, DType dtype, DType from, const std::array<std::string, 3>& args) {
  if (op == Op::kCast) return Cast(dtype, from, args[0]);
  if (const std::string_view pattern = Pattern(op, IsFloat(dtype)); !pattern.empty()) {
    return absl::Substitute(pattern, args[0], args[1], args[2]);
  }
  std::string call = absl::StrCat(FunctionName(op, dtype), "(", args[0]);
  for (const std::string& arg : {args[1], args[2]}) absl::StrAppend(&call, arg.empty() ? "" : ", ", arg);
  return call + ")";
}

}  // namespace nnc::cuda
