// Convolution and its two transposes. One loop nest visits every product of an input and a weight,
// and the three differ only in which array it adds to.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/taps.h"

namespace weft::ir {
namespace {

using detail::fail;

void expect_spatial(const char* name, const Dims& list, int axes, std::int64_t least) {
  if (list.size() != axes || *std::ranges::min_element(list) < least) {
    fail("the {} is {}, but needs {} entries of at least {}", name, list, axes, least);
  }
}

void expect_valid(const Conv& conv) {
  const int axes = conv.input.size() - 2;
  if (axes < 1 || axes > 3 || conv.kernel.size() != conv.input.size()) {
    fail(
        "an input {} and a kernel {} are not [N, spatial..., C] and [spatial..., C / groups, O] "
        "with 1 to 3 spatial axes",
        conv.input, conv.kernel);
  }
  expect_valid_shape(conv.input);
  expect_valid_shape(conv.kernel);
  expect_spatial("stride", conv.stride, axes, 1);
  expect_spatial("dilation", conv.dilation, axes, 1);
  expect_spatial("low padding", conv.low, axes, 0);
  expect_spatial("high padding", conv.high, axes, 0);
  if (conv.groups < 1 || conv.kernel.back() % conv.groups != 0) {
    fail("cannot split the {} output channels of the kernel {} into {} groups", conv.kernel.back(),
         conv.kernel, conv.groups);
  }
  if (checked_extent(conv.kernel[axes], conv.groups, 0) != conv.input.back()) {
    fail("the input {} has {} channels, but the kernel {} takes {} in each of {} groups",
         conv.input, conv.input.back(), conv.kernel, conv.kernel[axes], conv.groups);
  }
}

std::vector<Type> conv_type(const Op& op, Types operands) {
  const auto& conv = op.as<Conv>();
  expect_operand_count(op, operands, 2);
  expect_in(kFloats, op, operands[0]);
  const DType dtype = operands[0].dtype;
  std::vector<Type> expected(2);
  Type result;
  const auto arrays = ConvArrays<Type*>::of(computed_part(op), &expected[0], &expected[1], &result);
  *arrays.output = {dtype, conv.output()};
  *arrays.input = {dtype, conv.input};
  *arrays.kernel = {dtype, conv.kernel};
  expect_same_types("the operands", operands, expected);
  return {result};
}

void evaluate_conv(const Op& op, Views operands, Views results) {
  const ConvGeometry geometry(op.as<Conv>());
  const ConvPart part = computed_part(op);
  std::vector<double> first = widened<double>(operands[0]), second = widened<double>(operands[1]);
  std::vector<double> result(results[0].type.size());
  const auto arrays = ConvArrays<double*>::of(part, first.data(), second.data(), result.data());
  if (part == ConvPart::kOutput) {
    for_each_product(geometry, arrays, [](double x, double w, double& y) { y += x * w; });
  } else if (part == ConvPart::kInput) {
    for_each_product(geometry, arrays, [](double& x, double w, double y) { x += w * y; });
  } else {
    for_each_product(geometry, arrays, [](double x, double& w, double y) { w += x * y; });
  }
  narrow_into(result, results[0]);
}

constexpr Primitive::Definition kDefinition{
    .family = Family::kWindow, .type = conv_type, .evaluate = evaluate_conv};

}  // namespace

Shape Conv::output() const {
  expect_valid(*this);
  Shape shape = input[0];
  for (int axis = 0; axis < stride.size(); ++axis) {
    const std::int64_t padded =
        checked_extent(1, input[axis + 1], checked_extent(1, low[axis], high[axis]));
    const std::int64_t reach =
        kernel[axis] == 0 ? 0 : checked_extent(kernel[axis] - 1, dilation[axis], 1);
    shape.push_back(padded < reach || padded == 0 ? 0 : (padded - reach) / stride[axis] + 1);
  }
  shape.push_back(kernel.back());
  return shape;
}

ConvGeometry::ConvGeometry(const Conv& conv)
    : conv(conv),
      output(conv.output()),
      output_pixels(product(subrange(output, 0, output.size() - 1))),
      taps(product(subrange(conv.kernel, 0, conv.stride.size()))),
      input_channels(conv.input.back()),
      output_channels(output.back()),
      group_inputs(input_channels / conv.groups),
      group_outputs(output_channels / conv.groups) {}

void ConvGeometry::find_input_pixels(std::int64_t output_pixel,
                                     std::vector<std::int64_t>& pixels) const {
  const int axes = conv.stride.size();
  Dims corner = conv.low;
  for (int axis = axes - 1; axis >= 0; --axis) {
    corner[axis] = output_pixel % output[axis + 1] * conv.stride[axis] - conv.low[axis];
    output_pixel /= output[axis + 1];
  }
  pixels.resize(taps);
  if (taps == 0) return;
  // Starting from the image, each axis replaces every entry by one for each of its own taps. Going
  // backwards lets that happen in place.
  pixels[0] = output_pixel;
  std::int64_t count = 1;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t width = conv.kernel[axis], extent = conv.input[axis + 1];
    for (std::int64_t outer = count - 1; outer >= 0; --outer) {
      const std::int64_t base = pixels[outer];
      for (std::int64_t tap = 0; tap < width; ++tap) {
        const std::int64_t at = corner[axis] + tap * conv.dilation[axis];
        const bool inside = base != kPaddingTap && at >= 0 && at < extent;
        pixels[outer * width + tap] = inside ? base * extent + at : kPaddingTap;
      }
    }
    count *= width;
  }
}

ConvPart computed_part(const Op& op) {
  if (op.is(kConvInput)) return ConvPart::kInput;
  return op.is(kConvKernel) ? ConvPart::kKernel : ConvPart::kOutput;
}

const PrimitiveWith<Conv> kConv("conv", kDefinition);
const PrimitiveWith<Conv> kConvInput("conv_input", kDefinition);
const PrimitiveWith<Conv> kConvKernel("conv_kernel", kDefinition);

}  // namespace weft::ir
