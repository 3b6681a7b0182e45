// The CUDA C that every generated kernel starts with. It includes no header, so NVRTC needs no toolkit and little time.

#ifndef NNC_CUDA_CODEGEN_PRELUDE_H_
#define NNC_CUDA_CODEGEN_PRELUDE_H_

#include <cstdint>
#include <string>

namespace nnc::cuda {

const std::string& Prelude();

// What a failed index check leaves in host memory. It mirrors the prelude's struct.
struct FaultReport {
  int64_t site = 0;  // 0 until a check has failed.
  int64_t index = 0;
  int64_t limit = 0;
};

// In device memory, where steps that commit can read it quickly.
struct FaultFlag {
  int32_t raised = 0;
  FaultReport* report = nullptr;
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CODEGEN_PRELUDE_H_
