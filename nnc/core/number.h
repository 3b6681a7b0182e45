// One element of any dtype, on the host. Conversions here define those of every back end.

#ifndef NNC_CORE_NUMBER_H_
#define NNC_CORE_NUMBER_H_

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>

#include "nnc/core/dtype.h"

namespace nnc {

class Number {
 public:
  constexpr Number() = default;
  template <std::floating_point T>
  constexpr Number(T value) : dtype_(kFloat64), bits_(std::bit_cast<int64_t>(static_cast<double>(value))) {}
  template <std::integral T>
  constexpr Number(T value) : dtype_(std::same_as<T, bool> ? kBool : kInt64), bits_(static_cast<int64_t>(value)) {}

  static Number Load(DType dtype, const void* address);
  void Store(void* address) const;

  DType dtype() const { return dtype_; }
  // A float of any width as the bits of a double; anything else as its value.
  int64_t bits() const { return bits_; }
  double AsDouble() const { return IsFloat(dtype_) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_); }
  int64_t AsInt() const { return IsFloat(dtype_) ? To(kInt64).bits_ : bits_; }

  // Floats round to nearest even, and to 16 bits by way of f32. Integers wrap. A float becomes an integer by
  // truncating and saturating, with NaN as 0; for u8 it saturates as i32 and then wraps. Non-zero is true.
  Number To(DType dtype) const;

  // Bit for bit, so NaN equals itself and -0 differs from 0.
  friend bool operator==(const Number&, const Number&) = default;

 private:
  constexpr Number(DType dtype, int64_t bits) : dtype_(dtype), bits_(bits) {}

  DType dtype_ = kInt64;
  int64_t bits_ = 0;
};

std::string ToString(Number number);

}  // namespace nnc

#endif  // NNC_CORE_NUMBER_H_
