// The one backward traversal. It calls gradient rules, which are ordinary ops, so it computes in eager code and appends
// nodes inside a trace.

#ifndef NNC_DYNAMIC_INTERNAL_BACKWARD_PASS_H_
#define NNC_DYNAMIC_INTERNAL_BACKWARD_PASS_H_

#include <span>

#include "absl/container/flat_hash_map.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/internal/variable.h"

namespace nnc::internal {

class BackwardPass {
 public:
  // `upstreams` is empty, or has one tensor for each output; an undefined one means ones.
  BackwardPass(std::span<const Tensor> outputs, std::span<const Tensor> upstreams);

  // Asks for a variable's gradient. Returns the slot to take it from: that of the present value or, failing that, a
  // parameter's latest value that the outputs depend on; null if there is none.
  Slot* Request(Variable& variable);
  bool IsRequested(Variable& variable);
  // The parameters that the outputs depend on.
  PooledVector<Ref<Variable>> Parameters() const;

  // Walks the nodes between the outputs and what was requested, releasing them if asked.
  void Run(bool release);

  // Zeros if no gradient arrived. The last taker of a slot gets the only handle.
  Tensor Take(Slot* slot, Device device);

 private:
  struct SlotState {
    Ref<Slot> slot;
    Tensor gradient;
    int requests = 0;
    bool is_needed = false;
  };

  SlotState& Reach(Slot* slot);
  SlotState* StateOf(Variable& variable);
  uint32_t NeededInputs(const TapeNode& node);
  void CheckHistoryIsWhole() const;
  void Differentiate(TapeNode& node, uint32_t needed);

  std::span<const Tensor> outputs_;
  std::span<const Tensor> upstreams_;
  PooledVector<Ref<TapeNode>> nodes_;
  PooledVector<const Slot*> written_parameters_;  // Oldest first.
  int requests_ = 0;
  Recomputation recomputation_;
  PooledVector<SlotState> states_;
  absl::flat_hash_map<const Slot*, size_t, absl::Hash<const Slot*>, std::equal_to<>,
                      PoolAllocator<std::pair<const Slot* const, size_t>>>
      state_of_;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_BACKWARD_PASS_H_
