#include <algorithm>
#include <span>
#include <vector>

#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"

namespace nnc::compiler {
namespace {

using runtime::Buffer;
using runtime::Plan;

// Packing takes time quadratic in the number of blocks, so larger plans are packed in layers of this many.
constexpr size_t kBlocksPerLayer = 4096;

// A stretch of the arena that a buffer and those that replace it hold in turn.
struct Block {
  int64_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
  int64_t offset = 0;
};

void FindLifetimes(Plan& plan) {
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const int index : BuffersOf(plan.steps[step])) {
      Buffer& buffer = plan.buffers[index];
      if (buffer.place != Buffer::Place::kArena) continue;
      if (buffer.first_step < 0) buffer.first_step = step;
      buffer.last_step = step;
    }
  }
}

// Whether the kernel reads the buffer only at the element that the store is about to write.
bool ReadsOnlyUnder(const kernel::Kernel& kernel, int buffer, const kernel::Instruction& store) {
  return std::ranges::all_of(kernel.code, [&](const kernel::Instruction& code) {
    return code.buffer != buffer ||
           (IsPlainAccess(code) && code.map == store.map && SizeOf(code.dtype) == SizeOf(store.dtype));
  });
}

// Writing over a line that was just read saves fetching another, as well as its memory.
void RunInPlace(Plan& plan) {
  std::vector<int> replaced_by = Dataflow(plan).replaced_by;
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    const kernel::Kernel* kernel = KernelOf(plan.steps[step]);
    if (kernel == nullptr) continue;
    const std::vector<int> reads = ReadsOf(plan.steps[step]);
    for (const kernel::Instruction& store : kernel->code) {
      if (store.op != kernel::Op::kStore) continue;
      Buffer& result = plan.buffers[store.buffer];
      if (result.place != Buffer::Place::kArena || result.replaces >= 0) continue;
      const auto dying = std::ranges::find_if(reads, [&](int input) {
        return plan.buffers[input].last_step == step && replaced_by[input] < 0 &&
               plan.buffers[input].bytes() == result.bytes() && ReadsOnlyUnder(*kernel, input, store);
      });
      if (dying == reads.end()) continue;
      result.replaces = *dying;
      replaced_by[*dying] = store.buffer;
    }
  }
}

// Puts each block, largest first, into the tightest gap that the blocks alive with it leave. Returns the end.
int64_t PackLayer(std::span<Block* const> blocks, int64_t base) {
  std::vector<const Block*> by_offset;
  int64_t end = base;
  for (Block* block : blocks) {
    int64_t free_from = base;
    int64_t tightest = -1;
    for (const Block* other : by_offset) {
      if (other->last_step < block->first_step || block->last_step < other->first_step) continue;
      const int64_t gap = other->offset - free_from;
      if (gap >= block->bytes && (tightest < 0 || gap < tightest)) {
        tightest = gap;
        block->offset = free_from;
      }
      free_from = std::max(free_from, other->offset + other->bytes);
    }
    if (tightest < 0) block->offset = free_from;
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &Block::offset), block);
    end = std::max(end, block->offset + block->bytes);
  }
  return end;
}

int64_t Pack(std::vector<Block>& blocks) {
  std::vector<Block*> by_size;
  for (Block& block : blocks) by_size.push_back(&block);
  std::ranges::stable_sort(by_size, std::greater(), &Block::bytes);
  int64_t end = 0;
  for (size_t first = 0; first < by_size.size(); first += kBlocksPerLayer) {
    end = PackLayer(std::span(by_size).subspan(first, std::min(kBlocksPerLayer, by_size.size() - first)), end);
  }
  return end;
}

}  // namespace

void PlanMemory(Plan& plan, bool in_place) {
  FindLifetimes(plan);
  if (in_place) RunInPlace(plan);

  std::vector<int> by_birth;
  for (int index = 0; index < std::ssize(plan.buffers); ++index) {
    if (plan.buffers[index].first_step >= 0) by_birth.push_back(index);
  }
  std::ranges::stable_sort(by_birth, {}, [&](int index) { return plan.buffers[index].first_step; });

  std::vector<Block> blocks;
  std::vector<int> block_of(plan.buffers.size(), -1);
  for (const int index : by_birth) {
    const Buffer& buffer = plan.buffers[index];
    if (buffer.replaces >= 0) {
      block_of[index] = block_of[buffer.replaces];
      NNC_CHECK(block_of[index] >= 0);
      plan.buffers[buffer.replaces].last_step = buffer.first_step;
      blocks[block_of[index]].last_step = buffer.last_step;
      continue;
    }
    const int64_t lines = (buffer.bytes() + runtime::kBufferAlignment - 1) / runtime::kBufferAlignment;
    block_of[index] = static_cast<int>(blocks.size());
    blocks.push_back({lines * runtime::kBufferAlignment, buffer.first_step, buffer.last_step});
  }
  plan.arena_bytes = Pack(blocks);
  for (const int index : by_birth) plan.buffers[index].position = blocks[block_of[index]].offset;
}

}  // namespace nnc::compiler
