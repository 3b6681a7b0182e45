// A step that gave a NaN or an infinity, and the file that replays it. That file is a recording which also holds the
// step's inputs.

#ifndef VIZ_GUARD_FAILURE_H_
#define VIZ_GUARD_FAILURE_H_

#include <filesystem>
#include <functional>
#include <vector>

#include "viz/record/records.h"

namespace nnc::guard {

struct Failure {
  record::Program program;
  record::Problem problem;
  // Of every value that the search computed.
  record::Samples samples;
};

// Calls `listener` with each failure, on the thread that found it and before NotFinite is thrown. Null removes it.
void SetFailureListener(std::function<void(const Failure&)> listener);

struct Replayed {
  Failure recorded;
  Failure found;
};

// Runs the step in a failure file again, op by op: on its device if this machine has one, and otherwise on the CPU.
Replayed Replay(const std::filesystem::path& file);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_FAILURE_H_
