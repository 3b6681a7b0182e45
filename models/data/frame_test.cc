#include "models/data/frame.h"

#include <atomic>
#include <fstream>
#include <set>
#include <sstream>

#include "gmock/gmock.h"
#include "models/data/loader.h"
#include "models/data/records.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/fuzz.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Exactly;
using testing::ElementsAre;
using testing::HasSubstr;
using Row = Frame::Row;

// With 0, 1, 2 and so on in "x".
Frame Counting(int64_t rows) { return Frame(Examples{Arange(rows)}); }
Tensor Whole(int64_t value) { return FromValues({value}, {}, {kInt64}); }

TEST(Frame, DerivesOnlyWhatIsReadAndOnlyOnce) {
  int calls = 0;
  const Frame frame = Counting(4)
                          .Derive("twice", [&](Row& row) { return ++calls, row["x"] * 2; })
                          .Derive("sum", [](Row& row) { return row["twice"] + row["twice"]; })
                          .Map("x", [](const Tensor& x) { return x + 100; });
  EXPECT_THAT(frame.names(), ElementsAre("x", "twice", "sum"));
  EXPECT_TRUE(Exactly(frame.Collect("x"), {100, 101, 102, 103}));
  EXPECT_EQ(calls, 0);
  EXPECT_TRUE(Exactly(frame.At(3)["sum"], {12}));  // From the x that it was derived from.
  EXPECT_EQ(calls, 1);
}

TEST(Frame, HasTuplesConstantsScratchAndOneHot) {
  int calls = 0;
  const Frame frame = Counting(3)
                          .DeriveTuple({"a", "b"}, [&](Row& row) { return ++calls, std::vector{-row["x"], Whole(7)}; })
                          .Constant("half", 0.5)
                          .Scratch("room", {2})
                          .Derive("used", [](Row& row) { return row["room"] += row["half"]; })
                          .OneHot("hot", "x", 3);
  Row row = frame.At(2);
  EXPECT_TRUE(Exactly(row["b"], {7}));
  EXPECT_TRUE(Exactly(row["a"], {-2}));
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(Exactly(frame.Collect("used"), std::vector(6, 0.5)));
  EXPECT_TRUE(Exactly(frame.Collect("hot"), {1, 0, 0, 0, 1, 0, 0, 0, 1}));
  EXPECT_TRUE(Exactly(Loader(frame, {.columns = {"half"}}).Batch(0, 0).x, {0.5, 0.5, 0.5}));
}

TEST(Frame, ChoosesRows) {
  const Frame frame = Counting(10).Derive("index", [](Row& row) { return Whole(row.index()); });
  const Frame chosen = frame.Slice(2, 9).With("y", Arange(7)).Select({6, 0, 0});
  EXPECT_TRUE(Exactly(chosen.Collect("x"), {8, 2, 2}));
  EXPECT_TRUE(Exactly(chosen.Collect("index"), {8, 2, 2}));
  EXPECT_TRUE(Exactly(Loader(chosen, {.shuffle = false}).Batch(0, 0).y, {6, 0, 0}));
  EXPECT_TRUE(Exactly(frame.Filter([](Row& row) { return row["x"].Item() > 7; }).Collect("x"), {8, 9}));
  const auto [first, rest] = frame.Shuffle(1).Split(0.7);
  EXPECT_EQ(first.size(), 7);
  const std::vector<float> shuffled = Cat({first.Collect("x"), rest.Collect("x")}).ToVector();
  EXPECT_TRUE(std::ranges::is_permutation(shuffled, Arange(10).ToVector()));
  EXPECT_FALSE(std::ranges::is_sorted(shuffled));
}

TEST(Frame, JoinsRows) {
  const Frame frame = Counting(6).Derive("y", [](Row& row) { return -row["x"]; });
  const auto [x, y] = Loader(frame.Windows(3, 2), {.shuffle = false}).Batch(0, 0);
  EXPECT_TRUE(Exactly(x, {0, 1, 2, 2, 3, 4}));
  EXPECT_TRUE(Exactly(y, {0, -1, -2, -2, -3, -4}));
  EXPECT_TRUE(frame.Windows(3).FindStored("x").values.defined());
  EXPECT_TRUE(Exactly(frame.Slice(3, 6).Windows(2).Collect("x"), {3, 4, 4, 5}));
  const auto last = [](std::span<Row> rows) { return rows.back()["x"]; };
  EXPECT_TRUE(Exactly(frame.Reduce("last", 4, last).Collect("last"), {3, 5}));
}

TEST(Frame, RefusesBadInput) {
  const Frame frame = Counting(3);
  EXPECT_THAT(ErrorOf([&] { frame.At(0)["X"]; }), HasSubstr("did you mean \"x\""));
  EXPECT_THAT(ErrorOf([&] { frame.With("y", Arange(4)); }), HasSubstr("it has 3 rows"));
  EXPECT_THAT(ErrorOf([&] { frame.Select({3}); }), HasSubstr("no row 3"));
  EXPECT_THAT(ErrorOf([&] { frame.Windows(4); }), HasSubstr("no windows of length 4"));
  EXPECT_THAT(ErrorOf([&] { frame.OneHot("y", "x", 2).Collect("y"); }), HasSubstr("row 2 of \"x\" is 2"));
  EXPECT_THAT(ErrorOf([&] { frame.Derive("y", [](Row&) { return Tensor(); }).Collect("y"); }), HasSubstr("no tensor"));
}

TEST(FrameLoader, DrawsDependOnSeedEpochAndRowAlone) {
  const Frame frame = Counting(50).Derive("y", [](Row& row) { return Whole(row.random().Below(1 << 30)); });
  const auto draws = [&](const LoaderOptions& options, int64_t epoch) {
    Loader loader(frame, options);
    std::vector<int64_t> of_row(frame.size());
    for (int64_t index = loader.size() - 1; index >= 0; --index) {
      const auto [x, y] = loader.Batch(epoch, index);
      for (int64_t i = 0; i < x.count(); ++i) of_row[x[i].Item<int64_t>()] = y[i].Item<int64_t>();
    }
    return of_row;
  };
  const std::vector<int64_t> first = draws({.batch_size = 7, .workers = 1}, 2);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 50);
  EXPECT_EQ(draws({.batch_size = 3, .shuffle = false, .workers = 4}, 2), first);
  EXPECT_NE(draws({.batch_size = 7}, 3), first);
  EXPECT_NE(draws({.batch_size = 7, .seed = 1}, 2), first);
}

TEST(FrameLoader, AnyOrderOfAskingGivesTheSameBatches) {
  const Frame lazy = Counting(23).Map("x", [](const Tensor& x) { return x; });
  std::vector<std::vector<float>> batches;
  Loader in_order(Counting(23), {.batch_size = 4});
  for (int i = 0; i < 60; ++i) batches.push_back(in_order.Batch(i / 6, i % 6).x.ToVector());
  for (const Frame& frame : {Counting(23), lazy}) {
    Loader loader(frame, {.batch_size = 4, .workers = 3});
    KeyedRandom random(1);
    for (int64_t step = 0, i = 1; step < 600; ++step, i = (i + (random.Below(5) == 0 ? random.Below(60) : 1)) % 60) {
      ASSERT_EQ(loader.Batch(i / 6, i % 6).x.ToVector(), batches[i]) << step;
    }
  }
}

TEST(FrameLoader, WorksAheadOfTheCaller) {
  std::atomic<int> made = 0;
  const Frame frame = Frame(100).Derive("x", [&](Row& row) {
    ++made;
    made.notify_all();
    return Whole(row.index());
  });
  Loader loader(frame, {.batch_size = 2, .shuffle = false, .workers = 1});
  EXPECT_TRUE(Exactly(loader.Batch(0, 0).x, {0, 1}));
  for (int seen = made; seen < 6; seen = made) made.wait(seen);
  EXPECT_EQ(made, 6);
}

TEST(FrameLoader, AFailureSurfacesWithItsBatch) {
  const Frame frame = Frame(6).Derive("x", [](Row& row) {
    if (row.index() == 3) Fail("row three is bad");
    return Whole(row.index());
  });
  Loader loader(frame, {.batch_size = 2, .shuffle = false});
  EXPECT_TRUE(Exactly(loader.Batch(0, 0).x, {0, 1}));
  EXPECT_THAT(ErrorOf([&] { loader.Batch(0, 1); }), HasSubstr("row three is bad"));
  EXPECT_TRUE(Exactly(loader.Batch(0, 2).x, {4, 5}));
}

TEST(FrameLoader, RanksAndReplicasShareOutEachBatch) {
  EXPECT_EQ(ShareOf(5, 0, 2).size, 3);
  EXPECT_EQ(ShareOf(3, 1, 2).size, 0);
  const std::vector<Device> devices = {Device::Cpu(), Device::Reference(), Device::Cpu(), Device::Cpu()};
  for (const Frame& frame : {Counting(11), Counting(11).Map("x", [](const Tensor& x) { return x; })}) {
    Loader whole(frame, {.batch_size = 8});
    for (int64_t index = 0; index < 2; ++index) {
      const std::vector<Examples> replicas = whole.Shares(1, index, devices);
      std::vector<float> joined;
      for (int rank = 0; rank < 4; ++rank) {
        Loader own(frame, {.batch_size = 8, .rank = rank, .ranks = 4});
        EXPECT_EQ(own.BatchSize(index), index == 0 ? 8 : 3);
        EXPECT_EQ(own.Batch(1, index).x.ToVector(), replicas[rank].x.ToVector());
        EXPECT_EQ(replicas[rank].x.device(), devices[rank]);
        std::ranges::copy(replicas[rank].x.ToVector(), std::back_inserter(joined));
      }
      EXPECT_EQ(joined, whole.Batch(1, index).x.ToVector());
    }
  }
}

TEST(FrameLoader, HasACursor) {
  Loader loader(Counting(3), {.batch_size = 2, .shuffle = false});
  EXPECT_TRUE(Exactly(loader.Peek()->at(0), {0, 1}));
  EXPECT_TRUE(Exactly(loader.Next()->at(0), {0, 1}));
  EXPECT_TRUE(Exactly(loader.Next()->at(0), {2}));
  EXPECT_FALSE(loader.Next());
  loader.Reset();
  EXPECT_TRUE(Exactly(loader.Next()->at(0), {0, 1}));
}

TEST(Sequences, AreCutToTheLongestAndMasked) {
  const Frame frame =
      Frame(2).With("x", Arange(10).View({2, 5})).With("y", FromValues({1, 2}, {2}, {kInt32})).Truncate("x", "y");
  EXPECT_THAT(ErrorOf([&] { Loader(frame).Batch(0, 0); }), HasSubstr("set the loader's pad"));
  const auto [x, lengths] = Loader(frame, {.shuffle = false, .pad = -1}).Batch(0, 0);
  EXPECT_TRUE(Exactly(x, {0, -1, 5, 6}));
  EXPECT_TRUE(Exactly(PaddingMask(lengths, 2), {1, 0, 1, 1}));
  EXPECT_TRUE(Exactly(AttentionMask(lengths, 2), {1, 0, 0, 0, 1, 1, 1, 1}));
}

TEST(Sequences, BucketsHoldRowsOfAboutOneLength) {
  const Frame frame =
      Frame(64).Derive("x", [](Row& row) { return Ones({row.index() + 1}); }).Lengths("y", "x").Shuffle(3);
  Loader loader(frame, {.batch_size = 4, .pad = 0, .pad_to_multiple = 8, .bucket_by = "y"});
  std::set<int64_t> seen;
  std::vector<int64_t> widths;
  for (const auto [x, y] : loader) {
    widths.push_back(x.size(1));
    EXPECT_EQ(Sum(x, 1).ToVector(), y.ToVector());
    for (const int64_t length : y.ToVector<int64_t>()) {
      EXPECT_EQ((length + 7) / 8 * 8, x.size(1));
      seen.insert(length);
    }
  }
  EXPECT_EQ(seen.size(), 64);
  EXPECT_FALSE(std::ranges::is_sorted(widths));
}

TEST(Records, KeepEveryCellAndRefuseDamage) {
  const std::string path = testing::TempDir() + "/frame.records";
  WriteRecords(Counting(3).Derive("ones", [](Row& row) { return Ones({row.index(), 2}); }), path);
  const Frame frame = ReadRecords(path);
  EXPECT_THAT(frame.names(), ElementsAre("x", "ones"));
  EXPECT_TRUE(test::Agree(frame.Collect("x"), Arange(3)));
  EXPECT_TRUE(test::Agree(frame.At(2)["ones"], Ones({2, 2})));

  const std::string bytes = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  const auto read = [](const std::string& file) { EXPECT_TRUE(Exactly(ReadRecords(file).Collect("x"), {0, 1, 2})); };
  EXPECT_GT(test::FuzzFile(bytes, path, read, 300).refused, 250);
}

TEST(Records, LinesStayAsTheyAre) {
  const std::string path = testing::TempDir() + "/lines.txt";
  std::ofstream(path) << "\xef\xbb\xbf 007\r\n\nlast";
  WriteLines(ReadLines(path), "text", path);
  const Frame lines = ReadLines(path);
  ASSERT_EQ(lines.size(), 3);
  EXPECT_EQ(CellText(lines.At(0)["text"]), " 007");
  EXPECT_EQ(CellText(lines.At(1)["text"]), "");
  const Frame broken = Frame(1).Derive("text", [](Row&) { return TextCell("a\nb"); });
  EXPECT_THAT(ErrorOf([&] { WriteLines(broken, "text", path); }), HasSubstr("line break"));
  EXPECT_EQ(ReadLines(path).size(), 3);
}

}  // namespace
}  // namespace nnc
