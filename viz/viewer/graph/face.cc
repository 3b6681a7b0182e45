#include "viz/viewer/graph/face.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "viz/viewer/text.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

using layout::Hierarchy;
using layout::Item;
using layout::Node;
using record::kNone;

// Nearly all cards have the least width, which keeps a column tidy.
constexpr float kLeastWidth = 176;
constexpr float kMostWidth = 280;
constexpr float kIconRoom = 16;
constexpr float kChipHeight = 16;
constexpr float kChipPadding = 5;
constexpr float kChipSpacing = 4;
constexpr size_t kKindsInSummary = 6;

float SmallWidth(std::string_view text) { return TextWidth(text, {.font = Font::kSmall}); }

// Text at other sizes is not quite in proportion.
float WithSlack(float width) { return std::ceil(1.04f * width); }

void SetTitle(Face& face, std::string title, bool has_icon, float least_width) {
  face.title = std::move(title);
  face.title_left += has_icon ? kIconRoom : 0;
  face.title_width = WithSlack(TextWidth(face.title, {.font = Font::kStrong}));
  const float tag_width = face.tag.empty() ? 0 : std::min(WithSlack(SmallWidth(face.tag)), 112.0f) + kGrid;
  const float needed = face.title_left + face.title_width + tag_width + Face::kInset;
  face.size.x = std::clamp(kGrid * std::ceil(needed / kGrid), least_width, kMostWidth);
  face.title_width = std::min(face.title_width, face.size.x - face.title_left - Face::kInset);
}

// "weight" for "block3.fc.weight" on an op in block3/fc. Elsewhere, as in the optimiser, it keeps its layer's name.
std::string ChipName(const analysis::Index& index, int op, int value) {
  const record::Value& source = index.graph().values[value];
  if (source.producer != kNone) return index.primal(value) != kNone ? "gradient" : index.Label(Item::Value(value));
  if (source.name.empty() && source.is_input())
    return source.kind == record::Value::Kind::kInput ? "state" : "parameter";
  const std::string name = index.Label(Item::Value(value));
  const bool is_at_home = index.GroupOf(Item::Value(value)) == index.GroupOf(Item::Op(op));
  return source.is_input() && is_at_home ? name.substr(name.rfind('.') + 1) : name;
}

// In one row: with the parameters' shapes if those fit, or else without, or else as many as fit.
void AddChips(Face& face, const Hierarchy& tree, int op) {
  const std::vector<int> values = tree.ChipsOf(op);
  if (values.empty()) return;
  const float top = face.size.y - 3;
  const float right = face.size.x - kGrid;
  const auto width_of = [](std::string_view text) { return WithSlack(SmallWidth(text)) + 2 * kChipPadding; };
  for (const bool with_shapes : {true, false}) {
    face.chips.clear();
    float x = kGrid;
    size_t i = 0;
    for (; i < values.size(); ++i) {
      const record::Value& value = tree.index().graph().values[values[i]];
      const bool is_parameter = value.kind == record::Value::Kind::kParameter;
      std::string text = ChipName(tree.index(), op, values[i]);
      if (with_shapes && is_parameter) absl::StrAppend(&text, " ", BriefType(value));
      const float room =
          right - x - (i + 1 < values.size() ? width_of(absl::StrCat("+", values.size())) + kChipSpacing : 0);
      float width = width_of(text);
      if (width > room && (with_shapes || i > 0)) break;
      width = std::min(width, room);
      face.chips.push_back({{values[i]}, std::move(text), is_parameter, {{x, top}, {x + width, top + kChipHeight}}});
      x += width + kChipSpacing;
    }
    if (i == values.size()) break;
    if (with_shapes) continue;
    const std::string more = absl::StrCat("+", values.size() - i);
    face.chips.push_back(
        {{values.begin() + i, values.end()}, more, false, {{x, top}, {x + width_of(more), top + kChipHeight}}});
  }
  face.size.y += kChipHeight + 5;
}

Face OpFace(const Hierarchy& tree, int node) {
  const analysis::Index& index = tree.index();
  const record::Graph& graph = index.graph();
  const record::Op& op = graph.ops[tree[node].id];
  Face face = {.tag = tree.HiddenScopes(node),
               .backward = tree[node].backward_ops > 0,
               .family = static_cast<int>(record::FamilyOf(graph.NameOf(op)))};
  SetTitle(face, tree.Label(node), face.backward, kLeastWidth);
  if (!face.backward) face.note = absl::StrJoin(record::AttributesToShow(graph, op, false), "  ");
  if (const int primal = op.result_count > 0 ? index.primal(op.first_result) : kNone;
      primal != kNone && graph.values[primal].kind == record::Value::Kind::kParameter) {
    face.note = "gradient of " + ChipName(index, tree[node].id, primal);
  }
  face.size.y = face.note.empty() ? 30 : 45;
  AddChips(face, tree, tree[node].id);
  return face;
}

Face GroupFace(const Hierarchy& tree, int id) {
  const Node& node = tree[id];
  const record::Graph& graph = tree.index().graph();
  Face face = {.tag = node.parameters > 0 ? BriefCount(node.parameters) : "",
               .stacked = node.kind == Node::Kind::kRepeat || node.kind == Node::Kind::kRest};
  SetTitle(face, tree.Label(id), true, kLeastWidth);
  face.size.y = 52 + (face.stacked ? Face::kStackDepth : 0);

  // The forward ops tell what it is, if it has any.
  const bool has_forward = node.backward_ops < node.ops;
  std::unordered_map<int, record::Family> families;
  std::vector<std::string_view> kinds;
  int ops = 0;
  for (const Node& inner : std::span(tree.nodes()).subspan(id, node.end - id)) {
    if (inner.kind != Node::Kind::kOp || (has_forward && inner.backward_ops > 0)) continue;
    const std::string& name = graph.NameOf(graph.ops[inner.id]);
    const auto [family, is_new] = families.try_emplace(graph.ops[inner.id].type);
    if (is_new) family->second = record::FamilyOf(name);
    if (is_new && kinds.size() < kKindsInSummary) kinds.push_back(name);
    ++face.shares[static_cast<int>(family->second)];
    ++ops;
  }
  for (float& share : face.shares) share /= std::max(ops, 1);
  face.note = absl::StrJoin(kinds, ", ");
  if (ops > std::ssize(kinds)) face.note = absl::StrCat(CountOf(node.ops, "op"), ": ", face.note);
  return face;
}

Face ValueFace(const Hierarchy& tree, int node) {
  Face face = {.title_left = Face::kInset + 4, .tag = BriefType(tree.index().graph().values[tree[node].id])};
  SetTitle(face, tree.Label(node), false, 64);
  face.size = {face.size.x + kGrid, 30};
  return face;
}

}  // namespace

const Face& Faces::operator[](int node) {
  const auto [found, is_new] = faces_.try_emplace(node);
  if (!is_new) return found->second;
  if ((*tree_)[node].is_group()) return found->second = GroupFace(*tree_, node);
  return found->second = (*tree_)[node].kind == Node::Kind::kOp ? OpFace(*tree_, node) : ValueFace(*tree_, node);
}

std::string BriefType(const record::Value& value) {
  const std::string shape = value.layout.rank() == 0 ? "scalar" : absl::StrJoin(value.layout.shape, "×");
  return value.dtype == kFloat32 ? shape : absl::StrCat(shape, " ", Name(value.dtype));
}

std::string BriefCount(int64_t count) {
  return absl::StrReplaceAll(record::FormatScaled(count, ""), {{" ", ""}, {"k", "K"}, {"G", "B"}});
}

std::string CountOf(int64_t count, std::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

}  // namespace nnc::viewer
