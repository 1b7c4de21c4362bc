#include "weft/lowering/passes/convolve_in_parts.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/calls.h"
#include "weft/runtime/cpu/conv.h"

namespace weft::lowering {
namespace {

/// A convolution of `images`, which are its input, or its output if it is `transposed`.
struct Convolution {
  ir::Conv conv;
  bool transposed;
  ir::Var images, kernel;

  int spatial_axes() const { return conv.stride.size(); }
  /// The channels of the images in each group.
  std::int64_t channels() const {
    return transposed ? conv.kernel.back() / conv.groups : conv.kernel[spatial_axes()];
  }
  /// How many of the taps along an axis one element of the result has.
  std::int64_t taps(int axis) const {
    const std::int64_t step =
        transposed ? conv.stride[axis] / std::gcd(conv.stride[axis], conv.dilation[axis]) : 1;
    return ir::ceil_div(conv.kernel[axis], step);
  }
  std::int64_t terms() const {
    std::int64_t terms = channels();
    for (int axis = 0; axis < spatial_axes(); ++axis) terms *= taps(axis);
    return terms;
  }
  ir::Op op() const { return transposed ? ir::kConvInput(conv) : ir::kConv(conv); }
};

struct Span {
  std::int64_t start, count;
};

/// Takes the same channels from each group along the last axis.
ir::Var slice_groups(ir::Rewriter& rewriter, ir::Var array, std::int64_t groups, Span channels) {
  Shape shape = rewriter.type(array).shape;
  const std::int64_t width = shape.back() / groups;
  const ir::Var rows = rewriter.reshape(array, {ir::product(shape) / width, width});
  shape[shape.size() - 1] = groups * channels.count;
  return rewriter.reshape(rewriter.slice_axis(rows, 1, channels.start, channels.count), shape);
}

ir::Var pad_axis(ir::Rewriter& rewriter, ir::Var array, int axis, std::int64_t low,
                 std::int64_t high) {
  if (low + high == 0) return array;
  const Dims none = Dims::filled(rewriter.type(array).rank(), 0);
  ir::Pad widths{none, none, none};
  widths.low[axis] = low;
  widths.high[axis] = high;
  return rewriter.add(ir::kPad(widths), {array, rewriter.constant({f32, 0})});
}

ir::Var add_short(ir::Rewriter& rewriter, const Convolution& whole);

ir::Var add_channels(ir::Rewriter& rewriter, Convolution part, Span channels) {
  const std::int64_t groups = part.conv.groups;
  part.images = slice_groups(rewriter, part.images, groups, channels);
  part.kernel = part.transposed ? slice_groups(rewriter, part.kernel, groups, channels)
                                : rewriter.slice_axis(part.kernel, part.spatial_axes(),
                                                      channels.start, channels.count);
  part.conv.kernel = rewriter.type(part.kernel).shape;
  if (!part.transposed) part.conv.input = rewriter.type(part.images).shape;
  return add_short(rewriter, part);
}

/// The taps reach only a span of the padded input, which becomes the part's input.
ir::Var add_taps(ir::Rewriter& rewriter, const Convolution& whole, int spatial_axis, Span taps) {
  const ir::Conv& conv = whole.conv;
  const int axis = spatial_axis + 1;
  const std::int64_t low = conv.low[spatial_axis], high = conv.high[spatial_axis];
  const std::int64_t padded = low + conv.input[axis] + high, gap = conv.dilation[spatial_axis];
  const Span reach{taps.start * gap, padded - (conv.kernel[spatial_axis] - taps.count) * gap};

  Convolution part = whole;
  part.kernel = rewriter.slice_axis(whole.kernel, spatial_axis, taps.start, taps.count);
  part.conv.kernel[spatial_axis] = taps.count;
  part.conv.input[axis] = reach.count;
  part.conv.low[spatial_axis] = part.conv.high[spatial_axis] = 0;
  if (!whole.transposed) {
    part.images = rewriter.slice_axis(pad_axis(rewriter, whole.images, axis, low, high), axis,
                                      reach.start, reach.count);
    return add_short(rewriter, part);
  }
  const ir::Var in_padded = pad_axis(rewriter, add_short(rewriter, part), axis, reach.start,
                                     padded - reach.start - reach.count);
  return rewriter.slice_axis(in_padded, axis, low, conv.input[axis]);
}

/// The sum over spans of `extent` things, which together have `terms`, such that each span is
/// short.
ir::Var sum_over_spans(ir::Rewriter& rewriter, std::int64_t extent, std::int64_t terms,
                       const std::function<ir::Var(Span)>& add_span) {
  const std::int64_t most = std::max<std::int64_t>(1, extent * kMaxConvolutionPart / terms);
  // Libraries take channels in blocks of a power of two.
  const auto length = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most)));
  ir::Var total = add_span({0, length});
  for (std::int64_t start = length; start < extent; start += length) {
    total = rewriter.add(ir::kAdd, {total, add_span({start, std::min(length, extent - start)})});
  }
  return total;
}

/// Channels are cut where that is enough, because their slices do not overlap as those for taps do.
ir::Var add_short(ir::Rewriter& rewriter, const Convolution& whole) {
  const std::int64_t terms = whole.terms(), channels = whole.channels();
  if (terms <= kMaxConvolutionPart) return rewriter.add(whole.op(), {whole.images, whole.kernel});
  constexpr std::int64_t kMinChannels = 16;
  if (terms / channels * std::min(channels, kMinChannels) <= kMaxConvolutionPart) {
    return sum_over_spans(rewriter, channels, terms,
                          [&](Span span) { return add_channels(rewriter, whole, span); });
  }
  int axis = 0;
  while (whole.taps(axis) == 1) ++axis;
  return sum_over_spans(rewriter, whole.conv.kernel[axis], terms,
                        [&](Span span) { return add_taps(rewriter, whole, axis, span); });
}

}  // namespace

ir::Var convolve_in_parts(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  const Convolution whole{op.as<ir::Conv>(), op.is(ir::kConvInput), inputs[0], inputs[1]};
  if (op.is(ir::kConvKernel) || rewriter.type(inputs[0]).dtype != f32 ||
      whole.terms() <= runtime::kMaxLibraryTerms || runtime::sums_taps_apart(op) ||
      ir::contains(whole.conv.output(), 0) || ir::contains(whole.conv.input, 0)) {
    return rewriter.add(op, inputs);
  }
  if (whole.terms() <= kMaxPlainTerms * kMaxConvolutionPart) return add_short(rewriter, whole);
  // So many parts would be slow to compile, and their own sum would drift.
  const ir::Vars wide = {rewriter.convert(inputs[0], f64), rewriter.convert(inputs[1], f64)};
  return rewriter.convert(rewriter.add(op, wide), f32);
}

}  // namespace weft::lowering
