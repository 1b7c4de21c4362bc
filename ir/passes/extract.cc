#include "weft/ir/passes/extract.h"

#include <set>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir {

Program extract(const Program& program, std::span<const Equation* const> equations,
                std::span<const Var> inputs, std::span<const Var> outputs) {
  Rewriter rewriter(program);
  rewriter.copy_as_inputs(inputs);
  for (const Equation* equation : equations) rewriter.copy(*equation);
  return std::move(rewriter).finish_with_old(outputs);
}

Program with_inputs(const Program& program, std::span<const Type> types,
                    std::span<const std::int64_t> positions) {
  Rewriter rewriter;
  Vars outputs = rewriter.call(program, detail::picked(rewriter.add_inputs(types), positions));
  return std::move(rewriter).finish(std::move(outputs));
}

Program with_outputs(const Program& program, std::span<const std::int64_t> positions) {
  Rewriter rewriter;
  const Vars outputs = rewriter.call(program, rewriter.add_inputs(program.input_types()));
  return std::move(rewriter).finish(detail::picked(outputs, positions));
}

Program with_first_outputs(const Program& program, std::int64_t count) {
  if (count == std::ssize(program.outputs())) return program;
  return with_outputs(program, detail::flagged_positions(detail::Mask(count, true)));
}

namespace {

/// Adds the primitives of the ops that were awaited to `awaited`.
Program silenced(const Program& program, std::set<const Primitive*>& awaited) {
  if (!program.has_effects()) return program;
  Rewriter rewriter(program);
  rewriter.copy_as_inputs(program.inputs());
  for (const Equation& equation : program.equations()) {
    const Op& op = equation.op;
    if (op.is_awaited()) awaited.insert(&op.primitive());
    if (op.is_effect() && equation.outputs.empty()) continue;
    rewriter.copy(equation, map_programs(op.awaited(false), [&](const Program& nested) {
                    return silenced(nested, awaited);
                  }));
  }
  return std::move(rewriter).finish_with_old(program.outputs());
}

}  // namespace

Program without_effects(const Program& program) {
  std::set<const Primitive*> awaited;
  Program silent = silenced(program, awaited);
  if (!awaited.empty()) silent = eliminate_dead_code(silent);
  for (const Primitive* primitive : awaited) {
    if (!any_op(silent, [&](const Op& op) { return op.is(*primitive); })) continue;
    detail::fail(
        "`{}` would be computed a second time here, and an interpreter with state would see it "
        "twice. Apply it outside the custom function or primitive, or give the loop max_steps",
        primitive->name());
  }
  return silent;
}

}  // namespace weft::ir
