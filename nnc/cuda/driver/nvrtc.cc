#include "nnc/cuda/driver/nvrtc.h"

#include <nvrtc.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/core/error.h"
#include "nnc/cuda/codegen/prelude.h"
#include "nnc/cuda/driver/libraries.h"
#include "nnc/cuda/planning/disk_cache.h"

namespace nnc::cuda {

std::string CompileCubin(std::string_view text, int architecture) {
  const std::string source = absl::StrCat(Prelude(), text);
  const std::string target = absl::StrCat("--gpu-architecture=sm_", architecture);
  // The kernel IR says where a product and a sum are fused.
  const std::array options = {target.c_str(), "--fmad=false", "--std=c++17", "--disable-warnings"};
  int major = 0;
  int minor = 0;
  NNC_CUDA(nvrtcVersion, &major, &minor);

  return CachedOnDisk(absl::StrCat("nvrtc ", major, ".", minor, " ", absl::StrJoin(options, " "), source), [&] {
    nvrtcProgram program = nullptr;
    NNC_CUDA(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
    const absl::Cleanup destroy = [&] { NNC_CUDA_FUNCTION(nvrtcDestroyProgram)(&program); };
    size_t size = 0;
    if (NNC_CUDA_FUNCTION(nvrtcCompileProgram)(program, options.size(), options.data()) != NVRTC_SUCCESS) {
      NNC_CUDA(nvrtcGetProgramLogSize, program, &size);
      std::string log(size, '\0');
      NNC_CUDA(nvrtcGetProgramLog, program, log.data());
      Fail(absl::StrCat("NVRTC cannot compile a kernel for sm_", architecture, ": ", log.substr(0, size - 1), text));
    }
    NNC_CUDA(nvrtcGetCUBINSize, program, &size);
    std::string cubin(size, '\0');
    NNC_CUDA(nvrtcGetCUBIN, program, cubin.data());
    return cubin;
  });
}

}  // namespace nnc::cuda
