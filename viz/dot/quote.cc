#include "viz/dot/quote.h"

#include <array>
#include <bit>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace nnc::dot {
namespace {

// Graphviz gives up on a node that is wider than 65,535 points.
constexpr size_t kMaxBytes = 2000;

// The length of the UTF-8 character that starts `text`, or 0 if that is none, or one that SVG cannot show.
int PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const int length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > std::ssize(text)) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeast = {0xA0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeast[length - 2] && code <= 0x10FFFF && !is_surrogate && code != 0xFFFE && code != 0xFFFF ? length
                                                                                                             : 0;
}

}  // namespace

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < kMaxBytes) {
    const int length = PrintableLength(text);
    if (text[0] == '"' || text[0] == '\\') {
      quoted += {'\\', text[0]};
    } else if (text[0] == '&') {
      quoted += "&amp;";  // Graphviz decodes entities in plain labels too.
    } else if (text[0] == '\n') {
      quoted += "\\n";
    } else if (length == 0) {
      absl::StrAppendFormat(&quoted, "\\\\x%02X", static_cast<unsigned char>(text[0]));
    } else {
      quoted += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return quoted + (text.empty() ? "\"" : "…\"");
}

std::string QuoteTooltip(std::string_view text) { return Quote(absl::StrReplaceAll(text, {{"\\", "\\\\"}})); }

}  // namespace nnc::dot
