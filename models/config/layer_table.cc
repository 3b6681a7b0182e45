#include "models/config/layer_table.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "models/config/reader.h"
#include "models/layers/init.h"
#include "models/layers/layers.h"
#include "nnc/core/spelling.h"
#include "nnc/ops/ops.h"

namespace nnc {
namespace configuration {
namespace {

using Initializer = std::function<void(const Tensor&)>;
using Inputs = std::span<const Tensor>;
using X = const Tensor&;
using O = const Json&;

// Errors in it point at whoever called the model, and not at this file.
template <typename Function>
Module Layer(Function function) {
  return Module(internal::MakeBody(std::move(function)));
}

int64_t Size(O o, std::string_view key) { return o[key].AsInt(1, kMaxSize); }

int64_t Axis(O value) { return value.AsInt(-kMaxRank, kMaxRank - 1); }
int64_t Axis(O o, std::string_view key, int64_t fallback) { return o.Find(key) != nullptr ? Axis(o[key]) : fallback; }

// 3, or [3, 1] for the height and the width.
Size2d Pair(O value, int64_t low = 1) {
  const Json::Array sizes = OneOrMore(value);
  if (sizes.empty() || sizes.size() > 2) value.Fail("expected one size, or a height and a width");
  return {sizes.front().AsInt(low, kMaxSize), sizes.back().AsInt(low, kMaxSize)};
}
Size2d Pair(O o, std::string_view key, Size2d fallback, int64_t low = 1) {
  return o.Find(key) != nullptr ? Pair(o[key], low) : fallback;
}

double Within(O o, std::string_view key, double fallback, double high = std::numeric_limits<double>::infinity()) {
  const double value = o.Get(key, fallback);
  if (value < 0) o[key].Fail(absl::StrCat("must be at least 0, not ", value));
  if (value > high) o[key].Fail(absl::StrCat("must be at most ", high, ", not ", value));
  return value;
}

int Choice(O o, std::string_view key, const Words& choices) {
  return o.Find(key) != nullptr ? o[key].AsChoice(choices) : 0;
}

LossReduction Reduction(O o) { return static_cast<LossReduction>(Choice(o, "reduction", {"mean", "sum", "none"})); }

// A weight of a given shape, which unlike nnc::Embedding's waits for the first input, and so for its device.
struct Table {
  NNC_MEMBERS(weight)

  Tensor operator()(Inputs inputs) {
    if (inputs.empty() || (is_embedding && inputs.size() != 1)) {
      Fail(absl::StrCat("expected one input, not ", inputs.size()));
    }
    weight.Prepare(shape, inputs[0], [&](X tensor) {
      if (is_embedding) init::Normal(tensor);
    });
    return is_embedding ? functional::Embedding(inputs[0], weight) : Tensor(weight);
  }

  bool is_embedding;
  Dims shape;
  Parameter weight;
};

Module MakeConv2d(O o) {
  const Size2d kernel = Pair(o["kernel"]);
  Conv2dOptions options = {.stride = Pair(o, "stride", 1),
                           .dilation = Pair(o, "dilation", 1),
                           .groups = o.Find("groups") != nullptr ? Size(o, "groups") : 1,
                           .bias = o.Get("bias", true)};
  const Json* padding = o.Find("padding");
  if (padding == nullptr || !padding->is_string()) {
    options.padding = Pair(o, "padding", 0, 0);
  } else if (padding->AsChoice({"valid", "same"}) == 1) {
    const Size2d total(options.dilation.height * (kernel.height - 1), options.dilation.width * (kernel.width - 1));
    if (total.height % 2 != 0 || total.width % 2 != 0) padding->Fail(R"("same" needs a kernel of odd size)");
    options.padding = {total.height / 2, total.width / 2};
  }
  return Conv2d(Size(o, "channels"), kernel, options);
}

Module MakeClamp(O o) {
  if (o.Find("min") == nullptr && o.Find("max") == nullptr) o.Fail(R"(expected "min", "max" or both)");
  const double low = o.Get("min", 0.0);
  const double high = o.Get("max", 0.0);
  if (o.Find("min") == nullptr) return Layer([=](X x) { return ClampMax(x, high); });
  if (o.Find("max") == nullptr) return Layer([=](X x) { return ClampMin(x, low); });
  if (low > high) o.Fail(R"("min" is above "max")");
  return Layer([=](X x) { return Clamp(x, low, high); });
}

Module MakeConstant(O o) {
  const DType dtype = o.Find("dtype") != nullptr ? ReadDType(o["dtype"]) : kFloat32;
  const Number value = IsFloat(dtype) ? Number(o["value"].AsDouble()) : Number(o["value"].AsInt());
  return Layer(
      [=](Inputs inputs) { return Full({}, value, {dtype, inputs.empty() ? DefaultDevice() : inputs[0].device()}); });
}

Module MakePad(O o) {
  std::vector<int64_t> padding;
  for (O amount : o["padding"].items()) padding.push_back(amount.AsInt(-kMaxSize, kMaxSize));
  return Layer([padding, value = o.Get("value", 0.0)](X x) { return Pad(x, padding, value); });
}

Module MakeSlice(O o) {
  const int64_t axis = Axis(o["axis"]);
  const auto begin = o.Get<int64_t>("begin", 0);
  const auto end = o.Get("end", std::numeric_limits<int64_t>::max());
  const int64_t step = o.Find("step") != nullptr ? Size(o, "step") : 1;
  return Layer([=](X x) { return x.Slice(axis, begin, end, step); });
}

LayerType Unary(Tensor (*op)(const Operand&)) {
  return {{}, [op](O) { return Module(op); }};
}
LayerType Binary(Tensor (*op)(const Operand&, const Operand&)) {
  return {{}, [op](O) { return Module(op); }};
}
LayerType Fold(Tensor (*op)(const Operand&, const Operand&)) {
  const auto fold = [op](Inputs inputs) {
    if (inputs.size() < 2) Fail(absl::StrCat("expected two inputs or more, not ", inputs.size(), R"(: see "from")"));
    return std::accumulate(inputs.begin() + 1, inputs.end(), inputs.front(), op);
  };
  return {{}, [fold](O) { return Layer(fold); }};
}

LayerType Reduce(Tensor (*op)(const Operand&, const Axes&, ReduceOptions)) {
  return {{"axes", "keepdim"}, [op](O o) {
            Dims axes;
            for (O axis : o.Find("axes") != nullptr ? OneOrMore(o["axes"]) : Json::Array()) axes.push_back(Axis(axis));
            return Layer([=, keepdim = o.Get("keepdim", false)](X x) { return op(x, axes, {keepdim}); });
          }};
}

LayerType ArgReduce(Tensor (*op)(const Operand&, std::optional<int64_t>, ReduceOptions)) {
  return {{"axis", "keepdim"}, [op](O o) {
            const ReduceOptions options = {o.Get("keepdim", false)};
            return Layer([=, axis = Axis(o, "axis", -1)](X x) { return op(x, axis, options); });
          }};
}

LayerType BatchNorm(Module (*make)(const BatchNormOptions&)) {
  return {{"eps", "momentum", "affine", "track_running_stats"}, [make](O o) {
            return make({Within(o, "eps", 1e-5), Within(o, "momentum", 0.1, 1), o.Get("affine", true),
                         o.Get("track_running_stats", true)});
          }};
}

using Types = std::map<std::string, LayerType, std::less<>>;

Types BuiltInTypes() {
  Types types;
  const auto add = [&](const char* type, std::initializer_list<const char*> options, Module (*make)(O)) {
    types[type] = {{options.begin(), options.end()}, make};
  };
  add("identity", {}, [](O) { return Identity(); });

  // With parameters.
  add("linear", {"outputs", "bias", "transposed"},
      [](O o) { return Linear(Size(o, "outputs"), {o.Get("bias", true), o.Get("transposed", false)}); });
  add("conv2d", {"channels", "kernel", "stride", "padding", "dilation", "groups", "bias"}, MakeConv2d);
  add("embedding", {"count", "width"}, [](O o) { return Layer(Table{true, {Size(o, "count"), Size(o, "width")}}); });
  add("parameter", {"shape"}, [](O o) { return Layer(Table{false, ReadDims(o["shape"], 1)}); });
  types["batch_norm1d"] = BatchNorm(BatchNorm1d);
  types["batch_norm2d"] = BatchNorm(BatchNorm2d);
  add("layer_norm", {"axes", "eps", "affine", "bias"}, [](O o) {
    const int axes = o.Find("axes") != nullptr ? static_cast<int>(o["axes"].AsInt(1, kMaxRank)) : 1;
    return LayerNorm({axes, Within(o, "eps", 1e-5), o.Get("affine", true), o.Get("bias", true)});
  });

  // Activations.
  types["relu"] = Unary(Relu);
  types["sigmoid"] = Unary(Sigmoid);
  types["tanh"] = Unary(Tanh);
  types["softplus"] = Unary(Softplus);
  add("gelu", {"approximate"},
      [](O o) { return Module(Choice(o, "approximate", {"none", "tanh"}) == 0 ? Gelu : GeluTanh); });
  add("silu", {}, [](O) { return Layer([](X x) { return x * Sigmoid(x); }); });
  add("leaky_relu", {"negative_slope"},
      [](O o) { return Layer([slope = o.Get("negative_slope", 0.01)](X x) { return Where(x > 0, x, x * slope); }); });
  add("softmax", {"axis"}, [](O o) { return Softmax(Axis(o, "axis", -1)); });
  add("log_softmax", {"axis"}, [](O o) { return Layer([a = Axis(o, "axis", -1)](X x) { return LogSoftmax(x, a); }); });
  add("dropout", {"p"}, [](O o) { return Dropout(Within(o, "p", 0.5, 1)); });

  // Images.
  add("max_pool2d", {"kernel", "stride", "padding", "ceil_mode"}, [](O o) {
    const Size2d kernel = Pair(o["kernel"]);
    return MaxPool2d(kernel, {Pair(o, "stride", kernel), Pair(o, "padding", 0, 0), o.Get("ceil_mode", false)});
  });
  add("avg_pool2d", {"kernel", "stride", "padding", "ceil_mode", "count_include_pad"}, [](O o) {
    const Size2d kernel = Pair(o["kernel"]);
    return AvgPool2d(kernel, {Pair(o, "stride", kernel), Pair(o, "padding", 0, 0), o.Get("ceil_mode", false),
                              o.Get("count_include_pad", true)});
  });
  add("adaptive_avg_pool2d", {"size"}, [](O o) { return AdaptiveAvgPool2d(Pair(o, "size", 1)); });
  add("pad", {"padding", "value"}, MakePad);

  // Shapes.
  add("flatten", {"first", "last"}, [](O o) { return Flatten(Axis(o, "first", 1), Axis(o, "last", -1)); });
  add("reshape", {"shape"}, [](O o) { return Reshape(ReadDims(o["shape"], -1)); });
  add("permute", {"axes"}, [](O o) { return Permute(ReadDims(o["axes"], -kMaxRank)); });
  add("transpose", {"first", "second"}, [](O o) {
    return Layer([a = Axis(o, "first", -2), b = Axis(o, "second", -1)](X x) { return x.Transpose(a, b); });
  });
  add("squeeze", {"axis"}, [](O o) { return Layer([a = Axis(o["axis"])](X x) { return x.Squeeze(a); }); });
  add("unsqueeze", {"axis"}, [](O o) { return Layer([a = Axis(o["axis"])](X x) { return x.Unsqueeze(a); }); });
  add("contiguous", {"format"}, [](O o) {
    const auto format = static_cast<MemoryFormat>(Choice(o, "format", {"contiguous", "channels_last"}));
    return Layer([format](X x) { return x.Contiguous(format); });
  });
  add("concat", {"axis"}, [](O o) { return Concat(Axis(o["axis"])); });
  add("chunk", {"count", "axis"}, [](O o) {
    return Layer([n = o["count"].AsInt(1, kMaxLayers), a = Axis(o["axis"])](X x) { return Chunk(x, n, a); });
  });
  add("slice", {"axis", "begin", "end", "step"}, MakeSlice);
  add("select", {"axis", "index"},
      [](O o) { return Layer([a = Axis(o["axis"]), i = o["index"].AsInt()](X x) { return x.Select(a, i); }); });
  add("cast", {"dtype"}, [](O o) { return Layer([to = ReadDType(o["dtype"])](X x) { return x.To(to); }); });

  // Arithmetic.
  types["add"] = Fold(operator+);
  types["mul"] = Fold(operator*);
  types["sub"] = Binary(operator-);
  types["div"] = Binary(operator/);
  types["minimum"] = Binary(Minimum);
  types["maximum"] = Binary(Maximum);
  types["matmul"] = Binary(Matmul);
  types["reciprocal"] = Unary(Reciprocal);
  types["abs"] = Unary(Abs);
  types["exp"] = Unary(Exp);
  types["log"] = Unary(Log);
  types["square"] = Unary(Square);
  types["sqrt"] = Unary(Sqrt);
  types["sin"] = Unary(Sin);
  types["cos"] = Unary(Cos);
  add("scale", {"factor"}, [](O o) { return Layer([f = o["factor"].AsDouble()](X x) { return x * f; }); });
  add("pow", {"exponent"}, [](O o) { return Layer([e = o["exponent"].AsDouble()](X x) { return Pow(x, e); }); });
  add("constant", {"value", "dtype"}, MakeConstant);
  add("clamp", {"min", "max"}, MakeClamp);
  add("masked_fill", {"value"},
      [](O o) { return Layer([v = o["value"].AsDouble()](X x, X mask) { return MaskedFill(x, mask, v); }); });
  add("index_select", {"axis"},
      [](O o) { return Layer([a = Axis(o["axis"])](X x, X indices) { return IndexSelect(x, a, indices); }); });

  // Reductions and losses.
  types["sum"] = Reduce(Sum);
  types["mean"] = Reduce(Mean);
  types["max"] = Reduce(Amax);
  types["min"] = Reduce(Amin);
  types["norm"] = Reduce(VectorNorm);
  types["argmax"] = ArgReduce(ArgMax);
  types["argmin"] = ArgReduce(ArgMin);
  add("cross_entropy", {"reduction", "ignore_index", "label_smoothing"}, [](O o) {
    return CrossEntropyLoss({Reduction(o), o.Get<int64_t>("ignore_index", -100), Within(o, "label_smoothing", 0, 1)});
  });
  add("nll_loss", {"reduction", "ignore_index"}, [](O o) {
    const NllLossOptions options = {Reduction(o), o.Get<int64_t>("ignore_index", -100)};
    return Layer([options](X x, X labels) { return NllLoss(x, labels, options); });
  });
  add("binary_cross_entropy", {"reduction"}, [](O o) {
    return Layer([reduction = Reduction(o)](X p, X y) { return BinaryCrossEntropy(p, y, {reduction}); });
  });
  add("binary_cross_entropy_with_logits", {"reduction"}, [](O o) {
    return Layer([reduction = Reduction(o)](X x, X y) { return BinaryCrossEntropyWithLogits(x, y, {reduction}); });
  });
  add("mse_loss", {"reduction"}, [](O o) { return MseLoss({Reduction(o)}); });
  return types;
}

// Entries are never removed, so pointers to them last.
struct Registry {
  std::mutex mutex;
  Types types = BuiltInTypes();
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

struct InitializerType {
  std::string_view type;
  Words options;
  Initializer (*make)(O);
};

template <void (*kInitialize)(const Operand&)>
Initializer Plain(O /*options*/) {
  return [](X tensor) { kInitialize(tensor); };
}

template <void (*kInitialize)(const Operand&, double)>
Initializer WithGain(O o) {
  return [gain = Within(o, "gain", 1)](X tensor) { kInitialize(tensor, gain); };
}

template <void (*kInitialize)(const Operand&, const init::KaimingOptions&)>
Initializer Kaiming(O o) {
  const init::KaimingOptions options = {o.Get("negative_slope", 0.0),
                                        static_cast<init::Fan>(Choice(o, "fan", {"in", "out"}))};
  return [options](X tensor) { kInitialize(tensor, options); };
}

Initializer Uniform(O o) {
  return [low = o.Get("low", 0.0), high = o.Get("high", 1.0)](X tensor) { init::Uniform(tensor, low, high); };
}

Initializer Normal(O o) {
  return [mean = o.Get("mean", 0.0), std = Within(o, "std", 1)](X tensor) { init::Normal(tensor, mean, std); };
}

}  // namespace

const LayerType* FindLayerType(std::string_view type) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.types.find(type);
  return found == registry.types.end() ? nullptr : &found->second;
}

Initializer ReadInitializer(const Json& value) {
  if (value.is_number()) return [number = value.AsDouble()](X tensor) { init::Constant(tensor, number); };
  const std::vector<InitializerType> types = {
      {"uniform", {"low", "high"}, Uniform},
      {"normal", {"mean", "std"}, Normal},
      {"xavier_uniform", {"gain"}, WithGain<init::XavierUniform>},
      {"xavier_normal", {"gain"}, WithGain<init::XavierNormal>},
      {"kaiming_uniform", {"negative_slope", "fan"}, Kaiming<init::KaimingUniform>},
      {"kaiming_normal", {"negative_slope", "fan"}, Kaiming<init::KaimingNormal>},
      {"lecun_uniform", {}, Plain<init::LeCunUniform>},
      {"lecun_normal", {}, Plain<init::LeCunNormal>},
      {"orthogonal", {"gain"}, WithGain<init::Orthogonal>},
      {"eye", {}, Plain<init::Eye>},
  };
  Words names;
  for (const InitializerType& type : types) names.push_back(type.type);
  const Json options = WithType(value);
  InitializerType type = types[options["type"].AsChoice(names)];
  type.options.emplace_back("type");
  options.AllowOnly(type.options);
  return type.make(options);
}

}  // namespace configuration

void RegisterLayer(std::string type, std::vector<std::string> options, LayerFactory factory, Location where) {
  const CallSite site(where);
  if (!factory) Fail(absl::StrCat("the layer ", Quoted(type), " needs a factory"));
  for (const std::string& option : options) {
    if (std::ranges::count(configuration::kCommonKeys, option) > 0) {
      Fail(absl::StrCat("every layer has the key ", Quoted(option), ", so it cannot be an option"));
    }
  }
  configuration::Registry& registry = configuration::TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  if (registry.types.contains(type)) Fail(absl::StrCat("there is already a layer of type ", Quoted(type)));
  registry.types[std::move(type)] = {std::move(options), std::move(factory)};
}

std::vector<std::string> LayerTypes() {
  configuration::Registry& registry = configuration::TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto types = std::views::keys(registry.types);
  return {types.begin(), types.end()};
}

}  // namespace nnc
