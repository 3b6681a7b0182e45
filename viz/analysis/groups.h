// Builds a graph's tree of scopes. Private to this package.

#ifndef VIZ_ANALYSIS_GROUPS_H_
#define VIZ_ANALYSIS_GROUPS_H_

#include <string_view>
#include <vector>

#include "viz/analysis/index.h"

namespace nnc::analysis {

struct Tree {
  std::vector<Group> groups;
  std::vector<int> group_of_op;
  std::vector<int> group_of_value;
};

Tree BuildTree(const record::Graph& graph, const std::vector<Phase>& phases);

size_t HashOf(const Dims& shape);

// A name without the digits at its end.
std::string_view Stem(std::string_view name);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_GROUPS_H_
