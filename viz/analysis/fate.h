// What the compiler did with each op.
//
//   const std::vector<Fate> fates = FatesOf(index, run.ExplanationOf(index.program().id).get());
//   std::cout << Describe(index, fates[op]);  // fused into kernel 5, batch_norm + relu

#ifndef VIZ_ANALYSIS_FATE_H_
#define VIZ_ANALYSIS_FATE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/record/records.h"

namespace nnc::analysis {

struct Fate {
  enum class Kind : uint8_t {
    kEager,   // There is no plan: it ran as written.
    kAlone,   // In kernels of its own.
    kFused,   // In one kernel with other ops.
    kTiled,   // In a kernel of its own, inside a tile loop with others.
    kFolded,  // It depends on constants alone, and is part of its readers' code.
    kMerged,  // `other` computes the same.
    kDead,    // Nothing needed it.
  };
  static constexpr int kKinds = 7;

  Kind kind = Kind::kEager;
  int kernel = kNone;  // The first that computes it with other ops, or else the first at all.
  int other = kNone;
  bool recomputed = false;  // A gradient's kernel computes it again, in place of loading it.
  // Why it is not in one kernel with `apart_from`, which reads it. Empty without an Explanation.
  std::string refusal;
  int apart_from = kNone;
};

// One for each op. `explanation` may be null.
std::vector<Fate> FatesOf(const Index& index, const record::Explanation* explanation);

// "fused".
std::string_view Name(Fate::Kind kind);
// A phrase, without the refusal.
std::string Describe(const Index& index, const Fate& fate);
// What one pass did, as a phrase: "recomputed inside block3/add".
std::string Describe(const Index& index, const record::Receipt& receipt);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_FATE_H_
