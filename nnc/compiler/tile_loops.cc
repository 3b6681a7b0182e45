#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "nnc/compiler/passes.h"
#include "nnc/compiler/slicing.h"

namespace nnc::compiler {
namespace {

using runtime::Buffer;
using runtime::Plan;
using runtime::Step;
using Use = Slicing::Use;

// How many steps are searched beyond a loop's last member. It keeps the pass linear.
constexpr int kReach = 256;
constexpr int kMaxMembers = 32;
constexpr int64_t kMaxTiles = 1 << 16;

// What some steps do to memory, as far as their order goes.
struct Effects {
  static Effects Of(const Plan& plan, const Step& step) {
    Effects effects{.commits = step.commits, .can_fail = CanFail(step), .communicates = Communicates(step)};
    for (const int buffer : BuffersOf(step)) effects.used.insert(buffer);
    for (const int buffer : WritesOf(step)) {
      effects.written.insert(buffer);
      if (const int old = plan.buffers[buffer].replaces; old >= 0) effects.replaced.insert(old);
    }
    effects.used.insert(effects.replaced.begin(), effects.replaced.end());
    return effects;
  }

  void Add(const Effects& other) {
    used.insert(other.used.begin(), other.used.end());
    written.insert(other.written.begin(), other.written.end());
    replaced.insert(other.replaced.begin(), other.replaced.end());
    commits |= other.commits;
    can_fail |= other.can_fail;
    communicates |= other.communicates;
  }

  // Whether one side must wholly finish before the other starts. These methods take time in the size of `other`.
  bool Excludes(const Effects& other) const {
    return ((commits || communicates) && other.can_fail) || (can_fail && (other.commits || other.communicates)) ||
           Meet(replaced, other.used) || Meet(used, other.replaced);
  }
  bool IsOrderedWith(const Effects& other) const {
    return Excludes(other) || Meet(written, other.used) || Meet(used, other.written);
  }

  using Buffers = absl::flat_hash_set<int>;
  static bool Meet(const Buffers& many, const Buffers& few) {
    return std::ranges::any_of(few, [&](int buffer) { return many.contains(buffer); });
  }

  Buffers used;
  Buffers written;
  Buffers replaced;
  bool commits = false;
  bool can_fail = false;
  bool communicates = false;
};

// Where a step goes, relative to the loop that is being formed.
enum class Side : uint8_t { kBefore, kInside, kAfter };

struct Item {
  Step step;
  Effects effects;
  std::optional<Slicing> slicing;
  Side side = Side::kBefore;
};

// The steps of a loop to be.
class Group {
 public:
  Group(const Plan& plan, int64_t tile_bytes, int threads) : plan_(&plan), tile_bytes_(tile_bytes), threads_(threads) {}

  int size() const { return size_; }
  int64_t tiles() const { return tiles_; }
  const Effects& effects() const { return effects_; }
  const Use& use(int buffer) const { return uses_.at(buffer); }

  // Adds the step if that is correct, saves a pass over memory and leaves a good number of tiles.
  bool TryAdd(const Item& item) {
    if (!item.slicing || size_ == kMaxMembers || effects_.Excludes(item.effects)) return false;
    bool shares_slices = size_ == 0;
    int64_t largest = largest_bytes_;
    for (const Use& use : item.slicing->uses) {
      const int64_t bytes = use.is_confined ? use.span * SizeOf(plan_->buffers[use.buffer].dtype) : 0;
      largest = std::max(largest, bytes);
      const auto known = uses_.find(use.buffer);
      if (known == uses_.end()) continue;
      const bool is_aligned = use.is_confined && known->second.is_confined && use.span == known->second.span;
      if (!is_aligned && (effects_.written.contains(use.buffer) || item.effects.written.contains(use.buffer)))
        return false;
      shares_slices |= is_aligned && bytes > tile_bytes_;
    }
    if (!shares_slices) return false;
    const int64_t extent = std::gcd(extent_, item.slicing->extent);
    const int64_t max_tiles = std::min(max_tiles_, item.slicing->max_slices);
    const int64_t tiles = ChooseTiles(extent, max_tiles, largest);
    if (tiles == 0) return false;

    std::tie(extent_, max_tiles_, largest_bytes_, tiles_) = std::tuple(extent, max_tiles, largest, tiles);
    for (const Use& use : item.slicing->uses) {
      Use& known = uses_.try_emplace(use.buffer, use).first->second;
      known.is_confined &= use.is_confined && use.span == known.span;
    }
    effects_.Add(item.effects);
    ++size_;
    return true;
  }

 private:
  // The fewest tiles that fit, or else the most if they nearly do, among those that keep all threads busy. 0 for none.
  int64_t ChooseTiles(int64_t extent, int64_t max_tiles, int64_t bytes) const {
    int64_t best = 0;
    for (int64_t tiles = 2; tiles <= std::min(extent, max_tiles); ++tiles) {
      const int64_t idle = (threads_ - tiles % threads_) % threads_;
      if (extent % tiles != 0 || idle * 16 > tiles) continue;
      if (bytes <= tiles * tile_bytes_) return tiles;
      if (bytes <= tiles * tile_bytes_ * 4) best = tiles;
    }
    return best;
  }

  const Plan* plan_;
  int64_t tile_bytes_;
  int threads_;
  int size_ = 0;
  Effects effects_;
  absl::flat_hash_map<int, Use> uses_;
  int64_t extent_ = 0;
  int64_t max_tiles_ = kMaxTiles;
  int64_t largest_bytes_ = 0;
  int64_t tiles_ = 0;
};

class Tiler {
 public:
  Tiler(Plan& plan, const runtime::Backend& backend, const runtime::PlanOptions& options)
      : plan_(plan), empty_group_(plan, backend.TileBytes(), options.threads), users_(plan.buffers.size()) {
    items_.reserve(plan.steps.size());
    for (Step& step : plan.steps) {
      Item& item = items_.emplace_back(Item{.effects = Effects::Of(plan, step), .slicing = FindSlicing(step, backend)});
      item.step = std::move(step);
      for (const int buffer : item.effects.used) ++users_[buffer];
      order_.push_back(&item);
    }
  }

  void Run() {
    for (int position = 0; position < std::ssize(order_); ++position) {
      // Steps that have come to stand here are looked at in their turn.
      while (order_[position] != nullptr && IsSeed(*order_[position])) position = FormLoopAround(position);
    }
    plan_.steps.clear();
    for (Item* item : order_) {
      if (item != nullptr) plan_.steps.push_back(std::move(item->step));
    }
  }

 private:
  bool IsSeed(const Item& item) {
    return item.slicing && std::holds_alternative<command::LibraryCall>(item.step.work) && tried_.insert(&item).second;
  }

  // Looks for members in one direction, and returns the position of the farthest. A step that is passed over goes to
  // the far side if it is ordered with the loop or with what is there, and otherwise to the near side.
  int Grow(Group& group, int from, int direction, Effects far) {
    const auto [near_side, far_side] =
        direction > 0 ? std::pair(Side::kBefore, Side::kAfter) : std::pair(Side::kAfter, Side::kBefore);
    int last = from;
    for (int i = from + direction; i >= 0 && i < std::ssize(order_) && std::abs(i - last) <= kReach; i += direction) {
      if (order_[i] == nullptr) continue;
      Item& item = *order_[i];
      const bool is_blocked = far.IsOrderedWith(item.effects);
      if (!is_blocked && group.TryAdd(item)) {
        item.side = Side::kInside;
        last = i;
      } else if (is_blocked || group.effects().IsOrderedWith(item.effects)) {
        item.side = far_side;
        far.Add(item.effects);
      } else {
        item.side = near_side;
      }
    }
    return last;
  }

  // Returns the position of the first step that may have moved.
  int FormLoopAround(int seed) {
    Group group = empty_group_;
    if (!group.TryAdd(*order_[seed])) return seed;
    order_[seed]->side = Side::kInside;
    const int first = Grow(group, seed, -1, {});
    Effects after;
    for (int i = first; i < seed; ++i) {
      if (order_[i] != nullptr && order_[i]->side == Side::kAfter) after.Add(order_[i]->effects);
    }
    const int last = Grow(group, seed, +1, std::move(after));
    if (group.size() == 1) return seed;

    const auto begin = order_.begin() + first;
    const auto end = order_.begin() + last + 1;
    const auto side_of = [](const Item* item) { return item != nullptr ? item->side : Side::kBefore; };
    std::ranges::stable_sort(begin, end, {}, side_of);
    const auto members = std::ranges::equal_range(begin, end, Side::kInside, {}, side_of);
    *members.front() = {.step = MakeLoop(group, members), .effects = group.effects()};
    std::fill(members.begin() + 1, members.end(), nullptr);
    return first;
  }

  Step MakeLoop(const Group& group, std::span<Item* const> members) {
    runtime::TileLoop loop{.tiles = group.tiles()};
    Step step{.commits = group.effects().commits};
    for (Item* member : members) {
      for (const Use& use : member->slicing->uses) {
        Buffer& buffer = plan_.buffers[use.buffer];
        const bool is_private = --users_[use.buffer] == 0 && group.effects().written.contains(use.buffer);
        if (!is_private || !group.use(use.buffer).is_confined || buffer.place != Buffer::Place::kArena ||
            buffer.replaces >= 0)
          continue;
        buffer.place = Buffer::Place::kTile;
        buffer.position = loop.scratch_bytes;
        const int64_t bytes = use.span / loop.tiles * SizeOf(buffer.dtype);
        loop.scratch_bytes += (bytes / runtime::kBufferAlignment + 1) * runtime::kBufferAlignment;
      }
      Slice(member->step, *member->slicing, loop.tiles);
      step.origins.insert(step.origins.end(), member->step.origins.begin(), member->step.origins.end());
      loop.body.push_back(std::move(member->step));
    }
    for (const int buffer : group.effects().used) ++users_[buffer];
    std::ranges::sort(step.origins);
    step.origins.erase(std::ranges::unique(step.origins).begin(), step.origins.end());
    for (size_t i = 1; i < step.origins.size(); ++i) {
      plan_.receipts.push_back({{}, runtime::Receipt::Fate::kTiled, step.origins[i], step.origins[0]});
    }
    step.work = std::move(loop);
    return step;
  }

  Plan& plan_;
  Group empty_group_;
  std::vector<Item> items_;
  // Null where a step has gone into a loop.
  std::vector<Item*> order_;
  absl::flat_hash_set<const Item*> tried_;
  // For each buffer, the steps that use or replace it.
  std::vector<int> users_;
};

}  // namespace

void FormTileLoops(Plan& plan, const runtime::Backend& backend, const runtime::PlanOptions& options) {
  const auto is_call = [](const Step& step) { return std::holds_alternative<command::LibraryCall>(step.work); };
  if (backend.TileBytes() > 0 && plan.steps.size() > 1 && std::ranges::any_of(plan.steps, is_call)) {
    Tiler(plan, backend, options).Run();
  }
}

}  // namespace nnc::compiler
