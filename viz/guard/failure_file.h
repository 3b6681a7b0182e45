// Writes the file that Replay reads. Private to this package.

#ifndef VIZ_GUARD_FAILURE_FILE_H_
#define VIZ_GUARD_FAILURE_FILE_H_

#include <filesystem>

#include "viz/guard/diagnose.h"

namespace nnc::guard {

// Makes a new file in `folder`, and names it in the failure's problem.
void SaveFailure(const std::filesystem::path& folder, const symbolic::Graph& graph, const KnownValues& known,
                 Failure& failure);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_FAILURE_FILE_H_
