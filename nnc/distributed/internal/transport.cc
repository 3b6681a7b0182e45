#include "nnc/distributed/internal/transport.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/core/provenance.h"

namespace nnc::distributed {
namespace {

std::string Describe(const runtime::CollectiveCall& call) {
  std::string text = absl::StrCat(Name(call.kind), " of ", call.tensors, call.tensors == 1 ? " tensor" : " tensors",
                                  " (", call.bytes, " bytes)");
  if (call.kind != runtime::CollectiveCall::Kind::kAllReduce) absl::StrAppend(&text, " with root ", call.root);
  return text;
}

}  // namespace

std::exception_ptr Disagreement(int rank, const runtime::CollectiveCall& call, int other_rank,
                                const runtime::CollectiveCall& other_call) {
  const std::string theirs = Describe(call) == Describe(other_call)
                                 ? "has other dtypes, shapes or orders in memory, or another bucket size"
                                 : "calls " + Describe(other_call);
  return std::make_exception_ptr(Error(absl::StrCat("the ranks disagree: rank ", rank, " calls ", Describe(call),
                                                    ", but rank ", other_rank, " ", theirs),
                                       CurrentProvenance().where));
}

std::exception_ptr MissedDeadline(std::span<const int> ranks, std::chrono::milliseconds timeout) {
  const std::string who = ranks.empty()
                              ? "the other ranks"
                              : absl::StrCat(ranks.size() == 1 ? "rank " : "ranks ", absl::StrJoin(ranks, ", "));
  return std::make_exception_ptr(
      CommunicationError(absl::StrCat("no answer from ", who, " within ", timeout.count() / 1000.0, " s")));
}

std::exception_ptr Departure(int rank) {
  return std::make_exception_ptr(CommunicationError(absl::StrCat("rank ", rank, " has left")));
}

}  // namespace nnc::distributed
