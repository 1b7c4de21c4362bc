// The steps by which composite operations keep their digits and stay in range. They take f32 or
// f64. Internal.
#pragma once

#include <functional>

#include "weft/core/array.h"

namespace weft::detail {

/// `f(x)` as one operation: one program for a large eager array, and one step in the recipe of a
/// default f32, so that the choices inside are made again in f64. `f` must own what it captures.
Array as_one_operation(const Array& x, std::function<Array(const Array&)> f);

/// `value` with the derivatives of `smooth`, a formula for the same function that rounds worse.
/// Where that is not finite, it gives the value too.
Array with_slopes_of(const Array& smooth, const Array& value);

/// A reduction of `x` over `axes`, in a shape that broadcasts against `x`.
Array aligned_with(const Array& x, const Dims& axes, const Array& reduced);

/// The greatest magnitude over `axes`, as a constant.
Array greatest_magnitude(const Array& x, const Dims& axes);
/// The sum of the magnitudes over `axes`, as a constant. It costs less than the greatest.
Array total_magnitude(const Array& x, const Dims& axes);

/// A constant power of two. Dividing numbers of this magnitude by it is exact, and brings their
/// squares into range.
Array unit_for(const Array& magnitude);
/// 1 / `unit`, without a division. For use inside `as_one_operation`.
Array inverse_of_unit(const Array& unit);

/// The square root of a sum of squares. At 0 it has no slope, and gets the subgradient 0.
Array root_of_squares(const Array& squares);
/// The sum of the squares of f32 numbers in f64, which has room for them. So it takes no first pass
/// over them to find a unit.
Array wide_sum_of_squares(const Array& x, const Dims& axes);
/// The same for their differences from their mean. It is exactly 0 if all elements are equal.
Array wide_sum_of_squared_deviations(const Array& x, const Dims& axes);

/// The differences from the mean are `values` times `unit`, which lacks the axes.
struct Deviations {
  Array values, unit;
};
/// They are exactly 0 if all elements are equal. The unit suits their magnitude, as far as that is
/// between `least` and `greatest`.
Deviations deviations_of(const Array& x, const Dims& axes, double least, double greatest);

/// sum(exp(shifted)) - 1 over `axes`, which keeps its digits if the greatest elements are 0.
Array sum_of_exps_less_one(const Array& shifted, const Array& is_greatest, const Dims& axes);

}  // namespace weft::detail
