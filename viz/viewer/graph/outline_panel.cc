#include "viz/viewer/graph/outline_panel.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "viz/viewer/graph/face.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

constexpr float kIndent = 10;
constexpr float kSymbolWidth = 16;
constexpr float kParametersWidth = 44;
constexpr float kTimeWidth = 44;
constexpr float kLeastNameWidth = 96;

class OutlinePanel : public Panel {
 public:
  OutlinePanel(std::shared_ptr<GraphModel> model, Commands& commands)
      : Panel(PanelId::kOutline), model_(std::move(model)) {
    const auto add = [&](std::string id, std::string title, ImGuiKey key, void (OutlinePanel::*run)(int)) {
      commands.Add({.id = std::move(id),
                    .title = std::move(title),
                    .panel = PanelId::kOutline,
                    .keys = {key},
                    .needs_focus = true,
                    .repeats = true,
                    .enabled = [this] { return model_->state().has_program(); },
                    .run =
                        [this, run] {
                          model_->Sync();
                          if (model_->current()) (this->*run)(model_->InSight(model_->current().node));
                        }});
    };
    add("outline.out", "Collapse the row, or go to its group", ImGuiKey_LeftArrow, &OutlinePanel::GoOut);
    add("outline.in", "Expand the row, or go into it", ImGuiKey_RightArrow, &OutlinePanel::GoIn);
  }

  void Draw() override {
    model_->Sync();
    if (std::exchange(version_, model_->version()) != model_->version()) ListRows();
    if (rows_.empty()) return EmptyState(Icon::kLayers, "No ops to list", "Press B to show more of the step.");
    const NodeMeasures& seconds = model_->Seconds();
    const ImVec2 room = ImGui::GetContentRegionAvail();
    const bool has_time = seconds.step && room.x >= kLeastNameWidth + kTimeWidth + kParametersWidth + 4 * kGrid;
    const bool has_parameters =
        model_->tree()[0].parameters > 0 && room.x >= kLeastNameWidth + kParametersWidth + 3 * kGrid;
    std::vector<Column> columns = {{"Name"}};
    if (has_parameters) columns.push_back({"Params", kParametersWidth, true, "The elements of its parameters"});
    if (has_time)
      columns.push_back(
          {"~Time", kTimeWidth, true,
           "In one step, with its gradients unless they are listed. Shares of a fused kernel are estimated."});

    TableOptions options = {.rows = static_cast<int>(rows_.size()),
                            .height = std::max(room.y - kRowHeight, kRowHeight)};
    if (model_->current()) {
      const int node = model_->InSight(model_->current().node);
      const auto row = std::ranges::lower_bound(rows_, node, {}, &Row::node);
      if (row != rows_.end() && row->node == node) options.selected = row - rows_.begin();
    }
    const ImVec2 corner = ImGui::GetCursorScreenPos();
    int toggled = kNone;
    const TableEvent event = Table("outline", columns, options, [&](int row) {
      const int node = rows_[row].node;
      if (DrawName(rows_[row])) toggled = node;
      const int64_t parameters = model_->tree()[node].parameters;
      if (has_parameters) Cell(parameters > 0 ? BriefCount(parameters) : "", Secondary(Font::kSmall));
      if (has_time)
        Cell(seconds.nodes[node] > 0 ? record::FormatSeconds(seconds.nodes[node]) : "", Secondary(Font::kSmall));
    });
    if (event.hovered >= 0) model_->state().Hover(model_->tree().ItemOf(rows_[event.hovered].node));
    if (event.chosen >= 0) model_->Choose({rows_[event.chosen].node}, true);
    if (event.opened >= 0) toggled = rows_[event.opened].node;
    if (toggled != kNone) model_->SetOpen(toggled, !model_->IsOpen(toggled));

    const std::string total = absl::StrCat(BriefCount(model_->tree()[0].parameters), " params");
    const ImVec2 at = {corner.x + kGrid, corner.y + options.height + 5};
    ImDrawList* list = ImGui::GetWindowDrawList();
    DrawHairline(list, {corner.x, at.y - 5}, {corner.x + room.x, at.y - 5});
    const std::string when = has_time ? ProvenanceText(*seconds.step) : CountOf(model_->tree()[0].ops, "op");
    const float spare = room.x - 3 * kGrid - TextWidth(when, Secondary(Font::kSmall));
    if (spare >= TextWidth(total, Secondary(Font::kSmall))) DrawText(list, at, total, Secondary(Font::kSmall));
    DrawText(list, at, when, {Font::kSmall, CurrentTheme().secondary, TextStyle::Align::kRight}, room.x - 2 * kGrid);
  }

 private:
  struct Row {
    int node;
    int depth;
  };

  void GoOut(int node) {
    if (node > 0 && model_->IsOpen(node)) return model_->SetOpen(node, false);
    if (const int frame = model_->FrameAround(node); frame > 0) model_->Choose({frame}, true);
  }

  void GoIn(int node) {
    if (!model_->IsOpen(node)) return model_->SetOpen(node, true);
    if (node + 1 < model_->tree()[node].end) model_->Choose({node + 1}, true);
  }

  void ListRows() {
    const Hierarchy& tree = model_->tree();
    rows_.clear();
    std::vector<int> ends;
    for (int node = 1; node < tree[0].end;) {
      while (!ends.empty() && ends.back() <= node) ends.pop_back();
      const bool open = model_->IsOpen(node);
      if (!open || tree[node].kind != Node::Kind::kRest) {
        rows_.push_back({node, static_cast<int>(ends.size())});
        if (open) ends.push_back(tree[node].end);
      }
      node = open ? node + 1 : tree[node].end;
    }
  }

  // Returns whether its chevron was clicked.
  bool DrawName(Row row) {
    const Theme& theme = CurrentTheme();
    const Hierarchy& tree = model_->tree();
    const Node& node = tree[row.node];
    NextCell();
    ImVec2 at = ImGui::GetCursorScreenPos();
    const float room = ImGui::GetContentRegionAvail().x;
    at.x += std::min(row.depth * kIndent, room / 2) - 2;
    ImGui::SetCursorScreenPos(at);
    const ImVec2 center = {at.x + kSymbolWidth / 2, at.y + kRowHeight / 2};
    ImDrawList* list = ImGui::GetWindowDrawList();
    bool clicked = false;
    if (node.is_group()) {
      clicked = ImGui::InvisibleButton("open", {kSymbolWidth, kRowHeight});
      DrawIcon(list, model_->IsOpen(row.node) ? Icon::kDown : Icon::kRight, center,
               ImGui::IsItemHovered() ? theme.text : theme.secondary, 12);
    } else {
      ImGui::Dummy({kSymbolWidth, kRowHeight});
    }
    const std::string label = tree.Label(row.node);
    if (node.kind == Node::Kind::kOp) {
      const Color color = theme.families[static_cast<int>(record::FamilyOf(label))].line;
      if (node.backward_ops > 0) DrawIcon(list, Icon::kGradient, center, color, 12);
      if (node.backward_ops == 0)
        list->AddRectFilled({center.x - 4, center.y - 4}, {center.x + 4, center.y + 4}, color, 2);
    } else if (!node.is_group()) {
      list->AddCircle(center, 3.5f, theme.secondary);
    }
    ImGui::SameLine(0, 2);
    // A layer with one op goes by its own name, unless that is a number.
    const std::string scopes = node.kind == Node::Kind::kOp ? tree.HiddenScopes(row.node) : "";
    const bool is_named = node.backward_ops == 0 && scopes.find_first_not_of("0123456789/") != std::string::npos;
    Text(is_named ? scopes : label);
    if (!scopes.empty()) {
      const std::string& second = is_named ? label : scopes;
      ImGui::SameLine(0, 6);
      if (TextWidth(second, Secondary(Font::kSmall)) <= ImGui::GetContentRegionAvail().x)
        Text(second, Secondary(Font::kSmall));
    }
    return clicked;
  }

  std::shared_ptr<GraphModel> model_;
  std::vector<Row> rows_;
  int64_t version_ = kNone;
};

}  // namespace

std::unique_ptr<Panel> MakeOutlinePanel(std::shared_ptr<GraphModel> model, Commands& commands) {
  return std::make_unique<OutlinePanel>(std::move(model), commands);
}

}  // namespace nnc::viewer
