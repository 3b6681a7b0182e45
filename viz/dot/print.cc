// A diagram as dot text, with its colours and its legend.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "viz/dot/arrangement.h"
#include "viz/dot/diagram.h"
#include "viz/dot/quote.h"

namespace nnc::dot {
namespace {

using ColorBy = DotOptions::ColorBy;

struct Paint {
  std::string_view fill;
  std::string_view border;
  std::string_view text;  // If empty, the theme's.
};

struct Palette {
  std::string_view canvas, text, secondary, faint, accent;
  Paint plain, scope, kernel, tile_loop;
  std::array<Paint, record::kFamilyCount> families;
};

constexpr Palette kLight = {
    .canvas = "#FFFFFF",
    .text = "#1C1F25",
    .secondary = "#5B6575",
    .faint = "#C3C9D3",
    .accent = "#1668C7",
    .plain = {"#FFFFFF", "#8A93A3"},
    .scope = {"#F6F7F9", "#D5D9E0"},
    .kernel = {"#FFFFFF", "#5B6575"},
    .tile_loop = {"#EEF4FC", "#1668C7"},
    .families = {{{"#D3E4FA", "#5B8FD1"},
                  {"#E5DCF6", "#9279C9"},
                  {"#CFECEC", "#4A9FA3"},
                  {"#DDEFD3", "#72A55A"},
                  {"#EEE7D8", "#A8966B"},
                  {"#F5DDEB", "#C078A3"}}},
};
constexpr Palette kDark = {
    .canvas = "#14161A",
    .text = "#E3E6EB",
    .secondary = "#9AA3B2",
    .faint = "#454C59",
    .accent = "#5AA9FF",
    .plain = {"#14161A", "#737D8E"},
    .scope = {"#1C1F25", "#353B46"},
    .kernel = {"#14161A", "#9AA3B2"},
    .tile_loop = {"#17212E", "#5AA9FF"},
    .families = {{{"#223A5A", "#5B8FD1"},
                  {"#392F55", "#9279C9"},
                  {"#1D4143", "#4A9FA3"},
                  {"#2C4123", "#72A55A"},
                  {"#433B29", "#A8966B"},
                  {"#4C2B3F", "#C078A3"}}},
};

// Viridis, hottest first. Each shade starts at a quarter of the one before.
constexpr auto kHeat = std::to_array<Paint>({{"#FDE725", "#B5A400", "#000000"},
                                             {"#5EC962", "#3C9440", "#000000"},
                                             {"#21918C", "#176864", "#000000"},
                                             {"#3B528B", "#6C82B8", "#FFFFFF"},
                                             {"#440154", "#8A4C99", "#FFFFFF"}});
constexpr double kHeatRatio = 4;
constexpr Paint kNotFinite = {"#FF6B6B", "#B03030", "#000000"};

struct Look {
  std::string_view name;
  std::string_view attributes;
};

// By Box::Kind.
constexpr auto kLooks = std::to_array<Look>({
    {"input", "shape=box style=filled"},
    {"parameter", "shape=ellipse style=filled margin=\"0.01,0.01\" fontsize=9"},
    {"constant", "shape=underline style=solid margin=\"0.03,0.02\" height=0.2"},
    {"output", "shape=box style=filled peripheries=2"},
    {"buffer", "shape=cylinder style=filled fontsize=9"},
    {"closed scope", "shape=tab style=filled"},
    {"op", ""},
});

constexpr int kKeysPerRow = 7;
constexpr std::string_view kBeside = " [style=invis minlen=0]";

bool IsFromSide(Course course) { return course == Course::kFromLeft || course == Course::kFromRight; }

class Printer {
 public:
  Printer(const Diagram& diagram, const DotOptions& options)
      : diagram_(diagram),
        options_(options),
        palette_(options.theme == DotOptions::Theme::kDark ? kDark : kLight),
        arrangement_(Arrange(diagram)),
        members_(diagram.groups.size() + 1),
        side_labels_(diagram.boxes.size()) {
    for (size_t i = 0; i < diagram.arrows.size(); ++i) {
      if (IsFromSide(arrangement_.courses[i])) side_labels_[diagram.arrows[i].from] = diagram.arrows[i].label;
    }
    for (int i = 0; i < std::ssize(diagram.boxes); ++i) {
      MembersOf(diagram.boxes[i].group).boxes.push_back(i);
      if (IsPartOfTimedStep(diagram.boxes[i])) step_measures_[diagram.boxes[i].step] += diagram.boxes[i].measure;
    }
    // Inner groups come later, so going backwards finds the empty ones in one pass.
    for (int i = std::ssize(diagram.groups) - 1; i >= 0; --i) {
      if (MembersOf(i).boxes.empty() && MembersOf(i).groups.empty()) continue;
      MembersOf(diagram.groups[i].parent).groups.push_back(i);
    }
    for (const Box& box : diagram.boxes) {
      if (std::isfinite(MeasureOf(box))) hottest_ = std::max(hottest_, MeasureOf(box));
    }
  }

  std::string Print() && {
    Line(0, "digraph nnc {");
    Line(1, absl::StrFormat(R"(graph [rankdir=%s newrank=true bgcolor="%s" fontname=Helvetica fontsize=10 )"
                            R"(fontcolor="%s" labeljust=l nodesep=0.25 ranksep=0.2 pad=0.2 tooltip=" "])",
                            options_.direction == DotOptions::Direction::kRight ? "LR" : "TB", palette_.canvas,
                            palette_.secondary));
    Line(1, absl::StrFormat(R"(node [shape=box style="rounded,filled" fontname=Helvetica fontsize=11 fontcolor="%s" )"
                            R"(margin="0.12,0.05" width=0.3 height=0.3])",
                            palette_.text));
    Line(1, absl::StrFormat(R"(edge [color="%s" fontname=Helvetica fontsize=9 fontcolor="%s" arrowsize=0.6])",
                            palette_.plain.border, palette_.secondary));
    PrintMembers(kNone, 1);
    for (size_t i = 0; i < diagram_.arrows.size(); ++i) PrintArrow(diagram_.arrows[i], arrangement_.courses[i]);
    for (const auto& [left, right] : arrangement_.neighbours) Line(1, absl::StrCat("x", left, " -> x", right, kBeside));
    PrintLegend();
    Line(0, "}");
    return std::move(text_);
  }

 private:
  struct Members {
    std::vector<int> boxes;
    std::vector<int> groups;  // Last first.
  };

  Members& MembersOf(int group) { return members_[group + 1]; }
  void Line(int indent, std::string_view line) { absl::StrAppend(&text_, std::string(2 * indent, ' '), line, "\n"); }

  bool IsPartOfTimedStep(const Box& box) const { return options_.color_by == ColorBy::kTime && box.step != kNone; }
  double MeasureOf(const Box& box) const { return IsPartOfTimedStep(box) ? step_measures_.at(box.step) : box.measure; }
  double FloorOfShade(int shade) const { return hottest_ / std::pow(kHeatRatio, shade + 1); }

  std::string Colors(const Paint& paint) const {
    return absl::StrCat("fillcolor=\"", paint.fill, "\" color=\"", paint.border, "\"",
                        paint.text.empty() ? "" : absl::StrCat(" fontcolor=\"", paint.text, "\""));
  }

  // Each of these also enters what it has chosen in the legend.
  Paint PaintOf(const Box& box) {
    const auto enter = [&](int order, std::string name, const Paint& paint) {
      legend_[{1, order}] = {std::move(name), Colors(paint)};
      return paint;
    };
    if (options_.color_by == ColorBy::kOp) {
      const int family = static_cast<int>(box.family);
      return box.kind == Box::Kind::kOp ? enter(family, std::string(Name(box.family)), palette_.families[family])
                                        : palette_.plain;
    }
    const double measure = MeasureOf(box);
    if (!std::isfinite(measure)) return enter(-1, "not finite", kNotFinite);
    if (measure <= 0) return palette_.plain;
    int shade = 0;
    while (shade + 1 < std::ssize(kHeat) && measure <= FloorOfShade(shade)) ++shade;
    return enter(shade, "≤ " + FormatMeasure(FloorOfShade(shade - 1), options_.color_by), kHeat[shade]);
  }

  std::string_view ShapeOf(const Box& box) {
    const Look& look = kLooks[static_cast<int>(box.kind)];
    if (box.kind != Box::Kind::kOp) {
      legend_[{0, static_cast<int>(box.kind)}] = {std::string(look.name),
                                                  absl::StrCat(look.attributes, " ", Colors(palette_.plain))};
    }
    return look.attributes;
  }

  std::string StyleOf(const Group& group) {
    const bool is_loop = group.kind == Group::Kind::kTileLoop;
    if (is_loop || group.kind == Group::Kind::kKernel) {
      const std::string style =
          absl::StrCat("style=\"rounded,filled\" ", Colors(is_loop ? palette_.tile_loop : palette_.kernel));
      legend_[{2, is_loop}] = {is_loop ? "tile loop" : "fused kernel", style};
      return style;
    }
    if (group.kind == Group::Kind::kBackward)
      return absl::StrCat("style=\"rounded,dashed\" color=\"", palette_.plain.border, "\"");
    return absl::StrCat("style=\"rounded,filled\" ", Colors(palette_.scope));
  }

  void PrintMembers(int group, int indent) {
    for (const int box : MembersOf(group).boxes) PrintBox(box, indent);
    for (const int inner : MembersOf(group).groups | std::views::reverse) {
      const Group& cluster = diagram_.groups[inner];
      Line(indent, absl::StrCat("subgraph cluster_", inner, " {"));
      Line(indent + 1, absl::StrCat("graph [label=", Quote(cluster.label), " tooltip=", QuoteTooltip(cluster.tooltip),
                                    " ", StyleOf(cluster), "]"));
      PrintMembers(inner, indent + 1);
      Line(indent, "}");
    }
  }

  void PrintBox(int index, int indent) {
    const Box& box = diagram_.boxes[index];
    std::string label = box.title;
    for (const std::string& note : box.notes) absl::StrAppend(&label, "\n", note);
    if (!side_labels_[index].empty()) absl::StrAppend(&label, "\n", side_labels_[index]);
    std::string tooltip = box.tooltip;
    for (size_t i = 0; i < box.updates.size(); ++i) {
      const std::string line = absl::StrCat("\nupdates ", box.updates[i].second);
      tooltip += line;
      if (i == 0 || options_.detail == DotOptions::Detail::kFull) label += line;
    }
    if (box.updates.size() > 1 && options_.detail == DotOptions::Detail::kBrief) {
      absl::StrAppend(&label, " +", box.updates.size() - 1);
    }
    if (box.measure != 0 && !IsPartOfTimedStep(box))
      absl::StrAppend(&label, "\n", FormatMeasure(box.measure, options_.color_by));
    Paint paint = PaintOf(box);
    if (box.focused) paint.border = palette_.accent;
    const std::string_view shape = ShapeOf(box);
    Line(indent, absl::StrCat("x", index, " [label=", Quote(label), " tooltip=", QuoteTooltip(tooltip), " ", shape,
                              shape.empty() ? "" : " ", Colors(paint), box.focused ? " penwidth=2.5]" : "]"));
  }

  void PrintArrow(Arrow arrow, Course course) {
    std::vector<std::string> attributes;
    const bool is_new = labelled_.emplace(arrow.from, arrow.label).second;
    if (!arrow.label.empty() && !IsFromSide(course)) {
      // In brief, a result that fans out is labelled once.
      const bool shown = options_.detail == DotOptions::Detail::kFull || (is_new && course != Course::kSaved);
      attributes.push_back(shown ? "label=" + Quote(" " + arrow.label) : "tooltip=" + QuoteTooltip(arrow.label));
    }
    if (diagram_.boxes[arrow.from].backward || diagram_.boxes[arrow.to].backward) {
      attributes.emplace_back("style=dashed");
      legend_[{3, 0}] = {"- - →  backward", "shape=plaintext style=solid"};
    }
    if (course == Course::kStraight) attributes.emplace_back("weight=50");
    if (course == Course::kSaved) attributes.push_back(absl::StrCat("weight=0 color=\"", palette_.faint, "\""));
    if (IsFromSide(course)) attributes.emplace_back("minlen=0");
    // Within a row, Graphviz puts an edge's tail on the left.
    if (course == Course::kFromRight) {
      std::swap(arrow.from, arrow.to);
      attributes.emplace_back("dir=back");
    }
    const std::string list = attributes.empty() ? "" : absl::StrCat(" [", absl::StrJoin(attributes, " "), "]");
    Line(1, absl::StrCat("x", arrow.from, " -> x", arrow.to, list));
  }

  // In rows of even length, below the picture.
  void PrintLegend() {
    const int count = legend_.size();
    if (count == 0) return;
    const int rows = (count + kKeysPerRow - 1) / kKeysPerRow;
    const int columns = (count + rows - 1) / rows;
    Line(1, "subgraph cluster_legend {");
    Line(2, absl::StrCat("graph [label=legend style=rounded color=\"", palette_.scope.border, "\"]"));
    Line(2, "node [fontsize=9 height=0.22 tooltip=\" \"]");
    for (int i = 0; const auto& [name, attributes] : legend_ | std::views::values) {
      Line(2, absl::StrCat("key", i, " [label=", Quote(name), " ", attributes, "]"));
      if (i % columns != 0) Line(2, absl::StrCat("key", i - 1, " -> key", i, kBeside));
      if (i >= columns) Line(2, absl::StrCat("key", i - columns, " -> key", i, " [style=invis]"));
      ++i;
    }
    Line(1, "}");
    Line(1, absl::StrCat("x", arrangement_.lowest_box, " -> key", columns / 2, " [style=invis minlen=2]"));
  }

  const Diagram& diagram_;
  const DotOptions& options_;
  const Palette& palette_;
  const Arrangement arrangement_;
  std::vector<Members> members_;
  // An arrow from the side is too short for a label, so its source carries that.
  std::vector<std::string_view> side_labels_;
  std::set<std::pair<int, std::string>> labelled_;
  std::map<int, double> step_measures_;
  double hottest_ = 0;
  // Names and attributes, by section and by place in it.
  std::map<std::pair<int, int>, std::pair<std::string, std::string>> legend_;
  std::string text_;
};

}  // namespace

std::string Print(const Diagram& diagram, const DotOptions& options) { return Printer(diagram, options).Print(); }

std::string FormatMeasure(double measure, ColorBy unit) {
  if (unit == ColorBy::kMemory) return record::FormatBytes(measure);
  return unit == ColorBy::kTime ? record::FormatSeconds(measure) : record::FormatNumber(measure);
}

}  // namespace nnc::dot
