#include "nnc/cuda/conv/tiling.h"

#include <algorithm>
#include <cmath>

#include "nnc/cuda/codegen/schedule.h"

namespace nnc::cuda {
namespace {

using Kind = command::LibraryCall::Kind;

constexpr int64_t kMaxSharedFloats = kMaxSharedBytes / 4;
constexpr int64_t kMaxThreads = 512;
constexpr int64_t kMaxSums = 96;

std::vector<int64_t> Divisors(int64_t number, int64_t limit, int64_t factor = 1) {
  std::vector<int64_t> divisors;
  for (int64_t d = factor; d <= std::min(number, limit); d += factor) {
    if (number % d == 0) divisors.push_back(d);
  }
  return divisors;
}

// An odd number of 16-byte units, so that eight lines in a row start in different banks.
int64_t OddPitch(int64_t floats) { return (DivideUp(floats, 4) | 1) * 4; }

Reach ReachOf(const command::LibraryCall& call, int axis, int64_t size, int64_t taps) {
  const int64_t stride = call.geometry.stride[axis];
  const int64_t dilation = call.geometry.dilation[axis];
  const int64_t padding = call.geometry.padding[axis];
  if (call.kind != Kind::kConvInputGradient) return {size, taps, stride, dilation, 0, 1, -padding};
  const int64_t lowest = padding - (taps - 1) * dilation;
  const int64_t origin = lowest >= 0 ? lowest / stride : -DivideUp(-lowest, stride);
  return {size, taps, 1, -dilation, padding - origin * stride, stride, origin};
}

// The pieces of a round's work, which its splits share.
int64_t Items(const ConvProblem& problem, const Tiling& t) {
  return problem.sums_pixels() ? t.images * t.rows * t.columns / t.run : problem.down.taps * t.chunk / problem.pack();
}

// A multiprocessor's four schedulers each issue one instruction a cycle, and share the path to memory. The constants
// are fitted to times on an H100.
double EstimateCycles(const ConvProblem& problem, const Tiling& tiling, const Footprint& size, int multiprocessors) {
  const Reach& across = problem.across;
  const double pack = problem.pack();
  const double items = Items(problem, tiling);
  const double products = 4.0 * tiling.quads * pack * across.taps * tiling.run / across.divisor;
  const double reads = across.Patch(tiling.run) + tiling.quads * (problem.sums_pixels() ? tiling.run : 4 * across.taps);
  const double fetched = size.buffer / pack / size.threads;
  const double per_round = std::ceil(items / tiling.splits) * (products + 6 * reads + 20) + 25 * fetched + 30;
  const double at_end = size.sums * (tiling.splits > 1 ? 8 : 2) + 60;

  const int64_t blocks = DivideUp(size.blocks, multiprocessors);
  const int64_t registers = size.sums + 4 * across.Patch(tiling.run) + 48;
  const int64_t resident = std::min({blocks, 2 * kMaxSharedFloats / size.shared, 65536 / (registers * size.threads)});
  const int64_t warps = size.threads / kWarpSize;
  const double issue = DivideUp(blocks * warps, 4) * (tiling.rounds * per_round + at_end);
  const double stalls = 1 + 1.2 / (std::max<int64_t>(resident, 1) * warps);
  const double fetch = size.buffer * 4.0 / 32;
  const double partials = size.parts == 1 ? 0 : 8.0 * size.blocks * size.workers * size.sums / 32 / multiprocessors;
  const double latencies = blocks * (300.0 * tiling.rounds + 1000);
  return std::max(issue * stalls, blocks * tiling.rounds * fetch) + resident * fetch + partials + latencies;
}

class Search {
 public:
  Search(const ConvProblem& problem, int multiprocessors) : problem_(problem), multiprocessors_(multiprocessors) {}

  std::vector<RatedTiling> Run() && {
    const std::vector<int64_t> runs = Divisors(problem_.columns, 8, problem_.across.divisor);
    Tiling t;
    for (const int64_t run : runs) {
      if (2 * run < runs.back() || problem_.across.Patch(run) > 20) continue;
      t.run = run;
      t.columns = Divisors(problem_.columns, 4 * 8, run).back();
      for (const int64_t rows : Divisors(problem_.rows, 32, problem_.down.divisor)) {
        t.rows = rows;
        const bool is_whole = rows == problem_.rows && t.columns == problem_.columns;
        for (const int64_t images : Divisors(problem_.images, is_whole ? 16 : 1)) {
          t.images = images;
          TryChannels(t);
        }
      }
    }
    std::ranges::stable_sort(found_, {}, &RatedTiling::cycles);
    return std::move(found_);
  }

 private:
  void TryChannels(Tiling t) {
    for (const int64_t quads : Divisors(problem_.channels / 4, 2)) {
      for (const int64_t groups : Divisors(problem_.channels / 4 / quads, 16)) {
        for (const int64_t chunk : Divisors(problem_.source_channels, 64, problem_.pack())) {
          // Less would waste half of each sector that it fetches.
          if (chunk < std::min<int64_t>(8, problem_.source_channels) && problem_.source_channels % 8 == 0) continue;
          t.quads = quads;
          t.groups = groups;
          t.chunk = chunk;
          TrySums(t);
        }
      }
    }
  }

  void TrySums(Tiling t) {
    const int64_t tiles = problem_.images / t.images * (problem_.rows / t.rows) * (problem_.columns / t.columns);
    const std::vector<int64_t> rounds =
        problem_.sums_pixels() ? Divisors(tiles, 256) : std::vector{problem_.source_channels / t.chunk};
    for (const int64_t splits : Divisors(Items(problem_, t), 32)) {
      for (const int64_t count : rounds) {
        t.splits = splits;
        t.rounds = count;
        const Footprint size(problem_, t);
        if (size.threads > kMaxThreads || size.sums > kMaxSums || size.shared > kMaxSharedFloats) continue;
        if (size.threads * (size.sums + 80) > 65536 || size.parts > 4 * multiprocessors_ + 16) continue;
        found_.push_back({t, EstimateCycles(problem_, t, size, multiprocessors_)});
      }
    }
  }

  const ConvProblem& problem_;
  int multiprocessors_;
  std::vector<RatedTiling> found_;
};

}  // namespace

int64_t Reach::Patch(int64_t tile) const {
  return ((tile - 1) * step + std::max<int64_t>((taps - 1) * tap_step, 0) + shift) / divisor + 1;
}

ConvProblem::ConvProblem(const command::LibraryCall& call) : kind(call.kind) {
  const Dims& tiled = (sums_pixels() ? call.a : call.out).shape();
  const Dims& source = (sums_pixels() ? call.b : call.a).shape();
  const Dims& weight = (sums_pixels() ? call.out : call.b).shape();
  images = tiled[0];
  channels = tiled[1];
  rows = tiled[2];
  columns = tiled[3];
  source_channels = source[1];
  down = ReachOf(call, 0, source[2], weight[2]);
  across = ReachOf(call, 1, source[3], weight[3]);
}

Footprint::Footprint(const ConvProblem& problem, const Tiling& t) {
  const int64_t tile_channels = t.groups * t.quads * 4;
  const int64_t tiles = problem.images / t.images * (problem.rows / t.rows) * (problem.columns / t.columns);
  const int64_t taps = problem.down.taps * problem.across.taps;
  patch_pitch = OddPitch(problem.across.Patch(t.columns) * t.chunk);
  patch = t.images * problem.down.Patch(t.rows) * patch_pitch;
  if (problem.sums_pixels()) {
    workers = t.chunk / problem.pack() * t.groups * problem.down.taps;
    sums = t.quads * 4 * problem.across.taps * problem.pack();
    parts = tiles / t.rounds;
    blocks = parts * (problem.source_channels / t.chunk) * (problem.channels / tile_channels);
    other_pitch = OddPitch(t.columns * tile_channels);
    buffer = patch + t.images * t.rows * other_pitch;
  } else {
    workers = t.groups * t.images * t.rows * t.columns / t.run;
    sums = t.quads * 4 * t.run;
    parts = 1;
    blocks = tiles * (problem.channels / tile_channels);
    other_pitch = OddPitch(taps * t.chunk);
    buffer = patch + tile_channels * other_pitch;
  }
  threads = DivideUp(workers * t.splits, kWarpSize) * kWarpSize;
  shared = std::max(buffer * std::min<int64_t>(t.rounds, 2), t.splits > 1 ? workers * t.splits * sums : 0);
}

std::vector<RatedTiling> Tilings(const ConvProblem& problem, int multiprocessors) {
  if (problem.channels % 4 != 0) return {};
  return Search(problem, multiprocessors).Run();
}

}  // namespace nnc::cuda
