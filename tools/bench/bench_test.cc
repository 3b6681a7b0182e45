#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/bench/comparison.h"
#include "tools/bench/measurement.h"
#include "tools/bench/profile.h"
#include "tools/bench/subprocess.h"
#include "tools/bench/trial.h"

namespace nnc::bench {
namespace {

using command::LibraryCall;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::ThrowsMessage;

TEST(MeasureTest, TakesTheLossesOfTheFirstTheFourthAndTheLastStep) {
  int steps = 0;
  const Measurement run = Measure("toy", {.seconds = 0}, [&](int count) { return 100.0 - (steps += count); });
  EXPECT_EQ(run.first_loss, 99);
  EXPECT_EQ(run.warm_loss, 96);
  EXPECT_EQ(run.last_loss, 91);
  EXPECT_GT(run.peak_rss_mib, 0);
  EXPECT_EQ(ToJson(ParseMeasurement("a warning\n" + ToJson(run) + "\nanother")), ToJson(run));
}

TEST(MeasureTest, RefusesARunThatDivergesOrSaysNothing) {
  EXPECT_THROW(Measure("toy", {.seconds = 0}, [](int) { return NAN; }), std::runtime_error);
  EXPECT_THROW(ParseMeasurement("no JSON"), std::runtime_error);
  EXPECT_THROW(ParseMeasurement(R"({"peer": "half a line"})"), std::runtime_error);
}

TEST(SubprocessTest, PassesVariablesAndReportsFailures) {
  EXPECT_EQ(OutputOf({"/bin/sh", "-c", "echo $GREETING; echo two >&2"}, {{"GREETING", "a=b"}}), "a=b\ntwo");
  EXPECT_THAT([] { OutputOf({"/bin/sh", "-c", "printf 'the %s' cause; exit 3"}); },
              ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("exited with 3"), HasSubstr("the cause"))));
  EXPECT_THAT([] { OutputOf({"/no/such/program"}); }, ThrowsMessage<std::runtime_error>(HasSubstr("cannot start")));
}

// Reports the given times one after another, and then fails.
Contender Scripted(const std::string& name, const std::vector<double>& times, double warm_loss = 2.2) {
  return {name, [=, round = size_t{0}](const std::string& workload) mutable {
            if (round == times.size()) throw std::runtime_error("out of memory");
            const double first_step_s = round == 0 ? 9 : 1;
            return Measurement{name, workload, "f32", "cpu", times[round++], first_step_s, 100, 2.3, warm_loss, 0.1};
          }};
}

class CompareTest : public testing::Test {
 protected:
  Comparison Run(const std::vector<double>& our_times, const std::vector<Contender>& peers) {
    return Compare("toy", Scripted("N", our_times), peers, 3,
                   [&](const std::string& name, const Measurement&) { order_ += name; });
  }

  std::string order_;
};

TEST_F(CompareTest, InterleavesComparesMediansAndDropsOnlyClearLosers) {
  const Comparison result = Run({1, 50, 2}, {Scripted("a", {10, 10, 10}), Scripted("b", {30}),
                                             Scripted("c", {16, 8, 8}), Scripted("d", {15, 15})});
  EXPECT_EQ(order_, "NabcdNacdNac");
  EXPECT_THAT(result.problems, IsEmpty());
  ASSERT_EQ(result.peers.size(), 4);
  EXPECT_EQ(result.peers[0].name, "c");
  EXPECT_EQ(result.peers[0].result.first_step_s, 9);
  EXPECT_EQ(result.speedup(), 4);

  const std::vector<Comparison> both = {result, Run({1, 1, 1}, {Scripted("a", {1, 1, 1})})};
  EXPECT_DOUBLE_EQ(GeometricMean(both).value(), 2);
  EXPECT_THAT(SummaryTable(both), AllOf(HasSubstr("4.00x"), HasSubstr("2.00x")));
  EXPECT_THAT(SummaryJson(both), AllOf(HasSubstr(R"("speedup":4.0)"), HasSubstr(R"("rounds_ms":[16.0,8.0,8.0])")));
}

TEST_F(CompareTest, ReportsAPeerThatFails) {
  const std::vector<Comparison> partly = {Run({1, 1, 1}, {Scripted("a", {}), Scripted("b", {2, 2, 2})})};
  EXPECT_THAT(partly[0].problems, ElementsAre("a: out of memory"));
  EXPECT_THAT(SummaryTable(partly), HasSubstr("with problems"));

  const std::vector<Comparison> wholly = {Run({1, 1, 1}, {Scripted("a", {})})};
  EXPECT_THAT(SummaryTable(wholly), AllOf(HasSubstr("every peer failed"), Not(HasSubstr("geometric mean"))));
  EXPECT_THAT(SummaryJson(wholly), HasSubstr(R"("geometric_mean":null)"));
}

TEST_F(CompareTest, ReportsLossesThatDoNotFallAlike) {
  const Comparison result = Run({1, 1, 1}, {Scripted("stuck", {2, 2, 2}, 2.3), Scripted("nan", {2, 2, 2}, NAN),
                                            Scripted("hasty", {2, 2, 2}, 1), Scripted("fine", {2, 2, 2}, 2.15)});
  EXPECT_THAT(result.problems, ElementsAre(HasSubstr("stuck: the loss does not fall"),
                                           HasSubstr("nan: the loss does not"), HasSubstr("hasty: the loss goes")));
}

TEST(TrialTest, AlternatesAndReportsOtherResults) {
  std::string order;
  const auto job = [&](char name, double digest) {
    return [&order, name, digest](const std::string&, const Settings&) {
      return Job{.run = [&order, name] { order += name; }, .digest = [digest] { return digest; }};
    };
  };
  Trial trial = {.name = "toy", .make = job('n', 7), .baseline_name = "plain", .baseline = job('b', 7)};
  const TrialResult result = RunTrial(trial, {.seconds = 0}, 2, /*with_peers=*/false);
  EXPECT_EQ(order, "nnnnbbbbnnnnbbbb");
  EXPECT_THAT(result.problems, IsEmpty());
  EXPECT_EQ(result.ours.samples, 6);
  EXPECT_THAT(TrialTableRows(result), HasSubstr("plain"));
  trial.baseline = job('b', NAN);
  EXPECT_THAT(RunTrial(trial, {.seconds = 0}, 1, false).problems, ElementsAre(HasSubstr("plain: its digest is nan")));
}

command::Array ArrayOf(int buffer, const Dims& shape) { return {buffer, kFloat32, Layout::Contiguous(shape)}; }

TEST(ProfileTest, CountsTheSameArithmeticForAConvolutionAndItsGradients) {
  const auto x = ArrayOf(0, {2, 4, 8, 8});
  const auto w = ArrayOf(1, {6, 4, 3, 3});
  const auto y = ArrayOf(2, {2, 6, 6, 6});
  const double expected = 2.0 * (2 * 6 * 6 * 6) * (4 * 3 * 3);
  using enum LibraryCall::Kind;
  EXPECT_EQ(ContractionFlops({LibraryCall{.kind = kConv, .a = x, .b = w, .out = y}}), expected);
  EXPECT_EQ(ContractionFlops({LibraryCall{.kind = kConvInputGradient, .a = y, .b = w, .out = x}}), expected);
  EXPECT_EQ(ContractionFlops({LibraryCall{.kind = kConvWeightGradient, .a = y, .b = x, .out = w}}), expected);
}

TEST(ProfileTest, CountsEveryTileButNoScratch) {
  runtime::Plan plan;
  plan.buffers = {{.shape = {40, 5}}, {.shape = {5, 3}}, {.shape = {10, 3}, .place = runtime::Buffer::Place::kTile}};
  const LibraryCall tile = {.a = ArrayOf(0, {10, 5}), .b = ArrayOf(1, {5, 3}), .out = ArrayOf(2, {10, 3})};
  plan.steps = {{runtime::TileLoop{.tiles = 4, .body = {{tile}}}}};
  EXPECT_THAT(ProfileReport(plan, {0.5}, /*json=*/true),
              HasSubstr(R"("seconds":0.5,"bytes":860,"flops":1200.0,"kind":"tiled matmul")"));
}

}  // namespace
}  // namespace nnc::bench
