// The vector loops from which nnc's own f32 contractions are built. They are compiled for each instruction set, and one
// set is chosen when the program runs. Strides and offsets count elements.

#ifndef NNC_CPU_MICRO_MICROKERNELS_H_
#define NNC_CPU_MICRO_MICROKERNELS_H_

#include <cstdint>

namespace nnc::cpu {

// out[out_rows[i] + j] = the sum over k of a[a_rows[i] + a_terms[k]] * b[k * b_stride + j]. The tables make this one
// loop serve any strides, and the windows of a convolution too.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t terms = 0;
  const float* a = nullptr;
  const int64_t* a_rows = nullptr;
  const int64_t* a_terms = nullptr;
  const float* b = nullptr;
  int64_t b_stride = 0;
  float* out = nullptr;
  const int64_t* out_rows = nullptr;
  // Added to the sum, if there is one: bias[j], or else what `out` held.
  const float* bias = nullptr;
  bool accumulates = false;
};

// out[i * out_stride + j] = the sum over k of a[i * a_stride + k] * b[j * b_stride + k], for a few rows.
struct Dots {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t terms = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  const float* b = nullptr;
  int64_t b_stride = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
  bool accumulates = false;
};

// A matrix to be moved. The rows and columns are those of `from`.
struct Move {
  int64_t rows = 0;
  int64_t columns = 0;
  const float* from = nullptr;
  int64_t from_stride = 0;
  float* to = nullptr;
  int64_t to_stride = 0;
  // Added to each row of `to`, if there is one.
  const float* bias = nullptr;
};

// Winograd's F(4x4, 3x3) turns a patch of an image into 36 values, each of which goes into a product of its own.
inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradPoints = 36;

// A row of patches, kWinogradTile apart, in a channels-last image whose channels fill whole vectors. The first has its
// corner at (top, left); what lies outside the image is 0. Value p of patch i is at p * point_stride + i * channels.
struct Strip {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  int64_t top = 0;
  int64_t left = 0;
  int64_t patches = 0;
  int64_t point_stride = 0;
};

// `count` 3x3 filters, in whole vectors. Tap t of filter i is at t * tap_stride + i; value p at p * point_stride + i.
struct Filters {
  int64_t count = 0;
  int64_t tap_stride = 0;
  int64_t point_stride = 0;
};

struct Microkernels {
  int64_t lanes;
  // The block of a product that stays in registers.
  int64_t block_rows;
  int64_t block_columns;

  void (*multiply)(const Product&);
  void (*dots)(const Dots&);
  // For dense matrices that are one vector wide, where tables would cost as much as the sums. The first sets `out` to a
  // tall `a` by a square `b`. The second adds to a square `out` the transpose of a tall `a` by a tall `b`.
  void (*multiply_by_square)(int64_t rows, const float* a, const float* b, float* out);
  void (*add_to_square)(int64_t rows, const float* a, const float* b, float* out);
  void (*copy)(const Move&);
  void (*transpose)(const Move&);
  void (*add)(const float* from, float* to, int64_t count);

  // These three return false if they may have met an infinity or a NaN, which the transforms would spread.
  bool (*transform_input)(const Strip&, const float* image, float* points);
  bool (*transform_output_gradient)(const Strip&, const float* image, float* points);
  bool (*restore_output)(const Strip&, const float* points, const float* bias, float* image);
  void (*transform_filters)(const Filters&, const float* taps, float* points);
  // Adds to `taps`.
  void (*restore_filter_gradients)(const Filters&, const float* points, float* taps);
};

// Null if the machine has none of the instruction sets.
const Microkernels* HostMicrokernels();

// Whether NNC_CPU_ISA asks for it.
bool IsLimitedToAvx2();

extern const Microkernels kAvx2Microkernels;
extern const Microkernels kAvx512Microkernels;

}  // namespace nnc::cpu

#endif  // NNC_CPU_MICRO_MICROKERNELS_H_
