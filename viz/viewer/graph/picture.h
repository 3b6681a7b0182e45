// A scene with all that is written on it, and what lies under a point of it.

#ifndef VIZ_VIEWER_GRAPH_PICTURE_H_
#define VIZ_VIEWER_GRAPH_PICTURE_H_

#include <memory>
#include <string>
#include <vector>

#include "viz/layout/scene.h"
#include "viz/viewer/graph/face.h"
#include "viz/viewer/graph/model.h"

namespace nnc::viewer {

using layout::Scene;

// Below this zoom, cards have only their titles and wires have no labels.
inline constexpr float kDetailZoom = 0.72f;

// The scene's point p is at origin + p × zoom.
struct Camera {
  Point ToScreen(Point point) const { return origin + point * zoom; }
  Box ToScreen(const Box& box) const { return {ToScreen(box.min), ToScreen(box.max)}; }
  Point ToScene(Point point) const { return (point - origin) * (1 / zoom); }
  Box ToScene(const Box& box) const { return {ToScene(box.min), ToScene(box.max)}; }

  Point origin;
  float zoom = 1;
};

struct Picture {
  // A shape, beside the start of a wire.
  struct Label {
    int wire = 0;
    std::string text;
    Box box;
    bool at_left = false;
  };

  Picture(const GraphModel& model, std::shared_ptr<Faces> faces, Point room, layout::Breaks breaks,
          layout::Orderer& orderer);

  const Node& NodeOf(int card) const { return (*tree)[scene.cards[card].node]; }
  const Face& FaceOf(int card) const { return (*faces)[scene.cards[card].node]; }
  // kNone if it is not shown.
  int CardOf(Item item) const;
  // The card that stands for another picture's, which may be of another program. kNone if there is none.
  int CardLike(const Picture& other, int card) const;
  Spot SpotOf(const Scene::Wire& wire) const;
  // A chip, a card, a wire or its label, or else the innermost frame.
  Spot SpotAt(Point point, float zoom) const;

  std::shared_ptr<const Hierarchy> tree;
  std::shared_ptr<Faces> faces;
  Scene scene;
  std::vector<Label> labels;
};

// Opens as much of the model, its largest parts first, as stays readable in `room`. Of a repeat it opens the first.
void OpenFirstView(GraphModel& model, const std::shared_ptr<Faces>& faces, Point room);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_PICTURE_H_
