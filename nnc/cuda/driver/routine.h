// Library calls that are ready to launch, and the choice among the ways in which a library can do one.

#ifndef NNC_CUDA_DRIVER_ROUTINE_H_
#define NNC_CUDA_DRIVER_ROUTINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <variant>

#include "nnc/command/library_call.h"
#include "nnc/cuda/driver/gpu.h"
#include "nnc/cuda/planning/descriptors.h"

namespace nnc::cuda {

// The most workspace that one call may have.
inline constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 30;

// Any number of threads may launch one at once. Its GPU must be current.
class Routine {
 public:
  using AddressOf = std::function<void*(const command::Array&)>;

  virtual ~Routine() = default;
  virtual int64_t workspace_bytes() const = 0;
  virtual void Launch(const command::LibraryCall& call, const AddressOf& address_of, void* workspace,
                      CUstream stream) const = 0;
};

// Makes routines that give the same bits on every run and keep f32 as f32.
class Vendor {
 public:
  // Returns whether it wants another.
  using Receiver = std::function<bool(std::unique_ptr<Routine>)>;

  virtual ~Vendor() = default;
  // Offers them in the order of the library's own preference.
  virtual void Offer(const command::LibraryCall& call, const Receiver& receive) = 0;
};

std::unique_ptr<Vendor> MakeCublasLt();
std::unique_ptr<Vendor> MakeCudnn();

// One GPU's routines. It takes the library's first offer, or the fastest if NNC_CUDA_AUTOTUNE is 1.
class Routines {
 public:
  explicit Routines(Gpu& gpu) : gpu_(gpu) {}

  // Null if the library cannot do the call. Otherwise it lasts as long as this.
  const Routine* Find(const command::LibraryCall& call);

 private:
  Gpu& gpu_;
  std::mutex mutex_;
  std::unique_ptr<Vendor> cublas_;
  std::unique_ptr<Vendor> cudnn_;
  std::map<std::variant<MatmulDescriptor, ConvDescriptor>, std::unique_ptr<Routine>> routines_;
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_ROUTINE_H_
