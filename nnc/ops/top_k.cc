#include "nnc/ops/top_k.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "nnc/ops/definition.h"
#include "nnc/ops/indexing.h"

namespace nnc {
namespace {

// An element in a total order with no NaN: by key, and then by rising rank. The rank is its position, plus the axis's
// size if it has to lose ties of infinity, which NaN's key is.
struct Entry {
  Expr key;
  Expr rank;
};

DType RankType(int64_t size) { return size < (1 << 29) ? kInt32 : kInt64; }

Entry EntriesOf(const Expr& x, int axis, bool largest) {
  const int64_t size = x.shape()[axis];
  return {IsFloat(x.dtype()) ? Where(IsNan(x), std::numeric_limits<double>::infinity(), x) : x,
          Cast(Iota(x.shape(), axis), RankType(size)) + Where(IsNan(x) ^ largest, Size(size), 0)};
}

Expr Precedes(const Entry& a, const Entry& b, bool largest) {
  return (largest ? a.key > b.key : a.key < b.key) | ((a.key == b.key) & (a.rank < b.rank));
}

// The ranks of the best k, from two reductions each. For a few, that is several times faster than the network.
constexpr int64_t kMaxSelections = 8;

Expr Select(Lowering& l, const Entry& entries, int64_t k, int axis, bool largest) {
  const Reduction best_of = largest ? Reduction::kMax : Reduction::kMin;
  const Expr worst = l.Reduce(largest ? Reduction::kMin : Reduction::kMax, entries.key, {axis});
  const Expr no_rank = Size(2 * entries.rank.shape()[axis]);
  Expr remains = true;
  Expr ranks = 0;
  for (int64_t i = 0; i < k; ++i) {
    const Expr key = l.Reduce(best_of, Where(remains, entries.key, worst), {axis});
    const Expr rank = l.Reduce(Reduction::kMin, Where(remains & (entries.key == key), entries.rank, no_rank), {axis});
    remains = Precedes({key, rank}, entries, largest);
    ranks = Where(Iota(l.result_type(0).shape(), axis) == i, rank, ranks);
  }
  return ranks;
}

// A bitonic network along one axis, of which each step is a map. Every comparison puts the better element first, so any
// length works: elements past the end count as the worst, and never move.
class Network {
 public:
  Network(Lowering& l, const Entry& entries, int axis, bool largest)
      : l_(l), axis_(axis), largest_(largest), index_type_(entries.rank.dtype()) {
    Store(entries);
  }

  // The ranks of the best k.
  Array Best(int64_t k) && {
    const auto block = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(k)));
    SortBlocks(block);
    MergeBlocks(block);
    return ranks_.View(ranks_.layout.Slice(axis_, 0, k));
  }

 private:
  // Sorts each block of `size` places, a power of two.
  void SortBlocks(int64_t size) {
    for (int64_t run = 1; run < size; run *= 2) {
      const Expr place = Places(length());
      const Expr mirror = place ^ Size((2 * run) - 1);
      Choose({keys_, ranks_}, AtIfPresent(mirror, place), place < mirror);
      SortBitonicBlocks(run);
    }
  }

  // Keeps the better half of each pair of sorted blocks, until one block is left.
  void MergeBlocks(int64_t size) {
    while (length() > size) {
      const Expr kept = Places((length() / (2 * size) * size) + std::min(length() % (2 * size), size));
      const Expr place = kept + (kept & Size(-size));
      Choose(AtIfPresent(place, place), AtIfPresent(place ^ Size((2 * size) - 1), place), true);
      SortBitonicBlocks(size);
    }
  }

  int64_t length() const { return keys_.shape()[axis_]; }

  Expr Places(int64_t count) const {
    Dims shape = l_.Input(0).shape();
    shape[axis_] = count;
    return Cast(Iota(shape, axis_), index_type_);
  }

  void Store(const Entry& entry) {
    const Layout layout = Layout::Contiguous(entry.rank.shape());
    keys_ = l_.Store(entry.key, entry.key.dtype(), layout);
    ranks_ = l_.Store(entry.rank, index_type_, layout);
  }

  Entry AtIfPresent(const Expr& wanted, const Expr& otherwise) const {
    const Layout first = keys_.layout.Slice(axis_, 0, 1);
    const Expr offset = Cast(Where(wanted < Size(length()), wanted, otherwise), kInt64) * Size(first.strides[axis_]);
    return {LoadAt(keys_.View(first), offset), LoadAt(ranks_.View(first), offset)};
  }

  void Choose(const Entry& own, const Entry& other, const Expr& wants_better) {
    const Expr swaps = Precedes(own, other, largest_) ^ wants_better;
    Store({Where(swaps, other.key, own.key), Where(swaps, other.rank, own.rank)});
  }

  // Most steps are these. Their partners lie a fixed distance ahead or behind, so they need no gather.
  void SortBitonicBlocks(int64_t size) {
    for (int64_t distance = size / 2; distance > 0; distance /= 2) {
      const Expr place = Places(length());
      const Expr is_second = (place & Size(distance)) > command::Cast(0, index_type_);
      const Expr has_second = (!is_second) & (place < Cast(Size(length() - distance), index_type_));
      const auto partner = [&](const Array& array) {
        const auto shifted = [&](int64_t by) {
          return array.View({array.shape(), array.layout.strides, by * array.layout.strides[axis_]});
        };
        return Where(is_second, LoadIf(shifted(-distance), is_second),
                     Where(has_second, LoadIf(shifted(distance), has_second), array));
      };
      Choose({keys_, ranks_}, {partner(keys_), partner(ranks_)}, !is_second);
    }
  }

  Lowering& l_;
  int axis_;
  bool largest_;
  DType index_type_;
  Array keys_;
  Array ranks_;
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
          const auto axis = static_cast<int>(l.attributes()[1]);
          const bool largest = l.attributes()[2] != 0;
          const Entry entries = EntriesOf(l.Input(0), axis, largest);
          const Expr ranks =
              k <= kMaxSelections ? Select(l, entries, k, axis, largest) : Network(l, entries, axis, largest).Best(k);
          const Expr size = Size(l.Input(0).shape()[axis]);
          l.SetResult(0, Where(ranks < size, ranks, ranks - size));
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
