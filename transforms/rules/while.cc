// Rules for `while`. Reverse mode needs somewhere to keep each step's residuals, so it works only
// where the steps are bounded, or are `unlimited` and may be computed again.

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/core/ops/ops.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/hoist_invariants.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/transforms/control.h"
#include "weft/transforms/rules/active_rows.h"
#include "weft/transforms/rules/checkpoints.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/loops.h"
#include "weft/transforms/rules/prepare_loops.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tape.h"

namespace weft::detail {
namespace {

const ir::Program& test_of(const ir::Op& op) { return op.programs()[0]; }
const ir::Program& body_of(const ir::Op& op) { return op.programs()[1]; }
std::int64_t carry_count(const ir::Op& op) { return std::ssize(body_of(op).outputs()); }

/// The parameters for the flagged ones among the operands that `params` describes.
ir::While for_flagged(ir::While params, const Mask& flags) {
  params.constants = count_flags(before(flags, params.constants));
  return params;
}

Arrays run_with_invariants_first(const ir::Op& op, std::span<const Array> operands) {
  const auto& [constants, max_steps] = op.as<ir::While>();
  const auto varying = [&, count = constants](const ir::Program& program) {
    return with_invariants_computed(program, operands.first(count));
  };
  return closed_while({0, max_steps}, varying(test_of(op)),
                      varying(body_of(op)))(operands.subspan(constants));
}

/// A loop that makes no trip must not differentiate its invariants, whose slopes may be infinite.
Arrays run_if_any_trip(const ir::Op& op, std::span<const Array> operands) {
  const auto skip = [&](std::span<const Array> given) {
    return from(given, op.as<ir::While>().constants);
  };
  const std::vector<ir::Type> types = body_of(op).input_types();
  const std::vector branches{
      trace("while_loop", skip, types),
      trace("while_loop", std::bind_front(run_with_invariants_first, op), types)};
  return closed_cond(eval(ir::without_effects(test_of(op)), operands)[0].astype(i32),
                     branches)(operands);
}

bool may_have_infinite_slope(const ir::Program& body, const ir::Equation& equation) {
  const auto is_real = [&](ir::Var var) { return is_inexact(body.type(var).dtype); };
  return equation.op.family() != ir::Family::kShape &&
         std::ranges::any_of(equation.inputs, is_real);
}

std::vector<Dual> jvp_while(const ir::Op& op, std::span<const Dual> operands) {
  ir::While params = op.as<ir::While>();
  // Reverse mode runs a `while` twice, and an interpreter with state must see each op once.
  const bool is_bounded = params.max_steps >= 0 && params.max_steps != unlimited;
  if (is_bounded && ir::has_awaited_ops(op) && !test_of(op).has_effects())
    return (*rules().jvp.find(ir::kScan))(as_scan(op), operands);
  // A bounded loop may be transposed later. With its invariants in front of it, their cotangents
  // are summed over the steps and pulled back once, instead of at every step.
  const auto hoistable = ir::hoistable_equations(body_of(op), params.constants);
  if (params.max_steps >= 0 && !hoistable.empty()) {
    const bool needs_branch =
        std::ranges::any_of(hoistable, std::bind_front(may_have_infinite_slope, body_of(op)));
    return jvp_flat(std::bind_front(needs_branch ? run_if_any_trip : run_with_invariants_first, op),
                    joined(operands));
  }

  // Each operand is followed by its tangent. The test takes those too, and ignores them.
  params.constants *= 2;
  const Arrays inputs = interleaved(operands);
  const std::vector<ir::Type> types = doubled(body_of(op).input_types());
  Mask present = presence(inputs);
  const auto [body, results] =
      settle_carries({"jvp", op, present}, present, params.constants, 2 * carry_count(op),
                     [&](const Mask& flags, const Mask& carries) {
                       return jvp_program(body_of(op), flags, carries);
                     });
  const auto test_primals = [&](std::span<const Array> state) {
    return eval(test_of(op), primals_of(paired(state)));
  };
  const ClosedOp loop = closed_while(for_flagged(params, present),
                                     trace_sparse(test_primals, types, present).traced, body);
  return paired(spread(loop(instantiated(inputs, present, types)), results));
}

/// A loop's body and test, split by which operands are unknown at some step.
struct SplitLoop {
  Mask unknown;
  Split body, test;
};

SplitLoop split_loop(const ir::Op& op, Mask unknown) {
  Split body = settle_carries({"partial", op, unknown}, unknown, op.as<ir::While>().constants,
                              carry_count(op), [&](const Mask& inputs, const Mask& carries) {
                                return split_program(body_of(op), inputs, carries);
                              });
  return {unknown, std::move(body), split_program(test_of(op), unknown)};
}

/// The loop without its effects, in a call so that its transpose is compiled as a whole.
ClosedOp silent_loop(const ir::Op& op) {
  const ir::Op silent = ir::map_programs(op, ir::without_effects);
  const auto run = [&](std::span<const Array> operands) { return bind_all(silent, operands); };
  return closed_call(ir::kCall, trace("while_loop", run, body_of(op).input_types()));
}

/// A loop of its own computes the known results, and the whole loop runs again for the others. So
/// no residuals are kept, whose size would be that of the bound.
std::vector<Partial> partial_while(const ir::Op& op, std::span<const Partial> operands,
                                   Recorder& recorder) {
  const auto [unknown, body, test] = split_loop(op, unknown_flags(operands));
  if (test.flags[0]) return record(recorder, {op, {}}, operands);

  const ClosedOp known_loop = closed_while(for_flagged(op.as<ir::While>(), inverted(unknown)),
                                           without_residuals(test), without_residuals(body));
  const Arrays known = known_loop(known_values(operands, unknown));
  return merged(body.flags, known,
                flagged(record(recorder, silent_loop(op), operands), body.flags));
}

LinearOperand as_fixed(const Array& x) { return {x, x.type()}; }

/// The loop is a scan whose rows are its known carries, from which each step computes its
/// residuals.
Arrays transpose_from_checkpoints(const ir::Op& op, std::span<const Array> cotangents,
                                  std::span<const LinearOperand> operands) {
  const Arrays values = transpose_inputs(operands, {});
  const SplitLoop loop =
      split_loop(ir::map_programs(op, ir::without_effects), inverted(presence(values)));
  if (loop.test.flags[0]) fail_not_linear(op);
  const Arrays known = flagged(values, inverted(loop.unknown));
  const std::int64_t known_count =
      for_flagged(op.as<ir::While>(), inverted(loop.unknown)).constants;
  const Arrays constants = before(known, known_count), start = from(known, known_count);
  const auto with_constants = [&](const Traced& traced) {
    return Traced{traced.program, joined(traced.captured, constants)};
  };
  const Checkpoints checkpoints(with_constants(without_residuals(loop.test)),
                                with_constants(without_residuals(loop.body)), start);

  const Traced residuals = with_constants(loop.body.known);
  const std::int64_t fixed = std::ssize(residuals.captured), linear = count_flags(loop.unknown);
  const auto step = [&](std::span<const Array> inputs) {
    const Arrays all =
        eval(residuals.program, joined(before(inputs, fixed), from(inputs, fixed + linear)));
    return eval(loop.body.rest, joined(from(all, std::ssize(start)), part(inputs, fixed, linear)));
  };
  const auto inputs = joined(each(residuals.captured, as_fixed), flagged(operands, loop.unknown),
                             each(start, as_fixed));
  const ir::Program body =
      trace("while_loop", step, each(inputs, [](const LinearOperand& x) { return x.type; }))
          .program;
  const std::int64_t carries = count_flags(loop.body.flags);
  const Arrays results =
      transpose_steps({fixed + linear - carries, carries, unlimited}, body,
                      flagged(cotangents, loop.body.flags), inputs, checkpoints.rewinder());
  return spread(from(results, fixed), loop.unknown);
}

/// The loop is a scan that stops early. Its known part runs to record residuals, and its linear
/// part then goes back over the steps that were recorded.
Arrays transpose_while(const ir::Op& op, std::span<const Array> cotangents,
                       std::span<const LinearOperand> operands) {
  const auto& params = op.as<ir::While>();
  if (params.max_steps == unlimited) return transpose_from_checkpoints(op, cotangents, operands);
  if (params.max_steps < 0) {
    fail(
        "reverse mode cannot go through a while_loop, or a fori_loop with traced bounds, unless "
        "its steps are bounded: add {{.max_steps = n}}, or use scan");
  }
  // 1. Split the loop into the part that is linear and the part that is known.
  const Arrays values = transpose_inputs(operands, {});
  const auto [linear, body, test] = split_loop(op, inverted(presence(values)));
  if (test.flags[0]) fail_not_linear(op);
  const Arrays known = flagged(values, inverted(linear));
  const Arrays known_constants = before(known, for_flagged(params, inverted(linear)).constants);

  // 2. Run the known part while the test holds, and save each step's residuals on a tape.
  Traced goes_on = without_residuals(test);
  goes_on.captured = joined(goes_on.captured, known_constants);
  Tape tape(params.max_steps);
  const ir::Scan steps{params.constants, carry_count(op), params.max_steps};
  const SplitScan scan = split_scan(steps, body, linear, known, tape.recorder(goes_on));

  // 3. Transpose the linear part, going back over the tape. The residuals get no cotangents.
  const Arrays results =
      transpose_steps(scan.params, scan.body, flagged(cotangents, body.flags),
                      scan.operands(flagged(operands, linear), as_fixed), tape.rewinder());
  return spread(from(results, std::ssize(scan.invariant_residuals)), linear);
}

/// Goes on while any row does, and carries which rows are active. Finished rows keep their values.
Arrays loop_until_all_rows_end(const ir::Op& op, std::span<const Batched> operands,
                               const BatchAxis& axis) {
  const auto& params = op.as<ir::While>();
  for (const ir::Program& program : op.programs()) refuse_collectives(program, axis);
  if (axis.size == 0) return zero_rows(body_of(op), 0);

  // One row's step ends with its test, whose answer is one more carry: whether the row is active.
  const auto step_and_test = [&](std::span<const Array> inputs) {
    const Arrays next = eval(body_of(op), inputs);
    return joined(next, eval(test_of(op), joined(before(inputs, params.constants), next)));
  };
  const ir::Program row_step =
      with_direct_access(trace("vmap", step_and_test, body_of(op).input_types()).program);

  // Rows end at different times, so every carry is mapped.
  const Mask mapped =
      joined(before(mapped_flags(operands), params.constants), Mask(carry_count(op), true));
  const Reversible reversible = params.max_steps >= 0 ? Reversible::kYes : Reversible::kNo;
  Updates carries;
  for (int i = 0; i < carry_count(op); ++i) carries.emplace_back(i, params.constants + i);
  const auto step = [&](std::span<const Array> state) {
    const Array& active = state.back();
    const auto rows = as_batched(state.first(mapped.size()), mapped);
    Arrays next = run_on_active_rows(row_step, rows, active, carries, axis, reversible);
    next.back() = next.back() && active;
    return next;
  };
  const auto any_active = [](std::span<const Array> state) { return Arrays{any(state.back())}; };

  // The rows that pass the first test start as active.
  Arrays start = mapped_where(operands, mapped, axis.size);
  start.push_back(run_on_all_rows(evaluator_of(test_of(op)), as_batched(start, mapped), axis)[0]);
  const std::vector<ir::Type> types = types_of(start);
  const ClosedOp loop =
      closed_while(params, trace("vmap", any_active, types), trace("vmap", step, types));
  return before(loop(start), carry_count(op));
}

std::vector<Batched> batch_while(const ir::Op& op, std::span<const Batched> operands,
                                 const BatchAxis& axis) {
  const auto& params = op.as<ir::While>();
  const SettledFlags memory("vmap " + axis.name, op, mapped_flags(operands));
  Mask mapped = memory.recalled(mapped_flags(operands));
  // The test goes first, since the body is batched in another way if rows may end apart.
  Transformed test = batch_program(test_of(op), axis, mapped);
  if (!test.flags[0]) {
    const Mask start = mapped;
    const Transformed body =
        settle_carries(memory, mapped, params.constants, carry_count(op),
                       [&](const Mask& inputs, const Mask& carries) {
                         return batch_program(body_of(op), axis, inputs, carries);
                       });
    if (mapped != start) test = batch_program(test_of(op), axis, mapped);
    if (!test.flags[0]) {
      const ClosedOp loop = closed_while(params, test.traced, body.traced);
      return as_batched(loop(mapped_where(operands, mapped, axis.size)), body.flags);
    }
  }
  if (auto results = batch_without_unchanged(op, operands, axis)) return *std::move(results);
  return as_batched(loop_until_all_rows_end(op, operands, axis), Mask(carry_count(op), true));
}

}  // namespace

void add_while_rules(Rules& rules) {
  rules.jvp.add(ir::kWhile, on_prepared_loop(jvp_while));
  rules.partial.add(ir::kWhile, partial_while);
  rules.transpose.add(ir::kWhile, transpose_while);
  rules.batch.add(ir::kWhile, batch_while);
}

}  // namespace weft::detail
