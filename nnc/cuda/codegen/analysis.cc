#include "nnc/cuda/codegen/analysis.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "nnc/core/error.h"

namespace nnc::cuda {
namespace {

using kernel::Id;
using kernel::Instruction;
using kernel::Kernel;
using kernel::Op;

constexpr int64_t kNarrowLimit = (int64_t{1} << 31) - (1 << 16);

// A bound on the size of the map's value, and of every partial sum on the way to it.
int64_t Reach(const Kernel& kernel, const kernel::IndexMap& map) {
  int64_t reach = std::abs(map.offset);
  for (size_t axis = 0; axis < map.strides.size(); ++axis) {
    reach += std::abs(map.strides[axis]) * (kernel.axes[axis].extent - 1);
  }
  return reach;
}

// A bound on the size of an i64, given those of its arguments, or nothing if there is none.
std::optional<int64_t> Bound(const Kernel& kernel, const Instruction& code,
                             const std::vector<std::optional<int64_t>>& bounds) {
  if (IsConstant(code.op)) return std::abs(std::max(code.value.bits(), -kNarrowLimit));
  if (code.op == Op::kIndex) return Reach(kernel, code.map);
  if (code.op == Op::kCast) return kernel.code[code.args[0]].dtype <= kUInt8 ? std::optional(255) : std::nullopt;
  const int first = code.op == Op::kSelect ? 1 : 0;
  if (code.args[first] == kernel::kNone || code.args[first + 1] == kernel::kNone) return std::nullopt;
  const std::optional<int64_t>& a = bounds[code.args[first]];
  const std::optional<int64_t>& b = bounds[code.args[first + 1]];
  if (!a || !b) return std::nullopt;
  switch (code.op) {
    case Op::kAdd:
    case Op::kSub:
      return *a + *b;
    case Op::kMul:
      return *a * *b;
    case Op::kDiv:
      return a;
    case Op::kMin:
    case Op::kMax:
    case Op::kSelect:
      return std::max(*a, *b);
    default:
      return std::nullopt;
  }
}

}  // namespace

AxisSet InnerAxes(const Kernel& kernel) {
  NNC_CHECK(kernel.axes.size() <= 64);
  AxisSet axes = 0;
  for (size_t axis = 0; axis < kernel.axes.size(); ++axis) axes |= AxisSet{kernel.axes[axis].inner} << axis;
  return axes;
}

std::vector<AxisSet> VaryingAxes(const Kernel& kernel) {
  const AxisSet inner = InnerAxes(kernel);
  std::vector<AxisSet> varying;
  for (const Instruction& code : kernel.code) {
    AxisSet axes = 0;
    for (size_t axis = 0; axis < code.map.strides.size(); ++axis) axes |= AxisSet{code.map.strides[axis] != 0} << axis;
    for (const Id arg : code.args) {
      if (arg != kernel::kNone) axes |= varying[arg];
    }
    varying.push_back(IsReduction(code.op) ? axes & ~inner : axes);
  }
  return varying;
}

std::vector<bool> NarrowIntegers(const Kernel& kernel) {
  std::vector<std::optional<int64_t>> bounds;
  std::vector<bool> narrow;
  for (const Instruction& code : kernel.code) {
    const std::optional<int64_t> bound = code.dtype == kInt64 ? Bound(kernel, code, bounds) : std::nullopt;
    narrow.push_back(bound && *bound < kNarrowLimit);
    bounds.push_back(narrow.back() ? bound : std::nullopt);
  }
  return narrow;
}

bool NeedsWideIndices(const Kernel& kernel) {
  return std::max(OuterCount(kernel), InnerCount(kernel)) >= kNarrowLimit ||
         std::ranges::any_of(kernel.code,
                             [&](const Instruction& code) { return Reach(kernel, code.map) >= kNarrowLimit; });
}

}  // namespace nnc::cuda
