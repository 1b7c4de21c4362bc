// Convolutions along a spatial axis that is split. Each device convolves its rows and their halos,
// with zeros in place of the padding.
#include <algorithm>
#include <set>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/tasks.h"

namespace weft::ir::partition {
namespace {

/// Output row `o` reads `reach` input rows from `o * stride - low` on.
struct Geometry {
  Geometry(const Conv& whole, int along)
      : conv(whole),
        axis(along),
        stride(conv.stride[axis - 1]),
        low(conv.low[axis - 1]),
        reach((conv.kernel[axis - 1] - 1) * conv.dilation[axis - 1] + 1) {}

  /// The convolution of so many input rows, with no padding around them.
  Conv of_rows(std::int64_t count) const {
    Conv part = conv;
    part.input[axis] = count;
    part.low[axis - 1] = part.high[axis - 1] = 0;
    return part;
  }

  Conv conv;
  int axis;
  std::int64_t stride, low, reach;
};

/// Makes the task's first operand these rows, which may stick out, and are zeros wherever they are
/// not needed. The task's code then gets them so.
void surround_with_zeros(Task& task, const Type& type, int axis, const Rows& rows) {
  const Padded padded(rows, 0, type.shape[axis]);
  if (padded.inside) {
    task.operands[0].form = Form::of(axis, padded.inside->rows);
  } else {
    task.operands.erase(task.operands.begin());
  }
  task.emit = [=, emit = task.emit](DeviceCode& code, const Vars& operands) {
    const Var window = padded.assemble(code, Form::of(axis, rows).share_of(type), axis, operands[0],
                                       code.constant({type.dtype, 0}),
                                       std::vector(rows.devices(), Range{0, rows.count}));
    return emit(code, {window, operands.back()});
  };
}

/// The sum of `term` over the rows of a window that are `real` on each device. Zeros cannot stand
/// in for rows beyond the ends of the array, since 0 times infinity is NaN. So the window is cut
/// where any device's real rows begin or end, and each device leaves out the terms of the other
/// pieces.
Var sum_over_real_rows(DeviceCode& code, const std::vector<Range>& real, std::int64_t count,
                       const std::function<Var(Range piece)>& term) {
  std::set<std::int64_t> ends{count};
  for (const Range rows : real) {
    if (!rows.empty()) ends.insert({rows.first, rows.end});
  }
  ends.erase(0);
  std::optional<Var> total;
  for (std::int64_t first = 0; const std::int64_t end : ends) {
    const Range piece{std::exchange(first, end), end};
    const Var all = term(piece);
    const auto kept_for = [&](Range rows) {
      return intersection(rows, piece).empty() ? Range() : Range{0, code.type(all).shape[0]};
    };
    const Var own = code.keep_only(all, 0, detail::each(real, kept_for), {});
    total = total ? code.add(kAdd, {*total, own}) : own;
  }
  return *total;
}

Task forward_task(const Step& step, const Way& way, const Geometry& geometry, const Rows& rows) {
  const Rows input = rows_before(rows, geometry.stride, -geometry.low, geometry.reach);
  Task task = task_for(step, way, &rows);
  task.emit = [conv = geometry.of_rows(input.count)](DeviceCode& code, const Vars& operands) {
    return code.add_all(kConv(conv), operands);
  };
  surround_with_zeros(task, step.operand(0), geometry.axis, input);
  return task;
}

/// The output rows that read any of these input rows give those, and a few more on each side.
Task input_gradient_task(const Step& step, const Way& way, const Geometry& geometry,
                         const Rows& rows) {
  const std::int64_t stride = geometry.stride, low = geometry.low, reach = geometry.reach;
  const auto readers_of = [&](Range input) {
    return Range{ceil_quotient(input.first + low - reach + 1, stride),
                 floor_quotient(input.end - 1 + low, stride) + 1};
  };
  Rows output{1, {}, {}}, within = rows;
  for (int device = 0; device < rows.devices(); ++device) {
    const Range readers = readers_of(Range{0, rows.count} + rows.starts[device]);
    // With a stride longer than the kernel, the first rows may have no reader.
    const std::int64_t start =
        std::min(readers.first, floor_quotient(rows.starts[device] + low, stride));
    output.starts.push_back(start);
    output.needed.push_back(rows.needed[device].empty() ? Range()
                                                        : readers_of(rows.needed[device]));
    output.count = std::max(output.count, readers.end - start);
    within.starts[device] -= start * stride - low;
  }
  const int axis = geometry.axis;
  const std::vector<Range> real = detail::each(output.starts, [&](std::int64_t start) {
    return intersection(Range{0, step.operand(0).shape[axis]} - start, {0, output.count});
  });
  Task task = task_for(step, way, &rows);
  task.emit = [=](DeviceCode& code, const Vars& operands) {
    const Var kernel = code.to_partial_dtype(operands[1], kAdd);
    const Var total = sum_over_real_rows(code, real, output.count, [&](Range piece) {
      const Var cotangent = code.window(operands[0], axis, piece.first, piece.size());
      const Var term = code.add(kConvInput(geometry.of_rows(piece.size() * stride + reach - 1)),
                                {code.to_partial_dtype(cotangent, kAdd), kernel});
      return code.extend(term, axis, piece.first * stride, (output.count - piece.end) * stride);
    });
    return Vars{code.from_partial_dtype(code.window(total, axis, within), kAdd,
                                        code.type(operands[1]).dtype)};
  };
  surround_with_zeros(task, step.operand(0), geometry.axis, output);
  return task;
}

}  // namespace

Task convolution_task(const Step& step, const Way& way, const Rows& rows) {
  const Geometry geometry(step.op().as<Conv>(), static_cast<int>(way.results[0]));
  return (step.op().is(kConv) ? forward_task : input_gradient_task)(step, way, geometry, rows);
}

Task kernel_gradient_task(const Step& step, const Way& way) {
  const Geometry geometry(step.op().as<Conv>(), static_cast<int>(way.operands[0]));
  Task task = task_for(step, way);
  const Rows output = task.operands[1].form.rows;
  const Rows input = rows_before(output, geometry.stride, -geometry.low, geometry.reach);
  task.results[0].form = Form::partial(kAdd);
  task.emit = [=](DeviceCode& code, const Vars& operands) {
    const auto rows_of = [&](Var operand, std::int64_t first, std::int64_t count) {
      return code.to_partial_dtype(code.window(operand, geometry.axis, first, count), kAdd);
    };
    return Vars{
        sum_over_real_rows(code, output.needed_in_windows(), output.count, [&](Range piece) {
          const std::int64_t count = (piece.size() - 1) * geometry.stride + geometry.reach;
          return code.add(kConvKernel(geometry.of_rows(count)),
                          {rows_of(operands[0], piece.first * geometry.stride, count),
                           rows_of(operands[1], piece.first, piece.size())});
        })};
  };
  surround_with_zeros(task, step.operand(0), geometry.axis, input);
  return task;
}

}  // namespace weft::ir::partition
