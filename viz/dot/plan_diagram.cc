// A plan: a group for each fused kernel or tile loop, around a box for each node that it computes. The arrows come from
// the plan's own code and not from the graph, so a recomputed node shows up wherever it runs.

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "viz/dot/diagram.h"
#include "viz/dot/sketch.h"

namespace nnc::dot {
namespace {

using command::LibraryCall;
using kernel::Instruction;
using kernel::Kernel;
using runtime::Buffer;
using runtime::Step;
using runtime::TileLoop;

// Whether it counts as work of its node. Fusion shares the others among nodes.
bool IsWork(const Instruction& code) {
  if (code.op == kernel::Op::kLoad) return !IsPlainAccess(code);
  return !IsConstant(code.op) && code.op != kernel::Op::kIndex;
}

const ScopeName* CommonScope(const ScopeName* a, const ScopeName* b) {
  for (; a != nullptr; a = a->parent) {
    for (const ScopeName* other = b; other != nullptr; other = other->parent) {
      if (other == a) return a;
    }
  }
  return nullptr;
}

std::string TypeOf(const Buffer& buffer) {
  return buffer.place == Buffer::Place::kNumber ? "" : ToString(buffer.dtype, buffer.shape);
}

std::string Bytes(int64_t bytes) { return FormatMeasure(bytes, DotOptions::ColorBy::kMemory); }

class PlanPainter {
 public:
  PlanPainter(const symbolic::Graph& graph, const runtime::Plan& plan, const DotOptions& options)
      : plan_(plan), options_(options), sketch_(graph, options), holders_(plan.buffers.size(), kNone) {}

  Diagram Paint() && {
    for (step_ = 0; step_ < std::ssize(plan_.steps); ++step_) {
      const Step& step = plan_.steps[step_];
      std::string heading = absl::StrCat("step ", step_);
      const bool timed = options_.color_by == DotOptions::ColorBy::kTime;
      if (timed) absl::StrAppend(&heading, " · ", FormatMeasure(options_.step_seconds[step_], options_.color_by));
      step_boxes_.clear();
      recomputed_.clear();
      FindRecomputed(step);
      PlaceInScope();
      AddStep(step, scope_group_, heading);
      if (!timed) continue;
      for (const int box : step_boxes_) sketch_.box(box).measure = options_.step_seconds[step_] / step_boxes_.size();
    }
    return std::move(sketch_).Finish();
  }

 private:
  bool IsBackward(int node) const { return node != kNone && plan_.origins[node].provenance.backward; }

  // Sorts the step's forward nodes into those that it runs for a gradient's sake alone, and the others.
  void FindRecomputed(const Step& step) {
    if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
      for (const Step& inner : loop->body) FindRecomputed(inner);
    } else if (const auto* kernel = std::get_if<Kernel>(&step.work)) {
      std::vector<bool> is_stored(kernel->code.size());
      for (int id = std::ssize(kernel->code) - 1; id >= 0; --id) {
        const Instruction& code = kernel->code[id];
        if (!IsWork(code)) continue;
        const bool counts = IsBackward(code.origin) || IsStore(code.op) || is_stored[id];
        bool& recomputed = recomputed_.try_emplace(code.origin, true).first->second;
        recomputed = recomputed && !counts;
        for (const kernel::Id arg : code.args) {
          if (arg != kernel::kNone && counts && !IsBackward(code.origin)) is_stored[arg] = true;
        }
      }
    } else if (!step.origins.empty()) {
      recomputed_[step.origins.front()] = false;
    }
  }

  // Its first node of its own decides between forward and backward, so an update that is fused into a gradient stays
  // with that. A step that does both, such as a loss with its gradient, counts as forward.
  void PlaceInScope() {
    std::optional<Provenance> place;
    for (const auto [node, recomputed] : recomputed_) {
      if (node == kNone || recomputed) continue;
      const Provenance& provenance = plan_.origins[node].provenance;
      if (!place) place = provenance;
      if (provenance.backward == place->backward) place->scope = CommonScope(place->scope, provenance.scope);
    }
    scope_ = place ? place->scope : nullptr;
    backward_ = place && place->backward;
    scope_group_ = sketch_.GroupOf(scope_, backward_);
  }

  void AddStep(const Step& step, int group, const std::string& heading) {
    if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
      std::string label = absl::StrCat(heading, " · ", loop->tiles, " tiles");
      if (sketch_.full_detail()) absl::StrAppend(&label, " · ", Bytes(loop->scratch_bytes), " of scratch");
      group = sketch_.AddGroup(Group::Kind::kTileLoop, group, label, Describe(plan_, step));
      for (const Step& inner : loop->body) AddStep(inner, group, "");
    } else if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
      const int box = AddBox(step.origins.empty() ? kNone : step.origins.front(), group);
      sketch_.box(box).title = Name(call->kind);
      sketch_.box(box).family = Family::kContraction;
      sketch_.box(box).notes.push_back(heading.empty() ? "library" : heading + " · library");
      ForEachInput(*call, [&](const command::Array& input) { Read(input.buffer, box); });
      Write(call->out.buffer, box, group);
    } else if (const auto* collective = std::get_if<runtime::Collective>(&step.work)) {
      const int box = AddBox(step.origins.front(), group);
      sketch_.box(box).title = Describe(plan_, step);
      sketch_.box(box).family = Family::kMovement;
      sketch_.box(box).notes = {heading};
      for (const int buffer : collective->buffers) {
        Read(plan_.buffers[buffer].replaces, box);
        Write(buffer, box, group);
      }
    } else {
      AddKernel(step, group, heading);
    }
  }

  void AddKernel(const Step& step, int outer_group, const std::string& heading) {
    const auto& kernel = std::get<Kernel>(step.work);
    absl::flat_hash_map<int, int> node_boxes;
    for (const Instruction& code : kernel.code) {
      if (IsWork(code)) node_boxes[code.origin] = kNone;
    }
    const bool fused = node_boxes.size() > 1;
    const int group = fused ? sketch_.AddGroup(Group::Kind::kKernel, outer_group, heading.empty() ? "kernel" : heading,
                                               Describe(plan_, step))
                            : outer_group;

    for (const Instruction& code : kernel.code) {
      if (!IsWork(code)) continue;
      int& box = node_boxes[code.origin];
      if (box == kNone) {
        box = AddBox(code.origin, group);
        if (!fused && !heading.empty()) sketch_.box(box).notes.push_back(heading);
      }
      if (code.op == kernel::Op::kLoad) Read(code.buffer, box);
      for (const kernel::Id arg : code.args) {
        if (arg == kernel::kNone) continue;
        const Instruction& input = kernel.code[arg];
        if (IsWork(input)) {
          Connect(node_boxes[input.origin], box, "");
        } else if (input.op == kernel::Op::kLoad) {
          Read(input.buffer, box);
        }
      }
      if (!IsStore(code.op)) continue;
      const Buffer& buffer = plan_.buffers[code.buffer];
      const bool keeps_some =
          code.op == kernel::Op::kStoreAdd || Footprint(kernel, code.map) < ElementCount(buffer.shape);
      if (buffer.replaces != kNone && keeps_some) Read(buffer.replaces, box);
      Write(code.buffer, box, outer_group);
    }
  }

  int AddBox(int node, int group) {
    const int index = node == kNone ? sketch_.Add({.family = Family::kMovement,
                                                   .title = "copy",
                                                   .tooltip = "a copy that the compiler added",
                                                   .signature = "copy",
                                                   .group = group})
                                    : sketch_.AddOp(node, group);
    Box& box = sketch_.box(index);
    if (node != kNone && recomputed_.at(node)) {
      box.notes.emplace_back("recomputed");
      box.backward = box.after_backward = true;
    }
    if (!box.scope.empty() && box.scope != ScopePath(scope_)) box.notes.insert(box.notes.begin(), box.scope);
    box.step = step_;
    return step_boxes_.emplace_back(index);
  }

  void Connect(int from, int to, std::string label) {
    if (from != to && connected_.insert({from, to, label}).second) sketch_.AddArrow(from, to, std::move(label));
  }

  void Read(int id, int box) {
    const Buffer& buffer = plan_.buffers[id];
    // No step has written it, so the caller provides it. If it is not the graph's either, its contents do not matter.
    if (holders_[id] == kNone && buffer.value != kNone) holders_[id] = sketch_.Source(buffer.value, box);
    if (holders_[id] == kNone) return;
    Connect(holders_[id], box, sketch_.box(holders_[id]).kind == Box::Kind::kBuffer ? "" : TypeOf(buffer));
  }

  void Write(int id, int box, int group) {
    const Buffer& buffer = plan_.buffers[id];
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
    const Buffer& buffer = plan_.buffers[id];
    Box box = {.kind = Box::Kind::kBuffer,
               .id = absl::StrCat("b", id),
               .scope = sketch_.box(writer).scope,
               .title = absl::StrCat("b", id, " ", TypeOf(buffer)),
               .notes = {Bytes(buffer.bytes())},
               .signature = TypeOf(buffer),
               .group = buffer.place == Buffer::Place::kTile ? group : scope_group_,
               .backward = sketch_.box(writer).backward};
    // Until memory is planned, an arena buffer has no place.
    if (buffer.place != Buffer::Place::kArena || buffer.first_step != kNone) {
      absl::StrAppend(&box.notes[0], " at ", kPlaces[static_cast<int>(buffer.place)], buffer.position);
    }
    if (buffer.first_step != kNone)
      box.notes.push_back(absl::StrCat("steps ", buffer.first_step, "–", buffer.last_step));
    if (buffer.replaces != kNone) box.notes.push_back(absl::StrCat("in place of b", buffer.replaces));
    box.tooltip =
        buffer.value == kNone ? box.id + ", a temporary" : absl::StrCat(box.id, ", which holds v", buffer.value);
    return sketch_.Add(std::move(box));
  }

  const runtime::Plan& plan_;
  const DotOptions& options_;
  Sketch sketch_;
  std::vector<int> holders_;  // For each buffer, the box that its readers' arrows leave.
  absl::flat_hash_set<std::tuple<int, int, std::string>> connected_;

  // The step at hand.
  int step_ = 0;
  std::map<int, bool> recomputed_;  // By node.
  const ScopeName* scope_ = nullptr;
  bool backward_ = false;
  int scope_group_ = kNone;
  std::vector<int> step_boxes_;
};

}  // namespace

Diagram PlanDiagram(const symbolic::Graph& graph, const runtime::Plan& plan, const DotOptions& options) {
  return PlanPainter(graph, plan, options).Paint();
}

}  // namespace nnc::dot
