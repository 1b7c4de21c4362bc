// The primitives as functions, and constants made of them.
#include <algorithm>
#include <utility>

#include "weft/core/ops/internal.h"

namespace weft::detail {

Array zeros_of(const ir::Type& type) {
  return strict::broadcast(scalar_of(0, type.dtype), type.shape);
}

Array ones_of(const ir::Type& type) {
  return strict::broadcast(scalar_of(1, type.dtype), type.shape);
}

Array positions_along(int axis, int rank, std::int64_t extent, DType dtype) {
  Shape shape = Dims::filled(rank, 1);
  shape[axis] = extent;
  return strict::iota(dtype, shape, axis);
}

Array diagonal_numbers(std::int64_t rows, std::int64_t columns) {
  const DType dtype = index_dtype(std::max(rows, columns));
  return strict::iota(dtype, columns, 0) - positions_along(0, 2, rows, dtype);
}

namespace strict {
namespace {

Array unchanged(const Array& x) { return with_weakness(x, false); }

bool all_equal(const Dims& dims, std::int64_t value) {
  return std::all_of(dims.begin(), dims.end(), [&](std::int64_t item) { return item == value; });
}

ir::Slice whole(const Array& x) {
  return {Dims::filled(x.ndim(), 0), Dims::filled(x.ndim(), 1), x.shape()};
}

/// Each index keeps its dtype, as none holds both a u64 and a negative number.
Arrays with_indices(Arrays operands, std::span<const Array> indices) {
  operands.insert(operands.end(), indices.begin(), indices.end());
  return operands;
}

}  // namespace

Array convert(const Array& x, DType dtype) {
  if (x.dtype() == dtype) return unchanged(x);
  check_keeps_imaginary_parts(x.type(), dtype);
  if (const ir::Scalar* value = literal_value(x)) return literal(value->astype(dtype));
  return bind_one(ir::kConvert({dtype}), {x});
}

Array bitcast(const Array& x, DType dtype) {
  return x.dtype() == dtype ? unchanged(x) : bind_one(ir::kBitcast({dtype}), {x});
}

Array select(const Array& predicate, const Array& on_true, const Array& on_false) {
  return bind_one(ir::kSelect, {predicate, on_true, on_false});
}

Array stop_gradient(const Array& x) {
  return is_inexact(x.dtype()) && is_tracer(x) ? bind_one(ir::kStopGradient, {x}) : unchanged(x);
}

Array iota(DType dtype, const Shape& shape, int axis) {
  return bind_one(ir::kIota({dtype, shape, axis}), std::span<const Array>());
}

Array reshape(const Array& x, const Shape& shape) {
  return x.shape() == shape ? unchanged(x) : bind_one(ir::kReshape({shape}), {x});
}

Array broadcast(const Array& x, const Shape& shape) {
  return x.shape() == shape ? unchanged(x) : bind_one(ir::kBroadcast({shape}), {x});
}

Array transpose(const Array& x, const Dims& permutation) {
  if (std::is_sorted(permutation.begin(), permutation.end())) return unchanged(x);
  return bind_one(ir::kTranspose({permutation}), {x});
}

Array move_axis(const Array& x, int source, int destination) {
  const Dims others = ir::drop(Dims::range(0, x.ndim()), source);
  return strict::transpose(x, ir::inserted(others, destination, source));
}

Array slice(const Array& x, ir::Slice slice) {
  if (ir::contains(slice.shape, 0)) return zeros_of({x.dtype(), slice.shape});
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (slice.shape[axis] == 1) slice.step[axis] = 1;
  }
  if (slice.shape == x.shape() && all_equal(slice.step, 1)) return unchanged(x);
  return bind_one(ir::kSlice(std::move(slice)), {x});
}

Array slice_axis(const Array& x, int axis, std::int64_t start, std::int64_t count,
                 std::int64_t step) {
  ir::Slice part = whole(x);
  part.start[axis] = start;
  part.step[axis] = step;
  part.shape[axis] = count;
  return strict::slice(x, std::move(part));
}

Array reverse(const Array& x, const Dims& axes) {
  ir::Slice backwards = whole(x);
  for (const std::int64_t axis : axes) {
    backwards.start[axis] = x.shape()[axis] - 1;
    backwards.step[axis] = -1;
  }
  return strict::slice(x, std::move(backwards));
}

Array pad(const Array& x, const Array& value, ir::Pad pad) {
  if (all_equal(pad.low, 0) && all_equal(pad.high, 0) && all_equal(pad.interior, 0)) {
    return unchanged(x);
  }
  return bind_one(ir::kPad(std::move(pad)), {x, value});
}

Array concatenate(std::span<const Array> arrays, int axis) {
  Arrays parts;
  for (const Array& array : arrays) {
    if (array.shape()[axis] != 0) parts.push_back(array);
  }
  if (parts.size() < 2) return unchanged(parts.empty() ? arrays.front() : parts.front());
  return bind_one(ir::kConcatenate({axis}), parts);
}

Array reduce(const ir::PrimitiveWith<ir::Reduce>& reduction, const Array& x, const Dims& axes) {
  return axes.empty() ? unchanged(x) : bind_one(reduction({axes}), {x});
}

Array gather(const Array& x, std::span<const Array> indices, ir::Windows windows) {
  if (indices.empty()) return unchanged(x);
  return bind_one(ir::kGather(std::move(windows)), with_indices({x}, indices));
}

Array scatter(const ir::PrimitiveWith<ir::Windows>& update, const Array& x, const Array& values,
              std::span<const Array> indices, ir::Windows windows) {
  if (indices.empty()) {
    return update->combiner ? bind_one(*update->combiner, {x, values}) : unchanged(values);
  }
  return bind_one(update(std::move(windows)), with_indices({x, values}, indices));
}

Array gather_along(const Array& x, const Array& indices, int axis) {
  const int rank = x.ndim();
  const Shape shape = broadcast_shape({x.dtype(), with_unit_axes(x.shape(), axis)}, indices.type());
  if (ir::contains(shape, 0)) return zeros_of({x.dtype(), shape});
  Arrays coordinates;
  for (int other = 0; other < rank; ++other) {
    const std::int64_t extent = x.shape()[other];
    coordinates.push_back(
        other == axis ? indices : positions_along(other, rank, extent, index_dtype(extent)));
  }
  const ir::Windows elements{Dims::range(0, rank), Dims::filled(rank, 1), true};
  return strict::reshape(gather(x, coordinates, elements), shape);
}

Array dot(const Array& lhs, const Array& rhs, ir::Dot labels) {
  return bind_one(ir::kDot(std::move(labels)), {lhs, rhs});
}

}  // namespace strict
}  // namespace weft::detail
