#include "nnc/runtime/plan.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace nnc::runtime {

// The CUDA back end has its own copy of this file, and shares this symbol with the program.
inline constinit std::atomic<FaultExplainer> fault_explainer = nullptr;

namespace {

void Collect(const Step& step, bool reads, bool writes, std::vector<int>& buffers) {
  const auto add = [&](int buffer, bool is_written) {
    if ((is_written ? writes : reads) && std::ranges::find(buffers, buffer) == buffers.end()) buffers.push_back(buffer);
  };
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
    for (const kernel::Instruction& code : kernel->code) {
      if (IsAccess(code.op)) add(code.buffer, IsStore(code.op));
    }
  } else if (const auto* call = std::get_if<command::LibraryCall>(&step.work)) {
    ForEachInput(*call, [&](const command::Array& input) { add(input.buffer, false); });
    add(call->out.buffer, true);
  } else if (const auto* collective = std::get_if<Collective>(&step.work)) {
    if (writes) buffers.insert(buffers.end(), collective->buffers.begin(), collective->buffers.end());
  } else {
    for (const Step& inner : std::get<TileLoop>(step.work).body) Collect(inner, reads, writes, buffers);
  }
}

std::vector<int> Collect(const Step& step, bool reads, bool writes) {
  std::vector<int> buffers;
  Collect(step, reads, writes, buffers);
  return buffers;
}

std::string ToString(const command::Array& array) {
  return absl::StrCat("b", array.buffer, " ", nnc::ToString(array.dtype, array.shape()), " strides ",
                      nnc::ToString(array.layout.strides));
}

}  // namespace

std::vector<int> BuffersOf(const Step& step) { return Collect(step, true, true); }
std::vector<int> ReadsOf(const Step& step) { return Collect(step, true, false); }
std::vector<int> WritesOf(const Step& step) { return Collect(step, false, true); }

bool ChecksIndices(const Step& step) {
  if (const auto* loop = std::get_if<TileLoop>(&step.work)) return std::ranges::any_of(loop->body, ChecksIndices);
  const auto* kernel = std::get_if<kernel::Kernel>(&step.work);
  return kernel != nullptr && Contains(*kernel, kernel::Op::kCheckIndex);
}

void FailWith(const Plan& plan, const kernel::Kernel& kernel, const kernel::Fault& fault) {
  FailWith(plan.origins.at(kernel.code.at(fault.instruction).origin), fault);
}

void SetFaultExplainer(FaultExplainer explainer) { fault_explainer = explainer; }

void FailWith(const Origin& origin, const kernel::Fault& fault) {
  if (const FaultExplainer explain = fault_explainer) explain(origin, fault);
  // An eager op's plan serves every caller, so it has no line of its own.
  const Location where = origin.provenance.where.line() != 0 ? origin.provenance.where : CurrentProvenance().where;
  throw Error(absl::StrCat(origin.op, ": index ", fault.index, " is out of range [0, ", fault.limit, ")"), where);
}

std::string Describe(const Plan& plan, const Step& step) {
  std::vector<std::string_view> ops;
  for (const int node : step.origins) {
    if (std::ranges::find(ops, plan.origins[node].op) == ops.end()) ops.push_back(plan.origins[node].op);
  }
  std::string_view phase;
  if (const auto* collective = std::get_if<Collective>(&step.work)) {
    phase = collective->phase == Collective::Phase::kStart ? "start " : "wait for ";
  }
  return ops.empty() ? "copy" : absl::StrCat(phase, absl::StrJoin(ops, " + "));
}

std::string Listing(const Plan& plan, const Step& step) {
  std::string text;
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
    text = kernel::ToString(*kernel);
  } else if (const auto* call = std::get_if<command::LibraryCall>(&step.work)) {
    text = absl::StrCat(Name(call->kind), " into ", ToString(call->out));
    ForEachInput(*call, [&](const command::Array& input) { absl::StrAppend(&text, "\n", ToString(input)); });
  } else if (const auto* collective = std::get_if<Collective>(&step.work)) {
    text = "in place:";
    for (const int buffer : collective->buffers) absl::StrAppend(&text, " b", buffer);
  } else {
    const auto& loop = std::get<TileLoop>(step.work);
    text = absl::StrCat(loop.tiles, " tiles");
    for (const Step& inner : loop.body) absl::StrAppend(&text, "\n", Listing(plan, inner));
  }
  return absl::StrCat(Describe(plan, step), step.commits ? " (commits)" : "", "\n  ",
                      absl::StrReplaceAll(text, {{"\n", "\n  "}}));
}

std::string ToString(const Plan& plan) {
  std::string text = absl::StrCat(plan.steps.size(), " steps over an arena of ", plan.arena_bytes, " bytes\n");
  for (size_t i = 0; i < plan.steps.size(); ++i) absl::StrAppend(&text, i, ": ", Listing(plan, plan.steps[i]), "\n");
  return text;
}

}  // namespace nnc::runtime
