#include "weft/transforms/pmap.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/fail.h"
#include "weft/transforms/axes.h"
#include "weft/transforms/closed_op.h"
#include "weft/transforms/lists.h"

namespace weft::detail {
namespace {

using LeafAxes = std::vector<std::optional<int>>;

bool is_mapped(std::optional<int> axis) { return axis.has_value(); }

std::int64_t row_count(const PmapOptions& options, std::span<const Array> leaves,
                       const LeafAxes& axes) {
  const std::int64_t listed = std::ssize(options.devices);
  if (listed > 0 && !options.axis_size && std::ranges::none_of(axes, is_mapped)) return listed;
  const std::int64_t rows = mapped_extent(leaves, axes, options.axis_size);
  if (rows == 0) fail("the mapped axis has size 0, and there must be a row for at least 1 device");
  if (listed > 0 && rows != listed) {
    fail("the mapped axis has size {}, but {} devices are listed: give one device for each row",
         rows, listed);
  }
  return rows;
}

}  // namespace

Arrays pmap_flat(const PmapOptions& options, const FlatFunction& f, std::span<const Array> leaves,
                 const LeafCounts& argument_counts,
                 const std::function<LeafCounts()>& result_counts) {
  const LeafAxes in_axes = options.in_axes.for_leaves("in_axes", argument_counts);
  const std::int64_t size = row_count(options, leaves, in_axes);

  Arrays operands = joined(leaves);
  std::vector<ir::Type> row_types = types_of(leaves);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<int> axis = in_axes[i]) {
      operands[i] = mapped_axis_to_front(operands[i], *axis);
      row_types[i].shape = ir::drop(operands[i].shape(), {0});
    }
  }
  Traced body = [&] {
    const AxisScope scope(options.axis_name, size);
    return trace("pmap", f, row_types);
  }();

  const LeafAxes out_axes = options.out_axes.for_leaves("out_axes", result_counts());
  ir::Pmap params{
      .axis_name = options.axis_name,
      .size = size,
      .in_mapped = each(in_axes, is_mapped),
      .out_mapped = each(out_axes, is_mapped),
      .devices = each(options.devices, [](Device device) { return format_as(device); })};
  Arrays results = closed_pmap(std::move(params), std::move(body))(operands);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<int> axis = out_axes[i]) {
      results[i] = mapped_axis_from_front(results[i], *axis);
    }
  }
  return results;
}

}  // namespace weft::detail
