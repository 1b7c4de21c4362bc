#include "weft/transforms/rules/support.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"

namespace weft::detail {

Array or_zeros(const Array& array, const ir::Type& type) {
  return is_absent(array) ? zeros_of(type) : array;
}

Array unwritten(const ir::Type& type) {
  return strict::broadcast(bind_one(ir::kUnwritten({type.dtype}), std::span<const Array>()),
                           type.shape);
}

Array pad_axis(const Array& x, const Array& value, int axis, std::int64_t low, std::int64_t high,
               std::int64_t interior) {
  const Dims nothing = Dims::filled(x.ndim(), 0);
  ir::Pad pad{nothing, nothing, nothing};
  pad.low[axis] = low;
  pad.high[axis] = high;
  pad.interior[axis] = interior;
  return strict::pad(x, value, std::move(pad));
}

Arrays conformed(Arrays given, std::span<const ir::Type> types, const char* what) {
  if (given.size() != types.size()) {
    fail("{} has {} arrays, but there should be {}", what, given.size(), types.size());
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    const ir::Type& type = types[i];
    if (is_absent(given[i])) {
      given[i] = zeros_of(type);
    } else if (given[i].is_weak() && (given[i].ndim() == 0 || given[i].shape() == type.shape)) {
      given[i] = strict::broadcast(promote_to(given[i], type.dtype), type.shape);
    }
    if (given[i].type() != type) fail("{} is {}, but must be {}", what, given[i].type(), type);
    given[i] = with_weakness(as_chosen(std::move(given[i])), false);
  }
  return given;
}

Arrays conformed_derivatives(Arrays given, std::span<const ir::Type> types, const char* what) {
  for (std::size_t i = 0; i < std::min(given.size(), types.size()); ++i) {
    if (!is_inexact(types[i].dtype)) given[i] = Array();
  }
  return conformed(std::move(given), types, what);
}

Arrays primals_of(std::span<const Dual> duals) {
  Arrays primals;
  primals.reserve(duals.size());
  for (const Dual& dual : duals) primals.push_back(dual.primal);
  return primals;
}

Array add_tangents(const Array& a, const Array& b) {
  if (is_absent(a)) return b;
  if (is_absent(b)) return a;
  return bind_one(ir::kAdd, {a, b});
}

std::vector<Dual> jvp_linear(const ir::Op& op, std::span<const Dual> operands) {
  Array result = bind_one(op, primals_of(operands));
  Arrays tangents;
  tangents.reserve(operands.size());
  for (const Dual& x : operands) tangents.push_back(or_zeros(x.tangent, x.primal.type()));
  return {{std::move(result), bind_one(op, tangents)}};
}

std::vector<Dual> jvp_bilinear(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const auto& [y, dy] = operands[1];
  Array result = bind_one(op, {x, y});
  const Array through_x = is_absent(dx) ? Array() : bind_one(op, {dx, y});
  const Array through_y = is_absent(dy) ? Array() : bind_one(op, {x, dy});
  return {{std::move(result), add_tangents(through_x, through_y)}};
}

std::vector<Dual> jvp_zero(const ir::Op& op, std::span<const Dual> operands) {
  std::vector<Dual> results;
  for (Array& result : bind_all(op, primals_of(operands))) {
    results.push_back({std::move(result), {}});
  }
  return results;
}

void fail_not_linear(const ir::Op& op) {
  fail(
      "cannot transpose this use of `{}`, which is not linear: a function given to "
      "linear_transpose must be linear in its arguments, and a custom_jvp rule in its tangents",
      op.name());
}

const Array& fixed_operand(const ir::Op& op, const LinearOperand& operand) {
  if (operand.is_linear()) fail_not_linear(op);
  return operand.value;
}

Array unbroadcast(const Array& cotangent, const Shape& shape) {
  if (cotangent.size() == ir::product(shape)) return strict::reshape(cotangent, shape);
  const int added = cotangent.ndim() - shape.size();
  Dims axes = Dims::range(0, added);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != cotangent.shape()[added + axis]) axes.push_back(added + axis);
  }
  return strict::reshape(strict::reduce(ir::kReduceSum, cotangent, axes), shape);
}

ir::Type row_type(const Batched& x) {
  const ir::Type& type = x.value.type();
  return x.mapped ? ir::Type{type.dtype, ir::subrange(type.shape, 1, type.rank())} : type;
}

Array with_batch_axis(const Batched& x, std::int64_t size) {
  return x.mapped ? x.value : strict::broadcast(x.value, ir::inserted(x.value.shape(), 0, size));
}

Array aligned(const Batched& x, int row_rank) {
  if (!x.mapped) return x.value;
  Shape shape = x.value.shape();
  while (shape.size() <= row_rank) shape = ir::inserted(shape, 1, 1);
  return strict::reshape(x.value, shape);
}

std::vector<Batched> one_mapped(Array result) { return {{std::move(result), true}}; }

std::vector<Batched> batch_unchanged(const ir::Op& op, std::span<const Batched> x,
                                     const BatchAxis& /*axis*/) {
  std::vector<Batched> results;
  for (Array& result : bind_all(op, {&x[0].value, 1})) results.push_back({std::move(result), true});
  return results;
}

}  // namespace weft::detail
