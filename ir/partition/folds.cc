// Ops that work row by row, or that mix rows: sums, running sums, lookups and scatters. Spare rows
// may hold anything, so whatever mixes rows first masks them.
#include <algorithm>
#include <limits>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/tasks.h"
#include "weft/ir/partition/value.h"
#include "weft/ir/passes/cut.h"
#include "weft/ir/selection.h"

namespace weft::ir::partition {
namespace {

using Emit = decltype(Task::emit);

/// The op on `count` rows of the way's label.
Emit on_rows(const Step& step, const Way& way, std::int64_t count) {
  const OpLabels labels = step.labels();
  std::int64_t label = kNoLabel;
  for (int i = 0; i < step.operand_count(); ++i) {
    if (way.operands[i] != kNotSplit) label = labels.operands[i][way.operands[i]];
  }
  if (label == kNoLabel) label = labels.results[0][way.results[0]];
  Cut cut{detail::Mask(labels.labels.size()), count, labels.labels[label].units};
  cut.labels[label] = true;
  return [op = step.op(), labels, cut](DeviceCode& code, const Vars& operands) {
    // Only an iota would read where the part starts.
    return add_part(code, op, labels, cut, operands, code.device());
  };
}

Var without_spare_rows(DeviceCode& code, Var share, const Form& form, Scalar value) {
  if (!form.is(Form::Kind::kRows)) return share;
  return code.keep_only(share, form.axis, form.rows.needed_in_windows(), value);
}

/// NumPy's `take_along_axis` for the last axis.
Var along_rows(DeviceCode& code, Var array, Var positions) {
  const Shape shape = code.type(positions).shape;
  Vars operands = {array};
  for (int axis = 0; axis + 1 < shape.size(); ++axis)
    operands.push_back(code.add(kIota({i32, shape, axis}), {}));
  operands.push_back(positions);
  const Windows elements{Dims::range(0, shape.size()), Dims::filled(shape.size(), 1), true};
  return code.reshape(code.add(kGather(elements), operands), shape);
}

/// A gather or a scatter on some rows of its array, which leaves out what lies in other rows.
class LocalWindows {
 public:
  LocalWindows(const Step& step, int axis, const Rows& rows)
      : windows_(step.op().as<Windows>()),
        array_(step.operand(0).shape),
        axis_(axis),
        rows_(rows) {}

  /// A window may lie partly in these rows, so they get a margin on both sides.
  std::int64_t margin() const { return windows_.window[axis_] - 1; }

  /// Adds the op, whose first operand is the rows.
  Var add(DeviceCode& code, const Op& op, Vars operands) const {
    operands[0] = code.extend(operands[0], axis_, margin(), margin());
    Var* indices = operands.data() + operands.size() - windows_.axes.size();
    for (int i = 0; i < windows_.axes.size(); ++i) {
      if (windows_.clamp || windows_.axes[i] == axis_)
        indices[i] = local_index(code, indices[i], i);
    }
    return code.add(op.with(Windows{windows_.axes, windows_.window, false}), operands);
  }

 private:
  /// The local op drops what sticks out, so an index that should be clamped is clamped here.
  Var local_index(DeviceCode& code, Var index, int nth) const {
    const std::int64_t axis = windows_.axes[nth], last = array_[axis] - windows_.window[axis];
    if (code.type(index).dtype == u64) {
      index = code.add(kMin, {index, code.constant(Scalar::of<std::uint64_t>(last + 1))});
    }
    index = code.convert(index, i64);
    const Var clamped =
        code.add(kMin, {code.add(kMax, {index, code.number(0)}), code.number(last)});
    if (axis != axis_) return clamped;
    const Table origins = detail::each(
        rows_.starts, [&](std::int64_t start) { return Table::value_type(start - margin()); });
    const Var local = code.add(kSub, {clamped, code.look_up(origins)});
    if (windows_.clamp) return local;
    return code.add(kSelect, {code.add(kEqual, {index, clamped}), local, code.number(-1)});
  }

  Windows windows_;
  Shape array_;
  int axis_;
  Rows rows_;
};

}  // namespace

Task by_rows_task(const Step& step, const Way& way, const Rows& rows) {
  Task task = task_for(step, way, &rows);
  task.emit = on_rows(step, way, rows.count);
  return task;
}

Task fold_task(const Step& step, const Way& way) {
  const Primitive& combiner = *way.combiner;
  Task task = task_for(step, way);
  task.results[0].form = Form::partial(combiner);
  const bool scatters = step.op().family() == Family::kIndex;
  // Only one device starts from the array that is scattered into.
  if (scatters) task.operands[0].form = Form::partial(combiner);
  const auto split =
      std::ranges::find(task.operands, Form::Kind::kRows, [](auto& x) { return x.form.kind; });
  const std::size_t terms = scatters ? 2 : task.operands.size();
  task.emit = [&combiner, terms, shares = task.operands,
               emit = on_rows(step, way, split->form.rows.count)](DeviceCode& code, Vars operands) {
    for (std::size_t i = 0; i < terms; ++i) {
      const Var term = code.to_partial_dtype(operands[i], combiner);
      operands[i] = without_spare_rows(code, term, shares[i].form,
                                       identity_of(combiner, code.type(term).dtype));
    }
    return emit(code, operands);
  };
  return task;
}

Task linear_task(const Step& step) {
  Task task = task_for(step, whole_way(step));
  task.results[0].form = Form::partial(kAdd);
  for (int i = 0; i < step.operand_count(); ++i) {
    if (step.state(i).combiner) task.operands[i].form = Form::partial(kAdd);
  }
  return task;
}

/// Each device sums its own rows, and starts from the totals of the devices before it. Those are an
/// array with a row for each device, of which every device has a partial result.
Task cumulative_task(const Step& step, const Way& way) {
  Task task = task_for(step, way);
  task.emit = [op = step.op(), form = task.operands[0].form](DeviceCode& code,
                                                             const Vars& operands) {
    const Primitive& combiner = *op.primitive()->combiner;
    const bool reverse = op.as<Cumulative>().reverse;
    const Var terms = code.to_partial_dtype(operands[0], combiner);
    Type totals = code.type(terms);
    totals.shape[form.axis] = code.devices();
    const Scalar nothing = identity_of(combiner, totals.dtype);
    const Var own = code.add(op, {without_spare_rows(code, terms, form, nothing)});

    const Var total = code.slice_axis(own, form.axis, reverse ? 0 : form.rows.count - 1, 1);
    const Var other = code.positions(totals.rank(), form.axis, code.devices());
    const Var is_later =
        code.add(kLess, reverse ? Vars{other, code.device()} : Vars{code.device(), other});
    const Form row = Form::blocks(totals, form.axis, code.devices());
    Value starts(totals, {row});
    starts.hold(Form::partial(combiner),
                code.add(kSelect, {is_later, total, code.constant(nothing)}));
    starts.scatter_early(code);
    const Var all = code.add(combiner, {starts.in_form(code, row), own});
    return Vars{code.convert(all, code.type(operands[0]).dtype)};
  };
  return task;
}

Task check_task(const Step& step, const Way& way) {
  Task task = task_for(step, way);
  task.emit = [op = step.op(), form = task.operands[0].form](DeviceCode& code, Vars operands) {
    operands[0] = without_spare_rows(code, operands[0], form, Scalar::of(true));
    return code.add_all(op, operands);
  };
  return task;
}

/// It adds up bits and not floats, which keeps -0, subnormals and NaNs as they are.
Task lookup_task(const Step& step, const Way& way) {
  Task task = task_for(step, way);
  task.results[0].form = Form::partial(kOr);
  const Form& table = task.operands[0].form;
  task.emit = [op = step.op(), windows = LocalWindows(step, table.axis, table.rows)](
                  DeviceCode& code, const Vars& operands) {
    return Vars{code.to_partial_dtype(windows.add(code, op, operands), kOr)};
  };
  return task;
}

/// Ties go to the earlier position in both selections, so a spare row never beats a real one.
Task first_few_task(const Step& step, const Way& way) {
  Task task = task_for(step, way);
  task.emit = [op = step.op(), form = task.operands[0].form](DeviceCode& code,
                                                             const Vars& operands) {
    const auto& [descending, start, count] = op.as<Selection>();
    const Type own = code.type(operands[0]);
    const Scalar last = !descending && is_float(own.dtype)
                            ? Scalar::of(std::numeric_limits<double>::quiet_NaN())
                            : identity_of(descending ? kMax : kMin, own.dtype);
    const Var elements = without_spare_rows(code, operands[0], form, last);
    const Var picks = code.add(kArgselect({descending, 0, start + count}), {elements});
    const Var first =
        code.convert(code.look_up({form.rows.starts.begin(), form.rows.starts.end()}), i32);
    const auto of_all_devices = [&](Var part) {
      const Var stack = code.collective(kAllGather, part,
                                        "each device has candidates for the first of a sorted row");
      return joined_blocks(code, stack, form.axis, (start + count) * code.devices());
    };
    const Var winners = code.add(op, {of_all_devices(along_rows(code, elements, picks))});
    return Vars{along_rows(code, of_all_devices(code.add(kAdd, {picks, first})), winners)};
  };
  return task;
}

Task scatter_task(const Step& step, const Way& way, const Rows& rows) {
  const auto axis = static_cast<int>(way.results[0]);
  Task task = task_for(step, way, &rows);
  task.emit = [op = step.op(), windows = LocalWindows(step, axis, rows), axis, count = rows.count](
                  DeviceCode& code, const Vars& operands) {
    return Vars{code.slice_axis(windows.add(code, op, operands), axis, windows.margin(), count)};
  };
  return task;
}

}  // namespace weft::ir::partition
