// The controls and displays that make all panels look alike. Each is an ImGui item, so ImGui::SameLine, PushID and
// IsItemHovered work on them. A control's id comes from its text or icon: within a loop, push one of your own.
//
//   Segmented({"Kernel", "Scope", "Line"}, &group_by_);
//   ImGui::SameLine();
//   Provenance(timeline.step);

#ifndef VIZ_VIEWER_WIDGETS_H_
#define VIZ_VIEWER_WIDGETS_H_

#include <imgui.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "viz/viewer/icons.h"
#include "viz/viewer/text.h"
#include "viz/viewer/theme.h"

namespace nnc::viewer {

// A line across or down, one pixel of the screen thick at 100 and 150%.
void DrawHairline(ImDrawList* list, ImVec2 from, ImVec2 to, Color color = 0);

// Controls are kRowHeight high, and return true when the user has used them.

struct ButtonStyle {
  Icon icon = Icon::kNone;
  bool on = false;    // A toggle that is switched on.
  bool flat = false;  // No frame until the pointer is over it.
  bool enabled = true;
};
// With an icon, the text may be empty. For a button that runs a command, see Commands::Button.
bool Button(std::string_view text, const ButtonStyle& style = {});
float ButtonWidth(std::string_view text, const ButtonStyle& style = {});
bool Toggle(std::string_view text, bool* on);
bool Segmented(const std::vector<std::string_view>& choices, int* chosen);
// Shows the chosen one and opens a list of all: for choices that would not fit side by side.
bool Dropdown(const char* id, const std::vector<std::string_view>& choices, int* chosen, float width = 0);
// "‹ 3 ›", from `low` to `high`, both included. The number can be dragged, or clicked and typed.
bool Stepper(const char* id, int64_t* value, int64_t low, int64_t high);
// True on Enter. A width of 0 takes the rest of the row.
bool TextField(const char* id, std::string* text, const char* hint, float width = 0);

// Stays on the row if `width` more fits there, so that a toolbar wraps in a narrow panel.
void SameLineIfFits(float width);
// Stays on the row and moves to where `width` just fits at its right end; if it does not fit, starts a new row.
void SameLineAtRight(float width);

enum class Tone : uint8_t { kPlain, kAccent, kWarning, kFailure };
Color ColorOf(Tone tone);
// A small label in a pill. Warnings and failures get their icon, so that colour is not the only signal.
void Chip(std::string_view text, Tone tone = Tone::kPlain);
float ChipWidth(std::string_view text, Tone tone = Tone::kPlain);
// A square of colour and its meaning, for legends.
void Swatch(Color color, std::string_view meaning);
// A key, as on a keyboard: "Ctrl+K".
void KeyCap(std::string_view keys);
float KeyCapWidth(std::string_view keys);

// Opens a section, with a `note` at the right such as ProvenanceText's.
void Heading(std::string_view title, std::string_view note = {});
// A row with the name at the left and the value at the right.
void Property(std::string_view name, std::string_view value, const TextStyle& style = Numeric());
// A paragraph in a tinted box.
void Banner(std::string_view text, Tone tone);
// Fills the rest of the panel with what is missing and what to do next.
void EmptyState(Icon icon, std::string_view what, std::string_view what_next);

// "step 1,204 · sampled", or "step 1,204 · recomputed". Every number needs one near it.
std::string ProvenanceText(int64_t step, bool recomputed = false);
void Provenance(int64_t step, bool recomputed = false);

// "1,204".
std::string FormatCount(int64_t count);
// Four significant digits: "0.1235", "1.235e-07", "NaN", "-Inf".
std::string FormatNumber(double number);

// A bar that is `share` (0 to 1) full. A width of 0 takes the rest of the row or cell.
void Meter(double share, Color color, float width = 0);

struct SparklineStyle {
  Color color = 0;  // 0 is the accent.
  bool logarithmic = false;
  // The range of x, by default that of the points, and an x to mark, such as the step cursor.
  double first = 0;
  double last = -1;
  double cursor = -1;
};
// `xs` ascend. The line breaks where they leave a gap of many times their usual distance, and a value that is not
// finite gets a red mark. A size of 0 is the rest of the row, or kLineHeight.
void Sparkline(std::span<const double> xs, std::span<const double> ys, ImVec2 size = {},
               const SparklineStyle& style = {});

// The map as a bar, between what its two ends stand for.
void ColorLegend(ColorMap map, std::string_view low, std::string_view high, float width = 0);

// ImPlot::BeginPlot in the viewer's style: no title, legend, menus or frame, and small monospace ticks. If it returns
// true, call EndPlot. ImPlot reads "##" in its labels, so give it only text of our own.
bool BeginPlot(const char* id, ImVec2 size = {-1, -1}, int more_flags = 0);
void EndPlot();

struct Column {
  std::string_view title;
  float width = 0;  // Columns of width 0 share what the others leave.
  bool numeric = false;
  std::string_view help;
};

struct TableOptions {
  struct Sort {
    int column = 0;
    bool descending = true;
  };

  int rows = 0;
  // Highlighted, and scrolled into view when it changes.
  int selected = -1;
  // 0 is the rest of the panel, and -1 is as high as the rows are.
  float height = 0;
  bool header = true;
  // Set by a click on a column's title. The caller sorts.
  Sort* sort = nullptr;
  // While its panel has the focus, Up and Down choose rows. Of several tables, the last clicked gets them.
  bool keyboard = true;
};

struct TableEvent {
  int chosen = -1;  // By a click or a key.
  int hovered = -1;
  int opened = -1;  // By a double click or Enter.
  bool sorted = false;
};

// Calls `draw_row` only for the rows in sight. That calls Cell, or NextCell and then any items, once for each column.
TableEvent Table(const char* id, const std::vector<Column>& columns, const TableOptions& options,
                 const std::function<void(int row)>& draw_row);
void NextCell();
// In a numeric column, monospace and aligned right.
void Cell(std::string_view text, TextStyle style = {});

// Says that the user pans this area, so that text may run over its edges without being a flaw. For this frame only.
void MarkPannable(ImVec2 min, ImVec2 max);
// The corners of those areas.
std::span<const ImVec4> PannableAreas();

// How the window tells the tables of the panel that it is about to draw of the keys, and learns if any listens.
struct RowKeys {
  int move = 0;  // Rows.
  int sort = 0;  // 1 sorts by the next column and -1 reverses.
  bool open = false;
  bool pass_on = false;  // To the panel's next table.
  ImGuiID listener = 0;
  bool heard = false;
};
void SendRowKeys(RowKeys* keys);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_WIDGETS_H_
