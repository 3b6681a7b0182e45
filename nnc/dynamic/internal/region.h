// The operations that ran under a Recompute. Their tape nodes save nothing, and a backward pass runs as many of them
// again as it needs. An op is a pure function of its operands, a generator's state among them, so it gives the same.

#ifndef NNC_DYNAMIC_INTERNAL_REGION_H_
#define NNC_DYNAMIC_INTERNAL_REGION_H_

#include <span>

#include "absl/container/flat_hash_map.h"
#include "nnc/command/op_def.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/internal/value.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::internal {

struct TapeNode;
struct View;

class Region : public Counted<Region> {
 public:
  // Adds an op that has just run, and takes over from its node, if it has one, what that has saved.
  void Add(const command::OpDef& op, std::span<const View* const> operands, const command::Attributes& attributes,
           std::span<const Tensor> results, TapeNode* node);
  // Lets go of all that it can compute again.
  void Close();

  // Operations outside this trace, such as those of an initialiser, are not part of it.
  Trace* trace = nullptr;

 private:
  friend class Recomputation;

  // A number, a value from outside, or one of the region's own.
  struct Source {
    Ref<Value> outside;
    int own = -1;
    Number number;
    bool number_varies = false;
    command::TensorType type;
  };

  struct Step {
    const command::OpDef* op = nullptr;
    Provenance provenance;
    Device device;
    int first_result = 0;
    PooledVector<Source> sources;
    command::Attributes attributes;
  };

  PooledVector<Step> steps_;
  PooledVector<int> producers_;  // Of its own values.
  // Until it closes.
  PooledVector<Ref<Value>> values_;
  absl::flat_hash_map<const Value*, int, absl::Hash<const Value*>, std::equal_to<>,
                      PoolAllocator<std::pair<const Value* const, int>>>
      index_of_;
};

inline constinit thread_local Region* current_region = nullptr;

// The values of one region at a time, for a backward pass. They go when it moves on to a node outside that.
class Recomputation {
 public:
  // The upstreams must last while the node's values are asked for.
  void Enter(const TapeNode& node, std::span<const Tensor> upstreams);
  Ref<Value> Input(const TapeNode& node, int index);
  Ref<Value> Result(const TapeNode& node, int index) { return Own(StepOf(node).first_result + index); }

 private:
  const Region::Step& StepOf(const TapeNode& node) const;
  Ref<Value> Own(int value);
  void Run(const Region::Step& step);

  Ref<Region> region_;
  const Tensor* gradient_ = nullptr;
  PooledVector<Ref<Value>> values_;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_REGION_H_
