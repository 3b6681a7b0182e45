#include "models/config/reader.h"

#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/core/spelling.h"

namespace nnc::configuration {

// Without `local`, the value is an argument's own, in which a dollar sign is only text.
Json Arguments::Copy(const Json& value, const Values* local) {
  const auto spend = [&](size_t bytes) {
    bytes_ += static_cast<int64_t>(sizeof(Json) + bytes);
    if (bytes_ > kMaxExpandedBytes) {
      value.Fail(absl::StrCat("blocks, repeats and arguments expand to more than ", kMaxExpandedBytes >> 20, " MiB"));
    }
  };
  spend(value.is_string() ? value.AsString().size() : 0);
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.items()) items.push_back(Copy(item, local));
    return value.Replaced(std::move(items));
  }
  if (value.is_object()) {
    Json::Object members;
    for (const auto& [key, member] : value.members()) {
      spend(key.size());
      members.emplace_back(key, Copy(member, local));
    }
    return value.Replaced(std::move(members));
  }
  if (local == nullptr || !value.is_string() || !value.AsString().starts_with('$')) return value;
  if (value.AsString().starts_with("$$")) return value.Replaced(value.AsString().substr(1));
  return value.Replaced(Copy(Find(value, *local), nullptr));
}

const Json& Arguments::Find(const Json& reference, const Values& local) const {
  const std::string name = reference.AsString().substr(1);
  for (const Values* values : {&local, &values_}) {
    const auto found = values->find(name);
    if (found == values->end()) continue;
    if (found->second.is_null())
      reference.Fail(absl::StrCat("the argument ", Quoted(name), " has no default: give it"));
    return found->second;
  }
  Words declared;
  for (const Values* values : {&local, &values_}) {
    for (const std::string& other : std::views::keys(*values)) declared.emplace_back(other);
  }
  reference.Fail(absl::StrCat(Quoted(name), R"( is not declared in "args" (text that starts with $ is written $$))",
                              Suggestion(name, declared)));
}

void CheckDefaults(const Json& args) {
  absl::flat_hash_set<std::string> references;
  for (const std::string& name : std::views::keys(args.members())) references.insert("$" + name);
  const auto check = [&](const auto& self, const Json& value, const std::string& own) -> void {
    if (value.is_array()) {
      for (const Json& item : value.items()) self(self, item, own);
    } else if (value.is_object()) {
      for (const Json& member : std::views::values(value.members())) self(self, member, own);
    } else if (value.is_string() && value.AsString() != own && references.contains(value.AsString())) {
      value.Fail(absl::StrCat("one default cannot name another, as ", Quoted(value.AsString()), " does"));
    }
  };
  for (const auto& [name, fallback] : args.members()) check(check, fallback, "$" + name);
}

bool IsOn(const Json& entry) {
  if (!entry.is_object()) return true;
  const bool unwanted = entry.Get("unless", false);
  return entry.Get("if", true) && !unwanted;
}

Json::Array OneOrMore(const Json& value) { return value.is_array() ? value.items() : Json::Array(1, value); }

Json WithType(const Json& value) { return value.is_string() ? value.Replaced(Json::Object{{"type", value}}) : value; }

void AllowOptions(const Json& object, std::string_view type, const Words& options, Words other_keys) {
  Words keys = std::move(other_keys);
  keys.insert(keys.begin(), options.begin(), options.end());
  const absl::flat_hash_set<std::string_view> allowed(keys.begin(), keys.end());
  for (const std::string& key : std::views::keys(object.members())) {
    if (allowed.contains(key)) continue;
    object.Fail(absl::StrCat("unknown key ", Quoted(key), " (", type, " takes ",
                             options.empty() ? "no options" : absl::StrJoin(options, ", "), ")",
                             Suggestion(key, keys)));
  }
}

Dims ReadDims(const Json& list, int64_t low) {
  if (std::ssize(list.items()) > kMaxRank) list.Fail(absl::StrCat("there may be at most ", kMaxRank, " axes"));
  Dims dims;
  for (const Json& size : list.items()) dims.push_back(size.AsInt(low, kMaxSize));
  return dims;
}

DType ReadDType(const Json& name) {
  Words names;
  for (const DType dtype : kAllDTypes) names.push_back(Name(dtype));
  return kAllDTypes[name.AsChoice(names)];
}

void Rethrow(const Error& error, const Json& place, std::string_view context) {
  if (error.cause().starts_with(place.source() + ": ")) throw Error(error);
  place.Fail(absl::StrCat(context, error.cause()));
}

void Blame(const Json& place, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    Rethrow(error, place);
  }
}

}  // namespace nnc::configuration
