// Random kernels must give the evaluator's bits, and touch nothing else.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/cpu/jit/jit.h"
#include "nnc/kernel/builder.h"
#include "nnc/kernel/evaluator.h"

namespace nnc::cpu {
namespace {

using kernel::Id;
using kernel::IndexMap;
using kernel::kNone;
using kernel::Op;

// Memory that starts or ends at a page that cannot be touched.
class GuardedMemory {
 public:
  GuardedMemory(const std::vector<std::byte>& contents, bool at_end)
      : page_(getpagesize()),
        usable_((contents.size() / page_ + 1) * page_),
        mapping_(
            static_cast<std::byte*>(mmap(nullptr, usable_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(mapping_ + page_ + (at_end ? usable_ - contents.size() : 0)) {
    mprotect(mapping_ + page_, usable_, PROT_READ | PROT_WRITE);
    std::ranges::copy(contents, data_);
  }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory() { munmap(mapping_, usable_ + 2 * page_); }

  std::byte* data() const { return data_; }

 private:
  size_t page_;
  size_t usable_;
  std::byte* mapping_;
  std::byte* data_;
};

struct Buffer {
  DType dtype;
  std::vector<std::byte> bytes;
};

struct Case {
  kernel::Kernel kernel;
  std::vector<Buffer> buffers;
};

// Makes kernels with one right answer: no ties of 0 and -0, and sums and f32 transcendentals only where exact.
class Generator {
 public:
  explicit Generator(int seed) : random_(seed), axes_(RandomAxes()), builder_(axes_) {}

  Case Generate() && {
    for (int i = 1 + Below(3); i > 0; --i) values_.push_back(Leaf());
    for (int i = Below(10); i > 0; --i) values_.push_back(Operation());
    Store(values_.back());
    for (int i = Below(3); i > 0; --i) Store(Pick(values_));
    return {std::move(builder_).Finish(), std::move(buffers_)};
  }

 private:
  int Below(int64_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int n) { return Below(n) == 0; }
  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[Below(std::ssize(items))];
  }
  DType AnyType() { return kAllDTypes[Below(kAllDTypes.size())]; }
  DType NumericType() { return Pick<DType>({kUInt8, kInt32, kInt64, kFloat32, kFloat32, kFloat64}); }

  std::vector<kernel::Axis> RandomAxes() {
    std::vector<kernel::Axis> axes(Pick<int>({0, 1, 1, 2, 2, 2, 3, 3, 4, 5}));
    constexpr int64_t kLargeCount = 33000;
    int64_t room = 4000;
    for (kernel::Axis& axis : axes) {
      axis = {std::min(room, Pick<int64_t>({1, 2, 2, 3, 4, 5, 8, 10, 16, 17, 31, 32, 50, 64, 129, 300, 1100})),
              OneIn(3)};
      room /= axis.extent;
    }
    // Large kernels have schedules of their own.
    if (!axes.empty() && OneIn(6)) axes[0].extent *= (kLargeCount / kernel::PointCount({axes})) + 1;
    std::ranges::shuffle(axes, random_);
    return axes;
  }

  Number RandomNumber(DType dtype) {
    if (OneIn(6)) {
      return Number(Pick<double>({0.0, -0.0, NAN, INFINITY, -INFINITY, 1e-40, 6e-8, 65520, 0x1p31, -0x1p31, 0x1p63,
                                  -1e30, 1.00390625, 1.01171875, 255.5, 1 + 0x1p-11 + 0x1p-30}))
          .To(dtype);
    }
    if (!IsFloat(dtype)) return (OneIn(4) ? Number(random_()) : Number(Below(9) - 3)).To(dtype);
    return Number(std::normal_distribution(0.0, 4.0)(random_)).To(dtype);
  }

  // Dense but for gaps, in any order and direction. Axes that `steps` leaves out get a stride of 0.
  IndexMap RandomMap(const std::function<bool(const kernel::Axis&)>& steps) {
    std::vector<int> order(axes_.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (OneIn(4)) std::ranges::shuffle(order, random_);
    IndexMap map{OneIn(4) ? Below(5) : 0, std::vector<int64_t>(axes_.size())};
    int64_t stride = 1;
    for (const int axis : order) {
      if (!steps(axes_[axis])) continue;
      if (OneIn(8)) stride *= 2 + Below(2);
      map.strides[axis] = OneIn(16) ? -stride : stride;
      if (map.strides[axis] < 0) map.offset += stride * (axes_[axis].extent - 1);
      stride *= axes_[axis].extent;
    }
    return map;
  }

  IndexMap MapWithBroadcasts() {
    return RandomMap([&](const kernel::Axis&) { return !OneIn(4); });
  }

  IndexMap StoreMap(bool along_inner_axes) {
    return RandomMap([&](const kernel::Axis& axis) { return along_inner_axes || !axis.inner; });
  }

  int64_t End(const IndexMap& map) const {
    int64_t last = map.offset;
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      last += std::max<int64_t>(map.strides[axis], 0) * (axes_[axis].extent - 1);
    return last + 1;
  }

  int NewBuffer(DType dtype, int64_t count) {
    Buffer& buffer = buffers_.emplace_back(dtype, std::vector<std::byte>(count * SizeOf(dtype)));
    for (int64_t i = 0; i < count; ++i) RandomNumber(dtype).Store(&buffer.bytes[i * SizeOf(dtype)]);
    return static_cast<int>(buffers_.size()) - 1;
  }

  Id Add(Op op, DType dtype, Id a, Id b = kNone, Id c = kNone) { return builder_.Add({op, dtype, {a, b, c}}); }
  Id Constant(Number value) {
    return builder_.Add({.op = OneIn(2) ? Op::kConstant : Op::kSize, .dtype = value.dtype(), .value = value});
  }
  Id Any(DType dtype) {
    if (OneIn(6)) return Constant(RandomNumber(dtype));
    return Add(Op::kCast, dtype, OneIn(2) ? values_.back() : Pick(values_));
  }
  // Below 4, and now and then a fault.
  Id SmallIndex() {
    return Add(Op::kCheckIndex, kInt64, Add(Op::kAnd, kInt64, Any(kInt64), Constant(3)), Constant(OneIn(4) ? 3 : 4));
  }

  Id Leaf() {
    const IndexMap map = OneIn(2) ? StoreMap(true) : MapWithBroadcasts();
    if (OneIn(6)) return builder_.Add({.op = Op::kIndex, .dtype = kInt64, .map = map});
    const DType dtype = AnyType();
    const Id load = builder_.Add({.op = Op::kLoad, .dtype = dtype, .buffer = NewBuffer(dtype, End(map)), .map = map});
    const bool is_one_to_one = std::ranges::count(map.strides, 0) == 0;
    if (is_one_to_one) overwritable_.push_back(load);
    return load;
  }

  Id ComputedLoad() {
    const DType dtype = AnyType();
    IndexMap map = MapWithBroadcasts();
    if (OneIn(2)) {
      const Id offset = SmallIndex();
      return builder_.Add(
          {Op::kLoad, dtype, {offset, OneIn(2) ? kNone : Any(kBool), kNone}, NewBuffer(dtype, End(map) + 3), map});
    }
    // As in a padded window, only the mask keeps it inside its buffer.
    const int64_t count = 1 + Below(End(map));
    const Id index = builder_.Add({.op = Op::kIndex, .dtype = kInt64, .map = map});
    const Id mask = Add(Op::kLess, kBool, index, Constant(count));
    return builder_.Add({Op::kLoad, dtype, {kNone, mask, kNone}, NewBuffer(dtype, count), map});
  }

  Id WithoutNegativeZero(Id id) {
    const DType dtype = builder_[id].dtype;
    return Add(Op::kAdd, dtype, id, Constant(Number(0).To(dtype)));
  }

  Id Reduction() {
    const DType dtype = NumericType();
    const Op op = Pick<Op>({Op::kReduceSum, Op::kReduceSum, Op::kReduceProduct, Op::kReduceMin, Op::kReduceMax});
    Id term = Any(dtype);
    if (IsFloat(dtype) && op == Op::kReduceSum) term = Add(Op::kCast, dtype, Any(kUInt8));
    if (op == Op::kReduceProduct) {
      term = Add(Op::kSelect, dtype, Any(kBool), Constant(Number(-1).To(dtype)),
                 Constant(Number(IsFloat(dtype) ? 1 : 3).To(dtype)));
    }
    return WithoutNegativeZero(Add(op, dtype, term));
  }

  Id Binary(const std::vector<Op>& ops, DType dtype) {
    const Op op = Pick(ops);
    const Id a = Any(dtype);
    return Add(op, op >= Op::kEqual ? kBool : dtype, a, Any(dtype));
  }

  Id Operation() {
    const DType dtype = NumericType();
    const DType real = OneIn(2) ? kFloat32 : kFloat64;
    switch (Below(16)) {
      case 0:
        return Leaf();
      case 1:
      case 2:
        return ComputedLoad();
      case 3:
        if (!OneIn(3)) return Any(AnyType());
        return Add(Op::kTanh, kFloat32,
                   Add(Op::kMul, kFloat32, Any(kFloat32), Constant(Number(INFINITY).To(kFloat32))));
      case 4:
        return Add(OneIn(2) ? Op::kNeg : Op::kAbs, dtype, Any(dtype));
      case 5:
        if (!OneIn(4)) return Add(OneIn(2) ? Op::kSqrt : Op::kFloor, real, Any(real));
        if (OneIn(4)) return Binary({Op::kPow}, kFloat64);
        return Add(Pick<Op>({Op::kExp, Op::kExpm1, Op::kLog, Op::kLog1p, Op::kSin, Op::kCos, Op::kTanh, Op::kErf}),
                   kFloat64, Any(kFloat64));
      case 6:
        if (OneIn(3)) return Add(Op::kRandom, kInt64, Any(kInt64), Any(kInt64), Any(kInt64));
        return Add(Op::kFma, real, Any(real), Any(real), Any(real));
      case 7:
      case 8:
        return Binary({Op::kAdd, Op::kSub, Op::kMul, Op::kDiv}, dtype);
      case 9:
        return WithoutNegativeZero(Binary({Op::kMin, Op::kMax}, dtype));
      case 10:
        if (OneIn(4)) return Binary({Op::kShiftRight}, kInt64);
        return Binary({Op::kAnd, Op::kOr, Op::kXor}, Pick<DType>({kBool, kUInt8, kInt32, kInt64}));
      case 11:
        return Binary({Op::kEqual, Op::kNotEqual, Op::kLess, Op::kLessEqual}, OneIn(8) ? kBool : dtype);
      case 12:
        return Add(Op::kSelect, dtype, Any(kBool), Any(dtype), Any(dtype));
      default:
        return Reduction();
    }
  }

  bool VariesInside(Id id) const {
    const kernel::Instruction& code = builder_[id];
    if (IsReduction(code.op)) return false;
    for (size_t axis = 0; axis < code.map.strides.size(); ++axis) {
      if (axes_[axis].inner && code.map.strides[axis] != 0) return true;
    }
    return std::ranges::any_of(code.args, [&](Id arg) { return arg != kNone && VariesInside(arg); });
  }

  void Store(Id value) {
    kernel::Instruction store{.op = Op::kStore, .dtype = OneIn(2) ? builder_[value].dtype : AnyType()};
    if (OneIn(6)) {
      // Each outer point has four elements of its own.
      store = {.op = Op::kStoreAdd, .dtype = NumericType(), .map = StoreMap(false)};
      const int64_t end = End(store.map);
      if (!OneIn(4)) store.args[1] = Add(Op::kMul, kInt64, SmallIndex(), Constant(end));
      store.buffer = NewBuffer(store.dtype, 4 * end);
    } else if (!overwritable_.empty() && OneIn(3)) {
      store = builder_[overwritable_.back()];
      store.op = Op::kStore;
      overwritable_.pop_back();
    } else {
      store.map = StoreMap(VariesInside(value));
      store.buffer = NewBuffer(store.dtype, End(store.map));
    }
    store.args[0] = Add(Op::kCast, store.dtype, value);
    builder_.Add(store);
  }

  std::mt19937_64 random_;
  std::vector<kernel::Axis> axes_;
  kernel::Builder builder_;
  std::vector<Buffer> buffers_;
  std::vector<Id> values_;
  std::vector<Id> overwritable_;
};

void ExpectSameElements(const Buffer& want, const std::byte* got) {
  for (size_t at = 0; at < want.bytes.size(); at += SizeOf(want.dtype)) {
    if (std::memcmp(&want.bytes[at], got + at, SizeOf(want.dtype)) == 0) continue;
    const Number a = Number::Load(want.dtype, &want.bytes[at]);
    const Number b = Number::Load(want.dtype, got + at);
    ASSERT_TRUE(std::isnan(a.AsDouble()) && std::isnan(b.AsDouble()))
        << "element " << at / SizeOf(want.dtype) << " is " << ToString(b) << ", not " << ToString(a);
  }
}

void ExpectLikeEvaluator(Case test, const CompiledKernel& compiled, int seed) {
  SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + ToString(test.kernel));
  std::deque<GuardedMemory> memory;
  std::vector<void*> expected;
  for (Buffer& buffer : test.buffers) {
    memory.emplace_back(buffer.bytes, seed % 4 != 0);
    expected.push_back(buffer.bytes.data());
  }
  const std::optional<kernel::Fault> expected_fault = kernel::Evaluate(test.kernel, expected);

  std::vector<void*> buffers;
  for (const int buffer : BuffersOf(test.kernel)) buffers.push_back(memory[buffer].data());
  kernel::Fault fault;
  std::minstd_rand random(seed);
  for (int64_t end = compiled.tasks(); end > 0;) {
    const auto begin = static_cast<int64_t>(random() % end);
    compiled.Run(buffers.data(), begin, end, &fault);
    end = begin;
  }

  ASSERT_EQ(fault.instruction != kNone, expected_fault.has_value());
  if (expected_fault) {
    EXPECT_EQ(test.kernel.code[fault.instruction].op, Op::kCheckIndex);
    EXPECT_EQ(fault.index, 3);
    EXPECT_EQ(fault.limit, 3);
  }
  for (size_t i = 0; i < memory.size(); ++i) ExpectSameElements(test.buffers[i], memory[i].data());
}

void CheckRandomKernels(bool specialize) {
  // --gtest_random_seed=N tries others.
  constexpr int kCount = 500;
  const int first_seed = (2 * GTEST_FLAG_GET(random_seed) + (specialize ? 1 : 0)) * kCount;
  for (int seed = first_seed; seed < first_seed + kCount && !testing::Test::HasFailure(); ++seed) {
    Case test = Generator(seed).Generate();
    const CompiledKernel compiled = CompileKernels(std::array{&test.kernel}, {.specialize = specialize})[0];
    ExpectLikeEvaluator(std::move(test), compiled, seed);
  }
}

TEST(RandomKernels, Specialized) { CheckRandomKernels(true); }
TEST(RandomKernels, ForAnyShape) { CheckRandomKernels(false); }

}  // namespace
}  // namespace nnc::cpu
