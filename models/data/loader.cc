#include "models/data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <limits>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/autograd.h"

namespace nnc {
namespace {

// From memory, a worker gathers about this much each time it wakes. Waking it takes a core from the step for longer
// than gathering one small batch does.
constexpr int64_t kRefillBytes = int64_t{4} << 20;
constexpr int64_t kMostRefillBatches = 256;
constexpr int kMostDefaultWorkers = 16;

// The rows of each epoch, in order.
class Order {
 public:
  Order(const Frame& frame, const LoaderOptions& options) : options_(options), rows_(frame.size()) {
    if (options.bucket_by.empty() || frame.size() == 0) return;
    buckets_ = frame.Collect(options.bucket_by).View({frame.size()}).ToVector<int64_t>();
    for (int64_t& length : buckets_) length = length <= 0 ? 0 : (length - 1) / options.pad_to_multiple + 1;
  }

  std::span<const int64_t> Of(int64_t epoch) {
    if (std::exchange(epoch_, epoch) == epoch) return rows_;
    std::iota(rows_.begin(), rows_.end(), 0);
    // Scrambling the seed first keeps (seed, epoch + 1) apart from (seed + 1, epoch).
    std::mt19937_64 random(std::mt19937_64(options_.seed)() + epoch);
    if (options_.shuffle) std::ranges::shuffle(rows_, random);
    if (!buckets_.empty()) Bucket(random);
    return rows_;
  }

 private:
  // An uneven last batch stays out of it, so that drop_last does not always drop the longest rows.
  void Bucket(std::mt19937_64& random) {
    const int64_t size = options_.batch_size;
    const int64_t batches = std::ssize(rows_) / size;
    const auto batch = [&](int64_t index) { return rows_.begin() + index * size; };
    std::ranges::stable_sort(batch(0), batch(batches), {}, [this](int64_t row) { return buckets_[row]; });
    for (int64_t last = batches - 1; options_.shuffle && last > 0; --last) {
      const int64_t other = std::uniform_int_distribution<int64_t>(0, last)(random);
      if (other != last) std::swap_ranges(batch(last), batch(last + 1), batch(other));
    }
  }

  const LoaderOptions& options_;
  std::vector<int64_t> buckets_;
  std::vector<int64_t> rows_;
  int64_t epoch_ = -1;
};

void Gather(const Frame::Stored& column, std::span<const int64_t> rows, data::Block& block) {
  // Shuffled rows miss every cache, so later ones are asked for while this one is copied.
  constexpr size_t kRowsAhead = 4;
  constexpr int64_t kLineBytes = 64;
  const int64_t row_bytes = block.row_bytes();
  const int64_t prefetched_bytes = std::min(row_bytes, 16 * kLineBytes);
  const auto* data = static_cast<const std::byte*>(column.values.data<void>());
  const int64_t stride = column.values.layout().strides[0] * SizeOf(block.dtype);
  const auto cell = [&](size_t i) { return data + (column.rows != nullptr ? column.rows[rows[i]] : rows[i]) * stride; };
  std::byte* out = block.bytes.data();
  for (size_t i = 0; i < rows.size() && row_bytes > 0; ++i) {
    const std::byte* later = cell(std::min(i + kRowsAhead, rows.size() - 1));
    for (int64_t byte = 0; byte < prefetched_bytes; byte += kLineBytes) __builtin_prefetch(later + byte);
    out = std::copy_n(cell(i), row_bytes, out);
  }
}

// This rank's share of one batch.
struct Slot {
  Examples Take(RowRange share, Device device) const {
    const auto take = [&](size_t i) { return blocks[i].Rows(share.begin, share.size, device); };
    return {take(0), blocks.size() > 1 ? take(1) : Tensor()};
  }

  int64_t number = -1;  // Of the batch that is ready in it, counted through all epochs.
  int64_t count = 0;
  std::vector<int64_t> rows;  // For a share of none, one row that gives the shapes.
  std::vector<data::Block> blocks;
  std::exception_ptr failure;
};

}  // namespace

RowRange ShareOf(int64_t rows, int rank, int ranks) {
  const int64_t busy = std::clamp<int64_t>(rows / 2, 1, ranks);
  if (rank >= busy) return {rows, 0};
  return {rank * (rows / busy) + std::min<int64_t>(rank, rows % busy), rows / busy + (rank < rows % busy ? 1 : 0)};
}

// A ring of slots. The caller reads the batch `current_`, while workers make those up to `limit_`.
class Loader::Impl {
 public:
  Impl(Frame frame, LoaderOptions options)
      : frame_(std::move(frame)),
        options_(std::move(options)),
        rows_(frame_.size() - (options_.drop_last ? frame_.size() % options_.batch_size : 0)),
        order_(frame_, options_) {
    options_.batch_size = std::clamp<int64_t>(rows_, 1, options_.batch_size);
    // A short last batch goes to fewer ranks, which get up to three rows each.
    const int64_t most_rows =
        std::max(ShareOf(options_.batch_size, 0, options_.ranks).size, std::min<int64_t>(options_.batch_size, 3));
    Slot blank = {.rows = std::vector<int64_t>(most_rows)};
    int64_t slot_bytes = most_rows * sizeof(int64_t);
    for (const std::string& name : options_.columns) {
      const Tensor& values = columns_.emplace_back(frame_.FindStored(name)).values;
      data::Block& block = blank.blocks.emplace_back();
      derives_ |= !values.defined();
      if (!values.defined()) continue;
      block = {values.dtype(), data::CellShape(values)};
      block.bytes.resize(most_rows * block.row_bytes());
      slot_bytes += std::ssize(block.bytes);
    }
    if (size() == 0) return;
    const int usual_workers = derives_ ? std::min(ThreadCount(), kMostDefaultWorkers) : 1;
    const int workers = options_.workers > 0 ? options_.workers : usual_workers;
    refill_ = derives_ ? 1 : std::clamp<int64_t>(kRefillBytes / slot_bytes, 1, std::min(size(), kMostRefillBatches));
    slots_.assign(derives_ ? 2 * workers + 1 : 2 * refill_, blank);
    limit_ = std::ssize(slots_);
    for (int i = 0; i < workers; ++i) workers_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    for (std::jthread& worker : workers_) worker.request_stop();
  }

  Device device() const { return options_.device; }
  int64_t size() const { return (rows_ + options_.batch_size - 1) / options_.batch_size; }
  int64_t BatchSize(int64_t index) const { return std::min(options_.batch_size, rows_ - index * options_.batch_size); }

  void Check(int64_t epoch, int64_t index) const {
    if (epoch < 0 || index < 0 || index >= size() || epoch > std::numeric_limits<int64_t>::max() / 2 / size()) {
      Fail(absl::StrCat("loader: there is no batch ", index, " of epoch ", epoch, "; an epoch has ", size()));
    }
  }

  // It stays as it is until the next call.
  const Slot& Get(int64_t epoch, int64_t index) {
    Check(epoch, index);
    const int64_t number = epoch * size() + index;
    std::unique_lock lock(mutex_);
    if (number != current_ && (number != current_ + 1 || SlotOf(current_).number != current_)) {
      limit_ = claimed_;
      made_.wait(lock, [this] { return in_progress_ == 0; });
      for (Slot& slot : slots_) slot.number = -1;
      limit_ = claimed_ = number;
    }
    current_ = number;
    if (current_ + std::ssize(slots_) - limit_ >= refill_) {
      limit_ = current_ + std::ssize(slots_);
      wanted_.notify_all();
    }
    const Slot& slot = SlotOf(number);
    made_.wait(lock, [&] { return slot.number == number; });
    if (slot.failure) std::rethrow_exception(slot.failure);
    return slot;
  }

 private:
  Slot& SlotOf(int64_t number) { return slots_[number % slots_.size()]; }

  void Work(const std::stop_token& stop) {
    SetThreadCount(1);
    const NoGrad no_grad;
    while (true) {
      std::unique_lock turn(order_mutex_);
      std::unique_lock lock(mutex_);
      if (!wanted_.wait(lock, stop, [this] { return claimed_ < limit_; }) || stop.stop_requested()) return;
      const int64_t number = claimed_++;
      ++in_progress_;
      lock.unlock();

      Slot& slot = SlotOf(number);
      slot.failure = nullptr;
      ChooseRows(number / size(), number % size(), slot);
      turn.unlock();
      try {
        Fill(number / size(), slot, stop);
      } catch (...) {
        slot.failure = std::current_exception();
      }

      lock.lock();
      slot.number = number;
      --in_progress_;
      made_.notify_one();
    }
  }

  void ChooseRows(int64_t epoch, int64_t index, Slot& slot) {
    const auto [first, count] = ShareOf(BatchSize(index), options_.rank, options_.ranks);
    const auto batch = order_.Of(epoch).subspan(index * options_.batch_size);
    const auto rows = count > 0 ? batch.subspan(first, count) : batch.first(1);
    slot.rows.assign(rows.begin(), rows.end());
    slot.count = count;
  }

  void Fill(int64_t epoch, Slot& slot, const std::stop_token& stop) const {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].values.defined()) Gather(columns_[i], slot.rows, slot.blocks[i]);
    }
    if (!derives_) return;
    const KeyedRandom random = KeyedRandom(options_.seed).Fork(epoch);
    std::vector<std::vector<Tensor>> cells(columns_.size());
    for (const int64_t index : slot.rows) {
      if (stop.stop_requested()) return;
      Frame::Row row = frame_.At(index, random);
      for (size_t i = 0; i < columns_.size(); ++i) {
        if (!columns_[i].values.defined()) cells[i].push_back(row[options_.columns[i]]);
      }
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (cells[i].empty()) continue;
      slot.blocks[i].Stack(cells[i], options_.columns[i], options_.pad, options_.pad_to_multiple);
    }
  }

  const Frame frame_;
  LoaderOptions options_;
  const int64_t rows_;  // In an epoch.
  std::vector<Frame::Stored> columns_;
  bool derives_ = false;
  int64_t refill_ = 1;  // Workers are woken when this many slots are free.

  std::mutex order_mutex_;  // Held from claiming a batch to knowing its rows, so that epochs are ordered in turn.
  Order order_;

  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::condition_variable made_;
  std::vector<Slot> slots_;
  int64_t current_ = 0;
  int64_t claimed_ = 0;
  int64_t limit_ = 0;
  int in_progress_ = 0;
  std::vector<std::jthread> workers_;  // Last, so that they end first.
};

namespace {

Frame FrameOf(const Examples& examples, Location where) {
  const CallSite site(where);
  const auto& [x, y] = examples;
  if (x.rank() == 0 || y.rank() == 0 || x.size(0) != y.size(0)) {
    Fail(absl::StrCat("loader: inputs ", ToString(x.shape()), " and targets ", ToString(y.shape()),
                      " must have one row for each example"));
  }
  return Frame(examples);
}

std::vector<std::string> UsualColumns(const Frame& frame) {
  std::vector<std::string> names = frame.names();
  if (names.empty()) Fail("loader: the frame has no columns");
  if (std::ranges::count(names, "x") == 0) return names;
  if (std::ranges::count(names, "y") == 0) return {"x"};
  return {"x", "y"};
}

}  // namespace

Loader::Loader(const Examples& examples, const LoaderOptions& options, Location where)
    : Loader(FrameOf(examples, where), options, where) {}

Loader::Loader(const Frame& frame, const LoaderOptions& options, Location where) {
  const CallSite site(where);
  if (options.batch_size < 1) Fail(absl::StrCat("loader: the batch size must be positive, not ", options.batch_size));
  if (options.rank < 0 || options.rank >= options.ranks) {
    Fail(absl::StrCat("loader: there is no rank ", options.rank, " among ", options.ranks));
  }
  if (options.workers < 0 || options.workers > kMaxThreads) {
    Fail(absl::StrCat("loader: there can be up to ", kMaxThreads, " workers, not ", options.workers));
  }
  if (options.pad_to_multiple < 1 || options.pad_to_multiple > kMaxElements) {
    Fail(absl::StrCat("loader: cannot pad to a multiple of ", options.pad_to_multiple));
  }
  LoaderOptions settled = options;
  if (settled.columns.empty()) settled.columns = UsualColumns(frame);
  impl_ = std::make_unique<Impl>(frame, std::move(settled));
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

int64_t Loader::size() const { return impl_->size(); }

int64_t Loader::BatchSize(int64_t index, Location where) const {
  const CallSite site(where);
  impl_->Check(0, index);
  return impl_->BatchSize(index);
}

Examples Loader::Batch(int64_t epoch, int64_t index, Location where) {
  const CallSite site(where);
  const Slot& slot = impl_->Get(epoch, index);
  return slot.Take({0, slot.count}, impl_->device());
}

std::vector<Tensor> Loader::Columns(int64_t epoch, int64_t index, Location where) {
  const CallSite site(where);
  const Slot& slot = impl_->Get(epoch, index);
  std::vector<Tensor> columns;
  for (const data::Block& block : slot.blocks) columns.push_back(block.Rows(0, slot.count, impl_->device()));
  return columns;
}

std::vector<Examples> Loader::Shares(int64_t epoch, int64_t index, std::span<const Device> devices, Location where) {
  const CallSite site(where);
  const Slot& slot = impl_->Get(epoch, index);
  std::vector<Examples> shares;
  for (const Device device : devices) {
    shares.push_back(slot.Take(ShareOf(slot.count, std::ssize(shares), std::ssize(devices)), device));
  }
  return shares;
}

std::optional<std::vector<Tensor>> Loader::Peek(Location where) {
  if (cursor_.index == size()) return std::nullopt;
  return Columns(cursor_.epoch, cursor_.index, where);
}

std::optional<std::vector<Tensor>> Loader::Next(Location where) {
  std::optional<std::vector<Tensor>> columns = Peek(where);
  if (columns) ++cursor_.index;
  return columns;
}

}  // namespace nnc
