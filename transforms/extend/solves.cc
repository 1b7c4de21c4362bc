// An interpreted solve is a solve of the interpreted equation, as long as each value is one array
// with some notes beside it. For other values, such as intervals, the inverse of the interpreted
// operator is not known, and the search is interpreted like any other code.
#include <algorithm>

#include "weft/core/ops/internal.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/transforms/extend/bodies.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/staging/bind_solve.h"
#include "weft/transforms/staging/closed_op.h"

namespace weft::detail {
namespace {

/// Whether each value's first leaf is the array itself, and no other leaf is a float.
bool are_arrays_with_notes(const Values& values, std::span<const ir::Type> types) {
  return std::ranges::equal(values, types, [](const Unpacked& value, const ir::Type& type) {
    const auto has_derivative = [](const Array& leaf) { return is_inexact(leaf.dtype()); };
    return !value.leaves.empty() && value.leaves[0].type() == type &&
           std::ranges::none_of(from(value.leaves, 1), has_derivative);
  });
}

Arrays first_leaves(const Values& values) {
  return each(values, [](const Unpacked& value) { return value.leaves[0]; });
}

/// The interpreted program on first leaves. It captures the operands' notes and the state.
FlatFunction on_first_leaves(const Hooks& hooks, const ir::Program& program,
                             const Values& operands) {
  return [&](std::span<const Array> arrays) {
    Values inputs = joined(operands, each(arrays.subspan(operands.size()), hooks.lift));
    for (std::size_t i = 0; i < operands.size(); ++i) inputs[i].leaves[0] = arrays[i];
    const StateGuard guard(hooks);
    const Values outputs = interpreted(hooks, program)(inputs);
    if (!are_arrays_with_notes(outputs, program.output_types())) {
      fail("{} changes the types of its equation", hooks.interpreter->name_in_errors());
    }
    return first_leaves(outputs);
  };
}

Arrays bind_interpreted(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const ir::Program& search = op.programs()[0];
  std::vector traces{
      trace("fallback", on_first_leaves(hooks, search, operands), search.input_types())};
  for (const ir::Program& program : op.programs().subspan(1)) {
    traces.push_back(trace_for_derivatives(on_first_leaves(hooks, program, operands),
                                           program.input_types(), program.output_types()));
  }
  return bind_with_programs(op, traces, first_leaves(operands));
}

}  // namespace

Values enter_solve(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const ir::Program& search = op.programs()[0];
  const Body body = trace_body(hooks, interpreted(hooks, search), operands);
  const Values results = before(body.outputs, std::ssize(search.outputs()));
  if (!are_arrays_with_notes(operands, search.input_types()) ||
      !are_arrays_with_notes(results, search.output_types())) {
    return replay(hooks, body, operands);
  }
  // The equation says nothing about notes and state, so those are computed beside the op.
  Mask is_beside(leaf_count(body.outputs), true);
  for (std::size_t first = 0; const Unpacked& result : results) {
    is_beside[first] = false;
    first += result.leaves.size();
  }
  const ir::Program beside = ir::eliminate_dead_code(
      ir::without_effects(ir::with_outputs(body.traced.program, flagged_positions(is_beside))));
  const Arrays inputs = each(joined(body.traced.captured, leaves_of(operands)), stop_gradient_of);
  Arrays leaves = spread(eval(beside, inputs), is_beside);
  const Arrays solved = bind_interpreted(hooks, op, operands);
  for (auto next = solved.begin(); const std::int64_t i : flagged_positions(inverted(is_beside))) {
    leaves[i] = *next++;
  }
  return take_outputs(hooks, body, leaves);
}

}  // namespace weft::detail
