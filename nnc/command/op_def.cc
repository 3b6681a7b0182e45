#include "nnc/command/op_def.h"

#include <algorithm>
#include <vector>

#include "absl/base/no_destructor.h"

namespace nnc::command {
namespace {

std::vector<const OpDef*>& Registry() {
  static absl::NoDestructor<std::vector<const OpDef*>> ops;
  return *ops;
}

}  // namespace

std::span<const OpDef* const> RegisteredOps() { return Registry(); }

bool RegisterOp(const OpDef& op) {
  const auto position = std::ranges::lower_bound(Registry(), op.name, {}, &OpDef::name);
  NNC_CHECK(position == Registry().end() || (*position)->name != op.name);
  Registry().insert(position, &op);
  return true;
}

}  // namespace nnc::command
