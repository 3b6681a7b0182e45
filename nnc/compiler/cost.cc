#include "nnc/compiler/cost.h"

#include <algorithm>

namespace nnc::compiler {
namespace {

// Moving a float past the caches takes about as long as eight instructions.
constexpr double kCostPerByte = 2;
constexpr double kCostPerStep = 4096;
// For each element that is transposed in a block, and that is gathered or scattered on its own.
constexpr double kBlockCost = 8;
constexpr double kGatherCost = 64;

// A back end vectorises another axis if the last is shorter than this.
constexpr int64_t kShortestVector = 8;
constexpr size_t kLongestBlockedKernel = 6;

}  // namespace

bool IsTransposed(const kernel::Kernel& kernel, const kernel::Instruction& access) {
  const std::vector<int64_t>& strides = access.map.strides;
  return IsPlainAccess(access) && !strides.empty() && strides.back() > 1 &&
         kernel.axes.back().extent >= kShortestVector && std::ranges::count(strides, 1) > 0;
}

bool CanTransposeInBlocks(const kernel::Kernel& kernel) {
  return InnerCount(kernel) == 1 && kernel.code.size() <= kLongestBlockedKernel;
}

double EstimateCost(const kernel::Kernel& kernel) {
  const auto points = static_cast<double>(PointCount(kernel));
  double cost = kCostPerStep;
  for (const kernel::Instruction& code : kernel.code) {
    cost += Cost(code) * points;
    if (!IsAccess(code.op)) continue;
    const double elements = IsPlainAccess(code) ? static_cast<double>(Footprint(kernel, code.map)) : points;
    cost += elements * SizeOf(code.dtype) * kCostPerByte;
    if (!IsTransposed(kernel, code)) continue;
    cost += points * (code.op == kernel::Op::kLoad && CanTransposeInBlocks(kernel) ? kBlockCost : kGatherCost);
  }
  return cost;
}

}  // namespace nnc::compiler
