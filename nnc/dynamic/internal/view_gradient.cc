#include "nnc/dynamic/internal/view_gradient.h"

#include <utility>

#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/internal/dispatch.h"
#include "nnc/dynamic/internal/variable.h"

namespace nnc::internal {
namespace {

bool LiesLike(const Tensor& tensor, const Layout& whole) {
  return SameElements(tensor.layout(), whole) && View::Of(tensor).value().layout.count() == whole.count();
}

Tensor ZerosAs(const Tensor& model, DType dtype, const Layout& whole) {
  return WithLayout(Zeros({whole.count()}, {dtype, model.device()}), whole);
}

// For a view that has each element of the variable once: the same gradient, in the variable's shape.
Tensor Rearranged(const Tensor& gradient, const Layout& whole, const Layout& view) {
  const Dims order = whole.order();
  Dims inverse = order;
  for (int i = 0; i < order.size(); ++i) inverse[static_cast<int>(order[i])] = i;
  return gradient.Permute(view.order()).Reshape(whole.Permute(order).shape).Permute(inverse);
}

void Add(Tensor& total, Tensor gradient) { total = total.defined() ? total + gradient : std::move(gradient); }

}  // namespace

void AccumulateView(Tensor& total, const Layout& whole, const Layout& view, Tensor gradient) {
  if (SameElements(view, whole)) return Add(total, std::move(gradient));
  if (view.count() == 0) return;
  if (view.is_broadcast()) {
    Layout source = view;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.strides[axis] == 0) source.shape[axis] = 1;
    }
    return AccumulateView(total, whole, source, SumTo(gradient, source.shape));
  }
  if (view.may_overlap()) {
    const Tensor sums = ZerosAs(gradient, ComputeType(gradient.dtype()), whole);
    AddInto(WithLayout(sums, view), gradient);
    return Add(total, sums.To(gradient.dtype()));
  }
  if (view.count() == whole.count()) return Add(total, Rearranged(gradient, whole, view));
  total = total.defined() ? Exclusive(std::move(total), whole) : ZerosAs(gradient, gradient.dtype(), whole);
  AddInto(WithLayout(total, view), gradient);
}

Tensor ViewOfGradient(const Tensor& total, const Layout& whole, const Layout& view) {
  if (SameElements(view, whole)) return total;
  return WithLayout(LiesLike(total, whole) ? total : CopyAs(total, total.dtype(), whole.order()), view);
}

Tensor Exclusive(Tensor total, const Layout& whole) {
  return View::Of(total).is_only_handle() && LiesLike(total, whole) ? std::move(total)
                                                                    : CopyAs(total, total.dtype(), whole.order());
}

}  // namespace nnc::internal
