// Convolutions and their gradients, by cuDNN's graph API.

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "nnc/cuda/codegen/schedule.h"
#include "nnc/cuda/driver/routine.h"

namespace nnc::cuda {
namespace {

using command::LibraryCall;
using Attribute = cudnnBackendAttributeName_t;

constexpr std::array<int64_t, 3> kTensorIds = {'x', 'w', 'y'};

// One of cuDNN's descriptors. It keeps those that it refers to alive.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    NNC_CUDA(cudnnBackendCreateDescriptor, type, &created);
    handle_.reset(created, NNC_CUDA_FUNCTION(cudnnBackendDestroyDescriptor));
  }

  cudnnBackendDescriptor_t get() const { return static_cast<cudnnBackendDescriptor_t>(handle_.get()); }

  template <typename T, size_t kCount>
  Descriptor& Set(Attribute name, cudnnBackendAttributeType_t type, const std::array<T, kCount>& values) {
    NNC_CUDA(cudnnBackendSetAttribute, get(), name, type, kCount, static_cast<const void*>(values.data()));
    return *this;
  }
  template <typename T>
  Descriptor& Set(Attribute name, cudnnBackendAttributeType_t type, T value) {
    return Set(name, type, std::array{value});
  }
  Descriptor& Set(Attribute name, const Descriptor& part) {
    parts_.push_back(part);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }

  // Fills the start of `values`, and returns how many there are.
  template <typename T>
  int64_t Get(Attribute name, cudnnBackendAttributeType_t type, std::span<T> values) const {
    int64_t count = 0;
    NNC_CUDA(cudnnBackendGetAttribute, get(), name, type, std::ssize(values), &count,
             static_cast<void*>(values.data()));
    return std::min<int64_t>(count, std::ssize(values));
  }
  std::vector<Descriptor> GetParts(Attribute name, cudnnBackendDescriptorType_t type, int limit) const {
    std::vector<Descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> handles(limit);
    for (cudnnBackendDescriptor_t& handle : handles) handle = parts.emplace_back(type).get();
    parts.erase(parts.begin() + Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles)), parts.end());
    for (Descriptor& part : parts) part.parts_.push_back(*this);
    return parts;
  }

  bool TryFinalize() const { return NNC_CUDA_FUNCTION(cudnnBackendFinalize)(get()) == CUDNN_STATUS_SUCCESS; }
  const Descriptor& Finalize() const {
    NNC_CUDA(cudnnBackendFinalize, get());
    return *this;
  }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

// A handle serves one thread at a time.
struct Handle {
  cudnnHandle_t handle = nullptr;
  std::mutex mutex;
};

class Convolution : public Routine {
 public:
  Convolution(Handle& handle, Descriptor plan) : handle_(handle), plan_(std::move(plan)) {
    plan_.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&workspace_bytes_, 1));
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void Launch(const LibraryCall& call, const AddressOf& address_of, void* workspace, CUstream stream) const override {
    const auto [x, w, y] = ConvOperands(call);
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
             std::array{address_of(*x), address_of(*w), address_of(*y)})
        .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .Finalize();
    const std::scoped_lock lock(handle_.mutex);
    NNC_CUDA(cudnnSetStream, handle_.handle, stream);
    const cudnnStatus_t result = NNC_CUDA_FUNCTION(cudnnBackendExecute)(handle_.handle, plan_.get(), pack.get());
    // The stream of a capture does not last.
    NNC_CUDA(cudnnSetStream, handle_.handle, nullptr);
    if (result != CUDNN_STATUS_SUCCESS) FailCall("cudnnBackendExecute", result);
  }

 private:
  Handle& handle_;
  Descriptor plan_;
  int64_t workspace_bytes_ = 0;
};

cudnnDataType_t DataType(DType dtype) {
  return std::array{CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE}.at(
      static_cast<int>(dtype) - static_cast<int>(kFloat16));
}

// The names of an operation's attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  std::array<Attribute, 3> tensors;  // x, w and y.
  Attribute convolution;
  Attribute alpha;
  Attribute beta;
};

// In the order of LibraryCall::Kind, from kConv on.
constexpr auto kOperations = std::to_array<OperationNames>({
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
});

Descriptor Operation(const ConvDescriptor& conv) {
  const OperationNames& names =
      kOperations.at(static_cast<int>(conv.kind) - static_cast<int>(LibraryCall::Kind::kConv));
  Descriptor operation(names.type);
  for (size_t i = 0; i < conv.tensors.size(); ++i) {
    operation.Set(names.tensors[i], Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                                        .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, DataType(conv.dtype))
                                        .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, conv.tensors[i].sizes)
                                        .Set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, conv.tensors[i].strides)
                                        .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, kTensorIds[i])
                                        .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kVectorBytes})
                                        .Finalize());
  }
  operation.Set(names.convolution,
                Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                    .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, DataType(ComputeType(conv.dtype)))
                    .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
                    .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
                    .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, conv.padding)
                    .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, conv.padding)
                    .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, conv.dilation)
                    .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, conv.stride)
                    .Finalize());
  if (conv.dtype == kFloat64) {
    operation.Set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).Set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  return operation;
}

// Transforms are out as well: they lose digits, and spread one NaN over a tile or a whole image.
bool IsFaithful(const Descriptor& configuration, DType dtype) {
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes;
  const int64_t count = engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                   std::span<cudnnBackendNumericalNote_t>(notes));
  return std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype != kFloat32);
  });
}

class Cudnn : public Vendor {
 public:
  Cudnn() { NNC_CUDA(cudnnCreate, &handle_.handle); }

  void Offer(const LibraryCall& call, const Receiver& receive) override {
    constexpr int kMaxConfigurations = 128;
    const ConvDescriptor conv = DescribeConv(call);
    const Descriptor operation = Operation(conv);
    if (!operation.TryFinalize()) return;
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    if (!FinalizeWithHandle(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE)) return;

    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      heuristic.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
      if (!heuristic.TryFinalize()) continue;
      for (const Descriptor& configuration :
           heuristic.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMaxConfigurations)) {
        if (!IsFaithful(configuration, conv.dtype)) continue;
        Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        if (!FinalizeWithHandle(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE)) continue;
        auto routine = std::make_unique<Convolution>(handle_, std::move(plan));
        if (routine->workspace_bytes() <= kMaxWorkspaceBytes && !receive(std::move(routine))) return;
      }
    }
  }

 private:
  bool FinalizeWithHandle(Descriptor& descriptor, Attribute name) {
    const std::scoped_lock lock(handle_.mutex);
    return descriptor.Set(name, CUDNN_TYPE_HANDLE, handle_.handle).TryFinalize();
  }

  Handle handle_;
};

}  // namespace

std::unique_ptr<Vendor> MakeCudnn() { return std::make_unique<Cudnn>(); }

}  // namespace nnc::cuda
