// Loops, branches, `shard_map` and effects. Nested programs are partitioned in the same way, and
// take the device's number first.
#include <algorithm>
#include <memory>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/idle_rows.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/plan.h"

namespace weft::ir::partition {
namespace {

using detail::each, detail::joined;
using SharedPlan = std::shared_ptr<const Plan>;

/// The form of a stack whose rows have this form.
Form stacked(Form form) {
  if (form.is(Form::Kind::kRows)) ++form.axis;
  return form;
}

/// The axis of a result, or else the one along which all its users need it.
int wished_axis(std::int64_t own, const Forms& needs) {
  return own != kNotSplit ? static_cast<int>(own) : common_axis(needs);
}

/// A loop takes a constant in the very forms that it needs, so their halos travel once. Only a
/// weight stays in blocks until a product uses it.
Forms constant_forms(const std::vector<SharedPlan>& plans, const Analysis& body,
                     std::int64_t input) {
  Forms forms;
  for (const SharedPlan& plan : plans) {
    for (const Form& need : plan->needs_of_input(input)) {
      const Form form = need.product.empty() ? need : form_of(body, body.program.inputs()[input]);
      if (std::ranges::count(forms, form) == 0) forms.push_back(form);
    }
  }
  return forms;
}

/// An input that would be whole comes in blocks if nothing else is needed of it.
Form input_form(const Plan& plan, const Analysis& body, std::int64_t input) {
  const Var var = body.program.inputs()[input];
  const Forms& needs = plan.needs_of_input(input);
  const Form blocks = Form::blocks(body.program.type(var), common_axis(needs), body.devices());
  return body.states[var].axis == kNotSplit && needs == Forms{blocks} ? blocks : form_of(body, var);
}

/// A row of a scan's ys. Partial results that the loop has no use for are combined after it.
Form row_form(const Analysis& body, Var row, std::int64_t axis, const Forms& needs) {
  const int stack_axis = wished_axis(axis, needs);
  if (stack_axis > 0) return Form::blocks(body.program.type(row), stack_axis - 1, body.devices());
  return body.uses[row] == 1 ? form_of(body, row) : Form::whole();
}

bool waits_along(const Program& program, const MeshAxis& axis) {
  return std::ranges::count(program.free_axes(), axis.name) > 0;
}

/// What is known of a loop before its code is written.
struct Loop {
  Op op;
  /// For the nested programs. The last is the body's.
  std::vector<SharedPlan> plans = {};
  /// For a test whose devices each look at their own rows, if that is harmless.
  SharedPlan own_test = {};
  std::vector<Forms> inputs = {};
  std::int64_t constants = 1;

  Vars emit(DeviceCode& code, const Vars& operands) const {
    const Program body = plans.back()->emit(inputs, code.reasons());
    const Vars all = joined(Vars{code.device()}, operands);
    if (op.is(kScan)) {
      Scan scan = op.as<Scan>();
      scan.constants = constants;
      return code.add_all(op.with(scan).with_programs({body}), all);
    }
    const Plan& test = own_test && !waits_along(body, code.mesh_axis()) ? *own_test : *plans[0];
    return code.add_all(op.with(While{constants, op.as<While>().max_steps})
                            .with_programs({test.emit(inputs, code.reasons()), body}),
                        all);
  }
};

void plan_test(Loop& loop, const std::shared_ptr<const Analysis>& test) {
  loop.plans.push_back(std::make_shared<Plan>(test, Forms{Form::whole()}));
  // As `vmap` makes it: the rows are independent, so no device need wait for another's.
  const Form goes_on = form_of(*test, test->program.outputs()[0]);
  if (goes_on.is(Form::Kind::kPartial) && leaves_idle_rows_alone(loop.op)) {
    loop.own_test = std::make_shared<Plan>(test, Forms{goes_on});
  }
}

Task loop_task(const Step& step, const Way& way, const std::vector<Forms>& needs) {
  const Op& op = step.op();
  const Analysis& body = *way.nested.back();
  const std::int64_t constants = op.is(kScan) ? op.as<Scan>().constants : op.as<While>().constants;
  const std::int64_t carries =
      op.is(kScan) ? op.as<Scan>().carries : step.operand_count() - constants;
  Task task;
  Forms outputs;
  for (int i = 0; i < way.results.size(); ++i) {
    outputs.push_back(i < carries
                          ? form_of(body, body.program.inputs()[constants + i])
                          : row_form(body, body.program.outputs()[i], way.results[i], needs[i]));
    task.results.push_back(
        {step.equation.outputs[i], i < carries ? outputs[i] : stacked(outputs[i])});
  }
  Loop loop{op};
  if (op.is(kWhile)) plan_test(loop, way.nested[0]);
  loop.plans.push_back(best_plan(way.nested.back(), outputs));
  for (int i = 0; i < step.operand_count(); ++i) {
    const bool is_stacked = i >= constants + carries;
    loop.inputs.push_back(i < constants ? constant_forms(loop.plans, body, i)
                          : is_stacked  ? Forms{input_form(*loop.plans.back(), body, i)}
                                        : Forms{outputs[i - constants]});
    for (const Form& form : loop.inputs.back()) {
      task.operands.push_back({step.equation.inputs[i], is_stacked ? stacked(form) : form});
      loop.constants += i < constants ? 1 : 0;
    }
  }
  task.emit = [loop](DeviceCode& code, const Vars& operands) { return loop.emit(code, operands); };
  return task;
}

Task cond_task(const Step& step, Way way, const std::vector<Forms>& needs) {
  way.operands = {kNotSplit};
  for (int i = 1; i < step.operand_count(); ++i) way.operands.push_back(step.state(i).axis);
  for (int i = 0; i < way.results.size(); ++i)
    way.results[i] = wished_axis(way.results[i], needs[i]);
  Task task = task_for(step, way);
  const Forms outputs = each(task.results, [](const Share& result) { return result.form; });
  const auto inputs =
      each(detail::from(task.operands, 1), [](const Share& x) { return Forms{x.form}; });
  const auto plans = each(way.nested, [&](auto& branch) { return best_plan(branch, outputs); });
  task.emit = [op = step.op(), plans, inputs](DeviceCode& code, Vars operands) {
    operands.insert(operands.begin() + 1, code.device());
    const auto emit = [&](const SharedPlan& plan) { return plan->emit(inputs, code.reasons()); };
    return code.add_all(op.with_programs(each(plans, emit)), operands);
  };
  return task;
}

}  // namespace

Task control_task(const Step& step, const Way& way, const std::vector<Forms>& needs) {
  if (step.op().is(kCond)) return cond_task(step, way, needs);
  // A carry that has met nothing split, as a cotangent may not have, is split for its users.
  Dims wishes = Dims::filled(way.results.size(), kNotSplit);
  for (int i = 0; i < wishes.size(); ++i) {
    if (way.results[i] == kNotSplit) wishes[i] = common_axis(needs[i]);
  }
  const bool has_wishes = std::ranges::count(wishes, kNotSplit) < wishes.size();
  return loop_task(step, has_wishes ? control_way(step, wishes) : way, needs);
}

Task manual_task(const Step& step, const Way& way) {
  Task task = task_for(step, way);
  task.emit = [op = step.op()](DeviceCode& code, Vars operands) {
    const Program& body = op.programs()[0];
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i] = code.reshape(operands[i], body.type(body.inputs()[i]).shape);
    }
    Vars results = code.call(body, operands);
    for (int i = 0; i < std::ssize(results); ++i) {
      if (op.as<Pmap>().out_mapped[i] == 0) continue;
      results[i] = code.reshape(results[i], inserted(code.type(results[i]).shape, 0, 1));
    }
    return results;
  };
  return task;
}

/// An effect happens once, so the first device alone runs it, and sends the others its results.
Task effect_task(const Step& step) {
  Task task = task_for(step, whole_way(step));
  for (Share& result : task.results) result.form = Form::partial(kOr);
  task.emit = [op = step.op(), location = step.equation.location](DeviceCode& code,
                                                                  const Vars& operands) {
    const std::vector<Type> types = each(operands, [&](Var operand) { return code.type(operand); });
    Rewriter first, other;
    first.set_location(location);
    Vars results = first.add_all(op, first.add_inputs(types));
    other.add_inputs(types);
    Vars zeros = each(results, [&](Var result) { return other.filled(first.type(result), {}); });
    const Op once = Op(kCond).with_programs(
        {std::move(first).finish(std::move(results)), std::move(other).finish(std::move(zeros))});
    return each(code.add_all(once, joined(Vars{code.convert(code.device(), i32)}, operands)),
                [&](Var result) { return code.to_partial_dtype(result, kOr); });
  };
  return task;
}

}  // namespace weft::ir::partition
