#include "models/io/safetensors.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "gmock/gmock.h"
#include "models/io/crc32c.h"
#include "models/io/file.h"
#include "nnc/dynamic/basic_ops.h"
#include "tests/support/compare.h"
#include "tests/support/fuzz.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;
using test::Agree;
using test::ErrorOf;
using test::Exactly;
using testing::HasSubstr;

class Safetensors : public testing::Test {
 protected:
  Safetensors() { fs::create_directories(folder_); }
  ~Safetensors() override { fs::remove_all(folder_); }

  std::string Contents() const { return io::ReadFile(path_, 100 << 20); }
  int64_t FileCount() const { return std::distance(fs::directory_iterator(folder_), {}); }

  std::string ErrorOfLoading(const std::string& contents) const {
    fs::remove(path_);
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

TensorMap OfEveryDType() {
  TensorMap tensors = {{"empty", Zeros({0, 3})}, {"scalar", Ones({})}, {"é \"quoted\"\n", Ones({}).Expand({2, 2})}};
  for (const DType dtype : kAllDTypes) {
    tensors[std::string(Name(dtype))] = FromValues({0, 1, 2, 3, 4, 5}, {2, 3}, {dtype}).Narrow(1, 1, 2).Transpose();
  }
  return tensors;
}

void ExpectAmong(const TensorMap& loaded, const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(Agree(loaded.at(name), tensor, 0)) << name;
}

TEST_F(Safetensors, KeepsEveryDTypeAndLayout) {
  Save(OfEveryDType(), path_, {{"note", "hello"}});
  const TensorFile file = LoadWithMetadata(path_);
  EXPECT_EQ(file.tensors.size(), OfEveryDType().size());
  ExpectAmong(file.tensors, OfEveryDType());
  EXPECT_EQ(file.metadata, (Metadata{{"note", "hello"}}));
  EXPECT_EQ(LoadMetadata(path_), file.metadata);
}

TEST_F(Safetensors, PythonReadsOursAndWeReadItsFiles) {
  if (std::getenv("NNC_SAFETENSORS_PYTHON") == nullptr) {
    GTEST_SKIP() << "set NNC_SAFETENSORS_PYTHON=$(tools/environment safetensors)/bin/python";
  }
  Save(OfEveryDType(), folder_ + "/from_nnc", {{"note", "héllo"}});
  // NOLINTNEXTLINE(bugprone-command-processor)
  ASSERT_EQ(std::system((R"("$NNC_SAFETENSORS_PYTHON" models/io/python_round_trip.py ')" + folder_ + "'").c_str()), 0);
  EXPECT_TRUE(InspectFile(folder_ + "/rewritten").has_checksum);
  EXPECT_FALSE(InspectFile(folder_ + "/from_python").has_checksum);

  const TensorMap loaded = Load(folder_ + "/from_python");
  ExpectAmong(loaded, OfEveryDType());
  ExpectAmong(loaded, {{"int8", FromValues({-128, 127}, {2}, {kInt32})},
                       {"int16", FromValues({-32768, 32767}, {2}, {kInt32})},
                       {"uint16", FromValues({0, 65535}, {2}, {kInt32})},
                       {"uint32", FromValues({0, UINT32_MAX}, {2}, {kInt64})},
                       {"uint64", FromValues({0, INT64_MAX}, {2}, {kInt64})}});
  for (const std::string name : {"float8_e4m3fn", "float8_e5m2"}) {
    EXPECT_TRUE(Agree(loaded.at(name), loaded.at(name + " widened"), 0, /*nan_is_wanted=*/true)) << name;
  }
}

TEST_F(Safetensors, WritesAlignedLittleEndianData) {
  Save({{"a", FromValues({7}, {1}, {kUInt8})}, {"b", FromValues({258}, {}, {kInt32})}}, path_);
  EXPECT_EQ(Contents(), File(R"({"__metadata__": {"nnc.crc32c": "11c76996 126598f3"}, )"
                             R"("a": {"dtype": "U8", "shape": [1], "data_offsets": [4, 5]}, )"
                             R"("b": {"dtype": "I32", "shape": [], "data_offsets": [0, 4]}}   )",
                             {2, 1, 0, 0, 7}));
}

TEST(Crc32c, AgreesWithAbseilAtEveryLength) {
  std::string text;
  for (int size = 0; size < 200; text += static_cast<char>(++size * 37)) {
    const absl::crc32c_t start{12345};
    EXPECT_EQ(static_cast<uint32_t>(io::ExtendCrc(start, std::as_bytes(std::span(text)))),
              static_cast<uint32_t>(absl::ExtendCrc32c(start, text)));
  }
}

TEST_F(Safetensors, NoFlippedBitChangesWhatIsLoaded) {
  const TensorMap tensors = {{"a", FromValues({1, 2}, {1, 2})}, {"b", FromValues({3, 4}, {2}, {kInt32})}};
  Save(tensors, path_, {{"step", "12"}});
  const std::string whole = Contents();
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    // A flip in the checksum's own key leaves a whole file without one.
    if (damaged.find("nnc.crc32c") == std::string::npos) continue;
    EXPECT_THAT(ErrorOfLoading(damaged), HasSubstr(path_)) << bit;
  }
}

TEST_F(Safetensors, ThreadsReadAndVerifyALargeFile) {
  std::vector<int32_t> values(3'000'001);
  std::iota(values.begin(), values.end(), 0);
  Save({{"large", FromData(values, {std::ssize(values)})}, {"small", Ones({3})}}, path_);
  EXPECT_TRUE(Load(path_).at("large").ToVector<int32_t>() == values);
  EXPECT_EQ(InspectFile(path_).entries[0].bytes, 12'000'004);
  std::string damaged = Contents();
  ++damaged[9'000'000];
  EXPECT_THAT(ErrorOfLoading(damaged), HasSubstr("its data does not match its checksum"));
  EXPECT_THAT(ErrorOf([&] { InspectFile(path_); }), HasSubstr("damaged"));
}

TEST_F(Safetensors, ReadsOrRefusesEveryMutant) {
  // Without a checksum, as Python writes them.
  const std::string header = R"({"__metadata__":{"k":"v"},"a":{"dtype":"I16","shape":[2,1],"data_offsets":[0,4]},)"
                             R"("b":{"dtype":"BOOL","shape":[0,3],"data_offsets":[4,4]},)"
                             R"("c":{"dtype":"F32","shape":[],"data_offsets":[4,8]}})";
  const auto load = [](const std::string& path) { Load(path); };
  EXPECT_GT(test::FuzzFile(File(header, "12345678"), path_, load).refused, 0);
  const auto load_with_header = [&](const std::string& mutant) {
    fs::remove(path_);
    std::ofstream(path_, std::ios::binary) << File(mutant, "12345678");
    Load(path_);
  };
  EXPECT_GT(test::Fuzz(header, load_with_header).read, 0);
}

TEST_F(Safetensors, KilledSavesKeepTheOldFileAndDoNotPileUp) {
  Save({{"w", FromValues({1, 2, 3})}}, path_);
  for (int i = 0; i < 3; ++i) {
    if (fork() == 0) {
      io::AtomicFile file(path_);
      file.Write(std::vector<std::byte>(100000));
      raise(SIGKILL);
    }
    wait(nullptr);
    EXPECT_TRUE(Exactly(Load(path_).at("w"), {1, 2, 3}));
    EXPECT_EQ(FileCount(), 2);
  }
  Save({{"w", FromValues({4})}}, path_);
  EXPECT_TRUE(Exactly(Load(path_).at("w"), {4}));
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(Safetensors, WritersOfOnePathTakeTurns) {
  const auto save_and_load = [&](int size) {
    for (int i = 0; i < 10; ++i) {
      Save({{"w", FromData(std::vector<float>(size), {size})}}, path_);
      EXPECT_EQ(Load(path_).size(), 1);
    }
  };
  std::thread other(save_and_load, 100000);
  save_and_load(3);
  other.join();
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(Safetensors, FollowsLinksAndRespectsPermissions) {
  const std::string link = folder_ + "/latest";
  fs::create_symlink("w.safetensors", link);
  Save({{"w", FromValues({1})}}, link);
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  Save({{"w", FromValues({2})}}, link);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  fs::permissions(path_, fs::perms::owner_read);
  EXPECT_THAT(ErrorOf([&] { Save({}, link); }), HasSubstr("read-only"));
  EXPECT_TRUE(Exactly(Load(path_).at("w"), {2}));
  fs::create_symlink("loop", folder_ + "/loop");
  EXPECT_THAT(ErrorOf([&] { Save({}, folder_ + "/loop"); }), HasSubstr("symbolic links"));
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
    EXPECT_EQ(FileCount(), 1);
  }
}

TEST_F(Safetensors, RefusesBadHeaders) {
  const auto entry = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const std::string good = entry("U8", "[2]", "[0,2]");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "bad safetensors header"},
      {"{\"a\":", "bad safetensors header"},
      {R"({"a":{"dtype":"U8"}})", "data_offsets"},
      {R"({"__metadata__":{"n":1}})", "bad safetensors header"},
      {std::string(100000, '['), "nested more than 64 deep"},
      {std::string(4'000'001, ','), "more than 4 million items"},
      {"{\"a\":" + good + ",\"a\":" + good + "}", "\"a\" is given twice"},
      {"{\"a\":" + good + ",\"b\":" + good + "}", "overlaps"},
      {"{\"a\":" + entry("U8", "[1]", "[1,2]") + "}", "gap"},
      {"{\"a\":" + entry("U8", "[3]", "[0,2]") + "}", "U8[3] takes 3 bytes, not 2"},
      {"{\"a\":" + entry("C64", "[1]", "[0,2]") + "}", "C64"},
      {"{\"a\":" + entry("BOOL", "[2]", "[0,2]") + "}", "neither 0 nor 1"},
      {"{\"a\":" + entry("U8", "[-2]", "[0,2]") + "}", "at least 0, not -2"},
      {"{\"a\":" + entry("U8", "[2.5]", "[0,2]") + "}", "a whole number, not 2.5"},
      {"{\"a\":" + entry("U8", "[4294967296,4294967296]", "[0,0]") + "}", "4294967296"},
      {"{\"a\":" + entry("U8", "[1099511627776]", "[0,1099511627776]") + "}", "cut off"},
      {"{\"a\":" + entry("U8", "[1,1,1,1,1,1,1,1,2]", "[0,2]") + "}", "the limit is 8"},
  };
  for (const auto& [header, message] : cases) {
    EXPECT_THAT(ErrorOfLoading(File(header, "xy")), testing::AllOf(HasSubstr(path_), HasSubstr(message)));
  }
  EXPECT_THAT(ErrorOfLoading(File("{\"a\":" + entry("U64", "[]", "[0,8]") + "}", std::string(8, '\xff'))),
              HasSubstr("does not fit in i64"));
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
