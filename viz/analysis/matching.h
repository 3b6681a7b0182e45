// Pairs the scopes, forward ops and inputs of two programs. Private to this package.

#ifndef VIZ_ANALYSIS_MATCHING_H_
#define VIZ_ANALYSIS_MATCHING_H_

#include <vector>

#include "viz/analysis/index.h"

namespace nnc::analysis {

// Either side is nothing for what only the other has. What lies inside such a scope is not listed.
struct Pair {
  Item before;
  Item after;
};

// In the order in which they run, each scope before its contents, starting with the roots. Of the inputs, only those
// that belong to a layer.
std::vector<Pair> MatchPrograms(const Index& before, const Index& after);

// What each value of one program is in the other: the results of paired ops, inputs, and the gradients of both.
struct Mapping {
  Mapping(const Index& before, const Index& after, const std::vector<Pair>& pairs);

  std::vector<int> values;  // kNone for one that has no partner.
  std::vector<bool> is_paired_after;

 private:
  void Join(int a, int b);
};

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_MATCHING_H_
