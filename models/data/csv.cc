#include "models/data/csv.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <locale>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "models/data/cell_number.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

using data::IsWord;
using data::ReadCellNumber;

constexpr uint64_t kOnes = 0x0101010101010101;
constexpr int64_t kSampleRecords = 200;
constexpr int64_t kScoredRecords = 30;
constexpr int64_t kMostTitleRecords = 30;
constexpr std::array<std::string_view, 10> kTotalWords = {"total", "totals", "grand total", "sum",    "average",
                                                          "summe", "gesamt", "suma",        "totale", "totaal"};

// The lines of the records without any text.
struct Blanks {
  std::vector<uint32_t> runs;    // Where each run of them starts.
  std::vector<uint32_t> quoted;  // Just "", as programs write a row whose only cell is empty.
};

[[noreturn]] void FailAt(int64_t line, std::string_view cause) { Fail(absl::StrCat("line ", line, ": ", cause)); }

bool IsAscii(std::string_view text) {
  uint64_t bits = 0;
  for (uint64_t word = 0; text.size() >= sizeof(word); text.remove_prefix(sizeof(word)), bits |= word) {
    std::memcpy(&word, text.data(), sizeof(word));
  }
  return (bits & kOnes * 0x80) == 0 && std::ranges::all_of(text, absl::ascii_isascii);
}

void RequireUtf8(std::string_view text) {
  size_t valid = std::min(text.find('\0'), text.size());
  if (!IsAscii(text)) {
    const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
    const auto* begin = reinterpret_cast<const char8_t*>(text.data());
    std::mbstate_t state = {};
    valid = utf8.length(state, begin, begin + valid, valid);
  }
  if (valid == text.size()) return;
  FailAt(std::ranges::count(text.substr(0, valid), '\n') + 1, "this is not text in UTF-8; save it as \"CSV UTF-8\"");
}

// Returns the line without its end.
std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  absl::ConsumePrefix(&text, "\r");
  absl::ConsumePrefix(&text, "\n");
  return line;
}

// Enough of the text's start to tell the delimiter by: several whole lines, however wide the table is.
std::string_view SampleOf(std::string_view text) {
  constexpr size_t kLeastBytes = 64 << 10;
  constexpr size_t kMostBytes = 16 << 20;
  constexpr int kMoreLines = 5;
  text = text.substr(0, kMostBytes);
  std::string_view rest = text.substr(std::min(text.size(), kLeastBytes));
  for (int i = 0; i < kMoreLines; ++i) TakeLine(rest);
  return text.substr(0, text.size() - rest.size());
}

}  // namespace

// Splits the text into records and cells. Quotes are undone in place, and records without any text are left out.
class Csv::Scanner {
 public:
  Scanner(Csv& csv, size_t begin, uint32_t line, char quote)
      : csv_(csv), delimiter_(csv.delimiter_), quote_(quote), line_(line) {
    const size_t size = csv.text_.size();
    csv.text_.append(sizeof(uint64_t), '\n');  // Ends the last line, and lets whole words be read.
    text_ = csv.text_.data();
    at_ = text_ + begin;
    end_ = text_ + size;
  }

  Blanks Run(int64_t most_records) {
    while (at_ < end_ && csv_.rows() < most_records) ReadRecord();
    return std::move(blanks_);
  }

  // Returns the likeliest delimiter for a text that starts so, and about how many cells there are in a byte.
  static std::pair<char, double> Survey(std::string_view start, std::string_view candidates, char quote) {
    std::pair<char, double> best = {',', 0};
    double best_score = 0;
    const std::string_view first_line = start.substr(0, start.find_first_of("\r\n"));
    for (const char delimiter : candidates) {
      const bool cannot_win = !absl::StrContains(start, delimiter) || (delimiter == ' ' && best_score > 0);
      const bool may_be_one_column = delimiter == ';' && !absl::StrContains(first_line, ',');
      if (cannot_win && !may_be_one_column) continue;
      Csv sample;
      sample.text_ = start;
      sample.delimiter_ = delimiter;
      Scanner scanner(sample, 0, 1, quote);
      try {
        scanner.Run(kSampleRecords);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the records before the fault are evidence enough.
      }
      if (delimiter == ';' && start.find(quote) == std::string_view::npos && HasOnlyDecimalCommas(sample))
        return {';', 0};
      const double score = Score(sample);
      if (score <= best_score) continue;
      best_score = score;
      best = {delimiter, static_cast<double>(sample.starts_.size()) / static_cast<double>(scanner.at_ - scanner.text_)};
    }
    return best;
  }

 private:
  // One named column of numbers such as 1,5, which is not a title above two columns.
  static bool HasOnlyDecimalCommas(const Csv& sample) {
    const auto fits = [&](const Record& record) {
      return record.count == 1 && IsWord(sample.Text(record, 0)) == (&record == sample.records_.data());
    };
    return absl::StrContains(sample.text_, ',') && sample.rows() > 1 && std::ranges::all_of(sample.records_, fits) &&
           !absl::StrContains(sample.Text(sample.records_[0], 0), ',');
  }

  // The right delimiter gives rows of one length, and leaves numbers whole.
  static double Score(const Csv& sample) {
    std::map<uint32_t, int64_t> rows_of_length;
    for (const Record& record : sample.records_) ++rows_of_length[record.count];
    rows_of_length.erase(1);
    if (rows_of_length.empty()) return 0;
    const auto [length, rows] = *std::ranges::max_element(rows_of_length, {}, [](auto entry) { return entry.second; });
    if (2 * rows < sample.rows() && (rows < 2 || sample.records_.back().count != length)) return 0;
    // Parsing all of them would take a fifth of a small file's time.
    const int64_t stride = (rows + kScoredRecords - 1) / kScoredRecords;
    int64_t seen = 0;
    int64_t cells = 0;
    int64_t numbers = 0;
    for (const Record& record : sample.records_) {
      if (record.count != length || ++seen % stride != 0) continue;
      cells += length;
      for (uint32_t place = 0; place < length; ++place) {
        numbers += ReadCellNumber(sample.Text(record, place)).is_number() ? 1 : 0;
      }
    }
    const double regular = static_cast<double>(rows) / static_cast<double>(sample.rows());
    const double numeric = static_cast<double>(numbers) / static_cast<double>(cells);
    // Spaces are common within cells, so they part only a table of numbers, and only if nothing else does.
    if (sample.delimiter_ == ' ') return numeric > 0.6 ? 1e-3 : 0;
    return regular + numeric / 2;
  }

  void ReadRecord() {
    std::vector<uint32_t>& starts = csv_.starts_;
    Record record = {.first = static_cast<uint32_t>(starts.size()), .count = 0, .line = line_};
    const int64_t most_cells = std::min<int64_t>(kMaxCsvColumns, kMaxCsvCells - (record.first - csv_.rows()));
    const char delimiter = delimiter_;
    char* at = at_;  // In a register.
    const bool is_quoted = *at == quote_;
    starts.push_back(at - text_);
    do {
      if (++record.count > most_cells) {
        FailAt(line_, absl::StrCat("too many cells: the limits are ", kMaxCsvColumns, " in a row and ", kMaxCsvCells,
                                   " in all"));
      }
      while (IsSpace(*at) && (*at == ' ' || delimiter != '\t')) ++at;
      at = *at == quote_ ? Unquote(at) : FindCellEnd(at);
      starts.push_back(at + 1 - text_);
    } while (*at++ == delimiter);
    at_ = at + (at[-1] == '\r' && *at == '\n' ? 1 : 0);
    ++line_;
    for (uint32_t place = 0; place < record.count; ++place) {
      if (!csv_.Text(record, place).empty()) return csv_.records_.push_back(record);
    }
    starts.resize(record.first);
    if (csv_.records_.empty()) return;
    const Record& above = csv_.records_.back();
    if (is_quoted && record.count == 1 && above.count == 1) {
      blanks_.quoted.push_back(record.line);
    } else if (blanks_.runs.empty() || blanks_.runs.back() < above.line) {
      blanks_.runs.push_back(record.line);
    }
  }

  // Eight bytes at a time, so that the cells' lengths cost no mispredicted branch.
  char* FindCellEnd(char* at) const {
    static_assert(std::endian::native == std::endian::little);
    for (uint64_t word = 0;; at += sizeof(word)) {
      std::memcpy(&word, at, sizeof(word));
      const auto marks = [word](uint8_t letter) {
        return ((word ^ kOnes * letter) - kOnes) & ~(word ^ kOnes * letter);
      };
      const uint64_t found = (marks(delimiter_) | marks('\n') | marks('\r')) & kOnes * 0x80;
      if (found != 0) return at + std::countr_zero(found) / 8;
    }
  }

  // Overwrites a quoted cell with its text and spaces, and returns its end.
  char* Unquote(char* at) {
    const uint32_t first_line = line_;
    char* out = at++;
    for (;; ++at) {
      if (at >= end_) FailAt(first_line, "a quote opens here and is never closed");
      if (*at == quote_) {
        ++at;
        if (*at != quote_) break;
      }
      if (*at == '\r' && at[1] == '\n') continue;
      *out = *at == '\r' ? '\n' : *at;
      if (*out++ == '\n') ++line_;
    }
    while (*at != delimiter_ && IsSpace(*at)) ++at;
    if (*at != delimiter_ && *at != '\n' && *at != '\r') {
      FailAt(first_line, "text follows a cell's closing quote; within quotes, a quote is written twice");
    }
    std::fill(out, at, ' ');
    return at;
  }

  Csv& csv_;
  const char delimiter_;
  const char quote_;
  uint32_t line_;
  char* text_;
  char* at_;
  char* end_;
  Blanks blanks_;
};

// Finds the table among the records: below any title, with or without a header, and above any total or footnote.
class Csv::Outline {
 public:
  Outline(Csv& csv, const CsvOptions& options)
      : csv_(csv),
        records_(csv.records_),
        options_(options),
        known_values_(options.known_values.begin(), options.known_values.end()) {
    const int64_t end = std::min(csv.rows(), kSampleRecords);
    body_ = {records_.begin() + end / 2, records_.begin() + end};
    for (const Record& record : body_) {
      if (record.count > places_.size()) places_.resize(record.count);
      for (uint32_t place = 0; place < record.count; ++place) {
        const std::string_view cell = csv.Text(record, place);
        places_[place].filled += cell.empty() ? 0 : 1;
        if (!data::IsMissing(cell))
          ++(ReadCellNumber(cell).is_number() ? places_[place].numbers : places_[place].words);
      }
    }
  }

  void Apply(const Blanks& blanks) {
    const int64_t top = FindTop();
    if (top > 0) csv_.notes_.push_back(absl::StrCat("The table starts on line ", records_[top].line, "."));
    const Record first = records_[top];
    const auto is_number = [&](uint32_t place) { return ReadCellNumber(csv_.Text(first, place)).is_number(); };
    if (csv_.has_header_ && !options_.header && std::ranges::any_of(FilledPlaces(first), is_number)) {
      csv_.notes_.push_back(absl::StrCat("Took line ", first.line, " for the header, although it holds numbers."));
    }
    records_.erase(records_.begin(), records_.begin() + top + (csv_.has_header_ ? 1 : 0));
    if (records_.empty()) FailAt(first.line, "there are no rows below this header");
    uint32_t width = Extent(first);
    for (size_t row = 0; !csv_.has_header_ && width < first.count && row < records_.size(); ++row) {
      width = std::clamp(Extent(records_[row]), width, first.count);
    }
    DropFooter(width);
    CheckWidths(first, width);
    NameColumns(first, width);
    SettleBlanks(blanks, first.line);
  }

 private:
  // What the body holds at one place of its records.
  struct Place {
    int64_t filled = 0;
    int64_t numbers = 0;
    int64_t words = 0;
  };

  bool IsBusy(uint32_t place) const { return place < places_.size() && 2 * places_[place].filled > std::ssize(body_); }
  bool IsNumeric(uint32_t place) const {
    return place < places_.size() && places_[place].numbers > places_[place].words;
  }

  std::vector<uint32_t> FilledPlaces(const Record& record) const {
    std::vector<uint32_t> filled;
    for (uint32_t place = 0; place < record.count; ++place) {
      if (!csv_.Text(record, place).empty()) filled.push_back(place);
    }
    return filled;
  }

  // Up to the last cell with text.
  uint32_t Extent(const Record& record) const {
    uint32_t extent = record.count;
    while (csv_.Text(record, extent - 1).empty()) --extent;
    return extent;
  }

  bool IsKnownValue(const Record& record, uint32_t place) const {
    return known_values_.contains(csv_.Text(record, place));
  }

  bool Recurs(const Record& record, uint32_t place) const {
    return IsKnownValue(record, place) || std::ranges::any_of(records_, [&](const Record& other) {
             return &other != &record && csv_.Text(other, place) == csv_.Text(record, place);
           });
  }

  bool HoldsCategories(uint32_t place) const {
    std::set<std::string_view> distinct;
    for (const Record& record : body_) distinct.insert(csv_.Text(record, place));
    return 4 * distinct.size() <= body_.size();
  }

  // The first column may lack a name, as a row index does.
  bool IsComplete(const Record& record) const {
    for (uint32_t place = 0; place < places_.size(); ++place) {
      if (IsBusy(place) && csv_.Text(record, place).empty() && (place > 0 || record.count == 1)) return false;
    }
    return Extent(record) <= places_.size();
  }

  // Columns may be called 0, 1, 2 and so on, or by years, but a short row of counts may read the same.
  bool IsRunOfNames(const Record& record) const {
    constexpr uint32_t kTooLongForChance = 8;
    const auto has_fraction = [&](const Record& other) {
      return std::ranges::any_of(FilledPlaces(other), [&](uint32_t place) {
        return std::abs(std::fmod(ReadCellNumber(csv_.Text(other, place)).value(), 1)) > 0;
      });
    };
    if (record.count >= kTooLongForChance || std::ranges::any_of(body_, has_fraction)) return true;
    if (!options_.known_names.empty()) return false;
    FailAt(record.line, R"(this may be a header or data; name the columns, or set "header" to true or false)");
  }

  bool LooksLikeHeader(const Record& record) const {
    std::vector<double> numbers;
    int64_t above_numbers = 0;
    std::vector<uint32_t> above_text;
    const std::vector<uint32_t> filled = FilledPlaces(record);
    const auto is_known = [&](uint32_t place) {
      return IsKnownValue(record, place) && IsWord(csv_.Text(record, place));
    };
    if (2 * std::ranges::count_if(filled, is_known) >= std::ssize(filled)) return false;
    for (const uint32_t place : filled) {
      const std::string_view cell = csv_.Text(record, place);
      if (const data::CellNumber number = ReadCellNumber(cell); number.is_number()) {
        numbers.push_back(number.value());
      } else if (IsWord(cell) && IsNumeric(place)) {
        ++above_numbers;
      } else if (IsWord(cell)) {
        above_text.push_back(place);
      }
    }
    // Names that are numbers, such as years, wavelengths or positions, run in order.
    const bool ordered = std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end() ||
                         std::ranges::adjacent_find(numbers, std::less_equal()) == numbers.end();
    if (above_numbers > 0) return ordered || above_numbers > std::ssize(numbers);
    const auto recurs = [&](uint32_t place) { return Recurs(record, place); };
    if (numbers.empty()) return 2 * std::ranges::count_if(above_text, recurs) < std::ssize(above_text);
    if (numbers.size() < 2 || !ordered) return false;
    const auto jumps = [](double number, double next) { return next != number + 1; };
    const bool may_be_names = (numbers[0] == 0 && numbers.size() >= 3) || (numbers[0] >= 1900 && numbers[0] <= 2100);
    if (may_be_names && std::ranges::adjacent_find(numbers, jumps) == numbers.end()) return IsRunOfNames(record);
    return std::ranges::any_of(above_text, [&](uint32_t place) { return HoldsCategories(place); }) &&
           std::ranges::none_of(above_text, recurs);
  }

  // -1 if no record holds them.
  int64_t FindKnownNames(int64_t end) const {
    const std::set<std::string_view> known(options_.known_names.begin(), options_.known_names.end());
    std::pair<size_t, bool> best_score;
    int64_t best = -1;
    for (int64_t row = 0; row < end && !known.empty(); ++row) {
      const std::vector<uint32_t> filled = FilledPlaces(records_[row]);
      std::set<std::string_view> found;
      for (const uint32_t place : filled) {
        if (known.contains(csv_.Text(records_[row], place))) found.insert(csv_.Text(records_[row], place));
      }
      const std::pair score(found.size(), filled.size() > 1 && IsComplete(records_[row]));
      if (score <= best_score || (found.size() < known.size() && std::ranges::none_of(found, IsWord))) continue;
      best_score = score;
      best = row;
    }
    return best;
  }

  // Returns the table's first record, and settles whether that is a header.
  int64_t FindTop() {
    const int64_t end = options_.skip_lines ? 1 : std::min(csv_.rows(), kMostTitleRecords);
    if (options_.header != false) {
      csv_.has_header_ = true;
      if (const int64_t named = FindKnownNames(end); named >= 0) return named;
      int64_t complete = 0;
      while (complete < end && !IsComplete(records_[complete])) ++complete;
      if (complete < end && LooksLikeHeader(records_[complete])) return complete;
    }
    const auto is_title = [&](const Record& record) {
      const std::vector<uint32_t> filled = FilledPlaces(record);
      const std::string_view text = csv_.Text(record, filled[0]);
      return !IsComplete(record) && IsWord(text) && !IsKnownValue(record, filled[0]) &&
             (filled.size() == 1 || text.starts_with('#'));
    };
    int64_t top = 0;
    while (top + 1 < end && is_title(records_[top])) ++top;
    csv_.has_header_ = options_.header ? *options_.header : LooksLikeHeader(records_[top]);
    return top;
  }

  void DropFooter(uint32_t width) {
    for (int64_t dropped = 0; width > 1 && records_.size() > 1 && dropped < kMostTitleRecords; ++dropped) {
      const Record& last = records_.back();
      const std::vector<uint32_t> filled = FilledPlaces(last);
      const std::string_view text = csv_.Text(last, filled[0]);
      const std::string word = absl::AsciiStrToLower(absl::StripSuffix(text, ":"));
      const bool is_total = std::ranges::count(kTotalWords, word) > 0;
      const bool is_footnote = filled.size() == 1 && IsWord(text) && (last.count < width || IsNumeric(filled[0]));
      if ((!is_total && !is_footnote) || Recurs(last, filled[0])) return;
      csv_.notes_.push_back(absl::StrCat("Line ", last.line, " (", Quoted(text), ") is left out as a ",
                                         is_total ? "total." : "footnote."));
      records_.pop_back();
    }
  }

  void CheckWidths(const Record& first, uint32_t width) const {
    for (const Record& record : records_) {
      if (record.count == width || (record.count > width && Extent(record) <= width)) continue;
      const uint32_t count = record.count < width ? record.count : Extent(record);
      FailAt(record.line,
             absl::StrCat("it has ", count, count == 1 ? " cell" : " cells", ", but ",
                          csv_.has_header_ ? "the header on line " : "line ", first.line, " has ", width,
                          count < width ? ""
                                        : absl::StrCat("; a cell that holds ", Quoted({&csv_.delimiter_, 1}),
                                                       " needs quotes, and the last column needs a name")));
    }
  }

  void NameColumns(const Record& first, uint32_t width) {
    std::set<std::string> taken;
    for (uint32_t place = 0; place < width; ++place) {
      std::string name(csv_.has_header_ ? csv_.Text(first, place) : "");
      const auto is_empty = [&](const Record& record) { return csv_.Text(record, place).empty(); };
      if (csv_.has_header_ && name.empty() && std::ranges::all_of(records_, is_empty)) continue;
      if (place == 0 && name.starts_with("# ") && name.size() > 2) name.erase(0, 2);  // As NumPy writes a header.
      if (name.empty()) name = absl::StrCat("column ", csv_.columns() + 1);
      if (!taken.insert(name).second) FailAt(first.line, absl::StrCat("two columns are called ", Quoted(name)));
      csv_.names_.push_back(std::move(name));
      csv_.places_.push_back(place);
    }
  }

  // A row that is skipped shifts those below it, which matters to predictions and to windows.
  void SettleBlanks(const Blanks& blanks, uint32_t top_line) {
    const int64_t filled = csv_.rows();
    for (const uint32_t line : blanks.quoted) {
      if (csv_.columns() == 1 && line > top_line) records_.push_back({.first = 0, .count = 0, .line = line});
    }
    std::ranges::inplace_merge(records_, records_.begin() + filled, {}, &Record::line);
    const auto run = std::ranges::upper_bound(blanks.runs, top_line);
    if (run != blanks.runs.end() && *run < records_.back().line) {
      csv_.notes_.push_back(absl::StrCat("Skipped blank rows within the table, the first on line ", *run, "."));
    }
  }

  Csv& csv_;
  std::vector<Record>& records_;
  const CsvOptions& options_;
  const std::set<std::string_view> known_values_;
  std::vector<Record> body_;  // Some records well below the top.
  std::vector<Place> places_;
};

std::string_view Csv::CellGoingDown(int64_t row, int column) const {
  constexpr int64_t kRowsAhead = 16;
  const auto start = [&](int64_t later) {
    return &starts_[records_[std::min(later, rows() - 1)].first + places_[column]];
  };
  __builtin_prefetch(start(row + 2 * kRowsAhead));
  __builtin_prefetch(&text_[*start(row + kRowsAhead)]);
  return cell(row, column);
}

Csv Csv::Read(const std::string& path, const CsvOptions& options, Location where) {
  const CallSite site(where);
  return Parse(data::ReadWhole(path, kMaxCsvBytes), path, options);
}

Csv Csv::Parse(std::string text, std::string source, const CsvOptions& options, Location where) {
  const CallSite site(where);
  Csv csv;
  csv.source_ = std::move(source);
  csv.text_ = std::move(text);
  data::InFile(csv.source_, [&] {
    if (std::ssize(csv.text_) >= kMaxCsvBytes) Fail(absl::StrCat("too large: the limit is ", kMaxCsvBytes, " bytes"));
    RequireUtf8(csv.text_);
    std::string_view rest = absl::StripPrefix(csv.text_, "\xef\xbb\xbf");
    uint32_t line = 1;
    char delimiter = options.delimiter;
    std::string_view after_first = rest;
    if (std::string_view hint = TakeLine(after_first); absl::StartsWithIgnoreCase(hint, "sep=") && hint.size() > 4) {
      if (delimiter == 0) delimiter = hint[4];
      rest = after_first;
      ++line;
    }
    for (; line <= options.skip_lines.value_or(0) && !rest.empty(); ++line) TakeLine(rest);
    const auto can_mark = [](char mark) { return absl::ascii_ispunct(mark) || mark == '\t' || mark == ' '; };
    if ((delimiter != 0 && !can_mark(delimiter)) || !absl::ascii_ispunct(options.quote) || delimiter == options.quote) {
      Fail("the delimiter and the quote must be two different punctuation marks, or the delimiter a tab or a space");
    }
    const std::string_view candidates = delimiter != 0 ? std::string_view(&delimiter, 1) : "\t;|, ";
    const auto [likeliest, cells_a_byte] = Scanner::Survey(SampleOf(rest), candidates, options.quote);
    csv.delimiter_ = delimiter != 0 ? delimiter : likeliest;
    data::ReserveLarge(csv.starts_,
                       std::min<int64_t>(1.1 * cells_a_byte * static_cast<double>(rest.size()), kMaxCsvCells));
    const Blanks blanks = Scanner(csv, rest.data() - csv.text_.data(), line, options.quote).Run(kMaxCsvCells + 1);
    if (csv.records_.empty()) Fail("the file holds no rows");
    Outline(csv, options).Apply(blanks);
  });
  return csv;
}

}  // namespace nnc
