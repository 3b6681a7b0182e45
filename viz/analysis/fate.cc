#include "viz/analysis/fate.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace nnc::analysis {
namespace {

using Kind = Fate::Kind;
using record::Kernel;
using record::Receipt;

// `kernel` is number `id` of the plan, or in that one's body. An op is fused if any kernel has it with others.
void NoteKernel(const Kernel& kernel, int id, bool is_tiled, std::vector<Fate>& fates) {
  const Kind kind = kernel.ops.size() > 1 ? Kind::kFused : is_tiled ? Kind::kTiled : Kind::kAlone;
  for (const int op : kernel.ops) {
    Fate& fate = fates[op];
    if (fate.kernel != kNone && (fate.kind == Kind::kFused || kind != Kind::kFused)) continue;
    fate.kind = kind;
    fate.kernel = id;
  }
  for (const record::Link& link : kernel.links) {
    if (link.kind == record::Link::Kind::kRecomputes && link.op != kNone) fates[link.op].recomputed = true;
  }
}

bool IsFolded(const Index& index, const record::Op& op, const std::vector<Fate>& fates) {
  for (int i = 0; i < op.result_count; ++i) {
    if (!index.IsFusedAway(op.first_result + i)) return false;
  }
  return std::ranges::all_of(op.operands, [&](const record::Operand& operand) {
    const record::Value& value = index.graph().values[operand.value];
    return value.kind == record::Value::Kind::kConstant ||
           (value.producer != kNone && fates[value.producer].kind == Kind::kFolded);
  });
}

}  // namespace

std::vector<Fate> FatesOf(const Index& index, const record::Explanation* explanation) {
  const record::Plan* plan = index.plan();
  std::vector<Fate> fates(index.graph().ops.size(), {.kind = plan == nullptr ? Kind::kEager : Kind::kDead});
  if (plan == nullptr) return fates;

  for (int id = 0; id < std::ssize(plan->kernels); ++id) {
    const Kernel& kernel = plan->kernels[id];
    if (kernel.body.empty()) NoteKernel(kernel, id, false, fates);
    for (const Kernel& inner : kernel.body) NoteKernel(inner, id, kernel.ops.size() > 1, fates);
  }
  for (const Receipt& receipt : plan->receipts) {
    if (receipt.fate != Receipt::Fate::kSameAs || receipt.op == kNone || fates[receipt.op].kernel != kNone) continue;
    fates[receipt.op] = {.kind = Kind::kMerged, .other = receipt.other};
  }
  for (int op = 0; op < std::ssize(fates); ++op) {
    if (fates[op].kind == Kind::kFused && IsFolded(index, index.graph().ops[op], fates)) fates[op].kind = Kind::kFolded;
  }
  if (explanation == nullptr) return fates;
  for (const Receipt& refusal : explanation->refusals) {
    if (refusal.op == kNone || !fates[refusal.op].refusal.empty()) continue;
    fates[refusal.op].refusal = refusal.reason;
    fates[refusal.op].apart_from = refusal.other;
  }
  return fates;
}

std::string_view Name(Kind kind) {
  return std::array{"eager", "alone", "fused", "tiled", "folded", "merged", "dead"}[static_cast<int>(kind)];
}

std::string Describe(const Index& index, const Fate& fate) {
  const Item kernel = Item::Kernel(fate.kernel);
  const std::string titled = absl::StrCat(index.path(kernel), ", ", index.Label(kernel));
  const std::string_view again = fate.recomputed ? "; recomputed for a gradient" : "";
  switch (fate.kind) {
    case Kind::kEager:
      return "ran eagerly, as written";
    case Kind::kAlone:
      return absl::StrCat("runs alone, as ", index.path(kernel), again);
    case Kind::kFused:
      return absl::StrCat("fused into ", titled, again);
    case Kind::kTiled:
      return absl::StrCat("runs in the tile loop of ", titled, again);
    case Kind::kFolded:
      return absl::StrCat("a constant, folded into ", titled);
    case Kind::kMerged:
      return absl::StrCat("merged with ", index.path(Item::Op(fate.other)), ", which computes the same");
    default:
      return "dead: nothing needs it";
  }
}

std::string Describe(const Index& index, const Receipt& receipt) {
  const std::string& other = index.path(Item::Op(receipt.other));
  switch (receipt.fate) {
    case Receipt::Fate::kDead:
      return "removed: nothing needs it";
    case Receipt::Fate::kSameAs:
      return absl::StrCat("merged with ", other, ", which computes the same");
    case Receipt::Fate::kInlined:
      return absl::StrCat("computed inside ", other);
    case Receipt::Fate::kFused:
      return absl::StrCat("fused with ", other);
    case Receipt::Fate::kSplit:
      return "reduced in parallel chunks, which a second kernel combines";
    case Receipt::Fate::kRelaidOut:
      return "an operand or result is copied to another layout";
    case Receipt::Fate::kTiled:
      return absl::StrCat("in one tile loop with ", other);
    default:
      return absl::StrCat("not fused with ", other, ": ", receipt.reason);
  }
}

}  // namespace nnc::analysis
