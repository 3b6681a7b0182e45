#include "nnc/cuda/driver/nccl.h"

#include <nccl.h>

#include <array>
#include <bit>

namespace nnc::cuda {
namespace {

using Kind = runtime::CollectiveCall::Kind;

ncclDataType_t DataType(DType dtype) {
  return std::array{ncclUint8, ncclUint8, ncclInt32, ncclInt64, ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64}.at(
      static_cast<int>(dtype));
}

bool IsFailure(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

// Its communicator does not block, and works on a stream of its own, beside the GPU's.
class Nccl final : public Link {
 public:
  explicit Nccl(Gpu& gpu) : gpu_(gpu) {}

  // Unlike destroying the communicator, aborting it does not wait for collectives to end. Within a process only the
  // last rank's call frees anything, so one thread may make them all.
  ~Nccl() override {
    if (communicator_ == nullptr) return;
    const Gpu::Current current(gpu_);
    NNC_CUDA_FUNCTION(ncclCommAbort)(communicator_);
    NNC_CUDA_FUNCTION(cuEventRecord)(event_.get(), stream_.get());
    NNC_CUDA_FUNCTION(cuStreamWaitEvent)(gpu_.stream(), event_.get(), 0);
  }

  void Connect(const Id& id, int rank, int size) {
    const Gpu::Current current(gpu_);
    stream_ = NewStream();
    event_ = NewEvent();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclResult_t result =
        NNC_CUDA_FUNCTION(ncclCommInitRankConfig)(&communicator_, size, std::bit_cast<ncclUniqueId>(id), rank, &config);
    if (IsFailure(result)) FailCall("ncclCommInitRankConfig", result);
  }

  // NCCL has queued its work on the stream only once it reports success.
  bool IsReady() override {
    const Gpu::Current current(gpu_);
    ncclResult_t state = ncclSuccess;
    NNC_CUDA(ncclCommGetAsyncError, communicator_, &state);
    if (IsFailure(state)) FailCall("ncclCommGetAsyncError", state);
    return state == ncclSuccess;
  }

  void Launch(const runtime::CollectiveCall& call, std::span<const runtime::Segment> bucket) override {
    const Gpu::Current current(gpu_);
    NNC_CUDA(cuEventRecord, event_.get(), gpu_.stream());
    NNC_CUDA(cuStreamWaitEvent, stream_.get(), event_.get(), 0);
    // A group is one launch, and must be ended even if a part of it has failed.
    NNC_CUDA_FUNCTION(ncclGroupStart)();
    ncclResult_t result = ncclSuccess;
    for (const runtime::Segment& segment : bucket) {
      if (!IsFailure(result)) result = Add(call, segment);
    }
    const ncclResult_t ended = NNC_CUDA_FUNCTION(ncclGroupEnd)();
    if (IsFailure(result) || IsFailure(ended)) FailCall("ncclGroupEnd", IsFailure(result) ? result : ended);
  }

  bool IsDone() override {
    const Gpu::Current current(gpu_);
    const CUresult state = NNC_CUDA_FUNCTION(cuStreamQuery)(stream_.get());
    if (state != CUDA_SUCCESS && state != CUDA_ERROR_NOT_READY) FailCall("cuStreamQuery", state);
    return state == CUDA_SUCCESS;
  }

 private:
  ncclResult_t Add(const runtime::CollectiveCall& call, const runtime::Segment& segment) {
    const auto [data, dtype, count] = segment;
    const ncclDataType_t type = DataType(dtype);
    if (call.kind == Kind::kAllReduce) {
      return NNC_CUDA_FUNCTION(ncclAllReduce)(data, data, count, type, ncclSum, communicator_, stream_.get());
    }
    if (call.kind == Kind::kReduce) {
      return NNC_CUDA_FUNCTION(ncclReduce)(data, data, count, type, ncclSum, call.root, communicator_, stream_.get());
    }
    return NNC_CUDA_FUNCTION(ncclBroadcast)(data, data, count, type, call.root, communicator_, stream_.get());
  }

  Gpu& gpu_;
  Owned<CUstream> stream_;
  Owned<CUevent> event_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

Link::Id NewNcclId() {
  ncclUniqueId id;
  NNC_CUDA(ncclGetUniqueId, &id);
  return std::bit_cast<Link::Id>(id);
}

std::unique_ptr<Link> ConnectNccl(Gpu& gpu, const Link::Id& id, int rank, int size) {
  auto link = std::make_unique<Nccl>(gpu);
  link->Connect(id, rank, size);
  return link;
}

}  // namespace nnc::cuda
