#include <atomic>
#include <cmath>
#include <map>
#include <set>
#include <thread>

#include "gmock/gmock.h"
#include "models/deploy/exportable_ops.h"
#include "models/deploy/predictor.h"
#include "models/deploy/replay.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "nnc/command/lowering.h"
#include "nnc/command/shape_rules.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/ops.h"
#include "tests/op_table/op_case.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "tests/support/fuzz.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using testing::AllOf;
using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

std::string ModelPath() { return testing::TempDir() + "/model.safetensors"; }

Tensor Infer(const Module& model, const Tensor& x) {
  const InferenceMode inference(model);
  return model(x).Detach();
}

// With weights and statistics that are far from those that leave an input as it is.
void Scramble(const Module& model) {
  const NoGrad no_grad;
  for (const auto& [name, tensor] : model.State()) {
    if (IsFloat(tensor.dtype()) && tensor.rank() == 1) FillUniform(tensor, 0.5, 1.5);
  }
}

Module SmallCnn() {
  const Module model = Sequential(Conv2d(4, 3, {.padding = 1, .bias = false}), BatchNorm2d(), Relu, MaxPool2d(2),
                                  Conv2d(3, 1), BatchNorm2d({.affine = false}), Flatten(), Dropout(0.5), Linear(6),
                                  BatchNorm1d(), Tanh, BatchNorm1d(), Linear(2));
  Infer(model, Zeros({1, 2, 4, 4}));
  Scramble(model);
  return model;
}

deploy::Graphs GraphsIn(const std::string& path) {
  return deploy::Graphs::FromJson(Json::Parse(LoadMetadata(path).at("nnc.graphs"), path));
}

// In its eager mode, a predictor has no plans.
class Deployment : public test::EveryMode {
 protected:
  static Predictor Deploy(const Module& model, const Tensors& examples) {
    Export(model, examples, ModelPath());
    return Predictor(ModelPath(), {.max_plans = compiled() ? 8 : 0});
  }

  static void ExpectSame(const Predictor& predictor, const Module& model, Dims shape, const std::vector<int>& batches) {
    for (const int batch : batches) {
      shape[0] = batch;
      const Tensor x = Randn(shape);
      EXPECT_TRUE(Agree(predictor(x), Infer(model, x))) << "a batch of " << batch;
    }
  }
};
NNC_IN_EVERY_MODE(Deployment);

TEST_P(Deployment, RunsAtAnyBatchSizeAndKeepsTheState) {
  const Module model = SmallCnn();
  model.child("1").Eval();
  const Predictor predictor = Deploy(model, {Zeros({1, 2, 4, 4})});
  EXPECT_TRUE(model.training());
  EXPECT_FALSE(model.child("1").training());
  ExpectSame(predictor, model, {0, 2, 4, 4}, {0, 1, 11, 1});
  const Tensor strided = Randn({12, 4, 4, 2}).Permute({0, 3, 1, 2}).Narrow(0, 1, 11);
  EXPECT_TRUE(Agree(predictor(strided.To(Device::Cpu())), Infer(model, strided)));

  const TensorMap saved = Load(ModelPath());
  EXPECT_EQ(saved.size(), model.State().size());
  for (const auto& [name, tensor] : model.State()) EXPECT_TRUE(Agree(saved.at(name), tensor, 0)) << name;
}

TEST_P(Deployment, SizesOffsetsAndNumbersFollowTheBatch) {
  const Module model = [](const Tensor& x) {
    const int64_t batch = x.size(0);
    const Tensor doubled = Zeros({2 * batch + 1, 3});
    doubled.Narrow(0, batch, batch).CopyFrom(x * (0.1 * static_cast<double>(batch)));
    doubled[-1].CopyFrom(Sum(x.Transpose().Contiguous(), 1) / batch);
    return doubled + Arange(2 * batch + 1).Unsqueeze(1);
  };
  ExpectSame(Deploy(model, {Zeros({4, 3})}), model, {0, 3}, {1, 9});
}

TEST_P(Deployment, BatchesOfOneAndNoneMayDiffer) {
  const Module squeezing = [](const Tensor& x) { return Sum(x.Squeeze(), 0); };
  ExpectSame(Deploy(squeezing, {Zeros({4, 3})}), squeezing, {0, 3}, {0, 1, 2});

  const Module choosy = [](const Tensor& x) { return x.Reshape({x.size(0), -1}) - x[1]; };
  const Predictor predictor = Deploy(choosy, {Zeros({4, 3})});
  EXPECT_EQ(predictor(Zeros({0, 3})).shape(), (Dims{0, 3}));
  EXPECT_THAT(ErrorOf([&] { predictor(Zeros({1, 3})); }), HasSubstr("cannot take a batch of 1: select: index 1"));
}

struct Towers {
  NNC_MEMBERS(tokens, head)

  Tensors operator()(const Tensor& ids, const Tensor& offsets, const Tensor& temperature) const {
    const Tensor local = FromValues({1, 2, 3, 4});
    local += 1;
    const Tensor hidden = tokens(ids) * mask + local + offsets;
    return {head(hidden) / temperature, ArgMax(hidden, -1), offsets, mask * 2};
  }

  Module tokens = Embedding(7, 4);
  Module head = Linear(7, {.bias = false});
  Tensor mask = Randn({4});
};

TEST_P(Deployment, SeveralInputsAndOutputsTiesAndConstantsSurvive) {
  const Module model = Towers();
  model.SetTensor("head.weight", model.tensor("tokens.weight"));
  const Predictor predictor = Deploy(model, {Zeros({2}, {kInt64}), Zeros({2, 4}), Ones({})});
  EXPECT_EQ(ExportedModel::Load(ModelPath()).state().size(), 1);

  const Tensors inputs = {RandInt(0, 7, {5}), Randn({5, 4}), Full({}, 0.5)};
  for (int round = 0; round < 2; ++round) {
    const TensorList got = predictor.Call(inputs);
    const TensorList want = model.Call(inputs);
    ASSERT_EQ(got.size(), 4);
    for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(Agree(got[i], want[i])) << i;
    got[3].Fill(0);  // Outputs are the caller's own.
    EXPECT_THAT(ErrorOf([&] { predictor.Call({inputs[0] + 7, inputs[1], inputs[2]}); }), HasSubstr("out of range"));
  }
  EXPECT_THAT(ErrorOf([&] { predictor(inputs[0]); }), HasSubstr("takes 3 inputs, but was given 1"));
  EXPECT_THAT(ErrorOf([&] { predictor(inputs[0], Zeros({4, 4}), inputs[2]); }),
              HasSubstr("input 1 must be f32[batch, 4], not f32[4, 4], for a batch of 5"));
}

TEST_P(Deployment, TakesRawInputsAndGivesTheUsersUnits) {
  const Schema schema({.kind = Schema::Kind::kImages,
                       .shape = {2, 4, 4},
                       .dtype = kUInt8,
                       .scales = {{100, 50}, {20, 70}},
                       .targets = {{"width", {10, 3}}, {"height", {-5, 2}}}});
  const Module model = SmallCnn();
  Export(model, schema, ModelPath());
  const Predictor predictor(ModelPath(), {.max_plans = compiled() ? 1 : 0});
  EXPECT_EQ(predictor.schema()->fields().targets[1].name, "height");
  const Tensor raw = RandInt(0, 256, {3, 2, 4, 4}).To(kUInt8);
  const Tensor want = schema.Finish(Infer(model, schema.Prepare(raw)));
  EXPECT_TRUE(Agree(predictor(raw), want));
  EXPECT_TRUE(Agree(Compile([&] { return predictor(raw) * 1; })(), want));
}

TEST_P(Deployment, PublishedWeightsAreFoldedAndPackedAnew) {
  const Module model = SmallCnn();
  const Predictor predictor = Deploy(model, {Zeros({1, 2, 4, 4})});
  for (int round = 0; round < 2; ++round) {
    ExpectSame(predictor, model, {0, 2, 4, 4}, {11, 11});
    Scramble(model);
    predictor.Publish(model.State());
  }
  TensorMap state = model.State();
  state["0.weight"] = Zeros({1});
  EXPECT_THAT(ErrorOf([&] { predictor.Publish(state); }), HasSubstr("0.weight is f32[4, 2, 3, 3], not f32[1]"));
  state.erase("0.weight");
  EXPECT_THAT(ErrorOf([&] { predictor.Publish(state); }), HasSubstr("no tensor named \"0.weight\""));
  ExpectSame(predictor, model, {0, 2, 4, 4}, {11});
  EXPECT_EQ(predictor.compilations(), compiled() ? 1 : 0);
}

// Winograd's filters, a direct convolution's, oneDNN's and a product's panels, alone and in tile loops.
TEST(Predictor, EveryKindOfPackedWeightLastsAndIsReplaced) {
  const auto make = [] {
    return Sequential(Conv2d(16, 3, {.padding = 1}), Relu, Conv2d(16, 3, {.padding = 1}), Conv2d(32, 3, {.groups = 2}),
                      Reshape({-1, 196}), Linear(70), Linear(9));
  };
  const Tensor x = Randn({16, 3, 16, 16});
  const Predictor predictor(ExportedModel(make(), {x}));
  for (int round = 0; round < 2; ++round) {
    const Module model = make();
    const Tensor want = Infer(model, x);
    predictor.Publish(model.State());
    for (int call = 0; call < 2; ++call) {
      EXPECT_TRUE(Agree(predictor(x), want));
      EXPECT_TRUE(Agree(predictor(x.Narrow(0, 0, 1)), want.Narrow(0, 0, 32)));
    }
  }
}

TEST(Predictor, FoldsBatchNormsThatFollowALayer) {
  Export(SmallCnn(), {Zeros({1, 2, 4, 4})}, ModelPath());
  const deploy::Graphs graphs = GraphsIn(ModelPath());
  EXPECT_FALSE(graphs.special.contains(1));
  deploy::BoundGraph bound(graphs.general, Load(ModelPath()));
  bound.Fold();
  std::string ops;
  for (const deploy::Node& node : bound.graph.nodes) (ops += node.op->name) += ' ';
  EXPECT_EQ(ops, "conv2d relu max_pool2d conv2d copy matmul tanh batch_norm_inference matmul copy ");
}

TEST(Predictor, DoesNotFoldWhatHasAnotherReaderOrAxis) {
  const Symbol x = Input();
  const Symbol y = Linear(3)(x);
  const Module skipping = FunctionalModel({x}, {Concat(1)(BatchNorm1d()(y), y)});
  const Module along_rows = Sequential(Linear(3), BatchNorm1d());
  for (const auto& [model, input] : {std::pair(skipping, Randn({3, 3})), std::pair(along_rows, Randn({3, 3, 3}))}) {
    Infer(model, input);
    Scramble(model);
    EXPECT_TRUE(Agree(Predictor(ExportedModel(model, {input}))(input), Infer(model, input)));
  }
}

TEST(Predictor, KeepsFewPlansWhateverTheBatchSizes) {
  const Predictor predictor(ExportedModel(Relu, {Zeros({1})}), {.max_plans = 2});
  for (int batch = 1; batch <= 100; ++batch) EXPECT_EQ(Sum(predictor(Ones({batch}))).Item(), batch);
  EXPECT_EQ(predictor.compilations(), 2);
  for (int call = 0; call < 500; ++call) predictor(Ones({77}));
  EXPECT_EQ(predictor.compilations(), 3);
}

TEST(Predictor, ReadersSeeAllOldOrAllNewWeights) {
  const Module model = Sequential(Conv2d(1, 1, {.bias = false}), Flatten(), Linear(1, {.bias = false}));
  const auto state = [](int version) {
    return TensorMap{{"0.weight", Full({1, 1, 1, 1}, version)}, {"2.weight", Full({1, 1}, version)}};
  };
  model.LoadState(state(1));
  const Predictor predictor(ExportedModel(model, {Ones({1, 1, 1, 1})}), {.max_plans = 1});
  constexpr int kVersions = 100;
  std::atomic<int> calls = 0;
  const auto read = [&](int batch) {
    SetThreadCount(1);
    const Tensor x = Ones({batch, 1, 1, 1});
    for (float seen = 1; seen < kVersions; ++calls) {
      // The product of two neighbouring versions is no square.
      const float version = std::sqrt(predictor(x)[0].Item());
      EXPECT_EQ(version, std::round(version));
      EXPECT_GE(version, std::exchange(seen, version));
      std::this_thread::yield();
    }
  };
  std::vector<std::jthread> readers;
  for (const int batch : {1, 1, 2}) readers.emplace_back(read, batch);
  for (int version = 2; version <= kVersions; ++version) {
    for (const int before = calls; calls < before + 2;) std::this_thread::yield();
    predictor.Publish(state(version));
  }
}

TEST(Predictor, LargeWeightsArePackedOnceIfTheWorkspaceHasRoom) {
  const OnDevice on_device(Device::Cpu());
  constexpr int64_t kWidth = 700;
  constexpr int64_t kWeightBytes = kWidth * kWidth * sizeof(float);
  const Tensor x = Randn({200, kWidth});
  const ExportedModel exported(Sequential(Linear(kWidth), Relu, Linear(kWidth)), {x});
  const int threads = ThreadCount();
  SetThreadCount(1);
  for (const int64_t limit : {4 * kWeightBytes, kWeightBytes}) {
    const Predictor predictor(exported, {.max_plans = 1, .max_workspace_bytes = limit});
    for (int round = 0; round < 2; ++round) {
      const Module model = Sequential(Linear(kWidth), Relu, Linear(kWidth));
      const Tensor want = Infer(model, x);
      predictor.Publish(model.State());
      for (int call = 0; call < 2; ++call) EXPECT_TRUE(Agree(predictor(x), want));
    }
    EXPECT_THAT(ErrorOf([&] { predictor(Zeros({5 * kWidth, kWidth})); }), HasSubstr("bytes of workspace"));
  }
  SetThreadCount(threads);
}

TEST_P(Deployment, ACallCanBeCancelledWhileItRunsOrWaits) {
  const Module model = SmallCnn();
  const Tensor x = Randn({3, 2, 4, 4});
  const Tensor want = Infer(model, x);
  const Predictor predictor(ExportedModel(model, {x}), {.max_plans = compiled() ? 1 : 0, .max_calls = 1});
  const std::stop_source source;
  std::atomic<int> calls = 0;
  const auto serve = [&] {
    const auto call_for_ever = [&] {
      for (;; ++calls) EXPECT_TRUE(Agree(predictor.Call({x}, source.get_token())[0], want));
    };
    EXPECT_THAT(ErrorOf(call_for_ever), HasSubstr("the call was cancelled"));
    calls += 10;
  };
  {
    const std::array servers = {std::jthread(serve), std::jthread(serve), std::jthread(serve)};
    while (calls < 10) std::this_thread::yield();
    source.request_stop();
  }
  EXPECT_TRUE(Agree(predictor(x), want));
  // With one call at a time, no two compile the same plan.
  EXPECT_EQ(predictor.compilations(), compiled() ? 1 : 0);
}

template <typename Function>
std::string Refusal(Function function) {
  return ErrorOf([&] { ExportedModel(function, {Zeros({2, 3})}); });
}

std::string Here(Location where = Location::current()) { return ToString(where) + ": export: "; }

constexpr command::OpDef kTriple = {.name = "triple", .infer = command::Elementwise, .lower = [](command::Lowering& l) {
                                      l.SetResult(0, l.Input(0) * 3);
                                    }};

TEST(Export, RefusesWithTheLine) {
  using X = const Tensor&;
  EXPECT_THAT(Refusal([](X x) { return x.size(0) > 500 ? x * 2 : x * 3; }), HasSubstr(Here() + "with a batch of 1000"));
  EXPECT_THAT(Refusal([](X x) { return x * (1.0 / x.size(0)); }), HasSubstr(Here() + "with a batch of 4"));
  EXPECT_THAT(Refusal([](X x) { return x + FromValues({x.size(0)}); }), HasSubstr(Here() + "with a batch of 3"));
  EXPECT_THAT(Refusal([](X x) { return x.View({2, 3}); }), HasSubstr(Here() + "with a batch of 3: view"));
  EXPECT_THAT(Refusal([](X x) { return x + Randn({3}); }), HasSubstr(Here() + "the model draws random numbers"));
  const Tensor calls = Zeros({}).SetName("calls");
  EXPECT_THAT(Refusal([&](X x) { return x + (calls += 1); }), HasSubstr(Here() + "the model writes to calls"));
  EXPECT_TRUE(Exactly(calls, {0}));
  EXPECT_THAT(Refusal([](X x) { return Sum(x).Item() > 0 ? x : -x; }), HasSubstr("has no value"));
  EXPECT_THAT(ErrorOf([] { ExportedModel(Concat(1), {Zeros({2, 3}), Zeros({3, 3})}); }), HasSubstr("have 2 and 3"));

  const auto triple = [](X x) { return Apply(kTriple, {x}); };
  EXPECT_THAT(Refusal(triple), HasSubstr("the op triple is not exportable"));
  RegisterExportableOp(kTriple, 1);
  Export(triple, {Zeros({2})}, ModelPath());
  EXPECT_TRUE(Exactly(Predictor(ModelPath())(FromValues({1, 2, 3})), {3, 6, 9}));
}

// Each case of the op table as a model of no real input. False for one that is rightly refused.
bool ExportCase(const test::OpCase& op_case, Tensors& want) {
  const NoGrad no_grad;
  const Tensors inputs = test::MakeInputs(op_case, DefaultDevice());
  const auto run = [&](const Tensor& /*batch*/) { return op_case.function(inputs); };
  try {
    ExportedModel(run, {Zeros({1})}).Save(ModelPath());
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::ContainsRegex("draws random|writes to")) << op_case.name;
    return false;
  }
  want = run({});
  return true;
}

// The checksum is written anew for each mutant, so only the graph's own checks stand in the way.
TEST(Export, EveryOpRunsFromAFileAndNoMutantOfItCrashes) {
  const OnDevice on_device(Device::Reference());
  std::set<std::string_view> fuzzed;
  int refused = 0;
  for (const test::OpCase& op_case : test::OpCases()) {
    Tensors want;
    if (!ExportCase(op_case, want)) continue;
    const TensorList got = Predictor(ModelPath()).Call({Zeros({2})});
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Agree(got.at(i), want[i], 0, true)) << op_case.name;

    const deploy::PortableGraph graph = GraphsIn(ModelPath()).general;
    const auto is_new = [known = fuzzed](const deploy::Node& node) { return !known.contains(node.op->name); };
    if (std::ranges::none_of(graph.nodes, is_new)) continue;
    for (const deploy::Node& node : graph.nodes) fuzzed.insert(node.op->name);
    const TensorMap tensors = Load(ModelPath());
    const auto run = [&](const std::string& text) {
      deploy::BoundGraph bound(deploy::PortableGraph::FromJson(Json::Parse(text, "graph")), tensors);
      Compile([&] { return bound.Replay(Tensors{Zeros({2})}, 2); })();
    };
    test::Fuzz(graph.ToJson().Dump(), run, 150);
    // Each op with these operands and attributes, which the mutator would never spell.
    for (const command::OpDef* op : command::RegisteredOps()) {
      deploy::PortableGraph other = graph;
      std::ranges::find_if(other.nodes, is_new)->op = op;
      try {
        run(other.ToJson().Dump());
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 0);
  for (const command::OpDef* op : command::RegisteredOps()) {
    EXPECT_EQ(deploy::FindExportableOp(op->name) != nullptr, fuzzed.contains(op->name)) << op->name;
  }
}

TEST(ModelFile, NoMutantOfItsMetadataCrashes) {
  const OnDevice on_device(Device::Reference());
  const Schema schema(
      {.kind = Schema::Kind::kImages, .shape = {2, 4, 4}, .scales = {{1, 2}, {3, 4}}, .classes = {"a", "b"}});
  Export(SmallCnn(), schema, ModelPath());
  const TensorFile file = LoadWithMetadata(ModelPath());
  for (const auto& [key, mutants] :
       std::map<std::string, int>{{"nnc.graphs", 1000}, {"nnc.schema", 200}, {"nnc.parameters", 50}}) {
    const auto run = [&](const std::string& text) {
      TensorFile mutant = file;
      mutant.metadata[key] = text;
      const Predictor predictor(ExportedModel::FromContents(mutant));
      for (const int batch : {0, 1, 5}) predictor(Zeros({batch, 2, 4, 4}));
    };
    EXPECT_GT(test::Fuzz(file.metadata.at(key), run, mutants).refused, 0);
  }
}

TEST(ModelFile, ErrorsNameTheFileAndTheCause) {
  Export(Linear(2), {Zeros({1, 3})}, ModelPath());
  const TensorFile file = LoadWithMetadata(ModelPath());
  const auto complaint = [&](const std::string& key, const std::string& from, const std::string& to) {
    Metadata metadata = file.metadata;
    metadata[key].replace(metadata[key].find(from), from.size(), to);
    Save(file.tensors, ModelPath(), metadata);
    return ErrorOf([] { ExportedModel::Load(ModelPath()); });
  };
  EXPECT_THAT(complaint("nnc.format", "1", "2"), AllOf(HasSubstr(ModelPath()), HasSubstr("has format \"2\"")));
  EXPECT_THAT(complaint("nnc.graphs", "matmul", "adam"), HasSubstr("any.nodes[0]: this program has no op \"adam\""));
  EXPECT_THAT(complaint("nnc.graphs", "matmul", "relu"), HasSubstr("relu cannot take the operands (f32[2, 3], "));
  EXPECT_THAT(complaint("nnc.graphs", "\"strides\": [3", "\"strides\": [4"), HasSubstr("does not lie within"));
  EXPECT_THAT(complaint("nnc.graphs", "\"input\": 0", "\"result\": 0"), HasSubstr("must be at most -1"));
  EXPECT_THAT(complaint("nnc.graphs", "[[1, 0], 3]", "[[1, 0], 4294967296]"), HasSubstr("more than 2^32 elements"));
  Save(file.tensors, ModelPath());
  EXPECT_THAT(ErrorOf([] { ExportedModel::Load(ModelPath()); }), HasSubstr("holds tensors but no graph"));
}

}  // namespace
}  // namespace nnc
