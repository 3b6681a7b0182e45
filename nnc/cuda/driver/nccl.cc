#include "nnc/cuda/driver/nccl.h"

#include <nccl.h>

#include <array>
#include <functional>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "nnc/cuda/driver/gpu.h"

namespace nnc::cuda {
namespace {

using Clock = std::chrono::steady_clock;

ncclDataType_t DataType(DType dtype) {
  return std::array{ncclUint8, ncclUint8, ncclInt32, ncclInt64, ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64}.at(
      static_cast<int>(dtype));
}

// Its communicators do not block, so that every wait is one of ours, with a deadline.
class Nccl : public Communicator {
 public:
  Nccl(std::span<const Device> devices, std::chrono::milliseconds timeout) : timeout_(timeout) {
    for (const Device device : devices) ranks_.push_back({&Gpu::Get(device.index)});
    ncclUniqueId id;
    NNC_CUDA(ncclGetUniqueId, &id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    OnEachRank("ncclCommInitRankConfig", [&](int rank) {
      return NNC_CUDA_FUNCTION(ncclCommInitRankConfig)(&ranks_[rank].communicator, static_cast<int>(ranks_.size()), id,
                                                       rank, &config);
    });
  }

  // No collective is under way, so aborting loses nothing, and unlike destroying it waits for no peer.
  ~Nccl() override { Abort(); }

  void AllReduce(const Buffers& buffers) override {
    OnEachRank("ncclAllReduce", [&](int rank) {
      return NNC_CUDA_FUNCTION(ncclAllReduce)(buffers.addresses[rank], buffers.addresses[rank], buffers.count,
                                              DataType(buffers.dtype), ncclSum, ranks_[rank].communicator,
                                              ranks_[rank].gpu->stream());
    });
  }

  void Reduce(const Buffers& buffers, int root) override {
    OnEachRank("ncclReduce", [&](int rank) {
      return NNC_CUDA_FUNCTION(ncclReduce)(buffers.addresses[rank], buffers.addresses[rank], buffers.count,
                                           DataType(buffers.dtype), ncclSum, root, ranks_[rank].communicator,
                                           ranks_[rank].gpu->stream());
    });
  }

  void Broadcast(const Buffers& buffers, int root) override {
    OnEachRank("ncclBroadcast", [&](int rank) {
      return NNC_CUDA_FUNCTION(ncclBroadcast)(buffers.addresses[rank], buffers.addresses[rank], buffers.count,
                                              DataType(buffers.dtype), root, ranks_[rank].communicator,
                                              ranks_[rank].gpu->stream());
    });
  }

 private:
  struct Rank {
    Gpu* gpu = nullptr;
    ncclComm_t communicator = nullptr;
  };

  // False if it is still in progress.
  static bool IsDone(const char* function, ncclResult_t result) {
    if (result != ncclSuccess && result != ncclInProgress) FailCall(function, result);
    return result == ncclSuccess;
  }

  // NCCL has queued its work on the stream only once it reports success.
  static bool IsDone(const char* function, const Rank& rank) {
    const Gpu::Current current(*rank.gpu);
    ncclResult_t state = ncclSuccess;
    NNC_CUDA(ncclCommGetAsyncError, rank.communicator, &state);
    if (!IsDone(function, state)) return false;
    const CUresult queue = NNC_CUDA_FUNCTION(cuStreamQuery)(rank.gpu->stream());
    if (queue != CUDA_SUCCESS && queue != CUDA_ERROR_NOT_READY) FailCall("cuStreamQuery", queue);
    return queue == CUDA_SUCCESS;
  }

  void OnEachRank(const char* function, const std::function<ncclResult_t(int)>& call) {
    if (ranks_.empty()) Fail("an earlier collective of these GPUs has failed");
    const Clock::time_point deadline = Clock::now() + timeout_;
    absl::Cleanup abort = [&] { Abort(); };
    {
      const Gpu::Current first(*ranks_.front().gpu);
      NNC_CUDA_FUNCTION(ncclGroupStart)();
      ncclResult_t failure = ncclSuccess;
      for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
        const Gpu::Current current(*ranks_[rank].gpu);
        if (const ncclResult_t result = call(rank); result != ncclSuccess && result != ncclInProgress) failure = result;
      }
      const ncclResult_t ended = NNC_CUDA_FUNCTION(ncclGroupEnd)();
      IsDone(function, failure == ncclSuccess ? ended : failure);
    }
    for (const Rank& rank : ranks_) {
      while (!IsDone(function, rank)) {
        if (Clock::now() > deadline) Fail(absl::StrCat(function, " has not ended after ", timeout_.count(), " ms"));
        std::this_thread::yield();
      }
    }
    std::move(abort).Cancel();
    for (const Rank& rank : ranks_) rank.gpu->Wait();
  }

  void Abort() {
    for (const Rank& rank : ranks_) {
      if (rank.communicator != nullptr) NNC_CUDA_FUNCTION(ncclCommAbort)(rank.communicator);
    }
    ranks_.clear();
  }

  std::chrono::milliseconds timeout_;
  std::vector<Rank> ranks_;
};

}  // namespace

std::unique_ptr<Communicator> ConnectNccl(std::span<const Device> devices, std::chrono::milliseconds timeout) {
  return std::make_unique<Nccl>(devices, timeout);
}

}  // namespace nnc::cuda
