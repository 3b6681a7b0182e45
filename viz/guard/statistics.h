// The statistics of a tensor, reduced on its device.

#ifndef VIZ_GUARD_STATISTICS_H_
#define VIZ_GUARD_STATISTICS_H_

#include "nnc/dynamic/tensor.h"
#include "viz/record/records.h"

namespace nnc::guard {

record::Statistics StatisticsOf(const Tensor& tensor);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_STATISTICS_H_
