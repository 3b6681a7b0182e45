#include "viz/record/describe.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/compiler/compiler.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/observer.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/ops.h"
#include "tests/random_graphs/random_program.h"
#include "viz/dot/dot.h"
#include "viz/dot/program_dot.h"
#include "viz/record/encoding.h"

namespace nnc::record {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Fate = Receipt::Fate;
using Tensors = std::vector<Tensor>;

constexpr runtime::PlanOptions kOptions = {.threads = 2};

// What a viewer gets for a function of inputs with these shapes.
struct Described {
  Described(const std::vector<Dims>& shapes, const std::function<Tensors(const Tensors&)>& function,
            Device device = Device::Cpu()) {
    GraphBuilder builder;
    Tensors inputs;
    for (const Dims& shape : shapes) inputs.push_back(builder.Input("input", shape).RequireGrad());
    Take(builder.Finish(function(inputs)).graph(), device);
  }
  explicit Described(const symbolic::Graph& written) { Take(written, Device::Cpu()); }

  void Take(const symbolic::Graph& written, Device device) {
    graph = written;
    plan = compiler::CompileGraph(graph, BackendOf(device), kOptions);
    Decoder decoder;
    decoder.Feed(Preamble() + Encode(RunInfo{}).bytes + Encode(Describe(graph, nullptr, &plan)).bytes +
                 Encode(Explain(graph, plan, BackendOf(device), kOptions)).bytes);
    decoder.NextRecord();
    program = std::get<Program>(decoder.NextRecord().value());
    explanation = std::get<Explanation>(decoder.NextRecord().value());
  }

  const std::string& NameOf(int op) const { return program.graph.NameOf(program.graph.ops[op]); }

  std::vector<std::string> Titles() const {
    std::vector<std::string> titles;
    for (const Kernel& kernel : program.plan->kernels) titles.push_back(kernel.title);
    return titles;
  }

  // "pass: op" for each.
  std::vector<std::string> WithFate(Fate fate) const {
    std::vector<std::string> ops;
    for (const Receipt& receipt : program.plan->receipts) {
      if (receipt.fate == fate) ops.push_back(receipt.pass + ": " + NameOf(receipt.op));
    }
    return ops;
  }

  std::string Refusals() const {
    std::string text;
    for (const Receipt& refusal : explanation.refusals) {
      text += NameOf(refusal.op) + " > " + NameOf(refusal.other) + ": " + refusal.reason + "\n";
    }
    return text;
  }

  symbolic::Graph graph;
  runtime::Plan plan;
  Program program;
  Explanation explanation;
};

Tensors ConvolutionalStep(const Tensors& in) {
  const nnc::Scope scope("block");
  const Tensor x = functional::Conv2d(in[0], in[1]);
  const Tensor y = functional::MaxPool2d(Relu(functional::BatchNorm(x, {}, {}, {}, {}, {.training = true})), 2);
  const Tensor loss = Sum(LogSoftmax(y.Flatten(1)));
  const Tensor gradient = Grad(loss, in[1]);
  const NoGrad no_grad;
  in[1] -= 0.1 * gradient;
  return {loss};
}

TEST(Describe, KeepsIdsScopesLinesAndNotes) {
  const Described step({{2, 3}}, [](const Tensors& x) -> Tensors {
    const nnc::Scope outer("encoder");
    const nnc::Scope inner("block");
    const Tensor y = Exp(x[0].Transpose());
    return {Grad(y, x[0], y)};
  });
  const StepNotes notes = {.loss = 1, .gradients = {{0, 1}, {0, 2}}, .rules = {{0, 1, 2}}};
  const Graph graph = Describe(step.graph, &notes, nullptr).graph;
  ASSERT_EQ(graph.values.size(), step.graph.values.size());
  ASSERT_EQ(graph.ops.size(), step.graph.nodes.size());
  EXPECT_EQ(Paths(graph).ops[0], "encoder/block/exp");
  EXPECT_EQ(graph.ops[0].operands[0].view, (Layout{{3, 2}, {1, 3}}));
  EXPECT_THAT(graph.files.at(graph.ops[0].file), HasSubstr("describe_test.cc"));
  EXPECT_EQ(graph.ops[0].line, step.graph.nodes[0].provenance.where.line());
  EXPECT_TRUE(graph.ops[1].backward);
  EXPECT_EQ(graph.ops[1].forward, 0);
  EXPECT_EQ(graph.values[0].gradient, 2);
  EXPECT_EQ(graph.loss, 1);
}

TEST(Describe, CountsWork) {
  const auto first_kernel = [](const Described& step) { return step.program.plan->kernels.at(0); };
  const Kernel product =
      first_kernel({{{8, 32}, {32, 16}}, [](const Tensors& x) -> Tensors { return {Matmul(x[0], x[1])}; }});
  EXPECT_EQ(product.routine, "matmul");
  EXPECT_EQ(product.flops, 2 * 8 * 32 * 16);
  EXPECT_EQ(product.bytes, 4 * (8 * 32 + 32 * 16 + 8 * 16));

  const Kernel rows =
      first_kernel({{{8, 32}, {8, 1}}, [](const Tensors& x) -> Tensors { return {Amax(x[0] * x[1], 1)}; }});
  EXPECT_EQ(rows.flops, 2 * 8 * 32);
  EXPECT_EQ(rows.bytes, 4 * (8 * 32 + 8 + 8));

  // The convolution and its weight's gradient, in tiles or not.
  const Described step({{32, 16, 30, 30}, {16, 16, 3, 3}}, ConvolutionalStep);
  std::vector<int64_t> flops;
  for (const Kernel& kernel : step.program.plan->kernels) {
    for (const Kernel& inner : kernel.body.empty() ? std::vector{kernel} : kernel.body) {
      if (inner.kind == Kernel::Kind::kLibraryCall) flops.push_back(inner.flops);
    }
  }
  EXPECT_EQ(flops, std::vector<int64_t>(2, int64_t{2} * 32 * 16 * 28 * 28 * 16 * 9));
}

TEST(Describe, V06EveryOpHasAFateWhereverItDropsOut) {
  const Described step({{64}, {0}}, [](const Tensors& x) -> Tensors {
    Sin(x[0]);
    const Tensor never = Tanh(x[0]);
    return {Where(Zeros({64}, {kBool}), Softmax(never), Exp(x[0]) + Exp(x[0])), Cos(x[1])};
  });
  EXPECT_THAT(step.WithFate(Fate::kDead),
              testing::IsSupersetOf({"lower: cos", "simplify: sin", "inline: tanh", "inline: softmax"}));
  EXPECT_THAT(step.WithFate(Fate::kSameAs), ElementsAre("simplify: exp"));
  EXPECT_THAT(step.Titles(), ElementsAre(AllOf(HasSubstr("exp"), HasSubstr("add"), Not(HasSubstr("tanh")))));
}

TEST(Describe, V06EachHalfOfASplitReductionHasOnlyItsOwnOps) {
  const Described step({{1 << 20}}, [](const Tensors& x) -> Tensors { return {Amax(Exp(x[0]), 0), Amin(x[0], 0)}; });
  EXPECT_THAT(step.Titles(), ElementsAre("exp + amax + amin", "amax + amin + copy"));
  EXPECT_THAT(step.WithFate(Fate::kSplit), ElementsAre("split: amax", "split: amin"));
}

TEST(Explain, SaysWhyEachValueGoesThroughMemory) {
  const auto refusals = [](const std::vector<Dims>& shapes, const std::function<Tensor(const Tensors&)>& function) {
    return Described(shapes, [&](const Tensors& x) -> Tensors { return {function(x)}; }).Refusals();
  };
  EXPECT_THAT(refusals({{64, 64}}, [](const Tensors& x) { return Exp(Sin(x[0])); }), IsEmpty());
  EXPECT_THAT(refusals({{64, 64}}, [](const Tensors& x) { return Exp(Matmul(Sin(x[0]), x[0])); }),
              AllOf(HasSubstr("sin > matmul: the reader is a library call (matmul)"),
                    HasSubstr("matmul > exp: the producer is a library call")));
  EXPECT_THAT(refusals({{64, 64}}, [](const Tensors& x) { return Amax(Amin(x[0], 1), 0); }),
              HasSubstr("amin > amax: one reduces across the value's elements"));
  EXPECT_THAT(refusals({{64, 64}}, [](const Tensors& x) { return Amax(Softmax(x[0]), 0); }),
              HasSubstr("softmax > amax: they reduce over different axes"));
  EXPECT_THAT(refusals({{512, 1}, {512, 512}}, [](const Tensors& x) { return Sin(x[0]) * x[1]; }),
              AllOf(HasSubstr("sin > mul: one repeats each element"), HasSubstr("would cost more than storing it")));
  EXPECT_THAT(refusals({{64, 64}},
                       [](const Tensors& x) {
                         const Tensor y = Softmax(x[0]);
                         return y + Matmul(y, x[0]);
                       }),
              HasSubstr("softmax > add: another kernel (matmul) has to run between them"));
  EXPECT_THAT(refusals({{64}},
                       [](const Tensors& x) {
                         Tensor y = x[0];
                         for (int i = 0; i < 300; ++i) y = Sin(y);
                         return y;
                       }),
              HasSubstr("sin > sin: together they have over 256 instructions"));
  const auto chain = [](const Tensors& x) -> Tensors { return {Exp(Sin(x[0]))}; };
  EXPECT_THAT(Described({{8}}, chain, Device::Reference()).Refusals(), HasSubstr("sin > exp: this back end runs"));
}

TEST(Explain, V11EachStageDrawsAsTheGraphItselfDoes) {
  const Described step({{32, 16, 30, 30}, {16, 16, 3, 3}}, ConvolutionalStep);
  EXPECT_THAT(step.Refusals(), Not(HasSubstr("this back end")));
  ASSERT_EQ(step.explanation.stages.size(), compiler::PassNames().size());
  for (const Explanation::Stage& stage : step.explanation.stages) {
    const DotOptions options = {.stage = stage.pass, .detail = DotOptions::Detail::kFull};
    const runtime::Plan plan = compiler::CompileGraph(step.graph, BackendOf(Device::Cpu()), kOptions, stage.pass);
    EXPECT_EQ(ToDot(step.program, options, &step.explanation), ToDot(step.graph, plan, options)) << stage.pass;
  }
  EXPECT_EQ(ToDot(step.program), ToDot(step.graph));
  EXPECT_EQ(ToDot(step.program, {.stage = "compiled"}), ToDot(step.graph, step.plan));
  EXPECT_THAT([&] { ToDot(step.program, {.stage = "fuze"}, &step.explanation); },
              testing::ThrowsMessage<Error>(HasSubstr("did you mean \"fuse\"")));
  EXPECT_THROW(ToDot(step.program, {.stage = "fuse"}), Error);
}

TEST(Explain, V06AccountsForAllOfARandomGraph) {
  const OnDevice reference(Device::Reference());
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    test::RandomProgram random(seed, kFloat32);
    auto function = Compile([&] { return random.Step(); });
    function();
    const Described step(function.graph());
    EXPECT_THAT(step.Refusals(), AllOf(Not(HasSubstr("this back end")), Not(HasSubstr("already"))));
    // Asking why changes no decision.
    const Explanation::Stage& last = step.explanation.stages.back();
    Program again = step.program;
    again.plan->kernels = last.kernels;
    again.plan->buffers = last.buffers;
    EXPECT_TRUE(Encode(again).bytes == Encode(step.program).bytes);

    for (const Explanation::Stage& stage : step.explanation.stages) {
      for (const Kernel& kernel : stage.kernels) {
        for (const Link& link : kernel.links)
          EXPECT_TRUE(std::ranges::binary_search(kernel.ops, link.op)) << stage.pass;
      }
    }
    std::vector<bool> runs(step.graph.nodes.size());
    for (const Kernel& kernel : last.kernels) {
      for (const int op : kernel.ops) runs[op] = true;
    }
    std::vector<bool> has_fate = runs;
    for (const Receipt& receipt : step.program.plan->receipts) {
      EXPECT_FALSE(receipt.fate == Fate::kDead && runs[receipt.op]);
      if (receipt.fate == Fate::kDead || receipt.fate == Fate::kSameAs) has_fate[receipt.op] = true;
    }
    EXPECT_THAT(has_fate, testing::Each(true));
  }
}

TEST(Explain, TheCpuPrintsLlvmIr) {
  const Described step({{64, 64}}, [](const Tensors& x) -> Tensors { return {Sqrt(Matmul(x[0], x[0]))}; });
  ASSERT_THAT(step.Titles(), ElementsAre("matmul", HasSubstr("sqrt")));
  EXPECT_THAT(step.explanation.listings, ElementsAre(HasSubstr("matmul into"), HasSubstr("sqrt f32")));
  const runtime::Backend& cpu = BackendOf(Device::Cpu());
  EXPECT_THAT(cpu.GeneratedSource(step.plan, 0, kOptions), IsEmpty());
  EXPECT_THAT(cpu.GeneratedSource(step.plan, 1, kOptions), AllOf(HasSubstr("define void"), HasSubstr("@llvm.sqrt")));
}

}  // namespace
}  // namespace nnc::record
