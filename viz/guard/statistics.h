// The statistics of a tensor, reduced on its device.
//
//   const record::Statistics statistics = guard::StatisticsOf(gradient);
//   const std::vector<int64_t> counts = guard::HistogramOf(gradient, statistics, 64);
//
// Only the results travel to the host. They are the same for any number of threads.

#ifndef VIZ_GUARD_STATISTICS_H_
#define VIZ_GUARD_STATISTICS_H_

#include <cstdint>
#include <vector>

#include "nnc/dynamic/tensor.h"
#include "viz/record/records.h"

namespace nnc::guard {

// The deviation divides by the count of finite elements.
record::Statistics StatisticsOf(const Tensor& tensor);

// The finite elements in even bins from the tensor's min to its max: one bin if those are equal, and none if no element
// is finite.
std::vector<int64_t> HistogramOf(const Tensor& tensor, const record::Statistics& statistics, int bins = 64);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_STATISTICS_H_
