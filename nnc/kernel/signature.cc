#include "nnc/kernel/signature.h"

#include <algorithm>

namespace nnc::kernel {

Signature::Signature(const Kernel& kernel, bool specialize, int64_t tiny) {
  const auto is_constant = [&](int64_t value) { return specialize || (value >= 0 && value <= tiny); };
  AddToKey(std::ssize(kernel.axes));
  for (const Axis& axis : kernel.axes) {
    AddToKey(axis.inner ? 1 : 0);
    AddValue(axis.extent, is_constant(axis.extent));
  }
  const std::vector<int> buffers = BuffersOf(kernel);
  entries_.reserve(kernel.code.size());
  for (const Instruction& code : kernel.code) {
    Entry& entry = entries_.emplace_back(Entry{.first_value = static_cast<int>(values_.size())});
    AddToKey(static_cast<int>(code.op));
    AddToKey(static_cast<int>(code.dtype));
    for (const Id arg : code.args) AddToKey(arg - kNone);
    if (IsConstant(code.op)) AddValue(code.value.bits(), specialize || code.op == Op::kConstant);
    if (IsAccess(code.op)) {
      entry.slot = static_cast<int>(std::ranges::find(buffers, code.buffer) - buffers.begin());
      AddToKey(entry.slot);
    }
    if (HasMap(code.op)) {
      AddValue(code.map.offset, specialize);
      for (const int64_t stride : code.map.strides) AddValue(stride, is_constant(stride) || stride == 1);
    }
  }
}

// Seven bits a byte, with the top bit set if more follow: most numbers are small.
void Signature::AddToKey(int64_t number) {
  auto bits = static_cast<uint64_t>(number);
  for (; bits >= 0x80; bits >>= 7) key_.push_back(static_cast<char>(bits | 0x80));
  key_.push_back(static_cast<char>(bits));
}

void Signature::AddValue(int64_t value, bool is_constant) {
  values_.push_back({value, is_constant ? -1 : static_cast<int>(arguments_.size())});
  AddToKey(is_constant ? 1 : 0);
  if (is_constant) {
    AddToKey(value);
  } else {
    arguments_.push_back(value);
  }
}

}  // namespace nnc::kernel
