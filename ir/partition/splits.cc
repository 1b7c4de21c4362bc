#include "weft/ir/partition/splits.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"

namespace weft::ir::partition {
namespace {

using detail::before, detail::from, detail::picked;
using enum Way::Kind;
using SharedAnalysis = std::shared_ptr<const Analysis>;

/// That of the longest operand that is split along with the result. An elementwise op is at home as
/// soon as one operand is.
std::int64_t home_of_result(const Step& step, const Way& way) {
  const std::int64_t extent = step.result().shape[way.results[0]];
  std::int64_t home = 0;
  for (int i = 0; i < step.operand_count(); ++i) {
    if (way.operands[i] == kNotSplit || way.operands[i] != step.state(i).axis) continue;
    if (way.is(kElementwise) && step.state(i).home == extent) return extent;
    home = std::max(home, step.state(i).home);
  }
  return home == 0 ? extent : home;
}

bool keeps_rows_in_place(const Step& step, std::int64_t axis) {
  const Op& op = step.op();
  if (op.is(kSlice) && op.as<Slice>().step[axis] != 1) return false;
  return !op.is(kReshape) && !op.is(kTranspose) && !op.is(kBroadcast) &&
         (op.family() == Family::kElementwise ||
          step.operand(0).shape[axis] == step.result().shape[axis]);
}

/// That of all split operands, if they have one and the op goes along rows of a view of it.
std::optional<Var> common_origin(const Step& step, const Way& way) {
  std::optional<Var> common;
  bool meets_view = way.is(kView);
  for (int i = 0; i < step.operand_count(); ++i) {
    const State& state = step.state(i);
    if (state.axis == kNotSplit) continue;
    const Var origin = state.origin.value_or(step.equation.inputs[i]);
    if (state.axis != way.operands[i] || origin != common.value_or(origin)) return std::nullopt;
    common = origin;
    meets_view |= state.origin.has_value();
  }
  const bool has_wider_rows = way.is(kElementwise) && common &&
                              step.analysis.program.type(*common).size() > 2 * step.result().size();
  return meets_view && !has_wider_rows && keeps_rows_in_place(step, way.results[0]) ? common
                                                                                    : std::nullopt;
}

void set_results(Analysis& analysis, const Equation& equation, Way& way, const Dims& pins) {
  const Step step{analysis, equation};
  for (int i = 0; i < way.results.size(); ++i) {
    const Var result = equation.outputs[i];
    const bool is_whole = way.results[i] == kNotSplit;
    State& state = analysis.states[result];
    state =
        State::stored(step.result(i),
                      static_cast<int>(is_whole && !pins.empty() ? pins[result] : way.results[i]));
    if (state.axis == kNotSplit) state.combiner = way.combiner;
    if (is_whole || !way.is_lazy) continue;
    const std::int64_t extent = std::exchange(state.home, home_of_result(step, way));
    state.origin = common_origin(step, way);
    if (way.is(kElementwise)) way.is_lazy = state.home != extent || state.origin;
  }
}

bool reads_most(const Program& program, const Equation& equation, Var operand) {
  const Op& op = equation.op;
  if (op.is(kSlice)) return !is_narrow(op.as<Slice>(), program.type(operand).shape, kNotSplit);
  return op.is(kPad) || op.is(kConcatenate) || op.family() == Family::kWindow;
}

void count_uses(Analysis& analysis) {
  const Program& program = analysis.program;
  for (const Equation& equation : program.equations()) {
    for (const Var output : equation.outputs) analysis.producers[output] = &equation;
    for (const Var input : equation.inputs) {
      ++analysis.uses[input];
      if (reads_most(program, equation, input)) analysis.is_widely_read[input] = true;
    }
  }
  for (const Var output : program.outputs()) ++analysis.uses[output];
}

// Control flow.

/// An operand as a nested program sees it.
State passed_in(const Step& step, std::int64_t operand) {
  return State::stored(step.operand(operand), step.state(operand).axis);
}

/// One row of a scan's xs. If those are split by trips, each trip would find its row on one device.
/// So they are split along their longest other axis instead, or else gathered.
State passed_in_by_rows(const Step& step, std::int64_t operand) {
  const Type row{step.operand(operand).dtype, drop(step.operand(operand).shape, {0})};
  const int axis = step.state(operand).axis;
  if (axis != 0) return State::stored(row, axis == kNotSplit ? kNotSplit : axis - 1);
  const auto* longest = std::ranges::max_element(row.shape);
  if (row.rank() == 0 || *longest < step.devices()) return {};
  return State::stored(row, static_cast<int>(longest - row.shape.begin()));
}

const State& output_state(const Analysis& analysis, std::int64_t output) {
  return analysis.states[analysis.program.outputs()[output]];
}

/// Whether all that happens to a carry is that a partial sum is added to it.
bool accumulates(const Analysis& body, Var carry, Var next) {
  const Equation* sum = body.producers[next];
  if (!sum || !sum->op.is(kAdd) || body.uses[carry] != 1 || body.uses[next] != 1) return false;
  const Var term = sum->inputs[0] == carry ? sum->inputs[1] : sum->inputs[0];
  const Type& type = body.program.type(carry);
  return std::ranges::count(sum->inputs, carry) == 1 && body.states[carry].axis == kNotSplit &&
         body.states[term].combiner == &kAdd && body.uses[term] == 1 &&
         body.program.type(term) == type && Form::partial(kAdd).share_of(type) == type;
}

Way loop_way(const Step& step, const Dims& wishes) {
  const Op& op = step.op();
  const Program& program = op.programs().back();
  const std::int64_t constants = op.is(kScan) ? op.as<Scan>().constants : op.as<While>().constants;
  const std::int64_t carries =
      op.is(kScan) ? op.as<Scan>().carries : step.operand_count() - constants;
  std::vector<State> inputs;
  for (int i = 0; i < step.operand_count(); ++i) {
    inputs.push_back(i < constants + carries ? passed_in(step, i) : passed_in_by_rows(step, i));
  }
  const CountingAxes counting =
      before(picked(step.analysis.counting, step.equation.inputs), constants);
  const auto analysed = [&](const Program& nested) {
    return analyse(nested, step.analysis.mesh_axis, inputs, counting);
  };
  const auto split_carries = [&](const auto& axis_of) {
    bool has_changed = false;
    for (std::int64_t i = 0; i < carries; ++i) {
      if (inputs[constants + i].axis != kNotSplit || axis_of(i) == kNotSplit) continue;
      inputs[constants + i] = State::stored(step.result(i), static_cast<int>(axis_of(i)));
      has_changed = true;
    }
    return has_changed;
  };

  // A carry keeps the first split that it gets, so this ends.
  if (!wishes.empty()) split_carries([&](std::int64_t i) { return wishes[i]; });
  SharedAnalysis body = analysed(program);
  while (split_carries([&](std::int64_t i) { return output_state(*body, i).axis; })) {
    body = analysed(program);
  }

  Way way{.kind = kControl};
  if (op.is(kWhile)) way.nested.push_back(analysed(op.programs()[0]));
  bool has_sums = false;
  for (std::int64_t i = 0; i < carries; ++i) {
    const bool is_tested =
        op.is(kWhile) && way.nested[0]->uses[op.programs()[0].inputs()[constants + i]] > 0;
    if (is_tested || !accumulates(*body, program.inputs()[constants + i], program.outputs()[i]))
      continue;
    inputs[constants + i].combiner = &kAdd;
    has_sums = true;
  }
  way.nested.push_back(has_sums ? analysed(program) : body);
  for (std::int64_t i = 0; i < std::ssize(program.outputs()); ++i) {
    const int axis = i < carries ? inputs[constants + i].axis : output_state(*body, i).axis;
    way.results.push_back(i < carries || axis == kNotSplit ? axis : axis + 1);
  }
  return way;
}

/// The first branch that splits a result decides.
Way cond_way(const Step& step) {
  std::vector<State> inputs;
  for (int i = 1; i < step.operand_count(); ++i) inputs.push_back(passed_in(step, i));
  const CountingAxes counting = from(picked(step.analysis.counting, step.equation.inputs), 1);
  Way way{.kind = kControl, .results = whole_way(step).results};
  for (const Program& branch : step.op().programs()) {
    way.nested.push_back(analyse(branch, step.analysis.mesh_axis, inputs, counting));
    for (int i = 0; i < way.results.size(); ++i) {
      if (way.results[i] == kNotSplit) way.results[i] = output_state(*way.nested.back(), i).axis;
    }
  }
  return way;
}

}  // namespace

Form form_of(const Analysis& analysis, Var var) {
  const State& state = analysis.states[var];
  return state.combiner ? Form::partial(*state.combiner)
                        : Form::blocks(analysis.program.type(var), state.axis, analysis.devices());
}

OpLabels Step::labels() const {
  return label_axes(op(), analysis.program.types(equation.inputs),
                    picked(analysis.counting, equation.inputs));
}

Way control_way(const Step& step, const Dims& wishes) {
  return is_loop(step.op()) ? loop_way(step, wishes) : cond_way(step);
}

bool Step::has_split_operand() const {
  return std::ranges::any_of(equation.inputs,
                             [&](Var var) { return analysis.states[var].axis != kNotSplit; });
}

namespace {

SharedAnalysis analyse(const Program& program, const MeshAxis& mesh_axis,
                       const std::vector<State>& inputs, const CountingAxes& counting,
                       const Dims& pins) {
  const std::size_t vars = program.var_count();
  Analysis analysis{.program = program,
                    .mesh_axis = mesh_axis,
                    .ways = {},
                    .states = std::vector<State>(vars),
                    .counting = find_counting_axes(program, counting),
                    .producers = std::vector<const Equation*>(vars),
                    .uses = std::vector<int>(vars),
                    .is_widely_read = std::vector<bool>(vars)};
  count_uses(analysis);
  for (std::size_t i = 0; i < inputs.size(); ++i) analysis.states[program.inputs()[i]] = inputs[i];
  for (const Equation& equation : program.equations()) {
    const Step step{analysis, equation};
    const bool is_control = is_loop(equation.op) || equation.op.is(kCond);
    set_results(analysis, equation,
                analysis.ways.emplace_back(is_control ? control_way(step) : choose_way(step)),
                pins);
  }
  return std::make_shared<const Analysis>(std::move(analysis));
}

}  // namespace

SharedAnalysis analyse(const Program& program, const MeshAxis& mesh_axis,
                       const std::vector<State>& inputs, const CountingAxes& counting) {
  return analyse(program, mesh_axis, inputs, counting, {});
}

SharedAnalysis analyse_with(const Analysis& first, const Dims& pins) {
  const std::span<const Var> inputs = first.program.inputs();
  return analyse(first.program, first.mesh_axis, picked(first.states, inputs),
                 picked(first.counting, inputs), pins);
}

}  // namespace weft::ir::partition
