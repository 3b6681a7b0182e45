// The contractions that stay whole, so that a back end can give them to a vendor library. What each computes is
// defined by its expansion into kernels (contraction.h), which also runs wherever a back end declines the call.

#ifndef NNC_COMMAND_LIBRARY_CALL_H_
#define NNC_COMMAND_LIBRARY_CALL_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "nnc/command/array.h"

namespace nnc::command {

// For height and width, with PyTorch's meanings.
struct ConvGeometry {
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 2> padding = {0, 0};
  std::array<int64_t, 2> dilation = {1, 1};
  int64_t groups = 1;

  friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

// All arrays have one dtype; 16-bit floats accumulate in f32. Images are [N, C, H, W] and weights [O, C / groups, H,
// W].
//
// By the time a back end runs a call, no array is empty, the bias is contiguous, images and weights are dense and
// channels-last, and each matrix is row-major or column-major with a leading dimension that keeps its lines apart.
// `out` is never column-major and shares no memory with an input.
struct LibraryCall {
  enum class Kind : uint8_t {
    kMatmul,              // a [..., M, K] by b [..., K, N], plus bias [N]. Batch sizes agree; their strides may be 0.
    kConv,                // a: input, b: weight, plus bias [O].
    kConvInputGradient,   // a: the output's gradient, b: weight.
    kConvWeightGradient,  // a: the output's gradient, b: input.
  };

  Kind kind = Kind::kMatmul;
  Array a;
  Array b;
  std::optional<Array> bias;
  Array out;
  ConvGeometry geometry;

  friend bool operator==(const LibraryCall&, const LibraryCall&) = default;
};

constexpr std::string_view Name(LibraryCall::Kind kind) {
  return std::array{"matmul", "conv", "conv_input_gradient", "conv_weight_gradient"}[static_cast<int>(kind)];
}

// Calls `visit` on a, b and the bias.
template <typename Call, typename Visit>
void ForEachInput(Call& call, Visit visit) {
  visit(call.a);
  visit(call.b);
  if (call.bias) visit(*call.bias);
}

}  // namespace nnc::command

#endif  // NNC_COMMAND_LIBRARY_CALL_H_
