// Runs the real nnc program on models that C++ has saved.

#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "gmock/gmock.h"
#include "models/io/file.h"
#include "nnc/nnc.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "tools/bench/subprocess.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;
using test::Agree;
using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kP01 = "tests/deploy/p01.json";

// What it printed. Throws unless it exits with 0.
std::string Nnc(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "tools/nnc");
  return bench::OutputOf(arguments);
}

void ExpectRefusal(const std::vector<std::string>& arguments, const std::string& message) {
  EXPECT_THAT([&] { Nnc(arguments); },
              testing::ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("exited with 2"), HasSubstr(message))));
}

// An empty folder for each test.
class Folder {
 public:
  Folder() { fs::create_directories(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { fs::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ / name; }
  int64_t FileCount() const { return std::distance(fs::directory_iterator(path_), {}); }
  std::string Write(const std::string& name, const std::string& text) const {
    std::ofstream(path_ / name) << text;
    return path_ / name;
  }

 private:
  fs::path path_ = testing::TempDir() + "/merge_test";
};

using Packaging = test::EveryMode;
NNC_IN_EVERY_MODE(Packaging);

TEST_P(Packaging, P01_MergedModelReproducesTheModel) {
  const Folder folder;
  const Tensor x = Rand({2, 3});
  const Config config = Config::Read(kP01, {{"with_cost", "false"}});
  const Module a = config.MakeModel();
  const Module b = config.MakeModel();
  const TensorList from_a = Run([&] { return a.Call({x}); });
  const TensorList from_b = Run([&] { return b.Call({x}); });
  // With its default arguments, so that merge's own must take effect.
  SaveModelFolder(folder / "saved", Config::Read(kP01), a.State());

  Nnc({"merge", folder / "saved", "--arg", "with_cost=false", "-o", folder / "merged"});
  fs::remove_all(folder / "saved");
  EXPECT_EQ(folder.FileCount(), 1);
  const ExportedModel c = ExportedModel::Load(folder / "merged");
  EXPECT_EQ(c.config()->data()["kind"].AsString(), "simple");
  EXPECT_EQ(c.config()->data()["features"].AsInt(), 3);
  EXPECT_EQ(c.schema()->kind(), Schema::Kind::kSimple);
  EXPECT_EQ(c.schema()->shape(), Dims{3});

  const NamedTensors want = a.NamedParameters();
  const NamedTensors got = c.NamedParameters();
  ASSERT_EQ(want.size(), 16);
  ASSERT_EQ(got.size(), 16);
  int64_t values = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_EQ(got[i].first, want[i].first);
    EXPECT_EQ(got[i].second.device(), want[i].second.device());
    EXPECT_TRUE(Agree(got[i].second, want[i].second, 0));
    values += got[i].second.count();
  }
  EXPECT_EQ(values, 230);

  const TensorList from_c = Predictor(c).Call({x});
  for (const TensorList& outputs : {from_a, from_b, from_c}) {
    ASSERT_EQ(outputs.size(), 1);
    EXPECT_EQ(outputs[0].shape(), (Dims{2, 3}));
  }
  EXPECT_TRUE(Agree(from_c[0], from_a[0], 0));
  EXPECT_TRUE(All(Abs(from_b[0] - from_a[0]) > 0).Item<bool>());
}

TEST(Merge, KeepsTheCostWhenAskedAndSparesItsFolder) {
  const Folder folder;
  const Config config = Config::Read(kP01);
  const Module model = config.MakeModel();
  const std::vector<Tensor> inputs = {Rand({5, 3}), RandInt(0, 3, {5})};
  const Tensor cost = model.Call(inputs)[1];
  const std::string run = folder / "run";
  SaveModelFolder(run, config, model.State());
  folder.Write("run/checkpoint", "precious");
  fs::create_symlink(run + "/model.safetensors", folder / "link");
  for (const char* name : {"run/model.safetensors", "run/../run/config.json", "run/checkpoint", "link"}) {
    ExpectRefusal({"merge", run, "-o", folder / name}, "one of the folder's own files");
  }
  ExpectRefusal({"merge", run, "-o", run}, "not a regular file");
  ExpectRefusal({"merge", run, "-o", folder / "m", "--arg", "with_cots=false"}, "with_cost");
  ExpectRefusal({"merge", folder / "absent", "-o", folder / "m"}, "expected a folder");
  ExpectRefusal({"predict", run + "/model.safetensors", "x.csv"}, "nnc merge");

  for (int i = 0; i < 2; ++i) Nnc({"merge", run, "-o", run + "/merged"});
  EXPECT_TRUE(Agree(Predictor(run + "/merged").Call(inputs)[1], cost));
  ExpectRefusal({"predict", run + "/merged", "x.csv"}, "takes 2 inputs");
}

// A linear layer whose outputs are its first normalised inputs.
std::string MergeTableModel(const Folder& folder, Schema::Fields fields) {
  fields.kind = Schema::Kind::kTable;
  fields.shape = {2};
  fields.dtype = kFloat64;
  fields.columns = {{"purr", {10, 2}}, {"bark", {0, 4}}};
  const Schema schema(fields);
  const Config config = Config::Parse(
      R"({"args": {"outputs": 7}, "model": {"layers": [{"type": "linear", "outputs": "$outputs", "bias": false}]}})",
      "net.json", {{"outputs", std::to_string(schema.outputs())}});
  SaveModelFolder(folder / "run", config,
                  {{"0.weight", FromValues({1, 0, 0, 1}, {2, 2}).Narrow(0, 0, schema.outputs())}}, schema);
  Nnc({"merge", folder / "run", "-o", folder / "model"});
  return folder / "model";
}

TEST(Commands, ClassifyRawRows) {
  const Folder folder;
  const std::string model = MergeTableModel(folder, {.targets = {{"pet"}}, .classes = {"cat", "big \"dog\""}});
  const std::string rows = folder.Write("rows.csv", "bark,pet,purr\n1,cat,14\n8,\"big \"\"dog\"\"\",9\n4,cat,10\n");
  EXPECT_THAT(Nnc({"predict", model, rows, "--batch-size", "2", "--threads", "1"}),
              testing::EndsWith("cat\t2\t0.25\nbig \"dog\"\t-0.5\t2\nbig \"dog\"\t0\t1"));
  EXPECT_THAT(Nnc({"predict", model, rows, "--json"}),
              testing::EndsWith(R"({"class": "big \"dog\"", "label": 1, "output": [0, 1]})"));

  const Json scores = Json::Parse(Nnc({"eval", model, "--data", rows, "--batch-size", "2", "--json"}), "eval");
  EXPECT_EQ(scores["examples"].AsInt(), 3);
  EXPECT_DOUBLE_EQ(scores["test_accuracy"].AsDouble(), 2.0 / 3);
  EXPECT_NEAR(scores["loss"].AsDouble(), (0.160224 + 0.078890 + 1.313262) / 3, 1e-5);

  EXPECT_THAT(Nnc({"info", model}), AllOf(HasSubstr("verified"), HasSubstr("purr, bark"), HasSubstr("f32[batch, 2]"),
                                          HasSubstr("outputs=2"), HasSubstr("0.weight  F32[2, 2]")));
  EXPECT_EQ(Json::Parse(Nnc({"info", model, "--json"}), "info")["model"]["parameters"].AsInt(), 4);
  EXPECT_THAT(Nnc({"info", folder / "run"}), HasSubstr("without a graph"));

  std::string bytes = io::ReadFile(model, 1 << 20);
  ++bytes.back();
  folder.Write("model", bytes);
  ExpectRefusal({"info", model}, "damaged");
  ExpectRefusal({"predict", model, rows}, "damaged");
}

TEST(Commands, EscapeControlCharacters) {
  const Folder folder;
  const std::string model = MergeTableModel(folder, {.targets = {{"pet"}}, .classes = {"é\u009b2J\x7f", "dog"}});
  const std::string rows = folder.Write("rows.csv", "bark,purr\n1,14\n");
  const auto is_escaped = HasSubstr("\"é\\u009b2J\\u007f\"");
  EXPECT_THAT(Nnc({"predict", model, rows}), is_escaped);
  EXPECT_THAT(Nnc({"predict", model, rows, "--json"}), is_escaped);
  EXPECT_THAT(Nnc({"info", model}), is_escaped);
  EXPECT_THAT(Nnc({"info", model, "--json"}), testing::Not(HasSubstr("\u009b")));
  ExpectRefusal({"predict", model, folder.Write("\x1b[2J.csv", "")}, "\\u001b[2J.csv");
}

TEST(Commands, PredictNumbersInTheirOwnUnits) {
  const Folder folder;
  const std::string model = MergeTableModel(folder, {.targets = {{"price", {1000, 100}}}});
  const std::string rows = folder.Write("rows.csv", "purr,bark,price\n14,0,1230\n9,1,910\n");
  EXPECT_THAT(Nnc({"predict", model, rows}), testing::EndsWith("1200\n950"));
  const Json scores = Json::Parse(Nnc({"eval", model, "--data", rows, "--json"}), "eval");
  EXPECT_NEAR(scores["test_rmse"].AsDouble(), 35.35534, 1e-4);
  EXPECT_NEAR(scores["test_mae"].AsDouble(), 35, 1e-4);
  EXPECT_NEAR(scores["loss"].AsDouble(), 0.125, 1e-6);
}

TEST(Commands, RunAModelThatWasWrittenInCpp) {
  const Folder folder;
  Export([](const Tensor& x) { return std::vector{Log(x), ArgMax(x, 1)}; }, {Zeros({1, 2})}, folder / "model");
  const std::string rows = folder.Write("rows.csv", "0,1\n");
  EXPECT_THAT(Nnc({"predict", folder / "model", rows, "--json"}),
              testing::EndsWith(R"({"output": [null, 0], "output_1": [1]})"));
  ExpectRefusal({"eval", folder / "model", "--data", rows}, "does not say what its outputs mean");
}

}  // namespace
}  // namespace nnc
