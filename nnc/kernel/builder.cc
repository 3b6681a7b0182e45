#include "nnc/kernel/builder.h"

#include <algorithm>

#include "nnc/kernel/scalar_math.h"

namespace nnc::kernel {

bool SameCode(const Instruction& a, const Instruction& b) {
  return a.op == b.op && a.args == b.args && a.dtype == b.dtype && a.buffer == b.buffer && a.value == b.value &&
         a.map == b.map;
}

Id Builder::Add(Instruction instruction) {
  if (const std::optional<Id> folded = Fold(instruction)) return *folded;
  // An equal instruction can only stand after the last argument, which keeps this search short.
  const Id count = static_cast<Id>(kernel_.code.size());
  for (Id id = std::ranges::max(instruction.args) + 1; id < count && !IsStore(instruction.op); ++id) {
    if (SameCode(kernel_.code[id], instruction)) return id;
  }
  kernel_.code.push_back(std::move(instruction));
  return count;
}

Id Builder::Copy(Instruction instruction, const std::vector<Id>& ids) {
  for (Id& arg : instruction.args) {
    if (arg != kNone) arg = ids[arg];
  }
  return Add(std::move(instruction));
}

bool Builder::IsConstantEqualTo(Id id, double value) const {
  return (*this)[id].op == Op::kConstant && (*this)[id].value == Number(value).To((*this)[id].dtype);
}

std::optional<Id> Builder::Fold(const Instruction& instruction) {
  const Op op = instruction.op;
  const auto [a, b, c] = instruction.args;
  if (IsReduction(op) && InnerCount(kernel_) == 1) return a;
  if (!IsArithmetic(op)) return std::nullopt;

  Instruction constant{.op = Op::kConstant, .dtype = instruction.dtype, .origin = instruction.origin};
  std::array<Number, 3> values;
  bool all_constant = true;
  for (size_t i = 0; i < values.size() && instruction.args[i] != kNone; ++i) {
    const Instruction& arg = (*this)[instruction.args[i]];
    all_constant &= IsConstant(arg.op);
    if (arg.op == Op::kSize) constant.op = Op::kSize;
    values[i] = arg.value;
  }
  if (all_constant) {
    constant.value = Compute(op, instruction.dtype, values);
    return Add(std::move(constant));
  }

  if (op == Op::kCast && (*this)[a].dtype == instruction.dtype) return a;
  if (op == Op::kSelect && (*this)[a].op == Op::kConstant) return values[0].bits() != 0 ? b : c;
  if (op == Op::kSelect && b == c) return b;
  if ((op == Op::kMul || op == Op::kDiv || op == Op::kPow) && IsConstantEqualTo(b, 1)) return a;
  if (op == Op::kMul && IsConstantEqualTo(a, 1)) return b;
  if (op == Op::kSub && IsConstantEqualTo(b, 0)) return a;
  // For floats only -0 is neutral: -0 + 0 is 0.
  if (op == Op::kAdd && IsConstantEqualTo(b, -0.0)) return a;
  if (op == Op::kAdd && IsConstantEqualTo(a, -0.0)) return b;
  return std::nullopt;
}

Kernel Builder::Finish() && {
  return WithoutStores(std::move(kernel_), [](int /*buffer*/) { return false; });
}

Kernel WithoutStores(Kernel kernel, const std::function<bool(int buffer)>& drops) {
  std::vector<Instruction>& code = kernel.code;
  std::vector<bool> live(code.size());
  for (size_t id = code.size(); id-- > 0;) {
    live[id] = live[id] || (IsStore(code[id].op) && !drops(code[id].buffer));
    for (const Id arg : code[id].args) {
      if (live[id] && arg != kNone) live[arg] = true;
    }
  }
  std::vector<Id> ids(code.size());
  Id count = 0;
  for (size_t id = 0; id < code.size(); ++id) {
    if (!live[id]) continue;
    for (Id& arg : code[id].args) {
      if (arg != kNone) arg = ids[arg];
    }
    std::swap(code[count], code[id]);
    ids[id] = count++;
  }
  code.resize(count);
  return kernel;
}

}  // namespace nnc::kernel
