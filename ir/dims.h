// Arithmetic on shapes and lists of axes. Internal.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/ir/shape.h"

namespace weft::ir {

std::int64_t product(const Dims& dims);
bool contains(const Dims& dims, std::int64_t value);
/// The position of the first `value`, or -1.
int position(const Dims& dims, std::int64_t value);

Dims join(const Dims& front, const Dims& back);
/// dims[first], ..., dims[last - 1].
Dims subrange(const Dims& dims, int first, int last);
Dims inserted(const Dims& dims, int at, std::int64_t value);
/// The items at `positions`, in that order.
Dims pick(const Dims& dims, const Dims& positions);
/// The items that are not at `positions`.
Dims drop(const Dims& dims, const Dims& positions);
Dims inverse_permutation(const Dims& permutation);
/// The same axes once the array has a new one in front, as when a row becomes a batch.
Dims behind_new_axis(Dims axes);

/// The distance in elements between neighbours along each axis. Arrays are dense and row-major.
Dims strides_of(const Shape& shape);
/// The distance between neighbours once `interior` elements are between them. Along an axis with no
/// neighbours it is 1, because nothing bounds `interior` there.
Dims padded_steps(const Shape& shape, const Dims& interior);
/// NumPy's broadcast of two shapes, if they have one.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

/// The axis of `to` that starts where this axis of `from` does, once both arrays are flat, or -1.
int axis_after_reshape(const Shape& from, int axis, const Shape& to);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace weft::ir
