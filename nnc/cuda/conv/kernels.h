// The CUDA C of the direct convolutions. Each text expects the constants that direct.cc puts in front of it.

#ifndef NNC_CUDA_CONV_KERNELS_H_
#define NNC_CUDA_CONV_KERNELS_H_

#include <string>

namespace nnc::cuda {

// A convolution, or its input's gradient.
std::string WindowKernel();
// Partial sums of the weight's gradient.
std::string WeightKernel();

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CONV_KERNELS_H_
