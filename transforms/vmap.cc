#include "weft/transforms/vmap.h"

#include "weft/transforms/rules.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {

Arrays vmap_flat(const FlatFunction& f, std::span<const Array> leaves, const VmapOptions& options,
                 std::span<const std::size_t> argument_counts,
                 const std::vector<std::size_t>& result_counts) {
  const auto in_axes = axes_for_leaves(options.in_axes, "in_axes", argument_counts);
  const std::int64_t size = mapped_extent(leaves, in_axes, options.axis_size);
  std::vector<Batched> inputs;
  inputs.reserve(leaves.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const std::optional<int> axis = in_axes[i];
    inputs.push_back({axis ? mapped_axis_to_front(leaves[i], *axis) : leaves[i], axis.has_value()});
  }

  const std::vector<Batched> outputs = batch_flat(f, std::move(inputs), {size, options.axis_name});

  const auto out_axes = axes_for_leaves(options.out_axes, "out_axes", result_counts);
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
    results.push_back(axis ? mapped_axis_from_front(with_batch_axis(outputs[i], size), *axis)
                           : outputs[i].value);
  }
  return results;
}

}  // namespace weft::detail
