// The fields of each record, in the order in which they are encoded. Writing and reading share these lists, and any
// change to them needs a new kFormatVersion.

#ifndef VIZ_RECORD_FIELDS_H_
#define VIZ_RECORD_FIELDS_H_

#include <concepts>
#include <type_traits>

#include "viz/record/records.h"

namespace nnc::record::wire {

template <typename T, typename Wanted>
concept Is = std::same_as<std::remove_const_t<T>, Wanted>;

constexpr DType LastOf(DType /*any*/) { return kAllDTypes.back(); }
constexpr Value::Kind LastOf(Value::Kind /*any*/) { return Value::Kind::kResult; }
constexpr Buffer::Place LastOf(Buffer::Place /*any*/) { return Buffer::Place::kTile; }
constexpr Link::Kind LastOf(Link::Kind /*any*/) { return Link::Kind::kWrites; }
constexpr Kernel::Kind LastOf(Kernel::Kind /*any*/) { return Kernel::Kind::kCollective; }
constexpr Receipt::Fate LastOf(Receipt::Fate /*any*/) { return Receipt::Fate::kApart; }
constexpr Status::State LastOf(Status::State /*any*/) { return Status::State::kStopped; }
constexpr Timeline::Span::Lane LastOf(Timeline::Span::Lane /*any*/) { return Timeline::Span::Lane::kStream; }
constexpr Origin LastOf(Origin /*any*/) { return Origin::kRecomputed; }
constexpr Control LastOf(Control /*any*/) { return Control::kRunOneStep; }

void Fields(auto& io, Is<Scope> auto& x) { io(x.parent, x.name); }
void Fields(auto& io, Is<OpType> auto& x) { io(x.name, x.attribute_names, x.updates_first_operand); }
void Fields(auto& io, Is<Value> auto& x) { io(x.kind, x.dtype, x.layout, x.producer, x.gradient, x.number, x.name); }
void Fields(auto& io, Is<Operand> auto& x) { io(x.value, x.view); }
void Fields(auto& io, Is<Op> auto& x) {
  io(x.type, x.attributes, x.operands, x.first_result, x.result_count, x.scope, x.file, x.line, x.backward, x.forward);
}
void Fields(auto& io, Is<Update> auto& x) { io(x.input, x.value); }
void Fields(auto& io, Is<Graph> auto& x) {
  io(x.files, x.scopes, x.types, x.values, x.ops, x.outputs, x.updates, x.loss);
}
void Fields(auto& io, Is<Buffer> auto& x) {
  io(x.dtype, x.shape, x.place, x.position, x.replaces, x.value, x.first_kernel, x.last_kernel);
}
void Fields(auto& io, Is<Link> auto& x) { io(x.kind, x.op, x.other); }
void Fields(auto& io, Is<Kernel> auto& x) {
  io(x.kind, x.title, x.ops, x.reads, x.writes, x.commits, x.flops, x.bytes, x.tiles, x.body, x.scratch_bytes, x.links,
     x.routine);
}
void Fields(auto& io, Is<Receipt> auto& x) { io(x.pass, x.fate, x.op, x.other, x.reason); }
void Fields(auto& io, Is<Plan> auto& x) { io(x.buffers, x.kernels, x.receipts, x.arena_bytes); }
void Fields(auto& io, Is<Program> auto& x) { io(x.id, x.graph, x.plan); }

void Fields(auto& io, Is<RunInfo> auto& x) { io(x.name, x.device, x.process, x.started, x.threads, x.directory); }
void Fields(auto& io, Is<Status> auto& x) { io(x.step, x.state, x.dropped, x.thinned); }
void Fields(auto& io, Is<Progress> auto& x) { io(x.step, x.program, x.start, x.seconds, x.loss); }
void Fields(auto& io, Is<Explanation::Stage> auto& x) { io(x.pass, x.kernels, x.buffers); }
void Fields(auto& io, Is<Explanation> auto& x) { io(x.program, x.stages, x.refusals, x.listings); }
void Fields(auto& io, Is<GeneratedSource> auto& x) { io(x.program, x.kernel, x.text); }
void Fields(auto& io, Is<Timeline::Span> auto& x) {
  io(x.lane, x.kernel, x.first_op, x.op_count, x.label, x.start, x.seconds);
}
void Fields(auto& io, Is<Timeline> auto& x) { io(x.step, x.program, x.spans); }
void Fields(auto& io, Is<Statistics> auto& x) {
  io(x.count, x.zeros, x.nans, x.infinities, x.min, x.max, x.mean, x.deviation);
}
void Fields(auto& io, Is<Sample> auto& x) { io(x.value, x.origin, x.statistics, x.histogram); }
void Fields(auto& io, Is<Samples> auto& x) { io(x.step, x.program, x.samples); }
void Fields(auto& io, Is<Health::Parameter> auto& x) { io(x.value, x.weight_rms, x.gradient_rms, x.update_rms); }
void Fields(auto& io, Is<Health::Activation> auto& x) { io(x.value, x.units, x.dead); }
void Fields(auto& io, Is<Health> auto& x) { io(x.step, x.program, x.parameters, x.activations); }
void Fields(auto& io, Is<Window> auto& x) {
  io(x.row_axis, x.column_axis, x.plane_axis, x.first, x.rows, x.columns, x.planes);
}
void Fields(auto& io, Is<Elements> auto& x) { io(x.step, x.program, x.value, x.origin, x.window, x.bytes); }
void Fields(auto& io, Is<Problem::Operand> auto& x) { io(x.value, x.statistics, x.element); }
void Fields(auto& io, Is<Problem> auto& x) {
  io(x.step, x.program, x.op, x.value, x.index, x.element, x.statistics, x.operands, x.path, x.message, x.failure_file);
}
void Fields(auto& io, Is<InputBytes> auto& x) { io(x.value, x.offset, x.bytes); }

void Fields(auto& io, Is<Watch::View> auto& x) { io(x.path, x.window); }
void Fields(auto& io, Is<Watch> auto& x) { io(x.paths, x.views, x.every_step); }
void Fields(auto& io, Is<WantSource> auto& x) { io(x.program, x.kernel); }

}  // namespace nnc::record::wire

#endif  // VIZ_RECORD_FIELDS_H_
