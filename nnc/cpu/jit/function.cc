// The part of ir.h that places instructions: constants, scopes and loops.

#include <algorithm>
#include <string_view>
#include <utility>

#include "llvm-c/Core.h"
#include "nnc/cpu/jit/ir.h"

namespace nnc::cpu::jit {
namespace {

constexpr int kLargestVectorBytes = 256;

void AddIncoming(const Values& phis, const Values& values, LLVMBasicBlockRef from) {
  for (size_t i = 0; i < phis.size(); ++i) {
    LLVMValueRef value = values[i].raw;
    LLVMAddIncoming(phis[i].raw, &value, &from, 1);
  }
}

}  // namespace

std::optional<Number> Value::AsConstant() const {
  if (!exists() || is_vector()) return std::nullopt;
  if (LLVMIsAConstantInt(raw) != nullptr && !IsFloat(dtype)) return Number(LLVMConstIntGetSExtValue(raw)).To(dtype);
  if (LLVMIsAConstantFP(raw) == nullptr) return std::nullopt;
  LLVMBool inexact = 0;
  return Number(LLVMConstRealGetDouble(raw, &inexact)).To(dtype);
}

Function::Function(LLVMModuleRef module, const std::string& name, std::initializer_list<Parameter> parameters)
    : module_(module), context_(LLVMGetModuleContext(module)), builder_(LLVMCreateBuilderInContext(context_)) {
  std::vector<LLVMTypeRef> types;
  for (const Parameter parameter : parameters) {
    types.push_back(parameter == Parameter::kAddress ? LLVMPointerTypeInContext(context_, 0) : TypeOf(kInt64, 1));
  }
  function_ = LLVMAddFunction(module, name.c_str(),
                              LLVMFunctionType(LLVMVoidTypeInContext(context_), types.data(), types.size(), 0));
  // Spares the linker the registering of unwind tables.
  constexpr std::string_view kNoUnwind = "nounwind";
  LLVMAddAttributeAtIndex(
      function_, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(context_, LLVMGetEnumAttributeKindForName(kNoUnwind.data(), kNoUnwind.size()), 0));
  scopes_.push_back({LLVMAppendBasicBlockInContext(context_, function_, "")});
}

Function::~Function() {
  Effect(LLVMBuildRetVoid);
  LLVMDisposeBuilder(builder_);
}

Value Function::parameter(int i) { return Wrap(LLVMGetParam(function_, i), kInt64, 1, 0); }

Value Function::Constant(Number number) {
  const DType dtype = number.dtype();
  LLVMTypeRef type = TypeOf(dtype, 1);
  if (dtype == kFloat32 || dtype == kFloat64) return Wrap(LLVMConstReal(type, number.AsDouble()), dtype, 1, 0);
  uint64_t bits = 0;
  number.Store(&bits);
  return Wrap(LLVMConstInt(type, bits, 0), dtype, 1, 0);
}

Value Function::Constant(DType dtype, std::span<const int64_t> lanes) {
  std::vector<LLVMValueRef> elements;
  elements.reserve(lanes.size());
  for (const int64_t lane : lanes) elements.push_back(Constant(Number(lane).To(dtype)).raw);
  return Wrap(LLVMConstVector(elements.data(), elements.size()), dtype, static_cast<int>(lanes.size()), 0);
}

Value Function::Iota(DType dtype, int lanes) { return Constant(dtype, Sequence(lanes)); }

Value Function::Zeros() {
  LLVMValueRef zeros = LLVMGetNamedGlobal(module_, "zeros");
  if (zeros == nullptr) {
    LLVMTypeRef type = TypeOf(kUInt8, kLargestVectorBytes);
    zeros = LLVMAddGlobal(module_, type, "zeros");
    LLVMSetInitializer(zeros, LLVMConstNull(type));
    LLVMSetGlobalConstant(zeros, 1);
    LLVMSetExternallyInitialized(zeros, 1);
    LLVMSetLinkage(zeros, LLVMPrivateLinkage);
  }
  return Wrap(zeros, kInt64, 1, 0);
}

Values Function::Loop(Value begin, Value end, int64_t step, Values carried, LoopBody body) {
  const Value enters = begin < end;
  if (enters.Is(0)) return carried;
  if (enters.Is(1) && (end <= begin + step).Is(1)) return body(begin, carried);

  LLVMBasicBlockRef before = scopes_.back().block;
  LLVMBasicBlockRef top = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBasicBlockRef after = LLVMCreateBasicBlockInContext(context_, "");
  Effect([&](LLVMBuilderRef b) {
    return enters.Is(1) ? LLVMBuildBr(b, top) : LLVMBuildCondBr(b, enters.raw, top, after);
  });

  scopes_.push_back({top});
  const Values index = Phis({begin}, before);
  const Values entering = Phis(carried, before);
  const Values leaving = body(index[0], entering);
  const Value next = index[0] + step;
  const Value repeats = next < end;
  Effect([&](LLVMBuilderRef b) { return LLVMBuildCondBr(b, repeats.raw, top, after); });
  LLVMBasicBlockRef bottom = scopes_.back().block;
  AddIncoming(index, {next}, bottom);
  AddIncoming(entering, leaving, bottom);
  scopes_.pop_back();

  LLVMAppendExistingBasicBlock(function_, after);
  scopes_.back().block = after;
  Values results = Phis(leaving, bottom);
  if (!enters.Is(1)) AddIncoming(results, carried, before);
  return results;
}

Value Function::Pin(Value address) {
  LLVMValueRef pinned = Effect([&](LLVMBuilderRef b) { return LLVMBuildFreeze(b, address.raw, ""); });
  return Wrap(pinned, address.dtype, address.lanes, depth());
}

LLVMTypeRef Function::TypeOf(DType dtype, int lanes) const {
  if (lanes > 1) return LLVMVectorType(TypeOf(dtype, 1), lanes);
  if (dtype == kFloat32) return LLVMFloatTypeInContext(context_);
  if (dtype == kFloat64) return LLVMDoubleTypeInContext(context_);
  return LLVMIntTypeInContext(context_, dtype == kBool ? 1 : 8 * SizeOf(dtype));
}

Value Function::Pure(int64_t kind, DType dtype, int lanes, std::span<const Value> operands, Build build) {
  absl::InlinedVector<int64_t, 8> key = {kind, static_cast<int64_t>(dtype), lanes};
  int depth = 0;
  for (const Value& operand : operands) {
    key.push_back(reinterpret_cast<intptr_t>(operand.raw));
    depth = std::max(depth, operand.depth);
  }
  LLVMValueRef& raw = scopes_[depth].instructions[key];
  if (raw == nullptr) raw = build(BuilderAt(depth));
  return Wrap(raw, dtype, lanes, depth);
}

Value Function::Wrap(LLVMValueRef raw, DType dtype, int lanes, int depth) {
  Value value;
  value.function = this;
  value.raw = raw;
  value.dtype = dtype;
  value.lanes = lanes;
  value.depth = depth;
  return value;
}

// In an enclosing scope, that is just before the branch into the open loop.
LLVMBuilderRef Function::BuilderAt(int depth) {
  LLVMBasicBlockRef block = scopes_[depth].block;
  LLVMPositionBuilder(builder_, block, LLVMGetBasicBlockTerminator(block));
  return builder_;
}

Values Function::Phis(const Values& values, LLVMBasicBlockRef from) {
  Values phis;
  phis.reserve(values.size());
  for (const Value& value : values) {
    LLVMValueRef phi = Effect([&](LLVMBuilderRef b) { return LLVMBuildPhi(b, LLVMTypeOf(value.raw), ""); });
    phis.push_back(Wrap(phi, value.dtype, value.lanes, depth()));
  }
  AddIncoming(phis, values, from);
  return phis;
}

}  // namespace nnc::cpu::jit
