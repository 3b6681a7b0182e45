// Tensor: a handle to a variable, or to a strided view of one.
//
//   Tensor w = FromValues({1, 2, 3, 4}, {2, 2}).RequireGrad();
//   Tensor y = w * w;
//   y[0].CopyFrom(0);  // Writes through the view, and is differentiated like any other operation.
//   y.Backward();      // w.grad() is [[0, 0], [6, 8]].
//
// Copying a Tensor copies the handle, and assigning to one makes it refer to something else; Clone and CopyFrom copy
// elements. A write changes the bytes in place, so addresses are stable; if a gradient still needs the old ones, they
// are set aside first. Any number of threads may read a tensor, but none may use it while another writes it.

#ifndef NNC_DYNAMIC_TENSOR_H_
#define NNC_DYNAMIC_TENSOR_H_

#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnc/core/device.h"
#include "nnc/core/dtype.h"
#include "nnc/core/error.h"
#include "nnc/core/layout.h"
#include "nnc/core/number.h"

namespace nnc {

namespace internal {
struct View;
}  // namespace internal

class Operand;

enum class MemoryFormat : uint8_t { kContiguous, kChannelsLast };

struct TensorOptions {
  DType dtype = kFloat32;
  Device device = DefaultDevice();
};

class Tensor {
 public:
  // Refers to nothing. Using it is an error.
  Tensor() = default;
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept : view_(std::exchange(other.view_, nullptr)) {}
  // Only on named handles, because `t[0] = x` would write nothing: use t[0].CopyFrom(x).
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(view_, other.view_);
    return *this;
  }
  ~Tensor() {
    if (view_ != nullptr) Release();
  }

  bool defined() const { return view_ != nullptr; }
  DType dtype() const;
  Device device() const;
  TensorOptions options() const { return {dtype(), device()}; }
  const Layout& layout() const;
  const Dims& shape() const { return layout().shape; }
  int rank() const { return layout().rank(); }
  int64_t count() const { return layout().count(); }
  int64_t size(int64_t axis, Location where = Location::current()) const;

  // Whether both are views of one variable.
  bool SharesVariableWith(const Tensor& other) const;

  // The variable's name in errors and graphs.
  std::string_view name() const;
  Tensor SetName(std::string name) const;

  // Reading waits for the device, and converts to T. Inside a compiled function only its inputs can be read.
  template <typename T = float>
  T Item(Location where = Location::current()) const {
    T item;
    Read(DTypeOf<T>(), &item, 1, where);
    return item;
  }
  // In row-major order. Read bools as uint8_t.
  template <typename T = float>
  std::vector<T> ToVector(Location where = Location::current()) const {
    std::vector<T> items(count());
    Read(DTypeOf<T>(), items.data(), count(), where);
    return items;
  }

  // The first element, on the tensor's device; the others follow by layout().strides. T must match the dtype, or be
  // void.
  template <typename T = float>
  const T* data(Location where = Location::current()) const {
    return static_cast<const T*>(Address(CheckedType<T>(), /*writable=*/false, where));
  }
  // From then on nnc assumes that the bytes may change at any time, as it does for borrowed ones.
  template <typename T = float>
  T* mutable_data(Location where = Location::current()) const {
    return static_cast<T*>(Address(CheckedType<T>(), /*writable=*/true, where));
  }

  // Views. They share the variable's elements, follow its later writes, and keep it alive. Negative axes and indices
  // count from the end. In a new shape, one size may be -1.
  Tensor View(const Dims& shape, Location where = Location::current()) const;     // Fails if it would have to copy.
  Tensor Reshape(const Dims& shape, Location where = Location::current()) const;  // Copies if it has to.
  Tensor Flatten(int64_t first = 0, int64_t last = -1, Location where = Location::current()) const;  // As Reshape.
  Tensor Permute(const Dims& axes, Location where = Location::current()) const;
  Tensor Transpose(int64_t a = -2, int64_t b = -1, Location where = Location::current()) const;
  Tensor Squeeze(Location where = Location::current()) const;
  Tensor Squeeze(int64_t axis, Location where = Location::current()) const;  // Leaves a size other than 1 alone.
  Tensor Unsqueeze(int64_t axis, Location where = Location::current()) const;
  Tensor Expand(const Dims& shape, Location where = Location::current()) const;  // -1 keeps a size.
  Tensor Narrow(int64_t axis, int64_t begin, int64_t size, Location where = Location::current()) const;
  // As in Python, `begin` and `end` are clamped to the axis. The step is positive.
  Tensor Slice(int64_t axis, int64_t begin, int64_t end, int64_t step = 1, Location where = Location::current()) const;
  Tensor Select(int64_t axis, int64_t index, Location where = Location::current()) const;
  struct Index {
    Index(int64_t value, Location where = Location::current()) : value(value), where(where) {}
    int64_t value;
    Location where;
  };
  Tensor operator[](Index index) const { return Select(0, index.value, index.where); }
  // The offset counts from the start of the variable, not of this view.
  Tensor AsStrided(const Layout& layout, Location where = Location::current()) const;
  // The same elements as a constant, through which no gradient flows.
  Tensor Detach() const;

  // Copies. All but Clone return this tensor if it is already as asked.
  Tensor Clone(Location where = Location::current()) const;
  Tensor Contiguous(MemoryFormat format = MemoryFormat::kContiguous, Location where = Location::current()) const;
  Tensor To(DType dtype, Location where = Location::current()) const;
  Tensor To(Device device, Location where = Location::current()) const;

  // Writes `source`, a tensor or a number, broadcast and converted. It may overlap this view, or be on another device.
  const Tensor& CopyFrom(const Operand& source) const;
  const Tensor& Fill(Number value, Location where = Location::current()) const;

  // Makes the variable a parameter, which collects gradients in grad(), or a constant again.
  Tensor RequireGrad(bool required = true, Location where = Location::current()) const;
  // Whether it is a parameter, or was computed from one.
  bool requires_grad() const;
  // Adds the gradient of this tensor to the grad() of every parameter that it depends on, and releases the history in
  // between. `upstream` defaults to ones. See autograd.h for more.
  void Backward(Location where = Location::current()) const;
  void Backward(const Tensor& upstream, Location where = Location::current()) const;
  // Undefined until a gradient has arrived.
  Tensor grad() const;
  void ClearGrad() const;

  // Makes the variable, and so all its views, borrow other memory with the same dtype and count. See Borrow.
  template <std::ranges::contiguous_range Range>
  void Rebind(Range&& memory, Location where = Location::current()) const {
    RebindBytes(std::ranges::data(memory), DTypeOf<std::ranges::range_value_t<Range>>(), std::ssize(memory), where);
  }

  // Runs `hook` once, when nothing holds the variable's bytes any more. It must not throw.
  void OnRelease(std::function<void()> hook) const;

  // A C++ number that was passed as an operand. Only gradient rules and ops meet these.
  bool is_number() const;
  Number number() const;

 protected:
  explicit Tensor(internal::View* view) : view_(view) {}

  internal::View* view_ = nullptr;

 private:
  friend class Operand;
  friend struct internal::View;

  template <typename T>
  DType CheckedType() const {
    if constexpr (std::is_void_v<T>) {
      return dtype();
    } else {
      return DTypeOf<T>();
    }
  }

  void Release();
  void Read(DType dtype, void* to, int64_t count, Location where) const;
  void* Address(DType dtype, bool writable, Location where) const;
  void RebindBytes(void* memory, DType dtype, int64_t count, Location where) const;
};

// The parameter type of operations: a tensor or a C++ number, with the line of the call. Like a string_view, it does
// not keep a named tensor alive.
class Operand : public Tensor {
 public:
  Operand(const Tensor& tensor, Location where = Location::current()) : Tensor(tensor.view_), where_(where) {}
  Operand(Tensor&& tensor, Location where = Location::current())
      : Tensor(std::move(tensor)), where_(where), owns_(true) {}
  Operand(Number number, Location where = Location::current());
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number, Location where = Location::current()) : Operand(Number(number), where) {}
  Operand(const Operand& other) : Tensor(other.view_), where_(other.where_) {}
  Operand& operator=(const Operand&) = delete;
  ~Operand() {
    if (!owns_) view_ = nullptr;
  }

  Location where() const { return where_; }
  bool is_temporary() const { return owns_; }

 private:
  Location where_;
  bool owns_ = false;
};

// A number that a compiled function takes as an input from the start, such as a learning rate. Any other number is
// compiled in until it is seen to change, which costs one more compilation.
Tensor Varying(Number number);

// Copies row-major elements of the given dtype from the host.
Tensor FromBytes(std::span<const std::byte> bytes, const Dims& shape, TensorOptions options,
                 Location where = Location::current());

// Copies a vector, array or span, keeping its element type.
template <std::ranges::contiguous_range Range>
Tensor FromData(const Range& data, const Dims& shape, Device device = DefaultDevice(),
                Location where = Location::current()) {
  return FromBytes(std::as_bytes(std::span(data)), shape, {DTypeOf<std::ranges::range_value_t<Range>>(), device},
                   where);
}

// From literals, converted to options.dtype. Without a shape, the result has one axis.
Tensor FromValues(std::initializer_list<Number> values);
Tensor FromValues(std::initializer_list<Number> values, const Dims& shape, TensorOptions options = {},
                  Location where = Location::current());

// A variable in the caller's memory, which must outlive it. Nothing is copied, and the caller may change the bytes
// between operations.
Tensor BorrowBytes(std::span<std::byte> bytes, const Dims& shape, TensorOptions options,
                   Location where = Location::current());
template <std::ranges::contiguous_range Range>
Tensor Borrow(Range& data, const Dims& shape, Device device = Device::Cpu(), Location where = Location::current()) {
  return BorrowBytes(std::as_writable_bytes(std::span(data)), shape,
                     {DTypeOf<std::ranges::range_value_t<Range>>(), device}, where);
}

// A variable with no memory yet. It can be viewed, but not used before Rebind.
Tensor Unbound(const Dims& shape, TensorOptions options = {}, Location where = Location::current());

// The dtype, the shape and the elements; long axes are shortened.
std::string ToString(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace nnc

#endif  // NNC_DYNAMIC_TENSOR_H_
