// How the commands that use a merged model print the user's text.

#ifndef TOOLS_CLI_PRINTING_H_
#define TOOLS_CLI_PRINTING_H_

#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "models/io/json.h"
#include "nnc/core/error.h"

namespace nnc::cli {

// A JSON string. A file's name need not be UTF-8, and is then escaped as in C.
inline std::string JsonText(const std::string& text) {
  try {
    return Json(text).Dump();
  } catch (const Error&) {
    return Json(absl::CHexEscape(text)).Dump();
  }
}

// As it is, unless it would break its line or its column.
inline std::string Printable(const std::string& text) {
  return std::ranges::any_of(text, absl::ascii_iscntrl) ? JsonText(text) : text;
}

inline void PrintNotes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) std::cerr << note << '\n';
}

// So that a full disk does not pass for a short result.
inline void FinishOutput() {
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

}  // namespace nnc::cli

#endif  // TOOLS_CLI_PRINTING_H_
