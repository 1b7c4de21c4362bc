// Rules for `pmap`. Each gives what a `vmap` with the same axis name would give.

#include <algorithm>
#include <string>
#include <utility>

#include "weft/ir/analysis/variation.h"
#include "weft/ir/passes/device_program.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/uniform.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

Mask as_mask(const Dims& flags) {
  return each(flags, [](std::int64_t flag) { return flag != 0; });
}

ir::Pmap remapped(ir::Pmap params, const Mask& in_mapped, const Mask& out_mapped) {
  params.in_mapped = in_mapped;
  params.out_mapped = out_mapped;
  return params;
}

std::vector<Dual> jvp_pmap(const ir::Op& op, std::span<const Dual> operands) {
  const auto& params = op.as<ir::Pmap>();
  const Arrays inputs = interleaved(operands);
  auto [body, present] = [&] {
    const AxisScope scope(params);
    return jvp_program(op.programs()[0], presence(inputs));
  }();
  const ir::Pmap both =
      remapped(params, flagged(doubled(as_mask(params.in_mapped)), presence(inputs)),
               flagged(doubled(as_mask(params.out_mapped)), present));
  return paired(spread(closed_pmap(both, std::move(body))(inputs), present));
}

/// A residual that is only claimed to be uniform stays on its device, and is claimed again there.
ir::Program with_claims_repeated(const ir::Program& body, const ir::Variations& residuals,
                                 const ir::Pmap& params) {
  if (std::ranges::none_of(residuals, &ir::Variation::is_claimed)) return body;
  const ir::Op claim = ir::kAssumeUniform({{params.axis_name}, {}, ir::axis_size_of(params)});
  ir::Rewriter rewriter;
  ir::Vars inputs = rewriter.add_inputs(body.input_types());
  for (std::size_t i = 0; i < residuals.size(); ++i) {
    if (!residuals[i].is_claimed()) continue;
    rewriter.set_location(residuals[i].origin);
    inputs[i] = rewriter.add(claim, {inputs[i]});
  }
  ir::Vars outputs = rewriter.call(body, inputs);
  return std::move(rewriter).finish(std::move(outputs));
}

std::vector<Partial> partial_pmap(const ir::Op& op, std::span<const Partial> operands,
                                  Recorder& recorder) {
  const auto& params = op.as<ir::Pmap>();
  const Mask in_mapped = as_mask(params.in_mapped), out_mapped = as_mask(params.out_mapped);
  const Mask unknown = unknown_flags(operands);
  Split split = [&] {
    const AxisScope scope(params);
    return split_program(op.programs()[0], unknown);
  }();

  // A residual that is the same on all devices must stay unmapped, so no result stands in for one.
  // Else a predicate that guards a collective would seem to vary in the backward pass.
  const Mask known_in = flagged(in_mapped, inverted(unknown));
  const Mask all_in = joined(Mask(split.known.captured.size(), false), known_in);
  Mask known_out = flagged(out_mapped, inverted(split.flags));
  const Mask is_result = joined(Mask(all_in.size(), false), Mask(known_out.size(), true));
  const auto sources = forward_residuals(split.known.program, split.residual_count, is_result);
  const ir::Variations given = each(all_in, ir::Variation::of_split);
  const ir::Variations found =
      picked(ir::variations_in(split.known.program, given, params.axis_name),
             split.known.program.outputs());
  for (const ir::Variation& residual : from(found, std::ssize(known_out))) {
    known_out.push_back(residual.varies() || residual.is_claimed());
  }
  split.rest = with_claims_repeated(split.rest, picked(joined(given, found), sources), params);

  const Arrays inputs = known_values(operands, unknown);
  const Arrays results = closed_pmap(remapped(params, known_in, known_out), split.known)(inputs);
  const Arrays residuals = picked(joined(split.known.captured, inputs, results), sources);
  const Mask rest_in =
      joined(picked(joined(all_in, known_out), sources), flagged(in_mapped, unknown));
  const ClosedOp rest =
      closed_pmap(remapped(params, rest_in, flagged(out_mapped, split.flags)), {split.rest, {}});
  return merged(split.flags, results,
                record(recorder, rest, joined(as_known(residuals), flagged(operands, unknown))));
}

/// The axis's name. If it has none, one that hides no name that the body uses.
std::string usable_name(const ir::Pmap& params, const ir::Program& body) {
  std::string name = params.axis_name.empty() ? "devices" : params.axis_name;
  while (params.axis_name.empty() && std::ranges::count(body.free_axes(), name) > 0) name += '_';
  return name;
}

/// An unmapped operand is a broadcast, whose transpose is a sum. An unmapped result is the first
/// device's, so only that one gets its cotangent.
Arrays transpose_on_device(const ir::Program& body, const ir::Pmap& params, Arrays inputs) {
  const ir::Collective all_devices{{params.axis_name}, {}, ir::axis_size_of(params)};
  for (int i = 0; i < params.out_mapped.size(); ++i) {
    Array& cotangent = inputs[params.in_mapped.size() + i];
    if (params.out_mapped[i] != 0 || is_absent(cotangent)) continue;
    const Array device = bind_one(ir::kAxisIndex(all_devices), {});
    const Array is_first = bind_one(ir::kEqual, {device, scalar_of(0, i32)});
    cotangent = bind_one(ir::kSelect, {is_first, cotangent, scalar_of(0, cotangent.dtype())});
  }
  Arrays cotangents = transpose_on(body, inputs);
  for (int i = 0; i < params.in_mapped.size(); ++i) {
    if (params.in_mapped[i] != 0 || is_absent(cotangents[i])) continue;
    cotangents[i] = bind_one(ir::kPsum(all_devices), {cotangents[i]});
  }
  return cotangents;
}

Arrays transpose_pmap(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> operands) {
  const ir::Program& body = op.programs()[0];
  ir::Pmap params = op.as<ir::Pmap>();
  params.axis_name = usable_name(params, body);
  const Arrays inputs = transpose_inputs(operands, cotangents);
  auto [transposed, present] = [&] {
    const AxisScope scope(params);
    return trace_sparse(
        [&](std::span<const Array> rows) {
          return transpose_on_device(body, params, joined(rows));
        },
        joined(body.input_types(), body.output_types()), presence(inputs));
  }();
  const Mask in_mapped = as_mask(params.in_mapped), out_mapped = as_mask(params.out_mapped);
  const ir::Pmap backward =
      remapped(params, flagged(joined(in_mapped, out_mapped), presence(inputs)),
               flagged(in_mapped, present));
  return spread(closed_pmap(backward, std::move(transposed))(inputs), present);
}

/// Exchanges the batch axis and the device axis of the arrays that have both.
Arrays with_leading_axes_swapped(Arrays arrays, const Mask& is_batched, const Dims& is_split) {
  for (int i = 0; i < is_split.size(); ++i) {
    if (is_batched[i] && is_split[i] != 0) arrays[i] = strict::move_axis(arrays[i], 0, 1);
  }
  return arrays;
}

std::vector<Batched> batch_pmap(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis) {
  const auto& params = op.as<ir::Pmap>();
  const Mask mapped = mapped_flags(operands);
  auto [body, results_mapped] = [&] {
    const AxisScope scope(params);
    const bool is_hidden = axis.name == params.axis_name;
    return batch_program(op.programs()[0], {axis.size, is_hidden ? "" : axis.name}, mapped);
  }();
  const Arrays inputs = with_leading_axes_swapped(values_of(operands), mapped, params.in_mapped);
  Arrays results = closed_pmap(params, std::move(body))(inputs);
  return as_batched(
      with_leading_axes_swapped(std::move(results), results_mapped, params.out_mapped),
      results_mapped);
}

}  // namespace

void add_pmap_rules(Rules& rules) {
  rules.jvp.add(ir::kPmap, jvp_pmap);
  rules.partial.add(ir::kPmap, partial_pmap);
  rules.transpose.add(ir::kPmap, transpose_pmap);
  rules.batch.add(ir::kPmap, batch_pmap);
}

}  // namespace weft::detail
