#include "models/layers/selector.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

// Whether `text` is these pieces with any text between them.
bool Fits(std::span<const std::string> pieces, std::string_view text) {
  if (pieces.size() == 1) return text == pieces.front();
  if (!text.starts_with(pieces.front())) return false;
  text.remove_prefix(pieces.front().size());
  for (const std::string& piece : pieces.subspan(1, pieces.size() - 2)) {
    const size_t found = text.find(piece);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + piece.size());
  }
  return text.ends_with(pieces.back());
}

// The parameter's paths, and those of the layers around it.
std::vector<std::string_view> PathsTo(const Selector::Match& match) {
  std::vector<std::string_view> paths;
  for (const Module::Slot& slot : match.slots) {
    for (std::string_view path = slot.path;; path = path.substr(0, path.rfind('.'))) {
      paths.push_back(path);
      if (path.find('.') == std::string_view::npos) break;
    }
  }
  return paths;
}

[[noreturn]] void FailOnPattern(const std::string& pattern, const std::vector<Selector::Match>& all) {
  std::vector<std::string> valid;
  for (const Selector::Match& match : all) {
    for (const std::string_view path : PathsTo(match)) valid.emplace_back(path);
    if (pattern.starts_with("*.")) valid.push_back("*." + match.name().substr(match.name().rfind('.') + 1));
  }
  std::ranges::sort(valid);
  valid.erase(std::ranges::unique(valid).begin(), valid.end());
  Fail(absl::StrCat(Quoted(pattern), " names no parameter of the model",
                    Suggestion(pattern, std::vector<std::string_view>(valid.begin(), valid.end()))));
}

}  // namespace

Selector Selector::Each(std::function<Verdict(const Match&)> judge) {
  return Selector(Judge([judge = std::move(judge)](const std::vector<Match>& all) {
    std::vector<Verdict> verdicts(all.size());
    std::ranges::transform(all, verdicts.begin(), judge);
    return verdicts;
  }));
}

Selector::Selector() : Selector(Each([](const Match& /*match*/) { return Verdict::kYes; })) {}

Selector::Selector(const std::string& pattern) {
  const std::vector<std::string> pieces = absl::StrSplit(pattern, '*');
  const Selector fitting = Each([pieces](const Match& match) {
    return VerdictOf(std::ranges::any_of(PathsTo(match), [&](std::string_view path) { return Fits(pieces, path); }));
  });
  judge_ = [pattern, fitting](const std::vector<Match>& all) {
    std::vector<Verdict> verdicts = fitting.judge_(all);
    if (std::ranges::count(verdicts, Verdict::kYes) == 0) FailOnPattern(pattern, all);
    return verdicts;
  };
}

Selector Selector::Where(Predicate predicate) {
  return Each([predicate = std::move(predicate)](const Match& match) {
    return match.parameter().defined() ? VerdictOf(predicate(match.name(), match.parameter())) : Verdict::kUndecided;
  });
}

Selector Selector::OfKind(std::string kind) {
  return Each([kind = std::move(kind)](const Match& match) {
    const auto is_of_kind = [&](const Module::Slot& slot) {
      return slot.path.substr(slot.path.rfind('.') + 1) == kind;
    };
    return VerdictOf(std::ranges::any_of(match.slots, is_of_kind));
  });
}

Selector Selector::Weights() { return OfKind("weight"); }
Selector Selector::Biases() { return OfKind("bias"); }

Selector Selector::Index(int64_t index) {
  return Selector(Judge([index](const std::vector<Match>& all) {
    if (index < 0 || index >= std::ssize(all)) {
      Fail(absl::StrCat("the model has ", all.size(), " parameters, and none is number ", index));
    }
    std::vector<Verdict> verdicts(all.size(), Verdict::kNo);
    verdicts[index] = Verdict::kYes;
    return verdicts;
  }));
}

Selector operator!(const Selector& a) {
  using Verdict = Selector::Verdict;
  return Selector(Selector::Judge([judge = a.judge_](const std::vector<Selector::Match>& all) {
    std::vector<Verdict> verdicts = judge(all);
    for (Verdict& verdict : verdicts) verdict = static_cast<Verdict>(-static_cast<int>(verdict));
    return verdicts;
  }));
}

Selector Selector::AllOf(std::vector<Selector> selectors) {
  return Selector(Judge([selectors = std::move(selectors)](const std::vector<Match>& all) {
    std::vector<Verdict> verdicts(all.size(), Verdict::kYes);
    for (const Selector& selector : selectors) {
      std::ranges::transform(verdicts, selector.judge_(all), verdicts.begin(), std::ranges::min);
    }
    return verdicts;
  }));
}

Selector Selector::AnyOf(std::vector<Selector> selectors) {
  for (Selector& selector : selectors) selector = !selector;
  return !AllOf(std::move(selectors));
}

std::vector<Selector::Match> Selector::In(const Module& model, std::string* undecided) const {
  const std::vector<Module::Slot> slots = model.Slots();
  std::vector<Match> all(slots.size());
  for (const Module::Slot& slot : slots) {
    if (slot.tensor->is_parameter()) all[slot.first].slots.push_back(slot);
  }
  std::erase_if(all, [](const Match& match) { return match.slots.empty(); });

  const std::vector<Verdict> verdicts = judge_(all);
  std::vector<Match> picked;
  for (size_t i = 0; i < all.size(); ++i) {
    if (verdicts[i] == Verdict::kUndecided && undecided != nullptr && undecided->empty()) *undecided = all[i].name();
    if (verdicts[i] == Verdict::kYes) picked.push_back(std::move(all[i]));
  }
  return picked;
}

}  // namespace nnc
