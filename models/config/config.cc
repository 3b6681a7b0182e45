// The file as a whole, and its arguments.

#include "models/config/config.h"

#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "models/config/graph.h"
#include "models/config/network.h"
#include "models/io/file.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

Json ReadArgument(const std::string& text, const Json& fallback, const std::string& name) {
  const auto refuse = [&](std::string_view expected) {
    fallback.Fail(absl::StrCat("expected ", expected, ", but was given ", Quoted(text)));
  };
  if (std::ssize(text) > Config::kMaxBytes) refuse("something shorter");
  if (fallback.is_string()) return text;
  if (fallback.is_bool()) {
    bool flag = false;
    if (!absl::SimpleAtob(text, &flag)) refuse("true or false");
    return flag;
  }
  if (fallback.is_number()) {
    if (int64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
    double real = 0;
    if (!absl::SimpleAtod(text, &real) || !std::isfinite(real)) refuse("a number");
    return real;
  }
  return Json::Parse(text, absl::StrCat(fallback.source(), ": the JSON given for ", Quoted(name)));
}

TrainSettings ReadTrainSettings(const Json& train) {
  constexpr int kMaxEpochs = 1'000'000;
  train.AllowOnly({"epochs", "batch_size", "patience", "clip_grad_norm"});
  TrainSettings settings;
  if (const Json* epochs = train.Find("epochs")) settings.epochs = static_cast<int>(epochs->AsInt(1, kMaxEpochs));
  if (const Json* size = train.Find("batch_size")) settings.batch_size = size->AsInt(1, configuration::kMaxSize);
  if (const Json* wait = train.Find("patience")) settings.patience = static_cast<int>(wait->AsInt(0, kMaxEpochs));
  if (const Json* norm = train.Find("clip_grad_norm")) {
    if (norm->AsDouble() <= 0) norm->Fail("must be positive; leave it out for no clipping");
    settings.clip_grad_norm = norm->AsDouble();
  }
  return settings;
}

Json MemberOrEmpty(const Json& object, std::string_view key) {
  const Json* member = object.Find(key);
  return member != nullptr ? *member : object.Replaced(Json::Object());
}

}  // namespace

Config::Config(std::string text, std::string source, Args args)
    : text_(std::move(text)), source_(std::move(source)), args_(std::move(args)) {
  if (std::ssize(text_) > kMaxBytes)
    io::FailInFile(source_, absl::StrCat("a configuration may have at most ", kMaxBytes, " bytes"));
  root_ = Json::Parse(text_, source_);
  root_.AllowOnly({"args", "blocks", "model", "data", "optimizer", "schedule", "train"});
  if (root_.Find("model") == nullptr) root_.Fail(R"(the key "model" is missing)");

  const Json declared = MemberOrEmpty(root_, "args");
  configuration::CheckDefaults(declared);
  Json::Object values = configuration::Arguments().Fill(declared).members();
  Args unused = args_;
  for (auto& [name, value] : values) {
    if (const auto given = unused.extract(name)) value = value.Replaced(ReadArgument(given.mapped(), value, name));
  }
  if (!unused.empty()) {
    const std::string& name = unused.begin()->first;
    const auto keys = std::views::keys(values);
    const configuration::Words names(keys.begin(), keys.end());
    root_.Fail(absl::StrCat("there is no argument ", Quoted(name), Suggestion(name, names)));
  }
  values_ = std::move(values);

  data_ = Section("data");
  data_.members();  // Fails unless it is an object.
  train_ = ReadTrainSettings(Section("train"));
  CheckOptimizer();
  MakeSchedule(1);
}

Config Config::Read(const std::string& file, const Args& args) { return {io::ReadFile(file, kMaxBytes), file, args}; }

Config Config::Parse(std::string text, std::string source, const Args& args) {
  return {std::move(text), std::move(source), args};
}

Config::Args Config::ParseArgs(const std::vector<std::string>& pairs) {
  Args args;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) Fail(absl::StrCat("an argument is given as NAME=VALUE, not as ", Quoted(pair)));
    if (!args.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second) {
      Fail(absl::StrCat("the argument ", Quoted(pair.substr(0, equals)), " is given twice"));
    }
  }
  return args;
}

Config Config::Supply(const Args& args) const {
  Args all = args_;
  for (const auto& arg : args) {
    if (values_.Find(arg.first) != nullptr) all.insert(arg);
  }
  return {text_, source_, std::move(all)};
}

Json Config::Section(std::string_view key) const {
  return configuration::Arguments(values_).Fill(MemberOrEmpty(root_, key));
}

Module Config::MakeModel() const {
  configuration::Arguments arguments(values_);
  return configuration::MakeNetwork(root_["model"], MemberOrEmpty(root_, "blocks"), arguments);
}

std::vector<ConfigInput> Config::Inputs() const { return configuration::ReadInputs(Section("model")); }

}  // namespace nnc
