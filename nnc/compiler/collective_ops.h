// Collectives as nodes of a graph. A node gives one tensor's result, and consecutive nodes make up a bucket. These ops
// have no lowering of their own: each bucket becomes a step that starts it, and one step waits for them all.

#ifndef NNC_COMPILER_COLLECTIVE_OPS_H_
#define NNC_COMPILER_COLLECTIVE_OPS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "nnc/command/op_def.h"
#include "nnc/runtime/plan.h"

namespace nnc::compiler {

struct CollectiveNode {
  // Nothing for any other op.
  static std::optional<CollectiveNode> From(const command::OpDef& op, const command::Attributes& attributes);

  const command::OpDef& op() const;
  command::Attributes attributes() const;

  int64_t channel = 0;  // From RegisterChannel.
  runtime::CollectiveCall call;
  bool closes_bucket = false;
};

// The dense layout in which a tensor travels. Sums keep its order in memory, so that gradients need no copy.
Layout TravelLayout(runtime::CollectiveCall::Kind kind, const Layout& layout);

// A number for attributes, which no other channel will ever have.
int64_t RegisterChannel(std::weak_ptr<runtime::Channel> channel);
// Fails if it no longer exists.
std::shared_ptr<runtime::Channel> FindChannel(int64_t number);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_COLLECTIVE_OPS_H_
