#include "nnc/cpu/contraction/winograd_conv.h"

#include <algorithm>
#include <array>
#include <vector>

#include "nnc/cpu/contraction/direct_conv.h"
#include "nnc/cpu/micro/microkernels.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;
using Kind = LibraryCall::Kind;

constexpr int64_t kTaps = 9;
constexpr int64_t kMinChannels = 16;
// Beyond this the transformed filters leave the cache, and rounding errors pass 1e-5 of a typical result.
constexpr int64_t kMaxFilters = int64_t{128} * 128;
// A weight's gradient reads and writes its sums once a block, so its blocks are longer.
constexpr int64_t PatchesPerBlock(Kind kind) { return kind == Kind::kConvWeightGradient ? 64 : 32; }

// The image that is cut into tiles, and the one that their patches are taken from.
const Dims& TiledShape(const LibraryCall& call) {
  return (call.kind == Kind::kConvWeightGradient ? call.a : call.out).shape();
}
const Dims& SourceShape(const LibraryCall& call) {
  return (call.kind == Kind::kConvWeightGradient ? call.b : call.a).shape();
}

// An odd number of cache lines, so that the points of a patch fall into different sets.
int64_t PointStride(int64_t floats) { return (DivideUp(floats, kFloatsPerLine) | 1) * kFloatsPerLine; }

// Takes a block of strips, which may span images, through the transforms and 36 products while it is in cache.
class WinogradConv final : public Contraction {
 public:
  WinogradConv(const LibraryCall& call, const Setting& setting)
      : kind_(call.kind),
        threads_(setting.threads),
        direct_(MakeDirectConv(call, setting)),
        images_(call.a.shape()[0]),
        strips_per_image_(DivideUp(TiledShape(call)[2], kWinogradTile)),
        patches_(DivideUp(TiledShape(call)[3], kWinogradTile)),
        block_strips_(std::min(DivideUp(PatchesPerBlock(kind_), patches_), images_ * strips_per_image_)),
        strip_work_(MultiplyAdds(call) / (images_ * strips_per_image_)),
        source_(FirstStrip(SourceShape(call))),
        tiled_(FirstStrip(TiledShape(call))),
        filters_stride_(PointStride(source_.channels * tiled_.channels)),
        filters_offset_(RoundUp(direct_->needs().shared_bytes, FloatBytes(kFloatsPerLine))),
        source_rows_(Multiples(block_strips_ * patches_, source_.channels)),
        source_channels_(Multiples(source_.channels, 1)),
        tiled_rows_(Multiples(std::max(block_strips_ * patches_, source_.channels), tiled_.channels)) {
    const auto [top, left] = call.geometry.padding;
    source_.top = kind_ == Kind::kConvInputGradient ? top - 2 : -top;
    source_.left = kind_ == Kind::kConvInputGradient ? left - 2 : -left;
  }

  Needs needs() const override {
    Needs needs = direct_->needs();
    needs.shared_bytes = filters_offset_ + FloatBytes((needs.ends ? threads_ : 1) * kWinogradPoints * filters_stride_);
    needs.scratch_bytes =
        std::max(needs.scratch_bytes, FloatBytes(kWinogradPoints * (source_.point_stride + tiled_.point_stride)));
    return needs;
  }

  void Begin(const Operands& operands, Share share) const override {
    direct_->Begin(operands, share);
    if (kind_ == Kind::kConvWeightGradient) {
      std::fill_n(FilterPoints(operands, share.index), kWinogradPoints * filters_stride_, 0.0F);
      return;
    }
    auto [first, filters] = FiltersOf(share);
    const float* taps = Floats(operands.shared) + first;
    if (kind_ == Kind::kConvInputGradient) {
      taps += (kTaps - 1) * filters.tap_stride;
      filters.tap_stride = -filters.tap_stride;
    }
    micro_.transform_filters(filters, taps, FilterPoints(operands, 0) + first);
  }

  void Multiply(const Operands& operands, Share share) const override {
    const Range strips = share.Of(images_ * strips_per_image_);
    for (int64_t strip = strips.begin; strip < strips.end; strip += block_strips_) {
      const Range block = {strip, std::min(strip + block_strips_, strips.end)};
      if (kind_ == Kind::kConvWeightGradient ? AddToFilters(operands, block) : Convolve(operands, block)) continue;
      ForEachBand(block, strips_per_image_, strips_per_image_, [&](int64_t image, Range band) {
        direct_->MultiplyRows(operands, image,
                              {band.begin * kWinogradTile, std::min(band.end * kWinogradTile, tiled_.height)});
      });
    }
  }

  void End(const Operands& operands, Share share) const override {
    const auto [first, filters] = FiltersOf(share);
    float* const taps = Floats(operands.shared) + share.index * kTaps * filters.tap_stride + first;
    for (int thread = 0; thread < threads_; ++thread) {
      micro_.restore_filter_gradients(filters, FilterPoints(operands, thread) + first, taps);
    }
    direct_->End(operands, share);
  }

 private:
  Strip FirstStrip(const Dims& shape) const {
    return {.height = shape[2],
            .width = shape[3],
            .channels = shape[1],
            .patches = patches_,
            .point_stride = PointStride(block_strips_ * patches_ * shape[1])};
  }

  float* FilterPoints(const Operands& operands, int thread) const {
    return Floats(operands.shared + filters_offset_) + thread * kWinogradPoints * filters_stride_;
  }

  // The filters that the direct convolution's Begin and End give to this share, and the offset of the first.
  std::pair<int64_t, Filters> FiltersOf(Share share) const {
    const Range range = share.Of(source_.channels);
    return {range.begin * tiled_.channels,
            {range.size() * tiled_.channels, source_.channels * tiled_.channels, filters_stride_}};
  }

  // Calls transform(strip, the offset of its image, the offset of its points), and tells whether all were finite.
  template <typename Transform>
  bool ForEachStrip(const Operands& operands, const Strip& first, Range block, Transform transform) const {
    Strip strip = first;
    bool is_finite = true;
    for (int64_t i = block.begin; i < block.end; ++i) {
      operands.Pace(strip_work_ / 8);
      strip.top = first.top + i % strips_per_image_ * kWinogradTile;
      is_finite &= transform(strip, i / strips_per_image_ * strip.height * strip.width * strip.channels,
                             (i - block.begin) * patches_ * strip.channels);
    }
    return is_finite;
  }

  bool TransformSource(const Operands& operands, const void* images, Range block, float* points) const {
    return ForEachStrip(operands, source_, block, [&](const Strip& strip, int64_t image, int64_t point) {
      return micro_.transform_input(strip, Floats(images) + image, points + point);
    });
  }

  void MultiplyPoints(const Operands& operands, Range block, Product product, int64_t b_stride,
                      int64_t out_stride) const {
    product.columns = tiled_.channels;
    product.b_stride = tiled_.channels;
    product.out_rows = tiled_rows_.data();
    const int64_t work = block.size() * strip_work_ * 3 / 4 / kWinogradPoints;
    for (int point = 0; point < kWinogradPoints; ++point) {
      operands.Pace(work);
      if (source_.channels != micro_.lanes || tiled_.channels != micro_.lanes) {
        micro_.multiply(product);
      } else if (product.accumulates) {
        micro_.add_to_square(product.terms, product.a, product.b, product.out);
      } else {
        micro_.multiply_by_square(product.rows, product.a, product.b, product.out);
      }
      product.a += source_.point_stride;
      product.b += b_stride;
      product.out += out_stride;
    }
  }

  bool Convolve(const Operands& operands, Range block) const {
    // Each point's results overwrite inputs that have just been read, and so are still in the nearest cache.
    float* const outputs = Floats(operands.scratch);
    float* const inputs = outputs + tiled_.point_stride +
                          (kWinogradPoints - 1) * std::max<int64_t>(0, tiled_.point_stride - source_.point_stride);
    if (!TransformSource(operands, operands.a, block, inputs)) return false;
    MultiplyPoints(operands, block,
                   {.rows = block.size() * patches_,
                    .terms = source_.channels,
                    .a = inputs,
                    .a_rows = source_rows_.data(),
                    .a_terms = source_channels_.data(),
                    .b = FilterPoints(operands, 0),
                    .out = outputs},
                   filters_stride_, tiled_.point_stride);
    return ForEachStrip(operands, tiled_, block, [&](const Strip& strip, int64_t image, int64_t point) {
      return micro_.restore_output(strip, outputs + point, Floats(operands.bias), Floats(operands.out) + image);
    });
  }

  bool AddToFilters(const Operands& operands, Range block) const {
    float* const inputs = Floats(operands.scratch);
    float* const gradients = inputs + kWinogradPoints * source_.point_stride;
    const auto transform = [&](const Strip& strip, int64_t image, int64_t point) {
      return micro_.transform_output_gradient(strip, Floats(operands.a) + image, gradients + point);
    };
    if (!TransformSource(operands, operands.b, block, inputs) || !ForEachStrip(operands, tiled_, block, transform))
      return false;
    MultiplyPoints(operands, block,
                   {.rows = source_.channels,
                    .terms = block.size() * patches_,
                    .a = inputs,
                    .a_rows = source_channels_.data(),
                    .a_terms = source_rows_.data(),
                    .b = gradients,
                    .out = FilterPoints(operands, operands.thread),
                    .accumulates = true},
                   tiled_.point_stride, filters_stride_);
    return true;
  }

  const Microkernels& micro_ = *HostMicrokernels();
  Kind kind_;
  int threads_;
  std::unique_ptr<DirectConv> direct_;
  int64_t images_;
  int64_t strips_per_image_;
  int64_t patches_;  // In a strip.
  int64_t block_strips_;
  // As multiply-adds of the direct method. Each transform counts as an eighth, and the products as the rest.
  int64_t strip_work_;
  Strip source_;
  Strip tiled_;
  int64_t filters_stride_;
  int64_t filters_offset_;  // In bytes, past the direct convolution's shared memory.
  std::vector<int64_t> source_rows_;
  std::vector<int64_t> source_channels_;
  std::vector<int64_t> tiled_rows_;
};

}  // namespace

bool SuitsWinograd(const LibraryCall& call, const Setting& setting) {
  constexpr std::array<int64_t, 2> kOnes = {1, 1};
  const Dims weight = ConvArrays(call).weight.shape();
  const Dims& tiled = TiledShape(call);
  const auto fills_vectors = [](int64_t channels) {
    return channels >= kMinChannels && channels % HostMicrokernels()->lanes == 0;
  };
  const int64_t patches = DivideUp(tiled[2], kWinogradTile) * DivideUp(tiled[3], kWinogradTile);
  return weight[2] == 3 && weight[3] == 3 && call.geometry.stride == kOnes && call.geometry.dilation == kOnes &&
         fills_vectors(weight[0]) && fills_vectors(weight[1]) && weight[0] * weight[1] <= kMaxFilters &&
         // Tiles that are at least half full, and enough of them to pay for the filters' transform.
         patches * kWinogradTile * kWinogradTile <= 2 * tiled[2] * tiled[3] &&
         setting.tiles * tiled[0] * patches >= 16 * setting.threads;
}

std::unique_ptr<Contraction> MakeWinogradConv(const LibraryCall& call, const Setting& setting) {
  return std::make_unique<WinogradConv>(call, setting);
}

}  // namespace nnc::cpu
