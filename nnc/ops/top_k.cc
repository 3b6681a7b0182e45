#include "nnc/ops/top_k.h"

#include <algorithm>
#include <bit>

#include "nnc/ops/definition.h"
#include "nnc/ops/indexing.h"

namespace nnc {
namespace {

// A bitonic network over the positions along one axis, of which each step is a map. Every comparison puts the better
// element first, so any length works: elements past the end count as the worst, and never move.
class Network {
 public:
  Network(Lowering& l, int axis, bool largest)
      : l_(l), keys_(l.InputArray(0)), axis_(axis), largest_(largest), order_(Store(Positions(keys_.shape()[axis]))) {}

  // Sorts each block of `size` places, a power of two.
  void SortBlocks(int64_t size) {
    for (int64_t run = 1; run < size; run *= 2) {
      Exchange((2 * run) - 1);
      SortBitonicBlocks(run);
    }
  }

  // Keeps the better half of each pair of sorted blocks, until one block is left.
  void MergeBlocks(int64_t size) {
    while (length() > size) {
      const Expr place = Positions((length() / (2 * size) * size) + std::min(length() % (2 * size), size));
      const Expr first = place + (place & Size(-size));
      Choose(first, first ^ Size((2 * size) - 1));
      SortBitonicBlocks(size);
    }
  }

  Array First(int64_t count) const { return order_.View(order_.layout.Slice(axis_, 0, count)); }

 private:
  int64_t length() const { return order_.shape()[axis_]; }

  Expr Positions(int64_t count) const {
    Dims shape = keys_.shape();
    shape[axis_] = count;
    return Iota(shape, axis_);
  }

  Array Store(const Expr& order) const { return l_.Store(order, kInt64, Layout::Contiguous(order.shape())); }

  Expr At(const Array& array, const Expr& position) const {
    const Layout first = array.layout.Slice(axis_, 0, 1);
    return LoadAt(array.View(first), position * Size(array.layout.strides[axis_]));
  }

  // Whether the element at position a comes before that at b.
  Expr Precedes(const Expr& a, const Expr& b) const {
    const auto exceeds = [](const Expr& x, const Expr& y) { return (x > y) | (IsNan(x) & !IsNan(y)); };
    const Expr x = At(keys_, largest_ ? a : b);
    const Expr y = At(keys_, largest_ ? b : a);
    return exceeds(x, y) | ((!exceeds(y, x)) & (a < b));
  }

  // Of the elements at two places, takes the better if `own` is the earlier place, and otherwise the worse.
  void Choose(const Expr& own, const Expr& partner) {
    const Expr a = At(order_, own);
    const Expr b = At(order_, Where(partner < Size(length()), partner, own));
    order_ = Store(Where(Precedes(a, b) ^ (own < partner), b, a));
  }

  void Exchange(int64_t flipped_bits) {
    const Expr place = Positions(length());
    Choose(place, place ^ Size(flipped_bits));
  }

  void SortBitonicBlocks(int64_t size) {
    for (int64_t distance = size / 2; distance > 0; distance /= 2) Exchange(distance);
  }

  Lowering& l_;
  Array keys_;
  int axis_;
  bool largest_;
  Array order_;
};

constexpr OpDef kTopK = {
    .name = "topk",
    .infer =
        [](Inference& inference) {
          Dims shape = inference.operand(0).shape();
          const int64_t k = inference.attributes()[0];
          int64_t& size = shape[static_cast<int>(inference.attributes()[1])];
          if (k < 0 || k > size) Fail(absl::StrCat("k must be from 0 to ", size, ", not ", k));
          size = k;
          inference.AddResult(kInt64, Layout::Contiguous(shape));
        },
    .lower =
        [](Lowering& l) {
          const int64_t k = l.attributes()[0];
          const auto block = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(k)));
          Network network(l, static_cast<int>(l.attributes()[1]), l.attributes()[2] != 0);
          network.SortBlocks(block);
          network.MergeBlocks(block);
          l.SetResult(0, network.First(k));
        },
    .attribute_names = "k axis largest",
};
NNC_REGISTER_OP(kTopK);

}  // namespace

ValuesAndIndices TopK(const Operand& x, int64_t k, TopKOptions options) {
  const CallSite site(x.where());
  if (x.rank() == 0) internal::Reject(kTopK.name, "needs a tensor with an axis");
  const int axis = internal::CheckedAxis(kTopK.name, options.axis, x.rank());
  const Tensor indices = Apply(kTopK, {x}, {k, axis, static_cast<int64_t>(options.largest)});
  return {Gather(x, axis, indices), indices};
}

}  // namespace nnc
