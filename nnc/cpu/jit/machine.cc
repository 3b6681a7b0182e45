#include "nnc/cpu/jit/machine.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "llvm-c/Core.h"
#include "llvm-c/Error.h"
#include "llvm-c/LLJIT.h"
#include "llvm-c/Support.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "nnc/core/error.h"

namespace nnc::cpu::jit {
namespace {

template <typename T>
std::unique_ptr<T, void (*)(T*)> Own(T* object, void (*dispose)(T*)) {
  return {object, dispose};
}

std::string Take(char* message) { return Own(message, LLVMDisposeMessage).get(); }

void Check(LLVMErrorRef error) {
  if (error == nullptr) return;
  Fail(absl::StrCat("cannot load generated code: ", Own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get()));
}

struct Isa {
  std::string cpu;
  std::string features;
  VectorUnit unit;
};

Isa ChooseIsa() {
  constexpr VectorUnit kAvx512 = {.lanes = 16, .registers = 32};
  constexpr VectorUnit kAvx2 = {.lanes = 8, .registers = 16};
  constexpr VectorUnit kNeon = {.lanes = 4, .registers = 32};
  const std::string features = Take(LLVMGetHostCPUFeatures());
  const auto has = [&](std::string_view feature) { return absl::StrContains(features, absl::StrCat("+", feature)); };
  const char* variable = std::getenv("NNC_CPU_ISA");
  const std::string_view wanted = variable == nullptr ? "" : variable;
  if (wanted.empty())
    return {Take(LLVMGetHostCPUName()), features, has("avx512bw") ? kAvx512 : has("avx") ? kAvx2 : kNeon};
  if (wanted != "avx2") Fail(absl::StrCat("NNC_CPU_ISA must be avx2 or unset, not \"", wanted, "\""));
  if (!has("avx2")) Fail("NNC_CPU_ISA is avx2, which this machine lacks");
  return {"x86-64-v3", "", kAvx2};
}

const Isa& HostIsa() {
  static const absl::NoDestructor<Isa> isa(ChooseIsa());
  return *isa;
}

// Never destroyed, because kernels may outlive any other static object.
class Toolchain {
 public:
  static Toolchain& Get() {
    static absl::NoDestructor<Toolchain> toolchain;
    return *toolchain;
  }

  Toolchain() {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    // Loop strength reduction would take a third of the compile time, for addresses that are as cheap already.
    constexpr std::array kOptions = {"nnc", "-disable-lsr"};
    LLVMParseCommandLineOptions(kOptions.size(), kOptions.data(), "");
    Check(LLVMOrcCreateLLJIT(&jit_, nullptr));
  }

  LLVMModuleRef NewModule(LLVMContextRef context) const {
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("kernels", context);
    LLVMSetTarget(module, LLVMOrcLLJITGetTripleString(jit_));
    return module;
  }

  LLVMMemoryBufferRef Compile(LLVMModuleRef module) {
    LLVMTargetMachineRef generator = TakeGenerator();
    LLVMMemoryBufferRef object = nullptr;
    char* message = nullptr;
    NNC_CHECK(LLVMTargetMachineEmitToMemoryBuffer(generator, module, LLVMObjectFile, &message, &object) == 0);
    const std::scoped_lock lock(mutex_);
    idle_generators_.push_back(generator);
    return object;
  }

  MachineCode Link(LLVMMemoryBufferRef object, std::span<const std::string> names) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_));
    MachineCode code{.owner = Own(tracker, Unlink)};
    const std::scoped_lock lock(mutex_);
    Check(LLVMOrcLLJITAddObjectFileWithRT(jit_, tracker, object));
    for (const std::string& name : names) {
      LLVMOrcExecutorAddress address = 0;
      Check(LLVMOrcLLJITLookup(jit_, &address, name.c_str()));
      code.functions.push_back(std::bit_cast<void*>(address));
    }
    return code;
  }

 private:
  static void Unlink(LLVMOrcResourceTrackerRef tracker) {
    Toolchain& toolchain = Get();
    const std::scoped_lock lock(toolchain.mutex_);
    LLVMConsumeError(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
    LLVMOrcSymbolStringPoolClearDeadEntries(
        LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(toolchain.jit_)));
  }

  // A generator serves one thread at a time, and takes about as long to make as a kernel to compile.
  LLVMTargetMachineRef TakeGenerator() {
    if (const std::scoped_lock lock(mutex_); !idle_generators_.empty()) {
      LLVMTargetMachineRef generator = idle_generators_.back();
      idle_generators_.pop_back();
      return generator;
    }
    const char* triple = LLVMOrcLLJITGetTripleString(jit_);
    LLVMTargetRef target = nullptr;
    NNC_CHECK(LLVMGetTargetFromTriple(triple, &target, nullptr) == 0);
    return LLVMCreateTargetMachine(target, triple, HostIsa().cpu.c_str(), HostIsa().features.c_str(),
                                   LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall);
  }

  LLVMOrcLLJITRef jit_ = nullptr;
  std::mutex mutex_;
  std::vector<LLVMTargetMachineRef> idle_generators_;
};

}  // namespace

VectorUnit HostVectorUnit() { return HostIsa().unit; }

MachineCode Generate(int count, absl::FunctionRef<void(int i, const std::string& name, LLVMModuleRef module)> print) {
  static constinit std::atomic<int64_t> serial = 0;
  Toolchain& toolchain = Toolchain::Get();
  const auto context = Own(LLVMContextCreate(), LLVMContextDispose);
  LLVMContextSetDiscardValueNames(context.get(), 1);
  const auto module = Own(toolchain.NewModule(context.get()), LLVMDisposeModule);
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) print(i, names.emplace_back(absl::StrCat("kernel", serial++)), module.get());
  return toolchain.Link(toolchain.Compile(module.get()), names);
}

std::string ModuleText(absl::FunctionRef<void(LLVMModuleRef module)> print) {
  const auto context = Own(LLVMContextCreate(), LLVMContextDispose);
  const auto module = Own(Toolchain::Get().NewModule(context.get()), LLVMDisposeModule);
  print(module.get());
  return Take(LLVMPrintModuleToString(module.get()));
}

}  // namespace nnc::cpu::jit
