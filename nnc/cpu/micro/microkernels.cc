#include "nnc/cpu/micro/microkernels.h"

#include <cstdlib>
#include <string_view>

namespace nnc::cpu {

const Microkernels* HostMicrokernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && !IsLimitedToAvx2()) return &kAvx512Microkernels;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &kAvx2Microkernels;
#endif
  return nullptr;
}

bool IsLimitedToAvx2() {
  static const bool is_limited = [] {
    const char* const isa = std::getenv("NNC_CPU_ISA");
    return isa != nullptr && std::string_view(isa) == "avx2";
  }();
  return is_limited;
}

}  // namespace nnc::cpu
