// A JSON value that knows where it came from, so that whoever reads it can blame the right file and key.
//
//   const nnc::Json layer = nnc::Json::Parse(R"({"outputs": 3})", "net.json");
//   layer.AllowOnly({"outputs", "bias"});
//   int64_t outputs = layer["outputs"].AsInt(1);
//   bool bias = layer.Get("bias", true);
//
// Every failure is an Error such as `net.json: model.layers[2].outputs: expected a whole number, not "three"`.

#ifndef MODELS_IO_JSON_H_
#define MODELS_IO_JSON_H_

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace nnc {

class Json {
 public:
  using Array = std::vector<Json>;
  // In the order of the text.
  using Object = std::vector<std::pair<std::string, Json>>;

  static constexpr int kMaxDepth = 64;

  // `source` names the text in errors. A key that is given twice is an error. A BOM and comments are passed over.
  static Json Parse(std::string_view text, std::string source);

  Json() = default;  // null.
  template <std::integral T>
  Json(T value) : value_(static_cast<std::conditional_t<std::same_as<T, bool>, bool, int64_t>>(value)) {}
  Json(double value) : value_(value) {}
  Json(std::string value) : value_(std::move(value)) {}
  Json(const char* value) : value_(std::string(value)) {}
  Json(Array items) : value_(std::move(items)) {}
  Json(Object members) : value_(std::move(members)) {}
  template <typename Range>
  static Json ArrayOf(const Range& items) {
    return Array(items.begin(), items.end());
  }

  // On one line, with numbers that read back exactly, and null for NaN and infinity. Fails on text that is not UTF-8.
  std::string Dump() const;

  bool is_null() const { return Is<std::monostate>(); }
  bool is_bool() const { return Is<bool>(); }
  bool is_number() const { return Is<int64_t>() || Is<double>(); }
  bool is_string() const { return Is<std::string>(); }
  bool is_array() const { return Is<Array>(); }
  bool is_object() const { return Is<Object>(); }

  bool AsBool() const;
  // Also takes 1e3 and 2.0.
  int64_t AsInt(int64_t low = std::numeric_limits<int64_t>::min(),
                int64_t high = std::numeric_limits<int64_t>::max()) const;
  double AsDouble() const;
  const std::string& AsString() const;
  // The position of this string among `choices`.
  int AsChoice(const std::vector<std::string_view>& choices) const;
  const Array& items() const;
  const Object& members() const;

  // Of an object. These search it, so walk members() to read a large one.
  const Json& operator[](std::string_view key) const;
  const Json* Find(std::string_view key) const;
  template <typename T>
  T Get(std::string_view key, T fallback) const {
    const Json* member = Find(key);
    if (member == nullptr) return fallback;
    if constexpr (std::same_as<T, bool>) {
      return member->AsBool();
    } else if constexpr (std::signed_integral<T>) {
      return static_cast<T>(member->AsInt(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else if constexpr (std::floating_point<T>) {
      return member->AsDouble();
    } else {
      return member->AsString();
    }
  }
  // Fails on any other key, and suggests the nearest.
  void AllowOnly(const std::vector<std::string_view>& keys) const;

  // Where it came from: "net.json", and "model.layers[2]". Both are empty for a value that was not parsed.
  std::string source() const;
  std::string path() const;
  // `value`, but blamed on this one's place.
  Json Replaced(Json value) const;
  [[noreturn]] void Fail(std::string_view cause) const;

 private:
  class Parser;
  struct Place;

  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(value_);
  }
  template <typename T>
  const T& Expect(std::string_view what) const;
  void AppendTo(std::string& text) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value_;
  std::shared_ptr<const Place> place_;
};

}  // namespace nnc

#endif  // MODELS_IO_JSON_H_
