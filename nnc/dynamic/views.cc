// Views: each is a new layout over the same variable, and runs nothing.

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/internal/variable.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {
namespace {

using internal::WithLayout;

// Runs `make`, and puts the view's name and the tensor into any error.
template <typename Make>
Tensor MakeView(const Tensor& tensor, std::string_view name, Location where, Make make) {
  const CallSite site(where);
  const Layout& layout = tensor.layout();
  try {
    return WithLayout(tensor, make(layout));
  } catch (const Error& error) {
    Fail(absl::StrCat(name, ": ", error.cause(), "\n  of ", ToString(tensor.dtype(), layout.shape)));
  }
}

// Unlike NormalizeAxis, refuses rank 0.
int ExistingAxis(int64_t axis, const Layout& layout) {
  if (layout.rank() == 0) Fail("a tensor of rank 0 has no axes");
  return NormalizeAxis(axis, layout.rank());
}

// Fills in a size of -1, and checks the count.
Dims ResolveShape(const Dims& wanted, int64_t count) {
  Dims shape = wanted;
  int64_t* const open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  CheckShape(shape);
  const int64_t known = ElementCount(shape);
  if (open != shape.end() && known > 0) *open = count / known;
  if (ElementCount(shape) != count || (open != shape.end() && known == 0)) {
    Fail(absl::StrCat("shape ", ToString(wanted), " does not fit ", count, " elements"));
  }
  return shape;
}

}  // namespace

Tensor Tensor::View(const Dims& shape, Location where) const {
  return MakeView(*this, "view", where, [&](const Layout& layout) {
    const std::optional<Layout> view = layout.Reshape(ResolveShape(shape, layout.count()));
    if (!view) {
      Fail(absl::StrCat("strides ", ToString(layout.strides), " cannot be seen as shape ", ToString(shape),
                        " without a copy; use Reshape"));
    }
    return *view;
  });
}

Tensor Tensor::Reshape(const Dims& shape, Location where) const {
  bool must_copy = false;
  const Tensor view = MakeView(*this, "reshape", where, [&](const Layout& layout) {
    const std::optional<Layout> reshaped = layout.Reshape(ResolveShape(shape, layout.count()));
    must_copy = !reshaped;
    return reshaped.value_or(layout);
  });
  return must_copy ? Contiguous(MemoryFormat::kContiguous, where).View(shape, where) : view;
}

Tensor Tensor::Flatten(int64_t first, int64_t last, Location where) const {
  const CallSite site(where);
  const int begin = NormalizeAxis(first, rank());
  const int end = NormalizeAxis(last, rank());
  if (begin > end) Fail(absl::StrCat("flatten: axis ", first, " comes after axis ", last, " in ", ToString(shape())));
  Dims flat = rank() == 0 ? Dims{1} : shape();
  for (int axis = end; axis > begin; --axis) {
    flat[begin] *= flat[axis];
    flat.erase(axis);
  }
  return Reshape(flat);
}

Tensor Tensor::Permute(const Dims& axes, Location where) const {
  return MakeView(*this, "permute", where, [&](const Layout& layout) {
    Dims order = axes;
    for (int64_t& axis : order) axis = ExistingAxis(axis, layout);
    if (!std::ranges::is_permutation(order, layout.order())) Fail(ToString(axes) + " must name each axis once");
    return layout.Permute(order);
  });
}

Tensor Tensor::Transpose(int64_t a, int64_t b, Location where) const {
  return MakeView(*this, "transpose", where, [&](Layout layout) {
    const int first = NormalizeAxis(a, layout.rank());
    const int second = NormalizeAxis(b, layout.rank());
    std::swap(layout.shape[first], layout.shape[second]);
    std::swap(layout.strides[first], layout.strides[second]);
    return layout;
  });
}

Tensor Tensor::Squeeze(Location where) const {
  return MakeView(*this, "squeeze", where, [&](Layout layout) {
    for (int axis = layout.rank() - 1; axis >= 0; --axis) {
      if (layout.shape[axis] == 1) layout = layout.Select(axis, 0);
    }
    return layout;
  });
}

Tensor Tensor::Squeeze(int64_t axis, Location where) const {
  return MakeView(*this, "squeeze", where, [&](const Layout& layout) {
    const int position = NormalizeAxis(axis, layout.rank());
    return layout.rank() > 0 && layout.shape[position] == 1 ? layout.Select(position, 0) : layout;
  });
}

Tensor Tensor::Unsqueeze(int64_t axis, Location where) const {
  return MakeView(*this, "unsqueeze", where,
                  [&](const Layout& layout) { return layout.Unsqueeze(NormalizeAxis(axis, layout.rank() + 1)); });
}

Tensor Tensor::Expand(const Dims& shape, Location where) const {
  return MakeView(*this, "expand", where, [&](const Layout& layout) {
    Dims target = shape;
    const int lead = target.size() - layout.rank();
    for (int axis = std::max(lead, 0); axis < target.size(); ++axis) {
      if (target[axis] == -1) target[axis] = layout.shape[axis - lead];
    }
    CheckShape(target);
    return layout.Expand(target);
  });
}

Tensor Tensor::Narrow(int64_t axis, int64_t begin, int64_t size, Location where) const {
  return MakeView(*this, "narrow", where, [&](const Layout& layout) {
    const int position = ExistingAxis(axis, layout);
    const int64_t length = layout.shape[position];
    const int64_t first = begin < 0 ? begin + length : begin;
    if (first < 0 || size < 0 || size > length - first) {
      Fail(absl::StrCat(size, " elements from ", begin, " do not fit in axis ", axis, " of size ", length));
    }
    return layout.Slice(position, first, size);
  });
}

Tensor Tensor::Slice(int64_t axis, int64_t begin, int64_t end, int64_t step, Location where) const {
  return MakeView(*this, "slice", where, [&](const Layout& layout) {
    if (step <= 0) Fail(absl::StrCat("the step must be positive, not ", step));
    const int position = ExistingAxis(axis, layout);
    const int64_t length = layout.shape[position];
    const auto clamp = [&](int64_t index) {
      return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length);
    };
    const int64_t covered = clamp(end) - clamp(begin);
    return layout.Slice(position, clamp(begin), covered <= 0 ? 0 : (covered - 1) / step + 1, step);
  });
}

Tensor Tensor::Select(int64_t axis, int64_t index, Location where) const {
  return MakeView(*this, "select", where, [&](const Layout& layout) {
    const int position = ExistingAxis(axis, layout);
    const int64_t length = layout.shape[position];
    if (index < -length || index >= length) {
      Fail(absl::StrCat("index ", index, " is out of range for axis ", axis, " of size ", length));
    }
    return layout.Select(position, index < 0 ? index + length : index);
  });
}

Tensor Tensor::AsStrided(const Layout& layout, Location where) const {
  return MakeView(*this, "as_strided", where, [&](const Layout& /*own*/) {
    CheckShape(layout.shape);
    const int64_t available = internal::View::VariableOf(*this).cell->value->layout.count();
    bool fits = layout.strides.size() == layout.rank() && layout.offset >= 0 && layout.offset <= available;
    for (int axis = 0; fits && axis < layout.rank(); ++axis) {
      const int64_t stride = layout.strides[axis];
      fits = stride >= 0 && stride <= kMaxElements / std::max<int64_t>(layout.shape[axis], 1);
    }
    if (!fits || layout.offset + layout.span() > available) {
      Fail(absl::StrCat("shape ", ToString(layout.shape), " with strides ", ToString(layout.strides), " and offset ",
                        layout.offset, " does not lie within the variable's ", available, " elements"));
    }
    return layout;
  });
}

Tensor Tensor::Detach() const {
  auto twin = internal::Ref<internal::Variable>::Make();
  twin->cell = internal::View::VariableOf(*this).cell;
  twin->name = view_->variable->name;
  return internal::View::Wrap(std::move(twin), dtype(), layout());
}

}  // namespace nnc
