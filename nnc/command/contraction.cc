#include "nnc/command/contraction.h"

namespace nnc::command {
namespace {

// Stores `sum`, which has the result's elements in order but extra axes of size 1 or split channels.
Array Finish(Lowering& l, const LibraryCall& call, const Array& sum, int bias_axis) {
  const Layout& layout = call.out.layout;
  const Array flat = l.Store(sum, sum.dtype, Layout::Contiguous(sum.shape()));
  Expr value = flat.View(Layout::Contiguous(layout.shape));
  if (call.bias) {
    Layout bias{layout.shape, Dims::Filled(layout.rank(), 0), call.bias->layout.offset};
    bias.strides[bias_axis] = call.bias->layout.strides[0];
    value = value + call.bias->View(bias);
  }
  return l.Store(value, call.out.dtype, layout);
}

Array ExpandMatmul(Lowering& l, const LibraryCall& call) {
  const int rank = call.out.layout.rank();
  const Expr terms = call.a.View(call.a.layout.Unsqueeze(rank)) * call.b.View(call.b.layout.Unsqueeze(rank - 2));
  return Finish(l, call, l.Reduce(Reduction::kSum, terms, {rank - 1}), rank - 1);
}

// All three convolutions run over this space, and differ in the axes that they sum over.
enum ConvAxis : uint8_t { kImage, kGroup, kOutChannel, kInChannel, kRow, kColumn, kTapRow, kTapColumn };

class ConvSpace {
 public:
  // Rows and columns count positions in `positions`, the output or the input.
  ConvSpace(const Dims& positions, const Dims& weight, const ConvGeometry& geometry)
      : geometry_(geometry),
        shape_{positions[0], geometry.groups, weight[0] / geometry.groups, weight[1], positions[2], positions[3],
               weight[2],    weight[3]} {}

  Array Weight(const Array& weight) const {
    const Dims& s = weight.layout.strides;
    return weight.View({shape_, {0, s[0] * shape_[kOutChannel], s[0], s[1], 0, 0, s[2], s[3]}, weight.layout.offset});
  }

  Array Output(const Array& output) const {
    Layout layout = Channels(output, kOutChannel);
    for (const int i : {0, 1}) layout.strides[kRow + i] = output.layout.strides[2 + i];
    return output.View(layout);
  }

  // The input under each output position and tap; 0 in the padding.
  Expr InputWindows(const Array& input) const {
    Layout layout = Channels(input, kInChannel);
    Expr inside = true;
    for (const int i : {0, 1}) {
      const int64_t stride = input.layout.strides[2 + i];
      layout.strides[kRow + i] = stride * geometry_.stride[i];
      layout.strides[kTapRow + i] = stride * geometry_.dilation[i];
      layout.offset -= stride * geometry_.padding[i];
      if (geometry_.padding[i] == 0) continue;
      const Expr position = Position(i, geometry_.stride[i], geometry_.dilation[i], -geometry_.padding[i]);
      inside = inside & (position >= 0) & (position < Size(input.shape()[2 + i]));
    }
    return geometry_.padding == std::array<int64_t, 2>{} ? Expr(input.View(layout))
                                                         : LoadIf(input.View(layout), inside);
  }

  // The product of each tap's weight with the output that saw each input position through it; 0 if none did.
  Expr OutputsSeenFromInput(const Array& output, const Array& weight) const {
    Expr offset = 0;
    Expr seen = true;
    for (const int i : {0, 1}) {
      const Expr start = Position(i, 1, -geometry_.dilation[i], geometry_.padding[i]);
      const Expr position = start / geometry_.stride[i];
      seen = seen & (start >= 0) & (position * geometry_.stride[i] == start) & (position < Size(output.shape()[2 + i]));
      offset = offset + position * Size(output.layout.strides[2 + i]);
    }
    return Where(seen, LoadAt(output.View(Channels(output, kOutChannel)), offset, seen) * Weight(weight), 0);
  }

 private:
  Layout Channels(const Array& image, ConvAxis channel) const {
    Layout layout{shape_, Dims::Filled(shape_.size(), 0), image.layout.offset};
    layout.strides[kImage] = image.layout.strides[0];
    layout.strides[kGroup] = image.layout.strides[1] * shape_[channel];
    layout.strides[channel] = image.layout.strides[1];
    return layout;
  }

  Expr Position(int i, int64_t per_position, int64_t per_tap, int64_t offset) const {
    Layout layout{shape_, Dims::Filled(shape_.size(), 0), offset};
    layout.strides[kRow + i] = per_position;
    layout.strides[kTapRow + i] = per_tap;
    return Offsets(layout);
  }

  ConvGeometry geometry_;
  Dims shape_;
};

}  // namespace

Array ExpandContraction(Lowering& l, const LibraryCall& call) {
  const auto sum = [&](const Expr& terms, const Dims& axes) {
    return Finish(l, call, l.Reduce(Reduction::kSum, terms, axes), /*bias_axis=*/1);
  };
  switch (call.kind) {
    case LibraryCall::Kind::kMatmul:
      return ExpandMatmul(l, call);
    case LibraryCall::Kind::kConv: {
      const ConvSpace space(call.out.shape(), call.b.shape(), call.geometry);
      return sum(space.InputWindows(call.a) * space.Weight(call.b), {kInChannel, kTapRow, kTapColumn});
    }
    case LibraryCall::Kind::kConvInputGradient: {
      const ConvSpace space(call.out.shape(), call.b.shape(), call.geometry);
      return sum(space.OutputsSeenFromInput(call.a, call.b), {kOutChannel, kTapRow, kTapColumn});
    }
    case LibraryCall::Kind::kConvWeightGradient: {
      const ConvSpace space(call.a.shape(), call.out.shape(), call.geometry);
      return sum(space.Output(call.a) * space.InputWindows(call.b), {kImage, kRow, kColumn});
    }
  }
  CheckFailed("a valid kind of call");
}

}  // namespace nnc::command
