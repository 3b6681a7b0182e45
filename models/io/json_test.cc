#include "models/io/json.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/core/error.h"

namespace nnc {
namespace {

using testing::HasSubstr;

template <typename Read>
std::string Complaint(std::string_view text, Read read) {
  try {
    read(Json::Parse(text, "a.json"));
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string Complaint(std::string_view text) {
  return Complaint(text, [](const Json&) {});
}

TEST(Json, ReadsBackWhatItWrites) {
  const std::string text = R"({"z": [1, -2.5, 0.1, null, true], "a": {"é\n\"": 9007199254740993}, "e": []})";
  EXPECT_EQ(Json::Parse(text, "").Dump(), text);
  EXPECT_EQ(Json(Json::Object{{"n", 3}, {"s", "x"}, {"v", Json::ArrayOf(std::vector{1.5, 2.0})}}).Dump(),
            R"({"n": 3, "s": "x", "v": [1.5, 2.0]})");
  EXPECT_THROW(Json("\xff").Dump(), Error);
}

TEST(Json, TakesFilesAsEditorsSaveThem) {
  const Json root = Json::Parse("\xEF\xBB\xBF{\r\n  // How many.\r\n  \"n\": 1e3\r\n}\r\n", "");
  EXPECT_EQ(root.Get("n", 0), 1000);
  EXPECT_EQ(root.Get("m", 7), 7);
}

TEST(Json, ErrorsNameTheFileAndTheKey) {
  const std::string text = R"({"layers": [{}, {"outpts": 2.5, "type": "rleu"}]})";
  const auto layer = [](const Json& root) -> const Json& { return root["layers"].items()[1]; };
  EXPECT_EQ(Complaint(text, [&](const Json& root) { layer(root).AllowOnly({"type", "outputs"}); }),
            R"(a.json: layers[1]: unknown key "outpts"; did you mean "outputs"?)");
  EXPECT_EQ(Complaint(text, [&](const Json& root) { layer(root)["outpts"].AsInt(); }),
            "a.json: layers[1].outpts: expected a whole number, not 2.5");
  EXPECT_EQ(Complaint(text, [&](const Json& root) { layer(root)["type"].AsChoice({"tanh", "relu"}); }),
            R"(a.json: layers[1].type: "rleu" is unknown; did you mean "relu"?)");
  EXPECT_EQ(Complaint(text, [](const Json& root) { root["model"]; }), R"(a.json: the key "model" is missing)");
  EXPECT_THAT(Complaint(R"({"n": 3000000000})", [](const Json& root) { root.Get("n", 0); }), HasSubstr("at most"));
}

TEST(Json, RefusesBadText) {
  EXPECT_THAT(Complaint("{\n\"a\": 1,\n}"), HasSubstr("a.json: parse error at line 3"));
  EXPECT_EQ(Complaint(R"({"m": {"a": 1, "a": 2}})"), R"(a.json: m: the key "a" is given twice)");
  EXPECT_THAT(Complaint(std::string(1'000'000, '[')), HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(Complaint(std::string("{}\0x", 4)), HasSubstr("zero byte"));
  EXPECT_THAT(Complaint("1e999"), HasSubstr("overflow"));
  EXPECT_LT(Complaint('"' + std::string(1'000'000, 'a')).size(), 300);
}

}  // namespace
}  // namespace nnc
