// Tables for a terminal, and values for JSON, that keep the user's text as text.

#ifndef VIZ_CLI_TABLE_H_
#define VIZ_CLI_TABLE_H_

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "models/io/json.h"
#include "viz/record/labels.h"

namespace nnc::cli {

class Table {
 public:
  // An `l` or an `r` for each column.
  explicit Table(std::string_view alignments) : alignments_(alignments), widths_(alignments.size()) {}

  void Add(std::vector<std::string> cells) {
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i] = record::Printable(cells[i]);
      widths_[i] = std::clamp(WidthOf(cells[i]), widths_[i], kWidest);
    }
    rows_.push_back(std::move(cells));
  }

  std::string ToString() const {
    std::string text;
    for (const std::vector<std::string>& cells : rows_) {
      std::string line;
      for (size_t i = 0; i < cells.size(); ++i) {
        const std::string padding(std::max(widths_[i] - WidthOf(cells[i]), 0), ' ');
        absl::StrAppend(&line, "  ", alignments_[i] == 'r' ? padding + cells[i] : cells[i] + padding);
      }
      absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
    }
    return text;
  }

 private:
  // A longer cell pushes only its own row along.
  static constexpr int kWidest = 56;

  static int WidthOf(std::string_view text) {
    return static_cast<int>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
  }

  std::string_view alignments_;
  std::vector<int> widths_;
  std::vector<std::vector<std::string>> rows_;
};

// JSON has no NaN or infinity, and null is for what was not measured, so these are "nan", "inf" and "-inf".
inline Json JsonNumber(std::optional<double> number) {
  if (!number) return {};
  if (std::isnan(*number)) return "nan";
  return std::isfinite(*number) ? Json(*number) : Json(*number > 0 ? "inf" : "-inf");
}

}  // namespace nnc::cli

#endif  // VIZ_CLI_TABLE_H_
