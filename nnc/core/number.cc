#include "nnc/core/number.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc {
namespace {

template <typename T>
T Read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T>
void Write(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

uint16_t ToBFloat16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

float FromBFloat16(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

template <typename T>
T Saturate(double value) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(std::numeric_limits<T>::min())) return std::numeric_limits<T>::min();
  if (value >= static_cast<double>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
  return static_cast<T>(value);
}

}  // namespace

Number Number::Load(DType dtype, const void* address) {
  switch (dtype) {
    case kBool:
      return Read<uint8_t>(address) != 0;
    case kUInt8:
      return {dtype, Read<uint8_t>(address)};
    case kInt32:
      return {dtype, Read<int32_t>(address)};
    case kInt64:
      return Read<int64_t>(address);
    case kFloat16:
      return {dtype, Number(static_cast<float>(Read<_Float16>(address))).bits_};
    case kBFloat16:
      return {dtype, Number(FromBFloat16(Read<uint16_t>(address))).bits_};
    case kFloat32:
      return {dtype, Number(Read<float>(address)).bits_};
    case kFloat64:
      return Read<double>(address);
  }
  CheckFailed("a valid dtype");
}

void Number::Store(void* address) const {
  switch (dtype_) {
    case kBool:
    case kUInt8:
      return Write(address, static_cast<uint8_t>(bits_));
    case kInt32:
      return Write(address, static_cast<int32_t>(bits_));
    case kFloat16:
      return Write(address, static_cast<_Float16>(AsDouble()));
    case kBFloat16:
      return Write(address, ToBFloat16(static_cast<float>(AsDouble())));
    case kFloat32:
      return Write(address, static_cast<float>(AsDouble()));
    case kInt64:
    case kFloat64:
      return Write(address, bits_);
  }
}

Number Number::To(DType dtype) const {
  const bool from_float = IsFloat(dtype_);
  const auto as_float = [&] { return from_float ? static_cast<float>(AsDouble()) : static_cast<float>(bits_); };
  const auto as_int32 = [&] { return from_float ? Saturate<int32_t>(AsDouble()) : static_cast<int32_t>(bits_); };
  switch (dtype) {
    case kBool:
      return AsDouble() != 0;
    case kUInt8:
      return {dtype, static_cast<uint8_t>(as_int32())};
    case kInt32:
      return {dtype, as_int32()};
    case kInt64:
      return from_float ? Saturate<int64_t>(AsDouble()) : bits_;
    case kFloat16:
      return {dtype, Number(static_cast<float>(static_cast<_Float16>(as_float()))).bits_};
    case kBFloat16:
      return {dtype, Number(FromBFloat16(ToBFloat16(as_float()))).bits_};
    case kFloat32:
      return {dtype, Number(as_float()).bits_};
    case kFloat64:
      return AsDouble();
  }
  CheckFailed("a valid dtype");
}

std::string ToString(Number number) {
  if (number.dtype() == kBool) return number.bits() != 0 ? "true" : "false";
  return IsFloat(number.dtype()) ? absl::StrCat(number.AsDouble()) : absl::StrCat(number.bits());
}

}  // namespace nnc
