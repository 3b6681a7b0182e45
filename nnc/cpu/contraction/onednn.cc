#include "nnc/cpu/contraction/onednn.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/host_pool.h"
#include "nnc/cpu/micro/microkernels.h"

namespace nnc::cpu {
namespace {

using command::Array;
using command::LibraryCall;
using Kind = LibraryCall::Kind;
using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& Engine() {
  static const auto* const engine = [] {
    if (IsLimitedToAvx2()) dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *engine;
}

// oneDNN divides work among as many threads as OpenMP offers the caller, both when it plans and when it runs.
class OfferedThreads {
 public:
  explicit OfferedThreads(int threads) { Set(threads, 0); }
  ~OfferedThreads() { Set(outer_threads_, outer_dynamic_); }
  OfferedThreads(const OfferedThreads&) = delete;
  OfferedThreads& operator=(const OfferedThreads&) = delete;

 private:
  static void Set(int threads, int dynamic) {
    omp_set_num_threads(threads);
    omp_set_dynamic(dynamic);
  }

  int outer_threads_ = omp_get_max_threads();
  int outer_dynamic_ = omp_get_dynamic();
};

dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  return attributes;
}

dnnl::memory::data_type TypeOf(DType dtype) {
  using enum dnnl::memory::data_type;
  if (dtype == kFloat32) return f32;
  return dtype == kBFloat16 ? bf16 : f16;
}

template <typename Sizes>
dnnl::memory::dims DimsOf(const Sizes& sizes) {
  return {sizes.begin(), sizes.end()};
}

bool IsFast(const dnnl::primitive_desc& primitive) {
  return primitive && !absl::StrContains(primitive.impl_info_str(), "ref");
}

// oneDNN broadcasts axes of size 1, and recognises a layout only if they too have the strides of one.
Desc MatricesOf(const Array& array) {
  Layout layout = array.layout;
  const int rows = layout.rank() - 2;
  const int columns = rows + 1;
  const bool is_row_major = layout.strides[columns] == 1 || (layout.shape[columns] == 1);
  const auto [line, element] = is_row_major ? std::pair(rows, columns) : std::pair(columns, rows);
  layout.strides[element] = 1;
  if (layout.shape[line] == 1) layout.strides[line] = layout.shape[element];
  int64_t reach = layout.shape[line] * layout.strides[line];
  for (int axis = rows - 1; axis >= 0; --axis) {
    if (layout.strides[axis] == 0) layout.shape[axis] = 1;
    if (layout.shape[axis] == 1) layout.strides[axis] = reach;
    reach = std::max(reach, layout.shape[axis] * layout.strides[axis]);
  }
  return {DimsOf(layout.shape), TypeOf(array.dtype), DimsOf(layout.strides), /*allow_empty=*/true};
}

dnnl::primitive_desc DescribeMatmul(const LibraryCall& call) {
  const Desc a = MatricesOf(call.a);
  const Desc b = MatricesOf(call.b);
  if (!a || !b) return {};
  Desc bias;
  if (call.bias) {
    Dims shape = Dims::Filled(call.out.layout.rank(), 1);
    shape.back() = call.out.shape().back();
    bias = MatricesOf(call.bias->View(Layout::Contiguous(shape)));
  }
  return dnnl::matmul::primitive_desc(Engine(), a, b, bias, MatricesOf(call.out), Attributes(), /*allow_empty=*/true);
}

LibraryCall FirstMatrices(LibraryCall call) {
  for (Array* array : {&call.a, &call.b, &call.out}) {
    while (array->layout.rank() > 2) array->layout = array->layout.Select(0, 0);
  }
  return call;
}

Desc WeightOf(const LibraryCall& call, bool packed) {
  dnnl::memory::dims shape = DimsOf(ConvArrays(call).weight.shape());
  const int64_t groups = call.geometry.groups;
  if (groups == 1) return {shape, TypeOf(call.a.dtype), packed ? Tag::any : Tag::ohwi};
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  return {shape, TypeOf(call.a.dtype), packed ? Tag::any : Tag::gohwi};
}

dnnl::primitive_desc DescribeConv(const LibraryCall& call) {
  const ConvArrays conv(call);
  const auto type = TypeOf(call.a.dtype);
  const Desc input(DimsOf(conv.input.shape()), type, Tag::nhwc);
  const Desc output(DimsOf(conv.output.shape()), type, Tag::nhwc);
  const Desc weight = WeightOf(call, /*packed=*/true);
  const Desc bias = call.bias ? Desc(DimsOf(call.bias->shape()), type, Tag::a) : Desc();
  const auto stride = DimsOf(call.geometry.stride);
  const auto padding = DimsOf(call.geometry.padding);
  const dnnl::memory::dims gaps = {call.geometry.dilation[0] - 1, call.geometry.dilation[1] - 1};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  dnnl::convolution_forward::primitive_desc forward(Engine(), dnnl::prop_kind::forward_training, kDirect, input, weight,
                                                    bias, output, stride, gaps, padding, padding, Attributes(),
                                                    /*allow_empty=*/true);
  if (call.kind == Kind::kConv || !forward) return forward;
  if (call.kind == Kind::kConvInputGradient) {
    return dnnl::convolution_backward_data::primitive_desc(Engine(), kDirect, input, weight, output, stride, gaps,
                                                           padding, padding, forward, Attributes(), true);
  }
  return dnnl::convolution_backward_weights::primitive_desc(Engine(), kDirect, input, weight, output, stride, gaps,
                                                            padding, padding, forward, Attributes(), true);
}

// A primitive with a memory object for each argument, so that a run only sets addresses.
class Primitive {
 public:
  // `names` are oneDNN's for the arguments but the scratchpad.
  Primitive(const dnnl::primitive_desc_base& description, std::vector<int> names)
      : primitive_(description.get()),
        scratchpad_bytes_(RoundUp(static_cast<int64_t>(description.scratchpad_desc().get_size()), kHostAlignment)) {
    if (scratchpad_bytes_ > 0) names.push_back(DNNL_ARG_SCRATCHPAD);
    for (const int name : names) {
      memories_.emplace_back(description.query_md(dnnl::query::exec_arg_md, name), Engine(), nullptr);
      arguments_.push_back({name, memories_.back().get()});
    }
  }

  int64_t scratchpad_bytes() const { return scratchpad_bytes_; }

  void Run(const dnnl::stream& stream, std::array<const void*, 5> addresses, void* scratchpad) const {
    if (scratchpad_bytes_ > 0) addresses[memories_.size() - 1] = scratchpad;
    for (size_t i = 0; i < memories_.size(); ++i) memories_[i].set_data_handle(const_cast<void*>(addresses[i]));
    const auto count = static_cast<int>(arguments_.size());
    if (dnnl_primitive_execute(primitive_.get(), stream.get(), count, arguments_.data()) != dnnl_success) {
      Fail("oneDNN could not run a contraction");
    }
  }

 private:
  dnnl::primitive primitive_;
  int64_t scratchpad_bytes_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

// For a, b, out and the bias.
std::vector<int> ArgumentNames(const LibraryCall& call) {
  if (call.kind == Kind::kConvInputGradient) return {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC};
  if (call.kind == Kind::kConvWeightGradient) return {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS};
  std::vector<int> names = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (call.bias) names.push_back(DNNL_ARG_BIAS);
  return names;
}

class OneDnnContraction final : public Contraction {
 public:
  OneDnnContraction(const LibraryCall& call, const Setting& setting)
      : call_(call.kind == Kind::kMatmul ? FoldBatches(call) : call),
        threads_(setting.threads),
        keeps_b_(setting.keeps_b) {
    const OfferedThreads offered(threads_);
    dnnl::primitive_desc description = call.kind == Kind::kMatmul ? DescribeMatmul(call_) : DescribeConv(call_);
    if (call.kind == Kind::kMatmul && !IsFast(description)) {
      description = DescribeMatmul(FirstMatrices(call_));
      repeats_ = BatchCount(call_.out.layout);
    }
    NNC_CHECK(description);
    main_.emplace(description, ArgumentNames(call));
    if (call.kind != Kind::kMatmul) PrepareRepacking(description);
  }

  Needs needs() const override {
    const int64_t scratchpad = std::max(main_->scratchpad_bytes(), repack_ ? repack_->scratchpad_bytes() : 0);
    return {
        .shared_bytes = packed_bytes_ + scratchpad, .begins = keeps_b_ && repack_.has_value(), .starts_threads = true};
  }

  // On one thread, as it may be inside a team.
  void Begin(const Operands& operands, Share /*share*/) const override {
    const OfferedThreads offered(1);
    repack_->Run(stream_, {operands.b, operands.shared}, operands.shared + packed_bytes_);
  }

  void Multiply(const Operands& operands, Share /*share*/) const override {
    if (threads_ > 1 && omp_get_active_level() >= std::min(1, omp_get_max_active_levels())) return RunAlone(operands);
    const OfferedThreads offered(threads_);
    std::byte* scratchpad = operands.shared + packed_bytes_;
    if (repack_ && call_.kind == Kind::kConvWeightGradient) {
      main_->Run(stream_, {operands.a, operands.b, operands.shared}, scratchpad);
      repack_->Run(stream_, {operands.shared, operands.out}, scratchpad);
    } else if (repack_) {
      if (!keeps_b_) repack_->Run(stream_, {operands.b, operands.shared}, scratchpad);
      main_->Run(stream_, {operands.a, operands.shared, operands.out, operands.bias}, scratchpad);
    } else {
      for (int64_t i = 0; i < repeats_; ++i) {
        const auto at = [&](const void* first, const Array& array) {
          return static_cast<const std::byte*>(first) + BatchOffset(array.layout, i) * SizeOf(array.dtype);
        };
        main_->Run(stream_,
                   {at(operands.a, call_.a), at(operands.b, call_.b), at(operands.out, call_.out), operands.bias},
                   scratchpad);
      }
    }
  }

 private:
  void PrepareRepacking(const dnnl::primitive_desc& description) {
    const bool is_result = call_.kind == Kind::kConvWeightGradient;
    const Desc packed = is_result ? description.diff_weights_desc() : description.weights_desc();
    const Desc plain = WeightOf(call_, /*packed=*/false);
    if (packed == plain) return;
    const OfferedThreads offered(keeps_b_ ? 1 : threads_);
    packed_bytes_ = RoundUp(static_cast<int64_t>(packed.get_size()), kHostAlignment);
    repack_.emplace(dnnl::reorder::primitive_desc(Engine(), is_result ? packed : plain, Engine(),
                                                  is_result ? plain : packed, Attributes()),
                    std::vector{DNNL_ARG_FROM, DNNL_ARG_TO});
  }

  // Inside the caller's parallel region oneDNN gets one thread, and work that it has planned for more would be lost.
  void RunAlone(Operands operands) const {
    if (!alone_) {
      alone_ = std::make_unique<OneDnnContraction>(call_, Setting());
      alone_memory_ = dnnl::memory({{alone_->needs().shared_bytes}, dnnl::memory::data_type::u8, Tag::a}, Engine());
    }
    operands.shared = static_cast<std::byte*>(alone_memory_.get_data_handle());
    alone_->Multiply(operands, {});
  }

  LibraryCall call_;
  int threads_;
  bool keeps_b_;
  dnnl::stream stream_{Engine()};
  std::optional<Primitive> main_;
  // Where oneDNN has nothing fast for a batch's strides, `main_` does one matrix at a time.
  int64_t repeats_ = 1;
  std::optional<Primitive> repack_;
  int64_t packed_bytes_ = 0;
  mutable std::unique_ptr<OneDnnContraction> alone_;
  mutable dnnl::memory alone_memory_;
};

}  // namespace

bool OneDnnSupports(const LibraryCall& call) {
  if (ComputeType(call.a.dtype) != kFloat32) return false;
  if (call.kind != Kind::kMatmul) return IsFast(DescribeConv(call));
  LibraryCall plain = FirstMatrices(call);
  for (Array* array : {&plain.a, &plain.b, &plain.out}) array->layout = Layout::Contiguous(array->shape());
  return IsFast(DescribeMatmul(plain));
}

std::unique_ptr<Contraction> MakeOneDnnContraction(const LibraryCall& call, const Setting& setting) {
  try {
    return std::make_unique<OneDnnContraction>(call, setting);
  } catch (const dnnl::error& error) {
    Fail(absl::StrCat(Name(call.kind), ": oneDNN ", error.what()));
  }
}

}  // namespace nnc::cpu
