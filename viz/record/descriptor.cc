#include "viz/record/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "nnc/core/error.h"

namespace nnc::record {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void FailTo(std::string_view action, const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  Fail(path.string() + ": cannot " + std::string(action) + ": " + cause);
}

}  // namespace nnc::record
