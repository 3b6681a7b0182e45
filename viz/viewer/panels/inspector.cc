// What is in the selection: what it is, its numbers, its source, and what it is connected to.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "viz/record/labels.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/distribution_view.h"
#include "viz/viewer/panels/parts.h"
#include "viz/viewer/panels/slice_view.h"

namespace nnc::viewer::panels {
namespace {

using Kind = Item::Kind;

constexpr int kRowsInSight = 10;

struct Connection {
  const char* role;
  Item item;
};

void Connect(std::vector<Connection>& connections, const char* role, Item item) {
  if (item) connections.push_back({role, item});
}

void ConnectKernel(std::vector<Connection>& connections, const Index& index, const record::Kernel& kernel) {
  for (const int op : kernel.ops) Connect(connections, "Computes", Item::Op(op));
  for (const int buffer : kernel.reads) Connect(connections, "Reads", Item::Value(index.plan()->buffers[buffer].value));
  for (const int buffer : kernel.writes)
    Connect(connections, "Writes", Item::Value(index.plan()->buffers[buffer].value));
}

void ConnectValue(std::vector<Connection>& connections, const Index& index, Item item) {
  const int value = index.ValueOf(item);
  if (const int op = index.OpOf(item); op != kNone) {
    const record::Op& written = index.graph().ops[op];
    if (item.kind == Kind::kValue) Connect(connections, "Producer", Item::Op(op));
    for (const record::Operand& operand : written.operands) Connect(connections, "Operand", Item::Value(operand.value));
    for (int i = 0; written.result_count > 1 && i < written.result_count; ++i) {
      Connect(connections, "Result", Item::Value(written.first_result + i));
    }
    Connect(connections, "Forward", Item::Op(written.forward));
    for (const int kernel : index.kernels_of(op)) Connect(connections, "Runs in", Item::Kernel(kernel));
  }
  if (value == kNone) return;
  Connect(connections, "Gradient", Item::Value(index.gradient(value)));
  Connect(connections, "Gradient of", Item::Value(index.primal(value)));
  for (const int consumer : index.consumers(value)) Connect(connections, "Consumer", Item::Op(consumer));
}

std::vector<Connection> ConnectionsOf(const Index& index, Item item) {
  std::vector<Connection> connections;
  if (item.kind == Kind::kKernel) {
    ConnectKernel(connections, index, index.plan()->kernels[item.id]);
  } else if (item.kind == Kind::kGroup) {
    const analysis::Group& group = index.groups()[item.id];
    for (const int inner : group.groups) Connect(connections, "Scope", Item::Group(inner));
    for (const int input : group.inputs) {
      const bool learns = index.graph().values[input].kind == record::Value::Kind::kParameter;
      Connect(connections, learns ? "Parameter" : "Input", Item::Value(input));
    }
    for (const int op : group.ops) {
      if (index.phase(op) == analysis::Phase::kForward) Connect(connections, "Op", Item::Op(op));
    }
  } else {
    ConnectValue(connections, index, item);
  }
  if (const int group = index.GroupOf(item); group > 0) Connect(connections, "Inside", Item::Group(group));
  return connections;
}

std::string_view KindOf(const Index& index, Item item) {
  if (item.kind == Kind::kGroup) {
    return index.groups()[item.id].kind == analysis::Group::Kind::kRepeat ? "repeated scopes" : "scope";
  }
  if (item.kind == Kind::kKernel) {
    constexpr std::array kNames = {"generated kernel", "library call", "tile loop", "collective"};
    return kNames[static_cast<int>(index.plan()->kernels[item.id].kind)];
  }
  if (const int op = index.OpOf(item); op != kNone) {
    return std::array{"forward", "backward", "optimiser"}[static_cast<int>(index.phase(op))];
  }
  constexpr std::array kNames = {"input", "parameter", "constant", "varying number", "result"};
  return kNames[static_cast<int>(index.graph().values[item.id].kind)];
}

class Inspector : public BasePanel {
 public:
  explicit Inspector(const Context& context);

  void Draw() override;

 private:
  void AddSliceCommands();
  void DrawTitle(Item item, int value);
  void DrawFacts(Item item);
  void DrawTime(Item item);
  void DrawFate(int op);
  void DrawConnections(Item item);

  DistributionView distribution_;
  SliceView slice_;
  SourceView source_;
  Cached<std::vector<Connection>> connections_;
  int row_ = -1;
  bool reveal_slice_ = false;
  float scroll_ = 0;
};

Inspector::Inspector(const Context& context)
    : BasePanel(PanelId::kInspector, context), distribution_(state_), slice_(state_) {
  AddCommand("log", "Switch the histogram between linear and logarithmic counts", {ImGuiKey_L},
             [this] { distribution_.logarithmic = !distribution_.logarithmic; });
  AddCommand("scroll_up", "Scroll up", {ImGuiMod_Ctrl | ImGuiKey_UpArrow}, [this] { scroll_ -= 160; });
  AddCommand("scroll_down", "Scroll down", {ImGuiMod_Ctrl | ImGuiKey_DownArrow}, [this] { scroll_ += 160; });
  AddSliceCommands();
}

void Inspector::AddSliceCommands() {
  const auto add = [this](std::string_view name, std::string_view title, ImGuiKeyChord key, std::function<void()> run) {
    AddCommand(name, title, {key}, [this, run = std::move(run)] {
      run();
      reveal_slice_ = true;
    });
  };
  AddChoice("mode", "Show elements as", ImGuiKey_M, SliceView::kModes, &slice_.mode);
  AddChoice("scale", "Colour the heat map:", ImGuiKey_V, SliceView::kScales, &slice_.scale);
  add("rgb", "Switch the image between grey and colour", ImGuiKey_B, [this] { slice_.in_color = !slice_.in_color; });
  add("next_slice", "Next slice", ImGuiMod_Ctrl | ImGuiKey_RightArrow, [this] { slice_.Step(1); });
  add("previous_slice", "Previous slice", ImGuiMod_Ctrl | ImGuiKey_LeftArrow, [this] { slice_.Step(-1); });
  add("rows", "Take the next axis for the rows", ImGuiKey_Y, [this] { slice_.NextAxis(true); });
  add("columns", "Take the next axis for the columns", ImGuiKey_X, [this] { slice_.NextAxis(false); });
  add("copy", "Copy the numbers in sight", ImGuiMod_Ctrl | ImGuiMod_Shift | ImGuiKey_C, [this] {
    const std::string numbers = slice_.NumbersInSight();
    numbers.empty() ? state_.Notify("No elements are in sight.") : state_.Copy(numbers);
  });
  AddViewCommands({.zoom = [this](double factor) { slice_.Zoom(factor); },
                   .pan = [this](int right, int down) { slice_.Pan(right, down); },
                   .fit = [this] { slice_.Fit(); }},
                  /*two_dimensional=*/true);
}

void Inspector::Draw() {
  const Item item = state_.selection();
  const Index& index = state_.index();
  const int value = item ? index.ValueOf(item) : kNone;
  const bool has_numbers = value != kNone && index.graph().values[value].kind != record::Value::Kind::kConstant;
  if (!has_numbers) slice_.Hide();
  if (!item) {
    if (state_.place().kind == Kind::kNothing) {
      return EmptyState(Icon::kSearch, "Nothing is selected",
                        "Click any op or value in the graph, or press / to search.");
    }
    return EmptyState(Icon::kSearch, "Not in this step's graph",
                      absl::StrCat(state_.place().path, " stays selected, and shows again in a step that has it."));
  }

  const ImVec2 room = ImGui::GetContentRegionAvail();
  const bool wide = room.x >= 720 && has_numbers;
  {
    const Region region("facts", {wide ? 400.0f : 0, 0});
    if (scroll_ != 0) ImGui::SetScrollY(ImGui::GetScrollY() + std::exchange(scroll_, 0));
    DrawTitle(item, value);
    const bool is_single = item.kind == Kind::kOp || item.kind == Kind::kValue;
    const int op = is_single ? index.OpOf(item) : kNone;
    if (op != kNone) source_.Draw(state_, index, op, wide ? 3 : 1);
    if (!is_single) {
      DrawFacts(item);
      DrawConnections(item);
      if (has_numbers) Heading("Last result", record::TypeOf(index.graph().values[value]));
      if (has_numbers && Link(index.path(Item::Value(value)), {.keep_end = true})) state_.Select(Item::Value(value));
    }
    if (has_numbers) {
      distribution_.Draw(value);
      if (std::exchange(reveal_slice_, false) && !wide) ImGui::SetScrollHereY(0);
      if (!wide) slice_.Draw(value, std::clamp(room.y * 0.3f, 160.0f, 400.0f));
    }
    if (is_single) DrawConnections(item);
    if (op != kNone) DrawFate(op);
  }
  if (!wide) return;
  ImGui::SameLine(0, 2 * kGrid);
  const Region region("slice");
  slice_.Draw(value, std::max(room.y - 208, 160.0f));
}

void Inspector::DrawTitle(Item item, int value) {
  const Index& index = state_.index();
  const bool is_single = item.kind == Kind::kOp || item.kind == Kind::kValue;
  const std::string label = item == Item::Group(0) ? "The whole step" : index.Label(item);
  ImGui::AlignTextToFramePadding();
  Text(label, {.font = Font::kTitle}, std::max(ImGui::GetContentRegionAvail().x - 2 * kRowHeight - kGrid, kGrid));
  ImGui::SameLine(0, kGrid);
  commands_.Button("selection.gradient", "", {.icon = Icon::kGradient, .flat = true});
  ImGui::SameLine(0, 0);
  commands_.Button("watch.toggle", "", {.icon = Icon::kEye, .on = state_.IsWatched(value), .flat = true});

  if (const std::string& path = index.path(item); path != label && !path.empty()) {
    Text(path, {.color = CurrentTheme().secondary, .keep_end = true});
  }
  if (is_single && value != kNone) {
    Text(record::TypeOf(index.graph().values[value]), {.font = Font::kMono});
    if (const std::string& device = state_.run().info().device; !device.empty()) {
      SameLineIfFits(TextWidth(device) + TextWidth("on "));
      Text(absl::StrCat("on ", device), Secondary());
    }
  }
  Chip(KindOf(index, item));
  const auto add_chip = [](std::string_view text, Tone tone) {
    SameLineIfFits(ChipWidth(text, tone));
    Chip(text, tone);
  };
  if (is_single && value != kNone && index.IsFusedAway(value)) {
    add_chip("fused away", Tone::kAccent);
    Tooltip("The step stores it nowhere. To be shown, it is recomputed aside.");
  }
  if (is_single && value != kNone && value == index.graph().loss) add_chip("loss", Tone::kAccent);
  for (const analysis::Finding& finding : results_->findings()) {
    if (!finding.index || !finding.item) continue;
    const Item about = Translate(*finding.index, finding.item, index);
    const bool same_value = is_single && about && about.kind != Kind::kGroup && index.ValueOf(about) == value;
    if (about == item || same_value) Banner(finding.title, finding.is_warning() ? Tone::kWarning : Tone::kFailure);
  }
}

void Inspector::DrawFacts(Item item) {
  const Index& index = state_.index();
  if (item.kind == Kind::kGroup) {
    const analysis::Group& group = index.groups()[item.id];
    Heading("Contents");
    Property("Forward ops", FormatCount(group.forward_ops));
    Tooltip("With those that only keep state, such as a running mean. The graph draws them among the updates.");
    Property("All ops", FormatCount(group.total_ops));
    Property("Parameters", FormatCount(group.parameters));
    Property("Results stored", record::FormatBytes(results_->memory().group_bytes[item.id]));
  } else {
    const record::Kernel& kernel = index.plan()->kernels[item.id];
    Heading("Work");
    if (!kernel.routine.empty()) Property("Routine", kernel.routine);
    Property("Ops", FormatCount(kernel.ops.size()));
    if (!kernel.body.empty())
      Property("Tiles", absl::StrCat(FormatCount(kernel.tiles), " × ", Counted(kernel.body.size(), "kernel")));
    Property("Arithmetic", record::FormatScaled(kernel.flops, "FLOP"));
    Property("Read and written", record::FormatBytes(kernel.bytes));
    if (kernel.scratch_bytes > 0) Property("Scratch", record::FormatBytes(kernel.scratch_bytes));
    if (Link("Show its IR and source in Passes")) commands_.Post("passes.show_code");
  }
  DrawTime(item);
}

void Inspector::DrawTime(Item item) {
  const std::optional<analysis::TimeProfile>& time = results_->time();
  if (!time || time->index != state_.shared_index()) return;
  const auto total = std::ranges::find(time->by_kernel, item, &analysis::TimeTotal::item);
  if (item.kind != Kind::kGroup && total == time->by_kernel.end()) return;
  Heading("Time", ProvenanceText(time->step));
  if (item.kind == Kind::kGroup) return Property("Each step", record::FormatSeconds(time->group_seconds[item.id]));
  Property("Each step", absl::StrCat(record::FormatSeconds(total->seconds), ", ", FormatShare(total->share)));
  if (total->bytes > 0) Property("Memory", record::FormatScaled(total->bytes_per_second(), "B/s"));
  if (total->flops > 0) Property("Arithmetic", record::FormatScaled(total->flops_per_second(), "FLOP/s"));
}

void Inspector::DrawFate(int op) {
  const Index& index = state_.index();
  const record::Graph& graph = index.graph();
  const std::vector<std::string> attributes = record::AttributesToShow(graph, graph.ops[op], /*all=*/true);
  if (!attributes.empty()) {
    Heading("Attributes");
    Paragraph(absl::StrJoin(attributes, "  "), {.font = Font::kSmallMono});
  }
  const analysis::Fate& fate = results_->fates()[op];
  Heading("Fate");
  Paragraph(Describe(index, fate));
  if (fate.apart_from != kNone) {
    Paragraph(absl::StrCat("Not fused with ", index.path(Item::Op(fate.apart_from)), ": ", fate.refusal), Secondary());
  }
}

// Keys only move among the rows, since each selection has rows of its own. Enter follows one.
void Inspector::DrawConnections(Item item) {
  const Index& index = state_.index();
  const std::vector<Connection>& rows =
      connections_.Get({state_.index_version(), static_cast<int>(item.kind), item.id}, [&] {
        row_ = -1;
        return ConnectionsOf(index, item);
      });
  if (rows.empty()) return;
  Heading("Connections");
  const int count = rows.size();
  const TableEvent event =
      Table("connections", {{"Role", 80}, {"Item"}},
            {.rows = count,
             .selected = row_,
             .height = count > kRowsInSight ? kRowsInSight * kRowHeight : -1,
             .header = false},
            [&](int row) {
              Cell(rows[row].role, Secondary());
              Cell(TitleOf(index, rows[row].item),
                   {.color = CurrentTheme().accent, .keep_end = rows[row].item.kind != Kind::kKernel});
            });
  if (event.hovered >= 0) state_.Hover(rows[event.hovered].item);
  if (const int row = FollowedRow(event); row >= 0) {
    state_.Select(rows[row].item);
    ImGui::SetScrollY(0);
  } else if (event.chosen >= 0) {
    row_ = event.chosen;
    ImGui::SetScrollHereY(1);
  }
}

}  // namespace

std::unique_ptr<Panel> MakeInspector(const Context& context) { return std::make_unique<Inspector>(context); }

}  // namespace nnc::viewer::panels
