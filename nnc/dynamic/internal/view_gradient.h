// Gradients between a variable and its views. A variable's gradient has the shape of its dense layout, `whole`, but may
// lie in memory in any way, so that passing one on rarely copies it.

#ifndef NNC_DYNAMIC_INTERNAL_VIEW_GRADIENT_H_
#define NNC_DYNAMIC_INTERNAL_VIEW_GRADIENT_H_

#include "nnc/dynamic/tensor.h"

namespace nnc::internal {

// Adds the gradient of a view to that of its variable, which starts undefined.
void AccumulateView(Tensor& total, const Layout& whole, const Layout& view, Tensor gradient);

// The part of a variable's gradient that belongs to a view.
Tensor ViewOfGradient(const Tensor& total, const Layout& whole, const Layout& view);

// The gradient as a variable that lies like `whole` and that nothing else can see. Copies only if it has to.
Tensor Exclusive(Tensor total, const Layout& whole);

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_VIEW_GRADIENT_H_
