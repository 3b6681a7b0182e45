#include "viz/record/labels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace nnc::record {
namespace {

constexpr size_t kBriefAttributes = 2;

// Each word stands between spaces.
constexpr auto kFamilyWords = std::to_array<std::pair<Family, std::string_view>>({
    {Family::kContraction, " attention conv conv2d linear matmul "},
    {Family::kNormalization, " entropy loss nll norm softmax "},
    {Family::kReduction, " all any argmax argmin cumsum logsumexp mean pool pool2d prod reduce std sum topk var "},
    {Family::kMovement, " copy embedding flip full gather index cat pad scatter transfer write "},
    {Family::kUpdate, " adam adamw sgd "},
});

std::string Scaled(double value, double ratio, std::span<const char* const> units) {
  for (; std::abs(value) >= 999.5 && units.size() > 1; units = units.subspan(1)) value /= ratio;
  // Past the largest unit, "3600 s" reads better than "3.6e+03 s".
  if (std::abs(value) >= 999.5) return absl::StrFormat("%.9g %s", std::round(value), units[0]);
  return absl::StrFormat("%.3g %s", value, units[0]);
}

using Attribute = std::pair<std::string, std::string>;

// The last name covers all the values that remain.
std::vector<Attribute> AttributesOf(const Graph& graph, const Op& op) {
  std::vector<Attribute> attributes;
  size_t next = 0;
  for (const std::string_view name : absl::StrSplit(graph.types[op.type].attribute_names, ' ', absl::SkipEmpty())) {
    if (next == op.attributes.size()) break;
    const int64_t value = op.attributes[next++];
    const bool is_dtype = name == "dtype" && value >= 0 && value < std::ssize(kAllDTypes);
    attributes.emplace_back(name, is_dtype ? std::string(Name(kAllDTypes[value])) : absl::StrCat(value));
  }
  while (next < op.attributes.size() && !attributes.empty()) {
    absl::StrAppend(&attributes.back().second, ",", op.attributes[next++]);
  }
  return attributes;
}

// Whether it tells nothing that the operands' types do not, or is a switch that is off.
bool IsMinor(std::string_view name, std::string_view value) {
  constexpr std::array kImplied = {"dtype", "input", "order", "output", "shape"};
  return std::ranges::find(kImplied, name) != kImplied.end() || (value == "0" && name != "axis" && name != "axes");
}

}  // namespace

Family FamilyOf(std::string_view op) {
  for (const std::string_view word : absl::StrSplit(op, '_')) {
    const std::string spaced = absl::StrCat(" ", word, " ");
    for (const auto& [family, words] : kFamilyWords) {
      if (words.find(spaced) != std::string_view::npos) return family;
    }
  }
  return Family::kElementwise;
}

std::string_view Name(Family family) {
  constexpr std::array kNames = {"contraction", "norm, loss", "reduction", "element-wise", "copy, index", "update"};
  return kNames[static_cast<int>(family)];
}

std::string FormatBytes(double bytes) { return Scaled(bytes, 1024, std::array{"B", "KiB", "MiB", "GiB", "TiB"}); }

std::string FormatSeconds(double seconds) { return Scaled(seconds * 1e9, 1000, std::array{"ns", "µs", "ms", "s"}); }

// The sign of a NaN means nothing.
std::string FormatNumber(double number) { return std::isnan(number) ? "nan" : absl::StrFormat("%.3g", number); }

std::string FormatScaled(double amount, std::string_view unit) {
  return absl::StrCat(Scaled(amount, 1000, std::array{"", "k", "M", "G", "T", "P"}), unit);
}

std::string SourceLineOf(const Graph& graph, const Op& op) {
  return op.file == kNone ? "" : absl::StrCat(graph.files[op.file], ":", op.line);
}

std::string DescribeAttributes(const Graph& graph, const Op& op) {
  std::string text;
  for (const auto& [name, value] : AttributesOf(graph, op)) {
    absl::StrAppend(&text, text.empty() ? "" : " ", name, "=", value);
  }
  return text;
}

std::vector<std::string> AttributesToShow(const Graph& graph, const Op& op, bool all) {
  std::vector<Attribute> attributes;
  for (Attribute& attribute : AttributesOf(graph, op)) {
    const std::string stem = attribute.first.substr(0, attribute.first.rfind('_'));
    const auto height = std::ranges::find(attributes, stem + "_h", &Attribute::first);
    if (attribute.first == stem + "_w" && height != attributes.end()) {
      *height = {stem, height->second + "×" + attribute.second};
    } else {
      attributes.push_back(std::move(attribute));
    }
  }
  std::vector<std::string> shown;
  for (const auto& [name, value] : attributes) {
    if (all || (!IsMinor(name, value) && shown.size() < kBriefAttributes)) {
      shown.push_back(absl::StrCat(name, "=", value));
    }
  }
  return shown;
}

std::string SignatureOf(const Graph& graph, const Op& op) {
  std::string signature = absl::StrCat(graph.NameOf(op), " ", DescribeAttributes(graph, op));
  for (int i = 0; i < op.result_count; ++i) absl::StrAppend(&signature, " ", TypeOf(graph.values[op.first_result + i]));
  return signature;
}

std::string SignatureOf(const Value& source) { return source.is_number() ? ToString(source.number) : TypeOf(source); }

int PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const int length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > std::ssize(text)) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeast = {0xA0, 0x800, 0x10000};
  const bool is_character = (code < 0xD800 || code > 0xDFFF) && code != 0xFFFE && code != 0xFFFF && code <= 0x10FFFF;
  return code >= kLeast[length - 2] && is_character ? length : 0;
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const int length = PrintableLength(text);
    if (length == 0) absl::StrAppendFormat(&printable, "\\x%02X", static_cast<unsigned char>(text[0]));
    printable += text.substr(0, length);
    text.remove_prefix(std::max(length, 1));
  }
  return printable;
}

}  // namespace nnc::record
