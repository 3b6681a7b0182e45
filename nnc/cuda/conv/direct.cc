#include "nnc/cuda/conv/direct.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "nnc/cuda/conv/kernels.h"

namespace nnc::cuda {
namespace {

using command::Array;
using command::LibraryCall;

constexpr int64_t kMaxChannels = 512;
constexpr int64_t kMaxTaps = 7;
// The kernels count in 32 bits.
constexpr int64_t kMaxElements = int64_t{1} << 30;

std::string Constant(std::string_view name, const Reach& r, int64_t tile) {
  return absl::Substitute("constexpr Reach $0 = {$1, $2, $3, $4, $5, $6, $7, $8};\n", name, r.size, r.taps, r.step,
                          r.tap_step, r.shift, r.divisor, r.origin, r.Patch(tile));
}

}  // namespace

std::optional<Tiling> ChooseDirectConv(const LibraryCall& call, const Target& target) {
  if (call.kind == LibraryCall::Kind::kMatmul || call.out.dtype != kFloat32 || call.geometry.groups != 1 ||
      !target.specialize || target.architecture < 80) {
    return std::nullopt;
  }
  const ConvProblem problem(call);
  const auto end = [](const Array& array) { return array.layout.offset + array.layout.count(); };
  if (std::max(problem.channels, problem.source_channels) > kMaxChannels ||
      std::max(problem.down.taps, problem.across.taps) > kMaxTaps ||
      std::max({end(call.a), end(call.b), end(call.out)}) > kMaxElements) {
    return std::nullopt;
  }
  const std::vector<RatedTiling> tilings = Tilings(problem, target.multiprocessors);
  // Awkward sizes leave a thread too few pixels to be worth its reads.
  if (tilings.empty() || (tilings.front().tiling.run < 4 && problem.columns > 8)) return std::nullopt;
  return tilings.front().tiling;
}

Source PrintDirectConv(const LibraryCall& call, const Tiling& tiling) {
  const ConvProblem problem(call);
  const Footprint size(problem, tiling);
  const Array& source = problem.sums_pixels() ? call.b : call.a;
  const Array& other = problem.sums_pixels() ? call.a : call.b;
  const Array& bias = call.bias ? *call.bias : other;

  std::string text =
      absl::StrCat("struct Reach { int size, taps, step, tap_step, shift, divisor, origin, patch; };\n",
                   Constant("kDown", problem.down, tiling.rows), Constant("kAcross", problem.across, tiling.columns));
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int64_t>>{
           {"IsGradient", call.kind == LibraryCall::Kind::kConvInputGradient},
           {"HasBias", call.bias.has_value()},
           {"Rows", problem.rows},
           {"Columns", problem.columns},
           {"Channels", problem.channels},
           {"SourceChannels", problem.source_channels},
           {"Pack", problem.pack()},
           {"SourceOffset", source.layout.offset},
           {"OtherOffset", other.layout.offset},
           {"ResultOffset", call.out.layout.offset},
           {"BiasOffset", bias.layout.offset},
           {"Images", tiling.images},
           {"TileRows", tiling.rows},
           {"TileColumns", tiling.columns},
           {"Groups", tiling.groups},
           {"Quads", tiling.quads},
           {"Run", tiling.run},
           {"Chunk", tiling.chunk},
           {"Splits", tiling.splits},
           {"Rounds", tiling.rounds},
           {"Workers", size.workers},
           {"Threads", size.threads},
           {"PatchPitch", size.patch_pitch},
           {"PatchFloats", size.patch},
           {"OtherPitch", size.other_pitch},
           {"BufferFloats", size.buffer},
           {"SharedFloats", size.shared},
       }) {
    absl::StrAppend(&text, "constexpr int k", name, " = ", value, ";\n");
  }
  Source printed{.text = text + (problem.sums_pixels() ? WeightKernel() : WindowKernel()),
                 .blocks = size.blocks,
                 .threads = static_cast<int>(size.threads),
                 .shared_bytes = static_cast<int>(size.shared * sizeof(float))};
  for (const Array* array : {&source, &other, &call.out, &bias}) {
    printed.parameters.push_back({Parameter::Kind::kAddress, array->buffer});
  }
  return printed;
}

}  // namespace nnc::cuda
