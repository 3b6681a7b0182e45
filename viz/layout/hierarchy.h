// What the Graph and the Outline can show of a program, as a tree in which nothing has more than 200 children.
//
//   const Hierarchy tree(index, Shown::kForward);
//   for (const int child : tree.ChildrenOf(0)) std::cout << tree.Label(child);
//
// It differs from the index's tree of scopes in what makes a picture easier to read. A scope with one forward op gives
// way to that op. Parameters, state and numbers are no nodes but chips, which ride on the ops that read them.

#ifndef VIZ_LAYOUT_HIERARCHY_H_
#define VIZ_LAYOUT_HIERARCHY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "viz/analysis/index.h"

namespace nnc::layout {

using analysis::Item;
using record::kNone;

inline constexpr int kMaxChildren = 200;

// Each includes those before it. Updates are the optimiser's ops, and those that only keep running statistics.
enum class Shown : uint8_t { kForward, kBackward, kUpdates };

// Node 0 is the root, and the others follow depth first.
struct Node {
  enum class Kind : uint8_t {
    kRoot,
    kScope,
    kRepeat,
    kRest,   // All of a repeat but the first. When it is open it has no frame: its children stand in the repeat.
    kRange,  // Consecutive children of a group that has too many.
    kOp,
    kInput,
    kOutput,
  };

  bool is_group() const { return kind < Kind::kOp; }

  Kind kind = Kind::kRoot;
  int id = 0;  // A group, an op or a value. A rest or a range has the group that it is part of.
  int parent = kNone;
  int end = 0;  // The nodes after this one and before `end` are those inside it.
  // Of a rest or a range: which of the group's children it has.
  int first = 0;
  int count = 0;
  // With all that is inside.
  int ops = 0;
  int backward_ops = 0;
  int64_t parameters = 0;
};

// An operand that is no chip, or an output.
struct Edge {
  int from = 0;
  int to = 0;
  int value = 0;
};

class Hierarchy {
 public:
  // The index must outlive it.
  Hierarchy(const analysis::Index& index, Shown shown);

  const analysis::Index& index() const { return index_; }
  Shown shown() const { return shown_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](int node) const { return nodes_[node]; }
  const std::vector<Edge>& edges() const { return edges_; }
  std::vector<int> ChildrenOf(int node) const;

  // The least that has to be shown for the item to appear.
  Shown NeededFor(Item item) const;
  // Where the item appears: a value at its producer, or as a chip at its reader. kNone if it is not shown.
  int NodeOf(Item item) const;
  // Nothing for a rest or a range.
  Item ItemOf(int node) const;
  // Parameters first, then other inputs, then numbers. An optimiser's op also has its gradient as a chip.
  std::vector<int> ChipsOf(int op) const;

  // "block3", "block ×12", "201 – 300", "relu".
  std::string Label(int id) const;
  // Of an op: the scopes that gave way to it, as in "mlp/fc".
  std::string HiddenScopes(int node) const;
  // Names a group, a rest or a range, in other programs too.
  std::string Key(int id) const;

 private:
  struct Entry;

  void FindNeeds();
  bool IsShown(int op) const { return needs_[op] <= shown_; }
  bool IsChip(int op, int value) const;
  std::vector<std::vector<Entry>> ListEntries();
  void AddChildren(int parent, int group, int first, int count, const std::vector<std::vector<Entry>>& entries);
  void AddUp();

  const analysis::Index& index_;
  Shown shown_;
  std::vector<Shown> needs_;  // By op.
  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  std::vector<int> node_of_op_;
  std::vector<int> node_of_input_;  // By value.
  std::vector<int> node_of_group_;
  std::vector<int> sole_op_;  // By group: the op that it gives way to.
};

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_HIERARCHY_H_
