// Element types, and how they combine.

#ifndef NNC_CORE_DTYPE_H_
#define NNC_CORE_DTYPE_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace nnc {

enum class DType : uint8_t { kBool, kUInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };
using enum DType;

inline constexpr std::array kAllDTypes = {kBool, kUInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};

constexpr int SizeOf(DType dtype) { return std::array{1, 1, 4, 8, 2, 2, 4, 8}[static_cast<int>(dtype)]; }
constexpr bool IsFloat(DType dtype) { return dtype >= kFloat16; }
constexpr bool IsInteger(DType dtype) { return dtype != kBool && !IsFloat(dtype); }

// 16-bit floats are only stored; arithmetic on them happens in f32.
constexpr DType ComputeType(DType dtype) { return dtype == kFloat16 || dtype == kBFloat16 ? kFloat32 : dtype; }

// Bool, integer and float, in the order in which they win a promotion.
constexpr int Category(DType dtype) { return IsFloat(dtype) ? 2 : static_cast<int>(dtype != kBool); }

// The type of an operation on both, as in PyTorch.
constexpr DType Promote(DType a, DType b) {
  if (a != b && SizeOf(a) == 2 && SizeOf(b) == 2) return kFloat32;
  return a > b ? a : b;
}

// "f32", "bf16", "i64", "u8", "bool".
constexpr std::string_view Name(DType dtype) {
  return std::array{"bool", "u8", "i32", "i64", "f16", "bf16", "f32", "f64"}[static_cast<int>(dtype)];
}

template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return kBool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return kUInt8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return kInt32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return kInt64;
  } else if constexpr (std::is_same_v<T, float>) {
    return kFloat32;
  } else {
    static_assert(std::is_same_v<T, double>, "elements are bool, uint8_t, int32_t, int64_t, float or double");
    return kFloat64;
  }
}

}  // namespace nnc

#endif  // NNC_CORE_DTYPE_H_
