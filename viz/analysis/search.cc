#include "viz/analysis/search.h"

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "nnc/core/spelling.h"
#include "viz/analysis/fate.h"
#include "viz/analysis/problems.h"

namespace nnc::analysis {
namespace {

using Filter = std::function<bool(Item)>;

constexpr std::array<FilterHelp, 11> kFilters = {{
    {"op:matmul", "ops whose name has this in it"},
    {"file:gpt.cc:88", "ops from this file, or this line"},
    {"in:block3", "whatever lies in a scope with this name or path"},
    {"dtype:bf16", "results and inputs of this dtype"},
    {"shape:64,10", "results and inputs of this shape"},
    {"kernel:5", "a kernel and its ops"},
    {"is:nan", "sampled with a NaN or an infinity"},
    {"is:backward", "also forward and optimizer"},
    {"is:parameter", "also input and scope"},
    {"is:fused", "also alone, tiled, folded, merged and dead"},
    {"-is:backward", "a minus sign turns any filter around"},
}};

bool SameLetter(char a, char b) { return absl::ascii_tolower(a) == absl::ascii_tolower(b); }

// At the start of "fc" and of "3" in "block3/fc".
bool IsBoundary(std::string_view text, size_t at) {
  if (at == 0 || at == text.size()) return true;
  return !absl::ascii_isalnum(text[at - 1]) || !absl::ascii_isalnum(text[at]) ||
         absl::ascii_isdigit(text[at - 1]) != absl::ascii_isdigit(text[at]);
}

// A word that stands whole in the text beats any that is scattered, and one in its last part beats one before.
std::optional<int> ScoreWhole(std::string_view word, std::string_view text, std::vector<int>* positions) {
  const size_t last_part = text.rfind('/') + 1;
  std::optional<int> best;
  size_t best_start = 0;
  for (size_t start = 0; start + word.size() <= text.size(); ++start) {
    if (!SameLetter(word[0], text[start]) || !std::equal(word.begin(), word.end(), text.begin() + start, SameLetter)) {
      continue;
    }
    const size_t end = start + word.size();
    const int score = 1000 + (IsBoundary(text, start) ? 200 : 0) + (IsBoundary(text, end) ? 100 : 0) +
                      (end > last_part ? 50 : 0) + (word.size() == text.size() ? 200 : 0);
    if (score > best) std::tie(best, best_start) = std::pair(score, start);
  }
  for (size_t i = 0; best && positions != nullptr && i < word.size(); ++i) positions->push_back(best_start + i);
  return best;
}

class Query {
 public:
  Query(const Run& run, int64_t step, const Index& index) : run_(run), step_(step), index_(index) {}

  // Throws Error.
  void Add(std::string_view term) {
    std::string_view key = term.substr(0, term.find(':'));
    const std::string_view argument = term.substr(std::min(term.size(), key.size() + 1));
    const bool is_negated = absl::ConsumePrefix(&key, "-");
    const auto has_key = [&](const FilterHelp& help) { return help.example.starts_with(absl::StrCat(key, ":")); };
    if (!absl::StrContains(term, ':') || std::ranges::none_of(kFilters, has_key)) {
      words_.push_back(term);
    } else if (!argument.empty()) {  // Otherwise it is still being typed.
      filters_.emplace_back(MakeFilter(key, argument), !is_negated);
    }
  }

  bool empty() const { return words_.empty() && filters_.empty(); }

  std::optional<int> Score(Item item) const {
    for (const auto& [filter, wanted] : filters_) {
      if (filter(item) != wanted) return std::nullopt;
    }
    const int value = item.kind == Item::Kind::kOp ? index_.ValueOf(item) : kNone;
    int total = 0;
    for (const std::string_view word : words_) {
      std::optional<int> score = FuzzyScore(word, index_.path(item));
      if (value != kNone) score = std::max(score, FuzzyScore(word, index_.graph().values[value].name));
      if (!score) return std::nullopt;
      total += *score;
    }
    return total;
  }

 private:
  template <typename Test>
  Filter OnOps(Test test) const {
    return [test = std::move(test)](Item item) { return item.kind == Item::Kind::kOp && test(item.id); };
  }

  // Holds for an input that passes, and for an op with a result that does.
  template <typename Test>
  Filter OnValues(Test test) const {
    return [test = std::move(test), this](Item item) {
      if (item.kind != Item::Kind::kOp) return item.kind == Item::Kind::kValue && test(item.id);
      const record::Op& op = index_.graph().ops[item.id];
      for (int i = 0; i < op.result_count; ++i) {
        if (test(op.first_result + i)) return true;
      }
      return false;
    };
  }

  Filter MakeFilter(std::string_view key, std::string_view argument) const {
    const record::Graph& graph = index_.graph();
    if (key == "op") {
      std::vector<bool> types;
      for (const record::OpType& type : graph.types) types.push_back(absl::StrContainsIgnoreCase(type.name, argument));
      return OnOps([types, &graph](int op) { return types[graph.ops[op].type]; });
    }
    if (key == "file") return FileFilter(argument);
    if (key == "in") return ScopeFilter(argument);
    if (key == "dtype")
      return OnValues([argument, &graph](int id) { return Name(graph.values[id].dtype) == argument; });
    if (key == "shape") {
      Dims shape;
      for (const std::string_view size : absl::StrSplit(argument, absl::ByAnyChar(",x[]"), absl::SkipEmpty())) {
        shape.push_back(WholeNumber(size));
      }
      return OnValues([shape, &graph](int id) { return graph.values[id].layout.shape == shape; });
    }
    if (key == "kernel") {
      return [kernel = WholeNumber(argument), this](Item item) {
        return item.kind == Item::Kind::kOp ? std::ranges::binary_search(index_.kernels_of(item.id), kernel)
                                            : item.kind == Item::Kind::kKernel && item.id == kernel;
      };
    }
    return PropertyFilter(absl::AsciiStrToLower(argument));
  }

  static int64_t WholeNumber(std::string_view text) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(text, &number)) Fail("expected a whole number, not " + Quoted(text));
    return number;
  }

  Filter FileFilter(std::string_view argument) const {
    const size_t colon = argument.rfind(':');
    int line = 0;
    if (colon != std::string_view::npos &&
        (argument.ends_with(':') || absl::SimpleAtoi(argument.substr(colon + 1), &line))) {
      argument = argument.substr(0, colon);
    }
    std::vector<bool> files = {false};
    for (const std::string& file : index_.graph().files) files.push_back(absl::StrContainsIgnoreCase(file, argument));
    return OnOps([files, line, this](int id) {
      const record::Op& op = index_.graph().ops[id];
      return files[op.file + 1] && (line == 0 || op.line == line);
    });
  }

  Filter ScopeFilter(std::string_view argument) const {
    const std::string ending = absl::StrCat("/", absl::StripSuffix(argument, "/"));
    std::vector<bool> inside = {false};
    for (const Group& group : index_.groups()) {
      inside.push_back(inside[group.parent + 1] || absl::EndsWithIgnoreCase("/" + group.path, ending));
    }
    return [inside, this](Item item) { return item.kind != Item::Kind::kKernel && inside[index_.GroupOf(item) + 1]; };
  }

  Filter PropertyFilter(const std::string& property) const {
    std::vector<std::string_view> valid = {"forward", "backward", "optimizer"};  // As Phase.
    if (const auto found = std::ranges::find(valid, property); found != valid.end()) {
      const auto phase = static_cast<Phase>(found - valid.begin());
      return OnOps([phase, this](int op) { return index_.phase(op) == phase; });
    }
    if (property == "nan" || property == "inf") {
      return OnValues([bad = NotFiniteValues(run_, step_)](int id) { return std::ranges::binary_search(bad, id); });
    }
    if (property == "scope") return [](Item item) { return item.kind == Item::Kind::kGroup; };
    if (property == "parameter" || property == "input") {
      const auto kind = property == "input" ? record::Value::Kind::kInput : record::Value::Kind::kParameter;
      return OnValues([kind, this](int id) { return index_.graph().values[id].kind == kind; });
    }
    valid.insert(valid.end(), {"nan", "inf", "scope", "parameter", "input"});
    for (int number = 0; number < Fate::kKinds; ++number) {
      const auto kind = static_cast<Fate::Kind>(number);
      if (valid.emplace_back(Name(kind)) != property) continue;
      return OnOps([kind, fates = FatesOf(index_, nullptr)](int op) { return fates[op].kind == kind; });
    }
    Fail(absl::StrCat("is: does not know ", Quoted(property), Suggestion(property, valid)));
  }

  const Run& run_;
  int64_t step_;
  const Index& index_;
  std::vector<std::string_view> words_;
  std::vector<std::pair<Filter, bool>> filters_;
};

}  // namespace

std::optional<int> FuzzyScore(std::string_view word, std::string_view text, std::vector<int>* positions) {
  if (positions != nullptr) positions->clear();
  if (word.empty()) return 0;
  size_t end = 0;
  size_t matched = 0;
  for (; end < text.size() && matched < word.size(); ++end) matched += SameLetter(word[matched], text[end]) ? 1 : 0;
  if (matched < word.size()) return std::nullopt;
  if (const std::optional<int> whole = ScoreWhole(word, text, positions)) return whole;

  // Back from where the match first ends, which makes it as short as it can be there.
  int score = 400;
  for (size_t at = end; matched > 0;) {
    if (!SameLetter(word[matched - 1], text[--at])) {
      score -= 5;
      continue;
    }
    --matched;
    score += IsBoundary(text, at) ? 20 : 0;
    if (positions != nullptr) positions->insert(positions->begin(), at);
  }
  return std::min(score, 999);
}

std::span<const FilterHelp> Filters() { return kFilters; }

Found Search(const Run& run, int64_t step, std::string_view query, int limit) {
  const std::shared_ptr<const Index> index = run.IndexAt(step);
  if (index == nullptr) return {};
  Query parsed(run, step, *index);
  try {
    for (const std::string_view term : absl::StrSplit(query, absl::ByAnyChar(" \t"), absl::SkipEmpty()))
      parsed.Add(term);
  } catch (const Error& error) {
    return {.error = std::string(error.cause())};
  }
  if (parsed.empty()) return {};

  // Among equals, what the user wrote comes before gradients and updates, and then they stand as they run.
  const record::Graph& graph = index->graph();
  Found found;
  const auto consider = [&](Item item, int bonus) {
    if (const std::optional<int> score = parsed.Score(item)) found.matches.push_back({item, *score + bonus});
  };
  for (int id = 1; id < std::ssize(index->groups()); ++id) {
    consider(Item::Group(id), index->groups()[id].kind == Group::Kind::kScope ? 30 : 0);
  }
  for (int id = 0; id < std::ssize(graph.ops); ++id)
    consider(Item::Op(id), index->phase(id) == Phase::kForward ? 20 : 0);
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    const record::Value& value = graph.values[id];
    if (value.is_input()) consider(Item::Value(id), value.kind == record::Value::Kind::kParameter ? 10 : 0);
  }
  if (index->plan() != nullptr && absl::StrContains(query, "kernel")) {
    for (int id = 0; id < std::ssize(index->plan()->kernels); ++id) consider(Item::Kernel(id), 40);
  }

  found.total = static_cast<int>(found.matches.size());
  const auto end = found.matches.begin() + std::clamp(limit, 0, found.total);
  std::ranges::partial_sort(found.matches, end, {}, [](const Match& match) {
    return std::tuple(-match.score, match.item.id, match.item.kind);
  });
  found.matches.erase(end, found.matches.end());
  return found;
}

}  // namespace nnc::analysis
