#include "weft/ir/primitives/checks.h"

#include <algorithm>
#include <optional>
#include <string>

#include "weft/ir/dims.h"
#include "weft/ir/limits.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {
namespace {

using detail::fail;

std::string listed(Types types) {
  std::string text;
  for (const Type& type : types) text += (text.empty() ? "" : ", ") + format_as(type);
  return '(' + text + ')';
}

}  // namespace

const Domain& domain_of_combiner(const Primitive& combiner) {
  return &combiner == &kAdd || &combiner == &kMul ? kNumbers : kOrdered;
}

void expect_operand_count(const Op& op, Types operands, std::int64_t count) {
  if (std::ssize(operands) == count) return;
  fail("{} takes {} operand{}, but got {}", op.name(), count, count == 1 ? "" : "s",
       listed(operands));
}

void expect_at_least(const Op& op, Types operands, std::int64_t count) {
  if (std::ssize(operands) >= count) return;
  fail("{} takes {} or more operands, but got {}", op.name(), count, listed(operands));
}

void expect_program_count(const Op& op, std::int64_t count) {
  if (std::ssize(op.programs()) == count) return;
  fail("{} takes {} nested program{}, but has {}", op.name(), count, count == 1 ? "" : "s",
       op.programs().size());
}

void expect_in(const Domain& domain, const Op& op, const Type& operand) {
  if (domain.has(operand.dtype)) return;
  if (is_complex(operand.dtype) && domain.floats) {
    fail("{} takes real numbers, but got {}; use real, imag or abs", op.name(), operand);
  }
  fail("{} takes {}, but got {}; convert it with astype", op.name(), domain.description, operand);
}

void expect_one_dtype(const Op& op, Types operands) {
  for (const Type& operand : operands) {
    if (operand.dtype == operands[0].dtype) continue;
    fail("{} takes operands of one dtype, but got {} and {}; convert one with astype", op.name(),
         operands[0], operand);
  }
}

void expect_same_types(std::string_view what, Types actual, Types expected) {
  if (std::ranges::equal(actual, expected)) return;
  fail("{} have the types {}, but must have {}", what, listed(actual), listed(expected));
}

void expect_axis(std::int64_t axis, const Type& operand) {
  if (axis < 0 || axis >= operand.rank()) fail("axis {} is out of range for {}", axis, operand);
}

void expect_distinct_axes(const Dims& axes, const Type& operand) {
  for (int i = 0; i < axes.size(); ++i) {
    expect_axis(axes[i], operand);
    if (position(axes, axes[i]) != i) fail("axis {} is repeated in {}", axes[i], axes);
  }
}

void expect_one_per_axis(std::string_view name, const Dims& list, const Type& operand) {
  if (list.size() == operand.rank()) return;
  fail("{} is {}, but needs one entry for each axis of {}", name, list, operand);
}

void expect_valid_shape(const Shape& shape) {
  if (shape.size() > kMaxRank)
    fail("a shape has {} axes, but the most is {}", shape.size(), kMaxRank);
  // Zeros are skipped, because the strides of an empty array are still computed.
  std::int64_t bytes = itemsize(f64);
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", shape);
    if (extent > 0 && __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("the shape {} is too large", shape);
    }
  }
}

void expect_valid_type(const Type& type) {
  expect_valid_shape(is_complex(type.dtype) ? join(type.shape, 2) : type.shape);
}

bool is_well_formed(const Scalar& scalar) {
  if (scalar.more_bits != 0) return scalar.dtype == c128;
  const int width = scalar.dtype == bool_ ? 1 : 8 * itemsize(scalar.dtype);
  return width >= 64 || scalar.bits >> width == 0;
}

Shape common_shape(Types operands) {
  if (operands.empty()) return {};
  Shape shape = operands[0].shape;
  for (const Type& operand : operands.subspan(1)) {
    if (operand.rank() == 0 || operand.shape == shape) continue;
    std::optional<Shape> joined = broadcast_shapes(shape, operand.shape);
    if (!joined) {
      fail("cannot broadcast {} together: from the last axis on, extents must be equal or 1",
           listed(operands));
    }
    shape = std::move(*joined);
  }
  return shape;
}

std::int64_t checked_extent(std::int64_t a, std::int64_t b, std::int64_t c) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    fail("the shape is too large: {} * {} + {} does not fit in 64 bits", a, b, c);
  }
  return result;
}

}  // namespace weft::ir
