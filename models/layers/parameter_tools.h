// Reading and changing many of a model's parameters at once. Writes are in place and off the tape, so optimisers and
// compiled steps see them.
//
//   nnc::SetParameters(model, 0, nnc::Selector::Biases());
//   nnc::ZipMapParameters(average, model, [](Tensor own, Tensor other) { return 0.99 * own + 0.01 * other; });
//   nnc::Freeze(model, "encoder");
//
// Selecting a parameter that does not exist yet is an error, except where it says otherwise: call the model first, or
// see DryRun. Buffers, such as running statistics, are not parameters; Module::State has both.

#ifndef MODELS_LAYERS_PARAMETER_TOOLS_H_
#define MODELS_LAYERS_PARAMETER_TOOLS_H_

#include <functional>
#include <string>
#include <string_view>

#include "models/io/tensor_map.h"
#include "models/layers/module.h"
#include "models/layers/selector.h"

namespace nnc {

// The parameters themselves, not copies.
NamedTensors SelectParameters(const Module& model, const Selector& selector, Location where = Location::current());

// Writes a number or a tensor, broadcast, into each.
void SetParameters(const Module& model, const Operand& value, const Selector& selector = {});

// Replaces each one's values with function(parameter).
using MapFunction = std::function<Tensor(const Tensor&)>;
void MapParameters(const Module& model, const MapFunction& function, const Selector& selector = {},
                   Location where = Location::current());
// Likewise for the gradients of those that have one.
void MapGradients(const Module& model, const MapFunction& function, const Selector& selector = {},
                  Location where = Location::current());

// Replaces the values of each of `model`'s with function(own, other), where `other` has the same name in `source`, and
// has been brought to the same device.
using ZipFunction = std::function<Tensor(const Tensor& own, const Tensor& other)>;
void ZipMapParameters(const Module& model, const Module& source, const ZipFunction& function,
                      const Selector& selector = {}, Location where = Location::current());

// These select among the parameters of `source`, and give them to those of the same names in `model`, which need not
// exist yet. If they fail, nothing has changed.
void CopyParameters(const Module& model, const Module& source, const Selector& selector = {},
                    Location where = Location::current());
// From then on both models use the same tensors, which are frozen or not as they were in `source`.
void ShareParameters(const Module& model, const Module& source, const Selector& selector = {},
                     Location where = Location::current());

// The next three also reach parameters that do not exist yet, unless a predicate would have to judge them.

// Makes the parameter or buffer at `path` the very one at `source_path`.
void Tie(const Module& model, std::string_view path, const Module& source, std::string_view source_path,
         Location where = Location::current());

void Freeze(const Module& model, const Selector& selector, bool frozen = true, Location where = Location::current());

// Runs `initialize` on each: now, or in place of its layer's own initialiser when it is made.
void Initialize(const Module& model, const std::function<void(const Tensor&)>& initialize,
                const Selector& selector = {}, Location where = Location::current());

struct StateHooks {
  // The new name, or nothing to leave the tensor out.
  std::function<std::string(const std::string& name)> rename;
  // It gets the new name.
  std::function<Tensor(const std::string& name, const Tensor& tensor)> convert;
};
// For a state on its way into LoadState, or out of State. Two tensors that end up with one name are an error.
TensorMap Translate(const TensorMap& state, const StateHooks& hooks, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_LAYERS_PARAMETER_TOOLS_H_
