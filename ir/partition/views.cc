// Elementwise ops and views. Each turns a window of its result into windows of its operands.
#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/tasks.h"
#include "weft/ir/partition/value.h"

namespace weft::ir::partition {
namespace {

using detail::each;

int axis_of(const Way& way) { return static_cast<int>(way.results[0]); }

/// One window of the result.
Type share_type(const Step& step, const Way& way, const Rows& rows) {
  return Form::of(axis_of(way), rows).share_of(step.result());
}

Task iota_task(const Step& step, const Way& way, const Rows& rows) {
  Task task = task_for(step, way, &rows);
  Iota iota = step.op().as<Iota>();
  iota.shape = share_type(step, way, rows).shape;
  task.emit = [iota, axis = axis_of(way), rows](DeviceCode& code, const Vars& /*operands*/) {
    if (iota.axis != axis) return code.add_all(kIota(iota), {});
    const DType counter = is_integer(iota.dtype) ? iota.dtype : i64;
    const Var start = code.convert(code.look_up({rows.starts.begin(), rows.starts.end()}), counter);
    const Var counted = code.add(kAdd, {code.add(kIota({counter, iota.shape, axis}), {}), start});
    return Vars{code.convert(counted, iota.dtype)};
  };
  return task;
}

/// The rows of the operand that a window of a slice is taken from, and the slice that then takes
/// it.
std::pair<Rows, Slice> slice_of_window(Slice slice, int axis, const Rows& rows) {
  const std::int64_t step = slice.shape[axis] == 1 ? 1 : slice.step[axis];
  Rows before = rows_before(rows, step, slice.start[axis], 1);
  slice.start[axis] = step > 0 ? 0 : before.count - 1;
  slice.step[axis] = step;
  slice.shape[axis] = rows.count;
  return {std::move(before), std::move(slice)};
}

Var add_slice(DeviceCode& code, const Slice& slice, Var operand) {
  const bool is_all = slice.shape == code.type(operand).shape &&
                      std::ranges::count(slice.start, 0) == slice.start.size();
  return is_all ? operand : code.add(kSlice(slice), {operand});
}

Task slice_task(const Step& step, const Way& way, const Rows& rows) {
  Task task = task_for(step, way, &rows);
  Slice slice;
  std::tie(task.operands[0].form.rows, slice) =
      slice_of_window(step.op().as<Slice>(), axis_of(way), rows);
  task.emit = [slice](DeviceCode& code, const Vars& operands) {
    return Vars{add_slice(code, slice, operands[0])};
  };
  return task;
}

/// For a row of the result that holds `elements`, where a row of the operand holds `each`. Gives
/// the operand's rows, and the result's in elements from the start of those.
std::pair<Rows, Rows> regrouped(const Rows& rows, std::int64_t elements, std::int64_t each) {
  const Rows flat = rows_before(rows, elements, 0, elements);
  Rows operand{1, {}, {}}, within = flat;
  for (int device = 0; device < rows.devices(); ++device) {
    const Range needed = flat.needed[device];
    const std::int64_t start = floor_quotient(flat.starts[device], each);
    operand.starts.push_back(start);
    operand.needed.push_back({needed.first / each, ceil_div(needed.end, each)});
    within.starts[device] -= start * each;
    if (needed.empty()) continue;
    operand.count = std::max(operand.count, ceil_div(within.starts[device] + flat.count, each));
  }
  return {std::move(operand), std::move(within)};
}

Task reshape_task(const Step& step, const Way& way, const Rows& rows) {
  const auto row_size = [](const Type& type, std::int64_t axis) {
    return strides_of(type.shape)[axis];
  };
  Task task = task_for(step, way, &rows);
  Rows within;
  std::tie(task.operands[0].form.rows, within) = regrouped(
      rows, row_size(step.result(), way.results[0]), row_size(step.operand(0), way.operands[0]));
  task.emit = [within, result = share_type(step, way, rows)](DeviceCode& code,
                                                             const Vars& operands) {
    const std::int64_t size = code.type(operands[0]).size(), outer = result.size() / within.count;
    if (size == result.size()) return Vars{code.reshape(operands[0], result.shape)};
    const Var flat = code.reshape(operands[0], {outer, size / outer});
    return Vars{code.reshape(code.window(flat, 1, within), result.shape)};
  };
  return task;
}

/// A piece's share as a source for the windows that `part` overlaps.
Source source_for(Var share, const Overlap& part) {
  Source source{share, part.rows.needed_in_windows(),
                Dims::filled(part.rows.devices(), -part.offset)};
  for (Range& fill : source.fills) fill = fill + part.offset;
  return source;
}

Task concatenate_task(const Step& step, const Way& way, const Rows& rows) {
  const int axis = axis_of(way);
  Task task = task_for(step, way, &rows);
  if (step.op().as<Concatenate>().axis != axis) return task;
  task.operands.clear();
  std::vector<Overlap> parts;
  Range piece;
  for (int i = 0; i < step.operand_count(); ++i) {
    piece = Range{0, step.operand(i).shape[axis]} + piece.end;
    const std::optional<Overlap> part = overlap(rows, piece);
    if (!part) continue;
    parts.push_back(*part);
    task.operands.push_back({step.equation.inputs[i], Form::of(axis, part->rows)});
  }
  task.emit = [parts, axis, type = share_type(step, way, rows)](DeviceCode& code,
                                                                const Vars& shares) {
    std::vector<Source> sources;
    for (std::size_t i = 0; i < parts.size(); ++i)
      sources.push_back(source_for(shares[i], parts[i]));
    return Vars{code.assemble(type, axis, sources)};
  };
  return task;
}

/// Pads one axis between its rows and after the last, or the other axes.
Var add_pad(DeviceCode& code, Var array, Var padding, const Pad& pad) {
  const Dims zeros = Dims::filled(pad.low.size(), 0);
  const bool does_nothing = pad.low == zeros && pad.high == zeros && pad.interior == zeros;
  return does_nothing ? array : code.add(kPad(pad), {array, padding});
}

/// It pads between the rows, then around them, and then the other axes.
Task pad_task(const Step& step, const Way& way, const Rows& rows) {
  const int axis = axis_of(way);
  Pad others = step.op().as<Pad>();
  const Dims zeros = Dims::filled(others.low.size(), 0);
  const std::int64_t spacing = padded_steps(step.operand(0).shape, others.interior)[axis];
  const Padded padded(rows, others.low[axis], (step.operand(0).shape[axis] - 1) * spacing + 1);
  Pad between{zeros, zeros, zeros};
  between.high[axis] = between.interior[axis] = spacing - 1;
  others.low[axis] = others.high[axis] = others.interior[axis] = 0;

  Task task = task_for(step, way, &rows);
  Rows within;
  if (padded.inside) {
    Rows& needed = task.operands[0].form.rows;
    std::tie(needed, within) = regrouped(padded.inside->rows, 1, spacing);
    // A window that begins between two rows does not need the first.
    for (int device = 0; device < rows.devices(); ++device) {
      needed.needed[device].first =
          ceil_quotient(padded.inside->rows.needed[device].first, spacing);
    }
  } else {
    task.operands.erase(task.operands.begin());
  }
  task.emit = [=, type = Form::of(axis, rows).share_of(step.operand(0))](DeviceCode& code,
                                                                         const Vars& operands) {
    const Var padding = operands.back();
    std::optional<Var> inside;
    if (padded.inside)
      inside = code.window(add_pad(code, operands[0], padding, between), axis, within);
    const Var window = padded.assemble(code, type, axis, inside, padding, rows.needed_in_windows());
    return Vars{add_pad(code, window, padding, others)};
  };
  return task;
}

}  // namespace

Padded::Padded(const Rows& windows, std::int64_t low, std::int64_t extent)
    : rows(windows), inside(overlap(windows, {low, low + extent})) {}

Var Padded::assemble(DeviceCode& code, const Type& type, int axis, std::optional<Var> share,
                     Var padding, const std::vector<Range>& ranges) const {
  Source before{padding, ranges, rows.starts},
      after{padding, std::vector<Range>(ranges.size()), rows.starts};
  if (!inside) return code.assemble(type, axis, {before});
  const Source own = source_for(*share, *inside);
  for (int device = 0; device < rows.devices(); ++device) {
    if (own.fills[device].empty()) continue;
    before.fills[device].end = own.fills[device].first;
    after.fills[device] = {own.fills[device].end, ranges[device].end};
  }
  return code.assemble(type, axis, {own, before, after});
}

Task elementwise_task(const Step& step, const Way& way, const Rows& rows) {
  Task task = task_for(step, way, &rows);
  for (int i = 0; i < step.operand_count(); ++i) {
    const int axis = axis_of(way) - step.result().rank() + step.operand(i).rank();
    if (way.operands[i] != kNotSplit || axis < 0 || step.state(i).axis != axis) continue;
    // One row that is repeated, as the edge of a pad is, goes only to those who need any.
    Rows row = on_all_devices({0, 1}, step.devices());
    for (int device = 0; device < step.devices(); ++device) {
      if (rows.needed[device].empty()) row.needed[device] = {};
    }
    task.operands[i].form = Form::of(axis, std::move(row));
  }
  return task;
}

Task view_task(const Step& step, const Way& way, const Rows& rows) {
  const Op& op = step.op();
  if (op.is(kIota)) return iota_task(step, way, rows);
  if (op.is(kSlice)) return slice_task(step, way, rows);
  if (op.is(kReshape)) return reshape_task(step, way, rows);
  if (op.is(kConcatenate)) return concatenate_task(step, way, rows);
  if (op.is(kPad)) return pad_task(step, way, rows);
  if (op.is(kTranspose)) return task_for(step, way, &rows);
  Task task = elementwise_task(step, way, rows);
  task.emit = [shape = share_type(step, way, rows).shape](DeviceCode& code, const Vars& operands) {
    return code.add_all(kBroadcast({shape}), operands);
  };
  return task;
}

Task narrow_slice_task(const Step& step, const Way& way, const std::vector<Rows>& windows) {
  const int axis = axis_of(way);
  const Slice& both = step.op().as<Slice>();
  const Form blocks = Form::blocks(step.operand(0), axis, step.devices());
  Type narrow = step.result();
  narrow.shape[axis] = step.operand(0).shape[axis];
  Slice across = both,
        along{Dims::filled(narrow.rank(), 0), Dims::filled(narrow.rank(), 1), both.shape};
  across.shape[axis] = blocks.rows.count;
  std::swap(across.start[axis], along.start[axis]);
  std::swap(across.step[axis], along.step[axis]);

  Task task{{{step.equation.inputs[0], blocks}}, {}, {}};
  Forms needs;
  std::vector<Slice> slices;
  for (const Rows& rows : windows) {
    task.results.push_back({step.equation.outputs[0], Form::of(axis, rows)});
    auto [before, slice] = slice_of_window(along, axis, rows);
    needs.push_back(Form::of(axis, std::move(before)));
    slices.push_back(std::move(slice));
  }
  task.emit = [=](DeviceCode& code, const Vars& operands) {
    Value value(narrow, needs);
    value.hold(blocks, add_slice(code, across, operands[0]));
    Vars results;
    for (std::size_t i = 0; i < needs.size(); ++i) {
      results.push_back(add_slice(code, slices[i], value.in_form(code, needs[i])));
    }
    return results;
  };
  return task;
}

}  // namespace weft::ir::partition
