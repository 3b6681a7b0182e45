// Computes values of a step aside, one op at a time, from values that are known.

#ifndef VIZ_GUARD_EVALUATE_H_
#define VIZ_GUARD_EVALUATE_H_

#include <functional>
#include <span>
#include <vector>

#include "nnc/dynamic/tensor.h"
#include "nnc/symbolic/graph.h"

namespace nnc::guard {

// The values from which Evaluate would compute `wanted`: the nearest ones, themselves included, that are inputs or for
// which `is_known` holds. In ascending order.
std::vector<int> SourcesOf(const symbolic::Graph& graph, std::span<const int> wanted,
                           const std::function<bool(int value)>& is_known);

// Calls `visit` once for each wanted value, in ascending order, with a tensor that lies as Peek's do.
// `known` gives an undefined tensor for a value that must be computed; what it gives is never written. A value is let
// go after its last use. One rank cannot repeat a collective, so unless that one's results are known they are its
// operands.
void Evaluate(const symbolic::Graph& graph, std::span<const int> wanted, const std::function<Tensor(int value)>& known,
              const std::function<void(int value, const Tensor&)>& visit);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_EVALUATE_H_
