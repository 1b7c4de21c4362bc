// Padding. Every mode but "constant" is a concatenation of slices, or a gather.
#include <algorithm>

#include "weft/base/lists.h"
#include "weft/core/execute/eager.h"
#include "weft/core/ops/internal.h"
#include "weft/core/storage.h"
#include "weft/core/trace/trace.h"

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

/// The same as one gather, whose operations do not depend on the widths.
Array gather_extension(const Array& x, int axis, Mode mode, std::int64_t first, std::int64_t end) {
  const std::int64_t extent = x.shape()[axis], period = period_of(mode, extent);
  // A gather clamps, which is all that repeating an edge takes.
  Array positions = strict::iota(index_dtype(end - first + period), {end - first}, 0) + first;
  if (mode != Mode::kEdge) {
    const Array phase = remainder(positions, period);
    positions = where(phase < extent, phase, period - (mode == Mode::kReflect ? 0 : 1) - phase);
  }
  const Array rows =
      strict::gather(x, {&positions, 1}, {axis, with_unit_axes(x.shape(), axis), true});
  return strict::move_axis(strict::reshape(rows, ir::drop(rows.shape(), axis + 1)), 0, axis);
}

Array extend(const Array& x, int axis, Mode mode, std::int64_t low, std::int64_t high) {
  const std::int64_t extent = x.shape()[axis];
  if (extent == 0 && low + high > 0) {
    fail("axis {} of {} has no elements to repeat; pad it with a constant", axis,
         format_as(x.type()));
  }
  // Slices are faster, but grow in number with the widths, and outside a trace compile for each.
  constexpr std::int64_t kMaxCopies = 4;
  const bool would_compile = !is_tracing() && x.size() > kMaxEvaluatedWork &&
                             std::max(low, high) > kMaxStencilReach && !is_known_to_be_on_mesh(x);
  if (extent > 1 && (would_compile || (mode != Mode::kEdge && low + high > kMaxCopies * extent))) {
    return gather_extension(x, axis, mode, -low, extent + high);
  }
  return strict::concatenate(
      joined(cover(x, axis, mode, -low, 0), Arrays{x}, cover(x, axis, mode, extent, extent + high)),
      axis);
}

}  // namespace

Array pad(Operand x, const PadWidths& widths, const PadOptions& options) {
  return public_call("pad", x.location(), [&]() -> Array {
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
  });
}

PadWidths::PadWidths(detail::AnyInteger low, detail::AnyInteger high)
    : pairs_(1, Pair(low, high)) {}
PadWidths::PadWidths(std::initializer_list<Pair> pairs) : pairs_(pairs) {}

}  // namespace weft
