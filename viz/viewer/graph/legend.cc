// What explains the picture: its legend, and the preview of what the pointer is over.

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "viz/viewer/graph/painter.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

// Items in a row, of which those that do not fit are left out.
class Row {
 public:
  bool Fits(float width) {
    if (width > room_) return false;
    if (std::exchange(is_started_, true)) ImGui::SameLine(0, kSpacing);
    room_ -= width + kSpacing;
    return true;
  }
  static float Width(std::string_view text) { return TextWidth(text, Secondary(Font::kSmall)); }

  void Note(std::string_view text) {
    if (Fits(Width(text))) Text(text, Secondary(Font::kSmall));
  }
  // `draw` gets the centre of the symbol.
  void Symbol(float width, std::string_view meaning, const std::function<void(ImDrawList*, ImVec2)>& draw) {
    if (!Fits(width + 4 + Width(meaning))) return;
    const ImVec2 at = ImGui::GetCursorScreenPos();
    draw(ImGui::GetWindowDrawList(), {at.x + width / 2, at.y + kLineHeight / 2});
    ImGui::Dummy({width, kLineHeight});
    ImGui::SameLine(0, 4);
    Text(meaning, Secondary(Font::kSmall));
  }
  void Dashes(Color color, int dash, std::string_view meaning) {
    Symbol(18, meaning, [&](ImDrawList* list, ImVec2 center) {
      for (int x = -9; x + dash <= 9; x += dash + 2) {
        list->AddRectFilled({center.x + x, center.y - 1}, {center.x + x + dash, center.y + 0.5f}, color);
      }
    });
  }

 private:
  static constexpr float kSpacing = 12;

  float room_ = ImGui::GetContentRegionAvail().x;
  bool is_started_ = false;
};

void PreviewValue(State& state, int value) {
  const analysis::Index& index = state.index();
  const record::Value& shown = index.graph().values[value];
  Property(shown.kind == record::Value::Kind::kParameter ? "Parameter" : "Type", record::TypeOf(shown));
  if (shown.kind == record::Value::Kind::kConstant) return Property("Value", ToString(shown.number));
  if (index.IsFusedAway(value)) Property("Stored", "no, fused away", {});
  state.Want(value);
  const std::optional<analysis::SampleOfStep> found =
      state.run().SampleAt(index.path(Item::Value(value)), state.cursor());
  if (!found) return;
  const record::Statistics& statistics = found->sample.statistics;
  Property("Range", absl::StrCat(FormatNumber(statistics.min), " … ", FormatNumber(statistics.max)));
  Property("Mean, std", absl::StrCat(FormatNumber(statistics.mean), ", ", FormatNumber(statistics.deviation)));
  if (statistics.nans > 0) Property("NaN", FormatCount(statistics.nans), Numeric(CurrentTheme().failure));
  if (statistics.infinities > 0) Property("Inf", FormatCount(statistics.infinities), Numeric(CurrentTheme().warning));
  Text(ProvenanceText(found->step, found->sample.origin == record::Origin::kRecomputed), Secondary(Font::kSmall));
}

void PreviewGroup(GraphModel& model, int id) {
  const Node& node = model.tree()[id];
  Property("Ops", FormatCount(node.ops));
  if (node.parameters > 0) Property("Parameters", FormatCount(node.parameters));
  if (const NodeMeasures& seconds = model.Seconds(); seconds.step) {
    Property("Time", record::FormatSeconds(seconds.nodes[id]));
    Text(ProvenanceText(*seconds.step), Secondary(Font::kSmall));
  }
  Text(model.IsOpen(id) ? "Double-click to collapse" : "Double-click to expand", Secondary(Font::kSmall));
}

}  // namespace

void ShowLegend(const Picture& picture, const Marks& marks) {
  const Theme& theme = CurrentTheme();
  const Scene& scene = picture.scene;
  Row row;
  if (marks.trouble_step) {
    const bool fails = !marks.bad_values.empty();
    row.Symbol(12, absl::StrCat("not finite at step ", FormatCount(*marks.trouble_step)),
               [&](ImDrawList* list, ImVec2 at) {
                 DrawIcon(list, fails ? Icon::kFailure : Icon::kWarning, at, fails ? theme.failure : theme.warning, 12);
               });
  }
  if (scene.unrouted > 0) row.Note(CountOf(scene.unrouted, "long edge") + " shown only at the selection");
  if (marks.color_by == ColorBy::kFamily) {
    std::array<bool, record::kFamilyCount> present{};
    for (int card = 1; card < std::ssize(scene.cards); ++card) {
      const Face& face = picture.FaceOf(card);
      for (int i = 0; i < record::kFamilyCount; ++i) present[i] = present[i] || face.family == i || face.shares[i] > 0;
    }
    for (int i = 0; i < record::kFamilyCount; ++i) {
      const std::string_view name = record::Name(static_cast<record::Family>(i));
      if (present[i] && row.Fits(14 + Row::Width(name))) Swatch(theme.families[i].line, name);
    }
  } else {
    constexpr float kScaleWidth = 240;
    if (!marks.scale.high.empty() && row.Fits(kScaleWidth)) {
      ColorLegend(ColorMap::kViridis, marks.scale.low, marks.scale.high, kScaleWidth);
    }
    row.Note(marks.scale.note);
  }
  if (std::ranges::any_of(scene.wires, &Scene::Wire::gradient)) row.Dashes(GradientColor(), 4, "gradient");
  if (std::ranges::any_of(marks.wires, &Marks::Wire::fused_away)) {
    row.Symbol(10, "fused away", [&](ImDrawList* list, ImVec2 at) { PaintOutlet(list, at, 3, theme.secondary, true); });
  }
  if (!marks.watched_values.empty()) {
    row.Symbol(12, "watched", [&](ImDrawList* list, ImVec2 at) { DrawIcon(list, Icon::kEye, at, theme.accent, 12); });
  }
  if (std::ranges::any_of(scene.wires, &Scene::Wire::saved)) row.Dashes(theme.edge, 2, "saved");
}

void ShowPreview(GraphModel& model, Spot spot) {
  State& state = model.state();
  const analysis::Index& index = state.index();
  const Item item = model.ItemAt(spot);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {kGrid, kGrid});
  if (ImGui::BeginTooltip()) {
    Text(item ? index.path(item) : model.tree().Label(spot.node), {.font = Font::kStrong, .keep_end = true});
    if (item.kind == Item::Kind::kOp) {
      const std::string attributes =
          absl::StrJoin(record::AttributesToShow(index.graph(), index.graph().ops[item.id], false), "  ");
      if (!attributes.empty()) Text(attributes, Secondary(Font::kSmall));
    }
    if (const std::string line = index.SourceLine(index.OpOf(item)); !line.empty()) {
      Text(line, {.font = Font::kSmallMono, .color = CurrentTheme().secondary, .keep_end = true});
    }
    if (!item || item.kind == Item::Kind::kGroup) {
      PreviewGroup(model, spot.node);
    } else if (const int value = index.ValueOf(item); value != kNone) {
      PreviewValue(state, value);
    }
    ImGui::EndTooltip();
  }
  ImGui::PopStyleVar();
}

}  // namespace nnc::viewer
