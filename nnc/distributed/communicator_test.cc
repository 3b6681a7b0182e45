// The cases of `Ranks` run on threads or, when mpirun_test.sh starts this program, on its processes.

#include "nnc/distributed/communicator.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/cuda/devices.h"
#include "nnc/distributed/stream.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/ops/ops.h"
#include "nnc/runtime/backend.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/dot/dot.h"

namespace nnc {
namespace {

using namespace std::chrono_literals;
using test::Agree;
using test::ErrorOf;
using test::Exactly;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Tensors = std::vector<Tensor>;

constexpr CommunicatorOptions kOptions = {.timeout = 120s, .bucket_bytes = 1024};

std::optional<Communicator> processes;

class Launcher : public testing::Environment {
  void SetUp() override {
    CommunicatorOptions options = kOptions;
    if (std::getenv("NNC_TEST_IMPATIENT") != nullptr) options.timeout = 5s;
    processes = ConnectProcesses(Device::Kind::kCpu, options);
  }
  void TearDown() override { processes.reset(); }
};
const auto* const kLauncher = testing::AddGlobalTestEnvironment(new Launcher);

// Each communicator goes when its rank's body ends.
void OnThreads(std::vector<Communicator> ranks, const std::function<void(Communicator&)>& body) {
  std::vector<Stream> streams;
  for (Communicator& rank : ranks) {
    streams.emplace_back(StreamOptions{rank.device(), rank.rank() + 1}).Post([&] {
      Communicator own = std::move(rank);
      body(own);
    });
  }
  for (Stream& stream : streams) stream.Wait();
}

// Three on the host, or one on each GPU.
class Ranks : public test::EveryMode {
 protected:
  void SetUp() override {
    EveryMode::SetUp();
    if (!IsSkipped() && !device().is_host() && cuda::DeviceCount() < 2) GTEST_SKIP() << "it needs two GPUs";
  }

  static void OnEachRank(const std::function<void(Communicator&)>& body) {
    if (processes) return body(*processes);
    std::vector<Device> devices(device().is_host() ? 3 : cuda::DeviceCount(), device());
    for (size_t i = 0; i < devices.size() && !device().is_host(); ++i) devices[i] = Device::Cuda(i);
    OnThreads(ConnectThreads(devices, kOptions), body);
  }
};
NNC_IN_EVERY_MODE(Ranks);
// After one of these the processes can do no more, so each needs an mpirun of its own.
using Failure = Ranks;
NNC_IN_EVERY_MODE(Failure);

int Last(const Communicator& world) { return world.size() - 1; }
// Of rank + 1.
int Total(const Communicator& world) { return world.size() * (world.size() + 1) / 2; }

// Values that every dtype holds exactly, also when summed.
Tensor Pattern(int64_t count, int factor, DType dtype = kFloat32) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<int32_t>(i % 13) * factor;
  return FromData(values, {count}).To(dtype);
}

TEST_P(Ranks, SumAndCopyEveryTypeAndSize) {
  OnEachRank([](Communicator& world) {
    const auto make = [](int factor) {
      Tensors list = {Pattern(0, factor), Pattern(1, factor).View({}),
                      Pattern(device() == Device::Cpu() ? 1300001 : 9001, factor)};
      for (const DType dtype : std::span(kAllDTypes).subspan(1)) list.push_back(Pattern(77, factor, dtype));
      return list;
    };
    const int own = world.rank() + 1;
    const Tensors summed = make(own);
    const Tensors reduced = make(own);
    const Tensors copied = make(own);
    const Tensor flags = FromValues({world.rank() == 0, world.rank() != 0}, {2}, {kBool});
    Run([&] {
      world.AllReduce(summed);
      world.Reduce(reduced, Last(world));
      world.Barrier();
      world.Broadcast(copied, 1);
      world.Broadcast(flags, 0);
    });
    const auto expect = [&](const Tensors& got, int factor) {
      for (size_t i = 0; const Tensor& want : make(factor)) EXPECT_TRUE(Agree(got[i++], want, 0));
    };
    expect(summed, Total(world));
    expect(reduced, world.rank() == Last(world) ? Total(world) : own);
    expect(copied, 2);
    EXPECT_TRUE(Exactly(flags, {1, 0}));
  });
}

TEST_P(Ranks, WriteThroughViewsAndSumATiedTensorOnce) {
  OnEachRank([](Communicator& world) {
    const int n = world.rank() + 1;
    const double t = Total(world);
    const auto make = [&] { return FromValues({n, 2 * n, 3 * n, 4 * n}, {2, 2}); };
    const Tensor tied = make().RequireGrad();
    const Tensor square = tied * tied;
    const Tensor parts = make();
    const Tensor turned = make().Transpose();
    const Tensor copied = world.rank() == 0 ? make().Transpose() : make();
    const auto [before, after] = Run([&] {
      const Tensor computed = tied.Detach() + 0;
      const Tensor earlier = computed * 1;
      world.AllReduce(Tensors{tied, parts.Select(1, 1), computed, turned, tied, computed});
      world.Broadcast(copied, 0);
      return std::pair(earlier, computed);
    });
    for (const Tensor& sum : {tied, after, turned.Transpose()}) EXPECT_TRUE(Exactly(sum, {t, 2 * t, 3 * t, 4 * t}));
    EXPECT_TRUE(Agree(before, make(), 0));
    EXPECT_TRUE(Exactly(parts, {1.0 * n, 2 * t, 3.0 * n, 4 * t}));
    EXPECT_TRUE(Exactly(copied, {1, 3, 2, 4}));
    // The tape keeps the value that it saw.
    square.Backward();
    EXPECT_TRUE(Agree(tied.grad(), make() * 2, 0));
  });
}

TEST_P(Ranks, SumInTheOrderOfTheRanks) {
  if (!device().is_host()) GTEST_SKIP() << "NCCL has an order of its own";
  OnEachRank([](Communicator& world) {
    for (const DType dtype : {kFloat32, kBFloat16, kFloat16}) {
      const auto term = [&](int rank) {
        Generator generator(rank);
        const Tensor values = Randn({20003}, {}, generator).To(dtype);
        values[rank].Fill(std::numeric_limits<double>::quiet_NaN());
        values[9].Fill(rank % 2 == 0 ? test::kInf : -test::kInf);
        return values;
      };
      Tensor want = term(0).To(kFloat32);
      for (int rank = 1; rank < world.size(); ++rank) want = want + term(rank).To(kFloat32);
      const Tensor got = term(world.rank());
      Run([&] { world.AllReduce(got); });
      EXPECT_TRUE(Agree(got, want.To(dtype), 0, /*nan_is_wanted=*/true));
    }
  });
}

TEST_P(Ranks, TakeAnyNumberOfTensorsAndBuckets) {
  OnEachRank([](Communicator& world) {
    Tensors list;
    for (int i = 0; i < 110; ++i) list.push_back(Full({i < 40 ? 256 : 1}, i * (world.rank() + 1)));
    Run([&] { world.AllReduce(list); });
    for (int i = 0; i < 110; ++i) EXPECT_TRUE(Agree(list[i], FullLike(list[i], i * Total(world)), 0));
  });
}

// Each of its weights fills a bucket.
struct Network {
  explicit Network(int layers) {
    Generator generator(1);
    for (int i = 0; i < layers; ++i) weights.push_back((Randn({16, 16}, {}, generator) / 4).RequireGrad());
  }

  // On these rows, out of `rows`. Without any it runs no layer, and so has another plan.
  Tensor Train(Communicator* world, Tensor x, const Tensor& labels, int64_t rows) const {
    Tensors sums;
    Tensor loss = Zeros({});
    if (x.size(0) > 0) {
      for (const Tensor& weight : weights) x = Tanh(functional::Linear(x, weight));
      loss = CrossEntropy(x, labels) * (1.0 * x.size(0) / rows);
      loss.Backward();
    }
    const NoGrad no_grad;
    for (const Tensor& weight : weights) sums.push_back(x.size(0) > 0 ? weight.grad() : ZerosLike(weight));
    sums.push_back(loss);
    if (world != nullptr) world->AllReduce(sums);
    for (size_t i = 0; i < weights.size(); ++i) {
      weights[i] -= sums[i] / 2;
      weights[i].ClearGrad();
    }
    return loss;
  }

  Tensors weights;
};

Tensor Examples(int64_t rows) { return Sin(Pattern(rows * 16, 1)).View({rows, 16}); }

TEST_P(Ranks, StepOnUnevenSharesAsOneDeviceDoes) {
  OnEachRank([](Communicator& world) {
    const Network alone(3);
    const Network replica(3);
    auto step = Step([&](const Tensor& x, const Tensor& y, int64_t rows) { return replica.Train(&world, x, y, rows); });
    for (const int64_t rows : {5, 1, 5}) {
      const Tensor x = Examples(rows);
      const Tensor y = Pattern(rows, 1, kInt64);
      const int64_t begin = rows * world.rank() / world.size();
      const int64_t end = rows * (world.rank() + 1) / world.size();
      EXPECT_TRUE(Agree(step(x.Slice(0, begin, end), y.Slice(0, begin, end), rows), alone.Train(nullptr, x, y, rows)));
    }
    for (size_t i = 0; i < alone.weights.size(); ++i) {
      EXPECT_TRUE(Agree(replica.weights[i], alone.weights[i]));
      const Tensor first = replica.weights[i].Detach().Clone();
      world.Broadcast(first, 0);
      EXPECT_TRUE(Agree(replica.weights[i], first, 0));
    }
  });
}

TEST_P(Ranks, MeetEagerOnesAndServeWhatTheyDoNotUse) {
  OnEachRank([](Communicator& world) {
    const auto body = [&] {
      const Tensor first = Full({2}, world.rank() + 1);
      const Tensor second = first * 2;
      world.AllReduce(first);
      world.AllReduce(second);
      world.AllReduce(second);
      return world.rank() == 0 ? first + second : Tensor();
    };
    const Tensor sum = world.rank() == 0 || world.rank() == 2 ? Run(body) : body();
    if (world.rank() > 0) return;
    EXPECT_TRUE(Agree(sum, Full({2}, Total(world) * (1 + 2 * world.size())), 0));
  });
}

TEST_P(Failure, AStepWithABadIndexChangesNoRank) {
  OnEachRank([](Communicator& world) {
    const Network replica(3);
    const Tensor labels = FromValues({world.rank() == 1 ? 99 : 0}, {1}, {kInt64});
    const auto step = [&] {
      try {
        Run([&] { replica.Train(&world, Examples(1), labels, world.size()); });
      } catch (const Error&) {
        // Eager code fails outside any collective, so nothing else would tell the others.
        if (!compiled()) world.Abort(std::current_exception());
        throw;
      }
    };
    EXPECT_THAT(ErrorOf(step), HasSubstr("index 99 is out of range"));
    for (size_t i = 0; const Tensor& weight : Network(3).weights) EXPECT_TRUE(Agree(replica.weights[i++], weight, 0));
    EXPECT_THAT(ErrorOf([&] { world.Barrier(); }), HasSubstr("index 99 is out of range"));
  });
}

// The lookup feeds no collective. The list's last bucket is empty.
TEST_P(Failure, AStepWithAStrayBadIndexChangesNoRank) {
  if (!compiled()) GTEST_SKIP() << "eager code has no steps";
  OnEachRank([](Communicator& world) {
    const Tensor sum = Ones({256});
    const Tensor index = FromValues({world.rank() == 1 ? 99 : 0}, {1}, {kInt64});
    const auto step = [&] {
      world.AllReduce(Tensors{Zeros({0}), sum});
      return IndexSelect(Matmul(Examples(16), Examples(16)), 0, index);
    };
    EXPECT_THAT(ErrorOf([&] { Run(step); }), HasSubstr("index 99 is out of range"));
    EXPECT_TRUE(Agree(sum, OnesLike(sum), 0));
  });
}

TEST_P(Failure, AStepThatChecksItsSumsNeedsABarrier) {
  if (!compiled()) GTEST_SKIP() << "eager code has no steps";
  OnEachRank([](Communicator& world) {
    const Tensor index = Ones({1}, {kInt64});
    const auto step = [&](bool has_barrier) {
      world.AllReduce(index);
      Tensor found = IndexSelect(Ones({world.rank() == 1 ? 2 : 99}), 0, index);
      if (has_barrier) world.Barrier();
      return found;
    };
    EXPECT_THAT(ErrorOf([&] { Run([&] { return step(false); }); }), HasSubstr("end the step with Barrier()"));
    EXPECT_THAT(ErrorOf([&] { Run([&] { return step(true); }); }), HasSubstr("is out of range [0, 2)"));
    EXPECT_TRUE(Exactly(index, {1}));
  });
}

TEST_P(Failure, RanksThatDisagreeAllGetAnError) {
  OnEachRank([](Communicator& world) {
    const Tensor x = Ones({world.rank() == 1 ? 90000 : 3});
    EXPECT_THAT(
        ErrorOf([&] { Run([&] { world.AllReduce(x); }); }),
        HasSubstr("rank 0 calls all_reduce of 1 tensor (12 bytes), but rank 1 calls all_reduce of 1 tensor (36"));
    EXPECT_TRUE(Agree(x, OnesLike(x), 0));
  });
}

TEST_P(Failure, AnAbortReachesEveryRank) {
  OnEachRank([](Communicator& world) {
    world.Barrier();
    if (world.rank() == 1) world.Abort("the disk is on fire");
    EXPECT_THAT([&] { Run([&] { world.AllReduce(Ones({3})); }); },
                ThrowsMessage<CommunicationError>("the disk is on fire"));
  });
}

TEST_P(Failure, ARankThatLeavesIsMissedAtOnce) {
  OnEachRank([](Communicator& world) {
    world.Barrier();
    if (world.rank() == 1) return;
    EXPECT_THAT([&] { Run([&] { world.Barrier(); }); }, ThrowsMessage<CommunicationError>("rank 1 has left"));
  });
}

// mpirun_test.sh names the signal, and reads what the other ranks say.
TEST(Processes, LoseARank) {
  const char* signal = std::getenv("NNC_TEST_SIGNAL");
  if (signal == nullptr) GTEST_SKIP() << "it needs mpirun";
  processes->Barrier();
  if (processes->rank() == 1) std::raise(std::string_view(signal) == "KILL" ? SIGKILL : SIGSTOP);
  processes->AllReduce(Ones({100000}));
}

TEST(Processes, KnowTheirPlace) {
  if (!processes) GTEST_SKIP() << "it needs mpirun";
  EXPECT_EQ(processes->size(), LaunchedProcesses());
  EXPECT_EQ(processes->local_size(), processes->size());
  EXPECT_EQ(processes->local_rank(), processes->rank());
  EXPECT_EQ(processes->cores(), std::max(1, ThreadCount() / processes->size()));
  EXPECT_THAT(ErrorOf([] { ConnectProcesses(); }), HasSubstr("only once"));
}

std::vector<Communicator> Pair(CommunicatorOptions options = kOptions) {
  return ConnectThreads({Device::Cpu(), Device::Cpu()}, options);
}

TEST(Threads, StartEachBucketWhileBackwardStillRuns) {
  OnThreads(Pair(), [](Communicator& world) {
    const Network replica(4);
    auto step = Compile([&](const Tensor& x, const Tensor& y) { replica.Train(&world, x, y, 64); });
    step(Examples(32), Pattern(32, 1, kInt64));
    // A letter for each product, start and wait, and one for the commits.
    std::string order;
    for (const runtime::Step& part : step.plan().steps) {
      const auto* collective = std::get_if<runtime::Collective>(&part.work);
      if (collective != nullptr) order += collective->phase == runtime::Collective::Phase::kStart ? 'S' : 'W';
      if (std::holds_alternative<command::LibraryCall>(part.work)) order += 'p';
      if (part.commits && !order.ends_with('C')) order += 'C';
    }
    EXPECT_EQ(order,
              "pppp"
              "pS"
              "ppS"
              "ppS"
              "ppS"
              "WC")
        << ToString(step.plan());
    EXPECT_THAT(ToDot(step.graph(), step.plan()),
                AllOf(HasSubstr("start all_reduce"), HasSubstr("wait for all_reduce")));
  });
}

// Products, views and writes around collectives, on small integers so that no order of operations rounds.
Tensors RandomProgram(Communicator& world, int seed, Tensors pool) {
  std::mt19937 random(seed);
  const auto pick = [&] {
    const Tensor& tensor = pool[random() % pool.size()];
    return random() % 4 == 0 ? tensor.Transpose() : tensor;
  };
  for (int i = 0; i < 14; ++i) {
    const Tensor a = pick();
    const Tensor b = pick();
    switch (random() % 8) {
      case 0:
        pool.push_back(Clamp(Matmul(a, b), -3, 3));
        break;
      case 1:
        pool.push_back(a - b);
        break;
      case 2:
        pool[random() % pool.size()] = a + Amax(b, 0);
        break;
      case 3:
        a[1].CopyFrom(b[2]);
        break;
      case 4:
        world.AllReduce(Tensors{a, b});
        break;
      case 5:
        world.AllReduce(pool.back());
        break;
      case 6:
        world.Reduce(a[1], 1);
        break;
      default:
        world.Broadcast(Tensors{a, b}, 0);
    }
  }
  return {pick() + pick(), pool.back()};
}

TEST(Threads, CompileRandomProgramsToWhatTheyDoEagerly) {
  OnThreads(Pair(), [](Communicator& world) {
    const auto make_state = [&] {
      const Tensor x = Pattern(256, 1).View({16, 16});
      return Tensors{x - world.rank(), Clamp(x, 0, 2 + world.rank())};
    };
    const char* seeds = std::getenv("NNC_RANDOM_SEEDS");
    for (int seed = 0; seed < (seeds == nullptr ? 12 : std::stoi(seeds)); ++seed) {
      const Tensors eager = make_state();
      const Tensors compiled = make_state();
      const Tensors want = RandomProgram(world, seed, eager);
      const Tensors got = Compile([&] { return RandomProgram(world, seed, compiled); })();
      for (int i = 0; i < 2; ++i) {
        EXPECT_TRUE(Agree(got[i], want[i], 0)) << seed;
        EXPECT_TRUE(Agree(compiled[i], eager[i], 0)) << seed;
      }
    }
  });
}

// Rank 0 fails between its start and its wait, once rank 1 has begun to sum into its memory.
TEST(Threads, LeaveTheMemoryOfAFailedRankAlone) {
  constexpr int64_t kCount = 4 << 20;
  struct Tripwire : runtime::Tap {
    void BeforeStep(const runtime::Plan& /*plan*/, int /*step*/, const runtime::Bindings& /*bindings*/) override {}
    void AfterStep(const runtime::Plan& plan, int step, const runtime::Bindings& bindings) override {
      if (!Communicates(plan.steps[step])) return;
      auto* sums = static_cast<float*>(AddressOf(plan.buffers[WritesOf(plan.steps[step])[0]], bindings));
      while (std::atomic_ref(*sums) != 2) std::this_thread::yield();
      Fail("tripped");
    }
  };
  OnThreads(Pair(), [&](Communicator& world) {
    Tripwire tripwire;
    auto step = Compile([&] { world.AllReduce(Ones({kCount})); });
    if (world.rank() == 0) step.SetTap(&tripwire);
    EXPECT_THAT(ErrorOf([&] {
                  step();
                  world.Barrier();
                }),
                HasSubstr("tripped"));
    // This fills the same workspace.
    const Tensor total = Compile([&] {
      const Tensor values = Full({kCount}, 3);
      values[0].Fill(3);
      return Sum(values);
    })();
    EXPECT_EQ(total.Item(), 3 * kCount);
  });
}

TEST(Threads, NameEachKindOfDisagreement) {
  using Call = std::function<void(Communicator&)>;
  const auto square = [] { return Ones({2, 2}); };
  const std::vector<std::pair<Call, std::string>> cases = {
      {[&](Communicator& world) { world.Broadcast(square(), 1); },
       "calls broadcast of 1 tensor (16 bytes) with root 1"},
      {[&](Communicator& world) { world.AllReduce(Tensors{square(), square()}); }, "calls all_reduce of 2 tensors"},
      {[&](Communicator& world) { world.Barrier(); }, "calls all_reduce of 0 tensors"},
      {[&](Communicator& world) { world.AllReduce(square().To(kInt32)); }, "has other dtypes"},
      {[&](Communicator& world) { world.AllReduce(square().View({4})); }, "has other dtypes, shapes"},
      {[&](Communicator& world) { world.AllReduce(square().Transpose()); }, "orders in memory"},
      {[&](Communicator& world) { world.AllReduce(square().To(kBool)); }, "tensor 0 has bools"},
      {[&](Communicator& world) { world.AllReduce(Tensor()); }, "tensor 0 is undefined"},
      {[&](Communicator& world) { world.AllReduce(Ones({1}).Expand({2, 2})); }, "overlap in memory"},
      {[&](Communicator& world) { world.AllReduce(square().To(Device::Reference())); }, "is on reference"},
      {[&](Communicator& world) { world.Reduce(square(), 2); }, "the root 2 is not one of the 2 ranks"},
  };
  for (const auto& [call, message] : cases) {
    OnThreads(Pair(), [&](Communicator& world) {
      EXPECT_THAT(ErrorOf([&] { world.rank() == 0 ? world.AllReduce(square()) : call(world); }), HasSubstr(message));
    });
  }
}

TEST(Threads, StopAtTheDeadline) {
  std::vector<Communicator> ranks = Pair({.timeout = 20ms});
  const Tensor x = Ones({2});
  for (Communicator& world : ranks) {
    EXPECT_THAT([&] { Compile([&] { world.AllReduce(x); })(); },
                ThrowsMessage<CommunicationError>("no answer from rank 1 within 0.02 s"));
  }
  EXPECT_TRUE(Exactly(x, {1, 1}));
}

TEST(Threads, OneRankAddsNothingToAPlan) {
  std::vector<Communicator> ranks = ConnectThreads({Device::Cpu()}, {.timeout = std::chrono::milliseconds::max()});
  auto step = Compile([&](const Tensor& x) { ranks[0].AllReduce(x); });
  step(Ones({2}));
  EXPECT_TRUE(step.plan().steps.empty());
}

TEST(Threads, AGraphThatOutlivesThemFails) {
  GraphBuilder builder;
  const Tensor x = builder.Input("x", {2}) * 2;
  Pair()[0].AllReduce(x);
  StaticGraph graph = builder.Finish({x});
  EXPECT_THAT(ErrorOf([&] { graph.Run({Ones({2})}); }), HasSubstr("a communicator that no longer exists"));
}

TEST(Threads, RefuseBadDevicesAndOptions) {
  const auto connect = [](const std::vector<Device>& devices) { return ErrorOf([&] { ConnectThreads(devices); }); };
  EXPECT_THAT(connect({}), HasSubstr("from 1 to 1024 ranks, not 0"));
  EXPECT_THAT(connect({Device::Cuda(), Device::Cuda()}), HasSubstr("two ranks cannot share cuda:0"));
  EXPECT_THAT(connect({Device::Cuda(), Device::Cpu()}), HasSubstr("cannot mix cpu"));
  EXPECT_THAT(ErrorOf([] { Pair({.timeout = 0ms}); }), HasSubstr("timeout must be positive"));
  EXPECT_THAT(ErrorOf([] { Pair({.bucket_bytes = 0}); }), HasSubstr("bucket size must be positive"));
}

}  // namespace
}  // namespace nnc
