// The IDX format, in which MNIST and its relatives come, gzipped or not.
//
//   Tensor images = nnc::ReadIdx("train-images-idx3-ubyte.gz");  // u8[60000, 28, 28]
//
// Elements keep their type, except that i8 and i16 become i32. A file that is cut off, fails gzip's checksum or goes on
// after its data is an Error. So is one with more than kMaxRank axes or kMaxIdxBytes of data, or with more data than
// its size allows; those are checked before anything is allocated.

#ifndef MODELS_DATA_IDX_H_
#define MODELS_DATA_IDX_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nnc/dynamic/tensor.h"

namespace nnc {

inline constexpr int64_t kMaxIdxBytes = int64_t{3} << 30;

// The result is on the CPU.
Tensor ReadIdx(const std::string& path, Location where = Location::current());

// Likewise from a file's bytes. `name` stands for it in errors.
Tensor ParseIdx(std::span<const std::byte> file, std::string_view name, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_IDX_H_
