// The operations of ir.h, each one or two of LLVM's instructions.

#include <algorithm>
#include <array>
#include <string_view>

#include "llvm-c/Core.h"
#include "nnc/core/error.h"
#include "nnc/cpu/jit/ir.h"

namespace nnc::cpu::jit {
namespace {

bool IsReal(DType dtype) { return dtype == kFloat32 || dtype == kFloat64; }
bool IsSigned(DType dtype) { return dtype == kInt32 || dtype == kInt64; }

// Gives the operands one dtype and one number of lanes.
template <typename... Operands>
void Unify(Operands&... operands) {
  Value typed;
  for (const Value& operand : {operands...}) {
    if (operand.exists()) typed = operand;
  }
  const int lanes = std::max({operands.lanes...});
  for (Value* operand : {&operands...}) {
    if (!operand->exists()) *operand = typed.function->Constant(operand->literal.To(typed.dtype));
    NNC_CHECK(operand->dtype == typed.dtype);
    *operand = Broadcast(*operand, lanes);
  }
}

Value Binary(LLVMOpcode on_reals, LLVMOpcode on_integers, Value a, Value b) {
  Unify(a, b);
  const LLVMOpcode opcode = IsReal(a.dtype) ? on_reals : on_integers;
  // Address arithmetic is full of these.
  if ((opcode == LLVMAdd && a.Is(0)) || (opcode == LLVMMul && (a.Is(1) || b.Is(0)))) return b;
  if ((opcode == LLVMAdd && b.Is(0)) || (opcode == LLVMMul && (b.Is(1) || a.Is(0)))) return a;
  return a.function->Pure(opcode, a.dtype, a.lanes, std::array{a, b},
                          [&](LLVMBuilderRef builder) { return LLVMBuildBinOp(builder, opcode, a.raw, b.raw, ""); });
}

Value Compare(LLVMRealPredicate on_reals, LLVMIntPredicate on_signed, LLVMIntPredicate on_unsigned, Value a, Value b) {
  Unify(a, b);
  return a.function->Pure(-1 - on_reals, kBool, a.lanes, std::array{a, b}, [&](LLVMBuilderRef builder) {
    if (IsReal(a.dtype)) return LLVMBuildFCmp(builder, on_reals, a.raw, b.raw, "");
    return LLVMBuildICmp(builder, IsSigned(a.dtype) ? on_signed : on_unsigned, a.raw, b.raw, "");
  });
}

Value Cast(LLVMOpcode opcode, Value x, DType dtype, LLVMTypeRef type) {
  return x.function->Pure(opcode, dtype, x.lanes, std::array{x},
                          [&](LLVMBuilderRef builder) { return LLVMBuildCast(builder, opcode, x.raw, type, ""); });
}

Value Cast(LLVMOpcode opcode, Value x, DType dtype) {
  return Cast(opcode, x, dtype, x.function->TypeOf(dtype, x.lanes));
}

LLVMTypeRef HalfType(Value like) {
  LLVMTypeRef half = LLVMHalfTypeInContext(like.function->context());
  return like.is_vector() ? LLVMVectorType(half, like.lanes) : half;
}

LLVMValueRef Declare(const Function& function, std::string_view intrinsic, std::vector<LLVMTypeRef> overloads) {
  const unsigned id = LLVMLookupIntrinsicID(intrinsic.data(), intrinsic.size());
  return LLVMGetIntrinsicDeclaration(function.module(), id, overloads.data(), overloads.size());
}

LLVMValueRef BuildCall(LLVMBuilderRef builder, LLVMTypeRef type, LLVMValueRef callee, const Values& args) {
  std::vector<LLVMValueRef> raw(args.size());
  std::ranges::transform(args, raw.begin(), &Value::raw);
  return LLVMBuildCall2(builder, type, callee, raw.data(), raw.size(), "");
}

// The result has the type of the last argument.
Value PureCall(LLVMTypeRef type, LLVMValueRef callee, const Values& args) {
  const Value& last = args.back();
  return last.function->Pure(reinterpret_cast<intptr_t>(callee), last.dtype, last.lanes, args,
                             [&](LLVMBuilderRef builder) { return BuildCall(builder, type, callee, args); });
}

Value Intrinsic(std::string_view name, const Values& args) {
  LLVMValueRef callee = Declare(*args[0].function, name, {LLVMTypeOf(args[0].raw)});
  return PureCall(LLVMGlobalGetValueType(callee), callee, args);
}

Value Insert(Value vector, Value element, int lane) {
  const Value position = vector.function->Constant(lane);
  return vector.function->Pure(LLVMInsertElement, vector.dtype, vector.lanes, std::array{vector, element, position},
                               [&](LLVMBuilderRef builder) {
                                 return LLVMBuildInsertElement(builder, vector.raw, element.raw, position.raw, "");
                               });
}

Value Undefined(Function& function, DType dtype, int lanes) {
  return function.Pure(LLVMUnreachable, dtype, lanes, {},
                       [&](LLVMBuilderRef) { return LLVMGetPoison(function.TypeOf(dtype, lanes)); });
}

Value MaskOrAll(Value mask, Function& function, int lanes) {
  return Broadcast(mask.exists() ? mask : function.Constant(true), lanes);
}

LLVMValueRef Aligned(LLVMValueRef access, DType dtype) {
  LLVMSetAlignment(access, SizeOf(dtype));
  return access;
}

}  // namespace

Value operator-(Value x) {
  if (!IsReal(x.dtype)) return 0 - x;
  return x.function->Pure(LLVMFNeg, x.dtype, x.lanes, std::array{x},
                          [&](LLVMBuilderRef builder) { return LLVMBuildFNeg(builder, x.raw, ""); });
}

Value operator+(Value a, Value b) { return Binary(LLVMFAdd, LLVMAdd, a, b); }
Value operator-(Value a, Value b) { return Binary(LLVMFSub, LLVMSub, a, b); }
Value operator*(Value a, Value b) { return Binary(LLVMFMul, LLVMMul, a, b); }
Value operator/(Value a, Value b) { return Binary(LLVMFDiv, IsSigned(a.dtype) ? LLVMSDiv : LLVMUDiv, a, b); }
Value operator&(Value a, Value b) { return Binary(LLVMAnd, LLVMAnd, a, b); }
Value operator|(Value a, Value b) { return Binary(LLVMOr, LLVMOr, a, b); }
Value operator^(Value a, Value b) { return Binary(LLVMXor, LLVMXor, a, b); }
Value operator<<(Value x, Value bits) { return Binary(LLVMShl, LLVMShl, x, bits); }
Value operator>>(Value x, Value bits) { return Binary(LLVMLShr, LLVMLShr, x, bits); }

Value Fma(Value a, Value b, Value c) {
  Unify(a, b, c);
  return Intrinsic("llvm.fma", {a, b, c});
}

Value Abs(Value x) { return Intrinsic("llvm.fabs", {x}); }
Value Sqrt(Value x) { return Intrinsic("llvm.sqrt", {x}); }
Value Floor(Value x) { return Intrinsic("llvm.floor", {x}); }

Value Equal(Value a, Value b) { return Compare(LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ, a, b); }
Value NotEqual(Value a, Value b) { return Compare(LLVMRealUNE, LLVMIntNE, LLVMIntNE, a, b); }
Value operator<(Value a, Value b) { return Compare(LLVMRealOLT, LLVMIntSLT, LLVMIntULT, a, b); }
Value operator<=(Value a, Value b) { return Compare(LLVMRealOLE, LLVMIntSLE, LLVMIntULE, a, b); }

Value Select(Value condition, Value a, Value b) {
  Unify(a, b);
  if (condition.AsConstant()) return condition.Is(0) ? b : a;
  const int lanes = std::max(condition.lanes, a.lanes);
  // A scalar choice between vectors would become a branch.
  const std::array operands = {Broadcast(condition, lanes), Broadcast(a, lanes), Broadcast(b, lanes)};
  return a.function->Pure(LLVMSelect, a.dtype, lanes, operands, [&](LLVMBuilderRef builder) {
    return LLVMBuildSelect(builder, operands[0].raw, operands[1].raw, operands[2].raw, "");
  });
}

Value Convert(Value x, DType dtype) {
  if (x.dtype == dtype) return x;
  const bool grows = x.dtype == kBool || SizeOf(dtype) > SizeOf(x.dtype);
  if (IsReal(x.dtype) && IsReal(dtype)) return Cast(grows ? LLVMFPExt : LLVMFPTrunc, x, dtype);
  if (IsReal(x.dtype)) return Cast(LLVMFPToSI, x, dtype);
  if (IsReal(dtype)) return Cast(LLVMSIToFP, IsSigned(x.dtype) ? x : Convert(x, kInt32), dtype);
  if (!grows) return Cast(LLVMTrunc, x, dtype);
  return Cast(IsSigned(x.dtype) ? LLVMSExt : LLVMZExt, x, dtype);
}

Value Bitcast(Value x, DType dtype) { return Cast(LLVMBitCast, x, dtype); }

Value HalfToFloat(Value x) { return Cast(LLVMFPExt, Cast(LLVMBitCast, x, kFloat16, HalfType(x)), kFloat32); }
Value FloatToHalf(Value x) { return Bitcast(Cast(LLVMFPTrunc, x, kFloat16, HalfType(x)), kFloat16); }

Value Broadcast(Value x, int lanes) {
  if (x.lanes == lanes) return x;
  NNC_CHECK(!x.is_vector());
  const Value undefined = Undefined(*x.function, x.dtype, lanes);
  return Shuffle(Insert(undefined, x, 0), undefined, std::vector<int64_t>(lanes));
}

Value Extract(Value x, Value lane) {
  if (!x.is_vector()) return x;
  if (!lane.exists()) lane = x.function->Constant(lane.literal);
  return x.function->Pure(LLVMExtractElement, x.dtype, 1, std::array{x, lane}, [&](LLVMBuilderRef builder) {
    return LLVMBuildExtractElement(builder, x.raw, lane.raw, "");
  });
}

Value Shuffle(Value a, Value b, std::span<const int64_t> picks) {
  Unify(a, b);
  if (picks.size() == 1) return Extract(picks[0] < a.lanes ? a : b, picks[0] % a.lanes);
  const Value mask = a.function->Constant(kInt32, picks);
  return a.function->Pure(LLVMShuffleVector, a.dtype, mask.lanes, std::array{a, b, mask}, [&](LLVMBuilderRef builder) {
    return LLVMBuildShuffleVector(builder, a.raw, b.raw, mask.raw, "");
  });
}

std::vector<int64_t> Sequence(int count, int64_t first, int64_t step) {
  std::vector<int64_t> numbers(count);
  for (int i = 0; i < count; ++i) numbers[i] = first + (i * step);
  return numbers;
}

Value AnyLane(Value mask) {
  return mask.function->Pure(LLVMICmp, kBool, 1, std::array{mask}, [&](LLVMBuilderRef builder) {
    LLVMTypeRef bits = LLVMIntTypeInContext(mask.function->context(), mask.lanes);
    return LLVMBuildIsNotNull(builder, LLVMBuildBitCast(builder, mask.raw, bits, ""), "");
  });
}

Value CallPerLane(double (*callee)(double, double), Value a, Value b) {
  Unify(a, b);
  Function& function = *a.function;
  if (a.is_vector()) {
    Value result = Undefined(function, kFloat64, a.lanes);
    for (int lane = 0; lane < a.lanes; ++lane) {
      result = Insert(result, CallPerLane(callee, Extract(a, lane), Extract(b, lane)), lane);
    }
    return result;
  }
  std::array doubles = {LLVMTypeOf(a.raw), LLVMTypeOf(b.raw)};
  LLVMValueRef address = LLVMConstIntToPtr(function.Constant(reinterpret_cast<intptr_t>(callee)).raw,
                                           LLVMPointerTypeInContext(function.context(), 0));
  return PureCall(LLVMFunctionType(doubles[0], doubles.data(), doubles.size(), 0), address, {a, b});
}

Value Advance(Value address, DType dtype, Value elements) {
  Function& function = *address.function;
  if (!elements.exists()) elements = function.Constant(elements.literal);
  if (elements.Is(0)) return address;
  LLVMTypeRef element = function.TypeOf(dtype == kBool ? kUInt8 : dtype, 1);
  return function.Pure(
      reinterpret_cast<intptr_t>(element), kInt64, elements.lanes, std::array{address, elements},
      [&](LLVMBuilderRef builder) { return LLVMBuildGEP2(builder, element, address.raw, &elements.raw, 1, ""); });
}

Value LoadAddress(Value address) {
  return address.function->Pure(LLVMIntToPtr, kInt64, 1, std::array{address}, [&](LLVMBuilderRef builder) {
    return LLVMBuildLoad2(builder, LLVMTypeOf(address.raw), address.raw, "");
  });
}

Value Load(Value address, DType dtype, int lanes, Value mask) {
  if (dtype == kBool) return NotEqual(Load(address, kUInt8, lanes, mask), 0);
  Function& function = *address.function;
  LLVMTypeRef type = function.TypeOf(dtype, lanes);
  if (!mask.exists() && !address.is_vector()) {
    return function.Pure(LLVMLoad, dtype, lanes, std::array{address}, [&](LLVMBuilderRef builder) {
      return Aligned(LLVMBuildLoad2(builder, type, address.raw, ""), dtype);
    });
  }
  LLVMValueRef callee = Declare(function, address.is_vector() ? "llvm.masked.gather" : "llvm.masked.load",
                                {type, LLVMTypeOf(address.raw)});
  const Value zeros = Broadcast(function.Constant(Number().To(dtype)), lanes);
  return PureCall(LLVMGlobalGetValueType(callee), callee, {address, MaskOrAll(mask, function, lanes), zeros});
}

void Prefetch(Value address) {
  Function& function = *address.function;
  const auto flag = [&](int value) { return function.Constant(Number(value).To(kInt32)); };
  LLVMValueRef callee = Declare(function, "llvm.prefetch", {LLVMTypeOf(address.raw)});
  // For reading, into every cache, as data.
  PureCall(LLVMGlobalGetValueType(callee), callee, {address, flag(0), flag(3), flag(1)});
}

void Store(Value address, Value value, Value mask) {
  Function& function = *address.function;
  if (value.dtype == kBool) value = Convert(value, kUInt8);
  if (!mask.exists() && !address.is_vector()) {
    function.Effect(
        [&](LLVMBuilderRef builder) { return Aligned(LLVMBuildStore(builder, value.raw, address.raw), value.dtype); });
    return;
  }
  // LLVM 22 turns a narrowing store whose constant mask has one lane into a store of the wide element. So hide the
  // mask.
  if (!address.is_vector() && !IsReal(value.dtype) && LLVMIsConstant(mask.raw) != 0) {
    mask = mask | Load(function.Zeros(), kBool);
  }
  LLVMValueRef callee = Declare(function, address.is_vector() ? "llvm.masked.scatter" : "llvm.masked.store",
                                {LLVMTypeOf(value.raw), LLVMTypeOf(address.raw)});
  const Values args = {value, address, MaskOrAll(mask, function, value.lanes)};
  function.Effect(
      [&](LLVMBuilderRef builder) { return BuildCall(builder, LLVMGlobalGetValueType(callee), callee, args); });
}

}  // namespace nnc::cpu::jit
