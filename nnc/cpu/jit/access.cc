#include "nnc/cpu/jit/access.h"

#include <bit>
#include <vector>

namespace nnc::cpu::jit {
namespace {

// The stride, if it is constant and all that tells the lanes apart. Otherwise -1.
int64_t EvenStride(const Access& access) {
  const std::optional<Number> stride = access.stride.AsConstant();
  return stride && !access.offsets.is_vector() ? stride->bits() : -1;
}

Value FirstAddress(const Access& access) {
  const bool is_shifted = access.offsets.exists() && !access.offsets.is_vector();
  return is_shifted ? Advance(access.address, access.dtype, access.offsets) : access.address;
}

Value LaneAddresses(const Access& access) {
  Value offsets = access.address.function->Iota(kInt64, access.lanes) * access.stride;
  if (access.offsets.is_vector()) offsets = access.stride.Is(0) ? access.offsets : offsets + access.offsets;
  return Advance(FirstAddress(access), access.dtype, offsets);
}

// Moves lane i to lane i * stride, with zeros between.
Value Spread(Value x, int64_t stride) {
  std::vector<int64_t> picks(std::bit_ceil<uint64_t>(x.lanes * stride), x.lanes);
  for (int lane = 0; lane < x.lanes; ++lane) picks[lane * stride] = lane;
  return Shuffle(x, 0, picks);
}

Value SpreadMask(const Access& access, Value mask, int64_t stride) {
  return Spread(Broadcast(mask.exists() ? mask : access.address.function->Constant(true), access.lanes), stride);
}

}  // namespace

Value Both(Value a, Value b) {
  if (a.exists() && b.exists()) return a & b;
  return a.exists() ? a : b;
}

Value Read(const Access& access, Value mask) {
  const int64_t stride = EvenStride(access);
  if ((stride == 0 || stride == 1) && !mask.is_vector()) {
    Value address = FirstAddress(access);
    // Unlike a masked load, this is fast for every dtype on every machine.
    if (mask.exists()) address = Select(mask, address, address.function->Zeros());
    return stride == 0 ? Load(address, access.dtype) : Load(address, access.dtype, access.lanes, access.active);
  }
  mask = Both(mask, access.active);
  if (stride == 1) return Load(FirstAddress(access), access.dtype, access.lanes, mask);
  if (!IsShortStride(stride)) return Load(LaneAddresses(access), access.dtype, access.lanes, mask);

  mask = SpreadMask(access, mask, stride);
  return Shuffle(Load(FirstAddress(access), access.dtype, mask.lanes, mask), 0, Sequence(access.lanes, 0, stride));
}

Value ReadColumn(const Access& access, int column, int columns) {
  Function& function = *access.address.function;
  const int width = static_cast<int>(std::bit_ceil<unsigned>(columns));
  Access row{access.dtype, width, access.address, function.Constant(1)};
  if (columns < width) row.active = function.Iota(kInt32, width) < columns;
  Values parts;
  for (int lane = 0; lane < access.lanes; ++lane) {
    parts.push_back(Read(row, access.active.exists() ? Extract(access.active, lane) : Value()));
    row.address = Advance(row.address, access.dtype, access.stride);
  }
  // Rows are joined into full vectors. Then each round keeps the even or the odd elements, by one bit of the column.
  while (parts.size() > 1) {
    const bool joins = parts[0].lanes < access.lanes;
    const std::vector<int64_t> picks = joins ? Sequence(2 * parts[0].lanes) : Sequence(access.lanes, column % 2, 2);
    if (!joins) column /= 2;
    for (size_t i = 0; i < parts.size() / 2; ++i) parts[i] = Shuffle(parts[2 * i], parts[(2 * i) + 1], picks);
    parts.resize(parts.size() / 2);
  }
  return parts[0];
}

void Write(const Access& access, Value value) {
  const int64_t stride = EvenStride(access);
  if (stride == 0) return Store(FirstAddress(access), Extract(value, 0));
  value = Broadcast(value, access.lanes);
  if (stride == 1) return Store(FirstAddress(access), value, access.active);
  if (!IsShortStride(stride)) return Store(LaneAddresses(access), value, access.active);
  Store(FirstAddress(access), Spread(value, stride), SpreadMask(access, access.active, stride));
}

}  // namespace nnc::cpu::jit
