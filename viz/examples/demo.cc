// Trains a small classifier for nnc-view to look at, and plants faults in it on request. Run it with --help.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "nnc/nnc.h"

namespace {

using nnc::Module;
using nnc::Tensor;

constexpr std::string_view kUsage = R"(usage: demo [--FLAG VALUE]...
  --model resnet     Or transformer
  --blocks N         Equal blocks: by default 3, or 12 in the transformer
  --hidden 64        The width of the adapter's hidden layer
  --mode compiled    Or eager; or changing, which is eager and skips another block in each step
  --plant FAULT      nan, gradient-nan, dead, detached, slow or large. May be repeated
  --fault-at 120     The step at which a NaN appears
  --steps 300        0 runs until it is interrupted
  --sleep 0          Milliseconds between steps
  --lr 0.002, --seed 0, --device cpu, --threads N
  --record FILE, --socket PATH, --sample-every N, --watch PATH (may be repeated)
)";

struct Flags {
  Flags(int argc, char** argv) {
    for (int i = 1; i < argc; i += 2) {
      const std::string name = argv[i];
      if (i + 1 == argc || !name.starts_with("--") || kUsage.find(name + ' ') == kUsage.npos) {
        nnc::Fail(kUsage);
      }
      given[name].emplace_back(argv[i + 1]);
    }
  }

  static void Refuse(const std::string& name, const std::string& value) {
    nnc::Fail(name + " cannot be '" + value + "'");
  }
  std::string Text(const std::string& name, const std::string& otherwise = "") {
    return given[name].empty() ? otherwise : given[name].back();
  }
  std::string OneOf(const std::string& name, const std::vector<std::string>& choices) {
    for (const std::string& value : given[name]) {
      if (std::ranges::count(choices, value) == 0) Refuse(name, value);
    }
    return Text(name, choices[0]);
  }
  double Number(const std::string& name, double otherwise) {
    if (given[name].empty()) return otherwise;
    char* end = nullptr;
    const double number = std::strtod(given[name].back().c_str(), &end);
    if (*end != '\0' || !(number >= 0 && number < 1e9)) Refuse(name, given[name].back());
    return number;
  }
  int Count(const std::string& name, int otherwise) { return static_cast<int>(Number(name, otherwise)); }

  std::map<std::string, std::vector<std::string>> given;
};

// What the training loop tells the model.
struct Plants {
  bool has(const std::string& fault) const { return std::ranges::count(faults, fault) > 0; }

  std::vector<std::string> faults;
  double floor = 1;  // Annealed, and all the way to 0.
  int skipped_block = -1;
};

constexpr int kWidth = 32;

Module Conv(int channels, int stride = 1) {
  return nnc::Conv2d(channels, 3, {.stride = stride, .padding = 1, .bias = false});
}

struct ResidualBlock {
  Module conv1 = Conv(kWidth), norm1 = nnc::BatchNorm2d();
  Module conv2 = Conv(kWidth), norm2 = nnc::BatchNorm2d();
  NNC_MEMBERS(conv1, norm1, conv2, norm2)

  Tensor operator()(const Tensor& x) const {
    const Tensor h = Relu(norm1(conv1(x)));
    return Relu(x + norm2(conv2(h)));
  }
};

struct Attention {
  Module qkv = nnc::Linear(3 * kWidth), out = nnc::Linear(kWidth);
  NNC_MEMBERS(qkv, out)

  Tensor operator()(const Tensor& x) const {
    constexpr int kHeads = 2;
    const int64_t tokens = x.size(1);
    const Tensor heads = qkv(x).Reshape({x.size(0), tokens, 3, kHeads, -1}).Permute({2, 0, 3, 1, 4});
    const Tensor scores = Matmul(heads[0], heads[1].Transpose()) / std::sqrt(kWidth / kHeads);
    const Tensor is_future = nnc::Triu(nnc::Ones({tokens, tokens}, {nnc::kBool}), 1);
    const Tensor weights = nnc::Softmax(MaskedFill(scores, is_future, -INFINITY), -1);
    return out(Matmul(weights, heads[2]).Transpose(1, 2).Reshape(x.shape()));
  }
};

struct TransformerBlock {
  Module norm1 = nnc::LayerNorm(), attention = Attention();
  Module norm2 = nnc::LayerNorm(), mlp = nnc::Sequential(nnc::Linear(2 * kWidth), nnc::Gelu, nnc::Linear(kWidth));
  NNC_MEMBERS(norm1, attention, norm2, mlp)

  Tensor operator()(const Tensor& x) const {
    const Tensor h = x + attention(norm1(x));
    return h + mlp(norm2(h));
  }
};

// A side branch before the head, where the faults are planted.
struct Adapter {
  const Plants* plants;
  Module down, up = nnc::Linear(kWidth);
  NNC_MEMBERS(down, up)

  Tensor operator()(const Tensor& x) const {
    Tensor h = down(x);
    if (plants->has("dead")) h = h - 50;
    if (plants->has("detached")) h = h.Detach();
    Tensor active = Relu(h);
    if (plants->has("nan")) {
      active = 0.1 * Log(active + plants->floor);
    }
    if (plants->has("gradient-nan")) {
      active = Sqrt(h * active + plants->floor);
    }
    if (plants->has("slow")) {
      const Tensor ripples = Sin(h.Detach().Unsqueeze(-1) * nnc::Arange(0.0, 8192.0));
      active = active + Mean(ripples, -1);
    }
    if (plants->has("large")) {
      const Tensor spread = Matmul(h.Reshape({-1, 1}), nnc::Ones({1, 2048}));
      active = active + 0.01 * Mean(Square(spread), -1).Reshape(h.shape());
    }
    return x + up(nnc::functional::Dropout(active, {.p = 0.1, .training = nnc::IsTraining()}));
  }
};

struct Classifier {
  const Plants* plants;
  Module stem;
  std::vector<Module> blocks;
  Module pool, adapter, head = nnc::Linear(10);
  NNC_MEMBERS(stem, blocks, pool, adapter, head)

  Tensor operator()(const Tensor& images) const {
    Tensor h = stem(images / 255);
    for (int i = 0; i < std::ssize(blocks); ++i) {
      if (i != plants->skipped_block) h = blocks[i](h);
    }
    return head(adapter(pool(h)));
  }
};

Module MakeModel(bool is_resnet, int blocks, int hidden, const Plants& plants) {
  Classifier model{.plants = &plants, .adapter = Adapter{.plants = &plants, .down = nnc::Linear(hidden)}};
  if (is_resnet) {
    model.stem = nnc::Sequential(Conv(kWidth, 2), nnc::BatchNorm2d(), nnc::Relu, nnc::MaxPool2d(2));
    model.pool = nnc::Sequential(nnc::AdaptiveAvgPool2d(1), nnc::Flatten());
  } else {
    // Each two rows of an image are a token.
    model.stem = nnc::Sequential(nnc::Reshape({-1, 14, 56}), nnc::Linear(kWidth));
    model.pool = nnc::Sequential(nnc::LayerNorm(), [](const Tensor& x) { return Mean(x, 1); });
  }
  for (int i = 0; i < blocks; ++i) model.blocks.push_back(is_resnet ? Module(ResidualBlock()) : TransformerBlock());
  return model;
}

void Train(Flags& flags) {
  const nnc::OnDevice on_device(nnc::ParseDevice(flags.Text("--device", "cpu")));
  nnc::SetThreadCount(flags.Count("--threads", nnc::ThreadCount()));
  nnc::Seed(flags.Count("--seed", 0));
  flags.OneOf("--plant", {"nan", "gradient-nan", "dead", "detached", "slow", "large"});
  const std::string name = flags.OneOf("--model", {"resnet", "transformer"});
  const std::string mode = flags.OneOf("--mode", {"compiled", "eager", "changing"});
  const int blocks = flags.Count("--blocks", name == "resnet" ? 3 : 12);
  const int steps = flags.Count("--steps", 300);
  const double fault_at = flags.Number("--fault-at", 120);

  Plants plants{flags.given["--plant"]};
  const Module model = MakeModel(name == "resnet", blocks, flags.Count("--hidden", 64), plants);
  nnc::AdamW optimizer(model, {.lr = flags.Number("--lr", 0.002)});
  const auto eager_step = [&](const Tensor& images, const Tensor& labels) {
    Tensor loss = nnc::CrossEntropy(model(images.SetName("images")), labels.SetName("labels"));
    optimizer.Minimize(loss);
    return loss;
  };
  auto compiled_step = nnc::Compile(eager_step);

  const nnc::Probe probe({.name = name,
                          .socket = flags.Text("--socket"),
                          .record = flags.Text("--record"),
                          .watch = flags.given["--watch"],
                          .sample_every = flags.Count("--sample-every", 0)});
  if (!probe.socket().empty()) std::cout << "nnc-view " << probe.socket().string() << '\n' << std::flush;

  nnc::Loader loader(nnc::FashionMnistSample().train, {.batch_size = 32, .drop_last = true});
  for (int step = 0; steps == 0 || step < steps; ++step) {
    plants.floor = step < fault_at ? 1 - step / fault_at : 0;
    if (mode == "changing") plants.skipped_block = step % (blocks + 1);
    const auto [images, labels] = loader.Batch(step / loader.size(), step % loader.size());
    const Tensor loss = mode == "compiled" ? compiled_step(images, labels) : eager_step(images, labels);
    if (step % 100 == 0) std::cout << "step " << step << "  loss " << loss.Item() << '\n' << std::flush;
    std::this_thread::sleep_for(std::chrono::milliseconds(flags.Count("--sleep", 0)));
  }
}

}  // namespace

int main(int argc, char** argv) {
  // `bazel run` starts a program in a folder of its own.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) std::filesystem::current_path(folder);
  try {
    Flags flags(argc, argv);
    Train(flags);
  } catch (const nnc::NotFinite& error) {
    std::cerr << error.what() << '\n';
    return 1;
  } catch (const nnc::Error& error) {
    std::cerr << error.cause() << '\n';
    return 2;
  }
}
