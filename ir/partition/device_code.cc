#include "weft/ir/partition/device_code.h"

#include <algorithm>
#include <set>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/pairs.h"
#include "weft/ir/primitives.h"

namespace weft::ir::partition {
namespace {

using detail::each;

/// A kernel's loop is cut at each border of a concatenation, so more than these are not worth it.
constexpr std::size_t kMaxStretches = 8;

/// From device `first` on, a table holds `at_zero + slope * device`.
struct Line {
  std::int64_t first, at_zero, slope;
};

/// Most tables are one line, with an exception at an end of the array. So the code for one does not
/// grow with the number of devices.
std::vector<Line> lines_through(const Table& table) {
  std::vector<Line> lines;
  bool has_slope = false;
  for (std::int64_t device = 0; device < std::ssize(table); ++device) {
    const std::optional<std::int64_t> entry = table[device];
    if (!entry) continue;
    if (!lines.empty()) {
      Line& line = lines.back();
      const std::int64_t miss = *entry - (line.at_zero + line.slope * device);
      const std::int64_t distance = device - line.first;
      if (miss == 0 || (!has_slope && miss % distance == 0)) {
        line.slope += miss / distance;
        line.at_zero -= miss / distance * line.first;
        has_slope = true;
        continue;
      }
    }
    lines.push_back({device, *entry, 0});
    has_slope = false;
  }
  return lines;
}

/// Consecutive rows of a window, and the sources that fill them on any device.
struct Stretch {
  Range rows;
  std::set<const Source*> sources;
};

std::set<const Source*> sources_of(Range rows, const std::vector<Source>& sources) {
  std::set<const Source*> found;
  const auto meets = [&](Range fill) { return !intersection(fill, rows).empty(); };
  for (const Source& source : sources) {
    if (std::ranges::any_of(source.fills, meets)) found.insert(&source);
  }
  return found;
}

/// Sets apart the rows that all devices take from one source, which are most, and need no choice.
std::vector<Stretch> stretches_of(std::int64_t count, const std::vector<Source>& sources) {
  std::set<std::int64_t> borders = {count};
  for (const Source& source : sources) {
    for (const Range fill : source.fills) {
      if (!fill.empty()) borders.insert({fill.first, fill.end});
    }
  }
  std::vector<Stretch> stretches = {{}};
  for (const std::int64_t border : borders) {
    Stretch& last = stretches.back();
    const Range rows{last.rows.end, border};
    std::set<const Source*> own = sources_of(rows, sources);
    const std::size_t fewer = std::min(own.size(), last.sources.size());
    if (fewer == 1 && own != last.sources) {
      stretches.push_back({rows, std::move(own)});
    } else {
      last.rows.end = border;
      last.sources.merge(own);
    }
  }
  if (stretches.size() > kMaxStretches) return {{{0, count}, sources_of({0, count}, sources)}};
  return stretches;
}

/// The first row that a slice takes, if it only takes consecutive rows.
std::optional<std::int64_t> first_row(const Slice& slice, const Shape& operand, int axis) {
  const bool is_plain = slice.step == Dims::filled(operand.size(), 1) &&
                        drop(slice.shape, {axis}) == drop(operand, {axis});
  return is_plain ? std::optional(slice.start[axis]) : std::nullopt;
}

}  // namespace

DeviceCode::DeviceCode(const MeshAxis& axis, Reasons& reasons)
    : axis_(axis), reasons_(reasons), device_(add_input({i64, {}})) {}

Var DeviceCode::look_up(const Table& table) {
  std::optional<Var> entry;
  for (const auto& [first, at_zero, slope] : lines_through(table)) {
    Var own = number(at_zero);
    if (slope != 0) own = add(kAdd, {own, add(kMul, {device_, number(slope)})});
    entry = entry ? add(kSelect, {add(kLess, {device_, number(first)}), *entry, own}) : own;
  }
  return entry ? *entry : number(0);
}

Var DeviceCode::positions(int rank, int axis, std::int64_t count) {
  return add(kIota({i64, inserted(Dims::filled(rank - axis - 1, 1), 0, count), 0}), {});
}

Var DeviceCode::extend(Var array, int axis, std::int64_t before, std::int64_t after) {
  if (before <= 0 && after <= 0) return array;
  const Type own = type(array);
  const Dims zeros = Dims::filled(own.rank(), 0);
  Pad pad{zeros, zeros, zeros};
  pad.low[axis] = std::max<std::int64_t>(before, 0);
  pad.high[axis] = std::max<std::int64_t>(after, 0);
  return add(kPad(pad), {array, constant({own.dtype, 0})});
}

/// Windows are made of windows. Looking through those leaves what one would write by hand: a halo,
/// joined to a slice of the block.
std::optional<Var> DeviceCode::rows_of_producer(Var array, int axis, Range rows) {
  const Equation* made_by = producer(array);
  if (!made_by) return std::nullopt;
  const Op op = made_by->op;
  const Vars operands = made_by->inputs;
  if (op.is(kSlice)) {
    const auto first = first_row(op.as<Slice>(), type(operands[0]).shape, axis);
    if (first) return window(operands[0], axis, *first + rows.first, rows.size());
  }
  if (!op.is(kConcatenate) || op.as<Concatenate>().axis != axis) return std::nullopt;
  Vars parts;
  for (const Var piece : operands) {
    const std::int64_t extent = type(piece).shape[axis];
    const Range own = intersection(rows, {0, extent});
    if (!own.empty()) parts.push_back(window(piece, axis, own.first, own.size()));
    rows = rows - extent;
  }
  return parts.size() == 1 ? parts[0] : add(op, parts);
}

Var DeviceCode::window(Var array, int axis, std::int64_t start, std::int64_t count) {
  const std::int64_t extent = type(array).shape[axis];
  if (start < 0 || start + count > extent) {
    const Var longer = extend(array, axis, -start, start + count - extent);
    return slice_axis(longer, axis, std::max<std::int64_t>(start, 0), count);
  }
  if (count == extent || count == 0) return slice_axis(array, axis, start, count);
  const std::optional<Var> seen_through = rows_of_producer(array, axis, {start, start + count});
  return seen_through ? *seen_through : slice_axis(array, axis, start, count);
}

Var DeviceCode::window(Var array, int axis, const Table& starts, std::int64_t count) {
  Range reached;
  for (const std::optional<std::int64_t> start : starts) {
    if (start) reached = hull(reached, {*start, *start + count});
  }
  if (reached.size() <= count) return window(array, axis, reached.first, count);
  Shape shape = type(array).shape;
  const Var longer = extend(array, axis, -reached.first, reached.end - shape[axis]);
  Table moved = starts;
  for (std::optional<std::int64_t>& start : moved) {
    if (start && reached.first < 0) *start -= reached.first;
  }
  shape[axis] = count;
  return add(kGather({.axes = {axis}, .window = shape, .clamp = true}), {longer, look_up(moved)});
}

Var DeviceCode::window(Var array, int axis, const Rows& rows, std::int64_t first) {
  Table starts(devices());
  for (int device = 0; device < devices(); ++device) {
    if (!rows.needed[device].empty()) starts[device] = rows.starts[device] - first;
  }
  return window(array, axis, starts, rows.count);
}

Var DeviceCode::choose(Var inside, Var outside, int axis, const std::vector<Range>& ranges) {
  const Type own = type(inside);
  const Range all{0, own.shape[axis]};
  const auto full = std::ranges::count(ranges, all), empty = std::ranges::count(ranges, Range());
  if (inside == outside || full == devices()) return inside;
  if (full + empty == devices()) {
    const Table takes = each(ranges, [](Range range) { return Table::value_type(!range.empty()); });
    return add(kSelect, {convert(look_up(takes), bool_), inside, outside});
  }
  Table firsts(devices()), ends(devices(), 0);
  for (int device = 0; device < devices(); ++device) {
    if (ranges[device].empty()) continue;
    firsts[device] = ranges[device].first;
    ends[device] = ranges[device].end;
  }
  const Var row = positions(own.rank(), axis, all.end);
  Var is_inside = add(kLess, {row, look_up(ends)});
  if (std::ranges::any_of(firsts, [](std::optional<std::int64_t> first) { return first > 0; })) {
    is_inside = add(kAnd, {is_inside, add(kLessEqual, {look_up(firsts), row})});
  }
  return add(kSelect, {is_inside, inside, outside});
}

Var DeviceCode::keep_only(Var array, int axis, const std::vector<Range>& ranges, Scalar value) {
  return choose(array, constant(value.astype(type(array).dtype)), axis, ranges);
}

Var DeviceCode::fill_range(Type type, int axis, Range range,
                           const std::vector<const Source*>& sources) {
  type.shape[axis] = range.size();
  std::optional<Var> result;
  for (const Source* source : sources) {
    std::vector<Range> fills = source->fills;
    Table starts(devices());
    for (int device = 0; device < devices(); ++device) {
      fills[device] = intersection(fills[device], range) - range.first;
      if (!fills[device].empty()) starts[device] = source->starts[device] + range.first;
    }
    const Var rows = this->type(source->array).rank() == 0
                         ? add(kBroadcast({type.shape}), {source->array})
                         : window(source->array, axis, starts, range.size());
    result = result ? choose(rows, *result, axis, fills) : rows;
  }
  return result ? *result : filled(type, {});
}

Var DeviceCode::assemble(const Type& type, int axis, const std::vector<Source>& sources) {
  const Vars parts = each(stretches_of(type.shape[axis], sources), [&](const Stretch& stretch) {
    return fill_range(type, axis, stretch.rows, {stretch.sources.begin(), stretch.sources.end()});
  });
  return parts.size() == 1 ? parts[0] : add(kConcatenate({axis}), parts);
}

// The bits of complex numbers get a last axis over the two parts.
Var DeviceCode::to_partial_dtype(Var array, const Primitive& combiner) {
  if (is_complex(type(array).dtype) && &combiner == &kOr) array = to_pairs(*this, array);
  const DType own = type(array).dtype, held = Form::partial(combiner).share_of(type(array)).dtype;
  const bool is_bits = &combiner == &kOr && own != bool_ && own != held;
  return is_bits ? add(kBitcast({held}), {array}) : convert(array, held);
}

Var DeviceCode::from_partial_dtype(Var array, const Primitive& combiner, DType dtype) {
  if (is_complex(dtype) && &combiner == &kOr) {
    return from_pairs(*this, from_partial_dtype(array, combiner, real_dtype(dtype)));
  }
  const bool is_bits = &combiner == &kOr && dtype != bool_ && dtype != type(array).dtype;
  return is_bits ? add(kBitcast({dtype}), {array}) : convert(array, dtype);
}

Var DeviceCode::collective(const PrimitiveWith<Collective>& primitive, Var operand,
                           std::string reason, std::vector<Dims> pairs) {
  const Op op = primitive({{axis_.name}, std::move(pairs), axis_.size});
  const Type operand_type = type(operand);
  if (axis_.size == 1) return reshape(operand, op.result_types({&operand_type, 1})[0].shape);
  reasons_.add(op, std::move(reason));
  return add(op, {operand});
}

}  // namespace weft::ir::partition
