// Runs an exported or merged model.
//
//   const nnc::Predictor model("model.safetensors");
//   nnc::Tensor scores = model(batch);
//
// Any number of threads may call one at once, and another may Publish new weights meanwhile. No lock is held while
// computing. Copies share everything.

#ifndef MODELS_DEPLOY_PREDICTOR_H_
#define MODELS_DEPLOY_PREDICTOR_H_

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "models/deploy/exported_model.h"

namespace nnc {

struct PredictorOptions {
  Device device = DefaultDevice();
  // The first so many batch sizes get a compiled plan each. Others run op by op, which compiles nothing new, and one
  // that keeps coming takes over the plan that was used longest ago.
  int max_plans = 8;
  // Otherwise it takes and gives what the network does.
  bool applies_schema = true;
  // How many calls may compute at once. Others wait their turn.
  std::optional<int> max_calls;
  // The most that a plan may use for one call, beside its inputs, outputs and weights. Then every batch size gets a
  // plan. One that needs more does without packed weights or, if that is still too much, is an Error.
  std::optional<int64_t> max_workspace_bytes;
};

class Predictor {
 public:
  explicit Predictor(const std::string& path, const PredictorOptions& options = {},
                     Location where = Location::current());
  explicit Predictor(const ExportedModel& model, const PredictorOptions& options = {},
                     Location where = Location::current());

  // Inputs may have any layout and be on any device; outputs are on the predictor's. A call uses the calling thread's
  // ThreadCount(), and on the CPU a steady one allocates nothing.
  template <std::convertible_to<Tensor>... More>
  Tensor operator()(const Operand& x, const More&... more) const {
    return CallForOne(std::array<Tensor, 1 + sizeof...(more)>{x, more...}, x.where());
  }
  // For a model with several outputs, or a call that another thread may cancel. Once a stop is requested, the call
  // ends with an Error before its next step.
  TensorList Call(std::span<const Tensor> inputs, const std::stop_token& stop = {},
                  Location where = Location::current()) const;
  TensorList Call(std::initializer_list<Tensor> inputs, const std::stop_token& stop = {},
                  Location where = Location::current()) const {
    return Call(std::span(inputs), stop, where);
  }

  // Copies a new state, such as Module::State() gives, with the same names, dtypes and shapes. Each call uses the old
  // one or the new one, never some of both. If it fails, the old one stays.
  void Publish(const TensorMap& state, Location where = Location::current()) const;

  // It has the names of the classes.
  const std::optional<Schema>& schema() const;
  // How many plans it has made.
  int64_t compilations() const;

 private:
  class Impl;

  Tensor CallForOne(std::span<const Tensor> inputs, Location where) const;

  std::shared_ptr<Impl> impl_;
};

}  // namespace nnc

#endif  // MODELS_DEPLOY_PREDICTOR_H_
