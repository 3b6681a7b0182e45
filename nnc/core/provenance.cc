#include "nnc/core/provenance.h"

#include <memory>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace nnc {
namespace {

using ScopeKey = std::pair<const ScopeName*, std::string_view>;

const ScopeName* InternGlobally(const ScopeName* parent, std::string_view name) {
  static std::mutex mutex;
  static absl::NoDestructor<absl::flat_hash_map<ScopeKey, std::unique_ptr<ScopeName>>> scopes;
  const std::scoped_lock lock(mutex);
  if (auto found = scopes->find(ScopeKey(parent, name)); found != scopes->end()) return found->second.get();
  auto scope = std::make_unique<ScopeName>(parent, std::string(name));
  const ScopeKey key(parent, scope->name);
  return scopes->emplace(key, std::move(scope)).first->second.get();
}

// Each thread remembers the scopes that it has used, so that a steady step takes no lock.
const ScopeName* Intern(const ScopeName* parent, std::string_view name) {
  thread_local absl::flat_hash_map<ScopeKey, const ScopeName*> seen;
  if (auto found = seen.find(ScopeKey(parent, name)); found != seen.end()) return found->second;
  const ScopeName* scope = InternGlobally(parent, name);
  seen.emplace(ScopeKey(parent, scope->name), scope);
  return scope;
}

Provenance Inside(std::string_view name) {
  Provenance provenance = CurrentProvenance();
  provenance.scope = Intern(provenance.scope, name);
  return provenance;
}

}  // namespace

std::string ScopePath(const ScopeName* scope) {
  if (scope == nullptr) return "";
  return scope->parent == nullptr ? scope->name : absl::StrCat(ScopePath(scope->parent), "/", scope->name);
}

Scope::Scope(std::string_view name) : ProvenanceGuard(Inside(name)) {}

}  // namespace nnc
