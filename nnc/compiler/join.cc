#include "nnc/compiler/join.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "nnc/kernel/axes.h"
#include "nnc/kernel/builder.h"

namespace nnc::compiler {
namespace {

using kernel::Id;
using kernel::Instruction;
using kernel::Kernel;

// The widest plain access to the buffer.
std::optional<Id> FindAccess(const Kernel& kernel, int buffer) {
  std::optional<Id> best;
  for (Id id = 0; id < std::ssize(kernel.code); ++id) {
    const Instruction& code = kernel.code[id];
    if (code.buffer != buffer || !IsPlainAccess(code)) continue;
    if (!best || Footprint(kernel, code.map) > Footprint(kernel, kernel.code[*best].map)) best = id;
  }
  return best;
}

// One of the two kernels, and its access to the buffer that links them.
struct Side {
  const kernel::IndexMap& map() const { return kernel.code[access].map; }

  // The axes along which the access moves, by ascending stride, or the others, innermost first.
  std::vector<int> Axes(bool linked) const {
    std::vector<int> axes;
    for (int axis = static_cast<int>(kernel.axes.size()) - 1; axis >= 0; --axis) {
      if ((map().strides[axis] != 0) == linked) axes.push_back(axis);
    }
    std::ranges::stable_sort(axes, {}, [&](int axis) { return map().strides[axis]; });
    return axes;
  }

  Kernel kernel;
  Id access;
};

// Splits axes until the linked ones, or the others, agree one by one.
bool Refine(Side& a, Side& b, bool linked) {
  for (size_t i = 0;; ++i) {
    const std::vector<int> ours = a.Axes(linked);
    const std::vector<int> theirs = b.Axes(linked);
    if (i == ours.size() || i == theirs.size()) return ours.size() == theirs.size();
    const int64_t our_extent = a.kernel.axes[ours[i]].extent;
    const int64_t their_extent = b.kernel.axes[theirs[i]].extent;
    const auto [smaller, larger] = std::minmax(our_extent, their_extent);
    if (a.map().strides[ours[i]] != b.map().strides[theirs[i]] || larger % smaller != 0) return false;
    if (our_extent > smaller) SplitAxis(a.kernel, ours[i], smaller);
    if (their_extent > smaller) SplitAxis(b.kernel, theirs[i], smaller);
  }
}

// Gives `narrow` the axes of `wide`. The axes that it lacks must be all the inner ones, so that it runs once for each
// outer point. If both have inner axes, those must be the same. Returns why it cannot, or nothing.
std::string_view Align(Side& wide, Side& narrow) {
  const bool lacks_axes = narrow.Axes(false).empty() && !wide.Axes(false).empty();
  if (!Refine(wide, narrow, true)) return "their loops step through the value in ways that do not line up";
  if (!lacks_axes && !Refine(wide, narrow, false)) return "both loop over more than the value, and those loops differ";
  std::vector<int> order(wide.kernel.axes.size(), -1);
  for (const bool linked : {true, false}) {
    const std::vector<int> from = narrow.Axes(linked);
    const std::vector<int> to = wide.Axes(linked);
    for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  }
  const bool wide_reduces = InnerCount(wide.kernel) > 1;
  const bool narrow_reduces = InnerCount(narrow.kernel) > 1;
  if (lacks_axes && narrow_reduces) return "one reduces across the value's elements, and the other loops within each";
  ReorderAxes(narrow.kernel, order);
  for (size_t axis = 0; axis < order.size(); ++axis) {
    bool& inner = wide.kernel.axes[axis].inner;
    if (lacks_axes && inner != (order[axis] < 0)) {
      return "one repeats each element of the value, as a broadcast does, along other axes than those that it reduces";
    }
    if (wide_reduces && narrow_reduces && inner != narrow.kernel.axes[axis].inner)
      return "they reduce over different axes";
    inner = inner || narrow.kernel.axes[axis].inner;
  }
  narrow.kernel.axes = wide.kernel.axes;
  return {};
}

const Instruction* FindStore(const Kernel& kernel, int buffer) {
  const auto store = std::ranges::find_if(
      kernel.code, [&](const Instruction& code) { return IsStore(code.op) && code.buffer == buffer; });
  return store == kernel.code.end() ? nullptr : &*store;
}

std::optional<Kernel> Concatenate(const Kernel& first, const Kernel& second) {
  kernel::Builder builder(first.axes);
  std::vector<Id> first_ids;
  for (const Instruction& code : first.code) first_ids.push_back(builder.Copy(code, first_ids));
  std::vector<Id> ids;
  for (const Instruction& code : second.code) {
    const Instruction* store = code.op == kernel::Op::kLoad ? FindStore(first, code.buffer) : nullptr;
    if (store != nullptr && (!IsPlainAccess(code) || code.map != store->map)) return std::nullopt;
    ids.push_back(store != nullptr ? first_ids[store->args[0]] : builder.Copy(code, ids));
  }
  return std::move(builder).Finish();
}

// Whether each store into memory that held an older buffer overwrites only the element that its own point has loaded.
bool OverwritesSafely(const Kernel& kernel, std::span<const runtime::Buffer> buffers) {
  for (const Instruction& store : kernel.code) {
    if (!IsStore(store.op) || buffers[store.buffer].replaces < 0) continue;
    for (const Instruction& code : kernel.code) {
      if (code.buffer != buffers[store.buffer].replaces) continue;
      if (IsStore(code.op) || !IsPlainAccess(code) || code.map != store.map) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Kernel> Join(const Kernel& first, const Kernel& second, int link,
                           std::span<const runtime::Buffer> buffers, std::string_view& refusal) {
  const auto refuse = [&](std::string_view reason) {
    refusal = reason;
    return std::nullopt;
  };
  const std::optional<Id> first_access = FindAccess(first, link);
  const std::optional<Id> second_access = FindAccess(second, link);
  if (!first_access || !second_access) return refuse("the reader's addresses are computed or masked, as in a gather");
  const kernel::IndexMap& first_map = first.code[*first_access].map;
  const kernel::IndexMap& second_map = second.code[*second_access].map;
  if (first_map.offset != second_map.offset || Footprint(first, first_map) != Footprint(second, second_map)) {
    return refuse("the reader takes other elements than the producer stores, as a slice or overlapping windows do");
  }

  Side a{first, *first_access};
  Side b{second, *second_access};
  refusal = PointCount(first) >= PointCount(second) ? Align(a, b) : Align(b, a);
  if (!refusal.empty()) return std::nullopt;
  std::optional<Kernel> joined = Concatenate(a.kernel, b.kernel);
  if (!joined) return refuse("the reader also needs elements that other points of the producer's kernel make");
  if (!OverwritesSafely(*joined, buffers)) return refuse("one would overwrite, in place, what the other still uses");
  SimplifyAxes(*joined);
  return joined;
}

}  // namespace nnc::compiler
