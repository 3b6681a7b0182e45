#include "models/zoo/zoo.h"

#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/activation.h"

namespace nnc::zoo {
namespace {

constexpr int64_t kClasses = 10;

Module ConvBn(int64_t channels, int64_t stride = 1, int64_t kernel = 3) {
  return Sequential(Conv2d(channels, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}), BatchNorm2d());
}

struct Residual {
  Residual(int64_t channels, int64_t stride)
      : body(Sequential(ConvBn(channels, stride), Relu, ConvBn(channels))),
        skip(stride == 1 ? Identity() : ConvBn(channels, stride, 1)) {}

  Tensor operator()(const Tensor& x) const { return Relu(body(x) + skip(x)); }

  Module body;
  Module skip;
  NNC_MEMBERS(body, skip)
};

}  // namespace

Module Mlp(const std::vector<int64_t>& widths) {
  std::vector<Module> layers;
  for (const int64_t width : widths) {
    if (!layers.empty()) layers.emplace_back(Relu);
    layers.push_back(Linear(width));
  }
  return Sequential(layers);
}

Module Cnn() {
  return Sequential(ConvBn(32), Relu, MaxPool2d(2),  //
                    ConvBn(64), Relu, MaxPool2d(2),  //
                    Flatten(), Mlp({128, kClasses}));
}

Module ResNet(const std::vector<int64_t>& widths) {
  if (widths.empty()) Fail("resnet: there must be at least one width");
  int64_t previous = widths.front();
  std::vector<Module> layers = {ConvBn(previous), Relu};
  for (const int64_t width : widths) {
    layers.emplace_back(Residual(width, width / previous));
    previous = width;
  }
  layers.insert(layers.end(), {AdaptiveAvgPool2d(1), Flatten(), Linear(kClasses)});
  return Sequential(layers);
}

Module ResNet20() { return ResNet({16, 16, 16, 32, 32, 32, 64, 64, 64}); }

std::span<const Entry> Entries() {
  static constexpr std::array<Entry, 3> kEntries = {{
      {"mlp", [] { return Sequential(Flatten(), Mlp({128, kClasses})); }},
      {"cnn", Cnn},
      {"resnet20", ResNet20},
  }};
  return kEntries;
}

Module Make(std::string_view name, Location where) {
  const CallSite site(where);
  std::string names;
  for (const Entry& entry : Entries()) {
    if (entry.name == name) return entry.make();
    absl::StrAppend(&names, names.empty() ? "" : ", ", entry.name);
  }
  Fail(absl::StrCat("there is no model named \"", name, "\"; the models are ", names));
}

}  // namespace nnc::zoo
