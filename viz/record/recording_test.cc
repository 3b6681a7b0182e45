#include "viz/record/recording.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "models/io/file.h"
#include "tests/support/fuzz.h"
#include "viz/record/example_records.h"

namespace nnc::record {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

constexpr int64_t kUseTheIndex = 0;

class RecordingTest : public testing::Test {
 protected:
  RecordingTest() { fs::remove(path_); }

  std::string Write(const std::vector<Record>& records, RecordingOptions options = {}) {
    RecordingWriter writer(path_, options);
    for (const Record& record : records) writer.Append(record);
    writer.Close();
    return Contents();
  }
  std::string Contents() const { return io::ReadFile(path_, kNoSizeLimit); }
  void Replace(const std::string& bytes) const {
    fs::remove(path_);
    std::ofstream(path_, std::ios::binary) << bytes;
  }
  std::vector<Record> ReadAll(int64_t checked_bytes = kNoSizeLimit) const {
    std::vector<Record> records;
    Recording(path_, checked_bytes).ForEach([&](Record record) { records.push_back(std::move(record)); });
    return records;
  }

  const std::string path_ = testing::TempDir() + "run.nncr";
};

TEST_F(RecordingTest, V12HoldsWhatASocketCarries) {
  const std::string stream = StreamOf(ExampleRecords());
  EXPECT_THAT(Write(ExampleRecords()), StartsWith(stream));
  EXPECT_TRUE(IsRecording(path_));
  for (const int64_t checked_bytes : {kUseTheIndex, kNoSizeLimit}) {
    EXPECT_EQ(StreamOf(ReadAll(checked_bytes)), stream);
    const Recording recording(path_, checked_bytes);
    EXPECT_TRUE(recording.is_complete());
    EXPECT_EQ(recording.info().name, "mnist");
    EXPECT_EQ(recording.entries<Problem>().at(0).key, 501);
    EXPECT_EQ(recording.Read<Health>(recording.entries<Health>().at(0)).parameters[0].update_rms, 0.125);
    EXPECT_EQ(recording.ReadProgram(3).graph.loss, 5);
    EXPECT_THROW(recording.ReadProgram(0), Error);
  }
}

TEST_F(RecordingTest, V13IsPrivateAndOverwritesNothingUnasked) {
  Replace("notes");
  EXPECT_THAT([&] { Write({RunInfo{}}); }, ThrowsMessage<Error>(HasSubstr("already exists")));
  EXPECT_EQ(Contents(), "notes");
  EXPECT_FALSE(IsRecording(path_));
  Write({RunInfo{}}, {.overwrite = true});
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT([] { RecordingWriter(testing::TempDir(), {.overwrite = true}); }, testing::Throws<Error>());
}

TEST_F(RecordingTest, AWriterThatGotNothingLeavesNoFile) {
  RecordingWriter(path_).Flush();
  EXPECT_FALSE(fs::exists(path_));
}

TEST_F(RecordingTest, V12OpensToItsLastWholeRecordWhereverItIsCut) {
  const std::vector<Record> records = ExampleRecords();
  const std::string whole = Write(records);
  std::vector<size_t> ends = {Preamble().size()};
  for (const Record& record : records) ends.push_back(ends.back() + Encode(record).bytes.size());
  for (size_t size = whole.size(); size-- > 0;) {
    fs::resize_file(path_, size);
    if (size < ends[1]) {
      EXPECT_THAT([&] { ReadAll(); }, ThrowsMessage<Error>(HasSubstr("cut off before its first record"))) << size;
      continue;
    }
    const Recording recording(path_, kUseTheIndex);
    int64_t count = 0;
    for (size_t kind = 0; kind < std::variant_size_v<Record>; ++kind) count += recording.EntriesOfKind(kind).size();
    EXPECT_EQ(count, std::ranges::upper_bound(ends, size) - ends.begin() - 1) << size;
    EXPECT_FALSE(recording.is_complete());
  }
  Replace(whole.substr(0, ends[4]) + std::string(100000, '\0'));
  EXPECT_EQ(ReadAll().size(), 4);
}

TEST_F(RecordingTest, V12SaysWhyItCannotOpen) {
  const std::string whole = Write(ExampleRecords());
  const auto expect = [&](const std::string& bytes, const std::string& cause) {
    Replace(bytes);
    EXPECT_THAT([&] { Recording(path_).info(); }, ThrowsMessage<Error>(AllOf(StartsWith(path_), HasSubstr(cause))));
  };
  expect(std::string(whole).replace(8, 1, "\2"), "version 2, from a newer nnc");
  expect("step,loss\n", "not the records of an nnc run");
  expect(whole + whole, "bytes follow the end");
  // A size that reaches past the end is damage, not a cut.
  expect(std::string(whole).replace(14, 1, "\x7F"), "corrupt: a header does not match its checksum, at byte 12");
  expect(std::string(whole).replace(whole.find("define"), 1, "D"), "corrupt: a record does not match its checksum");

  // With the index, the damage shows once that record is read.
  const Recording recording(path_, kUseTheIndex);
  EXPECT_EQ(recording.Read<Progress>(recording.entries<Progress>().at(0)).step, 500);
  EXPECT_THAT([&] { recording.Read<GeneratedSource>(recording.entries<GeneratedSource>().at(0)); },
              ThrowsMessage<Error>(AllOf(StartsWith(path_), HasSubstr("corrupt"))));
}

TEST_F(RecordingTest, SurvivesFuzzing) {
  const test::FuzzCounts counts =
      test::FuzzFile(Write(ExampleRecords()), path_, [&](const std::string&) { ReadAll(kUseTheIndex); }, 1000);
  EXPECT_GT(counts.read, 0);
  EXPECT_GT(counts.refused, 0);
}

TEST_F(RecordingTest, CanBeReadWhileItGrowsAndItsIndexHasManyParts) {
  constexpr int kSteps = 50000;
  RecordingWriter writer(path_);
  writer.Append(RunInfo{});
  writer.Append(ExampleProgram());
  for (int step = 0; step < kSteps; ++step) writer.Append(Progress{step, 3});
  writer.Flush();
  const Recording growing(path_, kUseTheIndex);
  EXPECT_FALSE(growing.is_complete());
  writer.Close();
  const Recording closed(path_, kUseTheIndex);
  EXPECT_EQ(closed.bytes(), writer.bytes());
  ASSERT_EQ(closed.entries<Progress>().size(), kSteps);
  const auto same = [](const Entry& a, const Entry& b) { return a.key == b.key && a.offset == b.offset; };
  EXPECT_TRUE(std::ranges::equal(growing.entries<Progress>(), closed.entries<Progress>(), same));
}

TEST_F(RecordingTest, AFullDiskLeavesAFileThatOpens) {
  RecordingWriter writer(path_);
  writer.Append(RunInfo{});
  writer.Append(ExampleProgram());
  rlimit old = {};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit small = {1000, old.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  std::string message;
  try {
    writer.Append(GeneratedSource{3, 0, std::string(100000, 'x')});
  } catch (const Error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &old);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, StartsWith(path_ + ": cannot write: "));
  writer.Append(Status{});
  writer.Close();
  EXPECT_EQ(ReadAll().size(), 2);
}

class CappedRecordingTest : public RecordingTest {
 protected:
  // With `programs`, each step has one of its own.
  static std::vector<Record> RunOf(int steps, bool programs) {
    std::vector<Record> records = {RunInfo{}, ExampleProgram(0)};
    for (int step = 0; step < steps; ++step) {
      const int program = programs ? step : 0;
      if (program > 0) records.emplace_back(ExampleProgram(program));
      records.emplace_back(Samples{step, program, {{.value = 4, .histogram = std::vector<int64_t>(100)}}});
      records.emplace_back(Progress{step, program, 0.1 * step, 0.1, 1.0 / (1 + step)});
    }
    records.emplace_back(ExampleProgram(steps));
    records.emplace_back(Problem{.step = steps, .program = steps, .message = "NaN"});
    records.emplace_back(Samples{steps, steps});
    records.emplace_back(Status{Status::State::kFailed, steps});
    return records;
  }

  static void ExpectItsEnd(const Recording& recording, int steps) {
    EXPECT_EQ(recording.Read<Problem>(recording.entries<Problem>().at(0)).message, "NaN");
    EXPECT_EQ(recording.Read<Status>(recording.entries<Status>().back()).state, Status::State::kFailed);
    EXPECT_EQ(recording.entries<Status>().back().key, steps);
  }
};

TEST_F(CappedRecordingTest, ThinsToCoverTheWholeRun) {
  constexpr int kSteps = 20000;
  constexpr int kLimit = 500000;
  const std::vector<Record> records = RunOf(kSteps, false);
  ASSERT_GT(StreamOf(records).size(), 6 * kLimit);
  EXPECT_LE(Write(records, {.max_bytes = kLimit}).size(), kLimit);
  const Recording recording(path_);
  ExpectItsEnd(recording, kSteps);
  EXPECT_EQ(recording.Read<Status>(recording.entries<Status>().back()).thinned, records.size() - ReadAll().size());
  const auto& samples = recording.entries<Samples>();
  EXPECT_EQ(samples.at(2000).key, 2000);
  EXPECT_GT(samples.end()[-2].key, kSteps / 2);
  EXPECT_EQ(samples.back().key, kSteps);
  EXPECT_GT(recording.entries<Progress>().end()[-2].key, kSteps * 0.9);
  EXPECT_EQ(recording.entries<Progress>().back().key, kSteps - 1);
}

TEST_F(CappedRecordingTest, KeepsOnlyTheProgramsThatItNeeds) {
  EXPECT_LE(Write(RunOf(1000, true), {.max_bytes = 30000}).size(), 30000);
  ExpectItsEnd(Recording(path_), 1000);
  EXPECT_LT(ReadAll().size(), 200);
}

TEST_F(CappedRecordingTest, PassesItsSizeOnlyForAProblem) {
  std::vector<Record> records = RunOf(300, false);
  std::get<Program>(records.end()[-4]).graph.files.emplace_back(10000, 'x');
  EXPECT_GT(Write(records, {.max_bytes = kMinRecordingBytes}).size(), 10000);
  ExpectItsEnd(Recording(path_), 300);

  records.erase(records.end() - 3);
  records.insert(records.end(), 1000, Status{Status::State::kFinished, 300});
  EXPECT_LE(Write(records, {.max_bytes = kMinRecordingBytes, .overwrite = true}).size(), kMinRecordingBytes);
  EXPECT_EQ(std::get<Status>(ReadAll().back()).state, Status::State::kFinished);
  EXPECT_THROW(Write(records, {.max_bytes = 100, .overwrite = true}), Error);
}

}  // namespace
}  // namespace nnc::record
