#include "viz/dot/sketch.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace nnc::dot {
namespace {

using record::Value;

constexpr size_t kAttributesPerLine = 3;

// A layer's tensors are named after its scope, with dots for the slashes.
bool IsNamedAfter(const Value& value, std::string_view scope) {
  return !scope.empty() && value.name.starts_with(absl::StrReplaceAll(scope, {{"/", "."}}) + ".");
}

}  // namespace

Sketch::Sketch(const record::Graph& graph, const DotOptions& options)
    : graph_(graph),
      options_(options),
      source_boxes_(graph.values.size(), kNone),
      is_output_(graph.values.size()),
      is_state_(graph.values.size()),
      updated_inputs_(graph.values.size()) {
  for (const record::Op& op : graph.ops) {
    const auto is_after = [&](const record::Operand& operand) {
      const int producer = graph.values[operand.value].producer;
      return producer != kNone && after_backward_[producer];
    };
    after_backward_.push_back(op.backward || std::ranges::any_of(op.operands, is_after));
  }
  for (const int output : graph.outputs) is_output_[output] = true;
  for (const record::Update& update : graph.updates) {
    is_state_[update.input] = true;
    updated_inputs_[update.value].push_back(update.input);
  }
}

int Sketch::GroupOf(int scope, bool backward) {
  if (scope == kNone && !backward) return kNone;
  if (const auto found = scope_groups_.find({scope, backward}); found != scope_groups_.end()) return found->second;
  const int group = scope == kNone ? AddGroup(Group::Kind::kBackward, kNone, "backward", "backward")
                                   : AddGroup(Group::Kind::kScope, GroupOf(graph_.scopes[scope].parent, backward),
                                              graph_.scopes[scope].name, ScopePath(graph_, scope));
  return scope_groups_[{scope, backward}] = group;
}

int Sketch::AddGroup(Group::Kind kind, int parent, std::string label, std::string tooltip) {
  const int level = (parent == kNone ? 0 : diagram_.groups[parent].level) + (kind == Group::Kind::kScope ? 1 : 0);
  diagram_.groups.push_back({kind, parent, level, std::move(label), std::move(tooltip)});
  return static_cast<int>(diagram_.groups.size()) - 1;
}

int Sketch::Add(Box box) {
  diagram_.boxes.push_back(std::move(box));
  return static_cast<int>(diagram_.boxes.size()) - 1;
}

int Sketch::AddOp(int node_id, int group) {
  const record::Op& node = graph_.ops[node_id];
  const std::string attributes = DescribeAttributes(graph_, node);
  const std::string where = SourceLineOf(graph_, node);
  Box box = {.family = record::FamilyOf(graph_.NameOf(node)),
             .id = absl::StrCat("n", node_id),
             .scope = ScopePath(graph_, node.scope),
             .title = graph_.NameOf(node),
             .signature = SignatureOf(graph_, node),
             .group = group,
             .backward = node.backward,
             .after_backward = after_backward_[node_id]};
  box.tooltip = absl::StrCat(box.id, " ", box.scope, box.scope.empty() ? "" : "/", box.title,
                             attributes.empty() ? "" : " ", attributes, where.empty() ? "" : "\n", where);

  for (int result = node.first_result; result < node.first_result + node.result_count; ++result) {
    const bool is_named_elsewhere = is_output_[result] || !updated_inputs_[result].empty();
    if (!graph_.values[result].name.empty() && !is_named_elsewhere) box.notes.push_back(graph_.values[result].name);
  }
  const std::vector<std::string> shown = AttributesToShow(graph_, node, full_detail());
  for (size_t i = 0; i < shown.size(); i += kAttributesPerLine) {
    box.notes.push_back(
        absl::StrJoin(std::span(shown).subspan(i, std::min(kAttributesPerLine, shown.size() - i)), " "));
  }
  if (full_detail() && !where.empty()) box.notes.push_back(where);
  return Add(std::move(box));
}

int Sketch::Source(int id, int reader) {
  if (source_boxes_[id] != kNone) return source_boxes_[id];
  const Value& value = graph_.values[id];
  Box source = {.id = absl::StrCat("v", id), .signature = SignatureOf(value)};
  if (value.is_number()) {
    source.kind = Box::Kind::kConstant;
    source.title = ToString(value.number);
    if (value.kind == Value::Kind::kVaryingNumber) source.notes.emplace_back("varying");
  } else {
    source.kind = value.kind == Value::Kind::kParameter ? Box::Kind::kParameter : Box::Kind::kInput;
    source.title = NameOf(id, value.kind == Value::Kind::kParameter ? "parameter" : "input");
  }
  source.tooltip = absl::StrCat(source.id, " ", source.title, " ", TypeOf(value));
  if (reader != kNone &&
      (source.kind != Box::Kind::kInput || is_state_[id] || IsNamedAfter(value, box(reader).scope))) {
    source.group = box(reader).group;
    source.scope = box(reader).scope;
  }
  if (options_.color_by == DotOptions::ColorBy::kGradient && source.kind == Box::Kind::kParameter) {
    const auto found = options_.gradient_sizes.find(source.title);
    if (found != options_.gradient_sizes.end()) source.measure = found->second;
  }
  source_boxes_[id] = Add(std::move(source));
  if (value.is_input()) CountBytes(source_boxes_[id], value.bytes());
  return source_boxes_[id];
}

void Sketch::AddDestinations(int id, int holder) {
  for (const int input : updated_inputs_[id]) {
    box(holder).updates.emplace_back(absl::StrCat("v", input), NameOf(input, "an input"));
  }
  if (!is_output_[id]) return;
  const Value& value = graph_.values[id];
  Box output = {.kind = Box::Kind::kOutput, .id = absl::StrCat("v", id), .title = NameOf(id, "output")};
  output.tooltip = absl::StrCat(output.id, " ", output.title, " ", TypeOf(value));
  AddArrow(holder, Add(std::move(output)), TypeOf(value));
}

void Sketch::AddArrow(int from, int to, std::string label) {
  diagram_.arrows.push_back({from, to, std::move(label)});
  // Only a node's box knows this from the graph.
  if (!box(to).id.starts_with('n')) box(to).after_backward = box(to).after_backward || box(from).after_backward;
}

void Sketch::CountBytes(int index, int64_t bytes) {
  if (options_.color_by == DotOptions::ColorBy::kMemory) box(index).measure += bytes;
}

std::string Sketch::NameOf(int value, std::string_view unnamed) const {
  return graph_.values[value].name.empty() ? std::string(unnamed) : graph_.values[value].name;
}

}  // namespace nnc::dot
