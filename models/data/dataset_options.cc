#include "absl/strings/str_cat.h"
#include "models/data/dataset.h"
#include "models/data/image.h"

namespace nnc {
namespace {

constexpr int64_t kMostSimpleClasses = 100'000;

std::vector<std::string> Names(const Json& object, std::string_view key) {
  const Json* list = object.Find(key);
  if (list == nullptr) return {};
  if (list->is_string()) return {list->AsString()};
  std::vector<std::string> names;
  for (const Json& name : list->items()) names.push_back(name.AsString());
  return names;
}

// These leave `value` as it is if the key is absent.

void ReadNumber(const Json& object, std::string_view key, double low, double high, double& value) {
  value = object.Get(key, value);
  if (value < low || value > high) object[key].Fail(absl::StrCat("must be from ", low, " to ", high, ", not ", value));
}

template <typename T>
void ReadWhole(const Json& object, std::string_view key, int64_t low, int64_t high, T& value) {
  if (const Json* member = object.Find(key)) value = member->AsInt(low, high);
}

template <typename Enum>
void ReadChoice(const Json& object, std::string_view key, const std::vector<std::string_view>& choices, Enum& value) {
  if (const Json* member = object.Find(key)) value = static_cast<Enum>(member->AsChoice(choices));
}

void ReadMark(const Json& object, std::string_view key, char& value) {
  const Json* member = object.Find(key);
  if (member == nullptr) return;
  if (member->AsString().size() != 1) member->Fail("expected one ASCII character");
  value = member->AsString()[0];
}

Schema SimpleSchema(const Json& json) {
  Json::Object description;
  for (const char* key : {"kind", "features", "shape", "dtype"}) {
    if (const Json* member = json.Find(key)) description.emplace_back(key, *member);
  }
  Schema::Fields fields = Schema::FromJson(json.Replaced(description)).fields();
  if (const Json* classes = json.Find("classes"); classes != nullptr && classes->is_number()) {
    for (int64_t i = 0; i < classes->AsInt(2, kMostSimpleClasses); ++i) fields.classes.push_back(absl::StrCat(i));
  } else {
    fields.classes = Names(json, "classes");
  }
  return Schema(std::move(fields));
}

AugmentOptions AugmentFromJson(const Json& json) {
  json.AllowOnly({"min_area", "aspect", "shift", "flip", "brightness", "contrast", "saturation", "lighting"});
  AugmentOptions options = {.flip = json.Get("flip", false)};
  ReadNumber(json, "min_area", 0.001, 1, options.min_area);
  ReadNumber(json, "aspect", 1, 10, options.aspect);
  ReadWhole(json, "shift", 0, kMaxImageSide, options.shift);
  ReadNumber(json, "brightness", 0, 1, options.brightness);
  ReadNumber(json, "contrast", 0, 1, options.contrast);
  ReadNumber(json, "saturation", 0, 1, options.saturation);
  ReadNumber(json, "lighting", 0, 1, options.lighting);
  return options;
}

}  // namespace

DatasetOptions DatasetOptions::FromJson(const Json& json) {
  if (json.is_null()) return {};
  json.AllowOnly({"kind",       "features",   "shape",      "dtype",    "classes",     "path",        "test",
                  "held_out",   "seed",       "normalize",  "task",     "target",      "inputs",      "ignore",
                  "categories", "empty",      "window",     "horizon",  "delimiter",   "quote",       "decimal",
                  "header",     "skip_lines", "image_size", "channels", "center_crop", "cache_bytes", "augment"});
  DatasetOptions options = {.path = json.Get<std::string>("path", ""),
                            .test = json.Get<std::string>("test", ""),
                            .normalize = json.Get("normalize", true),
                            .target = json.Get<std::string>("target", ""),
                            .inputs = Names(json, "inputs"),
                            .ignore = Names(json, "ignore"),
                            .categories = Names(json, "categories")};
  if (const Json* kind = json.Find("kind"); kind != nullptr && kind->AsChoice({"auto", "simple"}) == 1) {
    options.simple = SimpleSchema(json);
  }
  for (const char* key : {"features", "shape", "dtype", "classes"}) {
    if (!options.simple && json.Find(key) != nullptr) json[key].Fail(R"(this goes with "kind": "simple")");
  }
  ReadNumber(json, "held_out", 0, 0.99, options.held_out);
  ReadWhole(json, "seed", 0, std::numeric_limits<int64_t>::max(), options.seed);
  ReadChoice(json, "task", {"auto", "classify", "regress"}, options.task);
  ReadChoice(json, "empty", {"mean", "drop", "error"}, options.empty);
  ReadWhole(json, "window", 0, kMaxCsvCells, options.window);
  ReadWhole(json, "horizon", 1, kMaxCsvCells, options.horizon);
  ReadMark(json, "delimiter", options.csv.delimiter);
  ReadMark(json, "quote", options.csv.quote);
  if (const Json* decimal = json.Find("decimal")) options.csv.decimal = ".,"[decimal->AsChoice({".", ","})];
  if (const Json* header = json.Find("header")) options.csv.header = header->AsBool();
  ReadWhole(json, "skip_lines", 0, kMaxCsvBytes, options.csv.skip_lines);
  if (const Json* size = json.Find("image_size")) {
    if (size->is_array() && size->items().size() != 2) size->Fail("expected one number, or [height, width]");
    options.height = (size->is_array() ? size->items()[0] : *size).AsInt(1, kMaxImageSide);
    options.width = (size->is_array() ? size->items()[1] : *size).AsInt(1, kMaxImageSide);
  }
  ReadWhole(json, "channels", 1, 3, options.channels);
  if (options.channels == 2) json["channels"].Fail("must be 1 or 3");
  ReadNumber(json, "center_crop", 0.01, 1, options.center_crop);
  ReadWhole(json, "cache_bytes", 0, kMaxElements, options.cache_bytes);
  if (const Json* augment = json.Find("augment")) options.augment = AugmentFromJson(*augment);
  return options;
}

}  // namespace nnc
