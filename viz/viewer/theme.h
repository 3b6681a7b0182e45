// The viewer's colours, fonts and measures.
//
// Every length in the viewer is in points. The window multiplies them by the monitor's scale and rasterises the fonts
// at that scale, so no panel ever scales anything.

#ifndef VIZ_VIEWER_THEME_H_
#define VIZ_VIEWER_THEME_H_

#include <array>
#include <cstdint>

struct ImFont;

namespace nnc::viewer {

using Color = uint32_t;  // An ImU32.

inline constexpr float kGrid = 8;
inline constexpr float kCorner = 4;
inline constexpr float kLineHeight = 16;  // Of kSans, kStrong and kMono.
inline constexpr float kRowHeight = 24;   // Of buttons, fields and the rows of tables.
inline constexpr float kTransitionSeconds = 0.12f;

// Every colour for text has a contrast of at least 4.5 on every background.
struct Theme {
  struct Family {
    Color fill;  // A background for `text` and `secondary`.
    Color line;  // For borders, bars and swatches.
  };

  bool is_dark;
  // Backgrounds.
  Color canvas;  // Behind the graph, plots and code.
  Color panel;
  Color raised;  // Cards, buttons, popups.
  Color hovered;
  Color selected;
  // Text.
  Color text;
  Color secondary;
  Color accent;   // Selection, focus and links.
  Color failure;  // Nothing else is red.
  Color warning;
  Color on_accent;  // On a fill of `accent`, `failure` or `warning`.
  // Lines.
  Color border;  // Hairlines.
  Color edge;    // The graph's edges, and marks that carry no meaning by their colour.
  // In the order of the op families: contraction; norm and loss; reduction; element-wise; copy and index; update.
  std::array<Family, 6> families;
};

const Theme& DarkTheme();
const Theme& LightTheme();
const Theme& CurrentTheme();
// Also styles the current ImGui and ImPlot contexts.
void UseTheme(const Theme& theme);

Color WithAlpha(Color color, float alpha);
// `a` at 0, `b` at 1.
Color Mix(Color a, Color b, float t);
// WCAG's ratio, from 1 to 21.
double Contrast(Color a, Color b);
// Black or white, for text on a heat map's colour.
Color TextOn(Color background);

enum class ColorMap : uint8_t {
  kViridis,
  kDiverging,  // Blue below 0.5 and orange above.
};
// For t from 0 to 1, to which it is clamped. NaN has the colour of failure.
Color MapColor(ColorMap map, double t);

enum class Font : uint8_t {
  kSans,
  kStrong,
  kMono,  // Numbers, shapes and code.
  kSmall,
  kSmallMono,
  kTitle,
};
// Adds the embedded fonts to the current ImGui context.
void LoadFonts();
ImFont* FaceOf(Font font);
// As ImGui counts it: the height of a line.
float SizeOf(Font font);

// The font of ImGui's and ImPlot's own text while this lives.
class FontScope {
 public:
  explicit FontScope(Font font);
  FontScope(const FontScope&) = delete;
  FontScope& operator=(const FontScope&) = delete;
  ~FontScope();
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_THEME_H_
