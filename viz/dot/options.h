// What a dot export shows, and how it looks.
//
//   ToDot(step, {.stage = "compiled", .depth = 2, .backward = false, .theme = DotOptions::Theme::kDark});

#ifndef VIZ_DOT_OPTIONS_H_
#define VIZ_DOT_OPTIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace nnc {

struct DotOptions {
  enum class Detail : uint8_t {
    kBrief,
    kFull,  // Also source lines, every attribute, strides and, in a plan, the buffers.
  };
  enum class ColorBy : uint8_t {
    kOp,        // The op's family.
    kMemory,    // The bytes that an op writes, or that an input holds.
    kTime,      // `step_seconds`; for plans only.
    kGradient,  // `gradient_sizes`.
  };
  enum class Direction : uint8_t { kDown, kRight };
  enum class Theme : uint8_t { kLight, kDark };

  // "written", the name of a compiler pass for the plan as that pass leaves it, or "compiled".
  std::string stage = "written";
  // Scopes this many levels down become one box each. 0 opens them all.
  int depth = 0;
  // A scope path, a tensor's name, an op's name or an id from a tooltip ("n12"). If given, only what it matches is
  // drawn, along with everything up to `radius` edges away.
  std::string focus;
  int radius = 2;
  // Draws a run of scopes with the same structure and shapes once, as "block ×12".
  bool fold_repeats = true;
  // False leaves out the gradients, and whatever is computed from them.
  bool backward = true;
  Detail detail = Detail::kBrief;
  ColorBy color_by = ColorBy::kOp;
  Direction direction = Direction::kDown;
  Theme theme = Theme::kLight;

  // The time of each step of the plan, as a runtime::Tap can measure it.
  std::vector<double> step_seconds;
  // A size, such as the root mean square, of each parameter's gradient, by the parameter's name.
  std::map<std::string, double> gradient_sizes;
};

}  // namespace nnc

#endif  // VIZ_DOT_OPTIONS_H_
