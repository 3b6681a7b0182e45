// Help with typos, for error messages.

#ifndef NNC_CORE_SPELLING_H_
#define NNC_CORE_SPELLING_H_

#include <string>
#include <string_view>
#include <vector>

namespace nnc {

// The word in double quotes, shortened if it is long, with control characters escaped.
std::string Quoted(std::string_view word);

// The end of a message about an unknown word: `; did you mean "relu"?` with the nearest valid one. If that is not
// close, a short list of the valid words comes first.
std::string Suggestion(std::string_view word, const std::vector<std::string_view>& valid);

}  // namespace nnc

#endif  // NNC_CORE_SPELLING_H_
