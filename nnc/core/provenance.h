// Where an operation came from: the user's line and the nested scopes around it. Errors, graphs and plans carry it.
//
//   nnc::Scope scope("encoder");
//   Tensor h = Relu(x);  // Recorded as encoder/relu, at this line.

#ifndef NNC_CORE_PROVENANCE_H_
#define NNC_CORE_PROVENANCE_H_

#include <string>
#include <string_view>

#include "nnc/core/error.h"

namespace nnc {

// One level of a scope path. Interned for the life of the process, so equal paths are equal pointers; null is the root.
struct ScopeName {
  const ScopeName* parent;
  std::string name;
};

// "encoder/block3"; empty for the root.
std::string ScopePath(const ScopeName* scope);

struct Provenance {
  Location where;
  const ScopeName* scope = nullptr;
  // Part of a gradient. The line and the scope are then those of the forward operation.
  bool backward = false;
};

namespace internal {
inline constinit thread_local Provenance current_provenance;
}  // namespace internal

inline const Provenance& CurrentProvenance() { return internal::current_provenance; }

// Replaces this thread's provenance while it lives.
class ProvenanceGuard {
 public:
  explicit ProvenanceGuard(const Provenance& provenance) : outer_(internal::current_provenance) {
    internal::current_provenance = provenance;
  }
  ~ProvenanceGuard() { internal::current_provenance = outer_; }
  ProvenanceGuard(const ProvenanceGuard&) = delete;
  ProvenanceGuard& operator=(const ProvenanceGuard&) = delete;

 private:
  Provenance outer_;
};

// Names the operations made while it lives. Names are never freed, so do not put a step count in one.
class Scope : ProvenanceGuard {
 public:
  explicit Scope(std::string_view name);
};

// Opened by each public function with its caller's line. The outermost wins, so an op that is composed of others
// reports the user's line and not its own.
class CallSite {
 public:
  explicit CallSite(Location where) : outer_(internal::current_provenance.where) {
    if (outer_.line() == 0) internal::current_provenance.where = where;
  }
  ~CallSite() { internal::current_provenance.where = outer_; }
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;

 private:
  Location outer_;
};

// Opened before nnc calls back into the user's code, whose own lines then count again.
class UserCode : ProvenanceGuard {
 public:
  UserCode() : ProvenanceGuard({Location(), CurrentProvenance().scope, CurrentProvenance().backward}) {}
};

}  // namespace nnc

#endif  // NNC_CORE_PROVENANCE_H_
