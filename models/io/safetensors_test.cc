#include "models/io/safetensors.h"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "gmock/gmock.h"
#include "nnc/dynamic/basic_ops.h"
#include "tests/support/compare.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using testing::HasSubstr;

class Safetensors : public testing::Test {
 protected:
  Safetensors() { std::filesystem::create_directories(folder_); }
  ~Safetensors() override { std::filesystem::remove_all(folder_); }

  std::string Contents() const {
    std::ifstream file(path_, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::string ErrorOfLoading(const std::string& contents) const {
    std::ofstream(path_, std::ios::binary) << contents;
    return ErrorOf([&] { Load(path_); });
  }

  static std::string File(const std::string& header, const std::string& data) {
    const uint64_t size = header.size();
    return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + data;
  }

  const std::string folder_ = testing::TempDir() + "/safetensors";
  const std::string path_ = folder_ + "/w.safetensors";
};

TEST_F(Safetensors, KeepsEveryDTypeAndLayout) {
  TensorMap tensors = {{"empty", Zeros({0, 3})}, {"é \"quoted\"\n", Ones({}).Expand({2, 2})}};
  for (const DType dtype : kAllDTypes) {
    tensors[std::string(Name(dtype))] = FromValues({0, 1, 2, 3, 4, 5}, {2, 3}, {dtype}).Narrow(1, 1, 2).Transpose();
  }
  Save(tensors, path_, {{"note", "hello"}});
  const TensorMap loaded = Load(path_);
  EXPECT_EQ(loaded.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(Agree(loaded.at(name), tensor, 0)) << name;
  EXPECT_EQ(LoadMetadata(path_), (Metadata{{"note", "hello"}}));
}

TEST_F(Safetensors, WritesAlignedLittleEndianData) {
  Save({{"a", FromValues({7}, {1}, {kUInt8})}, {"b", FromValues({258}, {}, {kInt32})}}, path_);
  EXPECT_EQ(Contents(), File(R"({"a":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},)"
                             R"("b":{"data_offsets":[0,4],"dtype":"I32","shape":[]}}       )",
                             {2, 1, 0, 0, 7}));
}

TEST_F(Safetensors, F20_RankZeroSurvives) {
  Save({{"s", FromValues({5}, {})}}, path_);
  const Tensor s = Load(path_).at("s");
  EXPECT_EQ(s.rank(), 0);
  EXPECT_TRUE(Exactly(s, {5}));
}

TEST_F(Safetensors, F34_CutOffOrLongerFileIsRefused) {
  Save({{"w", FromValues({1, 2, 3})}}, path_);
  const std::string whole = Contents();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(ErrorOfLoading(whole.substr(0, size)), HasSubstr(path_ + ": the file is cut off")) << size;
  }
  EXPECT_THAT(ErrorOfLoading(whole + '\0'), HasSubstr(path_ + ": the file is too long"));
}

TEST_F(Safetensors, F34_FailedSaveKeepsTheOldFile) {
  Save({{"w", FromValues({1, 2, 3})}}, path_);
  // One fails while it is written, and the other when it is flushed.
  for (const Tensor& large : {Ones({100000}), Ones({300})}) {
    rlimit usual = {};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small = {1000, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const std::string error = ErrorOf([&] { Save({{"w", large}}, path_); });
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);

    EXPECT_THAT(error, HasSubstr(path_ + ": cannot write"));
    EXPECT_TRUE(Exactly(Load(path_).at("w"), {1, 2, 3}));
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
  }
}

TEST_F(Safetensors, RefusesBadHeaders) {
  const auto entry = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const std::string good = entry("U8", "[2]", "[0,2]");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "not a safetensors header"},
      {"{\"a\":", "not a safetensors header"},
      {R"({"a":{"dtype":"U8"}})", "data_offsets"},
      {R"({"__metadata__":{"n":1}})", "not a safetensors header"},
      {std::string(100000, '['), "nested too deeply"},
      {"{\"a\":" + good + ",\"a\":" + good + "}", "\"a\" twice"},
      {"{\"a\":" + good + ",\"b\":" + good + "}", "overlaps"},
      {"{\"a\":" + entry("U8", "[1]", "[1,2]") + "}", "gap"},
      {"{\"a\":" + entry("U8", "[3]", "[0,2]") + "}", "u8[3] but has 2 bytes"},
      {"{\"a\":" + entry("I16", "[1]", "[0,2]") + "}", "I16"},
      {"{\"a\":" + entry("BOOL", "[2]", "[0,2]") + "}", "neither 0 nor 1"},
      {"{\"a\":" + entry("U8", "[-2]", "[0,2]") + "}", "-2 is not a size"},
      {"{\"a\":" + entry("U8", "[2.5]", "[0,2]") + "}", "2.5 is not a size"},
      {"{\"a\":" + entry("U8", "[4294967296,4294967296]", "[0,0]") + "}", "4294967296"},
      {"{\"a\":" + entry("U8", "[1099511627776]", "[0,1099511627776]") + "}", "cut off"},
      {"{\"a\":" + entry("U8", "[1,1,1,1,1,1,1,1,2]", "[0,2]") + "}", "the limit is 8"},
  };
  for (const auto& [header, message] : cases) {
    EXPECT_THAT(ErrorOfLoading(File(header, "xy")), testing::AllOf(HasSubstr(path_), HasSubstr(message)));
  }
  EXPECT_THAT(ErrorOfLoading("PK\3\4 a zip archive"), HasSubstr("not a safetensors file"));
}

TEST_F(Safetensors, RefusesBadPathsAndNames) {
  EXPECT_THAT(ErrorOf([&] { Load(path_); }), HasSubstr("No such file"));
  EXPECT_THAT(ErrorOf([&] { Load(folder_); }), HasSubstr("not a regular file"));
  EXPECT_THAT(ErrorOf([&] { Save({}, folder_); }), HasSubstr("not a regular file"));
  EXPECT_THAT(ErrorOf([&] { Save({}, folder_ + "/absent/w"); }), HasSubstr("cannot write"));
  EXPECT_THAT(ErrorOf([&] { Save({{"__metadata__", Ones({})}}, path_); }), HasSubstr("reserved"));
  EXPECT_THAT(ErrorOf([&] { Save({{"\xff", Ones({})}}, path_); }), HasSubstr("UTF-8"));
  EXPECT_THAT(ErrorOf([&] { Save({{"w", Tensor()}}, path_); }), HasSubstr("w is an undefined tensor"));
}

}  // namespace
}  // namespace nnc
