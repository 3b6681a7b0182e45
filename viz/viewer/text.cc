#include "viz/viewer/text.h"

#include <imgui_internal.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "viz/record/labels.h"

namespace nnc::viewer {
namespace {

constexpr std::string_view kEllipsis = "…";
// More than any screen has room for, so that a name of megabytes costs no more than one that just does not fit.
constexpr size_t kMaxLineBytes = 4096;
constexpr size_t kMaxParagraphBytes = 16384;
constexpr size_t kMaxTooltipBytes = 1024;
constexpr float kTooltipWidth = 440;

float SizeOf(const TextStyle& style) {
  return style.size > 0 ? std::max(1.0f, std::floor(style.size)) : viewer::SizeOf(style.font);
}
Color ColorOf(const TextStyle& style) { return style.color == 0 ? CurrentTheme().text : style.color; }

// A tooltip is as wide as what it holds, so it has no room to measure.
bool FitsItself() { return ImGui::GetCurrentWindow()->Flags & ImGuiWindowFlags_Tooltip; }

// Text made printable and measured. Plain ASCII, which nearly all is, is not copied.
class Line {
 public:
  Line(std::string_view text, const TextStyle& style) : style_(style), face_(FaceOf(style.font)), size_(SizeOf(style)) {
    is_whole_ = text.size() <= kMaxLineBytes;
    text_ = style.keep_end && !is_whole_ ? text.substr(text.size() - kMaxLineBytes) : text.substr(0, kMaxLineBytes);
    if (!std::ranges::all_of(text_, [](char c) { return c >= ' ' && c <= '~'; })) text_ = copy_ = Printable(text_);
    width_ = Measure(text_);
  }
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  float width() const { return std::ceil(width_); }
  bool is_whole() const { return is_whole_; }

  void Fit(float room) {
    if (width_ <= room + 0.5f) return;
    is_whole_ = false;
    room -= Measure(kEllipsis);
    const char* begin = text_.data();
    const char* end = begin + text_.size();
    std::string fitted;
    if (room >= 0 && style_.keep_end) {
      const char* rest = begin;
      face_->CalcTextSizeA(size_, width_ - room, 0, begin, end, &rest);
      if (rest < end) rest += ImTextCountUtf8BytesFromChar(rest, end);
      fitted.append(kEllipsis).append(rest, end);
    } else if (room >= 0) {
      face_->CalcTextSizeA(size_, room, 0, begin, end, &end);
      fitted.append(begin, end).append(kEllipsis);
    }
    text_ = copy_ = std::move(fitted);
    width_ = Measure(text_);
  }

  void Draw(ImDrawList* list, ImVec2 at, float room) const {
    if (text_.empty()) return;
    if (style_.align != TextStyle::Align::kLeft) {
      at.x += (room - width_) * (style_.align == TextStyle::Align::kRight ? 1 : 0.5f);
    }
    list->AddText(face_, size_, at, ColorOf(style_), text_.data(), text_.data() + text_.size());
  }

 private:
  float Measure(std::string_view text) const {
    return text.empty() ? 0 : face_->CalcTextSizeA(size_, FLT_MAX, 0, text.data(), text.data() + text.size()).x;
  }

  const TextStyle& style_;
  ImFont* face_;
  float size_;
  std::string copy_;
  std::string_view text_;
  float width_;
  bool is_whole_;
};

// Returns the right end of the text, if it is aligned left.
float TextItem(std::string_view text, const TextStyle& style, float width, ImGuiID id) {
  Line line(text, style);
  float room = width;
  if (room <= 0) room = FitsItself() ? std::min(line.width(), kTooltipWidth) : ImGui::GetContentRegionAvail().x;
  room = std::max(room, 1.0f);
  line.Fit(room);
  const float size = SizeOf(style);
  const float height = std::max(size, kLineHeight);
  const bool takes_room = width > 0 || style.align != TextStyle::Align::kLeft;
  const ImVec2 at = AddLineItem(takes_room ? room : std::min(line.width(), room), height, id);
  if (ImGui::IsItemVisible()) line.Draw(ImGui::GetWindowDrawList(), {at.x, at.y + (height - size) / 2}, room);
  if (!line.is_whole() && !FitsItself()) Tooltip(text);
  return at.x + line.width();
}

void Wrapped(std::string_view text, const TextStyle& style, float width, size_t max_bytes) {
  std::string shown;
  for (const std::string_view line : absl::StrSplit(text.substr(0, max_bytes), '\n')) shown += Printable(line) + '\n';
  shown.pop_back();
  if (text.size() > max_bytes) shown += kEllipsis;

  ImFont* face = FaceOf(style.font);
  const float size = SizeOf(style);
  const float leading = 2;
  const auto& first = ImGui::GetCurrentWindow()->DC;
  const ImVec2 at = {first.CursorPos.x, first.CursorPos.y + first.CurrLineTextBaseOffset};
  ImVec2 extent;
  for (std::string_view rest : absl::StrSplit(shown, '\n')) {
    do {
      size_t length = rest.size();
      if (length > 0) {
        const char* end = rest.data() + length;
        // At least one character, however narrow the room.
        const char* const begin = rest.data();
        length = std::max<size_t>(face->CalcWordWrapPosition(size, begin, end, width) - begin,
                                  ImTextCountUtf8BytesFromChar(begin, end));
      }
      const Line line(rest.substr(0, length), style);
      line.Draw(ImGui::GetWindowDrawList(), {at.x, at.y + extent.y}, width);
      extent = {std::max(extent.x, line.width()), extent.y + size + leading};
      rest.remove_prefix(std::min(rest.find_first_not_of(' ', length), rest.size()));
    } while (!rest.empty());
  }
  AddLineItem(style.align == TextStyle::Align::kLeft ? std::min(extent.x, width) : width, extent.y - leading);
}

}  // namespace

TextStyle Secondary(Font font) { return {.font = font, .color = CurrentTheme().secondary}; }
TextStyle Numeric(Color color) { return {.font = Font::kMono, .color = color, .align = TextStyle::Align::kRight}; }

std::string Printable(std::string_view text) {
  const std::string valid = record::Printable(text);
  const char* end = valid.data() + valid.size();
  std::string shown;
  for (const char* next = valid.data(); next < end;) {
    const int length = record::PrintableLength({next, end});
    // ImGui's decoder stops at 16 bits.
    unsigned code = static_cast<unsigned char>(next[0]) & (length == 1 ? 0x7F : 0xFF >> (length + 1));
    for (int i = 1; i < length; ++i) code = code << 6 | (next[i] & 0x3F);
    if (code > IM_UNICODE_CODEPOINT_MAX) {
      absl::StrAppendFormat(&shown, "\\U%08X", code);
    } else if (length > 1 && !FaceOf(Font::kSans)->IsGlyphInFont(code)) {
      absl::StrAppendFormat(&shown, "\\u%04X", code);
    } else {
      shown.append(next, length);
    }
    next += length;
  }
  return shown;
}

float TextWidth(std::string_view text, const TextStyle& style) { return Line(text, style).width(); }

bool DrawText(ImDrawList* list, ImVec2 top_left, std::string_view text, const TextStyle& style, float width) {
  Line line(text, style);
  line.Fit(width);
  line.Draw(list, top_left, width == FLT_MAX ? 0 : width);
  return line.is_whole();
}

ImVec2 AddLineItem(float width, float height, ImGuiID id) {
  const auto& cursor = ImGui::GetCurrentWindow()->DC;
  const ImVec2 at = {cursor.CursorPos.x, cursor.CursorPos.y + cursor.CurrLineTextBaseOffset};
  ImGui::ItemSize(ImVec2(width, height), 0);
  ImGui::ItemAdd({at, {at.x + width, at.y + height}}, id);
  return at;
}

void Text(std::string_view text, const TextStyle& style, float width) { TextItem(text, style, width, 0); }

void Paragraph(std::string_view text, const TextStyle& style) {
  Wrapped(text, style, FitsItself() ? kTooltipWidth : ImGui::GetContentRegionAvail().x, kMaxParagraphBytes);
}

bool Link(std::string_view text, TextStyle style, float width) {
  if (style.color == 0) style.color = CurrentTheme().accent;
  // By its place, as two links may read alike.
  const ImVec2 place = ImGui::GetCursorPos();
  const ImGuiID id = ImHashData(&place, sizeof(place), ImGui::GetID("link"));
  const float right = TextItem(text, style, width, id);
  if (!ImGui::IsItemVisible()) return false;
  const ImRect box(ImGui::GetItemRectMin(), ImGui::GetItemRectMax());
  bool hovered = false;
  const bool clicked = ImGui::ButtonBehavior(box, id, &hovered, nullptr);
  if (hovered) {
    ImGui::SetMouseCursor(ImGuiMouseCursor_Hand);
    const float length = right - box.Min.x;
    const float left = style.align == TextStyle::Align::kRight ? box.Max.x - length : box.Min.x;
    ImGui::GetWindowDrawList()->AddRectFilled({left, box.Max.y - 1}, {left + length, box.Max.y}, style.color);
  }
  return clicked;
}

void Tooltip(std::string_view text, std::string_view keys) {
  if (text.empty() || !ImGui::IsItemHovered(ImGuiHoveredFlags_ForTooltip)) return;
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {kGrid, 6});
  if (ImGui::BeginTooltipEx(ImGuiTooltipFlags_OverridePrevious, 0)) {
    Wrapped(text, {}, kTooltipWidth, kMaxTooltipBytes);
    if (!keys.empty()) {
      ImGui::SameLine(0, 1.5f * kGrid);
      Text(keys, Secondary());
    }
    ImGui::EndTooltip();
  }
  ImGui::PopStyleVar();
}

}  // namespace nnc::viewer
