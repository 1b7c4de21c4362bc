// Convolutions along a spatial axis that is split. Each device convolves its rows and their halos,
// with zeros in place of the padding.
#include <algorithm>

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
  Task task = task_for(step, way, &rows);
  task.emit = [within, axis = geometry.axis,
               conv = geometry.of_rows(output.count * stride + reach - 1)](DeviceCode& code,
                                                                           const Vars& operands) {
    return Vars{code.window(code.add(kConvInput(conv), operands), axis, within)};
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
    const Var cotangent =
        code.keep_only(operands[1], geometry.axis, output.needed_in_windows(), {});
    return code.add_all(
        kConvKernel(geometry.of_rows(input.count)),
        {code.to_partial_dtype(operands[0], kAdd), code.to_partial_dtype(cotangent, kAdd)});
  };
  surround_with_zeros(task, step.operand(0), geometry.axis, input);
  return task;
}

}  // namespace weft::ir::partition
