// NumPy's npy format, in versions 1 to 3, either byte order, and C or Fortran order.
//
//   Tensor x = nnc::ReadNpy("x.npy");
//   nnc::WriteNpy(x * 2, "twice.npy");
//
// Elements keep their type, except that int8, int16 and uint16 become i32, and uint32 and uint64 become i64. Pickled
// objects, text, dates, complex numbers and records are an Error. So is a file with more than kMaxRank axes, a longer
// header or more data than the limits below, or a size other than its header promises; those are checked before the
// data is allocated.

#ifndef MODELS_DATA_NPY_H_
#define MODELS_DATA_NPY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nnc/dynamic/tensor.h"

namespace nnc {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr int64_t kMaxNpyHeaderBytes = 65'535;
inline constexpr int64_t kMaxNpyBytes = int64_t{32} << 30;

// The result is contiguous and on the CPU.
Tensor ReadNpy(const std::string& path, Location where = Location::current());
// Likewise from a file's bytes. `name` stands for it in errors.
Tensor ParseNpy(std::span<const std::byte> file, std::string_view name, Location where = Location::current());

// The file appears whole or not at all. NumPy has no bf16, so that is written as f32.
void WriteNpy(const Tensor& tensor, const std::string& path, Location where = Location::current());
// The bytes of that file.
std::string ToNpy(const Tensor& tensor, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_NPY_H_
