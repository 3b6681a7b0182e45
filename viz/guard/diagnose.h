// Finds where a step's NaN or infinity began, by running it op by op. Private to this package.

#ifndef VIZ_GUARD_DIAGNOSE_H_
#define VIZ_GUARD_DIAGNOSE_H_

#include <functional>
#include <optional>

#include "nnc/dynamic/tensor.h"
#include "nnc/symbolic/graph.h"
#include "viz/guard/failure.h"

namespace nnc::guard {

// As Evaluate takes it.
using KnownValues = std::function<Tensor(int value)>;

struct Finding {
  // Without a step, a program or a message.
  record::Problem problem;
  std::vector<record::Sample> samples;
};

// It follows the first of the checked values that is bad back to its cause. If they are all finite, it takes the first
// op that spoils lasting state, and then any that makes a NaN or overflows. Negative infinities that are given, as a
// mask's are, are no cause of anything.
std::optional<Finding> Diagnose(const symbolic::Graph& graph, const KnownValues& known);

// Puts the finding, or the lack of one, into words.
Failure FailureOf(record::Program program, int64_t step, std::optional<Finding> finding);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_DIAGNOSE_H_
