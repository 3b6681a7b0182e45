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
  NotFinite(std::string_view message, Location where, std::shared_ptr<const guard::Failure> failure)
      : Error(message, where), failure_(std::move(failure)) {}

  const guard::Failure& failure() const { return *failure_; }

 private:
  std::shared_ptr<const guard::Failure> failure_;
};

struct GuardOptions {
  // Where it writes a file for `nnc-view replay`, for each of its first three failures. Empty writes none.
  std::filesystem::path folder = ".";
  // Checks every operation of every step, the optimiser's too, by running the step twice.
  bool every_op = false;
};

// Where several live, the options of the latest hold.
class NanGuard {
 public:
  explicit NanGuard(GuardOptions options = {});
  ~NanGuard();
  NanGuard(const NanGuard&) = delete;
  NanGuard& operator=(const NanGuard&) = delete;

 private:
  GuardOptions options_;
};

// While it lives, no guard checks what this thread does. It is for loss scaling, whose gradients overflow on purpose.
class AllowNotFinite {
 public:
  AllowNotFinite();
  ~AllowNotFinite();
  AllowNotFinite(const AllowNotFinite&) = delete;
  AllowNotFinite& operator=(const AllowNotFinite&) = delete;
};

}  // namespace nnc

#endif  // VIZ_GUARD_GUARD_H_
