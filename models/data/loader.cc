#include "models/data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"

namespace nnc {
namespace {

// The thread gathers about this much each time it wakes. Waking it takes a core from the step for longer than gathering
// one small batch does.
constexpr int64_t kChunkBytes = int64_t{4} << 20;

// The rows of a tensor, as bytes on the host.
class Column {
 public:
  explicit Column(const Tensor& tensor)
      : tensor_((tensor.device().is_host() ? tensor : tensor.To(Device::Cpu())).Detach().Contiguous()),
        data_(static_cast<const std::byte*>(tensor_.data<void>())),
        row_bytes_(tensor.count() / std::max<int64_t>(tensor.size(0), 1) * SizeOf(tensor.dtype())) {}

  int64_t row_bytes() const { return row_bytes_; }

  void Gather(std::span<const int64_t> rows, std::byte* out) const {
    // Shuffled rows miss every cache, so later ones are asked for while this one is copied.
    constexpr size_t kRowsAhead = 4;
    constexpr int64_t kLineBytes = 64;
    const int64_t prefetched_bytes = std::min(row_bytes_, 16 * kLineBytes);
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::byte* later = data_ + rows[std::min(i + kRowsAhead, rows.size() - 1)] * row_bytes_;
      for (int64_t byte = 0; byte < prefetched_bytes; byte += kLineBytes) __builtin_prefetch(later + byte);
      out = std::copy_n(data_ + rows[i] * row_bytes_, row_bytes_, out);
    }
  }

  Tensor MakeBatch(std::span<const std::byte> gathered, int64_t first, int64_t count, Device device) const {
    Dims shape = tensor_.shape();
    shape[0] = count;
    return FromBytes(gathered.subspan(first * row_bytes_, count * row_bytes_), shape, {tensor_.dtype(), device});
  }

 private:
  Tensor tensor_;
  const std::byte* data_;
  int64_t row_bytes_;
};

// A place in the order of an epoch.
struct Position {
  int64_t epoch = -1;
  int64_t row = 0;

  friend bool operator==(const Position&, const Position&) = default;
};

// Several batches in a row.
struct Chunk {
  Position start;
  std::vector<std::byte> x;
  std::vector<std::byte> y;
};

}  // namespace

// The caller reads one chunk while the thread fills the other.
class Loader::Impl {
 public:
  Impl(const Examples& examples, const LoaderOptions& options)
      : options_(options),
        x_(examples.x),
        y_(examples.y),
        rows_(examples.size() - (options.drop_last ? examples.size() % options.batch_size : 0)),
        order_(examples.size()) {
    options_.batch_size = std::clamp<int64_t>(rows_, 1, options.batch_size);
    const int64_t batch_bytes = std::max<int64_t>((x_.row_bytes() + y_.row_bytes()) * options_.batch_size, 1);
    chunk_rows_ = std::max<int64_t>(std::min(kChunkBytes / batch_bytes, size()), 1) * options_.batch_size;
    for (Chunk* chunk : {&current_, &next_}) {
      chunk->x.resize(chunk_rows_ * x_.row_bytes());
      chunk->y.resize(chunk_rows_ * y_.row_bytes());
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
    Request({.epoch = 0});
  }

  int64_t size() const { return (rows_ + options_.batch_size - 1) / options_.batch_size; }

  Examples Batch(int64_t epoch, int64_t index) {
    const int64_t row = index * options_.batch_size;
    const int64_t first = row % chunk_rows_;
    if (const Position start = {epoch, row - first}; current_.start != start) MoveTo(start);
    const int64_t count = std::min(options_.batch_size, rows_ - row);
    return {x_.MakeBatch(current_.x, first, count, options_.device),
            y_.MakeBatch(current_.y, first, count, options_.device)};
  }

 private:
  void MoveTo(Position start) {
    Wait();
    if (next_.start != start) {
      Request(start);
      Wait();
    }
    std::swap(current_, next_);
    const int64_t end = start.row + chunk_rows_;
    Request(end < rows_ ? Position{start.epoch, end} : Position{start.epoch + 1, 0});
  }

  void Request(Position start) {
    next_.start = start;
    SetFilling(true);
  }

  void Wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !filling_; });
  }

  void SetFilling(bool filling) {
    {
      const std::scoped_lock lock(mutex_);
      filling_ = filling;
    }
    changed_.notify_all();
  }

  bool WaitForRequest(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return changed_.wait(lock, stop, [this] { return filling_; });
  }

  void Work(const std::stop_token& stop) {
    int64_t ordered_epoch = -1;
    while (WaitForRequest(stop)) {
      const auto [epoch, row] = next_.start;
      if (std::exchange(ordered_epoch, epoch) != epoch) Order(epoch);
      const auto rows = std::span(order_).subspan(row, std::min(chunk_rows_, rows_ - row));
      x_.Gather(rows, next_.x.data());
      y_.Gather(rows, next_.y.data());
      SetFilling(false);
    }
  }

  void Order(int64_t epoch) {
    std::iota(order_.begin(), order_.end(), 0);
    if (!options_.shuffle) return;
    // Scrambling the seed first keeps (seed, epoch + 1) apart from (seed + 1, epoch).
    std::mt19937_64 random(std::mt19937_64(options_.seed)() + epoch);
    std::ranges::shuffle(order_, random);
  }

  LoaderOptions options_;
  Column x_;
  Column y_;
  int64_t rows_;  // In an epoch.
  int64_t chunk_rows_;
  std::vector<int64_t> order_;  // The thread's own.
  Chunk current_;
  Chunk next_;  // The thread's while filling_ holds.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool filling_ = false;
  std::jthread thread_;  // Last, so that it ends first.
};

Loader::Loader(const Examples& examples, const LoaderOptions& options, Location where) {
  const CallSite site(where);
  const auto& [x, y] = examples;
  if (x.rank() == 0 || y.rank() == 0 || x.size(0) != y.size(0)) {
    Fail(absl::StrCat("loader: inputs ", ToString(x.shape()), " and targets ", ToString(y.shape()),
                      " must have one row for each example"));
  }
  if (options.batch_size < 1) Fail(absl::StrCat("loader: the batch size must be positive, not ", options.batch_size));
  impl_ = std::make_unique<Impl>(examples, options);
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

int64_t Loader::size() const { return impl_->size(); }

Examples Loader::Batch(int64_t epoch, int64_t index, Location where) {
  const CallSite site(where);
  if (epoch < 0 || index < 0 || index >= size()) {
    Fail(absl::StrCat("loader: there is no batch ", index, " of epoch ", epoch, "; an epoch has ", size()));
  }
  return impl_->Batch(epoch, index);
}

}  // namespace nnc
