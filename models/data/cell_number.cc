#include "models/data/cell_number.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "fast_float/fast_float.h"

namespace nnc::data {
namespace {

using Words = std::span<const std::string_view>;

constexpr std::array<std::string_view, 3> kSpaces = {" ", "\u00a0", "\u202f"};
constexpr std::array<std::string_view, 7> kGroupMarks = {",", ".", "'", "\u2019", " ", "\u00a0", "\u202f"};
constexpr std::array<std::string_view, 2> kMinuses = {"-", "\u2212"};
constexpr std::array<std::string_view, 5> kCurrencies = {"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9"};
// Not "-", which accountants write for 0.
constexpr std::array<std::string_view, 9> kMissingWords = {"na",   "n/a", "nan",  "-nan", "null",
                                                           "none", "?",   "#n/a", "<na>"};

// These return the word's position from 1, or 0 if none is there.
int TakePrefix(std::string_view& text, Words words) {
  const auto word = std::ranges::find_if(words, [&](auto each) { return absl::ConsumePrefix(&text, each); });
  return word == words.end() ? 0 : static_cast<int>(word - words.begin()) + 1;
}

int TakeSuffix(std::string_view& text, Words words) {
  const auto word = std::ranges::find_if(words, [&](auto each) { return absl::ConsumeSuffix(&text, each); });
  return word == words.end() ? 0 : static_cast<int>(word - words.begin()) + 1;
}

void Trim(std::string_view& text) {
  while (TakePrefix(text, kSpaces) + TakeSuffix(text, kSpaces) > 0) continue;
}

std::string_view TakeDigits(std::string_view& text) {
  const size_t count = std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
  return std::exchange(text, text.substr(count)).substr(0, count);
}

double ParsePlain(std::string_view text, char mark = '.') {
  double value = kMissing;
  const char* const begin = text.data();
  const char* const end = begin + text.size();
  const fast_float::parse_options options(fast_float::chars_format::general, mark);
  return fast_float::from_chars_advanced(begin, end, value, options).ptr == end && std::isfinite(value) ? value
                                                                                                        : kMissing;
}

// `text` has no sign.
double ParseGrouped(std::string_view text, char mark, bool percent) {
  std::string plain(TakeDigits(text));
  const bool may_group = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
  int first_mark = 0;
  size_t last_group = 3;
  while (may_group && !text.starts_with(mark)) {
    const int group_mark = TakePrefix(text, kGroupMarks);
    if (group_mark == 0) break;
    const std::string_view group = TakeDigits(text);
    last_group = group.size();
    const bool is_indian = group_mark == 1 && last_group == 2;  // 12,34,567.
    if ((last_group != 3 && !is_indian) || (first_mark != 0 && group_mark != first_mark)) return kMissing;
    first_mark = group_mark;
    plain += group;
  }
  if (last_group != 3 || (plain.empty() && !text.starts_with(mark))) return kMissing;
  plain += text;
  if (!percent) return ParsePlain(plain, mark);
  // Dividing would round a second time.
  return plain.find_first_of("eE") == std::string::npos ? ParsePlain(plain + "e-2", mark)
                                                        : ParsePlain(plain, mark) / 100;
}

[[gnu::noinline]] CellNumber ReadFormatted(std::string_view text) {
  Trim(text);
  bool negative = text.starts_with('(') && absl::ConsumeSuffix(&text, ")") && absl::ConsumePrefix(&text, "(");
  negative = negative || (!absl::ConsumePrefix(&text, "+") && TakePrefix(text, kMinuses) != 0);
  int currency = TakePrefix(text, kCurrencies);
  if (currency != 0) Trim(text);
  negative = negative || (currency != 0 && TakePrefix(text, kMinuses) != 0);
  if (currency == 0) currency = TakeSuffix(text, kCurrencies);
  const bool percent = currency == 0 && absl::ConsumeSuffix(&text, "%");
  Trim(text);
  const double sign = negative ? -1 : 1;
  return {sign * ParseGrouped(text, '.', percent), sign * ParseGrouped(text, ',', percent), currency};
}

// Nearly all cells end here, so the parser is compiled in with its options known.
template <char kMark>
[[gnu::flatten]] double ParseUsual(std::string_view text) {
  return ParsePlain(text, kMark);
}

// What a plain number is worth if `mark` parts thousands, as it may in 1.234.
inline double WithOtherMark(std::string_view text, double value, char mark) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const size_t place = std::find(text.begin(), text.end(), mark) - text.begin();
  if (place == text.size()) return value;
  const bool is_grouped = place + 4 == text.size() && place >= 1 && place <= 3 && text[0] != '0' &&
                          std::ranges::all_of(text.substr(place + 1), absl::ascii_isdigit);
  return is_grouped ? std::round(value * 1000) : kMissing;
}

}  // namespace

CellNumber ReadCellNumber(std::string_view cell) {
  if (cell.empty() || absl::ascii_isalpha(cell[0])) return {};
  if (const double value = ParseUsual<'.'>(cell); !std::isnan(value)) return {value, WithOtherMark(cell, value, '.')};
  if (const double value = ParseUsual<','>(cell); !std::isnan(value)) return {WithOtherMark(cell, value, ','), value};
  return ReadFormatted(cell);
}

bool IsMissing(std::string_view cell) {
  const auto is_cell = [cell](std::string_view word) { return absl::EqualsIgnoreCase(word, cell); };
  return cell.empty() || (cell.size() <= 4 && std::ranges::any_of(kMissingWords, is_cell));
}

}  // namespace nnc::data
