// From a list of tensors to buckets, which run at once or are recorded.

#include "nnc/distributed/communicator.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/compiler/collective_ops.h"
#include "nnc/core/host_pool.h"
#include "nnc/core/provenance.h"
#include "nnc/distributed/internal/transport.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/internal/variable.h"

namespace nnc {
namespace {

using runtime::CollectiveCall;
using Kind = CollectiveCall::Kind;
using Tensors = std::span<const Tensor>;

int64_t BytesOf(const Tensor& tensor) { return tensor.count() * SizeOf(tensor.dtype()); }

// Unlike absl::Hash, the same in every process.
void Mix(int64_t& hash, int64_t word) {
  const uint64_t product = static_cast<uint64_t>(hash ^ word) * 0x9E3779B97F4A7C15;
  hash = static_cast<int64_t>(product ^ (product >> 32)) ^ 1;
}

// Calls `visit(index, closes_bucket)` from the last tensor to the first, which is the order in which backward makes
// gradients. Buckets depend on the list alone, so ranks agree on them whatever plans they run.
template <typename Visit>
void ForEachInBuckets(Tensors tensors, int64_t bucket_bytes, Visit visit) {
  int64_t bytes = 0;
  int count = 0;
  for (size_t i = tensors.size(); i-- > 0;) {
    bytes += BytesOf(tensors[i]);
    const bool closes = ++count == runtime::kMaxSegments || bytes >= bucket_bytes || i == 0;
    visit(i, closes);
    if (closes) bytes = count = 0;
  }
}

// For each tensor, whether an eager collective can work in its own memory: that must lie as it travels, and be apart
// from the others', or a tied gradient would be summed twice.
PooledVector<bool> FindDirect(Kind kind, Tensors tensors) {
  PooledVector<bool> is_direct;
  PooledVector<std::pair<uintptr_t, size_t>> starts;
  for (const Tensor& tensor : tensors) {
    Layout wanted = compiler::TravelLayout(kind, tensor.layout());
    wanted.offset = tensor.layout().offset;
    starts.emplace_back(reinterpret_cast<uintptr_t>(tensor.data<void>()), is_direct.size());
    is_direct.push_back(SameElements(tensor.layout(), wanted));
  }
  std::ranges::sort(starts);
  uintptr_t end = 0;
  for (const auto& [start, index] : starts) {
    if (start < end) is_direct[index] = false;
    end = std::max<uintptr_t>(end, start + tensors[index].layout().span() * SizeOf(tensors[index].dtype()));
  }
  return is_direct;
}

// Unlike mutable_data, it does not make nnc distrust the bytes ever after.
std::byte* AddressToWrite(const Tensor& tensor) {
  internal::View::VariableOf(tensor).cell->PrepareToWrite();
  return internal::View::Of(tensor).address();
}

}  // namespace

class Communicator::Impl : public distributed::Connection {
 public:
  explicit Impl(Connection connection)
      : Connection(std::move(connection)), channel_number_(compiler::RegisterChannel(transport)) {}
  ~Impl() { transport->Close(); }

  void Run(Kind kind, Tensors tensors, int root, Location where) {
    const CallSite site(where);
    const NoGrad no_grad;
    // Tensors' stand-ins, or their results. They outlive the abort, which takes their memory back from the other ranks.
    PooledVector<Tensor> others(tensors.size());
    try {
      const CollectiveCall call = Describe(kind, tensors, root);
      if (size == 1) return transport->Check();
      IsTracing() ? Record(call, tensors, others) : RunNow(call, tensors, others);
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (others[i].defined()) tensors[i].CopyFrom(std::move(others[i]));
      }
    } catch (...) {
      transport->Abort(std::current_exception());
      throw;
    }
  }

 private:
  CollectiveCall Describe(Kind kind, Tensors tensors, int root) const {
    const auto reject = [&](const auto&... cause) { Fail(absl::StrCat(Name(kind), ": ", cause...)); };
    if (root < 0 || root >= size) reject("the root ", root, " is not one of the ", size, " ranks");
    CollectiveCall call{.kind = kind, .root = root, .fingerprint = options.bucket_bytes};
    for (const Tensor& tensor : tensors) {
      const int64_t i = call.tensors++;
      if (!tensor.defined()) reject("tensor ", i, " is undefined");
      if (tensor.device() != device) {
        reject("rank ", rank, " is on ", ToString(device), ", but its tensor ", i, " is on ",
               ToString(tensor.device()));
      }
      if (kind != Kind::kBroadcast && tensor.dtype() == kBool) reject("tensor ", i, " has bools, which have no sum");
      if (tensor.layout().may_overlap()) reject("the elements of tensor ", i, " overlap in memory; Clone it first");
      call.bytes += BytesOf(tensor);
      Mix(call.fingerprint, ~(static_cast<int>(tensor.dtype()) << 8 | tensor.rank()));
      const Layout travelling = compiler::TravelLayout(kind, tensor.layout());
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        Mix(call.fingerprint, travelling.shape[axis]);
        if (travelling.shape[axis] > 1 && tensor.count() > 0) Mix(call.fingerprint, travelling.strides[axis]);
      }
    }
    return call;
  }

  void Record(const CollectiveCall& call, Tensors tensors, std::span<Tensor> results) const {
    const auto record = [&](const Tensor& tensor, bool closes_bucket) {
      const compiler::CollectiveNode node{channel_number_, call, closes_bucket};
      return Apply(node.op(), {tensor}, node.attributes());
    };
    ForEachInBuckets(tensors, options.bucket_bytes,
                     [&](size_t i, bool closes) { results[i] = record(tensors[i], closes); });
    if (tensors.empty()) record(Zeros({0}, {.device = device}), /*closes_bucket=*/true);
  }

  void RunNow(const CollectiveCall& call, Tensors tensors, std::span<Tensor> copies) {
    const PooledVector<bool> is_direct = FindDirect(call.kind, tensors);
    PooledVector<std::byte*> addresses;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = tensors[i];
      if (!is_direct[i]) {
        copies[i] = CopyAs(tensor, tensor.dtype(), compiler::TravelLayout(call.kind, tensor.layout()).order());
      }
      addresses.push_back(AddressToWrite(is_direct[i] ? tensor : copies[i]));
    }
    PooledVector<runtime::Segment> bucket;
    ForEachInBuckets(tensors, options.bucket_bytes, [&](size_t i, bool closes) {
      if (tensors[i].count() > 0) bucket.push_back({addresses[i], tensors[i].dtype(), tensors[i].count()});
      if (!closes) return;
      transport->Start(call, bucket);
      bucket.clear();
    });
    if (tensors.empty()) transport->Start(call, {});
    transport->Wait();
  }

  int64_t channel_number_;
};

Communicator::Communicator(distributed::Connection connection) : impl_(std::make_unique<Impl>(std::move(connection))) {}
Communicator::Communicator(Communicator&&) noexcept = default;
Communicator& Communicator::operator=(Communicator&&) noexcept = default;
Communicator::~Communicator() = default;

int Communicator::rank() const { return impl_->rank; }
int Communicator::size() const { return impl_->size; }
int Communicator::local_rank() const { return impl_->local_rank; }
int Communicator::local_size() const { return impl_->local_size; }
Device Communicator::device() const { return impl_->device; }
int Communicator::cores() const { return impl_->cores; }

void Communicator::AllReduce(Tensors tensors, Location where) { impl_->Run(Kind::kAllReduce, tensors, 0, where); }
void Communicator::Reduce(Tensors tensors, int root, Location where) {
  impl_->Run(Kind::kReduce, tensors, root, where);
}
void Communicator::Broadcast(Tensors tensors, int root, Location where) {
  impl_->Run(Kind::kBroadcast, tensors, root, where);
}

void Communicator::Abort(std::exception_ptr cause) noexcept {
  impl_->transport->Abort(cause ? std::move(cause) : distributed::Departure(rank()));
}
void Communicator::Abort(std::string_view cause) {
  Abort(std::make_exception_ptr(CommunicationError(std::string(cause))));
}

}  // namespace nnc
