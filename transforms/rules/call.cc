// Rules for calls. A transformed call calls the transformed program, so `grad(jit(f))` still runs
// compiled code. A checkpoint is a call that is split so as to leave no residuals but its operands.

#include <utility>

#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

std::vector<Dual> jvp_call(const ir::Op& op, std::span<const Dual> operands) {
  const Arrays inputs = interleaved(operands);
  auto [callee, present] = jvp_program(op.programs()[0], presence(inputs));
  return paired(spread(closed_call(op, std::move(callee))(inputs), present));
}

std::vector<Partial> partial_call(const ir::Op& op, std::span<const Partial> operands,
                                  Recorder& recorder) {
  const Mask unknown = unknown_flags(operands);
  Split split = split_program(op.programs()[0], unknown);
  const auto sources = forward_residuals(split.known.program, split.residual_count);

  const Arrays inputs = known_values(operands, unknown);
  const Arrays results = closed_call(op, split.known)(inputs);
  Arrays residuals = picked(joined(split.known.captured, inputs, results), sources);
  const ClosedOp rest = closed_call(op, {split.rest, std::move(residuals)});
  return merged(split.flags, results, record(recorder, rest, flagged(operands, unknown)));
}

Arrays transpose_call(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> operands) {
  const Arrays inputs = transpose_inputs(operands, cotangents), sums = sums_of(operands);
  auto [callee, present] = transpose_program(op.programs()[0], inputs, sums);
  return spread(closed_call(op, std::move(callee))(joined(inputs, sums)), present);
}

std::vector<Batched> batch_call(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis) {
  auto [callee, mapped] = batch_program(op.programs()[0], axis, mapped_flags(operands));
  return as_batched(closed_call(op, std::move(callee))(values_of(operands)), mapped);
}

/// The primals come from the op as it was, so that the forward pass stores nothing for the
/// tangents.
std::vector<Dual> jvp_checkpoint(const ir::Op& op, std::span<const Dual> operands) {
  // An interpreter with state must see each op once, so nothing is computed again.
  if (ir::has_awaited_ops(op)) return jvp_flat(evaluator_of(op.programs()[0]), joined(operands));
  return jvp_with_results_of_op(op, operands, [&](const Traced& tangents, const Arrays& inputs) {
    return closed_call(op, tangents)(inputs);
  });
}

std::vector<Partial> partial_checkpoint(const ir::Op& op, std::span<const Partial> operands,
                                        Recorder& recorder) {
  const ir::Program& program = op.programs()[0];
  const Mask unknown = unknown_flags(operands);
  const Split split = split_program(program, unknown);
  const std::int64_t known_count = std::ssize(split.flags) - count_flags(split.flags);

  Arrays results;
  if (known_count > 0 || split.known.program.has_effects()) {
    results = closed_call(op, without_residuals(split))(known_values(operands, unknown));
  }
  const auto recompute = [&](std::span<const Array> inputs) {
    const Arrays known = eval(ir::without_effects(split.known.program),
                              joined(split.known.captured, flagged(inputs, inverted(unknown))));
    return eval(split.rest, joined(from(known, known_count), flagged(inputs, unknown)));
  };
  const ClosedOp rest = closed_call(op, trace("checkpoint", recompute, program.input_types()));
  return merged(split.flags, results, record(recorder, rest, operands));
}

/// Without the barrier the compiler would merge the second computation with the first.
Arrays transpose_checkpoint(const ir::Op& op, std::span<const Array> cotangents,
                            std::span<const LinearOperand> operands) {
  const Arrays saved = transpose_inputs(operands, {});
  const Arrays behind_barrier = spread(ClosedOp{ir::kBarrier, {}}(saved), presence(saved));
  return transpose_flat(op.programs()[0], behind_barrier, cotangents, sums_of(operands));
}

/// Primals and tangents pass separate barriers, so that the known stay apart from the unknown.
std::vector<Dual> jvp_barrier(const ir::Op& op, std::span<const Dual> operands) {
  std::vector<Dual> results = jvp_zero(op, operands);
  const Arrays given = each(operands, [](const Dual& x) { return x.tangent; });
  const Arrays tangents = spread(ClosedOp{op, {}}(given), presence(given));
  for (std::size_t i = 0; i < results.size(); ++i) results[i].tangent = tangents[i];
  return results;
}

Arrays transpose_identity(const ir::Op& /*op*/, std::span<const Array> cotangents,
                          std::span<const LinearOperand> /*operands*/) {
  return joined(cotangents);
}

std::vector<Batched> batch_barrier(const ir::Op& op, std::span<const Batched> operands,
                                   const BatchAxis& /*axis*/) {
  return as_batched(bind_all(op, values_of(operands)), mapped_flags(operands));
}

/// A cotangent is split as its primal is.
Arrays transpose_reshard(const ir::Op& op, std::span<const Array> cotangents,
                         std::span<const LinearOperand> /*operands*/) {
  return bind_all(op, cotangents);
}

std::vector<Batched> batch_reshard(const ir::Op& op, std::span<const Batched> operands,
                                   const BatchAxis& /*axis*/) {
  ir::Reshard of_batch = op.as<ir::Reshard>();
  of_batch.splits.insert(of_batch.splits.begin(), "");
  return one_mapped(bind_one(op.with(std::move(of_batch)), {operands[0].value}));
}

}  // namespace

void add_call_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kCall, jvp_call},
      {ir::kCheckpoint, jvp_checkpoint},
      {ir::kBarrier, jvp_barrier},
      {ir::kReshard, jvp_linear},
  });
  rules.partial.add({{ir::kCall, partial_call}, {ir::kCheckpoint, partial_checkpoint}});
  rules.transpose.add({
      {ir::kCall, transpose_call},
      {ir::kCheckpoint, transpose_checkpoint},
      {ir::kBarrier, transpose_identity},
      {ir::kReshard, transpose_reshard},
      // A branch under vmap applies it to all operands, and these may be linear.
      {ir::kStopGradient, transpose_identity},
  });
  rules.batch.add({
      {ir::kCall, batch_call},
      {ir::kCheckpoint, batch_call},
      {ir::kBarrier, batch_barrier},
      {ir::kReshard, batch_reshard},
  });
}

}  // namespace weft::detail
