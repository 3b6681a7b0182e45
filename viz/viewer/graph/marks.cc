#include "viz/viewer/graph/marks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "viz/analysis/learning.h"
#include "viz/analysis/memory.h"
#include "viz/viewer/widgets.h"

namespace nnc::viewer {
namespace {

bool Carries(const Scene::Wire& wire, int value) { return std::ranges::binary_search(wire.values, value); }

void MarkSelection(Marks& marks, const GraphModel& model, const Picture& picture) {
  const Spot current = model.current();
  if (!current) return;
  const State& state = model.state();
  const Scene& scene = picture.scene;
  marks.selected_value = current.value;
  const auto light = [&](int node) {
    const int card = scene.card_of[node];
    if (scene.cards[card].node == node) {
      marks.cards[card].selected = true;
    } else {
      ++marks.cards[card].selected_inside;
    }
  };
  const bool is_kernel = state.selection().kind == Item::Kind::kKernel;
  if (is_kernel) {
    for (const int op : state.selected_ops()) {
      if (const int node = picture.tree->NodeOf(Item::Op(op)); node != kNone) light(node);
    }
  } else if (current.value == kNone || picture.tree->index().OpOf(Item::Value(current.value)) != kNone) {
    if (current.value == kNone || !(*picture.tree)[current.node].is_group()) light(current.node);
  }
  for (int id = 0; const Scene::Wire& wire : scene.wires) {
    const bool from = marks.cards[wire.from].selected;
    const bool to = marks.cards[wire.to].selected;
    Marks::Wire& marked = marks.wires[id++];
    marked.selected = Carries(wire, current.value);
    marked.touched = is_kernel ? from && to : current.value == kNone && (from || to);
  }
}

void MarkTrace(Marks& marks, const GraphModel& model, const Picture& picture) {
  if (!model.current()) return;
  const Scene& scene = picture.scene;
  const analysis::Index& index = picture.tree->index();
  const Item item = model.state().selection();
  if (!item) return;
  std::vector<bool> before(scene.cards.size());
  std::vector<bool> after(scene.cards.size());
  const auto add = [&](std::vector<bool>& side, const std::vector<int>& ops) {
    for (const int op : ops) {
      if (const int card = picture.CardOf(Item::Op(op)); card != kNone) side[card] = true;
    }
  };
  add(before, index.Ancestors(item));
  add(after, index.Descendants(item));
  add(before, model.state().selected_ops());
  add(after, model.state().selected_ops());
  after[scene.card_of[model.current().node]] = true;
  for (const Scene::Wire& wire : scene.wires) {
    if (picture.NodeOf(wire.from).kind == Node::Kind::kInput && before[wire.to]) before[wire.from] = true;
    if (picture.NodeOf(wire.to).kind == Node::Kind::kOutput && after[wire.from]) after[wire.to] = true;
  }
  for (int id = 0; const Scene::Wire& wire : scene.wires) {
    marks.wires[id++].dimmed = !(before[wire.from] && before[wire.to]) && !(after[wire.from] && after[wire.to]);
  }
  for (size_t card = 0; card < scene.cards.size(); ++card) {
    marks.cards[card].dimmed = !scene.cards[card].open && !before[card] && !after[card];
  }
}

void MarkWatches(Marks& marks, const State& state, const Picture& picture) {
  for (const std::string& path : state.watches()) {
    const Item value = picture.tree->index().Find(Item::Kind::kValue, path);
    if (const int card = picture.CardOf(value); card != kNone) {
      marks.cards[card].watched = true;
      marks.watched_values.push_back(value.id);
    }
  }
  std::ranges::sort(marks.watched_values);
}

void MarkTrouble(Marks& marks, const State& state, const Picture& picture) {
  const int program = picture.tree->index().program().id;
  const auto mark = [&](int value, Trouble trouble, int64_t step) {
    const int card = picture.CardOf(Item::Value(value));
    if (card == kNone) return;
    marks.cards[card].trouble = std::max(marks.cards[card].trouble, trouble);
    if (trouble != Trouble::kInfinity) marks.bad_values.push_back(value);
    marks.trouble_step = step;
  };
  if (const auto samples = state.run().SamplesAt(state.cursor()); samples && samples->program == program) {
    for (const record::Sample& sample : samples->samples) {
      if (sample.statistics.is_finite()) continue;
      mark(sample.value, sample.statistics.nans > 0 ? Trouble::kNaN : Trouble::kInfinity, samples->step);
    }
  }
  const std::vector<record::Problem>& failures = state.run().failures();
  const auto failure = std::find_if(failures.rbegin(), failures.rend(), [&](const record::Problem& problem) {
    return problem.program == program && problem.step <= state.cursor() && problem.value != kNone;
  });
  if (failure != failures.rend()) {
    const Scene& scene = picture.scene;
    marks.origin = absl::StrCat(FormatNumber(failure->element.AsDouble()), " starts here");
    mark(failure->value, Trouble::kOrigin, failure->step);
    std::vector<int> path = failure->path;
    for (const int value : path) mark(value, Trouble::kOnPath, failure->step);
    path.push_back(failure->value);
    std::ranges::sort(path);
    for (int id = 0; const Scene::Wire& wire : scene.wires) {
      const bool ends = picture.NodeOf(wire.to).kind == Node::Kind::kOutput;
      const bool is_bad =
          std::ranges::any_of(wire.values, [&](int value) { return std::ranges::binary_search(path, value); });
      Trouble& target = marks.cards[wire.to].trouble;
      if (is_bad && ends) target = Trouble::kOnPath;
      marks.wires[id++].on_path = is_bad && target >= Trouble::kOnPath;
    }
  }
  std::ranges::sort(marks.bad_values);
}

NodeMeasures GradientsOf(const GraphModel& model) {
  const std::optional<analysis::GradientSizes> sizes =
      analysis::GradientSizesAt(model.state().run(), model.state().cursor());
  const Hierarchy& tree = model.tree();
  if (!sizes || sizes->ops.size() != tree.index().graph().ops.size()) return {};
  std::vector<double> largest(tree.nodes().size(), NAN);
  for (int node = std::ssize(largest) - 1; node > 0; --node) {
    if (tree[node].kind == Node::Kind::kOp) largest[node] = sizes->ops[tree[node].id];
    largest[tree[node].parent] = std::fmax(largest[tree[node].parent], largest[node]);
  }
  return {sizes->step, largest};
}

// The scale spans the cards in sight. It is logarithmic for gradients, which differ by orders of magnitude.
void MarkHeat(Marks& marks, GraphModel& model, const Picture& picture) {
  NodeMeasures measures;
  std::string (*format)(double) = record::FormatNumber;
  const bool is_whole = model.tree().shown() != layout::Shown::kForward;
  const bool is_logarithmic = marks.color_by == ColorBy::kGradient;
  if (marks.color_by == ColorBy::kTime) {
    measures = model.Seconds();
    format = record::FormatSeconds;
    marks.scale.note = !measures.step ? "No step has been timed yet" : is_whole ? "time" : "time with gradients";
  } else if (marks.color_by == ColorBy::kMemory) {
    const std::vector<int64_t> bytes = analysis::MapMemory(picture.tree->index()).op_bytes;
    measures.nodes = model.AddUp({bytes.begin(), bytes.end()});
    format = record::FormatBytes;
    marks.scale.note = is_whole ? "bytes stored" : "bytes stored, with gradients";
  } else {
    measures = GradientsOf(model);
    marks.scale.note = measures.step ? "gradient RMS, logarithmic" : "No gradient has been sampled yet";
  }
  if (measures.nodes.empty()) return;
  if (measures.step) absl::StrAppend(&marks.scale.note, " · ", ProvenanceText(*measures.step));

  const Scene& scene = picture.scene;
  const auto measure_of = [&](size_t card) {
    return scene.cards[card].open || picture.NodeOf(card).ops == 0 ? NAN : measures.nodes[scene.cards[card].node];
  };
  double low = is_logarithmic ? std::numeric_limits<double>::infinity() : 0;
  double high = 0;
  for (size_t card = 0; card < scene.cards.size(); ++card) {
    if (const double measure = measure_of(card); std::isfinite(measure) && measure > 0) {
      low = std::min(low, measure);
      high = std::max(high, measure);
    }
  }
  low = std::min(low, high);
  marks.scale.low = format(low);
  marks.scale.high = format(high);
  for (size_t card = 0; card < scene.cards.size(); ++card) {
    const double measure = measure_of(card);
    if (std::isnan(measure)) continue;
    double heat = measure > 0 ? 1 : 0;
    if (measure > 0 && high > low)
      heat = is_logarithmic ? std::log(measure / low) / std::log(high / low) : measure / high;
    marks.cards[card].heat = std::min(heat, 1.0);
    marks.cards[card].measure = format(measure);
  }
}

}  // namespace

Marks::Marks(GraphModel& model, const Picture& picture, ColorBy color_by, bool trace)
    : cards(picture.scene.cards.size()), wires(picture.scene.wires.size()), color_by(color_by) {
  for (int id = 0; const Scene::Wire& wire : picture.scene.wires) {
    wires[id++].fused_away = picture.tree->index().IsFusedAway(picture.SpotOf(wire).value);
  }
  MarkSelection(*this, model, picture);
  if (trace) MarkTrace(*this, model, picture);
  MarkWatches(*this, model.state(), picture);
  MarkTrouble(*this, model.state(), picture);
  if (color_by != ColorBy::kFamily) MarkHeat(*this, model, picture);
}

}  // namespace nnc::viewer
