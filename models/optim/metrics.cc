#include "models/optim/metrics.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/ops/ops.h"

namespace nnc {

Tensor InTopK(const Operand& scores, const Tensor& labels, int64_t k) {
  const CallSite site(scores.where());
  if (labels.rank() != scores.rank() - 1 ||
      !std::ranges::equal(labels.shape(), std::span(scores.shape()).first(labels.rank()))) {
    Fail(absl::StrCat("accuracy: scores ", ToString(scores.shape()), " need one label a row, not ",
                      ToString(labels.shape())));
  }
  if (k < 1 || k > scores.size(-1)) Fail(absl::StrCat("accuracy: k must be from 1 to ", scores.size(-1), ", not ", k));

  // Counts the classes that rank above the label's, which needs no sorting.
  const NoGrad no_grad;
  const Tensor label = labels.Unsqueeze(-1);
  const Tensor own = Gather(scores, -1, label);
  const Tensor earlier = Arange(scores.size(-1), {.device = scores.device()}) < label;
  const Tensor above = Where(earlier, scores >= own, scores > own);
  return Where(Any(IsNan(scores), -1), false, Sum(above, -1) < k);
}

Tensor Accuracy(const Operand& scores, const Tensor& labels, int64_t k) {
  const CallSite site(scores.where());
  return Mean(InTopK(scores, labels, k).To(kFloat32));
}

}  // namespace nnc
