#include "viz/probe/inspection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "nnc/dynamic/backends.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/reduction.h"
#include "viz/guard/statistics.h"

namespace nnc::probe {
namespace {

using record::kNone;
using Span = record::Timeline::Span;

// Of the elements that one viewer gets from one step.
constexpr int64_t kMaxWindowElements = 2 * record::Window::kMaxElements;
// The activations that can give exactly 0.
constexpr std::array<std::string_view, 3> kActivations = {"relu", "gelu", "gelu_tanh"};

double RmsOf(const record::Statistics& statistics) { return std::hypot(statistics.mean, statistics.deviation); }

// Images have their channels second, and all else its features last.
record::Health::Activation DeadUnitsOf(int value, const Tensor& tensor) {
  const int unit_axis = tensor.rank() == 4 ? 1 : tensor.rank() - 1;
  Dims others;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis != unit_axis) others.push_back(axis);
  }
  return {value, tensor.size(unit_axis), guard::StatisticsOf(Any(tensor, others)).zeros};
}

// Cuts the window to fit a tensor that is not empty, and returns its planes of rows.
Tensor Through(record::Window& window, const Tensor& tensor) {
  const Layout& whole = tensor.layout();
  Layout view{.offset = whole.offset};
  Dims first;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    first.push_back(std::clamp<int64_t>(axis < window.first.size() ? window.first[axis] : 0, 0, whole.shape[axis] - 1));
    view.offset += first.back() * whole.strides[axis];
  }
  window.first = first;
  const auto add = [&](int& axis, int64_t& size) {
    if (axis >= whole.rank()) axis = kNone;
    size = axis == kNone ? 1 : std::clamp<int64_t>(size, 1, whole.shape[axis] - first[axis]);
    view.shape.push_back(size);
    view.strides.push_back(axis == kNone ? 1 : whole.strides[axis]);
  };
  add(window.plane_axis, window.planes);
  add(window.row_axis, window.rows);
  add(window.column_axis, window.columns);
  return tensor.AsStrided(view);
}

std::string BytesOf(const Tensor& tensor) {
  const Tensor packed = tensor.Contiguous();
  std::string bytes(packed.count() * SizeOf(packed.dtype()), '\0');
  BackendOf(packed.device()).Copy(bytes.data(), packed.data<void>(), bytes.size());
  return bytes;
}

}  // namespace

Inspection::Inspection(const ObservedStep& step, int64_t number, const Program& program, const Questions& questions,
                       Clock::time_point recorded, bool stands_still)
    : step_(step),
      program_(program),
      questions_(questions),
      follows_plan_(step.plan != nullptr && !step.plan->steps.empty() && !stands_still),
      recorded_(recorded),
      launched_(recorded),
      timeline_{number, program.id()},
      samples_{number, program.id()},
      health_{number, program.id()} {
  if (questions.timeline && follows_plan_) {
    timeline_.spans.reserve(step.plan->steps.size() + 1);
    Span& recording = timeline_.spans.emplace_back(SpanOf(step.start, recorded));
    recording.lane = Span::Lane::kHost;
    recording.label = "record";
  }
  if (questions.watches != nullptr) AskForWatches();
  if (questions.health) AskForHealth();
  if (subjects_.empty() && questions.survey == Questions::Survey::kNothing) return;
  reader_.emplace(step, follows_plan_);
  AskForSurvey();
  std::vector<Reader::Want> wants;
  for (const auto& [value, subject] : subjects_) wants.push_back({value, subject.replaces_parameter});
  reader_->Ask(wants, [this](auto&&... found) { Look(found...); });
  if (!follows_plan_) Read(0, nullptr);
}

void Inspection::AskForSurvey() {
  if (questions_.survey == Questions::Survey::kNothing) return;
  const std::vector<record::Value>& values = program_.described().graph.values;
  for (int id = 0; id < std::ssize(values); ++id) {
    if (values[id].kind == record::Value::Kind::kConstant) continue;
    if (questions_.survey == Questions::Survey::kAllValues || reader_->is_stored(id)) subjects_[id].is_sampled = true;
  }
}

void Inspection::AskForHealth() {
  const symbolic::Graph& graph = *step_.graph;
  const auto is_parameter = [&](int id) { return graph.values[id].kind == symbolic::Value::Kind::kParameter; };
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    if (is_parameter(id)) subjects_[id].is_sampled = true;
  }
  for (const StepNotes::Gradient& link : step_.notes->gradients) {
    if (is_parameter(link.value)) gradient_of_[link.value] = link.gradient;
  }
  for (const auto [parameter, gradient] : gradient_of_) subjects_[gradient].is_sampled = true;
  for (const symbolic::Update& update : graph.updates) {
    if (is_parameter(update.input)) subjects_[update.value].replaces_parameter = update.input;
  }
  for (const symbolic::Node& node : graph.nodes) {
    if (node.provenance.backward || std::ranges::find(kActivations, node.op->name) == kActivations.end()) continue;
    const Layout& layout = graph.values[node.first_result].layout;
    if (layout.rank() < 2 || layout.count() == 0) continue;
    subjects_[node.first_result].is_sampled = subjects_[node.first_result].is_activation = true;
  }
}

void Inspection::AskForWatches() {
  for (const auto& [viewer, watch] : *questions_.watches) {
    for (const std::string& path : watch.paths) {
      const int value = program_.ValueAt(path);
      if (value != kNone) subjects_[value].is_sampled = subjects_[value].is_watched = true;
    }
    int64_t elements = 0;
    for (const auto& [path, window] : watch.views) {
      const int value = program_.ValueAt(path);
      const int64_t count = value == kNone ? 0 : step_.graph->values[value].layout.count();
      elements += std::min(count, window.planes * window.rows * window.columns);
      if (count > 0 && elements <= kMaxWindowElements) subjects_[value].windows.emplace_back(viewer, window);
    }
  }
}

void Inspection::Read(int moment, const runtime::Bindings* bindings) {
  try {
    if (reader_) reader_->ReadAt(moment, bindings);
  } catch (const std::exception&) {
    error_ = std::current_exception();
    reader_.reset();
  }
}

void Inspection::Look(int value, const Tensor& tensor, record::Origin origin, const Tensor& before) {
  Subject& subject = subjects_.at(value);
  if (subject.is_sampled) {
    record::Sample& sample = samples_.samples.emplace_back(value, origin, guard::StatisticsOf(tensor));
    subject.statistics = sample.statistics;
    if (subject.is_watched) sample.histogram = guard::HistogramOf(tensor, sample.statistics);
  }
  if (subject.is_activation) health_.activations.push_back(DeadUnitsOf(value, tensor));
  if (before.defined()) {
    // An update's value lies in memory as the parameter does, whatever shape its op gave it.
    Layout like_before = before.layout();
    like_before.offset = tensor.layout().offset;
    subjects_.at(subject.replaces_parameter).change_rms =
        RmsOf(guard::StatisticsOf(tensor.AsStrided(like_before) - before));
  }
  for (auto [viewer, window] : subject.windows) {
    std::string bytes = BytesOf(Through(window, tensor));
    answers_.push_back(
        {record::Elements{samples_.step, program_.id(), value, origin, window, std::move(bytes)}, viewer});
  }
}

runtime::Tap* Inspection::tap() {
  launched_ = Clock::now();
  return follows_plan_ && (reader_ || questions_.timeline) ? this : nullptr;
}

void Inspection::BeforeStep(const runtime::Plan& /*plan*/, int kernel, const runtime::Bindings& bindings) {
  kernel_start_ = Clock::now();
  if (kernel > 0) return;
  Read(0, &bindings);
  const Clock::time_point now = Clock::now();
  time_in_tap_ += now - std::exchange(kernel_start_, now);
}

void Inspection::AfterStep(const runtime::Plan& /*plan*/, int kernel, const runtime::Bindings& bindings) {
  const Clock::time_point end = Clock::now();
  if (questions_.timeline) {
    const Clock::duration delay = launched_ - recorded_ + time_in_tap_;
    timeline_.spans.emplace_back(SpanOf(kernel_start_ - delay, end - delay)).kernel = kernel;
  }
  Read(kernel + 1, &bindings);
  time_in_tap_ += Clock::now() - end;
}

Span Inspection::SpanOf(Clock::time_point start, Clock::time_point end) const {
  using Seconds = std::chrono::duration<double>;
  return {.start = std::max(0.0, Seconds(start - step_.start).count()),
          .seconds = std::max(0.0, Seconds(end - start).count())};
}

void Inspection::AddEagerSpans() {
  int covered = 0;
  const auto add = [&](const ObservedStep::Piece& piece) {
    if (piece.node_count == 0) return;
    Span& span = timeline_.spans.emplace_back(SpanOf(piece.start, piece.end));
    // On a GPU these are the times of launches.
    span.lane = step_.graph->device.is_host() ? Span::Lane::kStream : Span::Lane::kHost;
    span.first_op = piece.first_node;
    span.op_count = piece.node_count;
    covered = piece.first_node + piece.node_count;
  };
  const Clock::time_point end = recorded_ + (Clock::now() - launched_);
  for (const ObservedStep::Piece& piece : step_.pieces) add(piece);
  add({covered, static_cast<int>(step_.graph->nodes.size()) - covered, recorded_, end});
}

void Inspection::AddParameters() {
  std::vector<bool> is_updated(step_.graph->values.size());
  for (const symbolic::Update& update : step_.graph->updates) is_updated[update.input] = true;
  for (const auto& [value, subject] : subjects_) {
    if (step_.graph->values[value].kind != symbolic::Value::Kind::kParameter) continue;
    // A figure that could not be read must not pass for "none".
    if (!subject.statistics || (is_updated[value] && !subject.change_rms)) continue;
    record::Health::Parameter parameter{value, RmsOf(*subject.statistics), {}, subject.change_rms.value_or(0)};
    if (const auto gradient = gradient_of_.find(value); gradient != gradient_of_.end()) {
      const std::optional<record::Statistics>& statistics = subjects_.at(gradient->second).statistics;
      if (!statistics) continue;
      parameter.gradient_rms = RmsOf(*statistics);
    }
    health_.parameters.push_back(parameter);
  }
}

std::vector<Answer> Inspection::TakeAnswers() {
  if (error_) std::rethrow_exception(error_);
  if (questions_.timeline) {
    if (step_.plan == nullptr) AddEagerSpans();
    answers_.push_back({std::move(timeline_)});
  }
  if (questions_.health) {
    AddParameters();
    std::ranges::sort(health_.activations, {}, &record::Health::Activation::value);
    answers_.push_back({std::move(health_)});
  }
  std::ranges::sort(samples_.samples, {}, &record::Sample::value);
  if (!samples_.samples.empty()) answers_.push_back({std::move(samples_)});
  return std::move(answers_);
}

}  // namespace nnc::probe
