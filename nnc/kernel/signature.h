// Splits a kernel into the structure that generated code depends on and the numbers that the code takes as arguments.
//
//   const Signature signature(kernel, /*specialize=*/false);
//   if (!cache.contains(signature.key())) cache[signature.key()] = Print(kernel, signature);
//   Launch(cache[signature.key()], buffers, signature.arguments());
//
// For that to be right, a printer takes extents, strides, offsets and sizes from the signature, never from the kernel.

#ifndef NNC_KERNEL_SIGNATURE_H_
#define NNC_KERNEL_SIGNATURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::kernel {

// A number that comes from a shape.
struct ShapeValue {
  bool is_constant() const { return argument < 0; }

  int64_t value = 0;  // In this kernel. Others with the same key share it only if it is constant.
  int argument = -1;  // Otherwise, its position in Signature::arguments().
};

class Signature {
 public:
  // With `specialize` every shape value is constant. Without, only strides of 0 and 1 are, and extents and strides up
  // to `tiny`.
  Signature(const Kernel& kernel, bool specialize, int64_t tiny = 0);

  // Equal for kernels that can share code. Buffer ids and origins play no part.
  const std::string& key() const { return key_; }
  const std::vector<int64_t>& arguments() const { return arguments_; }

  ShapeValue Extent(int axis) const { return values_[axis]; }
  // Of an instruction that has a map.
  ShapeValue Offset(Id id) const { return values_[entries_[id].first_value]; }
  ShapeValue Stride(Id id, int axis) const { return values_[entries_[id].first_value + 1 + axis]; }
  // Of a kConstant or a kSize, as Number::bits().
  ShapeValue Bits(Id id) const { return values_[entries_[id].first_value]; }
  // Of a load or a store: its buffer's position in BuffersOf.
  int Slot(Id id) const { return entries_[id].slot; }

 private:
  struct Entry {
    int first_value = 0;
    int slot = -1;
  };

  void AddToKey(int64_t number);
  void AddValue(int64_t value, bool is_constant);

  std::string key_;
  std::vector<int64_t> arguments_;
  std::vector<ShapeValue> values_;
  std::vector<Entry> entries_;
};

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_SIGNATURE_H_
