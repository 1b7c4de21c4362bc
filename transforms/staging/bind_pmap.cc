#include "weft/transforms/staging/bind_pmap.h"

#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/device_program.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/closed_op.h"
#include "weft/transforms/staging/default_arguments.h"
#include "weft/transforms/staging/step_through.h"

namespace weft::detail {

Arrays bind_pmap(ir::Pmap params, const MappedFunction& mapped, std::span<const Array> leaves) {
  if (can_step_through()) return step_through(params, mapped, leaves);
  const auto is_mapped = [](std::optional<int> axis) { return axis.has_value(); };
  Arrays operands = joined(leaves);
  std::vector<ir::Type> row_types = types_of(leaves);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<int> axis = mapped.in_axes[i]) {
      operands[i] = mapped_axis_to_front(operands[i], *axis);
      row_types[i].shape = ir::drop(operands[i].shape(), {0});
    }
  }
  params.in_mapped = each(mapped.in_axes, is_mapped);
  // A recipe would have to launch a pmap, which other processes would not expect.
  const CallTrace body = [&] {
    const AxisScope scope(params);
    return CallTrace(ir::is_over_mesh(params) ? "shard_map" : "pmap", mapped.f, row_types,
                     default_flags(operands), CallTrace::Recipes::kDropped);
  }();

  for (const std::size_t i : body.widened())
    params.in_mapped.push_back(params.in_mapped[static_cast<std::int64_t>(i)]);
  const LeafAxes out_axes = mapped.out_axes();
  params.out_mapped = each(out_axes, is_mapped);
  if (mapped.devices) params.devices = mapped.devices(ir::ranks_per_row(body.traced().program));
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
