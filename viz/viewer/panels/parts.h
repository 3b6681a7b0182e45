// Pieces that several panels draw.

#ifndef VIZ_VIEWER_PANELS_PARTS_H_
#define VIZ_VIEWER_PANELS_PARTS_H_

#include <imgui.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/source.h"
#include "viz/viewer/state.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer::panels {

// A part of a panel that scrolls by itself, for as long as this lives. A size of 0 is all that is left.
class Region {
 public:
  explicit Region(const char* id, ImVec2 size = {});
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();
};

// Fills the rest of the panel with two regions: side by side, or in a high panel one above the other. The first gets
// that share of the width or the height.
void Split(ImVec2 share, const std::function<void()>& first, const std::function<void()>& second);

// Ends a toolbar's row with a note at its right.
void NoteAtRight(std::string_view note);
// A name and a number that stay together on a toolbar's row.
void Figure(std::string_view name, std::string_view number, std::string_view help);
// Follows the pointer, for what is drawn without being an item.
void Preview(std::string_view title, const std::vector<std::string>& lines = {});

// For paths, which are cut at the front, and stand out if they belong to the selection.
TextStyle PathStyle(bool lit = false);
// The row that was clicked or entered, or -1: for rows that lead elsewhere, among which the arrows only move.
int FollowedRow(const TableEvent& event);
// A cell with a second text behind the first, where there is room.
void CellWithNote(std::string_view text, const TextStyle& style, std::string_view note);
// The rows in the order of their keys, with NaN last. Those with equal keys keep their order.
std::vector<int> OrderBy(int rows, TableOptions::Sort sort, const std::function<double(int row)>& key);
std::vector<int> OrderBy(int rows, TableOptions::Sort sort, const std::function<std::string_view(int row)>& key);
// Fills the panel: no step up to the cursor was `verb`, and what to do about it.
void ShowNoSamples(State& state, Icon icon, std::string_view verb, analysis::Run::Track track);

// "1 op", "1,204 ops".
std::string Counted(int64_t count, std::string_view noun);
// "12.5%".
std::string FormatShare(double share);
// The fewest digits that tell it from every other number of its dtype.
std::string FormatExact(Number number);
// The path, but for the root, which has none, and for kernels and numbers, whose paths say little.
std::string TitleOf(const analysis::Index& index, Item item);

// The colours of items, by the family of their op. A kernel goes by its weightiest op.
class Palette {
 public:
  Theme::Family Of(const std::shared_ptr<const analysis::Index>& index, Item item);

 private:
  std::shared_ptr<const analysis::Index> index_;
  std::vector<int> families_;  // Of the types of op.
};

// What those colours mean, in as many rows as it takes.
void FamilyLegend();
float FamilyLegendHeight();

// Printable rows of at most this many characters.
std::vector<std::string> WrapCode(std::string_view code, int columns);
// How many characters of code fit in that width.
int CodeColumns(float width);

// An op's line as a link to the editor, above the code around it.
class SourceView {
 public:
  void Draw(State& state, const analysis::Index& index, int op, int lines_around);

 private:
  std::string key_;
  analysis::Excerpt excerpt_;
};

}  // namespace nnc::viewer::panels

#endif  // VIZ_VIEWER_PANELS_PARTS_H_
