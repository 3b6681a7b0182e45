#include "tests/support/every_mode.h"

#include <array>
#include <cstdlib>

namespace nnc::test {
namespace {

constexpr std::array kDevices = {Device::Reference(), Device::Cpu(), Device::Cuda()};

}  // namespace

std::string ToString(const Mode& mode) {
  std::string name = ToString(mode.device) + (mode.compiled ? "_compiled" : "_eager");
  std::erase(name, ':');
  return name;
}

std::vector<Mode> AllModes() {
  std::vector<Mode> modes;
  for (const Device device : kDevices) {
    for (const bool compiled : {false, true}) modes.push_back({device, compiled});
  }
  return modes;
}

std::optional<std::string> WhyUnavailable(Device device) {
  if (device.is_host()) return std::nullopt;
  try {
    FromValues({0}, {}, {.device = device});
    return std::nullopt;
  } catch (const Error& error) {
    // Where the device is the point of the run, skipping would hide its absence.
    if (std::getenv("NNC_REQUIRE_GPU") != nullptr) throw;
    return std::string(error.cause());
  }
}

void EveryMode::SetUp() {
  if (const std::optional<std::string> reason = WhyUnavailable(device())) GTEST_SKIP() << *reason;
}

}  // namespace nnc::test
