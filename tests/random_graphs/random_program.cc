#include "tests/random_graphs/random_program.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <string>
#include <utility>

#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/ops.h"

namespace nnc::test {
namespace {

constexpr int64_t kMostElements = 4000;
constexpr int kMostAxes = 5;

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  int64_t Below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool OneIn(int64_t odds) { return Below(odds) == 0; }
  template <typename Items>
  auto Pick(const Items& items) {
    return items[Below(std::ssize(items))];
  }

  Dims Shape() {
    Dims shape;
    for (int64_t axes = Below(4) + (OneIn(8) ? 0 : 1); axes > 0; --axes) {
      const int64_t size = Pick(std::array{1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 17, 33, 67});
      shape.push_back(ElementCount(shape) * size > kMostElements / 4 ? 2 : size);
    }
    return shape;
  }

  Dims Permutation(int count) {
    Dims order;
    for (int i = 0; i < count; ++i) order.insert(static_cast<int>(Below(i + 1)), i);
    return order;
  }

  // In (-1, 1).
  Tensor Data(const Dims& shape, DType dtype) {
    std::vector<double> values(ElementCount(shape));
    for (double& value : values) value = (static_cast<double>(Below(1 << 24)) + 0.5) / (1 << 23) - 1;
    return FromData(values, shape).To(dtype);
  }

 private:
  std::mt19937 engine_;
};

// Grows a pool of tensors, one random move at a time. Each move keeps values near 1, so that one tolerance serves.
// Draws are separate statements, because C++ leaves the order of arguments open.
class Generator {
 public:
  Generator(uint32_t seed, bool is_smooth, const std::vector<Tensor>& parameters, const std::vector<Tensor>& state)
      : dice_(seed), is_smooth_(is_smooth), dtype_(parameters[0].dtype()), read_only_(parameters), pool_(parameters) {
    pool_.insert(pool_.end(), state.begin(), state.end());
  }

  std::vector<Tensor> Run() {
    for (int64_t moves = 3 + dice_.Below(14); moves > 0; --moves) {
      const auto move =
          dice_.Pick(std::array{&Generator::View, &Generator::View, &Generator::View, &Generator::Unary,
                                &Generator::Unary, &Generator::Binary, &Generator::Binary, &Generator::Binary,
                                &Generator::Reduce, &Generator::Reduce, &Generator::Normalize, &Generator::Write,
                                &Generator::Write, &Generator::Product, &Generator::Image, &Generator::Rearrange});
      Tensor result = (this->*move)(Recent());
      if (result.count() <= kMostElements && result.rank() <= kMostAxes) pool_.push_back(std::move(result));
    }
    std::vector<Tensor> results = {Mean(Sin(pool_[0]))};
    for (size_t i = 1; i < pool_.size(); ++i) {
      const bool is_last = i + 1 == pool_.size();
      if (is_last || dice_.OneIn(3)) results[0] = results[0] + Mean(pool_[i] * dice_.Data(pool_[i].shape(), dtype_));
      if (dice_.OneIn(is_last ? 2 : 8)) results.push_back(pool_[i]);
    }
    return results;
  }

 private:
  Tensor Recent() { return dice_.OneIn(3) ? dice_.Pick(pool_) : pool_.back(); }

  // Something from the pool, made to broadcast to `shape`.
  Tensor Partner(const Dims& shape) {
    Tensor other = dice_.Pick(pool_);
    if (other.shape() == shape) return other;
    Dims wanted = shape;
    for (int axis = 0; axis < wanted.size(); ++axis) {
      if (dice_.OneIn(4)) wanted[axis] = 1;
    }
    for (int axis = 0; ElementCount(wanted) > other.count(); ++axis) wanted[axis] = 1;
    const int64_t first = dice_.Below(other.count() - ElementCount(wanted) + 1);
    return other.Flatten().Narrow(0, first, ElementCount(wanted)).Reshape(wanted);
  }

  Tensor View(const Tensor& x) {
    if (x.rank() == 0) return x.Unsqueeze(0);
    const auto axis = static_cast<int>(dice_.Below(x.rank()));
    const int64_t size = x.size(axis);
    const int64_t index = dice_.Below(size);
    const int64_t small = 1 + dice_.Below(3);
    Dims shape = x.shape();
    switch (dice_.Below(8)) {
      case 0:
        return x.Permute(dice_.Permutation(x.rank()));
      case 1:
        return x.Slice(axis, index, size, small);
      case 2:
        return x.Select(axis, index);
      case 3:
        shape.insert(axis, small + 1);
        return x.Unsqueeze(axis).Expand(shape);
      case 4:
        return x.Flatten(axis);
      case 5:
        if (size % (small + 1) != 0) return x.Narrow(axis, 0, index + 1);
        shape[axis] = small + 1;
        shape.insert(axis, -1);
        return x.Reshape(shape);
      case 6: {  // Windows that overlap.
        Layout windows = x.layout().Slice(axis, 0, size - std::min(index, small));
        windows.shape.push_back(std::min(index, small) + 1);
        windows.strides.push_back(x.layout().strides[axis]);
        return x.AsStrided(windows);
      }
      default:
        return x.Transpose(axis, -1);
    }
  }

  Tensor Unary(const Tensor& x) {
    switch (dice_.Below(is_smooth_ ? 6 : 9)) {
      case 0:
        return Tanh(x);
      case 1:
        return Sin(x * 1.5);
      case 2:
        return Exp(-Square(x));
      case 3:
        return Log1p(Square(x)) - 0.5;
      case 4:
        return Gelu(x);
      case 5:
        return x.Contiguous();
      case 6:
        return Relu(x - 0.123);
      case 7:
        return Clamp(x, -0.41, 0.37);
      default:
        return Abs(x + 0.0617);
    }
  }

  Tensor Binary(const Tensor& x) {
    const Tensor y = Partner(x.shape());
    switch (dice_.Below(is_smooth_ ? 5 : 7)) {
      case 0:
        return (x + y) * 0.7;
      case 1:
        return y - 0.6 * x;
      case 2:
        return x * y;
      case 3:
        return x / (1 + Square(y));
      case 4:
        return Sigmoid(y) * x;
      case 5:
        return Maximum(x, y + 0.0311);
      default:
        return Where(y > 0.0713, x, y);
    }
  }

  Tensor Reduce(const Tensor& x) {
    Dims axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (dice_.OneIn(2)) axes.push_back(axis);
    }
    const bool keepdim = !dice_.OneIn(3);
    switch (dice_.Below(is_smooth_ ? 4 : 5)) {
      case 0:
        return Mean(x, axes, {keepdim});
      case 1:
        return x - Mean(x, axes, {.keepdim = true});
      case 2:
        return Var(x, axes, {.correction = 0, .keepdim = keepdim});
      case 3:
        return LogSumExp(x, axes, {keepdim}) * 0.2;
      default:
        // Noise breaks ties, which rounding could otherwise break differently on each device.
        return Amax(x + dice_.Data(x.shape(), dtype_), axes, {keepdim});
    }
  }

  Tensor Normalize(const Tensor& x) {
    if (x.rank() == 0) return x;
    const int64_t axis = dice_.Below(x.rank());
    if (dice_.OneIn(2)) return Softmax(x, axis);
    if (x.rank() == 1 || x.count() == x.size(1) || dice_.OneIn(2)) {
      return functional::LayerNorm(x, {x.size(-1)}, {}, {}, {.eps = 0.5});
    }
    const Tensor weight = Partner({x.size(1)}).Expand({x.size(1)});
    return functional::BatchNorm(x, {}, {}, weight, {}, {.training = true, .eps = 0.5});
  }

  Tensor Write(const Tensor& x) {
    Tensor target = dice_.OneIn(4) ? x : View(x);
    const auto is_target = [&](const Tensor& parameter) { return parameter.SharesVariableWith(target); };
    if (target.layout().may_overlap() || std::ranges::any_of(read_only_, is_target)) return x.Clone();
    const Tensor source = Partner(target.shape());
    switch (dice_.Below(4)) {
      case 0:
        target.CopyFrom(source);
        break;
      case 1:
        target -= source * 0.5;
        break;
      case 2:
        target *= source;
        break;
      default:
        target.Fill(0.25);
    }
    return x;
  }

  Tensor Product(const Tensor& x) {
    if (x.rank() == 0) return x;
    const int64_t width = dice_.Pick(std::array{1, 3, 10, 16, 19});
    const Tensor weight = Partner({width, x.size(-1)}) + dice_.Data({width, x.size(-1)}, dtype_);
    if (x.rank() > 1 && dice_.OneIn(4)) return Matmul(x, x.Transpose()) / x.size(-1);
    return functional::Linear(x, weight / x.size(-1), Partner({width}).Expand({width}));
  }

  Tensor Image(const Tensor& x) {
    if (x.rank() < 3 || x.rank() > 4 || x.count() > kMostElements / 4) return Unary(x);
    const int64_t size = 1 + dice_.Below(std::min<int64_t>({3, x.size(-2), x.size(-1)}));
    const int64_t stride = 1 + dice_.Below(2);
    const int64_t padding = dice_.Below(size / 2 + 1);
    if (dice_.OneIn(2)) {
      const Dims shape = {dice_.Pick(std::array{1, 3, 4}), x.size(-3), size, size};
      const Tensor weight = Partner(shape) + dice_.Data(shape, dtype_);
      return functional::Conv2d(x, weight / (x.size(-3) * size), {}, {.stride = stride, .padding = padding});
    }
    if (is_smooth_ || dice_.OneIn(2)) return functional::AvgPool2d(x, size, {.stride = stride, .padding = padding});
    return functional::MaxPool2d(x + dice_.Data(x.shape(), dtype_), size, {.stride = stride, .padding = padding});
  }

  Tensor Rearrange(const Tensor& x) {
    if (x.rank() == 0) return x;
    const int64_t axis = dice_.Below(x.rank());
    std::vector<int64_t> indices(1 + dice_.Below(5));
    for (int64_t& index : indices) index = dice_.Below(x.size(axis));
    switch (dice_.Below(3)) {
      case 0:
        return Cat({x, Partner(x.shape()).Expand(x.shape())}, axis);
      case 1:
        return Pad(x, {1, 2}, 0.5);
      default:
        return IndexSelect(x, axis, FromData(indices, {std::ssize(indices)}));
    }
  }

  Dice dice_;
  bool is_smooth_;
  DType dtype_;
  std::vector<Tensor> read_only_;
  std::vector<Tensor> pool_;
};

}  // namespace

RandomProgram::RandomProgram(uint32_t seed, DType dtype, bool is_smooth) : seed_(seed), is_smooth_(is_smooth) {
  Dice dice(~seed);
  const Dims shared = dice.Shape();
  for (int i = 0; i < 4; ++i) {
    const Tensor data = dice.Data(dice.OneIn(2) ? shared : dice.Shape(), dtype);
    const Tensor permuted = CopyAs(data, dtype, dice.OneIn(3) ? dice.Permutation(data.rank()) : data.layout().order());
    (i < 2 ? parameters_ : state_).push_back(permuted.RequireGrad(i < 2));
  }
}

std::vector<Tensor> RandomProgram::Forward() {
  // A detached twin carries the writes, so that the state's history ends with each call.
  std::vector<Tensor> state;
  for (const Tensor& variable : state_) state.push_back(variable.Detach());
  return Generator(seed_, is_smooth_, parameters_, state).Run();
}

std::vector<Tensor> RandomProgram::Step() {
  std::vector<Tensor> results = Forward();
  results[0].Backward();
  for (Tensor& result : results) result = result.Detach();
  const NoGrad no_grad;
  for (const Tensor& parameter : parameters_) {
    if (!parameter.grad().defined()) continue;
    // Scaled so that each element is near 1, and so weighs in the comparison.
    results.push_back(parameter.grad() * std::min<int64_t>(parameter.count(), 16));
    parameter -= 0.1 * parameter.grad();
    parameter.ClearGrad();
  }
  for (const auto& variables : {parameters_, state_}) results.insert(results.end(), variables.begin(), variables.end());
  return results;
}

uint32_t SeedCount(uint32_t by_default) {
  const char* count = std::getenv("NNC_RANDOM_SEEDS");
  return count != nullptr ? std::stoul(count) : by_default;
}

}  // namespace nnc::test
