#include "nnc/ops/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "nnc/dynamic/compile.h"
#include "nnc/ops/definition.h"
#include "nnc/ops/top_k.h"

// A random op takes a generator's state as operand 0, and gives the next state as result 1.

namespace nnc {
namespace {

using internal::Reject;

// Where the stream for initialisers starts counting: far beyond any draw of the usual one.
constexpr int64_t kInitializingDraw = int64_t{1} << 62;

Tensor NewState(uint64_t seed, int64_t draw, Device device) { return FromValues({seed, draw}, {2}, {kInt64, device}); }

void AddSample(Inference& inference, DType dtype, const Layout& layout) {
  inference.AddResult(dtype, layout);
  inference.AddResult(kInt64, Layout::Contiguous({2}));
}

void SetSample(Lowering& l, const Expr& sample) {
  l.SetResult(0, sample);
  l.SetResult(1, l.Input(0) + Iota({2}, 0));
}

// 64 bits for each element of result 0. Each `word` gives others.
Expr Bits(Lowering& l, int64_t word = 0) {
  const Array state = l.InputArray(0);
  Layout elements = Layout::Contiguous(l.result_type(0).shape());
  elements.offset = word * kMaxElements;
  return RandomBits(state.View(state.layout.Select(0, 0)), state.View(state.layout.Select(0, 1)), Offsets(elements));
}

// The top `digits` bits as a fraction in [0, 1).
Expr Fraction(const Expr& bits, int digits, DType dtype) {
  return Cast(Cast(ShiftRight(bits, 64 - digits), digits < 32 ? kInt32 : kInt64), dtype) * std::ldexp(1.0, -digits);
}

// In (0, 1), as f64.
Expr OpenFraction(const Expr& bits) { return Fraction(bits, 52, kFloat64) + 0x1p-53; }

int Digits(DType dtype) {
  if (dtype == kFloat16) return 11;
  if (dtype == kBFloat16) return 8;
  return dtype == kFloat32 ? 24 : 53;
}

Tensor Draw(const OpDef& op, const Tensor& state, const Operand& a, const Operand& b,
            const Attributes& attributes = {}) {
  const Results results = ApplyAll(op, {state, a, b}, attributes);
  state.CopyFrom(results[1]);
  return results[0];
}

// (state, a, b), where a and b are the parameters of a distribution.
template <Expr (*kSample)(Lowering&)>
constexpr OpDef Distribution(std::string_view name) {
  return {.name = name,
          .infer =
              [](Inference& inference) {
                const Attributes& attributes = inference.attributes();
                AddSample(inference, static_cast<DType>(attributes[0]),
                          Layout::Contiguous(internal::ListOf(attributes, 1)));
              },
          .lower = [](Lowering& l) { SetSample(l, kSample(l)); },
          .attribute_names = "dtype shape"};
}

Expr SampleUniform(Lowering& l) {
  const DType dtype = l.result_type(0).dtype;
  const Expr& low = l.Input(1);
  const Expr& high = l.Input(2);
  const Expr sample = Cast(Fma(Fraction(Bits(l), Digits(dtype), ComputeType(dtype)), high - low, low), dtype);
  return Where(sample < Cast(high, dtype), sample, low);  // Rounding may have reached the end that is left out.
}

// By the Box-Muller transform.
Expr SampleNormal(Lowering& l) {
  const Expr bits = Bits(l);
  const bool is_wide = l.result_type(0).dtype == kFloat64;
  const Expr tail = is_wide ? OpenFraction(bits) : Fraction(bits, 31, kFloat32) + 0x1p-32;
  const Expr turn = is_wide ? OpenFraction(Bits(l, 1)) : Fraction(bits * (int64_t{1} << 32), 24, kFloat32);
  return Fma(Sqrt(-2 * Log(tail)) * Cos(2 * std::numbers::pi * turn), l.Input(2), l.Input(1));
}

Expr SampleInteger(Lowering& l) { return l.Input(1) + ShiftRight(Bits(l), 1) % (l.Input(2) - l.Input(1)); }

constexpr OpDef kUniform = Distribution<SampleUniform>("uniform");
NNC_REGISTER_OP(kUniform);
constexpr OpDef kNormal = Distribution<SampleNormal>("normal");
NNC_REGISTER_OP(kNormal);
constexpr OpDef kRandInt = Distribution<SampleInteger>("randint");
NNC_REGISTER_OP(kRandInt);

Tensor Sample(const OpDef& op, Number a, Number b, const Dims& shape, TensorOptions options, Generator& generator) {
  if (&op != &kRandInt && !IsFloat(options.dtype)) Reject(op.name, "makes floats, not ", Name(options.dtype));
  return Draw(op, generator.state(options.device), a, b,
              internal::WithList({static_cast<int64_t>(options.dtype)}, shape));
}

// (state, x, p): whether to keep each element of x, which is not read.
constexpr OpDef kDropoutMask = {
    .name = "dropout_mask",
    .infer =
        [](Inference& inference) {
          const TensorType& x = inference.operand(1);
          internal::RequireFloat(x);
          AddSample(inference, kBool, internal::LayoutLike(x, x.shape()));
        },
    .lower = [](Lowering& l) { SetSample(l, ShiftRight(Bits(l), 11) >= Cast(l.Input(2) * 0x1p53, kInt64)); },
};
NNC_REGISTER_OP(kDropoutMask);

// (x, mask, scale). A product and not a choice, so that a NaN is not hidden.
constexpr OpDef kDropout = {
    .name = "dropout",
    .infer = internal::LikeFirstOperand,
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(0) * Where(l.Input(1), internal::Promoted(l, 2), 0)); },
    .gradient = [](GradientContext& g) { g.Set(0, Apply(kDropout, {g.upstream(), g.input(1), g.input(2)})); },
    .saves = SavesInputs(1),
};
NNC_REGISTER_OP(kDropout);

// The two ops of Multinomial take (state, weights, how many weights of a row must be positive).
int ClassAxis(const Lowering& l) { return l.Input(1).shape().size() - 1; }

// 0 for each row, but fails the step with the index -1 for a row of invalid weights.
Expr CheckWeights(Lowering& l) {
  const Expr& weights = l.Input(1);
  const Expr valid = l.Reduce(Reduction::kMin, (weights >= 0) & internal::IsFinite(weights), {ClassAxis(l)});
  const Expr positive = l.Reduce(Reduction::kSum, weights > 0, {ClassAxis(l)});
  return l.Store(CheckIndex(Where(valid & (positive >= l.Input(2)), 0, -1), weights.shape().back()));
}

// As f64 in [0, 1], so that no scale of the weights overflows.
Expr RelativeWeights(Lowering& l) {
  return Cast(l.Input(1), kFloat64) / l.Reduce(Reduction::kMax, l.Input(1), {ClassAxis(l)});
}

// Each class finishes after an exponential time at its weight's rate, so sorting by speed draws without replacement.
constexpr OpDef kMultinomialKeys = {
    .name = "multinomial_keys",
    .infer =
        [](Inference& inference) { AddSample(inference, kFloat64, Layout::Contiguous(inference.operand(1).shape())); },
    .lower =
        [](Lowering& l) {
          const Expr speed = RelativeWeights(l) / -Log(OpenFraction(Bits(l)));
          SetSample(l, Where(l.Input(1) > 0, speed, -1) + CheckWeights(l));
        },
};
NNC_REGISTER_OP(kMultinomialKeys);

// Running totals along the last axis, in a logarithmic number of maps.
Array RunningTotals(Lowering& l, const Expr& terms) {
  const Layout layout = Layout::Contiguous(terms.shape());
  Array totals = l.Store(terms, terms.dtype(), layout);
  for (int64_t distance = 1; distance < layout.shape.back(); distance *= 2) {
    const Array earlier = totals.View({layout.shape, layout.strides, -distance});
    totals = l.Store(totals + LoadIf(earlier, Iota(layout.shape, layout.rank() - 1) >= Size(distance)), terms.dtype(),
                     layout);
  }
  return totals;
}

// A binary search of the running totals. They are integers, so that rounding cannot give a weight of 0 a chance.
void LowerMultinomial(Lowering& l) {
  const int axis = ClassAxis(l);
  const int64_t classes = l.Input(1).shape().back();
  const Array totals = RunningTotals(l, Cast(RelativeWeights(l) * Size(0x1p62 / static_cast<double>(classes)), kInt64));
  const Expr total = totals.View(totals.layout.Slice(axis, classes - 1, 1));
  const Expr point = Min(Cast(Fraction(Bits(l), 53, kFloat64) * total, kInt64), total - 1);
  Expr index = CheckWeights(l);
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(classes))); step > 0; step /= 2) {
    const Expr next = Min(index + step, Size(classes - 1));
    const Expr is_further = next > index;
    const Expr passed = LoadAt(totals.View(totals.layout.Slice(axis, 0, 1)), next - 1, is_further) <= point;
    index = Where(passed, next, index);
  }
  SetSample(l, index);
}

constexpr OpDef kMultinomial = {
    .name = "multinomial",
    .infer =
        [](Inference& inference) {
          Dims shape = inference.operand(1).shape();
          shape.back() = inference.attributes()[0];
          AddSample(inference, kInt64, Layout::Contiguous(shape));
        },
    .lower = LowerMultinomial,
    .attribute_names = "count",
};
NNC_REGISTER_OP(kMultinomial);

// Whether the dtype has this integer and all those between it and 0.
bool Holds(DType dtype, int64_t value) {
  if (!IsFloat(dtype)) return Number(value).To(dtype).AsInt() == value;
  const int64_t limit = int64_t{1} << Digits(dtype);
  return value >= -limit && value <= limit;
}

}  // namespace

void Generator::Seed(uint64_t seed) {
  seed_ = seed;
  for (Streams& streams : devices_) {
    const Device device = streams.usual.device();
    streams.awaits_seed = IsTracing();
    if (!streams.awaits_seed) streams.usual.CopyFrom(NewState(seed, 0, device));
    const Initializing initializing;
    streams.initializing.CopyFrom(NewState(seed, kInitializingDraw, device));
  }
}

Tensor Generator::state(Device device) {
  auto streams = std::ranges::find(devices_, device, [](const Streams& other) { return other.usual.device(); });
  if (streams == devices_.end()) {
    const Initializing initializing;
    streams = devices_.insert(
        streams, {NewState(seed_, 0, device).SetName("random_state"), NewState(seed_, kInitializingDraw, device)});
  }
  if (Initializing::active()) return streams->initializing;
  if (std::exchange(streams->awaits_seed, false)) streams->usual.CopyFrom(NewState(seed_, 0, device));
  return streams->usual;
}

Generator& DefaultGenerator() {
  thread_local Generator generator;
  return generator;
}

void Seed(uint64_t seed) { DefaultGenerator().Seed(seed); }

Tensor Rand(const Dims& shape, TensorOptions options, Generator& generator, Location where) {
  const CallSite site(where);
  return Sample(kUniform, 0.0, 1.0, shape, options, generator);
}

Tensor Randn(const Dims& shape, TensorOptions options, Generator& generator, Location where) {
  const CallSite site(where);
  return Sample(kNormal, 0.0, 1.0, shape, options, generator);
}

Tensor RandInt(int64_t low, int64_t high, const Dims& shape, RandIntOptions options, Generator& generator,
               Location where) {
  const CallSite site(where);
  int64_t range = 0;
  if (low >= high || __builtin_sub_overflow(high, low, &range) || !Holds(options.dtype, low) ||
      !Holds(options.dtype, high - 1)) {
    Reject(kRandInt.name, "cannot draw ", Name(options.dtype), " from [", low, ", ", high, ")");
  }
  return Sample(kRandInt, low, high, shape, {options.dtype, options.device}, generator);
}

Tensor RandPerm(int64_t count, Device device, Generator& generator, Location where) {
  const CallSite site(where);
  if (count < 0) Reject("randperm", "the count must not be negative, but is ", count);
  return TopK(RandInt(0, std::numeric_limits<int64_t>::max(), {count}, {kInt64, device}, generator), count).indices;
}

Tensor FillUniform(const Operand& target, double low, double high, Generator& generator) {
  const CallSite site(target.where());
  const double range = Number(high - low).To(IsFloat(target.dtype()) ? target.dtype() : kFloat64).AsDouble();
  if (!std::isfinite(range) || range < 0)
    Reject(kUniform.name, "cannot draw ", Name(target.dtype()), " from [", low, ", ", high, ")");
  return target.CopyFrom(Sample(kUniform, low, high, target.shape(), target.options(), generator));
}

Tensor FillNormal(const Operand& target, double mean, double std, Generator& generator) {
  const CallSite site(target.where());
  if (!(std >= 0)) Reject(kNormal.name, "the standard deviation must not be negative, but is ", std);
  return target.CopyFrom(Sample(kNormal, mean, std, target.shape(), target.options(), generator));
}

Tensor Multinomial(const Operand& weights, int64_t count, MultinomialOptions options, Generator& generator) {
  const CallSite site(weights.where());
  if ((weights.rank() != 1 && weights.rank() != 2) || !IsFloat(weights.dtype()) || weights.size(-1) == 0) {
    Reject(kMultinomial.name, "expected float weights [C] or [N, C] with at least one class, not ",
           internal::Describe(weights));
  }
  if (count < 1 || (!options.replacement && count > weights.size(-1))) {
    Reject(kMultinomial.name, "cannot draw ", count, " of ", weights.size(-1), " classes",
           options.replacement ? "" : " without replacement");
  }
  const Tensor state = generator.state(weights.device());
  const NoGrad no_grad;
  if (options.replacement) return Draw(kMultinomial, state, weights, 1, {count});
  return TopK(Draw(kMultinomialKeys, state, weights, count), count).indices;
}

Tensor functional::Dropout(const Operand& x, DropoutOptions options, Generator& generator) {
  const CallSite site(x.where());
  const double p = options.p;
  if (!(p >= 0 && p <= 1)) Reject(kDropout.name, "p must be from 0 to 1, not ", p);
  if (!options.training || p == 0) return x;
  return Apply(kDropout, {x, Draw(kDropoutMask, generator.state(x.device()), x, p), p < 1 ? 1 / (1 - p) : 0.0});
}

}  // namespace nnc
