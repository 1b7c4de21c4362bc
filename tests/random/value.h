// Arrays with bounds on their size and on their rounding error.
//
// The bounds are what keeps random tests from being flaky. They give each output its own tolerance,
// and they tell which values are exact, and so may go into a comparison or a floor. Inputs are
// small multiples of a quarter, so even large sums and matrix products are often exact, in any
// order.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/weft.h"

namespace weft::testing {

/// What is known of every element. Integers and bools are always exact, and need no limit.
struct Bounds {
  /// No element is greater in magnitude.
  double limit = 0;
  /// How far two correct implementations may be apart.
  double error = 0;
  /// A power of two that divides every element, or 0 if none is known.
  double grain = 1;

  bool is_exact() const { return error == 0; }
};

struct Value {
  Array array;
  Bounds bounds = {};

  const Shape& shape() const { return array.shape(); }
  int rank() const { return array.ndim(); }
  std::int64_t size() const { return array.size(); }
  DType dtype() const { return array.dtype(); }
  /// Another array that has no elements but this one's, or zeros.
  Value moved_to(Array other) const { return {std::move(other), bounds}; }
};

/// The distance from 1 to the next float.
double spacing(DType dtype);
/// The least power of two that is at least `number`, and at least 1.
double power_of_two_above(double number);

// Bounds.

/// For elements that are taken from either.
Bounds either(const Bounds& a, const Bounds& b);
/// For products, before they are rounded.
Bounds times(const Bounds& a, const Bounds& b);
/// After rounding to `dtype`, with an error of this many units in the last place.
Bounds rounded(const Bounds& bounds, DType dtype, double units = 1);
/// For sums of `count` terms in any order, in which no run of additions is longer than `run`.
Bounds summed(const Bounds& term, std::int64_t count, DType dtype, std::int64_t run = 1024);
/// For products of `count` factors from `near_one`.
Bounds multiplied(const Bounds& factor, std::int64_t count, DType dtype);

// Operations.

Value number(double value, DType dtype);
/// Applies add, sub, mul, max or min.
Value combine(const ir::Primitive& primitive, const Value& a, const Value& b);
/// Multiplies by a power of two.
Value scaled(const Value& x, double factor);
Value clipped(const Value& x, double limit);
/// Maps floats into `centre` plus or minus `radius`, which are multiples of a quarter.
Value squeezed(const Value& x, double centre, double radius);
/// Factors so near 1 that `count` of them have a moderate product. Integers stay as they are.
Value near_one(const Value& x, std::int64_t count);
/// A float must be exact to become an integer.
Value converted(const Value& x, DType dtype);

/// The operand of a function, and an interval that holds it and on which the function is smooth.
struct Argument {
  Value value;
  double centre = 0;
};
/// Applies a smooth elementwise function. Its slopes are measured with the reference evaluator.
Value apply_smooth(const ir::Op& op, const std::vector<Argument>& arguments);

}  // namespace weft::testing
