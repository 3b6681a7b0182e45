// Where a step's memory goes.
//
//   const MemoryMap memory = MapMemory(index);
//   for (const int block : memory.at_peak) std::cout << memory.blocks[block].label;

#ifndef VIZ_ANALYSIS_MEMORY_H_
#define VIZ_ANALYSIS_MEMORY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "viz/analysis/index.h"

namespace nnc::analysis {

// Time counts the plan's kernels, or without a plan the ops.
struct MemoryMap {
  struct Block {
    Item item;  // Its value; for a temporary, the kernel that writes it.
    std::string label;
    int buffer = kNone;
    int64_t offset = 0;
    int64_t bytes = 0;
    // Both included. One that is overwritten in place ends just before its successor begins, so none overlap.
    int first = 0;
    int last = 0;
  };

  // Otherwise there is no arena: each result is taken to live until its last use, and the offsets only lay them out.
  bool planned = false;
  std::vector<Block> blocks;
  std::vector<int64_t> live_bytes;  // At each time. In a plan, with the padding that aligns each buffer.
  int peak_time = 0;
  Item peak_item;            // The kernel or op that runs then.
  std::vector<int> at_peak;  // Blocks, the largest first.
  int64_t arena_bytes = 0;   // The top of the highest block.
  int64_t lower_bound = 0;   // What is alive at the peak: no arena for this order could be smaller.

  // Outside the arena.
  int64_t parameter_bytes = 0;
  int64_t input_bytes = 0;  // The batch, the optimiser's state and the like.
  int64_t output_bytes = 0;

  // What each op's results take, which is 0 if they are fused away, and each group's with all that is inside.
  std::vector<int64_t> op_bytes;
  std::vector<int64_t> group_bytes;
};

MemoryMap MapMemory(const Index& index);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_MEMORY_H_
