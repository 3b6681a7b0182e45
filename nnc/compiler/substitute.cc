#include "nnc/compiler/substitute.h"

#include <map>
#include <utility>
#include <vector>

#include "nnc/compiler/compiler.h"
#include "nnc/kernel/axes.h"
#include "nnc/kernel/builder.h"

namespace nnc::compiler {
namespace {

using kernel::Id;
using kernel::IndexMap;
using kernel::Instruction;
using kernel::Kernel;

// The producer's store is a mixed-radix numeral: each of its axes is one digit of an element's address.
int DigitAt(const Kernel& producer, int64_t stride) {
  const std::vector<int64_t>& units = producer.code.back().map.strides;
  for (int axis = 0; axis < std::ssize(units); ++axis) {
    if (units[axis] <= stride && stride < units[axis] * producer.axes[axis].extent) return axis;
  }
  return -1;
}

// Splits the reader's axes until each moves only one digit of the load's address.
void SplitAtDigits(const Kernel& producer, Kernel& reader, Id load) {
  for (int axis = 0; axis < std::ssize(reader.axes); ++axis) {
    const int64_t stride = reader.code[load].map.strides[axis];
    const int digit = DigitAt(producer, stride);
    if (digit < 0) continue;
    const int64_t next_unit = producer.code.back().map.strides[digit] * producer.axes[digit].extent;
    const int64_t steps = next_unit / stride;
    const int64_t extent = reader.axes[axis].extent;
    if (next_unit % stride == 0 && extent > steps && extent % steps == 0) SplitAxis(reader, axis--, steps);
  }
}

// Each digit of the load's address as a map over the reader's axes, unless one would carry into the next.
std::optional<std::vector<IndexMap>> Digits(const Kernel& producer, const Kernel& reader, const IndexMap& load) {
  const std::vector<int64_t>& units = producer.code.back().map.strides;
  std::vector<IndexMap> digits;
  std::vector<int64_t> highest;
  for (size_t digit = 0; digit < units.size(); ++digit) {
    digits.push_back(
        {load.offset / units[digit] % producer.axes[digit].extent, std::vector<int64_t>(reader.axes.size())});
    highest.push_back(digits.back().offset);
  }
  for (size_t axis = 0; axis < reader.axes.size(); ++axis) {
    const int64_t stride = load.strides[axis];
    if (stride == 0) continue;
    const int digit = DigitAt(producer, stride);
    if (digit < 0 || stride % units[digit] != 0) return std::nullopt;
    digits[digit].strides[axis] = stride / units[digit];
    highest[digit] += stride / units[digit] * (reader.axes[axis].extent - 1);
    if (highest[digit] >= producer.axes[digit].extent) return std::nullopt;
  }
  return digits;
}

IndexMap Compose(const IndexMap& map, const std::vector<IndexMap>& digits, size_t rank) {
  IndexMap result{map.offset, std::vector<int64_t>(rank)};
  for (size_t digit = 0; digit < digits.size(); ++digit) {
    result.offset += map.strides[digit] * digits[digit].offset;
    for (size_t axis = 0; axis < rank; ++axis) result.strides[axis] += map.strides[digit] * digits[digit].strides[axis];
  }
  return result;
}

// Adds the producer's code for the element at `digits`, and returns the value that it would store.
Id AddProducer(kernel::Builder& builder, const Kernel& producer, const std::vector<IndexMap>& digits, size_t rank) {
  std::vector<Id> ids;
  for (size_t id = 0; id + 1 < producer.code.size(); ++id) {
    Instruction code = producer.code[id];
    if (HasMap(code.op)) code.map = Compose(code.map, digits, rank);
    ids.push_back(builder.Copy(std::move(code), ids));
  }
  return ids[producer.code.back().args[0]];
}

// `ids` says what each of the reader's instructions has become. Work that was folded into a constant still counts.
std::vector<int> DeadOrigins(const Kernel& reader, const kernel::Builder& builder, const std::vector<Id>& ids) {
  if (!Contains(reader, kernel::Op::kSelect)) return {};
  // The reader ends with a store, which is always added.
  std::vector<bool> is_live(ids.back() + 1);
  for (Id id = ids.back(); id >= 0; --id) {
    is_live[id] = is_live[id] || IsStore(builder[id].op) || IsConstant(builder[id].op);
    for (const Id arg : builder[id].args) {
      if (is_live[id] && arg != kernel::kNone) is_live[arg] = true;
    }
  }
  std::map<int, bool> has_live_work;
  for (size_t id = 0; id < ids.size(); ++id) {
    if (IsWork(reader.code[id])) has_live_work[reader.code[id].origin] |= is_live[ids[id]];
  }
  std::vector<int> dead;
  for (const auto& [origin, is_needed] : has_live_work) {
    if (!is_needed) dead.push_back(origin);
  }
  return dead;
}

}  // namespace

std::optional<Substituted> Substitute(const Kernel& producer, Kernel reader) {
  const int buffer = producer.code.back().buffer;
  for (Id id = 0; id < std::ssize(reader.code); ++id) {
    if (reader.code[id].buffer != buffer) continue;
    if (!IsPlainAccess(reader.code[id])) return std::nullopt;
    SplitAtDigits(producer, reader, id);
  }

  kernel::Builder builder(reader.axes);
  std::vector<Id> ids;
  for (const Instruction& code : reader.code) {
    if (code.buffer != buffer) {
      ids.push_back(builder.Copy(code, ids));
    } else if (const auto digits = Digits(producer, reader, code.map)) {
      ids.push_back(AddProducer(builder, producer, *digits, reader.axes.size()));
    } else {
      return std::nullopt;
    }
  }
  Substituted result = {.dead_origins = DeadOrigins(reader, builder, ids)};
  result.kernel = std::move(builder).Finish();
  SimplifyAxes(result.kernel);
  return result;
}

}  // namespace nnc::compiler
