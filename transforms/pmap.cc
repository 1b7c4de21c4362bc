#include "weft/transforms/pmap.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/execute/ranks.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/device_program.h"
#include "weft/runtime/platform.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/closed_op.h"
#include "weft/transforms/staging/default_arguments.h"
#include "weft/transforms/vmap.h"

namespace weft::detail {
namespace {

bool is_mapped(std::optional<int> axis) { return axis.has_value(); }

/// The rows that this process maps.
std::int64_t row_count(const PmapOptions& options, std::span<const Array> leaves,
                       const LeafAxes& axes) {
  const std::int64_t listed = std::ranges::count_if(options.devices, runtime::is_local);
  if (listed == 0 && !options.devices.empty()) {
    fail("none of the {} listed devices belongs to process {}, so that must not call this pmap",
         options.devices.size(), runtime::current_place().index);
  }
  if (listed > 0 && !options.axis_size && std::ranges::none_of(axes, is_mapped)) return listed;
  const std::int64_t rows = mapped_extent(leaves, axes, options.axis_size);
  if (rows == 0) fail("the mapped axis has size 0, and there must be a row for at least 1 device");
  if (listed > 0 && rows != listed) {
    fail("the mapped axis has size {}, but {} devices{} are listed: give one device for each row",
         rows, listed, runtime::current_place().count > 1 ? " of this process" : "");
  }
  return rows;
}

/// The list for `ir::Pmap`. By default the outermost `pmap` spans all processes, so it gets one.
std::vector<std::string> device_names(const PmapOptions& options, std::int64_t rows,
                                      std::int64_t ranks_per_row) {
  if (!options.devices.empty() && ranks_per_row > 1) {
    fail("nested pmaps cannot list devices; drop .devices");
  }
  const bool spans_processes = options.devices.empty() && !is_inside_pmap() && process_count() > 1;
  return runtime::names_of(spans_processes ? row_devices_of_all_processes(rows, ranks_per_row)
                                           : options.devices);
}

/// For WEFT_DISABLE_JIT: the same values from `vmap`, which needs no trace. The rows of the results
/// are then put on their devices.
Arrays emulated_pmap(const PmapOptions& options, std::int64_t size, const FlatFunction& f,
                     std::span<const Array> leaves, const LeafCounts& argument_counts,
                     const std::function<LeafCounts()>& result_counts) {
  const std::vector<Device> devices = rank_devices(
      {options.axis_name, size, {}, {}, device_names(options, size, 1)}, /*ranks_per_row=*/1);
  LeafCounts counts;
  const auto counted = [&](std::span<const Array> rows) {
    Arrays results = f(rows);
    counts = result_counts();
    return results;
  };
  Arrays results =
      vmap_flat(counted, leaves, {options.axis_name, options.in_axes, options.out_axes, size},
                argument_counts, counts);
  const LeafAxes out_axes = axes_for_leaves(options.out_axes, "out_axes", counts);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (out_axes[i] != 0 || is_tracer(results[i])) continue;
    const runtime::Layout layout = runtime::layout_by_rows(devices, results[i].shape());
    results[i] = with_origin_of(distribute(results[i], layout), results[i]);
  }
  return results;
}

}  // namespace

Arrays pmap_flat(const PmapOptions& options, const FlatFunction& f, std::span<const Array> leaves,
                 const LeafCounts& argument_counts,
                 const std::function<LeafCounts()>& result_counts) {
  const LeafAxes in_axes = axes_for_leaves(options.in_axes, "in_axes", argument_counts);
  const std::int64_t size = row_count(options, leaves, in_axes);
  if (should_skip_tracing() && runtime::current_place().count == 1) {
    return emulated_pmap(options, size, f, leaves, argument_counts, result_counts);
  }

  Arrays operands = joined(leaves);
  std::vector<ir::Type> row_types = types_of(leaves);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<int> axis = in_axes[i]) {
      operands[i] = mapped_axis_to_front(operands[i], *axis);
      row_types[i].shape = ir::drop(operands[i].shape(), {0});
    }
  }
  ir::Pmap params{.axis_name = options.axis_name,
                  .size = size,
                  .in_mapped = each(in_axes, is_mapped),
                  .out_mapped = {},
                  .devices = device_names(options, size, 1)};
  // A recipe would have to launch a pmap, which other processes would not expect.
  const CallTrace body = [&] {
    const AxisScope scope(params);
    return CallTrace("pmap", f, row_types, default_flags(operands), CallTrace::Recipes::kDropped);
  }();

  for (const std::size_t i : body.widened()) params.in_mapped.push_back(is_mapped(in_axes[i]));
  const LeafAxes out_axes = axes_for_leaves(options.out_axes, "out_axes", result_counts());
  params.out_mapped = each(out_axes, is_mapped);
  // Only now is it known how many devices each row takes.
  params.devices = device_names(options, size, ir::ranks_per_row(body.traced().program));
  Arrays results = body.call(std::move(operands), body.default_results(),
                             closed_pmap(std::move(params), body.traced()));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<int> axis = out_axes[i]) {
      results[i] = mapped_axis_from_front(results[i], *axis);
    }
  }
  return results;
}

}  // namespace weft::detail
