#include "nnc/kernel/kernel.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace nnc::kernel {
namespace {

struct OpFacts {
  std::string_view name;
  int cost;
};

constexpr auto kFacts = std::to_array<OpFacts>({
    {"constant", 0},    {"size", 0},       {"index", 0},       {"load", 0},       {"store", 0},
    {"store_add", 1},   {"cast", 1},       {"neg", 1},         {"abs", 1},        {"sqrt", 16},
    {"floor", 1},       {"exp", 16},       {"expm1", 24},      {"log", 24},       {"log1p", 32},
    {"sin", 32},        {"cos", 32},       {"tanh", 28},       {"erf", 32},       {"pow", 96},
    {"fma", 1},         {"add", 1},        {"sub", 1},         {"mul", 1},        {"div", 12},
    {"min", 2},         {"max", 2},        {"and", 1},         {"or", 1},         {"xor", 1},
    {"shift_right", 1}, {"equal", 1},      {"not_equal", 1},   {"less", 1},       {"less_equal", 1},
    {"select", 1},      {"random", 160},   {"check_index", 4}, {"reduce_sum", 2}, {"reduce_product", 2},
    {"reduce_min", 2},  {"reduce_max", 2},
});
static_assert(kFacts.size() == static_cast<size_t>(Op::kReduceMax) + 1);

int64_t Count(const Kernel& kernel, bool inner) {
  int64_t count = 1;
  for (const Axis& axis : kernel.axes) count *= axis.inner == inner ? axis.extent : 1;
  return count;
}

std::string ToString(const Instruction& instruction) {
  std::string text = absl::StrCat(Name(instruction.op), " ", nnc::Name(instruction.dtype));
  if (IsConstant(instruction.op)) absl::StrAppend(&text, " ", nnc::ToString(instruction.value));
  if (IsAccess(instruction.op)) absl::StrAppend(&text, " b", instruction.buffer);
  if (HasMap(instruction.op)) absl::StrAppend(&text, "[", absl::StrJoin(instruction.map.strides, " "), "]");
  if (instruction.map.offset != 0) absl::StrAppend(&text, "@", instruction.map.offset);
  for (const Id arg : instruction.args) {
    if (arg != kNone) absl::StrAppend(&text, " %", arg);
  }
  return text;
}

}  // namespace

std::string_view Name(Op op) { return kFacts[static_cast<int>(op)].name; }

int Cost(const Instruction& instruction) { return kFacts[static_cast<int>(instruction.op)].cost; }

int64_t OuterCount(const Kernel& kernel) { return Count(kernel, false); }
int64_t InnerCount(const Kernel& kernel) { return Count(kernel, true); }

int64_t Footprint(const Kernel& kernel, const IndexMap& map) {
  int64_t count = 1;
  for (size_t axis = 0; axis < kernel.axes.size(); ++axis) {
    if (map.strides[axis] != 0) count *= kernel.axes[axis].extent;
  }
  return count;
}

bool Contains(const Kernel& kernel, Op op) {
  return std::ranges::find(kernel.code, op, &Instruction::op) != kernel.code.end();
}

std::vector<int> BuffersOf(const Kernel& kernel) {
  std::vector<int> buffers;
  for (const Instruction& instruction : kernel.code) {
    if (IsAccess(instruction.op) && std::ranges::find(buffers, instruction.buffer) == buffers.end()) {
      buffers.push_back(instruction.buffer);
    }
  }
  return buffers;
}

std::string ToString(const Kernel& kernel) {
  std::string text = "axes:";
  for (const Axis& axis : kernel.axes) absl::StrAppend(&text, " ", axis.extent, axis.inner ? " inner" : " outer");
  for (size_t id = 0; id < kernel.code.size(); ++id)
    absl::StrAppend(&text, "\n%", id, " = ", ToString(kernel.code[id]));
  return text;
}

}  // namespace nnc::kernel
