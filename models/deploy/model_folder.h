// A model as training leaves it: a folder with its configuration, config.json, and its state, model.safetensors.
// `nnc merge` makes one file of them.
//
//   nnc::SaveModelFolder("runs/houses", config, model.State(), dataset.schema);

#ifndef MODELS_DEPLOY_MODEL_FOLDER_H_
#define MODELS_DEPLOY_MODEL_FOLDER_H_

#include <optional>
#include <string>
#include <string_view>

#include "models/config/config.h"
#include "models/data/schema.h"
#include "models/io/tensor_map.h"

namespace nnc {

inline constexpr std::string_view kConfigFileName = "config.json";
inline constexpr std::string_view kStateFileName = "model.safetensors";

// Makes the folder if need be. Neither file is replaced until both are on the disk. The configuration's arguments and
// the schema go into the state's metadata.
void SaveModelFolder(const std::string& folder, const Config& config, const TensorMap& state,
                     const std::optional<Schema>& schema = {}, Location where = Location::current());

struct ModelFolder {
  Config config;
  TensorMap state;
  std::optional<Schema> schema;
};

// `args` override those that the configuration was saved with.
ModelFolder LoadModelFolder(const std::string& folder, const Config::Args& args = {}, Device device = DefaultDevice(),
                            Location where = Location::current());

// What `nnc merge` does. The inputs are those of the folder's schema, or else those that the configuration describes.
// Refuses to replace any file in the folder but an earlier merged model.
void MergeModelFolder(const std::string& folder, const std::string& path, const Config::Args& args = {},
                      Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DEPLOY_MODEL_FOLDER_H_
