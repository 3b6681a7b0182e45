// The tape. A slot is one differentiable value's identity; it owns the node that produced it, and a node owns its
// operands' slots. So results keep their history alive. The other way round, links are weak, and serve to cut off the
// nodes that no live variable feeds any more. Neither direction recurses.

#ifndef NNC_DYNAMIC_INTERNAL_TAPE_H_
#define NNC_DYNAMIC_INTERNAL_TAPE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "nnc/command/op_def.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/internal/region.h"
#include "nnc/dynamic/internal/value.h"

namespace nnc::internal {

struct Edge;
struct TapeNode;
struct Variable;
struct View;

struct Slot : Counted<Slot> {
  ~Slot();

  bool is_released() const { return released_at.line() != 0; }
  // The parameter that this is a value of, if any.
  Variable* parameter() const { return (leaf ? *leaf : *this).leaf_of; }

  Ref<TapeNode> producer;
  int result = 0;
  std::atomic<int> holders = 0;  // Variables.
  Variable* leaf_of = nullptr;
  Ref<Slot> leaf;  // Set if a write to a parameter made it.
  // Set once a Backward has released its history.
  Location released_at;
  // Threads that share a parameter each add their own nodes to this list.
  std::atomic_flag consumers_lock;
  Edge* consumers = nullptr;
  std::shared_ptr<const std::string> name;
  DType dtype = kFloat32;
  Layout layout;  // Dense. Its gradient has this shape.
};

struct Edge {
  Ref<Slot> slot;  // Null for a constant.
  Ref<Value> saved;
  Number number;
  bool number_varies = false;
  TapeNode* node = nullptr;
  Edge* previous = nullptr;
  Edge* next = nullptr;
  command::TensorType type;
};

struct TapeResult {
  Slot* slot = nullptr;  // Null if it is gone, or not a float.
  Ref<Value> saved;
  DType dtype = kFloat32;
  Layout layout;
};

struct TapeNode : Counted<TapeNode> {
  static void Destroy(TapeNode* node);

  // Returns the result's slot, if it can have one.
  Ref<Slot> AddResult(DType dtype, const Layout& layout, Value* value);
  // The slot again, or a new one if it is gone.
  Ref<Slot> ResultSlot(int index);
  // Lets go of everything. Results that are still held remember `where`, to explain a second Backward.
  void ReleaseHistory(Location where);

  const command::OpDef* op = nullptr;
  // Greater than that of every node that feeds it.
  uint64_t sequence = 0;
  int live_inputs = 0;
  // Set if it has lost an operand whose history had been released.
  Location lost_history_at;
  Provenance provenance;
  Stamp stamp;
  // If set, it has saved nothing, and is this step of the region.
  Ref<Region> region;
  int step = 0;
  TapeNode* next_to_destroy = nullptr;
  PooledVector<Edge> inputs;
  PooledVector<TapeResult> results;
  command::Attributes attributes;
};

Ref<Slot> NewSlot(DType dtype, const Layout& layout);

// Whether an op on these operands goes on the tape.
bool NeedsTape(std::span<const View* const> operands);
// Saves what the op's gradient rule needs. The caller adds the results.
Ref<TapeNode> NewTapeNode(const command::OpDef& op, std::span<const View* const> operands,
                          const command::Attributes& attributes);

// If nothing holds or produces the slot, cuts it off from its consumers, and so on downstream.
void Trim(Ref<Slot> slot);

// The nodes that the slots depend on, in the order in which they ran.
PooledVector<Ref<TapeNode>> History(std::span<Slot* const> slots);

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_TAPE_H_
