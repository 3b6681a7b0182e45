// What a model's folder and its merged file both keep in their metadata. Private to this package.

#ifndef MODELS_DEPLOY_METADATA_H_
#define MODELS_DEPLOY_METADATA_H_

#include <optional>
#include <string>

#include "models/config/config.h"
#include "models/data/schema.h"
#include "models/io/safetensors.h"

namespace nnc::deploy {

inline constexpr const char* kArgsKey = "nnc.args";
inline constexpr const char* kSchemaKey = "nnc.schema";

inline std::string FormatArgs(const Config::Args& args) { return Json(Json::Object(args.begin(), args.end())).Dump(); }

inline std::optional<Json> FindJson(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::nullopt : std::optional(Json::Parse(found->second, key));
}

inline Config::Args ReadArgs(const Metadata& metadata) {
  Config::Args args;
  if (const std::optional<Json> json = FindJson(metadata, kArgsKey)) {
    for (const auto& [key, value] : json->members()) args.emplace(key, value.AsString());
  }
  return args;
}

inline std::optional<Schema> ReadSchema(const Metadata& metadata) {
  const std::optional<Json> json = FindJson(metadata, kSchemaKey);
  return json ? std::optional(Schema::FromJson(*json)) : std::nullopt;
}

}  // namespace nnc::deploy

#endif  // MODELS_DEPLOY_METADATA_H_
