#include "weft/ir/partition/plan.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/value.h"

namespace weft::ir::partition {
namespace {

using detail::each;
using enum Way::Kind;
using Tasks = std::vector<Task>;

/// A value that is needed in more windows than these is stored.
constexpr std::size_t kMaxViewWindows = 64, kMaxComputedWindows = 8;
/// Neighbours may both compute the rows at their border: so many, or a quarter of a block.
constexpr std::int64_t kMaxRepeatedRows = 8;
/// A device's rows of a concatenation are a choice between all its pieces.
constexpr int kMaxAdoptedPieces = 8;

/// The needs as rows along `axis`, unless one cannot be put so.
std::optional<Forms> as_rows(const Step& step, Forms needs, int axis) {
  for (Form& need : needs) {
    if (need.is(Form::Kind::kWhole)) {
      const Rows all = on_all_devices({0, step.result().shape[axis]}, step.devices());
      need = {Form::Kind::kRows, axis, all, nullptr, need.product};
    }
    if (need.axis != axis) return std::nullopt;
  }
  return needs;
}

/// The fewest windows that serve the needs, unless they take much more work than a block.
std::optional<std::vector<Rows>> few_windows(const Step& step, const Forms& needs) {
  std::vector<Rows> windows;
  for (const Form& need : needs) {
    std::optional<Rows> both;
    const auto other = std::ranges::find_if(
        windows, [&](const Rows& rows) { return (both = merged(rows, need.rows)).has_value(); });
    both ? * other = *both : windows.emplace_back(need.rows);
    if (windows.size() > kMaxComputedWindows) return std::nullopt;
  }
  std::int64_t rows = 0;
  for (const Rows& window : windows) rows += window.count;
  const std::int64_t block = ceil_div(step.result().shape[needs[0].axis], step.devices());
  if (rows > block + std::max(kMaxRepeatedRows, block / 4)) return std::nullopt;
  return windows;
}

Task window_task(const Step& step, const Way& way, const Rows& rows) {
  switch (way.kind) {
    case kElementwise:
      return elementwise_task(step, way, rows);
    case kView:
      return view_task(step, way, rows);
    case kNarrowSlice:
      return narrow_slice_task(step, way, {rows});
    case kConvolution:
      return convolution_task(step, way, rows);
    case kScatter:
      return scatter_task(step, way, rows);
    default:
      return by_rows_task(step, way, rows);
  }
}

/// A view costs nothing, so each need passes through it by itself.
Task pass_on(const Step& step, const Way& way, const Form& need) {
  Task task = view_task(step, way, need.rows);
  task.results[0].form = need;
  for (Share& operand : task.operands) operand.form.product = need.product;
  return task;
}

/// Such as `u[5, 5]`. All devices need it, so it is no halo, and could share none.
bool sends_a_corner_to_all(const Step& step, const Forms& needs) {
  const int axis = needs[0].axis;
  return step.op().is(kSlice) && step.state(0).axis == axis &&
         step.state(0).home == step.operand(0).shape[axis] &&
         is_narrow(step.op().as<Slice>(), step.operand(0).shape, axis) &&
         std::ranges::all_of(needs, &Rows::are_alike, &Form::rows);
}

/// Computes just the windows that are needed, if that is cheap. The needs are rows along one axis.
std::optional<Tasks> lazy_tasks(const Step& step, const Way& way, const Forms& needs) {
  if (way.is(kView) || way.is(kNarrowSlice)) {
    if (needs.size() > kMaxViewWindows) return std::nullopt;
    if (way.is(kView) && !sends_a_corner_to_all(step, needs)) {
      return each(needs, [&](const Form& need) { return pass_on(step, way, need); });
    }
    return Tasks{narrow_slice_task(step, way, each(needs, [](auto& need) { return need.rows; }))};
  }
  const std::optional<std::vector<Rows>> windows = few_windows(step, needs);
  if (!windows || (windows->size() > 1 && !way.is(kElementwise))) return std::nullopt;
  return each(*windows, [&](const Rows& rows) { return window_task(step, way, rows); });
}

/// For a value that would be whole, such as noise that is added to a split array. If its users need
/// only some rows, no others are computed.
std::optional<Tasks> adopted_tasks(const Step& step, const Forms& needs) {
  if (step.op().is(kConcatenate) && step.operand_count() > kMaxAdoptedPieces) return std::nullopt;
  if (const int axis = common_axis(needs); axis != kNotSplit) {
    const std::optional<Way> way = way_along(step, axis);
    return way && !way->is(kCumulative) ? lazy_tasks(step, *way, needs) : std::nullopt;
  }
  // Equal constants have been merged, and their users may be split along any axes.
  if (needs.size() == 1 || (!step.op().is(kBroadcast) && !step.op().is(kIota))) return std::nullopt;
  Tasks tasks;
  for (const Form& need : needs) {
    tasks.push_back(
        adopted_tasks(step, {need}).value_or(Tasks{task_for(step, whole_way(step))})[0]);
  }
  return tasks;
}

/// Adding up partial sums first saves a collective. Other linear ops wait for that only if it
/// comes.
bool stays_partial(const Step& step, const Forms& needs) {
  return step.op().is(kAdd) || step.op().is(kSub) || step.op().is(kReduceSum) ||
         std::ranges::count(needs, Form::partial(kAdd)) > 0;
}

/// The gradient of a split table. Its few updates should travel, and not a whole table of sums.
bool scatters_little(const Step& step, const Way& way) {
  return way.is(kFold) && step.op().family() == Family::kIndex &&
         step.operand(1).size() < step.result().size();
}

Task stored_task(const Step& step, const Way& way) {
  switch (way.kind) {
    case kWhole:
    case kLinear:
      return step.op().has_effects() ? effect_task(step) : task_for(step, whole_way(step));
    case kIdentity:
      return task_for(step, way);
    case kManual:
      return manual_task(step, way);
    case kCumulative:
      return cumulative_task(step, way);
    case kCheckRows:
      return check_task(step, way);
    case kFold:
      return fold_task(step, way);
    case kFirstFew:
      return first_few_task(step, way);
    case kLookup:
      return lookup_task(step, way);
    default:
      if (step.op().is(kConvKernel) && way.is(kConvolution)) return kernel_gradient_task(step, way);
      return window_task(step, way, blocks_of(step.result().shape[way.results[0]], step.devices()));
  }
}

Tasks tasks_for(const Step& step, const Way& way, const std::vector<Forms>& needs) {
  if (way.is(kControl)) return {control_task(step, way, needs)};
  if (way.is(kLinear) && stays_partial(step, needs[0])) return {linear_task(step)};
  std::optional<Tasks> tasks;
  if (way.is_lazy) {
    const std::optional<Forms> rows = as_rows(step, needs[0], static_cast<int>(way.results[0]));
    if (rows) tasks = lazy_tasks(step, way, *rows);
  } else if (needs.size() == 1 &&
             (way.is(kWhole) || way.is(kLinear) || scatters_little(step, way))) {
    tasks = adopted_tasks(step, needs[0]);
  }
  return tasks ? std::move(*tasks) : Tasks{stored_task(step, way)};
}

}  // namespace

Task task_for(const Step& step, const Way& way, const Rows* rows) {
  const auto shares = [&](const Vars& vars, const Dims& axes) {
    std::vector<Share> list;
    for (int i = 0; i < axes.size(); ++i) {
      const auto axis = static_cast<int>(axes[i]);
      list.push_back(
          {vars[i], rows && axis != kNotSplit
                        ? Form::of(axis, *rows)
                        : Form::blocks(step.analysis.program.type(vars[i]), axis, step.devices())});
    }
    return list;
  };
  Task task{shares(step.equation.inputs, way.operands), shares(step.equation.outputs, way.results),
            [op = step.op()](DeviceCode& code, const Vars& operands) {
              return code.add_all(op, operands);
            }};
  for (int i = 0; i < way.operands.size(); ++i) {
    if (is_product(step.op()) && way.operands[i] == kNotSplit && step.state(i).axis != kNotSplit) {
      task.operands[i].form.product = fingerprint(step.op());
    }
  }
  return task;
}

Plan::Plan(std::shared_ptr<const Analysis> analysis, Forms outputs)
    : analysis_(std::move(analysis)),
      outputs_(std::move(outputs)),
      needs_(analysis_->program.var_count()),
      tasks_(analysis_->ways.size()) {
  const Program& program = analysis_->program;
  for (std::size_t i = 0; i < outputs_.size(); ++i) ask({program.outputs()[i], outputs_[i]});
  for (std::size_t i = tasks_.size(); i-- > 0;) {
    const Equation& equation = program.equations()[i];
    const std::vector<Forms> needs = detail::picked(needs_, equation.outputs);
    if (std::ranges::all_of(needs, &Forms::empty) && !equation.op.has_effects()) continue;
    tasks_[i] = tasks_for({*analysis_, equation}, analysis_->ways[i], needs);
    for (const Task& task : tasks_[i]) {
      for (const Share& operand : task.operands) ask(operand);
    }
  }
}

void Plan::ask(const Share& share) {
  Forms& needs = needs_[share.var];
  if (std::ranges::find(needs, share.form) == needs.end()) needs.push_back(share.form);
}

Program Plan::emit(const std::vector<Forms>& inputs, Reasons& reasons) const {
  const Program& program = analysis_->program;
  DeviceCode code(analysis_->mesh_axis, reasons);
  std::vector<Value> values;
  values.reserve(program.var_count());
  for (Var var = 0; var < program.var_count(); ++var)
    values.emplace_back(program.type(var), needs_[var]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Var input = program.inputs()[i];
    for (const Form& form : inputs[i])
      values[input].hold(form, code.add_input(form.share_of(program.type(input))));
  }
  const auto answer = [&](const Share& share) {
    return values[share.var].in_form(code, share.form);
  };

  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    const detail::SiteScope site(detail::site_of(program.equations()[i]));
    code.set_location(program.equations()[i].location);
    for (const Task& task : tasks_[i]) {
      const Vars results = task.emit(code, each(task.operands, answer));
      for (std::size_t k = 0; k < results.size(); ++k) {
        values[task.results[k].var].hold(task.results[k].form, results[k]);
        values[task.results[k].var].scatter_early(code);
      }
    }
  }

  Vars outputs;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Equation* producer = analysis_->producers[program.outputs()[i]];
    const detail::SiteScope site(
        {"the result", producer ? producer->location : detail::current_site().location});
    code.set_location(detail::current_site().location);
    outputs.push_back(answer({program.outputs()[i], outputs_[i]}));
  }
  return std::move(code).finish(std::move(outputs));
}

}  // namespace weft::ir::partition
