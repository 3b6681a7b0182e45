// What a picture shows beyond the model's structure: the selection, a trace, watches, bad values and a measure.

#ifndef VIZ_VIEWER_GRAPH_MARKS_H_
#define VIZ_VIEWER_GRAPH_MARKS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "viz/viewer/graph/model.h"
#include "viz/viewer/graph/picture.h"

namespace nnc::viewer {

enum class ColorBy : uint8_t { kFamily, kTime, kMemory, kGradient };

// The worst comes last.
enum class Trouble : uint8_t {
  kNone,
  kInfinity,  // In a sample. A mask has them on purpose.
  kOnPath,    // Between a failure and the loss.
  kNaN,
  kOrigin,  // Of a failure.
};

struct Marks {
  struct Card {
    bool selected = false;
    int selected_inside = 0;  // Ops, of a closed group that is not itself selected.
    bool dimmed = false;
    bool watched = false;
    Trouble trouble = Trouble::kNone;
    std::optional<float> heat;  // From 0 to 1.
    std::string measure;
  };
  struct Wire {
    bool selected = false;  // Its value is.
    bool touched = false;   // One of its ends is selected.
    bool dimmed = false;
    bool on_path = false;
    bool fused_away = false;
  };
  struct Scale {
    std::string low;
    std::string high;
    std::string note;  // What is measured and when, or why nothing is.
  };

  Marks(GraphModel& model, const Picture& picture, ColorBy color_by, bool trace);

  std::vector<Card> cards;
  std::vector<Wire> wires;
  // For chips. Ascending.
  std::vector<int> watched_values;
  std::vector<int> bad_values;
  int selected_value = kNone;
  std::string origin;  // "NaN starts here".
  std::optional<int64_t> trouble_step;
  ColorBy color_by;
  Scale scale;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_MARKS_H_
