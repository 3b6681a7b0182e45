#include "viz/viewer/graph/graph_panel.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/viewer/graph/graph.h"
#include "viz/viewer/graph/outline_panel.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

using Track = analysis::Run::Track;

constexpr float kBarHeight = kRowHeight + kGrid;
constexpr float kMaxZoom = 3;
constexpr float kMinZoom = 0.1f;  // Or less, for the whole to fit.
constexpr float kZoomPerNotch = 1.2f;
// A first view that would be smaller shows only its start.
constexpr float kLeastFirstZoom = 0.45f;
constexpr float kReadingZoom = 0.9f;
constexpr Point kMinimapSize = {160, 120};

float EaseSince(double start) {
  const float t = std::clamp<float>((ImGui::GetTime() - start) / kTransitionSeconds, 0, 1);
  return 1 - (1 - t) * (1 - t) * (1 - t);
}

// How far to move the stretch from `low` to `high` for it to lie within `size`. One that is too long shows its start.
float ShiftInto(float low, float high, float size) {
  if (low < 0 || high - low > size) return low > 0 && low < size / 2 ? 0 : -low;
  return std::min(0.0f, size - high);
}

}  // namespace

GraphPanel::GraphPanel(std::shared_ptr<GraphModel> model, Commands& commands, layout::Graphviz graphviz)
    : Panel(PanelId::kGraph),
      model_(std::move(model)),
      state_(model_->state()),
      commands_(commands),
      orderer_(std::move(graphviz)) {
  AddCommands();
}

void GraphPanel::AddCommands() {
  const auto is_ready = [this] {
    return state_.has_program() && picture_ && &picture_->tree->index() == &state_.index();
  };
  const auto add = [&](std::string id, std::string title, std::vector<Command::Key> keys, bool repeats,
                       std::function<void()> run) {
    commands_.Add({.id = "graph." + std::move(id),
                   .title = std::move(title),
                   .panel = PanelId::kGraph,
                   .keys = std::move(keys),
                   .repeats = repeats,
                   .enabled = is_ready,
                   .run = [this, is_ready, run = std::move(run)] {
                     if (!is_ready()) return;
                     model_->Sync();
                     if (model_->shared_tree() == picture_->tree) run();
                   }});
  };
  const auto go = [this](Spot to) {
    if (to) model_->Choose(to, true);
  };
  const auto in_sight = [this] { return model_->current() ? model_->InSight(model_->current().node) : 0; };
  add("producer", "Go to the producer", {ImGuiKey_UpArrow}, true,
      [=, this] { go(walk_.Producer(*picture_, model_->current())); });
  add("consumer", "Go to a consumer, or into the group", {ImGuiKey_DownArrow}, true,
      [=, this] { go(walk_.Consumer(*picture_, model_->current())); });
  add("previous", "Go to the previous sibling", {ImGuiKey_LeftArrow}, true,
      [=, this] { go(walk_.Sibling(*picture_, model_->current(), -1)); });
  add("next", "Go to the next sibling", {ImGuiKey_RightArrow}, true,
      [=, this] { go(walk_.Sibling(*picture_, model_->current(), 1)); });
  add("expand", "Expand or collapse the group", {ImGuiKey_Enter, ImGuiKey_KeypadEnter}, false,
      [=, this] { model_->SetOpen(in_sight(), !model_->IsOpen(in_sight())); });
  add("up", "Go up to the group around", {ImGuiKey_Escape}, false, [=, this] {
    const int frame = model_->FrameAround(in_sight());
    model_->Choose(frame > 0 ? Spot{frame} : Spot(), true);
  });
  add("collapse", "Collapse all", {ImGuiMod_Shift | ImGuiKey_Escape}, false, [this] {
    model_->CollapseAll();
    wants_fit_ = true;
  });
  add("fit", "Fit the graph", {ImGuiKey_F}, false, [this] { wants_fit_ = true; });
  add("trace", "Trace ancestors and descendants", {ImGuiKey_T}, false, [this] {
    traces_ = !traces_;
    if (traces_ && !state_.selection()) state_.Notify("Select something to see what leads to it and what follows.");
  });
  const auto zoom = [this](float factor) {
    fitting_.reset();
    Glide(Zoomed(camera_, viewport_.size() * 0.5f, factor));
  };
  add("zoom_in", "Zoom in", {Command::Key('+'), Command::Key('=')}, true, [=] { zoom(1.4f); });
  add("zoom_out", "Zoom out", {Command::Key('-')}, true, [=] { zoom(1 / 1.4f); });
  add("actual_size", "Zoom to 100%", {}, false, [=, this] { zoom(1 / camera_.zoom); });
  commands_.AddChoice({.id = "graph.show", .title = "Show", .panel = id(), .keys = {ImGuiKey_B}, .enabled = is_ready},
                      {"the forward pass", "the backward pass too", "the backward pass and the updates too"},
                      &model_->shown);
  commands_.AddChoice(
      {.id = "graph.color", .title = "Colour by", .panel = id(), .keys = {ImGuiKey_C}, .enabled = is_ready},
      {"op family", "time", "memory", "gradient size"}, &color_by_);
}

bool GraphPanel::is_busy() const {
  return picture_ && (orderer_.is_busy() || glide_ < 1 || transition_.progress < 1 || wants_fit_ ||
                      model_version_ != model_->version() || reveal_version_ != model_->reveal_version());
}

void GraphPanel::Update() {
  model_->Sync();
  if (picture_) Refresh();
}

void GraphPanel::Refresh() {
  model_->Sync();
  const bool is_reordered = orderer_.Poll();
  const bool is_new_tree = !picture_ || picture_->tree != model_->shared_tree();
  const bool is_new_pass = picture_ && picture_->tree->shown() != model_->tree().shown();
  if (std::exchange(run_version_, state_.run_version()) != state_.run_version()) {
    picture_.reset();
    const auto faces = std::make_shared<Faces>(model_->shared_tree());
    OpenFirstView(*model_, faces, Room());
    fitting_ = kLeastFirstZoom;
    LayOut(false);
    Jump(FittedCamera(*fitting_));
    // Whatever was selected before there was a picture.
    reveal_version_ = kNone;
  } else if (std::exchange(wants_fit_, false)) {
    fitting_ = 0;
    LayOut(false);
    Glide(FittedCamera(0));
  } else if (fitting_ && (laid_out_for_ != viewport_.size() || is_new_tree || is_reordered)) {
    const bool is_resized = laid_out_for_ != viewport_.size();
    LayOut(!is_resized && !is_new_pass);
    Glide(FittedCamera(*fitting_));
    if (FittedCamera(0).zoom < *fitting_) reveal_version_ = kNone;
  } else if (model_version_ != model_->version() || is_reordered) {
    const std::vector<Scene::Card> before = picture_->scene.cards;
    LayOut(!is_new_pass);
    // The camera follows whichever card anchors it, and from graph to graph may drift off the selection, or off them
    // all.
    const Box seen = camera_.ToScene(Box{{}, viewport_.size()});
    const auto is_seen = [&](const Scene::Card& card) { return !card.open && card.box.Meets(seen); };
    if (is_new_tree && (sees_selection_ || std::ranges::none_of(picture_->scene.cards, is_seen)))
      reveal_version_ = kNone;
    if (!std::ranges::equal(before, picture_->scene.cards, {}, &Scene::Card::box, &Scene::Card::box)) fitting_.reset();
  }
  if (std::exchange(reveal_version_, model_->reveal_version()) != model_->reveal_version()) Reveal();
  if (const Spot current = model_->current()) {
    const Box& box = picture_->scene.cards[picture_->scene.card_of[current.node]].box;
    sees_selection_ = camera_.zoom >= kDetailZoom && Box{{}, viewport_.size()}.Holds(camera_.ToScreen(box));
  }
  if (glide_ < 1) glide_ = EaseSince(glide_start_);
  if (transition_.progress < 1) transition_.progress = EaseSince(transition_start_);
  RefreshMarks();
}

void GraphPanel::LayOut(bool keeps_columns) {
  const std::optional<Picture> before = std::exchange(picture_, std::nullopt);
  const bool is_same_tree = before && before->tree == model_->shared_tree();
  picture_.emplace(*model_, is_same_tree ? before->faces : std::make_shared<Faces>(model_->shared_tree()), Room(),
                   keeps_columns ? before->scene.breaks : layout::Breaks(), orderer_);
  model_version_ = model_->version();
  laid_out_for_ = viewport_.size();
  marks_.reset();
  transition_ = {};
  if (!is_same_tree) walk_ = {};
  if (before) StartTransition(*before);
}

// The card that is to stay where it is: the one that was opened or closed, or else the selection, or else the one
// nearest the middle.
int GraphPanel::AnchorIn(const Picture& before) {
  if (const int toggled = model_->TakeToggled(); toggled != kNone && before.tree == picture_->tree) {
    return before.scene.card_of[toggled];
  }
  const Box view = camera_.ToScene(Box{{}, viewport_.size()});
  const int selected = model_->current() ? picture_->scene.card_of[model_->current().node] : kNone;
  int anchor = 0;
  float nearest = std::numeric_limits<float>::infinity();
  for (int card = 1; card < std::ssize(before.scene.cards); ++card) {
    const int same = picture_->CardLike(before, card);
    const Box& box = before.scene.cards[card].box;
    const Point offset = box.min - view.center();
    const float distance = same == selected && view.Meets(box) ? 0 : std::hypot(offset.x, offset.y);
    if (same == kNone || distance >= nearest) continue;
    nearest = distance;
    anchor = card;
  }
  return anchor;
}

void GraphPanel::StartTransition(const Picture& before) {
  const Scene& scene = picture_->scene;
  const int anchor = AnchorIn(before);
  int successor = picture_->CardLike(before, anchor);
  // A rest that has opened leaves its place to its first child.
  if (successor == kNone) successor = scene.card_of[before.scene.cards[anchor].node + 1];
  const Point shift = scene.cards[successor].box.min - before.scene.cards[anchor].box.min;
  camera_.origin = camera_.origin - shift * camera_.zoom;
  glide_from_.origin = glide_from_.origin - shift * glide_from_.zoom;
  if (std::ranges::equal(before.scene.cards, scene.cards, {}, &Scene::Card::box, &Scene::Card::box)) return;

  std::vector<Transition::Start>& starts = transition_.starts;
  starts.assign(scene.cards.size(), {.is_new = true});
  for (int card = 0; card < std::ssize(before.scene.cards); ++card) {
    const int same = picture_->CardLike(before, card);
    if (same != kNone) starts[same] = {before.scene.cards[card].box.Moved(shift)};
  }
  // A new card grows with the frame around it.
  for (size_t card = 1; card < starts.size(); ++card) {
    if (!starts[card].is_new) continue;
    const Box& end = scene.cards[scene.cards[card].parent].box;
    const Box& start = starts[scene.cards[card].parent].box;
    const auto back = [&](Point point) {
      return start.min + Point{(point.x - end.min.x) * start.width() / end.width(),
                               (point.y - end.min.y) * start.height() / end.height()};
    };
    starts[card].box = {back(scene.cards[card].box.min), back(scene.cards[card].box.max)};
  }
  transition_.progress = 0;
  transition_start_ = ImGui::GetTime();
}

void GraphPanel::RefreshMarks() {
  const analysis::Run& run = state_.run();
  const auto color_by = static_cast<ColorBy>(color_by_);
  MarksKey key = {{color_by_, traces_ ? 1 : 0, state_.selection_version(), state_.cursor(), std::ssize(run.failures()),
                   run.revision(Track::kSamples), color_by == ColorBy::kTime ? run.revision(Track::kTimeline) : 0,
                   color_by == ColorBy::kGradient ? run.revision(Track::kHealth) : 0},
                  state_.watches()};
  if (marks_ && key == marks_key_) return;
  marks_key_ = std::move(key);
  marks_ = Marks(*model_, *picture_, color_by, traces_);
}

Point GraphPanel::Room() const {
  return {std::max(viewport_.width() - kGrid, kRowHeight), std::max(viewport_.height() - 2 * kGrid, kRowHeight)};
}

Camera GraphPanel::FittedCamera(float least_zoom) const {
  const Scene& scene = picture_->scene;
  const float zoom = ScaleToFit(scene.size(), Room());
  if (zoom >= least_zoom || scene.cards.size() < 2) return {(viewport_.size() - scene.size() * zoom) * 0.5f, zoom};
  const Point spare = viewport_.size() - scene.size() * kReadingZoom;
  const float x = std::min(0.0f, viewport_.width() / 2 - scene.cards[1].box.center().x * kReadingZoom);
  return {{spare.x > 0 ? spare.x / 2 : x, std::max(spare.y / 2, kGrid)}, kReadingZoom};
}

Camera GraphPanel::camera() const {
  return {viewport_.min + Between(glide_from_.origin, camera_.origin, glide_),
          std::lerp(glide_from_.zoom, camera_.zoom, glide_)};
}

void GraphPanel::Glide(Camera to) {
  glide_from_ = camera();
  glide_from_.origin = glide_from_.origin - viewport_.min;
  camera_ = to;
  glide_ = 0;
  glide_start_ = ImGui::GetTime();
}

// Some of the scene always stays in sight.
void GraphPanel::Jump(Camera to) {
  const Point size = picture_->scene.size() * to.zoom;
  const float margin = std::min({6 * kGrid, size.x, size.y});
  to.origin = {std::min(std::max(to.origin.x, margin - size.x), viewport_.width() - margin),
               std::min(std::max(to.origin.y, margin - size.y), viewport_.height() - margin)};
  glide_from_ = camera_ = to;
  glide_ = 1;
}

Camera GraphPanel::Zoomed(Camera from, Point about, float factor) const {
  const float zoom = std::clamp(from.zoom * factor, std::min({kMinZoom, FittedCamera(0).zoom, from.zoom}), kMaxZoom);
  return {about - from.ToScene(about) * zoom, zoom};
}

void GraphPanel::Reveal() {
  if (!model_->current()) return;
  const Scene& scene = picture_->scene;
  Box box = scene.cards[scene.card_of[model_->current().node]].box;
  if (state_.selection().kind == Item::Kind::kKernel) {
    for (const int op : state_.selected_ops()) {
      if (const int card = picture_->CardOf(Item::Op(op)); card != kNone) box = box.With(scene.cards[card].box);
    }
  }
  const Box view = {{}, viewport_.size()};
  if (camera_.zoom >= (fitting_ ? kLeastFirstZoom : kDetailZoom) && view.Holds(camera_.ToScreen(box))) return;

  fitting_.reset();
  box = box.Grown(5 * kGrid);
  const float readable = camera_.zoom < kDetailZoom ? kReadingZoom : camera_.zoom;
  const float fitting = std::min(view.width() / box.width(), view.height() / box.height());
  const float zoom = std::min(readable, std::max(fitting, kLeastFirstZoom));
  Camera to = camera_;
  // A step to a neighbour scrolls just enough, and a leap puts its target in the middle.
  if (zoom != to.zoom || !view.Grown(8 * kGrid).Meets(to.ToScreen(box)))
    to = {view.center() - box.center() * zoom, zoom};
  const Box seen = to.ToScreen(box);
  to.origin = to.origin +
              Point{ShiftInto(seen.min.x, seen.max.x, view.width()), ShiftInto(seen.min.y, seen.max.y, view.height())};
  Glide(to);
}

std::optional<Camera> GraphPanel::minimap() const {
  const Scene& scene = picture_->scene;
  const Point room = {std::min(kMinimapSize.x, viewport_.width() / 4),
                      std::min(kMinimapSize.y, viewport_.height() / 3)};
  if (room.x < 6 * kGrid || room.y < 6 * kGrid) return std::nullopt;
  if (Box{{}, viewport_.size()}.Grown(2 * kGrid * camera_.zoom).Holds(camera_.ToScreen(scene.cards[0].box)))
    return std::nullopt;
  const float zoom = std::min(ScaleToFit(scene.size(), room), 0.2f);
  return Camera{viewport_.max - Point{12, 12} - scene.size() * zoom, zoom};
}

void GraphPanel::Draw() {
  const Theme& theme = CurrentTheme();
  const Point corner = FromImGui(ImGui::GetCursorScreenPos());
  const Box area = {corner, corner + FromImGui(ImGui::GetContentRegionAvail())};
  if (area.width() < kRowHeight || area.height() < 3 * kBarHeight) return;
  viewport_ = {area.min + Point{0, kBarHeight}, area.max - Point{0, kRowHeight}};
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled(ToImGui(area.min), ToImGui(area.max), theme.panel);
  DrawToolbar();
  Refresh();
  ImGui::SetCursorScreenPos(ToImGui(viewport_.min));
  if (picture_->scene.cards.size() == 1) {
    return EmptyState(Icon::kGraph, "This step has no forward ops",
                      state_.index().graph().ops.empty() ? "Move the step cursor to a step that computes something."
                                                         : "Press B to show the backward pass and the updates.");
  }
  DrawCanvas();
  DrawHairline(list, ToImGui(viewport_.min), {viewport_.max.x, viewport_.min.y});
  DrawHairline(list, {viewport_.min.x, viewport_.max.y}, ToImGui(viewport_.max));
  ImGui::SetCursorScreenPos({area.min.x + kGrid, viewport_.max.y + kGrid / 2});
  ShowLegend(*picture_, *marks_);
  ImGui::SameLine(0, 0);
  ImGui::Dummy({0, 0});
}

void GraphPanel::DrawToolbar() {
  const Point corner = FromImGui(ImGui::GetCursorScreenPos());
  float room = viewport_.width() - 2 * kGrid;
  const auto takes = [&](float width) { return width <= room && (room -= width + kGrid, true); };
  constexpr float kZoomWidth = 44;
  constexpr float kViewWidth = 3 * kRowHeight + kZoomWidth;
  constexpr float kColorWidth = 152;
  const std::vector<std::string_view> passes = {"Forward", "+ Backward", "+ Updates"};
  float passes_width = 0;
  for (const std::string_view pass : passes) passes_width += ButtonWidth(pass);

  ImGui::SetCursorScreenPos(ToImGui(corner + Point{kGrid, kGrid / 2}));
  if (takes(passes_width)) {
    Segmented(passes, &model_->shown);
    Tooltip("Which of the step's ops to show", "B");
    ImGui::SameLine();
  }
  if (takes(kColorWidth)) {
    Dropdown("color", {"Colour by op", "Colour by time", "Colour by memory", "Colour by gradient"}, &color_by_,
             kColorWidth);
    Tooltip("What a card's colour means", "C");
    ImGui::SameLine();
  }
  const bool has_view_buttons = takes(kViewWidth);
  if (takes(ButtonWidth("Trace"))) {
    commands_.Button("graph.trace", "Trace", {.on = traces_, .flat = true});
    ImGui::SameLine(0, 0);
  }
  if (takes(ButtonWidth("Collapse") - kGrid)) commands_.Button("graph.collapse", "Collapse", {.flat = true});
  if (!has_view_buttons) return;
  ImGui::SetCursorScreenPos({viewport_.max.x - kGrid - kViewWidth, corner.y + kGrid / 2});
  commands_.Button("graph.zoom_out", "", {.icon = Icon::kMinus, .flat = true});
  ImGui::SameLine(0, 0);
  Text(absl::StrCat(std::max(1L, std::lround(100 * camera_.zoom)), "%"),
       {Font::kSmallMono, CurrentTheme().secondary, TextStyle::Align::kCenter}, kZoomWidth);
  ImGui::SameLine(0, 0);
  commands_.Button("graph.zoom_in", "", {.icon = Icon::kPlus, .flat = true});
  ImGui::SameLine(0, 0);
  commands_.Button("graph.fit", "", {.icon = Icon::kFit, .flat = true});
}

void GraphPanel::DrawCanvas() {
  ImGui::InvisibleButton("canvas", ToImGui(viewport_.size()),
                         ImGuiButtonFlags_MouseButtonLeft | ImGuiButtonFlags_MouseButtonMiddle);
  const Spot pointed = HandlePointer();
  const bool previews = pointed && pointed != clicked_ && ImGui::IsItemHovered(ImGuiHoveredFlags_ForTooltip);
  RefreshMarks();

  Sight sight = {*picture_, *marks_, transition_, camera(), viewport_};
  const Item hovered = state_.hovered();
  if (pointed) {
    state_.Hover(model_->ItemAt(pointed));
    sight.hovered_value = pointed.value;
    if (pointed.value == kNone) sight.hovered_cards = {picture_->scene.card_of[pointed.node]};
  } else if (hovered.kind == Item::Kind::kKernel) {
    for (const int op : state_.index().OpsOf(hovered)) sight.hovered_cards.push_back(picture_->CardOf(Item::Op(op)));
    std::ranges::sort(sight.hovered_cards);
  } else {
    sight.hovered_cards = {picture_->CardOf(hovered)};
    if (hovered.kind == Item::Kind::kValue) sight.hovered_value = hovered.id;
  }

  ImDrawList* list = ImGui::GetWindowDrawList();
  list->PushClipRect(ToImGui(viewport_.min), ToImGui(viewport_.max), true);
  MarkPannable(ToImGui(viewport_.min), ToImGui(viewport_.max));
  list->AddRectFilled(ToImGui(viewport_.min), ToImGui(viewport_.max), CurrentTheme().canvas);
  cards_in_sight_ = Paint(list, sight);
  if (const std::optional<Camera> map = minimap()) PaintMinimap(list, sight, *map);
  list->PopClipRect();

  // The whole of a frame can be clicked, but only its title has a preview.
  if (!previews) return;
  const Scene::Card& card = picture_->scene.cards[picture_->scene.card_of[pointed.node]];
  if (!card.open || camera().ToScene(FromImGui(ImGui::GetMousePos())).y < card.box.min.y + layout::kHeader) {
    ShowPreview(*model_, pointed);
  }
}

// Returns what the pointer is over.
Spot GraphPanel::HandlePointer() {
  const ImGuiIO& io = ImGui::GetIO();
  const Point mouse = FromImGui(io.MousePos);
  const std::optional<Camera> map = minimap();
  const bool is_over_map = map && map->ToScreen(picture_->scene.cards[0].box).Grown(kGrid / 2).Holds(mouse);
  if (ImGui::IsItemActivated()) {
    drags_minimap_ = is_over_map;
    has_dragged_ = false;
  }
  if (ImGui::IsItemActive() && drags_minimap_ && map) {
    fitting_.reset();
    Jump({viewport_.size() * 0.5f - map->ToScene(mouse) * camera_.zoom, camera_.zoom});
    return {};
  }
  for (const ImGuiMouseButton button : {ImGuiMouseButton_Left, ImGuiMouseButton_Middle}) {
    if (!ImGui::IsItemActive() || !ImGui::IsMouseDragging(button)) continue;
    const ImVec2 moved = std::exchange(has_dragged_, true) ? io.MouseDelta : ImGui::GetMouseDragDelta(button);
    fitting_.reset();
    Jump({camera_.origin + FromImGui(moved), camera_.zoom});
    ImGui::SetMouseCursor(ImGuiMouseCursor_ResizeAll);
    return {};
  }
  if (!ImGui::IsItemHovered()) return {};
  if (io.MouseWheel != 0 || io.MouseWheelH != 0) {
    fitting_.reset();
    Camera to = Zoomed(camera_, mouse - viewport_.min, std::pow(kZoomPerNotch, io.MouseWheel));
    to.origin.x += 4 * kGrid * io.MouseWheelH;
    Jump(to);
  }
  if (is_over_map) return {};

  const Camera view = camera();
  const Point point = view.ToScene(mouse);
  const Spot spot = picture_->SpotAt(point, view.zoom);
  if (spot != clicked_ && transition_.progress >= 1) clicked_ = {};
  if (!ImGui::IsItemDeactivated() || !ImGui::IsMouseReleased(ImGuiMouseButton_Left) || has_dragged_ || drags_minimap_) {
    return spot;
  }
  clicked_ = spot;
  const bool is_double = io.MouseClickedLastCount[ImGuiMouseButton_Left] % 2 == 0;
  if (!is_double || spot != model_->current()) model_->Choose(spot, false);
  if (!spot || spot.value != kNone) return spot;
  // A single click on its chevron does as much.
  const Point corner = picture_->scene.cards[picture_->scene.card_of[spot.node]].box.min;
  const bool on_chevron = view.zoom >= kDetailZoom && Box{corner, corner + Point{24, layout::kHeader}}.Holds(point);
  if (on_chevron != is_double) model_->SetOpen(spot.node, !model_->IsOpen(spot.node));
  return spot;
}

std::vector<std::unique_ptr<Panel>> MakeGraphPanelsWith(State& state, Commands& commands, layout::Graphviz graphviz) {
  const auto model = std::make_shared<GraphModel>(state);
  std::vector<std::unique_ptr<Panel>> panels;
  panels.push_back(MakeOutlinePanel(model, commands));
  panels.push_back(std::make_unique<GraphPanel>(model, commands, std::move(graphviz)));
  return panels;
}

std::vector<std::unique_ptr<Panel>> MakeGraphPanels(State& state, Commands& commands) {
  return MakeGraphPanelsWith(state, commands, layout::FindGraphviz());
}

}  // namespace nnc::viewer
