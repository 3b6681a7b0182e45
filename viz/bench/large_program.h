// Programs of any size, made as records without running anything.

#ifndef VIZ_BENCH_LARGE_PROGRAM_H_
#define VIZ_BENCH_LARGE_PROGRAM_H_

#include "viz/record/program.h"

namespace nnc::bench {

// An eager stack of residual blocks of ten ops. Nested, each is a scope with two inside it, a hundred to a stage.
record::Program LargeProgram(int ops, bool nested);

}  // namespace nnc::bench

#endif  // VIZ_BENCH_LARGE_PROGRAM_H_
