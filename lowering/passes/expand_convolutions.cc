// A convolution is a product of the kernel with the input's patches, one for each output pixel.
// The patches are a gather whose indices are made of iotas, so fusion turns them into arithmetic,
// and whose dropped windows are the padding. Groups are the product's batch.
#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/taps.h"
#include "weft/lowering/passes/passes.h"

namespace weft::lowering {

using ir::Rewriter, ir::Vars;

namespace {

using ir::join;

// The axes of the three matrices. A weight is one tap and one input channel of a group.
constexpr std::int64_t kPixel = 0, kGroup = 1, kWeight = 2, kFeature = 3;
Dims patch_labels() { return {kPixel, kGroup, kWeight}; }
Dims kernel_labels() { return {kWeight, kGroup, kFeature}; }
Dims output_labels() { return {kPixel, kGroup, kFeature}; }

class Expansion {
 public:
  Expansion(Rewriter& rewriter, const ir::Conv& conv)
      : rewriter_(rewriter),
        geometry_(conv),
        conv_(conv),
        axes_(conv.stride.size()),
        taps_(ir::subrange(conv.kernel, 0, axes_)) {}

  ir::Var output(ir::Var input, ir::Var kernel) {
    const ir::Op dot = ir::kDot({patch_labels(), kernel_labels(), output_labels()});
    return rewriter_.reshape(rewriter_.add(dot, {patches(input), kernel_matrix(kernel)}),
                             geometry_.output);
  }

  ir::Var kernel(ir::Var input, ir::Var output) {
    const ir::Op dot = ir::kDot({patch_labels(), output_labels(), kernel_labels()});
    return rewriter_.reshape(rewriter_.add(dot, {patches(input), output_matrix(output)}),
                             conv_.kernel);
  }

  ir::Var input(ir::Var output, ir::Var kernel) {
    // The product is only a part of each sum, so it must not be rounded to a half.
    const DType dtype = rewriter_.type(output).dtype, wide = dtype == f64 ? f64 : f32;
    const ir::Op dot = ir::kDot({output_labels(), kernel_labels(), patch_labels()});
    const ir::Var patches = rewriter_.add(dot, {output_matrix(rewriter_.convert(output, wide)),
                                                kernel_matrix(rewriter_.convert(kernel, wide))});
    return rewriter_.convert(sum_of_patches(patches), dtype);
  }

 private:
  std::int64_t weights() const { return geometry_.taps * geometry_.group_inputs; }
  Shape spatial(const Shape& images) const { return ir::subrange(images, 1, 1 + axes_); }

  ir::Var kernel_matrix(ir::Var kernel) {
    return rewriter_.reshape(kernel, {weights(), conv_.groups, geometry_.group_outputs});
  }

  ir::Var output_matrix(ir::Var output) {
    return rewriter_.reshape(output,
                             {geometry_.output_pixels, conv_.groups, geometry_.group_outputs});
  }

  /// `factor` times the position along one axis of `shape`, ready to be broadcast to it.
  ir::Var position(const Shape& shape, int axis, std::int64_t factor = 1) {
    Shape own = Dims::filled(shape.size(), 1);
    own[axis] = shape[axis];
    return rewriter_.add(ir::kMul, {rewriter_.add(ir::kIota({i64, own, axis}), {}),
                                    rewriter_.constant(ir::Scalar::of(factor))});
  }

  ir::Var sum(ir::Var a, ir::Var b, std::int64_t offset) {
    return rewriter_.add(
        ir::kAdd, {rewriter_.add(ir::kAdd, {a, b}), rewriter_.constant(ir::Scalar::of(offset))});
  }

  /// Gathers single elements along `axes` of an array whose other axes are the images, the groups
  /// and their channels. The indices span `batch`, which is [pixels..., taps...]. The result is
  /// [images, pixels..., groups, taps..., channels].
  ir::Var gather_taps(const Vars& operands, const Dims& axes, const Shape& batch) {
    Shape window = rewriter_.type(operands[0]).shape;
    const Shape others = ir::drop(window, axes);
    for (const std::int64_t axis : axes) window[axis] = 1;
    const ir::Var windows = rewriter_.add(ir::kGather({axes, window, /*clamp=*/false}), operands);
    const int images = 2 * axes_, groups = images + 1, channels = images + 2;
    const Dims order = join(join(join(images, Dims::range(0, axes_)), groups),
                            join(Dims::range(axes_, 2 * axes_), channels));
    return rewriter_.transpose(rewriter_.reshape(windows, join(batch, others)), order);
  }

  ir::Var patches(ir::Var input) {
    const Shape batch = join(spatial(geometry_.output), taps_);
    Vars operands = {rewriter_.reshape(input, join(ir::subrange(conv_.input, 0, 1 + axes_),
                                                   {conv_.groups, geometry_.group_inputs}))};
    for (int axis = 0; axis < axes_; ++axis) {
      const ir::Var corner = position(batch, axis, conv_.stride[axis]);
      operands.push_back(
          sum(corner, position(batch, axes_ + axis, conv_.dilation[axis]), -conv_.low[axis]));
    }
    return rewriter_.reshape(gather_taps(operands, Dims::range(1, 1 + axes_), batch),
                             {geometry_.output_pixels, conv_.groups, weights()});
  }

  /// The transpose of `patches`. Each input pixel gathers from the patches that hold it, which
  /// needs no atomic operations.
  ir::Var sum_of_patches(ir::Var patches) {
    const Shape shape = join(join(ir::subrange(geometry_.output, 0, 1 + axes_), conv_.groups),
                             join(taps_, geometry_.group_inputs));
    const Dims pixel_axes = Dims::range(1, 1 + axes_);
    const Dims tap_axes = Dims::range(2 + axes_, 2 + 2 * axes_);
    // With zeros between them, the patches lie at the positions of their corners.
    const Dims none = Dims::filled(shape.size(), 0);
    Dims gaps = none;
    for (int axis = 0; axis < axes_; ++axis) gaps[1 + axis] = conv_.stride[axis] - 1;
    const ir::Var zero = rewriter_.constant({rewriter_.type(patches).dtype, 0});
    Vars operands = {
        rewriter_.add(ir::kPad({none, none, gaps}), {rewriter_.reshape(patches, shape), zero})};

    const Shape batch = join(spatial(conv_.input), taps_);
    for (int axis = 0; axis < axes_; ++axis) {
      const ir::Var pixel = position(batch, axis);
      operands.push_back(
          sum(pixel, position(batch, axes_ + axis, -conv_.dilation[axis]), conv_.low[axis]));
    }
    for (int axis = 0; axis < axes_; ++axis) operands.push_back(position(batch, axes_ + axis));
    const ir::Var terms = gather_taps(operands, join(pixel_axes, tap_axes), batch);
    return rewriter_.reshape(rewriter_.add(ir::kReduceSum({tap_axes}), {terms}), conv_.input);
  }

  Rewriter& rewriter_;
  const ir::ConvGeometry geometry_;
  const ir::Conv& conv_;
  /// How many spatial axes there are, and the kernel's extents along them.
  const int axes_;
  const Shape taps_;
};

std::optional<Vars> expand(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.family() != ir::Family::kWindow) return std::nullopt;
  const ir::Type operands[] = {rewriter.type(inputs[0]), rewriter.type(inputs[1])};
  const ir::Type result = op.result_types(operands).front();
  if (result.size() == 0) return Vars{rewriter.filled(result, {})};
  Expansion expansion(rewriter, op.as<ir::Conv>());
  if (op.is(ir::kConv)) return Vars{expansion.output(inputs[0], inputs[1])};
  if (op.is(ir::kConvKernel)) return Vars{expansion.kernel(inputs[0], inputs[1])};
  return Vars{expansion.input(inputs[0], inputs[1])};
}

}  // namespace

ir::Program expand_convolutions(const ir::Program& program) {
  return ir::replace_equations(program, expand);
}

}  // namespace weft::lowering
