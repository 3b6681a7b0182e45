// How ops, values and measures read, the same in dot files, reports and the viewer.

#ifndef VIZ_RECORD_LABELS_H_
#define VIZ_RECORD_LABELS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "viz/record/program.h"

namespace nnc::record {

enum class Family : uint8_t { kContraction, kNormalization, kReduction, kElementwise, kMovement, kUpdate };
inline constexpr int kFamilyCount = 6;

// By the words of an op's name, so that a user's own ops and the gradient ops find their family too.
Family FamilyOf(std::string_view op);
// For a legend: "contraction", "norm, loss".
std::string_view Name(Family family);

// To three digits: "12.5 KiB", "340 µs", "0.0123".
std::string FormatBytes(double bytes);
std::string FormatSeconds(double seconds);
std::string FormatNumber(double number);
// In powers of 1000: FormatScaled(1.5e9, "FLOP/s") is "1.5 GFLOP/s".
std::string FormatScaled(double amount, std::string_view unit);

// "f32[2, 3]".
inline std::string TypeOf(const Value& value) { return ToString(value.dtype, value.layout.shape); }
inline std::string TypeOf(const Graph& graph, const Operand& operand) {
  return ToString(graph.values[operand.value].dtype, operand.view.shape);
}

// "models/gpt.cc:88", or nothing.
std::string SourceLineOf(const Graph& graph, const Op& op);

// All of them: "axis=1 keepdim=0".
std::string DescribeAttributes(const Graph& graph, const Op& op);
// As in {"stride=2×2", "groups=1"}, with heights and widths joined. Unless `all`, the two that tell most.
std::vector<std::string> AttributesToShow(const Graph& graph, const Op& op, bool all);

// Equal for ops that do the same in different scopes: the name, the attributes and the results' types. Scopes fold as
// repeats if their ops and sources agree in these, and are wired alike.
std::string SignatureOf(const Graph& graph, const Op& op);
// Of an input, its type; of a number, its value.
std::string SignatureOf(const Value& source);

// The length of the UTF-8 character that starts `text`, or 0 if that is none or a control character.
int PrintableLength(std::string_view text);
// For a terminal or a window: whatever is not printable, line breaks too, becomes \xNN.
std::string Printable(std::string_view text);

}  // namespace nnc::record

#endif  // VIZ_RECORD_LABELS_H_
