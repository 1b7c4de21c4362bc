#include "weft/core/ops/numerics.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"

namespace weft::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The first element along `axes`, or 0 if there is none.
Array first_along(const Array& x, const Dims& axes) {
  const Shape others = ir::drop(x.shape(), axes);
  if (x.size() == 0) return zeros_of({x.dtype(), others});
  const ir::Slice corner{Dims::filled(x.ndim(), 0), Dims::filled(x.ndim(), 1),
                         with_unit_axes(x.shape(), axes)};
  return strict::reshape(strict::slice(x, corner), others);
}

/// The bits of a number in the float dtype of `like`. Those of positive numbers keep their order.
Array bits_like(const Array& like, double number) {
  return scalar_of(ir::Scalar::of(number).astype(like.dtype()).bits,
                   like.dtype() == f64 ? i64 : i32);
}

Array bits_of(const Array& x) { return strict::bitcast(x, x.dtype() == f64 ? i64 : i32); }

/// The power of two at or below `magnitude`, as far as that is between `least` and `greatest`.
/// Each row of a reduction waits for this, so it works on the bits, which is quicker.
Array unit_between(const Array& magnitude, double least, double greatest) {
  // It stays well inside the range, because reverse mode multiplies a cotangent by it.
  const double limit = magnitude.dtype() == f64 ? 0x1p640 : 0x1p80;
  const auto bound = [&](double x) {
    return bits_like(magnitude, std::clamp(x, 1 / limit, limit));
  };
  const Array bits = clip(bits_of(magnitude), bound(least), bound(greatest));
  return strict::bitcast(bits & bits_like(magnitude, kInfinity), magnitude.dtype());
}

}  // namespace

Array as_one_operation(const Array& x, std::function<Array(const Array&)> f) {
  Array result = in_one_program(x.size(), [&] { return Arrays{f(as_chosen(x))}; }).front();
  if (!is_default(x)) return result;
  return made_by(std::move(result), {&x, 1},
                 [f = std::move(f)](std::span<const Array> wide) { return Arrays{f(wide[0])}; });
}

Array with_slopes_of(const Array& smooth, const Array& value) {
  const Array is_finite = isfinite(smooth), finite = where(is_finite, smooth, 0);
  // Unlike adding 0, subtracting it keeps a -0.
  return where(is_finite, strict::stop_gradient(value) - (strict::stop_gradient(finite) - finite),
               smooth);
}

Array aligned_with(const Array& x, const Dims& axes, const Array& reduced) {
  return reduced.ndim() == 0 ? reduced : strict::reshape(reduced, with_unit_axes(x.shape(), axes));
}

Array greatest_magnitude(const Array& x, const Dims& axes) {
  return strict::reduce(ir::kReduceMax, abs(strict::stop_gradient(x)), axes);
}

Array total_magnitude(const Array& x, const Dims& axes) {
  return strict::reduce(ir::kReduceSum, abs(strict::stop_gradient(x)), axes);
}

Array unit_for(const Array& magnitude) {
  return as_one_operation(strict::stop_gradient(magnitude),
                          [](const Array& size) { return unit_between(size, 0, kInfinity); });
}

Array inverse_of_unit(const Array& unit) {
  const Array one = bits_like(unit, 1);
  return strict::bitcast(one - (bits_of(unit) - one), unit.dtype());
}

Array root_of_squares(const Array& squares) {
  const Array is_zero = squares == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, squares)));
}

Array wide_sum_of_squares(const Array& x, const Dims& axes) {
  const auto total = [&] {
    return Arrays{strict::reduce(ir::kReduceSum, square(strict::convert(x, f64)), axes)};
  };
  return in_one_program(x.size(), total).front();
}

Array wide_sum_of_squared_deviations(const Array& x, const Dims& axes) {
  // Measured from an element, the squares are at most `count` times too great. f64 has the digits
  // to take the excess off afterwards.
  const auto count = static_cast<double>(ir::product(ir::pick(x.shape(), axes)));
  const Array wide = strict::convert(x, f64);
  const Array first = strict::convert(first_along(strict::stop_gradient(x), axes), f64);
  const Array offsets = wide - aligned_with(x, axes, first);
  const Array total = strict::reduce(ir::kReduceSum, offsets, axes);
  return strict::reduce(ir::kReduceSum, square(offsets), axes) -
         square(total) / std::max(count, 1.0);
}

Deviations deviations_of(const Array& x, const Dims& axes, double least, double greatest) {
  const auto count = static_cast<double>(ir::product(ir::pick(x.shape(), axes)));
  const auto aligned = [&](const Array& reduced) { return aligned_with(x, axes, reduced); };
  const Array fixed = strict::stop_gradient(x), first = first_along(fixed, axes);
  const Array distance =
      strict::reduce(ir::kReduceSum, abs(fixed - aligned(first)) * (1 / count), axes);
  // Elements that cluster are measured from one of them. That removes the digits which they share
  // exactly, before the mean is rounded.
  const Array origin = where(4 * distance < abs(first), first, 0);
  const Array unit = unit_between(distance, least, greatest);
  const Array scaled = (x - aligned(origin)) * aligned(inverse_of_unit(unit));
  return {scaled - aligned(strict::reduce(ir::kReduceSum, scaled, axes) / count), unit};
}

Array sum_of_exps_less_one(const Array& shifted, const Array& is_greatest, const Dims& axes) {
  // The terms that are 1 are counted apart, since they would swallow the small ones.
  const Array ones = strict::convert(is_greatest, shifted.dtype());
  return strict::reduce(ir::kReduceSum, exp(shifted) - ones, axes) +
         (strict::reduce(ir::kReduceSum, ones, axes) - 1);
}

}  // namespace weft::detail
