// What the readers and the loader share for handling data on the host.

#ifndef MODELS_DATA_HOST_H_
#define MODELS_DATA_HOST_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/io/file.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::data {

// A contiguous constant on the CPU.
Tensor OnHost(const Tensor& tensor);

// Of a contiguous tensor on the CPU.
inline std::span<const std::byte> BytesOf(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data<void>()),
          static_cast<size_t>(tensor.count()) * SizeOf(tensor.dtype())};
}

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A tensor that takes over the memory of `items`.
template <typename T>
Tensor Adopt(std::vector<T> items, const Dims& shape, DType dtype) {
  if (items.empty()) return FromBytes({}, shape, {dtype, Device::Cpu()});
  const auto owner = std::make_shared<std::vector<T>>(std::move(items));
  const Tensor tensor = BorrowBytes(std::as_writable_bytes(std::span(*owner)), shape, {dtype, Device::Cpu()});
  tensor.OnRelease([owner] {});
  return tensor;
}

// `shape` with an axis of `count` in front.
inline Dims Batched(int64_t count, Dims shape) {
  shape.insert(0, count);
  return shape;
}

inline Dims CellShape(const Tensor& column) {
  Dims shape = column.shape();
  shape.erase(0);
  return shape;
}

// Cells, one after another, in memory that can be used again.
struct Block {
  // With `pad`, cells may differ in their first axis. `column` names them in errors.
  void Stack(std::span<const Tensor> cells, std::string_view column, std::optional<Number> pad = {},
             int64_t multiple = 1);
  Tensor Rows(int64_t first, int64_t count, Device device) const;
  int64_t row_bytes() const { return ElementCount(cell_shape) * SizeOf(dtype); }

  DType dtype = kFloat32;
  Dims cell_shape;
  std::vector<std::byte> bytes;
};

// Calls `body` with 0 to count - 1 on up to ThreadCount() threads. Throws what the lowest failing index threw.
void ParallelFor(int64_t count, const std::function<void(int64_t)>& body);

// Has the system provide memory that holds nothing yet, in huge pages and on all cores.
void Prefault(void* memory, size_t bytes);

// For an empty container. Faulting a large one in page by page takes as long as parsing into it does.
template <typename Container>
void ReserveLarge(Container& items, size_t count) {
  items.reserve(count);
  Prefault(items.data(), count * sizeof(typename Container::value_type));
}

template <typename T>
std::vector<T> LargeVector(size_t count) {
  std::vector<T> items;
  ReserveLarge(items, count);
  items.resize(count);
  return items;
}

// A whole file of at most `limit` bytes, with room to append a few.
std::string ReadWhole(const std::string& path, int64_t limit);

// Puts the file's name in front of any Error from `body`.
template <typename Body>
auto InFile(std::string_view path, Body body) {
  try {
    return body();
  } catch (const Error& error) {
    io::FailInFile(path, error.cause());
  }
}

}  // namespace nnc::data

#endif  // MODELS_DATA_HOST_H_
