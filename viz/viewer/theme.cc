#include "viz/viewer/theme.h"

#include <imgui.h>
#include <implot.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <span>

#include "models/io/embed.h"

NNC_EMBED(sans_font, "external/libraries/fonts/Ubuntu-R.ttf");
NNC_EMBED(strong_font, "external/libraries/fonts/Ubuntu-M.ttf");
NNC_EMBED(mono_font, "external/libraries/fonts/SourceCodePro-Regular.ttf");
NNC_EMBED(fallback_font, "external/libraries/fonts/DejaVuSans.ttf");

namespace nnc::viewer {
namespace {

constexpr Color Rgb(uint32_t hex) { return IM_COL32(hex >> 16, (hex >> 8) & 0xFF, hex & 0xFF, 0xFF); }

constexpr Theme kDark = {
    .is_dark = true,
    .canvas = Rgb(0x14161A),
    .panel = Rgb(0x1C1F25),
    .raised = Rgb(0x252932),
    .hovered = Rgb(0x2C313B),
    .selected = Rgb(0x1D324C),
    .text = Rgb(0xE3E6EB),
    .secondary = Rgb(0x9AA3B2),
    .accent = Rgb(0x5AA9FF),
    .failure = Rgb(0xFF6B6B),
    .warning = Rgb(0xE8B04B),
    .on_accent = Rgb(0x0E1116),
    .border = Rgb(0x323843),
    .edge = Rgb(0x667082),
    .families = {{{Rgb(0x21344E), Rgb(0x5B8FD1)},
                  {Rgb(0x332B4B), Rgb(0x9279C9)},
                  {Rgb(0x1C393B), Rgb(0x4A9FA3)},
                  {Rgb(0x283921), Rgb(0x72A55A)},
                  {Rgb(0x3B3426), Rgb(0xA8966B)},
                  {Rgb(0x44293A), Rgb(0xC078A3)}}},
};

constexpr Theme kLight = {
    .is_dark = false,
    .canvas = Rgb(0xEEF0F4),
    .panel = Rgb(0xF9FAFC),
    .raised = Rgb(0xFFFFFF),
    .hovered = Rgb(0xE6E9EF),
    .selected = Rgb(0xDAE8FA),
    .text = Rgb(0x1C1F25),
    .secondary = Rgb(0x515B6B),
    .accent = Rgb(0x125FB8),
    .failure = Rgb(0xB92525),
    .warning = Rgb(0x845400),
    .on_accent = Rgb(0xFFFFFF),
    .border = Rgb(0xD3D8E0),
    .edge = Rgb(0x7F8999),
    .families = {{{Rgb(0xD3E4FA), Rgb(0x5B8FD1)},
                  {Rgb(0xE5DCF6), Rgb(0x9279C9)},
                  {Rgb(0xCFECEC), Rgb(0x4A9FA3)},
                  {Rgb(0xDDEFD3), Rgb(0x72A55A)},
                  {Rgb(0xEEE7D8), Rgb(0xA8966B)},
                  {Rgb(0xF5DDEB), Rgb(0xC078A3)}}},
};

constexpr std::array kViridis = {Rgb(0x440154), Rgb(0x472D7B), Rgb(0x3B528B), Rgb(0x2C728E), Rgb(0x21918C),
                                 Rgb(0x28AE80), Rgb(0x5EC962), Rgb(0xADDC30), Rgb(0xFDE725)};
// Zero is close to the background, so that what stands out is what is large.
constexpr std::array kDivergingOnDark = {Rgb(0x9CCBFF), Rgb(0x3A74B8), Rgb(0x22262E), Rgb(0xB0692A), Rgb(0xFFC98F)};
constexpr std::array kDivergingOnLight = {Rgb(0x174E8C), Rgb(0x74A9DE), Rgb(0xFAFAFA), Rgb(0xEDA557), Rgb(0x8F4705)};

const Theme* current_theme = &kDark;

ImFont* sans_face = nullptr;
ImFont* strong_face = nullptr;
ImFont* mono_face = nullptr;

double Luminance(Color color) {
  const auto linear = [](double c) { return c <= 0.04045 ? c / 12.92 : std::pow((c + 0.055) / 1.055, 2.4); };
  const ImVec4 rgb = ImGui::ColorConvertU32ToFloat4(color);
  return 0.2126 * linear(rgb.x) + 0.7152 * linear(rgb.y) + 0.0722 * linear(rgb.z);
}

void Paint(ImVec4* slots, Color color, std::initializer_list<int> which) {
  for (const int slot : which) slots[slot] = ImGui::ColorConvertU32ToFloat4(color);
}

void StyleImGui(const Theme& theme) {
  ImGuiStyle& style = ImGui::GetStyle();
  style.WindowPadding = {kGrid, kGrid};
  style.WindowMinSize = {1, 1};
  style.FramePadding = {kGrid, (kRowHeight - kLineHeight) / 2};
  style.ItemSpacing = {kGrid, kGrid / 2};
  style.ItemInnerSpacing = {kGrid / 2, kGrid / 2};
  style.CellPadding = {6, 0};
  style.IndentSpacing = 2 * kGrid;
  style.WindowRounding = style.PopupRounding = style.FrameRounding = style.GrabRounding = kCorner;
  style.FrameBorderSize = 1;
  style.ScrollbarSize = 10;
  style.ScrollbarPadding = 2;
  style.GrabMinSize = 2 * kGrid;
  style.HoverDelayShort = 0.25f;

  ImVec4* slots = style.Colors;
  // First all of them, so that none keeps ImGui's own blue.
  std::fill_n(slots, ImGuiCol_COUNT, ImGui::ColorConvertU32ToFloat4(theme.border));
  Paint(slots, 0,
        {ImGuiCol_ChildBg, ImGuiCol_BorderShadow, ImGuiCol_ScrollbarBg, ImGuiCol_TableRowBg, ImGuiCol_TableRowBgAlt,
         ImGuiCol_TableHeaderBg, ImGuiCol_NavCursor});
  Paint(slots, theme.text, {ImGuiCol_Text, ImGuiCol_InputTextCursor});
  Paint(slots, theme.secondary, {ImGuiCol_TextDisabled, ImGuiCol_ScrollbarGrabActive});
  Paint(slots, theme.panel, {ImGuiCol_WindowBg});
  Paint(slots, theme.raised, {ImGuiCol_PopupBg, ImGuiCol_Button});
  Paint(slots, theme.is_dark ? theme.canvas : theme.raised,
        {ImGuiCol_FrameBg, ImGuiCol_FrameBgHovered, ImGuiCol_FrameBgActive});
  Paint(slots, theme.hovered, {ImGuiCol_ButtonHovered, ImGuiCol_HeaderHovered});
  Paint(slots, theme.selected, {ImGuiCol_ButtonActive, ImGuiCol_Header, ImGuiCol_HeaderActive});
  Paint(slots, Mix(theme.border, theme.edge, 0.4f), {ImGuiCol_ScrollbarGrab});
  Paint(slots, theme.edge, {ImGuiCol_ScrollbarGrabHovered});
  Paint(slots, theme.accent,
        {ImGuiCol_CheckMark, ImGuiCol_SliderGrab, ImGuiCol_SliderGrabActive, ImGuiCol_SeparatorHovered,
         ImGuiCol_SeparatorActive, ImGuiCol_TextLink, ImGuiCol_PlotLines, ImGuiCol_PlotHistogram});
  Paint(slots, WithAlpha(theme.accent, 0.35f), {ImGuiCol_TextSelectedBg});
}

void StyleImPlot(const Theme& theme) {
  ImPlotStyle& style = ImPlot::GetStyle();
  style.LineWeight = 1.5f;
  style.MarkerSize = 3;
  style.MinorAlpha = 0;
  style.MajorTickLen = style.MinorTickLen = {0, 0};
  style.PlotPadding = {kGrid / 2, kGrid};
  style.LabelPadding = {6, kGrid / 2};
  style.FitPadding = {0, 0.1f};
  style.PlotMinSize = {64, 48};
  Paint(style.Colors, 0, {ImPlotCol_FrameBg, ImPlotCol_AxisBgHovered, ImPlotCol_AxisBgActive});
  Paint(style.Colors, theme.canvas, {ImPlotCol_PlotBg});
  Paint(style.Colors, theme.border, {ImPlotCol_PlotBorder});
  Paint(style.Colors, WithAlpha(theme.border, 0.6f), {ImPlotCol_AxisGrid});
  Paint(style.Colors, theme.secondary, {ImPlotCol_AxisText, ImPlotCol_Crosshairs});
  Paint(style.Colors, theme.accent, {ImPlotCol_Selection});

  const char* name = theme.is_dark ? "nnc dark" : "nnc light";
  if (ImPlot::GetColormapIndex(name) == -1) {
    const std::array series = {theme.accent, theme.families[1].line, theme.families[2].line, theme.families[5].line};
    ImPlot::AddColormap(name, series.data(), series.size());
  }
  style.Colormap = ImPlot::GetColormapIndex(name);
}

ImFont* AddFace(const std::byte& bytes, size_t size, float lowered_by = 0) {
  const auto add = [](const std::byte& data, size_t count, ImFontConfig& config) {
    config.FontDataOwnedByAtlas = false;
    // ImGui only reads them.
    return ImGui::GetIO().Fonts->AddFontFromMemoryTTF(const_cast<std::byte*>(&data), count, kLineHeight, &config);
  };
  ImFontConfig config;
  config.GlyphOffset.y = lowered_by;
  ImFont* face = add(bytes, size, config);
  config.MergeMode = true;
  add(nnc_fallback_font, nnc_fallback_font_size, config);
  return face;
}

}  // namespace

const Theme& DarkTheme() { return kDark; }
const Theme& LightTheme() { return kLight; }
const Theme& CurrentTheme() { return *current_theme; }

void UseTheme(const Theme& theme) {
  current_theme = &theme;
  StyleImGui(theme);
  StyleImPlot(theme);
}

Color WithAlpha(Color color, float alpha) {
  return (color & ~IM_COL32_A_MASK) | static_cast<Color>(std::lround(std::clamp(alpha, 0.0f, 1.0f) * 255))
                                          << IM_COL32_A_SHIFT;
}

Color Mix(Color a, Color b, float t) {
  const auto share = static_cast<Color>(std::clamp(t, 0.0f, 1.0f) * 256);
  Color mixed = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    mixed |= (((a >> shift) & 0xFF) * (256 - share) + ((b >> shift) & 0xFF) * share) / 256 << shift;
  }
  return mixed;
}

double Contrast(Color a, Color b) {
  const double ratio = (Luminance(a) + 0.05) / (Luminance(b) + 0.05);
  return std::max(ratio, 1 / ratio);
}

Color TextOn(Color background) {
  return Contrast(background, IM_COL32_BLACK) > Contrast(background, IM_COL32_WHITE) ? IM_COL32_BLACK : IM_COL32_WHITE;
}

Color MapColor(ColorMap map, double t) {
  if (std::isnan(t)) return CurrentTheme().failure;
  std::span<const Color> stops = kViridis;
  if (map == ColorMap::kDiverging) stops = CurrentTheme().is_dark ? kDivergingOnDark : kDivergingOnLight;
  const double position = std::clamp(t, 0.0, 1.0) * (stops.size() - 1);
  const size_t below = std::min(static_cast<size_t>(position), stops.size() - 2);
  return Mix(stops[below], stops[below + 1], position - below);
}

void LoadFonts() {
  // The offsets put the baselines level, and capitals in the middle of their line.
  sans_face = AddFace(nnc_sans_font, nnc_sans_font_size, -1);
  strong_face = AddFace(nnc_strong_font, nnc_strong_font_size, -1);
  mono_face = AddFace(nnc_mono_font, nnc_mono_font_size);
  ImGui::GetStyle().FontSizeBase = kLineHeight;
}

ImFont* FaceOf(Font font) {
  if (font == Font::kMono || font == Font::kSmallMono) return mono_face;
  return font == Font::kStrong || font == Font::kTitle ? strong_face : sans_face;
}

// A line of 16 gives the sans an em of 14.
float SizeOf(Font font) {
  if (font == Font::kSmall || font == Font::kSmallMono) return 14;
  return font == Font::kTitle ? 24 : kLineHeight;
}

FontScope::FontScope(Font font) { ImGui::PushFont(FaceOf(font), SizeOf(font)); }
FontScope::~FontScope() { ImGui::PopFont(); }

}  // namespace nnc::viewer
