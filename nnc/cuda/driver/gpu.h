// One GPU: its context, its memory, and the one stream that orders the work of all threads on it.

#ifndef NNC_CUDA_DRIVER_GPU_H_
#define NNC_CUDA_DRIVER_GPU_H_

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "nnc/cuda/codegen/prelude.h"
#include "nnc/cuda/driver/handles.h"
#include "nnc/cuda/planning/block_cache.h"

namespace nnc::cuda {

class Uploader;

class Gpu {
 public:
  // Makes the GPU the calling thread's while it lives. The driver and the libraries need that; Gpu's own methods do
  // not.
  class Current {
   public:
    explicit Current(const Gpu& gpu) { NNC_CUDA(cuCtxPushCurrent, gpu.context_); }
    ~Current() { NNC_CUDA_FUNCTION(cuCtxPopCurrent)(nullptr); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
  };

  // Memory that goes back to the cache. Work that is already queued may still use it.
  struct Release {
    void operator()(void* block) const { gpu->Free(block, bytes); }
    Gpu* gpu = nullptr;
    size_t bytes = 0;
  };
  using Block = std::unique_ptr<void, Release>;

  // At least 1, or it fails.
  static int Count();
  // It lasts as long as the process.
  static Gpu& Get(int index);

  int index() const { return index_; }
  int multiprocessors() const { return multiprocessors_; }
  // 90 for sm_90.
  int architecture() const { return architecture_; }
  CUstream stream() const { return stream_.get(); }

  // As runtime::Backend's.
  void* Allocate(size_t bytes);
  void Free(void* block, size_t bytes) { cache_.Free(block, bytes); }
  void Copy(void* to, const void* from, size_t bytes);
  void Wait();

  Block Borrow(size_t bytes) { return Block(bytes == 0 ? nullptr : Allocate(bytes), {this, bytes}); }

  // Each thread has its own, so that one's bad index never holds back another's steps.
  FaultFlag* fault_flag();

  // The kernel in each text. Compiles the new ones in parallel.
  std::vector<CUfunction> Load(std::span<const std::string_view> texts);

 private:
  struct FaultSlot {
    FaultFlag* flag = nullptr;
    FaultReport* report = nullptr;  // In pinned memory.
    std::weak_ptr<void> owner;      // Expires with its thread.
  };

  explicit Gpu(int index);
  ~Gpu();

  FaultSlot& OwnFaultSlot();

  int index_;
  int multiprocessors_ = 0;
  int architecture_ = 0;
  CUcontext context_ = nullptr;
  Owned<CUstream> stream_;
  BlockCache cache_;
  std::unique_ptr<Uploader> uploader_;

  std::mutex mutex_;
  std::list<FaultSlot> fault_slots_;
  absl::flat_hash_map<std::string, CUfunction> functions_;
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_GPU_H_
