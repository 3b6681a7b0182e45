#include "nnc/core/error.h"

#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"

namespace nnc {

std::string ToString(Location where) {
  return where.line() == 0 ? "" : absl::StrCat(where.file_name(), ":", where.line());
}

Error::Error(std::string_view cause, Location where)
    : std::runtime_error(absl::StrCat(ToString(where), where.line() == 0 ? "" : ": ", cause)),
      where_(where),
      cause_begin_(where.line() == 0 ? 0 : ToString(where).size() + 2) {}

void Fail(std::string_view cause) { throw Error(cause, CurrentProvenance().where); }

void CheckFailed(const char* condition, Location where) {
  std::fprintf(stderr, "%s: a bug in nnc: expected %s\n", ToString(where).c_str(), condition);
  std::abort();
}

}  // namespace nnc
