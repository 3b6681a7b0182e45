#include "nnc/cpu/jit/point_printer.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "nnc/cpu/jit/arithmetic.h"

namespace nnc::cpu::jit {

using kernel::Id;
using kernel::Op;

Value PointPrinter::Print(kernel::ShapeValue value) const {
  if (value.is_constant()) return function_.Constant(value.value);
  return Load(Advance(function_.parameter(kArguments), kInt64, value.argument), kInt64);
}

void PointPrinter::Print(Id id, Point& point) const {
  const kernel::Instruction& code = source_.kernel.code[id];
  std::array<Value, 3> args;
  for (size_t i = 0; i < args.size(); ++i) {
    if (code.args[i] != kernel::kNone) args[i] = point.values[code.args[i]];
  }
  Value& result = point.values[id];
  if (IsConstant(code.op)) {
    result = Constant(id);
  } else if (code.op == Op::kIndex) {
    result = Index(id, point);
  } else if (code.op == Op::kLoad) {
    result = PrintLoad(id, point, args[0], args[1]);
  } else if (code.op == Op::kStore) {
    Write(AccessOf(id, point, {}), args[0]);
  } else if (code.op == Op::kStoreAdd) {
    Access access = AccessOf(id, point, args[1]);
    access.address = function_.Pin(access.address);
    Write(access, Read(access) + args[0]);
  } else if (code.op == Op::kCheckIndex) {
    result = CheckIndex(id, point, args[0], args[1]);
  } else {
    result = Compute(code.op, code.dtype, args);
  }
}

Value PointPrinter::Constant(Id id) const {
  const kernel::Instruction& code = source_.kernel.code[id];
  const kernel::ShapeValue bits = source_.signature.Bits(id);
  if (bits.is_constant()) return function_.Constant(code.value);
  return Compute(Op::kCast, code.dtype, {IsFloat(code.dtype) ? Bitcast(Print(bits), kFloat64) : Print(bits)});
}

// Those of outer loops come first, so that partial sums are hoisted, and constants last, for the addressing mode.
Values PointPrinter::TermsOf(Id id, const Point& point) const {
  Values terms;
  Value displacement = Print(source_.signature.Offset(id));
  for (int axis = 0; axis < std::ssize(point.coordinates); ++axis) {
    const Value stride = Print(source_.signature.Stride(id, axis));
    if (stride.Is(0)) continue;
    terms.push_back(point.coordinates[axis].index * stride);
    displacement = displacement + stride * point.coordinates[axis].delta;
  }
  terms.push_back(displacement);
  std::ranges::stable_sort(terms, {},
                           [](const Value& term) { return std::pair(term.AsConstant().has_value(), term.depth); });
  return terms;
}

Value PointPrinter::LaneStride(Id id) const {
  const int axis = source_.schedule.vector_axis;
  return axis < 0 ? function_.Constant(0) : Print(source_.signature.Stride(id, axis));
}

Value PointPrinter::ActiveLanes(const Point& point) const {
  const int axis = source_.schedule.vector_axis;
  return axis < 0 ? Value() : point.coordinates[axis].active;
}

Value PointPrinter::Index(Id id, const Point& point) const {
  Value index = function_.Constant(0);
  for (const Value& term : TermsOf(id, point)) index = index + term;
  const Value stride = LaneStride(id);
  return stride.Is(0) ? index : index + function_.Iota(kInt64, source_.schedule.lanes) * stride;
}

Access PointPrinter::AccessOf(Id id, const Point& point, Value offsets) const {
  const DType dtype = source_.kernel.code[id].dtype;
  Value address = LoadAddress(Advance(function_.parameter(kBuffers), kInt64, source_.signature.Slot(id)));
  for (const Value& term : TermsOf(id, point)) address = Advance(address, dtype, term);
  return {dtype, source_.schedule.lanes, address, LaneStride(id), offsets, ActiveLanes(point)};
}

bool PointPrinter::Streams(Id id) const {
  const kernel::Instruction& load = source_.kernel.code[id];
  const auto steps = [&](int axis) { return load.map.strides[axis] != 0; };
  return load.args[0] == kernel::kNone && LaneStride(id).Is(1) && std::ranges::any_of(source_.schedule.inner, steps);
}

Value PointPrinter::PrintLoad(Id id, const Point& point, Value offsets, Value mask) const {
  const Schedule& schedule = source_.schedule;
  const int axis = schedule.block_axis;
  if (axis < 0 || point.coordinates[axis].points == 1 ||
      !ReadsAcross(source_.kernel.code[id], schedule.vector_axis, axis)) {
    const Access access = AccessOf(id, point, offsets);
    if (schedule.prefetch_bytes > 0 && Streams(id)) Prefetch(Advance(access.address, kUInt8, schedule.prefetch_bytes));
    return Read(access, mask);
  }
  Point corner{point.coordinates};
  const auto column = static_cast<int>(std::exchange(corner.coordinates[axis].delta, 0));
  return ReadColumn(AccessOf(id, corner, {}), column, static_cast<int>(point.coordinates[axis].points));
}

Value PointPrinter::CheckIndex(Id id, const Point& point, Value index, Value limit) const {
  const Value is_valid = (0 <= index) & (index < limit);
  const Value fails = is_valid.is_vector() ? Both(is_valid ^ true, ActiveLanes(point)) : is_valid ^ true;
  const Value lanes_to_search = Convert(AnyLane(fails), kInt64) * fails.lanes;
  function_.Loop(function_.Constant(0), lanes_to_search, 1, {}, [&](Value lane, const Values&) {
    const Value fault = function_.Pin(function_.parameter(kFault));
    const auto field = [&](size_t offset) { return Advance(fault, kUInt8, offset); };
    const Value is_first =
        Extract(fails, lane) & Equal(Load(field(offsetof(kernel::Fault, instruction)), kInt64), kernel::kNone);
    const auto set = [&](size_t offset, Value value) {
      Store(field(offset), Select(is_first, value, Load(field(offset), kInt64)));
    };
    set(offsetof(kernel::Fault, instruction), id);
    set(offsetof(kernel::Fault, index), Extract(index, lane));
    set(offsetof(kernel::Fault, limit), Extract(limit, lane));
    return Values();
  });
  return Select(is_valid, index, 0);
}

}  // namespace nnc::cpu::jit
