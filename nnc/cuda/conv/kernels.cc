#include "nnc/cuda/conv/kernels.h"

#include "absl/strings/str_cat.h"

namespace nnc::cuda {
namespace {

// A tile is what a block has of the result, or of the output's gradient; its patch is what it needs of the source.
constexpr char kShared[] = R"cuda(
typedef Vector<f32, 4> Quad;
typedef Vector<f32, kPack> Pack;

#ifdef __CUDA_ARCH__
extern __shared__ Quad shared_quads[];
#else
static Quad shared_quads[kSharedFloats / 4];
#endif

// Starts copying kCount floats to shared memory, or zeros unless `is_inside`.
template <int kCount> FUNCTION void StartCopy(f32* to, const f32* from, bool is_inside) {
#ifdef __CUDA_ARCH__
  const u32 address = __cvta_generic_to_shared(to);
  if (kCount == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(is_inside ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(is_inside ? 4 : 0));
  }
#else
  StoreAligned(to, is_inside ? LoadAligned<Vector<f32, kCount>>(from) : Vector<f32, kCount>());
#endif
}

// Two buffers take turns: the copies for the next round arrive while this one computes.
template <class Fetch, class Compute> FUNCTION void Pipeline(Fetch fetch, Compute compute) {
  f32* const shared = (f32*)shared_quads;
  _Pragma("unroll 1") for (int round = -1; round < kRounds; ++round) {
    if (round + 1 < kRounds) fetch(round + 1, shared + (round + 1) % 2 * kBufferFloats);
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.commit_group; cp.async.wait_group 1;" ::: "memory");
#endif
    if (round < 0) continue;
    __syncthreads();
    if (threadIdx.x < kWorkers * kSplits) compute(shared + round % 2 * kBufferFloats);
    __syncthreads();
  }
}

// Shares out kCount copies among the block's threads.
template <u32 kCount, class Copy> FUNCTION void Share(Copy copy) {
  _Pragma("unroll 4") for (u32 trip = 0; trip < (kCount + kThreads - 1) / kThreads; ++trip) {
    if (const u32 i = trip * kThreads + threadIdx.x; kCount % kThreads == 0 || i < kCount) copy(i);
  }
}

// Splits off a number's last digit.
FUNCTION int Digit(u32& number, u32 base) {
  const u32 digit = number % base;
  number /= base;
  return digit;
}

// Where a tile of kImages images by kTileRows by kTileColumns starts.
struct Corner { int image, row, column; };
FUNCTION Corner CornerOf(u32 tile) {
  const int column = Digit(tile, kColumns / kTileColumns) * kTileColumns;
  const int row = Digit(tile, kRows / kTileRows) * kTileRows;
  return {(int)tile * kImages, row, column};
}

// Fetches kChunk channels of all of the source that a tile's windows reach, with zeros for the padding.
FUNCTION void FetchPatch(f32* patch, const f32* source, Corner corner) {
  Share<kImages * kDown.patch * kAcross.patch * (kChunk / kPack)>([&](u32 i) {
    const int channel = Digit(i, kChunk / kPack) * kPack, column = Digit(i, kAcross.patch);
    f32* to = patch + i * kPatchPitch + column * kChunk + channel;
    const int y = corner.row * kDown.step / kDown.divisor + kDown.origin + Digit(i, kDown.patch);
    const int x = corner.column * kAcross.step / kAcross.divisor + kAcross.origin + column;
    const bool is_inside = (u32)y < kDown.size && (u32)x < kAcross.size;
    const int pixel = ((corner.image + i) * kDown.size + y) * kAcross.size + x;
    StartCopy<kPack>(to, source + (is_inside ? pixel * kSourceChannels + channel : 0), is_inside);
  });
}

// Adds up the sums of the kSplits threads that share a worker's results, in a fixed order.
template <int kCount, class V, class Store> FUNCTION void Finish(V (&sums)[kCount], Store store) {
  const bool works = threadIdx.x < kWorkers * kSplits;
  if (kSplits == 1) {
    EACH(i, kCount) if (works) store(i, sums[i]);
    return;
  }
  V* const shared = (V*)shared_quads;
  EACH(i, kCount) if (works) shared[i * kWorkers * kSplits + threadIdx.x] = sums[i];
  __syncthreads();
  for (int i = threadIdx.x / kWorkers; works && i < kCount; i += kSplits) {
    V total = {};
    EACH(split, kSplits) {
      const V part = shared[(i * kSplits + split) * kWorkers + threadIdx.x % kWorkers];
      EACH(e, sizeof(V) / 4) total[e] += part[e];
    }
    store(i, total);
  }
}
)cuda";

// A thread has kRun neighbouring pixels of a row by kQuads * 4 channels. The taps of a row of the window overlap, so
// one read of a pixel serves several. Rounds go through the source's channels.
constexpr char kWindow[] = R"cuda(
struct Parameters { const f32* source; const f32* weight; f32* result; const f32* bias; };

extern "C" __global__ void __launch_bounds__(kThreads) Kernel(const Parameters p) {
  constexpr int kTaps = kDown.taps * kAcross.taps, kTileChannels = kGroups * kQuads * 4;
  u32 block = blockIdx.x, thread = threadIdx.x;
  const int first_channel = Digit(block, kChannels / kTileChannels) * kTileChannels;
  const Corner corner = CornerOf(block);
  const int group = Digit(thread, kGroups), row = Digit(thread, kTileRows);
  const int column = Digit(thread, kTileColumns / kRun) * kRun, image = Digit(thread, kImages), split = thread;
  Quad sums[kRun * kQuads] = {};
  AwaitEarlierKernels();

  const auto fetch = [&](int round, f32* patch) {
    FetchPatch(patch, p.source + kSourceOffset + round * kChunk, corner);
    f32* const weights = patch + kPatchFloats;
    const f32* const from = p.weight + kOtherOffset;
    if (kIsGradient) {
      Share<kChunk * kTaps * kTileChannels / 4>([&](u32 i) {
        f32* to = weights + i * 4;
        const int channel = first_channel + Digit(i, kTileChannels / 4) * 4;
        StartCopy<4>(to, from + (round * kChunk * kTaps + i) * kChannels + channel, true);
      });
    } else {
      // Neighbouring threads' filters lie in neighbouring lines, whose odd pitch spreads them over the banks.
      Share<kTileChannels * kTaps * kChunk / kPack>([&](u32 i) {
        const int channel = Digit(i, kChunk / kPack) * kPack, tap = Digit(i, kTaps);
        const int line = (i / (kGroups * 4) * 4 + i % 4) * kGroups + i / 4 % kGroups;
        StartCopy<kPack>(weights + line * kOtherPitch + tap * kChunk + channel,
                         from + ((first_channel + i) * kTaps + tap) * kSourceChannels + round * kChunk + channel, true);
      });
    }
  };

  Pipeline(fetch, [&](const f32* patch) {
    _Pragma("unroll 1") for (u32 item = split; item < kDown.taps * (kChunk / kPack); item += kSplits) {
      const int channel = item % (kChunk / kPack) * kPack, tap_row = item / (kChunk / kPack);
      const u32 y = row * kDown.step + tap_row * kDown.tap_step + kDown.shift;
      if (y % kDown.divisor != 0) continue;
      const f32* const pixels = patch + (image * kDown.patch + y / kDown.divisor) * kPatchPitch +
                                column * kAcross.step / kAcross.divisor * kChunk + channel;
      EACH(tap_column, kAcross.taps) {
        const int tap = tap_row * kAcross.taps + tap_column;
        f32 weights[kQuads][4][kPack];
        EACH(q, kQuads) {
          if (kIsGradient) EACH(c, kPack) {
            const Quad line = LoadAligned<Quad>(patch + kPatchFloats + ((channel + c) * kTaps + tap) * kTileChannels +
                                                (q * kGroups + group) * 4);
            EACH(e, 4) weights[q][e][c] = line[e];
          } else EACH(e, 4) {
            const Pack line = LoadAligned<Pack>(patch + kPatchFloats + ((q * 4 + e) * kGroups + group) * kOtherPitch +
                                                tap * kChunk + channel);
            EACH(c, kPack) weights[q][e][c] = line[c];
          }
        }
        EACH(t, kRun) {
          const int x = t * kAcross.step + tap_column * kAcross.tap_step + kAcross.shift;
          if (x % kAcross.divisor != 0) continue;
          const Pack pixel = LoadAligned<Pack>(pixels + x / kAcross.divisor * kChunk);
          EACH(c, kPack) EACH(q, kQuads) EACH(e, 4) {
            sums[t * kQuads + q][e] = fmaf(pixel[c], weights[q][e][c], sums[t * kQuads + q][e]);
          }
        }
      }
    }
  });

  const int first_pixel = ((corner.image + image) * kRows + corner.row + row) * kColumns + corner.column + column;
  Finish(sums, [&](int i, Quad total) {
    const int channel = first_channel + (i % kQuads * kGroups + group) * 4;
    if (kHasBias) EACH(e, 4) total[e] += p.bias[kBiasOffset + channel + e];
    StoreAligned(p.result + kResultOffset + (first_pixel + i / kQuads) * kChannels + channel, total);
  });
}
)cuda";

// A thread has one row of the window by kQuads * 4 filters by kPack channels, and slides along kRun pixels at a time.
// Rounds go through the block's part of the tiles.
constexpr char kWeight[] = R"cuda(
struct Parameters { const f32* source; const f32* gradient; f32* result; };

extern "C" __global__ void __launch_bounds__(kThreads) Kernel(const Parameters p) {
  constexpr int kTileFilters = kGroups * kQuads * 4, kRuns = kImages * kTileRows * kTileColumns / kRun;
  u32 part = blockIdx.x, thread = threadIdx.x;
  const int first_channel = Digit(part, kSourceChannels / kChunk) * kChunk;
  const int first_filter = Digit(part, kChannels / kTileFilters) * kTileFilters;
  const int channel = Digit(thread, kChunk / kPack) * kPack, group = Digit(thread, kGroups);
  const int tap_row = Digit(thread, kDown.taps), split = thread;
  Pack sums[kQuads * 4 * kAcross.taps] = {};
  AwaitEarlierKernels();

  const auto fetch = [&](int round, f32* patch) {
    const Corner corner = CornerOf(part * kRounds + round);
    FetchPatch(patch, p.source + kSourceOffset + first_channel, corner);
    Share<kImages * kTileRows * kTileColumns * kTileFilters / 4>([&](u32 i) {
      const int filter = Digit(i, kTileFilters / 4) * 4, column = Digit(i, kTileColumns);
      f32* to = patch + kPatchFloats + i * kOtherPitch + column * kTileFilters + filter;
      const int row = corner.row + Digit(i, kTileRows);
      const int pixel = ((corner.image + i) * kRows + row) * kColumns + corner.column + column;
      StartCopy<4>(to, p.gradient + kOtherOffset + pixel * kChannels + first_filter + filter, true);
    });
  };

  Pipeline(fetch, [&](const f32* patch) {
    _Pragma("unroll 1") for (u32 run = split; run < kRuns; run += kSplits) {
      u32 image = run;
      const int row = Digit(image, kTileRows), column = Digit(image, kTileColumns / kRun) * kRun;
      const f32* const pixels = patch + (image * kDown.patch + row * kDown.step + tap_row * kDown.tap_step) * kPatchPitch +
                                column * kAcross.step * kChunk + channel;
      const f32* const gradients =
          patch + kPatchFloats + (image * kTileRows + row) * kOtherPitch + column * kTileFilters + group * 4;
      EACH(t, kRun) EACH(q, kQuads) {
        const Quad gradient = LoadAligned<Quad>(gradients + t * kTileFilters + q * kGroups * 4);
        EACH(tap, kAcross.taps) {
          const Pack pixel = LoadAligned<Pack>(pixels + (t * kAcross.step + tap * kAcross.tap_step) * kChunk);
          EACH(e, 4) EACH(c, kPack) {
            f32& sum = sums[(q * 4 + e) * kAcross.taps + tap][c];
            sum = fmaf(gradient[e], pixel[c], sum);
          }
        }
      }
    }
  });

  Finish(sums, [&](u32 i, Pack total) {
    const int tap = tap_row * kAcross.taps + Digit(i, kAcross.taps);
    const int filter = part * kChannels + first_filter + (i / 4 * kGroups + group) * 4 + i % 4;
    StoreAligned(p.result + kResultOffset + (filter * kDown.taps * kAcross.taps + tap) * kSourceChannels +
                 first_channel + channel, total);
  });
}
)cuda";

}  // namespace

std::string WindowKernel() { return absl::StrCat(kShared, kWindow); }
std::string WeightKernel() { return absl::StrCat(kShared, kWeight); }

}  // namespace nnc::cuda
