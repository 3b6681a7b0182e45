#include "models/data/dataset.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "models/data/host.h"
#include "models/data/idx.h"
#include "models/data/image.h"
#include "models/data/mnist.h"
#include "models/data/npy.h"
#include "models/data/sources.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

using data::Arrays;
using data::Table;

enum class Format : uint8_t { kFolder, kCsv, kNpy, kIdx, kImage };

Format FormatOf(const std::string& path) {
  if (std::error_code error; std::filesystem::is_directory(path, error)) return Format::kFolder;
  io::InputFile file(path);
  std::vector<std::byte> bytes(std::min<int64_t>(file.size(), 8));
  file.Read(bytes);
  const std::string_view start = data::AsText(bytes);
  if (start.starts_with(kNpyMagic) || path.ends_with(".npy") || path.ends_with(".npz")) return Format::kNpy;
  if (IsImage(bytes)) return Format::kImage;
  const bool may_be_idx = start.starts_with(std::string_view("\0\0", 2)) || start.starts_with("\x1f\x8b");
  return may_be_idx && !absl::StrContainsIgnoreCase(path, ".csv") ? Format::kIdx : Format::kCsv;
}

// Examples as they lie in files: arrays, a folder of images, or a file that holds a table.
struct Part {
  std::optional<Arrays> arrays;
  std::string path;
  Format format = Format::kFolder;
};

// Each is read when it is called, and is null if there is no such part.
struct Division {
  std::function<Part()> train;
  std::function<Part()> validation;
  std::function<Part()> test;
};

// Classes without a name are called by their label.
Division PartsOf(const Mnist& mnist, const std::string& source, std::vector<std::string> classes = {}) {
  const auto largest = [](const Examples& examples) { return std::ranges::max(examples.y.ToVector<int64_t>()); };
  const int64_t last = std::max({largest(mnist.train), largest(mnist.test), int64_t{1}});
  while (std::ssize(classes) <= last) classes.push_back(absl::StrCat(classes.size()));
  const auto part = [&](const Examples& examples) {
    return [part = Part{Arrays{examples, source, source, classes}}] { return part; };
  };
  return {.train = part(mnist.train), .test = part(mnist.test)};
}

Division FindParts(const std::string& path) {
  const Format format = FormatOf(path);
  if (format == Format::kImage || format == Format::kIdx) {
    io::FailInFile(path, format == Format::kIdx ? "expected the folder that holds the IDX files, not a file"
                                                : "expected a folder with a sub-folder for each class, not one image");
  }
  const auto whole = [=] { return Part{.path = path, .format = format}; };
  if (format != Format::kFolder) return {whole};

  std::map<std::string, std::string> entries;  // By their name in lower case.
  for (const auto& entry : data::VisibleEntries(path)) {
    const std::string name = absl::AsciiStrToLower(entry.path().filename().string());
    if (absl::StrContains(name, "-ubyte")) return PartsOf(ReadMnist(path), path);
    entries[name] = entry.path();
  }
  const auto arrays = [&](const std::string& x, const std::string& y) -> std::function<Part()> {
    if (!entries.contains(x)) return nullptr;
    if (!entries.contains(y)) io::FailInFile(path, absl::StrCat("it holds ", x, " but not ", y));
    return [x = entries[x], y = entries[y]] { return Part{Arrays{{ReadNpy(x), ReadNpy(y)}, x, y}}; };
  };
  const auto find = [&](std::initializer_list<std::string> names) -> std::function<Part()> {
    for (const std::string& name : names) {
      if (auto part = arrays("x_" + name + ".npy", "y_" + name + ".npy")) return part;
      if (auto part = arrays(name + "_x.npy", name + "_y.npy")) return part;
      // A folder of pictures of trains is a class.
      if (entries.contains(name) && FormatOf(entries[name]) == Format::kFolder &&
          data::HasImageClasses(entries[name])) {
        return [folder = entries[name]] { return Part{.path = folder}; };
      }
    }
    return nullptr;
  };
  Division parts = {find({"train", "training"})};
  if (!parts.train) parts.train = arrays("x.npy", "y.npy");
  if (!parts.train) return {whole};
  parts.validation = find({"val", "valid", "validation"});
  parts.test = find({"test", "testing"});
  return parts;
}

Tensor ReadMatrix(const std::string& path) {
  Tensor matrix = ReadNpy(path);
  if (matrix.rank() == 1 || matrix.rank() == 2) return matrix;
  io::FailInFile(path, absl::StrCat("it holds ", ToString(matrix.dtype(), matrix.shape()),
                                    ", not a table; name a folder with the inputs in x.npy and the targets in y.npy"));
}

Table ReadTable(const Part& part, const CsvOptions& options, Table::Marks usual = {}) {
  if (part.format == Format::kNpy) return {{ReadMatrix(part.path)}, part.path};
  return Table(Csv::Read(part.path, options), options.decimal, usual);
}

Table ReadTableFor(const Part& part, const Schema& schema, CsvOptions options = {}) {
  const Schema::Fields& fields = schema.fields();
  for (const Schema::Column& column : fields.columns) {
    options.known_names.push_back(column.name);
    std::ranges::copy(column.categories, std::back_inserter(options.known_values));
  }
  return ReadTable(part, options, {fields.delimiter, fields.decimal});
}

// For a model that knows no columns, and so takes all of them in order.
Tensor NumbersOf(Table table) {
  for (int column = 0; column < table.columns(); ++column) {
    table.RequireNumbers(column);
    for (int64_t row = 0; table.HasGaps(column) && row < table.rows(); ++row) {
      if (std::isnan(table.number(row, column))) table.FailAt(row, column, "the number is missing");
    }
  }
  return data::Adopt(table.TakeNumbers(), {table.rows(), table.columns()}, kFloat64);
}

Dataset Study(Part part, const DatasetOptions& options) {
  if (part.arrays) return data::ArrayDataset(std::move(*part.arrays), options);
  if (part.format == Format::kFolder) return data::ImageDataset(part.path, options);
  CsvOptions csv = options.csv;
  if (!options.target.empty()) csv.known_names.push_back(options.target);
  return data::TableDataset(ReadTable(part, csv), options);
}

Dataset Encode(Part part, const Schema& schema, const DatasetOptions& options) {
  if (schema.outputs() == 0) Fail("there can be no examples for a model whose data has neither classes nor a target");
  if (part.arrays) return data::ArrayExamples(std::move(*part.arrays), schema);
  if (part.format == Format::kFolder) return data::ImageExamples(part.path, schema, options.cache_bytes);
  Table table = ReadTableFor(part, schema, options.csv);
  if (schema.kind() == Schema::Kind::kTable) return data::TableExamples(std::move(table), schema);
  const int64_t inputs = ElementCount(schema.shape());
  const Tensor numbers = NumbersOf(std::move(table));
  const Examples examples = {numbers.Slice(1, 0, inputs), numbers.Slice(1, inputs, numbers.size(1))};
  return data::ArrayExamples({examples, part.path, part.path}, schema);
}

Part TestPart(const Division& parts) {
  return parts.test ? parts.test() : parts.validation ? parts.validation() : parts.train();
}

void Check(const DatasetOptions& options) {
  const auto require = [](bool condition, std::string_view cause) {
    if (!condition) Fail(absl::StrCat("data: ", cause));
  };
  require(options.held_out >= 0 && options.held_out < 1, "held_out must be at least 0 and below 1");
  require(
      options.window >= 0 && options.window <= kMaxCsvCells && options.horizon >= 1 && options.horizon <= kMaxCsvCells,
      "the window and the horizon must be positive, and no longer than a table can be");
  require(std::min(options.height, options.width) >= 0 && (options.height > 0) == (options.width > 0) &&
              std::max(options.height, options.width) <= kMaxImageSide,
          absl::StrCat("an image's height and width must both be from 1 to ", kMaxImageSide));
  require(options.channels == 0 || options.channels == 1 || options.channels == 3, "images have 1 or 3 channels");
  require(options.center_crop > 0 && options.center_crop <= 1, "center_crop must be above 0 and at most 1");
  require(options.csv.decimal == 0 || options.csv.decimal == '.' || options.csv.decimal == ',',
          "a decimal mark is . or ,");
}

Dataset Assemble(const Division& parts, const std::string& source, const DatasetOptions& options) {
  Check(options);
  const bool has_test = !options.test.empty() || parts.validation || parts.test;
  DatasetOptions own = options;
  if (has_test) own.held_out = 0;
  Dataset dataset = Study(parts.train(), own);
  const Schema& schema = dataset.schema;
  data::Fingerprint fingerprint;
  dataset.is_held_out = own.held_out > 0 || (options.test.empty() && parts.validation);
  if (has_test) {
    Part part = !options.test.empty() ? TestPart(FindParts(options.test))
                : parts.validation    ? parts.validation()
                                      : parts.test();
    Dataset tested = Encode(std::move(part), schema, options);
    dataset.test = std::move(tested.test);
    for (const std::string& note : tested.notes) dataset.notes.push_back("In the test part: " + note);
    fingerprint.Add(tested.fingerprint);
  }
  if (options.simple && options.simple->shape() != schema.prepared_shape()) {
    io::FailInFile(source, absl::StrCat("its inputs have the shape ", ToString(schema.prepared_shape()),
                                        ", but the configuration says ", ToString(options.simple->shape())));
  }
  if (AugmentOptions augment = options.augment; augment != AugmentOptions()) {
    if (schema.kind() != Schema::Kind::kImages || schema.dtype() != kUInt8) {
      io::FailInFile(source, "only images of 8 bits can be augmented");
    }
    augment.height = schema.shape()[1];
    augment.width = schema.shape()[2];
    dataset.train = Augment(dataset.train, "x", augment);
    fingerprint.Add(Json(Json::Array{augment.min_area, augment.aspect, augment.shift, augment.flip, augment.brightness,
                                     augment.contrast, augment.saturation, augment.lighting})
                        .Dump());
  }
  const std::string description = data::InFile(source, [&] { return schema.ToJson().Dump(); });
  dataset.fingerprint = fingerprint.Add(dataset.fingerprint).Add(description).ToString();
  return dataset;
}

}  // namespace

Dataset ReadDataset(const std::string& path, const DatasetOptions& options, Location where) {
  const CallSite site(where);
  const OnDevice on_cpu(Device::Cpu());
  return Assemble(FindParts(path), path, options);
}

Dataset SampleDataset(const DatasetOptions& options, Location where) {
  const CallSite site(where);
  const OnDevice on_cpu(Device::Cpu());
  const std::string source = "the Fashion-MNIST sample";
  const std::vector<std::string> classes = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                            "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
  return Assemble(PartsOf(FashionMnistSample(), source, classes), source, options);
}

Dataset ReadExamples(const std::string& path, const Schema& schema, Location where) {
  const CallSite site(where);
  const OnDevice on_cpu(Device::Cpu());
  return Encode(TestPart(FindParts(path)), schema, {});
}

InputData ReadInputs(const std::string& path, const Schema& schema, Location where) {
  const CallSite site(where);
  const OnDevice on_cpu(Device::Cpu());
  const Format format = FormatOf(path);
  if (format == Format::kFolder || format == Format::kImage) return data::ImageInputs(path, schema);
  if (format != Format::kCsv)
    return data::ArrayInputs(format == Format::kNpy ? ReadNpy(path) : ReadIdx(path), path, schema);
  Table table = ReadTableFor({.path = path, .format = format}, schema);
  if (schema.kind() == Schema::Kind::kTable) return data::TableInputs(std::move(table), schema);
  std::vector<std::string> notes = table.notes();
  return {.x = data::ArrayInputs(NumbersOf(std::move(table)), path, schema).x, .notes = std::move(notes)};
}

}  // namespace nnc
