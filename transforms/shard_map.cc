// `shard_map` is a `pmap` for each axis of the mesh, between two `reshard`s. So it needs no rules
// of its own. With [6, 8] split over x = 2 and y = 4, the outer `pmap` gets [2, 3, 8], the inner
// one [4, 3, 2], and the function [3, 2]. Partitioning later puts each body in its `pmap`'s place.
#include "weft/transforms/shard_map.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/core/placement.h"
#include "weft/ir/dims.h"
#include "weft/runtime/layout.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/bind_pmap.h"

namespace weft::detail {
namespace {

using LeafShardings = std::vector<const Sharding*>;

const Mesh& common_mesh(const ShardMapOptions& options) {
  const std::vector<Sharding> all = joined(options.in_shardings, options.out_shardings);
  if (all.empty()) fail("give .in_shardings and .out_shardings, which name the mesh");
  for (const Sharding& sharding : all) {
    if (sharding.mesh() == all[0].mesh()) continue;
    fail("all shardings must be on one mesh, but there are {} and {}", all[0], sharding);
  }
  return (options.in_shardings.empty() ? options.out_shardings : options.in_shardings)[0].mesh();
}

LeafShardings for_each_leaf(const std::vector<Sharding>& list, const char* option,
                            const char* parts, const LeafCounts& counts) {
  if (list.size() != 1 && list.size() != counts.size()) {
    fail("{} has {} entries, but needs one, or one for each of the {} {}", option, list.size(),
         counts.size(), parts);
  }
  LeafShardings shardings;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    shardings.insert(shardings.end(), counts[i], &list[list.size() == 1 ? 0 : i]);
  }
  return shardings;
}

/// The axis of each array that a mesh's axis splits.
LeafAxes axes_split_by(const Mesh::Axis& axis, const LeafShardings& shardings) {
  return each(shardings, [&](const Sharding* sharding) {
    const auto found = std::ranges::find(sharding->splits(), axis.name, &Sharding::Split::name);
    return found == sharding->splits().end() ? std::optional<int>()
                                             : found - sharding->splits().begin();
  });
}

/// [6, 8] becomes [4, 6, 2] along axis 1.
Array stacked_blocks(const Array& x, int axis, const Mesh::Axis& devices) {
  Shape shape = x.shape();
  if (shape[axis] % devices.size != 0) {
    fail(
        "the {} devices along \"{}\" do not divide the {} of axis {}. Pad the array, or use jit, "
        "which takes any extent",
        devices.size, devices.name, shape[axis], axis);
  }
  shape[axis] /= devices.size;
  return strict::move_axis(strict::reshape(x, ir::inserted(shape, axis, devices.size)), axis, 0);
}

Array joined_blocks(const Array& stack, int axis) {
  Shape shape = ir::drop(stack.shape(), {0});
  shape[axis] *= stack.shape()[0];
  return strict::reshape(strict::move_axis(stack, 0, axis), shape);
}

struct Mapping {
  const Mesh& mesh;
  const FlatFunction& f;
  LeafShardings arguments;
  /// Known once `f` has run.
  const LeafShardings& results;

  /// Maps over the axes of the mesh from this one on.
  Arrays over_axes(std::size_t first, std::span<const Array> leaves) const {
    if (first == mesh.axes().size()) return f(leaves);
    const Mesh::Axis& axis = mesh.axes()[first];
    const LeafAxes in_axes = axes_split_by(axis, arguments);
    Arrays stacks = joined(leaves);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      if (in_axes[i]) stacks[i] = stacked_blocks(stacks[i], *in_axes[i], axis);
    }
    const auto leading = [](const LeafAxes& axes) {
      return each(axes, [](std::optional<int> each_axis) {
        return each_axis ? std::optional(0) : std::nullopt;
      });
    };
    const MappedFunction inner{
        .f = [&](std::span<const Array> rows) { return over_axes(first + 1, rows); },
        .in_axes = leading(in_axes),
        .out_axes = [&] { return leading(axes_split_by(axis, results)); }};
    Arrays outputs =
        bind_pmap({axis.name, axis.size, {}, {}, runtime::text_of(mesh)}, inner, stacks);
    for (std::size_t i = 0; const std::optional<int> split : axes_split_by(axis, results)) {
      if (split) outputs[i] = joined_blocks(outputs[i], *split);
      ++i;
    }
    return outputs;
  }
};

Arrays resharded(std::span<const Array> leaves, const LeafShardings& shardings) {
  Arrays arrays;
  for (std::size_t i = 0; i < leaves.size(); ++i)
    arrays.push_back(reshard_leaf(leaves[i], *shardings[i]));
  return arrays;
}

}  // namespace

Arrays shard_map_flat(const ShardMapOptions& options, const FlatFunction& f,
                      std::span<const Array> leaves, const LeafCounts& argument_counts,
                      const std::function<LeafCounts()>& result_counts) {
  if (is_inside_pmap()) fail("cannot run inside a pmap or another shard_map");
  LeafShardings results;
  const FlatFunction on_blocks = [&](std::span<const Array> blocks) {
    Arrays outputs = f(blocks);
    results = for_each_leaf(options.out_shardings, "out_shardings", "parts of the result",
                            result_counts());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (std::ssize(results[i]->splits()) <= outputs[i].ndim()) continue;
      fail("out_shardings describes {} axes of result {}, which is {}", results[i]->splits().size(),
           i, outputs[i].type());
    }
    return outputs;
  };
  const Mapping mapping{
      common_mesh(options), on_blocks,
      for_each_leaf(options.in_shardings, "in_shardings", "arguments", argument_counts), results};
  const Arrays outputs = mapping.over_axes(0, resharded(leaves, mapping.arguments));
  return resharded(outputs, results);
}

}  // namespace weft::detail
