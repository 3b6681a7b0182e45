// The Graph panel: its camera, its commands, and what the pointer does.

#ifndef VIZ_VIEWER_GRAPH_GRAPH_PANEL_H_
#define VIZ_VIEWER_GRAPH_GRAPH_PANEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "viz/layout/orderer.h"
#include "viz/viewer/commands.h"
#include "viz/viewer/graph/marks.h"
#include "viz/viewer/graph/model.h"
#include "viz/viewer/graph/painter.h"
#include "viz/viewer/graph/picture.h"
#include "viz/viewer/graph/walk.h"
#include "viz/viewer/panel.h"

namespace nnc::viewer {

class GraphPanel : public Panel {
 public:
  GraphPanel(std::shared_ptr<GraphModel> model, Commands& commands, layout::Graphviz graphviz);

  void Update() override;
  void Draw() override;
  bool is_busy() const override;

  // What the last frame showed, once there has been one.
  GraphModel& model() const { return *model_; }
  const Picture& picture() const { return *picture_; }
  const Marks& marks() const { return *marks_; }
  const layout::Orderer& orderer() const { return orderer_; }
  const Box& viewport() const { return viewport_; }
  int cards_in_sight() const { return cards_in_sight_; }
  // From the scene to the screen.
  Camera camera() const;
  // Nothing while the whole scene is in sight.
  std::optional<Camera> minimap() const;

 private:
  // All that the marks depend on, but for the picture.
  struct MarksKey {
    friend bool operator==(const MarksKey&, const MarksKey&) = default;

    std::vector<int64_t> numbers;
    std::vector<std::string> watches;
  };

  void AddCommands();
  void Refresh();
  void LayOut(bool keeps_columns);
  void StartTransition(const Picture& before);
  int AnchorIn(const Picture& before);
  void RefreshMarks();

  Point Room() const;
  Camera FittedCamera(float least_zoom) const;
  void Glide(Camera to);
  void Jump(Camera to);
  Camera Zoomed(Camera from, Point about, float factor) const;
  void Reveal();

  void DrawToolbar();
  void DrawCanvas();
  Spot HandlePointer();

  std::shared_ptr<GraphModel> model_;
  State& state_;
  Commands& commands_;
  layout::Orderer orderer_;
  int color_by_ = 0;
  bool traces_ = false;

  std::optional<Picture> picture_;
  std::optional<Marks> marks_;
  MarksKey marks_key_;
  Walk walk_;
  int64_t model_version_ = 0;
  int run_version_ = kNone;
  int reveal_version_ = 0;
  Transition transition_;
  double transition_start_ = 0;

  Box viewport_;
  Point laid_out_for_;
  // Both from the viewport's corner.
  Camera glide_from_;
  Camera camera_;
  double glide_start_ = 0;
  float glide_ = 1;
  // Until the user moves it or opens something, the picture keeps fitting the panel, at this zoom or more.
  std::optional<float> fitting_;
  bool wants_fit_ = false;
  bool sees_selection_ = false;  // As of the last graph that had it.

  int cards_in_sight_ = 0;
  bool drags_minimap_ = false;
  bool has_dragged_ = false;
  Spot clicked_;
};

// As MakeGraphPanels, with this Graphviz in place of the one that is found.
std::vector<std::unique_ptr<Panel>> MakeGraphPanelsWith(State& state, Commands& commands, layout::Graphviz graphviz);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_GRAPH_PANEL_H_
