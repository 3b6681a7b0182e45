// How the commands print the user's text.

#ifndef TOOLS_CLI_PRINTING_H_
#define TOOLS_CLI_PRINTING_H_

#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "models/io/json.h"
#include "nnc/core/error.h"

namespace nnc::cli {

// With each control character but the line feed escaped as in JSON, so that a terminal obeys none of them.
inline std::string Escaped(std::string_view text) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_wide_control = text[i] == '\xc2' && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (is_wide_control) ++i;
    if (is_wide_control || (absl::ascii_iscntrl(text[i]) && text[i] != '\n')) {
      absl::StrAppend(&escaped, "\\u", absl::Hex(static_cast<uint8_t>(text[i]), absl::kZeroPad4));
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

// A JSON string. A file's name need not be UTF-8, and is then escaped as in C.
inline Json JsonString(const std::string& text) {
  try {
    Json(text).Dump();
    return text;
  } catch (const Error&) {
    return absl::CHexEscape(text);
  }
}

inline std::string JsonText(const std::string& text) { return Escaped(JsonString(text).Dump()); }

// As it is, unless it would break its line or its column.
inline std::string Printable(const std::string& text) {
  return absl::StrContains(text, '\n') || Escaped(text) != text ? JsonText(text) : text;
}

inline void PrintNotes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) std::cerr << Escaped(note) << '\n';
}

// So that a full disk does not pass for a short result.
inline void FinishOutput() {
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

}  // namespace nnc::cli

#endif  // TOOLS_CLI_PRINTING_H_
