#include "nnc/cpu/jit/jit.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/cpu/jit/ir.h"
#include "nnc/cpu/jit/machine.h"
#include "nnc/kernel/evaluator.h"

namespace nnc::cpu {
namespace {

using kernel::IndexMap;
using kernel::Kernel;
using kernel::kNone;
using kernel::Op;

// b1[to] = op(b0[from], number)
Kernel Apply(std::vector<kernel::Axis> axes, Op op, const IndexMap& from, const IndexMap& to, Number number = 0.0F,
             DType dtype = kFloat32) {
  return {std::move(axes),
          {{.op = Op::kLoad, .dtype = dtype, .buffer = 0, .map = from},
           {.op = Op::kSize, .dtype = dtype, .value = number.To(dtype)},
           {.op = op, .dtype = dtype, .args = {0, IsReduction(op) ? kNone : 1, kNone}},
           {.op = Op::kStore, .dtype = dtype, .args = {2, kNone, kNone}, .buffer = 1, .map = to}}};
}

Kernel Scale(int64_t rows, int64_t columns, double factor) {
  return Apply({{rows}, {columns}}, Op::kMul, {rows, {columns + 2, 1}}, {0, {columns, 1}}, factor);
}

CompiledKernel Compile(const Kernel& kernel, bool specialize) {
  return CompileKernels(std::array{&kernel}, {.specialize = specialize})[0];
}

kernel::Fault RunAll(const CompiledKernel& compiled, std::vector<void*> buffers) {
  kernel::Fault fault;
  compiled.Run(buffers.data(), 0, compiled.tasks(), &fault);
  return fault;
}

void ExpectLikeEvaluator(const Kernel& kernel, const CompiledKernel& compiled) {
  std::vector<float> in(3 * PointCount(kernel) + 1000);
  std::iota(in.begin(), in.end(), 1.0F);
  std::vector<float> got(in.size());
  std::vector<float> want(in.size());
  RunAll(compiled, {in.data(), got.data()});
  kernel::Evaluate(kernel, std::array<void*, 2>{in.data(), want.data()});
  EXPECT_TRUE(got == want) << ToString(kernel);
}

TEST(Jit, NewShapesCompileNothingUnlessSpecialized) {
  Compile(Scale(2, 3, 1.5), false);
  const int64_t before = CompilationCount();
  for (const Kernel& kernel : {Scale(5, 2, 2), Scale(3, 100, -1), Scale(1000, 999, 0.25)}) {
    ExpectLikeEvaluator(kernel, Compile(kernel, false));
  }
  EXPECT_EQ(CompilationCount(), before);
  Compile(Scale(2, 3, 1.5), true);
  EXPECT_EQ(CompilationCount(), before + 1);
}

TEST(Jit, BufferIdsAndOriginsDoNotCount) {
  const Kernel kernel = Scale(7, 9, 3);
  Kernel renamed = kernel;
  for (kernel::Instruction& code : renamed.code) {
    code.buffer = 10 - code.buffer;
    code.origin = 5;
  }
  const int64_t before = CompilationCount();
  ExpectLikeEvaluator(kernel, CompileKernels(std::array<const Kernel*, 2>{&kernel, &renamed}, {})[1]);
  Compile(renamed, true);
  EXPECT_EQ(CompilationCount(), before + 1);
}

TEST(Jit, ThreadsCompileAtOnce) {
  std::array<std::jthread, 4> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads[thread] = std::jthread([thread] {
      std::vector<Kernel> kernels(12);
      std::vector<const Kernel*> pointers(kernels.size());
      for (int i = 0; i < std::ssize(kernels); ++i) {
        kernels[i] = Scale(3, 20 + thread + i, 7);
        pointers[i] = &kernels[i];
      }
      const std::vector<CompiledKernel> compiled = CompileKernels(pointers, {.threads = 3});
      for (size_t i = 0; i < kernels.size(); ++i) ExpectLikeEvaluator(kernels[i], compiled[i]);
    });
  }
}

TEST(Jit, CodeIsFreedWithItsLastOwner) {
  jit::MachineCode code = jit::Generate(1, [](int, const std::string& name, LLVMModuleRef module) {
    jit::Function function(module, name, {jit::Function::Parameter::kAddress});
    Store(function.parameter(0), function.Constant(42));
  });
  int64_t answer = 0;
  reinterpret_cast<void (*)(int64_t*)>(code.functions[0])(&answer);
  EXPECT_EQ(answer, 42);
  auto* address = static_cast<std::byte*>(code.functions[0]);
  std::byte* page = address - (reinterpret_cast<uintptr_t>(address) % getpagesize());
  const auto is_mapped = [&] { return msync(page, 1, MS_ASYNC) == 0; };
  EXPECT_TRUE(is_mapped());
  code.owner.reset();
  EXPECT_FALSE(is_mapped());
}

TEST(Jit, TransposesInBlocks) {
  for (const bool specialize : {true, false}) {
    for (const auto& [images, rows, columns] :
         std::vector<std::array<int64_t, 3>>{{2, 256, 64}, {3, 203, 77}, {500, 9, 33}, {40, 300, 5}, {99, 64, 7}}) {
      const Kernel kernel = Apply({{images}, {rows}, {columns}}, Op::kAdd, {0, {rows * columns, 1, rows}},
                                  {0, {rows * columns, columns, 1}});
      ExpectLikeEvaluator(kernel, Compile(kernel, specialize));
    }
  }
}

TEST(Jit, SumsDoNotDependOnHowTasksAreShared) {
  std::mt19937 random(1);
  std::vector<float> in(301 * 301);
  for (float& x : in) x = std::normal_distribution<float>()(random);
  for (const bool by_rows : {true, false}) {
    const IndexMap to{0, {by_rows ? 1 : 0, by_rows ? 0 : 1}};
    const CompiledKernel compiled =
        Compile(Apply({{301, !by_rows}, {301, by_rows}}, Op::kReduceSum, {0, {301, 1}}, to), true);
    std::vector<float> at_once(301);
    std::vector<float> one_by_one(301);
    kernel::Fault fault = RunAll(compiled, {in.data(), at_once.data()});
    ASSERT_GT(compiled.tasks(), 1);
    for (int64_t task = 0; task < compiled.tasks(); ++task) {
      compiled.Run(std::array<void*, 2>{in.data(), one_by_one.data()}.data(), task, task + 1, &fault);
    }
    EXPECT_EQ(at_once, one_by_one);
  }
}

TEST(Jit, F14_ExtremesKeepNanFromEveryLane) {
  constexpr int kCount = 83;
  for (const Op op : {Op::kReduceMin, Op::kReduceMax, Op::kMin, Op::kMax}) {
    const bool reduces = IsReduction(op);
    for (const bool specialize : {true, false}) {
      const CompiledKernel compiled =
          Compile(Apply({{kCount, reduces}}, op, {0, {1}}, {0, {reduces ? 0 : 1}}), specialize);
      for (int at = 0; at < kCount; ++at) {
        std::vector<float> in(kCount, 1);
        std::vector<float> out(kCount);
        in[at] = NAN;
        RunAll(compiled, {in.data(), out.data()});
        EXPECT_TRUE(std::isnan(out[reduces ? 0 : at])) << Name(op) << " at " << at;
      }
    }
  }
}

TEST(Jit, F21_OffsetsBeyond32Bits) {
  constexpr int64_t kStride = (int64_t{1} << 28) + 1;
  constexpr int kCount = 19;
  auto* in = static_cast<uint8_t*>(
      mmap(nullptr, kCount * kStride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(in, MAP_FAILED);
  std::vector<uint8_t> want(kCount);
  for (int i = 0; i < kCount; ++i) in[i * kStride] = want[i] = i + 1;
  for (const bool specialize : {true, false}) {
    std::vector<uint8_t> got(kCount);
    RunAll(Compile(Apply({{kCount}}, Op::kAdd, {0, {kStride}}, {0, {1}}, 0, kUInt8), specialize), {in, got.data()});
    EXPECT_EQ(got, want);
  }
  munmap(in, kCount * kStride);
}

TEST(Jit, F05_ReportsTheFirstBadIndex) {
  std::vector<int64_t> indices(21, 1);
  indices[18] = -4;
  indices[20] = 3;
  std::vector<int64_t> out(indices.size());
  const kernel::Fault fault = RunAll(Compile(Apply({{21}}, Op::kCheckIndex, {0, {1}}, {0, {1}}, 3, kInt64), false),
                                     {indices.data(), out.data()});
  EXPECT_EQ(fault.instruction, 2);
  EXPECT_EQ(fault.index, -4);
  EXPECT_EQ(fault.limit, 3);
  EXPECT_EQ(out[18], 0);
}

// LLVM once stored four bytes here.
TEST(Jit, NarrowingStoreOfOneLaneLeavesItsNeighbours) {
  Kernel kernel = Apply({{17}}, Op::kCast, {0, {1}}, {0, {1}}, 0, kInt32);
  kernel.code[2].dtype = kernel.code[3].dtype = kUInt8;
  std::vector<int32_t> in(17, 0x01020304);
  std::vector<uint8_t> out(20, 4);
  RunAll(Compile(kernel, true), {in.data(), out.data()});
  EXPECT_EQ(out, std::vector<uint8_t>(20, 4));
}

TEST(JitDeathTest, UnknownInstructionSetIsAnError) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto compile = [] {
    setenv("NNC_CPU_ISA", "sse9", 1);
    try {
      Compile(Scale(2, 2, 2), true);
    } catch (const std::runtime_error& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(2);
    }
  };
  EXPECT_EXIT(compile(), testing::ExitedWithCode(2), "NNC_CPU_ISA must be avx2 or unset, not \"sse9\"");
}

}  // namespace
}  // namespace nnc::cpu
