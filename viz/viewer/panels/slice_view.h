// The Inspector's picture of a value: any 2-D slice of it as a heat map, an image or exact numbers.

#ifndef VIZ_VIEWER_PANELS_SLICE_VIEW_H_
#define VIZ_VIEWER_PANELS_SLICE_VIEW_H_

#include <imgui.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/slice.h"

namespace nnc::viewer::panels {

class SliceView {
 public:
  enum Mode : uint8_t { kHeatMap, kImage, kNumbers };
  enum Scale : uint8_t { kAutomatic, kViridis, kDiverging };
  static inline const std::vector<std::string_view> kModes = {"Heat map", "Image", "Numbers"};
  static inline const std::vector<std::string_view> kScales = {"automatic", "viridis", "diverging"};

  explicit SliceView(State& state) : state_(state) {}

  // The picture is at most `height` high. A live run is asked for elements only while it is in sight.
  void Draw(int value, float height);
  // In place of Draw, when there is no value to show.
  void Hide() { patch_.reset(); }

  void Zoom(double factor, ImVec2 about = {0.5f, 0.5f});
  void Pan(int right, int down);
  void Fit();
  void Step(int direction);
  // Takes the next axis for the rows, or else for the columns.
  void NextAxis(bool of_rows);
  // The rows in sight, with tabs between their numbers.
  std::string NumbersInSight() const;

  int mode = kHeatMap;
  int scale = kAutomatic;
  bool in_color = true;

 private:
  // At most one cell for every few points of the screen, so that a cell may stand for many elements.
  struct Picture {
    struct Mark {
      int cell;
      double number;
    };

    int rows = 0;
    int columns = 0;
    std::vector<Color> colors;  // 0 where the record has nothing.
    std::vector<Mark> not_finite;
    double low = 0;
    double high = 0;
    ColorMap map = ColorMap::kViridis;
  };

  void Show(int value);
  void Adopt(const record::Window& recorded);
  void SetAxis(bool of_rows, int axis);
  void DrawControls();
  ImVec2 Arrange(float max_height);
  void FindPatch();
  void Steer(ImVec2 corner, ImVec2 cell);
  Picture Paint(int64_t cell_rows, int64_t cell_columns) const;
  void DrawPicture(ImVec2 corner, ImVec2 size);
  void DrawNumbers(ImVec2 corner, ImVec2 size);
  void DrawLack(ImVec2 corner, ImVec2 size);
  void PreviewAt(int64_t row, int64_t column) const;
  bool shows_numbers() const { return mode == kNumbers || ElementCount(shape_) == 1; }
  int64_t top() const { return static_cast<int64_t>(top_); }
  int64_t left() const { return static_cast<int64_t>(left_); }

  State& state_;
  int run_version_ = -1;
  std::string path_;
  Dims shape_;
  // The part that is in sight.
  record::Window part_;
  double top_ = 0;
  double left_ = 0;
  double span_ = kMaxSpan;
  float number_width_ = 0;

  std::optional<Patch> patch_;
  int64_t patch_version_ = 0;
  record::Window painted_;
  Cached<Picture> picture_;
};

}  // namespace nnc::viewer::panels

#endif  // VIZ_VIEWER_PANELS_SLICE_VIEW_H_
