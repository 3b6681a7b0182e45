#include "nnc/cuda/planning/faults.h"

#include <bit>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

namespace nnc::cuda {
namespace {

// The op, the file and the line.
using Key = std::tuple<std::string, const char*, int>;
using Sites = std::map<Key, Location>;

}  // namespace

// A site is the address of an entry that is never removed.
int64_t FaultSite(const runtime::Origin& origin) {
  static std::mutex mutex;
  static Sites& sites = *new Sites;
  const Location where = origin.provenance.where.line() != 0 ? origin.provenance.where : CurrentProvenance().where;
  const std::scoped_lock lock(mutex);
  return std::bit_cast<int64_t>(&*sites.try_emplace(Key(origin.op, where.file_name(), where.line()), where).first);
}

void FailWith(const FaultReport& report) {
  const auto& [key, where] = *std::bit_cast<const Sites::value_type*>(report.site);
  runtime::FailWith({std::get<std::string>(key), {where}}, {.index = report.index, .limit = report.limit});
}

}  // namespace nnc::cuda
