#include "nnc/cpu/contraction/matmul.h"

#include <algorithm>
#include <vector>

#include "nnc/cpu/micro/microkernels.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;

constexpr int64_t kRowsPerBlock = 96;
constexpr int64_t kMaxTermsPerBlock = 256;
// Lines of a matrix that lie a multiple of this many floats apart compete for a few sets of the cache.
constexpr int64_t kCrowdedStride = 256;
constexpr int64_t kCachedFloats = 64 << 10;

// An operand, by the axis that it shares with the result and the axis that is summed over.
struct Factor {
  bool has_adjacent_lines() const { return line_stride == 1 || lines == 1; }

  int64_t lines;
  int64_t line_stride;
  int64_t term_stride;
};

// The microkernel reads vectors from one factor, and single elements from the other. The first is packed once, for all
// threads. The second streams past, a block at a time, and is shared out among them.
class Matmul final : public Contraction {
 public:
  Matmul(const LibraryCall& call, const Setting& setting)
      : terms_(call.a.shape()[1]),
        streamed_{call.a.shape()[0], call.a.layout.strides[0], call.a.layout.strides[1]},
        packed_{call.b.shape()[1], call.b.layout.strides[1], call.b.layout.strides[0]},
        out_stride_(call.out.layout.strides[0]),
        block_terms_(DivideUp(terms_, DivideUp(terms_, kMaxTermsPerBlock))) {
    // So the weights of a dense layer, which outnumber its inputs, are read once and where they lie.
    is_transposed_ = !setting.in_tile_loop() &&
                     Cycles(packed_, streamed_) + call.out.layout.count() / 4 < Cycles(streamed_, packed_);
    if (is_transposed_) std::swap(streamed_, packed_);
    packs_ = !IsHandy(packed_);
    copies_ = streamed_.term_stride != 1 && streamed_.has_adjacent_lines() && !IsHandy(streamed_);

    const int64_t rows = std::min(kRowsPerBlock, streamed_.lines);
    sums_stride_ = is_transposed_ ? RoundUp(packed_.lines, micro_.lanes) : 0;
    a_rows_ = Multiples(rows, streamed_.line_stride);
    a_terms_ = Multiples(block_terms_, copies_ ? kRowsPerBlock : streamed_.term_stride);
    out_rows_ = Multiples(rows, is_transposed_ ? sums_stride_ : out_stride_);
  }

  Needs needs() const override {
    return {.shared_bytes = packs_ ? FloatBytes(terms_ * RoundUp(packed_.lines, micro_.lanes)) : 0,
            .scratch_bytes = FloatBytes(kRowsPerBlock * (sums_stride_ + (copies_ ? block_terms_ : 0))),
            .begins = packs_};
  }

  void Begin(const Operands& operands, Share share) const override {
    const Range groups = share.Of(DivideUp(terms_, micro_.lanes));
    const int64_t term = groups.begin * micro_.lanes;
    const int64_t terms = std::min(groups.end * micro_.lanes, terms_) - term;
    for (int64_t column = 0; column < packed_.lines && terms > 0; column += micro_.block_columns) {
      const int64_t columns = std::min(micro_.block_columns, packed_.lines - column);
      const int64_t width = RoundUp(columns, micro_.lanes);
      const float* from = Packed(operands) + column * packed_.line_stride + term * packed_.term_stride;
      float* to = Floats(operands.shared) + column * terms_ + term * width;
      if (packed_.has_adjacent_lines()) {
        micro_.copy({terms, columns, from, packed_.term_stride, to, width});
      } else {
        micro_.transpose({columns, terms, from, packed_.line_stride, to, width});
      }
    }
  }

  void Multiply(const Operands& operands, Share share) const override {
    // Threads do not share the cache lines of a transposed result.
    const int64_t unit = is_transposed_ && streamed_.lines >= 4 * micro_.lanes * share.count ? micro_.lanes : 1;
    const Range units = share.Of(DivideUp(streamed_.lines, unit));
    const int64_t end = std::min(units.end * unit, streamed_.lines);
    for (int64_t row = units.begin * unit; row < end; row += kRowsPerBlock) {
      MultiplyRows(operands, row, std::min(kRowsPerBlock, end - row));
    }
  }

 private:
  // Whether a few adjacent lines of the factor stay in cache as they lie.
  bool IsHandy(const Factor& factor) const {
    return factor.has_adjacent_lines() &&
           (factor.term_stride <= micro_.block_columns ||
            (factor.term_stride % kCrowdedStride != 0 && factor.term_stride * terms_ <= kCachedFloats));
  }

  int64_t Cycles(const Factor& streamed, const Factor& packed) const {
    const int64_t vectors = DivideUp(packed.lines, micro_.lanes) * terms_;
    return vectors * (streamed.lines / 2 + (IsHandy(packed) ? 0 : 8));
  }

  const float* Packed(const Operands& operands) const { return Floats(is_transposed_ ? operands.a : operands.b); }
  const float* Streamed(const Operands& operands) const { return Floats(is_transposed_ ? operands.b : operands.a); }

  void MultiplyRows(const Operands& operands, int64_t row, int64_t rows) const {
    float* const sums = is_transposed_ ? Floats(operands.scratch) : Floats(operands.out) + row * out_stride_;
    float* const copy = Floats(operands.scratch) + kRowsPerBlock * sums_stride_;
    const float* const bias = Floats(operands.bias);
    Product product{.rows = rows, .a_rows = a_rows_.data(), .a_terms = a_terms_.data(), .out_rows = out_rows_.data()};
    for (int64_t term = 0; term < terms_; term += block_terms_) {
      product.terms = std::min(block_terms_, terms_ - term);
      product.accumulates = term > 0;
      product.a = Streamed(operands) + row * streamed_.line_stride + term * streamed_.term_stride;
      if (copies_) {
        micro_.copy({product.terms, rows, product.a, streamed_.term_stride, copy, kRowsPerBlock});
        product.a = copy;
      }
      for (int64_t column = 0; column < packed_.lines; column += micro_.block_columns) {
        product.columns = std::min(micro_.block_columns, packed_.lines - column);
        product.b_stride = packs_ ? RoundUp(product.columns, micro_.lanes) : packed_.term_stride;
        product.b =
            (packs_ ? Floats(operands.shared) + column * terms_ : Packed(operands) + column) + term * product.b_stride;
        product.bias = bias != nullptr && term == 0 && !is_transposed_ ? bias + column : nullptr;
        product.out = sums + column;
        micro_.multiply(product);
      }
    }
    if (is_transposed_) {
      micro_.transpose({rows, packed_.lines, sums, sums_stride_, Floats(operands.out) + row, out_stride_,
                        bias != nullptr ? bias + row : nullptr});
    }
  }

  const Microkernels& micro_ = *HostMicrokernels();
  int64_t terms_;
  Factor streamed_;
  Factor packed_;
  int64_t out_stride_;
  int64_t block_terms_;
  // `b` is the streamed factor, so a block of the result is made in scratch and then transposed.
  bool is_transposed_ = false;
  int64_t sums_stride_ = 0;
  bool packs_ = false;
  // Each block of the streamed factor is first copied to scratch.
  bool copies_ = false;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> a_terms_;
  std::vector<int64_t> out_rows_;
};

}  // namespace

std::unique_ptr<Contraction> MakeMatmul(const LibraryCall& call, const Setting& setting) {
  return std::make_unique<Matmul>(call, setting);
}

}  // namespace nnc::cpu
