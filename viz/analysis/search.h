// Fuzzy search for ops, inputs and scopes.
//
//   for (const Match& match : Search(run, kLatest, "b3 attn op:matmul is:backward").matches) ...
//
// Each word's letters must come in order in the item's path, in any case, and every filter must hold.

#ifndef VIZ_ANALYSIS_SEARCH_H_
#define VIZ_ANALYSIS_SEARCH_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/run.h"

namespace nnc::analysis {

struct Match {
  Item item;  // In run.IndexAt(step).
  int score = 0;
};

struct Found {
  std::vector<Match> matches;  // The best first.
  int total = 0;               // Before the limit.
  std::string error;           // About a filter that makes no sense.
};

Found Search(const Run& run, int64_t step, std::string_view query, int limit = 100);

struct FilterHelp {
  std::string_view example;  // "op:matmul".
  std::string_view meaning;
};
std::span<const FilterHelp> Filters();

// Higher for a closer match, and nothing for none. `positions` gets the bytes of `text` that matched.
std::optional<int> FuzzyScore(std::string_view word, std::string_view text, std::vector<int>* positions = nullptr);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_SEARCH_H_
