#include "weft/library/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/constant_value.h"
#include "weft/library/requirements.h"

namespace weft {

using namespace detail;

namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Quantiles.

enum class Method : std::uint8_t { kLinear, kLower, kHigher, kMidpoint, kNearest };

/// The array with `axes` merged into one, which comes first.
Array with_axes_in_front(const Array& x, const Dims& axes) {
  const Dims others = ir::drop(Dims::range(0, x.ndim()), axes);
  const Shape shape = ir::join(ir::product(ir::pick(x.shape(), axes)), ir::pick(x.shape(), others));
  return transpose(x, ir::join(axes, others)).reshape(shape);
}

/// The place among the sorted elements, from that of the linear method.
Array place_for(Method method, const Array& place) {
  if (method == Method::kLower) return floor(place);
  if (method == Method::kHigher) return ceil(place);
  if (method == Method::kMidpoint) return (floor(place) + ceil(place)) * 0.5;
  return method == Method::kNearest ? round(place) : place;
}

/// Slices at places that are known let the compiler select those elements, and sort no others.
Array sorted_elements(const Array& sorted, const Array& places) {
  if (is_tracer(places) || places.ndim() > 0) {
    return take(sorted, places.astype(i64), {.axis = 0, .mode = "clip"});
  }
  return sorted[places.item<std::int64_t>()];
}

/// It is measured from the nearer end, so that it is exact at both.
Array between(const Array& low, const Array& high, const Array& share) {
  const Array is_near = isfinite(high - low), rise = where(is_near, high - low, 0);
  const Array inside = where(share < 0.5, low + share * rise, high - (1 - share) * rise);
  return where(is_near, inside, where(share == 0, low, (1 - share) * low + share * high));
}

/// The quantiles along the first axis, which is not empty.
Array quantiles_of_columns(const Array& x, const Array& q, Method method) {
  const std::int64_t last = x.shape()[0] - 1;
  const Arrays places = (is_tracer(q) ? Level::top() : Level()).run([&] {
    const Array place = place_for(method, with_weakness(q.astype(f64), false) * last);
    return Arrays{floor(place), minimum(floor(place) + 1, last), place - floor(place)};
  });
  const Array sorted = sort(x, {.axis = 0});
  const Array share = places[2].reshape(ir::join(q.shape(), Dims::filled(x.ndim() - 1, 1)));
  const Array result =
      between(sorted_elements(sorted, places[0]), sorted_elements(sorted, places[1]),
              is_default(x) ? to_default(share) : as_chosen(share.astype(x.dtype())));
  return where(any(isnan(x), {.axis = 0}), kNan, result);
}

Array quantiles(const char* name, const Operand& x, const Array& q,
                const QuantileOptions& options) {
  return public_call(name, x.location(), [&] {
    const auto method = static_cast<Method>(
        choose("method", options.method, {"linear", "lower", "higher", "midpoint", "nearest"}));
    require(q, [](const Array& p) { return p >= 0 && p <= 1; }, "q must be between 0 and 1");
    const Dims axes = selected_axes(options.axis, x.type());
    const Array columns = with_axes_in_front(in_accumulator(as_float(x)), axes);
    const Shape shape = ir::join(
        q.shape(), options.keepdims ? with_unit_axes(x.shape(), axes) : ir::drop(x.shape(), axes));
    const DType dtype = float_dtype(x.dtype());
    if (x.size() == 0) return weak_like(full(shape, kNan, dtype), x);
    const Array result = quantiles_of_columns(columns, q, method).reshape(shape);
    return weak_like(strict::convert(result, dtype), x);
  });
}

// Covariances.

/// A matrix with a row for each variable.
Array variables_of(const Array& x, bool rowvar) {
  if (x.ndim() > 2) fail("needs a vector or a matrix, not {}", x.type());
  if (x.ndim() < 2) return x.reshape({1, x.size()});
  return rowvar ? x : x.T();
}

Array checked_weights(const std::optional<Array>& weights, const Array& variables) {
  if (!weights) return 1;
  if (weights->shape() != Shape{variables.shape()[1]}) {
    fail("{} observations need as many weights, not {}", variables.shape()[1], weights->type());
  }
  require(*weights, [](const Array& w) { return !(w < 0); }, "the weights cannot be negative");
  return strict::convert(*weights, real_dtype(variables.dtype()));
}

Array covariance(const Array& variables, const CovarianceOptions& options) {
  // Measuring from the first observation removes the digits that all share, before any rounding.
  const Array given = in_accumulator(as_float(variables));
  const Array x =
      given - strict::stop_gradient(given.size() == 0 ? given : given[{slice(), slice(1)}]);
  const Array importance = checked_weights(options.aweights, x);
  const Array weights =
      broadcast_to(checked_weights(options.fweights, x) * importance, x.shape()[1]);
  const Array total = sum(weights);
  const std::int64_t ddof = options.ddof.value_or(options.bias ? 0 : 1);
  const Array freedom = maximum(total - ddof * (sum(weights * importance) / total), 0);
  const Array deviations = x - sum(x * weights, {.axis = 1, .keepdims = true}) / total;
  const Array result = matmul(deviations * weights, conj(deviations).T()) / freedom;
  return weak_like(strict::convert(squeeze(result), float_dtype(variables.dtype())), variables);
}

// Counts.

/// Elements whose bin is out of range are dropped.
Array totals_by_bin(const Array& bins, const std::optional<Array>& weights, std::int64_t count) {
  if (weights && weights->shape() != bins.shape()) {
    fail("the weights {} must have the shape {} of the elements", weights->type(), bins.shape());
  }
  return segment_sum(weights ? *weights : ones(bins.shape(), bool_), bins, count);
}

std::int64_t bins_needed(const Array& x) {
  const std::optional<Array> known = constant_value(x);
  if (!known) fail("the elements are traced, so give the number of bins as {{.length = n}}");
  const std::vector<std::int64_t> elements = known->to_vector<std::int64_t>();
  const std::int64_t greatest = elements.empty() ? -1 : std::ranges::max(elements);
  if (greatest == std::numeric_limits<std::int64_t>::max()) fail("the bins would be too many");
  return greatest + 1;
}

/// The two ends in f64.
Array range_of(const Array& x, const HistogramRange& range) {
  const auto in_f64 = [](const Array& end) { return as_chosen(end).astype(f64).reshape({}); };
  if (range.ends) return stack({in_f64(range.ends->first), in_f64(range.ends->second)});
  return x.size() == 0 ? array({0.0, 1.0}) : stack({in_f64(min(x)), in_f64(max(x))});
}

Array equal_bins(const Array& x, const HistogramOptions& options) {
  if (!is_integer(options.bins.dtype())) {
    fail("the bins are a count or a vector of edges, not {}", options.bins.type());
  }
  const auto count = options.bins.item<std::int64_t>();
  if (count < 1) fail("there cannot be {} bins", count);
  const Array ends = range_of(x, options.range);
  require(
      ends, [](const Array& both) { return isfinite(both) && both[0] <= both[1]; },
      "the range of the bins must be finite and ascending");
  const Array margin = where(ends[0] == ends[1], 0.5, 0.0);
  const Array low = ends[0] - margin, high = ends[1] + margin;
  const Array numbers = arange(0, count + 1, f64);
  // In halves, the distance between the ends cannot overflow.
  const Array inner = 2 * (numbers * ((high / 2 - low / 2) / count) + low / 2);
  return where(numbers == count, high, inner);
}

Array edges_for(const Array& x, const HistogramOptions& options) {
  const Array& bins = options.bins;
  if (bins.ndim() == 0) return equal_bins(x, options).astype(is_float(x.dtype()) ? x.dtype() : f64);
  if (bins.ndim() != 1 || bins.size() == 0) fail("the edges must be a vector, not {}", bins.type());
  require(
      bins, [](const Array& edges) { return edges[slice(-1)] <= edges[slice(1, none)]; },
      "the edges of the bins must be ascending");
  return bins;
}

}  // namespace

Array median(Operand x) { return median(std::move(x), {}); }

Array median(Operand x, const ReduceOptions& options) {
  return quantiles("median", x, 0.5, {.axis = options.axis, .keepdims = options.keepdims});
}

Array quantile(Operand x, Operand q, const QuantileOptions& options) {
  return quantiles("quantile", x, q, options);
}

Array cov(Operand x, const CovarianceOptions& options) {
  return public_call("cov", x.location(),
                     [&] { return covariance(variables_of(x, options.rowvar), options); });
}

Array detail::covariance_of_both(Operand x, const Array& y, const CovarianceOptions& options) {
  return public_call("cov", x.location(), [&] {
    const Array first = variables_of(x, options.rowvar), second = variables_of(y, options.rowvar);
    if (first.shape()[1] != second.shape()[1]) {
      fail("{} and {} differ in their number of observations", x.type(), y.type());
    }
    return covariance(concatenate({first, second}), options);
  });
}

Array bincount(Operand x, const BincountOptions& options) {
  return public_call("bincount", x.location(), [&] {
    const Array bins = x.dtype() == bool_ || x.size() == 0 ? x.astype(i32) : Array(x);
    if (bins.ndim() != 1 || !is_integer(bins.dtype())) {
      fail("counts a vector of integers, not {}", x.type());
    }
    const std::int64_t least = options.minlength.value;
    if (std::min(least, options.length.value_or(0)) < 0) fail("a length cannot be negative");
    require(bins, [](const Array& n) { return n >= 0; }, "the elements cannot be negative");
    return totals_by_bin(bins, options.weights,
                         options.length ? *options.length : std::max(least, bins_needed(bins)));
  });
}

std::pair<Array, Array> histogram(Operand x, const HistogramOptions& options) {
  return public_call("histogram", x.location(), [&]() -> std::pair<Array, Array> {
    const Array edges = edges_for(x, options);
    const std::int64_t count = edges.size() - 1;
    const Array bins = searchsorted(edges, x, {.side = "right"}) - 1;
    const Array totals =
        totals_by_bin(where(x == edges[-1], count - 1, bins), options.weights, count);
    const Array shown = options.bins.ndim() > 0 || edges.dtype() == float_dtype(x.dtype())
                            ? unborrowed(edges)
                            : to_default(edges);
    if (!options.density) return {totals, shown};
    const Array widths = diff(as_float(shown));
    return {totals / widths / sum(totals), shown};
  });
}

}  // namespace weft
