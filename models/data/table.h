// Named columns of numbers and of text, from a CSV file or a matrix.

#ifndef MODELS_DATA_TABLE_H_
#define MODELS_DATA_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/data/csv.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::data {

class Table {
 public:
  // A decimal mark, and the delimiter that it came with. Both are 0 if the delimiter says all that is known.
  struct Marks {
    char delimiter;
    char decimal;
  };

  // `decimal` is the mark if the user has named it. `usual` are those of the training file.
  explicit Table(Csv csv, char decimal = 0, Marks usual = {});
  // Of matrices side by side. A list counts as one column.
  Table(const std::vector<Tensor>& parts, std::string source);

  const std::string& source() const { return source_; }
  int64_t rows() const { return rows_; }
  int columns() const { return static_cast<int>(names_.size()); }
  const std::vector<std::string>& names() const { return names_; }
  int Find(std::string_view name) const;
  bool has_header() const { return csv_ && csv_->has_header(); }
  const std::vector<std::string>& notes() const { return notes_; }
  // What the file showed or the user named.
  Marks marks() const { return marks_; }

  // Whether the column's words are too many to be slips among numbers.
  bool IsText(int column) const;
  // Fails at the first cell that is neither a number nor missing, or whose value is in doubt.
  void RequireNumbers(int column) const;
  // Whether one of its first cells is a code such as 007.
  bool StartsWithCodes(int column) const;
  bool HasGaps(int column) const { return contents_[column].numbers < rows_; }
  // Of a CSV file.
  std::string_view text(int64_t row, int column) const { return csv_->cell(row, column); }
  // NaN unless the cell is a number.
  double number(int64_t row, int column) const { return numbers_[row * columns() + column]; }
  // All of them, row by row. The table has none afterwards.
  std::vector<double> TakeNumbers() { return std::move(numbers_); }

  // A column's cells as the names of categories. Numbers are all spelled one way, unless they are codes such as 007.
  class Labels {
   public:
    Labels(const Table& table, int column);
    // Valid until the next call.
    std::string_view operator[](int64_t row);
    std::string_view AsWritten(int64_t row);

   private:
    const Table& table_;
    int column_;
    bool as_numbers_ = true;
    std::string spelled_;
  };

  // "line 7", or "row 6" of a matrix, counting from 0.
  std::string Place(int64_t row) const;
  [[noreturn]] void FailAt(int64_t row, int column, std::string_view cause) const;

 private:
  struct Facts;

  void ReadNumbers(std::vector<Facts>& facts);
  void SettleDecimal(int column, const Facts& facts, char named, char usual, bool doubts_points);
  bool HasBareNumbers(int column) const;
  void NoteSums();

  struct Content {
    int64_t numbers = 0;
    int64_t words = 0;
    int64_t fault_row = -1;  // Why it cannot be taken for numbers.
    std::string fault;
  };

  std::string source_;
  std::optional<Csv> csv_;
  int64_t rows_ = 0;
  std::vector<std::string> names_;
  std::vector<double> numbers_;
  std::vector<Content> contents_;
  Marks marks_ = {};
  std::vector<std::string> notes_;
};

// The shortest text that reads back as `number`: "3", "0.1".
std::string Spell(double number);

}  // namespace nnc::data

#endif  // MODELS_DATA_TABLE_H_
