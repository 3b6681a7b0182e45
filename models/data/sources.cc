#include "models/data/sources.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "models/data/cell_number.h"
#include "models/data/host.h"
#include "models/io/crc32c.h"
#include "nnc/core/spelling.h"

namespace nnc::data {

void Moments::AddBytes(std::span<const uint8_t> values) {
  constexpr size_t kRun = 1 << 16;  // Its squares fit 32 bits.
  count_ += std::ssize(values);
  for (size_t first = 0; first < values.size(); first += kRun) {
    uint32_t sum = 0;
    uint32_t squares = 0;
    for (const uint8_t value : values.subspan(first, std::min(kRun, values.size() - first))) {
      sum += value;
      squares += value * value;
    }
    sum_ += sum;
    squares_ += squares;
  }
}

Schema::Scale Moments::scale() const {
  if (count_ == 0) return {.std = 0};
  const double shift = sum_ / static_cast<double>(count_);
  return {first_ + shift, std::sqrt(std::max(squares_ / static_cast<double>(count_) - shift * shift, 0.0))};
}

Rows AllRows(int64_t count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Parts HoldOut(const Rows& rows, const Tensor& labels, const DatasetOptions& options, std::string_view source) {
  if (options.held_out == 0) return {.train = rows};
  const int64_t* label_of = labels.defined() ? labels.data<int64_t>() : nullptr;
  std::vector<Rows> classes;
  for (const int64_t row : rows) {
    const size_t label = label_of != nullptr ? label_of[row] : 0;
    if (label >= classes.size()) classes.resize(label + 1);
    classes[label].push_back(row);
  }
  KeyedRandom random(options.seed);
  std::vector<bool> is_test(rows.back() + 1);
  int64_t seen = 0;
  int64_t chosen = 0;
  for (Rows& members : classes) {
    if (members.empty()) continue;
    random.Shuffle(members);
    seen += std::ssize(members);
    // What rounding leaves over passes to the next class.
    const int64_t due = std::max<int64_t>(std::llround(options.held_out * static_cast<double>(seen)), 1);
    for (size_t i = 1; i < members.size() && chosen < due; ++i, ++chosen) is_test[members[i]] = true;
  }
  if (chosen == 0) io::FailInFile(source, R"(there are too few examples to hold any out; set "held_out" to 0)");
  Parts parts;
  for (const int64_t row : rows) (is_test[row] ? parts.test : parts.train).push_back(row);
  return parts;
}

Fingerprint& Fingerprint::Add(std::string_view text) {
  crc_ = io::ExtendCrc(absl::ExtendCrc32c(crc_, absl::StrCat(text.size(), ":")), std::as_bytes(std::span(text)));
  return *this;
}

Fingerprint& Fingerprint::Add(const Tensor& contiguous) { return Add(AsText(BytesOf(contiguous))); }
Fingerprint& Fingerprint::Add(const Rows& rows) { return Add(AsText(std::as_bytes(std::span(rows)))); }
std::string Fingerprint::ToString() const {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(crc_), absl::kZeroPad8));
}

void RequireNoTableOptions(const DatasetOptions& options, std::string_view source) {
  if (options.target.empty() && options.inputs.empty() && options.ignore.empty() && options.categories.empty() &&
      options.window == 0) {
    return;
  }
  io::FailInFile(source, "it is not a table, so it has no columns to choose a target, inputs or windows from");
}

std::string Count(int64_t count, std::string_view thing) {
  return absl::StrCat(count, " ", thing, count == 1 ? "" : "s");
}

std::string ListOfNames(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 6;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    absl::StrAppend(&list, i == 0 ? "" : i + 1 == names.size() ? " and " : ", ", Quoted(names[i]));
  }
  return names.size() > kMostShown ? absl::StrCat(list, " and ", names.size() - kMostShown, " more") : list;
}

void SortNames(std::vector<std::string>& names) {
  const auto value = [](const std::string& name) { return ReadCellNumber(name).with_point; };
  std::ranges::sort(names);
  if (std::ranges::none_of(names, [&](const std::string& name) { return std::isnan(value(name)); })) {
    std::ranges::stable_sort(names, {}, value);
  }
}

}  // namespace nnc::data
