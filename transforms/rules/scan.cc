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
  params.carries = count_flags(part(flags, params.constants, params.carries));
  params.constants = count_flags(before(flags, params.constants));
  return params;
}

Arrays run_all_steps(const ir::Scan& params, const Traced& body, const Arrays& operands) {
  return closed_scan(params, body)(operands);
}

/// Transforms the body of a scan over `inputs`, of which some may be absent, and runs it. Carries
/// that start absent and do not stay so start as zeros.
template <class Transform>
Arrays scan_sparse(const ir::Scan& params, const Arrays& inputs, std::span<const ir::Type> types,
                   const Transform& transform, const ScanRunner& run = run_all_steps) {
  Mask present = presence(inputs);
  const auto [body, results] = settle_carries(present, params.constants, params.carries, transform);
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
  return paired(scan_sparse(params, interleaved(operands), doubled(body.input_types()),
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

/// The rest of a split body, whose inputs begin with all residuals, with those that differ from
/// step to step moved to the end, among the xs.
ir::Program with_stacked_residuals_last(const Split& split, const Mask& is_stacked) {
  const std::vector<ir::Type> types = split.rest.input_types();
  const Mask moves = either(Mask(types.size(), false), is_stacked);
  const auto order = joined(flagged_positions(inverted(moves)), flagged_positions(moves));
  const Dims positions = ir::inverse_permutation(order);
  return ir::with_inputs(split.rest, picked(types, order), {positions.begin(), positions.end()});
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

std::vector<Partial> partial_scan(const ir::Op& op, std::span<const Partial> operands,
                                  Recorder& recorder) {
  const auto& params = op.as<ir::Scan>();
  Mask unknown = unknown_flags(operands);
  const Split body = settle_carries(unknown, params.constants, params.carries,
                                    [&](const Mask& inputs, const Mask& carries) {
                                      return split_program(op.programs()[0], inputs, carries);
                                    });
  const SplitScan scan =
      split_scan(params, body, unknown, known_values(operands, unknown), run_all_steps);
  const auto rest_operands =
      joined(as_known(scan.invariants), flagged(operands, unknown), as_known(scan.stacked));
  return merged(body.flags, scan.known,
                record(recorder, with_invariants_hoisted(scan.params, scan.body), rest_operands));
}

std::vector<Batched> batch_scan(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis) {
  const auto& params = op.as<ir::Scan>();
  Mask mapped = mapped_flags(operands);
  auto [body, results_mapped] = settle_carries(
      mapped, params.constants, params.carries, [&](const Mask& inputs, const Mask& carries) {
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

/// The known scan stacks what the unknown one needs of each step. What does not change from step to
/// step is computed before it and stored once, and xs and ys are passed on as they are.
SplitScan split_scan(const ir::Scan& params, const Split& body, const Mask& unknown,
                     const Arrays& values, const ScanRunner& run) {
  ir::Scan known = for_flagged(params, inverted(unknown));
  const Arrays inputs = from(values, known.constants);
  Traced step = with_invariants_computed(
      body.known.program, joined(body.known.captured, before(values, known.constants)));
  known.constants = 0;
  const Mask carries(known.carries, true);
  const Mask is_carry = joined(Mask(step.captured.size(), false), carries,
                               Mask(inputs.size() - carries.size(), false), carries);
  const auto sources = forward_residuals(step.program, body.residual_count, is_carry);
  const Arrays results = run(known, step, inputs);

  const Arrays residuals = picked(joined(step.captured, inputs, results), sources);
  const Mask is_stacked =
      each(sources, [&](std::int64_t source) { return source >= std::ssize(step.captured); });
  ir::Scan rest = for_flagged(params, unknown);
  rest.constants += count_flags(inverted(is_stacked));
  return {results, rest, with_stacked_residuals_last(body, is_stacked),
          flagged(residuals, inverted(is_stacked)), flagged(residuals, is_stacked)};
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
  const std::int64_t first_x = constants + carries, xs = std::ssize(operands) - first_x;
  auto types = joined(before(body.input_types(), constants), body.input_types(),
                      from(body.output_types(), carries));
  const std::vector<double> reads = count_reads(body);
  Arrays sums;
  for (std::int64_t i = 0; i < constants; ++i) {
    sums.push_back(starting_sum(operands[i], forward.length, reads[i]));
    if (!is_absent(sums[i])) types[constants + i] = sums[i].type();
  }

  const auto trace_step = [&](const Mask& present, const Mask& at_least) {
    const auto step = [&](std::span<const Array> inputs) {
      const auto state = inputs.subspan(constants, first_x);
      const auto rows = inputs.subspan(constants + first_x);
      const Arrays results = transpose_step(
          body, joined(before(inputs, constants), Arrays(carries), before(rows, xs)),
          joined(from(state, constants), from(rows, xs)), before(state, constants), reads);
      return instantiated(results, at_least, body.input_types());
    };
    return trace_sparse(step, types, present);
  };
  const Arrays values = transpose_inputs(operands, {});
  Arrays inputs = joined(before(values, constants), sums, before(cotangents, carries),
                         from(values, first_x), from(cotangents, carries));
  for (const std::int64_t i : flagged_positions(presence(inputs)))
    inputs[i] = strict::convert(inputs[i], types[i].dtype);
  return scan_sparse({constants, first_x, forward.length, !forward.reverse}, inputs, types,
                     trace_step, run);
}

void add_scan_rules(Rules& rules) {
  rules.jvp.add(ir::kScan, on_prepared_loop(jvp_scan));
  rules.partial.add(ir::kScan, partial_scan);
  rules.transpose.add(ir::kScan, transpose_scan);
  rules.batch.add(ir::kScan, batch_scan);
}

}  // namespace weft::detail
