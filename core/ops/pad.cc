// Padding. Every mode but "constant" is a concatenation of slices.
#include <algorithm>

#include "weft/core/ops/internal.h"
#include "weft/ir/lists.h"

namespace weft {

using namespace detail;

namespace {

enum class Mode : std::uint8_t { kConstant, kEdge, kReflect, kSymmetric, kWrap };

/// A period walks forwards, and then backwards. A reflection does not repeat the two ends.
std::int64_t period_of(Mode mode, std::int64_t extent) {
  return mode == Mode::kWrap ? extent : 2 * (mode == Mode::kReflect ? extent - 1 : extent);
}

/// The longest slice, of at most `limit` elements, that the endless extension of an axis has from
/// `position` on.
Array extension_at(const Array& x, int axis, Mode mode, std::int64_t position, std::int64_t limit) {
  const std::int64_t extent = x.shape()[axis];
  if (mode == Mode::kEdge || extent == 1) {
    Shape shape = x.shape();
    shape[axis] = limit;
    return strict::broadcast(strict::slice_axis(x, axis, position < 0 ? 0 : extent - 1, 1), shape);
  }
  const std::int64_t period = period_of(mode, extent), ends = mode == Mode::kReflect ? 1 : 0;
  const std::int64_t phase = (position % period + period) % period;
  if (phase < extent) return strict::slice_axis(x, axis, phase, std::min(limit, extent - phase));
  return strict::slice_axis(x, axis, period - phase - 1 + ends, std::min(limit, period - phase),
                            -1);
}

/// The slices that make up the extension from `position` to `end`.
Arrays cover(const Array& x, int axis, Mode mode, std::int64_t position, std::int64_t end) {
  Arrays parts;
  for (; position < end; position += parts.back().shape()[axis]) {
    parts.push_back(extension_at(x, axis, mode, position, end - position));
  }
  return parts;
}

/// The same as one array, made with a number of operations that does not grow with its length.
Array repeat_periods(const Array& x, int axis, Mode mode, std::int64_t position, std::int64_t end) {
  const std::int64_t period = period_of(mode, x.shape()[axis]);
  const std::int64_t copies = ir::ceil_div(end - position, period);
  const Array once = strict::concatenate(cover(x, axis, mode, position, position + period), axis);
  const Array repeated =
      strict::broadcast(strict::reshape(once, ir::inserted(once.shape(), axis, 1)),
                        ir::inserted(once.shape(), axis, copies));
  Shape shape = x.shape();
  shape[axis] = copies * period;
  return strict::slice_axis(strict::reshape(repeated, shape), axis, 0, end - position);
}

Array extend(const Array& x, int axis, Mode mode, std::int64_t low, std::int64_t high) {
  const std::int64_t extent = x.shape()[axis];
  if (extent == 0 && low + high > 0) {
    fail("axis {} of {} has no elements to repeat; pad it with a constant", axis,
         format_as(x.type()));
  }
  constexpr std::int64_t kMaxCopies = 4;
  if (mode != Mode::kEdge && extent > 1 && low + high > kMaxCopies * extent) {
    return repeat_periods(x, axis, mode, -low, extent + high);
  }
  return strict::concatenate(
      joined(cover(x, axis, mode, -low, 0), Arrays{x}, cover(x, axis, mode, extent, extent + high)),
      axis);
}

}  // namespace

Array pad(Operand x, const PadWidths& widths, const PadOptions& options) {
  const CallSite site("pad", x.location());
  const auto mode = static_cast<Mode>(
      choose("mode", options.mode, {"constant", "edge", "reflect", "symmetric", "wrap"}));
  const auto [low, high] = detail::widths_for_axes(widths, x.ndim());
  Shape shape = x.shape();
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (low[axis] < 0 || high[axis] < 0) {
      fail("cannot pad by {} and {}; slice to remove elements", low[axis], high[axis]);
    }
    check_shape(low[axis]);
    check_shape(high[axis]);
    shape[axis] += low[axis] + high[axis];
  }
  check_shape(shape);
  if (mode == Mode::kConstant) {
    check_broadcasts_to(options.constant_values.type(x.location()), {});
    const auto [inner, value] = promote_for_update(x, options.constant_values);
    return weak_like(strict::pad(inner, value, {low, high, Dims::filled(x.ndim(), 0)}), inner);
  }
  Array result = x;
  for (int axis = 0; axis < x.ndim(); ++axis)
    result = extend(result, axis, mode, low[axis], high[axis]);
  return weak_like(result, x);
}

PadWidths::PadWidths(detail::AnyInteger low, detail::AnyInteger high)
    : pairs_(1, Pair(low, high)) {}
PadWidths::PadWidths(std::initializer_list<Pair> pairs) : pairs_(pairs) {}

}  // namespace weft
