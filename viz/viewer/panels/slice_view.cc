#include "viz/viewer/panels/slice_view.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

constexpr float kNumberHeight = 20;
constexpr int kMaxCells = 192;
constexpr TextStyle kIndexStyle = {.font = Font::kSmallMono, .align = TextStyle::Align::kRight};

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A mask's infinities are no failure, so they are not red.
Color ColorOfNotFinite(double number) { return std::isnan(number) ? CurrentTheme().failure : CurrentTheme().edge; }

// A cross for NaN, and the sign of an infinity.
void DrawMark(ImDrawList* list, ImVec2 center, ImVec2 cell, double number) {
  const float half = std::min(std::min(cell.x, cell.y) / 2 - 1.5f, 4.0f);
  const auto [x, y] = center;
  if (half < 1.5f) {
    // A single NaN must not get lost among thousands of cells.
    if (std::isnan(number)) list->AddRectFilled({x - 2, y - 2}, {x + 2, y + 2}, ColorOfNotFinite(number));
    return;
  }
  const Color ink = TextOn(ColorOfNotFinite(number));
  const float slant = std::isnan(number) ? half : 0;
  list->AddLine({x - half, y - slant}, {x + half, y + slant}, ink);
  if (!(number < 0)) list->AddLine({x + slant, y - half}, {x - slant, y + half}, ink);
}

float GutterOf(int64_t rows) { return TextWidth(absl::StrCat(rows - 1), kIndexStyle) + 12; }

}  // namespace

void SliceView::Zoom(double factor, ImVec2 about) {
  if (shows_numbers()) return;
  const int64_t rows = SizeAlong(shape_, part_.row_axis);
  const int64_t columns = SizeAlong(shape_, part_.column_axis);
  const double widest = std::min(std::max(rows, columns), kMaxSpan);
  span_ = std::min(std::max(std::min(span_, widest) / factor, 2.0), widest);
  top_ += about.y * (part_.rows - std::min<double>(std::round(span_), rows));
  left_ += about.x * (part_.columns - std::min<double>(std::round(span_), columns));
}

void SliceView::Pan(int right, int down) {
  left_ += right * DivideUp(part_.columns, 2);
  top_ += down * DivideUp(part_.rows, 2);
}

void SliceView::Fit() {
  top_ = left_ = 0;
  span_ = kMaxSpan;
}

void SliceView::Step(int direction) { StepSlice(part_, shape_, direction); }

void SliceView::NextAxis(bool of_rows) {
  if (!shape_.empty()) SetAxis(of_rows, ((of_rows ? part_.row_axis : part_.column_axis) + 1) % shape_.size());
}

void SliceView::SetAxis(bool of_rows, int axis) {
  int& chosen = of_rows ? part_.row_axis : part_.column_axis;
  int& other = of_rows ? part_.column_axis : part_.row_axis;
  if (axis == other) other = chosen;
  chosen = axis;
  Fit();
}

std::string SliceView::NumbersInSight() const {
  std::string text;
  for (int64_t row = top(); patch_ && row < top() + part_.rows; ++row) {
    for (int64_t column = left(); column < left() + part_.columns; ++column) {
      if (patch_->Has(row, column)) text += FormatExact(patch_->At(row, column));
      text += column + 1 < left() + part_.columns ? '\t' : '\n';
    }
  }
  return text;
}

// A value of the same shape keeps the slice, so that it can be compared with its gradient or its neighbour.
void SliceView::Show(int value) {
  const std::string& path = state_.index().path(Item::Value(value));
  const Dims& shape = state_.index().graph().values[value].layout.shape;
  const bool is_another = path != path_ || run_version_ != state_.run_version();
  if (shape.size() != shape_.size() || (is_another && shape != shape_)) {
    part_ = FirstSlice(shape);
    Fit();
  }
  path_ = path;
  shape_ = shape;
  run_version_ = state_.run_version();
  if (!is_another) return;
  number_width_ = 0;
  if (state_.run().connected()) return;
  if (const auto recorded = state_.run().ElementsAt(path_, state_.cursor())) Adopt(recorded->window);
}

void SliceView::Adopt(const record::Window& recorded) {
  if (recorded.first.size() != shape_.size()) return;
  part_ = recorded;
  if (recorded.planes == 3) mode = kImage;
  in_color = recorded.planes == 3;
  top_ = recorded.row_axis == kNone ? 0 : recorded.first[recorded.row_axis];
  left_ = recorded.column_axis == kNone ? 0 : recorded.first[recorded.column_axis];
  span_ = std::min(std::max(recorded.rows, recorded.columns), kMaxSpan);
}

void SliceView::DrawControls() {
  if (ElementCount(shape_) == 1) return;
  Segmented(kModes, &mode);
  const int color_axis = mode == kImage ? ColorAxisOf(part_, shape_) : kNone;
  if (color_axis != kNone) {
    SameLineIfFits(ButtonWidth("RGB"));
    Toggle("RGB", &in_color);
    Tooltip(absl::StrCat("Axis ", color_axis, " gives red, green and blue"), "B");
  }
  if (shape_.size() < 3) return;

  std::vector<std::string> names;
  for (int axis = 0; axis < shape_.size(); ++axis) names.push_back(absl::StrCat("axis ", axis));
  constexpr float kChoiceWidth = 76;
  for (const bool of_rows : {true, false}) {
    int axis = of_rows ? part_.row_axis : part_.column_axis;
    if (axis == kNone) continue;
    const char* name = of_rows ? "Rows" : "Columns";
    if (!of_rows) SameLineIfFits(TextWidth(name) + kChoiceWidth + kGrid);
    ImGui::AlignTextToFramePadding();
    Text(name, Secondary());
    ImGui::SameLine();
    if (Dropdown(name, {names.begin(), names.end()}, &axis, kChoiceWidth)) SetAxis(of_rows, axis);
  }
  bool first = true;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    if (axis == part_.row_axis || axis == part_.column_axis || (in_color && axis == color_axis)) continue;
    if (shape_[axis] == 1) continue;
    if (!std::exchange(first, false)) SameLineIfFits(128);
    ImGui::AlignTextToFramePadding();
    Text(absl::StrCat("Axis ", axis), Secondary());
    ImGui::SameLine();
    Stepper(names[axis].c_str(), &part_.first[axis], 0, shape_[axis] - 1);
  }
}

// Settles which part is in sight, and returns the size of its picture.
ImVec2 SliceView::Arrange(float max_height) {
  const int64_t rows = SizeAlong(shape_, part_.row_axis);
  const int64_t columns = SizeAlong(shape_, part_.column_axis);
  ImVec2 size = {std::max(ImGui::GetContentRegionAvail().x, 64.0f), max_height};
  if (shows_numbers()) {
    number_width_ = std::max(number_width_, GutterOf(std::max<int64_t>(columns, 1000)));
    part_.rows = std::clamp<int64_t>(size.y / kNumberHeight - 1, 1, std::min(rows, kMaxSpan));
    part_.columns = std::clamp<int64_t>((size.x - GutterOf(rows)) / number_width_, 1, std::min(columns, kMaxSpan));
    size.y = (part_.rows + 1) * kNumberHeight + kGrid / 2;
  } else {
    part_.rows = std::min<int64_t>(std::llround(span_), rows);
    part_.columns = std::min<int64_t>(std::llround(span_), columns);
    // The height goes by the whole slice, so that it stays the same while zooming.
    const float natural = size.x * std::min(rows, kMaxSpan) / std::min(columns, kMaxSpan);
    size.y = std::floor(std::min({std::max(natural, 96.0f), rows * 64.0f, max_height}));
  }
  top_ = std::clamp<double>(top_, 0, rows - part_.rows);
  left_ = std::clamp<double>(left_, 0, columns - part_.columns);

  part_.plane_axis = mode == kImage && in_color ? ColorAxisOf(part_, shape_) : kNone;
  part_.planes = part_.plane_axis == kNone ? 1 : 3;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    int64_t& first = part_.first[axis];
    first = axis == part_.plane_axis ? 0 : std::min(first, shape_[axis] - 1);
    if (axis == part_.row_axis) first = top();
    if (axis == part_.column_axis) first = left();
  }
  return size;
}

void SliceView::FindPatch() {
  const analysis::Run& run = state_.run();
  const record::Window wanted = WindowAround(part_, shape_);
  std::optional<Patch> found;
  for (const record::Window* window : {&wanted, static_cast<const record::Window*>(nullptr)}) {
    const auto elements = found ? nullptr : run.ElementsAt(path_, state_.cursor(), window);
    const auto index = elements ? run.IndexOf(elements->program) : nullptr;
    if (index) found = Patch::Of(elements, index->graph().values[elements->value].dtype, part_);
  }
  if (!found || !patch_ || found->elements() != patch_->elements() || part_ != painted_) ++patch_version_;
  painted_ = part_;
  patch_ = std::move(found);
}

void SliceView::Draw(int value, float height) {
  Show(value);
  if (ElementCount(shape_) == 0) return Hide();
  // The heading says which step the elements are from, so they are looked for both before and after the controls.
  Arrange(height);
  FindPatch();
  const record::Elements* elements = patch_ ? patch_->elements().get() : nullptr;
  Heading("Elements", elements ? ProvenanceText(elements->step, elements->origin == record::Origin::kRecomputed) : "");
  if (!state_.run().connected() && !state_.run().ElementsAt(path_, state_.cursor())) {
    return Paragraph("None were kept up to this step. Slices come from a run that is still going.", Secondary());
  }
  DrawControls();
  const ImVec2 size = Arrange(height);
  FindPatch();

  const ImVec2 corner = ImGui::GetCursorScreenPos();
  if (ImGui::IsRectVisible(size)) state_.Want(value, WindowAround(part_, shape_));
  ImGui::GetWindowDrawList()->AddRectFilled(corner, {corner.x + size.x, corner.y + size.y}, CurrentTheme().canvas,
                                            kCorner);
  if (!patch_) return DrawLack(corner, size);
  shows_numbers() ? DrawNumbers(corner, size) : DrawPicture(corner, size);

  const int64_t rows = SizeAlong(shape_, painted_.row_axis);
  const int64_t columns = SizeAlong(shape_, painted_.column_axis);
  const auto stretch = [&](std::string_view name, int axis, int64_t count, int64_t all) {
    if (count == all) return;
    const int64_t first = painted_.first[axis];
    Text(absl::StrCat(name, " ", first, " to ", first + count - 1, " of ", FormatCount(all)), Secondary(Font::kSmall));
  };
  stretch("Rows", painted_.row_axis, painted_.rows, rows);
  stretch("Columns", painted_.column_axis, painted_.columns, columns);
}

void SliceView::DrawLack(ImVec2 corner, ImVec2 size) {
  const bool coming = state_.run().connected() && state_.following();
  DrawText(ImGui::GetWindowDrawList(), {corner.x, corner.y + (size.y - kLineHeight) / 2},
           coming ? "Waiting for the next step" : "This slice was not sampled",
           {.color = CurrentTheme().secondary, .align = TextStyle::Align::kCenter}, size.x);
  // Keeps a drag going that has left the last window behind.
  ImGui::InvisibleButton("picture", size);
  Steer(corner,
        shows_numbers() ? ImVec2(number_width_, kNumberHeight) : ImVec2(size.x / part_.columns, size.y / part_.rows));
  const auto recorded = coming ? nullptr : state_.run().ElementsAt(path_, state_.cursor());
  if (recorded && Button("Show the sampled slice")) Adopt(recorded->window);
}

// For the last item, whose first element lies at `corner`.
void SliceView::Steer(ImVec2 corner, ImVec2 cell) {
  const ImGuiIO& io = ImGui::GetIO();
  if (ImGui::IsItemActive()) {
    left_ -= io.MouseDelta.x / cell.x;
    top_ -= io.MouseDelta.y / cell.y;
  }
  if (!ImGui::IsItemHovered()) return;
  ImGui::SetItemKeyOwner(ImGuiKey_MouseWheelY);
  if (ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left)) Fit();
  const double column = (io.MousePos.x - corner.x) / cell.x;
  const double row = (io.MousePos.y - corner.y) / cell.y;
  if (row >= 0 && column >= 0 && row < part_.rows && column < part_.columns) {
    PreviewAt(painted_.row_axis == kNone ? 0 : painted_.first[painted_.row_axis] + static_cast<int64_t>(row),
              painted_.column_axis == kNone ? 0 : painted_.first[painted_.column_axis] + static_cast<int64_t>(column));
  }
  if (io.MouseWheel == 0) return;
  const int64_t rows = SizeAlong(shape_, part_.row_axis);
  const int64_t widest = std::min(std::max(rows, SizeAlong(shape_, part_.column_axis)), kMaxSpan);
  if (io.MouseWheel < 0 && (shows_numbers() ? top() + part_.rows >= rows : span_ >= widest)) {
    // With nothing more to show, the wheel scrolls on to what lies below.
    ImGui::SetScrollY(ImGui::GetScrollY() - io.MouseWheel * 3 * kRowHeight);
  } else if (shows_numbers()) {
    top_ -= 3 * io.MouseWheel;
  } else {
    Zoom(std::pow(1.25, io.MouseWheel), ImVec2(column / part_.columns, row / part_.rows));
  }
}

void SliceView::PreviewAt(int64_t row, int64_t column) const {
  if (!patch_ || !patch_->Has(row, column)) return;
  Dims index = part_.first;
  if (part_.row_axis != kNone) index[part_.row_axis] = row;
  if (part_.column_axis != kNone) index[part_.column_axis] = column;
  std::vector<std::string> lines;
  for (int plane = 0; plane < part_.planes; ++plane) {
    if (part_.plane_axis != kNone) index[part_.plane_axis] = plane;
    lines.push_back(absl::StrCat(ToString(index), " = ", FormatExact(patch_->At(row, column, plane))));
  }
  Preview(lines[0], {lines.begin() + 1, lines.end()});
}

SliceView::Picture SliceView::Paint(int64_t cell_rows, int64_t cell_columns) const {
  Picture picture = {.rows = static_cast<int>(DivideUp(part_.rows, cell_rows)),
                     .columns = static_cast<int>(DivideUp(part_.columns, cell_columns))};
  const int cells = picture.rows * picture.columns;
  const int planes = part_.planes;
  // A heat map keeps the largest of a cell's elements, and an image their mean. NaN outranks all, then infinity.
  std::vector<double> numbers(cells * planes);
  std::vector<double> worst(cells);
  std::vector<int> counts(cells);
  double low = std::numeric_limits<double>::max();
  double high = -low;
  for (int64_t row = 0; row < part_.rows; ++row) {
    for (int64_t column = 0; column < part_.columns; ++column) {
      if (!patch_->Has(top() + row, left() + column)) continue;
      const int cell = row / cell_rows * picture.columns + column / cell_columns;
      ++counts[cell];
      for (int plane = 0; plane < planes; ++plane) {
        const double element = patch_->At(top() + row, left() + column, plane).AsDouble();
        if (!std::isfinite(element)) {
          if (!std::isnan(worst[cell])) worst[cell] = element;
          continue;
        }
        low = std::min(low, element);
        high = std::max(high, element);
        double& number = numbers[cell * planes + plane];
        if (mode == kImage) number += (element - number) / counts[cell];
        if (mode != kImage && std::abs(element) > std::abs(number)) number = element;
      }
    }
  }

  if (low > high) low = high = 0;
  if (mode == kHeatMap && (scale == kDiverging || (scale == kAutomatic && low < 0 && high > 0))) {
    picture.map = ColorMap::kDiverging;
    high = std::max(-low, high);
    low = -high;
  }
  picture.low = low;
  picture.high = high;
  picture.colors.resize(cells);
  for (int cell = 0; cell < cells; ++cell) {
    const auto level = [&](int plane) {
      return low == high
                 ? 0.5f
                 : static_cast<float>((numbers[cell * planes + plane % planes] / 2 - low / 2) / (high / 2 - low / 2));
    };
    if (worst[cell] != 0) {
      picture.not_finite.push_back({cell, worst[cell]});
      picture.colors[cell] = ColorOfNotFinite(worst[cell]);
    } else if (counts[cell] > 0) {
      picture.colors[cell] = mode == kImage ? ImGui::ColorConvertFloat4ToU32({level(0), level(1), level(2), 1})
                                            : MapColor(picture.map, level(0));
    }
  }
  return picture;
}

void SliceView::DrawPicture(ImVec2 corner, ImVec2 size) {
  ImVec2 element = {size.x / part_.columns, size.y / part_.rows};
  if (mode == kImage) {
    element.x = element.y = std::min(element.x, element.y);
    corner = {std::floor(corner.x + (size.x - element.x * part_.columns) / 2),
              std::floor(corner.y + (size.y - element.y * part_.rows) / 2)};
  }
  const int64_t cell_rows = std::max<int64_t>(std::ceil(1.5f / element.y), DivideUp(part_.rows, kMaxCells));
  const int64_t cell_columns = std::max<int64_t>(std::ceil(1.5f / element.x), DivideUp(part_.columns, kMaxCells));
  const Picture& picture = picture_.Get({patch_version_, cell_rows, cell_columns, mode, scale, CurrentTheme().is_dark},
                                        [&] { return Paint(cell_rows, cell_columns); });

  ImDrawList* list = ImGui::GetWindowDrawList();
  const ImVec2 cell = {element.x * part_.columns / picture.columns, element.y * part_.rows / picture.rows};
  if (ImGui::IsRectVisible(size)) {
    const auto at = [&](float row, float column) {
      return ImVec2(corner.x + column * cell.x, corner.y + row * cell.y);
    };
    for (int row = 0; row < picture.rows; ++row) {
      for (int column = 0; column < picture.columns; ++column) {
        list->AddRectFilled(at(row, column), at(row + 1, column + 1), picture.colors[row * picture.columns + column]);
      }
    }
    for (const Picture::Mark& mark : picture.not_finite) {
      const auto [row, column] = std::div(mark.cell, picture.columns);
      DrawMark(list, at(row + 0.5f, column + 0.5f), cell, mark.number);
    }
  }
  ImGui::InvisibleButton("picture", size);
  Steer(corner, element);

  if (mode == kHeatMap) {
    ColorLegend(picture.map, FormatNumber(picture.low), FormatNumber(picture.high));
  } else {
    Text(absl::StrCat("Black is ", FormatNumber(picture.low), " and white ", FormatNumber(picture.high)),
         Secondary(Font::kSmall));
  }
  const auto is_nan = [](const Picture::Mark& mark) { return std::isnan(mark.number); };
  const bool nans = std::ranges::any_of(picture.not_finite, is_nan);
  if (nans) Swatch(CurrentTheme().failure, "× NaN");
  if (!std::ranges::all_of(picture.not_finite, is_nan)) {
    if (nans) ImGui::SameLine();
    Swatch(CurrentTheme().edge, "± Inf");
  }
  if (cell_rows * cell_columns > 1) {
    Text(absl::StrCat("A cell is the ", mode == kImage ? "mean" : "largest", " of ", cell_rows, " × ", cell_columns,
                      " elements"),
         Secondary(Font::kSmall));
  }
}

void SliceView::DrawNumbers(ImVec2 corner, ImVec2 size) {
  const Theme& theme = CurrentTheme();
  ImDrawList* list = ImGui::GetWindowDrawList();
  const float gutter = GutterOf(SizeAlong(shape_, part_.row_axis));
  const float width = (size.x - gutter - kGrid) / part_.columns;
  const auto write = [&](int64_t row, int64_t column, std::string_view text, Color color) {
    TextStyle style = kIndexStyle;
    style.color = color;
    DrawText(list,
             {column < 0 ? corner.x : corner.x + gutter + column * width, corner.y + (row + 1) * kNumberHeight + 4},
             text, style, column < 0 ? gutter - kGrid / 2 : width);
  };
  list->AddRectFilled({corner.x, corner.y + kNumberHeight}, {corner.x + size.x, corner.y + kNumberHeight + 1},
                      theme.border);
  for (int64_t column = 0; column < part_.columns; ++column)
    write(-1, column, absl::StrCat(left() + column), theme.secondary);
  for (int64_t row = 0; row < part_.rows; ++row) {
    write(row, -1, absl::StrCat(top() + row), theme.secondary);
    for (int64_t column = 0; column < part_.columns; ++column) {
      if (!patch_->Has(top() + row, left() + column)) continue;
      const Number number = patch_->At(top() + row, left() + column);
      const std::string text = FormatExact(number);
      // Columns only widen, from the next frame on, so that they keep still as the numbers change.
      number_width_ = std::max(number_width_, TextWidth(text, kIndexStyle) + 12);
      write(row, column, text, std::isnan(number.AsDouble()) ? theme.failure : theme.text);
    }
  }
  ImGui::InvisibleButton("picture", size);
  Steer({corner.x + gutter, corner.y + kNumberHeight}, {width, kNumberHeight});
}

}  // namespace nnc::viewer::panels
