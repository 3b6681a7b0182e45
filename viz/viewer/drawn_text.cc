#include "viz/viewer/drawn_text.h"

#include <imgui_internal.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "viz/viewer/theme.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

// A glyph's box is this much larger than what can be seen of it.
constexpr float kSlack = 1;

// Four vertices that show a rectangle of the atlas, clockwise from the top left.
bool IsGlyphQuad(const ImDrawVert* v) {
  return v[0].uv.y == v[1].uv.y && v[0].uv.x < v[1].uv.x && v[1].uv.x == v[2].uv.x && v[1].uv.y < v[2].uv.y &&
         v[3].uv.x == v[0].uv.x && v[3].uv.y == v[2].uv.y;
}

struct Glyph {
  ImFontBaked* font;
  ImFontGlyph shape;
};

struct Run {
  std::string text;
  ImRect ink;
  ImRect clip;
  Color color;
  ImFontBaked* font;
  const ImDrawList* list;
  ImVec2 pen;            // Where the next glyph would start.
  bool is_trimmed;       // ImGui cut a glyph's quad itself.
  size_t covers_before;  // How many opaque triangles were drawn before it.
};

struct Cover {
  ImVec2 corners[3];
  ImRect clip;
};

class Frame {
 public:
  Frame() {
    auto& fonts = ImGui::GetIO().Fonts->Builder->BakedPool;
    for (int i = 0; i < fonts.Size; ++i) {
      if (fonts[i].WantDestroy) continue;
      for (const ImFontGlyph& shape : fonts[i].Glyphs) {
        if (!shape.Visible) continue;
        by_first_corner_[{shape.U0, shape.V0}] = by_last_corner_[{shape.U1, shape.V1}] = {&fonts[i], shape};
      }
    }
    for (const ImDrawList* list : ImGui::GetDrawData()->CmdLists) {
      for (const ImDrawCmd& command : list->CmdBuffer) Read(*list, command);
    }
    std::erase_if(runs_, [](const Run& run) { return !run.clip.Overlaps(run.ink); });
  }

  const std::vector<Run>& runs() const { return runs_; }

  static ImRect InSight(const Run& run) {
    ImRect box = run.ink;
    box.ClipWithFull(run.clip);
    return box;
  }

  // By something opaque that was drawn later.
  bool IsCovered(const Run& run, ImVec2 point) const {
    // Off the diagonal that two triangles of a rectangle share.
    point = {point.x + 0.013f, point.y + 0.007f};
    return std::any_of(covers_.begin() + run.covers_before, covers_.end(), [&](const Cover& cover) {
      return cover.clip.Contains(point) &&
             ImTriangleContainsPoint(cover.corners[0], cover.corners[1], cover.corners[2], point);
    });
  }

 private:
  void Read(const ImDrawList& list, const ImDrawCmd& command) {
    const ImDrawVert* vertices = list.VtxBuffer.Data + command.VtxOffset;
    const ImDrawIdx* indices = list.IdxBuffer.Data + command.IdxOffset;
    for (unsigned i = 0; i < command.ElemCount; i += 3) {
      const ImDrawIdx* at = indices + i;
      if (i + 6 <= command.ElemCount && at[1] == at[0] + 1 && at[5] == at[0] + 3 && IsGlyphQuad(vertices + at[0])) {
        AddGlyph(list, command.ClipRect, vertices + at[0]);
        i += 3;
        continue;
      }
      const ImDrawVert &a = vertices[at[0]], &b = vertices[at[1]], &c = vertices[at[2]];
      const bool is_opaque =
          (a.col & b.col & c.col) >> IM_COL32_A_SHIFT >= 0xE0 && a.uv.x == c.uv.x && a.uv.x == b.uv.x;
      if (is_opaque && ImTriangleArea(a.pos, b.pos, c.pos) > 0) {
        covers_.push_back({{a.pos, b.pos, c.pos}, command.ClipRect});
      }
    }
  }

  void AddGlyph(const ImDrawList& list, const ImRect& clip, const ImDrawVert* quad) {
    const auto first = by_first_corner_.find({quad[0].uv.x, quad[0].uv.y});
    const auto last = by_last_corner_.find({quad[2].uv.x, quad[2].uv.y});
    const bool has_first = first != by_first_corner_.end();
    const bool has_last = last != by_last_corner_.end();
    // An axis's title, which ImPlot turns on its side, is passed over.
    if ((!has_first && !has_last) || quad[0].pos.y != quad[1].pos.y) return;
    const auto& [font, shape] = has_first ? first->second : last->second;
    const ImVec2 pen = has_first ? ImVec2(quad[0].pos.x - shape.X0, quad[0].pos.y - shape.Y0)
                                 : ImVec2(quad[2].pos.x - shape.X1, quad[2].pos.y - shape.Y1);
    const ImRect ink(quad[0].pos, quad[2].pos);

    int spaces = -1;
    if (!runs_.empty() && runs_.back().list == &list && runs_.back().font == font && runs_.back().color == quad->col &&
        std::abs(runs_.back().pen.y - pen.y) < 0.5f) {
      const float distance = (pen.x - runs_.back().pen.x) / font->GetCharAdvance(' ');
      if (distance < 4.5f && std::abs(distance - std::round(distance)) < 0.01f) spaces = std::lround(distance);
    }
    if (spaces < 0) runs_.push_back({.ink = ink, .clip = clip, .color = quad->col, .font = font, .list = &list});
    Run& run = runs_.back();
    char bytes[5];
    run.text.append(std::max(spaces, 0), ' ').append(bytes, ImTextCharToUtf8(bytes, shape.Codepoint));
    run.ink.Add(ink);
    run.pen = {pen.x + shape.AdvanceX, pen.y};
    run.is_trimmed |= ink.GetWidth() < shape.X1 - shape.X0 - kSlack;
    run.covers_before = covers_.size();
  }

  std::map<std::pair<float, float>, Glyph> by_first_corner_;
  std::map<std::pair<float, float>, Glyph> by_last_corner_;
  std::vector<Run> runs_;
  std::vector<Cover> covers_;
};

bool Scrolls(const ImDrawList* list, ImGuiAxis axis) {
  const auto& windows = GImGui->Windows;
  const auto found =
      std::find_if(windows.begin(), windows.end(), [&](auto* window) { return window->DrawList == list; });
  for (const ImGuiWindow* window = found == windows.end() ? nullptr : *found; window; window = window->ParentWindow) {
    if (axis == ImGuiAxis_X ? window->ScrollbarX : window->ScrollbarY) return true;
  }
  return false;
}

bool IsClipped(const Run& run) {
  ImRect ink = run.ink;
  ink.Expand(-kSlack);
  for (const ImRect area : PannableAreas()) {
    if (area.Overlaps(run.ink)) return false;
  }
  const bool across = run.is_trimmed || ink.Min.x < run.clip.Min.x || ink.Max.x > run.clip.Max.x;
  const bool down = ink.Min.y < run.clip.Min.y || ink.Max.y > run.clip.Max.y;
  return (across && !Scrolls(run.list, ImGuiAxis_X)) || (down && !Scrolls(run.list, ImGuiAxis_Y));
}

std::string Describe(const Run& run) {
  return absl::StrFormat("\"%s\" at (%.0f, %.0f)", run.text, run.ink.Min.x, run.ink.Min.y);
}

}  // namespace

std::vector<DrawnText> ReadDrawnText() {
  const Frame frame;
  std::vector<DrawnText> texts;
  for (const Run& run : frame.runs()) {
    const ImRect box = Frame::InSight(run);
    if (!frame.IsCovered(run, box.GetCenter())) texts.push_back({run.text, box.Min, box.Max, run.color});
  }
  return texts;
}

std::vector<std::string> FindFlaws() {
  const Frame frame;
  const std::vector<Run>& runs = frame.runs();
  std::vector<std::string> flaws;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    const ImFont* face = run.font->ContainerFont;
    if (face != FaceOf(Font::kSans) && face != FaceOf(Font::kStrong) && face != FaceOf(Font::kMono)) {
      flaws.push_back(Describe(run) + " is in the font " + face->GetDebugName());
    }
    if (IsClipped(run) && !frame.IsCovered(run, Frame::InSight(run).GetCenter())) {
      flaws.push_back(Describe(run) + " is clipped");
    }
    for (size_t later = i + 1; later < runs.size(); ++later) {
      ImRect shared = Frame::InSight(run);
      shared.ClipWith(Frame::InSight(runs[later]));
      if (shared.GetWidth() > 2 * kSlack && shared.GetHeight() > kSlack && !frame.IsCovered(run, shared.GetCenter())) {
        flaws.push_back(Describe(run) + " overlaps " + Describe(runs[later]));
      }
    }
  }
  return flaws;
}

void SnapGlyphsToPixels() {
  const float scale = ImGui::GetDrawData()->FramebufferScale.y;
  if (scale == std::floor(scale)) return;
  for (ImDrawList* list : ImGui::GetDrawData()->CmdLists) {
    for (int i = 0; i + 4 <= list->VtxBuffer.Size; ++i) {
      ImDrawVert* quad = &list->VtxBuffer[i];
      if (!IsGlyphQuad(quad)) continue;
      // Not at a half, where rounding errors would send neighbours different ways.
      const float shift = std::floor(quad->pos.y * scale + 0.4f) / scale - quad->pos.y;
      for (int corner = 0; corner < 4; ++corner) quad[corner].pos.y += shift;
      i += 3;
    }
  }
}

}  // namespace nnc::viewer
