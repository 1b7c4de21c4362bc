// Rules for the ops of ir/solves.h. If F(c, x) = 0 defines x, then dx = -A^-1 (dF/dc) dc, where A
// is dF/dx. That is one more linear solve, and so are its derivatives and its transpose. So there
// is a derivative of any order in both modes, and none looks at the search.

#include "weft/ir/solves.h"

#include <algorithm>

#include "weft/ir/passes/extract.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/staging/bind_solve.h"

namespace weft::detail {
namespace {

using enum ir::Implicit::Part;

std::int64_t unknown_count(const ir::Op& op) { return op.as<ir::Implicit>().unknowns; }

/// The operands that all nested programs take as they are.
std::int64_t constant_count(const ir::Op& op) {
  const std::int64_t operands = std::ssize(op.programs()[kSearch].inputs());
  return op.is(ir::kCustomRoot) ? operands : operands - unknown_count(op);
}

/// Whatever the equation prints or checks, the search has done so already.
FlatFunction equation_of(const ir::Op& op) {
  return evaluator_of(ir::without_effects(op.programs()[kEquation]));
}

Arrays tangents_of(std::span<const Dual> duals) {
  return each(duals, [](const Dual& x) { return x.tangent; });
}

Arrays with_zeros(const ir::Op& op, const Arrays& like_x) {
  return instantiated(like_x, Mask(like_x.size(), true), op.programs()[kEquation].output_types());
}

/// A linear solve with another operator. `inverse` is the part of `op` that inverts that one.
ir::Op linear_solve_of(const ir::Op& op, const FlatFunction& apply, ir::Implicit::Part inverse) {
  const ir::Program& solve = op.programs()[inverse];
  const Traced traced = trace_for_derivatives(apply, solve.input_types(), solve.output_types());
  invariant(traced.captured.empty(), "an operator is made of closed programs");
  return ir::kCustomLinearSolve({unknown_count(op)})
      .with_programs({solve, traced.program, solve,
                      op.programs()[inverse == kInverse ? kTransposedInverse : kInverse]});
}

/// Gives the first results the tangents A^-1 `change`.
std::vector<Dual> with_solved_tangents(std::vector<Dual> results, const ir::Op& linear_solve,
                                       const Arrays& constants, const Arrays& change) {
  const Arrays dx = bind_all(linear_solve, joined(constants, with_zeros(linear_solve, change)));
  for (std::size_t i = 0; i < dx.size(); ++i) results[i].tangent = dx[i];
  return results;
}

Array negated(const Array& tangent) {
  return is_absent(tangent) ? tangent : bind_one(ir::kNeg, {tangent});
}

/// A dx = db - dA x.
std::vector<Dual> jvp_linear_solve(const ir::Op& op, std::span<const Dual> operands) {
  const std::vector<Dual> results = jvp_zero(op, operands);
  const std::vector<Dual> constants = before(operands, constant_count(op));
  Arrays change = tangents_of(operands.subspan(constants.size()));
  const std::vector<Dual> product =
      jvp_flat(equation_of(op), joined(constants, before(results, unknown_count(op))));
  for (std::size_t i = 0; i < change.size(); ++i) {
    change[i] = add_tangents(change[i], negated(product[i].tangent));
  }
  if (std::ranges::all_of(change, is_absent)) return results;
  std::vector<ir::Program> programs = joined(op.programs());
  programs[kSearch] = programs[kInverse];
  return with_solved_tangents(results, op.with_programs(programs), primals_of(constants), change);
}

std::vector<Dual> jvp_root(const ir::Op& op, std::span<const Dual> operands) {
  const std::vector<Dual> results = jvp_zero(op, operands), solved = joined(operands, results);
  const FlatFunction equation = equation_of(op);
  const Arrays change = each(tangents_of(jvp_flat(equation, solved)), negated);
  if (std::ranges::all_of(change, is_absent)) return results;

  const auto times_jacobian = [&](std::span<const Array> inputs) {
    std::vector<Dual> duals =
        each(inputs.first(solved.size()), [](const Array& x) { return Dual{x, {}}; });
    for (std::size_t i = 0; i < change.size(); ++i) {
      duals[operands.size() + i].tangent = inputs[solved.size() + i];
    }
    return with_zeros(op, tangents_of(jvp_flat(equation, duals)));
  };
  return with_solved_tangents(results, linear_solve_of(op, times_jacobian, kInverse),
                              primals_of(solved), change);
}

Arrays transpose_linear_solve(const ir::Op& op, std::span<const Array> cotangents,
                              std::span<const LinearOperand> operands) {
  const std::int64_t count = constant_count(op);
  const auto transposed = [&](std::span<const Array> inputs) {
    const auto apply = [&](std::span<const Array> v) {
      return equation_of(op)(joined(inputs.first(count), v));
    };
    return transpose_of_square(apply)(inputs.subspan(count));
  };
  const Arrays constants =
      each(operands.first(count), [&](const LinearOperand& x) { return fixed_operand(op, x); });
  const Arrays sides = with_zeros(op, before(cotangents, unknown_count(op)));
  return joined(Arrays(count), bind_all(linear_solve_of(op, transposed, kTransposedInverse),
                                        joined(constants, sides)));
}

/// All but the constants are mapped, so the batch is one system with a block for each row.
std::vector<Batched> batch_solve(const ir::Op& op, std::span<const Batched> operands,
                                 const BatchAxis& axis) {
  const auto mapped_among = [&](std::size_t inputs) {
    Mask mapped = before(mapped_flags(operands), constant_count(op));
    mapped.resize(inputs, true);
    return mapped;
  };
  const auto for_all_rows = [&](const ir::Program& program) {
    return batch_program(program, axis, mapped_among(program.inputs().size()),
                         Mask(program.outputs().size(), true))
        .traced;
  };
  const Arrays results =
      bind_with_programs(op, each(op.programs(), for_all_rows),
                         mapped_where(operands, mapped_among(operands.size()), axis.size));
  return as_batched(results, Mask(results.size(), true));
}

}  // namespace

void add_solve_rules(Rules& rules) {
  rules.jvp.add({{ir::kCustomLinearSolve, jvp_linear_solve}, {ir::kCustomRoot, jvp_root}});
  rules.transpose.add(ir::kCustomLinearSolve, transpose_linear_solve);
  rules.batch.add({{ir::kCustomLinearSolve, batch_solve}, {ir::kCustomRoot, batch_solve}});
}

}  // namespace weft::detail
