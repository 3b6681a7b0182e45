// What the parts of the configuration reader share: limits, arguments, and the forms that values may take.

#ifndef MODELS_CONFIG_READER_H_
#define MODELS_CONFIG_READER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "models/io/json.h"
#include "nnc/core/dtype.h"
#include "nnc/core/error.h"
#include "nnc/core/layout.h"

namespace nnc::configuration {

using Words = std::vector<std::string_view>;

inline constexpr int64_t kMaxLayers = 10'000;
inline constexpr int kMaxNesting = 32;
inline constexpr int64_t kMaxExpandedBytes = 64 << 20;
inline constexpr int64_t kMaxSize = 1 << 30;
inline constexpr int64_t kMaxGroups = 256;

// Replaces each "$name" with its argument.
class Arguments {
 public:
  using Values = std::map<std::string, Json, std::less<>>;

  Arguments() = default;
  // An object, in which null stands for an argument that has no value.
  explicit Arguments(const Json& values) : values_(values.members().begin(), values.members().end()) {}

  // `local` comes before the file's own. All calls together may make kMaxExpandedBytes, since a list can double in each
  // block that passes it on.
  Json Fill(const Json& value, const Values& local = {}) { return Copy(value, &local); }
  // Counts another use of `value` against that limit.
  void Spend(const Json& value) { Copy(value, nullptr); }

 private:
  Json Copy(const Json& value, const Values* local);
  const Json& Find(const Json& reference, const Values& local) const;

  Values values_;
  int64_t bytes_ = 0;
};

// Fails if one default among these arguments names another, which in a block would be taken for the file's.
void CheckDefaults(const Json& args);

// By its "if" and "unless".
bool IsOn(const Json& entry);
// The one value, or those of a list.
Json::Array OneOrMore(const Json& value);
// A string is short for an object that has only this "type".
Json WithType(const Json& value);
// As Json::AllowOnly. The message lists the options, since another framework's word for one may be nowhere near ours.
void AllowOptions(const Json& object, std::string_view type, const Words& options, Words other_keys);
Dims ReadDims(const Json& list, int64_t low);
DType ReadDType(const Json& name);

// Blames `error` on `place`, unless it names that file already.
[[noreturn]] void Rethrow(const Error& error, const Json& place, std::string_view context = "");
// Likewise for any Error from `body`.
void Blame(const Json& place, const std::function<void()>& body);

}  // namespace nnc::configuration

#endif  // MODELS_CONFIG_READER_H_
