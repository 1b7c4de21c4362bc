// What one equation asks of its operands, and the code that it then runs on each device. Internal.
#pragma once

#include <functional>
#include <vector>

#include "weft/ir/partition/device_code.h"
#include "weft/ir/partition/splits.h"

namespace weft::ir::partition {

/// A variable of the unsplit program, in one form.
struct Share {
  Var var;
  Form form;
};

struct Task {
  std::vector<Share> operands, results;
  std::function<Vars(DeviceCode& code, const Vars& operands)> emit;
};

/// One that takes and gives blocks along the way's axes, or these rows if there are any.
Task task_for(const Step& step, const Way& way, const Rows* rows = nullptr);

// views.cc: ops that shift rows. Each gives one window of its result.

Task elementwise_task(const Step& step, const Way& way, const Rows& rows);
Task view_task(const Step& step, const Way& way, const Rows& rows);
Task narrow_slice_task(const Step& step, const Way& way, const std::vector<Rows>& windows);

/// Some rows of an array with padding around it.
struct Padded {
  Padded(const Rows& rows, std::int64_t low, std::int64_t extent);
  /// The window, with `padding` in each device's range wherever `inside` has no needed row.
  Var assemble(DeviceCode& code, const Type& type, int axis, std::optional<Var> share, Var padding,
               const std::vector<Range>& ranges) const;

  Rows rows;
  /// What is needed of the array, if anything.
  std::optional<Overlap> inside;
};

// convolutions.cc

Task convolution_task(const Step& step, const Way& way, const Rows& rows);
Task kernel_gradient_task(const Step& step, const Way& way);

// folds.cc: ops that mix rows.

Task by_rows_task(const Step& step, const Way& way, const Rows& rows);
Task fold_task(const Step& step, const Way& way);
Task linear_task(const Step& step);
Task cumulative_task(const Step& step, const Way& way);
Task check_task(const Step& step, const Way& way);
Task lookup_task(const Step& step, const Way& way);
Task first_few_task(const Step& step, const Way& way);
Task scatter_task(const Step& step, const Way& way, const Rows& rows);

// control.cc. `needs` has what is asked of each result.

Task effect_task(const Step& step);
Task manual_task(const Step& step, const Way& way);
Task control_task(const Step& step, const Way& way, const std::vector<Forms>& needs);

}  // namespace weft::ir::partition
