#include "nnc/cuda/driver/libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/core/error.h"

namespace nnc::cuda {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Libraries, AMissingOneIsNamedAndAPythonEnvironmentCanSupplyIt) {
  const auto open = [] { return OpenLibrary("libabsent.so.9", "convolutions"); };
  EXPECT_THAT(open, ThrowsMessage<Error>(HasSubstr("needs libabsent.so.9 for convolutions; set CUDA_HOME")));
  EXPECT_THAT([] { OpenLibrary("libabsent.so.9", ""); }, ThrowsMessage<Error>(HasSubstr("no NVIDIA driver")));

  const fs::path environment = testing::TempDir() + "venv";
  const fs::path folder = environment / "lib/python3.12/site-packages/nvidia/absent/lib";
  fs::create_directories(folder);
  fs::create_directories(environment / "bin");
  Dl_info any_library;
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "getpid"), &any_library), 0);
  fs::create_symlink(any_library.dli_fname, folder / "libabsent.so.9");
  setenv("PATH", (environment / "bin").c_str(), 1);
  EXPECT_NE(dlsym(open(), "getpid"), nullptr);
}

}  // namespace
}  // namespace nnc::cuda
