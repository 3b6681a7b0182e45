// Brings memory into the second-level cache a few lines at a time, between pieces of arithmetic that hide the wait.

#ifndef NNC_CPU_CONTRACTION_PREFETCHER_H_
#define NNC_CPU_CONTRACTION_PREFETCHER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace nnc::cpu {

class Prefetcher {
 public:
  struct Region {
    const void* first = nullptr;
    int64_t bytes = 0;
  };

  // Spreads the regions, which must outlive it, evenly over `work`, in any unit.
  Prefetcher(std::span<const Region> regions, int64_t work) : regions_(regions) {
    for (const Region& region : regions) bytes_per_work_ += static_cast<double>(region.bytes);
    bytes_per_work_ /= static_cast<double>(work);
  }

  // To be called before each piece of the work.
  void Advance(int64_t work) {
    if (regions_.empty()) return;
    due_ += static_cast<int64_t>(static_cast<double>(work) * bytes_per_work_);
    while (due_ > 0 && !regions_.empty()) {
      const Region& region = regions_.front();
      const auto* const first = static_cast<const std::byte*>(region.first);
      const int64_t end = std::min(region.bytes, byte_ + due_);
      int64_t byte = byte_;
      for (; byte < end; byte += kLine) __builtin_prefetch(first + byte, /*write=*/0, /*locality=*/2);
      due_ -= byte - byte_;
      byte_ = byte < region.bytes ? byte : 0;
      if (byte_ == 0) regions_ = regions_.subspan(1);
    }
  }

 private:
  static constexpr int64_t kLine = 64;

  std::span<const Region> regions_;
  double bytes_per_work_ = 0;
  int64_t due_ = 0;
  int64_t byte_ = 0;
};

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_PREFETCHER_H_
