#include "weft/lowering/passes/prepare_convolutions.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives/taps.h"
#include "weft/lowering/passes/sliding_sums.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using ir::join;

Dims last_of(const Dims& dims, int count) {
  return ir::subrange(dims, std::max(0, dims.size() - count), dims.size());
}

/// The convolution from this one's output to every `spacing`th pixel of its input. Its `conv` is
/// this one's `conv_input`, and the reverse. There is none with a stride, or with padding that
/// reaches beyond the kernel.
std::optional<ir::Conv> adjoint_of(const ir::Conv& conv, const Dims& spacing) {
  if (ir::contains(conv.output(), 0)) return std::nullopt;
  const int axes = conv.stride.size();
  ir::Conv adjoint = conv;
  adjoint.input = conv.output();
  adjoint.stride = spacing;
  adjoint.kernel[axes] = conv.kernel.back() / conv.groups;
  adjoint.kernel[axes + 1] = conv.input.back();
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t reach = (conv.kernel[axis] - 1) * conv.dilation[axis];
    adjoint.low[axis] = reach - conv.low[axis];
    adjoint.high[axis] = reach - conv.high[axis];
    if (conv.stride[axis] > 1 || std::min(adjoint.low[axis], adjoint.high[axis]) < 0)
      return std::nullopt;
  }
  return adjoint;
}

/// Reverses the taps, and swaps the channels within each group.
ir::Var adjoint_kernel(ir::Rewriter& rewriter, ir::Var kernel, std::int64_t groups) {
  const Shape shape = rewriter.type(kernel).shape;
  const int axes = shape.size() - 2;
  const Shape taps = ir::subrange(shape, 0, axes);
  const std::int64_t inputs = shape[axes], outputs = shape.back() / groups;
  const Shape split = {ir::product(taps), inputs, groups, outputs};
  const ir::Slice backwards{{split[0] - 1, 0, 0, 0}, {-1, 1, 1, 1}, split};
  const ir::Var reversed = rewriter.add(ir::kSlice(backwards), {rewriter.reshape(kernel, split)});
  return rewriter.reshape(rewriter.transpose(reversed, {0, 3, 2, 1}),
                          join(taps, {outputs, groups * inputs}));
}

using Way = std::function<ir::Var(ir::Rewriter&, const ir::Vars&)>;

/// A zero times an infinity is NaN. So a way that multiplies other zeros than the program does is
/// taken only if `factor` turns out to be finite.
ir::Var if_finite(ir::Rewriter& rewriter, ir::Var factor, const ir::Vars& inputs, const Way& fast,
                  const Way& as_written) {
  const auto branch = [&](const Way& way) {
    ir::Rewriter inner;
    inner.set_location(rewriter.old_equation().location);
    const ir::Var result = way(
        inner, inner.add_inputs(detail::each(inputs, [&](ir::Var x) { return rewriter.type(x); })));
    return std::move(inner).finish({result});
  };
  const ir::Type type = rewriter.type(factor);
  const ir::Var zeros = rewriter.add(ir::kSub, {factor, factor});
  const ir::Var total = rewriter.add(ir::kReduceSum({Dims::range(0, type.rank())}), {zeros});
  const ir::Var is_finite = rewriter.add(ir::kEqual, {total, total});
  return rewriter.add(ir::Op(ir::kCond).with_programs({branch(as_written), branch(fast)}),
                      detail::joined(ir::Vars{rewriter.convert(is_finite, i32)}, inputs));
}

// Input dilation.

/// Looks through the reshapes of `vmap`, which keep the last `axes` axes.
std::optional<ir::Equation> producer_of_images(const ir::Rewriter& rewriter, ir::Var var,
                                               int axes) {
  const auto last_axes = [&](ir::Var images) { return last_of(rewriter.type(images).shape, axes); };
  const ir::Equation* producer = rewriter.producer(var);
  if (producer && producer->op.is(ir::kReshape) &&
      last_axes(producer->inputs[0]) == last_axes(var)) {
    producer = rewriter.producer(producer->inputs[0]);
  }
  return producer ? std::optional(*producer) : std::nullopt;
}

/// The numbers for the spatial axes of [batch..., spatial..., channels], if the others are `plain`.
std::optional<Dims> only_spatial(const Dims& numbers, int axes, std::int64_t plain) {
  const Dims which = Dims::range(numbers.size() - 1 - axes, numbers.size() - 1);
  if (ir::drop(numbers, which) != Dims::filled(numbers.size() - axes, plain)) return std::nullopt;
  return ir::pick(numbers, which);
}

/// The spacing of the pixels, if all that the equation does is to put zeros between them.
std::optional<Dims> spacing_of(const ir::Rewriter& rewriter, const ir::Equation& equation,
                               int axes) {
  if (!equation.op.is(ir::kPad)) return std::nullopt;
  const auto& pad = equation.op.as<ir::Pad>();
  const Dims none = Dims::filled(pad.low.size(), 0);
  if (!ir::is_zero_constant(rewriter.producer(equation.inputs[1])) || pad.low != none ||
      pad.high != none || pad.interior == none) {
    return std::nullopt;
  }
  return only_spatial(ir::padded_steps(rewriter.type(equation.inputs[0]).shape, pad.interior), axes,
                      1);
}

/// For `conv` and `conv_kernel`, whose first operand is the input.
std::optional<ir::Vars> skip_zeros(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs) {
  const auto& conv = op.as<ir::Conv>();
  const int axes = conv.stride.size();
  const std::optional<ir::Equation> pad = producer_of_images(rewriter, inputs[0], axes + 1);
  const std::optional<Dims> spacing = pad ? spacing_of(rewriter, *pad, axes) : std::nullopt;
  const std::optional<ir::Conv> adjoint = spacing ? adjoint_of(conv, *spacing) : std::nullopt;
  if (!adjoint) return std::nullopt;
  const auto fast = [&](ir::Rewriter& inner, const ir::Vars& x) {
    const ir::Var pixels = inner.reshape(x[0], adjoint->output());
    if (op.is(ir::kConv)) {
      return inner.add(ir::kConvInput(*adjoint),
                       {pixels, adjoint_kernel(inner, x[1], conv.groups)});
    }
    return adjoint_kernel(inner, inner.add(ir::kConvKernel(*adjoint), {x[1], pixels}), conv.groups);
  };
  const auto as_written = [&](ir::Rewriter& inner, const ir::Vars& x) {
    const ir::Var spread = inner.add(pad->op, {x[0], inner.constant({inner.type(x[0]).dtype, 0})});
    return inner.add(op, {inner.reshape(spread, conv.input), x[1]});
  };
  return ir::Vars{if_finite(rewriter, inputs[1], {pad->inputs[0], inputs[1]}, fast, as_written)};
}

/// The gradient of a dilated input is a slice of `conv_input`, which drops what the zeros get.
std::optional<ir::Vars> skip_dropped_pixels(ir::Rewriter& rewriter, const ir::Slice& slice,
                                            ir::Var operand) {
  const ir::Equation* source = rewriter.producer(operand);
  if (source && source->op.is(ir::kReshape)) source = rewriter.producer(source->inputs[0]);
  if (!source || !source->op.is(ir::kConvInput)) return std::nullopt;
  const ir::Conv conv = source->op.as<ir::Conv>();
  const ir::Vars inputs = source->inputs;
  const int axes = conv.stride.size();
  const Shape whole = rewriter.type(operand).shape;
  if (last_of(whole, axes + 1) != last_of(conv.input, axes + 1)) return std::nullopt;
  const std::optional<Dims> spacing = only_spatial(slice.step, axes, 1);
  if (!spacing || std::ranges::max(*spacing) == 1 || std::ranges::min(*spacing) < 1)
    return std::nullopt;
  for (int axis = 0; axis < whole.size(); ++axis) {
    const bool takes_all =
        slice.start[axis] == 0 && slice.shape[axis] == (whole[axis] - 1) / slice.step[axis] + 1;
    if (!takes_all) return std::nullopt;
  }
  const std::optional<ir::Conv> adjoint = adjoint_of(conv, *spacing);
  if (!adjoint) return std::nullopt;
  const ir::Var kernel = adjoint_kernel(rewriter, inputs[1], conv.groups);
  return ir::Vars{
      rewriter.reshape(rewriter.add(ir::kConv(*adjoint), {inputs[0], kernel}), slice.shape)};
}

std::optional<ir::Vars> skip_dilation(ir::Rewriter& rewriter, const ir::Op& op,
                                      const ir::Vars& inputs) {
  if (op.is(ir::kConv) || op.is(ir::kConvKernel)) return skip_zeros(rewriter, op, inputs);
  if (op.is(ir::kSlice)) return skip_dropped_pixels(rewriter, op.as<ir::Slice>(), inputs[0]);
  return std::nullopt;
}

// Few channels.

/// Whether a copy of the input with its padding would take little more memory than the input.
bool has_modest_padding(const ir::Conv& conv) {
  constexpr double kMaxGrowth = 4;
  double growth = 1;
  for (int axis = 0; axis < conv.stride.size(); ++axis) {
    growth *= 1 + static_cast<double>(conv.low[axis] + conv.high[axis]) /
                      static_cast<double>(conv.input[axis + 1]);
  }
  return growth <= kMaxGrowth;
}

/// Whether vectors along the last spatial axis are much fuller than the runtime's would be.
bool is_thin(const ir::Conv& conv, DType dtype, const Target& target) {
  const ir::ConvGeometry geometry(conv);
  const std::int64_t lanes = target.vector_bytes / (dtype == f64 ? 8 : 4);
  return geometry.input_channels <= kMaxThinChannels &&
         geometry.group_outputs <= std::max<std::int64_t>(1, lanes / kThinLanesPerChannel) &&
         geometry.output[conv.stride.size()] >= lanes && conv.stride.back() <= kMaxThinStride &&
         geometry.output_pixels > 0 && has_modest_padding(conv);
}

/// Each tap meets the padding at other pixels, so the runtime would take the taps one at a time.
std::optional<ir::Vars> pad_if_thin(ir::Rewriter& rewriter, ir::Conv conv, const ir::Vars& inputs) {
  const ir::ConvGeometry geometry(conv);
  const bool has_few_rows =
      geometry.input_channels <= kMaxThinChannels || geometry.group_inputs == 1;
  if (!has_few_rows || !has_modest_padding(conv)) return std::nullopt;
  const ir::Var padded = with_padding(rewriter, conv, inputs[0]);
  conv.input = rewriter.type(padded).shape;
  conv.low = conv.high = Dims::filled(conv.stride.size(), 0);
  return ir::Vars{rewriter.add(ir::kConvKernel(conv), {padded, inputs[1]})};
}

std::optional<ir::Vars> slide_if_thin(ir::Rewriter& rewriter, const ir::Op& op,
                                      const ir::Vars& inputs, const Target& target) {
  if (!op.is(ir::kConv) && !op.is(ir::kConvInput)) return std::nullopt;
  const auto& conv = op.as<ir::Conv>();
  const DType dtype = rewriter.type(inputs[0]).dtype;
  if (op.is(ir::kConv)) {
    if (!is_thin(conv, dtype, target)) return std::nullopt;
    return ir::Vars{sliding_sums(rewriter, conv, inputs[0], inputs[1])};
  }
  const std::optional<ir::Conv> adjoint = adjoint_of(conv, conv.stride);
  if (!adjoint || !is_thin(*adjoint, dtype, target)) return std::nullopt;
  const auto fast = [&](ir::Rewriter& inner, const ir::Vars& x) {
    return sliding_sums(inner, *adjoint, x[0], adjoint_kernel(inner, x[1], conv.groups));
  };
  const auto as_written = [&](ir::Rewriter& inner, const ir::Vars& x) { return inner.add(op, x); };
  return ir::Vars{if_finite(rewriter, inputs[1], inputs, fast, as_written)};
}

bool convolves(const ir::Op& op) { return op.family() == ir::Family::kWindow; }

}  // namespace

ir::Program prepare_convolutions(const ir::Program& program, const Target& target) {
  if (target.is_gpu() || !target.has_libraries || !ir::any_op(program, convolves)) return program;
  return ir::replace_equations(
      ir::eliminate_dead_code(ir::replace_equations(program, skip_dilation)),
      [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
        if (op.is(ir::kConvKernel)) return pad_if_thin(rewriter, op.as<ir::Conv>(), inputs);
        return slide_if_thin(rewriter, op, inputs, target);
      });
}

}  // namespace weft::lowering
