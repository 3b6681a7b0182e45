#include "nnc/cuda/driver/routine.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "nnc/cuda/driver/capture.h"

namespace nnc::cuda {
namespace {

using command::Array;
using command::LibraryCall;

constexpr int kMaxCandidates = 12;

bool Autotunes() {
  const char* setting = std::getenv("NNC_CUDA_AUTOTUNE");
  return setting != nullptr && setting == std::string_view("1");
}

// On memory of its own, since the call's may not exist yet.
float Microseconds(Gpu& gpu, const Routine& routine, const LibraryCall& call) {
  std::map<const Array*, Gpu::Block> blocks;
  const auto provide = [&](const Array& array) {
    const size_t bytes = (array.layout.offset + array.layout.span()) * SizeOf(array.dtype);
    blocks[&array] = gpu.Borrow(bytes);
    // In every float type this is a small, normal number. Zeros would run unusually fast.
    NNC_CUDA(cuMemsetD8Async, OnGpu(blocks[&array].get()), 0x35, bytes, gpu.stream());
  };
  ForEachInput(call, provide);
  provide(call.out);
  const Gpu::Block workspace = gpu.Borrow(routine.workspace_bytes());
  const auto address_of = [&](const Array& array) {
    return static_cast<std::byte*>(blocks.at(&array).get()) + array.layout.offset * SizeOf(array.dtype);
  };
  return TimeLaunch(gpu.stream(), [&](CUstream stream) { routine.Launch(call, address_of, workspace.get(), stream); });
}

}  // namespace

const Routine* Routines::Find(const LibraryCall& call) {
  const bool is_matmul = call.kind == LibraryCall::Kind::kMatmul;
  if (!is_matmul && call.bias) return nullptr;
  using Key = decltype(routines_)::key_type;
  const Key key = is_matmul ? Key(DescribeMatmul(call)) : Key(DescribeConv(call));
  const std::scoped_lock lock(mutex_);
  if (const auto found = routines_.find(key); found != routines_.end()) return found->second.get();

  const Gpu::Current current(gpu_);
  std::unique_ptr<Vendor>& vendor = is_matmul ? cublas_ : cudnn_;
  if (vendor == nullptr) vendor = is_matmul ? MakeCublasLt() : MakeCudnn();
  std::unique_ptr<Routine> best;
  float best_time = HUGE_VALF;
  int candidates = 0;
  vendor->Offer(call, [&](std::unique_ptr<Routine> routine) {
    if (const float time = Autotunes() ? Microseconds(gpu_, *routine, call) : 0; time < best_time) {
      best = std::move(routine);
      best_time = time;
    }
    return Autotunes() && ++candidates < kMaxCandidates;
  });
  return (routines_[key] = std::move(best)).get();
}

}  // namespace nnc::cuda
