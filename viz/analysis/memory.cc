#include "viz/analysis/memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/runtime/plan.h"

namespace nnc::analysis {
namespace {

using Block = MemoryMap::Block;

void AddArenaBlocks(const Index& index, MemoryMap& memory) {
  const record::Plan& plan = *index.plan();
  std::vector<int> overwritten_at(plan.buffers.size(), static_cast<int>(plan.kernels.size()));
  for (const record::Buffer& buffer : plan.buffers) {
    if (buffer.replaces != kNone && buffer.first_kernel != kNone) overwritten_at[buffer.replaces] = buffer.first_kernel;
  }
  for (int id = 0; id < std::ssize(plan.buffers); ++id) {
    const record::Buffer& buffer = plan.buffers[id];
    const int last = std::min(buffer.last_kernel, overwritten_at[id] - 1);
    if (buffer.place != record::Buffer::Place::kArena || buffer.first_kernel == kNone || last < buffer.first_kernel) {
      continue;
    }
    const Item item = buffer.value == kNone ? Item::Kernel(buffer.first_kernel) : Item::Value(buffer.value);
    const Item writer = Item::Op(index.OpOf(item));
    std::string label =
        buffer.value != kNone ? index.path(item) : absl::StrCat("temporary of ", index.path(writer ? writer : item));
    memory.blocks.push_back({item, std::move(label), id, buffer.position, buffer.bytes(), buffer.first_kernel, last});
  }
  memory.arena_bytes = plan.arena_bytes;
}

// Best fit, as an allocator would do it.
class Heap {
 public:
  int64_t Take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return std::exchange(top_, top_ + bytes);
    const auto [size, offset] = *fit;
    Remove(by_offset_.find(offset));
    if (size > bytes) Add(offset + bytes, size - bytes);
    return offset;
  }

  void Free(int64_t offset, int64_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
      bytes += next->second;
      Remove(next);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        Remove(before);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      Add(offset, bytes);
    }
  }

 private:
  void Add(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void Remove(std::map<int64_t, int64_t>::iterator hole) {
    by_size_.erase({hole->second, hole->first});
    by_offset_.erase(hole);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
};

void EstimateBlocks(const Index& index, MemoryMap& memory) {
  const record::Graph& graph = index.graph();
  const int end = static_cast<int>(graph.ops.size()) - 1;
  std::vector<int> last_use(graph.values.size(), kNone);
  for (const int output : graph.outputs) last_use[output] = end;
  std::vector<bool> is_state(graph.values.size());
  for (const record::Update& update : graph.updates) is_state[update.value] = true;
  for (int value = 0; value < std::ssize(graph.values); ++value) {
    const record::Value& about = graph.values[value];
    if (about.kind == record::Value::Kind::kParameter && about.gradient != kNone) last_use[about.gradient] = end;
    const std::span<const int> readers = index.consumers(value);
    last_use[value] = std::max({last_use[value], about.producer, readers.empty() ? kNone : readers.back()});
  }

  Heap heap;
  std::multimap<int, int> alive;  // Blocks, by their ends.
  for (int id = 0; id <= end; ++id) {
    for (; !alive.empty() && alive.begin()->first < id; alive.erase(alive.begin())) {
      const Block& block = memory.blocks[alive.begin()->second];
      heap.Free(block.offset, block.bytes);
    }
    const record::Op& op = graph.ops[id];
    for (int value = op.first_result; value < op.first_result + op.result_count; ++value) {
      const int64_t bytes = graph.values[value].bytes();
      if (bytes == 0 || is_state[value]) continue;
      const Item item = Item::Value(value);
      const int64_t offset = heap.Take(bytes);
      alive.emplace(last_use[value], memory.blocks.size());
      memory.blocks.push_back({item, index.path(item), kNone, offset, bytes, id, last_use[value]});
      memory.arena_bytes = std::max(memory.arena_bytes, offset + bytes);
    }
  }
}

void FindPeak(const Index& index, MemoryMap& memory) {
  const int64_t alignment = memory.planned ? runtime::kBufferAlignment : 1;
  std::vector<int64_t>& live = memory.live_bytes;
  live.resize((memory.planned ? index.plan()->kernels.size() : index.graph().ops.size()) + 1);
  for (const Block& block : memory.blocks) {
    const int64_t padded = (block.bytes + alignment - 1) / alignment * alignment;
    live[block.first] += padded;
    live[block.last + 1] -= padded;
  }
  live.pop_back();
  if (live.empty()) return;
  std::partial_sum(live.begin(), live.end(), live.begin());
  memory.peak_time = static_cast<int>(std::ranges::max_element(live) - live.begin());
  memory.peak_item = memory.planned ? Item::Kernel(memory.peak_time) : Item::Op(memory.peak_time);
  memory.lower_bound = live[memory.peak_time];
  for (int id = 0; id < std::ssize(memory.blocks); ++id) {
    const Block& block = memory.blocks[id];
    if (block.first <= memory.peak_time && memory.peak_time <= block.last) memory.at_peak.push_back(id);
  }
  std::ranges::sort(memory.at_peak, {}, [&](int id) { return std::pair(-memory.blocks[id].bytes, id); });
}

void AddUp(const Index& index, MemoryMap& memory) {
  const record::Graph& graph = index.graph();
  memory.op_bytes.resize(graph.ops.size());
  for (const Block& block : memory.blocks) {
    if (const int op = index.OpOf(block.item); op != kNone) memory.op_bytes[op] += block.bytes;
  }
  for (const record::Value& value : graph.values) {
    if (value.kind == record::Value::Kind::kParameter) memory.parameter_bytes += value.bytes();
    if (value.kind == record::Value::Kind::kInput) memory.input_bytes += value.bytes();
  }
  if (memory.planned) {
    for (const int output : graph.outputs) {
      const record::Value& value = graph.values[output];
      memory.output_bytes += value.bytes();
      if (value.producer != kNone) memory.op_bytes[value.producer] += value.bytes();
    }
  }
  memory.group_bytes = index.SumByGroup(memory.op_bytes);
}

}  // namespace

MemoryMap MapMemory(const Index& index) {
  MemoryMap memory{.planned = index.plan() != nullptr};
  if (memory.planned) {
    AddArenaBlocks(index, memory);
  } else {
    EstimateBlocks(index, memory);
  }
  FindPeak(index, memory);
  AddUp(index, memory);
  return memory;
}

}  // namespace nnc::analysis
