#include "nnc/cuda/plugin.h"

#include "nnc/runtime/shared_object.h"

namespace nnc::cuda {

Plugin& LoadPlugin() {
  static Plugin& plugin = *reinterpret_cast<decltype(&NncCudaPlugin)>(runtime::LoadEntry({
      .file_name = "libnnc_cuda.so",
      .package = "nnc/cuda",
      .variable = "NNC_CUDA_BACKEND",
      .entry = "NncCudaPlugin",
      .description = "nnc's CUDA back end, which is only built where there is a CUDA toolkit",
  }))();
  return plugin;
}

}  // namespace nnc::cuda
