#include "nnc/cpu/contraction/methods.h"

#include <algorithm>

#include "nnc/cpu/contraction/direct_conv.h"
#include "nnc/cpu/contraction/factor.h"
#include "nnc/cpu/contraction/matmul.h"
#include "nnc/cpu/contraction/onednn.h"
#include "nnc/cpu/contraction/winograd_conv.h"
#include "nnc/cpu/micro/microkernels.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;
using Kind = LibraryCall::Kind;

// The microkernels read one operand again and again, so it has to stay in the second-level cache.
constexpr int64_t kMaxRereadElements = 1 << 17;
// It may spill into the third if that saves copying a much larger one, or if few rows reread it.
constexpr int64_t kMaxSpilledElements = 6 << 17;
constexpr int64_t kFewRows = 160;
// A tile does enough with that operand to pay for reading it.
constexpr int64_t kMinTileRows = 24;
constexpr int64_t kMinTilePixels = 192;
constexpr int64_t kFewVectors = 8;
constexpr int64_t kMinSkinnyTerms = 32;

bool IsSkinny(const LibraryCall& matmul) {
  return std::ranges::min(matmul.out.shape()) <= kFewVectors && matmul.a.shape()[1] >= kMinSkinnyTerms;
}

bool HasSmallFactor(const LibraryCall& matmul) {
  const auto [small, large] = std::minmax({Factor::A(matmul), Factor::B(matmul)},
                                          [](const Factor& a, const Factor& b) { return a.lines < b.lines; });
  const bool may_spill = large.lines <= kFewRows || (large.term_stride == 1 && large.lines >= 4 * small.lines);
  return small.lines * matmul.a.shape()[1] <= (may_spill ? kMaxSpilledElements : kMaxRereadElements);
}

std::unique_ptr<Contraction> ChooseMatmul(const LibraryCall& matmul, const Setting& setting) {
  if (IsSkinny(matmul)) return MakeSkinnyMatmul(matmul, setting);
  // Every thread packs a whole factor, which does not pay when there are many of them with a few rows each.
  const bool is_crowded = setting.threads > 2 && std::ranges::max(matmul.out.shape()) < kMinTileRows * setting.threads;
  if (setting.in_tile_loop() || (HasSmallFactor(matmul) && !is_crowded)) return MakeMatmul(matmul, setting);
  return MakeBlockedMatmul(matmul, setting);
}

bool ConvSuits(const LibraryCall& call) {
  if (call.geometry.groups != 1) return false;
  return ConvArrays(call).weight.layout.count() <= kMaxRereadElements || SuitsWinograd(call, {});
}

}  // namespace

bool SuitsMicrokernels(const LibraryCall& call) {
  if (call.a.dtype != kFloat32 || HostMicrokernels() == nullptr) return false;
  return call.kind == Kind::kMatmul ? FoldBatches(call).out.layout.rank() == 2 : ConvSuits(call);
}

int64_t MinTileSize(const LibraryCall& call) {
  if (!SuitsMicrokernels(call)) return 0;
  if (call.kind != Kind::kMatmul) {
    const Dims shape = ConvArrays(call).output.shape();
    return DivideUp(kMinTilePixels, shape[2] * shape[3]);
  }
  // Tiles of rows need `b` packed, which is the wrong choice if it is the largest of the three.
  const int64_t limit = std::min(kMaxRereadElements, std::max(call.a.layout.count(), call.out.layout.count()));
  return call.out.layout.rank() == 2 && call.b.layout.count() <= limit ? kMinTileRows : 0;
}

std::unique_ptr<Contraction> MakeContraction(const LibraryCall& call, const Setting& setting) {
  if (!setting.in_tile_loop() && !SuitsMicrokernels(call)) return MakeOneDnnContraction(call, setting);
  if (call.kind == Kind::kMatmul) return ChooseMatmul(FoldBatches(call), setting);
  if (SuitsWinograd(call, setting)) return MakeWinogradConv(call, setting);
  return MakeDirectConv(call, setting);
}

}  // namespace nnc::cpu
