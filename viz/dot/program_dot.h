// The dot text of a program that a run has reported. It needs no tensors and no compiler; dot.h comes here too.
//
//   std::cout << nnc::ToDot(recording.ReadProgram(0), {.stage = "compiled", .depth = 2});
//
// Options that do not fit the program are an Error.

#ifndef VIZ_DOT_PROGRAM_DOT_H_
#define VIZ_DOT_PROGRAM_DOT_H_

#include <string>

#include "viz/dot/options.h"
#include "viz/record/records.h"

namespace nnc {

// The stage "compiled" needs the program's plan, and that of a pass needs its `explanation`.
std::string ToDot(const record::Program& program, const DotOptions& options = {},
                  const record::Explanation* explanation = nullptr);

}  // namespace nnc

#endif  // VIZ_DOT_PROGRAM_DOT_H_
