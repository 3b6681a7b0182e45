// Runs the parts of `nnc-view bench`.

#ifndef VIZ_BENCH_PARTS_H_
#define VIZ_BENCH_PARTS_H_

#include <functional>
#include <string>
#include <vector>

#include "viz/bench/bench.h"

namespace nnc::bench {

// In the order in which they run.
std::vector<std::string> ViewerParts();

// All the parts, if none is named.
void MeasureViewer(const std::vector<std::string>& parts, bool quick, const std::function<void(const Target&)>& show);

}  // namespace nnc::bench

#endif  // VIZ_BENCH_PARTS_H_
