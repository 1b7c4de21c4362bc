#include "weft/lowering/stablehlo/checks.h"

#include <cmath>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering::stablehlo {
namespace {

using detail::joined;

bool is_check(const ir::Op& op) { return op.is(ir::kCheck); }

/// A loop that follows a failed check might never end on what that has left.
bool needs_verdict(const ir::Op& op) { return is_check(op) || op.is(ir::kWhile); }

ir::Program with_verdict(const ir::Program& program);

/// The test may hold checks too. One that fails there ends the loop, and so fails again afterwards.
ir::Vars add_while(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& operands) {
  const ir::Program test = with_verdict(op.programs()[0]);
  const ir::Program goes_on = program_of(test.input_types(), [&](const Symbols& state) {
    const Symbols answers = call(test, state);
    return Symbols{answers[0] & answers[1]};
  });
  ir::Vars last =
      rewriter.add_all(op.with_programs({goes_on, with_verdict(op.programs()[1])}), operands);
  const ir::Vars constants = detail::before(operands, op.as<ir::While>().constants);
  last.back() = rewriter.call(test, joined(constants, last)).back();
  return last;
}

/// Adds an op that is or holds a check or a loop. The verdict is the last operand and the last
/// result.
ir::Vars add_with_verdict(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& operands) {
  if (is_check(op)) {
    const Dims axes = Dims::range(0, rewriter.type(operands[0]).rank());
    const ir::Var holds =
        axes.empty() ? operands[0] : rewriter.add(ir::kReduceMin({axes}), {operands[0]});
    return {rewriter.add(ir::kAnd, {operands.back(), holds})};
  }
  if (op.is(ir::kWhile)) return add_while(rewriter, op, operands);
  const ir::Op nested = ir::map_programs(op, with_verdict);
  if (op.is(ir::kCond)) return rewriter.add_all(nested, operands);
  ir::Scan scan = op.as<ir::Scan>();
  ++scan.carries;
  return rewriter.add_all(nested.with(scan), operands);
}

/// The program with one more input and output: whether all checks have held so far.
ir::Program with_verdict(const ir::Program& program) {
  ir::Rewriter rewriter;
  ir::Vars renamed(program.var_count());
  for (const ir::Var input : program.inputs()) {
    renamed[input] = rewriter.add_input(program.type(input));
  }
  ir::Vars verdict{rewriter.add_input({bool_, {}})};
  for (const auto& [op, inputs, outputs, location] : program.equations()) {
    rewriter.set_location(location);
    const ir::Vars operands = detail::picked(renamed, inputs);
    const bool checks = ir::any_op(op, needs_verdict);
    const ir::Vars results = checks ? add_with_verdict(rewriter, op, joined(operands, verdict))
                                    : rewriter.add_all(op, operands);
    if (checks) verdict = {results.back()};
    for (std::size_t i = 0; i < outputs.size(); ++i) renamed[outputs[i]] = results[i];
  }
  return std::move(rewriter).finish(joined(detail::picked(renamed, program.outputs()), verdict));
}

Symbol spoilt_unless(Symbol ok, Symbol result) {
  const DType dtype = result.type().dtype;
  if (is_inexact(dtype)) return nan_unless(ok, result);
  if (dtype == bool_) return ok & result;
  return choice(ok, result, result.constant(is_signed_integer(dtype) ? -INFINITY : INFINITY));
}

}  // namespace

ir::Program checks_into_results(const ir::Program& program) {
  if (!ir::any_op(program, is_check)) return program;
  ir::Rewriter rewriter;
  ir::Vars inputs = rewriter.add_inputs(program.input_types());
  inputs.push_back(rewriter.constant(ir::Scalar::of(true)));
  ir::Vars results = rewriter.call(with_verdict(program), inputs);
  const Symbol ok{&rewriter, results.back()};
  results.pop_back();
  for (ir::Var& result : results) result = spoilt_unless(ok, {&rewriter, result}).var;
  return std::move(rewriter).finish(std::move(results));
}

}  // namespace weft::lowering::stablehlo
