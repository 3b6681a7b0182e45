// Ungrouped f32 convolutions on the microkernels, each as a product whose tables pick windows out of an image.

#ifndef NNC_CPU_CONTRACTION_DIRECT_CONV_H_
#define NNC_CPU_CONTRACTION_DIRECT_CONV_H_

#include <algorithm>
#include <cstdint>
#include <memory>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

// Its shared memory holds weights as [tap, source channel, other channel], where the source is the image that windows
// are taken from: the output's gradient for kConvInputGradient, and otherwise the input. For kConvWeightGradient it
// holds such sums for each thread. Packing and adding up are shared out by source channel.
class DirectConv : public Contraction {
 public:
  // The work for some rows of one image of the output, or for kConvInputGradient of the input, where `stride` rows
  // count as one.
  virtual void MultiplyRows(const Operands& operands, int64_t image, Range rows) const = 0;
};

std::unique_ptr<DirectConv> MakeDirectConv(const command::LibraryCall& call, const Setting& setting);

// Calls visit(image, rows) for a range of the rows of all images, with at most `max_rows` at a time.
template <typename Visit>
void ForEachBand(Range rows, int64_t rows_per_image, int64_t max_rows, Visit visit) {
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t first = row % rows_per_image;
    const int64_t count = std::min({max_rows, rows.end - row, rows_per_image - first});
    visit(row / rows_per_image, Range{first, first + count});
    row += count;
  }
}

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_DIRECT_CONV_H_
