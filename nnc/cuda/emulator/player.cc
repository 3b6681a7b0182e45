#include "nnc/cuda/emulator/player.h"

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "nnc/core/error.h"
#include "nnc/cuda/codegen/prelude.h"
#include "nnc/cuda/planning/disk_cache.h"

namespace nnc::cuda {
namespace {

// What a kernel sees of the player. It mirrors the struct in kHostBuiltins.
struct Stage {
  uint32_t thread = 0;
  uint32_t block = 0;
  void (*barrier)() = nullptr;
  // Returns what each lane of the warp has passed.
  const uint64_t* (*gather)(uint64_t) = nullptr;
};

constexpr char kHostBuiltins[] = R"cuda(
struct Position { unsigned x; };
static struct Stage { Position thread, block; void (*barrier)(); const unsigned long* (*gather)(unsigned long); }* stage;
#define threadIdx (stage->thread)
#define blockIdx (stage->block)
#define __syncthreads() stage->barrier()
#define __device__
#define __forceinline__ inline
#define __global__
#define __grid_constant__
#define __shared__ static
#define __launch_bounds__(...)
#define __builtin_assume(fact) ((fact) ? (void)0 : __builtin_trap())
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __ffs __builtin_ffs
#define atomicExch(address, value) __atomic_exchange_n(address, value, 0)
#define HalfToFloat(bits) (float)__builtin_bit_cast(_Float16, bits)
#define FloatToHalf(x) __builtin_bit_cast(unsigned short, (_Float16)(x))
#define MATH(name, ...) extern "C" double name(__VA_ARGS__(double)); extern "C" float name##f(__VA_ARGS__(float));
#define ONE(T) T
#define TWO(T) T, T
#define THREE(T) T, T, T
MATH(fabs, ONE) MATH(sqrt, ONE) MATH(floor, ONE) MATH(exp, ONE) MATH(expm1, ONE) MATH(log, ONE) MATH(log1p, ONE)
MATH(sin, ONE) MATH(cos, ONE) MATH(tanh, ONE) MATH(erf, ONE) MATH(pow, TWO) MATH(fma, THREE)
template <class T> T __shfl_xor_sync(unsigned, T value, int bit) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  __builtin_memcpy(&value, stage->gather(bits) + (threadIdx.x % 32 ^ bit), sizeof(T));
  return value;
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned long* votes = stage->gather(vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}
)cuda";

using Entry = void (*)(Stage*, const void*);

class Player {
 public:
  void Play(Entry entry, const Source& source, const void* words) {
    const bool cooperates = std::ranges::any_of(
        std::array{"shared", "_sync("}, [&](const char* word) { return source.text.find(word) != std::string::npos; });
    entry_ = entry;
    words_ = words;
    // Backwards, so that code which relies on an order shows itself.
    for (int64_t block = source.blocks; block-- > 0;) {
      stage_.block = block;
      if (cooperates) {
        PlayBlock(source.threads);
      } else {
        for (stage_.thread = source.threads; stage_.thread-- > 0;) entry(&stage_, words);
      }
    }
  }

  static Player& Get() {
    static Player& player = *new Player;
    return player;
  }

 private:
  enum class State : uint8_t { kRunning, kAtBarrier, kAtGather, kDone };

  struct Thread {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(size_t{64} << 10);
    State state = State::kRunning;
    uint64_t passed = 0;
  };

  void PlayBlock(int count) {
    NNC_CHECK(count % kWarpSize == 0 && count <= 1024);
    if (std::ssize(threads_) < count) threads_.resize(count);
    const std::span block(threads_.data(), count);
    for (Thread& thread : block) {
      getcontext(&thread.context);
      thread.context.uc_stack = {.ss_sp = thread.stack.data(), .ss_size = thread.stack.size()};
      thread.context.uc_link = &director_;
      thread.state = State::kRunning;
      makecontext(&thread.context, [] { Get().RunThread(); }, 0);
    }
    // Each warp runs as far as it can before the next starts, which is the worst case for a missing barrier.
    for (bool running = true; running;) {
      for (int first = count - kWarpSize; first >= 0; first -= kWarpSize) PlayWarp(first);
      running = std::ranges::count(block, State::kDone, &Thread::state) < count;
    }
  }

  // Until all its threads are done or at a barrier.
  void PlayWarp(int first) {
    const std::span warp(&threads_[first], kWarpSize);
    for (int64_t gathering = kWarpSize; gathering > 0;) {
      for (int lane = kWarpSize - 1; lane >= 0; --lane) {
        stage_.thread = first + lane;
        if (warp[lane].state != State::kDone) swapcontext(&director_, &warp[lane].context);
      }
      gathering = std::ranges::count(warp, State::kAtGather, &Thread::state);
      NNC_CHECK(gathering == 0 || gathering == kWarpSize);
      std::ranges::transform(warp, gathered_.begin(), &Thread::passed);
    }
  }

  void RunThread() {
    entry_(&stage_, words_);
    threads_[stage_.thread].state = State::kDone;
  }

  const uint64_t* Pause(State state, uint64_t passed) {
    Thread& thread = threads_[stage_.thread];
    thread.state = state;
    thread.passed = passed;
    swapcontext(&thread.context, &director_);
    return gathered_.data();
  }

  Stage stage_{.barrier = [] { Get().Pause(State::kAtBarrier, 0); },
               .gather = [](uint64_t value) { return Get().Pause(State::kAtGather, value); }};
  Entry entry_ = nullptr;
  const void* words_ = nullptr;
  ucontext_t director_;
  std::vector<Thread> threads_;
  std::array<uint64_t, kWarpSize> gathered_{};
};

std::map<std::string, Entry, std::less<>>& Entries() {
  static auto& entries = *new std::map<std::string, Entry, std::less<>>;
  return entries;
}

std::string SharedObjectOf(const std::string& source) {
  const char* compiler = std::getenv("CXX");
  const std::string command = absl::StrCat(
      compiler == nullptr ? "g++" : compiler,
      " -std=c++17 -w -pipe -shared -nostdlib -fPIC -fno-exceptions -fno-asynchronous-unwind-tables -ffp-contract=off"
      " -fno-gnu-unique -fsanitize=alignment -fsanitize-trap=alignment");
  return CachedOnDisk(command + source, [&] {
    const std::string path = std::filesystem::temp_directory_path() / absl::StrCat("nnc_kernels_", gettid());
    std::ofstream(path + ".cc") << source;
    // NOLINTNEXTLINE(bugprone-command-processor): $CXX is a command line, as it is for make.
    if (std::system(absl::Substitute("$0 '$1.cc' -o '$1.so' -lm -lgcc", command, path).c_str()) != 0) {
      Fail(absl::StrCat("the host's compiler refuses ", path, ".cc"));
    }
    std::ostringstream object;
    object << std::ifstream(path + ".so", std::ios::binary).rdbuf();
    for (const char* suffix : {".cc", ".so"}) std::filesystem::remove(path + suffix);
    return std::move(object).str();
  });
}

}  // namespace

void CompileForHost(std::span<const std::string_view> texts) {
  std::set<std::string_view> missing(texts.begin(), texts.end());
  std::erase_if(missing, [](std::string_view text) { return Entries().contains(text); });
  if (missing.empty()) return;
  std::string source = absl::StrCat(kHostBuiltins, Prelude());
  for (int i = 0; const std::string_view text : missing) {
    absl::SubstituteAndAppend(&source, R"(namespace kernel$0 {
#define $2 $2$0
$1
extern "C" void Entry$0(Stage* given, const Parameters* words) { stage = given, $2(*words); }
#undef $2
}
)",
                              i++, text, kKernelName);
  }
  const std::string path =
      std::filesystem::temp_directory_path() / absl::StrCat("nnc_", getpid(), "_", Entries().size());
  std::ofstream(path, std::ios::binary) << SharedObjectOf(source);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::filesystem::remove(path);
  if (library == nullptr) Fail(dlerror());
  for (int i = 0; const std::string_view text : missing) {
    Entries().emplace(text, reinterpret_cast<Entry>(dlsym(library, absl::StrCat("Entry", i++).c_str())));
  }
}

void Play(const Source& source, const std::vector<int64_t>& words) {
  Player::Get().Play(Entries().at(source.text), source, words.data());
}

}  // namespace nnc::cuda
