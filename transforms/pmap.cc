#include "weft/transforms/pmap.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/default_floats.h"
#include "weft/core/execute/ranks.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/runtime/platform.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/bind_pmap.h"
#include "weft/transforms/staging/step_through.h"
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

/// For WEFT_DISABLE_JIT under another transformation, which must see all ranks as one function. A
/// `vmap` gives the same values, and needs no trace.
Arrays as_vmap(const PmapOptions& options, std::int64_t size, const FlatFunction& f,
               std::span<const Array> leaves, const LeafCounts& argument_counts,
               const std::function<LeafCounts()>& result_counts) {
  LeafCounts counts;
  const auto counted = [&](std::span<const Array> rows) {
    Arrays results = f(rows);
    counts = result_counts();
    return results;
  };
  return vmap_flat(counted, leaves, {options.axis_name, options.in_axes, options.out_axes, size},
                   argument_counts, counts);
}

/// Puts the rows of results that no device has computed where the devices would have left them.
Arrays with_rows_on(const std::vector<Device>& devices, Arrays results, const LeafAxes& out_axes) {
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
  const MappedFunction mapped{
      .f = f,
      .in_axes = in_axes,
      .out_axes = [&] { return axes_for_leaves(options.out_axes, "out_axes", result_counts()); },
      .devices =
          [&](std::int64_t ranks_per_row) { return device_names(options, size, ranks_per_row); }};
  const ir::Pmap params{options.axis_name, size, {}, {}, device_names(options, size, 1)};
  if (!should_skip_tracing() || runtime::current_place().count > 1) {
    return bind_pmap(params, mapped, leaves);
  }
  const std::vector<Device> devices = rank_devices(params, /*ranks_per_row=*/1);
  Arrays results = can_step_through()
                       ? step_through(params, mapped, leaves)
                       : as_vmap(options, size, f, leaves, argument_counts, result_counts);
  return with_rows_on(devices, std::move(results), mapped.out_axes());
}

}  // namespace weft::detail
