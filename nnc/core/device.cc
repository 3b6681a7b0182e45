#include "nnc/core/device.h"

#include <charconv>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc {

std::string ToString(Device device) {
  if (device.kind == Device::Kind::kCuda) return absl::StrCat("cuda:", int{device.index});
  return device.kind == Device::Kind::kCpu ? "cpu" : "reference";
}

Device ParseDevice(std::string_view name) {
  if (name == "cpu") return Device::Cpu();
  if (name == "reference") return Device::Reference();
  if (name == "cuda") return Device::Cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    uint8_t index = 0;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), end, index);
    if (error == std::errc() && stop == end) return Device::Cuda(index);
  }
  Fail(absl::StrCat("there is no device '", name, "': expected cpu, cuda, cuda:N or reference"));
}

}  // namespace nnc
