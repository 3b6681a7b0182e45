// A model in one file, which runs without its source and at any batch size. A Predictor runs it.
//
//   nnc::Export(model, {example_batch}, "model.safetensors");
//   nnc::Export(model, dataset.schema, "model.safetensors");  // This one takes raw inputs.
//
// The file holds the model's state under PyTorch's names, and its inference graph in the metadata.

#ifndef MODELS_DEPLOY_EXPORTED_MODEL_H_
#define MODELS_DEPLOY_EXPORTED_MODEL_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "models/config/config.h"
#include "models/data/schema.h"
#include "models/io/safetensors.h"
#include "models/layers/module.h"

namespace nnc {

struct Recording;

namespace deploy {
struct Graphs;
}  // namespace deploy

// It never changes, and copies share their tensors, which nobody may write to.
class ExportedModel {
 public:
  // Traces the model in inference mode and copies its state. Only the examples' dtypes, layouts and device count; the
  // first axis of each is the batch, unless it has none. What cannot be exported is an Error at the model's own line.
  ExportedModel(const Module& model, const std::vector<Tensor>& examples, Location where = Location::current());
  // For a model that takes what the schema prepares.
  ExportedModel(const Module& model, const Schema& schema, Location where = Location::current());
  // For the record: running the model does not need it.
  ExportedModel WithConfig(const Config& config) const;

  // Verifies the file and its graph.
  static ExportedModel Load(const std::string& path, Device device = DefaultDevice(),
                            Location where = Location::current());
  // Likewise for a file that has been read onto `device`.
  static ExportedModel FromContents(TensorFile file, Device device = DefaultDevice(),
                                    Location where = Location::current());
  void Save(const std::string& path, Location where = Location::current()) const;
  // Whether a file with this metadata claims to be one.
  static bool IsIn(const Metadata& metadata);

  // As the module's State and NamedParameters were.
  const TensorMap& state() const { return state_; }
  NamedTensors NamedParameters() const;
  const std::optional<Schema>& schema() const { return schema_; }
  // Parses it.
  std::optional<Config> config() const;

  // Of the network, so without the schema: "f32[batch, 10]".
  std::vector<std::string> DescribeInputs() const;
  std::vector<std::string> DescribeOutputs() const;
  // The model's schema or, for a model of one input that has none, a simple one that describes that input.
  Schema InputSchema(Location where = Location::current()) const;
  // The network's graph for a batch of at least two, to look at. Its inputs have the names of the file's tensors.
  Recording RecordGraph(int64_t batch) const;

 private:
  friend class Predictor;

  ExportedModel() = default;
  void Trace(const Module& model, const std::vector<Tensor>& examples);
  // Replays each graph without computing anything.
  void Verify(Device device) const;
  // The state and the constants.
  TensorMap AllTensors() const;

  std::shared_ptr<const deploy::Graphs> graphs_;
  TensorMap state_;
  TensorMap constants_;
  std::vector<std::string> parameter_names_;
  std::optional<Schema> schema_;
  Metadata config_;
};

void Export(const Module& model, const std::vector<Tensor>& examples, const std::string& path,
            Location where = Location::current());
void Export(const Module& model, const Schema& schema, const std::string& path, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DEPLOY_EXPORTED_MODEL_H_
