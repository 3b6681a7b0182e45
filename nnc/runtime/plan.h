// A plan: steps that run in order over flat buffers. The compiler's passes rewrite one, and a back end runs it. It also
// keeps the compiler's receipts, so that errors, dot files and tools can tell where each step came from.

#ifndef NNC_RUNTIME_PLAN_H_
#define NNC_RUNTIME_PLAN_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nnc/command/library_call.h"
#include "nnc/core/provenance.h"
#include "nnc/kernel/kernel.h"

namespace nnc::runtime {

inline constexpr int64_t kBufferAlignment = 256;

// Exactly one step writes a buffer, unless the caller provides its contents.
struct Buffer {
  enum class Place : uint8_t {
    kArena,     // `position` bytes into the arena.
    kArgument,  // The caller's pointer number `position`. It is aligned only to its element.
    kNumber,    // The caller's number `position`, as one bool, i64 or f64.
    kTile,      // `position` bytes into the scratch of the thread that runs a tile. Only inside one TileLoop.
  };

  int64_t bytes() const { return ElementCount(shape) * SizeOf(dtype); }

  DType dtype = kFloat32;
  Dims shape;  // For people; steps address it by their own maps.
  Place place = Place::kArena;
  int64_t position = 0;
  // The buffer whose memory and contents this one takes over. Its readers run before this one's writer, or are it.
  int replaces = -1;
  // The graph value that it holds, or -1 for an op's temporary.
  int value = -1;
  // Its lifetime in the arena, in steps, both included; -1 if it has none.
  int first_step = -1;
  int last_step = -1;
  // An argument, such as a deployed model's weights, that seldom changes. See Bindings::constants_unchanged.
  bool is_constant = false;
};

struct Step;

// Runs its body once for each tile, with the tiles in parallel and each step on one thread, so that what one step
// writes is still in cache when the next reads it.
struct TileLoop {
  int64_t tiles = 1;
  // Each step does the work of tile 0. A kConvWeightGradient gives the sum over all tiles, once the loop has ended.
  std::vector<Step> body;
  // Scratch for each thread, which holds the buffers that never leave the loop.
  int64_t scratch_bytes = 0;
};

// What all ranks must agree on. It describes a whole list of tensors, and goes with each of that list's buckets.
struct CollectiveCall {
  enum class Kind : uint8_t { kAllReduce, kReduce, kBroadcast };

  friend bool operator==(const CollectiveCall&, const CollectiveCall&) = default;

  Kind kind = Kind::kAllReduce;
  int root = 0;
  int64_t tensors = 0;
  int64_t bytes = 0;
  // Of their dtypes, shapes, orders in memory and buckets.
  int64_t fingerprint = 0;
};

constexpr std::string_view Name(CollectiveCall::Kind kind) {
  return std::array{"all_reduce", "reduce", "broadcast"}[static_cast<int>(kind)];
}

class Channel;

// Work that is shared with other ranks. No pass drops such a step, or changes the order of two.
struct Collective {
  enum class Phase : uint8_t {
    kStart,  // Hands one bucket to the channel.
    kWait,   // Takes back all that were started.
  };

  Phase phase = Phase::kStart;
  std::shared_ptr<Channel> channel;
  CollectiveCall call;
  // It writes these. Each replaces another, whose contents it takes in.
  std::vector<int> buffers;
};

struct Step {
  std::variant<kernel::Kernel, command::LibraryCall, TileLoop, Collective> work;
  // The graph nodes that it computes all or part of, in ascending order.
  std::vector<int> origins;
  // It writes lasting state. Such steps come after every step that CanFail, and must not run if one has failed.
  bool commits = false;
  // Inside a TileLoop: how many elements each buffer of BuffersOf(step) moves on from one tile to the next.
  std::vector<int64_t> tile_strides;
};

// A graph node, as far as a plan needs to know it.
struct Origin {
  std::string_view op;
  Provenance provenance;
};

// What a pass did to a node's work.
struct Receipt {
  enum class Fate : uint8_t {
    kDead,       // Nothing needed it.
    kSameAs,     // Node `other` computes the same.
    kInlined,    // Recomputed where node `other` uses it.
    kFused,      // In one kernel with node `other`.
    kSplit,      // Reduced in two kernels.
    kRelaidOut,  // An operand or result is copied, for a library's sake.
    kTiled,      // In one tile loop with node `other`.
    kApart,      // Not joined with node `other`, which reads it, for `reason`.
  };

  std::string_view pass;
  Fate fate = Fate::kDead;
  int node = -1;
  int other = -1;
  std::string_view reason;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;

  std::vector<Origin> origins;  // By graph node.
  std::vector<Receipt> receipts;
};

// Each buffer once, in order of first use. A step that changes part of a buffer also reads the one that it replaces,
// which is not listed.
std::vector<int> BuffersOf(const Step& step);
std::vector<int> ReadsOf(const Step& step);
std::vector<int> WritesOf(const Step& step);

bool ChecksIndices(const Step& step);
inline bool Communicates(const Step& step) { return std::holds_alternative<Collective>(step.work); }
inline bool CanFail(const Step& step) { return Communicates(step) || ChecksIndices(step); }

// Throws the Error for a failed index check in one of the plan's kernels.
[[noreturn]] void FailWith(const Plan& plan, const kernel::Kernel& kernel, const kernel::Fault& fault);
[[noreturn]] void FailWith(const Origin& origin, const kernel::Fault& fault);

// An op may use an index check to hold back a step's commits for a cause of its own. FailWith first calls the process's
// one explainer, which throws if the op is one that it knows.
using FaultExplainer = void (*)(const Origin& origin, const kernel::Fault& fault);
void SetFaultExplainer(FaultExplainer explainer);

// The ops of a step, as in "batch_norm + relu".
std::string Describe(const Plan& plan, const Step& step);

// A step's code, and that of every step.
std::string Listing(const Plan& plan, const Step& step);
std::string ToString(const Plan& plan);

}  // namespace nnc::runtime

#endif  // NNC_RUNTIME_PLAN_H_
