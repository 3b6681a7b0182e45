#include "models/data/schema.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <forward_list>
#include <limits>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"

namespace nnc {
namespace {

using Kind = Schema::Kind;
using Scale = Schema::Scale;
using Column = Schema::Column;

constexpr std::array<std::string_view, 4> kKindNames = {"simple", "table", "images", "array"};
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double Gain(const Scale& scale) { return scale.std == 0 ? 0 : 1 / scale.std; }

// How each element of the network's input follows from the raw one.
struct Features {
  void Add(int64_t column, const Scale& scale, double category, double if_missing) {
    columns.push_back(column);
    means.push_back(scale.mean);
    gains.push_back(Gain(scale));
    categories.push_back(category);
    missing.push_back(if_missing);
  }

  std::vector<int64_t> columns;
  std::vector<double> means;
  std::vector<double> gains;
  std::vector<double> categories;  // The one that makes the feature 1, or NaN.
  std::vector<double> missing;     // The feature's value for NaN.
};

Features FeaturesOf(const Schema::Fields& fields) {
  constexpr Scale kZero = {.std = 0};
  Features features;
  for (const Scale& scale : fields.scales) features.Add(0, scale, kNan, kNan);
  for (int64_t i = 0; i < std::ssize(fields.columns); ++i) {
    const Column& column = fields.columns[i];
    if (column.categories.empty()) features.Add(i, column.scale, kNan, fields.allows_empty ? 0 : kNan);
    if (column.flags_empty) features.Add(i, kZero, kNan, 1);
    for (size_t code = 0; code < column.categories.size(); ++code) features.Add(i, kZero, code, 0);
  }
  return features;
}

void Require(bool condition, std::string_view cause) {
  if (!condition) Fail(absl::StrCat("schema: ", cause));
}

void Check(const Scale& scale) {
  Require(std::isfinite(scale.mean) && std::isfinite(scale.std) && scale.std >= 0 && std::isfinite(Gain(scale)),
          "a mean and a standard deviation must be finite, and the latter not negative");
}

void Check(const Schema::Fields& fields) {
  const Dims& shape = fields.shape;
  Require(shape.size() < kMaxRank, "an input has too many axes");
  CheckShape(shape);
  Require(ElementCount(shape) > 0, "an input must have elements");
  if (fields.kind == Kind::kTable) {
    Require((shape.size() == 1 || shape.size() == 2) && shape.back() == std::ssize(fields.columns) &&
                fields.dtype == kFloat64 && fields.scales.empty(),
            "a table's input is f64[columns] or f64[window, columns], and its columns have the scales");
  } else {
    Require(fields.columns.empty(), "only a table has columns");
    Require(fields.kind != Kind::kImages || shape.size() == 3, "an image is [channels, height, width]");
    const int64_t channels = shape.empty() ? 1 : fields.kind == Kind::kImages ? shape[0] : shape.back();
    Require(fields.scales.size() <= 1 || std::ssize(fields.scales) == channels, "the scales do not fit the shape");
  }
  Require(fields.center_crop > 0 && fields.center_crop <= 1, "center_crop must be above 0 and at most 1");
  Require(fields.horizon >= 1 && fields.horizon <= kMaxElements, "the horizon must be positive");
  Require(fields.decimal == 0 || fields.decimal == '.' || fields.decimal == ',', "a decimal mark is . or ,");
  Require(fields.classes.empty() || fields.targets.size() <= 1, "a classifier has one target");
  for (const Scale& scale : fields.scales) Check(scale);
  for (const Column& column : fields.columns) Check(column.scale);
  for (const Column& column : fields.targets) Check(column.scale);
}

template <typename T, typename Convert>
Json ListOf(const std::vector<T>& items, Convert convert) {
  Json::Array list;
  for (const T& item : items) list.emplace_back(convert(item));
  return list;
}

template <typename Convert>
auto ListIn(const Json& object, std::string_view key, Convert convert) {
  std::vector<std::decay_t<std::invoke_result_t<Convert, const Json&>>> items;
  if (const Json* list = object.Find(key)) {
    for (const Json& item : list->items()) items.push_back(std::invoke(convert, item));
  }
  return items;
}

Json::Object ScaleToJson(const Scale& scale) { return {{"mean", scale.mean}, {"std", scale.std}}; }
Scale ScaleFromJson(const Json& json) { return {json.Get("mean", 0.0), json.Get("std", 1.0)}; }

Json::Object ColumnToJson(const Column& column) {
  Json::Object json = column.categories.empty() ? ScaleToJson(column.scale) : Json::Object();
  json.emplace(json.begin(), "name", column.name);
  if (column.flags_empty) json.emplace_back("flags_empty", true);
  if (!column.categories.empty()) json.emplace_back("categories", Json::ArrayOf(column.categories));
  return json;
}

Column ColumnFromJson(const Json& json) {
  json.AllowOnly({"name", "mean", "std", "flags_empty", "categories"});
  return {json["name"].AsString(), ScaleFromJson(json), json.Get("flags_empty", false),
          ListIn(json, "categories", &Json::AsString)};
}

}  // namespace

std::string_view Name(Kind kind) { return kKindNames[static_cast<int>(kind)]; }

class Schema::Impl {
 public:
  struct Constants {
    Device device;
    const Constants* earlier;
    Tensor columns, means, gains, categories, missing, target_means, target_stds;
  };

  explicit Impl(Fields checked) : fields(std::move(checked)), features(FeaturesOf(fields)) {}

  // Takes no lock once they exist.
  const Constants& On(Device device) const {
    for (const Constants* known = latest_; known != nullptr; known = known->earlier) {
      if (known->device == device) return *known;
    }
    const Initializing initializing;
    const auto list = [device](const auto& items) { return FromData(items, {std::ssize(items)}, device); };
    const auto per_channel = [&](const std::vector<double>& items) {
      const Tensor values =
          work_dtype() == kFloat64 ? list(items) : list(std::vector<float>(items.begin(), items.end()));
      return fields.kind == Kind::kImages ? values.View({values.count(), 1, 1}) : values;
    };
    std::vector<double> means;
    std::vector<double> stds;
    for (const Column& target : fields.targets) {
      means.push_back(target.scale.mean);
      stds.push_back(target.scale.std == 0 ? 1 : target.scale.std);
    }
    const std::scoped_lock lock(mutex_);
    constants_.push_front({device, latest_, list(features.columns), per_channel(features.means),
                           per_channel(features.gains), list(features.categories), list(features.missing), list(means),
                           list(stds)});
    return *(latest_ = &constants_.front());
  }

  // Wide enough for the mean to be taken off before any digit is lost.
  DType work_dtype() const {
    return fields.dtype == kFloat64 || fields.dtype == kInt64 || fields.dtype == kInt32 ? kFloat64 : kFloat32;
  }

  const Fields fields;
  const Features features;

 private:
  mutable std::mutex mutex_;
  mutable std::forward_list<Constants> constants_;
  mutable std::atomic<const Constants*> latest_ = nullptr;
};

Schema::Schema() : Schema(Fields()) {}

Schema::Schema(Fields fields) {
  Check(fields);
  impl_ = std::make_shared<const Impl>(std::move(fields));
}

const Schema::Fields& Schema::fields() const { return impl_->fields; }

Dims Schema::prepared_shape() const {
  Dims prepared = shape();
  if (kind() == Kind::kTable) prepared.back() = std::ssize(impl_->features.columns);
  return prepared;
}

Tensor Schema::Prepare(const Tensor& x, Location where) const {
  const CallSite site(where);
  if (x.rank() == 0 || data::CellShape(x) != shape()) {
    Fail(absl::StrCat("expected a batch of inputs that each have the shape ", ToString(shape()), ", but got ",
                      ToString(x.dtype(), x.shape())));
  }
  if (kind() != Kind::kTable && fields().scales.empty()) {
    return x.To(IsFloat(dtype()) || kind() == Kind::kImages ? kFloat32 : dtype());
  }
  Tensor values = x.To(impl_->work_dtype());
  if (const std::vector<Scale>& scales = fields().scales; scales.size() == 1) {
    return ((values - scales[0].mean) * Gain(scales[0])).To(kFloat32);
  }
  const Impl::Constants& constants = impl_->On(x.device());
  const bool expands = prepared_shape() != shape();
  if (expands) values = IndexSelect(values, -1, constants.columns);
  Tensor features = (values - constants.means) * constants.gains;
  if (kind() != Kind::kTable) return features.To(kFloat32);
  features = Where(values == constants.categories, 1, features);
  return Where(IsNan(values), constants.missing, features).To(kFloat32);
}

namespace {

// As [batch, outputs].
Tensor AsNumbers(const Tensor& values, int64_t outputs, std::string_view what) {
  if (values.rank() == 1 && outputs == 1) return values.Unsqueeze(1);
  if (values.rank() != 2 || values.size(1) != outputs) {
    Fail(absl::StrCat(what, " has the shape ", ToString(values.shape()), ", but each example has ", outputs,
                      outputs == 1 ? " number" : " numbers", " to predict"));
  }
  return values;
}

}  // namespace

Tensor Schema::Finish(const Tensor& output, Location where) const {
  const CallSite site(where);
  if (is_classifier() || outputs() == 0) return output;
  const Impl::Constants& constants = impl_->On(output.device());
  return AsNumbers(output, outputs(), "the model's output").To(kFloat64) * constants.target_stds +
         constants.target_means;
}

Tensor Schema::Loss(const Tensor& output, const Tensor& y, Location where) const {
  const CallSite site(where);
  if (outputs() == 0) Fail("there is no loss, because the data's description names neither classes nor a target");
  if (is_classifier()) {
    if (output.rank() != 2 || output.size(1) != outputs()) {
      Fail(absl::StrCat("the model's output has the shape ", ToString(output.shape()), ", but the data has ", outputs(),
                        " classes"));
    }
    return CrossEntropy(output, y);
  }
  const Impl::Constants& constants = impl_->On(output.device());
  const Tensor scaled =
      (AsNumbers(y, outputs(), "the target").To(kFloat64) - constants.target_means) / constants.target_stds;
  return MseLoss(AsNumbers(output, outputs(), "the model's output"), scaled.To(ComputeType(output.dtype())));
}

Json Schema::ToJson() const {
  const Fields& all = fields();
  Json::Object json = {{"kind", std::string(Name(kind()))}};
  if (shape().size() == 1) json.emplace_back("features", shape()[0]);
  json.emplace_back("shape", Json::ArrayOf(shape()));
  json.emplace_back("dtype", std::string(Name(dtype())));
  if (!all.scales.empty()) json.emplace_back("scales", ListOf(all.scales, ScaleToJson));
  if (all.center_crop != 1) json.emplace_back("center_crop", all.center_crop);
  if (!all.columns.empty()) json.emplace_back("columns", ListOf(all.columns, ColumnToJson));
  if (!all.file_columns.empty()) json.emplace_back("file_columns", Json::ArrayOf(all.file_columns));
  if (all.decimal != 0) json.emplace_back("decimal", std::string(1, all.decimal));
  if (all.delimiter != 0) json.emplace_back("delimiter", std::string(1, all.delimiter));
  if (!all.allows_empty) json.emplace_back("allows_empty", false);
  if (all.horizon != 1) json.emplace_back("horizon", all.horizon);
  if (!all.targets.empty()) json.emplace_back("targets", ListOf(all.targets, ColumnToJson));
  if (!all.classes.empty()) json.emplace_back("classes", Json::ArrayOf(all.classes));
  return json;
}

Schema Schema::FromJson(const Json& json) {
  json.AllowOnly({"kind", "features", "shape", "dtype", "scales", "center_crop", "columns", "file_columns", "decimal",
                  "delimiter", "allows_empty", "horizon", "targets", "classes"});
  Fields fields = {.kind = static_cast<Kind>(json["kind"].AsChoice({kKindNames.begin(), kKindNames.end()})),
                   .scales = ListIn(json, "scales", ScaleFromJson),
                   .center_crop = json.Get("center_crop", 1.0),
                   .columns = ListIn(json, "columns", ColumnFromJson),
                   .file_columns = ListIn(json, "file_columns", &Json::AsString),
                   .allows_empty = json.Get("allows_empty", true),
                   .horizon = json.Get<int64_t>("horizon", 1),
                   .targets = ListIn(json, "targets", ColumnFromJson),
                   .classes = ListIn(json, "classes", &Json::AsString)};
  if (const Json* shape = json.Find("shape")) {
    if (shape->items().size() >= kMaxRank) shape->Fail(absl::StrCat("an input has at most ", kMaxRank - 1, " axes"));
    for (const Json& size : shape->items()) fields.shape.push_back(size.AsInt(1, kMaxElements));
  }
  if (json.Find("features") != nullptr || json.Find("shape") == nullptr) {
    const Dims flat = {json["features"].AsInt(1, kMaxElements)};
    if (json.Find("shape") != nullptr && flat != fields.shape) json["features"].Fail("it contradicts the shape");
    fields.shape = flat;
  }
  if (const Json* dtype = json.Find("dtype")) {
    std::vector<std::string_view> names;
    for (const DType each : kAllDTypes) names.push_back(Name(each));
    fields.dtype = kAllDTypes[dtype->AsChoice(names)];
  }
  if (const Json* decimal = json.Find("decimal")) fields.decimal = ".,"[decimal->AsChoice({".", ","})];
  if (const Json* delimiter = json.Find("delimiter")) {
    if (delimiter->AsString().size() != 1) delimiter->Fail("expected one ASCII character");
    fields.delimiter = delimiter->AsString()[0];
  }
  try {
    return Schema(std::move(fields));
  } catch (const Error& error) {
    json.Fail(error.cause());
  }
}

}  // namespace nnc
