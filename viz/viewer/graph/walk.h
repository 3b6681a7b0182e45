// Where the arrow keys lead: along the wires in sight to a producer or a consumer, and sideways to a sibling.

#ifndef VIZ_VIEWER_GRAPH_WALK_H_
#define VIZ_VIEWER_GRAPH_WALK_H_

#include <vector>

#include "viz/viewer/graph/picture.h"

namespace nnc::viewer {

// Each gives nothing if there is nowhere to go, and the first card if nothing is selected.
class Walk {
 public:
  Spot Producer(const Picture& picture, Spot from);
  // Of an open group, its first child.
  Spot Consumer(const Picture& picture, Spot from);
  // The other places to which the last step could have led, if there were any; or else the group's other children.
  Spot Sibling(const Picture& picture, Spot from, int direction);

 private:
  Spot Follow(const Picture& picture, Spot from, bool to_producers);

  std::vector<Spot> choices_;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_WALK_H_
