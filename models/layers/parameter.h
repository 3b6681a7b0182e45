// The tensors that a module owns: parameters, which are trained, and buffers, such as running statistics, which are
// only saved. Either is given a tensor at once, or is made on first use, when the input's size is known.
//
//   struct Scale {
//     nnc::Parameter offset = nnc::Zeros({});
//     nnc::Parameter gain;
//     NNC_MEMBERS(offset, gain)
//
//     Tensor operator()(const Tensor& x) {
//       gain.Prepare({x.size(-1)}, x, [](const Tensor& t) { nnc::init::Constant(t, 1); });
//       return gain * x + offset;
//     }
//   };

#ifndef MODELS_LAYERS_PARAMETER_H_
#define MODELS_LAYERS_PARAMETER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "nnc/core/host_pool.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

namespace internal {
// Copying a struct into a Module counts its parameters, which shows up one that it forgot to list.
inline constinit thread_local int64_t parameter_copies = 0;
}  // namespace internal

struct ModuleTensorOptions {
  std::optional<DType> dtype;  // By default f64 for an input of f64, and otherwise f32.
  MemoryFormat format = MemoryFormat::kContiguous;
};

class ModuleTensor : public Tensor {
 public:
  // The first call makes zeros of this shape on the device of `input`, and passes them to `initialize`. That runs at
  // once, even inside a compiled function. Later calls check the shape.
  template <typename Initializer>
  void Prepare(const Dims& shape, const Tensor& input, Initializer initialize, Location where = Location::current()) {
    const CallSite site(where);
    FollowTie();
    if (defined()) return CheckFits(shape, input);
    const Initializing initializing;
    Tensor tensor = Allocate(shape, input);
    if (awaited_ != nullptr && awaited_->initialize) {
      awaited_->initialize(tensor);
    } else {
      initialize(tensor);
    }
    Adopt(std::move(tensor));
  }

  bool is_parameter() const { return is_parameter_; }

  // These work before it is made too. parameter_tools.h has them for whole models.
  void Freeze(bool frozen);
  // From then on this is the same tensor as `source`, and is frozen if that is.
  void TieTo(ModuleTensor& source);
  // Runs `initialize` now, or in place of the one that Prepare is given.
  void Initialize(std::function<void(const Tensor&)> initialize);

 protected:
  ModuleTensor(bool is_parameter, const ModuleTensorOptions& options)
      : options_(options), is_parameter_(is_parameter) {}

  void Adopt(Tensor tensor);

 private:
  friend class Module;

  // Shared by tied tensors until one of them is made.
  struct Awaited {
    Tensor tensor;
    std::function<void(const Tensor&)> initialize;
    bool frozen = false;
  };

  const std::shared_ptr<Awaited>& Await();
  void FollowTie() {
    if (awaited_ != nullptr && awaited_->tensor.defined()) Adopt(awaited_->tensor);
  }
  // Equal for tied ones, after FollowTie.
  const void* Identity() const;
  void CheckFits(const Dims& shape, const Tensor& input) const;
  Tensor Allocate(const Dims& shape, const Tensor& input) const;
  // A copy in the form that this tensor has, or would be made in.
  Tensor CopyOf(const Tensor& value) const;

  ModuleTensorOptions options_;
  bool is_parameter_;
  bool frozen_ = false;
  std::shared_ptr<Awaited> awaited_;
  std::string path_;  // In the module that listed it last, which is the outermost.
};

class Parameter : public ModuleTensor {
 public:
  Parameter() : Parameter(ModuleTensorOptions()) {}
  explicit Parameter(const ModuleTensorOptions& options) : ModuleTensor(true, options) {}
  // Shares the tensor, so two parameters made from one are tied.
  Parameter(Tensor tensor) : Parameter() { Adopt(std::move(tensor)); }
  Parameter(const Parameter& other) : ModuleTensor(other) { internal::parameter_copies += defined() ? 1 : 0; }
  Parameter& operator=(const Parameter&) = default;
};

class Buffer : public ModuleTensor {
 public:
  Buffer() : Buffer(ModuleTensorOptions()) {}
  explicit Buffer(const ModuleTensorOptions& options) : ModuleTensor(false, options) {}
  Buffer(Tensor tensor) : Buffer() { Adopt(std::move(tensor)); }
};

// Whether both are one tensor. Different views of one variable are an error: they could be neither stepped once nor
// saved apart.
bool AreTied(const Tensor& a, const Tensor& b);

// The tensors in their order, with tied ones once.
PooledVector<Tensor> Distinct(std::span<const Tensor> tensors);

}  // namespace nnc

#endif  // MODELS_LAYERS_PARAMETER_H_
