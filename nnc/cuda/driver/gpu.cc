#include "nnc/cuda/driver/gpu.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "nnc/cuda/codegen/printer.h"
#include "nnc/cuda/driver/nvrtc.h"
#include "nnc/cuda/driver/uploader.h"
#include "nnc/cuda/planning/faults.h"
#include "nnc/cuda/planning/parallel.h"

namespace nnc::cuda {
namespace {

constexpr int kMaxGpus = 256;

struct Whereabouts {
  bool on_gpu() const { return type == CU_MEMORYTYPE_DEVICE; }

  unsigned type = 0;  // 0 for memory that the driver does not know.
  int gpu = -1;
};

Whereabouts Locate(const void* address) {
  Whereabouts found;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 2> values = {&found.type, &found.gpu};
  NNC_CUDA(cuPointerGetAttributes, attributes.size(), attributes.data(), values.data(), OnGpu(address));
  return found;
}

}  // namespace

int Gpu::Count() {
  const CUresult started = NNC_CUDA_FUNCTION(cuInit)(0);
  if (started != CUDA_SUCCESS && started != CUDA_ERROR_NO_DEVICE) FailCall("cuInit", started);
  int count = 0;
  if (started == CUDA_SUCCESS) NNC_CUDA(cuDeviceGetCount, &count);
  if (count == 0) Fail("the NVIDIA driver finds no GPU");
  return std::min(count, kMaxGpus);
}

Gpu& Gpu::Get(int index) {
  static std::mutex mutex;
  static std::array<Gpu*, kMaxGpus> gpus;
  static const int count = Count();
  if (index >= count) Fail(absl::StrCat("there is no device cuda:", index, ": the last is cuda:", count - 1));
  const std::scoped_lock lock(mutex);
  if (gpus[index] == nullptr) gpus[index] = new Gpu(index);
  return *gpus[index];
}

Gpu::Gpu(int index)
    : index_(index),
      cache_(
          [this](size_t bytes) {
            const Current current(*this);
            CUdeviceptr block = 0;
            const CUresult result = NNC_CUDA_FUNCTION(cuMemAlloc)(&block, bytes);
            if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY) FailCall("cuMemAlloc", result);
            return result == CUDA_SUCCESS ? std::bit_cast<void*>(block) : nullptr;
          },
          [this](void* block) {
            const Current current(*this);
            NNC_CUDA(cuStreamSynchronize, stream());
            NNC_CUDA(cuMemFree, OnGpu(block));
          }) {
  CUdevice device = 0;
  NNC_CUDA(cuDeviceGet, &device, index);
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    NNC_CUDA(cuDeviceGetAttribute, &value, name, device);
    return value;
  };
  multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  architecture_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  NNC_CUDA(cuDevicePrimaryCtxRetain, &context_, device);
  const Current current(*this);
  stream_ = NewStream();
  uploader_ = std::make_unique<Uploader>(stream());
}

Gpu::~Gpu() = default;

void* Gpu::Allocate(size_t bytes) {
  if (void* block = cache_.Allocate(bytes)) return block;
  const Current current(*this);
  size_t free = 0;
  size_t total = 0;
  NNC_CUDA(cuMemGetInfo, &free, &total);
  Fail(absl::StrCat("out of memory on cuda:", index_, ": ", bytes, " bytes asked for, and ", free, " of ", total,
                    " are free"));
}

void Gpu::Copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Current current(*this);
  const Whereabouts target = Locate(to);
  const Whereabouts source = Locate(from);
  if (target.on_gpu() && !source.on_gpu()) return uploader_->Upload(to, from, bytes, /*is_pageable=*/source.type == 0);

  const int other = source.gpu == index_ ? target.gpu : source.gpu;
  const bool crosses_gpus = target.on_gpu() && other != index_;
  if (crosses_gpus) Get(other).Wait();
  NNC_CUDA(cuMemcpyAsync, OnGpu(to), OnGpu(from), bytes, stream());
  if (crosses_gpus || !target.on_gpu()) Wait();
}

void Gpu::Wait() {
  const Current current(*this);
  const FaultSlot& own = OwnFaultSlot();
  // What a thread left behind is the next waiter's to report. Its work is all queued, so the wait covers it.
  std::vector<const FaultSlot*> slots;
  std::vector<std::shared_ptr<void>> claims;
  {
    const std::scoped_lock lock(mutex_);
    for (FaultSlot& slot : fault_slots_) {
      if (slot.owner.expired())
        slot.owner = claims.emplace_back(std::make_shared<char>());
      else if (&slot != &own)
        continue;
      slots.push_back(&slot);
    }
  }
  NNC_CUDA(cuStreamSynchronize, stream());
  for (const FaultSlot* slot : slots) {
    if (slot->report->site == 0) continue;
    NNC_CUDA(cuMemsetD32Async, OnGpu(&slot->flag->raised), 0, 1, stream());
    FailWith(std::exchange(*slot->report, {}));
  }
}

Gpu::FaultSlot& Gpu::OwnFaultSlot() {
  thread_local const std::shared_ptr<void> life = std::make_shared<char>();
  thread_local std::array<FaultSlot*, kMaxGpus> own_slots;
  FaultSlot*& own = own_slots[index_];
  if (own != nullptr) return *own;

  const Current current(*this);
  const std::scoped_lock lock(mutex_);
  const auto is_unowned = [](const FaultSlot& slot) { return slot.owner.expired(); };
  if (const auto found = std::ranges::find_if(fault_slots_, is_unowned); found != fault_slots_.end()) {
    own = &*found;
  } else {
    void* report = nullptr;
    NNC_CUDA(cuMemHostAlloc, &report, sizeof(FaultReport), CU_MEMHOSTALLOC_DEVICEMAP);
    const FaultFlag flag{.report = new (report) FaultReport};
    own = &fault_slots_.emplace_back(FaultSlot{static_cast<FaultFlag*>(Allocate(sizeof(flag))), flag.report});
    Copy(own->flag, &flag, sizeof(flag));
  }
  own->owner = life;
  return *own;
}

FaultFlag* Gpu::fault_flag() { return OwnFaultSlot().flag; }

std::vector<CUfunction> Gpu::Load(std::span<const std::string_view> texts) {
  std::vector<std::string_view> missing;
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::copy_if(texts, std::back_inserter(missing), [&](auto text) { return !functions_.contains(text); });
  }
  std::ranges::sort(missing);
  missing.erase(std::ranges::unique(missing).begin(), missing.end());
  InParallel(missing.size(), [&](size_t i) {
    const std::string cubin = CompileCubin(missing[i], architecture_);
    const Current current(*this);
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    NNC_CUDA(cuModuleLoadData, &module, cubin.data());
    NNC_CUDA(cuModuleGetFunction, &function, module, kKernelName);
    if (missing[i].find("extern __shared__") != std::string_view::npos) {
      NNC_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kMaxSharedBytes);
    }
    const std::scoped_lock lock(mutex_);
    functions_.try_emplace(missing[i], function);
  });
  const std::scoped_lock lock(mutex_);
  std::vector<CUfunction> functions;
  for (const std::string_view text : texts) functions.push_back(functions_.at(text));
  return functions;
}

}  // namespace nnc::cuda
