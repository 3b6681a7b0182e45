// nnc train: trains a model of the zoo, reports each epoch, and saves the weights.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "indicators/cursor_control.hpp"
#include "indicators/progress_bar.hpp"
#include "models/data/mnist.h"
#include "models/io/safetensors.h"
#include "models/train/classifier.h"
#include "models/train/run_folder.h"
#include "models/zoo/zoo.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/random.h"
#include "tools/cli/commands.h"

namespace nnc::cli {
namespace {

constexpr int kMaxEpochs = 1'000'000;

struct TrainFlags {
  std::string model = "cnn";
  std::optional<std::string> data;
  std::optional<std::string> out;
  int epochs = 3;
  int64_t seed = 0;
  Device device;
  bool json = false;
};

// The bar for the epoch under way. It erases itself, so that the epoch's result or an error takes its line.
class EpochBar {
 public:
  EpochBar(const Progress& progress, int epochs)
      : bar_(indicators::option::PrefixText(absl::StrFormat("epoch %d/%d ", progress.epoch, epochs)),
             indicators::option::MaxProgress(progress.batches), indicators::option::ShowPercentage(true),
             indicators::option::ShowElapsedTime(true), indicators::option::ShowRemainingTime(true)) {}
  EpochBar(const EpochBar&) = delete;
  EpochBar& operator=(const EpochBar&) = delete;
  ~EpochBar() {
    indicators::erase_line();
    std::cout.flush();
  }

  void Show(const Progress& progress) {
    constexpr int kTextWidth = 52;
    constexpr int kWidestBar = 40;
    const int room = static_cast<int>(indicators::terminal_width()) - kTextWidth;
    // A line that wraps could not be redrawn, and a full bar would end its line.
    if (room < 1 || progress.batches_done == progress.batches) return;
    bar_.set_option(indicators::option::BarWidth(std::min(room, kWidestBar)));
    bar_.set_option(indicators::option::PostfixText(absl::StrFormat("loss %.4f", progress.loss)));
    bar_.set_progress(progress.batches_done);
  }

 private:
  indicators::ProgressBar bar_;
};

std::string ToJson(const EpochReport& report) {
  return absl::StrFormat(R"({"epoch": %d, "loss": %.6g, "test_loss": %.6g, "test_accuracy": %.6g, "seconds": %.3f})",
                         report.epoch, report.loss, report.test_loss, report.test_accuracy, report.seconds);
}

std::string ToText(const EpochReport& report, int epochs) {
  return absl::StrFormat("epoch %d/%d  loss %.4f  test accuracy %.2f%%  %.1f s", report.epoch, epochs, report.loss,
                         100 * report.test_accuracy, report.seconds);
}

void PrintLine(const std::string& line) { std::cout << line << '\n' << std::flush; }

// Infers the shapes on the way through a model, and computes nothing.
void CheckImagesFit(const std::string& model_name, const Tensor& images) {
  const Module model = zoo::Make(model_name);
  try {
    GraphBuilder builder;
    model(builder.Input("images", {2, images.size(1), images.size(2), images.size(3)}));
  } catch (const Error& error) {
    Fail(absl::StrCat(model_name, " cannot take images of ", images.size(2), "x", images.size(3), ": ",
                      error.cause().substr(0, error.cause().find('\n'))));
  }
}

void Train(const TrainFlags& flags) {
  const Module model = zoo::Make(flags.model);
  const Mnist data = flags.data ? ReadMnist(*flags.data) : FashionMnistSample();
  CheckImagesFit(flags.model, data.train.x);
  Seed(flags.seed);
  RunFolder folder = flags.out ? RunFolder::At(*flags.out) : RunFolder::New("runs", flags.model);
  // With --json, standard output holds nothing else.
  std::ostream& notes = flags.json ? std::cerr : std::cout;

  std::optional<EpochBar> bar;
  TrainOptions options = {.epochs = flags.epochs,
                          .seed = static_cast<uint64_t>(flags.seed),
                          .device = flags.device,
                          .normalization = Normalization::Of(data.train.x)};
  if (!flags.json) {
    PrintLine(
        absl::StrFormat("Training %s on %s", flags.model, flags.data.value_or("the built-in Fashion-MNIST sample")));
    PrintLine(absl::StrFormat("%d images to train on, %d to test on", data.train.size(), data.test.size()));
  }
  if (!flags.json && isatty(STDOUT_FILENO) != 0) {
    options.on_progress = [&](const Progress& progress) {
      if (!bar) bar.emplace(progress, flags.epochs);
      bar->Show(progress);
    };
  }
  options.on_epoch = [&](const EpochReport& report) {
    bar.reset();
    folder.Log(ToJson(report));
    PrintLine(flags.json ? ToJson(report) : ToText(report, flags.epochs));
  };
  try {
    TrainClassifier(model, data.train, data.test, options);
  } catch (const Diverged& error) {
    throw Diverged(absl::StrCat(error.what(), ", so no weights were saved"));
  }

  Save(model.State(), folder.weights_path(),
       {{"model", flags.model},
        {"input_mean", absl::StrFormat("%.9g", options.normalization.mean)},
        {"input_std", absl::StrFormat("%.9g", options.normalization.std)}});
  notes << "Saved " << folder.weights_path().string() << '\n';
}

}  // namespace

void AddTrainCommand(CLI::App& app) {
  const auto flags = std::make_shared<TrainFlags>();
  const auto add_name = [](std::string* names, const zoo::Entry& entry) { names->append(entry.name); };
  const auto not_empty = [](const std::string& path) { return path.empty() ? "the path is empty" : ""; };
  CLI::App& command = *app.add_subcommand("train", "Train an image classifier and save its weights");
  command.add_option("model", flags->model, absl::StrJoin(zoo::Entries(), ", ", add_name))->capture_default_str();
  command.add_option("--data", flags->data, "A folder of MNIST-style IDX files; by default, a Fashion-MNIST sample")
      ->type_name("DIR")
      ->check(not_empty);
  command.add_option("--epochs", flags->epochs, "Passes over the training images")
      ->transform(WholeNumber(1, kMaxEpochs))
      ->capture_default_str();
  command.add_option("--out", flags->out, "The run's folder; by default, a new one under runs/")
      ->type_name("DIR")
      ->check(not_empty);
  command.add_option("--seed", flags->seed, "Settles the initial weights and the order of the images")
      ->transform(WholeNumber(0, std::numeric_limits<int64_t>::max()))
      ->capture_default_str();
  AddDeviceOption(command, flags->device);
  AddThreadsOption(command);
  command.add_flag("--json", flags->json, "Print a line of JSON for each epoch");
  command.callback([flags] { Train(*flags); });
}

}  // namespace nnc::cli
