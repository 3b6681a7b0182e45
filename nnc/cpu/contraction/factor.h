// An operand of a matrix product, by its lines, which it shares with the result, and the terms that are summed over.

#ifndef NNC_CPU_CONTRACTION_FACTOR_H_
#define NNC_CPU_CONTRACTION_FACTOR_H_

#include <cstdint>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

struct Factor {
  static Factor A(const command::LibraryCall& matmul) {
    return {matmul.a.shape()[0], matmul.a.layout.strides[0], matmul.a.layout.strides[1]};
  }
  static Factor B(const command::LibraryCall& matmul) {
    return {matmul.b.shape()[1], matmul.b.layout.strides[1], matmul.b.layout.strides[0]};
  }

  bool has_adjacent_lines() const { return line_stride == 1 || lines == 1; }
  const float* At(const void* first, int64_t line, int64_t term) const {
    return Floats(first) + line * line_stride + term * term_stride;
  }

  // Copies a block so that each term's lines are adjacent, and terms `stride` apart.
  void CopyByTerm(const Microkernels& micro, const float* from, int64_t line_count, int64_t terms, float* to,
                  int64_t stride) const {
    has_adjacent_lines() ? micro.copy({terms, line_count, from, term_stride, to, stride})
                         : micro.transpose({line_count, terms, from, line_stride, to, stride});
  }
  // The other way round.
  void CopyByLine(const Microkernels& micro, const float* from, int64_t line_count, int64_t terms, float* to,
                  int64_t stride) const {
    term_stride == 1 || terms == 1 ? micro.copy({line_count, terms, from, line_stride, to, stride})
                                   : micro.transpose({terms, line_count, from, term_stride, to, stride});
  }

  int64_t lines;
  int64_t line_stride;
  int64_t term_stride;
};

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_FACTOR_H_
