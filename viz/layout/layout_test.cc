#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "tests/support/fuzz.h"
#include "viz/bench/large_program.h"
#include "viz/layout/examples.h"
#include "viz/layout/graphviz.h"
#include "viz/layout/hierarchy.h"
#include "viz/layout/scene.h"

namespace nnc::layout {
namespace {

using analysis::Index;
using ::testing::ElementsAre;

Point SizeOf(int node, bool open) {
  return open ? Point{40.0f + node % 5 * 30, 0} : Point{96.0f + node % 3 * 48, 30.0f + node % 4 * 12};
}
Point OneSize(int, bool open) { return open ? Point{60, 0} : Point{176, 40}; }
bool Always(int) { return true; }
bool Never(int) { return false; }

std::vector<std::string> LabelsIn(const Hierarchy& tree, int node) {
  std::vector<std::string> labels;
  for (const int child : tree.ChildrenOf(node)) labels.push_back(tree.Label(child));
  return labels;
}

int NodeAt(const Hierarchy& tree, std::string_view path) { return tree.NodeOf(tree.index().Find(path)); }

bool Crosses(Point from, Point to, const Box& box) {
  float enter = 0;
  float leave = 1;
  for (const auto axis : {&Point::x, &Point::y}) {
    const float length = to.*axis - from.*axis;
    if (length == 0) {
      if (from.*axis < box.min.*axis || from.*axis > box.max.*axis) return false;
      continue;
    }
    const float a = (box.min.*axis - from.*axis) / length;
    const float b = (box.max.*axis - from.*axis) / length;
    enter = std::max(enter, std::min(a, b));
    leave = std::min(leave, std::max(a, b));
  }
  return enter <= leave;
}

// The first way in which a scene breaks the rules of a readable picture.
std::string FlawOf(const Hierarchy& tree, const Scene& scene) {
  const auto name = [&](int card) { return tree.Label(scene.cards[card].node) + "#" + std::to_string(card); };
  for (int a = 1; a < std::ssize(scene.cards); ++a) {
    const Scene::Card& card = scene.cards[a];
    if (!scene.cards[card.parent].box.Holds(card.box.Grown(4))) return name(a) + " sticks out of its frame";
    for (int b = 1; b < a; ++b) {
      if (scene.cards[b].parent == card.parent && scene.cards[b].box.Meets(card.box.Grown(4))) {
        return name(a) + " touches " + name(b);
      }
    }
  }
  std::set<std::tuple<int, int, int>> carried;
  for (const Scene::Wire& wire : scene.wires) {
    for (const int value : wire.values) carried.emplace(wire.from, wire.to, value);
    if (wire.line.empty()) continue;
    const std::string what = "the wire from " + name(wire.from) + " to " + name(wire.to);
    const auto is_on = [](Point point, const Box& box, bool top) {
      return box.min.x < point.x && point.x < box.max.x && std::abs(point.y - (top ? box.min.y : box.max.y)) < 0.1f;
    };
    if (!is_on(wire.line.front(), scene.cards[wire.from].box, wire.gradient)) return what + " starts elsewhere";
    if (!is_on(wire.line.back(), scene.cards[wire.to].box, !wire.gradient)) return what + " ends elsewhere";
    if (!scene.cards[0].box.Holds(wire.bounds)) return what + " leaves the scene";
    for (size_t i = 2; i < wire.line.size(); ++i) {
      const Point a = wire.line[i - 1] - wire.line[i - 2];
      const Point b = wire.line[i] - wire.line[i - 1];
      if (a.x * b.x + a.y * b.y < 0) return what + " doubles back";
    }
    for (int id = 1; id < std::ssize(scene.cards); ++id) {
      const Scene::Card& card = scene.cards[id];
      const auto holds = [&](int end) {
        return card.node < scene.cards[end].node && scene.cards[end].node < tree[card.node].end;
      };
      Box forbidden = card.box.Grown(id == wire.from || id == wire.to ? -0.5f : 2);
      if (holds(wire.from) || holds(wire.to)) forbidden = {card.box.min, card.box.min + Point{39, kHeader}};
      for (size_t i = 1; i < wire.line.size() && forbidden.Meets(wire.bounds); ++i) {
        if (Crosses(wire.line[i - 1], wire.line[i], forbidden)) return what + " crosses " + name(id);
      }
    }
  }
  for (const Edge& edge : tree.edges()) {
    const int from = scene.card_of[edge.from];
    const int to = scene.card_of[edge.to];
    if (from != to && !carried.contains({from, to, edge.value}))
      return "no wire from " + name(from) + " to " + name(to);
  }
  return "";
}

void AwaitGraphviz(Orderer& orderer) {
  for (orderer.Poll(); orderer.is_busy(); orderer.Poll()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

// Random links between neighbouring rows, which no order frees of crossings.
Layers Tangle(unsigned seed) {
  std::mt19937 random(seed);
  Sketch sketch = {.nodes = std::vector<Sketch::Node>(30)};
  for (int node = 5; node < 30; ++node) {
    for (int i = 0; i < 2; ++i) {
      const int tail = (node / 5 - 1) * 5 + random() % 5;
      sketch.links.push_back({{tail, static_cast<int>(random() % 3) - 1}, {node}, tail});
    }
  }
  return Layers(sketch);
}

TEST(Hierarchy, FoldsRepeatsAndDropsScopesOfOneOp) {
  const Index index(Transformer(12));
  const Hierarchy tree(index, Shown::kForward);
  EXPECT_THAT(LabelsIn(tree, 0),
              ElementsAre("tokens", "embedding", "block ×12", "matmul", "labels", "cross_entropy", "loss"));
  EXPECT_THAT(LabelsIn(tree, NodeAt(tree, "block0..block11")), ElementsAre("block0", "11 more"));
  EXPECT_THAT(LabelsIn(tree, NodeAt(tree, "block3")), ElementsAre("layer_norm", "attention", "add", "mlp", "add"));
  EXPECT_EQ(tree.HiddenScopes(NodeAt(tree, "block3/mlp/up/matmul")), "up");
  EXPECT_EQ(NodeAt(tree, "head"), NodeAt(tree, "head/matmul"));
  EXPECT_EQ(NodeAt(tree, "head.weight"), NodeAt(tree, "head/matmul"));
  EXPECT_THAT(tree.ChipsOf(index.Find("head/matmul").id), ElementsAre(index.Find("head.weight").id));
  EXPECT_EQ(tree[NodeAt(tree, "block3")].parameters, 6 * 8 * 16);
  EXPECT_EQ(tree[0].parameters, index.groups()[0].parameters);
}

TEST(Hierarchy, ShowsTheBackwardPassAndUpdatesOnRequest) {
  const Index index(Transformer(2));
  const Hierarchy forward(index, Shown::kForward);
  const Hierarchy all(index, Shown::kUpdates);
  const Item gradient = index.Counterpart(index.Find("block1/mlp/gelu"));
  EXPECT_EQ(forward.NodeOf(gradient), kNone);
  EXPECT_EQ(forward.NeededFor(gradient), Shown::kBackward);
  EXPECT_EQ(forward.NeededFor(index.Find("optimizer")), Shown::kUpdates);
  EXPECT_EQ(forward.NeededFor(index.Find("block1")), Shown::kForward);
  EXPECT_EQ(forward[0].ops, index.groups()[0].forward_ops);
  EXPECT_EQ(all[0].ops, index.graph().ops.size());
  EXPECT_EQ(all.ChipsOf(index.Find("optimizer/sgd").id).size(), 2);
}

TEST(Hierarchy, V10NothingHasMoreThan200Children) {
  for (const bool nested : {false, true}) {
    const Index index(bench::LargeProgram(100'000, nested));
    const Hierarchy tree(index, Shown::kForward);
    size_t most = 0;
    for (int node = 0; node < tree[0].end; ++node) most = std::max(most, tree.ChildrenOf(node).size());
    EXPECT_LE(most, kMaxChildren);
    EXPECT_EQ(tree[0].ops, 100'000);

    const int target = tree.NodeOf(Item::Op(77'777));
    Orderer orderer;
    const auto holds_target = [&](int node) { return node < target && target < tree[node].end; };
    const Scene scene = Compose(tree, {holds_target, SizeOf, Point{800, 600}}, orderer);
    EXPECT_EQ(scene.cards[scene.card_of[target]].node, target);
    EXPECT_LE(scene.cards.size(), 3 * kMaxChildren);
    EXPECT_EQ(FlawOf(tree, scene), "");
  }
}

TEST(Scene, NothingOverlapsAndWiresAvoidCards) {
  int wrapped = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    const Index index(RandomProgram(3 + seed % 60, seed));
    const Hierarchy tree(index, static_cast<Shown>(seed % 3));
    Orderer orderer;
    SceneOptions options = {[&](int node) { return (node + seed) % 4 > 0; }, SizeOf, Point{1200, 500}};
    const Scene scene = Compose(tree, options, orderer);
    ASSERT_EQ(FlawOf(tree, scene), "") << "seed " << seed;
    wrapped += scene.breaks.begin()->second.empty() ? 0 : 1;
    options.is_open = Always;
    options.breaks = scene.breaks;
    ASSERT_EQ(FlawOf(tree, Compose(tree, options, orderer)), "") << "seed " << seed << ", all open";
  }
  EXPECT_GT(wrapped, 30);
}

TEST(Scene, TooManyEdgesAreCountedAndTheRestRouted) {
  record::Program program = bench::LargeProgram(150, false);
  std::mt19937 random(1);
  for (int op = 1; op < 150; ++op) {
    for (int i = 0; i < 6; ++i)
      program.graph.ops[op].operands.push_back({program.graph.ops[random() % op].first_result});
  }
  const Index index(program);
  const Hierarchy tree(index, Shown::kForward);
  Orderer orderer;
  const Scene scene = Compose(tree, {Never, SizeOf}, orderer);
  EXPECT_GT(scene.unrouted, 0);
  EXPECT_EQ(scene.unrouted, std::ranges::count_if(scene.wires, [](const auto& wire) { return wire.line.empty(); }));
  EXPECT_EQ(FlawOf(tree, scene), "");
}

TEST(Scene, AModelStandsOnOneLineThroughItsFramesWithGradientsAtItsRight) {
  const Index index(Transformer(3));
  for (const Shown shown : {Shown::kForward, Shown::kBackward}) {
    const Hierarchy tree(index, shown);
    Orderer orderer;
    const Scene scene = Compose(tree, {Always, OneSize}, orderer);
    const auto box = [&](std::string_view path) { return scene.cards[scene.card_of[NodeAt(tree, path)]].box; };
    const auto expect_line = [&](const std::vector<const char*>& paths) {
      for (const char* path : paths) EXPECT_NEAR(box(path).center().x, box(paths[0]).center().x, 0.01) << path;
    };
    EXPECT_EQ(box("labels").min.y, box("head").min.y);
    if (shown == Shown::kForward) {
      expect_line({"tokens", "embed", "block0/norm", "block1/attention/attention", "block2/mlp/gelu", "head"});
      continue;
    }
    // Among the gradients' lanes, the line steps aside where it enters a frame with parallel branches.
    expect_line({"block0/attention/attention", "block0/add", "block0/mlp/gelu", "block1/norm"});
    EXPECT_GT(box("block1/mlp/gelu_backward.grad").min.x, box("block1/mlp/gelu").max.x);
  }
}

TEST(Scene, ALongChainFillsAWidePanelAndKeepsItsColumns) {
  const Index index(bench::LargeProgram(300, true));
  const Hierarchy tree(index, Shown::kForward);
  const int block = NodeAt(tree, "stage0/block3");
  const auto above_blocks = [&](int node) { return tree[node].ops > 10; };
  Orderer orderer;
  const Scene scene = Compose(tree, {above_blocks, OneSize, Point{1000, 700}}, orderer);
  EXPECT_GE(ScaleToFit(scene.size(), {1000, 700}), 0.7f);
  const auto also_one = [&](int node) { return above_blocks(node) || node == block; };
  const Scene opened = Compose(tree, {also_one, OneSize, Point{1000, 700}, scene.breaks}, orderer);
  EXPECT_EQ(opened.breaks, scene.breaks);
  EXPECT_EQ(FlawOf(tree, opened), "");
}

TEST(Orderer, EqualBlocksAreOrderedOnce) {
  const auto orders_for = [](int blocks) {
    const Index index(Transformer(blocks));
    Orderer orderer;
    Compose(Hierarchy(index, Shown::kBackward), {Always, OneSize}, orderer);
    return orderer.counts().ordered;
  };
  EXPECT_EQ(orders_for(24), orders_for(6));
}

TEST(Orderer, GraphvizTakesOverWhereItDoesBetter) {
  Graphviz graphviz = FindGraphviz();
  ASSERT_FALSE(graphviz.program.empty());
  graphviz.limit = std::chrono::seconds(60);
  Orderer orderer(graphviz);
  int64_t before = 0;
  int64_t after = 0;
  for (unsigned seed = 0; seed < 6; ++seed) {
    const Layers layers = Tangle(seed);
    before += CountCrossings(layers, orderer.OrderOf(layers));
    AwaitGraphviz(orderer);
    after += CountCrossings(layers, orderer.OrderOf(layers));
  }
  EXPECT_EQ(orderer.counts().answered, 6);
  EXPECT_LT(after, before);

  const Index index(RandomProgram(60, 7));
  const Hierarchy tree(index, Shown::kBackward);
  Compose(tree, {Always, SizeOf}, orderer);
  AwaitGraphviz(orderer);
  EXPECT_EQ(FlawOf(tree, Compose(tree, {Always, SizeOf}, orderer)), "");
  EXPECT_EQ(orderer.counts().failed, 0);
}

TEST(Orderer, V10TheBuiltInOrderStaysIfGraphvizIsMissingBrokenOrHung) {
  for (const std::filesystem::path& program :
       {std::filesystem::path("/nonexistent/dot"), Script("fails", "exit 1"), Script("babbles", "yes"),
        Script("lies", "printf 'graph\\nnode 0 1 1\\nstop\\n'"), Script("hangs", "sleep 600")}) {
    Orderer orderer({program, std::chrono::milliseconds(50)});
    for (unsigned seed = 0; seed < 5; ++seed) {
      const Layers layers = Tangle(seed);
      EXPECT_EQ(orderer.OrderOf(layers), SweptOrder(layers)) << program;
      AwaitGraphviz(orderer);
      EXPECT_EQ(orderer.OrderOf(layers), SweptOrder(layers)) << program;
    }
    EXPECT_EQ(orderer.counts().failed, 3) << program << " is not asked for ever";
  }
}

TEST(Orderer, EndsAGraphvizThatIsStillRunning) {
  const std::filesystem::path program = Script("waits", "echo $$ > \"$0.pid\"; exec sleep 600");
  pid_t child = 0;
  {
    Orderer orderer({program, std::chrono::seconds(600)});
    orderer.OrderOf(Tangle(0));
    while (!(std::ifstream(program.string() + ".pid") >> child))
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  EXPECT_NE(kill(child, 0), 0);
}

TEST(Graphviz, IsFoundOnThePathFirst) {
  const std::string path = std::getenv("PATH");
  const std::filesystem::path mine = Script("dot", "");
  setenv("PATH", (".:" + mine.parent_path().string()).c_str(), 1);
  EXPECT_EQ(FindGraphviz().program, mine);
  setenv("PATH", "/nonexistent", 1);
  EXPECT_TRUE(FindGraphviz().program.string().ends_with("/bin/dot"));
  setenv("PATH", path.c_str(), 1);
}

TEST(Graphviz, WhateverItPrintsGivesAWholeOrderOrNone) {
  const Layers layers = Tangle(0);
  std::string plain = "graph 1 9 9\n";
  for (size_t vertex = 0; vertex < layers.vertices.size(); ++vertex) {
    plain += "node " + std::to_string(vertex) + " " + std::to_string(vertex * 7 % 11) + ".5 1 1 1 \"\" solid box\n";
  }
  const test::FuzzCounts counts = test::Fuzz(
      plain + "stop\n",
      [&](const std::string& text) {
        const std::optional<Order> order = ReadOrder(text, layers);
        if (!order) Fail("refused");
        EXPECT_TRUE(std::ranges::equal(*order, SweptOrder(layers), std::ranges::is_permutation));
      },
      300);
  EXPECT_GT(counts.refused, 0);
  EXPECT_GT(counts.read, 0);
}

}  // namespace
}  // namespace nnc::layout
