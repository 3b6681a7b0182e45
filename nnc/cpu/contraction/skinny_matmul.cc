#include <algorithm>
#include <utility>
#include <vector>

#include "nnc/cpu/contraction/factor.h"
#include "nnc/cpu/contraction/matmul.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;

constexpr int64_t kLinesPerBlock = 1024;
constexpr int64_t kTermsPerDot = 4096;
// Each term is a stream for the hardware's prefetcher, which follows only so many.
constexpr int64_t kTermsPerPass = 16;

// Memory sets the pace, so the wide factor is read once, where it lies and in the order in which it lies.
class SkinnyMatmul final : public Contraction {
 public:
  explicit SkinnyMatmul(const LibraryCall& call)
      : few_(Factor::A(call)),
        wide_(Factor::B(call)),
        terms_(call.a.shape()[1]),
        out_stride_(call.out.layout.strides[0]),
        is_transposed_(few_.lines > wide_.lines) {
    if (is_transposed_) std::swap(few_, wide_);
    sums_stride_ = RoundUp(std::min(wide_.lines, kLinesPerBlock), kFloatsPerLine) | kFloatsPerLine;
    few_rows_ = Multiples(few_.lines, few_.line_stride);
    few_terms_ = Multiples(kTermsPerPass, few_.term_stride);
    sums_rows_ = Multiples(few_.lines, sums_stride_);
  }

  Needs needs() const override {
    const int64_t copy = wide_.term_stride == 1 && few_.term_stride != 1 ? kTermsPerDot : 0;
    return {.scratch_bytes = FloatBytes(few_.lines * (sums_stride_ + copy))};
  }

  void Multiply(const Operands& operands, Share share) const override {
    const void* const few = is_transposed_ ? operands.b : operands.a;
    const void* const wide = is_transposed_ ? operands.a : operands.b;
    const float* const bias = Floats(operands.bias);
    float* const out = Floats(operands.out);
    float* const sums = Floats(operands.scratch);
    const Range lines = share.Of(wide_.lines, wide_.term_stride == 1 ? 1 : kFloatsPerLine);
    for (int64_t line = lines.begin; line < lines.end; line += kLinesPerBlock) {
      const Range block = {line, std::min(line + kLinesPerBlock, lines.end)};
      wide_.term_stride == 1 ? SumByDots(few, wide, block, sums) : SumByTerms(few, wide, block, sums);
      if (is_transposed_) {
        micro_.transpose({few_.lines, block.size(), sums, sums_stride_, out + line * out_stride_, out_stride_, bias});
      } else {
        micro_.copy({few_.lines, block.size(), sums, sums_stride_, out + line, out_stride_,
                     bias != nullptr ? bias + line : bias});
      }
    }
  }

 private:
  void SumByDots(const void* few, const void* wide, Range lines, float* sums) const {
    for (int64_t term = 0; term < terms_; term += kTermsPerDot) {
      Dots dots{.rows = few_.lines,
                .columns = lines.size(),
                .terms = std::min(kTermsPerDot, terms_ - term),
                .a = few_.At(few, 0, term),
                .a_stride = few_.line_stride,
                .b = wide_.At(wide, lines.begin, term),
                .b_stride = wide_.line_stride,
                .out = sums,
                .out_stride = sums_stride_,
                .accumulates = term > 0};
      if (few_.term_stride != 1) {
        float* const copy = sums + few_.lines * sums_stride_;
        few_.CopyByLine(micro_, dots.a, dots.rows, dots.terms, copy, kTermsPerDot);
        dots.a = copy;
        dots.a_stride = kTermsPerDot;
      }
      micro_.dots(dots);
    }
  }

  void SumByTerms(const void* few, const void* wide, Range lines, float* sums) const {
    for (int64_t term = 0; term < terms_; term += kTermsPerPass) {
      micro_.multiply({.rows = few_.lines,
                       .columns = lines.size(),
                       .terms = std::min(kTermsPerPass, terms_ - term),
                       .a = few_.At(few, 0, term),
                       .a_rows = few_rows_.data(),
                       .a_terms = few_terms_.data(),
                       .b = wide_.At(wide, lines.begin, term),
                       .b_stride = wide_.term_stride,
                       .out = sums,
                       .out_rows = sums_rows_.data(),
                       .accumulates = term > 0});
    }
  }

  const Microkernels& micro_ = *HostMicrokernels();
  Factor few_;
  Factor wide_;
  int64_t terms_;
  int64_t out_stride_;
  // `a` is the wide factor.
  bool is_transposed_;
  int64_t sums_stride_ = 0;
  std::vector<int64_t> few_rows_;
  std::vector<int64_t> few_terms_;
  std::vector<int64_t> sums_rows_;
};

}  // namespace

std::unique_ptr<Contraction> MakeSkinnyMatmul(const LibraryCall& call, const Setting& /*setting*/) {
  return std::make_unique<SkinnyMatmul>(call);
}

}  // namespace nnc::cpu
