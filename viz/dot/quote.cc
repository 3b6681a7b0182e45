#include "viz/dot/quote.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "viz/record/labels.h"

namespace nnc::dot {
namespace {

// Graphviz gives up on a node that is wider than 65,535 points.
constexpr size_t kMaxBytes = 2000;

}  // namespace

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < kMaxBytes) {
    const int length = record::PrintableLength(text);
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
