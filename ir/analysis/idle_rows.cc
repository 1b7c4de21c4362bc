#include "weft/ir/analysis/idle_rows.h"

#include <algorithm>

#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"

namespace weft::ir {

IdleRows::IdleRows(const Program& program, Var active)
    : program_(program), active_(active), producers_(program.var_count()) {
  for (const Equation& equation : program.equations()) {
    for (const Var output : equation.outputs) producers_[output] = &equation;
  }
}

Var IdleRows::behind_reshapes(Var var) const {
  while (producers_[var] && producers_[var]->op.is(kReshape)) var = producers_[var]->inputs[0];
  return var;
}

// `active` may have been given more axes of one element, so that it broadcasts.
bool IdleRows::chooses_by_row(const Equation* equation) const {
  if (!equation || !equation->op.is(kSelect)) return false;
  const Var flags = equation->inputs[0];
  return std::ranges::count(program_.type(flags).shape, program_.type(active_).size()) > 0 &&
         behind_reshapes(flags) == active_;
}

bool IdleRows::drops_their_windows(const Equation* scatter) const {
  if (!scatter || !is_scatter(scatter->op) || scatter->op.as<Windows>().clamp) return false;
  return std::any_of(scatter->inputs.begin() + 2, scatter->inputs.end(), [&](Var index) {
    const Equation* choice = producers_[behind_reshapes(index)];
    const Equation* idle = chooses_by_row(choice) ? producers_[choice->inputs[2]] : nullptr;
    return idle && idle->op.is(kConstant) && idle->op.as<Constant>().value.as<double>() == -1;
  });
}

Var IdleRows::source_of(Var var) const {
  while (true) {
    const Equation* equation = producers_[var];
    if (chooses_by_row(equation)) {
      var = equation->inputs[2];
    } else if (drops_their_windows(equation)) {
      var = equation->inputs[0];
    } else {
      return var;
    }
  }
}

std::optional<std::int64_t> tested_input(const Program& test) {
  if (test.equations().size() != 1) return std::nullopt;
  const Equation& any = test.equations()[0];
  if (!any.op.is(kReduceMax) || any.outputs[0] != test.outputs()[0] ||
      test.type(any.inputs[0]).rank() != 1) {
    return std::nullopt;
  }
  return std::ranges::find(test.inputs(), any.inputs[0]) - test.inputs().begin();
}

bool leaves_idle_rows_alone(const Op& while_loop) {
  const Program& body = while_loop.programs()[1];
  const std::int64_t constants = while_loop.as<While>().constants;
  const std::optional<std::int64_t> tested = tested_input(while_loop.programs()[0]);
  if (!tested || *tested < constants) return false;
  const Var active = body.inputs()[*tested];
  const IdleRows idle(body, active);
  for (std::size_t i = 0; i < body.outputs().size(); ++i) {
    const Var before = body.inputs()[constants + i], after = body.outputs()[i];
    const Equation* next = idle.producer(after);
    const bool stays =
        before == active ? next && next->op.is(kAnd) && std::ranges::count(next->inputs, active) > 0
                         : idle.source_of(after) == before;
    if (!stays) return false;
  }
  return true;
}

}  // namespace weft::ir
