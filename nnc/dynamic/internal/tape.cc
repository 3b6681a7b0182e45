#include "nnc/dynamic/internal/tape.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/internal/variable.h"

namespace nnc {
namespace internal {
namespace {

struct ThreadTape {
  LiveCounts counts;
  uint64_t sequence = 0;
  TapeNode* to_destroy = nullptr;
  bool is_destroying = false;
};
constinit thread_local ThreadTape tape;

class ConsumersLock {
 public:
  explicit ConsumersLock(Slot& slot) : flag_(slot.consumers_lock) {
    while (flag_.test_and_set(std::memory_order_acquire)) {
    }
  }
  ~ConsumersLock() { flag_.clear(std::memory_order_release); }
  ConsumersLock(const ConsumersLock&) = delete;
  ConsumersLock& operator=(const ConsumersLock&) = delete;

 private:
  std::atomic_flag& flag_;
};

void Link(Edge& edge) {
  const ConsumersLock lock(*edge.slot);
  edge.next = std::exchange(edge.slot->consumers, &edge);
  if (edge.next != nullptr) edge.next->previous = &edge;
}

void Unlink(Edge& edge) {
  const ConsumersLock lock(*edge.slot);
  (edge.previous != nullptr ? edge.previous->next : edge.slot->consumers) = edge.next;
  if (edge.next != nullptr) edge.next->previous = edge.previous;
}

// Takes the node away from its results, and lists those. The caller keeps the node alive meanwhile.
void Orphan(TapeNode& node, Location released_at, PooledVector<Ref<Slot>>& orphans) {
  for (TapeResult& result : node.results) {
    if (result.slot == nullptr) continue;
    orphans.emplace_back(std::exchange(result.slot, nullptr));
    orphans.back()->released_at = released_at;
    orphans.back()->producer = {};
  }
}

bool NeedsTrimming(const Slot& slot) { return !slot.producer && slot.holders == 0 && slot.consumers != nullptr; }

void TrimAll(PooledVector<Ref<Slot>> slots) {
  while (!slots.empty()) {
    const Ref<Slot> slot = std::move(slots.back());
    slots.pop_back();
    while (NeedsTrimming(*slot)) {
      Edge& edge = *slot->consumers;
      const Ref<TapeNode> node(edge.node);
      Unlink(edge);
      edge.slot = {};
      if (slot->is_released()) node->lost_history_at = slot->released_at;
      if (--node->live_inputs == 0) Orphan(*node, node->lost_history_at, slots);
    }
  }
}

}  // namespace

Slot::~Slot() {
  if (producer) producer->results[result].slot = nullptr;
  --tape.counts.tensors;
}

Ref<Slot> NewSlot(DType dtype, const Layout& layout) {
  auto slot = Ref<Slot>::Make();
  slot->dtype = dtype;
  slot->layout = layout;
  ++tape.counts.tensors;
  return slot;
}

void TapeNode::Destroy(TapeNode* node) {
  for (Edge& edge : node->inputs) {
    if (edge.slot) Unlink(edge);
  }
  --tape.counts.operations;
  // Deleting a node can release the one before it. Those wait in a list, so that the stack stays flat.
  node->next_to_destroy = std::exchange(tape.to_destroy, node);
  if (std::exchange(tape.is_destroying, true)) return;
  while (TapeNode* next = tape.to_destroy) {
    tape.to_destroy = next->next_to_destroy;
    delete next;
  }
  tape.is_destroying = false;
}

Ref<Slot> TapeNode::AddResult(DType dtype, const Layout& layout, Value* value) {
  const int index = static_cast<int>(results.size());
  const bool is_saved = (op->saves & command::SavesResults(index)) != 0;
  results.emplace_back(nullptr, Ref(is_saved ? value : nullptr), dtype, layout);
  return ResultSlot(index);
}

Ref<Slot> TapeNode::ResultSlot(int index) {
  TapeResult& result = results[index];
  if (result.slot != nullptr || !IsFloat(result.dtype)) return Ref(result.slot);
  Ref<Slot> slot = NewSlot(result.dtype, result.layout);
  slot->producer = Ref(this);
  slot->result = index;
  result.slot = slot.get();
  return slot;
}

void TapeNode::ReleaseHistory(Location where) {
  PooledVector<Ref<Slot>> orphans;
  Orphan(*this, where, orphans);
  TrimAll(std::move(orphans));
}

bool NeedsTape(Views operands) {
  return GradEnabled() && std::ranges::any_of(operands, [](const View* view) { return view->slot() != nullptr; });
}

Ref<TapeNode> NewTapeNode(const command::OpDef& op, Views operands, const command::Attributes& attributes) {
  auto node = Ref<TapeNode>::Make();
  ++tape.counts.operations;
  node->op = &op;
  node->attributes = attributes;
  node->provenance = CurrentProvenance();
  node->inputs.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view = *operands[i];
    const bool is_saved = view.variable && (op.saves & command::SavesInputs(i)) != 0;
    Edge& edge = node->inputs.emplace_back(Ref(view.slot()), Ref(is_saved ? &view.value() : nullptr), view.number,
                                           view.number_varies, node.get(), nullptr, nullptr, view.type);
    if (!edge.slot) continue;
    Link(edge);
    ++node->live_inputs;
    // The operand may come from another thread, which counts by itself.
    if (edge.slot->producer) tape.sequence = std::max(tape.sequence, edge.slot->producer->sequence);
  }
  node->sequence = ++tape.sequence;
  return node;
}

void Trim(Ref<Slot> slot) {
  if (NeedsTrimming(*slot)) TrimAll({std::move(slot)});
}

PooledVector<Ref<TapeNode>> History(std::span<Slot* const> slots) {
  PooledVector<Ref<TapeNode>> nodes;
  absl::flat_hash_set<TapeNode*, absl::Hash<TapeNode*>, std::equal_to<>, PoolAllocator<TapeNode*>> seen(32);
  const auto visit = [&](const Slot* slot) {
    if (slot != nullptr && slot->producer && seen.insert(slot->producer.get()).second) nodes.push_back(slot->producer);
  };
  for (const Slot* slot : slots) visit(slot);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Edge& edge : nodes[i]->inputs) visit(edge.slot.get());
  }
  std::ranges::sort(nodes, {}, [](const Ref<TapeNode>& node) { return node->sequence; });
  return nodes;
}

}  // namespace internal

LiveCounts TapeCounts() { return internal::tape.counts; }

}  // namespace nnc
