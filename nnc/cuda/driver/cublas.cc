// Matrix products by cuBLASLt, with the bias in its epilogue.

#include <cublasLt.h>

#include <array>
#include <memory>

#include "nnc/cuda/driver/routine.h"

namespace nnc::cuda {
namespace {

using command::LibraryCall;

constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

cudaDataType DataType(DType dtype) {
  return std::array{CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F}.at(static_cast<int>(dtype) -
                                                                        static_cast<int>(kFloat16));
}

template <typename T>
void Set(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  NNC_CUDA(cublasLtMatrixLayoutSetAttribute, &layout, name, &value, sizeof(value));
}
template <typename T>
void Set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t name, T value) {
  NNC_CUDA(cublasLtMatmulDescSetAttribute, &operation, name, static_cast<const void*>(&value), sizeof(value));
}
template <typename T>
void Set(cublasLtMatmulPreferenceOpaque_t& preference, cublasLtMatmulPreferenceAttributes_t name, T value) {
  NNC_CUDA(cublasLtMatmulPreferenceSetAttribute, &preference, name, &value, sizeof(value));
}

// cuBLASLt's descriptors, by value. Each launch makes its own, because one holds the bias's address.
struct Descriptors {
  Descriptors(const MatmulDescriptor& matmul, const void* bias)
      : a(Matrix(matmul, matmul.a)), b(Matrix(matmul, matmul.b)), d(Matrix(matmul, matmul.d)) {
    // CUBLAS_COMPUTE_32F never rounds its inputs to TF32.
    NNC_CUDA(cublasLtMatmulDescInit_internal, &operation, sizeof(operation),
             matmul.dtype == kFloat64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, DataType(ComputeType(matmul.dtype)));
    Set(operation, CUBLASLT_MATMUL_DESC_TRANSA, matmul.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    Set(operation, CUBLASLT_MATMUL_DESC_TRANSB, matmul.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (!matmul.has_bias) return;
    Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    if (bias != nullptr) Set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  static cublasLtMatrixLayoutOpaque_t Matrix(const MatmulDescriptor& matmul, const MatrixDescriptor& matrix) {
    cublasLtMatrixLayoutOpaque_t layout;
    NNC_CUDA(cublasLtMatrixLayoutInit_internal, &layout, sizeof(layout), DataType(matmul.dtype), matrix.rows,
             matrix.columns, matrix.leading);
    if (matmul.batch > 1) {
      Set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matmul.batch));
      Set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
    }
    return layout;
  }

  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a;
  cublasLtMatrixLayoutOpaque_t b;
  cublasLtMatrixLayoutOpaque_t d;
};

class Matmul : public Routine {
 public:
  Matmul(cublasLtHandle_t handle, const MatmulDescriptor& matmul, const cublasLtMatmulHeuristicResult_t& choice)
      : handle_(handle), matmul_(matmul), choice_(choice) {}

  int64_t workspace_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }

  void Launch(const LibraryCall& call, const AddressOf& address_of, void* workspace, CUstream stream) const override {
    static constexpr std::array kFloats = {1.0F, 0.0F};
    static constexpr std::array kDoubles = {1.0, 0.0};
    const auto scale = [&](int i) -> const void* {
      if (matmul_.dtype == kFloat64) return &kDoubles[i];
      return &kFloats[i];
    };
    Descriptors descriptors(matmul_, call.bias ? address_of(*call.bias) : nullptr);
    void* out = address_of(call.out);
    NNC_CUDA(cublasLtMatmul, handle_, &descriptors.operation, scale(0), address_of(call.b), &descriptors.a,
             address_of(call.a), &descriptors.b, scale(1), out, &descriptors.d, out, &descriptors.d, &choice_.algo,
             workspace, choice_.workspaceSize, stream);
  }

 private:
  cublasLtHandle_t handle_;
  MatmulDescriptor matmul_;
  cublasLtMatmulHeuristicResult_t choice_;
};

class CublasLt : public Vendor {
 public:
  CublasLt() { NNC_CUDA(cublasLtCreate, &handle_); }

  void Offer(const LibraryCall& call, const Receiver& receive) override {
    const MatmulDescriptor matmul = DescribeMatmul(call);
    cublasLtMatmulPreferenceOpaque_t preference;
    NNC_CUDA(cublasLtMatmulPreferenceInit_internal, &preference, sizeof(preference));
    Set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
    // Partial sums stay in f32.
    Set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, matmul.a.alignment);
    Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, matmul.b.alignment);
    Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, matmul.d.alignment);
    Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, matmul.d.alignment);

    Descriptors descriptors(matmul, nullptr);
    std::array<cublasLtMatmulHeuristicResult_t, 8> choices;
    int count = 0;
    const cublasStatus_t result = NNC_CUDA_FUNCTION(cublasLtMatmulAlgoGetHeuristic)(
        handle_, &descriptors.operation, &descriptors.a, &descriptors.b, &descriptors.d, &descriptors.d, &preference,
        choices.size(), choices.data(), &count);
    if (result == CUBLAS_STATUS_NOT_SUPPORTED) return;
    if (result != CUBLAS_STATUS_SUCCESS) FailCall("cublasLtMatmulAlgoGetHeuristic", result);
    for (const cublasLtMatmulHeuristicResult_t& choice : std::span(choices).first(count)) {
      if (choice.state == CUBLAS_STATUS_SUCCESS && !receive(std::make_unique<Matmul>(handle_, matmul, choice))) return;
    }
  }

 private:
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Vendor> MakeCublasLt() { return std::make_unique<CublasLt>(); }

}  // namespace nnc::cuda
