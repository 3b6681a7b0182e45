#include "nnc/core/spelling.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace nnc {
namespace {

constexpr size_t kLongestWord = 80;
constexpr size_t kLongestList = 12;

// Levenshtein's, ignoring case.
size_t Distance(std::string_view a, std::string_view b) {
  b = b.substr(0, kLongestWord);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a.substr(0, kLongestWord)) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (absl::ascii_tolower(letter) == absl::ascii_tolower(b[j]) ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Quoted(std::string_view word) {
  size_t end = std::min(word.size(), kLongestWord);
  while (end > 0 && end < word.size() && (word[end] & 0xC0) == 0x80) --end;  // Between characters.
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(word.substr(0, end)), end < word.size() ? "...\"" : "\"");
}

std::string Suggestion(std::string_view word, const std::vector<std::string_view>& valid) {
  if (valid.empty()) return "; there are none";
  const std::string_view nearest = std::ranges::min(valid, {}, [&](auto other) { return Distance(word, other); });
  std::string choices;
  if (2 * Distance(word, nearest) > word.size() && valid.size() > 1 && valid.size() <= kLongestList) {
    const auto quote = [](std::string* list, std::string_view other) { list->append(Quoted(other)); };
    choices = absl::StrCat("; the choices are ", absl::StrJoin(valid, ", ", quote));
  }
  return absl::StrCat(choices, "; did you mean ", Quoted(nearest), "?");
}

}  // namespace nnc
