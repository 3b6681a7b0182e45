// From a table to examples: which columns are inputs, what the target is, and how cells become numbers.

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "models/data/cell_number.h"
#include "models/data/host.h"
#include "models/data/sources.h"
#include "nnc/core/spelling.h"

namespace nnc::data {
namespace {

using Empty = DatasetOptions::Empty;
using Task = DatasetOptions::Task;
using Tally = absl::flat_hash_map<std::string, int64_t>;

constexpr int64_t kMostCategories = 256;
constexpr int64_t kMostGuessedClasses = 20;
constexpr int64_t kMostClasses = 100'000;

// Finds names as they are, or else whatever their case or the spelling of their number, if that leaves no doubt.
class Vocabulary {
 public:
  explicit Vocabulary(const std::vector<std::string>& names) {
    for (int64_t code = 0; code < std::ssize(names); ++code) {
      exact_.emplace(names[code], code);
      const auto [entry, is_new] = folded_.emplace(Fold(names[code]), code);
      if (!is_new) entry->second = -1;
    }
  }

  // -1 for an unknown name.
  int64_t Find(std::string_view name) const {
    if (const auto entry = exact_.find(name); entry != exact_.end()) return entry->second;
    const auto entry = folded_.find(Fold(name));
    return entry != folded_.end() ? entry->second : -1;
  }

  int64_t Find(Table::Labels& labels, int64_t row) const {
    const auto entry = exact_.find(labels.AsWritten(row));
    return entry != exact_.end() ? entry->second : Find(labels[row]);
  }

 private:
  static std::string Fold(std::string_view name) {
    const double number = ReadCellNumber(name).with_point;
    return std::abs(number) < 1e15 ? Spell(number) : absl::AsciiStrToLower(name);
  }

  Tally exact_;
  Tally folded_;
};

// Stops once there are more than `most` different labels.
Tally CountLabels(const Table& table, int column, const Rows& rows, int64_t most) {
  Table::Labels labels(table, column);
  Tally tally;
  for (size_t i = 0; i < rows.size() && std::ssize(tally) <= most; ++i) ++tally[labels[rows[i]]];
  return tally;
}

// Such names stay apart, since only the user knows whether they mean the same.
void NoteLookalikes(const std::vector<std::string>& names, Notes& notes) {
  absl::flat_hash_map<std::string, std::string_view> first_of;
  for (const std::string& name : names) {
    const std::string key =
        absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripSuffix(name, ".")), {{" ", ""}, {"\u00a0", ""}});
    if (const auto [first, is_new] = first_of.emplace(key, name); !is_new) {
      return notes.push_back(
          absl::StrCat("Check ", Quoted(first->second), " and ", Quoted(name), ": they count as different."));
    }
  }
}

bool HoldsWholeNumbers(const Table& table, int column) {
  for (int64_t row = 0; row < table.rows(); ++row) {
    const double number = table.number(row, column);
    if (!std::isnan(number) && number != std::trunc(number)) return false;
  }
  return true;
}

// Whole numbers that all differ under a name such as "id", or a row index, which may repeat where tables were joined.
bool IsIdentifier(const Table& table, int column) {
  const std::string& name = table.names()[column];
  if (table.has_header() && name == "column 1") return HoldsWholeNumbers(table, column);
  const std::string lower = absl::AsciiStrToLower(name);
  const bool is_named_so = lower == "id" || lower == "index" || lower == "unnamed: 0" || lower.ends_with("_id") ||
                           lower.ends_with(" id") || name.ends_with("Id") || name.ends_with("ID");
  if (!is_named_so || !HoldsWholeNumbers(table, column)) return false;
  absl::flat_hash_set<double> seen;
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (std::isnan(table.number(row, column)) || !seen.insert(table.number(row, column)).second) return false;
  }
  return true;
}

std::vector<Moments> MomentsOf(const Table& table, const std::vector<int>& columns, const Rows& rows) {
  std::vector<Moments> moments(columns.size());
  for (const int64_t row : rows) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (const double number = table.number(row, columns[i]); !std::isnan(number)) moments[i].Add(number);
    }
  }
  return moments;
}

Schema::Scale ScaleOf(const Moments& moments, const Table& table, int column) {
  const Schema::Scale scale = moments.scale();
  if (std::isfinite(scale.mean) && std::isfinite(scale.std)) return scale;
  io::FailInFile(table.source(), absl::StrCat("the numbers in ", Quoted(table.names()[column]), " are too large"));
}

// The examples of a table are named by their first row.
struct Span {
  explicit Span(const Schema::Fields& fields)
      : window(fields.shape.size() == 2 ? fields.shape[0] : 0), reach(window > 0 ? window - 1 + fields.horizon : 0) {}

  int64_t window;  // 0 if an input is a single row.
  int64_t reach;   // From the first row to the target's.
};

void RequireRows(const Table& table, int64_t needed) {
  if (table.rows() >= needed) return;
  io::FailInFile(table.source(), absl::StrCat("it has ", Count(table.rows(), "row"), ", but a window needs ", needed));
}

// Those whose target is there.
Rows FindExamples(const Table& table, const Tensor& y, const std::vector<int>& targets, const Span& span, bool may_drop,
                  Notes& notes) {
  RequireRows(table, span.reach + 1);
  const int64_t* labels = y.dtype() == kInt64 ? y.data<int64_t>() : nullptr;
  Rows examples;
  Rows dropped;
  for (int64_t row = span.reach; row < table.rows(); ++row) {
    const auto missing = std::ranges::find_if(targets, [&](int column) {
      return labels != nullptr ? labels[row] < 0 : std::isnan(table.number(row, column));
    });
    if (missing != targets.end() && !may_drop) table.FailAt(row, *missing, "the target is missing");
    (missing == targets.end() ? examples : dropped).push_back(row - span.reach);
  }
  if (examples.empty()) table.FailAt(span.reach, targets[0], "the target is missing, here and in all other rows");
  if (!dropped.empty()) {
    notes.push_back(absl::StrCat("Left out ", Count(std::ssize(dropped), "row"), " without a target, the first on ",
                                 table.Place(dropped[0] + span.reach), "."));
  }
  return examples;
}

// f64[rows, columns], in the memory of the table's numbers. Only `checked` rows are held to the schema, and noted.
Tensor EncodeInputs(Table& table, const std::vector<int>& columns, const Schema::Fields& fields, const Rows& checked,
                    Notes& notes) {
  const int64_t width = std::ssize(columns);
  std::vector<std::vector<int32_t>> codes(width);
  std::vector<int> numeric;
  for (int64_t i = 0; i < width; ++i) {
    const Schema::Column& column = fields.columns[i];
    if (column.categories.empty()) {
      table.RequireNumbers(columns[i]);
      if (table.HasGaps(columns[i])) numeric.push_back(columns[i]);
      continue;
    }
    const Vocabulary vocabulary(column.categories);
    Table::Labels labels(table, columns[i]);
    for (int64_t row = 0; row < table.rows(); ++row) codes[i].push_back(vocabulary.Find(labels, row));
    const auto is_unknown = [&](int64_t row) { return codes[i][row] < 0; };
    if (const auto first = std::ranges::find_if(checked, is_unknown); first != checked.end()) {
      notes.push_back(absl::StrCat(Quoted(column.name), " matches none of the model's categories in ",
                                   Count(std::ranges::count_if(checked, is_unknown), "row"), ", the first on ",
                                   table.Place(*first), ": ", Quoted(labels[*first]), "."));
    }
  }
  std::vector<std::string> with_gaps;
  int64_t gaps = 0;
  int64_t first_gap = table.rows();
  for (const int column : numeric) {
    const auto is_gap = [&](int64_t row) { return std::isnan(table.number(row, column)); };
    const auto first = std::ranges::find_if(checked, is_gap);
    if (first == checked.end()) continue;
    if (!fields.allows_empty) table.FailAt(*first, column, "the number is missing");
    gaps += std::ranges::count_if(checked, is_gap);
    first_gap = std::min(first_gap, *first);
    with_gaps.push_back(table.names()[column]);
  }
  if (gaps > 0) {
    notes.push_back(absl::StrCat("The training mean stands in for ", Count(gaps, "missing number"), " in ",
                                 ListOfNames(with_gaps), ", the first on ", table.Place(first_gap), "."));
  }
  std::vector<double> numbers = table.TakeNumbers();
  std::vector<double> encoded(width);
  for (int64_t row = 0; row < table.rows(); ++row) {
    const double* cells = &numbers[row * table.columns()];
    for (int64_t i = 0; i < width; ++i) encoded[i] = codes[i].empty() ? cells[columns[i]] : codes[i][row];
    std::ranges::copy(encoded, &numbers[row * width]);
  }
  numbers.resize(table.rows() * width);
  return Adopt(std::move(numbers), {table.rows(), width}, kFloat64);
}

// The rows that the inputs of these examples are made of.
Rows RowsOf(const Rows& examples, const Span& span) {
  if (span.window == 0) return examples;
  Rows rows;
  for (const int64_t first : examples) {
    for (int64_t row = rows.empty() ? first : std::max(first, rows.back() + 1); row < first + span.window; ++row) {
      rows.push_back(row);
    }
  }
  return rows;
}

Frame InputFrame(const Tensor& x, const Span& span) {
  const Frame rows(Examples{x});
  return span.window > 0 ? rows.Windows(span.window) : rows;
}

Frame ExampleFrame(const Tensor& x, const Tensor& y, const Span& span) {
  const int64_t count = x.size(0) - span.reach;
  return Frame(Examples{InputFrame(x, span).Collect("x").Narrow(0, 0, count), y.Narrow(0, span.reach, count)});
}

// Works out a schema from a table, and makes the data set.
class Study {
 public:
  Study(Table table, const DatasetOptions& options, std::vector<int> targets)
      : table_(std::move(table)), options_(options), targets_(std::move(targets)), notes_(table_.notes()) {}

  Dataset Run(bool are_labels) {
    ChooseColumns();
    const bool named_categories = options_.task == Task::kAuto && is_category_[targets_[0]];
    StudyTargets(table_, targets_, named_categories ? Task::kClassify : options_.task, are_labels, fields_, notes_);
    const Tensor y = EncodeTargets(table_, targets_, fields_);
    fields_.shape = options_.window > 0 ? Dims{options_.window, 0} : Dims{0};
    const Span span(fields_);
    Rows examples = FindExamples(table_, y, targets_, span, options_.empty != Empty::kError, notes_);
    if (options_.empty == Empty::kDrop) DropIncomplete(examples, span);
    const Parts parts = span.window > 0
                            ? HoldOutLast(examples)
                            : HoldOut(examples, y.dtype() == kInt64 ? y : Tensor(), options_, table_.source());
    Rows target_rows = parts.train;
    for (int64_t& row : target_rows) row += span.reach;
    ScaleTargets(table_, targets_, target_rows, fields_);
    DescribeInputs(RowsOf(parts.train, span));
    const Tensor x = EncodeInputs(table_, inputs_, fields_, RowsOf(examples, span), notes_);
    const Frame all = ExampleFrame(x, y, span);
    return {.train = all.Select(parts.train),
            .test = all.Select(parts.test),
            .schema = Schema(std::move(fields_)),
            .fingerprint = Fingerprint().Add(x).Add(y).Add(parts.train).Add(parts.test).ToString(),
            .notes = std::move(notes_)};
  }

 private:
  std::vector<bool> Marked(const std::vector<std::string>& names) const {
    std::vector<bool> marked(table_.columns());
    for (const std::string& name : names) marked[table_.Find(name)] = true;
    return marked;
  }

  void Note(std::string_view before, const std::vector<std::string>& names, std::string_view after) {
    if (!names.empty()) notes_.push_back(absl::StrCat(before, ListOfNames(names), after));
  }

  void ChooseColumns() {
    const std::vector<bool> is_ignored = Marked(options_.ignore);
    is_category_ = Marked(options_.categories);
    is_asked_for_ = Marked(options_.inputs);
    if (targets_.empty()) {
      if (!table_.has_header())
        notes_.emplace_back("There is no header, so columns are called \"column 1\" and so on.");
      int last = table_.columns() - 1;
      while (last > 0 && is_ignored[last]) --last;
      targets_ = {options_.target.empty() ? last : table_.Find(options_.target)};
    }
    std::vector<std::string> identifiers;
    for (int column = 0; column < table_.columns(); ++column) {
      const bool is_target = std::ranges::binary_search(targets_, column);
      if (is_target && options_.window == 0 && is_asked_for_[column]) {
        io::FailInFile(table_.source(), Quoted(table_.names()[column]) + " cannot be both an input and the target");
      }
      if (is_ignored[column] || (is_target && options_.window == 0)) continue;
      if (!options_.inputs.empty() && !is_asked_for_[column]) continue;
      is_asked_for_[column] = is_asked_for_[column] || is_category_[column] || is_target;
      is_category_[column] = is_category_[column] || table_.IsText(column);
      if (!is_asked_for_[column] && !is_category_[column] && IsIdentifier(table_, column)) {
        identifiers.push_back(table_.names()[column]);
        continue;
      }
      if (!is_category_[column]) table_.RequireNumbers(column);
      inputs_.push_back(column);
    }
    Note("Left out ", identifiers, ", as numbers that only identify a row.");
  }

  void DropIncomplete(Rows& examples, const Span& span) {
    Rows gaps_before = {0};
    for (int64_t row = 0; row < table_.rows(); ++row) {
      const auto is_gap = [&](int column) { return !is_category_[column] && std::isnan(table_.number(row, column)); };
      gaps_before.push_back(gaps_before.back() + std::ranges::count_if(inputs_, is_gap));
    }
    const int64_t length = std::max<int64_t>(span.window, 1);
    const int64_t dropped =
        std::erase_if(examples, [&](int64_t row) { return gaps_before[row + length] > gaps_before[row]; });
    if (examples.empty()) io::FailInFile(table_.source(), "every example has a missing number");
    if (dropped > 0) notes_.push_back(absl::StrCat("Left out ", Count(dropped, "example"), " with a missing number."));
  }

  // Windows overlap, so a random share would test on what was trained on.
  Parts HoldOutLast(const Rows& examples) const {
    if (options_.held_out == 0) return {.train = examples};
    if (examples.size() < 2) io::FailInFile(table_.source(), "there are too few windows to hold any out");
    const int64_t due = std::llround(options_.held_out * static_cast<double>(examples.size()));
    const auto first = examples.end() - std::clamp<int64_t>(due, 1, std::ssize(examples) - 1);
    return {{examples.begin(), first}, {first, examples.end()}};
  }

  // None if the column holds names or free text.
  std::vector<std::string> CategoriesOf(int column, const Rows& rows) const {
    constexpr int64_t kAlwaysFew = 10;
    const int64_t most = is_asked_for_[column] ? std::ssize(rows) : std::max(std::ssize(rows) / 2, kAlwaysFew);
    const Tally tally = CountLabels(table_, column, rows, most);
    const int64_t filled = std::ssize(rows) - (tally.contains("") ? tally.at("") : 0);
    if (!is_asked_for_[column] && std::ssize(tally) > std::max(filled / 2, kAlwaysFew)) return {};
    std::vector<std::pair<int64_t, std::string_view>> ranked;
    for (const auto& [name, count] : tally) ranked.emplace_back(-count, name);
    std::ranges::sort(ranked);
    ranked.resize(std::min(std::ssize(ranked), kMostCategories));
    std::vector<std::string> names;
    for (const auto& entry : ranked) names.emplace_back(entry.second);
    SortNames(names);
    return names;
  }

  [[noreturn]] void FailWithoutInputs(const std::vector<std::string>& free_text) const {
    if (!free_text.empty()) {
      const int column = table_.Find(free_text[0]);
      table_.FailAt(0, column,
                    absl::StrCat(Quoted(table_.text(0, column)),
                                 " is text, which seldom repeats in this column, and no other column can be an input"));
    }
    io::FailInFile(table_.source(),
                   table_.columns() == 1
                       ? R"(it has only one column; set "delimiter" or "window")"
                       : "no column is left as an input: all but the target are ignored, empty or identifiers");
  }

  void DescribeInputs(const Rows& rows) {
    const std::vector<Moments> moments = MomentsOf(table_, inputs_, rows);
    std::vector<int> kept;
    std::vector<std::string> free_text;
    std::vector<std::string> empty;
    std::vector<std::string> categorical;
    std::vector<std::string> codes;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Schema::Column column = {.name = table_.names()[inputs_[i]]};
      if (is_category_[inputs_[i]]) {
        column.categories = CategoriesOf(inputs_[i], rows);
        (column.categories.empty() ? free_text : categorical).push_back(column.name);
        if (column.categories.empty()) continue;
        NoteLookalikes(column.categories, notes_);
      } else if (moments[i].count() == 0) {
        empty.push_back(column.name);
        continue;
      } else {
        if (options_.normalize) column.scale = ScaleOf(moments[i], table_, inputs_[i]);
        if (table_.StartsWithCodes(inputs_[i])) codes.push_back(column.name);
        column.flags_empty = moments[i].count() < std::ssize(rows);
      }
      kept.push_back(inputs_[i]);
      fields_.columns.push_back(std::move(column));
    }
    Note("Left out ", free_text, ", as text that seldom repeats.");
    Note("Left out ", empty, ", as empty.");
    Note("Took ", categorical, " as categories.");
    Note("Took ", codes, R"( as numbers; list codes, such as ZIP codes, in "categories".)");
    if (kept.empty()) FailWithoutInputs(free_text);
    inputs_ = std::move(kept);
    fields_.shape.back() = std::ssize(inputs_);
  }

  Table table_;
  const DatasetOptions& options_;
  std::vector<int> targets_;  // In order.
  std::vector<int> inputs_;
  std::vector<bool> is_category_;
  std::vector<bool> is_asked_for_;
  Notes notes_;
  Schema::Fields fields_ = {.kind = Schema::Kind::kTable,
                            .dtype = kFloat64,
                            .file_columns = table_.names(),
                            .decimal = table_.marks().decimal,
                            .delimiter = table_.marks().delimiter,
                            .allows_empty = options_.empty == Empty::kMean && options_.normalize,
                            .horizon = options_.horizon};
};

std::vector<std::string> NamesOf(const std::vector<Schema::Column>& columns) {
  std::vector<std::string> names;
  for (const Schema::Column& column : columns) names.push_back(column.name);
  return names;
}

// The names for a table without a header: the training file's, those without the target, or only those that are used.
std::vector<std::string> GuessNames(const Table& table, int count, const Schema::Fields& fields,
                                    const std::vector<std::string>& wanted) {
  const std::vector<std::string> targets = NamesOf(fields.targets);
  const absl::flat_hash_set<std::string_view> is_target(targets.begin(), targets.end());
  const absl::flat_hash_set<std::string_view> is_wanted(wanted.begin(), wanted.end());
  std::vector<std::string> names = fields.file_columns;
  if (std::ssize(names) == count) return names;
  std::erase_if(names, [&](const std::string& name) { return is_target.contains(name) && !is_wanted.contains(name); });
  if (std::ssize(names) == count) return names;
  std::erase_if(names, [&](const std::string& name) { return !is_wanted.contains(name); });
  if (names.empty()) names = wanted;
  if (std::ssize(names) == count) return names;
  io::FailInFile(table.source(),
                 absl::StrCat(table.has_header() ? "it has " : "it has no header and ", Count(count, "column"),
                              ", but the model needs ", names.size(), ": ", ListOfNames(names)));
}

// The table's column for each input, and then for each target if those are wanted.
std::vector<int> MatchColumns(const Table& table, const Schema::Fields& fields, bool wants_targets, Notes& notes) {
  std::vector<std::string> wanted = NamesOf(fields.columns);
  if (wants_targets) std::ranges::copy(NamesOf(fields.targets), std::back_inserter(wanted));
  const bool had_header = HadHeader(fields);
  const bool by_name = table.has_header() && had_header;
  const int skipped = !by_name && table.has_header() && table.names()[0] == "column 1" ? 1 : 0;  // A row index.
  const std::vector<std::string> names =
      by_name ? table.names() : GuessNames(table, table.columns() - skipped, fields, wanted);
  if (!by_name && (had_header || table.has_header())) {
    notes.push_back(absl::StrCat(table.has_header() ? "Took the first row for a header, and" : "Took",
                                 " the columns, in order, for ", ListOfNames(names), "."));
  }
  const Vocabulary vocabulary(names);
  const absl::flat_hash_set<std::string_view> trained_with(fields.file_columns.begin(), fields.file_columns.end());
  std::vector<int> columns;
  std::vector<std::string> missing;
  for (const std::string& name : wanted) {
    const int column = vocabulary.Find(name);
    columns.push_back(skipped + column);
    // Another spelling will do, unless that is itself the name of one of the model's columns.
    if (column < 0 || (names[column] != name && trained_with.contains(names[column]))) {
      missing.push_back(name);
    }
  }
  // Inputs are encoded in place, so they must not outnumber the columns.
  if (missing.empty() && std::ssize(fields.columns) <= table.columns()) return columns;
  io::FailInFile(table.source(), absl::StrCat("the model needs the ", missing.size() == 1 ? "column " : "columns ",
                                              ListOfNames(missing.empty() ? wanted : missing), ", but the file has ",
                                              ListOfNames(names)));
}

}  // namespace

bool HadHeader(const Schema::Fields& fields) {
  return fields.file_columns.empty() ||
         fields.file_columns.back() != absl::StrCat("column ", fields.file_columns.size());
}

void StudyTargets(const Table& table, const std::vector<int>& columns, Task task, bool are_labels,
                  Schema::Fields& fields, Notes& notes) {
  const int column = columns[0];
  const std::string name = are_labels || columns.size() > 1 ? "the target" : Quoted(table.names()[column]);
  const bool is_text = table.IsText(column) && task != Task::kRegress;
  for (const int each : columns) {
    if (!is_text && task != Task::kClassify) table.RequireNumbers(each);
    fields.targets.push_back({.name = table.names()[each]});
  }
  if (columns.size() > 1 && task == Task::kClassify)
    io::FailInFile(table.source(), "a classifier has one target column");
  const bool is_guess = task == Task::kAuto && !is_text;
  const int64_t most = is_guess && !are_labels ? kMostGuessedClasses : kMostClasses;
  const bool may_classify =
      task != Task::kRegress && columns.size() == 1 && (!is_guess || HoldsWholeNumbers(table, column));
  Tally tally = may_classify ? CountLabels(table, column, AllRows(table.rows()), most + 1) : Tally();
  tally.erase("");
  const bool repeats = 2 * std::ssize(tally) <= table.rows() || tally.size() <= 2;
  if (!may_classify || (is_guess && (std::ssize(tally) > most || !repeats))) {
    notes.push_back(absl::StrCat("Predicting ", name, columns.size() > 1 ? " as numbers." : " as a number."));
    return;
  }
  if (std::ssize(tally) > most) {
    io::FailInFile(table.source(), absl::StrCat(name, " has too many values to hold classes: the limit is ", most));
  }
  if (task == Task::kAuto && !repeats) {
    io::FailInFile(table.source(),
                   absl::StrCat(name, " seldom repeats, so it cannot hold classes; choose another target"));
  }
  if (tally.size() < 2) {
    io::FailInFile(table.source(), absl::StrCat(name, tally.empty() ? " is empty" : " is the same",
                                                " in every row; choose another target"));
  }
  std::vector<std::string> doubtful;
  for (const auto& [label, count] : tally) {
    fields.classes.push_back(label);
    if (count == 1 || IsMissing(label)) doubtful.push_back(label);
  }
  SortNames(fields.classes);
  SortNames(doubtful);
  notes.push_back(absl::StrCat("Predicting ", name, " as one of ", tally.size(),
                               " classes: ", ListOfNames(fields.classes),
                               is_guess ? R"(. For a number, set "task" to "regress".)" : "."));
  NoteLookalikes(fields.classes, notes);
  if (!doubtful.empty()) {
    notes.push_back(absl::StrCat("Check ", ListOfNames(doubtful),
                                 ": a class with one example, or named like a gap, may be a slip."));
  }
}

void ScaleTargets(const Table& table, const std::vector<int>& columns, const Rows& rows, Schema::Fields& fields) {
  if (!fields.classes.empty()) return;
  const std::vector<Moments> moments = MomentsOf(table, columns, rows);
  for (size_t i = 0; i < columns.size(); ++i) fields.targets[i].scale = ScaleOf(moments[i], table, columns[i]);
  if (columns.size() == 1 && rows.size() > 1 && fields.targets[0].scale.std == 0) {
    io::FailInFile(table.source(),
                   Quoted(fields.targets[0].name) + " is the same in every row to train on; choose another target");
  }
}

Tensor EncodeTargets(const Table& table, const std::vector<int>& columns, const Schema::Fields& fields) {
  if (fields.classes.empty()) {
    for (const int column : columns) table.RequireNumbers(column);
    std::vector<double> numbers;
    numbers.reserve(table.rows() * columns.size());
    for (int64_t row = 0; row < table.rows(); ++row) {
      for (const int column : columns) numbers.push_back(table.number(row, column));
    }
    return Adopt(std::move(numbers), {table.rows(), std::ssize(columns)}, kFloat64);
  }
  const Vocabulary classes(fields.classes);
  Table::Labels names(table, columns[0]);
  std::vector<int64_t> labels(table.rows());
  for (int64_t row = 0; row < table.rows(); ++row) {
    labels[row] = classes.Find(names, row);
    const std::string_view name = names.AsWritten(row);
    if (labels[row] >= 0 || IsMissing(name)) continue;
    table.FailAt(row, columns[0],
                 absl::StrCat(Quoted(name), " is not among the classes ", ListOfNames(fields.classes)));
  }
  return Adopt(std::move(labels), {table.rows()}, kInt64);
}

Dataset TableDataset(Table table, const DatasetOptions& options, std::vector<int> targets, bool are_labels) {
  return Study(std::move(table), options, std::move(targets)).Run(are_labels);
}

Dataset TableExamples(Table table, const Schema& schema) {
  const Schema::Fields& fields = schema.fields();
  if (fields.targets.empty()) io::FailInFile(table.source(), "the model does not say which column is its target");
  Notes notes = table.notes();
  std::vector<int> inputs = MatchColumns(table, fields, /*wants_targets=*/true, notes);
  const std::vector<int> targets(inputs.begin() + std::ssize(fields.columns), inputs.end());
  inputs.resize(fields.columns.size());
  const Span span(fields);
  const Tensor y = EncodeTargets(table, targets, fields);
  const Rows examples = FindExamples(table, y, targets, span, /*may_drop=*/true, notes);
  const Tensor x = EncodeInputs(table, inputs, fields, RowsOf(examples, span), notes);
  return {.test = ExampleFrame(x, y, span).Select(examples),
          .schema = schema,
          .fingerprint = Fingerprint().Add(x).Add(y).ToString(),
          .notes = std::move(notes)};
}

InputData TableInputs(Table table, const Schema& schema) {
  Notes notes = table.notes();
  const std::vector<int> inputs = MatchColumns(table, schema.fields(), /*wants_targets=*/false, notes);
  const Span span(schema.fields());
  RequireRows(table, span.window);
  const Tensor x = EncodeInputs(table, inputs, schema.fields(), AllRows(table.rows()), notes);
  return {.x = InputFrame(x, span).Collect("x"), .notes = std::move(notes)};
}

}  // namespace nnc::data
