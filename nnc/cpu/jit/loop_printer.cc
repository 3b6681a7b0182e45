#include "nnc/cpu/jit/loop_printer.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "nnc/cpu/jit/arithmetic.h"
#include "nnc/kernel/scalar_math.h"
#include "nnc/kernel/stages.h"

namespace nnc::cpu::jit {
namespace {

using kernel::Id;

// The copies of the code in one turn of a loop.
using Turn = std::vector<Coordinate>;
// Outer points that run side by side.
using Tile = std::vector<Point>;

Tile Extend(const Tile& tile, int axis, const Turn& turn) {
  Tile extended;
  for (const Point& point : tile) {
    for (const Coordinate& coordinate : turn) extended.emplace_back(point).coordinates[axis] = coordinate;
  }
  return extended;
}

class LoopPrinter {
 public:
  LoopPrinter(const Source& source, Function& function)
      : source_(source),
        schedule_(source.schedule),
        function_(function),
        points_(source, function),
        stages_(kernel::Stages(source.kernel)) {}

  // The last task loop runs over part of a row, and one more loop over the rows that the others make.
  void PrintTasks() {
    const Point origin{Turn(source_.kernel.axes.size()), Values(source_.kernel.code.size())};
    if (schedule_.task_loops == 0) return PrintOuterLoops(0, {origin});
    const int last = schedule_.task_loops - 1;
    const Value begin = function_.parameter(kFirstTask);
    const Value end = function_.parameter(kEndTask);
    if (last == 0) return PrintTurns(last, {origin}, begin, end);

    const Value row_length = Turns(schedule_.outer[last]);
    function_.Loop(begin / row_length, (end - 1) / row_length + 1, 1, {}, [&](Value row, const Values&) {
      Tile tile = {origin};
      Value rest = row;
      for (int loop = last - 1; loop >= 0; --loop) {
        const int axis = schedule_.outer[loop];
        const Value quotient = loop == 0 ? function_.Constant(0) : rest / Turns(axis);
        tile = Extend(tile, axis, FullTurn(axis, (rest - quotient * Turns(axis)) * schedule_.Step(axis)));
        rest = quotient;
      }
      const Value row_begin = row * row_length;
      PrintTurns(last, tile, AtLeast(begin - row_begin, 0), AtMost(end - row_begin, row_length));
      return Values();
    });
  }

 private:
  using TurnBody = absl::FunctionRef<Values(const Turn& turn, Values carried)>;

  Value Extent(int axis) const { return points_.Print(source_.signature.Extent(axis)); }
  Value Turns(int axis) const { return (Extent(axis) + (schedule_.Step(axis) - 1)) / schedule_.Step(axis); }
  int Lanes(int axis) const { return axis == schedule_.vector_axis ? schedule_.lanes : 1; }

  Value FirstLanes(Value count) const { return function_.Iota(kInt32, schedule_.lanes) < Convert(count, kInt32); }

  Turn TurnOver(int axis, Value index, int64_t points) const {
    Turn turn;
    for (int64_t delta = 0; delta < points; delta += Lanes(axis)) {
      const bool is_partial = points - delta < Lanes(axis);
      turn.push_back({index, delta, points, is_partial ? FirstLanes(function_.Constant(points - delta)) : Value()});
    }
    return turn;
  }

  Turn FullTurn(int axis, Value index) const { return TurnOver(axis, index, schedule_.Step(axis)); }

  // Runs over points [begin, end) of an axis. Each is a multiple of the step, but `end` may be the extent.
  Values Cover(int axis, Value begin, Value end, Values carried, TurnBody body) {
    const int64_t step = schedule_.Step(axis);
    const Value extent = Extent(axis);
    const Value whole = step == 1 ? extent : extent / step * step;
    if (!whole.Is(0)) {
      carried = function_.Loop(begin, step == 1 ? end : AtMost(end, whole), step, std::move(carried),
                               [&](Value index, const Values& values) { return body(FullTurn(axis, index), values); });
    }
    if (step == 1) return carried;
    if (const std::optional<Number> rest = (extent - whole).AsConstant()) {
      if (rest->bits() == 0) return carried;
      return function_.Loop(whole, end, step, std::move(carried), [&](Value index, const Values& values) {
        return body(TurnOver(axis, index, rest->bits()), values);
      });
    }
    return function_.Loop(whole, end, Lanes(axis), std::move(carried), [&](Value index, const Values& values) {
      return body({{index, 0, 1, Lanes(axis) > 1 ? FirstLanes(extent - index) : Value()}}, values);
    });
  }

  void PrintTurns(int loop, const Tile& tile, Value first_turn, Value end_turn) {
    const int axis = schedule_.outer[loop];
    const int64_t step = schedule_.Step(axis);
    const Value end = step == 1 ? end_turn : AtMost(end_turn * step, Extent(axis));
    Cover(axis, first_turn * step, end, {}, [&](const Turn& turn, const Values&) {
      PrintOuterLoops(loop + 1, Extend(tile, axis, turn));
      return Values();
    });
  }

  void PrintOuterLoops(int loop, Tile tile) {
    if (loop < std::ssize(schedule_.outer)) {
      return PrintTurns(loop, tile, function_.Constant(0), Turns(schedule_.outer[loop]));
    }
    for (const kernel::Stage& stage : stages_) {
      for (Point& point : tile) {
        for (const Id id : stage.once) points_.Print(id, point);
      }
      if (!stage.loop.empty()) PrintStageLoop(stage.loop, tile);
    }
  }

  bool ReducesLanes() const { return schedule_.vector_axis >= 0 && source_.kernel.axes[schedule_.vector_axis].inner; }
  // How many accumulators a reduction has: one for each vector of a turn along a row.
  int Chains() const { return ReducesLanes() ? std::min(schedule_.unroll[schedule_.vector_axis], kChains) : 1; }

  Value Combine(Id reduction, Value term, Value total) const {
    const kernel::Instruction& code = source_.kernel.code[reduction];
    return Compute(kernel::CombinerOf(code.op), code.dtype, {term, total});
  }

  // Accumulators are listed by point, then by reduction, then by chain.
  void PrintStageLoop(std::span<const Id> body, Tile& tile) {
    std::vector<std::pair<Point*, Id>> reductions;
    Values accumulators;
    for (Point& point : tile) {
      for (const Id id : body) {
        const kernel::Instruction& code = source_.kernel.code[id];
        if (!IsReduction(code.op)) continue;
        reductions.emplace_back(&point, id);
        const Value identity = function_.Constant(kernel::IdentityOf(code.op, code.dtype));
        accumulators.insert(accumulators.end(), Chains(), Broadcast(identity, schedule_.lanes));
      }
    }
    accumulators = PrintInnerLoops(0, body, tile, 0, std::move(accumulators));
    auto accumulator = accumulators.begin();
    for (const auto& [point, id] : reductions) {
      Value total = *accumulator++;
      for (int chain = 1; chain < Chains(); ++chain) total = Combine(id, *accumulator++, total);
      point->values[id] = ReducesLanes() ? CombineLanes(id, total) : total;
    }
  }

  Values PrintInnerLoops(int loop, std::span<const Id> body, Tile tile, int chain, Values accumulators) {
    if (loop == std::ssize(schedule_.inner)) return PrintBody(body, std::move(tile), chain, std::move(accumulators));
    const int axis = schedule_.inner[loop];
    return Cover(
        axis, function_.Constant(0), Extent(axis), std::move(accumulators), [&](const Turn& turn, Values values) {
          for (int copy = 0; copy < std::ssize(turn); ++copy) {
            const int next_chain = axis == schedule_.vector_axis ? copy % Chains() : chain;
            values = PrintInnerLoops(loop + 1, body, Extend(tile, axis, {turn[copy]}), next_chain, std::move(values));
          }
          return values;
        });
  }

  Values PrintBody(std::span<const Id> body, Tile tile, int chain, Values accumulators) {
    int position = chain;
    for (Point& point : tile) {
      const Value active = ReducesLanes() ? point.coordinates[schedule_.vector_axis].active : Value();
      for (const Id id : body) {
        const kernel::Instruction& code = source_.kernel.code[id];
        if (!IsReduction(code.op)) {
          points_.Print(id, point);
          continue;
        }
        Value& total = accumulators[position];
        const Value combined = Combine(id, point.values[code.args[0]], total);
        total = active.exists() ? Select(active, combined, total) : combined;
        position += Chains();
      }
    }
    return accumulators;
  }

  Value CombineLanes(Id reduction, Value total) const {
    while (total.is_vector()) {
      const int half = total.lanes / 2;
      total = Combine(reduction, Shuffle(total, total, Sequence(half, half)), Shuffle(total, total, Sequence(half)));
    }
    return total;
  }

  const Source& source_;
  const Schedule& schedule_;
  Function& function_;
  PointPrinter points_;
  std::vector<kernel::Stage> stages_;
};

}  // namespace

void PrintKernel(const Source& source, const std::string& name, LLVMModuleRef module) {
  using enum Function::Parameter;
  Function function(module, name, {kAddress, kAddress, kInteger, kInteger, kAddress});
  LoopPrinter(source, function).PrintTasks();
}

}  // namespace nnc::cpu::jit
