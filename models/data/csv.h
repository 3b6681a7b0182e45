// CSV files, as programs write them and as spreadsheets save them.
//
//   const nnc::Csv csv = nnc::Csv::Read("houses.csv");
//   std::cout << csv.names()[0] << " starts with " << csv.cell(0, 0);
//   nnc::Frame frame = nnc::ReadCsv("houses.csv");  // Numbers are f64, and text is u8[bytes].
//
// The text is UTF-8. The delimiter, a title above the table and the header are recognised as docs/data.md says. What
// cannot be read is an Error that names the file, the line and the cause.

#ifndef MODELS_DATA_CSV_H_
#define MODELS_DATA_CSV_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/data/frame.h"

namespace nnc {

inline constexpr int64_t kMaxCsvBytes = int64_t{2} << 30;
inline constexpr int64_t kMaxCsvCells = int64_t{1} << 28;
inline constexpr int64_t kMaxCsvColumns = 100'000;

// What is left unset is worked out from the file.
struct CsvOptions {
  char delimiter = 0;
  char quote = '"';
  char decimal = 0;  // '.' or ','.
  std::optional<bool> header;
  std::optional<int64_t> skip_lines;  // Above the table.
  // A row that holds one of these is the header, whatever it looks like.
  std::vector<std::string> known_names;
  // Words that are known to be data, so that a row of them is taken for neither a header, a title nor a footer.
  std::vector<std::string> known_values;
};

// The cells of a file, as text.
class Csv {
 public:
  static Csv Read(const std::string& path, const CsvOptions& options = {}, Location where = Location::current());
  // `source` stands for the text in errors.
  static Csv Parse(std::string text, std::string source, const CsvOptions& options = {},
                   Location where = Location::current());

  const std::string& source() const { return source_; }
  char delimiter() const { return delimiter_; }
  bool has_header() const { return has_header_; }
  // What was passed over, in sentences.
  const std::vector<std::string>& notes() const { return notes_; }

  int64_t rows() const { return std::ssize(records_); }
  int columns() const { return static_cast<int>(names_.size()); }
  // A column without one is called "column 1", "column 2" and so on.
  const std::vector<std::string>& names() const { return names_; }

  // Without its quotes and the spaces around it.
  std::string_view cell(int64_t row, int column) const { return Text(records_[row], places_[column]); }
  // The same, and faster for a caller that goes down a column, which would miss the cache in every row.
  std::string_view CellGoingDown(int64_t row, int column) const;
  // Where the row starts, from 1.
  int64_t line(int64_t row) const { return records_[row].line; }

 private:
  class Scanner;
  class Outline;
  struct Record {
    uint32_t first;  // In starts_.
    uint32_t count;
    uint32_t line;
  };

  Csv() = default;
  static bool IsSpace(char letter) { return letter <= ' ' && (letter == ' ' || letter == '\t'); }
  std::string_view Text(const Record& record, uint32_t place) const {
    if (place >= record.count) return {};
    const char* begin = text_.data() + starts_[record.first + place];
    const char* end = text_.data() + starts_[record.first + place + 1] - 1;
    while (begin < end && IsSpace(*begin)) ++begin;
    while (begin < end && IsSpace(end[-1])) --end;
    return {begin, end};
  }

  std::string source_;
  std::string text_;
  char delimiter_ = ',';
  bool has_header_ = false;
  std::vector<uint32_t> starts_;  // In text_, of each cell of a record and of what follows its last.
  std::vector<Record> records_;
  std::vector<std::string> names_;
  std::vector<uint32_t> places_;  // Of each column in a record.
  std::vector<std::string> notes_;
};

// A column of numbers is f64, with NaN for a missing one. Any other column holds text: see CellText.
Frame ReadCsv(const std::string& path, const CsvOptions& options = {}, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_CSV_H_
