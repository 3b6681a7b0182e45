#include "viz/viewer/panels/slice.h"

#include <algorithm>
#include <utility>

namespace nnc::viewer::panels {
namespace {

using record::kNone;
using record::Window;

constexpr int64_t kMargin = 64;
static_assert(3 * (kMaxSpan + kMargin) * (kMaxSpan + kMargin) <= Window::kMaxElements);

bool IsFixed(const Window& slice, int axis) {
  return axis != slice.row_axis && axis != slice.column_axis && axis != slice.plane_axis;
}

}  // namespace

Window FirstSlice(const Dims& shape) {
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.push_back(axis);
  }
  // Pictures whose colours come last.
  if (axes.size() >= 3 && shape.back() == 3 && shape[axes[axes.size() - 2]] > 3) axes.erase(axes.size() - 1);

  Window slice = {.first = Dims::Filled(shape.size(), 0)};
  if (axes.size() == 1) slice.row_axis = axes[0];
  if (axes.size() >= 2) {
    slice.row_axis = axes[axes.size() - 2];
    slice.column_axis = axes.back();
  }
  slice.rows = SizeAlong(shape, slice.row_axis);
  slice.columns = SizeAlong(shape, slice.column_axis);
  return slice;
}

int ColorAxisOf(const Window& slice, const Dims& shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] == 3 && axis != slice.row_axis && axis != slice.column_axis) return axis;
  }
  return kNone;
}

void StepSlice(Window& slice, const Dims& shape, int direction) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (!IsFixed(slice, axis) || shape[axis] == 0) continue;
    const int64_t next = slice.first[axis] + direction;
    slice.first[axis] = (next + shape[axis]) % shape[axis];
    if (slice.first[axis] == next) return;
  }
}

Window WindowAround(const Window& part, const Dims& shape) {
  Window window = part;
  for (const auto& [axis, size] : {std::pair(part.row_axis, &window.rows), {part.column_axis, &window.columns}}) {
    if (axis == kNone) continue;
    int64_t& first = window.first[axis];
    const bool whole = shape[axis] <= kMaxSpan;
    first = whole ? 0 : first / kMargin * kMargin;
    *size = whole ? shape[axis] : std::min((*size + kMargin - 1) / kMargin * kMargin + kMargin, shape[axis] - first);
  }
  return window;
}

std::optional<Patch> Patch::Of(std::shared_ptr<const record::Elements> elements, DType dtype, const Window& part) {
  const Window& has = elements->window;
  if (has.first.size() != part.first.size() || elements->bytes.empty()) return std::nullopt;
  Patch patch;
  for (int axis = 0; axis < part.first.size(); ++axis) {
    Run run = {.first = has.first[axis]};
    if (axis == has.plane_axis) run = {run.first, has.planes, has.rows * has.columns};
    if (axis == has.row_axis) run = {run.first, has.rows, has.columns};
    if (axis == has.column_axis) run = {run.first, has.columns, 1};

    const int64_t first = part.first[axis];
    if (axis == part.row_axis || axis == part.column_axis) {
      const bool is_row = axis == part.row_axis;
      if (first >= run.first + run.size || first + (is_row ? part.rows : part.columns) <= run.first)
        return std::nullopt;
      (is_row ? patch.rows_ : patch.columns_) = run;
    } else {
      if (!run.Has(first) || (axis == part.plane_axis && !run.Has(first + part.planes - 1))) return std::nullopt;
      if (axis == part.plane_axis) patch.planes_ = run;
      patch.offset_ += (first - run.first) * run.stride;
    }
  }
  patch.elements_ = std::move(elements);
  patch.dtype_ = dtype;
  return patch;
}

Number Patch::At(int64_t row, int64_t column, int plane) const {
  const int64_t position = offset_ + (row - rows_.first) * rows_.stride + (column - columns_.first) * columns_.stride +
                           plane * planes_.stride;
  return Number::Load(dtype_, &elements_->bytes[position * SizeOf(dtype_)]);
}

}  // namespace nnc::viewer::panels
