#include "viz/record/encoding.h"

#include <cmath>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/fuzz.h"
#include "viz/dot/program_dot.h"
#include "viz/record/example_records.h"
#include "viz/record/labels.h"
#include "viz/record/wire.h"

namespace nnc::record {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::vector<Record> DecodeAll(std::string_view bytes, size_t piece = 1 << 20) {
  Decoder decoder;
  std::vector<Record> records;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    decoder.Feed(bytes.substr(at, piece));
    while (std::optional<Record> record = decoder.NextRecord()) records.push_back(*std::move(record));
  }
  return records;
}

std::string FrameOf(int kind, std::string_view payload) {
  wire::Writer writer;
  writer.Bytes(payload);
  return std::move(writer).Finish(kind, kMaxRecordBytes).bytes;
}

TEST(Encoding, EveryKindOfRecordComesBackFromPiecesOfAnySize) {
  const std::string bytes = StreamOf(ExampleRecords());
  for (const size_t piece : {1, 7, 4096}) EXPECT_EQ(StreamOf(DecodeAll(bytes, piece)), bytes);

  const std::vector<Record> records = DecodeAll(bytes);
  std::set<size_t> kinds;
  for (const Record& record : records) kinds.insert(record.index());
  EXPECT_EQ(kinds.size(), std::variant_size_v<Record>);
  const Graph& graph = std::get<Program>(records[1]).graph;
  EXPECT_EQ(graph.values[0].layout, Layout::Contiguous({4, 4}));
  EXPECT_EQ(graph.ops[1].operands[0].view, (Layout{{4, 4}, {0, 1}, 8}));
  EXPECT_TRUE(std::isnan(*std::get<Progress>(records[3]).loss));
  const auto& problem = std::get<Problem>(records[10]);
  EXPECT_EQ(problem.element, Number(-INFINITY).To(kFloat16));
  EXPECT_EQ(problem.operands[0].element, Number(true));
  EXPECT_EQ(problem.statistics.mean, 1e-300);
  EXPECT_EQ(problem.statistics.max, 0.1);
}

// If this fails, old recordings no longer read as they did, and kFormatVersion must rise.
TEST(Encoding, VersionOneStaysAsItIs) {
  EXPECT_EQ(Preamble(), std::string("\x89nncrun\n\1\0\0\0", 12));
  // The check value of CRC32C.
  EXPECT_EQ(wire::LoadFixed(FrameOf(0, "123456789").substr(5, 4)), 0xE3069283);
  EXPECT_EQ(Encode(Progress{64, 1, 0, 1.5, std::nullopt}).bytes.substr(wire::kHeaderBytes),
            std::string("\x80\x01\x02\x00\x02\xF8\x3F\x00", 8));
  EXPECT_EQ(wire::LoadFixed(FrameOf(0, StreamOf(ExampleRecords())).substr(5, 4)), 2252730897);
}

TEST(Encoding, V12AChangeToAnyByteIsAnError) {
  const std::string bytes = StreamOf(ExampleRecords());
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    EXPECT_THROW(DecodeAll(damaged), Error) << at;
  }
  EXPECT_THAT([] { DecodeAll("GET"); }, ThrowsMessage<Error>(HasSubstr("not the records of an nnc run")));
}

TEST(Encoding, RefusesSizesBeforeItAllocates) {
  const std::string start = StreamOf({RunInfo{}});
  const auto program = [&](const std::string& payload) { DecodeAll(start + FrameOf(KindOf<Program>(), payload)); };
  EXPECT_THAT([&] { program(std::string("\0\xFE\xFF\xFF\xFF\x7F", 6)); },
              ThrowsMessage<Error>(HasSubstr("longer than its record")));
  // 2^24 values.
  EXPECT_THAT([&] { program(std::string("\0\0\0\0\x80\x80\x80\x10", 8) + std::string(1 << 24, '\0')); },
              ThrowsMessage<Error>(HasSubstr("bytes of memory")));

  Decoder decoder;
  decoder.Feed(Preamble() + FrameOf(64, std::string(kMaxRequestBytes + 1, '\0')).substr(0, wire::kHeaderBytes));
  EXPECT_THAT([&] { decoder.NextRequest(); }, ThrowsMessage<Error>(HasSubstr("the limit is 1048576")));
  EXPECT_THROW(EncodeRequest(Watch{.paths = {std::string(kMaxRequestBytes, 'x')}}), Error);

  Program nested = ExampleProgram();
  Kernel* kernel = nested.plan->kernels.data();
  for (int depth = 0; depth < 20; ++depth) kernel = &kernel->body.emplace_back();
  EXPECT_THAT([&] { DecodeAll(start + Encode(nested).bytes); }, ThrowsMessage<Error>(HasSubstr("nested too deeply")));
}

TEST(Encoding, AStreamKeepsItsOrder) {
  Program other = ExampleProgram();
  other.plan.reset();
  EXPECT_THROW(DecodeAll(StreamOf({Status{}})), Error);
  EXPECT_THROW(DecodeAll(StreamOf({RunInfo{}, Progress{.program = 3}, ExampleProgram()})), Error);
  EXPECT_THROW(DecodeAll(StreamOf({RunInfo{}, ExampleProgram(), other})), Error);
  EXPECT_THROW(DecodeAll(StreamOf({RunInfo{}}) + EncodeRequest(Control::kPause).bytes), Error);
  EXPECT_EQ(DecodeAll(StreamOf({RunInfo{}, ExampleProgram(), ExampleProgram()})).size(), 3);
}

template <typename T>
void ExpectRefused(std::initializer_list<std::function<void(T&)>> changes) {
  for (int number = 0; const auto& change : changes) {
    std::vector<Record> records = ExampleRecords();
    change(std::get<T>(*std::ranges::find(records, KindOf<T>(), &Record::index)));
    EXPECT_THAT([&] { DecodeAll(StreamOf(records)); }, ThrowsMessage<Error>(HasSubstr("corrupt")))
        << "kind " << KindOf<T>() << ", change " << number;
    ++number;
  }
}

TEST(Validate, RefusesWhatWouldLeadAReaderAstray) {
  ExpectRefused<Program>({
      [](Program& p) { p.graph.scopes[0].parent = 1; },
      [](Program& p) { p.graph.values[0].layout.shape[0] = kMaxElements; },
      [](Program& p) { p.graph.values[0].layout.strides = {4}; },
      [](Program& p) { p.graph.values[0].layout.strides = {8, 1}; },
      [](Program& p) { p.graph.values[0].kind = Value::Kind::kResult; },
      [](Program& p) { p.graph.values[0].dtype = static_cast<DType>(8); },
      [](Program& p) { p.graph.values[4].producer = 2; },
      [](Program& p) { p.graph.ops[1].operands[0].value = 5; },
      [](Program& p) { p.graph.ops[1].operands[0].view.offset = 13; },
      [](Program& p) { p.graph.ops[3].result_count = 2; },
      [](Program& p) { p.graph.ops[3].forward = 3; },
      [](Program& p) { p.graph.loss = 7; },
      [](Program& p) { p.plan->buffers[1].replaces = 4; },
      [](Program& p) { p.plan->buffers[3].last_kernel = 2; },
      [](Program& p) { p.plan->arena_bytes = 319; },
      [](Program& p) { p.plan->kernels[0].ops = {1, 0}; },
      [](Program& p) { p.plan->kernels[0].body[1].links[3].other = 0; },
      [](Program& p) { p.plan->receipts[0].fate = Receipt::Fate::kSameAs; },
      [](Program& p) {
        for (int parent = 1; parent < kMaxScopeDepth; ++parent) p.graph.scopes.push_back({parent});
      },
  });
  ExpectRefused<Progress>({[](Progress& p) { p.seconds = NAN; }, [](Progress& p) { p.step = -1; }});
  ExpectRefused<Explanation>({[](Explanation& e) { e.listings.pop_back(); }, [](auto& e) { e.refusals[0].op = 4; }});
  ExpectRefused<Timeline>({[](Timeline& t) { t.spans[0].op_count = 3; }, [](Timeline& t) { t.spans[0].kernel = 2; }});
  ExpectRefused<Samples>(
      {[](Samples& s) { s.samples[0].value = 7; }, [](auto& s) { s.samples[0].statistics.nans = 12; }});
  ExpectRefused<Health>({[](Health& h) { h.activations[0].dead = 5; }});
  ExpectRefused<Elements>({[](Elements& e) { e.bytes.pop_back(); }, [](Elements& e) { e.window.first[1] = 3; },
                           [](Elements& e) { e.window.row_axis = 0; }});
  ExpectRefused<Problem>({[](Problem& p) { p.index[0] = 4; }, [](Problem& p) { p.index = {0}; },
                          [](Problem& p) { p.path.push_back(kNone); }});
  ExpectRefused<InputBytes>({[](InputBytes& i) { i.offset = 61; }});
}

// The mutants get right checksums, so that they reach the fields. What is accepted is then used.
TEST(Encoding, SurvivesFuzzedRecords) {
  const std::vector<Record> records = ExampleRecords();
  const std::string start = StreamOf({records[0], ExampleProgram(4), records[1]});
  for (const Record& record : records) {
    const bool is_program = std::holds_alternative<Program>(record);
    const auto read = [&](const std::string& payload) {
      const Record last =
          DecodeAll((is_program ? StreamOf({RunInfo{}}) : start) + FrameOf(record.index(), payload)).back();
      if (const auto* program = std::get_if<Program>(&last)) {
        EXPECT_EQ(Paths(program->graph).values.size(), program->graph.values.size());
        ToDot(*program, {.depth = 1});
        ToDot(*program, {.stage = "compiled", .detail = DotOptions::Detail::kFull});
      } else if (const auto* explanation = std::get_if<Explanation>(&last)) {
        ToDot(ExampleProgram(), {.stage = "fuse"}, explanation);
      }
    };
    const test::FuzzCounts counts =
        test::Fuzz(Encode(record).bytes.substr(wire::kHeaderBytes), read, is_program ? 10000 : 500);
    EXPECT_GT(counts.read, 0);
    EXPECT_GT(counts.refused, 0);
  }
}

TEST(Encoding, SurvivesFuzzedRequests) {
  const Watch watch = {{"a/relu"}, {{"b", {0, 1, kNone, {5, 5}, 1024, 1024}}}, true};
  for (const Request& request : std::vector<Request>{watch, Control::kRunOneStep, WantSource{1, 2}}) {
    const std::string frame = EncodeRequest(request).bytes;
    const auto read = [&](const std::string& payload) {
      Decoder decoder;
      decoder.Feed(Preamble() + FrameOf(wire::KindOfFrame(frame), payload));
      return decoder.NextRequest().value();
    };
    EXPECT_EQ(EncodeRequest(read(frame.substr(wire::kHeaderBytes))).bytes, frame);
    EXPECT_GT(test::Fuzz(frame.substr(wire::kHeaderBytes), read, 500).refused, 0);
  }
  EXPECT_THROW(Validate(Watch{.views = {{"b", {0, 1, kNone, {}, 1024, 1025}}}}), Error);
}

TEST(Paths, NameEachOpAndValueOnce) {
  Graph graph = ExampleProgram().graph;
  EXPECT_THAT(Paths(graph).values, ElementsAre("x", "net.weight", "number", "net/größe/matmul", "net/größe/mul",
                                               "net/relu", "net/größe/mul.grad"));
  // Names that look like those which Paths makes.
  graph.values[0].name = graph.values[1].name = "relu#2";
  graph.values.push_back({.kind = Value::Kind::kResult, .producer = 3});
  graph.values.emplace_back();
  graph.ops[3].result_count = 2;
  for (Op& op : graph.ops) op.type = 2, op.scope = kNone, op.backward = false;
  EXPECT_THAT(Paths(graph).ops, ElementsAre("relu", "relu#3", "relu#4", "relu#5"));
  EXPECT_THAT(Paths(graph).values,
              ElementsAre("relu#2", "relu#2#2", "number", "relu", "relu#3", "relu#4", "relu#5", "relu#5:1", "input"));
}

TEST(Labels, ReadWell) {
  Graph graph = ExampleProgram().graph;
  EXPECT_EQ(SignatureOf(graph, graph.ops[0]), "matmul dtype=bf16 axes=-1,2 bf16[4, 4]");
  EXPECT_THAT(AttributesToShow(graph, graph.ops[0], false), ElementsAre("axes=-1,2"));
  graph.ops[0].attributes = {99};
  EXPECT_EQ(DescribeAttributes(graph, graph.ops[0]), "dtype=99");
  EXPECT_EQ(FamilyOf("max_pool2d_backward"), Family::kReduction);
  EXPECT_EQ(FamilyOf("sin"), Family::kElementwise);
  EXPECT_EQ(FormatBytes(-12800), "-12.5 KiB");
  EXPECT_EQ(FormatSeconds(3.4e-4), "340 µs");
  EXPECT_EQ(FormatSeconds(3600.2), "3600 s");
  EXPECT_EQ(FormatScaled(1.5e9, "FLOP/s"), "1.5 GFLOP/s");
  EXPECT_EQ(Printable("重\x1B[2J\n\xC3"), R"(重\x1B[2J\x0A\xC3)");
}

}  // namespace
}  // namespace nnc::record
