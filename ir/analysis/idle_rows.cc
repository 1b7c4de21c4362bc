#include "weft/ir/analysis/idle_rows.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

/// The position of `active` among the inputs, if the test is `any(active)` of a vector.
std::optional<std::int64_t> tested_input(const Program& test) {
  if (test.equations().size() != 1) return std::nullopt;
  const Equation& any = test.equations()[0];
  if (!any.op.is(kReduceMax) || any.outputs[0] != test.outputs()[0] ||
      test.type(any.inputs[0]).rank() != 1) {
    return std::nullopt;
  }
  return std::ranges::find(test.inputs(), any.inputs[0]) - test.inputs().begin();
}

}  // namespace

bool leaves_idle_rows_alone(const Op& while_loop) {
  const Program& body = while_loop.programs()[1];
  const std::int64_t constants = while_loop.as<While>().constants;
  const std::optional<std::int64_t> tested = tested_input(while_loop.programs()[0]);
  if (!tested || *tested < constants) return false;
  const Var active = body.inputs()[*tested];

  std::vector<const Equation*> producers(body.var_count());
  for (const Equation& equation : body.equations()) {
    for (const Var output : equation.outputs) producers[output] = &equation;
  }
  // It may have been given more axes of one element, so that it broadcasts.
  const auto is_active = [&](Var var) {
    if (std::ranges::count(body.type(var).shape, body.type(active).size()) == 0) return false;
    while (producers[var] && producers[var]->op.is(kReshape)) var = producers[var]->inputs[0];
    return var == active;
  };
  for (std::size_t i = 0; i < body.outputs().size(); ++i) {
    const Var before = body.inputs()[constants + i];
    const Equation* next = producers[body.outputs()[i]];
    if (!next) return false;
    const bool stays =
        before == active
            ? next->op.is(kAnd) && std::ranges::count(next->inputs, active) > 0
            : next->op.is(kSelect) && is_active(next->inputs[0]) && next->inputs[2] == before;
    if (!stays) return false;
  }
  return true;
}

}  // namespace weft::ir
