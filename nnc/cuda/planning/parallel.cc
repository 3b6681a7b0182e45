#include "nnc/cuda/planning/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "nnc/core/threads.h"

namespace nnc::cuda {

void InParallel(size_t count, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) job(i);
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < std::min<size_t>(count, ThreadCount()); ++i)
    others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
}

}  // namespace nnc::cuda
