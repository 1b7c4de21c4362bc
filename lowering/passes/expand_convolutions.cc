// The patches are a gather whose indices are made of iotas, so fusion turns them into arithmetic.
// An index outside the input reads 0, which is the padding.
#include "weft/lowering/passes/expand_convolutions.h"

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/taps.h"
#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/passes/wide_products.h"

namespace weft::lowering {
namespace {

using ir::join;

// output[pixel, group, feature] = the sum of patches[pixel, group, weight] kernel[weight, group,
// feature]. A pixel counts through all images, a weight through the taps and a group's input
// channels, and a feature through a group's output channels.
constexpr std::int64_t kPixel = 0, kGroup = 1, kWeight = 2, kFeature = 3;
Dims patch_labels() { return {kPixel, kGroup, kWeight}; }
Dims kernel_labels() { return {kWeight, kGroup, kFeature}; }
Dims output_labels() { return {kPixel, kGroup, kFeature}; }

/// Each public function computes one of the three arrays from the other two.
class ConvAsProduct {
 public:
  /// `dtype` is that of the result. If it is f32, the other two may be halves.
  ConvAsProduct(ir::Rewriter& rewriter, const ir::Conv& conv, DType dtype)
      : rewriter_(rewriter),
        dtype_(dtype),
        geometry_(conv),
        conv_(conv),
        axes_(conv.stride.size()),
        taps_(ir::subrange(conv.kernel, 0, axes_)) {}

  ir::Var output(ir::Var input, ir::Var kernel) {
    const ir::Op dot = ir::kDot({patch_labels(), kernel_labels(), output_labels()});
    return rewriter_.reshape(multiply(dot, {patches(input), kernel_matrix(kernel)}),
                             geometry_.output);
  }

  ir::Var kernel(ir::Var input, ir::Var output) {
    const ir::Op dot = ir::kDot({patch_labels(), output_labels(), kernel_labels()});
    return rewriter_.reshape(multiply(dot, {patches(input), output_matrix(output)}), conv_.kernel);
  }

  ir::Var input(ir::Var output, ir::Var kernel) {
    // More is added to each element of this product, so it must not be rounded to a half yet.
    const ir::Op dot = ir::kDot({output_labels(), kernel_labels(), patch_labels()});
    const ir::Var patches =
        add_widened(rewriter_, dot, {output_matrix(output), kernel_matrix(kernel)});
    return rewriter_.convert(sum_of_patches(patches), dtype_);
  }

 private:
  ir::Var multiply(const ir::Op& dot, const ir::Vars& factors) {
    return dtype_ == f32 ? add_widened(rewriter_, dot, factors) : rewriter_.add(dot, factors);
  }

  std::int64_t weights() const { return geometry_.taps * geometry_.group_inputs; }
  Shape spatial(const Shape& images) const { return ir::subrange(images, 1, 1 + axes_); }

  ir::Var kernel_matrix(ir::Var kernel) {
    return rewriter_.reshape(kernel, {weights(), conv_.groups, geometry_.group_outputs});
  }

  ir::Var output_matrix(ir::Var output) {
    return rewriter_.reshape(output,
                             {geometry_.output_pixels, conv_.groups, geometry_.group_outputs});
  }

  // Indices. They vary over a grid of [pixels..., taps...], with one of each for each spatial axis.

  /// The position along one axis of the grid. It has extent 1 along the others.
  Symbol position(const Shape& grid, int axis) {
    Shape own = Dims::filled(grid.size(), 1);
    own[axis] = grid[axis];
    return {&rewriter_, rewriter_.add(ir::kIota({i64, own, axis}), {})};
  }
  Symbol pixel(const Shape& grid, int axis) { return position(grid, axis); }
  Symbol tap(const Shape& grid, int axis) { return position(grid, axes_ + axis); }
  Symbol integer(std::int64_t value) {
    return {&rewriter_, rewriter_.constant(ir::Scalar::of(value))};
  }

  /// Reads `array` at one index for each of `indexed_axes`. Its three other axes are the images,
  /// the groups and their channels. The result is [images, pixels..., groups, taps..., channels].
  ir::Var gather_on_grid(ir::Var array, const Dims& indexed_axes, const ir::Vars& indices,
                         const Shape& grid) {
    Shape window = rewriter_.type(array).shape;
    const Shape other_axes = ir::drop(window, indexed_axes);
    for (const std::int64_t axis : indexed_axes) window[axis] = 1;
    const ir::Var windows = rewriter_.add(ir::kGather({indexed_axes, window, /*clamp=*/false}),
                                          detail::joined(ir::Vars{array}, indices));
    // A gather puts the grid first: [pixels..., taps..., images, groups, channels].
    const Dims pixels = Dims::range(0, axes_), taps = Dims::range(axes_, 2 * axes_);
    const int images = 2 * axes_, groups = images + 1, channels = images + 2;
    return rewriter_.transpose(rewriter_.reshape(windows, join(grid, other_axes)),
                               join(join(join(images, pixels), groups), join(taps, channels)));
  }

  /// Along each axis, output pixel p reads input pixel p * stride + t * dilation - low at tap t.
  ir::Var patches(ir::Var input) {
    const Shape grid = join(spatial(geometry_.output), taps_);
    const ir::Var in_groups = rewriter_.reshape(
        input,
        join(ir::subrange(conv_.input, 0, 1 + axes_), {conv_.groups, geometry_.group_inputs}));
    ir::Vars indices;
    for (int axis = 0; axis < axes_; ++axis) {
      const Symbol start = pixel(grid, axis) * integer(conv_.stride[axis]);
      const Symbol padded = start + tap(grid, axis) * integer(conv_.dilation[axis]);
      indices.push_back((padded + integer(-conv_.low[axis])).var);
    }
    return rewriter_.reshape(gather_on_grid(in_groups, Dims::range(1, 1 + axes_), indices, grid),
                             {geometry_.output_pixels, conv_.groups, weights()});
  }

  /// Gives [images, starts..., groups, taps..., channels], in which each patch lies at the pixel of
  /// the padded input where it starts. With a stride of 2, the patches A B C become A 0 B 0 C.
  ir::Var patches_by_start(ir::Var patches) {
    const Shape shape = join(join(ir::subrange(geometry_.output, 0, 1 + axes_), conv_.groups),
                             join(taps_, geometry_.group_inputs));
    const Dims none = Dims::filled(shape.size(), 0);
    Dims gaps = none;
    for (int axis = 0; axis < axes_; ++axis) gaps[1 + axis] = conv_.stride[axis] - 1;
    const ir::Var zero = rewriter_.constant({rewriter_.type(patches).dtype, 0});
    return rewriter_.add(ir::kPad({none, none, gaps}), {rewriter_.reshape(patches, shape), zero});
  }

  /// The transpose of `patches`: each input pixel gets the sum of its places in all patches. Input
  /// pixel p is tap t of the patch that starts at p + low - t * dilation. So it can gather its
  /// terms, where a scatter would need atomic operations.
  ir::Var sum_of_patches(ir::Var patches) {
    const ir::Var by_start = patches_by_start(patches);
    const Shape grid = join(spatial(conv_.input), taps_);
    ir::Vars indices;
    for (int axis = 0; axis < axes_; ++axis) {
      const Symbol back = tap(grid, axis) * integer(-conv_.dilation[axis]);
      const Symbol unpadded = pixel(grid, axis) + back;
      indices.push_back((unpadded + integer(conv_.low[axis])).var);
    }
    for (int axis = 0; axis < axes_; ++axis) indices.push_back(tap(grid, axis).var);

    const Dims start_axes = Dims::range(1, 1 + axes_);
    const Dims tap_axes = Dims::range(2 + axes_, 2 + 2 * axes_);
    const ir::Var terms = gather_on_grid(by_start, join(start_axes, tap_axes), indices, grid);
    return rewriter_.reshape(rewriter_.add(ir::kReduceSum({tap_axes}), {terms}), conv_.input);
  }

  ir::Rewriter& rewriter_;
  const DType dtype_;
  const ir::ConvGeometry geometry_;
  const ir::Conv& conv_;
  /// How many spatial axes there are, and the kernel's extents along them.
  const int axes_;
  const Shape taps_;
};

}  // namespace

std::optional<ir::Vars> expand_convolution(ir::Rewriter& rewriter, const ir::Op& op,
                                           const ir::Vars& inputs) {
  const ir::Type operands[] = {rewriter.type(inputs[0]), rewriter.type(inputs[1])};
  const ir::Type result = op.result_types(operands).front();
  if (result.size() == 0) return ir::Vars{rewriter.filled(result, {})};
  ConvAsProduct product(rewriter, op.as<ir::Conv>(), result.dtype);
  const ir::Vars factors = halves_behind(rewriter, inputs).value_or(inputs);
  if (op.is(ir::kConv)) return ir::Vars{product.output(factors[0], factors[1])};
  if (op.is(ir::kConvKernel)) return ir::Vars{product.kernel(factors[0], factors[1])};
  return ir::Vars{product.input(factors[0], factors[1])};
}

}  // namespace weft::lowering
