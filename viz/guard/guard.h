// The NaN guard stops a step whose loss or gradients are not finite before it changes any weight, and says which
// operation began it.
//
//   nnc::NanGuard guard;  // From here on, in every thread.
//   try {
//     step(x, y);
//   } catch (const nnc::NotFinite& error) {
//     std::cerr << error.what();  // model.cc:41: step 212: log gave -inf at [3, 17] from 0 ...
//   }

#ifndef VIZ_GUARD_GUARD_H_
#define VIZ_GUARD_GUARD_H_

#include <filesystem>
#include <memory>
#include <string_view>

#include "nnc/core/error.h"

namespace nnc {

namespace guard {
struct Failure;
}  // namespace guard

class NotFinite : public Error {
 public:
  NotFinite(std::string_view message, std::shared_ptr<const guard::Failure> failure)
      : Error(message), failure_(std::move(failure)) {}

  const guard::Failure& failure() const { return *failure_; }

 private:
  std::shared_ptr<const guard::Failure> failure_;
};

struct GuardOptions {
  // Where it writes a file for `nnc-view replay`. Empty writes none.
  std::filesystem::path folder = ".";
  // Checks every operation of every step, the optimiser's too, by running the step twice.
  bool every_op = false;
};

// A process has at most one at a time.
class NanGuard {
 public:
  explicit NanGuard(GuardOptions options = {}, Location where = Location::current());
  ~NanGuard();
  NanGuard(const NanGuard&) = delete;
  NanGuard& operator=(const NanGuard&) = delete;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc

#endif  // VIZ_GUARD_GUARD_H_
