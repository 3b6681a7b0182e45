// From arrays of inputs and targets to examples.

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "models/data/cell_number.h"
#include "models/data/host.h"
#include "models/data/sources.h"
#include "nnc/ops/ops.h"

namespace nnc::data {
namespace {

using Kind = Schema::Kind;

std::string Describe(const Tensor& tensor) { return ToString(tensor.dtype(), tensor.shape()); }

bool IsChannelCount(int64_t size) { return size == 1 || size == 3 || size == 4; }
bool HasChannelsLast(const Tensor& x) {
  return x.rank() == 4 && IsChannelCount(x.size(3)) && !IsChannelCount(x.size(1));
}

// Calls `body` with the elements of a contiguous tensor.
template <typename Body>
void VisitElements(const Tensor& x, const Body& body) {
  if (x.dtype() == kUInt8) return body(x.data<uint8_t>());
  if (x.dtype() == kFloat32) return body(x.data<float>());
  const Tensor wide = x.To(kFloat64);
  body(wide.data<double>());
}

// Fails at the first element that is not finite, or that `dtype` cannot hold.
void RequireValues(const Tensor& x, DType dtype, const std::string& source) {
  if (!IsFloat(x.dtype()) && x.dtype() == dtype) return;
  const auto fits = [dtype](double value) {
    if (dtype == kFloat32 && std::abs(value) <= std::numeric_limits<float>::max()) return true;
    const double kept = Number(value).To(dtype).AsDouble();
    return IsFloat(dtype) ? std::isfinite(kept) : kept == value;
  };
  VisitElements(x, [&](const auto* values) {
    const auto* bad = std::find_if_not(values, values + x.count(), fits);
    if (bad == values + x.count()) return;
    io::FailInFile(source, absl::StrCat("row ", (bad - values) / (x.count() / x.size(0)), " holds ", Spell(*bad),
                                        ", but inputs must be ",
                                        IsFloat(dtype) ? "finite in " : "whole numbers that fit ", Name(dtype)));
  });
}

// Also turns one-hot rows into labels. Returns whether the targets are integers.
bool Pair(Arrays& arrays, bool may_classify) {
  auto& [x, y] = arrays.examples;
  if (x.rank() == 0 || x.count() == 0) io::FailInFile(arrays.x_source, "expected inputs, but it holds " + Describe(x));
  if (y.rank() == 0 || y.rank() > 2 || y.size(0) != x.size(0) || y.count() == 0) {
    io::FailInFile(arrays.y_source, absl::StrCat("expected a target for each of the ", x.size(0), " inputs in ",
                                                 arrays.x_source, ", but it holds ", Describe(y)));
  }
  if (may_classify && y.rank() == 2 && y.size(1) > 1) {
    const Tensor values = y.To(kFloat64);
    if (All(values * values == values).Item<bool>() && All(Sum(values, 1) == 1).Item<bool>()) y = ArgMax(values, 1);
  }
  return !IsFloat(y.dtype());
}

std::vector<int> ColumnRange(int64_t first, int64_t count) {
  std::vector<int> columns;
  for (int64_t column = first; column < first + count; ++column) columns.push_back(column);
  return columns;
}

// Whether the classes have names, to which numbers in a file can only point.
bool HasNamedClasses(const Schema::Fields& fields) { return std::ranges::any_of(fields.classes, IsWord); }

Tensor TargetsOf(const Table& table, Schema::Fields fields) {
  const int64_t wanted = fields.classes.empty() ? std::ssize(fields.targets) : 1;
  if (table.columns() != wanted) {
    io::FailInFile(table.source(), absl::StrCat("expected ", Count(wanted, "target"), " a row, not ", table.columns()));
  }
  for (int64_t row = 0; row < table.rows(); ++row) {
    for (int column = 0; column < table.columns(); ++column) {
      if (std::isnan(table.number(row, column))) table.FailAt(row, column, "the target is missing");
    }
  }
  if (HasNamedClasses(fields)) {
    for (size_t i = 0; i < fields.classes.size(); ++i) fields.classes[i] = absl::StrCat(i);
  }
  return EncodeTargets(table, ColumnRange(0, wanted), fields);
}

// As the schema has them.
Tensor Conform(Tensor x, const std::string& source, const Schema& schema) {
  const Dims& shape = schema.shape();
  const std::string found = Describe(x);
  const bool is_image = schema.kind() == Kind::kImages;
  const auto is_batch = [&] { return x.rank() > 0 && CellShape(x) == shape; };
  const bool is_last_of_one = is_image && x.shape() == Dims{shape[1], shape[2], shape[0]};
  const bool is_one_plane = is_image && shape[0] == 1 && x.shape() == Dims{shape[1], shape[2]};
  if (!is_batch() && (x.shape() == shape || is_last_of_one || is_one_plane)) x = x.Unsqueeze(0);
  if (!is_batch() && is_image && x.rank() == 3) x = x.Unsqueeze(1);
  if (!is_batch() && is_image && HasChannelsLast(x)) x = x.Permute({0, 3, 1, 2});
  if (!is_batch() && (x.rank() == 1 || x.rank() == 2) && ElementCount(CellShape(x)) == ElementCount(shape)) {
    x = x.Reshape(Batched(x.size(0), shape));
  }
  const bool can_fit = is_image && schema.dtype() == kUInt8 && x.rank() == 4 && x.size(1) == shape[0];
  if ((!is_batch() && !can_fit) || x.count() == 0) {
    io::FailInFile(source, absl::StrCat("expected inputs of the shape ", ToString(shape), ", but it holds ", found));
  }
  x = OnHost(x);
  RequireValues(x, schema.dtype(), source);
  x = x.To(schema.dtype());
  if (!can_fit || (is_batch() && schema.fields().center_crop == 1)) return x;
  return FitImages(x.size(0), [&](int64_t row) { return x[row]; }, schema.fields());
}

}  // namespace

std::vector<Schema::Scale> ScalesOf(const Tensor& x, const Rows& rows, int64_t channels, bool channels_first) {
  const int64_t size = x.count() / x.size(0);
  const int64_t count = size / channels;
  const int64_t channel_step = channels_first ? count : 1;
  const int64_t step = channels_first ? 1 : channels;
  std::vector<Moments> moments(channels);
  VisitElements(x, [&]<typename T>(const T* values) {
    for (const int64_t row : rows) {
      for (int64_t c = 0; c < channels; ++c) {
        const T* first = values + row * size + c * channel_step;
        if constexpr (std::is_same_v<T, uint8_t>) {
          if (step == 1) {
            moments[c].AddBytes({first, first + count});
            continue;
          }
        }
        for (int64_t i = 0; i < count; ++i) moments[c].Add(first[i * step]);
      }
    }
  });
  std::vector<Schema::Scale> scales;
  for (const Moments& channel : moments) scales.push_back(channel.scale());
  return scales;
}

Dataset ArrayDataset(Arrays arrays, const DatasetOptions& options) {
  const bool are_labels = Pair(arrays, options.task != DatasetOptions::Task::kRegress);
  auto& [x, y] = arrays.examples;
  const int64_t outputs = ElementCount(CellShape(y));
  if (x.rank() <= 2 && x.dtype() != kUInt8 && (options.normalize || IsFloat(x.dtype()))) {
    return TableDataset(Table({x, y}, absl::StrCat(arrays.x_source, " with ", arrays.y_source)), options,
                        ColumnRange(ElementCount(CellShape(x)), outputs), are_labels);
  }
  RequireNoTableOptions(options, arrays.x_source);
  Notes notes;
  if (x.rank() == 3 && x.dtype() == kUInt8) x = x.Unsqueeze(1);
  if (HasChannelsLast(x)) x = x.Permute({0, 3, 1, 2});
  const bool is_image = x.rank() == 4;
  Schema::Fields fields = {.kind = is_image ? Kind::kImages : Kind::kArray, .shape = CellShape(x), .dtype = x.dtype()};
  if (is_image && x.dtype() == kUInt8) {
    if (options.height > 0) fields.shape = {x.size(1), options.height, options.width};
    fields.center_crop = options.center_crop;
  }
  x = Conform(x, arrays.x_source, Schema(fields));

  const Table targets({y}, arrays.y_source);
  const std::vector<int> columns = ColumnRange(0, outputs);
  if (options.task != DatasetOptions::Task::kRegress) fields.classes = std::move(arrays.classes);
  if (fields.classes.empty()) StudyTargets(targets, columns, options.task, are_labels, fields, notes);
  y = TargetsOf(targets, fields);
  const Parts parts = HoldOut(AllRows(x.size(0)), fields.classes.empty() ? Tensor() : y, options, arrays.x_source);
  ScaleTargets(targets, columns, parts.train, fields);
  if (options.normalize) {
    const int64_t channels = is_image ? x.size(1) : x.rank() > 2 ? x.size(-1) : 1;
    fields.scales = ScalesOf(x, parts.train, channels, is_image || channels == 1);
  }
  const Frame all(arrays.examples);
  return {.train = all.Select(parts.train),
          .test = all.Select(parts.test),
          .schema = InFile(arrays.x_source, [&] { return Schema(std::move(fields)); }),
          .fingerprint = Fingerprint().Add(x).Add(y).Add(parts.test).ToString(),
          .notes = std::move(notes)};
}

Dataset ArrayExamples(Arrays arrays, const Schema& schema) {
  Pair(arrays, schema.is_classifier());
  auto& [x, y] = arrays.examples;
  const std::vector<std::string>& columns = schema.fields().file_columns;
  // A model that was trained on such a pair of files may take windows, and its targets may have gaps.
  if (x.rank() <= 2 && !columns.empty() && !HadHeader(schema.fields()) && !HasNamedClasses(schema.fields()) &&
      !schema.fields().targets.empty() && columns.back() == schema.fields().targets.back().name) {
    return TableExamples(Table({x, y}, absl::StrCat(arrays.x_source, " with ", arrays.y_source)), schema);
  }
  InputData inputs = ArrayInputs(x, arrays.x_source, schema);
  if (inputs.x.size(0) != y.size(0)) io::FailInFile(arrays.x_source, "it does not hold an input for each target");
  const Tensor targets = TargetsOf(Table({y}, arrays.y_source), schema.fields());
  return {.test = Frame(Examples{inputs.x, targets}),
          .schema = schema,
          .fingerprint = Fingerprint().Add(OnHost(inputs.x)).Add(targets).ToString(),
          .notes = std::move(inputs.notes)};
}

InputData ArrayInputs(const Tensor& x, const std::string& source, const Schema& schema) {
  if (schema.kind() != Kind::kTable) return {Conform(x, source, schema)};
  const Dims& shape = schema.shape();
  if (x.rank() == 0 || x.rank() > 2) io::FailInFile(source, "expected a matrix, but it holds " + Describe(x));
  const bool is_one_row = x.rank() == 1 && shape.back() > 1;
  return TableInputs(Table({is_one_row ? x.Unsqueeze(0) : x}, source), schema);
}

}  // namespace nnc::data
