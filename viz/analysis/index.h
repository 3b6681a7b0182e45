// A program with all that it takes to find one's way around it: paths, consumers, kernels and the tree of scopes.
//
//   const Index index(program);
//   const Item relu = index.Find("block3/relu");
//   for (const int kernel : index.kernels_of(index.OpOf(relu))) std::cout << index.Label(Item::Kernel(kernel));
//
// An index never changes, so any thread may read it. Ids are those of its own program; paths carry over to others.

#ifndef VIZ_ANALYSIS_INDEX_H_
#define VIZ_ANALYSIS_INDEX_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "viz/record/program.h"

namespace nnc::analysis {

using record::kNone;

// Anything in a program that can be selected.
struct Item {
  enum class Kind : uint8_t { kNothing, kOp, kValue, kGroup, kKernel };

  static Item Op(int id) { return Of(Kind::kOp, id); }
  static Item Value(int id) { return Of(Kind::kValue, id); }
  static Item Group(int id) { return Of(Kind::kGroup, id); }
  static Item Kernel(int id) { return Of(Kind::kKernel, id); }
  static Item Of(Kind kind, int id) { return id == kNone ? Item() : Item{kind, id}; }

  explicit operator bool() const { return kind != Kind::kNothing; }
  friend bool operator==(const Item&, const Item&) = default;

  Kind kind = Kind::kNothing;
  int id = kNone;
};

// kOptimizer is all that follows from the gradients without being one: clipping, checks and updates.
enum class Phase : uint8_t { kForward, kBackward, kOptimizer };

// A node of the tree of scopes. Group 0 is the root, and the others follow depth first.
struct Group {
  enum class Kind : uint8_t {
    kRoot,
    kScope,
    kRepeat,  // Its children are consecutive scopes whose forward ops and shapes are the same. It has nothing else.
  };

  Kind kind = Kind::kRoot;
  int parent = kNone;
  int depth = 0;
  int end = 0;              // The groups after this one and before `end` are those inside it.
  int scope = kNone;        // Of a kScope.
  std::string label;        // "block3", "block ×12", "2 … 4 ×3".
  std::string path;         // "encoder/block3"; of a repeat, "encoder/block0..block11"; of the root, "".
  std::vector<int> groups;  // In the order in which they first run.
  std::vector<int> ops;     // Directly in it, of every phase, in ascending order.
  std::vector<int> inputs;  // The parameters and other inputs that belong directly to it.
  // With all that is inside.
  int total_ops = 0;
  int forward_ops = 0;
  int64_t parameters = 0;  // Elements.
};

class Index {
 public:
  explicit Index(record::Program program);
  ~Index();
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;

  const record::Program& program() const { return program_; }
  const record::Graph& graph() const { return program_.graph; }
  // Null for an eager step.
  const record::Plan* plan() const { return program_.plan ? &*program_.plan : nullptr; }
  const std::vector<Group>& groups() const;

  // Items of one kind have different paths. A kernel's is "kernel 5".
  const std::string& path(Item item) const;
  // Nothing if there is none.
  Item Find(Item::Kind kind, std::string_view path) const;
  // Of whichever kind has it: an op, or else a value, a group or a kernel.
  Item Find(std::string_view path) const;
  // A short name: an op's type, an input's name, a number, a group's label or a kernel's title.
  std::string Label(Item item) const;
  // "model.cc:41", with the file as the compiler named it. Empty if it is not known.
  std::string SourceLine(int op) const;

  // An op itself, a value's producer, or a kernel's last op; otherwise kNone.
  int OpOf(Item item) const;
  // A value itself, or else the first result of OpOf; of a group, the last that it passes on.
  int ValueOf(Item item) const;
  // The group that an item stands directly in. A parameter stands in the layer that uses it, and a kernel in the
  // innermost group that has all its ops. kNone for the root.
  int GroupOf(Item item) const;
  // An op itself, a value's producer, all that a group holds, or exactly those that a kernel computes. Ascending.
  std::vector<int> OpsOf(Item item) const;
  // Whether `inner` is `outer` or lies inside it.
  bool Holds(int outer, int inner) const { return outer <= inner && inner < groups()[outer].end; }
  // From a number for each op, the total of each group with all that is inside it.
  template <typename T>
  std::vector<T> SumByGroup(const std::vector<T>& of_ops) const {
    std::vector<T> sums(groups().size());
    for (int id = static_cast<int>(sums.size()) - 1; id >= 0; --id) {
      for (const int op : groups()[id].ops) sums[id] += of_ops[op];
      if (id > 0) sums[groups()[id].parent] += sums[id];
    }
    return sums;
  }

  // These lists ascend, and have nothing twice.
  std::span<const int> consumers(int value) const;
  std::span<const int> backward_ops(int forward_op) const;
  // Several if it is computed again where it is needed, or in parts. A tile loop counts as one kernel.
  std::span<const int> kernels_of(int op) const;
  // Positions in the plan's receipts.
  std::span<const int> receipts_of(int op) const;

  Phase phase(int op) const;
  // These give kNone if there is none.
  int gradient(int value) const { return graph().values[value].gradient; }
  int primal(int gradient) const;
  // The gradient of the item's value, or the value that it is the gradient of; or else a backward op's forward op.
  Item Counterpart(Item item) const;
  // The plan's buffer that holds it. A result that has none is fused away.
  int buffer_of(int value) const;
  bool IsFusedAway(int value) const;

  // The ops that the item is computed from, and those that are computed from it, without its own. Ascending.
  std::vector<int> Ancestors(Item item) const;
  std::vector<int> Descendants(Item item) const;

 private:
  struct Tables;

  record::Program program_;
  std::unique_ptr<const Tables> tables_;
};

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_INDEX_H_
