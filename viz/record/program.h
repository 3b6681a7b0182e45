// A step's graph and plan as plain data: what the probe sends, a recording keeps, and dot files and the viewer show.
// An id is a position in its list. These types need no op's definition, so any program can read those of any other.

#ifndef VIZ_RECORD_PROGRAM_H_
#define VIZ_RECORD_PROGRAM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nnc/core/layout.h"
#include "nnc/core/number.h"

namespace nnc::record {

inline constexpr int kNone = -1;

struct Scope {
  int parent = kNone;  // Always an earlier scope.
  std::string name;
};

struct OpType {
  std::string name;
  std::string attribute_names;  // As in OpDef.
  bool updates_first_operand = false;
};

// A dense array that never changes.
struct Value {
  enum class Kind : uint8_t { kInput, kParameter, kConstant, kVaryingNumber, kResult };

  bool is_input() const { return kind == Kind::kInput || kind == Kind::kParameter; }
  bool is_number() const { return kind == Kind::kConstant || kind == Kind::kVaryingNumber; }
  int64_t bytes() const { return layout.count() * SizeOf(dtype); }

  Kind kind = Kind::kInput;
  DType dtype = kFloat32;
  Layout layout;
  int producer = kNone;
  int gradient = kNone;  // The value that holds its gradient, perhaps in another layout.
  Number number;
  std::string name;  // Often empty.
};

struct Operand {
  int value = kNone;
  Layout view;
};

struct Op {
  int type = 0;
  std::vector<int64_t> attributes;
  std::vector<Operand> operands;
  int first_result = 0;
  int result_count = 0;
  int scope = kNone;
  int file = kNone;
  int line = 0;
  // Part of a gradient. The scope and the line are then those of the forward op, which is `forward` if it is known.
  bool backward = false;
  int forward = kNone;
};

// After the step, the memory of `input` holds `value`.
struct Update {
  int input = kNone;
  int value = kNone;
};

// The step as written. Ops stand in an order in which they can run.
struct Graph {
  const std::string& NameOf(const Op& op) const { return types[op.type].name; }

  std::vector<std::string> files;
  std::vector<Scope> scopes;
  std::vector<OpType> types;
  std::vector<Value> values;
  std::vector<Op> ops;
  std::vector<int> outputs;
  std::vector<Update> updates;
  int loss = kNone;
};

struct Buffer {
  enum class Place : uint8_t { kArena, kArgument, kNumber, kTile };

  int64_t bytes() const { return ElementCount(shape) * SizeOf(dtype); }

  DType dtype = kFloat32;
  Dims shape;
  Place place = Place::kArena;
  int64_t position = 0;  // In the arena, its offset in bytes.
  int replaces = kNone;  // The buffer whose memory it takes over.
  int value = kNone;
  // Its lifetime in the arena, in kernels, both included.
  int first_kernel = kNone;
  int last_kernel = kNone;
};

// One fact about the work inside a kernel. They stand in the order of its code.
struct Link {
  enum class Kind : uint8_t {
    kComputes,    // Comes before any other link that names `op`.
    kRecomputes,  // Likewise, for a forward op that runs here only for a gradient's sake.
    kUses,        // The result of op `other`, which is not stored on the way.
    kReads,       // Buffer `other`.
    kWrites,
  };

  Kind kind = Kind::kComputes;
  int op = kNone;  // kNone for a copy that the compiler added.
  int other = kNone;
};

// One step of a plan. Here "step" always means a step of training.
struct Kernel {
  enum class Kind : uint8_t { kGenerated, kLibraryCall, kTileLoop, kCollective };

  Kind kind = Kind::kGenerated;
  std::string title;     // "batch_norm + relu".
  std::vector<int> ops;  // That it computes all or part of, in ascending order.
  std::vector<int> reads;
  std::vector<int> writes;
  bool commits = false;
  int64_t flops = 0;
  int64_t bytes = 0;  // Read and written.
  // Of a tile loop. Those of its body have no body.
  int64_t tiles = 0;
  std::vector<Kernel> body;
  int64_t scratch_bytes = 0;
  // Of the other kinds.
  std::vector<Link> links;
  std::string routine;  // Of a library call: "conv_input_gradient".
};

// What a pass did to an op. See runtime::Receipt.
struct Receipt {
  enum class Fate : uint8_t { kDead, kSameAs, kInlined, kFused, kSplit, kRelaidOut, kTiled, kApart };

  std::string pass;
  Fate fate = Fate::kDead;
  int op = kNone;
  int other = kNone;
  std::string reason;
};

// The step as run.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::vector<Receipt> receipts;
  int64_t arena_bytes = 0;
};

struct Program {
  // Unique in its run.
  int id = 0;
  Graph graph;
  // None unless the whole step is one call of a compiled function.
  std::optional<Plan> plan;
};

// A name for each op and value that stays the same when other parts of the graph change, so that selections, watches
// and diffs carry over. No two ops have the same path, and no two values.
//
//   block3/relu         the first relu in that scope, and its first result
//   block3/relu#2       the second
//   block3/topk:1       an op's second result
//   block3/mul.grad     the first mul of the gradients in that scope; then mul.grad#2
//   block3.fc.weight    a named input
//   input#2             the second input that has no name; likewise number#2
struct Paths {
  explicit Paths(const Graph& graph);

  std::vector<std::string> ops;
  std::vector<std::string> values;
};

// "encoder/block3".
std::string ScopePath(const Graph& graph, int scope);

}  // namespace nnc::record

#endif  // VIZ_RECORD_PROGRAM_H_
