// A plan: a group for each fused kernel or tile loop, around a box for each node that it computes. The arrows come from
// the plan's own code and not from the graph, so a recomputed node shows up wherever it runs.

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "viz/dot/diagram.h"
#include "viz/dot/sketch.h"

namespace nnc::dot {
namespace {

using record::Buffer;
using record::Kernel;
using record::Link;

bool IsOp(const Link& link) { return link.kind == Link::Kind::kComputes || link.kind == Link::Kind::kRecomputes; }

// A scope's parent is an earlier one.
int CommonScope(const record::Graph& graph, int a, int b) {
  while (a != b) {
    int& later = a > b ? a : b;
    later = graph.scopes[later].parent;
  }
  return a;
}

std::string TypeOf(const Buffer& buffer) {
  return buffer.place == Buffer::Place::kNumber ? "" : ToString(buffer.dtype, buffer.shape);
}

class PlanPainter {
 public:
  PlanPainter(const record::Graph& graph, const std::vector<Buffer>& buffers, const DotOptions& options)
      : graph_(graph), buffers_(buffers), options_(options), sketch_(graph, options), holders_(buffers.size(), kNone) {}

  Diagram Paint(const std::vector<Kernel>& kernels) && {
    for (step_ = 0; step_ < std::ssize(kernels); ++step_) {
      std::string heading = absl::StrCat("step ", step_);
      const bool timed = options_.color_by == DotOptions::ColorBy::kTime;
      if (timed) absl::StrAppend(&heading, " · ", record::FormatSeconds(options_.step_seconds[step_]));
      step_boxes_.clear();
      PlaceInScope(kernels[step_]);
      AddKernel(kernels[step_], scope_group_, heading);
      if (!timed) continue;
      for (const int box : step_boxes_) sketch_.box(box).measure = options_.step_seconds[step_] / step_boxes_.size();
    }
    return std::move(sketch_).Finish();
  }

 private:
  static void FindOwnOps(const Kernel& kernel, std::set<int>& ops) {
    for (const Kernel& inner : kernel.body) FindOwnOps(inner, ops);
    for (const Link& link : kernel.links) {
      if (link.kind == Link::Kind::kComputes && link.op != kNone) ops.insert(link.op);
    }
  }

  // Its first op of its own decides between forward and backward, so an update that is fused into a gradient stays
  // with that. A step that does both, such as a loss with its gradient, counts as forward.
  void PlaceInScope(const Kernel& kernel) {
    std::set<int> ops;
    FindOwnOps(kernel, ops);
    const bool backward = !ops.empty() && graph_.ops[*ops.begin()].backward;
    scope_ = ops.empty() ? kNone : graph_.ops[*ops.begin()].scope;
    for (const int op : ops) {
      if (graph_.ops[op].backward == backward) scope_ = CommonScope(graph_, scope_, graph_.ops[op].scope);
    }
    scope_group_ = sketch_.GroupOf(scope_, backward);
  }

  void AddKernel(const Kernel& kernel, int outer_group, const std::string& heading) {
    if (kernel.kind == Kernel::Kind::kTileLoop) {
      std::string label = absl::StrCat(heading, " · ", kernel.tiles, " tiles");
      if (sketch_.full_detail())
        absl::StrAppend(&label, " · ", record::FormatBytes(kernel.scratch_bytes), " of scratch");
      const int group = sketch_.AddGroup(Group::Kind::kTileLoop, outer_group, label, kernel.title);
      for (const Kernel& inner : kernel.body) AddKernel(inner, group, "");
      return;
    }
    const bool fused = std::ranges::count_if(kernel.links, IsOp) > 1;
    const int group =
        fused ? sketch_.AddGroup(Group::Kind::kKernel, outer_group, heading.empty() ? "kernel" : heading, kernel.title)
              : outer_group;
    absl::flat_hash_map<int, int> boxes;
    for (const Link& link : kernel.links) {
      if (IsOp(link)) {
        boxes[link.op] = AddBox(link, group);
        if (!fused) Label(sketch_.box(boxes[link.op]), kernel, heading);
      } else if (link.kind == Link::Kind::kUses) {
        Connect(boxes.at(link.other), boxes.at(link.op), "");
      } else if (link.kind == Link::Kind::kReads) {
        Read(link.other, boxes.at(link.op));
      } else {
        Write(link.other, boxes.at(link.op), outer_group);
      }
    }
  }

  // A box that is a whole kernel.
  static void Label(Box& box, const Kernel& kernel, const std::string& heading) {
    if (kernel.kind == Kernel::Kind::kLibraryCall) {
      box.title = kernel.routine;
      box.family = Family::kContraction;
      box.notes.push_back(heading.empty() ? "library" : heading + " · library");
    } else if (kernel.kind == Kernel::Kind::kCollective) {
      box.title = kernel.title;
      box.family = Family::kMovement;
      box.notes = {heading};
    } else if (!heading.empty()) {
      box.notes.push_back(heading);
    }
  }

  int AddBox(const Link& link, int group) {
    const int index = link.op == kNone ? sketch_.Add({.family = Family::kMovement,
                                                      .title = "copy",
                                                      .tooltip = "a copy that the compiler added",
                                                      .signature = "copy",
                                                      .group = group})
                                       : sketch_.AddOp(link.op, group);
    Box& box = sketch_.box(index);
    if (link.kind == Link::Kind::kRecomputes) {
      box.notes.emplace_back("recomputed");
      box.backward = box.after_backward = true;
    }
    if (!box.scope.empty() && graph_.ops[link.op].scope != scope_) box.notes.insert(box.notes.begin(), box.scope);
    box.step = step_;
    return step_boxes_.emplace_back(index);
  }

  void Connect(int from, int to, std::string label) {
    if (from != to && connected_.insert({from, to, label}).second) sketch_.AddArrow(from, to, std::move(label));
  }

  void Read(int id, int box) {
    const Buffer& buffer = buffers_[id];
    // No step has written it, so the caller provides it. If it is not the graph's either, its contents do not matter.
    const bool is_provided = buffer.value != kNone && graph_.values[buffer.value].producer == kNone;
    if (holders_[id] == kNone && is_provided) holders_[id] = sketch_.Source(buffer.value, box);
    if (holders_[id] == kNone) return;
    Connect(holders_[id], box, sketch_.box(holders_[id]).kind == Box::Kind::kBuffer ? "" : TypeOf(buffer));
  }

  void Write(int id, int box, int group) {
    const Buffer& buffer = buffers_[id];
    const bool is_new = holders_[id] == kNone;
    if (is_new) holders_[id] = sketch_.full_detail() ? AddBuffer(id, box, group) : box;
    if (sketch_.full_detail()) Connect(box, holders_[id], "");
    if (!is_new) return;
    sketch_.CountBytes(box, buffer.bytes());
    if (buffer.place == Buffer::Place::kArgument && buffer.value != kNone) {
      sketch_.AddDestinations(buffer.value, holders_[id]);
    }
  }

  int AddBuffer(int id, int writer, int group) {
    constexpr std::array kPlaces = {"arena + ", "argument ", "number ", "tile scratch + "};
    const Buffer& buffer = buffers_[id];
    Box box = {.kind = Box::Kind::kBuffer,
               .id = absl::StrCat("b", id),
               .scope = sketch_.box(writer).scope,
               .title = absl::StrCat("b", id, " ", TypeOf(buffer)),
               .notes = {record::FormatBytes(buffer.bytes())},
               .signature = TypeOf(buffer),
               .group = buffer.place == Buffer::Place::kTile ? group : scope_group_,
               .backward = sketch_.box(writer).backward};
    // Until memory is planned, an arena buffer has no place.
    if (buffer.place != Buffer::Place::kArena || buffer.first_kernel != kNone) {
      absl::StrAppend(&box.notes[0], " at ", kPlaces[static_cast<int>(buffer.place)], buffer.position);
    }
    if (buffer.first_kernel != kNone)
      box.notes.push_back(absl::StrCat("steps ", buffer.first_kernel, "–", buffer.last_kernel));
    if (buffer.replaces != kNone) box.notes.push_back(absl::StrCat("in place of b", buffer.replaces));
    box.tooltip =
        buffer.value == kNone ? box.id + ", a temporary" : absl::StrCat(box.id, ", which holds v", buffer.value);
    return sketch_.Add(std::move(box));
  }

  const record::Graph& graph_;
  const std::vector<Buffer>& buffers_;
  const DotOptions& options_;
  Sketch sketch_;
  std::vector<int> holders_;  // For each buffer, the box that its readers' arrows leave.
  absl::flat_hash_set<std::tuple<int, int, std::string>> connected_;

  // The step at hand.
  int step_ = 0;
  int scope_ = kNone;
  int scope_group_ = kNone;
  std::vector<int> step_boxes_;
};

}  // namespace

Diagram PlanDiagram(const record::Graph& graph, const std::vector<Kernel>& kernels, const std::vector<Buffer>& buffers,
                    const DotOptions& options) {
  return PlanPainter(graph, buffers, options).Paint(kernels);
}

}  // namespace nnc::dot
