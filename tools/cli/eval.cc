// nnc eval: how well a merged model does on labelled examples.

#include <cmath>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "models/data/dataset.h"
#include "models/data/loader.h"
#include "models/deploy/predictor.h"
#include "models/io/file.h"
#include "models/optim/metrics.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/reduction.h"
#include "tools/cli/commands.h"
#include "tools/cli/printing.h"

namespace nnc::cli {
namespace {

struct EvalFlags {
  std::string model;
  std::string data;
  int64_t batch_size = 256;
  Device device;
  bool json = false;
};

// Over all examples. Errors are in the target's own units.
struct Means {
  double loss = 0;
  double accuracy = 0;
  double squared_error = 0;
  double absolute_error = 0;
};

Means Score(const ExportedModel& model, const Frame& examples, const EvalFlags& flags) {
  const Schema& schema = *model.schema();
  const Predictor network(model, {.device = flags.device, .applies_schema = false});
  Means sums;
  for (const auto [x, y] :
       Loader(examples, {.batch_size = flags.batch_size, .shuffle = false, .device = flags.device})) {
    const Tensor output = network.Call({schema.Prepare(x)})[0];
    const auto rows = static_cast<double>(x.size(0));
    sums.loss += rows * schema.Loss(output, y).Item<double>();
    if (schema.is_classifier()) {
      sums.accuracy += Sum(InTopK(output, y)).Item<double>();
    } else {
      const Tensor error = schema.Finish(output).Reshape(y.shape()) - y;
      sums.squared_error += rows * Mean(Square(error)).Item<double>();
      sums.absolute_error += rows * Mean(Abs(error)).Item<double>();
    }
  }
  const auto count = static_cast<double>(examples.size());
  return {sums.loss / count, sums.accuracy / count, sums.squared_error / count, sums.absolute_error / count};
}

void Evaluate(const EvalFlags& flags) {
  const ExportedModel model = ExportedModel::Load(flags.model, flags.device);
  if (!model.schema() || model.schema()->outputs() == 0) {
    io::FailInFile(flags.model,
                   "does not say what its outputs mean: export it with a schema that has classes or targets");
  }
  const Dataset data = ReadExamples(flags.data, *model.schema());
  PrintNotes(data.notes);
  if (data.test.size() == 0) io::FailInFile(flags.data, "has no examples");
  const Means means = Score(model, data.test, flags);

  Json::Object line = {{"examples", data.test.size()}, {"loss", means.loss}};
  std::string text = absl::StrFormat("%d examples  loss %.4f  ", data.test.size(), means.loss);
  if (model.schema()->is_classifier()) {
    line.emplace_back("test_accuracy", means.accuracy);
    absl::StrAppendFormat(&text, "test accuracy %.2f%%", 100 * means.accuracy);
  } else {
    line.emplace_back("test_rmse", std::sqrt(means.squared_error));
    line.emplace_back("test_mae", means.absolute_error);
    absl::StrAppendFormat(&text, "RMSE %.6g  mean absolute error %.6g", std::sqrt(means.squared_error),
                          means.absolute_error);
  }
  std::cout << (flags.json ? Json(line).Dump() : text) << '\n';
  FinishOutput();
}

}  // namespace

void AddEvalCommand(CLI::App& app) {
  const auto flags = std::make_shared<EvalFlags>();
  CLI::App& command = *app.add_subcommand("eval", "Print a merged model's loss and accuracy on labelled data");
  command.add_option("FILE", flags->model, "A merged model")->required();
  command.add_option("--data", flags->data, "Examples in any form that train takes")->type_name("PATH")->required();
  command.add_option("--batch-size", flags->batch_size, "Examples to run at once")
      ->transform(WholeNumber(1, 1 << 20))
      ->capture_default_str();
  AddDeviceOption(command, flags->device);
  AddThreadsOption(command);
  command.add_flag("--json", flags->json, "Print a line of JSON");
  command.callback([flags] { Evaluate(*flags); });
}

}  // namespace nnc::cli
