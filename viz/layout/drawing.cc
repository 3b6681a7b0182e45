#include "viz/layout/drawing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "viz/layout/spacing.h"

namespace nnc::layout {
namespace {

constexpr float kPadding = 16;
constexpr float kStub = 8;     // Straight, under a node without a label.
constexpr float kArrow = 12;   // Straight, above a node.
constexpr float kTrack = 8;    // Between links that go on to the next column side by side.
constexpr float kGutter = 24;  // On either side of those.
constexpr float kTurnRadius = 16;
constexpr int kMaxTracks = 6;
constexpr int kMaxColumns = 16;
constexpr int kCurveSteps = 16;
constexpr float kSameX = 0.01f;

struct Span {
  void Add(float from, float to) {
    left = std::min(left, from);
    right = std::max(right, to);
  }

  float left = std::numeric_limits<float>::infinity();
  float right = -std::numeric_limits<float>::infinity();
};

// A row, and the gap under it: first straight, then curved, then straight again.
struct Row {
  float pitch() const { return height + stub + curve + arrow; }

  float height = 0;
  float stub = 0;
  float curve = 0;
  float arrow = 0;
  Span span;
  std::vector<float> tracks;  // Where links leave it, ascending.
  bool may_break = false;

  int column = 0;
  float top = 0;
  float curve_top = 0;  // In the next row's column.
};

struct Column {
  float shift = 0;  // From the x of Spacing to that of the Drawing.
  float bottom = 0;
  float gutter = 0;  // The x of the first track after it.
  float entry = 0;   // The y of the lowest track before it.
};

void AddCurve(std::vector<Point>& line, Point a, Point b, Point c, Point d, int steps = kCurveSteps) {
  Extend(line, a);
  for (int step = 1; step < steps; ++step) {
    const float t = static_cast<float>(step) / steps;
    const Point middle = Between(b, c, t);
    line.push_back(Between(Between(Between(a, b, t), middle, t), Between(middle, Between(c, d, t), t), t));
  }
  line.push_back(d);
}

void AddCorner(std::vector<Point>& line, Point from, Point corner, Point to) {
  constexpr float kCircle = 0.5523f;
  AddCurve(line, from, Between(from, corner, kCircle), Between(to, corner, kCircle), to, kCurveSteps / 2);
}

// From a vertical at `from` to one at `to_x`, turning back `depth` further down.
void AddTurn(std::vector<Point>& line, Point from, float to_x, float depth) {
  const float radius = std::copysign(std::min(std::abs(depth), std::abs(to_x - from.x) / 2), to_x - from.x);
  const float y = from.y + depth;
  AddCorner(line, from, {from.x, y}, {from.x + radius, y});
  AddCorner(line, {to_x - radius, y}, {to_x, y}, {to_x, from.y});
}

class Drawer {
 public:
  Drawer(const Sketch& sketch, const Layers& layers, const Order& order)
      : sketch_(sketch), layers_(layers), spacing_(Space(sketch, layers, order)), rows_(layers.rows()) {
    for (int vertex = 0; vertex < std::ssize(layers.vertices); ++vertex) {
      Row& row = rows_[layers.vertices[vertex].row];
      const bool is_node = layers.vertices[vertex].node != kNone;
      const Point size = is_node ? sketch.nodes[vertex].size : Point();
      row.span.Add(spacing_.centers[vertex] - size.x / 2, spacing_.centers[vertex] + size.x / 2);
      row.height = std::max(row.height, size.y);
      if (is_node) row.stub = std::max(row.stub, sketch.nodes[vertex].labelled ? kLabelHeight : kStub);
    }
    for (int row = 0; row + 1 < layers.rows(); ++row) MeasureGap(row);
    rows_[0].height = sketch.header;
  }

  Drawing Run() {
    Drawing drawing;
    drawing.breaks = ChooseBreaks();
    drawing.size = size_ = Arrange(drawing.breaks);
    for (int node = 0; node < std::ssize(sketch_.nodes); ++node) {
      const Row& row = rows_[layers_.vertices[node].row];
      const Point size = sketch_.nodes[node].size;
      const Point corner = {spacing_.centers[node] - size.x / 2 + columns_[row.column].shift, row.top};
      drawing.boxes.push_back({corner, corner + size});
    }
    for (const std::vector<int>& path : layers_.paths) drawing.lines.push_back(LineAlong(path));
    return drawing;
  }

 private:
  bool Turns(int segment) const {
    return layers_.vertices[layers_.segments[segment].upper].is_turn ||
           layers_.vertices[layers_.segments[segment].lower].is_turn;
  }

  void MeasureGap(int index) {
    Row& row = rows_[index];
    const std::vector<int>& gap = layers_.gaps[index];
    float widest = 0;
    for (const int segment : gap) {
      widest = std::max(widest, std::abs(spacing_.ends[segment].upper - spacing_.ends[segment].lower));
      row.tracks.push_back(spacing_.ends[segment].upper);
    }
    std::ranges::sort(row.tracks);
    row.tracks.erase(std::unique(row.tracks.begin(), row.tracks.end()), row.tracks.end());
    const bool turns = std::ranges::any_of(gap, [&](int segment) { return Turns(segment); });
    const bool is_first = index == 0;
    const bool is_last = index + 2 == layers_.rows();
    if (widest > kSameX) row.curve = std::round(std::min(12 + 0.16f * widest, 64.0f));
    if (turns) row.curve = std::max(row.curve, 2 * kTurnRadius);
    if (gap.empty()) row.stub = is_first ? 0 : kPadding;
    row.arrow = is_last ? (gap.empty() ? 0 : 4) : (is_first ? kStub : kArrow);
    row.may_break = !is_first && !is_last && !turns && std::ssize(row.tracks) <= kMaxTracks;
  }

  // Places the rows and the columns, and returns the size of the whole.
  Point Arrange(const std::vector<int>& breaks) {
    // The first nodes of all columns stand at one height.
    float top = rows_[0].pitch();
    for (const int last : breaks) {
      const Row& row = rows_[last];
      if (row.tracks.empty()) continue;
      top = std::max(top, sketch_.header + kTrack * row.tracks.size() + kTurnRadius + row.curve + row.arrow);
    }
    columns_.assign(breaks.size() + 1, {});
    Point size = {kPadding, 0};
    for (int index = 0; index < std::ssize(columns_); ++index) {
      const bool is_last = index == std::ssize(breaks);
      const int first = index == 0 ? 0 : breaks[index - 1] + 1;
      const int last = is_last ? layers_.rows() - 1 : breaks[index];
      Column& column = columns_[index];
      Span span;
      float y = top;
      for (int i = first; i <= last; ++i) {
        rows_[i].column = index;
        span.Add(rows_[i].span.left, rows_[i].span.right);
        if (i == 0) continue;
        rows_[i].top = y;
        rows_[i - 1].curve_top = y - rows_[i - 1].arrow - rows_[i - 1].curve;
        y += rows_[i].pitch();
      }
      if (index > 0 && !rows_[first - 1].tracks.empty()) {
        span.Add(rows_[first - 1].tracks.front(), rows_[first - 1].tracks.back());
        column.entry = rows_[first - 1].curve_top - kTurnRadius;
      }
      if (span.left > span.right) span = {0, 0};
      column.shift = size.x - span.left;
      if (index == 0 && !rows_[0].tracks.empty()) {
        column.shift = std::max(column.shift, sketch_.title_width - rows_[0].tracks.front());
      }
      const float tracks = kTrack * rows_[last].tracks.size();
      column.bottom = rows_[last].top + rows_[last].height + rows_[last].stub;
      column.gutter = span.right + column.shift + kGutter;
      size.x = is_last ? span.right + column.shift + kPadding : column.gutter + tracks - kTrack + kGutter;
      size.y = std::max(size.y, column.bottom + (tracks == 0 ? 0 : kTurnRadius + tracks));
    }
    return {std::max(size.x, sketch_.title_width), size.y};
  }

  // Fills each column up to about `limit`, and ends it where few links have to go on.
  std::vector<int> BreaksFor(float limit) const {
    constexpr float kCostOfTrack = 64;
    std::vector<int> breaks;
    float height = 0;
    int best = kNone;
    float best_score = 0;
    for (int row = 1; row + 1 < layers_.rows(); ++row) {
      height += rows_[row].pitch();
      if (height > limit && best != kNone) {
        row = breaks.emplace_back(std::exchange(best, kNone));
        height = 0;
        continue;
      }
      const float score = height - kCostOfTrack * rows_[row].tracks.size();
      if (rows_[row].may_break && (best == kNone || score > best_score)) {
        best = row;
        best_score = score;
      }
    }
    return breaks;
  }

  std::vector<int> ChooseBreaks() {
    const auto may_break = [&](int row) { return row < layers_.rows() && rows_[row].may_break; };
    if (sketch_.breaks && std::ranges::all_of(*sketch_.breaks, may_break)) return *sketch_.breaks;
    if (!sketch_.room) return {};
    const Point whole = Arrange({});
    std::vector<int> best;
    float best_score = ScaleToFit(whole, *sketch_.room);
    for (int columns = 2; columns <= kMaxColumns; ++columns) {
      for (const float slack : {1.0f, 1.1f, 1.2f, 1.35f}) {
        std::vector<int> breaks = BreaksFor(whole.y / columns * slack);
        // One line reads best, so more columns have to earn their keep.
        const float score = ScaleToFit(Arrange(breaks), *sketch_.room) / (1 + 0.08f * std::log2(breaks.size() + 1.0f));
        if (score <= best_score) continue;
        best_score = score;
        best = std::move(breaks);
      }
    }
    return best;
  }

  // Down, up the gutter, and down again into the next column. The leftmost link takes the outer track at the bottom
  // and the inner one at the top, so none cross.
  void AddWrap(std::vector<Point>& line, const Row& row, float x) const {
    const Column& from = columns_[row.column];
    const Column& to = columns_[row.column + 1];
    const float left = kTrack * (std::ranges::lower_bound(row.tracks, x) - row.tracks.begin());
    const float right = kTrack * (row.tracks.size() - 1) - left;
    AddTurn(line, {x + from.shift, from.bottom}, from.gutter + right, kTurnRadius + right);
    AddTurn(line, {from.gutter + right, to.entry + kTurnRadius}, x + to.shift, -kTurnRadius - left);
  }

  const Row& RowAbove(int segment) const { return rows_[layers_.vertices[layers_.segments[segment].upper].row]; }
  const Row& RowBelow(int segment) const { return rows_[layers_.vertices[layers_.segments[segment].lower].row]; }
  float UpperX(int segment) const { return spacing_.ends[segment].upper + columns_[RowAbove(segment).column].shift; }
  float LowerX(int segment) const { return spacing_.ends[segment].lower + columns_[RowBelow(segment).column].shift; }

  void AddSegment(std::vector<Point>& line, int segment) const {
    const Row& row = RowAbove(segment);
    const int column = RowBelow(segment).column;
    if (row.column != column) AddWrap(line, row, spacing_.ends[segment].upper);
    const Point from = {spacing_.ends[segment].upper + columns_[column].shift, row.curve_top};
    const Point to = {LowerX(segment), row.curve_top + row.curve};
    const Point pull = {0, 0.6f * row.curve};
    if (std::abs(from.x - to.x) > kSameX) AddCurve(line, from, from + pull, to - pull, to);
  }

  std::vector<Point> LineAlong(const std::vector<int>& path) const {
    const int tail = layers_.vertices[layers_.segments[path.front()].upper].node;
    const int head = layers_.vertices[layers_.segments[path.back()].lower].node;
    const Row& first = RowAbove(path.front());
    std::vector<Point> line = {{UpperX(path.front()), tail == kNone ? 0 : first.top + sketch_.nodes[tail].size.y}};
    if (Turns(path.front())) {
      AddTurn(line, {UpperX(path[0]), first.curve_top}, UpperX(path[1]), kTurnRadius);
      for (size_t i = 2; i + 2 < path.size(); ++i) {
        std::vector<Point> downward;
        AddSegment(downward, path[i]);
        for (const Point point : std::views::reverse(downward)) Extend(line, point);
      }
      const Row& last = RowAbove(path.back());
      AddTurn(line, {LowerX(path[path.size() - 2]), last.curve_top + last.curve}, LowerX(path.back()), -kTurnRadius);
    } else {
      for (const int segment : path) AddSegment(line, segment);
    }
    Extend(line, {LowerX(path.back()), head == kNone ? size_.y : RowBelow(path.back()).top});
    return line;
  }

  const Sketch& sketch_;
  const Layers& layers_;
  const Spacing spacing_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;
  Point size_;
};

}  // namespace

Drawing Draw(const Sketch& sketch, const Layers& layers, const Order& order) {
  return Drawer(sketch, layers, order).Run();
}

void Extend(std::vector<Point>& line, Point point) {
  const auto is_level = [&](Point other) { return std::abs(other.x - point.x) <= kSameX; };
  if (!line.empty() && is_level(line.back())) {
    if (std::abs(line.back().y - point.y) <= kSameX) return;
    if (line.size() > 1 && is_level(line[line.size() - 2])) line.pop_back();
  }
  line.push_back(point);
}

}  // namespace nnc::layout
