// The statistics of an array on the host, at the speed of memory. Generated kernels sum in f64 and take a compilation
// for each dtype, which is too slow for every value of a step.

#ifndef VIZ_GUARD_HOST_STATISTICS_H_
#define VIZ_GUARD_HOST_STATISTICS_H_

#include <cstdint>
#include <span>

#include "viz/record/records.h"

namespace nnc::guard {

// For float, double, uint8_t, int32_t and int64_t.
template <typename T>
record::Statistics HostStatistics(std::span<const T> elements);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_HOST_STATISTICS_H_
