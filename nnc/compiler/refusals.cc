#include "nnc/compiler/refusals.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "nnc/compiler/dataflow.h"

namespace nnc::compiler {
namespace {

using kernel::Instruction;
using kernel::Kernel;
using runtime::Step;

// A node that takes a buffer's elements, and the node whose load brings them. They differ if the load is shared, or is
// that of a copy.
struct Use {
  int buffer;
  int user;
  int loader;
};

// Of a step that reads through loads or as a library call.
std::vector<Use> UsesOf(const Step& step) {
  std::vector<Use> uses;
  const auto* kernel = std::get_if<Kernel>(&step.work);
  if (kernel == nullptr) {
    for (const int buffer : ReadsOf(step)) uses.push_back({buffer, step.origins.back(), step.origins.back()});
    return uses;
  }
  for (const Instruction& code : kernel->code) {
    if (code.op == kernel::Op::kLoad) uses.push_back({code.buffer, code.origin, code.origin});
    for (const kernel::Id arg : code.args) {
      if (arg == kernel::kNone || kernel->code[arg].op != kernel::Op::kLoad) continue;
      uses.push_back({kernel->code[arg].buffer, code.origin, kernel->code[arg].origin});
    }
  }
  return uses;
}

// A bucket's nodes each take the buffer that holds their operand.
std::vector<Use> UsesOfBucket(const symbolic::Graph& graph, const runtime::Plan& plan, const Step& step) {
  std::vector<Use> uses;
  const auto& collective = std::get<runtime::Collective>(step.work);
  if (collective.phase != runtime::Collective::Phase::kStart) return uses;
  auto buffer = collective.buffers.begin();
  for (const int node : step.origins) {
    if (graph.values[graph.nodes[node].first_result].layout.count() == 0) continue;
    uses.push_back({plan.buffers[*buffer++].replaces, node, node});
  }
  return uses;
}

int NodeThatWrites(const symbolic::Graph& graph, const runtime::Plan& plan, const Step& step, int buffer) {
  if (const auto* kernel = std::get_if<Kernel>(&step.work)) {
    const auto is_its_store = [&](const Instruction& code) { return IsStore(code.op) && code.buffer == buffer; };
    return std::ranges::find_if(kernel->code, is_its_store)->origin;
  }
  const int value = plan.buffers[buffer].value;
  return value >= 0 ? graph.values[value].producer : step.origins.back();
}

// Where a node's own last part has gone into its reader, it is that reader which stands apart from the rest.
int NextNode(const Step& step, int node) {
  const auto* kernel = std::get_if<Kernel>(&step.work);
  if (kernel == nullptr) return node;
  const auto is_its = [&](kernel::Id arg) {
    return arg != kernel::kNone && kernel->code[arg].origin == node && IsWork(kernel->code[arg]);
  };
  for (const Instruction& code : kernel->code) {
    if (code.origin != node && std::ranges::any_of(code.args, is_its)) return code.origin;
  }
  return node;
}

}  // namespace

void Refusals::NoteNotInlined(int buffer, const Step& reader, std::string_view reason) {
  for (const Use& use : UsesOf(reader)) {
    if (use.buffer == buffer) not_inlined_[{buffer, use.loader}] = reason;
  }
}

void Refusals::NoteNotMerged(int buffer, const Step& reader, std::string_view reason) {
  for (const Use& use : UsesOf(reader)) {
    if (use.buffer == buffer) not_merged_[{buffer, use.loader}] = reason;
  }
}

std::string Refusals::ReasonFor(const Step& writer, const Step& reader, int buffer, int loader) const {
  for (const auto& [step, role] : {std::pair(&writer, "producer"), std::pair(&reader, "reader")}) {
    if (Communicates(*step)) return absl::StrCat("the ", role, " is an exchange with other ranks");
    if (const auto* call = std::get_if<command::LibraryCall>(&step->work)) {
      return absl::StrCat("the ", role, " is a library call (", Name(call->kind), "), which takes in no other code");
    }
  }
  // MergeKernels, if it runs, ends each kernel's turn by trying the writer of every buffer that it reads.
  const auto not_merged = not_merged_.find({buffer, loader});
  if (not_merged == not_merged_.end()) return "this back end runs kernels as they were lowered";
  const auto not_inlined = not_inlined_.find({buffer, loader});
  if (not_inlined == not_inlined_.end() || not_inlined->second == not_merged->second) return not_merged->second;
  return absl::StrCat(not_merged->second, "; the reader does not recompute the value, because ", not_inlined->second);
}

std::vector<Refusal> Refusals::Of(const symbolic::Graph& graph, const runtime::Plan& plan) const {
  const Dataflow flow(plan);
  std::vector<Refusal> refusals;
  std::set<std::pair<int, int>> seen;
  for (const Step& reader : plan.steps) {
    for (const auto& [buffer, user, loader] :
         Communicates(reader) ? UsesOfBucket(graph, plan, reader) : UsesOf(reader)) {
      if (flow.writer[buffer] < 0) continue;
      const Step& writer = plan.steps[flow.writer[buffer]];
      const int producer = NodeThatWrites(graph, plan, writer, buffer);
      const int other = user == producer ? NextNode(reader, user) : user;
      if (producer == other || !seen.emplace(producer, other).second) continue;
      refusals.push_back({producer, other, ReasonFor(writer, reader, buffer, loader)});
    }
  }
  return refusals;
}

}  // namespace nnc::compiler
