#include "nnc/cuda/driver/uploader.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace nnc::cuda {
namespace {

constexpr size_t kLaneBytes = size_t{4} << 20;
constexpr size_t kMaxLanes = 32;
// The driver puts this much pageable memory straight into the stream.
constexpr size_t kInlineBytes = size_t{64} << 10;

}  // namespace

Uploader::Lane& Uploader::NextLane() {
  if (!lanes_.empty() &&
      (lanes_.size() == kMaxLanes || NNC_CUDA_FUNCTION(cuEventQuery)(lanes_.front().free.get()) == CUDA_SUCCESS)) {
    NNC_CUDA(cuEventSynchronize, lanes_.front().free.get());
    lanes_.push_back(std::move(lanes_.front()));
    lanes_.pop_front();
    return lanes_.back();
  }
  Lane lane;
  NNC_CUDA(cuMemAlloc, &lane.landing, kLaneBytes);
  NNC_CUDA(cuMemHostAlloc, &lane.pinned, kLaneBytes, 0);
  return lanes_.emplace_back(std::move(lane));
}

void Uploader::Upload(void* to, const void* from, size_t bytes, bool is_pageable) {
  if (is_pageable && bytes <= kInlineBytes) {
    NNC_CUDA(cuMemcpyHtoDAsync, OnGpu(to), from, bytes, compute_);
    return;
  }
  const std::scoped_lock lock(mutex_);
  for (size_t done = 0; done < bytes; done += kLaneBytes) {
    const size_t piece = std::min(kLaneBytes, bytes - done);
    const Lane& lane = NextLane();
    const void* source = static_cast<const std::byte*>(from) + done;
    if (is_pageable) source = std::memcpy(lane.pinned, source, piece);
    NNC_CUDA(cuMemcpyHtoDAsync, lane.landing, source, piece, transfer_.get());
    NNC_CUDA(cuEventRecord, landed_.get(), transfer_.get());
    NNC_CUDA(cuStreamWaitEvent, compute_, landed_.get(), 0);
    NNC_CUDA(cuMemcpyDtoDAsync, OnGpu(to) + done, lane.landing, piece, compute_);
    NNC_CUDA(cuEventRecord, lane.free.get(), compute_);
  }
  // This waits for the bus, and not for the GPU's kernels.
  if (!is_pageable) NNC_CUDA(cuStreamSynchronize, transfer_.get());
}

}  // namespace nnc::cuda
