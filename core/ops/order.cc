#include <bit>

#include "weft/core/ops/internal.h"
#include "weft/ir/selection.h"

namespace weft {

using namespace detail;

namespace {

/// Complex numbers go by their real parts and then by their imaginary ones, and NaN comes last.
Array order_of_rows(const Array& x, bool descending) {
  if (!is_complex(x.dtype())) {
    return bind_one(ir::kArgsort({descending}), {strict::stop_gradient(x)});
  }
  const int last = x.ndim() - 1;
  const Array minor = imag(x), major = where(isnan(minor), minor, real(x));
  const Array by_minor = order_of_rows(minor, descending);
  return strict::gather_along(
      by_minor, order_of_rows(strict::gather_along(major, by_minor, last), descending), last);
}

/// Applies `f`, which works along the last axis, along the axis of the options.
template <class F>
Array along_axis(const Array& x, const Axis& option, const F& f) {
  if (!option) return f(ravel(x));
  const int axis = normalize_axis(option, x.type()), last = x.ndim() - 1;
  return strict::move_axis(f(strict::move_axis(x, axis, last)), last, axis);
}

/// `a < b` in the order of a sort.
Array sorts_before(const Array& a, const Array& b) {
  return is_float(a.dtype()) ? a < b || (isnan(b) && !isnan(a)) : a < b;
}

/// The elements of a vector at indices that need no wrapping.
Array elements_at(const Array& vector, const Array& indices) {
  return take(vector, indices, {.axis = 0, .mode = "clip"});
}

/// Elements that are equal as a default f32 may have another order in f64.
Array sorted_again_in_f64(const Array& result, const Array& x,
                          const std::function<Array(const Array&)>& operation) {
  if (!is_default(x)) return result;
  return made_by(result, {&x, 1},
                 [operation](std::span<const Array> wide) { return Arrays{operation(wide[0])}; });
}

struct Point {
  Array x, y;
};

/// The line through two points, at `x`. It is measured from the nearer one, so that it is exact at
/// both, and in halves, whose differences cannot overflow. Values that play no part are replaced
/// before they are used, or else they would put NaN into the derivative.
Array on_line(const Point& left, const Point& right, const Array& x) {
  const Array is_step = left.x == right.x;
  const Array is_left_nearer = !is_step && x - left.x < right.x - x;
  const Array near_y = where(is_left_nearer, left.y, right.y);
  const Array offset = x - where(is_left_nearer, left.x, right.x);

  const Array has_slope = !is_step && isfinite(left.y) && isfinite(right.y);
  const Array half_run = where(has_slope, right.x * 0.5 - left.x * 0.5, 1);
  const Array half_rise = where(has_slope, right.y, 0) * 0.5 - where(has_slope, left.y, 0) * 0.5;
  // An infinite value holds all the way to the other point.
  const Array far_y = where(is_left_nearer, right.y, left.y);
  const Array infinity = where(is_step || offset == 0 || isfinite(far_y), 0, far_y);
  return near_y + offset / half_run * half_rise + strict::stop_gradient(infinity);
}

}  // namespace

Array sort(Operand x) { return sort(std::move(x), {}); }
Array argsort(Operand x) { return argsort(std::move(x), {}); }

Array sort(Operand x, const SortOptions& options) {
  return public_call("sort", x.location(), [&]() -> Array {
    const auto sort_rows = [&](const Array& rows) {
      return strict::gather_along(rows, order_of_rows(rows, options.descending), rows.ndim() - 1);
    };
    const Array sorted = weak_like(along_axis(x, options.axis, sort_rows), x);
    return sorted_again_in_f64(sorted, x,
                               [options](const Array& wide) { return sort(wide, options); });
  });
}

Array argsort(Operand x, const SortOptions& options) {
  return public_call("argsort", x.location(), [&]() -> Array {
    return along_axis(x, options.axis,
                      [&](const Array& rows) { return order_of_rows(rows, options.descending); });
  });
}

std::pair<Array, Array> top_k(Operand x, std::int64_t k) {
  return public_call("top_k", x.location(), [&]() -> std::pair<Array, Array> {
    const int last = normalize_axis(-1, x.type());
    if (k < 0 || k > x.shape()[last]) {
      fail("cannot take {} elements from the last axis of {}", k, format_as(x.type()));
    }
    const Array indices =
        bind_one(ir::kArgselect({.descending = true, .count = k}), {strict::stop_gradient(x)});
    const Array values = weak_like(strict::gather_along(x, indices, last), x);
    return {sorted_again_in_f64(values, x, [k](const Array& wide) { return top_k(wide, k).first; }),
            indices};
  });
}

Array searchsorted(Operand sorted, Operand values, const SearchOptions& options) {
  return public_call("searchsorted", sorted.location(), [&] {
    const bool from_right = choose("side", options.side, {"left", "right"}) == 1;
    if (sorted.ndim() != 1) fail("searches a vector, not {}", format_as(sorted.type()));
    const DType dtype = comparison_dtype(sorted, values);
    const Array table = strict::stop_gradient(promote_to(sorted, dtype));
    const Array keys = strict::stop_gradient(promote_to(values, dtype));

    // A binary search with no branch, which settles one bit of the position at each step.
    const std::int64_t size = sorted.size();
    Array position = zeros_like(keys, index_dtype(2 * size));
    for (auto step = std::bit_floor(static_cast<std::uint64_t>(size)); step > 0; step /= 2) {
      const Array further = position + step;
      const Array passed = elements_at(table, further - 1);
      const Array is_before = from_right ? !sorts_before(keys, passed) : sorts_before(passed, keys);
      position = where(further <= size && is_before, further, position);
    }
    return position;
  });
}

Array interp(Operand x, Operand points, Operand values, const InterpOptions& options) {
  return public_call("interp", x.location(), [&]() -> Array {
    if (points.ndim() != 1 || points.size() == 0 || values.shape() != points.shape()) {
      fail("the points {} and the values {} must be vectors of one length, at least 1",
           format_as(points.type()), format_as(values.type()));
    }
    const Promotion promotion = Promotion(points, values).add(x);
    const DType dtype = float_dtype(promotion.dtype());
    const auto convert = [&](const Array& operand) {
      return in_accumulator(promotion.convert(operand, dtype));
    };
    const Array at = convert(x), xs = convert(points), ys = convert(values);

    const Array upper = clip(searchsorted(xs, at, {.side = "right"}), 1, xs.size() - 1);
    const auto point = [&](const Array& i) {
      return Point{elements_at(xs, i), elements_at(ys, i)};
    };
    const Array is_before = at<xs[0], is_after = at> xs[-1];
    const Point left = point(upper - 1), right = point(upper);
    Array result = on_line(left, right, where(is_before || is_after, right.x, at));
    result = where(is_before, convert(options.left.value_or(ys[0])), result);
    result = where(is_after, convert(options.right.value_or(ys[-1])), result);
    return promotion.mark(strict::convert(result, dtype));
  });
}

}  // namespace weft
