#include "weft/core/ops/numerics.h"

#include <limits>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/trace.h"

namespace weft::detail {
namespace {

/// The first element along `axes`, or 0 if there is none.
Array first_along(const Array& x, const Dims& axes) {
  const Shape others = ir::drop(x.shape(), axes);
  if (x.size() == 0) return zeros_of({x.dtype(), others});
  const ir::Slice corner{Dims::filled(x.ndim(), 0), Dims::filled(x.ndim(), 1),
                         with_unit_axes(x.shape(), axes)};
  return strict::reshape(strict::slice(x, corner), others);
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

Array unit_for(const Array& magnitude) {
  return as_one_operation(strict::stop_gradient(magnitude), [](const Array& size) {
    // It stays well inside the range, because reverse mode multiplies a cotangent by it.
    const bool is_wide = size.dtype() == f64;
    const double limit = is_wide ? 0x1p640 : 0x1p80;
    const Array word = strict::bitcast(clip(size, 1 / limit, limit), is_wide ? u64 : u32);
    const auto infinity = ir::Scalar::of(std::numeric_limits<double>::infinity());
    const std::uint64_t exponent_field = infinity.astype(size.dtype()).bits;
    return strict::bitcast(word & exponent_field, size.dtype());
  });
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
  const Array unit = unit_for(clip(distance, least, greatest));
  const Array scaled = (x - aligned(origin)) * aligned(1 / unit);
  return {scaled - aligned(strict::reduce(ir::kReduceSum, scaled, axes) / count), unit};
}

Array sum_of_exps_less_one(const Array& x, const Dims& axes) {
  // The terms that are 1 are counted apart, since they would swallow the small ones.
  const Array ones = strict::convert(x == 0, x.dtype());
  return strict::reduce(ir::kReduceSum, exp(x) - ones, axes) +
         (strict::reduce(ir::kReduceSum, ones, axes) - 1);
}

}  // namespace weft::detail
