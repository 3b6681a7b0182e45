// CSV files, the data sets made of them, and their schemas.

#include <fstream>
#include <thread>

#include "gmock/gmock.h"
#include "models/data/dataset.h"
#include "models/data/loader.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/fuzz.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using test::kNan;
using test::Near;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Write(const std::string& text) {
  const std::string path = testing::TempDir() + "/t.csv";
  std::remove(path.c_str());
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

DatasetOptions Options(const std::string& members) {
  return DatasetOptions::FromJson(Json::Parse("{" + members + "}", "c"));
}

// With all rows in `train`.
Dataset ReadAll(const std::string& text, const std::string& members = "") {
  DatasetOptions options = Options(members);
  options.held_out = 0;
  return ReadDataset(Write(text), options);
}

std::string ErrorIn(const std::string& text, const std::string& members = "") {
  return ErrorOf([&] { ReadAll(text, members); });
}

std::string Lines(std::string header, int count, const std::function<std::string(int)>& line) {
  for (int i = 0; i < count; ++i) header += "\n" + line(i);
  return header;
}

std::vector<std::string> InputNames(const Dataset& data) {
  std::vector<std::string> names;
  for (const Schema::Column& column : data.schema.fields().columns) names.push_back(column.name);
  return names;
}

constexpr const char* kClean = "size,town,kind\n1234.5,Köln,a\n-2,Bonn,b\n0.25,Bonn,a\n7,Köln,b\n";

TEST(Csv, AsSpreadsheetsSaveItEqualsACleanFile) {
  const std::string fingerprint = ReadAll(kClean).fingerprint;
  for (const char* text : {
           "\xef\xbb\xbfsize,town,kind\r\n1234.5,Köln,a\r\n-2,Bonn,b\r\n0.25,Bonn,a\r\n7,Köln,b",
           "size,town,kind\r1234.5,Köln,a\r-2,Bonn,b\r0.25,Bonn,a\r7,Köln,b\r",
           "\"size\",\"town\",\"kind\"\n\"1,234.50\",\"Köln\",\"a\"\n\"-2\",Bonn,b\n25%,Bonn,a\n+7,Köln,b\n",
           " size , town , kind \n 1.2345e3 , \"Köln\" , a \n(2),Bonn,b\n.25,Bonn,a\n7.,Köln,b\n",
           "\n,,\nsize,town,kind\n\n1234.5,Köln,a\n,,\n-2,Bonn,b\n  \n0.25,Bonn,a\n7,Köln,b\n\n\n",
           "Houses, 2024\n\nsize,town,kind\n1234.5,Köln,a\n-2,Bonn,b\n0.25,Bonn,a\n7,Köln,b\nSource: us\n",
           "Houses,,\nDate,1/2/24,\nsize,town,kind\n1234.5,Köln,a\n-2,Bonn,b\n0.25,Bonn,a\n7,Köln,b\nTotal,,\n",
           ",size,town,kind,,\n,$1234.5,Köln,a,,\n,-$2,Bonn,b\n,$0.25,Bonn,a,\n,$7,Köln,b,,\n",
           ",size,town,kind\n0,1234.5,Köln,a\n1,-2,Bonn,b\n2,0.25,Bonn,a\n3,7,Köln,b\n",
           "size;town;kind\n1.234,5;Köln;a\n-2;Bonn;b\n0,25;Bonn;a\n7,000;Köln;b\n",
           "sep=|\nsize|town|kind\n1'234.5|Köln|a\n\u22122|Bonn|b\n0.25|Bonn|a\n7.000|Köln|b\n",
           "size\ttown\tkind\n1\u00a0234,5 €\tKöln\ta\n-2\tBonn\tb\n0,25\tBonn\ta\n7\tKöln\tb\n",
       }) {
    const Dataset data = ReadAll(text);
    EXPECT_TRUE(Exactly(data.train.Collect("x"), {1234.5, 1, -2, 0, 0.25, 0, 7, 1})) << text;
    EXPECT_TRUE(Exactly(data.train.Collect("y"), {0, 1, 0, 1})) << text;
    EXPECT_THAT(InputNames(data), ElementsAre("size", "town")) << text;
  }
  EXPECT_EQ(ReadAll(std::string(kClean) + "\n\n").fingerprint, fingerprint);
  EXPECT_NE(ReadAll(std::string(kClean) + "7,Bonn,b").fingerprint, fingerprint);
}

TEST(Csv, KeepsTextAsItIs) {
  const Csv csv = Csv::Parse("a,b\r\n\"x,\"\"y\"\"\r\nz\",1\r\n5\" nail,2\r\n", "t");
  EXPECT_EQ(csv.cell(0, 0), "x,\"y\"\nz");
  EXPECT_EQ(csv.cell(1, 0), "5\" nail");
  EXPECT_EQ(csv.line(1), 4);
  const Frame frame = ReadCsv(Write("a:b\n'x:y':1\nNA:NA\n"), {.delimiter = ':', .quote = '\''});
  EXPECT_EQ(CellText(frame.At(0)["a"]), "x:y");
  EXPECT_EQ(CellText(frame.At(1)["a"]), "NA");
  EXPECT_TRUE(Exactly(frame.Collect("b"), {1, kNan}));
  EXPECT_THAT(ReadAll("x,y\n1,007\n2,7\n3,007\n4,7").schema.classes(), ElementsAre("007", "7"));
}

TEST(Csv, TellsAHeaderFromData) {
  const auto first_name = [](const std::string& text, const CsvOptions& options = {}) {
    const Csv csv = Csv::Parse(text, "t", options);
    return csv.names()[0] + "/" + std::to_string(csv.columns()) + "/" + std::to_string(csv.rows());
  };
  EXPECT_EQ(first_name("5.1,3.5,a\n4.9,3,b\n"), "column 1/3/2");
  EXPECT_EQ(first_name("Title\n5,1;3,5\n4,9;3,0\n"), "column 1/2/2");
  EXPECT_EQ(first_name("p,x\ne,x\np,s\n"), "column 1/2/3");
  EXPECT_EQ(first_name("kind,cap\ne,x\np,s\n"), "kind/2/2");
  EXPECT_EQ(first_name("0,1,2\n5.1,3.5,1\n4.9,3,0\n"), "0/3/2");
  EXPECT_THAT(ErrorIn("0,1,2\n5,3,1\n4,3,0\n"), HasSubstr("line 1: this may be a header or data"));
  EXPECT_EQ(first_name("level\n1,5\n2,25\n"), "level/1/2");
  EXPECT_EQ(first_name("name,2019,2020\na,1.5,2\nb,3,0.5\n"), "name/3/2");
  EXPECT_EQ(first_name("2019,2020,gain\n5,3,1\n4,3,0\n"), "2019/3/2");
  EXPECT_EQ(first_name("# a b\n1e+00 2e+00\n3 4\n", {.skip_lines = 1}), "column 1/2/2");
  EXPECT_EQ(first_name("# a,b\n1,2\n3,4\n"), "a/2/2");
  EXPECT_EQ(first_name("7,8\n1,2\n", {.header = true}), "7/2/1");
  EXPECT_EQ(first_name("tags,n\na;b,1\nc;d,2\n"), "tags/2/2");
}

TEST(Csv, NamesTheLineAndTheCause) {
  EXPECT_THAT(ErrorIn("a,y\n1,2\n1O,3\n4,5\n"), HasSubstr("t.csv: line 3, column \"a\": \"1O\" is not a number"));
  EXPECT_THAT(ErrorIn("a,y\n1,2\n3,inf\n4,5\n"), HasSubstr("line 3, column \"y\": \"inf\" is not a number"));
  EXPECT_THAT(ErrorIn("a,y\n1,2\n-,3\n4,5\n"), HasSubstr("\"-\" is not a number"));
  EXPECT_THAT(ErrorIn("a,b,y\n1,2,3\n1,2\n4,5,6\n"),
              HasSubstr("line 3: it has 2 cells, but the header on line 1 has 3"));
  EXPECT_THAT(ErrorIn("a,y,\n1,2,\n1,5,2\n4,5,\n"), HasSubstr("line 3: it has 3 cells"));
  EXPECT_THAT(ErrorIn("a,y\n1,2\n\"3,4\n5,6\n"), HasSubstr("line 3: a quote opens here"));
  EXPECT_THAT(ErrorIn("a,y\n1,2\n\"3\"4,4\n"), HasSubstr("line 3: text follows"));
  EXPECT_THAT(ErrorIn("a,y\n1,2\nK\xf6ln,3\n"), HasSubstr("line 3: this is not text in UTF-8"));
  EXPECT_THAT(ErrorIn("a,a,y\n1,2,3\n"), HasSubstr("two columns are called \"a\""));
  EXPECT_THAT(ErrorIn("a;y\n1,5;1\n2.5;2\n"), HasSubstr("line 3, column \"a\": \"2.5\" has a decimal point"));
  EXPECT_THAT(ErrorIn("a,y\n$1,1\n€2,2\n"), HasSubstr("line 3, column \"a\": \"€2\" is in another currency"));
  EXPECT_THAT(ErrorIn("a,y\n1e300,1\n-1e300,2\n"), HasSubstr("too large"));
  EXPECT_THAT(ErrorIn("a,y\n"), HasSubstr("no rows below this header"));
  EXPECT_THAT(ErrorIn(""), HasSubstr("no rows"));
  EXPECT_THAT(ErrorIn(std::string(kMaxCsvColumns, ',') + "1"), HasSubstr("too many cells"));
  EXPECT_THAT(ErrorIn(kClean, R"("target": "sise")"), HasSubstr("did you mean \"size\""));
}

TEST(Csv, NeverGuessesBetweenDecimalsAndThousands) {
  const std::string doubtful = "a;y\n1.234;1\n5;2\n";
  EXPECT_THAT(ErrorIn(doubtful), HasSubstr("line 2, column \"a\": \"1.234\" may have decimals or thousands"));
  EXPECT_TRUE(Exactly(ReadAll(doubtful, R"("decimal": ".")").train.Collect("x"), {1.234, 5}));
  const Dataset german = ReadAll("a;y\n1.234;1,5\n5;2\n");
  EXPECT_TRUE(Exactly(german.train.Collect("x"), {1234, 5}));
  EXPECT_TRUE(Exactly(ReadInputs(Write("a;b\n2.500;1\n"), german.schema).x, {2500}));
  EXPECT_TRUE(Exactly(ReadInputs(Write("a,b\n2.500,1\n"), german.schema).x, {2.5}));
  EXPECT_THAT(ErrorOf([&] { ReadInputs(Write("a\n2.500\n"), german.schema); }), HasSubstr("decimals or thousands"));
  EXPECT_TRUE(Exactly(ReadInputs(Write("a\n2,5\n3\n"), german.schema).x, {2.5, 3}));
}

TEST(Csv, TheDecimalMarkTravelsWithItsDelimiter) {
  const auto trained_on = [](const std::string& text, const std::string& members = "") {
    return Schema::FromJson(ReadAll(text, members).schema.ToJson());
  };
  const auto input = [](const Schema& schema, const std::string& text) { return ReadInputs(Write(text), schema).x; };
  const std::string doubtful = "a,b\n\"1,125\",1\n";
  EXPECT_TRUE(Exactly(input(trained_on("a,y\n\"0,5\",1\n2,2\n"), doubtful), {1.125}));
  EXPECT_TRUE(Exactly(input(trained_on("a,y\n0.5,1\n2,2\n"), doubtful), {1125}));
  EXPECT_THAT(ErrorOf([&] { input(trained_on("a;y\n0,5;1\n2;2\n"), doubtful); }), HasSubstr("decimals or thousands"));
  EXPECT_THAT(ErrorOf([&] { input(trained_on("a\ty\n0.5\t1\n2\t2\n"), "a;b\n1,125;1\n"); }), HasSubstr("thousands"));
  const std::string grouped = "a\ty\n987\t1\n1.234\t2\n";
  EXPECT_THAT(ErrorIn(grouped), HasSubstr("line 3, column \"a\": \"1.234\" may have decimals or thousands"));
  EXPECT_TRUE(Exactly(input(trained_on(grouped, R"("decimal": ",")"), grouped), {987, 1234}));
  EXPECT_TRUE(Exactly(ReadAll("a\ty\n9.870\t1\n1.234\t2\n").train.Collect("x"), {9.87, 1.234}));
}

TEST(Csv, FindsTheDelimiterOfAWideTable) {
  std::string header = "Title\n\"y\"";
  std::string row = "1,5";
  for (int i = 0; i < 9000; ++i) {
    header += ";\"gene " + std::to_string(i) + "\"";
    row += ";2,5";
  }
  const Csv csv = Csv::Parse(Lines(header, 3, [&](int) { return row; }), "t");
  EXPECT_EQ(csv.columns(), 9001);
  EXPECT_EQ(csv.rows(), 3);
}

TEST(Csv, NoRowOfInputsVanishesUnnoticed) {
  const Schema single = ReadAll("x,y\n1,1.5\n2,2.5\n").schema;
  EXPECT_TRUE(Exactly(ReadInputs(Write("x\n\"\"\n1\n\"\"\n3\n\"\"\n"), single).x, {kNan, 1, kNan, 3, kNan}));
  for (const char* text : {"x\n1\n\n3\n", "x,z\n1,2\n,\n3,4\n"}) {
    EXPECT_THAT(ReadInputs(Write(text), single).notes,
                ElementsAre(HasSubstr("blank rows within the table, the first on line 3")));
  }
  EXPECT_THAT(ReadInputs(Write("\nx\n1\n3\n\n\n"), single).notes, ElementsAre());

  const Schema words = ReadAll("Shell,x,a\nTotal,s,b\nShell,s,a\nTotal,x,b\n").schema;
  EXPECT_TRUE(Exactly(ReadInputs(Write("Shell,x\nTotal,s\n"), words).x, {0, 1, 1, 0}));
  EXPECT_TRUE(Exactly(ReadInputs(Write("firm,cap\nTotal,s\n"), words).x, {1, 0}));
  const Schema mixed = ReadAll("1,red,a\n2,blue,b\n3,red,a\n").schema;
  EXPECT_TRUE(Exactly(ReadInputs(Write("NA,red\n2,blue\n"), mixed).x, {kNan, 1, 2, 0}));
  EXPECT_TRUE(Exactly(ReadInputs(Write(",red\n2,blue\n"), mixed).x, {kNan, 1, 2, 0}));
  EXPECT_THAT(ErrorOf([&] { ReadInputs(Write("1O,red\n2,blue\n"), mixed); }), HasSubstr("\"1O\" is not a number"));
}

TEST(Csv, PassesOverOrPointsOutWhatIsNotData) {
  const std::string rows = "town;x;y\na;1;1,5\nb;2;2,5\na;3;1\nb;4;3\n";
  EXPECT_EQ(ReadAll(rows + "Summe;10;8").fingerprint, ReadAll(rows).fingerprint);
  EXPECT_EQ(ReadAll("Target;y;\n" + rows, R"("target": "y")").fingerprint, ReadAll(rows).fingerprint);
  EXPECT_THAT(ReadAll(rows + ";10;8").notes, Contains(HasSubstr("Check line 6: it holds the sums")));
  EXPECT_THAT(ReadAll(rows + "a;9;7").notes, testing::Not(Contains(HasSubstr("sums"))));
  EXPECT_THAT(InputNames(ReadAll(",x,y\n0,1,1.5\n1,2,2\n0,3,3\n")), ElementsAre("x"));
  EXPECT_THAT(ReadAll("zip,y\n90210,1.5\n02134,2\n").notes, Contains(HasSubstr("Took \"zip\" as numbers")));
  EXPECT_THAT(ReadAll("x,y\n1,a\n2,a\u00a0\n").notes, Contains(HasSubstr("they count as different")));
  EXPECT_THAT(ErrorIn("x,y\n1,0.5\n2,0.5\n"), HasSubstr("\"y\" is the same in every row"));
}

TEST(Csv, ThreadsChangeNothing) {
  const std::string text = Lines(
      "a;b;y", 70'000, [](int i) { return (i < 69'999 ? "1.000;" : "0,5;") + std::to_string(i) + ";" + "ab"[i % 2]; });
  const int threads = ThreadCount();
  SetThreadCount(1);
  const Dataset serial = ReadAll(text);
  SetThreadCount(3);
  EXPECT_EQ(ReadAll(text).fingerprint, serial.fingerprint);
  SetThreadCount(threads);
  EXPECT_TRUE(Exactly(serial.train.At(1)["x"], {1000, 1}));
}

TEST(Table, TellsClassesFromNumbers) {
  const auto classes = [](const std::function<std::string(int)>& target, const std::string& members = "") {
    return ReadAll(Lines("x,y", 60, [&](int i) { return std::to_string(i) + "," + target(i); }), members)
        .schema.classes();
  };
  const auto few = [](int i) { return i % 3 == 0 ? "10" : i % 3 == 1 ? "2" : "2.0"; };
  const auto many = [](int i) { return std::to_string(i % 21); };
  EXPECT_THAT(classes(few), ElementsAre("2", "10"));
  EXPECT_THAT(classes(few, R"("task": "regress")"), ElementsAre());
  EXPECT_THAT(classes(many), ElementsAre());
  EXPECT_EQ(classes(many, R"("task": "classify")").size(), 21);
  EXPECT_THAT(classes([](int i) { return i % 2 == 0 ? "0.5" : "1"; }), ElementsAre());
  EXPECT_THAT(ErrorOf([&] { classes([](int i) { return "n" + std::to_string(i); }); }), HasSubstr("seldom repeats"));
  EXPECT_THAT(ErrorOf([&] { classes([](int) { return "a"; }); }), HasSubstr("the same in every row"));
}

TEST(Table, LeavesOutIdentifiersAndFreeText) {
  const std::string text = Lines("UserId,name,ticket,step,grade,none,y", 40, [](int i) {
    const std::string n = std::to_string(i);
    return n + ",name " + n + (i % 3 == 0 ? ",T" : ",") + n + "," + n + (i % 9 == 0 ? ",3+" : ",1") + ",," + n;
  });
  const Dataset data = ReadAll(text);
  EXPECT_THAT(InputNames(data), ElementsAre("step", "grade"));
  EXPECT_THAT(data.schema.fields().columns[1].categories, ElementsAre("1", "3+"));
  EXPECT_THAT(data.notes, testing::IsSupersetOf(
                              {HasSubstr("\"UserId\""), HasSubstr("\"name\" and \"ticket\""), HasSubstr("\"none\"")}));
  EXPECT_THAT(InputNames(ReadAll(text, R"("inputs": ["UserId", "y"], "target": "step")")), ElementsAre("UserId", "y"));
  EXPECT_EQ(ReadAll(text, R"("categories": "step", "ignore": "grade")").schema.prepared_shape(), Dims{40});
}

TEST(Table, JudgesTextByItsFilledCells) {
  const std::string text =
      Lines("weight,y", 80, [](int i) { return (i % 4 == 0 ? std::to_string(i) + " kg," : ",") + std::to_string(i); });
  EXPECT_THAT(ErrorIn(text), HasSubstr("line 2, column \"weight\": \"0 kg\" is text, which seldom repeats"));
}

TEST(Table, KeepsCategoriesThatLookAlikeApart) {
  const Dataset data = ReadAll("v,y\nBeta,1\nbeta,2\n1.1,3\n1.10,4\n");
  EXPECT_THAT(data.notes, Contains(HasSubstr("Check \"Beta\" and \"beta\"")));
  EXPECT_TRUE(Exactly(ReadInputs(Write("v\n1.10\n1.1\n"), data.schema).x, {1, 0}));
  EXPECT_TRUE(Exactly(ReadInputs(Write("v\nbeta\nBETA\n"), data.schema).x, {3, -1}));
}

TEST(Table, EmptyCellsFollowTheRule) {
  const std::string text = "a,c,y\n1,u,1.5\n,,2.5\n3,u,3.5\n9,u,\nNA,u,4.5\n";
  const Dataset data = ReadAll(text);
  EXPECT_TRUE(Near(data.schema.Prepare(data.train.Collect("x")), {-1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1}));
  EXPECT_THAT(data.notes, Contains(HasSubstr("1 row without a target, the first on line 5")));
  EXPECT_THAT(data.notes, Contains(HasSubstr("2 missing numbers in \"a\", the first on line 3")));
  const Dataset dropped = ReadAll(text, R"("empty": "drop")");
  EXPECT_TRUE(Exactly(dropped.train.Collect("y"), {1.5, 3.5}));
  EXPECT_THAT(ErrorOf([&] { ReadInputs(Write(text), dropped.schema); }),
              HasSubstr("line 3, column \"a\": the number is missing"));
  EXPECT_THAT(ErrorIn(text, R"("empty": "error")"), HasSubstr("line 5, column \"y\": the target is missing"));
  EXPECT_THAT(ErrorIn(text, R"("normalize": false)"), HasSubstr("the number is missing"));
}

TEST(Table, HoldsOutASeededShareOfEachClass) {
  const std::string path = Write(Lines("x,y", 101, [](int i) {
    return std::to_string(i * i) + (i < 90 ? ",a" : i < 100 ? ",b" : ",c");
  }));
  const Dataset data = ReadDataset(path);
  EXPECT_TRUE(data.is_held_out);
  EXPECT_TRUE(Exactly(Sum(OneHot(data.test.Collect("y"), 3), 0), {18, 2, 0}));
  EXPECT_TRUE(Exactly(Sum(data.train.Collect("x")) + Sum(data.test.Collect("x")), {338350}));
  const Tensor prepared = data.schema.Prepare(data.train.Collect("x"));
  EXPECT_TRUE(Near(Stack({Mean(prepared), Mean(prepared * prepared)}), {0, 1}));
  EXPECT_EQ(ReadDataset(path).fingerprint, data.fingerprint);
  EXPECT_FALSE(Agree(ReadDataset(path, {.seed = 1}).test.Collect("x"), data.test.Collect("x")));
  const Dataset whole = ReadDataset(path, {.test = path});
  EXPECT_EQ(whole.train.size() + whole.test.size(), 202);
}

TEST(Table, LargeValuesKeepTheirDifferences) {
  const Dataset data = ReadAll("t,same,y\n1700000000000.25,5,1000000000.5\n1700000000000.75,5,1000000001.5\n");
  const auto [x, y] = Loader(data.train, {.shuffle = false}).Batch(0, 0);
  const Tensor output = FromValues({-1, 1}, {2, 1});
  EXPECT_TRUE(Exactly(data.schema.Prepare(x), {-1, 0, 1, 0}));
  EXPECT_TRUE(Exactly(data.schema.Prepare(x + FromValues({0, 9})), {-1, 0, 1, 0}));
  EXPECT_TRUE(Exactly(data.schema.Finish(output), {1000000000.5, 1000000001.5}));
  EXPECT_TRUE(Exactly(data.schema.Loss(output * 3, y), {4}));
  EXPECT_THAT(ErrorOf([&] { data.schema.Loss(Ones({2, 2}), y); }), HasSubstr("1 number to predict"));
}

TEST(Table, InputsAreMatchedByName) {
  const Schema schema = ReadAll(kClean).schema;
  const InputData inputs = ReadInputs(Write("note,Town,size\nhi,BONN,3\n,Ulm,\n"), schema);
  EXPECT_TRUE(Exactly(inputs.x, {3, 0, kNan, -1}));
  EXPECT_TRUE(Exactly(schema.Prepare(inputs.x)[1], {0, 0, 0}));
  EXPECT_THAT(inputs.notes, ElementsAre(HasSubstr("line 3: \"Ulm\""), HasSubstr("training mean")));
  for (const char* headless : {"3,Bonn", "3,Bonn,a"})
    EXPECT_TRUE(Exactly(ReadInputs(Write(headless), schema).x, {3, 0}));
  const auto error = [&](const std::string& text) { return ErrorOf([&] { ReadExamples(Write(text), schema); }); };
  EXPECT_THAT(error("size,city\n3,Bonn\n"), HasSubstr("needs the columns \"town\" and \"kind\""));
  EXPECT_THAT(error("3,Bonn,a,1\n"), HasSubstr("no header and 4 columns"));
  EXPECT_THAT(error("size,town,kind\nbig,Bonn,a\n"), HasSubstr("line 2, column \"size\""));
  EXPECT_THAT(error("size,town,kind\n1,Bonn,c\n"), HasSubstr("\"c\" is not among the classes"));
  EXPECT_TRUE(Exactly(ReadExamples(Write("kind,town,size\nb,Bonn,3\n"), schema).test.Collect("y"), {1}));
}

TEST(Table, AnUnnamedIndexIsNoInputForAHeadlessModel) {
  const Schema schema = ReadAll("1.5,2,3.5\n4,1,6\n").schema;
  EXPECT_TRUE(Exactly(ReadInputs(Write("a,b\n7,8\n"), schema).x, {7, 8}));
  EXPECT_TRUE(Exactly(ReadInputs(Write(",a,b\n0,7,8\n"), schema).x, {7, 8}));
  EXPECT_TRUE(Exactly(ReadInputs(Write("0,1,2\n"), schema).x, {0, 1}));
}

TEST(Table, WindowsHoldOutTheEnd) {
  const std::string path = Write(Lines("v", 9, [](int i) { return std::to_string(i) + ".5"; }));
  const Dataset data = ReadDataset(path, Options(R"("window": 3, "horizon": 2)"));
  EXPECT_EQ(data.schema.shape(), (Dims{3, 1}));
  EXPECT_TRUE(Exactly(data.train.Collect("y"), {4.5, 5.5, 6.5, 7.5}));
  EXPECT_TRUE(Exactly(Loader(data.test).Batch(0, 0).x, {4.5, 5.5, 6.5}));
  EXPECT_TRUE(Exactly(data.test.Collect("y"), {8.5}));
  EXPECT_EQ(data.schema.fields().columns[0].scale.mean, 3);
  EXPECT_TRUE(Exactly(ReadInputs(path, data.schema).x[6], {6.5, 7.5, 8.5}));
  EXPECT_EQ(ReadExamples(path, data.schema).test.size(), 5);
  EXPECT_THAT(ErrorOf([&] { ReadDataset(path, {.window = 9}); }), HasSubstr("a window needs 10"));
}

TEST(Schema, TravelsAndCompilesOnAnyThreadAndDevice) {
  const Dataset data = ReadAll("a,c,y\n1,u,1.5\n,v,2.5\n3,u,3.25\n");
  const Schema schema = Schema::FromJson(Json::Parse(data.schema.ToJson().Dump(), "s"));
  const Tensor x = data.train.Collect("x");
  const auto predict = [](const Schema& own, const Tensor& raw) { return own.Finish(Sum(own.Prepare(raw), 1)); };
  const Tensor want = predict(data.schema, x);
  std::vector<std::jthread> threads;
  for (const Device device : {Device::Cpu(), Device::Cpu(), Device::Reference()}) {
    threads.emplace_back([&, device] {
      auto compiled = Compile([&](const Tensor& raw) { return predict(schema, raw); });
      for (int i = 0; i < 2; ++i) EXPECT_TRUE(Agree(compiled(x.To(device)).To(Device::Cpu()), want));
      EXPECT_EQ(compiled.compilations(), 1);
      EXPECT_EQ(compiled(x.Narrow(0, 0, 0).To(device)).shape(), (Dims{0, 1}));
    });
  }
}

TEST(Schema, SimpleDescribesInputsWithoutAFile) {
  const Schema schema = *Options(R"("kind": "simple", "features": 3, "classes": 2)").simple;
  EXPECT_THAT(schema.ToJson().Dump(), testing::ContainsRegex(R"("kind": ?"simple", ?"features": ?3)"));
  EXPECT_TRUE(Exactly(schema.Prepare(ReadInputs(Write("1,2,3\n"), schema).x), {1, 2, 3}));
  EXPECT_TRUE(Exactly(ReadExamples(Write("a,b,c,y\n1,2,3,1\n"), schema).test.Collect("y"), {1}));
  EXPECT_THAT(ErrorOf([&] { ReadInputs(Write("1,,3\n"), schema); }), HasSubstr("the number is missing"));
  EXPECT_THAT(ErrorOf([&] { schema.Prepare(Ones({2, 4})); }), HasSubstr("f32[2, 4]"));
  EXPECT_THAT(ErrorIn(kClean, R"("kind": "simple", "features": 4)"), HasSubstr("the configuration says [4]"));
  EXPECT_THAT(ErrorOf([] { Options(R"("augment": {"flop": true})"); }), HasSubstr("c: augment: unknown key \"flop\""));
}

TEST(Fuzz, TablesAndSchemas) {
  const std::string text =
      "Title\nid;size;town;y\r\n1;1.234,5;\"K\"\"ö\nln\";a\n2;;Bonn;b\n3;12%;Bonn;a\n4;7;Bonn;b\nTotal;1;;\n";
  const Schema schema = ReadAll(text).schema;
  const std::string path = Write(text);
  const auto expect_both = [](const test::FuzzCounts& counts) { EXPECT_GT(std::min(counts.read, counts.refused), 0); };
  expect_both(test::FuzzFile(text, path, [](const std::string& file) { ReadDataset(file); }));
  expect_both(test::FuzzFile(text, path, [&](const std::string& file) { ReadExamples(file, schema); }, 500));
  Write(text);
  expect_both(test::Fuzz(schema.ToJson().Dump(), [&](const std::string& json) {
    const Schema mutant = Schema::FromJson(Json::Parse(json, "s"));
    mutant.Prepare(ReadInputs(path, mutant).x);
    ReadExamples(path, mutant);
  }));
  const auto read_with = [&](const std::string& members) { ReadDataset(path, Options(members)); };
  expect_both(
      test::Fuzz(R"("window": 1, "horizon": 1, "held_out": 0.5, "skip_lines": 1, "quote": "\"")", read_with, 500));
}

}  // namespace
}  // namespace nnc
