#include <ostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/internal/variable.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {
namespace {

constexpr int64_t kMostElementsInFull = 1000;
constexpr int64_t kEdgeItems = 3;

void Append(const Tensor& tensor, int depth, bool shortens, std::string& text) {
  if (tensor.rank() == 0) {
    const Number element = IsFloat(tensor.dtype()) ? Number(tensor.Item<double>()) : Number(tensor.Item<int64_t>());
    text += ToString(element.To(tensor.dtype()));
    return;
  }
  const std::string separator = tensor.rank() == 1 ? ", " : ",\n" + std::string(depth + 1, ' ');
  const int64_t size = tensor.shape()[0];
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += separator;
    if (shortens && i == kEdgeItems && size > 2 * kEdgeItems) {
      absl::StrAppend(&text, "...", separator);
      i = size - kEdgeItems;
    }
    Append(tensor[i], depth + 1, shortens, text);
  }
  text += ']';
}

}  // namespace

std::string ToString(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  if (tensor.is_number()) return ToString(tensor.number());
  std::string text = ToString(tensor.dtype(), tensor.shape());
  if (internal::View::Of(tensor).value().state != internal::Value::State::kReady) return text + " (no value)";
  if (tensor.count() == 0) return text;
  text += tensor.rank() > 1 ? '\n' : ' ';
  Append(tensor, 0, tensor.count() > kMostElementsInFull, text);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << ToString(tensor); }

}  // namespace nnc
