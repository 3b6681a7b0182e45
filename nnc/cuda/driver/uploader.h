// Copies from the host to a GPU without waiting for it, and while it computes.
//
// The target may still be in use by queued work, so the bytes go through pinned memory to a landing place on the GPU,
// on a stream of their own. Only the last hop, within the GPU, takes its turn among the kernels. The host runs ahead of
// the GPU, so the next batch crosses the bus during the present step.

#ifndef NNC_CUDA_DRIVER_UPLOADER_H_
#define NNC_CUDA_DRIVER_UPLOADER_H_

#include <cstddef>
#include <deque>
#include <mutex>

#include "nnc/cuda/driver/handles.h"

namespace nnc::cuda {

// Its GPU must be current. It lasts as long as that does, and never frees its memory.
class Uploader {
 public:
  explicit Uploader(CUstream compute) : compute_(compute) {}

  // On return `from` is free to change.
  void Upload(void* to, const void* from, size_t bytes, bool is_pageable);

 private:
  struct Lane {
    void* pinned = nullptr;
    CUdeviceptr landing = 0;
    Owned<CUevent> free = NewEvent();
  };

  Lane& NextLane();

  CUstream compute_;
  Owned<CUstream> transfer_ = NewStream();
  Owned<CUevent> landed_ = NewEvent();
  std::mutex mutex_;
  std::deque<Lane> lanes_;  // In the order of their last use.
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_UPLOADER_H_
