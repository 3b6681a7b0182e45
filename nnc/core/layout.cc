#include "nnc/core/layout.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace nnc {
namespace {

Dims FirstAxes(int rank) {
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace

std::string ToString(const Dims& dims) { return absl::StrCat("[", absl::StrJoin(dims, ", "), "]"); }

std::string ToString(DType dtype, const Dims& shape) { return absl::StrCat(Name(dtype), ToString(shape)); }

void CheckShape(const Dims& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) Fail(absl::StrCat("shape ", ToString(shape), " has a negative size"));
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      Fail(absl::StrCat("shape ", ToString(shape), " is too large: the limit is 2^48 elements"));
    }
  }
}

Dims BroadcastShapes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  const int lead = result.size() - shorter.size();
  for (int axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[lead + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != size) {
      Fail(absl::StrCat("shapes ", ToString(a), " and ", ToString(b), " do not broadcast: ", size, " vs ",
                        shorter[axis]));
    }
  }
  return result;
}

int NormalizeAxis(int64_t axis, int rank) {
  const int limit = std::max(rank, 1);
  if (axis < -limit || axis >= limit) Fail(absl::StrCat("axis ", axis, " is out of range for rank ", rank));
  return static_cast<int>(axis < 0 ? axis + limit : axis);
}

Layout Layout::Contiguous(const Dims& shape) { return Dense(shape, FirstAxes(shape.size())); }

Layout Layout::Dense(const Dims& shape, const Dims& order) {
  CheckShape(shape);
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    layout.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Layout Layout::ChannelsLast(const Dims& shape) {
  Dims order = FirstAxes(shape.size());
  if (shape.size() > 2) {
    order.erase(1);
    order.push_back(1);
  }
  return Dense(shape, order);
}

int64_t Layout::span() const {
  if (count() == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return last + 1;
}

Dims Layout::order() const {
  Dims axes = FirstAxes(rank());
  const auto stride_of = [&](int64_t axis) {
    return shape[static_cast<int>(axis)] > 1 ? strides[static_cast<int>(axis)] : 0;
  };
  for (int i = 0; i < rank(); ++i) {
    if (stride_of(axes[i]) == 0) continue;
    for (int j = i + 1; j < rank(); ++j) {
      if (stride_of(axes[j]) > stride_of(axes[i])) std::swap(axes[i], axes[j]);
    }
  }
  return axes;
}

bool Layout::is_contiguous() const {
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return count() == 0;
    stride *= shape[axis];
  }
  return true;
}

bool Layout::is_dense() const { return is_contiguous() || Permute(order()).is_contiguous(); }

bool Layout::is_broadcast() const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return count() > 0;
  }
  return false;
}

bool Layout::may_overlap() const {
  if (count() == 0) return false;
  const Layout sorted = Permute(order());
  int64_t reach = 0;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (sorted.shape[axis] > 1 && sorted.strides[axis] <= reach) return true;
    reach += (sorted.shape[axis] - 1) * sorted.strides[axis];
  }
  return false;
}

Layout Layout::Permute(const Dims& axes) const {
  Layout result = *this;
  for (int i = 0; i < rank(); ++i) {
    result.shape[i] = shape[static_cast<int>(axes[i])];
    result.strides[i] = strides[static_cast<int>(axes[i])];
  }
  return result;
}

Layout Layout::Slice(int axis, int64_t begin, int64_t size, int64_t step) const {
  Layout result = *this;
  if (size > 0) result.offset += begin * strides[axis];
  result.shape[axis] = size;
  if (size > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::Select(int axis, int64_t index) const {
  Layout result = Slice(axis, index, 1);
  result.shape.erase(axis);
  result.strides.erase(axis);
  return result;
}

Layout Layout::Unsqueeze(int axis) const {
  Layout result = *this;
  result.shape.insert(axis, 1);
  result.strides.insert(axis, axis < rank() ? shape[axis] * strides[axis] : 1);
  return result;
}

Layout Layout::Expand(const Dims& target) const {
  const auto fail = [&] { Fail(absl::StrCat("shape ", ToString(shape), " does not broadcast to ", ToString(target))); };
  const int lead = target.size() - rank();
  if (lead < 0) fail();
  Layout result{target, Dims::Filled(target.size(), 0), offset};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == target[lead + axis]) {
      result.strides[lead + axis] = strides[axis];
    } else if (shape[axis] != 1) {
      fail();
    }
  }
  return result;
}

std::optional<Layout> Layout::Reshape(const Dims& target) const {
  Layout result = Contiguous(target);
  result.offset = offset;
  if (is_contiguous()) return result;
  // From the innermost axis out, gather runs of our axes that step evenly, and carve the target's axes out of them.
  int axis = rank();
  int64_t run = 1;
  int64_t stride = 1;
  for (int i = target.size() - 1; i >= 0; --i) {
    while (run % target[i] != 0) {
      if (shape[--axis] == 1) continue;
      if (run == 1) stride = strides[axis];
      if (strides[axis] != stride * run) return std::nullopt;
      run *= shape[axis];
    }
    result.strides[i] = stride;
    stride *= target[i];
    run /= target[i];
  }
  return result;
}

bool SameElements(const Layout& a, const Layout& b) {
  if (a.shape != b.shape) return false;
  bool same = a.offset == b.offset;
  for (int axis = 0; axis < a.rank(); ++axis) same &= a.shape[axis] == 1 || a.strides[axis] == b.strides[axis];
  return same || a.count() == 0;
}

}  // namespace nnc
