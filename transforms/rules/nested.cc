#include "weft/transforms/rules/nested.h"

#include <optional>
#include <unordered_map>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/extract.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {

Mask presence(std::span<const Array> arrays) { return inverted(each(arrays, is_absent)); }

FlatFunction evaluator_of(const ir::Program& program) {
  return [program](std::span<const Array> inputs) { return eval(program, inputs); };
}

Transformed trace_sparse(const FlatFunction& f, std::span<const ir::Type> types,
                         const Mask& present) {
  Mask flags;
  const auto dense = [&](std::span<const Array> inputs) {
    const Arrays outputs = f(spread(inputs, present));
    flags = presence(outputs);
    return flagged(outputs, flags);
  };
  Traced traced = trace("differentiation", dense, flagged(types, present));
  return {std::move(traced), std::move(flags)};
}

Transformed trace_sparse(const FlatFunction& f, std::span<const Array> like) {
  const auto type = [](const Array& x) { return is_absent(x) ? ir::Type() : x.type(); };
  return trace_sparse(f, each(like, type), presence(like));
}

Arrays instantiated(Arrays arrays, const Mask& flags, std::span<const ir::Type> types) {
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) arrays[i] = or_zeros(arrays[i], types[i]);
  }
  return arrays;
}

Arrays interleaved(std::span<const Dual> duals) {
  Arrays arrays;
  for (const Dual& dual : duals) arrays.insert(arrays.end(), {dual.primal, dual.tangent});
  return arrays;
}

std::vector<Dual> paired(std::span<const Array> arrays) {
  std::vector<Dual> duals;
  for (std::size_t i = 0; i < arrays.size(); i += 2) duals.push_back({arrays[i], arrays[i + 1]});
  return duals;
}

Transformed jvp_program(const ir::Program& program, const Mask& present, const Mask& at_least) {
  const auto forward = [&](std::span<const Array> inputs) {
    return instantiated(interleaved(jvp_flat(evaluator_of(program), paired(inputs))), at_least,
                        doubled(program.output_types()));
  };
  return trace_sparse(forward, doubled(program.input_types()), present);
}

std::vector<Dual> jvp_with_results_of_op(
    const ir::Op& op, std::span<const Dual> operands,
    const std::function<Arrays(const Traced&, const Arrays& inputs)>& run) {
  std::vector<Dual> results = jvp_zero(op, operands);
  const Arrays inputs = interleaved(operands);
  auto [callee, present] = jvp_program(op.programs()[0], presence(inputs));

  Mask is_tangent(present.size());
  for (std::size_t i = 1; i < present.size(); i += 2) is_tangent[i] = present[i];
  callee.program = ir::without_effects(
      ir::with_outputs(callee.program, flagged_positions(flagged(is_tangent, present))));
  const auto tangents = paired(spread(run(callee, inputs), is_tangent));
  for (std::size_t i = 0; i < results.size(); ++i) results[i].tangent = tangents[i].tangent;
  return results;
}

Arrays transpose_inputs(std::span<const LinearOperand> operands,
                        std::span<const Array> cotangents) {
  return joined(each(operands, [](const LinearOperand& x) { return x.value; }), cotangents);
}

Arrays transpose_on(const ir::Program& program, std::span<const Array> inputs) {
  const std::size_t operand_count = program.inputs().size();
  return transpose_flat(program, inputs.first(operand_count), inputs.subspan(operand_count));
}

Arrays sums_of(std::span<const LinearOperand> operands) {
  return each(operands, [](const LinearOperand& x) { return x.sum; });
}

Transformed transpose_program(const ir::Program& program, const Arrays& inputs, const Arrays& sums,
                              const Mask& at_least) {
  const auto backward = [&](std::span<const Array> all) {
    const Arrays results =
        transpose_flat(program, all.first(sums.size()),
                       all.subspan(sums.size(), program.outputs().size()), all.last(sums.size()));
    return instantiated(results, at_least, program.input_types());
  };
  return trace_sparse(backward, joined(inputs, sums));
}

Mask mapped_flags(std::span<const Batched> operands) {
  return each(operands, [](const Batched& x) { return x.mapped; });
}

Arrays values_of(std::span<const Batched> operands) {
  return each(operands, [](const Batched& x) { return x.value; });
}

std::vector<Batched> as_batched(std::span<const Array> values, const Mask& mapped) {
  std::vector<Batched> batched;
  batched.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) batched.push_back({values[i], mapped[i]});
  return batched;
}

Arrays mapped_where(std::span<const Batched> values, const Mask& flags, std::int64_t size) {
  Arrays arrays = values_of(values);
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) arrays[i] = with_batch_axis(values[i], size);
  }
  return arrays;
}

Arrays run_on_all_rows(const FlatFunction& f, std::vector<Batched> inputs, const BatchAxis& axis) {
  return each(batch_flat(f, std::move(inputs), axis),
              [&](const Batched& result) { return with_batch_axis(result, axis.size); });
}

Transformed batch_program(const ir::Program& program, const BatchAxis& axis, const Mask& mapped,
                          const Mask& at_least) {
  std::vector<ir::Type> types = program.input_types();
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (mapped[i]) types[i].shape = ir::inserted(types[i].shape, 0, axis.size);
  }
  Mask flags;
  const auto all_rows = [&](std::span<const Array> inputs) {
    const auto outputs = batch_flat(evaluator_of(program), as_batched(inputs, mapped), axis);
    flags = either(mapped_flags(outputs), at_least);
    return mapped_where(outputs, flags, axis.size);
  };
  Traced traced = trace("vmap", all_rows, types);
  return {std::move(traced), std::move(flags)};
}

Split split_program(const ir::Program& program, const Mask& unknown, const Mask& at_least) {
  const std::vector<ir::Type> types = program.input_types();
  std::optional<ir::Program> rest;
  const auto known_part = [&](std::span<const Array> inputs) {
    PartialResult result = partial_flat(evaluator_of(program), inputs, types, at_least);
    rest = std::move(result.rest.program);
    return joined(result.known, result.rest.captured);
  };
  auto [known, present] = trace_sparse(known_part, types, inverted(unknown));
  const std::int64_t output_count = std::ssize(program.outputs());
  return {std::move(known), *std::move(rest), inverted(before(present, output_count)),
          std::ssize(present) - output_count};
}

Traced without_residuals(const Split& split) {
  const std::int64_t known_count = count_flags(inverted(split.flags));
  return {ir::with_first_outputs(split.known.program, known_count), split.known.captured};
}

Mask unknown_flags(std::span<const Partial> operands) {
  return each(operands, [](const Partial& x) { return is_absent(x.known); });
}

Arrays known_values(std::span<const Partial> operands, const Mask& unknown) {
  return flagged(each(operands, [](const Partial& x) { return x.known; }), inverted(unknown));
}

std::vector<Partial> as_known(std::span<const Array> values) {
  return each(values, [](const Array& value) { return Partial{value}; });
}

std::vector<std::int64_t> forward_residuals(ir::Program& known, std::int64_t count,
                                            const Mask& barred) {
  const std::int64_t input_count = std::ssize(known.inputs());
  const std::vector<ir::Var> vars = joined(known.inputs(), known.outputs());
  const std::int64_t first_residual = std::ssize(vars) - count;

  std::unordered_map<ir::Var, std::int64_t> position_of;
  std::vector<std::int64_t> kept, sources;
  for (std::int64_t i = 0; i < first_residual; ++i) {
    if (i >= std::ssize(barred) || !barred[i]) position_of.try_emplace(vars[i], i);
    if (i >= input_count) kept.push_back(i - input_count);
  }
  for (std::int64_t i = first_residual; i < std::ssize(vars); ++i) {
    const auto [entry, is_new] = position_of.try_emplace(vars[i], input_count + std::ssize(kept));
    if (is_new) kept.push_back(i - input_count);
    sources.push_back(entry->second);
  }
  known = ir::with_outputs(known, kept);
  return sources;
}

std::vector<ir::Var> variables_of(Recorder& recorder, std::span<const Partial> values) {
  return each(values, [&](const Partial& x) {
    return is_absent(x.known) ? x.var : recorder.capture(x.known);
  });
}

std::vector<Partial> record(Recorder& recorder, const ClosedOp& op,
                            std::span<const Partial> operands) {
  std::vector<ir::Var> vars = variables_of(recorder, joined(as_known(op.leading), operands));
  return each(recorder.record(op.op, std::move(vars)),
              [](ir::Var var) { return Partial{{}, var}; });
}

std::vector<Partial> merged(const Mask& flags, std::span<const Array> known,
                            std::span<const Partial> unknown) {
  std::vector<Partial> results = spread(unknown, flags);
  auto next_known = known.begin();
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (!flags[i]) results[i].known = *next_known++;
  }
  return results;
}

}  // namespace weft::detail
