// Compiles CUDA C to machine code. Needs no GPU.

#ifndef NNC_CUDA_DRIVER_NVRTC_H_
#define NNC_CUDA_DRIVER_NVRTC_H_

#include <string>
#include <string_view>

namespace nnc::cuda {

// A cubin of the prelude and `text`, for an architecture such as 90. Cached on disk.
std::string CompileCubin(std::string_view text, int architecture);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_NVRTC_H_
