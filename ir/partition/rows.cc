#include "weft/ir/partition/rows.h"

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::ir::partition {
namespace {

/// How much later the windows of `b` start, if that is the same on all devices.
std::optional<std::int64_t> distance_between(const Rows& a, const Rows& b) {
  const std::int64_t distance = b.starts[0] - a.starts[0];
  for (int device = 1; device < a.devices(); ++device) {
    if (b.starts[device] - a.starts[device] != distance) return std::nullopt;
  }
  return distance;
}

DType unsigned_like(DType dtype) {
  const int bytes = itemsize(dtype);
  return bytes == 1 ? u8 : bytes == 2 ? u16 : bytes == 4 ? u32 : u64;
}

}  // namespace

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
std::int64_t ceil_quotient(std::int64_t a, std::int64_t b) { return -floor_quotient(-a, b); }

Range intersection(Range a, Range b) {
  return {std::max(a.first, b.first), std::min(a.end, b.end)};
}

Range hull(Range a, Range b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return {std::min(a.first, b.first), std::max(a.end, b.end)};
}

std::vector<Range> Rows::needed_in_windows() const {
  std::vector<Range> ranges = needed;
  for (int device = 0; device < devices(); ++device)
    ranges[device] = needed[device] - starts[device];
  return ranges;
}

bool Rows::are_alike() const {
  return devices() > 1 && std::ranges::count(starts, starts[0]) == devices() &&
         std::ranges::count(needed, needed[0]) == devices();
}

Rows blocks_of(std::int64_t extent, int devices) {
  Rows rows{ceil_div(extent, devices), {}, {}};
  for (int device = 0; device < devices; ++device) {
    rows.starts.push_back(device * rows.count);
    rows.needed.push_back(intersection(Range{0, rows.count} + rows.starts.back(), {0, extent}));
  }
  return rows;
}

Rows on_all_devices(Range rows, int devices) {
  return {rows.size(), Dims::filled(devices, rows.first), std::vector(devices, rows)};
}

Rows rows_before(const Rows& rows, std::int64_t step, std::int64_t offset, std::int64_t reach) {
  const auto before = [&](Range range) -> Range {
    if (range.empty()) return {};
    const std::int64_t a = range.first * step + offset, b = (range.end - 1) * step + offset;
    return {std::min(a, b), std::max(a, b) + reach};
  };
  Rows operand{before({0, rows.count}).size(), {}, {}};
  for (int device = 0; device < rows.devices(); ++device) {
    operand.starts.push_back(before(Range{0, rows.count} + rows.starts[device]).first);
    operand.needed.push_back(before(rows.needed[device]));
  }
  return operand;
}

std::optional<Overlap> overlap(const Rows& rows, Range piece) {
  Rows inside = rows;
  Range used;
  for (int device = 0; device < rows.devices(); ++device) {
    const Range needed = intersection(rows.needed[device], piece);
    used = hull(used, needed - rows.starts[device]);
    inside.needed[device] = needed - piece.first;
  }
  if (used.empty()) return std::nullopt;
  inside.count = used.size();
  for (std::int64_t& start : inside.starts) start += used.first - piece.first;
  return Overlap{std::move(inside), used.first};
}

std::optional<std::int64_t> offset_within(const Rows& inner, const Rows& outer) {
  const std::optional<std::int64_t> offset = distance_between(outer, inner);
  if (!offset || *offset < 0 || *offset + inner.count > outer.count) return std::nullopt;
  for (int device = 0; device < inner.devices(); ++device) {
    if (hull(inner.needed[device], outer.needed[device]) != outer.needed[device])
      return std::nullopt;
  }
  return offset;
}

std::optional<Rows> merged(const Rows& a, const Rows& b) {
  const std::optional<std::int64_t> distance = distance_between(a, b);
  if (!distance || *distance >= a.count || -*distance >= b.count) return std::nullopt;
  const Range both = hull({0, a.count}, Range{0, b.count} + *distance);
  Rows rows{both.size(), a.starts, a.needed};
  for (int device = 0; device < a.devices(); ++device) {
    rows.starts[device] += both.first;
    rows.needed[device] = hull(a.needed[device], b.needed[device]);
  }
  return rows;
}

Form Form::blocks(const Type& type, int axis, int devices) {
  return axis == kNotSplit ? whole() : of(axis, blocks_of(type.shape[axis], devices));
}

Type Form::share_of(Type type) const {
  if (is(Kind::kRows)) type.shape[axis] = rows.count;
  if (is(Kind::kPartial) && combiner == &kOr) {
    if (is_complex(type.dtype)) type.shape.push_back(2);
    type.dtype = unsigned_like(real_dtype(type.dtype));
  } else if (is(Kind::kPartial) && (type.dtype == f16 || type.dtype == bf16)) {
    type.dtype = f32;
  }
  return type;
}

int common_axis(const Forms& forms) {
  const auto agrees = [&](const Form& form) {
    return form.is(Form::Kind::kRows) && form.axis == forms[0].axis && !form.rows.are_alike();
  };
  return !forms.empty() && std::ranges::all_of(forms, agrees) ? forms[0].axis : kNotSplit;
}

}  // namespace weft::ir::partition
