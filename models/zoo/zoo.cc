#include "models/zoo/zoo.h"

#include <array>
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "nnc/core/spelling.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/activation.h"

// Declares nnc_zoo_NAME, the text of NAME.json.
// clang-format off
#define NNC_EMBED_CONFIGURATION(name)                                \
  asm(".pushsection .rodata.nnc_zoo_" #name ", \"a\"\n"              \
      "nnc_zoo_" #name ": .incbin \"models/zoo/" #name ".json\"\n"   \
      ".byte 0\n"                                                    \
      ".popsection");                                                \
  extern "C" [[gnu::visibility("hidden")]] const char nnc_zoo_##name[]
// clang-format on

NNC_EMBED_CONFIGURATION(mlp);
NNC_EMBED_CONFIGURATION(cnn);
NNC_EMBED_CONFIGURATION(resnet20);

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
  static const std::array<Entry, 3> entries = {{
      {"mlp", nnc_zoo_mlp},
      {"cnn", nnc_zoo_cnn},
      {"resnet20", nnc_zoo_resnet20},
  }};
  return entries;
}

Config Find(std::string_view name_or_file, const Config::Args& args) {
  const std::string name(name_or_file);
  std::vector<std::string_view> names;
  for (const Entry& entry : Entries()) {
    if (entry.name == name) return Config::Parse(std::string(entry.text), name, args);
    names.push_back(entry.name);
  }
  std::error_code ignored;
  if (name.find_first_of("./") != std::string::npos || std::filesystem::exists(name, ignored)) {
    return Config::Read(name, args);
  }
  const std::string suggestion = Suggestion(name, names);  // Only its end, which does not repeat the list.
  Fail(absl::StrCat("there is no model or file named ", Quoted(name), "; the models are ", absl::StrJoin(names, ", "),
                    suggestion.substr(suggestion.rfind(';'))));
}

Module Make(std::string_view name_or_file) { return Find(name_or_file).MakeModel(); }

}  // namespace nnc::zoo
