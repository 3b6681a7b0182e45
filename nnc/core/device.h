// Where a tensor's bytes live and its operations run.

#ifndef NNC_CORE_DEVICE_H_
#define NNC_CORE_DEVICE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace nnc {

struct Device {
  enum class Kind : uint8_t { kCpu, kReference, kCuda };

  static constexpr Device Cpu() { return {}; }
  // The scalar evaluator, with no fusion and no library: slow, and the oracle for every other device.
  static constexpr Device Reference() { return {Kind::kReference}; }
  // An NVIDIA GPU. Whether it exists is checked on first use.
  static constexpr Device Cuda(uint8_t index = 0) { return {Kind::kCuda, index}; }

  // Whether the host may dereference its pointers.
  constexpr bool is_host() const { return kind == Kind::kCpu || kind == Kind::kReference; }

  friend bool operator==(const Device&, const Device&) = default;

  Kind kind = Kind::kCpu;
  uint8_t index = 0;
};

// "cpu", "reference" or "cuda:0".
std::string ToString(Device device);
// The reverse, with "cuda" for "cuda:0". Fails on any other name.
Device ParseDevice(std::string_view name);

namespace internal {
inline constinit thread_local Device default_device;
}  // namespace internal

// Where this thread makes new tensors and parameters unless told otherwise: the CPU, or that of an OnDevice.
inline Device DefaultDevice() { return internal::default_device; }

class OnDevice {
 public:
  explicit OnDevice(Device device) : outer_(internal::default_device) { internal::default_device = device; }
  ~OnDevice() { internal::default_device = outer_; }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  Device outer_;
};

}  // namespace nnc

#endif  // NNC_CORE_DEVICE_H_
