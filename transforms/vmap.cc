#include "weft/transforms/vmap.h"

#include <algorithm>
#include <functional>

#include "weft/transforms/batching/recorded_rows.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

Mask unmapped_flags(const LeafAxes& axes) {
  return each(axes, [](std::optional<int> axis) { return !axis; });
}

Arrays with_axes_placed(const std::vector<Batched>& outputs, const LeafAxes& out_axes,
                        std::int64_t size) {
  Arrays results;
  results.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<int> axis = out_axes[i];
    if (!axis && outputs[i].mapped) {
      fail(
          "out_axes is none for a result of {} that is batched, and so may differ by row: give an "
          "axis",
          format_as(row_type(outputs[i])));
    }
    const Batched output{as_chosen(outputs[i].value), outputs[i].mapped};
    results.push_back(axis ? mapped_axis_from_front(with_batch_axis(output, size), *axis)
                           : output.value);
  }
  return results;
}

/// Calls `f` on the tracers of `inputs`, of which the default ones stay so. If any result is
/// default, this leaves the recipes in `detached`.
Arrays call_with_defaults(const FlatFunction& f, std::span<const Array> tracers,
                          const std::vector<Batched>& inputs, std::optional<Detached>& detached) {
  const auto call = [&](std::span<const Array> arguments) {
    Arrays results = f(arguments);
    if (std::ranges::any_of(results, is_default)) detached.emplace(results, arguments);
    return results;
  };
  if (std::ranges::none_of(inputs, is_default, &Batched::value)) return call(tracers);
  Arrays rows = joined(tracers);
  Mask defaults(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].mapped) rows[i] = with_origin_of(std::move(rows[i]), inputs[i].value);
    defaults[i] = inputs[i].mapped && is_default(inputs[i].value);
  }
  const DefaultArguments arguments(rows, defaults, [&](std::size_t i) {
    const std::optional<Array> wide = wide_value(inputs[i].value);
    auto& batching = static_cast<Interpreter<Batched>&>(interpreter_of(tracers[i]));
    return wide ? batching.wrap({*wide, true}) : Array();
  });
  return call(arguments.arrays());
}

/// The f64 values of the default results come from mapping the function in f64.
void attach_recipes(Arrays& results, const Detached& detached, const std::vector<Batched>& inputs,
                    const BatchAxis& axis, const LeafAxes& out_axes) {
  Ingredients batches;
  for (const Batched& input : flagged(inputs, detached.uses_argument())) batches.add(input.value);
  for (const Array& source : detached.sources()) batches.add(carried_by<Batched>(source).value);
  const auto map = [axis, axes = flagged(out_axes, detached.has_recipe())](
                       const FlatFunction& wide, std::span<const Array> all) {
    const auto mapped = each(all, [](const Array& batch) { return Batched{batch, true}; });
    const auto outputs = batch_flat(wide, mapped, axis, [&] { return unmapped_flags(axes); });
    return with_axes_placed(outputs, axes, axis.size);
  };
  detached.attach(results, detached.has_recipe(), batches, map);
}

}  // namespace

Arrays vmap_flat(const FlatFunction& f, std::span<const Array> leaves, const VmapOptions& options,
                 std::span<const std::size_t> argument_counts,
                 const std::vector<std::size_t>& result_counts) {
  const auto in_axes = axes_for_leaves(options.in_axes, "in_axes", argument_counts);
  const BatchAxis batch{mapped_extent(leaves, in_axes, options.axis_size), options.axis_name,
                        /*repeats_awaited_ops=*/true};
  std::vector<Batched> inputs;
  inputs.reserve(leaves.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const std::optional<int> axis = in_axes[i];
    inputs.push_back({axis ? mapped_axis_to_front(leaves[i], *axis) : leaves[i], axis.has_value()});
  }

  Mask default_results;
  std::optional<Detached> detached;
  FlatFunction on_ranks;
  if (!batch.name.empty() && batch.size > 0 && should_record_rows(leaves)) {
    on_ranks = [&](auto rows) { return call_with_rows_recorded(f, rows, batch.size); };
  }
  const auto marked = [&](std::span<const Array> tracers) {
    Arrays rows = call_with_defaults(on_ranks ? on_ranks : f, tracers, inputs, detached);
    if (detached) default_results = default_flags(rows);
    return rows;
  };
  const auto chosen = [](const Batched& x) { return Batched{as_chosen(x.value), x.mapped}; };
  LeafAxes out_axes;
  const auto wanted_unmapped = [&] {
    out_axes = axes_for_leaves(options.out_axes, "out_axes", result_counts);
    return unmapped_flags(out_axes);
  };
  const std::vector<Batched> outputs =
      batch_flat(std::ref(marked), each(inputs, chosen), batch, std::ref(wanted_unmapped));

  Arrays results = default_where(with_axes_placed(outputs, out_axes, batch.size), default_results);
  if (detached) attach_recipes(results, *detached, inputs, batch, out_axes);
  return results;
}

}  // namespace weft::detail
