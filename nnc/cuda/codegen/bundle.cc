#include "nnc/cuda/codegen/bundle.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/substitute.h"

namespace nnc::cuda {
namespace {

constexpr size_t kMaxParameters = 4096 / 8;
constexpr int kMaxStaticSharedBytes = 48 << 10;
// Bounds the time to compile, and the tests that a block makes to find its body.
constexpr size_t kMaxBodies = 24;

}  // namespace

bool CanBundle(std::span<const Source* const> members) {
  std::set<std::string_view> bodies;
  size_t parameters = 0;
  int shared_bytes = 0;
  for (const Source* member : members) {
    if (member->body().empty() || member->threads != members.front()->threads) return false;
    parameters += member->parameters.size();
    if (bodies.insert(member->body()).second) shared_bytes += member->static_shared_bytes;
  }
  return parameters <= kMaxParameters && shared_bytes <= kMaxStaticSharedBytes && bodies.size() <= kMaxBodies;
}

Source Bundle(std::span<const Source* const> members) {
  std::map<std::pair<std::string_view, int64_t>, std::vector<const Source*>> kinds;
  for (const Source* member : members) kinds[{member->body(), member->blocks}].push_back(member);

  Source bundle{.blocks = 0, .threads = members.front()->threads};
  std::string fields;
  std::string calls;
  for (int i = 0; const auto& [kind, alike] : kinds) {
    const auto [body, blocks] = kind;
    const int64_t first = std::exchange(bundle.blocks, bundle.blocks + blocks * std::ssize(alike));
    absl::SubstituteAndAppend(&bundle.text, "namespace part$0 {\n$1}\n", i, body);
    absl::SubstituteAndAppend(&fields, "  part$0::Parameters of$0[$1];\n", i, alike.size());
    absl::SubstituteAndAppend(&calls,
                              "  if (block < $1) return part$0::Run(p.of$0[(block - $2) / $3], (block - $2) % $3);\n",
                              i++, bundle.blocks, first, blocks);
    for (const Source* member : alike) std::ranges::copy(member->parameters, std::back_inserter(bundle.parameters));
  }
  absl::SubstituteAndAppend(&bundle.text,
                            "struct Parameters {\n$0};\nFUNCTION void Run(const Parameters& p, u32 block) {\n$1}\n$2",
                            fields, calls, EntryPoint(bundle.threads));
  return bundle;
}

}  // namespace nnc::cuda
