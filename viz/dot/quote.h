// Text as a quoted string of the dot language.

#ifndef VIZ_DOT_QUOTE_H_
#define VIZ_DOT_QUOTE_H_

#include <string>
#include <string_view>

namespace nnc::dot {

// Graphviz shows the result as `text` was written, with its line breaks. Other control characters and bytes that are
// not UTF-8 appear as \xNN. Text too long for Graphviz is cut off with an ellipsis.
std::string Quote(std::string_view text);

// Likewise for a tooltip, in which Graphviz undoes backslashes twice.
std::string QuoteTooltip(std::string_view text);

}  // namespace nnc::dot

#endif  // VIZ_DOT_QUOTE_H_
