// The checks that make a decoded record safe to use. Decoder and Recording run them, and each throws an Error.
//
// After them every enum is in range, and every id is in its list, or is kNone where records.h and program.h give that a
// meaning. Shapes pass CheckShape, a value is dense, and an operand's view lies inside its value. An op's operands come
// from earlier ops, and its results, at least one, are exactly the values that name it as their producer. Following
// `parent`, `forward`, `replaces` or Fate::kSameAs comes to an end. Counts, sizes, steps and durations are finite and
// not negative, and the bytes of a program's values, or of its buffers, add up without overflow. A window lies inside
// its value, and has as many bytes as its elements call for. A Problem's index is empty or lies inside its value.
//
// Text may still hold any bytes, attributes any integers, and a loss, an element or a statistic any double.

#ifndef VIZ_RECORD_VALIDATE_H_
#define VIZ_RECORD_VALIDATE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "viz/record/records.h"

namespace nnc::record {

inline constexpr int kMaxScopeDepth = 256;
// Of all the Paths of one graph.
inline constexpr int64_t kMaxPathBytes = int64_t{512} << 20;
inline constexpr int kMaxHistogramBins = 4096;
// Of a Watch's paths, and of its views.
inline constexpr int kMaxWatches = 4096;

// The little of a program that the records which name it are checked against.
struct Bounds {
  struct Type {
    friend bool operator==(const Type&, const Type&) = default;

    DType dtype = kFloat32;
    Dims shape;
  };

  explicit Bounds(const Program& program);

  friend bool operator==(const Bounds&, const Bounds&) = default;

  int ops = 0;
  int kernels = 0;
  std::vector<Type> types;
  std::vector<int> value_types;
};

// The program that a record names, or is.
std::optional<int> ProgramOf(const Record& record);

void Validate(const Program& program);
// `program` is that of ProgramOf(record), or for InputBytes the last before them. Null if there is no such program.
void Validate(const Record& record, const Bounds* program);
// A window that is asked for has at most kMaxElements and distinct axes, but may lie outside its value. The ids of a
// WantSource are not negative, but may name nothing.
void Validate(const Request& request);

}  // namespace nnc::record

#endif  // VIZ_RECORD_VALIDATE_H_
