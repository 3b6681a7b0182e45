// How a direct convolution is cut up among blocks and threads, and the search for a good way. Tiles divide the problem
// exactly, so the kernels have no edge cases.

#ifndef NNC_CUDA_CONV_TILING_H_
#define NNC_CUDA_CONV_TILING_H_

#include <cstdint>
#include <vector>

#include "nnc/command/library_call.h"

namespace nnc::cuda {

// How windows reach into the source along one axis. The tap k of a tile's position i reads the patch at
// (i * step + k * tap_step + shift) / divisor, if that is a whole number.
struct Reach {
  // The extent of the patch for a tile of that extent.
  int64_t Patch(int64_t tile) const;

  int64_t size = 1;  // Of the source.
  int64_t taps = 1;
  int64_t step = 1;
  int64_t tap_step = 1;
  int64_t shift = 0;
  int64_t divisor = 1;
  int64_t origin = 0;  // Of the first tile's patch.
};

// Tiles cover images x rows x columns x channels: the result, or for a weight's gradient the output's gradient.
struct ConvProblem {
  explicit ConvProblem(const command::LibraryCall& call);

  bool sums_pixels() const { return kind == command::LibraryCall::Kind::kConvWeightGradient; }
  // How many of the source's channels are read at once.
  int64_t pack() const { return source_channels % 4 == 0 ? 4 : 1; }

  command::LibraryCall::Kind kind;
  int64_t images;
  int64_t rows;
  int64_t columns;
  int64_t channels;
  int64_t source_channels;
  Reach down;
  Reach across;
};

struct Tiling {
  // A tile.
  int64_t images = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t groups = 1;  // Of threads, each with `quads` * 4 channels.
  int64_t quads = 1;
  // The pixels that a thread takes at once.
  int64_t run = 1;
  // The source's channels that a patch holds.
  int64_t chunk = 1;
  // How many threads share each sum.
  int64_t splits = 1;
  int64_t rounds = 1;
};

// What follows from a tiling.
struct Footprint {
  Footprint(const ConvProblem& problem, const Tiling& tiling);

  int64_t workers;  // The threads of one split.
  int64_t threads;
  int64_t sums;   // Of a thread.
  int64_t parts;  // Into how many partial sums the result comes apart.
  int64_t blocks;
  // In shared memory, in floats. The other operand is the weights or the output's gradient.
  int64_t patch_pitch;
  int64_t patch;
  int64_t other_pitch;
  int64_t buffer;
  int64_t shared;
};

struct RatedTiling {
  Tiling tiling;
  double cycles = 0;  // An estimate.
};

// Those that fit, best first.
std::vector<RatedTiling> Tilings(const ConvProblem& problem, int multiprocessors);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CONV_TILING_H_
