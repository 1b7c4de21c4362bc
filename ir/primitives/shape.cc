// The primitives that make or move elements. Most are a copy with the right strides.
#include <cstdint>
#include <cstring>
#include <numeric>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/walk.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/unwritten.h"

namespace weft::ir {
namespace {

using detail::fail;

void fill_from(const Strided& source, const View& result) {
  copy_strided(result.type.dtype, result.type.shape, source, dense(result));
}

/// The elements start + step * i of an array, for the indices i of a shape that is not empty.
Strided strided_part(const View& whole, const Dims& start, const Dims& step, const Shape& shape) {
  Dims strides = strides_of(whole.type.shape);
  std::int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    offset += start[axis] * strides[axis];
    // A step that is never taken may be too large to multiply.
    if (shape[axis] > 1) strides[axis] *= step[axis];
  }
  return {element_at(whole, offset), strides};
}

std::vector<Type> constant_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 0);
  const Scalar& value = op.as<Constant>().value;
  if (!is_well_formed(value)) fail("the bits {:#x} are no {}", value.bits, value.dtype);
  return {{value.dtype, {}}};
}

void evaluate_constant(const Op& op, Views /*operands*/, Views results) {
  const Scalar& value = op.as<Constant>().value;
  std::memcpy(results[0].data, value.data(), itemsize(value.dtype));
}

std::vector<Type> unwritten_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 0);
  return {{op.as<Convert>().dtype, {}}};
}

void evaluate_unwritten(const Op& /*op*/, Views /*operands*/, Views results) {
  fill_with_zeros(results[0]);
}

std::vector<Type> iota_type(const Op& op, Types operands) {
  const auto& iota = op.as<Iota>();
  const Type result{iota.dtype, iota.shape};
  expect_operand_count(op, operands, 0);
  expect_axis(iota.axis, result);
  return {result};
}

void evaluate_iota(const Op& op, Views /*operands*/, Views results) {
  const auto& iota = op.as<Iota>();
  if (results[0].type.size() == 0) return;
  std::vector<std::int64_t> indices(iota.shape[iota.axis]);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<char> line(indices.size() * itemsize(iota.dtype));
  narrow(i64, indices.data(), std::ssize(indices), iota.dtype, line.data());
  Dims strides = Dims::filled(iota.shape.size(), 0);
  strides[iota.axis] = 1;
  fill_from({line.data(), strides}, results[0]);
}

std::vector<Type> reshape_type(const Op& op, Types operands) {
  const Shape& shape = op.as<Reshape>().shape;
  expect_operand_count(op, operands, 1);
  expect_valid_shape(shape);
  if (product(shape) != operands[0].size()) {
    fail("cannot reshape {} to {}: {} elements != {}", operands[0], shape, operands[0].size(),
         product(shape));
  }
  return {{operands[0].dtype, shape}};
}

void evaluate_reshape(const Op& /*op*/, Views operands, Views results) {
  copy_bytes(operands[0], results[0]);
}

std::vector<Type> broadcast_type(const Op& op, Types operands) {
  const Shape& shape = op.as<Reshape>().shape;
  expect_operand_count(op, operands, 1);
  if (broadcast_shapes(operands[0].shape, shape) != shape) {
    fail("cannot broadcast {} to {}: from the last axis on, each extent must match or be 1",
         operands[0], shape);
  }
  return {{operands[0].dtype, shape}};
}

void evaluate_broadcast(const Op& /*op*/, Views operands, Views results) {
  fill_from({operands[0].data, broadcast_strides(operands[0].type.shape, results[0].type.rank())},
            results[0]);
}

std::vector<Type> transpose_type(const Op& op, Types operands) {
  const Dims& permutation = op.as<Transpose>().permutation;
  expect_operand_count(op, operands, 1);
  expect_one_per_axis("the permutation", permutation, operands[0]);
  expect_distinct_axes(permutation, operands[0]);
  return {{operands[0].dtype, pick(operands[0].shape, permutation)}};
}

void evaluate_transpose(const Op& op, Views operands, Views results) {
  const Dims strides = strides_of(operands[0].type.shape);
  fill_from({operands[0].data, pick(strides, op.as<Transpose>().permutation)}, results[0]);
}

std::vector<Type> slice_type(const Op& op, Types operands) {
  const auto& [start, step, shape] = op.as<Slice>();
  expect_operand_count(op, operands, 1);
  const Type& operand = operands[0];
  expect_one_per_axis("the start", start, operand);
  expect_one_per_axis("the step", step, operand);
  expect_one_per_axis("the shape", shape, operand);
  expect_valid_shape(shape);
  if (contains(step, 0)) fail("the step of a slice cannot be 0, but is {}", step);
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (shape[axis] == 0) continue;
    const std::int64_t last = checked_extent(shape[axis] - 1, step[axis], start[axis]);
    if (std::min(start[axis], last) < 0 || std::max(start[axis], last) >= operand.shape[axis]) {
      fail("a slice from {} to {} leaves axis {} of {}", start[axis], last, axis, operand);
    }
  }
  return {{operand.dtype, shape}};
}

void evaluate_slice(const Op& op, Views operands, Views results) {
  const auto& [start, step, shape] = op.as<Slice>();
  if (product(shape) > 0) fill_from(strided_part(operands[0], start, step, shape), results[0]);
}

std::vector<Type> pad_type(const Op& op, Types operands) {
  const auto& [low, high, interior] = op.as<Pad>();
  expect_operand_count(op, operands, 2);
  expect_one_dtype(op, operands);
  if (operands[1].rank() != 0) fail("the padding value must be a scalar, but is {}", operands[1]);
  Type result = operands[0];
  for (const Dims* counts : {&low, &high, &interior}) {
    expect_one_per_axis("the padding", *counts, result);
    for (const std::int64_t count : *counts) {
      if (count < 0) fail("the padding {} is negative; slice to remove elements", *counts);
    }
  }
  for (int axis = 0; axis < result.rank(); ++axis) {
    std::int64_t& extent = result.shape[axis];
    if (extent > 0) extent = checked_extent(extent - 1, interior[axis], extent);
    extent = checked_extent(1, extent, checked_extent(1, low[axis], high[axis]));
  }
  return {result};
}

void evaluate_pad(const Op& op, Views operands, Views results) {
  const auto& pad = op.as<Pad>();
  const Type& type = operands[0].type;
  fill_from({operands[1].data, Dims::filled(type.rank(), 0)}, results[0]);
  if (type.size() == 0) return;
  const Dims step = padded_steps(type.shape, pad.interior);
  copy_strided(type.dtype, type.shape, dense(operands[0]),
               strided_part(results[0], pad.low, step, type.shape));
}

std::vector<Type> concatenate_type(const Op& op, Types operands) {
  const std::int64_t axis = op.as<Concatenate>().axis;
  expect_at_least(op, operands, 1);
  expect_one_dtype(op, operands);
  expect_axis(axis, operands[0]);
  Type result = operands[0];
  for (const Type& operand : operands.subspan(1)) {
    if (operand.rank() != result.rank() || drop(operand.shape, axis) != drop(result.shape, axis)) {
      fail("cannot join {} and {} along axis {}: the other axes must match", operands[0], operand,
           axis);
    }
    result.shape[axis] = checked_extent(1, result.shape[axis], operand.shape[axis]);
  }
  return {result};
}

void evaluate_concatenate(const Op& op, Views operands, Views results) {
  const std::int64_t axis = op.as<Concatenate>().axis;
  Strided target = dense(results[0]);
  std::int64_t start = 0;
  for (const View& operand : operands) {
    if (operand.type.size() == 0) continue;
    target.first = element_at(results[0], start * target.strides[axis]);
    copy_strided(operand.type.dtype, operand.type.shape, dense(operand), target);
    start += operand.type.shape[axis];
  }
}

constexpr Primitive::Definition movement(decltype(Primitive::Definition::type) type,
                                         decltype(Primitive::Definition::evaluate) evaluate) {
  return {.family = Family::kShape, .type = type, .evaluate = evaluate};
}

}  // namespace

const PrimitiveWith<Constant> kConstant("constant", movement(constant_type, evaluate_constant));
const PrimitiveWith<Convert> kUnwritten("unwritten", movement(unwritten_type, evaluate_unwritten));
const PrimitiveWith<Iota> kIota("iota", movement(iota_type, evaluate_iota));
const PrimitiveWith<Reshape> kReshape("reshape", movement(reshape_type, evaluate_reshape));
const PrimitiveWith<Reshape> kBroadcast("broadcast", movement(broadcast_type, evaluate_broadcast));
const PrimitiveWith<Transpose> kTranspose("transpose",
                                          movement(transpose_type, evaluate_transpose));
const PrimitiveWith<Slice> kSlice("slice", movement(slice_type, evaluate_slice));
const PrimitiveWith<Pad> kPad("pad", movement(pad_type, evaluate_pad));
const PrimitiveWith<Concatenate> kConcatenate("concatenate",
                                              movement(concatenate_type, evaluate_concatenate));

}  // namespace weft::ir
