// Finds the first recorded value in which two runs differ. Private to this package.

#ifndef VIZ_ANALYSIS_DIVERGENCE_H_
#define VIZ_ANALYSIS_DIVERGENCE_H_

#include <string>
#include <string_view>

#include "viz/analysis/diff.h"

namespace nnc::analysis {

// Sets `divergence` and `steps_compared`.
void FindDivergence(const Run& before, const Run& after, Diff& diff);

// "a → b", and for numbers with as many digits as it takes to tell them apart.
std::string Arrow(std::string_view before, std::string_view after);
std::string Arrow(double before, double after);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_DIVERGENCE_H_
