// A list of layers from a configuration, wired together by name.

#ifndef MODELS_CONFIG_GRAPH_H_
#define MODELS_CONFIG_GRAPH_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "models/config/input.h"
#include "models/config/reader.h"
#include "models/layers/module.h"

namespace nnc::configuration {

class Graph {
 public:
  // `description` may declare "inputs".
  explicit Graph(const Json& description);

  // It takes what `from` names or, if that is null, all that the layer before it gives. `path` is for errors.
  void Add(const Json& entry, std::string name, std::string path, Module layer, const Json* from);
  // For an entry that a condition has turned off.
  void Skip(const Json& entry);
  // By default the outputs are those of the last layer.
  Module Finish(const Json* outputs) &&;

  void ListMembers(Members& members);
  TensorList operator()(std::span<const Tensor> inputs) const;

 private:
  static constexpr int64_t kAll = -1;

  // Result 0 is the inputs, and result i + 1 that of step i.
  struct Source {
    size_t result;
    int64_t output = kAll;
  };
  struct Step {
    Json place;
    std::string name;
    std::string path;
    Module layer;
    std::vector<Source> sources;
  };

  void Claim(const Json& place, const std::string& name, Source source);
  std::vector<Source> Connect(const Json* references);
  Source Find(const Json& reference) const;
  void CheckInputs(std::span<const Tensor> inputs) const;
  static TensorList Gather(const std::vector<Source>& sources, const PooledVector<TensorList>& results);

  Json place_;
  std::vector<ConfigInput> inputs_;
  std::map<std::string, Source, std::less<>> names_;
  std::vector<Step> steps_;
  std::vector<Source> outputs_;
  // For each result, that of the last step to read it, or 0.
  std::vector<size_t> last_readers_ = {0};
  bool is_partial_ = false;
  // After a layer with a "from" that is turned off, the next could mean that or the last layer.
  bool needs_from_ = false;
};

// Those of a list of layers that are turned on.
std::vector<ConfigInput> ReadInputs(const Json& graph);

// Fails unless a layer or an input may be called so.
const std::string& ReadName(const Json& name);

}  // namespace nnc::configuration

#endif  // MODELS_CONFIG_GRAPH_H_
