// Rules for `scan`. Its operands are constants, carries and xs; its results are carries and ys.

#include "weft/transforms/rules/scan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/extract.h"
#include "weft/transforms/autodiff/cotangent_sum.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/indexed_buffers.h"
#include "weft/transforms/rules/loops.h"
#include "weft/transforms/rules/prepare_loops.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// The parameters for the flagged ones among the operands that `params` describes.
ir::Scan for_flagged(ir::Scan params, const Mask& flags) {
  const ScanOperands<bool> groups = grouped(params, flags);
  params.constants = count_flags(groups.constants);
  params.carries = count_flags(groups.carries);
  return params;
}

Arrays run_all_steps(const ir::Scan& params, const Traced& body, const Arrays& operands) {
  return closed_scan(params, body)(operands);
}

/// Transforms the body of a scan over `inputs`, of which some may be absent, and runs it. Carries
/// that start absent and do not stay so start as zeros.
template <class Transform>
Arrays scan_sparse(const SettledFlags& memory, const ir::Scan& params, const Arrays& inputs,
                   std::span<const ir::Type> types, const Transform& transform,
                   const ScanRunner& run = run_all_steps) {
  Mask present = presence(inputs);
  const auto [body, results] =
      settle_carries(memory, present, params.constants, params.carries, transform);
  return spread(run(for_flagged(params, present), body, instantiated(inputs, present, types)),
                results);
}

std::vector<Dual> jvp_scan(const ir::Op& op, std::span<const Dual> operands) {
  const ir::Program& body = op.programs()[0];
  ir::Scan params = op.as<ir::Scan>();
  if (params.length == 0) {
    // The body's invariants would otherwise be differentiated, and their slopes may be infinite.
    return joined(part(operands, params.constants, params.carries),
                  from(jvp_zero(op, operands), params.carries));
  }
  params.constants *= 2;
  params.carries *= 2;
  const Arrays inputs = interleaved(operands);
  return paired(scan_sparse({"jvp", op, presence(inputs)}, params, inputs,
                            doubled(body.input_types()),
                            [&](const Mask& present, const Mask& carries) {
                              return jvp_program(body, present, carries);
                            }));
}

/// What the cotangents of a constant are added to, over `length` steps that each read so many of
/// its windows.
Array starting_sum(const LinearOperand& constant, std::int64_t length, double reads) {
  if (!constant.is_linear() || !is_absent(constant.sum)) return constant.sum;
  const double terms = static_cast<double>(length) * (std::isinf(reads) ? 1 : reads);
  return zeros_of({dtype_of_sum(constant.type.dtype, terms), constant.type.shape});
}

/// `transpose_flat`, with the cotangents of the first inputs added to `sums`: read by read where
/// the program reads only parts, and else at the end.
Arrays transpose_step(const ir::Program& body, const Arrays& inputs, const Arrays& cotangents,
                      const Arrays& sums, const std::vector<double>& reads) {
  const Mask is_read_whole =
      each(before(reads, std::ssize(sums)), [](double n) { return std::isinf(n); });
  const Mask in_place = inverted(is_read_whole);
  Arrays results =
      transpose_flat(body, inputs, cotangents, spread(flagged(sums, in_place), in_place));
  for (const std::int64_t i : flagged_positions(is_read_whole)) {
    if (!is_absent(results[i])) results[i] = strict::convert(results[i], sums[i].dtype());
    results[i] = add_tangents(sums[i], results[i]);
  }
  return results;
}

/// How often the innermost body in a program runs, at most.
double most_trips(const ir::Program& program) {
  double most = 1;
  for (const ir::Equation& equation : program.equations()) {
    const ir::Op& op = equation.op;
    const std::int64_t trips = op.is(ir::kScan)    ? op.as<ir::Scan>().length
                               : op.is(ir::kWhile) ? op.as<ir::While>().max_steps
                                                   : 1;
    for (const ir::Program& nested : op.programs())
      most = std::max(most, static_cast<double>(trips) * most_trips(nested));
  }
  return most;
}

/// A linear body that carries its indexed buffers in the dtype of a long sum. If each step reads
/// the same element of one, then that element's cotangent is such a sum.
ir::Program with_wide_buffers(const ir::Scan& params, const ir::Program& body) {
  const double terms = static_cast<double>(params.length) * most_trips(body);
  const std::vector<int> sources = find_indexed_buffers(body).sources;
  std::vector<ir::Type> types = body.input_types();
  Mask widens(types.size());
  for (std::int64_t i = params.constants; i < params.constants + params.carries; ++i) {
    const DType wide = dtype_of_sum(types[i].dtype, terms);
    widens[i] = sources[i - params.constants] == i && std::ranges::count(sources, i) == 1 &&
                wide != types[i].dtype;
    if (widens[i]) types[i].dtype = wide;
  }
  if (count_flags(widens) == 0) return body;
  const auto update = [](const ir::Op& scatter, Arrays operands) {
    operands[1] = strict::convert(operands[1], operands[0].dtype());
    return bind_one(scatter, operands);
  };
  const auto run = [&](std::span<const Array> inputs) {
    return BufferAccess{strict::convert, update}.run(body, inputs, widens);
  };
  return trace("differentiation", run, types).program;
}

Arrays transpose_scan(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> operands) {
  return transpose_steps(op.as<ir::Scan>(), op.programs()[0], cotangents, operands, run_all_steps);
}

/// The unknown part of a split body takes all residuals first, but a scan's body takes rows last.
/// So (invariant and saved residuals, unknown operands) becomes (invariant, unknown, saved).
ir::Program with_saved_rows_last(const ir::Program& body, const Mask& is_saved) {
  const std::vector<ir::Type> types = body.input_types();
  const Mask goes_last = either(Mask(types.size(), false), is_saved);
  const auto order = joined(flagged_positions(inverted(goes_last)), flagged_positions(goes_last));
  const Dims positions = ir::inverse_permutation(order);
  return ir::with_inputs(body, picked(types, order), {positions.begin(), positions.end()});
}

/// Flags the carries among the inputs, and then the first outputs, of a step with these operands.
Mask carries_in_and_out(const ScanOperands<Array>& operands) {
  const ScanOperands<bool> inputs{.constants = Mask(operands.constants.size(), false),
                                  .carries = Mask(operands.carries.size(), true),
                                  .rows = Mask(operands.rows.size(), false)};
  return joined(inputs.flat(), inputs.carries);
}

/// A call that computes a scan's invariants and then runs it. In the linear part this keeps the
/// sums of cotangents small: of a constant that the body indexes, only what it reads is summed.
ClosedOp with_invariants_hoisted(ir::Scan params, const ir::Program& body) {
  const std::int64_t constants = std::exchange(params.constants, 0);
  std::vector<ir::Type> types = body.input_types();
  for (std::int64_t i = constants + params.carries; i < std::ssize(types); ++i) {
    types[i].shape = ir::inserted(types[i].shape, 0, params.length);
  }
  const auto run = [&](std::span<const Array> operands) {
    const Traced varying = with_invariants_computed(body, operands.first(constants));
    return closed_scan(params, varying)(operands.subspan(constants));
  };
  return closed_call(ir::kCall, trace("scan", run, types));
}

/// One scan becomes two. The known one runs now, and saves what the other, which is recorded,
/// needs.
std::vector<Partial> partial_scan(const ir::Op& op, std::span<const Partial> operands,
                                  Recorder& recorder) {
  const auto& params = op.as<ir::Scan>();
  // A carry that is unknown after some step counts as unknown from the start.
  Mask unknown = unknown_flags(operands);
  const Split body = settle_carries({"partial", op, unknown}, unknown, params.constants,
                                    params.carries, [&](const Mask& inputs, const Mask& carries) {
                                      return split_program(op.programs()[0], inputs, carries);
                                    });
  const SplitScan scan =
      split_scan(params, body, unknown, known_values(operands, unknown), run_all_steps);

  const auto as_partial = [](const Array& residual) { return Partial{residual}; };
  const std::vector<Partial> unknown_results =
      record(recorder, with_invariants_hoisted(scan.params, scan.body),
             scan.operands(flagged(operands, unknown), as_partial));
  return merged(body.flags, scan.known_results, unknown_results);
}

std::vector<Batched> batch_scan(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis) {
  const auto& params = op.as<ir::Scan>();
  Mask mapped = mapped_flags(operands);
  auto [body, results_mapped] =
      settle_carries({"vmap " + axis.name, op, mapped}, mapped, params.constants, params.carries,
                     [&](const Mask& inputs, const Mask& carries) {
                       return batch_program(op.programs()[0], axis, inputs, carries);
                     });
  const auto swap_steps_and_batch = [](Arrays arrays, const Mask& flags, std::int64_t first) {
    for (std::int64_t i = first; i < std::ssize(arrays); ++i) {
      if (flags[i]) arrays[i] = strict::move_axis(arrays[i], 0, 1);
    }
    return arrays;
  };
  const Arrays inputs = swap_steps_and_batch(mapped_where(operands, mapped, axis.size), mapped,
                                             params.constants + params.carries);
  Arrays results = closed_scan(params, std::move(body))(inputs);
  return as_batched(swap_steps_and_batch(std::move(results), results_mapped, params.carries),
                    results_mapped);
}

}  // namespace

SplitScan split_scan(const ir::Scan& params, const Split& body, const Mask& unknown,
                     const Arrays& known_operands, const ScanRunner& run) {
  // 1. Compute once what is the same at every step. Those values are the step's new constants.
  ir::Scan known_params = for_flagged(params, inverted(unknown));
  ScanOperands<Array> known = grouped(known_params, known_operands);
  Traced step =
      with_invariants_computed(body.known.program, joined(body.known.captured, known.constants));
  known.constants = step.captured;

  // 2. The step gives each residual as one more y. Drop those that are at hand without that: a
  // constant, a row of the xs, another y. A carry is not, since only its last value is kept.
  const std::vector<std::int64_t> sources =
      forward_residuals(step.program, body.residual_count, carries_in_and_out(known));

  // 3. Run the known scan. It gets its constants as the step's captures.
  known_params.constants = 0;
  const Arrays results = run(known_params, step, joined(known.carries, known.rows));

  // 4. Find each residual among its operands and results. A constant stays one in the scan that is
  // left, and any other becomes one of its xs.
  const Arrays residuals = picked(joined(known.flat(), results), sources);
  const Mask is_saved =
      each(sources, [&](std::int64_t source) { return source >= std::ssize(known.constants); });
  ir::Scan unknown_params = for_flagged(params, unknown);
  unknown_params.constants += count_flags(inverted(is_saved));
  return {.known_results = results,
          .invariant_residuals = flagged(residuals, inverted(is_saved)),
          .saved_rows = flagged(residuals, is_saved),
          .params = unknown_params,
          .body = with_saved_rows_last(body.rest, is_saved)};
}

/// The backward scan runs the other way. It carries the sums of the constants' cotangents and the
/// carries' cotangents, so its results line up with the forward scan's operands.
///
///   inputs:  constants | sums, carries' cotangents | xs, ys' cotangents
///   results:             sums, carries' cotangents | xs' cotangents
Arrays transpose_steps(const ir::Scan& forward, const ir::Program& linear,
                       std::span<const Array> cotangents, std::span<const LinearOperand> operands,
                       const ScanRunner& run) {
  const ir::Program body = with_wide_buffers(forward, linear);
  const std::int64_t constants = forward.constants, carries = forward.carries;
  const ScanOperands<Array> values = grouped(forward, transpose_inputs(operands, {}));
  const std::int64_t xs = std::ssize(values.rows);
  const ir::Scan backward{constants, constants + carries, forward.length, !forward.reverse};

  // 1. Start a sum for each linear constant. A long one has a wider dtype than its terms.
  const std::vector<double> reads = count_reads(body);
  const ScanOperands<ir::Type> forward_types = grouped(forward, body.input_types());
  std::vector<ir::Type> sum_types = forward_types.constants;
  Arrays sums;
  for (std::int64_t i = 0; i < constants; ++i) {
    sums.push_back(starting_sum(operands[i], forward.length, reads[i]));
    if (!is_absent(sums[i])) sum_types[i] = sums[i].type();
  }

  // 2. Lay out the backward scan's operands. Linear values and zero cotangents are absent.
  const std::vector<ir::Type> types =
      ScanOperands<ir::Type>{.constants = forward_types.constants,
                             .carries = joined(sum_types, forward_types.carries),
                             .rows = joined(forward_types.rows, from(body.output_types(), carries))}
          .flat();
  Arrays inputs = ScanOperands<Array>{.constants = values.constants,
                                      .carries = joined(sums, before(cotangents, carries)),
                                      .rows = joined(values.rows, from(cotangents, carries))}
                      .flat();
  for (const std::int64_t i : flagged_positions(presence(inputs))) {
    inputs[i] = strict::convert(inputs[i], types[i].dtype);
  }

  // 3. Its step is the transposed body, in which all carries are linear.
  const auto trace_step = [&](const Mask& present, const Mask& at_least) {
    const auto step = [&](std::span<const Array> arguments) {
      const ScanOperands<Array> given = grouped(backward, arguments);
      const ScanOperands<Array> body_inputs{
          .constants = given.constants, .carries = Arrays(carries), .rows = before(given.rows, xs)};
      const Arrays sums_so_far = before(given.carries, constants);
      const Arrays body_cotangents = joined(from(given.carries, constants), from(given.rows, xs));
      return instantiated(
          transpose_step(body, body_inputs.flat(), body_cotangents, sums_so_far, reads), at_least,
          body.input_types());
    };
    return trace_sparse(step, types, present);
  };
  const SettledFlags memory(transposition_with(presence(inputs)),
                            ir::kScan(forward).with_programs({body}), {});
  return scan_sparse(memory, backward, inputs, types, trace_step, run);
}

void add_scan_rules(Rules& rules) {
  rules.jvp.add(ir::kScan, on_prepared_loop(jvp_scan));
  rules.partial.add(ir::kScan, partial_scan);
  rules.transpose.add(ir::kScan, transpose_scan);
  rules.batch.add(ir::kScan, batch_scan);
}

}  // namespace weft::detail
