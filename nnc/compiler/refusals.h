// Why values go through memory. The passes that join kernels note each refusal here as they make it. An ordinary
// compilation has no Refusals, and spends nothing on them.

#ifndef NNC_COMPILER_REFUSALS_H_
#define NNC_COMPILER_REFUSALS_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnc/compiler/compiler.h"
#include "nnc/runtime/plan.h"

namespace nnc::compiler {

class Refusals {
 public:
  // Each replaces what was noted before for that buffer and the reader's ops, so the last word counts.
  void NoteNotInlined(int buffer, const runtime::Step& reader, std::string_view reason);
  void NoteNotMerged(int buffer, const runtime::Step& reader, std::string_view reason);

  // For the plan as fusion leaves it.
  std::vector<Refusal> Of(const symbolic::Graph& graph, const runtime::Plan& plan) const;

 private:
  // By buffer, and by the node whose load reads it: steps come and go, but their loads keep their origins.
  using Reasons = std::map<std::pair<int, int>, std::string>;

  std::string ReasonFor(const runtime::Step& writer, const runtime::Step& reader, int buffer, int loader) const;

  Reasons not_inlined_;
  Reasons not_merged_;
};

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_REFUSALS_H_
