#include "models/data/table.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "models/data/cell_number.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"
#include "nnc/core/threads.h"

namespace nnc {
namespace data {
namespace {

constexpr int64_t kNoRow = std::numeric_limits<int64_t>::max();
constexpr int kPartsAThread = 8;  // So that a thread that starts late takes fewer.
constexpr int64_t kCellsWorthAThread = 4096;

// Whether a number would not keep all of this text: it has leading zeros, or more digits than f64 holds.
bool IsCode(std::string_view cell) {
  return (cell.size() > 15 || (cell.size() > 1 && cell[0] == '0')) && std::ranges::all_of(cell, absl::ascii_isdigit);
}

}  // namespace

// How many cells of a column are numbers and words, and the first row of each sort of cell.
struct Table::Facts {
  enum Sort : uint8_t { kWord, kPointOnly, kCommaOnly, kEitherMark, kOtherCurrency, kCurrency, kSorts };

  Facts() { firsts.fill(kNoRow); }

  bool has(Sort sort) const { return firsts[sort] != kNoRow; }
  void Note(Sort sort, int64_t row) { firsts[sort] = std::min(firsts[sort], row); }

  void NoteCurrency(int sign, int64_t row) {
    if (currency == 0) currency = sign;
    Note(sign == currency ? kCurrency : kOtherCurrency, row);
  }

  double Read(std::string_view cell, int64_t row) {
    const CellNumber number = ReadCellNumber(cell);
    if (!number.is_number()) {
      if (IsMissing(cell)) return kMissing;
      ++words;
      Note(kWord, row);
      return kMissing;
    }
    ++numbers;
    if (number.currency != 0) NoteCurrency(number.currency, row);
    if (number.with_point != number.with_comma) {
      Note(std::isnan(number.with_comma) ? kPointOnly : std::isnan(number.with_point) ? kCommaOnly : kEitherMark, row);
    }
    return number.value();
  }

  void Append(const Facts& later) {
    numbers += later.numbers;
    words += later.words;
    for (const Sort sort : {kWord, kPointOnly, kCommaOnly, kEitherMark, kOtherCurrency}) Note(sort, later.firsts[sort]);
    if (later.currency != 0) NoteCurrency(later.currency, later.firsts[kCurrency]);
  }

  // The mark that its cells prove, or 0.
  char mark() const { return has(kPointOnly) == has(kCommaOnly) ? 0 : has(kPointOnly) ? '.' : ','; }

  int64_t numbers = 0;
  int64_t words = 0;
  int currency = 0;
  std::array<int64_t, kSorts> firsts;
};

Table::Table(Csv csv, char decimal, Marks usual)
    : source_(csv.source()),
      csv_(std::move(csv)),
      rows_(csv_->rows()),
      names_(csv_->names()),
      contents_(columns()),
      notes_(csv_->notes()) {
  std::vector<Facts> facts(columns());
  ReadNumbers(facts);
  std::set<char> shown;
  for (const Facts& column : facts) {
    if (column.numbers > column.words && column.mark() != 0) shown.insert(column.mark());
  }
  // Semicolons come with decimal commas, where a point parts thousands. Elsewhere 1.234 is usually what it seems.
  const char delimiter = columns() > 1 || csv_->delimiter() == ';' ? csv_->delimiter() : '\0';
  const bool doubts_points = delimiter == ';' || (usual.decimal == ',' && delimiter != ',');
  char mark = delimiter == ',' && usual.decimal != ',' ? '.' : '\0';
  if (usual.decimal != 0 && (delimiter == usual.delimiter || (delimiter == ';' && usual.decimal == ','))) {
    mark = usual.decimal;
  }
  if (shown.size() == 1) mark = *shown.begin();
  if (decimal != 0) mark = decimal;
  if (mark != 0 && (mark != '.' || delimiter != ',')) marks_ = {delimiter, mark};
  for (int column = 0; column < columns(); ++column) {
    // A spreadsheet that groups thousands writes 987 beside 1.234.
    const bool may_group =
        mark == 0 && delimiter == '\t' && facts[column].has(Facts::kEitherMark) && HasBareNumbers(column);
    SettleDecimal(column, facts[column], decimal, mark, doubts_points || may_group);
  }
  NoteSums();
}

bool Table::HasBareNumbers(int column) const {
  for (int64_t row = 0; row < rows_; ++row) {
    if (std::abs(number(row, column)) > 0 && !absl::StrContains(text(row, column), '.')) return true;
  }
  return false;
}

// A row of totals may have any label, or none. It stays, since it may be chance.
void Table::NoteSums() {
  constexpr int64_t kLeastTerms = 4;
  const int64_t last = rows_ - 1;
  int numbers = 0;
  int sums = 0;
  for (int column = 0; column < columns(); ++column) {
    const double total = number(last, column);
    numbers += std::isnan(total) ? 0 : 1;
    if (total == 0) continue;
    double sum = 0;
    int64_t terms = 0;
    for (int64_t row = 0; row < last && std::abs(sum) <= 2 * std::abs(total); ++row) {
      if (!(std::abs(number(row, column)) > 0)) continue;
      sum += number(row, column);
      ++terms;
    }
    if (terms >= kLeastTerms && std::abs(sum - total) < 1e-3 * std::abs(total)) ++sums;
  }
  if (sums > 0 && 2 * sums >= numbers) {
    notes_.push_back(absl::StrCat("Check ", Place(last), ": it holds the sums of the rows above, but counts as data."));
  }
}

void Table::ReadNumbers(std::vector<Facts>& facts) {
  const int width = columns();
  numbers_ = LargeVector<double>(rows_ * width);
  const int64_t parts = std::clamp<int64_t>(rows_ * width / kCellsWorthAThread, 1,
                                            std::min<int64_t>(kPartsAThread * ThreadCount(), rows_));
  std::vector<std::vector<Facts>> found(parts);
  ParallelFor(parts, [&](int64_t part) {
    std::vector<Facts> own(width);
    for (int64_t row = part * rows_ / parts, end = (part + 1) * rows_ / parts; row < end; ++row) {
      double* numbers = &numbers_[row * width];
      for (int column = 0; column < width; ++column) numbers[column] = own[column].Read(csv_->cell(row, column), row);
    }
    found[part] = std::move(own);
  });
  for (const std::vector<Facts>& part : found) {
    for (int column = 0; column < width; ++column) facts[column].Append(part[column]);
  }
}

void Table::SettleDecimal(int column, const Facts& facts, char named, char usual, bool doubts_points) {
  Content& content = contents_[column] = {facts.numbers, facts.words};
  const auto fault = [&](Facts::Sort sort, std::string_view cause) {
    if (!facts.has(sort) || content.fault_row >= 0) return;
    content.fault_row = facts.firsts[sort];
    content.fault = absl::StrCat(Quoted(csv_->cell(content.fault_row, column)), cause);
  };
  fault(Facts::kWord, " is not a number; correct it, or empty the cell");
  fault(Facts::kOtherCurrency, " is in another currency than the cells above it");
  char mark = named != 0 ? named : facts.mark();
  if (mark == 0 && facts.has(Facts::kPointOnly)) {
    mark = facts.firsts[Facts::kPointOnly] < facts.firsts[Facts::kCommaOnly] ? '.' : ',';
  }
  if (mark == 0) mark = usual;
  if (mark == 0 && facts.has(Facts::kEitherMark)) {
    const bool has_comma = csv_->cell(facts.firsts[Facts::kEitherMark], column).find(',') != std::string_view::npos;
    if (has_comma || doubts_points) {
      fault(Facts::kEitherMark, R"( may have decimals or thousands; write it plainly or, to train, set "decimal")");
    }
  }
  if (mark != ',') return fault(Facts::kCommaOnly, " has a decimal comma, but the column's decimal mark is a point");
  fault(Facts::kPointOnly, " has a decimal point, but the column's decimal mark is a comma");
  for (int64_t row = facts.firsts[Facts::kEitherMark]; row < rows_; ++row) {
    numbers_[row * columns() + column] = ReadCellNumber(csv_->cell(row, column)).with_comma;
  }
}

Table::Table(const std::vector<Tensor>& parts, std::string source)
    : source_(std::move(source)), rows_(parts[0].size(0)) {
  int64_t width = 0;
  for (const Tensor& part : parts) width += ElementCount(CellShape(part));
  if (rows_ == 0 || width == 0) io::FailInFile(source_, "it holds no numbers");
  if (width > kMaxCsvColumns) io::FailInFile(source_, absl::StrCat("too many columns: the limit is ", kMaxCsvColumns));
  numbers_ = LargeVector<double>(rows_ * width);
  for (const Tensor& part : parts) {
    const Tensor values = OnHost(part.To(kFloat64));
    const int64_t count = part.count() / rows_;
    const auto* from = values.data<double>();
    for (int64_t row = 0; row < rows_; ++row)
      std::copy_n(from + row * count, count, &numbers_[row * width + columns()]);
    for (int64_t i = 0; i < count; ++i) names_.push_back(absl::StrCat("column ", columns() + 1));
  }
  contents_.resize(width);
  for (int64_t row = 0; row < rows_; ++row) {
    for (int column = 0; column < width; ++column) {
      Content& content = contents_[column];
      content.numbers += std::isnan(number(row, column)) ? 0 : 1;
      if (!std::isinf(number(row, column)) || content.fault_row >= 0) continue;
      content.fault_row = row;
      content.fault = "the number is infinite";
    }
  }
}

int Table::Find(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  if (found != names_.end()) return static_cast<int>(found - names_.begin());
  io::FailInFile(source_,
                 absl::StrCat("there is no column ", Quoted(name), Suggestion(name, {names_.begin(), names_.end()})));
}

bool Table::IsText(int column) const {
  constexpr size_t kFew = 12;
  const Content& content = contents_[column];
  if (content.words >= content.numbers) return content.words > 0;
  if (content.words < 3) return false;
  std::set<std::string_view> words;
  std::set<std::string_view> all;
  for (int64_t row = 0; row < rows_ && words.size() <= kFew; ++row) {
    const std::string_view cell = csv_->cell(row, column);
    if (all.size() <= kFew) all.insert(cell);
    if (std::isnan(number(row, column)) && !IsMissing(cell)) words.insert(cell);
  }
  // Grades such as 1, 2 and 3+, or codes of which some happen to be all digits.
  return all.size() <= kFew || (words.size() > kFew && 4 * content.words >= content.numbers);
}

void Table::RequireNumbers(int column) const {
  if (const Content& content = contents_[column]; content.fault_row >= 0)
    FailAt(content.fault_row, column, content.fault);
}

bool Table::StartsWithCodes(int column) const {
  constexpr int64_t kRowsSeen = 1000;
  for (int64_t row = 0; csv_ && row < std::min(rows_, kRowsSeen); ++row) {
    if (IsCode(text(row, column))) return true;
  }
  return false;
}

std::string Table::Place(int64_t row) const {
  return csv_ ? absl::StrCat("line ", csv_->line(row)) : absl::StrCat("row ", row);
}

void Table::FailAt(int64_t row, int column, std::string_view cause) const {
  io::FailInFile(source_, absl::StrCat(Place(row), ", column ", Quoted(names_[column]), ": ", cause));
}

Table::Labels::Labels(const Table& table, int column) : table_(table), column_(column) {
  if (!table.csv_) return;
  as_numbers_ = table.contents_[column].fault_row < 0 && table.contents_[column].numbers > 0;
  for (int64_t row = 0; as_numbers_ && row < table.rows(); ++row) as_numbers_ = !IsCode(AsWritten(row));
}

std::string_view Table::Labels::operator[](int64_t row) {
  if (!as_numbers_) return AsWritten(row);
  const double number = table_.number(row, column_);
  return spelled_ = std::isnan(number) ? "" : Spell(number);
}

std::string_view Table::Labels::AsWritten(int64_t row) {
  return table_.csv_ ? table_.csv_->CellGoingDown(row, column_) : (*this)[row];
}

std::string Spell(double number) {
  if (number == std::trunc(number) && std::abs(number) < 1e18) return absl::StrCat(static_cast<int64_t>(number));
  std::array<char, 32> text = {};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace data

Frame ReadCsv(const std::string& path, const CsvOptions& options, Location where) {
  const CallSite site(where);
  const auto table = std::make_shared<data::Table>(Csv::Read(path, options), options.decimal);
  std::vector<bool> is_text;
  for (int column = 0; column < table->columns(); ++column) {
    is_text.push_back(table->IsText(column));
    if (!is_text.back()) table->RequireNumbers(column);
  }
  const Tensor numbers = data::Adopt(table->TakeNumbers(), {table->rows(), table->columns()}, kFloat64);
  Frame frame(table->rows());
  for (int column = 0; column < table->columns(); ++column) {
    const std::string& name = table->names()[column];
    if (is_text[column]) {
      frame =
          std::move(frame).Derive(name, [=](Frame::Row& row) { return TextCell(table->text(row.index(), column)); });
    } else {
      frame = std::move(frame).With(name, numbers.Select(1, column));
    }
  }
  return frame;
}

}  // namespace nnc
