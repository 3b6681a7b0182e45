#include "nnc/compiler/slicing.h"

#include <algorithm>

namespace nnc::compiler {
namespace {

using command::Array;
using command::LibraryCall;
using Use = Slicing::Use;

// A buffer moves by one stride, so all of a step's accesses to it must agree on that.
bool AddUse(Slicing& slicing, const Use& use) {
  const auto known = std::ranges::find(slicing.uses, use.buffer, &Use::buffer);
  if (known == slicing.uses.end()) {
    slicing.uses.push_back(use);
    return true;
  }
  known->is_confined &= use.is_confined;
  return known->span == use.span;
}

bool IsConfined(const kernel::Kernel& kernel, const kernel::Instruction& access) {
  const bool has_offset = access.op != kernel::Op::kStore && access.args[IsStore(access.op) ? 1 : 0] != kernel::kNone;
  int64_t low = access.map.offset;
  int64_t high = access.map.offset;
  for (size_t axis = 1; axis < kernel.axes.size(); ++axis) {
    (access.map.strides[axis] < 0 ? low : high) += access.map.strides[axis] * (kernel.axes[axis].extent - 1);
  }
  return !has_offset && low >= 0 && high < access.map.strides[0];
}

std::optional<Slicing> FindSlicing(const kernel::Kernel& kernel) {
  if (kernel.axes.empty() || kernel.axes[0].inner) return std::nullopt;
  const int64_t extent = kernel.axes[0].extent;
  Slicing slicing{.extent = extent, .max_slices = extent};
  for (const kernel::Instruction& code : kernel.code) {
    if (!HasMap(code.op)) continue;
    const int64_t stride = code.map.strides[0];
    // A slice does not know its number.
    if (code.op == kernel::Op::kIndex && stride != 0) return std::nullopt;
    if (IsStore(code.op) && stride == 0) return std::nullopt;
    if (IsAccess(code.op) && !AddUse(slicing, {code.buffer, stride * extent, IsConfined(kernel, code)}))
      return std::nullopt;
  }
  return slicing;
}

// The array besides `a` whose first axis is cut. A weight's gradient is summed over the slices.
template <typename Call>
auto& OtherSliced(Call& call) {
  return call.kind == LibraryCall::Kind::kConvWeightGradient ? call.b : call.out;
}

std::optional<Slicing> FindSlicing(const LibraryCall& call, int64_t min_size) {
  if (min_size == 0) return std::nullopt;
  const int64_t extent = call.a.shape()[0];
  Slicing slicing{.extent = extent, .max_slices = extent / min_size};
  bool agrees = true;
  const auto add = [&](const Array& array) {
    const Layout& layout = array.layout;
    const int64_t stride = &array == &call.a || &array == &OtherSliced(call) ? layout.strides[0] : 0;
    const bool is_confined = layout.offset + layout.Slice(0, 0, 1).span() <= stride;
    agrees &= AddUse(slicing, {array.buffer, stride * extent, is_confined});
  };
  ForEachInput(call, add);
  add(call.out);
  return agrees ? std::optional(slicing) : std::nullopt;
}

}  // namespace

std::optional<Slicing> FindSlicing(const runtime::Step& step, const runtime::Backend& backend) {
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) return FindSlicing(*kernel);
  if (const auto* call = std::get_if<LibraryCall>(&step.work)) return FindSlicing(*call, backend.MinTileSize(*call));
  return std::nullopt;
}

void Slice(runtime::Step& step, const Slicing& slicing, int64_t slices) {
  if (auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
    kernel->axes[0].extent /= slices;
  } else {
    auto& call = std::get<LibraryCall>(step.work);
    call.a.layout.shape[0] /= slices;
    OtherSliced(call).layout.shape[0] /= slices;
  }
  for (const Use& use : slicing.uses) step.tile_strides.push_back(use.span / slices);
}

}  // namespace nnc::compiler
