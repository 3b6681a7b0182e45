#include "viz/viewer/graph/painter.h"

#include <algorithm>
#include <cmath>

#include "viz/viewer/icons.h"
#include "viz/viewer/text.h"

namespace nnc::viewer {
namespace {

using Kind = Node::Kind;
using Align = TextStyle::Align;

// Below this zoom, cards are plain rectangles and wires plain lines.
constexpr float kTitleZoom = 0.32f;
constexpr float kLeastTitleSize = 11;
constexpr float kDimmed = 0.28f;

Box Snapped(const Box& box) {
  const Point min = {std::round(box.min.x), std::round(box.min.y)};
  return {min, {std::max(std::round(box.max.x), min.x + 1), std::max(std::round(box.max.y), min.y + 1)}};
}

bool Has(const std::vector<int>& ascending, const std::vector<int>& values) {
  return std::ranges::any_of(values, [&](int value) { return std::ranges::binary_search(ascending, value); });
}

// What tells a card from others when it is too small for anything else.
Color HueOf(const Face& face, const Marks& marks, int card) {
  const Theme& theme = CurrentTheme();
  const Marks::Card& mark = marks.cards[card];
  if (mark.selected || mark.selected_inside > 0) return theme.accent;
  if (mark.trouble >= Trouble::kOnPath) return theme.failure;
  if (mark.heat) return MapColor(ColorMap::kViridis, *mark.heat);
  if (face.family == kNone || marks.color_by != ColorBy::kFamily) return Mix(theme.border, theme.edge, 0.7f);
  return Mix(theme.families[face.family].fill, theme.families[face.family].line, 0.7f);
}

class Painter {
 public:
  Painter(ImDrawList* list, const Sight& sight)
      : list_(list), sight_(sight), scene_(sight.picture.scene), marks_(sight.marks), zoom_(sight.camera.zoom) {}

  int Run() {
    PaintGrid();
    std::vector<std::pair<int, Box>> cards;
    const Box reach = sight_.viewport.Grown(2 * kGrid);
    for (int id = 1; id < std::ssize(scene_.cards); ++id) {
      Box box = scene_.cards[id].box;
      if (const float t = sight_.transition.progress; t < 1) {
        const Box& start = sight_.transition.starts[id].box;
        box = {Between(start.min, box.min, t), Between(start.max, box.max, t)};
      }
      box = sight_.camera.ToScreen(box);
      if (box.Meets(reach)) cards.emplace_back(id, Snapped(box));
    }
    for (const auto& [id, box] : cards) {
      if (scene_.cards[id].open) PaintFrame(id, box);
    }
    PaintWires();
    for (const auto& [id, box] : cards) {
      if (!scene_.cards[id].open) PaintCard(id, box);
    }
    if (zoom_ >= kDetailZoom) PaintOutletsAndLabels();
    for (const auto& [id, box] : cards) PaintBadges(id, box);
    return cards.size();
  }

 private:
  // All that is drawn takes on the opacity of the card or wire that it belongs to.
  Color Faded(Color color) const {
    return opacity_ >= 1 ? color : WithAlpha(color, opacity_ * (color >> IM_COL32_A_SHIFT) / 255);
  }
  void BeginCard(int id) {
    const float t = sight_.transition.progress;
    opacity_ = (marks_.cards[id].dimmed ? kDimmed : 1) * (t < 1 && sight_.transition.starts[id].is_new ? t : 1);
  }
  void BeginWire(int id) {
    opacity_ = (marks_.wires[id].dimmed ? kDimmed : 1) * std::pow(sight_.transition.progress, 4);
  }

  void Fill(const Box& box, Color color, float corner = 0) {
    list_->AddRectFilled(ToImGui(box.min), ToImGui(box.max), Faded(color), corner);
  }
  void Outline(const Box& box, Color color, float corner, float thickness = 1) {
    const Box middle = box.Grown((thickness - 1) / 2);
    list_->AddRect(ToImGui(middle.min), ToImGui(middle.max), Faded(color), corner, 0, thickness);
  }
  void Write(Point at, std::string_view text, TextStyle style, float width) {
    if (style.size == 0) style.size = SizeOf(style.font) * zoom_;
    style.color = Faded(style.color);
    if (width >= style.size || width >= TextWidth(text, style))
      DrawText(list_, {std::round(at.x), std::round(at.y)}, text, style, width);
  }
  Point At(const Box& box, float x, float y) const { return box.min + Point{x, y} * zoom_; }
  bool IsHovered(int id) const { return std::ranges::binary_search(sight_.hovered_cards, id); }

  void PaintGrid() {
    float pitch = 4 * kGrid * zoom_;
    while (pitch < 3 * kGrid) pitch *= 2;
    const Box& view = sight_.viewport;
    const Point offset = sight_.camera.origin - view.min;
    const Point first = view.min + offset - Point{std::floor(offset.x / pitch), std::floor(offset.y / pitch)} * pitch;
    for (int row = 0; first.y + row * pitch < view.max.y; ++row) {
      for (int column = 0; first.x + column * pitch < view.max.x; ++column) {
        const Point dot = {std::round(first.x + column * pitch), std::round(first.y + row * pitch)};
        Fill({dot, dot + Point{1, 1}}, theme_.border);
      }
    }
  }

  void PaintFrame(int id, const Box& box) {
    BeginCard(id);
    const Face& face = sight_.picture.FaceOf(id);
    const float corner = zoom_ < kTitleZoom ? 0 : kCorner;
    Fill(box, scene_.cards[id].depth % 2 == 1 ? theme_.panel : Mix(theme_.panel, theme_.canvas, 0.6f), corner);
    if (marks_.cards[id].selected) {
      Outline(box, theme_.accent, corner, 2);
    } else {
      Outline(box, IsHovered(id) ? theme_.secondary : Mix(theme_.border, theme_.edge, 0.15f), corner);
    }
    if (zoom_ >= kDetailZoom) {
      DrawIcon(list_, Icon::kDown, ToImGui(At(box, 15, 15)), Faded(theme_.secondary), 12 * zoom_);
      Write(At(box, face.title_left, Face::kTitleTop), face.title, {.font = Font::kStrong, .color = theme_.text},
            (face.title_width + 4) * zoom_);
    } else if (zoom_ >= kTitleZoom) {
      Write(At(box, Face::kInset, 3), face.title, {.color = theme_.secondary, .size = kLeastTitleSize},
            std::max(box.width() / 2 - Face::kInset * zoom_, (face.title_width + 2 * kGrid) * zoom_));
    }
  }

  struct Inks {
    Color fill;
    Color line;
    Color text;
    Color secondary;
  };

  Inks InksOf(const Face& face, const Marks::Card& mark) const {
    if (mark.heat) {
      const Color fill = MapColor(ColorMap::kViridis, *mark.heat);
      return {fill, Mix(fill, theme_.text, 0.25f), TextOn(fill), TextOn(fill)};
    }
    if (face.family == kNone || marks_.color_by != ColorBy::kFamily) {
      return {theme_.raised, Mix(theme_.border, theme_.edge, 0.5f), theme_.text, theme_.secondary};
    }
    const Theme::Family& family = theme_.families[face.family];
    return {face.backward ? Mix(family.fill, theme_.canvas, 0.6f) : family.fill, Mix(family.fill, family.line, 0.6f),
            theme_.text, theme_.secondary};
  }

  void PaintCard(int id, Box box) {
    BeginCard(id);
    const Face& face = sight_.picture.FaceOf(id);
    if (zoom_ < kTitleZoom) return Fill(box, IsHovered(id) ? theme_.text : HueOf(face, marks_, id));
    const Marks::Card& mark = marks_.cards[id];
    const Kind kind = sight_.picture.NodeOf(id).kind;
    const bool is_pill = kind == Kind::kInput || kind == Kind::kOutput;
    const float corner = is_pill ? box.height() / 2 : kCorner * std::min(zoom_ + 0.25f, 1.0f);
    const Inks inks = InksOf(face, mark);
    if (face.stacked) {
      const float step = std::round(Face::kStackDepth / 2 * zoom_);
      for (const float inset : {2 * step, step}) {
        const Box behind = {{box.min.x + 1.5f * inset, box.min.y + step}, {box.max.x - 1.5f * inset, box.max.y}};
        Fill(Snapped(behind), Mix(inks.fill, theme_.canvas, 0.3f), corner);
        Outline(Snapped(behind), inks.line, corner);
        box.max.y -= step;
      }
    }
    Fill(box, inks.fill, corner);
    if (mark.selected || mark.selected_inside > 0) {
      Outline(box.Grown(2), WithAlpha(theme_.accent, 0.25f), corner + 2, 2);
      Outline(box, theme_.accent, corner, mark.selected ? 2 : 1);
    } else if (mark.trouble >= Trouble::kOnPath) {
      Outline(box, theme_.failure, corner, mark.trouble == Trouble::kOrigin || IsHovered(id) ? 2 : 1);
    } else {
      Outline(box, IsHovered(id) ? theme_.text : (is_pill ? theme_.edge : inks.line), corner);
    }
    if (zoom_ >= kDetailZoom) return PaintDetails(id, box, inks);

    // A number says little about a layer.
    const bool needs_note = sight_.picture.NodeOf(id).is_group() && box.height() >= 2 * kLeastTitleSize + 4;
    const std::string_view second = mark.heat ? mark.measure : (needs_note ? face.note : std::string_view());
    const float size = std::clamp(std::floor(box.height() - 3), kLeastTitleSize - 1, kLeastTitleSize + 1);
    const bool has_two = !second.empty() && box.height() >= 2 * size + 2;
    const Point at = {box.min.x + 3, box.center().y - (has_two ? size : size / 2)};
    Write(at, face.title, {Font::kStrong, inks.text, Align::kCenter, false, size}, box.width() - 6);
    if (has_two)
      Write(at + Point{0, size}, second, {Font::kSans, inks.secondary, Align::kCenter, false, size - 1},
            box.width() - 6);
  }

  void PaintDetails(int id, const Box& box, const Inks& inks) {
    const Face& face = sight_.picture.FaceOf(id);
    const Marks::Card& mark = marks_.cards[id];
    const bool is_group = sight_.picture.NodeOf(id).is_group();
    if (is_group || face.backward) {
      DrawIcon(list_, is_group ? Icon::kRight : Icon::kGradient, ToImGui(At(box, 15, 15)), Faded(inks.secondary),
               12 * zoom_);
    }
    const float right = box.max.x - (sight_.picture.NodeOf(id).ops == 0 ? face.title_left : Face::kInset) * zoom_;
    const Point title = At(box, face.title_left, Face::kTitleTop);
    TextStyle tag_style = {Font::kSmall, inks.secondary, Align::kRight, true, SizeOf(Font::kSmall) * zoom_};
    // A measure is the point of the picture, so the title makes way for it.
    const float reserved = mark.heat ? TextWidth(mark.measure, tag_style) + kGrid * zoom_ : 0;
    const float title_width = std::min((face.title_width + 2) * zoom_, right - title.x - reserved + 2);
    Write(title, face.title, {.font = Font::kStrong, .color = inks.text}, title_width);
    const float tag_left = title.x + title_width + 3 * zoom_;
    Write({tag_left, title.y + 1.5f * zoom_}, mark.heat ? mark.measure : face.tag, tag_style, right - tag_left);
    const Point note = At(box, Face::kInset, Face::kNoteTop);
    Write(note, face.note, {.font = Font::kSmall, .color = inks.secondary}, right - note.x + 4 * zoom_);
    for (const Face::Chip& chip : face.chips) PaintChip(chip, box, inks);

    if (!is_group || marks_.color_by != ColorBy::kFamily) return;
    float x = note.x;
    for (int family = 0; family < record::kFamilyCount; ++family) {
      if (face.shares[family] == 0) continue;
      const float end = x + face.shares[family] * (right - note.x + 2);
      Fill(Snapped({{x, box.max.y - 9 * zoom_}, {end - 2, box.max.y - 6 * zoom_}}), theme_.families[family].line, 1);
      x = end;
    }
  }

  void PaintChip(const Face::Chip& chip, const Box& card, const Inks& inks) {
    const Box box = Snapped({card.min + chip.box.min * zoom_, card.min + chip.box.max * zoom_});
    const float corner = chip.is_parameter ? box.height() / 2 : 2;
    const auto has = [&](int value) { return std::ranges::find(chip.values, value) != chip.values.end(); };
    Fill(box, Mix(theme_.canvas, inks.fill, inks.text == theme_.text ? 0.35f : 0), corner);
    if (has(marks_.selected_value)) {
      Outline(box, theme_.accent, corner, 2);
    } else if (Has(marks_.bad_values, chip.values)) {
      Outline(box, theme_.failure, corner);
    } else if (has(sight_.hovered_value) || Has(marks_.watched_values, chip.values)) {
      Outline(box, has(sight_.hovered_value) ? theme_.text : theme_.accent, corner);
    }
    Write({box.min.x + 2, box.center().y - std::floor(SizeOf(Font::kSmall) * zoom_) / 2}, chip.text,
          {Font::kSmall, chip.is_parameter ? theme_.text : theme_.secondary, Align::kCenter, true}, box.width() - 4);
  }

  // On the card's top edge, from its right corner leftward.
  void PaintBadges(int id, const Box& box) {
    const Marks::Card& mark = marks_.cards[id];
    if (!mark.watched && mark.trouble == Trouble::kNone && mark.selected_inside == 0) return;
    if (zoom_ < kTitleZoom && mark.trouble != Trouble::kOrigin && !mark.watched) return;
    BeginCard(id);
    const float size = std::max(std::floor(13 * zoom_), 11.0f);
    float right = box.max.x + 4;
    const auto badge = [&](Icon icon, std::string_view text, Color color) {
      if (zoom_ < kDetailZoom) text = {};
      const TextStyle style = {.font = Font::kStrong, .color = theme_.on_accent, .size = size};
      const float icon_width = icon == Icon::kNone ? 4 : size + 4;
      const float width = icon_width + (text.empty() ? 0 : TextWidth(text, style) + 6);
      const float top = box.min.y - size + (zoom_ < kDetailZoom ? -2 : 1);
      const Box pill = Snapped({{right - width, top}, {right, top + size + 4}});
      Fill(pill, color, pill.height() / 2);
      DrawIcon(list_, icon, {pill.min.x + icon_width / 2, pill.center().y}, Faded(theme_.on_accent), size - 1);
      Write({pill.min.x + icon_width, pill.min.y + 2}, text, style, width - icon_width);
      right -= width + 3;
    };
    if (mark.trouble == Trouble::kInfinity) badge(Icon::kWarning, "Inf", theme_.warning);
    if (mark.trouble == Trouble::kOnPath) badge(Icon::kFailure, "", theme_.failure);
    if (mark.trouble == Trouble::kNaN) badge(Icon::kFailure, "NaN", theme_.failure);
    if (mark.trouble == Trouble::kOrigin) badge(Icon::kFailure, marks_.origin, theme_.failure);
    if (mark.watched) badge(Icon::kEye, "", theme_.accent);
    if (mark.selected_inside > 0 && zoom_ >= kDetailZoom) {
      badge(Icon::kNone, CountOf(mark.selected_inside, "op") + " inside", theme_.accent);
    }
  }

  bool IsHovered(const Scene::Wire& wire) const {
    return std::ranges::binary_search(wire.values, sight_.hovered_value);
  }

  // Those that stand out are drawn last, as wires from one source overlap.
  int RankOf(int id) const {
    const Marks::Wire& mark = marks_.wires[id];
    if (mark.selected || mark.touched || mark.on_path || IsHovered(scene_.wires[id])) return 2;
    return scene_.wires[id].saved || mark.dimmed ? 0 : 1;
  }

  Color ColorOf(int id) const {
    const Marks::Wire& mark = marks_.wires[id];
    const Scene::Wire& wire = scene_.wires[id];
    if (mark.on_path && !mark.selected) return theme_.failure;
    if (mark.selected || mark.touched) return theme_.accent;
    if (IsHovered(wire)) return theme_.text;
    if (wire.gradient) return GradientColor();
    return wire.saved ? Mix(theme_.border, theme_.edge, 0.45f) : theme_.edge;
  }

  void PaintWires() {
    const Box view = sight_.camera.ToScene(sight_.viewport.Grown(kGrid));
    std::array<std::vector<int>, 3> ranks;
    for (int id = 0; id < std::ssize(scene_.wires); ++id) {
      const Scene::Wire& wire = scene_.wires[id];
      if (wire.line.empty() ? RankOf(id) == 2 : wire.bounds.Meets(view)) ranks[RankOf(id)].push_back(id);
    }
    for (const std::vector<int>& rank : ranks) {
      for (const int id : rank) PaintWire(id);
    }
  }

  // On the screen, with upright stretches on whole pixels, and without points too close to tell apart.
  void Project(const std::vector<Point>& line) {
    points_.clear();
    for (size_t i = 0; i < line.size(); ++i) {
      Point point = sight_.camera.ToScreen(line[i]);
      const bool is_last = i + 1 == line.size();
      const auto is_above = [&](size_t other) { return std::abs(line[other].x - line[i].x) < 0.02f; };
      if ((i > 0 && is_above(i - 1)) || (!is_last && is_above(i + 1))) {
        point.x = std::floor(point.x + 0.01f) + 0.5f;
      } else if (i > 0 && !is_last && std::abs(point.x - points_.back().x) + std::abs(point.y - points_.back().y) < 3) {
        continue;
      }
      points_.push_back(ToImGui(point));
    }
  }

  void PaintWire(int id) {
    BeginWire(id);
    const Scene::Wire& wire = scene_.wires[id];
    const Marks::Wire& mark = marks_.wires[id];
    const Color color = Faded(ColorOf(id));
    if (wire.line.empty()) {
      Project({scene_.cards[wire.from].box.center(), scene_.cards[wire.to].box.center()});
    } else {
      Project(wire.line);
    }
    const float thickness = std::max(1.0f, 1.4f * zoom_) + (mark.selected || mark.on_path ? 1 : 0);
    if (zoom_ >= kTitleZoom && !wire.line.empty()) {
      ImVec2& tip = points_.back();
      const float length = std::max(7 * zoom_, 4.0f) * (wire.gradient ? -1 : 1);
      const float half = std::abs(length) * 0.5f + (thickness > 2 ? 0.5f : 0);
      // Clockwise, or its edges are not smoothed.
      const float side = wire.gradient ? -half : half;
      list_->AddTriangleFilled(tip, {tip.x - side, tip.y - length}, {tip.x + side, tip.y - length}, color);
      tip.y -= 0.8f * length;
    }
    if (zoom_ >= kTitleZoom && (wire.gradient || wire.saved)) {
      return PaintDashes(color, thickness, std::max(zoom_, 0.7f) * (wire.gradient ? 5 : 2));
    }
    list_->AddPolyline(points_.data(), points_.size(), color, 0, thickness);
  }

  void PaintDashes(Color color, float thickness, float dash) {
    const float period = dash + 3 * std::max(zoom_, 0.7f);
    const Box view = sight_.viewport.Grown(period);
    float travelled = 0;
    for (size_t i = 1; i < points_.size(); ++i) {
      const Point from = FromImGui(points_[i - 1]);
      const Point to = FromImGui(points_[i]);
      const float length = std::hypot(to.x - from.x, to.y - from.y);
      const float phase = std::fmod(std::exchange(travelled, travelled + length), period);
      if (length == 0 || !Box{from, from}.With({to, to}).Meets(view)) continue;
      // Only the part in sight, as a wire may be thousands of screens long.
      const float near = from.y < to.y ? view.min.y - from.y : from.y - view.max.y;
      const float far = std::min(length, std::max(near, 0.0f) + view.height() + view.width());
      for (int k = std::max(near, 0.0f) / period; k * period - phase < far; ++k) {
        const float begin = std::max(k * period - phase, 0.0f);
        const float end = std::min(k * period - phase + dash, length);
        if (begin >= end) continue;
        const std::array ends = {ToImGui(Between(from, to, begin / length)), ToImGui(Between(from, to, end / length))};
        list_->AddPolyline(ends.data(), 2, color, 0, thickness);
      }
    }
  }

  void PaintOutletsAndLabels() {
    for (const int rank : {0, 1, 2}) {
      for (int id = 0; id < std::ssize(scene_.wires); ++id) {
        if (scene_.wires[id].line.empty()) continue;
        const Point start = sight_.camera.ToScreen(scene_.wires[id].line.front());
        if (!sight_.viewport.Holds(start) || RankOf(id) != rank) continue;
        BeginWire(id);
        PaintOutlet(list_, {std::floor(start.x + 0.01f) + 0.5f, start.y}, 3 * zoom_, Faded(ColorOf(id)),
                    marks_.wires[id].fused_away);
      }
    }
    for (const Picture::Label& label : sight_.picture.labels) {
      const Box box = sight_.camera.ToScreen(label.box);
      if (!box.Meets(sight_.viewport)) continue;
      BeginWire(label.wire);
      Write(box.min, label.text,
            {Font::kSmall, marks_.wires[label.wire].selected ? theme_.accent : theme_.secondary,
             label.at_left ? Align::kRight : Align::kLeft},
            box.width() + 1);
    }
  }

  ImDrawList* list_;
  const Sight& sight_;
  const Scene& scene_;
  const Marks& marks_;
  const float zoom_;
  const Theme& theme_ = CurrentTheme();
  float opacity_ = 1;
  std::vector<ImVec2> points_;
};

}  // namespace

int Paint(ImDrawList* list, const Sight& sight) { return Painter(list, sight).Run(); }

void PaintMinimap(ImDrawList* list, const Sight& sight, const Camera& map) {
  const Theme& theme = CurrentTheme();
  const Scene& scene = sight.picture.scene;
  const Box whole = Snapped(map.ToScreen(scene.cards[0].box).Grown(kGrid / 2));
  list->AddRectFilled(ToImGui(whole.min), ToImGui(whole.max), theme.panel, kCorner);
  list->AddRect(ToImGui(whole.min), ToImGui(whole.max), Mix(theme.border, theme.edge, 0.4f), kCorner);
  Box last;
  for (int id = 1; id < std::ssize(scene.cards); ++id) {
    const Box box = Snapped(map.ToScreen(scene.cards[id].box));
    const Marks::Card& mark = sight.marks.cards[id];
    const bool stands_out = mark.selected || mark.trouble == Trouble::kOrigin;
    if (std::exchange(last, box) == box && !stands_out) continue;
    const Color color =
        scene.cards[id].open ? WithAlpha(theme.edge, 0.15f) : HueOf(sight.picture.FaceOf(id), sight.marks, id);
    const Box shown = stands_out ? box.Grown(1) : box;
    list->AddRectFilled(ToImGui(shown.min), ToImGui(shown.max), color);
  }
  const Box seen = map.ToScreen(sight.camera.ToScene(sight.viewport));
  const auto within = [&](Point point) {
    return Point{std::clamp(point.x, whole.min.x, whole.max.x), std::clamp(point.y, whole.min.y, whole.max.y)};
  };
  const Box window = Snapped({within(seen.min), within(seen.max)});
  list->AddRectFilled(ToImGui(window.min), ToImGui(window.max), WithAlpha(theme.accent, 0.1f), 2);
  list->AddRect(ToImGui(window.min), ToImGui(window.max), theme.accent, 2);
}

Color GradientColor() { return CurrentTheme().families[static_cast<int>(record::Family::kNormalization)].line; }

void PaintOutlet(ImDrawList* list, ImVec2 center, float radius, Color color, bool fused_away) {
  list->AddCircleFilled(center, fused_away ? 1.25f * radius : radius, color, 12);
  if (fused_away) list->AddCircleFilled(center, 0.8f * radius, CurrentTheme().canvas, 12);
}

}  // namespace nnc::viewer
