#include "nnc/dynamic/internal/eager.h"

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/internal/runner.h"

namespace nnc::internal {
namespace {

using command::kMaxOperands;

constexpr size_t kMaxPlansPerThread = 4096;

struct EagerPlan {
  Runner runner;
  std::vector<symbolic::Value> results;
};

// All that a plan depends on. Offsets are not part of it: they go into the pointers.
class Key {
 public:
  Key(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device) {
    Add(reinterpret_cast<int64_t>(&op));
    Add(static_cast<int>(device.kind) | device.index << 8 | attributes.size() << 16 | int64_t{ThreadCount()} << 32);
    for (const int64_t attribute : attributes) Add(attribute);
    for (const View* view : operands) {
      const command::TensorType& type = view->type;
      Add(static_cast<int>(type.dtype) | static_cast<int>(type.is_number) << 8 | type.rank() << 16);
      for (int axis = 0; axis < type.rank(); ++axis) {
        Add(type.layout.shape[axis]);
        Add(type.layout.strides[axis]);
      }
    }
  }

  std::string_view bytes() const { return {reinterpret_cast<const char*>(words_.data()), size_ * sizeof(int64_t)}; }

 private:
  void Add(int64_t word) { words_[size_++] = word; }

  std::array<int64_t, 2 + sizeof(command::Attributes) / sizeof(int64_t) + size_t{kMaxOperands} * (1 + 2 * kMaxRank)>
      words_;
  size_t size_ = 0;
};

symbolic::Operand AddOperand(symbolic::Graph& graph, const View& view) {
  symbolic::Operand operand{.type = view.type};
  operand.type.layout.offset = 0;
  if (view.type.is_number) {
    operand.value = graph.AddValue(
        {.kind = symbolic::Value::Kind::kVaryingNumber, .dtype = view.type.dtype, .number = view.number});
  } else {
    operand.value = graph.AddValue({.dtype = view.type.dtype,
                                    .layout = Layout::Contiguous({view.type.layout.span()}),
                                    .name = view.variable->name});
  }
  return operand;
}

std::unique_ptr<EagerPlan> MakePlan(const command::OpDef& op, Views views, const command::Attributes& attributes,
                                    Device device) {
  symbolic::Graph graph{.device = device};
  std::vector<symbolic::Operand> operands;
  for (const View* view : views) operands.push_back(AddOperand(graph, *view));
  const symbolic::Node& node = graph.AddNode(op, operands, attributes);
  if (op.updates_first_operand) {
    graph.updates.push_back({operands[0].value, node.first_result});
  } else {
    for (int i = 0; i < node.result_count; ++i) graph.outputs.push_back(node.first_result + i);
  }
  return std::make_unique<EagerPlan>(Runner(graph, /*specialize=*/false),
                                     std::vector(graph.values.begin() + node.first_result, graph.values.end()));
}

EagerPlan& FindPlan(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device) {
  thread_local absl::flat_hash_map<std::string, std::unique_ptr<EagerPlan>> plans;
  const Key key(op, operands, attributes, device);
  if (const auto found = plans.find(key.bytes()); found != plans.end()) return *found->second;
  std::unique_ptr<EagerPlan> plan = MakePlan(op, operands, attributes, device);
  if (plans.size() >= kMaxPlansPerThread) plans.clear();
  return *plans.emplace(key.bytes(), std::move(plan)).first->second;
}

class Arguments {
 public:
  explicit Arguments(Views operands) {
    for (const View* view : operands) {
      if (view->type.is_number) {
        numbers_[number_count_++] = view->number.bits();
      } else {
        view->value().CheckReady();
        Add(view->address());
      }
    }
  }

  void Add(void* pointer) { pointers_[pointer_count_++] = pointer; }
  void Run(EagerPlan& plan) { plan.runner.Run({pointers_.data(), pointer_count_}, {numbers_.data(), number_count_}); }

 private:
  std::array<void*, kMaxOperands + command::kMaxResults> pointers_;
  std::array<int64_t, kMaxOperands> numbers_;
  size_t pointer_count_ = 0;
  size_t number_count_ = 0;
};

}  // namespace

Values RunEagerly(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device) {
  Arguments arguments(operands);
  EagerPlan& plan = FindPlan(op, operands, attributes, device);
  Values results;
  for (const symbolic::Value& type : plan.results) {
    results.push_back(AllocateValue(type.dtype, device, type.layout));
    arguments.Add(results.back()->bytes.data());
  }
  arguments.Run(plan);
  return results;
}

void RunEagerlyInto(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
                    void* destination) {
  Arguments arguments(operands);
  if (!op.updates_first_operand) arguments.Add(destination);
  arguments.Run(FindPlan(op, operands, attributes, device));
}

}  // namespace nnc::internal
