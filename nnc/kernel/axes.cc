#include "nnc/kernel/axes.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nnc::kernel {
namespace {

// The typical size of a step along the axis, on a log scale, with each access weighed by the memory that it moves.
double StepSize(const Kernel& kernel, int axis) {
  double sum = 0;
  double total_weight = 0;
  for (const Instruction& access : kernel.code) {
    if (!IsAccess(access.op) || access.map.strides[axis] == 0) continue;
    // On a tie, gathering is cheaper than scattering.
    const double weight =
        static_cast<double>(Footprint(kernel, access.map)) * SizeOf(access.dtype) * (IsStore(access.op) ? 1.5 : 1);
    sum += weight * std::log2(std::abs(static_cast<double>(access.map.strides[axis])));
    total_weight += weight;
  }
  return total_weight == 0 ? HUGE_VAL : sum / total_weight;
}

// Joins `minor` with an axis that every map steps through just beyond it, if there is one, which is left with extent 1.
bool JoinWithMajor(Kernel& kernel, int minor) {
  Axis& ours = kernel.axes[minor];
  for (int major = 0; major < std::ssize(kernel.axes) && ours.extent > 1; ++major) {
    Axis& theirs = kernel.axes[major];
    const auto continues = [&](const Instruction& code) {
      return !HasMap(code.op) || code.map.strides[major] == code.map.strides[minor] * ours.extent;
    };
    if (major != minor && theirs.extent > 1 && theirs.inner == ours.inner &&
        std::ranges::all_of(kernel.code, continues)) {
      ours.extent *= std::exchange(theirs.extent, 1);
      return true;
    }
  }
  return false;
}

}  // namespace

void SplitAxis(Kernel& kernel, int axis, int64_t minor) {
  kernel.axes.insert(kernel.axes.begin() + axis, {kernel.axes[axis].extent / minor, kernel.axes[axis].inner});
  kernel.axes[axis + 1].extent = minor;
  for (Instruction& code : kernel.code) {
    if (HasMap(code.op)) code.map.strides.insert(code.map.strides.begin() + axis, code.map.strides[axis] * minor);
  }
}

void ReorderAxes(Kernel& kernel, const std::vector<int>& order) {
  const auto reorder = [&]<typename T>(std::vector<T>& items) {
    std::vector<T> reordered;
    reordered.reserve(order.size());
    for (const int axis : order) reordered.push_back(axis < 0 ? T() : items[axis]);
    items = std::move(reordered);
  };
  reorder(kernel.axes);
  for (Instruction& code : kernel.code) {
    if (HasMap(code.op)) reorder(code.map.strides);
  }
}

void SimplifyAxes(Kernel& kernel) {
  for (int axis = 0; axis < std::ssize(kernel.axes); ++axis) {
    while (JoinWithMajor(kernel, axis)) {
    }
  }
  std::vector<int> order;
  std::vector<double> step_sizes;
  for (int axis = 0; axis < std::ssize(kernel.axes); ++axis) {
    step_sizes.push_back(StepSize(kernel, axis));
    if (kernel.axes[axis].extent > 1) order.push_back(axis);
  }
  std::ranges::stable_sort(order, [&](int a, int b) { return step_sizes[a] > step_sizes[b]; });
  ReorderAxes(kernel, order);
}

}  // namespace nnc::kernel
