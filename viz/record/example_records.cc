#include "viz/record/example_records.h"

#include <cmath>

#include "viz/record/encoding.h"

namespace nnc::record {

Program ExampleProgram(int id) {
  using Kind = Value::Kind;
  using enum Link::Kind;
  const Layout matrix = Layout::Contiguous({4, 4});
  const Layout transposed = matrix.Permute({1, 0});
  Program program = {.id = id};
  program.graph = {
      .files = {"model.cc"},
      .scopes = {{kNone, "net"}, {0, "größe"}},
      .types = {{"matmul", "dtype axes"}, {"mul"}, {"relu", "", true}},
      .values = {{.layout = matrix, .name = "x"},
                 {.kind = Kind::kParameter, .layout = transposed, .gradient = 6, .name = "net.weight"},
                 {.kind = Kind::kConstant, .dtype = kFloat64, .number = 0.5},
                 {Kind::kResult, kBFloat16, matrix, 0},
                 {Kind::kResult, kFloat32, matrix, 1},
                 {Kind::kResult, kFloat32, matrix, 2},
                 {Kind::kResult, kFloat32, matrix, 3}},
      .ops = {{0, {5, -1, 2}, {{0, matrix}, {1, transposed}}, 3, 1, 1, 0, 7},
              {1, {}, {{3, matrix.Select(0, 2).Expand({4, 4})}, {2, {}}}, 4, 1, 1, 0, 8},
              {2, {}, {{4, matrix}}, 5, 1, 0, 0, 9},
              {1, {}, {{5, matrix}, {0, matrix}}, 6, 1, 1, 0, 8, true, 1}},
      .outputs = {5},
      .updates = {{1, 6}},
      .loss = 5,
  };
  const Kernel product = {.kind = Kernel::Kind::kLibraryCall,
                          .title = "matmul",
                          .ops = {0},
                          .links = {{kComputes, 0}, {kReads, 0, 0}, {kReads, 0, 1}, {kWrites, 0, 2}},
                          .routine = "matmul"};
  const Kernel epilogue = {.title = "mul + relu",
                           .ops = {1, 2},
                           .links = {{kComputes, 1}, {kReads, 1, 2}, {kComputes, 2}, {kUses, 2, 1}, {kWrites, 2, 3}}};
  program.plan = Plan{
      .buffers = {{kFloat32, {4, 4}, Buffer::Place::kArgument, 0, kNone, 0},
                  {kFloat32, {4, 4}, Buffer::Place::kArgument, 1, kNone, 1},
                  {kBFloat16, {4, 4}, Buffer::Place::kTile, 0, kNone, 3},
                  {kFloat32, {4, 4}, Buffer::Place::kArena, 256, kNone, 5, 0, 1},
                  {kFloat32, {4, 4}, Buffer::Place::kArgument, 1, 1, 6}},
      .kernels =
          {{Kernel::Kind::kTileLoop, "all", {0, 1, 2}, {0, 1}, {3}, false, 160, 192, 2, {product, epilogue}, 256},
           {.title = "mul", .ops = {3}, .commits = true, .links = {{kRecomputes, 3}, {kReads, 3, 3}, {kWrites, 3, 4}}}},
      .receipts = {{"inline", Receipt::Fate::kInlined, 1, 2, "cheap"}},
      .arena_bytes = 512,
  };
  return program;
}

std::vector<Record> ExampleRecords() {
  const Program program = ExampleProgram();
  const Statistics statistics = {16, 3, 1, 2, -1.5, 0.1, 1e-300, 7};
  return {
      RunInfo{"mnist", "cpu", 77, 1800000000, 2, "/home"},
      program,
      Status{Status::State::kPaused, 500, 9, 4},
      Progress{500, 3, 1.25, 0.01, NAN},
      Explanation{3,
                  {{"fuse", program.plan->kernels, program.plan->buffers}},
                  {{"fuse", Receipt::Fate::kApart, 0, 1, "why"}},
                  {"one", "two"}},
      GeneratedSource{3, 1, "define void"},
      Timeline{500, 3, {{Timeline::Span::Lane::kHost, 1, 2, 2, "record", 0.5, 0.25}}},
      Samples{500, 3, {{4, Origin::kRecomputed, statistics, {1, 0, 12}}}},
      Health{500, 3, {{1, 0.5, 0.25, 0.125}}, {{5, 4, 1}}},
      Elements{500, 3, 3, Origin::kRecomputed, {1, kNone, 0, {1, 2}, 2, 1, 3}, std::string(12, '\xFF')},
      Problem{501,
              3,
              1,
              4,
              {3, 0},
              Number(-INFINITY).To(kFloat16),
              statistics,
              {{3, statistics, true}},
              {4, 5},
              "log",
              "nan.nncr"},
      InputBytes{0, 60, std::string("\0\1\2\3", 4)},
  };
}

std::string StreamOf(const std::vector<Record>& records) {
  std::string bytes = Preamble();
  for (const Record& record : records) bytes += Encode(record).bytes;
  return bytes;
}

}  // namespace nnc::record
