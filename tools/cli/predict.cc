// nnc predict: prints a merged model's outputs for each input in a file.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "models/data/dataset.h"
#include "models/deploy/predictor.h"
#include "tools/cli/commands.h"
#include "tools/cli/printing.h"

namespace nnc::cli {
namespace {

struct PredictFlags {
  std::string model;
  std::string input;
  int64_t batch_size = 256;
  Device device;
  bool json = false;
};

// One of the model's outputs for a batch, on the host.
class Output {
 public:
  Output(const Tensor& tensor, int64_t batch) : dtype_(tensor.dtype()), width_(tensor.count() / batch) {
    if (tensor.rank() == 0 || tensor.size(0) != batch) {
      Fail(absl::StrCat("the model gives ", ToString(dtype_, tensor.shape()), " for ", batch,
                        " inputs, not a row for each"));
    }
    if (IsFloat(dtype_)) {
      reals_ = tensor.ToVector<double>();
    } else {
      integers_ = tensor.ToVector<int64_t>();
    }
  }

  // With the fewest digits that read back exactly.
  std::string Format(int64_t row, bool json) const {
    std::string text;
    for (int64_t i = row * width_; i < (row + 1) * width_; ++i) {
      if (!text.empty()) text += json ? ", " : "\t";
      std::array<char, 32> digits{};
      const auto print = [&](auto value) {
        text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
      };
      if (!IsFloat(dtype_)) {
        print(integers_[i]);
      } else if (json && !std::isfinite(reals_[i])) {
        text += "null";
      } else {
        dtype_ == kFloat64 ? print(reals_[i]) : print(static_cast<float>(reals_[i]));
      }
    }
    return json ? "[" + text + "]" : text;
  }

  // The position of the best score, or -1 if one is NaN.
  int64_t Best(int64_t row, int64_t classes) const {
    if (!IsFloat(dtype_) || width_ != classes) {
      Fail(absl::StrCat("the model has ", classes, " classes, but does not give a score for each"));
    }
    const std::span scores = std::span(reals_).subspan(row * width_, width_);
    if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); })) return -1;
    return std::ranges::max_element(scores) - scores.begin();
  }

 private:
  DType dtype_;
  int64_t width_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
};

// `file` may be null.
std::string LineFor(const std::vector<Output>& outputs, int64_t row, const std::string* file, const Schema& schema,
                    bool json) {
  std::vector<std::string> fields;
  if (file != nullptr) fields.push_back(json ? "\"file\": " + JsonText(*file) : Printable(*file));
  if (schema.is_classifier()) {
    const int64_t label = outputs[0].Best(row, schema.outputs());
    if (label < 0) {
      fields.emplace_back(json ? R"("class": null, "label": null)" : "");
    } else {
      const std::string& name = schema.classes()[label];
      fields.push_back(json ? absl::StrCat("\"class\": ", JsonText(name), ", \"label\": ", label) : Printable(name));
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string key = i == 0 ? "\"output\": " : absl::StrCat("\"output_", i, "\": ");
    fields.push_back((json ? key : "") + outputs[i].Format(row, json));
  }
  return json ? absl::StrCat("{", absl::StrJoin(fields, ", "), "}") : absl::StrJoin(fields, "\t");
}

void Predict(const PredictFlags& flags) {
  const ExportedModel model = ExportedModel::Load(flags.model, flags.device);
  const Schema schema = model.InputSchema();
  const InputData inputs = ReadInputs(flags.input, schema);
  PrintNotes(inputs.notes);
  const Predictor predictor(model, {.device = flags.device});
  for (int64_t begin = 0; begin < inputs.x.size(0); begin += flags.batch_size) {
    const Tensor batch = inputs.x.Slice(0, begin, begin + flags.batch_size);
    const int64_t rows = batch.size(0);
    std::vector<Output> outputs;
    for (const Tensor& output : predictor.Call({batch})) outputs.emplace_back(output, rows);
    for (int64_t row = 0; row < rows; ++row) {
      const std::string* file = inputs.files.empty() ? nullptr : &inputs.files[begin + row];
      std::cout << LineFor(outputs, row, file, schema, flags.json) << '\n';
    }
  }
  FinishOutput();
}

}  // namespace

void AddPredictCommand(CLI::App& app) {
  const auto flags = std::make_shared<PredictFlags>();
  CLI::App& command = *app.add_subcommand("predict", "Print a merged model's outputs for each input");
  command.add_option("FILE", flags->model, "A merged or exported model")->required();
  command.add_option("INPUT", flags->input, "A CSV, npy or IDX file, an image, or a folder of images")->required();
  command.add_option("--batch-size", flags->batch_size, "Inputs to run at once")
      ->transform(WholeNumber(1, 1 << 20))
      ->capture_default_str();
  AddDeviceOption(command, flags->device);
  AddThreadsOption(command);
  command.add_flag("--json", flags->json, "Print a line of JSON for each input");
  command.callback([flags] { Predict(*flags); });
}

}  // namespace nnc::cli
