#include "nnc/cuda/codegen/printer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "nnc/cuda/codegen/analysis.h"
#include "nnc/cuda/codegen/expressions.h"
#include "nnc/kernel/scalar_math.h"
#include "nnc/kernel/signature.h"
#include "nnc/kernel/stages.h"

namespace nnc::cuda {
namespace {

using absl::StrCat;
using absl::Substitute;
using kernel::Id;
using kernel::Instruction;
using kernel::Kernel;
using kernel::kNone;
using kernel::Op;

constexpr int kMaxUnrolledTrips = 9;
constexpr int kMaxPreloadedBytes = 192;  // A thread's share of the registers.

// In the code, i2 is the position along axis 2, v5 the value of instruction 5, and e an element of a vector.
class Printer {
 public:
  Printer(const Kernel& kernel, const Target& target, const PrintOptions& options)
      : kernel_(kernel),
        target_(target),
        options_(options),
        signature_(kernel, target.specialize),
        schedule_(ChooseSchedule(kernel, target)),
        stages_(Stages(kernel)),
        varying_(VaryingAxes(kernel)),
        narrow_(NarrowIntegers(kernel)),
        preloaded_(kernel.code.size()),
        last_(static_cast<int>(kernel.axes.size()) - 1) {}

  Source Print() && {
    DeclareParameters();
    Open("FUNCTION void Run(const Parameters& p, u32 block)");
    PrintPosition();
    Preload();
    PostponeToTheEnd();
    for (const kernel::Stage& stage : stages_) {
      if (&stage == &stages_.back()) {
        PrintEnd(stage.once);
      } else {
        for (const Id id : stage.once) PrintInstruction(id);
        if (!stage.loop.empty()) PrintLoop(stage.loop);
      }
    }
    Close();
    return {.text = text_ + EntryPoint(schedule_.threads()),
            .parameters = std::move(parameters_),
            .blocks = schedule_.blocks,
            .threads = schedule_.threads(),
            .static_shared_bytes = SharedWords() * 8,
            .body_size = text_.size()};
  }

 private:
  template <typename... Args>
  void Line(std::string_view format, const Args&... args) {
    text_.append(size_t{2} * depth_, ' ');
    absl::SubstituteAndAppend(&text_, format, args...);
    text_ += '\n';
  }
  void Open(std::string_view head) {
    Line("$0 {", head);
    ++depth_;
  }
  void Close(std::string_view tail = "") {
    --depth_;
    Line("}$0", tail);
  }

  const Instruction& Code(Id id) const { return kernel_.code[id]; }
  bool IsNumber(const Instruction& access) const { return std::ranges::count(options_.numbers, access.buffer) > 0; }
  bool IsVector(Id id) const { return id != kNone && schedule_.vector > 1 && (varying_[id] >> last_ & 1) != 0; }
  DType ScalarType(Id id) const { return narrow_[id] ? kInt32 : Code(id).dtype; }
  std::string Type(Id id) const {
    const std::string_view scalar = Name(ScalarType(id));
    return IsVector(id) ? Substitute("Vector<$0, $1>", scalar, schedule_.vector) : std::string(scalar);
  }
  std::string Value(Id id) const { return id == kNone ? "" : StrCat("v", id, IsVector(id) ? "[e]" : ""); }
  std::string EachElement(bool is_vector) const { return is_vector ? StrCat("EACH(e, ", schedule_.vector, ") ") : ""; }

  static std::string Shape(kernel::ShapeValue value, std::string_view type = "Index") {
    return value.is_constant() ? IntegerLiteral(value.value) : Substitute("($0)p.s$1", type, value.argument);
  }

  void DeclareParameters() {
    const auto declare = [&](const std::string& field, Parameter::Kind kind, int64_t value) {
      Line("$0;", field);
      parameters_.push_back({kind, value});
    };
    Open("struct Parameters");
    const std::vector<int> buffers = BuffersOf(kernel_);
    for (size_t slot = 0; slot < buffers.size(); ++slot) {
      const Instruction& access = *std::ranges::find(kernel_.code, buffers[slot], &Instruction::buffer);
      if (IsNumber(access)) {
        declare(StrCat("i64 b", slot), Parameter::Kind::kNumber, access.buffer);
      } else {
        declare(StrCat(Name(access.dtype), "* b", slot), Parameter::Kind::kAddress, access.buffer);
      }
    }
    for (size_t i = 0; i < signature_.arguments().size(); ++i) {
      declare(StrCat("i64 s", i), Parameter::Kind::kConstant, signature_.arguments()[i]);
    }
    if (options_.commits || Contains(kernel_, Op::kCheckIndex)) {
      declare("FaultFlag* fault", Parameter::Kind::kFaultFlag, 0);
    }
    for (Id id = 0; id < std::ssize(kernel_.code); ++id) {
      if (Code(id).op == Op::kCheckIndex) declare(StrCat("i64 site", id), Parameter::Kind::kFaultSite, id);
    }
    Close(";");
  }

  // In vectors, for the last axis.
  std::string Steps(int axis) const {
    const std::string extent = StrCat("(Count)", Shape(signature_.Extent(axis)));
    return axis == last_ && schedule_.vector > 1 ? Substitute("($0 / $1)", extent, schedule_.vector) : extent;
  }

  std::vector<int> Axes(bool inner) const {
    std::vector<int> axes;
    for (int axis = last_; axis >= 0; --axis) {
      if (kernel_.axes[axis].inner == inner) axes.push_back(axis);
    }
    return axes;
  }

  void PrintCount(std::string_view name, bool inner) {
    std::vector<std::string> factors;
    for (const int axis : Axes(inner)) factors.push_back(Steps(axis));
    Line("const Count $0 = $1;", name, factors.empty() ? "1" : absl::StrJoin(factors, " * "));
  }

  // Takes a point's number apart.
  void PrintCoordinates(std::string rest, bool inner) {
    const std::vector<int> axes = Axes(inner);
    for (const int axis : axes) {
      const std::string step = axis == axes.back() ? rest : StrCat(rest, " % ", Steps(axis));
      Line("const Index i$0 = $1$2;", axis, step,
           axis == last_ && schedule_.vector > 1 ? StrCat(" * ", schedule_.vector) : "");
      absl::StrAppend(&rest, " / ", Steps(axis));
    }
  }

  // For the prelude's reductions.
  int SharedWords() const {
    if (schedule_.kind == Schedule::Kind::kColumns) {
      return schedule_.teams * kMaxVector + schedule_.threads() * schedule_.vector;
    }
    return schedule_.kind == Schedule::Kind::kRows && schedule_.team > 1 ? kWarpSize : 0;
  }

  void PrintPosition() {
    Line(NeedsWideIndices(kernel_) ? "typedef i64 Index; typedef u64 Count;" : "typedef i32 Index; typedef u32 Count;");
    PrintCount("outer_count", false);
    PrintCount("inner_count", true);
    const int team = schedule_.team;
    const int teams = schedule_.teams;
    Line("__builtin_assume(threadIdx.x < $0);", schedule_.threads());
    if (schedule_.kind == Schedule::Kind::kOwners) {
      Line("const Count warp = (Count)block * $0 + threadIdx.x / 32;", teams / kWarpSize);
      Line("const Count member = warp % $0, wanted = warp / $0 * 32 + threadIdx.x % 32;", team);
    } else if (schedule_.kind == Schedule::Kind::kRows) {
      Line("const Count member = threadIdx.x % $0, wanted = (Count)block * $1 + threadIdx.x / $0;", team, teams);
    } else {
      Line("const Count member = threadIdx.x / $0, wanted = (Count)block * $0 + threadIdx.x % $0;", teams);
    }
    if (SharedWords() > 0) Line("__shared__ u64 shared[$0];", SharedWords());
    // A thread beyond the end repeats the last point without storing, so that it meets every barrier.
    Line("const bool active = wanted < outer_count;");
    if (team == 1 && schedule_.kind == Schedule::Kind::kRows) Line("if (!active) return;");
    Line("const Count outer = active ? wanted : outer_count - 1;");
    PrintCoordinates("outer", false);
    Line("AwaitEarlierKernels();");
    Line("const bool stores = $0;", options_.commits ? "active && !p.fault->raised" : "active");
  }

  int64_t InnerSteps() const {
    return InnerCount(kernel_) / (last_ >= 0 && kernel_.axes[last_].inner ? schedule_.vector : 1);
  }
  int64_t Trips() const { return DivideUp(InnerSteps(), schedule_.team); }
  bool Unrolls() const {
    return target_.specialize && schedule_.kind != Schedule::Kind::kOwners && Trips() <= kMaxUnrolledTrips;
  }

  void OpenLoop() {
    if (Unrolls()) {
      Open(Substitute("EACH(trip, $0) if (const Count inner = member + trip * $1; trip < $2 || inner < inner_count)",
                      Trips(), schedule_.team, InnerSteps() / schedule_.team));
    } else {
      Line("#pragma unroll $0", target_.specialize && kernel_.code.size() < 64 ? 4 : 1);
      Open(Substitute("for (Count inner = member; inner < inner_count; inner += $0)", schedule_.team));
    }
    PrintCoordinates("inner", true);
  }

  // Reads a short row into registers, so that all its loads are in flight at once and later loops need none.
  void Preload() {
    if (!Unrolls()) return;
    std::vector<Id> loads;
    int64_t bytes = 0;
    for (Id id = 0; id < std::ssize(kernel_.code); ++id) {
      if (Code(id).op != Op::kLoad || !IsPlainAccess(Code(id)) || (varying_[id] & InnerAxes(kernel_)) == 0) continue;
      bytes += Trips() * std::max(4, SizeOf(Code(id).dtype) * (IsVector(id) ? schedule_.vector : 1));
      if (bytes * std::max(1, schedule_.threads() / 512) > kMaxPreloadedBytes) break;
      loads.push_back(id);
      Line("$0 row$1[$2];", Type(id), id, Trips());
    }
    if (loads.empty()) return;
    OpenLoop();
    for (const Id id : loads) {
      PrintInstruction(id);
      Line("row$0[trip] = v$0;", id);
      preloaded_[id] = true;
    }
    Close();
  }

  void PrintLoop(const std::vector<Id>& body) {
    for (const Id id : body) {
      const Instruction& code = Code(id);
      if (IsReduction(code.op)) Define(id, Literal(kernel::IdentityOf(code.op, code.dtype)), /*is_mutable=*/true);
    }
    if (schedule_.kind == Schedule::Kind::kOwners) {
      OpenOwnedPoints(body);
    } else {
      OpenLoop();
    }
    for (const Id id : body) PrintInstruction(id);
    Close();
    if (schedule_.kind == Schedule::Kind::kOwners) Close();
    for (const Id id : body) {
      if (IsReduction(Code(id).op) && schedule_.team > 1) PrintTeamReduction(id);
    }
  }

  // The warp looks at 32 inner points at once, and then visits in order those whose targets it owns.
  void OpenOwnedPoints(const std::vector<Id>& body) {
    const Id store = body.back();
    Open("for (Count first = 0; first < inner_count; first += 32)");
    Line("bool owned = false;");
    Open("if (const Count inner = first + threadIdx.x % 32; inner < inner_count)");
    PrintCoordinates("inner", true);
    for (const Id id : body) {
      if (id != store && (varying_[id] & ~InnerAxes(kernel_)) == 0) PrintInstruction(id);
    }
    Line("owned = OwnerOf((i64)($0) + $1, $2) == member;", Index(store, InnerAxes(kernel_)), Value(Code(store).args[1]),
         schedule_.team);
    Close();
    Open("for (u32 rest = __ballot_sync(~0u, owned); rest != 0; rest &= rest - 1)");
    Line("const Count inner = first + __ffs(rest) - 1;");
    PrintCoordinates("inner", true);
  }

  void PrintTeamReduction(Id id) {
    const DType dtype = Code(id).dtype;
    const std::string combine = Substitute("[]($0 a, $0 b) -> $0 { return $1; }", Name(dtype),
                                           Arithmetic(kernel::CombinerOf(Code(id).op), dtype, dtype, {"a", "b"}));
    if (schedule_.kind == Schedule::Kind::kRows) {
      Line("ReduceRow<$0>(v$1, shared, $2);", schedule_.team, id, combine);
    } else {
      Line("ReduceColumns<$0, $1, $2>(($3*)&v$4, shared, $5);", schedule_.teams, schedule_.threads(),
           IsVector(id) ? schedule_.vector : 1, Name(dtype), id, combine);
    }
  }

  // Arithmetic that no loop needs is left to one member of a team. An optimiser's powers in f64 are such.
  void PostponeToTheEnd() {
    std::vector<bool> stays(kernel_.code.size());
    for (const kernel::Stage& stage : std::span(stages_).first(stages_.size() - 1)) {
      for (const Id id : stage.once) stays[id] = !kernel::IsArithmetic(Code(id).op);
      for (const Id id : stage.loop) stays[id] = true;
    }
    for (Id id = static_cast<Id>(stays.size()) - 1; id >= 0; --id) {
      for (const Id arg : Code(id).args) {
        if (stays[id] && arg != kNone) stays[arg] = true;
      }
    }
    std::vector<Id> end;
    for (kernel::Stage& stage : stages_) {
      std::ranges::copy_if(stage.once, std::back_inserter(end), [&](Id id) { return !stays[id]; });
      std::erase_if(stage.once, [&](Id id) { return !stays[id]; });
    }
    stages_.back().once = std::move(end);
  }

  // What follows the last loop only feeds stores, which are the job of a team's first member.
  void PrintEnd(const std::vector<Id>& once) {
    if (once.empty()) return;
    // A slower member may not yet have loaded what these stores overwrite.
    if (schedule_.team > 1 && std::ranges::any_of(kernel_.code, [&](const Instruction& code) {
          return IsStore(code.op) && (varying_[&code - kernel_.code.data()] & InnerAxes(kernel_)) != 0;
        })) {
      Line("__syncthreads();");
    }
    Line("if (member != 0) return;");
    for (const Id id : once) PrintInstruction(id);
  }

  // The value of an instruction's map, for the first element of a vector.
  std::string Index(Id id, AxisSet axes = ~AxisSet{0}) const {
    std::string sum = Shape(signature_.Offset(id));
    for (int axis = 0; axis <= last_; ++axis) {
      if (Code(id).map.strides[axis] == 0 || (axes >> axis & 1) == 0) continue;
      absl::StrAppend(&sum, " + i", axis, " * ", Shape(signature_.Stride(id, axis)));
    }
    return sum;
  }

  // Likewise for the element e.
  std::string ElementIndex(Id id) const {
    if (schedule_.vector == 1 || Code(id).map.strides[last_] == 0) return Index(id);
    return StrCat(Index(id), " + e * ", Shape(signature_.Stride(id, last_)));
  }

  std::string Address(Id id, const std::string& index, Id offset) const {
    return StrCat("p.b", signature_.Slot(id), " + (", index, ")", offset == kNone ? "" : " + ", Value(offset));
  }

  bool IsContiguous(Id id) const { return IsVector(id) && Code(id).map.strides[last_] == 1; }
  bool IsAligned(Id id) const {
    const kernel::IndexMap& map = Code(id).map;
    const auto is_multiple = [&](int64_t step) { return step % schedule_.vector == 0; };
    return IsContiguous(id) && is_multiple(map.offset) &&
           std::all_of(map.strides.begin(), map.strides.end() - 1, is_multiple);
  }

  void Define(Id id, const std::string& element, bool is_mutable = false) {
    if (IsVector(id)) {
      Line("$0 v$1; $2v$1[e] = $3;", Type(id), id, EachElement(true), element);
    } else {
      Line("$0$1 v$2 = $3;", is_mutable ? "" : "const ", Type(id), id, element);
    }
  }

  void PrintLoad(Id id) {
    const Instruction& code = Code(id);
    const Id offset = code.args[0];
    const Id mask = code.args[1];
    const auto masked = [&](const std::string& value, std::string_view type) {
      return mask == kNone ? value : Substitute("$0 ? $1 : $2()", Value(mask), value, type);
    };
    if (preloaded_[id]) {
      Line("const $0 v$1 = row$1[trip];", Type(id), id);
    } else if (IsNumber(code)) {
      Define(id, masked(FromBits(code.dtype, StrCat("p.b", signature_.Slot(id))), Name(code.dtype)));
    } else if (IsContiguous(id) && !IsVector(offset) && !IsVector(mask)) {
      const std::string load =
          Substitute("$0<$1>($2)", IsAligned(id) && offset == kNone ? "LoadAligned" : "LoadMaybeAligned", Type(id),
                     Address(id, Index(id), offset));
      Line("const $0 v$1 = $2;", Type(id), id, masked(load, Type(id)));
    } else {
      Define(id, masked(StrCat("*(", Address(id, ElementIndex(id), offset), ")"), Name(code.dtype)));
    }
  }

  void PrintStore(Id id) {
    const Instruction& code = Code(id);
    const std::string value = Value(code.args[0]);
    if (IsAligned(id)) {
      Define(id, value);
      Line("if (stores) StoreAligned($0, v$1);", Address(id, Index(id), kNone), id);
      return;
    }
    const std::string element = StrCat("*(", Address(id, ElementIndex(id), code.args[1]), ")");
    Line("if (stores) { $0$1 = $2; }", EachElement(IsVector(id)), element,
         code.op == Op::kStore ? value : Arithmetic(Op::kAdd, code.dtype, code.dtype, {element, value}));
  }

  void PrintInstruction(Id id) {
    const Instruction& code = Code(id);
    const std::array args = {Value(code.args[0]), Value(code.args[1]), Value(code.args[2])};
    if (kernel::IsArithmetic(code.op)) {
      Define(id, Arithmetic(code.op, ScalarType(id), Code(code.args[0]).dtype, args));
    } else if (IsReduction(code.op)) {
      const bool has_elements = IsVector(id) || (schedule_.vector > 1 && kernel_.axes[last_].inner);
      Line("$0$1 = $2;", EachElement(has_elements), Value(id),
           Arithmetic(kernel::CombinerOf(code.op), code.dtype, code.dtype, {Value(id), args[0]}));
    } else if (IsConstant(code.op)) {
      const kernel::ShapeValue bits = signature_.Bits(id);
      Define(id, bits.is_constant() ? Literal(code.value) : FromBits(code.dtype, Shape(bits, "i64")));
    } else if (code.op == Op::kIndex) {
      Define(id, ElementIndex(id));
    } else if (code.op == Op::kLoad) {
      PrintLoad(id);
    } else if (IsStore(code.op)) {
      PrintStore(id);
    } else {
      Define(id, Substitute("CheckIndex($0, $1, active, p.fault, p.site$2)", args[0], args[1], id));
    }
  }

  const Kernel& kernel_;
  const Target& target_;
  const PrintOptions& options_;
  const kernel::Signature signature_;
  const Schedule schedule_;
  std::vector<kernel::Stage> stages_;
  const std::vector<AxisSet> varying_;
  const std::vector<bool> narrow_;
  std::vector<bool> preloaded_;
  const int last_;

  std::string text_;
  int depth_ = 0;
  std::vector<Parameter> parameters_;
};

}  // namespace

Source Print(const Kernel& kernel, const Target& target, const PrintOptions& options) {
  return Printer(kernel, target, options).Print();
}

std::string EntryPoint(int threads) {
  return Substitute(R"(extern "C" __global__ void __launch_bounds__($0) $1(const __grid_constant__ Parameters p) {
  Run(p, blockIdx.x);
}
)",
                    threads, kKernelName);
}

}  // namespace nnc::cuda
