// How nnc reports bad input: an exception that names the caller's line and the cause.

#ifndef NNC_CORE_ERROR_H_
#define NNC_CORE_ERROR_H_

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace nnc {

using Location = std::source_location;

// "file:line", or nothing for a default-constructed location.
std::string ToString(Location where);

class Error : public std::runtime_error {
 public:
  explicit Error(std::string_view cause, Location where = {});

  // The message without the location in front.
  std::string_view cause() const { return std::string_view(what()).substr(cause_begin_); }
  Location where() const { return where_; }

 private:
  Location where_;
  size_t cause_begin_;
};

// Throws an Error that points at the current CallSite.
[[noreturn]] void Fail(std::string_view cause);

// Aborts. For nnc's own bugs, never for bad input.
[[noreturn]] void CheckFailed(const char* condition, Location where = Location::current());

}  // namespace nnc

#define NNC_CHECK(condition) ((condition) ? static_cast<void>(0) : ::nnc::CheckFailed(#condition))

#endif  // NNC_CORE_ERROR_H_
