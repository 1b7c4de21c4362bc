// The functions that read and write at positions known only at run time.
#include <limits>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

enum class Mode : std::uint8_t { kFill, kClip, kWrap };

Array default_fill(DType dtype) {
  if (is_inexact(dtype)) return scalar_of(std::numeric_limits<double>::quiet_NaN(), dtype);
  return literal(ir::identity_of(is_signed_integer(dtype) ? ir::kMax : ir::kMin, dtype));
}

/// Indices into one axis, with what to do about those that are out of range.
class Lookup {
 public:
  Lookup(const Array& x, int axis, const Array& indices, std::string_view mode)
      : extent_(x.shape()[axis]),
        mode_(static_cast<Mode>(choose("mode", mode, {"fill", "clip", "wrap"}))),
        positions_(mode_ == Mode::kFill ? wrap_negative(indices, extent_)
                                        : as_indices(indices, extent_)) {
    if (extent_ == 0 && indices.size() > 0) {
      fail("cannot gather from the empty axis {} of {}", axis, format_as(x.type()));
    }
    if (mode_ == Mode::kWrap) positions_ %= extent_;
  }

  /// What a gather that clamps should read.
  const Array& positions() const { return positions_; }

  /// Marks what was read from outside. The indices' axes come before `trailing` more.
  Array fill(const Array& gathered, int trailing, const std::optional<Array>& fill_value) const {
    if (mode_ != Mode::kFill) return gathered;
    const Array inside = positions_ >= 0 && positions_ < extent_;
    const auto [values, marker] = fill_value ? promote_for_update(gathered, *fill_value)
                                             : std::pair(gathered, default_fill(gathered.dtype()));
    check_broadcasts_to(marker.type(), gathered.shape());
    return strict::select(inside.reshape(ir::join(inside.shape(), Dims::filled(trailing, 1))),
                          values, marker);
  }

 private:
  std::int64_t extent_;
  Mode mode_;
  Array positions_;
};

/// A window of `x`, with the starts of the axes on which it has room to move.
std::pair<ir::Windows, Arrays> place_window(const Array& x, const Shape& sizes,
                                            const Arrays& starts) {
  if (std::ssize(starts) != x.ndim() || sizes.size() != x.ndim()) {
    fail("{} needs a start and a size for each axis, not {} starts and the sizes {}",
         format_as(x.type()), starts.size(), format_as(sizes));
  }
  ir::Windows windows{{}, sizes, true};
  Arrays indices;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const std::int64_t extent = x.shape()[axis];
    if (sizes[axis] < 0 || sizes[axis] > extent) {
      fail("a window of shape {} does not fit in {}", format_as(sizes), format_as(x.type()));
    }
    const ir::Type& start = starts[axis].type(current_site().location);
    if (start.rank() != 0 || !is_integer(start.dtype)) {
      fail("a start must be an integer scalar, not {}", format_as(start));
    }
    if (sizes[axis] == extent) continue;
    windows.axes.push_back(axis);
    indices.push_back(wrap_negative(starts[axis], extent));
  }
  return {windows, indices};
}

}  // namespace

Array take(Operand x, Operand indices, const TakeOptions& options) {
  return public_call("take", x.location(), [&] {
    const Array source = options.axis ? Array(x) : ravel(x);
    const int axis = options.axis ? normalize_axis(options.axis, x.type()) : 0;
    const Lookup lookup(source, axis, indices, options.mode);
    const Shape others = ir::drop(source.shape(), axis), shape = ir::join(indices.shape(), others);
    const ir::Windows slices{axis, with_unit_axes(source.shape(), axis), true};
    const Array gathered =
        ir::contains(shape, 0)
            ? zeros_of({x.dtype(), shape})
            : strict::gather(source, std::array{lookup.positions()}, slices).reshape(shape);
    const int rank = indices.ndim();
    const Array in_place = moveaxis(gathered, Dims::range(0, rank), Dims::range(axis, axis + rank));
    return weak_like(lookup.fill(in_place, others.size() - axis, options.fill_value), x);
  });
}

Array take_along_axis(Operand x, Operand indices, const TakeAlongAxisOptions& options) {
  return public_call("take_along_axis", x.location(), [&] {
    const Array source = options.axis ? Array(x) : ravel(x);
    const int axis = options.axis ? normalize_axis(options.axis, x.type()) : 0;
    if (indices.ndim() != source.ndim() ||
        !ir::broadcast_shapes(with_unit_axes(source.shape(), axis), indices.shape())) {
      fail("the indices {} must have the rank of {}, and match it on the axes other than {}",
           format_as(indices.type()), format_as(source.type()), axis);
    }
    const Lookup lookup(source, axis, indices, options.mode);
    return weak_like(
        lookup.fill(strict::gather_along(source, lookup.positions(), axis), 0, options.fill_value),
        x);
  });
}

Array take_along_axis(Operand x, Operand indices, int axis) {
  return take_along_axis(std::move(x), std::move(indices), TakeAlongAxisOptions{.axis = axis});
}

Array dynamic_slice(Operand x, const std::vector<Array>& starts, const Shape& sizes) {
  return public_call("dynamic_slice", x.location(), [&]() -> Array {
    const auto [windows, indices] = place_window(x, sizes, starts);
    if (ir::contains(sizes, 0)) return weak_like(zeros_of({x.dtype(), sizes}), x);
    return weak_like(strict::gather(x, indices, windows), x);
  });
}

Array dynamic_update_slice(Operand x, Operand update, const std::vector<Array>& starts) {
  return public_call("dynamic_update_slice", x.location(), [&]() -> Array {
    const auto [windows, indices] = place_window(x, update.shape(), starts);
    if (update.size() == 0) return unborrowed(std::move(x));
    const auto [target, values] = promote_for_update(x, update);
    return weak_like(strict::scatter(ir::kScatterSet, target, values, indices, windows), target);
  });
}

Array segment_sum(Operand data, Operand segment_ids, std::int64_t segment_count) {
  return public_call("segment_sum", data.location(), [&] {
    const int rank = segment_ids.ndim();
    if (rank > data.ndim() || ir::subrange(data.shape(), 0, rank) != segment_ids.shape()) {
      fail("the ids {} must match the leading axes of {}", format_as(segment_ids.type()),
           format_as(data.type()));
    }
    const Shape row = ir::subrange(data.shape(), rank, data.ndim()), window = ir::join(1, row);
    const DType dtype = total_dtype(data.dtype(), segment_ids.size());
    const Array ids = as_indices(segment_ids, segment_count);
    const Shape shape = ir::join(segment_count, row);
    Array totals = is_default(data) ? zeros(shape) : zeros(shape, accumulator_dtype(dtype));
    if (totals.size() > 0 && data.size() > 0) {
      const Array rows =
          strict::convert(data, totals.dtype()).reshape(ir::join(ids.shape(), window));
      totals = strict::scatter(ir::kScatterAdd, totals, rows, std::array{ids}, {0, window, false});
    }
    return weak_like(strict::convert(totals, dtype), data);
  });
}

}  // namespace weft
