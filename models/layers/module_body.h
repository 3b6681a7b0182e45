// How a Module holds an op, a lambda or a struct of any type.

#ifndef MODELS_LAYERS_MODULE_BODY_H_
#define MODELS_LAYERS_MODULE_BODY_H_

#include <concepts>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "models/layers/parameter.h"
#include "nnc/core/host_pool.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

class Members;
class Module;

// A list that a steady step can build without reaching the system allocator.
using TensorList = PooledVector<Tensor>;

namespace internal {

inline constexpr int kAnyArity = -1;

// How many tensors a function takes, or 0 if it is no layer.
template <typename F>
constexpr int Arity() {
  using T = const Tensor&;
  if constexpr (std::invocable<F&, T>) {
    return 1;
  } else if constexpr (std::invocable<F&, T, T>) {
    return 2;
  } else if constexpr (std::invocable<F&, T, T, T>) {
    return 3;
  } else {
    return std::invocable<F&, const std::vector<Tensor>&> ? kAnyArity : 0;
  }
}

template <typename F>
concept LayerFunction = Arity<F>() != 0;

template <typename F>
inline constexpr bool kIsOp = false;
template <typename... More>
inline constexpr bool kIsOp<Tensor (*)(const Operand&, More...)> = true;

class ModuleBody {
 public:
  ModuleBody(int arity, bool is_user_code) : arity(arity), is_user_code(is_user_code) {}
  virtual ~ModuleBody() = default;

  virtual TensorList Run(std::span<const Tensor> inputs) = 0;
  virtual void ListMembers(Members& members) = 0;
  // Shares the members, for the caller to replace.
  virtual std::unique_ptr<ModuleBody> Copy() const = 0;
  virtual const std::type_info& type() const = 0;

  int arity;
  // Whether errors point at its own lines, or at those of its caller.
  bool is_user_code;
  // How many parameters it came with, listed or not.
  int64_t parameter_count = -parameter_copies;
};

template <typename F>
class BodyOf final : public ModuleBody {
 public:
  BodyOf(F function, bool is_user_code) : ModuleBody(Arity<F>(), is_user_code), function_(std::move(function)) {
    parameter_count += parameter_copies;
  }

  TensorList Run(std::span<const Tensor> inputs) override {
    auto result = Invoke(inputs);
    if constexpr (std::same_as<decltype(result), TensorList>) {
      return result;
    } else if constexpr (std::convertible_to<decltype(result), Tensor>) {
      return {result};
    } else {
      return TensorList(result.begin(), result.end());
    }
  }

  void ListMembers(Members& members) override {
    if constexpr (requires { function_.ListMembers(members); }) function_.ListMembers(members);
  }

  std::unique_ptr<ModuleBody> Copy() const override {
    if constexpr (std::copy_constructible<F>) {
      return std::make_unique<BodyOf>(function_, is_user_code);
    } else {
      Fail("cannot clone a module whose struct or lambda cannot be copied");
    }
  }

  const std::type_info& type() const override { return typeid(F); }

 private:
  auto Invoke(std::span<const Tensor> x) {
    if constexpr (Arity<F>() == 1) {
      return function_(x[0]);
    } else if constexpr (Arity<F>() == 2) {
      return function_(x[0], x[1]);
    } else if constexpr (Arity<F>() == 3) {
      return function_(x[0], x[1], x[2]);
    } else if constexpr (std::invocable<F&, std::span<const Tensor>>) {
      return function_(x);
    } else {
      return function_(std::vector<Tensor>(x.begin(), x.end()));
    }
  }

  F function_;
};

template <typename F>
std::unique_ptr<ModuleBody> MakeBody(F function, bool is_user_code = false) {
  return std::make_unique<BodyOf<F>>(std::move(function), is_user_code);
}

// While it lives, it is shown each call of a module on this thread.
class CallObserver {
 public:
  CallObserver() : outer_(std::exchange(current, this)) {}
  CallObserver(const CallObserver&) = delete;
  CallObserver& operator=(const CallObserver&) = delete;
  virtual ~CallObserver() { current = outer_; }

  // `name` is the one that its caller has for it.
  virtual void Enter(std::string_view name) = 0;
  virtual void Leave(const Module& module, const ModuleBody& body, std::span<const Tensor> inputs,
                     std::span<const Tensor> outputs) = 0;

  static inline constinit thread_local CallObserver* current = nullptr;

 private:
  CallObserver* outer_;
};

}  // namespace internal
}  // namespace nnc

#endif  // MODELS_LAYERS_MODULE_BODY_H_
