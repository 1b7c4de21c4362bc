// Rules for `while`. Reverse mode needs somewhere to keep each step's residuals, so it works only
// where a bound on the steps lets the loop become a scan.

#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/ir/fail.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/loops.h"
#include "weft/transforms/rules/support.h"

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

std::vector<Dual> jvp_while(const ir::Op& op, std::span<const Dual> operands) {
  ir::While params = op.as<ir::While>();
  params.constants *= 2;
  const Arrays inputs = interleaved(operands);
  const std::vector<ir::Type> types = doubled(body_of(op).input_types());
  Mask present = presence(inputs);
  const auto [body, results] = settle_carries(present, params.constants, 2 * carry_count(op),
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

/// A scan of `max_steps` steps, which do nothing once the test has failed.
Arrays run_as_scan(const ir::Op& op, std::span<const Array> operands) {
  const auto& params = op.as<ir::While>();
  const Arrays constants = before(operands, params.constants);
  const Arrays init = from(operands, params.constants);
  const std::vector<ir::Type> types = types_of(init);
  // Inside the branch, the scan's own rule would no longer see what is invariant.
  const Traced step = hoist_invariants(body_of(op), constants);
  const Traced idle = trace("while_loop", [](auto carry) { return joined(carry); }, types);
  const auto step_or_idle = [&](std::span<const Array> carry) {
    const Array goes_on = eval(test_of(op), joined(constants, carry))[0];
    return closed_cond(goes_on.astype(i32), std::vector{idle, step})(carry);
  };
  return closed_scan({0, std::ssize(init), params.max_steps},
                     trace("while_loop", step_or_idle, types))(init);
}

std::vector<Partial> partial_bounded(const ir::Op& op, std::span<const Partial> operands,
                                     Recorder& recorder) {
  const PartialResult result = partial_flat(
      [&](std::span<const Array> inputs) { return run_as_scan(op, inputs); },
      each(operands, [](const Partial& x) { return x.known; }), body_of(op).input_types(), {});
  const Mask is_known = presence(result.known);
  const auto unknown = record(recorder, closed_call(ir::kCall, result.rest),
                              flagged(operands, unknown_flags(operands)));
  return merged(inverted(is_known), flagged(result.known, is_known), unknown);
}

/// A loop of its own computes the known results, and the whole loop runs again for the others.
std::vector<Partial> partial_unbounded(const ir::Op& op, std::span<const Partial> operands,
                                       Recorder& recorder) {
  const auto& params = op.as<ir::While>();
  Mask unknown = unknown_flags(operands);
  const Split body = settle_carries(unknown, params.constants, carry_count(op),
                                    [&](const Mask& inputs, const Mask& carries) {
                                      return split_program(body_of(op), inputs, carries);
                                    });
  const Split test = split_program(test_of(op), unknown);
  if (test.flags[0]) return record(recorder, {op, {}}, operands);

  const ClosedOp known_loop = closed_while(for_flagged(params, inverted(unknown)),
                                           without_residuals(test), without_residuals(body));
  const Arrays known = known_loop(known_values(operands, unknown));
  const ir::Op silent = op.with_programs(each(op.programs(), without_effects));
  return merged(body.flags, known, flagged(record(recorder, {silent, {}}, operands), body.flags));
}

std::vector<Partial> partial_while(const ir::Op& op, std::span<const Partial> operands,
                                   Recorder& recorder) {
  const bool is_bounded = op.as<ir::While>().max_steps >= 0;
  return (is_bounded ? partial_bounded : partial_unbounded)(op, operands, recorder);
}

Arrays transpose_while(const ir::Op& /*op*/, std::span<const Array> /*cotangents*/,
                       std::span<const LinearOperand> /*operands*/) {
  fail(
      "reverse mode cannot go through a while_loop, or a fori_loop with traced bounds, unless its "
      "steps are bounded: add {{.max_steps = n}}, or use scan");
}

/// Goes on while any row does, and carries which rows are active. Finished rows keep their values.
Arrays loop_until_all_rows_end(const ir::Op& op, std::span<const Batched> operands,
                               const BatchAxis& axis) {
  const auto& params = op.as<ir::While>();
  for (const ir::Program& program : op.programs()) refuse_collectives(program, axis);
  if (axis.size == 0) return zero_rows(body_of(op), 0);

  const auto step_and_test = [&](std::span<const Array> inputs) {
    const Arrays next = eval(body_of(op), inputs);
    return joined(next, eval(test_of(op), joined(before(inputs, params.constants), next)));
  };
  const ir::Program row_step = trace("vmap", step_and_test, body_of(op).input_types()).program;
  const Mask mapped =
      joined(before(mapped_flags(operands), params.constants), Mask(carry_count(op), true));
  const Reversible reversible = params.max_steps >= 0 ? Reversible::kYes : Reversible::kNo;
  const auto step = [&](std::span<const Array> state) {
    const Array& active = state.back();
    const auto rows = as_batched(state.first(mapped.size()), mapped);
    return select_rows(active, run_on_active_rows(row_step, rows, active, axis, reversible),
                       state.subspan(params.constants));
  };
  const auto any_active = [](std::span<const Array> state) { return Arrays{any(state.back())}; };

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
  Mask mapped = mapped_flags(operands);
  const Transformed body = settle_carries(
      mapped, params.constants, carry_count(op), [&](const Mask& inputs, const Mask& carries) {
        return batch_program(body_of(op), axis, inputs, carries);
      });
  const Transformed test = batch_program(test_of(op), axis, mapped);
  if (test.flags[0]) {
    return as_batched(loop_until_all_rows_end(op, operands, axis), Mask(carry_count(op), true));
  }
  const ClosedOp loop = closed_while(params, test.traced, body.traced);
  return as_batched(loop(mapped_where(operands, mapped, axis.size)), body.flags);
}

}  // namespace

void add_while_rules(Rules& rules) {
  rules.jvp.add(ir::kWhile, jvp_while);
  rules.partial.add(ir::kWhile, partial_while);
  rules.transpose.add(ir::kWhile, transpose_while);
  rules.batch.add(ir::kWhile, batch_while);
}

}  // namespace weft::detail
