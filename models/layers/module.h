// Module: a layer or a whole model. Any op or lambda is one, and so is a struct that lists its parts:
//
//   struct Residual {
//     nnc::Module body, skip;
//     NNC_MEMBERS(body, skip)
//
//     Tensor operator()(const Tensor& x) const { return Relu(body(x) + skip(x)); }
//   };
//   nnc::Module block = Residual{.body = nnc::Linear(64)};
//   Tensor y = block(x);  // Makes body.weight and body.bias, whose sizes are now known.
//
// Like a Tensor, a Module is a handle: copies share everything, so using one twice shares a layer. After its first call
// any number of threads may run it in inference mode under NoGrad; otherwise one thread uses it at a time.

#ifndef MODELS_LAYERS_MODULE_H_
#define MODELS_LAYERS_MODULE_H_

#include <array>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/io/tensor_map.h"
#include "models/layers/module_body.h"
#include "models/layers/parameter.h"

namespace nnc {

class Symbol;

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct LoadOptions {
  // Whether the state must have every one of the module's tensors, and no others.
  bool strict = true;
};

class Module {
 public:
  // The identity.
  Module();
  // Keeps a copy of `function`, which takes one to three tensors or a vector of them, and returns one or a vector.
  template <typename Function>
    requires(!std::same_as<Function, Module> && internal::LayerFunction<Function>)
  Module(Function function) : Module(internal::MakeBody(std::move(function), !internal::kIsOp<Function>)) {}
  explicit Module(std::unique_ptr<internal::ModuleBody> body);

  template <std::convertible_to<Tensor>... More>
  Tensor operator()(const Operand& x, const More&... more) const {
    return CallForOne(std::array<Tensor, 1 + sizeof...(more)>{x, more...}, x.where());
  }
  // For a module with several outputs.
  TensorList Call(std::span<const Tensor> inputs, Location where = Location::current()) const;
  TensorList Call(std::initializer_list<Tensor> inputs, Location where = Location::current()) const {
    return Call(std::span(inputs), where);
  }
  // Makes it part of a functional model; see containers.h.
  template <std::same_as<Symbol> First, std::same_as<Symbol>... More>
  First operator()(const First& x, const More&... more) const {
    return Connect(*this, {x, more...});
  }

  // Its name in a Sequential or a functional model that is made afterwards, in place of its position.
  Module Named(std::string name) const;
  const std::string& name() const;
  // What a summary calls it, such as "conv2d". By default it goes by its struct or its op.
  Module OfKind(std::string kind) const;
  const std::string& kind() const;
  bool IsSameAs(const Module& other) const { return impl_ == other.impl_; }
  // The same for handles to one module, for hashing.
  const void* id() const { return impl_.get(); }

  // These reach all the modules inside too. A new module is in training mode, and not frozen.
  void Train(bool training = true) const;
  void Eval() const { Train(false); }
  bool training() const;
  void Freeze(bool frozen = true) const;

  // The parameters that exist so far, frozen ones too, in PyTorch's order. Tied ones appear once.
  TensorList Parameters() const;
  NamedTensors NamedParameters() const;

  // Every path to a parameter or buffer, whether or not that exists yet, in the same order. selector.h and
  // parameter_tools.h are built on it.
  struct Slot {
    std::string path;
    ModuleTensor* tensor;
    size_t first = 0;  // The position of the first path to this tensor, which is its own unless it is tied.
  };
  std::vector<Slot> Slots() const;
  ModuleTensor& slot(std::string_view path, Location where = Location::current()) const;

  // By path, such as "encoder.0". A tensor that does not exist yet is an error.
  Module child(std::string_view path, Location where = Location::current()) const;
  Tensor tensor(std::string_view path, Location where = Location::current()) const;
  Tensor weight(Location where = Location::current()) const { return tensor("weight", where); }
  Tensor bias(Location where = Location::current()) const { return tensor("bias", where); }
  // Uses `tensor` itself and not a copy, so `head.SetTensor("weight", tokens.weight())` ties two layers.
  void SetTensor(std::string_view path, const Tensor& tensor, Location where = Location::current()) const;

  // The parameters and buffers that exist, not copies of them. Tied ones appear under their first name.
  TensorMap State(Location where = Location::current()) const;
  // Copies the values in, before the first call or after it. If it fails, nothing has changed.
  void LoadState(const TensorMap& state, LoadOptions options = {}, Location where = Location::current()) const;

  // Moves the parameters and buffers that exist. Handles to them that were taken earlier stay behind.
  void To(Device device, Location where = Location::current()) const;
  // A model of its own with the same values, modes and ties.
  Module Clone(Location where = Location::current()) const;

 private:
  friend bool IsTraining();
  friend class InferenceMode;
  struct Impl;
  class Frame;

  Tensor CallForOne(std::span<const Tensor> inputs, Location where) const;

  std::shared_ptr<Impl> impl_;
};

// While it lives, the model is in inference mode. Then each module inside gets its own mode back.
class InferenceMode {
 public:
  explicit InferenceMode(const Module& model);
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode();

 private:
  Module model_;
  PooledVector<Module::Impl*> training_;
};

// The mode of the module that is running, for your own modules to follow.
bool IsTraining();

// Lists a struct's modules, vectors of modules, parameters and buffers under their own names. Where names or members
// are chosen at run time, write `void ListMembers(nnc::Members& members)` instead.
#define NNC_MEMBERS(...) \
  void ListMembers(::nnc::Members& nnc_members) { nnc_members.AddEach(#__VA_ARGS__, __VA_ARGS__); }

// The members must stay where they are for as long as their module lives.
class Members {
 public:
  void Add(std::string name, ModuleTensor& tensor);
  void Add(std::string name, Module& module);
  void Add(const std::string& name, std::vector<Module>& modules);  // As name.0, name.1, ...

  template <typename... Member>
  void AddEach(std::string_view names, Member&... members) {
    (Add(TakeName(names), members), ...);
  }

 private:
  friend class Module;

  struct Position {
    bool is_child;
    size_t index;
  };

  static std::string TakeName(std::string_view& names);
  void Claim(const std::string& name, Position position);

  std::vector<std::pair<std::string, ModuleTensor*>> tensors_;
  std::vector<std::pair<std::string, Module*>> children_;
  std::map<std::string, Position, std::less<>> positions_;
};

}  // namespace nnc

#endif  // MODELS_LAYERS_MODULE_H_
