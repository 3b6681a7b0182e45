// Runs generated CUDA C on the host, for tests. The threads of a block take turns, each on a stack of its own, and
// change over at barriers and shuffles.

#ifndef NNC_CUDA_EMULATOR_PLAYER_H_
#define NNC_CUDA_EMULATOR_PLAYER_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "nnc/cuda/codegen/printer.h"

namespace nnc::cuda {

// Compiles those that are new, all at once, with the compiler that $CXX names.
void CompileForHost(std::span<const std::string_view> texts);

// Aborts on a misaligned access, or a barrier that not all threads reach. One thread may play at a time.
void Play(const Source& source, const std::vector<int64_t>& words);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_EMULATOR_PLAYER_H_
