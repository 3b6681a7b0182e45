// The ops through which the guard holds back a step's commits.

#ifndef VIZ_GUARD_CHECK_H_
#define VIZ_GUARD_CHECK_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "nnc/dynamic/tensor.h"
#include "nnc/symbolic/graph.h"

namespace nnc::guard {

inline constexpr std::string_view kCheckName = "check_finite";

// Fails as an index check does, with `serial` as the index, unless every element of the float tensors is finite. They
// are on one device. The result means nothing, but a compiled step checks only if it is kept.
Tensor CheckFinite(std::span<const Tensor> tensors, int64_t serial);

// The values that a graph's checks look at, in the order in which they were given.
std::vector<int> CheckedValues(const symbolic::Graph& graph);
bool IsPartOfCheck(const symbolic::Node& node);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_CHECK_H_
