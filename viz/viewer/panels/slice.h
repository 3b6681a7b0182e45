// Which elements of a value the Inspector looks at, and how to find them in a record that has some window of it.

#ifndef VIZ_VIEWER_PANELS_SLICE_H_
#define VIZ_VIEWER_PANELS_SLICE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "viz/record/records.h"

namespace nnc::viewer::panels {

// The most rows or columns that are in sight at once.
inline constexpr int64_t kMaxSpan = 512;

// Along the last two axes that are longer than 1. Its rows and columns are those of the whole slice.
record::Window FirstSlice(const Dims& shape);
// The axis that would give the slice red, green and blue, or kNone.
int ColorAxisOf(const record::Window& slice, const Dims& shape);
// Counts the indices of the other axes up or down, the last one fastest.
void StepSlice(record::Window& slice, const Dims& shape, int direction);
// What to ask for in order to show a part of a slice: a little more, so that it stays the same through a short pan.
record::Window WindowAround(const record::Window& part, const Dims& shape);

inline int64_t SizeAlong(const Dims& shape, int axis) { return axis == record::kNone ? 1 : shape[axis]; }

// A record's elements by their row and column in a slice, whichever axes the record itself has.
class Patch {
 public:
  // Nothing if the record has none of `part`.
  static std::optional<Patch> Of(std::shared_ptr<const record::Elements> elements, DType dtype,
                                 const record::Window& part);

  const std::shared_ptr<const record::Elements>& elements() const { return elements_; }
  bool Has(int64_t row, int64_t column) const { return rows_.Has(row) && columns_.Has(column); }
  Number At(int64_t row, int64_t column, int plane = 0) const;

 private:
  struct Run {
    bool Has(int64_t index) const { return first <= index && index < first + size; }

    int64_t first = 0;
    int64_t size = 1;
    int64_t stride = 0;
  };

  std::shared_ptr<const record::Elements> elements_;
  DType dtype_ = kFloat32;
  int64_t offset_ = 0;
  Run rows_;
  Run columns_;
  Run planes_;
};

}  // namespace nnc::viewer::panels

#endif  // VIZ_VIEWER_PANELS_SLICE_H_
