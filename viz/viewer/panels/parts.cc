#include "viz/viewer/panels/parts.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <compare>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "viz/record/labels.h"
#include "viz/viewer/panels/base.h"

namespace nnc::viewer::panels {

Region::Region(const char* id, ImVec2 size) { ImGui::BeginChild(id, {std::floor(size.x), std::floor(size.y)}); }
Region::~Region() { ImGui::EndChild(); }

void Split(ImVec2 share, const std::function<void()>& first, const std::function<void()>& second) {
  const ImVec2 room = ImGui::GetContentRegionAvail();
  const bool stacked = room.y >= 400;
  {
    const Region region("first", stacked ? ImVec2(0, room.y * share.y) : ImVec2(room.x * share.x, 0));
    first();
  }
  if (!stacked) ImGui::SameLine(0, 2 * kGrid);
  const Region region("second");
  second();
}

void NoteAtRight(std::string_view note) {
  const TextStyle style = Secondary(Font::kSmall);
  SameLineAtRight(TextWidth(note, style));
  Text(note, style);
}

void Figure(std::string_view name, std::string_view number, std::string_view help) {
  const TextStyle mono = {.font = Font::kMono};
  if (ImGui::GetCursorPosY() > ImGui::GetCursorStartPos().y)
    SameLineIfFits(TextWidth(name) + TextWidth(number, mono) + 2 * kGrid);
  ImGui::BeginGroup();
  ImGui::AlignTextToFramePadding();
  Text(name, Secondary());
  ImGui::SameLine(0, kGrid * 0.75f);
  Text(number, mono, TextWidth(number, mono) + kGrid);
  ImGui::EndGroup();
  Tooltip(help);
}

void Preview(std::string_view title, const std::vector<std::string>& lines) {
  if (ImGui::IsMouseDragging(ImGuiMouseButton_Left) || !ImGui::BeginTooltip()) return;
  const auto show = [](std::string_view text, const TextStyle& style) {
    if (!text.empty()) Text(text, style, std::min(TextWidth(text, style) + 1, 480.0f));
  };
  show(title, {.font = Font::kStrong});
  for (const std::string& line : lines) show(line, Secondary());
  ImGui::EndTooltip();
}

TextStyle PathStyle(bool lit) {
  return {.font = lit ? Font::kStrong : Font::kSans, .color = lit ? CurrentTheme().accent : 0, .keep_end = true};
}

int FollowedRow(const TableEvent& event) {
  return ImGui::IsMouseClicked(ImGuiMouseButton_Left) ? event.chosen : event.opened;
}

void CellWithNote(std::string_view text, const TextStyle& style, std::string_view note) {
  NextCell();
  const float room = ImGui::GetContentRegionAvail().x;
  if (note.empty() || note == text || room < 200) return Text(text, style);
  // The note may be all that tells two rows apart, so a long text makes way for it.
  const TextStyle faint = Secondary(Font::kSmall);
  const float reserved = std::ceil(std::min(TextWidth(note, faint), room * 0.4f)) + kGrid;
  Text(text, style, TextWidth(text, style) > room - reserved ? room - reserved : 0);
  ImGui::SameLine(0, kGrid);
  Text(note, faint);
}

namespace {

template <typename Key>
std::vector<int> Ordered(int rows, bool descending, const std::function<Key(int row)>& key_of) {
  std::vector<Key> keys(rows);
  std::vector<int> order(rows);
  for (int row = 0; row < rows; ++row) {
    keys[row] = key_of(row);
    order[row] = row;
  }
  const auto unordered = std::ranges::stable_partition(
      order, [&](int row) { return (keys[row] <=> Key()) != std::partial_ordering::unordered; });
  std::stable_sort(order.begin(), unordered.begin(),
                   [&](int a, int b) { return descending ? keys[b] < keys[a] : keys[a] < keys[b]; });
  return order;
}

std::string_view FamilyName(int family) { return Name(static_cast<record::Family>(family)); }
float SwatchWidth(int family) { return 14 + TextWidth(FamilyName(family), {.font = Font::kSmall}); }

}  // namespace

std::vector<int> OrderBy(int rows, TableOptions::Sort sort, const std::function<double(int row)>& key) {
  return Ordered(rows, sort.descending, key);
}

std::vector<int> OrderBy(int rows, TableOptions::Sort sort, const std::function<std::string_view(int row)>& key) {
  return Ordered(rows, sort.descending, key);
}

void ShowNoSamples(State& state, Icon icon, std::string_view verb, analysis::Run::Track track) {
  const analysis::Run& run = state.run();
  if (const std::vector<int64_t> steps = run.StepsOf(track); !steps.empty() && steps[0] > state.cursor()) {
    return EmptyState(icon, absl::StrCat("The first step to be ", verb, " is ", FormatCount(steps[0])),
                      "Press ] to go forward, or End to go to the last step.");
  }
  EmptyState(icon, absl::StrCat("No step was ", verb),
             run.connected() ? "The run's next step will be. If it is paused, press . to run one."
                             : "Attach to a live run, or open a recording from nnc train --record FILE.");
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatShare(double share) { return absl::StrFormat("%.1f%%", 100 * share); }

std::string FormatExact(Number number) {
  if (!IsFloat(number.dtype())) return ToString(number);
  const double value = number.AsDouble();
  if (!std::isfinite(value)) return FormatNumber(value);
  char text[32];
  const std::to_chars_result end = number.dtype() == kFloat64
                                       ? std::to_chars(text, std::end(text), value)
                                       : std::to_chars(text, std::end(text), static_cast<float>(value));
  return {text, end.ptr};
}

std::string TitleOf(const Index& index, Item item) {
  if (item == Item::Group(0)) return "the whole step";
  if (item.kind == Item::Kind::kKernel) return absl::StrCat(index.path(item), ": ", index.Label(item));
  if (item.kind == Item::Kind::kValue && index.graph().values[item.id].kind == record::Value::Kind::kConstant) {
    return absl::StrCat("the number ", index.Label(item));
  }
  return index.path(item);
}

Theme::Family Palette::Of(const std::shared_ptr<const Index>& index, Item item) {
  const record::Graph& graph = index->graph();
  if (index != index_) {
    index_ = index;
    families_.clear();
    for (const record::OpType& type : graph.types) families_.push_back(static_cast<int>(record::FamilyOf(type.name)));
  }
  int family = record::kFamilyCount;
  if (item.kind == Item::Kind::kKernel) {
    for (const int op : index->plan()->kernels[item.id].ops) family = std::min(family, families_[graph.ops[op].type]);
  } else if (const int op = item ? index->OpOf(item) : kNone; op != kNone) {
    family = families_[graph.ops[op].type];
  }
  const Theme& theme = CurrentTheme();
  return family < record::kFamilyCount ? theme.families[family] : Theme::Family{theme.raised, theme.edge};
}

void FamilyLegend() {
  for (int family = 0; family < record::kFamilyCount; ++family) {
    if (family > 0) SameLineIfFits(SwatchWidth(family));
    Swatch(CurrentTheme().families[family].line, FamilyName(family));
  }
}

float FamilyLegendHeight() {
  const ImVec2 spacing = ImGui::GetStyle().ItemSpacing;
  const float room = ImGui::GetContentRegionAvail().x;
  int rows = 0;
  float used = room;
  for (int family = 0; family < record::kFamilyCount; ++family) {
    used += spacing.x + SwatchWidth(family);
    if (used <= room) continue;
    used = SwatchWidth(family);
    ++rows;
  }
  return rows * (kLineHeight + spacing.y);
}

std::vector<std::string> WrapCode(std::string_view code, int columns) {
  constexpr std::string_view kContinued = "    ";
  std::vector<std::string> rows;
  for (const std::string_view line : absl::StrSplit(code, '\n')) {
    rows.emplace_back();
    int used = 0;
    for (const char byte : Printable(line)) {
      const bool starts_character = (byte & 0xC0) != 0x80;
      if (starts_character && used++ == columns) {
        // A word that is not too long moves to the next row whole.
        std::string& full = rows.back();
        const size_t space = full.rfind(' ');
        const size_t kept = byte != ' ' && space != full.npos && space > full.size() / 2 ? space : full.size();
        std::string next = absl::StrCat(kContinued, full.substr(std::min(kept + 1, full.size())));
        full.resize(kept);
        used = next.size() + 1;
        rows.push_back(std::move(next));
      }
      rows.back() += byte;
    }
  }
  return rows;
}

int CodeColumns(float width) {
  return std::max(16, static_cast<int>(width * 10 / TextWidth("0123456789", {.font = Font::kSmallMono})));
}

void SourceView::Draw(State& state, const Index& index, int op, int lines_around) {
  const record::Op& written = index.graph().ops[op];
  if (written.file == kNone) return;
  const std::string place = index.SourceLine(op);
  if (std::string key = absl::StrCat(state.run_version(), " ", lines_around, " ", place); key != key_) {
    key_ = std::move(key);
    excerpt_ = state.source_root().Read(index.graph().files[written.file], written.line, lines_around);
  }

  if (written.backward) {
    Text("Gradient of", Secondary());
    ImGui::SameLine(0, kGrid / 2);
  }
  if (Link(place, {.keep_end = true})) {
    if (const Item here = Translate(index, Item::Op(op), state.index())) state.Edit(here.id);
  }
  Tooltip("Open in the editor", "O");
  if (excerpt_.lines.empty()) return Paragraph(excerpt_.error, Secondary(Font::kSmall));
  if (excerpt_.was_edited_since(state.run().info().started)) {
    Paragraph("The file is newer than the run, so its lines may have moved.", {Font::kSmall, CurrentTheme().warning});
  }

  size_t indent = std::string::npos;
  for (const std::string& line : excerpt_.lines) indent = std::min(indent, line.find_first_not_of(' '));
  const Theme& theme = CurrentTheme();
  const float width = ImGui::GetContentRegionAvail().x;
  const float gutter = TextWidth(absl::StrCat(written.line + int64_t{lines_around}), {.font = Font::kSmallMono}) + 12;
  const float code_width = width - gutter - kGrid / 2;

  // The op's own line wraps, and those around it are cut.
  struct Row {
    std::string number;
    std::string code;
    bool is_own;
  };
  std::vector<Row> rows;
  int64_t number = excerpt_.first_line;
  for (const std::string& line : excerpt_.lines) {
    const std::string code = line.substr(std::min(indent, line.size()));
    const bool is_own = number == written.line;
    const std::vector<std::string> parts = is_own ? WrapCode(code, CodeColumns(code_width)) : std::vector{code};
    for (size_t i = 0; i < parts.size() && i < 4; ++i) {
      rows.push_back({i == 0 ? absl::StrCat(number) : "", parts[i], is_own});
    }
    ++number;
  }

  ImDrawList* list = ImGui::GetWindowDrawList();
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const float height = rows.size() * kLineHeight + kGrid;
  list->AddRectFilled(corner, {corner.x + width, corner.y + height}, theme.canvas, kCorner);
  float y = corner.y + kGrid / 2;
  for (const Row& row : rows) {
    if (row.is_own) list->AddRectFilled({corner.x, y}, {corner.x + width, y + kLineHeight}, theme.selected);
    TextStyle style = {.font = Font::kSmallMono, .color = row.is_own ? theme.text : theme.secondary};
    DrawText(list, {corner.x + gutter, y + 1}, row.code, style, code_width);
    style.align = TextStyle::Align::kRight;
    style.color = theme.secondary;
    DrawText(list, {corner.x, y + 1}, row.number, style, gutter - kGrid);
    y += kLineHeight;
  }
  ImGui::Dummy({width, height});
}

}  // namespace nnc::viewer::panels
