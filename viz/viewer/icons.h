// Small line drawings, which stay sharp at any scale and need no font.

#ifndef VIZ_VIEWER_ICONS_H_
#define VIZ_VIEWER_ICONS_H_

#include <imgui.h>

#include "viz/viewer/theme.h"

namespace nnc::viewer {

enum class Icon : uint8_t {
  kNone,
  kLeft,  // The four chevrons.
  kRight,
  kUp,
  kDown,
  kPlay,
  kPause,
  kStep,
  kEnd,
  kClose,
  kPlus,
  kMinus,
  kCheck,
  kSearch,
  kEye,
  kFit,
  kCopy,
  kExternal,
  kFile,
  kFolder,
  kWarning,
  kFailure,
  kGraph,
  kChart,
  kClock,
  kLayers,
  kDiff,
  kGradient,
  kTheme,
  kHelp,
  kMenu,
  kDot,
};

void DrawIcon(ImDrawList* list, Icon icon, ImVec2 center, Color color, float size = 16);
// As an item, kLineHeight square. Colour 0 is the theme's `secondary`.
void ShowIcon(Icon icon, Color color = 0);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_ICONS_H_
