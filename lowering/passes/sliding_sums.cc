#include "weft/lowering/passes/sliding_sums.h"

#include "weft/ir/dims.h"
#include "weft/ir/primitives/taps.h"
#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using ir::join;

class SlidingSums {
 public:
  SlidingSums(ir::Rewriter& rewriter, const ir::Conv& conv)
      : rewriter_(rewriter),
        geometry_(conv),
        conv_(conv),
        axes_(conv.stride.size()),
        taps_(ir::subrange(conv.kernel, 0, axes_)),
        pixels_(ir::subrange(geometry_.output, 1, 1 + axes_)) {}

  ir::Var output(ir::Var input, ir::Var kernel) {
    if (geometry_.input_channels * geometry_.output_channels == 1 &&
        geometry_.taps <= kMaxUnrolledTaps) {
      return sum_of_slices(input, kernel);
    }
    // [taps..., inputs, groups, outputs] becomes [groups, outputs, ones..., inputs, taps...].
    const ir::Var weights = rewriter_.transpose(
        rewriter_.reshape(kernel, join(join(taps_, channels()), ones())),
        join(Dims::range(axes_ + 1, 2 * axes_ + 3), join(axes_, Dims::range(0, axes_))));
    const ir::Var terms = rewriter_.add(ir::kMul, {patches(input), weights});
    const ir::Var sums =
        rewriter_.add(ir::kReduceSum({Dims::range(3 + axes_, 4 + 2 * axes_)}), {terms});
    const ir::Var planes =
        rewriter_.reshape(sums, join({conv_.input[0], geometry_.output_channels}, pixels_));
    if (geometry_.output_channels == 1) return rewriter_.reshape(planes, geometry_.output);
    return rewriter_.transpose(stored(rewriter_, planes),
                               join(join(0, Dims::range(2, 2 + axes_)), 1));
  }

 private:
  Dims ones() const { return Dims::filled(axes_, 1); }
  Shape channels() const { return {geometry_.group_inputs, conv_.groups, geometry_.group_outputs}; }

  /// [images, groups, inputs, spatial...], with the padding. It is stored, or else each trip of the
  /// sums would read through its views.
  ir::Var planes_of(ir::Var input) {
    const ir::Var images = with_padding(rewriter_, conv_, input);
    const ir::Var planes =
        rewriter_.transpose(images, join({0, axes_ + 1}, Dims::range(1, axes_ + 1)));
    const Shape spatial = ir::subrange(rewriter_.type(images).shape, 1, 1 + axes_);
    const bool is_new = images != input || geometry_.input_channels > 1;
    return rewriter_.reshape(is_new ? stored(rewriter_, planes) : planes,
                             join({conv_.input[0], conv_.groups, geometry_.group_inputs}, spatial));
  }

  /// A view that is [images, groups, outputs, pixels..., inputs, taps...]. Fusion would store it,
  /// if it lacked the outputs and were broadcast along them.
  ir::Var patches(ir::Var input) {
    const Shape grid = join(join(geometry_.group_outputs, pixels_), taps_);
    const auto steps = [&](int axis, std::int64_t step) {
      return Symbol{&rewriter_, rewriter_.add(ir::kIota({i64, grid, axis}), {})} *
             Symbol{&rewriter_, rewriter_.constant(ir::Scalar::of(step))};
    };
    ir::Vars operands = {planes_of(input)};
    for (int axis = 0; axis < axes_; ++axis) {
      const Symbol start = steps(1 + axis, conv_.stride[axis]);
      operands.push_back((start + steps(1 + axes_ + axis, conv_.dilation[axis])).var);
    }
    const Shape others = {conv_.input[0], conv_.groups, geometry_.group_inputs};
    const ir::Windows elements{Dims::range(3, 3 + axes_), join(others, ones()), /*clamp=*/true};
    const ir::Var gathered = rewriter_.add(ir::kGather(elements), operands);
    const int images = grid.size();
    return rewriter_.transpose(rewriter_.reshape(gathered, join(grid, others)),
                               join(join({images, images + 1}, Dims::range(0, 1 + axes_)),
                                    join(images + 2, Dims::range(1 + axes_, images))));
  }

  /// A small stencil needs no copy with a border, because a kernel's loops are cut where pads end.
  ir::Var sum_of_slices(ir::Var input, ir::Var kernel) {
    const ir::Var images = with_padding(rewriter_, conv_, input),
                  weights = rewriter_.reshape(kernel, {geometry_.taps});
    const Dims tap_strides = ir::strides_of(taps_);
    ir::Var total = rewriter_.constant({rewriter_.type(input).dtype, 0});
    for (std::int64_t tap = 0; tap < geometry_.taps; ++tap) {
      ir::Slice slice{Dims::filled(axes_ + 2, 0), join(join(1, conv_.stride), 1), geometry_.output};
      for (int axis = 0; axis < axes_; ++axis) {
        slice.start[axis + 1] = tap / tap_strides[axis] % taps_[axis] * conv_.dilation[axis];
      }
      const ir::Var term = rewriter_.add(ir::kMul, {rewriter_.add(ir::kSlice(slice), {images}),
                                                    rewriter_.slice_axis(weights, 0, tap, 1)});
      total = rewriter_.add(ir::kAdd, {total, term});
    }
    return total;
  }

  ir::Rewriter& rewriter_;
  const ir::ConvGeometry geometry_;
  const ir::Conv& conv_;
  /// How many spatial axes there are, and the extents of the kernel and the output along them.
  const int axes_;
  const Shape taps_, pixels_;
};

}  // namespace

ir::Var with_padding(ir::Rewriter& rewriter, const ir::Conv& conv, ir::Var input) {
  const Dims none = Dims::filled(conv.input.size(), 0);
  const ir::Pad pad{join(join(0, conv.low), 0), join(join(0, conv.high), 0), none};
  if (pad.low == none && pad.high == none) return input;
  return rewriter.add(ir::kPad(pad), {input, rewriter.constant({rewriter.type(input).dtype, 0})});
}

ir::Var sliding_sums(ir::Rewriter& rewriter, const ir::Conv& conv, ir::Var input, ir::Var kernel) {
  const DType dtype = rewriter.type(input).dtype, wide = dtype == f64 ? f64 : f32;
  input = rewriter.convert(input, wide);
  kernel = rewriter.convert(kernel, wide);
  return rewriter.convert(SlidingSums(rewriter, conv).output(input, kernel), dtype);
}

}  // namespace weft::lowering
