#include "nnc/cpu/contraction/matmul.h"

#include <algorithm>
#include <vector>

#include "nnc/cpu/contraction/factor.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;

constexpr int64_t kRowsPerBlock = 96;
constexpr int64_t kMaxTermsPerBlock = 256;
// Lines of a matrix that lie a multiple of this many floats apart compete for a few sets of the cache.
constexpr int64_t kCrowdedStride = 256;
constexpr int64_t kCachedFloats = 64 << 10;

// The microkernel reads vectors from one factor, and single elements from the other. The second streams past, a block
// at a time, and is shared out among the threads. Each of them packs all of the first for itself, which measured faster
// than reading what another core has just written.
class Matmul final : public Contraction {
 public:
  Matmul(const LibraryCall& call, const Setting& setting)
      : setting_(setting),
        terms_(call.a.shape()[1]),
        streamed_(Factor::A(call)),
        packed_(Factor::B(call)),
        out_stride_(call.out.layout.strides[0]),
        block_terms_(DivideUp(terms_, DivideUp(terms_, kMaxTermsPerBlock))) {
    // So the weights of a dense layer, which outnumber its inputs, are read once and where they lie.
    is_transposed_ = !setting.in_tile_loop() &&
                     Cycles(packed_, streamed_) + call.out.layout.count() / 4 < Cycles(streamed_, packed_);
    if (is_transposed_) std::swap(streamed_, packed_);
    packs_ = !IsHandy(packed_);
    copies_ = streamed_.term_stride != 1 && streamed_.has_adjacent_lines() && !IsHandy(streamed_);
    packs_ahead_ = setting.in_tile_loop() || (setting.keeps_b && !is_transposed_);
    keeps_panels_ = packs_ahead_ || DivideUp(streamed_.lines, setting.threads) + micro_.lanes > kRowsPerBlock;

    const int64_t rows = std::min(kRowsPerBlock, streamed_.lines);
    sums_stride_ = is_transposed_ ? RoundUp(packed_.lines, micro_.lanes) : 0;
    a_rows_ = Multiples(rows, streamed_.line_stride);
    a_terms_ = Multiples(block_terms_, copies_ ? kRowsPerBlock : streamed_.term_stride);
    out_rows_ = Multiples(rows, is_transposed_ ? sums_stride_ : out_stride_);
  }

  Needs needs() const override {
    return {.shared_bytes = packs_ ? FloatBytes(setting_.threads * PanelFloats()) : 0,
            .scratch_bytes = FloatBytes(kRowsPerBlock * (sums_stride_ + (copies_ ? block_terms_ : 0))),
            .begins = packs_ && packs_ahead_};
  }

  void Begin(const Operands& operands, Share /*share*/) const override {
    for (int64_t term = 0; term < terms_; term += block_terms_) {
      for (int64_t column = 0; column < packed_.lines; column += micro_.block_columns) Pack(operands, term, column);
    }
  }

  void Multiply(const Operands& operands, Share share) const override {
    // Threads do not share the cache lines of a transposed result.
    const int64_t unit = is_transposed_ && streamed_.lines >= 4 * micro_.lanes * share.count ? micro_.lanes : 1;
    const Range rows = share.Of(streamed_.lines, unit);
    for (int64_t row = rows.begin; row < rows.end; row += kRowsPerBlock) {
      const bool packs = packs_ && row == rows.begin && !packs_ahead_;
      MultiplyRows(operands, {row, std::min(row + kRowsPerBlock, rows.end)}, packs);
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
    return vectors * (streamed.lines / 2 + (IsHandy(packed) ? 0 : 4 * setting_.threads));
  }

  // A panel is the part of the packed factor for one block of terms and one of columns. They lie in order of use.
  int64_t PanelFloats() const {
    return keeps_panels_ ? terms_ * RoundUp(packed_.lines, micro_.lanes) : block_terms_ * micro_.block_columns;
  }
  int64_t TermsFrom(int64_t term) const { return std::min(block_terms_, terms_ - term); }
  int64_t ColumnsFrom(int64_t column) const { return std::min(micro_.block_columns, packed_.lines - column); }
  int64_t PanelWidth(int64_t column) const { return RoundUp(ColumnsFrom(column), micro_.lanes); }

  float* Panel(const Operands& operands, int64_t term, int64_t column) const {
    const int64_t offset = term * RoundUp(packed_.lines, micro_.lanes) + column * TermsFrom(term);
    return Floats(operands.shared) + operands.thread * PanelFloats() + (keeps_panels_ ? offset : 0);
  }

  const float* Unpacked(const Operands& operands, int64_t term, int64_t column) const {
    return packed_.At(is_transposed_ ? operands.a : operands.b, column, term);
  }

  void Pack(const Operands& operands, int64_t term, int64_t column) const {
    packed_.CopyByTerm(micro_, Unpacked(operands, term, column), ColumnsFrom(column), TermsFrom(term),
                       Panel(operands, term, column), PanelWidth(column));
  }

  void MultiplyRows(const Operands& operands, Range rows, bool packs) const {
    float* const out = Floats(operands.out) + rows.begin * (is_transposed_ ? 1 : out_stride_);
    float* const sums = is_transposed_ ? Floats(operands.scratch) : out;
    float* const copy = Floats(operands.scratch) + kRowsPerBlock * sums_stride_;
    const float* const streamed = Floats(is_transposed_ ? operands.b : operands.a) + rows.begin * streamed_.line_stride;
    const float* const bias = Floats(operands.bias);
    Product product{
        .rows = rows.size(), .a_rows = a_rows_.data(), .a_terms = a_terms_.data(), .out_rows = out_rows_.data()};
    for (int64_t term = 0; term < terms_; term += block_terms_) {
      product.terms = TermsFrom(term);
      product.accumulates = term > 0;
      product.a = streamed + term * streamed_.term_stride;
      if (copies_) {
        micro_.copy({product.terms, rows.size(), product.a, streamed_.term_stride, copy, kRowsPerBlock});
        product.a = copy;
      }
      for (int64_t column = 0; column < packed_.lines; column += micro_.block_columns) {
        if (packs) Pack(operands, term, column);
        product.b = packs_ ? Panel(operands, term, column) : Unpacked(operands, term, column);
        product.b_stride = packs_ ? PanelWidth(column) : packed_.term_stride;
        product.columns = ColumnsFrom(column);
        product.bias = bias != nullptr && term == 0 && !is_transposed_ ? bias + column : nullptr;
        product.out = sums + column;
        MultiplyPaced(micro_, operands, product);
      }
    }
    if (!is_transposed_) return;
    micro_.transpose({rows.size(), packed_.lines, sums, sums_stride_, out, out_stride_,
                      bias != nullptr ? bias + rows.begin : nullptr});
  }

  const Microkernels& micro_ = *HostMicrokernels();
  Setting setting_;
  int64_t terms_;
  Factor streamed_;
  Factor packed_;
  int64_t out_stride_;
  int64_t block_terms_;
  // `b` is the streamed factor, so a block of the result is made in scratch and then transposed.
  bool is_transposed_ = false;
  int64_t sums_stride_ = 0;
  bool packs_ = false;
  // In Begin, and not as it goes.
  bool packs_ahead_ = false;
  // Otherwise a thread has one block of rows, and each panel can overwrite the last.
  bool keeps_panels_ = false;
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
