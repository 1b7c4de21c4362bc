// Reverse mode runs a `while` again from its operands, so a loop around it saves those at each
// trip. If one is a buffer, it is cheaper to take as many steps as the bound, of which the last
// ones idle.
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/transforms/rules/indexed_buffers.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/prepare_loops.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

bool is_short_beside_buffer(const ir::Op& loop, const Mask& varies) {
  const std::int64_t max_steps = loop.as<ir::While>().max_steps;
  if (max_steps < 0 || loop.programs()[0].has_effects()) return false;
  const ir::Program& body = loop.programs()[1];
  const Mask is_indexed = find_indexed_buffers(body).inputs;
  for (const std::int64_t i : flagged_positions(varies)) {
    if (is_indexed[i] && max_steps < body.type(body.inputs()[i]).size()) return true;
  }
  return false;
}

ir::Op counted(const ir::Op& op, Mask varies) {
  if (op.is(ir::kWhile) && is_short_beside_buffer(op, varies)) return counted(as_scan(op), varies);
  if (!op.is(ir::kScan) && !op.is(ir::kCond)) return op;
  if (op.is(ir::kCond)) varies.erase(varies.begin());
  return ir::map_programs(
      op, [&](const ir::Program& nested) { return with_short_loops_counted(nested, varies); });
}

}  // namespace

ir::Op as_scan(const ir::Op& loop) {
  const auto& params = loop.as<ir::While>();
  const ir::Program &test = loop.programs()[0], &body = loop.programs()[1];
  const std::vector<ir::Type> types = body.input_types();
  const auto idle = [&](std::span<const Array> state) { return from(state, params.constants); };
  const std::vector<Traced> branches{trace("while_loop", idle, types), {body, {}}};
  const auto step = [&](std::span<const Array> state) {
    return closed_cond(strict::convert(eval(test, state)[0], i32), branches)(state);
  };
  return ir::kScan({params.constants, std::ssize(body.outputs()), params.max_steps})
      .with_programs({trace("while_loop", step, types).program});
}

ir::Program with_short_loops_counted(const ir::Program& body, const Mask& varies) {
  Mask is_varying(body.var_count());
  for (std::size_t i = 0; i < varies.size(); ++i) is_varying[body.inputs()[i]] = varies[i];
  const auto count = [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
    const ir::Equation& equation = rewriter.old_equation();
    const Mask operands = picked(is_varying, equation.inputs);
    for (const ir::Var output : equation.outputs) is_varying[output] = count_flags(operands) > 0;
    return rewriter.add_all(counted(op, operands), inputs);
  };
  return ir::replace_own_equations(body, count);
}

}  // namespace weft::detail
