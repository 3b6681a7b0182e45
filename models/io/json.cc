#include "models/io/json.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "nnc/core/error.h"
#include "nnc/core/spelling.h"

namespace nnc {

// The root's holds the name of the source, and the others a key or an index.
struct Json::Place {
  std::string Path() const {
    if (parent == nullptr) return "";
    const std::string outer = parent->Path();
    if (index >= 0) return absl::StrCat(outer, "[", index, "]");
    const std::string quoted = Quoted(name);
    return absl::StrCat(outer, outer.empty() ? "" : ".", quoted.substr(1, quoted.size() - 2));
  }
  const std::string& Source() const { return parent == nullptr ? name : parent->Source(); }

  std::shared_ptr<const Place> parent;
  std::string name;
  int64_t index = -1;
};

class Json::Parser final : public nlohmann::json::json_sax_t {
 public:
  explicit Parser(std::string source) { root.place_ = std::make_shared<Place>(nullptr, std::move(source)); }

  bool null() override { return Add({}); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override {
    return std::in_range<int64_t>(value) ? Add(value) : Add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return Add(value); }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return Open(Array()); }
  bool start_object(size_t /*size*/) override { return Open(Object()); }
  bool key(std::string& key) override {
    key_ = std::move(key);
    return true;
  }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool end_object() override {
    absl::flat_hash_set<std::string_view> keys;
    for (const auto& [key, value] : open_.back()->members()) {
      if (!keys.insert(key).second) open_.back()->Fail(absl::StrCat("the key ", Quoted(key), " is given twice"));
    }
    return end_array();
  }
  bool parse_error(size_t /*position*/, const std::string& token, const nlohmann::json::exception& error) override {
    // Without the library's own tag, and without the text that it read, which may be huge or binary.
    std::string_view cause = error.what();
    cause = cause.substr(cause.find("] ") + 2);
    root.Fail(absl::StrCat(cause.substr(0, std::min(cause.find("; last read"), cause.find(" parsing '"))),
                           token.empty() ? "" : ", at " + Quoted(token)));
  }

  Json root;

 private:
  Json& Next() {
    if (open_.empty()) return root;
    Json& parent = *open_.back();
    auto* const items = std::get_if<Array>(&parent.value_);
    Json& next =
        items != nullptr ? items->emplace_back() : get<Object>(parent.value_).emplace_back(key_, Json()).second;
    next.place_ = items != nullptr ? std::make_shared<Place>(parent.place_, "", std::ssize(*items) - 1)
                                   : std::make_shared<Place>(parent.place_, key_);
    return next;
  }

  bool Add(Json value) {
    Next().value_ = std::move(value.value_);
    return true;
  }

  bool Open(Json empty) {
    if (open_.size() == kMaxDepth) root.Fail(absl::StrCat("nested more than ", kMaxDepth, " deep"));
    open_.push_back(&Next());
    open_.back()->value_ = std::move(empty.value_);
    return true;
  }

  std::vector<Json*> open_;
  std::string key_;
};

Json Json::Parse(std::string_view text, std::string source) {
  Parser parser(std::move(source));
  // The library would take a zero byte for the end.
  if (text.find('\0') != std::string_view::npos) parser.root.Fail("holds a zero byte, so it is not JSON in UTF-8");
  nlohmann::json::sax_parse(text, &parser, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  return std::move(parser.root);
}

std::string Json::Dump() const {
  std::string text;
  try {
    AppendTo(text);
  } catch (const nlohmann::json::type_error&) {
    Fail("text in JSON must be UTF-8");
  }
  return text;
}

void Json::AppendTo(std::string& text) const {
  std::string_view separator;
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::same_as<T, std::monostate>) {
          text += "null";
        } else if constexpr (std::same_as<T, Array>) {
          text += '[';
          for (const Json& item : value) item.AppendTo(text += std::exchange(separator, ", "));
          text += ']';
        } else if constexpr (std::same_as<T, Object>) {
          text += '{';
          for (const auto& [key, member] : value) {
            absl::StrAppend(&text, std::exchange(separator, ", "), nlohmann::json(key).dump(), ": ");
            member.AppendTo(text);
          }
          text += '}';
        } else {
          text += nlohmann::json(value).dump();
        }
      },
      value_);
}

template <typename T>
const T& Json::Expect(std::string_view what) const {
  if (Is<T>()) return get<T>(value_);
  if (is_array() || is_object()) Fail(absl::StrCat("expected ", what, ", not ", is_array() ? "a list" : "an object"));
  Fail(absl::StrCat("expected ", what, ", not ", is_string() ? Quoted(get<std::string>(value_)) : Dump()));
}

bool Json::AsBool() const { return Expect<bool>("true or false"); }

int64_t Json::AsInt(int64_t low, int64_t high) const {
  const auto* real = std::get_if<double>(&value_);
  const bool is_whole = real != nullptr && std::abs(*real) <= 0x1p53 && std::trunc(*real) == *real;
  const int64_t value = is_whole ? static_cast<int64_t>(*real) : Expect<int64_t>("a whole number");
  if (value < low) Fail(absl::StrCat("must be at least ", low, ", not ", value));
  if (value > high) Fail(absl::StrCat("must be at most ", high, ", not ", value));
  return value;
}

double Json::AsDouble() const { return Is<int64_t>() ? static_cast<double>(AsInt()) : Expect<double>("a number"); }
const std::string& Json::AsString() const { return Expect<std::string>("a string"); }
const Json::Array& Json::items() const { return Expect<Array>("a list"); }
const Json::Object& Json::members() const { return Expect<Object>("an object"); }

int Json::AsChoice(const std::vector<std::string_view>& choices) const {
  const auto found = std::ranges::find(choices, AsString());
  if (found == choices.end()) Fail(absl::StrCat(Quoted(AsString()), " is unknown", Suggestion(AsString(), choices)));
  return static_cast<int>(found - choices.begin());
}

const Json* Json::Find(std::string_view key) const {
  const auto found = std::ranges::find(members(), key, &Object::value_type::first);
  return found == members().end() ? nullptr : &found->second;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* member = Find(key);
  if (member == nullptr) Fail(absl::StrCat("the key ", Quoted(key), " is missing"));
  return *member;
}

void Json::AllowOnly(const std::vector<std::string_view>& keys) const {
  for (const std::string& key : std::views::keys(members())) {
    if (std::ranges::count(keys, key) == 0) Fail(absl::StrCat("unknown key ", Quoted(key), Suggestion(key, keys)));
  }
}

std::string Json::source() const { return place_ == nullptr ? "" : place_->Source(); }
std::string Json::path() const { return place_ == nullptr ? "" : place_->Path(); }

Json Json::Replaced(Json value) const {
  value.place_ = place_;
  return value;
}

void Json::Fail(std::string_view cause) const {
  if (place_ == nullptr) nnc::Fail(cause);
  const std::string path = place_->Path();
  nnc::Fail(absl::StrCat(place_->Source(), ": ", path, path.empty() ? "" : ": ", cause));
}

}  // namespace nnc
