// Checks of the axes, shapes and options that users pass.
#include <algorithm>
#include <limits>
#include <string>

#include "weft/core/ops/internal.h"

namespace weft::detail {

std::pair<Dims, Dims> widths_for_axes(const PadWidths& widths, int count) {
  const auto& pairs = widths.pairs_;
  if (pairs.size() != 1 && std::cmp_not_equal(pairs.size(), count)) {
    fail("{} pairs of widths cannot pad {} axes; give one pair, or one for each axis", pairs.size(),
         count);
  }
  Dims low, high;
  for (int axis = 0; axis < count; ++axis) {
    const PadWidths::Pair& pair = pairs[pairs.size() == 1 ? 0 : axis];
    low.push_back(pair.low);
    high.push_back(pair.high);
  }
  return {low, high};
}

int normalize_axis(Axis axis, const ir::Type& type, int added) {
  if (!axis) fail("the axis cannot be none; name an axis of {}", format_as(type));
  const int rank = type.rank() + added;
  if (*axis < -rank || *axis >= rank) {
    if (added == 0) fail("{} has no axis {}", format_as(type), *axis);
    fail("a new axis of {} cannot be at {}; the result has {} axes", format_as(type), *axis, rank);
  }
  return static_cast<int>(*axis < 0 ? *axis + rank : *axis);
}

Dims normalize_axes(const Dims& axes, const ir::Type& type, int added) {
  Dims normalized;
  for (const std::int64_t given : axes) {
    const int axis = normalize_axis(given, type, added);
    if (ir::contains(normalized, axis)) {
      fail("the axes {} name axis {} of {} twice", format_as(axes), axis, format_as(type));
    }
    normalized.push_back(axis);
  }
  return normalized;
}

Dims selected_axes(const Axes& axes, const ir::Type& type) {
  const std::optional<Dims>& list = axes.list();
  if (!list) return Dims::range(0, type.rank());
  Dims selected = normalize_axes(*list, type);
  std::sort(selected.begin(), selected.end());
  return selected;
}

void check_shape(const Shape& shape) {
  // The bytes of the widest dtype must be countable, and so must the strides of an empty array.
  std::int64_t bytes = itemsize(f64);
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", format_as(shape));
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes)) {
      fail("the shape {} is too large", format_as(shape));
    }
  }
}

Shape infer_shape(const Shape& shape, const ir::Type& type) {
  const auto reject = [&](std::string_view why) {
    fail("cannot give {} the shape {}: {}", format_as(type), format_as(shape), why);
  };
  if (std::count(shape.begin(), shape.end(), -1) > 1) reject("only one extent may be -1");
  const int unknown = ir::position(shape, -1);
  Shape inferred = shape;
  if (unknown >= 0) inferred[unknown] = 1;
  check_shape(inferred);
  const std::int64_t known = ir::product(inferred);
  if (unknown < 0) {
    if (known != type.size()) reject(std::to_string(type.size()) + " != " + std::to_string(known));
    return inferred;
  }
  if (known == 0) reject("-1 cannot be inferred next to an extent of 0");
  if (type.size() % known != 0) {
    reject(std::to_string(known) + " does not divide " + std::to_string(type.size()));
  }
  inferred[unknown] = type.size() / known;
  return inferred;
}

Shape broadcast_shape(const ir::Type& a, const ir::Type& b) {
  std::optional<Shape> shape = ir::broadcast_shapes(a.shape, b.shape);
  if (!shape) {
    fail("cannot broadcast {} with {}: counted from the last, extents must be equal or 1",
         format_as(a), format_as(b));
  }
  return *std::move(shape);
}

void check_broadcasts_to(const ir::Type& type, const Shape& shape) {
  if (ir::broadcast_shapes(type.shape, shape) != shape) {
    fail("cannot broadcast {} to {}: counted from the last, its extents must be the same or 1",
         format_as(type), format_as(shape));
  }
}

Shape with_unit_axes(Shape shape, const Dims& axes) {
  for (const std::int64_t axis : axes) shape[axis] = 1;
  return shape;
}

int choose(std::string_view option, std::string_view text,
           std::initializer_list<std::string_view> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), text);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string list;
  for (const std::string_view choice : choices) {
    list.append(list.empty() ? "\"" : ", \"").append(choice).append("\"");
  }
  fail("there is no {} \"{}\"; choose from {}", option, text, list);
}

DType index_dtype(std::int64_t extent) {
  return extent <= std::numeric_limits<std::int32_t>::max() ? i32 : i64;
}

Array as_indices(const Array& indices, std::int64_t extent) {
  if (!is_integer(indices.dtype())) {
    fail("indices must be integers, not {}; convert them with astype(i32)",
         format_as(indices.type()));
  }
  if (indices.dtype() == u64) {
    // One that would turn negative is past the end of any array, and must stay there.
    return strict::convert(minimum(indices, std::numeric_limits<std::int64_t>::max()), i64);
  }
  return strict::convert(indices, promote_types(indices.dtype(), index_dtype(extent)));
}

Array wrap_negative(const Array& indices, std::int64_t extent) {
  Array wide = as_indices(indices, extent);
  if (is_unsigned_integer(indices.dtype())) return wide;
  if (const ir::Scalar* known = literal_value(wide)) {
    const auto index = known->as<std::int64_t>();
    return scalar_of(index < 0 ? index + extent : index, wide.dtype());
  }
  return strict::select(wide < 0, wide + extent, wide);
}

}  // namespace weft::detail
