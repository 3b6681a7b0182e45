#include "nnc/cpu/contraction/methods.h"

#include <algorithm>

#include "nnc/cpu/contraction/direct_conv.h"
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
// With so few, it is read only once or twice, and may be larger.
constexpr int64_t kFewRows = 160;
// A tile does enough with that operand to pay for reading it.
constexpr int64_t kMinTileRows = 24;
constexpr int64_t kMinTilePixels = 192;
// oneDNN has loops of its own for a matrix by a few vectors, but a higher cost for each call.
constexpr int64_t kFewVectors = 8;
constexpr int64_t kMaxSkinnyWork = 1 << 14;

bool MatmulSuits(const LibraryCall& call) {
  if (call.out.layout.rank() > 2) return false;
  if (std::ranges::min(call.out.shape()) <= kFewVectors && MultiplyAdds(call) > kMaxSkinnyWork) return false;
  const int64_t limit = std::ranges::max(call.out.shape()) <= kFewRows ? 8 * kMaxRereadElements : kMaxRereadElements;
  return std::min(call.a.layout.count(), call.b.layout.count()) <= limit;
}

bool ConvSuits(const LibraryCall& call) {
  if (call.geometry.groups != 1) return false;
  return ConvArrays(call).weight.layout.count() <= kMaxRereadElements || SuitsWinograd(call, {});
}

}  // namespace

bool SuitsMicrokernels(const LibraryCall& call) {
  if (call.a.dtype != kFloat32 || HostMicrokernels() == nullptr) return false;
  return call.kind == Kind::kMatmul ? MatmulSuits(FoldBatches(call)) : ConvSuits(call);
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
  if (!setting.in_tile_loop() && !SuitsMicrokernels(call)) return MakeOneDnnContraction(call, setting.threads);
  if (call.kind == Kind::kMatmul) {
    const LibraryCall matmul = FoldBatches(call);
    // Every thread packs a whole factor, which does not pay when there are many of them with a few rows each.
    const bool is_crowded =
        setting.threads > 2 && std::ranges::max(matmul.out.shape()) < kMinTileRows * setting.threads;
    if (is_crowded && !setting.in_tile_loop()) return MakeOneDnnContraction(call, setting.threads);
    return MakeMatmul(matmul, setting);
  }
  if (SuitsWinograd(call, setting)) return MakeWinogradConv(call, setting);
  return MakeDirectConv(call, setting);
}

}  // namespace nnc::cpu
