#include "models/data/host.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"
#include "nnc/core/threads.h"

namespace nnc::data {

Tensor OnHost(const Tensor& tensor) {
  if (tensor.device() == Device::Cpu() && !tensor.requires_grad()) return tensor.Contiguous();
  return tensor.Detach().To(Device::Cpu()).Contiguous();
}

void Block::Stack(std::span<const Tensor> cells, std::string_view column, std::optional<Number> pad, int64_t multiple) {
  dtype = cells[0].dtype();
  cell_shape = cells[0].shape();
  const bool pads = pad && !cell_shape.empty();
  for (const Tensor& cell : cells) {
    Dims shape = cell.shape();
    if (pads && !shape.empty()) shape[0] = cell_shape[0] = std::max(shape[0], cell_shape[0]);
    if (shape == cell_shape && cell.dtype() == dtype) continue;
    Fail(absl::StrCat("the column ", Quoted(column), " has cells of ", ToString(dtype, cells[0].shape()), " and of ",
                      ToString(cell.dtype(), cell.shape()), ", which cannot be stacked",
                      pad || cell.dtype() != dtype ? "" : "; resize them, or set the loader's pad"));
  }
  if (pads) cell_shape[0] = (cell_shape[0] + multiple - 1) / multiple * multiple;
  CheckShape(Batched(std::ssize(cells), cell_shape));
  const int64_t stride = row_bytes();
  const Number filler = pad.value_or(0).To(dtype);
  bytes.resize(cells.size() * stride);
  std::byte* out = bytes.data();
  for (const Tensor& cell : cells) {
    std::byte* const end = out + stride;
    const Tensor host = OnHost(cell);
    for (out = std::ranges::copy(BytesOf(host), out).out; out < end; out += SizeOf(dtype)) filler.Store(out);
  }
}

Tensor Block::Rows(int64_t first, int64_t count, Device device) const {
  return FromBytes(std::span(bytes).subspan(first * row_bytes(), count * row_bytes()), Batched(count, cell_shape),
                   {dtype, device});
}

void ParallelFor(int64_t count, const std::function<void(int64_t)>& body) {
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t failed_at = count;
  std::exception_ptr failure;
  const auto work = [&, provenance = CurrentProvenance()] {
    const ProvenanceGuard guard(provenance);
    for (int64_t index = next++; index < count; index = next++) {
      try {
        body(index);
      } catch (...) {
        next = count;  // All lower indices have been taken already.
        const std::scoped_lock lock(mutex);
        if (index < failed_at) failure = std::current_exception();
        failed_at = std::min(failed_at, index);
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int64_t i = 1; i < std::min<int64_t>(count, ThreadCount()); ++i) {
      helpers.emplace_back([&work] {
        SetThreadCount(1);
        work();
      });
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

void Prefault(void* memory, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < 8 * kHugePage || std::align(kHugePage, kHugePage, memory, bytes) == nullptr) return;
  madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  ParallelFor(static_cast<int64_t>(bytes / kHugePage),
              [memory](int64_t page) { static_cast<volatile char*>(memory)[page * kHugePage] = 0; });
}

std::string ReadWhole(const std::string& path, int64_t limit) {
  constexpr int kSpareBytes = 16;
  io::InputFile file(path);
  if (file.size() > limit) io::FailInFile(path, absl::StrCat("too large: the limit is ", limit, " bytes"));
  std::string text;
  ReserveLarge(text, file.size() + kSpareBytes);
  text.resize(file.size());
  file.Read(std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace nnc::data
