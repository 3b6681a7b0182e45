// The microkernels, written once for vectors of any width. Their short loops are unrolled, so that arrays of vectors
// become registers.

#ifndef NNC_CPU_MICRO_VECTOR_CODE_H_
#define NNC_CPU_MICRO_VECTOR_CODE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "nnc/cpu/micro/microkernels.h"

#define NNC_UNROLLED _Pragma("GCC unroll 16")

namespace nnc::cpu {

// An Isa gives a Vector of floats, a Mask of its First lanes, a masked Load and Store, and kBlockRows.
template <typename Isa>
class VectorCode {
 public:
  static constexpr Microkernels Table() {
    return {.lanes = kLanes,
            .block_rows = Isa::kBlockRows.back(),
            .block_columns = int64_t{kMaxVectors} * kLanes,
            .multiply = Multiply,
            .dots = MultiplyDots,
            .multiply_by_square = MultiplyBySquare,
            .add_to_square = AddToSquare,
            .copy = Copy,
            .transpose = Transpose,
            .add = Add,
            .transform_input = TransformStrip<6, InputTransform>,
            .transform_output_gradient = TransformStrip<kWinogradTile, OutputGradientTransform>,
            .restore_output = RestoreOutput,
            .transform_filters = TransformFilters,
            .restore_filter_gradients = RestoreFilterGradients};
  }

 private:
  using Vector = Isa::Vector;
  using Mask = Isa::Mask;
  static constexpr int kLanes = sizeof(Vector) / sizeof(float);
  static constexpr int kMaxVectors = Isa::kBlockRows.size();

  // Not a std::array, whose members are compiled for the baseline instruction set.
  template <int kCount, typename T = Vector>
  using Registers = T[kCount];  // NOLINT(modernize-avoid-c-arrays)

  static Vector Load(const float* from) {
    Vector value;
    __builtin_memcpy(&value, from, sizeof(value));
    return value;
  }
  static void Store(float* to, Vector value) { __builtin_memcpy(to, &value, sizeof(value)); }

  // The first `lanes` lanes, or all if there are fewer.
  static Vector Load(const float* from, int64_t lanes) {
    return lanes >= kLanes ? Load(from) : Isa::Load(from, Isa::First(lanes));
  }
  static void Store(float* to, Vector value, int64_t lanes) {
    lanes >= kLanes ? Store(to, value) : Isa::Store(to, value, Isa::First(lanes));
  }

  // Products.

  // Does `blocks` blocks from (row, column) down. If kIsRagged, the last vector is only partly within the columns.
  template <int kRows, int kVectors, bool kIsRagged>
  static void MultiplyBlocks(const Product& p, int64_t row, int64_t column, int64_t blocks) {
    const Mask mask = Isa::First(kIsRagged ? p.columns % kLanes : kLanes);
    for (; blocks > 0; --blocks, row += kRows) {
      Registers<kRows, const float*> a;
      Registers<kRows, Registers<kVectors>> sums;
      NNC_UNROLLED for (int i = 0; i < kRows; ++i) {
        a[i] = p.a + p.a_rows[row + i];
        NNC_UNROLLED for (int j = 0; j < kVectors; ++j) sums[i][j] = Vector{};
      }
      const float* b = p.b + column;
      for (const int64_t *term = p.a_terms, *end = term + p.terms; term != end; ++term, b += p.b_stride) {
        Registers<kVectors> factors;
        NNC_UNROLLED for (int j = 0; j < kVectors; ++j) {
          factors[j] = kIsRagged && j == kVectors - 1 ? Isa::Load(b + j * kLanes, mask) : Load(b + j * kLanes);
        }
        NNC_UNROLLED for (int i = 0; i < kRows; ++i) {
          NNC_UNROLLED for (int j = 0; j < kVectors; ++j) sums[i][j] += a[i][*term] * factors[j];
        }
      }
      float* const first = p.out + column;
      const int64_t* const out_rows = p.out_rows + row;
      const float* const bias = p.bias;
      const bool adds = p.accumulates || bias != nullptr;
      NNC_UNROLLED for (int i = 0; i < kRows; ++i) {
        float* const out = first + out_rows[i];
        if (adds) {
          const float* const addend = bias != nullptr ? bias + column : out;
          NNC_UNROLLED for (int j = 0; j < kVectors; ++j) {
            sums[i][j] +=
                kIsRagged && j == kVectors - 1 ? Isa::Load(addend + j * kLanes, mask) : Load(addend + j * kLanes);
          }
        }
        NNC_UNROLLED for (int j = 0; j < kVectors; ++j) {
          kIsRagged&& j == kVectors - 1 ? Isa::Store(out + j * kLanes, sums[i][j], mask)
                                        : Store(out + j * kLanes, sums[i][j]);
        }
      }
    }
  }

  // Cuts the rows into blocks of two heights that differ by one, since a low block cannot keep the multipliers busy.
  template <int kVectors, bool kIsRagged, int... kHeights>
  static void MultiplyPanel(const Product& p, int64_t column, std::integer_sequence<int, kHeights...> /*heights*/) {
    static constexpr std::array kByHeight = {&MultiplyBlocks<kHeights + 1, kVectors, kIsRagged>...};
    const int64_t blocks = (p.rows - 1) / std::ssize(kByHeight) + 1;
    const int64_t height = p.rows / blocks;
    const int64_t taller = p.rows % blocks;
    if (taller > 0) kByHeight[height](p, 0, column, taller);
    kByHeight[height - 1](p, taller * (height + 1), column, blocks - taller);
  }

  template <int kVectors = kMaxVectors>
  static void MultiplyPanel(const Product& p, int64_t column) {
    const int64_t columns = p.columns - column;
    if constexpr (kVectors > 1) {
      if (columns <= int64_t{kVectors - 1} * kLanes) return MultiplyPanel<kVectors - 1>(p, column);
    }
    constexpr auto kHeights = std::make_integer_sequence<int, Isa::kBlockRows[kVectors - 1]>();
    if (columns < int64_t{kVectors} * kLanes) return MultiplyPanel<kVectors, true>(p, column, kHeights);
    MultiplyPanel<kVectors, false>(p, column, kHeights);
  }

  static void Multiply(const Product& p) {
    for (int64_t column = 0; column < p.columns && p.rows > 0; column += int64_t{kMaxVectors} * kLanes) {
      MultiplyPanel(p, column);
    }
  }

  // Halves the lanes of each of two vectors, and puts the results side by side.
  template <int... kLane>
  [[gnu::always_inline]] static Vector AddPairs(Vector x, Vector y, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(x, y, (2 * kLane)...) + __builtin_shufflevector(x, y, (2 * kLane + 1)...);
  }

  static constexpr int kDotColumns = 4;

  template <int kRows>
  static void MultiplyDots(const Dots& d, int64_t row, int64_t column) {
    const int64_t columns = d.columns - column < kDotColumns ? d.columns - column : kDotColumns;
    const float* const a = d.a + row * d.a_stride;
    Registers<kDotColumns, const float*> b;
    Registers<kRows, Registers<kDotColumns>> sums = {};
    NNC_UNROLLED for (int j = 0; j < kDotColumns; ++j) b[j] = d.b + (column + (j < columns ? j : 0)) * d.b_stride;
    const auto add = [&](int64_t term, int64_t lanes) __attribute__((always_inline)) {
      Registers<kDotColumns> factors;
      NNC_UNROLLED for (int j = 0; j < kDotColumns; ++j) factors[j] = Load(b[j] + term, lanes);
      NNC_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Vector factor = Load(a + i * d.a_stride + term, lanes);
        NNC_UNROLLED for (int j = 0; j < kDotColumns; ++j) sums[i][j] += factor * factors[j];
      }
    };
    int64_t term = 0;
    for (; term + kLanes <= d.terms; term += kLanes) add(term, kLanes);
    if (term < d.terms) add(term, d.terms - term);

    constexpr auto kAll = std::make_integer_sequence<int, kLanes>();
    NNC_UNROLLED for (int i = 0; i < kRows; ++i) {
      Vector sum = AddPairs(AddPairs(sums[i][0], sums[i][1], kAll), AddPairs(sums[i][2], sums[i][3], kAll), kAll);
      NNC_UNROLLED for (int lanes = kLanes; lanes > kDotColumns; lanes /= 2) sum = AddPairs(sum, sum, kAll);
      float* const out = d.out + (row + i) * d.out_stride + column;
      NNC_UNROLLED for (int j = 0; j < kDotColumns; ++j) {
        if (j < columns) out[j] = d.accumulates ? out[j] + sum[j] : sum[j];
      }
    }
  }

  static void MultiplyDots(const Dots& d) {
    constexpr int kRows = kMaxVectors;
    for (int64_t column = 0; column < d.columns; column += kDotColumns) {
      int64_t row = 0;
      for (; row + kRows <= d.rows; row += kRows) MultiplyDots<kRows>(d, row, column);
      for (; row + 2 <= d.rows; row += 2) MultiplyDots<2>(d, row, column);
      if (row < d.rows) MultiplyDots<1>(d, row, column);
    }
  }

  template <int kRows>
  [[gnu::always_inline]] static void MultiplyBySquare(const float* a, const Registers<kLanes>& square, float* out) {
    Registers<kRows> sums;
    NNC_UNROLLED for (int i = 0; i < kRows; ++i) sums[i] = a[i * kLanes] * square[0];
    NNC_UNROLLED for (int k = 1; k < kLanes; ++k) {
      NNC_UNROLLED for (int i = 0; i < kRows; ++i) sums[i] += a[i * kLanes + k] * square[k];
    }
    NNC_UNROLLED for (int i = 0; i < kRows; ++i) Store(out + i * kLanes, sums[i]);
  }

  static void MultiplyBySquare(int64_t rows, const float* a, const float* b, float* out) {
    constexpr int kRows = 8;
    Registers<kLanes> square;
    NNC_UNROLLED for (int k = 0; k < kLanes; ++k) square[k] = Load(b + k * kLanes);
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows) MultiplyBySquare<kRows>(a + row * kLanes, square, out + row * kLanes);
    for (; row < rows; ++row) MultiplyBySquare<1>(a + row * kLanes, square, out + row * kLanes);
  }

  static void AddToSquare(int64_t rows, const float* a, const float* b, float* out) {
    Registers<kLanes> sums;
    NNC_UNROLLED for (int i = 0; i < kLanes; ++i) sums[i] = Vector{};
    for (const float* end = a + rows * kLanes; a != end; a += kLanes, b += kLanes) {
      const Vector factor = Load(b);
      NNC_UNROLLED for (int i = 0; i < kLanes; ++i) sums[i] += a[i] * factor;
    }
    NNC_UNROLLED for (int i = 0; i < kLanes; ++i) Store(out + i * kLanes, Load(out + i * kLanes) + sums[i]);
  }

  // Moves.

  static void StoreWithBias(const Move& move, int64_t row, int64_t column, Vector value, int64_t lanes) {
    if (move.bias != nullptr) value += Load(move.bias + column, lanes);
    Store(move.to + row * move.to_stride + column, value, lanes);
  }

  static void Copy(const Move& given) {
    const Move move = given;
    for (int64_t i = 0; i < move.rows; ++i) {
      for (int64_t j = 0; j < move.columns; j += kLanes) {
        StoreWithBias(move, i, j, Load(move.from + i * move.from_stride + j, move.columns - j), move.columns - j);
      }
    }
  }

  static void Add(const float* from, float* to, int64_t count) {
    for (int64_t i = 0; i < count; i += kLanes) {
      Store(to + i, Load(to + i, count - i) + Load(from + i, count - i), count - i);
    }
  }

  // Swaps the off-diagonal blocks of each size in turn.
  template <int kSize, int... kLane>
  [[gnu::always_inline]] static void TransposeSquare(Registers<kLanes>& rows,
                                                     std::integer_sequence<int, kLane...> lanes) {
    NNC_UNROLLED for (int i = 0; i < kLanes; ++i) {
      if ((i & kSize) != 0) continue;
      const Vector upper = rows[i];
      const Vector lower = rows[i + kSize];
      rows[i] = __builtin_shufflevector(upper, lower, ((kLane & kSize) != 0 ? kLanes + kLane - kSize : kLane)...);
      rows[i + kSize] =
          __builtin_shufflevector(upper, lower, ((kLane & kSize) != 0 ? kLanes + kLane : kLane + kSize)...);
    }
    if constexpr (kSize > 1) TransposeSquare<kSize / 2>(rows, lanes);
  }

  [[gnu::always_inline]] static void TransposeBlock(const Move& move, int64_t row, int64_t column, int64_t rows,
                                                    int64_t columns) {
    Registers<kLanes> square;
    NNC_UNROLLED for (int i = 0; i < kLanes; ++i) {
      square[i] = i < rows ? Load(move.from + (row + i) * move.from_stride + column, columns) : Vector{};
    }
    TransposeSquare<kLanes / 2>(square, std::make_integer_sequence<int, kLanes>());
    NNC_UNROLLED for (int j = 0; j < kLanes; ++j) {
      if (j < columns) StoreWithBias(move, column + j, row, square[j], rows);
    }
  }

  static void Transpose(const Move& given) {
    const Move move = given;
    for (int64_t row = 0; row < move.rows; row += kLanes) {
      for (int64_t column = 0; column < move.columns; column += kLanes) {
        if (row + kLanes <= move.rows && column + kLanes <= move.columns) {
          TransposeBlock(move, row, column, kLanes, kLanes);
        } else {
          TransposeBlock(move, row, column, move.rows - row, move.columns - column);
        }
      }
    }
  }

  // Winograd's transforms in one dimension (Lavin and Gray, "Fast algorithms for convolutional neural networks", 2016),
  // at the points 0, kP, -kP, kQ, -kQ and infinity. These round less than the usual 1 and 2.

  static constexpr float kP = 0.75F;
  static constexpr float kQ = 1.5F;
  static constexpr float kPP = kP * kP;
  static constexpr float kQQ = kQ * kQ;
  static constexpr float kScale0 = 1 / (kPP * kQQ);
  static constexpr float kScaleP = 1 / (2 * kPP * (kPP - kQQ));
  static constexpr float kScaleQ = 1 / (2 * kQQ * (kQQ - kPP));

  [[gnu::always_inline]] static void Pair(Vector even, Vector odd, float point, Vector* out) {
    out[0] = even + point * odd;
    out[1] = even - point * odd;
  }

  [[gnu::always_inline]] static void InputTransform(const Vector* d, Vector* out) {
    out[0] = kPP * kQQ * d[0] + (d[4] - (kPP + kQQ) * d[2]);
    Pair(d[4] - kQQ * d[2], d[3] - kQQ * d[1], kP, out + 1);
    Pair(d[4] - kPP * d[2], d[3] - kPP * d[1], kQ, out + 3);
    out[5] = kPP * kQQ * d[1] + (d[5] - (kPP + kQQ) * d[3]);
  }

  [[gnu::always_inline]] static void FilterTransform(const Vector* g, Vector* out) {
    out[0] = kScale0 * g[0];
    Pair(kScaleP * (g[0] + kPP * g[2]), g[1], kScaleP * kP, out + 1);
    Pair(kScaleQ * (g[0] + kQQ * g[2]), g[1], kScaleQ * kQ, out + 3);
    out[5] = g[2];
  }

  [[gnu::always_inline]] static void OutputTransform(const Vector* m, Vector* out) {
    out[0] = m[0] + (m[1] + m[2]) + (m[3] + m[4]);
    out[1] = kP * (m[1] - m[2]) + kQ * (m[3] - m[4]);
    out[2] = kPP * (m[1] + m[2]) + kQQ * (m[3] + m[4]);
    out[3] = kPP * kP * (m[1] - m[2]) + (kQQ * kQ * (m[3] - m[4]) + m[5]);
  }

  // The transposes of the last two.
  [[gnu::always_inline]] static void OutputGradientTransform(const Vector* y, Vector* out) {
    out[0] = y[0];
    Pair(y[0] + kPP * y[2], y[1] + kPP * y[3], kP, out + 1);
    Pair(y[0] + kQQ * y[2], y[1] + kQQ * y[3], kQ, out + 3);
    out[5] = y[3];
  }

  [[gnu::always_inline]] static void FilterGradientTransform(const Vector* u, Vector* out) {
    out[0] = kScale0 * u[0] + kScaleP * (u[1] + u[2]) + kScaleQ * (u[3] + u[4]);
    out[1] = kScaleP * kP * (u[1] - u[2]) + kScaleQ * kQ * (u[3] - u[4]);
    out[2] = kScaleP * kPP * (u[1] + u[2]) + (kScaleQ * kQQ * (u[3] + u[4]) + u[5]);
  }

  // Applies a transform down the columns of a square, and then along its rows.
  template <int kIn, int kOut, auto kTransform, typename Get, typename Set>
  [[gnu::always_inline]] static void TransformSquare(Get get, Set set) {
    Registers<kOut, Registers<kIn>> half;
    Registers<kOut> out;
    NNC_UNROLLED for (int j = 0; j < kIn; ++j) {
      Registers<kIn> column;
      NNC_UNROLLED for (int i = 0; i < kIn; ++i) get(i, j, column[i]);
      kTransform(column, out);
      NNC_UNROLLED for (int i = 0; i < kOut; ++i) half[i][j] = out[i];
    }
    NNC_UNROLLED for (int i = 0; i < kOut; ++i) {
      kTransform(half[i], out);
      NNC_UNROLLED for (int j = 0; j < kOut; ++j) set(i, j, out[j]);
    }
  }

  static bool IsWithin(int64_t index, int64_t size) {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
  }

  // With room to spare for the growth of values in a transform.
  static bool IsFinite(Vector sum) {
    const Vector zeros = sum * 1024.0F * 0.0F;
    bool is_finite = true;
    for (int lane = 0; lane < kLanes; ++lane) is_finite &= zeros[lane] == 0;
    return is_finite;
  }

  template <int kSize, auto kTransform>
  [[gnu::flatten]] static bool TransformStrip(const Strip& given, const float* image, float* points) {
    const Strip s = given;
    Registers<kSize, const float*> rows;
    Registers<kSize, Mask> masks;
    NNC_UNROLLED for (int i = 0; i < kSize; ++i) {
      const bool is_inside = IsWithin(s.top + i, s.height);
      rows[i] = image + (is_inside ? (s.top + i) * s.width * s.channels : 0);
      masks[i] = Isa::First(is_inside ? kLanes : 0);
    }
    Vector check{};
    for (int64_t patch = 0; patch < s.patches; ++patch) {
      const int64_t left = s.left + patch * kWinogradTile;
      for (int64_t channel = 0; channel < s.channels; channel += kLanes) {
        float* to = points + patch * s.channels + channel;
        TransformSquare<kSize, 6, kTransform>(
            [&](int i, int j, Vector& value) {
              value = IsWithin(left + j, s.width) ? Isa::Load(rows[i] + (left + j) * s.channels + channel, masks[i])
                                                  : Vector{};
            },
            [&](int i, int j, const Vector& value) {
              // Between them, these five depend on every pixel.
              if ((i % 5 == 0 && j % 5 == 0) || (i == 1 && j == 1)) check += value;
              Store(to, value);
              to += s.point_stride;
            });
      }
    }
    return IsFinite(check);
  }

  [[gnu::flatten]] static bool RestoreOutput(const Strip& given, const float* points, const float* bias, float* image) {
    const Strip s = given;
    Vector check{};
    for (int64_t patch = 0; patch < s.patches; ++patch) {
      const int64_t left = s.left + patch * kWinogradTile;
      for (int64_t channel = 0; channel < s.channels; channel += kLanes) {
        const float* from = points + patch * s.channels + channel;
        float* const to = image + (s.top * s.width + left) * s.channels + channel;
        const Vector addend = bias != nullptr ? Load(bias + channel) : Vector{};
        TransformSquare<6, kWinogradTile, OutputTransform>(
            [&](int i, int j, Vector& value) { value = Load(from + (i * 6 + j) * s.point_stride); },
            [&](int i, int j, const Vector& value) {
              // The corners depend on every point.
              if (i % 3 == 0 && j % 3 == 0) check += value;
              if (s.top + i < s.height && left + j < s.width)
                Store(to + (i * s.width + j) * s.channels, value + addend);
            });
      }
    }
    return IsFinite(check);
  }

  [[gnu::flatten]] static void TransformFilters(const Filters& given, const float* taps, float* points) {
    const Filters f = given;
    for (int64_t at = 0; at < f.count; at += kLanes) {
      TransformSquare<3, 6, FilterTransform>(
          [&](int i, int j, Vector& value) { value = Load(taps + (i * 3 + j) * f.tap_stride + at); },
          [&](int i, int j, const Vector& value) { Store(points + (i * 6 + j) * f.point_stride + at, value); });
    }
  }

  [[gnu::flatten]] static void RestoreFilterGradients(const Filters& given, const float* points, float* taps) {
    const Filters f = given;
    for (int64_t at = 0; at < f.count; at += kLanes) {
      TransformSquare<6, 3, FilterGradientTransform>(
          [&](int i, int j, Vector& value) { value = Load(points + (i * 6 + j) * f.point_stride + at); },
          [&](int i, int j, const Vector& value) {
            float* const tap = taps + (i * 3 + j) * f.tap_stride + at;
            Store(tap, Load(tap) + value);
          });
    }
  }
};

}  // namespace nnc::cpu

#undef NNC_UNROLLED

#endif  // NNC_CPU_MICRO_VECTOR_CODE_H_
